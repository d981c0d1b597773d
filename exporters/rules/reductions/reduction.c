/* Sums, extremes and scans. */
#include "exporters/builder/rule.h"

static p2b_axes reduced_axes(p2b_call *c)
{
    return p2b_arg_axes(c, "dim", p2b_rank(p2b_self(c)));
}

static p2b_value *reduce(p2b_call *c, p2b_op_id op, p2b_value *x, p2b_axes axes)
{
    return p2b_reduce(c, op, x, axes, p2b_flag(c, "keepdim"));
}

static p2b_value *total(p2b_call *c)
{
    p2b_value *x = p2b_self_as_result(c);
    if (x->dtype == P2B_BOOL)
        return p2b_build(c, c->node->op->id == ATEN_sum ? ATEN_any : ATEN_all,
                         P2B_VALUES(c, x, p2b_axis_list(c->ctx, reduced_axes(c)), p2b_flag(c, "keepdim")));
    p2b_value *wide = p2b_is_real(x->dtype) ? x : p2b_cast(c, x, P2B_INT64); /* narrower ones then wrap in the cast */
    p2b_op_id op = c->node->op->id == ATEN_sum ? ONNX_ReduceSum : ONNX_ReduceProd;
    return p2b_cast(c, reduce(c, op, wide, reduced_axes(c)), x->dtype);
}

/* The mean of nothing is NaN, which ReduceMean does not give. */
static p2b_value *mean(p2b_call *c)
{
    p2b_value *x = p2b_self_as_result(c);
    p2b_sym *count = p2b_reduced_count(c, x, reduced_axes(c));
    if (count->min > 0)
        return reduce(c, ONNX_ReduceMean, x, reduced_axes(c));
    p2b_value *wide = p2b_widened(c, x);
    return p2b_cast(c, ATEN(c, div, reduce(c, ONNX_ReduceSum, wide, reduced_axes(c)), count), x->dtype);
}

/* Not every runtime has kernels for bytes. They pay in a search of all data for NaN, at a third of the time. */
static p2b_value *any_along(p2b_call *c, p2b_value *is_set, p2b_axes axes)
{
    bool takes_bytes = p2b_operand_of(is_set, ONNX_IsNaN, 0) && !p2b_target_lacks(c, "uint8");
    if (p2b_reduced_count(c, is_set, axes)->min > 0)
        return p2b_cast(c, reduce(c, ONNX_ReduceMax, p2b_cast(c, is_set, takes_bytes ? P2B_UINT8 : P2B_INT32), axes),
                        P2B_BOOL);
    bool has_one_axis = !(axes & (axes - 1));
    return p2b_cast(c, reduce(c, ONNX_ReduceSum, p2b_cast(c, is_set, has_one_axis ? P2B_INT32 : P2B_INT64), axes),
                    P2B_BOOL);
}

static p2b_value *any_or_all(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *is_set = p2b_cast(c, x, P2B_BOOL);
    p2b_axes axes = p2b_any(c, "dim") && !p2b_arg_sizes(c, "dim").count ? 0 : reduced_axes(c);
    p2b_value *answer = c->node->op->id == ATEN_any
                            ? any_along(c, is_set, axes)
                            : ATEN(c, logical_not, any_along(c, ATEN(c, logical_not, is_set), axes));
    return p2b_cast(c, answer, x->dtype == P2B_UINT8 ? P2B_UINT8 : P2B_BOOL);
}

static p2b_value *count_nonzero(p2b_call *c)
{
    return ATEN(c, sum, p2b_cast(c, p2b_self(c), P2B_BOOL), p2b_any(c, "dim"));
}

static bool may_have_nan(const p2b_call *c, const p2b_value *x)
{
    return p2b_is_real(x->dtype) && !p2b_trusts_inputs(c);
}

/* PyTorch rejects the extreme of nothing. Other rules ask for one, and get the dtype's furthest number. */
static void demand_elements(p2b_call *c)
{
    if (p2b_find_op(c->ctx, c->node->origin->operator_name).op == c->node->op)
        p2b_assume_filled(c, p2b_reduced_count(c, p2b_self(c), reduced_axes(c)));
}

/* In PyTorch a NaN wins. ONNX leaves that open. */
static p2b_value *extreme(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    bool is_max = c->node->op->id == ATEN_amax;
    demand_elements(c);
    p2b_value *y = reduce(c, is_max ? ONNX_ReduceMax : ONNX_ReduceMin, x, reduced_axes(c));
    return may_have_nan(c, x) ? ATEN(c, where, any_along(c, ATEN(c, isnan, x), reduced_axes(c)), NAN, y) : y;
}

static p2b_value *both_extremes(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *axis = p2b_any(c, "dim"), *keeps_axes = p2b_any(c, "keepdim");
    demand_elements(c);
    return LIST(c, ATEN(c, amin, x, axis, keeps_axes), ATEN(c, amax, x, axis, keeps_axes));
}

static p2b_value *position_of_extreme(p2b_call *c)
{
    p2b_value *x = p2b_any(c, "dim") ? ATEN(c, atleast_1d, p2b_self(c)) : p2b_flatten(c, p2b_self(c));
    int axis = p2b_any(c, "dim") ? p2b_arg_axis(c, "dim", p2b_rank(x)) : 0;
    p2b_sizes sizes = p2b_sizes_with(c->ctx, x->sizes, axis, p2b_int(c->ctx, 1));
    p2b_value *along = KEY(c, axis, axis);
    p2b_value *found =
        p2b_shaped(c->node->op->id == ATEN_argmax ? ONNX(c, ArgMax, x, along) : ONNX(c, ArgMin, x, along), sizes);
    if (may_have_nan(c, x)) {
        p2b_value *is_nan = ATEN(c, isnan, x);
        found = ATEN(c, where, ATEN(c, any, is_nan, axis, true), ATEN(c, argmax, is_nan, axis, true), found);
    }
    p2b_ignore(c, "keepdim");
    return ATEN(c, view, found, p2b_result(c)->sizes);
}

static p2b_value *extreme_with_position(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *axis = p2b_any(c, "dim");
    p2b_value *found =
        c->node->op->id == ATEN_max_dim ? ATEN(c, argmax, x, axis, true) : ATEN(c, argmin, x, axis, true);
    p2b_sizes sizes = p2b_reduced_sizes(c, x->sizes, reduced_axes(c), p2b_flag(c, "keepdim"));
    return LIST(c, ATEN(c, view, ATEN(c, gather, x, axis, found), sizes), ATEN(c, view, found, sizes));
}

static p2b_value *log_sum_exp(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *axes = p2b_any(c, "dim"), *shift = P2B_VALUE(c, 0);
    if (p2b_reduced_count(c, x, reduced_axes(c))->max > 0) {
        shift = ATEN(c, amax, x, axes, true);
        shift = ATEN(c, where, ATEN(c, isinf, shift), 0, shift);
    }
    p2b_value *y = ATEN(c, add, ATEN(c, log, ATEN(c, sum, ATEN(c, exp, ATEN(c, sub, x, shift)), axes, true)), shift);
    return ATEN(c, view, y, p2b_reduced_sizes(c, x->sizes, reduced_axes(c), p2b_flag(c, "keepdim")));
}

static p2b_value *emit_running_sum(p2b_call *c, p2b_value *x, int axis)
{
    return p2b_shaped(ONNX(c, CumSum, x, axis), x->sizes);
}

/* The steps between the sums show what rounding took from each term, which is summed in its turn. */
static p2b_value *compensated_sum(p2b_call *c, p2b_value *x, int axis)
{
    p2b_value *rough = emit_running_sum(c, x, axis);
    p2b_value *zeros = ATEN(c, zeros, p2b_sizes_with(c->ctx, x->sizes, axis, p2b_int(c->ctx, 1)), x->dtype);
    p2b_value *earlier = ATEN(c, slice, ATEN(c, cat, LIST(c, zeros, rough), axis), axis, 0, -1);
    p2b_value *lost = emit_running_sum(c, ATEN(c, sub, x, ATEN(c, sub, rough, earlier)), axis);
    return ATEN(c, where, ATEN(c, isfinite, rough), ATEN(c, add, rough, lost), rough);
}

/* PyTorch keeps the running sum of float32 in float64. */
static p2b_value *running_sum(p2b_call *c)
{
    enum {
        MOST_IN_FLOAT = 64
    };
    p2b_value *x = p2b_self_as_result(c);
    int axis = p2b_arg_axis(c, "dim", p2b_rank(x));
    if (!p2b_rank(x))
        return x;
    bool widens = x->dtype == P2B_FLOAT && x->sizes.at[axis]->max > MOST_IN_FLOAT;
    if (widens && p2b_target_lacks(c, "float64"))
        return compensated_sum(c, x, axis);
    return p2b_cast(c, emit_running_sum(c, widens ? p2b_cast(c, x, P2B_DOUBLE) : x, axis), x->dtype);
}

/* Each step multiplies in the products from twice as far back. */
static p2b_value *running_product(p2b_call *c)
{
    p2b_value *x = p2b_self_as_result(c);
    int axis = p2b_arg_axis(c, "dim", p2b_rank(x));
    p2b_sym *length = p2b_size(c, x, axis);
    if (p2b_is_real(x->dtype)) { /* the factors after a zero must not overflow among themselves */
        p2b_value *is_idle = ATEN(c, logical_and, ATEN(c, cumsum, ATEN(c, eq, x, 0), axis), ATEN(c, isfinite, x));
        x = ATEN(c, where, is_idle, ATEN(c, sign, x), x);
    }
    p2b_value *y = p2b_move_axis(c, x, axis, -1);
    for (int64_t reach = 1; reach < length->max && reach <= INT32_MAX; reach *= 2) {
        p2b_value *padded = ATEN(c, constant_pad_nd, y, LIST(c, p2b_sym_min(length, p2b_int(c->ctx, reach)), 0), 1);
        y = ATEN(c, mul, y, ATEN(c, slice, padded, -1, 0, length));
    }
    return p2b_move_axis(c, y, -1, axis);
}

static p2b_value *differences(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *before = p2b_optional(c, "prepend"), *after = p2b_optional(c, "append");
    int axis = p2b_arg_axis(c, "dim", p2b_rank(x));
    int64_t order = p2b_arg_int(c, "n");
    p2b_limit_unrolling(c, order);
    x = order && before ? ATEN(c, cat, LIST(c, before, x), axis) : x;
    x = order && after ? ATEN(c, cat, LIST(c, x, after), axis) : x;
    for (int64_t i = 0; i < order; i++) {
        p2b_value *later = ATEN(c, slice, x, axis, 1), *earlier = ATEN(c, slice, x, axis, 0, -1);
        x = x->dtype == P2B_BOOL ? ATEN(c, logical_xor, later, earlier) : ATEN(c, sub, later, earlier);
    }
    return x;
}

static p2b_value *total_without_nan(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *axes = p2b_any(c, "dim"), *keeps_axes = p2b_any(c, "keepdim"),
              *is_number = ATEN(c, eq, x, x);
    p2b_value *numbers = p2b_is_real(x->dtype) ? ATEN(c, where, is_number, x, 0) : x;
    p2b_value *sum = ATEN(c, sum, numbers, axes, keeps_axes, p2b_any(c, "dtype"));
    return c->node->op->id == ATEN_nansum ? sum : ATEN(c, div, sum, ATEN(c, sum, is_number, axes, keeps_axes));
}

static p2b_value *sum_to_size(p2b_call *c)
{
    p2b_value *x = p2b_cast(c, p2b_self(c), p2b_result(c)->dtype);
    p2b_sizes sizes = p2b_arg_sizes(c, "size");
    p2b_axes axes = 0;
    for (int axis = 0, own = sizes.count - p2b_rank(x); axis < p2b_rank(x); axis++, own++)
        if (own < 0 || p2b_is(sizes.at[own], 1))
            axes |= p2b_axis_range(axis, axis + 1);
    return ATEN(c, view, axes ? ATEN(c, sum, x, p2b_axis_list(c->ctx, axes), true, x->dtype) : x, sizes);
}

const p2b_rule p2b_reduction_rules[] = {
    {ATEN_sum, total},
    {ATEN_prod, total},
    {ATEN_mean, mean},
    {ATEN_any, any_or_all},
    {ATEN_all, any_or_all},
    {ATEN_count_nonzero, count_nonzero},
    {ATEN_amax, extreme},
    {ATEN_amin, extreme},
    {ATEN_aminmax, both_extremes},
    {ATEN_argmax, position_of_extreme},
    {ATEN_argmin, position_of_extreme},
    {ATEN_max_dim, extreme_with_position},
    {ATEN_min_dim, extreme_with_position},
    {ATEN_logsumexp, log_sum_exp, P2B_WIDENED},
    {ATEN_cumsum, running_sum, P2B_WIDENED},
    {ATEN_cumprod, running_product, P2B_IN_DOUBLE},
    {ATEN_diff, differences},
    {ATEN_nansum, total_without_nan},
    {ATEN_nanmean, total_without_nan, P2B_WIDENED},
    {ATEN_sum_to_size, sum_to_size},
    {0},
};
