/* Integer arithmetic that ONNX Runtime's kernels get wrong. */
#include <limits.h>

#include "bridge/ops/onnx_infer.h"
#include "exporters/checks/checks.h"
#include "exporters/targets/onnxruntime/workarounds.h"

static p2b_value *power_by_squaring(p2b_call *c, p2b_value *x, int64_t exponent)
{
    if (exponent <= 1)
        return exponent ? x : ATEN(c, ones_like, x);
    p2b_value *even = power_by_squaring(c, ATEN(c, mul, x, x), exponent / 2);
    return exponent % 2 ? ATEN(c, mul, even, x) : even;
}

/* Squaring takes the lower half of the exponent's bits. By then the base has wrapped to 0, or to 1 + t with t * t = 0,
 * whose power n is 1 + n * t. */
static p2b_value *integer_power(p2b_call *c, p2b_value *base, p2b_value *exponent)
{
    int steps = CHAR_BIT * (int)p2b_dtypes[base->dtype].size / 2 - 1;
    p2b_value *is_negative = ATEN(c, lt, exponent, 0), *power = p2b_cast(c, P2B_VALUE(c, 1), base->dtype);
    p2b_value *vanishes = ATEN(c, logical_and, is_negative, ATEN(c, ne, ATEN(c, abs, base), 1));
    p2b_value *bits = ATEN(c, where, is_negative, ONNX(c, Mod, exponent, 2), exponent);
    for (int i = 0; i < steps && !p2b_is_number(base, 0); i++) {
        power = ATEN(c, mul, ATEN(c, where, ONNX(c, Mod, bits, 2), base, 1), power);
        bits = ONNX(c, Div, bits, 2);
        base = ATEN(c, mul, base, base);
    }
    p2b_value *rest = ATEN(c, where, ATEN(c, eq, base, 0), ATEN(c, eq, bits, 0),
                           ATEN(c, add, ATEN(c, mul, bits, ATEN(c, sub, base, 1)), 1));
    return ATEN(c, where, vanishes, 0, ATEN(c, mul, power, rest));
}

p2b_value *p2b_raise_integers(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *y = p2b_arg(c, "exponent");
    p2b_number exponent;
    if (p2b_dtypes[x->dtype].category != P2B_INTEGER)
        return NULL;
    return p2b_known_number(y, &exponent) && exponent.integer >= 0 ? power_by_squaring(c, x, exponent.integer)
                                                                   : integer_power(c, x, y);
}

/* The lowest integer over -1 traps in the processor, which ends the runtime's process. Narrower integers are widened
 * before they get there. */
static bool may_trap(const p2b_call *c, const p2b_value *x, const p2b_value *divisor)
{
    if ((divisor->dtype != P2B_INT32 && divisor->dtype != P2B_INT64) || p2b_is_never_negative(c, x))
        return false;
    if (!p2b_is_folded(divisor))
        return !p2b_is_never_negative(c, divisor);
    for (int64_t i = 0; i < divisor->tensor->count; i++)
        if (p2b_load(divisor->dtype, divisor->tensor->elements, i).integer == -1)
            return true;
    return false;
}

/* The runtime rejects a divisor of 0 even where there is nothing to divide. */
static p2b_value *as_empty_as(p2b_call *c, p2b_value *divisor, const p2b_value *x)
{
    p2b_number known;
    p2b_sizes sizes = p2b_broadcast(c, x->sizes, divisor->sizes);
    bool is_safe = (p2b_known_number(divisor, &known) && known.integer) || p2b_sizes_product(c->ctx, sizes)->min > 0;
    return is_safe ? divisor : ATEN(c, expand, divisor, sizes);
}

p2b_value *p2b_divide_integers(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0], *y = c->node->arguments[1];
    if (p2b_is_real(x->dtype))
        return NULL;
    bool traps = may_trap(c, x, y);
    p2b_value *harmless = as_empty_as(c, traps ? ATEN(c, where, ATEN(c, eq, y, -1), 1, y) : y, x); /* same remainders */
    if (p2b_integer_attribute(c->node, "fmod", 0))
        return ONNX(c, Sub, x, ONNX(c, Mul, ONNX(c, Div, x, harmless), harmless));
    c->node->arguments[1] = harmless;
    if (!traps || c->node->op->id == ONNX_Mod)
        return NULL;
    return ATEN(c, where, ATEN(c, eq, y, -1), ATEN(c, neg, x), p2b_own_results(c));
}

p2b_value *p2b_find_integer_extreme(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0];
    if (x->dtype != P2B_INT64)
        return NULL;
    p2b_op_id search = c->node->op->id == ONNX_ReduceMax ? ATEN_argmax : ATEN_argmin;
    p2b_axes axes = p2b_listed_axes(c->node, 1, p2b_rank(x));
    p2b_sizes sizes = p2b_reduced_sizes(c, x->sizes, axes, p2b_integer_attribute(c->node, "keepdims", 1));
    for (int axis = p2b_rank(x) - 1; axis >= 0; axis--)
        if (p2b_has_axis(axes, axis))
            x = ATEN(c, gather, x, axis, p2b_build(c, search, P2B_VALUES(c, x, axis, (bool)true)));
    return ATEN(c, view, x, sizes);
}
