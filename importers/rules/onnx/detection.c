/* Operators on boxes. PyTorch has theirs only in torchvision. */
#include "importers/rules/onnx/loops.h"

/* Where the bins of each region are sampled along one axis: [regions, bins, samples]. All regions get as many samples
 * as the largest, and the spare ones do not count. */
typedef struct {
    p2b_value *positions, *counts, *is_used;
} samples;

static p2b_sym *largest(p2b_call *c, p2b_value *counts)
{
    p2b_value *all = ATEN(c, constant_pad_nd, ATEN(c, flatten, p2b_cast(c, counts, P2B_INT64)), LIST(c, 0, 1), 1);
    return p2b_read_sizes(c, ATEN(c, amax, all, LIST(c, 0))).at[0];
}

static p2b_value *coordinate(p2b_call *c, int column)
{
    p2b_value *all = p2b_widened(c, p2b_in(c, 1));
    return p2b_along(c, ATEN(c, mul, ATEN(c, select, all, 1, column), p2b_float_or(c, "spatial_scale", 1)), 0, 3);
}

/* Gives rows and columns a place in [regions, bins, samples, bins, samples, channels]. */
static p2b_value *placed(p2b_call *c, p2b_value *x, bool is_row)
{
    p2b_sizes ones = p2b_repeated(c, 2, 1), own = p2b_sizes_part(c->ctx, x->sizes, 1, 3);
    p2b_sizes sizes =
        p2b_sizes_insert(c->ctx, p2b_sizes_join(c->ctx, is_row ? own : ones, is_row ? ones : own), 0, x->sizes.at[0]);
    return ATEN(c, reshape, x, p2b_sizes_insert(c->ctx, sizes, 5, ones.at[0]));
}

/* The rows and the columns are clamped to the image. */
static p2b_value *pixels(p2b_call *c, p2b_value *images, p2b_value *rows, p2b_value *columns)
{
    p2b_value *x = ATEN(c, permute, p2b_widened(c, p2b_in(c, 0)), LIST(c, 0, 2, 3, 1));
    p2b_value *subscripts = LIST(c, p2b_along(c, p2b_cast(c, images, P2B_INT64), 0, 5), rows, columns);
    for (int axis = 1; axis <= 2; axis++) {
        p2b_value *at =
            ATEN(c, clamp, p2b_cast(c, subscripts->items[axis], P2B_INT64), 0, p2b_sym_plus(x->sizes.at[axis], -1));
        subscripts->items[axis] = ATEN(c, select, placed(c, at, axis == 1), 5, 0);
    }
    p2b_sizes sizes = p2b_sizes_join(c->ctx, rows->sizes, p2b_sizes_part(c->ctx, columns->sizes, 1, 3));
    return p2b_with_sizes(c, ATEN(c, index, x, subscripts), p2b_sizes_insert(c->ctx, sizes, 5, x->sizes.at[3]));
}

/* A bin without samples is 0. */
static p2b_value *pooled(p2b_call *c, p2b_value *values, samples rows, samples columns, bool is_mean)
{
    p2b_value *is_used = ATEN(c, logical_and, placed(c, rows.is_used, true), placed(c, columns.is_used, false));
    p2b_value *counts = ATEN(c, mul, placed(c, rows.counts, true), placed(c, columns.counts, false));
    values = ATEN(c, where, is_used, values, is_mean ? 0.0 : -INFINITY);
    p2b_value *y = is_mean ? ATEN(c, div, ATEN(c, sum, values, LIST(c, 2, 4), true), ATEN(c, clamp_min, counts, 1))
                           : ATEN(c, where, ATEN(c, gt, counts, 0), ATEN(c, amax, values, LIST(c, 2, 4), true), 0);
    y = ATEN(c, select, ATEN(c, select, y, 4, 0), 2, 0);
    return p2b_cast(c, ATEN(c, permute, y, LIST(c, 0, 3, 1, 2)), p2b_in(c, 0)->dtype);
}

static samples aligned_samples(p2b_call *c, int column, int64_t bins)
{
    const char *modes = p2b_opset(c) < 16 ? "output_half_pixel half_pixel" : "half_pixel output_half_pixel";
    double shift = p2b_same_text(p2b_choice(c, "coordinate_transformation_mode", modes), "half_pixel") ? 0.5 : 0;
    int64_t ratio = p2b_int_or(c, "sampling_ratio", 0);
    p2b_require(c, bins > 0, "the sizes of its result must be positive");
    p2b_value *start = ATEN(c, sub, coordinate(c, column), shift);
    p2b_value *extent = ATEN(c, sub, ATEN(c, sub, coordinate(c, column + 2), shift), start);
    p2b_value *bin = ATEN(c, div, shift != 0 ? extent : ATEN(c, clamp_min, extent, 1), bins);
    p2b_value *counts =
        ratio > 0 ? ATEN(c, full, bin->sizes, ratio, bin->dtype) : ATEN(c, clamp_min, ATEN(c, ceil, bin), 0);
    p2b_value *steps = ATEN(c, arange, 0, ratio > 0 ? p2b_int(c->ctx, ratio) : largest(c, counts), 1, bin->dtype);
    p2b_value *edges = ATEN(c, add, start, ATEN(c, mul, p2b_along(c, p2b_iota(c, p2b_int(c->ctx, bins)), 1, 3), bin));
    p2b_value *inside = ATEN(c, div, ATEN(c, mul, ATEN(c, add, steps, 0.5), bin), ATEN(c, clamp_min, counts, 1));
    return (samples){ATEN(c, add, edges, inside), counts, ATEN(c, lt, steps, counts)};
}

/* The pixel before a position or, with a `side` of 1, after it. A position far outside weighs nothing. */
static p2b_value *neighbour(p2b_call *c, p2b_value *at, p2b_sym *size, int side, p2b_value **weight)
{
    p2b_value *is_outside = ATEN(c, logical_or, ATEN(c, lt, at, -1), ATEN(c, gt, at, size));
    at = ATEN(c, clamp, at, 0, p2b_sym_plus(size, -1));
    p2b_value *before = ATEN(c, floor, at), *share = ATEN(c, sub, at, before);
    *weight = ATEN(c, where, is_outside, 0, side ? share : ATEN(c, sub, 1, share));
    return ATEN(c, add, before, side);
}

static void require_regions(p2b_call *c)
{
    p2b_require(c, p2b_rank(p2b_in(c, 0)) == 4 && p2b_rank(p2b_in(c, 1)) == 2,
                "it needs images and a matrix of regions");
}

/* The mode `max` takes the largest of the four weighted neighbours, not their sum. */
static p2b_value *align_regions(p2b_call *c)
{
    require_regions(c);
    bool is_mean = p2b_same_text(p2b_choice(c, "mode", "avg max"), "avg");
    samples rows = aligned_samples(c, 1, p2b_int_or(c, "output_height", 1));
    samples columns = aligned_samples(c, 0, p2b_int_or(c, "output_width", 1));
    p2b_value *total = NULL, *row_weight, *column_weight;
    for (int corner = 0; corner < 4; corner++) {
        p2b_value *row = neighbour(c, rows.positions, p2b_size(c, p2b_in(c, 0), 2), corner / 2, &row_weight);
        p2b_value *column = neighbour(c, columns.positions, p2b_size(c, p2b_in(c, 0), 3), corner % 2, &column_weight);
        p2b_value *part = ATEN(c, mul, pixels(c, p2b_in(c, 2), row, column),
                               ATEN(c, mul, placed(c, row_weight, true), placed(c, column_weight, false)));
        total = total ? p2b_build(c, is_mean ? ATEN_add : ATEN_maximum, P2B_VALUES(c, total, part)) : part;
    }
    return pooled(c, total, rows, columns, is_mean);
}

/* Halves go away from zero. */
static p2b_value *rounded_coordinate(p2b_call *c, int column)
{
    p2b_value *x = coordinate(c, column);
    return ATEN(c, trunc, ATEN(c, add, x, ATEN(c, mul, ATEN(c, sign, x), 0.5)));
}

static samples covered_pixels(p2b_call *c, int column, p2b_sym *bins, p2b_sym *size)
{
    p2b_value *start = rounded_coordinate(c, column), *numbers = p2b_along(c, p2b_iota(c, bins), 1, 3);
    p2b_value *extent = ATEN(c, clamp_min, ATEN(c, add, ATEN(c, sub, rounded_coordinate(c, column + 2), start), 1), 1);
    p2b_value *bin = ATEN(c, div, extent, bins);
    p2b_value *first = ATEN(c, clamp, ATEN(c, add, ATEN(c, floor, ATEN(c, mul, numbers, bin)), start), 0, size);
    p2b_value *end = ATEN(c, add, ATEN(c, ceil, ATEN(c, mul, ATEN(c, add, numbers, 1), bin)), start);
    p2b_value *counts = ATEN(c, sub, ATEN(c, clamp, end, 0, size), first), *steps = p2b_iota(c, largest(c, counts));
    return (samples){ATEN(c, add, first, steps), counts, ATEN(c, lt, steps, counts)};
}

static p2b_value *pool_regions(p2b_call *c)
{
    require_regions(c);
    p2b_sizes bins = p2b_setting(c, SIZE_MAX, "pooled_shape");
    p2b_require(c, bins.count == 2 && bins.at[0]->min > 0 && bins.at[1]->min > 0,
                "pooled_shape must be two positive sizes");
    samples rows = covered_pixels(c, 2, bins.at[0], p2b_size(c, p2b_in(c, 0), 2));
    samples columns = covered_pixels(c, 1, bins.at[1], p2b_size(c, p2b_in(c, 0), 3));
    return pooled(c, pixels(c, ATEN(c, select, p2b_in(c, 1), 1, 0), rows.positions, columns.positions), rows, columns,
                  false);
}

/* Each class's boxes, from the best score down. The corners are [batch, classes, boxes, 2]. */
typedef struct {
    p2b_value *low, *high, *most_overlap;
} candidates;

static p2b_value *area(p2b_call *c, p2b_value *low, p2b_value *high)
{
    p2b_value *sides = ATEN(c, clamp_min, ATEN(c, sub, high, low), 0);
    return ATEN(c, mul, ATEN(c, select, sides, 3, 0), ATEN(c, select, sides, 3, 1));
}

static p2b_value *corners_at(p2b_call *c, p2b_value *corners, p2b_value *places)
{
    p2b_sizes sizes = p2b_sizes_insert(c->ctx, places->sizes, 3, p2b_int(c->ctx, 2));
    return ATEN(c, gather, corners, 2, ATEN(c, expand, ATEN(c, unsqueeze, places, 3), sizes));
}

static p2b_value *any_is_set(p2b_call *c, p2b_value *x)
{
    return ATEN(c, gt, ATEN(c, sum, x, LIST(c, 0, 1, 2)), 0);
}

/* In every class at once, takes the best box that is left, and drops those that overlap it. */
static p2b_round take_best(p2b_call *c, const void *data, p2b_round given)
{
    const candidates *all = data;
    p2b_value *is_left = given.carried.at[0], *best = ATEN(c, argmax, p2b_cast(c, is_left, P2B_UINT8), 2, true);
    p2b_value *is_best = ATEN(c, logical_and, is_left, ATEN(c, eq, p2b_iota(c, is_left->sizes.at[2]), best));
    p2b_value *low = corners_at(c, all->low, best), *high = corners_at(c, all->high, best);
    p2b_value *shared = area(c, ATEN(c, maximum, all->low, low), ATEN(c, minimum, all->high, high));
    p2b_value *joint = ATEN(c, sub, ATEN(c, add, area(c, all->low, all->high), area(c, low, high)), shared);
    p2b_value *goes = ATEN(c, logical_or, is_best, ATEN(c, gt, ATEN(c, div, shared, joint), all->most_overlap));
    is_left = ATEN(c, logical_and, is_left, ATEN(c, logical_not, goes));
    p2b_round next = {.goes_on = any_is_set(c, is_left)};
    P2B_PUSH(c->ctx, next.carried, is_left);
    P2B_PUSH(c->ctx, next.carried, ATEN(c, logical_or, given.carried.at[1], is_best));
    return next;
}

static p2b_value *detached(p2b_call *c, p2b_value *x)
{
    return p2b_spelled(ATEN(c, alias, x), "detach");
}

static p2b_value *threshold(p2b_call *c, size_t index)
{
    p2b_value *x = p2b_maybe_in(c, index);
    if (!x || p2b_is_empty(c, x))
        return NULL;
    x = p2b_as_number(c, p2b_without_axes(c, x));
    return x->kind == P2B_TENSOR ? detached(c, x) : x;
}

static candidates sorted_boxes(p2b_call *c, p2b_value *order)
{
    p2b_sizes sizes = p2b_sizes_insert(c->ctx, order->sizes, 3, p2b_int(c->ctx, 4));
    p2b_value *boxes = ATEN(c, expand, ATEN(c, unsqueeze, detached(c, p2b_in(c, 0)), 1), sizes);
    p2b_value *first = corners_at(c, ATEN(c, slice, boxes, 3, 0, 2), order);
    p2b_value *second = corners_at(c, ATEN(c, slice, boxes, 3, 2, 4), order), *half = ATEN(c, div, second, 2);
    p2b_value *most_overlap = threshold(c, 3) ? threshold(c, 3) : P2B_VALUE(c, 0);
    return p2b_int_or(c, "center_point_box", 0)
               ? (candidates){ATEN(c, sub, first, half), ATEN(c, add, first, half), most_overlap}
               : (candidates){ATEN(c, minimum, first, second), ATEN(c, maximum, first, second), most_overlap};
}

static p2b_value *suppress(p2b_call *c)
{
    p2b_value *scores = p2b_in(c, 1), *least = threshold(c, 4);
    p2b_require(c, p2b_rank(p2b_in(c, 0)) == 3 && p2b_rank(scores) == 3, "its boxes and its scores must have 3 axes");
    p2b_value *order = ATEN(c, argsort, scores, true, 2, true);
    p2b_value *is_left =
        least ? ATEN(c, gt, ATEN(c, gather, scores, 2, order), least) : ATEN(c, ones_like, order, P2B_BOOL);
    candidates all = sorted_boxes(c, order);
    p2b_value *initial[] = {is_left, ATEN(c, zeros_like, is_left)};
    p2b_loop loop = {take_best,
                     &all,
                     {initial, 2},
                     .starts = any_is_set(c, is_left),
                     .count = p2b_single_setting(c, 2, NULL, p2b_int(c->ctx, 0))};
    p2b_value *is_taken = p2b_repeat(c, &loop).at[1], *found = ATEN(c, nonzero, is_taken);
    p2b_value *numbers = ATEN(c, index, order, p2b_subscripts(c, order, found, 0));
    numbers = p2b_with_sizes(c, numbers, p2b_sizes_part(c->ctx, found->sizes, 0, 1));
    return ATEN(c, cat, LIST(c, ATEN(c, slice, found, 1, 0, 2), ATEN(c, unsqueeze, numbers, 1)), 1);
}

const p2b_import_rule p2b_detection_imports[] = {
    {"MaxRoiPool", pool_regions},
    {"NonMaxSuppression", suppress},
    {"RoiAlign", align_regions},
    {0},
};
