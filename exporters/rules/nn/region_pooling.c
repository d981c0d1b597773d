/* torchvision's pooling over boxes: by maxima, and the kinds where each bin reads channels of its own. */
#include "exporters/builder/extents.h"

static const char PLACES[] = "it is asked where its results came from";

static p2b_sizes bins_of(p2b_call *c)
{
    p2b_require(c, p2b_rank(p2b_self(c)) == 4 && p2b_rank(p2b_arg(c, "rois")) == 2,
                "it takes a batch of images and a table of boxes");
    p2b_require(c, p2b_arg_int(c, "pooled_height") > 0 && p2b_arg_int(c, "pooled_width") > 0, "there must be bins");
    return p2b_sizes_of(c->ctx, 2, (int64_t[]){p2b_arg_int(c, "pooled_height"), p2b_arg_int(c, "pooled_width")});
}

static p2b_value *roi_pool(p2b_call *c)
{
    p2b_sizes bins = bins_of(c), sizes = p2b_result(c)->sizes;
    p2b_value *boxes = p2b_never_empty(c, p2b_arg(c, "rois"), 0);
    p2b_value *y = ONNX(c, MaxRoiPool, p2b_self(c), boxes, KEY(c, pooled_shape, bins),
                        KEY(c, spatial_scale, p2b_arg_real(c, "spatial_scale")));
    y = p2b_shaped(y, p2b_sizes_with(c->ctx, sizes, 0, boxes->sizes.at[0]));
    return LIST(c, p2b_cut_back(c, y, 0, sizes.at[0]), p2b_refused_if_read(c, 1, PLACES));
}

/* Each bin's channel, as [channels, rows, columns]. */
static p2b_value *channels_of(p2b_call *c)
{
    p2b_sizes sizes = p2b_sizes_part(c->ctx, p2b_result(c)->sizes, 1, 4);
    return ATEN(c, view, p2b_iota(c, p2b_sizes_product(c->ctx, sizes)), sizes);
}

static p2b_value *coordinate(p2b_call *c, int column)
{
    return ATEN(c, view, ATEN(c, select, p2b_arg(c, "rois"), 1, column),
                LIST(c, p2b_size(c, p2b_arg(c, "rois"), 0), 1, 1, 1));
}

static p2b_value *position_sensitive_align(p2b_call *c)
{
    p2b_sizes bins = bins_of(c);
    p2b_sizes sizes = p2b_sizes_with(c->ctx, p2b_result(c)->sizes, 1, p2b_size(c, p2b_self(c), 1));
    p2b_value *all =
        ATEN_TYPED(c, p2b_typed(c->ctx, p2b_self(c)->dtype, sizes), roi_align, p2b_self(c), p2b_arg(c, "rois"),
                   p2b_arg(c, "spatial_scale"), bins.at[0], bins.at[1], p2b_arg(c, "sampling_ratio"), true);
    p2b_sym *count = p2b_sizes_product(c->ctx, bins);
    p2b_value *places = ATEN(c, add, ATEN(c, mul, channels_of(c), count), ATEN(c, view, p2b_iota(c, count), bins));
    p2b_value *y = p2b_take_along(c, ATEN(c, flatten, all, 1), 1, places);
    for (int side = 1; side <= 2 && p2b_arg_int(c, "sampling_ratio") <= 0;
         side++) /* an empty box has no samples to average */
        y = ATEN(c, where, ATEN(c, eq, coordinate(c, side), coordinate(c, side + 2)), NAN, y);
    return LIST(c, y, p2b_refused_if_read(c, 1, PLACES));
}

/* As C rounds, away from zero. */
static p2b_value *corner(p2b_call *c, int column)
{
    p2b_value *x = ATEN(c, mul, coordinate(c, column), p2b_arg(c, "spatial_scale"));
    return ATEN(c, mul, ATEN(c, sign, x), ATEN(c, floor, ATEN(c, add, ATEN(c, abs, x), 0.5)));
}

/* The first and the last edge of each bin along an axis of the image. */
static p2b_value **edges_along(p2b_call *c, int axis, p2b_sym *bins)
{
    p2b_value *start = corner(c, 4 - axis), *edges = LIST(c, NULL, NULL);
    p2b_value *width = ATEN(c, div, ATEN(c, clamp_min, ATEN(c, sub, corner(c, 6 - axis), start), 1), bins);
    for (int i = 0; i < 2; i++) {
        p2b_value *edge = ATEN(c, mul, p2b_along(c, ATEN(c, add, p2b_iota(c, bins), i), axis, 4), width);
        edge = p2b_cast(c, ATEN(c, add, i ? ATEN(c, ceil, edge) : ATEN(c, floor, edge), start), P2B_INT64);
        edges->items[i] = ATEN(c, clamp, edge, 0, p2b_sym_plus(p2b_size(c, p2b_self(c), axis), -1));
    }
    return edges->items;
}

/* A bin's sum follows from the running sums at its corners. */
static p2b_value *position_sensitive_pool(p2b_call *c)
{
    p2b_sizes bins = bins_of(c);
    p2b_value **rows = edges_along(c, 2, bins.at[0]), **columns = edges_along(c, 3, bins.at[1]),
              *total = P2B_VALUE(c, 0);
    p2b_value *x = p2b_cast(c, p2b_self(c), p2b_widest_real(c)), *image = p2b_cast(c, coordinate(c, 0), P2B_INT64);
    p2b_demand(c, ATEN(c, isfinite, p2b_self(c)), "the image is finite"); /* or the sums would spoil other bins */
    p2b_value *sums = ATEN(c, cumsum, ATEN(c, cumsum, ATEN(c, constant_pad_nd, x, LIST(c, 1, 0, 1, 0)), 2), 3);
    for (int i = 0; i < 4; i++) {
        p2b_value *sum = ATEN_TYPED(c, p2b_typed(c->ctx, x->dtype, p2b_result(c)->sizes), index, sums,
                                    LIST(c, image, channels_of(c), rows[i / 2], columns[i % 2]));
        total = !i ? sum : i == 3 ? ATEN(c, add, total, sum) : ATEN(c, sub, total, sum);
    }
    p2b_value *area = ATEN(c, mul, ATEN(c, sub, rows[1], rows[0]), ATEN(c, sub, columns[1], columns[0]));
    p2b_value *y = ATEN(c, where, ATEN(c, gt, area, 0), ATEN(c, div, total, area), 0);
    return LIST(c, p2b_cast(c, y, p2b_self(c)->dtype), p2b_refused_if_read(c, 1, PLACES));
}

const p2b_rule p2b_region_pooling_rules[] = {
    {ATEN_roi_pool, roi_pool, P2B_WIDENED, "reading the places of the maxima"},
    {ATEN_ps_roi_align, position_sensitive_align, P2B_WIDENED, "reading the map of channels"},
    {ATEN_ps_roi_pool, position_sensitive_pool, P2B_WIDENED, "reading the map of channels"},
    {0},
};
