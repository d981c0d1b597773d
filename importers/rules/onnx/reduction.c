/* Reductions and scans. ONNX keeps the input's dtype where PyTorch would widen it. */
#include "importers/driver/rule.h"

typedef struct {
    p2b_sizes axes;
    bool keeps_axes;
} extent;

static p2b_value *over(p2b_call *c, p2b_op_id op, p2b_value *x, extent e)
{
    return e.axes.count ? p2b_build(c, op, P2B_VALUES(c, x, e.axes, e.keeps_axes)) : x;
}

static p2b_value *product(p2b_call *c, p2b_value *x, extent e)
{
    for (int i = e.axes.count - 1; i >= 0; i--)
        x = ATEN(c, prod, x, e.axes.at[i], e.keeps_axes);
    return x;
}

/* PyTorch has no extreme of nothing, so an axis that may be empty gets an element that never wins. */
static p2b_value *extreme(p2b_call *c, p2b_value *x, extent e)
{
    bool is_min = p2b_twin(c) == ATEN_amin;
    p2b_value *last = p2b_is_real(x->dtype)
                          ? P2B_VALUE(c, is_min ? INFINITY : -INFINITY)
                          : P2B_VALUE(c, (is_min ? p2b_highest_integer : p2b_lowest_integer)(x->dtype));
    for (int i = 0; i < e.axes.count; i++) {
        int axis = (int)e.axes.at[i]->min;
        if (x->sizes.at[axis]->min > 0)
            continue;
        p2b_value *loser = ATEN(c, full, p2b_sizes_with(c->ctx, x->sizes, axis, p2b_int(c->ctx, 1)), last, x->dtype);
        x = ATEN(c, cat, LIST(c, x, loser), axis);
    }
    return over(c, p2b_twin(c), x, e);
}

static p2b_value *reduced(p2b_call *c, p2b_value *x, extent e)
{
    p2b_value *real = p2b_is_real(x->dtype) ? x : p2b_cast(c, x, P2B_DOUBLE);
    if (p2b_twin(c) == ATEN_amin || p2b_twin(c) == ATEN_amax)
        return extreme(c, x, e);
    if (p2b_is_op(c, "ReduceProd"))
        return product(c, x, e);
    if (p2b_is_op(c, "ReduceMean") && x == real)
        return over(c, ATEN_mean, x, e);
    if (p2b_is_op(c, "ReduceMean")) {
        p2b_value *sum = over(c, ATEN_sum, x, e);
        p2b_value *count = P2B_VALUE(c, p2b_reduced_count(c, x, p2b_axes_of(c, e.axes, p2b_rank(x))));
        return p2b_was_uint64(c) ? p2b_unsigned_quotient(c, sum, p2b_cast(c, count, P2B_INT64))
                                 : ATEN(c, div_rounded, sum, count, "trunc");
    }
    if (p2b_is_op(c, "ReduceL2"))
        return e.axes.count ? ATEN(c, linalg_vector_norm, real, 2, e.axes, e.keeps_axes) : ATEN(c, abs, real);
    if (p2b_is_op(c, "ReduceLogSum"))
        return ATEN(c, log, over(c, ATEN_sum, real, e));
    if (p2b_is_op(c, "ReduceLogSumExp"))
        return e.axes.count
                   ? p2b_with_type(c, ATEN(c, logsumexp, real, e.axes, e.keeps_axes), over(c, ATEN_sum, real, e))
                   : x;
    return over(c, ATEN_sum,
                p2b_is_op(c, "ReduceL1") && !p2b_was_uint64(c) ? ATEN(c, abs, x)
                : p2b_is_op(c, "ReduceSumSquare")              ? ATEN(c, mul, x, x)
                                                               : x,
                e);
}

/* Each axis becomes two, a kept one and a reduced one, of which one has the size 1. */
static p2b_value *reduce_late(p2b_call *c, p2b_value *x, p2b_value *axes)
{
    int rank = p2b_rank(x);
    p2b_value *is_reduced = p2b_axis_mask(c, axes, rank), *shape = p2b_shape_of(c, x);
    p2b_sizes kept = p2b_read_sizes(c, ATEN(c, where, is_reduced, 1, shape));
    p2b_sizes lost = p2b_read_sizes(c, ATEN(c, where, is_reduced, shape, 1));
    p2b_sizes pairs = p2b_sizes_new(c->ctx, 2 * rank), odd = p2b_sizes_new(c->ctx, rank);
    for (int i = 0; i < pairs.count; i++) {
        pairs.at[i] = (i % 2 ? lost : kept).at[i / 2];
        odd.at[i / 2] = p2b_int(c->ctx, i);
    }
    p2b_skip(c, "noop_with_empty_axes");
    p2b_value *y = p2b_cast(c, reduced(c, ATEN(c, reshape, x, pairs), (extent){odd, false}), x->dtype);
    return p2b_int_or(c, "keepdims", 1) ? y : ATEN(c, reshape, y, p2b_sizes_without(c, x, axes));
}

static p2b_value *reduce(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0), *late = p2b_late_axes(c, 1, p2b_rank(x));
    if (late)
        return reduce_late(c, x, late);
    p2b_sizes listed = p2b_setting(c, 1, "axes");
    bool takes_all = !p2b_int_or(c, "noop_with_empty_axes", 0) && !listed.count;
    p2b_axes axes = takes_all ? p2b_axis_range(0, p2b_rank(x)) : p2b_axes_of(c, listed, p2b_rank(x));
    return p2b_cast(c, reduced(c, x, (extent){p2b_axis_list(c->ctx, axes), p2b_int_or(c, "keepdims", 1)}), x->dtype);
}

static p2b_value *position(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    int axis = p2b_axis_or(c, "axis", 0, p2b_rank(x));
    bool takes_last = p2b_int_or(c, "select_last_index", 0) && p2b_rank(x);
    p2b_value *found =
        p2b_build(c, p2b_twin(c),
                  P2B_VALUES(c, takes_last ? ATEN(c, flip, x, LIST(c, axis)) : x, axis, p2b_int_or(c, "keepdims", 1)));
    return takes_last ? ATEN(c, add, ATEN(c, neg, found), p2b_sym_plus(x->sizes.at[axis], -1)) : found;
}

static p2b_value *scan_along(p2b_call *c, p2b_value *x, int axis)
{
    bool is_reversed = p2b_int_or(c, "reverse", 0);
    x = is_reversed ? ATEN(c, flip, x, LIST(c, axis)) : x;
    if (p2b_int_or(c, "exclusive", 0)) {
        p2b_value *first = ATEN(c, full, p2b_sizes_with(c->ctx, x->sizes, axis, p2b_int(c->ctx, 1)),
                                p2b_twin(c) == ATEN_cumprod, x->dtype);
        x = ATEN(c, slice, ATEN(c, cat, LIST(c, first, x), axis), axis, 0, -1);
    }
    x = p2b_cast(c, p2b_build(c, p2b_twin(c), P2B_VALUES(c, x, axis)), x->dtype);
    return is_reversed ? ATEN(c, flip, x, LIST(c, axis)) : x;
}

static p2b_value *scan(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0), *late = p2b_late_axes(c, 1, p2b_rank(x));
    if (late)
        return ATEN(c, reshape, scan_along(c, ATEN(c, reshape, x, p2b_sizes_around(c, x, late, p2b_rank(x))), 1),
                    x->sizes);
    return scan_along(c, x, p2b_axis(c, p2b_single_setting(c, 1, NULL, NULL)->min, p2b_rank(x)));
}

const p2b_import_rule p2b_reduction_imports[] = {
    {"ArgMax", position, ATEN_argmax},
    {"ArgMin", position, ATEN_argmin},
    {"CumProd", scan, ATEN_cumprod},
    {"CumSum", scan, ATEN_cumsum},
    {"ReduceL1", reduce},
    {"ReduceL2", reduce},
    {"ReduceLogSum", reduce},
    {"ReduceLogSumExp", reduce},
    {"ReduceMax", reduce, ATEN_amax},
    {"ReduceMean", reduce},
    {"ReduceMin", reduce, ATEN_amin},
    {"ReduceProd", reduce},
    {"ReduceSum", reduce},
    {"ReduceSumSquare", reduce},
    {0},
};
