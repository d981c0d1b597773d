/* ATen operators whose usual ONNX nodes ONNX Runtime gets wrong. The same nodes are right for other operators or for
 * sizes, so these take the place of the rules. */
#include "exporters/targets/onnxruntime/workarounds.h"

static p2b_value *empty_result(p2b_call *c)
{
    if (c->node->op->infer != p2b_infer_broadcast)
        return NULL;
    p2b_value *type = p2b_result(c);
    for (int axis = 0; axis < p2b_rank(type); axis++)
        if (p2b_is(type->sizes.at[axis], 0)) {
            c->read = UINT32_MAX;
            return ATEN(c, zeros, type->sizes, type->dtype);
        }
    return NULL;
}

static p2b_value *slice_to_nothing(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    for (int back = 1; back <= p2b_rank(x); back++)
        if (p2b_is(p2b_size(c, p2b_result(c), -back), 0))
            x = ATEN(c, slice, x, -back, 0, 0);
    c->node->arguments[0] = x;
    return NULL;
}

static p2b_value *pick_by_comparing(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *y = p2b_arg(c, "other");
    if (x->dtype != P2B_INT64)
        return NULL;
    return ATEN(c, where, c->node->op->id == ATEN_maximum ? ATEN(c, gt, x, y) : ATEN(c, lt, x, y), x, y);
}

static p2b_value *clamp_in_two_steps(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *low = p2b_optional(c, "min"), *high = p2b_optional(c, "max");
    bool is_affected = low && high && (x->dtype == P2B_INT64 || x->dtype == P2B_DOUBLE);
    return is_affected ? ATEN(c, minimum, ATEN(c, maximum, x, low), high) : NULL;
}

static p2b_value *keep_nan(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    if (p2b_trusts_inputs(c) || !p2b_has_kernel(c, ONNX_Erf, x->dtype))
        return NULL;
    return ATEN(c, where, ATEN(c, isnan, x), x, p2b_by_rule(c));
}

/* Each reason is what ONNX Runtime 1.26 does otherwise. */
const p2b_rewrite p2b_onnxruntime_formulas[] = {
    /* It takes arithmetic with an empty constant for idle, and drops it or fails. */
    {empty_result},
    /* It drops an Expand from size 1 to size 0 as idle. */
    {slice_to_nothing, {ATEN_expand, ATEN_expand_as}},
    /* Its Max, Min and Clip misjudge two int64 numbers that differ first in bit 31. */
    {pick_by_comparing, {ATEN_maximum, ATEN_minimum}},
    /* It also fails to load a Relu and then a Clip of float64. */
    {clamp_in_two_steps, {ATEN_clamp}},
    /* It raises integers through doubles, which neither keeps digits nor wraps. */
    {p2b_raise_integers, {ATEN_pow}},
    /* Its Erf turns NaN into a number. */
    {keep_nan, {ATEN_erf}},
    /* Its MaxPool drops NaN, and misses -inf. */
    {p2b_repair_max_pool, {ATEN_max_pool1d, ATEN_max_pool2d, ATEN_max_pool3d}},
    {p2b_repair_max_pool, {ATEN_max_pool1d_with_indices, ATEN_max_pool2d_with_indices, ATEN_max_pool3d_with_indices}},
    {0},
};
