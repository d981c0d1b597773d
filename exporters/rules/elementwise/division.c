/* Quotients that are rounded to whole numbers, and their remainders. ONNX Runtime itself fails on an integer divisor of
 * 0, as PyTorch does. */
#include "bridge/ops/promote.h"
#include "exporters/builder/rule.h"

/* The lowest integer over -1 traps in the processor, which ends the runtime's process. Narrower integers are widened
 * before they get there. */
static bool may_trap(const p2b_value *divisor)
{
    if (divisor->dtype != P2B_INT32 && divisor->dtype != P2B_INT64)
        return false;
    if (!p2b_is_folded(divisor))
        return !p2b_operand_of(p2b_operand_of(divisor, ONNX_Squeeze, 0), ONNX_Shape, 0);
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

/* It leaves the same remainders of `x`. */
static p2b_value *harmless(p2b_call *c, p2b_value *divisor, const p2b_value *x)
{
    return as_empty_as(c, may_trap(divisor) ? ATEN(c, where, ATEN(c, eq, divisor, -1), 1, divisor) : divisor, x);
}

static p2b_value *integer_quotient(p2b_call *c, p2b_value *x, p2b_value *y)
{
    p2b_value *quotient = ONNX(c, Div, x, harmless(c, y, x));
    return may_trap(y) ? ATEN(c, where, ATEN(c, eq, y, -1), ATEN(c, neg, x), quotient) : quotient;
}

static p2b_value *divide_rounded(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *y = p2b_arg(c, "other");
    const char *mode = p2b_arg_text(c, "rounding_mode", NULL);
    p2b_dtype dtype = p2b_operand_dtype(c, P2B_COMMON);
    if (!mode)
        return ATEN(c, div, x, y);
    if (p2b_same_text(mode, "floor"))
        return ATEN(c, floor_divide, x, y);
    p2b_require(c, p2b_same_text(mode, "trunc"), "the rounding mode is unknown");
    return p2b_is_real(dtype) ? ATEN(c, trunc, ATEN(c, div, x, y))
                              : integer_quotient(c, p2b_cast(c, x, dtype), p2b_cast(c, y, dtype));
}

/* ONNX Runtime takes fmod of integers through doubles, which loses digits. */
static p2b_value *truncated_remainder(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *y = p2b_arg(c, "other");
    if (p2b_is_real(x->dtype))
        return ONNX(c, Mod, x, y, KEY(c, fmod, 1));
    y = harmless(c, y, x);
    return ONNX(c, Sub, x, ONNX(c, Mul, ONNX(c, Div, x, y), y));
}

/* Where dividing towards zero, which left `rest`, differs from dividing downwards. */
static p2b_value *rounded_up(p2b_call *c, p2b_value *rest, p2b_value *divisor)
{
    return ATEN(c, logical_and, ATEN(c, ne, rest, 0),
                ATEN(c, logical_xor, ATEN(c, lt, rest, 0), ATEN(c, lt, divisor, 0)));
}

static p2b_value *floored_remainder(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *y = p2b_arg(c, "other");
    if (!p2b_is_real(x->dtype))
        return ONNX(c, Mod, x, harmless(c, y, x));
    p2b_value *rest = truncated_remainder(c);
    return ATEN(c, where, rounded_up(c, rest, y), ATEN(c, add, rest, y), rest);
}

/* floor(x / y) would be one too large where the quotient rounds up to an integer. */
static p2b_value *floor_divide(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *y = p2b_arg(c, "other"), *rest = truncated_remainder(c);
    p2b_value *excess = p2b_cast(c, rounded_up(c, rest, y), x->dtype);
    if (!p2b_is_real(x->dtype))
        return ATEN(c, sub, integer_quotient(c, x, y), excess);
    p2b_value *whole = ATEN(c, round, ATEN(c, div, ATEN(c, sub, x, rest), y));
    return ATEN(c, where, ATEN(c, eq, y, 0), ATEN(c, div, x, y), ATEN(c, sub, whole, excess));
}

const p2b_rule p2b_division_rules[] = {
    {ATEN_div_rounded, divide_rounded},
    {ATEN_floor_divide, floor_divide, P2B_WIDENED},
    {ATEN_remainder, floored_remainder, P2B_WIDENED},
    {ATEN_fmod, truncated_remainder},
    {0},
};
