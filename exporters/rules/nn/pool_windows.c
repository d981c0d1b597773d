/* Windows as positions, and the pools that are given theirs. */
#include "exporters/rules/nn/pooling.h"

p2b_value *p2b_windows(const p2b_call *c, p2b_value *x, p2b_sizes kernel, p2b_sizes stride, p2b_sizes dilation)
{
    int count = kernel.count, first = p2b_rank(x) - count;
    p2b_value *positions = P2B_VALUE(c, 0);
    for (int i = 0; i < count; i++) {
        p2b_sym *size = p2b_size(c, x, first + i), *reach = p2b_sym_mul(dilation.at[i], p2b_sym_plus(kernel.at[i], -1));
        p2b_value *starts = p2b_along(c, ATEN(c, arange, 0, p2b_sym_sub(size, reach), stride.at[i]), i, 2 * count);
        p2b_value *offsets =
            p2b_along(c, ATEN(c, mul, p2b_iota(c, kernel.at[i]), dilation.at[i]), count + i, 2 * count);
        positions = ATEN(c, add, ATEN(c, add, starts, offsets), ATEN(c, mul, positions, size));
    }
    return p2b_take_along(c, ATEN(c, flatten, x, first), first, ATEN(c, flatten, positions, count));
}

p2b_value *p2b_pool_choice(const p2b_call *c, p2b_value *x, p2b_value *positions, int axis)
{
    p2b_value *first = ATEN(c, gather, positions, axis, ATEN(c, argmax, x, axis, true));
    if (!p2b_is_real(x->dtype) || p2b_trusts_inputs(c))
        return ATEN(c, squeeze, first, axis);
    return ATEN(c, amax, ATEN(c, where, ATEN(c, isnan, x), positions, first), axis);
}

p2b_value *p2b_window_maxima(const p2b_call *c, p2b_value *x, p2b_value *positions)
{
    p2b_sizes each =
        p2b_sizes_part(c->ctx, positions->sizes, p2b_rank(positions) - p2b_rank(x) + 1, p2b_rank(positions));
    positions = ATEN(c, expand, positions, p2b_sizes_join(c->ctx, p2b_sizes_part(c->ctx, x->sizes, 0, 2), each));
    p2b_value *taken =
        ATEN(c, view, ATEN(c, gather, ATEN(c, flatten, x, 2), 2, ATEN(c, flatten, positions, 2)), positions->sizes);
    return LIST(c, ATEN(c, amax, taken, -1), p2b_pool_choice(c, taken, positions, -1));
}

/* Where the windows start along one axis: evenly spaced from a random phase, and the last one at the end. */
static p2b_value *fractional_starts(p2b_call *c, p2b_value *phase, p2b_sym *room, p2b_sym *count)
{
    p2b_dtype dtype = phase->dtype;
    p2b_sym *last = p2b_sym_plus(count, -1), *gaps = p2b_sym_max(last, p2b_int(c->ctx, 1));
    p2b_value *spacing = p2b_rounded_as(c, ATEN(c, div, p2b_rounded_as(c, P2B_VALUE(c, room), dtype), gaps), dtype);
    p2b_value *index = p2b_iota(c, count),
              *shifted = p2b_rounded_as(c, ATEN(c, add, index, p2b_rounded_as(c, phase, dtype)), dtype);
    p2b_value *reached = p2b_cast(c, p2b_rounded_as(c, ATEN(c, mul, shifted, spacing), dtype), P2B_INT64);
    p2b_value *starts = ATEN(c, sub, reached, ATEN(c, slice, reached, -1, 0, 1));
    return ATEN(c, where, ATEN(c, eq, index, last), room, starts);
}

static p2b_value *fractional_max_pool(p2b_call *c)
{
    int count = c->node->op->axes;
    p2b_value *x = p2b_batched_self(c), *positions = P2B_VALUE(c, 0);
    p2b_sizes kernel = p2b_arg_window(c, "kernel_size", count, 1), sizes = p2b_arg_window(c, "output_size", count, 1);
    for (int i = 0; i < count; i++) {
        p2b_demand_extent(c, x->sizes.at[i + 2], p2b_sym_plus(p2b_sym_add(sizes.at[i], kernel.at[i]), -1),
                          "the windows fit the input");
        int sample = count == 2 ? 1 - i : i; /* for images, the width has the first one */
        p2b_value *phase = ATEN(c, slice, p2b_arg(c, "random_samples"), 2, sample, sample + 1);
        p2b_value *starts = fractional_starts(c, phase, p2b_sym_sub(x->sizes.at[i + 2], kernel.at[i]), sizes.at[i]);
        for (int axis = 0; axis < 2 * count; axis++)
            starts = axis == i ? starts : ATEN(c, unsqueeze, starts, axis + 2);
        positions = ATEN(c, add, ATEN(c, add, starts, p2b_along(c, p2b_iota(c, kernel.at[i]), count + i, 2 * count)),
                         ATEN(c, mul, positions, x->sizes.at[i + 2]));
    }
    p2b_value *both = p2b_window_maxima(c, x, ATEN(c, flatten, positions, count + 2));
    return LIST(c, ATEN(c, view, both->items[0], p2b_result(c)->sizes),
                ATEN(c, view, both->items[1], p2b_result(c)->sizes));
}

/* Puts each element where its index says, in planes of zeros. A gradient adds up where indices repeat. */
static p2b_value *unpool(p2b_call *c)
{
    int first = -c->node->op->axes;
    p2b_value *x = ATEN(c, flatten, p2b_self(c), first), *positions = ATEN(c, flatten, p2b_arg(c, "indices"), first);
    p2b_value *planes = ATEN(c, flatten, ATEN(c, new_zeros, x, p2b_result(c)->sizes), first);
    if (!p2b_has_parameter(c, "grad_output")) /* ONNX would count from the end */
        p2b_demand(c, ATEN(c, ge, positions, 0), "no index is negative");
    p2b_ignore(
        c, "self output_size kernel_size stride padding dilation ceil_mode"); /* they went into the result's sizes */
    p2b_value *y = p2b_has_parameter(c, "grad_output") ? ATEN(c, scatter_add, planes, -1, positions, x)
                                                       : ATEN(c, scatter, planes, -1, positions, x);
    return ATEN(c, view, y, p2b_result(c)->sizes);
}

const p2b_rule p2b_pool_window_rules[] = {
    {ATEN_fractional_max_pool2d, fractional_max_pool},
    {ATEN_fractional_max_pool3d, fractional_max_pool},
    {ATEN_max_unpool2d, unpool},
    {ATEN_max_unpool3d, unpool},
    {ATEN_max_pool2d_with_indices_backward, unpool},
    {0},
};
