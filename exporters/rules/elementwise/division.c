/* Quotients that are rounded to whole numbers, and their remainders. */
#include "bridge/ops/promote.h"
#include "exporters/builder/rule.h"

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
                              : ONNX(c, Div, p2b_cast(c, x, dtype), p2b_cast(c, y, dtype));
}

static p2b_value *truncated_remainder(p2b_call *c)
{
    return ONNX(c, Mod, p2b_self(c), p2b_arg(c, "other"), KEY(c, fmod, 1));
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
        return ONNX(c, Mod, x, y);
    p2b_value *rest = truncated_remainder(c);
    return ATEN(c, where, rounded_up(c, rest, y), ATEN(c, add, rest, y), rest);
}

/* floor(x / y) would be one too large where the quotient rounds up to an integer. */
static p2b_value *floor_divide(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *y = p2b_arg(c, "other"), *rest = truncated_remainder(c);
    p2b_value *excess = p2b_cast(c, rounded_up(c, rest, y), x->dtype);
    if (!p2b_is_real(x->dtype))
        return ATEN(c, sub, ONNX(c, Div, x, y), excess);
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
