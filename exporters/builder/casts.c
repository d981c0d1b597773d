/* Small compositions that several families of rules use. */
#include "exporters/builder/rule.h"

p2b_value *p2b_plain_cast(const p2b_call *c, p2b_value *x, p2b_dtype dtype)
{
    if (x->dtype == dtype)
        return x;
    return ONNX(c, Cast, x, KEY(c, to, dtype), KEY(c, saturate, p2b_float8_overflows(dtype) ? P2B_VALUE(c, 0) : NULL));
}

p2b_value *p2b_rounded_as(const p2b_call *c, p2b_value *x, p2b_dtype dtype)
{
    return p2b_cast(c, p2b_cast(c, x, dtype), p2b_is_half(dtype) ? P2B_FLOAT : dtype);
}

p2b_value *p2b_reduce(const p2b_call *c, p2b_op_id op, p2b_value *x, p2b_axes axes, bool keeps_axes)
{
    if (!axes)
        return x;
    p2b_value *y = p2b_emit(c, op, P2B_VALUES(c, x, p2b_axis_list(c->ctx, axes), KEY(c, keepdims, keeps_axes)), NULL);
    return p2b_shaped(y, p2b_reduced_sizes(c, x->sizes, axes, keeps_axes));
}

p2b_value *p2b_take_along(const p2b_call *c, p2b_value *x, int axis, p2b_value *positions)
{
    p2b_sizes before = p2b_sizes_part(c->ctx, x->sizes, 0, axis),
              after = p2b_sizes_part(c->ctx, x->sizes, axis + 1, p2b_rank(x));
    p2b_sizes sizes = p2b_sizes_join(c->ctx, p2b_sizes_join(c->ctx, before, positions->sizes), after);
    positions = positions->dtype == P2B_INT32 ? positions : p2b_cast(c, positions, P2B_INT64);
    return p2b_shaped(ONNX(c, Gather, x, positions, KEY(c, axis, axis)), sizes);
}

p2b_value *p2b_cubic_weight(const p2b_call *c, p2b_value *distance, double slope, bool is_far)
{
    const double near[] = {slope + 2, -slope - 3, 0, 1}, far[] = {slope, -5 * slope, 8 * slope, -4 * slope};
    const double *coefficients = is_far ? far : near;
    p2b_value *weight = P2B_VALUE(c, coefficients[0]);
    for (size_t i = 1; i < P2B_COUNT(near); i++)
        weight = ATEN(c, add, ATEN(c, mul, distance, weight), coefficients[i]);
    return weight;
}

p2b_value *p2b_self_as_result(p2b_call *c)
{
    p2b_ignore(c, "dtype");
    return p2b_cast(c, p2b_self(c), p2b_result(c)->dtype);
}

p2b_dtype p2b_wanted_dtype(p2b_call *c)
{
    return p2b_any(c, "dtype") ? p2b_arg_dtype(c, P2B_NO_DTYPE) : p2b_result(c)->dtype;
}

p2b_value *p2b_copied(const p2b_call *c, p2b_value *x)
{
    return p2b_shaped(p2b_rank(x) ? ONNX(c, Concat, x, KEY(c, axis, 0)) : ONNX(c, Max, x), x->sizes);
}

p2b_dtype p2b_widest_real(const p2b_call *c)
{
    return p2b_target_lacks(c, "float64") ? P2B_FLOAT : P2B_DOUBLE;
}
