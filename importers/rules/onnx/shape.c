/* Operators that read a shape, or give the same elements another. */
#include "importers/driver/rule.h"

static int clamped_axis(int64_t axis, int rank)
{
    return axis < -rank ? 0 : axis < 0 ? (int)axis + rank : axis > rank ? rank : (int)axis;
}

static p2b_value *shape(p2b_call *c)
{
    p2b_sizes sizes = p2b_in(c, 0)->sizes;
    int start = clamped_axis(p2b_int_or(c, "start", 0), sizes.count),
        end = clamped_axis(p2b_int_or(c, "end", sizes.count), sizes.count);
    sizes = p2b_sizes_part(c->ctx, sizes, start, end > start ? end : start);
    return p2b_tensor_of(c, P2B_INT64, p2b_repeated(c, 1, sizes.count), sizes);
}

static p2b_value *size(p2b_call *c)
{
    p2b_sym *count = p2b_sizes_product(c->ctx, p2b_in(c, 0)->sizes);
    return p2b_tensor_of(c, P2B_INT64, p2b_sizes_new(c->ctx, 0), (p2b_sizes){&count, 1});
}

/* A 0 in the target stands for the input's own size. A size that is 0 only for an empty input is not meant so, and a
 * choice for each such size would soon outgrow what PyTorch loads. */
static p2b_sym *without_zero(p2b_call *c, p2b_sym *wanted, const p2b_value *x, int axis)
{
    p2b_sym *zero = p2b_int(c->ctx, 0), *own = axis < p2b_rank(x) ? x->sizes.at[axis] : NULL;
    if (wanted == own || !own)
        return wanted;
    p2b_sym *is_zero = p2b_sym_equal(wanted, zero);
    if (!p2b_is(p2b_if_filled(c, is_zero), false))
        return p2b_sym_where(is_zero, own, wanted);
    p2b_add_assertion(c, p2b_sym_or(p2b_sym_not(is_zero), p2b_sym_equal(own, zero)),
                      "a computed size is 0, which Reshape takes for another size of its input");
    return wanted;
}

/* Whether a size of the target may be -1. One that is so only for an empty input is not meant so either. */
static bool may_be_open(p2b_call *c, p2b_sym *wanted)
{
    p2b_sym *is_size = p2b_sym_at_most(p2b_int(c->ctx, 0), wanted);
    if (!p2b_is(p2b_if_filled(c, is_size), true))
        return !p2b_is_static(wanted);
    p2b_add_assertion(c, is_size, "a computed size is negative");
    return false;
}

static p2b_value *reshape(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    p2b_sizes target = p2b_setting(c, 1, "shape");
    p2b_require(c, target.at, "its shape is missing");
    bool keeps_zeros = p2b_int_or(c, "allowzero", 0), is_late = false;
    for (int axis = 0; axis < target.count; axis++) {
        target.at[axis] = keeps_zeros ? target.at[axis] : without_zero(c, target.at[axis], x, axis);
        is_late |= may_be_open(c, target.at[axis]);
    }
    if (!is_late) {
        target = p2b_freed_target(c, x, target);
        p2b_value *y = p2b_reshaped(c, x, target);
        p2b_guide_examples(c, p2b_sym_equal(p2b_sizes_product(c->ctx, x->sizes), p2b_sizes_product(c->ctx, y->sizes)));
        return p2b_sizes_equal(x->sizes, y->sizes) ? x : y;
    }
    /* Only a run tells which of the sizes is -1. */
    p2b_sizes sizes = p2b_sizes_part(c->ctx, target, 0, target.count);
    for (int axis = 0; axis < sizes.count; axis++)
        sizes.at[axis] = sizes.at[axis]->min < 0 ? p2b_unknown_size(c, INT64_MAX) : sizes.at[axis];
    return ATEN_AS(c, p2b_typed(c->ctx, x->dtype, sizes), reshape, x, target);
}

static p2b_value *flatten(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    int rank = p2b_rank(x);
    int64_t given = p2b_int_or(c, "axis", 1);
    int axis = given == rank ? rank : p2b_axis(c, given, rank);
    if (axis == 1 && rank > 1)
        return rank == 2 ? x : ATEN(c, flatten, x, 1);
    return ATEN(c, reshape, x,
                LIST(c, p2b_sizes_product(c->ctx, p2b_sizes_part(c->ctx, x->sizes, 0, axis)),
                     p2b_sizes_product(c->ctx, p2b_sizes_part(c->ctx, x->sizes, axis, rank))));
}

static p2b_value *without(p2b_call *c, p2b_value *x, p2b_axes axes)
{
    bool is_static = true;
    for (int axis = 0; axis < p2b_rank(x); axis++)
        if (p2b_has_axis(axes, axis)) {
            p2b_add_assertion(c, p2b_sym_equal(x->sizes.at[axis], p2b_int(c->ctx, 1)), "a squeezed size must be 1");
            is_static &= p2b_is_static(x->sizes.at[axis]);
        }
    if (!axes)
        return x;
    return is_static ? ATEN(c, squeeze, x, p2b_axis_list(c->ctx, axes))
                     : ATEN(c, reshape, x, p2b_reduced_sizes(c, x->sizes, axes, false));
}

static p2b_value *squeeze_all(p2b_call *c, p2b_value *x)
{
    p2b_axes ones = 0, loose = 0;
    for (int axis = 0, kept = 0; axis < p2b_rank(x); axis++) {
        p2b_sym *is_one = p2b_sym_equal(x->sizes.at[axis], p2b_int(c->ctx, 1));
        if (p2b_is(p2b_if_filled(c, is_one), true)) {
            ones |= p2b_axis_range(axis, axis + 1);
            continue;
        }
        loose |= p2b_is_static(is_one) ? 0 : p2b_axis_range(kept, kept + 1);
        kept++;
    }
    return p2b_loosened(c, without(c, x, ones), loose);
}

static p2b_value *squeeze(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0), *late = p2b_late_axes(c, 1, p2b_rank(x));
    if (late)
        return ATEN(c, reshape, x, p2b_sizes_without(c, x, late));
    p2b_sizes listed = p2b_setting(c, 1, "axes");
    return listed.count ? without(c, x, p2b_axes_of(c, listed, p2b_rank(x))) : squeeze_all(c, x);
}

static p2b_value *unsqueeze_late(p2b_call *c, p2b_value *x, p2b_value *axes, int rank)
{
    p2b_value *is_old = ATEN(c, logical_not, p2b_axis_mask(c, axes, rank));
    p2b_value *choices = ATEN(c, constant_pad_nd, p2b_shape_of(c, x), LIST(c, 1, 0), 1);
    return ATEN(c, reshape, x,
                p2b_read_sizes(c, ATEN(c, index_select, choices, 0, ATEN(c, mul, ATEN(c, cumsum, is_old, 0), is_old))));
}

static p2b_value *unsqueeze(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0), *given = p2b_maybe_in(c, 1);
    int64_t count = given ? p2b_static(c, p2b_sizes_product(c->ctx, given->sizes), "the number of its axes") : 0;
    if (count > P2B_MAX_RANK)
        p2b_fail(c->ctx, P2B_INVALID, "it is past the limit of %d axes", P2B_MAX_RANK);
    p2b_value *late = p2b_late_axes(c, 1, p2b_rank(x) + (int)count);
    if (late)
        return unsqueeze_late(c, x, late, p2b_rank(x) + (int)count);
    p2b_sizes listed = p2b_setting(c, 1, "axes");
    p2b_require(c, listed.at, "its axes are missing");
    p2b_sizes axes = p2b_axis_list(c->ctx, p2b_axes_of(c, listed, p2b_rank(x) + listed.count));
    for (int i = 0; i < axes.count; i++)
        x = ATEN(c, unsqueeze, x, axes.at[i]);
    return x;
}

static p2b_value *transpose(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    p2b_sizes order = p2b_setting(c, SIZE_MAX, "perm");
    if (order.at)
        return ATEN(c, permute, x, order);
    order = p2b_sizes_new(c->ctx, p2b_rank(x));
    for (int axis = 0; axis < order.count; axis++)
        order.at[axis] = p2b_int(c->ctx, order.count - 1 - axis);
    return ATEN(c, permute, x, order);
}

/* ONNX also broadcasts the target against the input; ATen does not. */
static p2b_value *expand(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    p2b_sizes target = p2b_size_setting(c, 1);
    return p2b_expanded(c, x, p2b_broadcast(c, x->sizes, target));
}

static p2b_value *tile(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    p2b_sizes repeats = p2b_size_setting(c, 1), sizes = p2b_sizes_new(c->ctx, repeats.count);
    p2b_require(c, repeats.count == p2b_rank(x), "it needs a count for each axis");
    for (int axis = 0; axis < sizes.count; axis++)
        sizes.at[axis] = p2b_sym_mul(x->sizes.at[axis], repeats.at[axis]);
    return p2b_sizes_equal(sizes, x->sizes) ? x : p2b_with_sizes(c, ATEN(c, repeat, x, repeats), sizes);
}

static p2b_value *move_blocks(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    int64_t block = p2b_needed_int(c, "blocksize");
    p2b_require(c, p2b_rank(x) == 4 && block > 0 && block <= INT32_MAX, "it needs an image and a positive block size");
    p2b_sym *batch = x->sizes.at[0], *channels = x->sizes.at[1], *rows = x->sizes.at[2], *columns = x->sizes.at[3];
    bool has_channels_first = p2b_same_text(p2b_choice(c, "mode", "DCR CRD"), "CRD");
    if (p2b_is_op(c, "SpaceToDepth")) {
        rows = p2b_sym_over(rows, block);
        columns = p2b_sym_over(columns, block);
        x = ATEN(c, permute, ATEN(c, reshape, x, LIST(c, batch, channels, rows, block, columns, block)),
                 has_channels_first ? LIST(c, 0, 1, 3, 5, 2, 4) : LIST(c, 0, 3, 5, 1, 2, 4));
        return ATEN(c, reshape, x, LIST(c, batch, p2b_sym_times(channels, block * block), rows, columns));
    }
    channels = p2b_sym_over(channels, block * block);
    p2b_sizes sizes = {(p2b_sym *[]){batch, channels, p2b_sym_times(rows, block), p2b_sym_times(columns, block)}, 4};
    if (has_channels_first)
        return p2b_with_sizes(c, ATEN(c, pixel_shuffle, x, block), sizes);
    x = ATEN(c, reshape, x, LIST(c, batch, block, block, channels, rows, columns));
    return ATEN(c, reshape, ATEN(c, permute, x, LIST(c, 0, 3, 4, 1, 5, 2)), sizes);
}

const p2b_import_rule p2b_shape_imports[] = {
    {"DepthToSpace", move_blocks}, {"Expand", expand},       {"Flatten", flatten},
    {"Reshape", reshape},          {"Shape", shape},         {"Size", size},
    {"SpaceToDepth", move_blocks}, {"Squeeze", squeeze},     {"Tile", tile},
    {"Transpose", transpose},      {"Unsqueeze", unsqueeze}, {0},
};
