/* Reshaping, expanding and transposing. */
#include "exporters/builder/rule.h"

/* The axes of `longer` that `shorter` lacks, if all those have size 1; otherwise none. */
static p2b_axes added_axes(p2b_sizes longer, p2b_sizes shorter)
{
    p2b_axes added = 0;
    int matched = 0;
    for (int axis = 0; axis < longer.count; axis++)
        if (matched < shorter.count && longer.at[axis] == shorter.at[matched])
            matched++;
        else if (p2b_is(longer.at[axis], 1))
            added |= p2b_axis_range(axis, axis + 1);
        else
            return 0;
    return matched == shorter.count ? added : 0;
}

static bool keeps_size(const p2b_value *x, p2b_sizes sizes, int axis)
{
    return !p2b_is_static(sizes.at[axis]) && axis < p2b_rank(x) && x->sizes.at[axis] == sizes.at[axis];
}

/* In Reshape's target, 0 keeps a size and -1 takes what is left, which usually makes it a constant. Beside a size of 0
 * nothing tells what is left, and a runtime may put a -1 there itself unless `allowzero` is set. */
static p2b_value *emit_reshape(p2b_call *c, p2b_value *x, p2b_sizes sizes)
{
    p2b_sizes target = p2b_sizes_part(c->ctx, sizes, 0, sizes.count);
    int dynamic = 0, may_be_zero = 0, open = -1;
    bool keeps_all = true;
    for (int axis = 0; axis < sizes.count; axis++) {
        may_be_zero += sizes.at[axis]->min <= 0;
        dynamic += !p2b_is_static(sizes.at[axis]);
        keeps_all &= p2b_is_static(sizes.at[axis]) ? !p2b_is(sizes.at[axis], 0) : keeps_size(x, sizes, axis);
    }
    bool needs_zero = may_be_zero && !keeps_all;
    for (int axis = 0; axis < sizes.count; axis++) {
        if (!needs_zero && dynamic > 1 && keeps_size(x, sizes, axis))
            target.at[axis] = p2b_int(c->ctx, 0);
        else if (open < 0 && !p2b_is_static(sizes.at[axis]) && may_be_zero == (sizes.at[axis]->min <= 0))
            open = axis;
    }
    if (open >= 0)
        target.at[open] = p2b_int(c->ctx, -1);
    return ONNX(c, Reshape, x, target, KEY(c, allowzero, needs_zero && open < 0 ? P2B_VALUE(c, 1) : NULL));
}

static p2b_value *reshape_to(p2b_call *c, p2b_value *x, p2b_sizes sizes)
{
    if (p2b_sizes_equal(x->sizes, sizes))
        return x;
    if (added_axes(sizes, x->sizes))
        return p2b_shaped(ONNX(c, Unsqueeze, x, p2b_axis_list(c->ctx, added_axes(sizes, x->sizes))), sizes);
    if (added_axes(x->sizes, sizes))
        return p2b_shaped(ONNX(c, Squeeze, x, p2b_axis_list(c->ctx, added_axes(x->sizes, sizes))), sizes);
    return p2b_shaped(emit_reshape(c, x, sizes), sizes);
}

/* For operators whose settings all went into the inferred type. */
static p2b_sizes inferred_sizes(p2b_call *c)
{
    p2b_ignore(c, "size sizes shape other dim start_dim end_dim implicit");
    return p2b_result(c)->sizes;
}

static p2b_value *reshape(p2b_call *c)
{
    return reshape_to(c, p2b_self(c), inferred_sizes(c));
}

static p2b_value *at_least(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    while (p2b_rank(x) < c->node->op->axes)
        x = ATEN(c, unsqueeze, x, p2b_rank(x) == 2 ? 2 : 0);
    return x;
}

static p2b_value *expand(p2b_call *c)
{
    p2b_sizes sizes = inferred_sizes(c), target = p2b_sizes_part(c->ctx, sizes, 0, sizes.count);
    p2b_value *x = p2b_self(c);
    bool grows = false;
    for (int axis = 0, own = p2b_rank(x) - sizes.count; axis < sizes.count; axis++, own++) {
        if (own >= 0 && x->sizes.at[own] == sizes.at[axis])
            target.at[axis] = p2b_int(c->ctx, 1);
        grows |= !p2b_is(target.at[axis], 1);
    }
    return grows ? ONNX(c, Expand, x, target) : reshape_to(c, x, sizes);
}

static p2b_value *broadcast_tensors(p2b_call *c)
{
    p2b_values tensors = p2b_arg_list(c, "tensors");
    p2b_sizes sizes = tensors.at[0]->sizes;
    p2b_value *results = p2b_list(c->ctx, NULL, tensors.count);
    P2B_EACH (p2b_value *, x, tensors)
        sizes = p2b_broadcast(c, sizes, x->sizes);
    P2B_EACH (p2b_value *, x, tensors)
        results->items[x_index] = ATEN(c, expand, x, sizes);
    return results;
}

static p2b_value *meshgrid(p2b_call *c)
{
    p2b_values vectors = p2b_arg_list(c, "tensors"), lines = {0};
    bool swaps = p2b_same_text(p2b_arg_text(c, "indexing", "ij"), "xy") && vectors.count > 1;
    P2B_EACH (p2b_value *, x, vectors)
        P2B_PUSH(c->ctx, lines,
                 p2b_along(c, x, (int)(swaps && x_index < 2 ? 1 - x_index : x_index), (int)vectors.count));
    return ATEN(c, broadcast_tensors, p2b_list(c->ctx, lines.at, lines.count));
}

static p2b_value *permute(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    p2b_sizes order = p2b_inverse_order(c, p2b_inverse_order(c, p2b_arg_sizes(c, "dims"))); /* now from the front */
    if (p2b_sizes_equal(order, p2b_all_axes(c, order.count)))
        return x;
    return ONNX(c, Transpose, x, KEY(c, perm, order));
}

static p2b_value *transpose(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    return p2b_swap_axes(c, x, p2b_arg_axis(c, "dim0 axis0", p2b_rank(x)), p2b_arg_axis(c, "dim1 axis1", p2b_rank(x)));
}

static p2b_value *reverse_axes(p2b_call *c)
{
    p2b_sizes order = p2b_sizes_new(c->ctx, p2b_rank(p2b_self(c)));
    for (int axis = 0; axis < order.count; axis++)
        order.at[axis] = p2b_int(c->ctx, order.count - 1 - axis);
    return ATEN(c, permute, p2b_self(c), order);
}

static p2b_value *transpose_matrices(p2b_call *c)
{
    return p2b_rank(p2b_self(c)) ? p2b_swap_axes(c, p2b_self(c), -2, -1) : p2b_self(c);
}

static p2b_value *move_axes(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    p2b_sizes from = p2b_arg_sizes(c, "source"), to = p2b_arg_sizes(c, "destination"),
              order = p2b_sizes_new(c->ctx, p2b_rank(x));
    p2b_require(c, from.count == to.count, "each source needs a destination");
    if (!from.count || !order.count)
        return x;
    for (int i = 0; i < from.count; i++)
        order.at[p2b_axis(c, p2b_static(c, to.at[i], "an axis"), order.count)] = from.at[i];
    p2b_sizes others = p2b_axis_list(c->ctx, p2b_axis_range(0, order.count) & ~p2b_arg_axes(c, "source", order.count));
    for (int axis = 0, taken = 0; axis < order.count; axis++) {
        p2b_require(c, order.at[axis] || taken < others.count, "an axis is listed twice");
        order.at[axis] = order.at[axis] ? order.at[axis] : others.at[taken++];
    }
    return ATEN(c, permute, x, order);
}

/* Each repeated axis gets one of size 1 before it, which is expanded and merged in. */
static p2b_value *repeat(p2b_call *c)
{
    p2b_context *ctx = c->ctx;
    p2b_value *x = p2b_self(c);
    p2b_sizes counts = p2b_arg_sizes(c, "repeats dims"), sizes = x->sizes;
    p2b_sym *one = p2b_int(ctx, 1);
    while (sizes.count != counts.count)
        if (sizes.count < counts.count)
            sizes = p2b_sizes_insert(ctx, sizes, 0, one);
        else
            counts = p2b_sizes_insert(ctx, counts, 0, one);
    p2b_sizes spread = sizes, wide = sizes;
    for (int axis = sizes.count - 1; axis >= 0; axis--) {
        if (p2b_is(counts.at[axis], 1))
            continue;
        spread = p2b_sizes_insert(ctx, spread, axis, one);
        wide = p2b_sizes_insert(ctx, wide, axis, counts.at[axis]);
        sizes = p2b_sizes_with(ctx, sizes, axis, p2b_sym_mul(sizes.at[axis], counts.at[axis]));
    }
    return ATEN(c, view, ATEN(c, expand, ATEN(c, view, x, spread), wide), sizes);
}

const p2b_rule p2b_shape_rules[] = {
    {ATEN_view, reshape},
    {ATEN_reshape, reshape},
    {ATEN_view_as, reshape},
    {ATEN_reshape_as, reshape},
    {ATEN_flatten, reshape},
    {ATEN_ravel, reshape},
    {ATEN_unflatten, reshape},
    {ATEN_squeeze, reshape},
    {ATEN_unsqueeze, reshape},
    {ATEN_atleast_1d, at_least},
    {ATEN_atleast_2d, at_least},
    {ATEN_atleast_3d, at_least},
    {ATEN_expand, expand},
    {ATEN_expand_as, expand},
    {ATEN_broadcast_tensors, broadcast_tensors},
    {ATEN_meshgrid, meshgrid},
    {ATEN_permute, permute},
    {ATEN_transpose, transpose},
    {ATEN_swapaxes, transpose},
    {ATEN_swapdims, transpose},
    {ATEN_t, reverse_axes},
    {ATEN_mT, transpose_matrices},
    {ATEN_movedim, move_axes},
    {ATEN_repeat, repeat},
    {ATEN_tile, repeat},
    {0},
};
