/* Operators on the binary digits of reals, and on divisors. ONNX cannot look at bits, but powers of two are exact. */
#include <float.h>

#include "exporters/builder/loop.h"

/* In two steps, since the power alone may overflow where the product does not. */
static p2b_value *times_power_of_two(p2b_call *c, p2b_value *x, p2b_value *exponent)
{
    p2b_value *half =
        ATEN(c, floor, ATEN(c, mul, ATEN(c, clamp, exponent, -DBL_MAX_EXP * 2 + 2, DBL_MAX_EXP * 2 - 2), 0.5));
    return ATEN(c, mul, ATEN(c, mul, x, ATEN(c, exp2, half)), ATEN(c, exp2, ATEN(c, sub, exponent, half)));
}

static p2b_value *load_exponent(p2b_call *c)
{
    p2b_value *x = p2b_cast(c, p2b_self(c), P2B_DOUBLE), *exponent = p2b_cast(c, p2b_arg(c, "other"), P2B_DOUBLE);
    return p2b_cast(c, times_power_of_two(c, x, exponent), p2b_result(c)->dtype);
}

/* As frexp gives it, but in float64. The nearest power of two is found first, since the logarithm is rounded. */
static p2b_value *exponent_of(p2b_call *c, p2b_value *x)
{
    p2b_value *size = ATEN(c, abs, x), *nearest = ATEN(c, round, ATEN(c, log2, size));
    p2b_value *exponent = ATEN(c, add, nearest, ATEN(c, ge, size, ATEN(c, exp2, nearest)));
    return ATEN(c, where, ATEN(c, isfinite, exponent), exponent, 0);
}

static p2b_value *mantissa_and_exponent(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *exponent = exponent_of(c, x);
    return LIST(c, times_power_of_two(c, x, ATEN(c, neg, exponent)), p2b_cast(c, exponent, P2B_INT32));
}

static p2b_value *next_after(p2b_call *c)
{
    const p2b_dtype_facts *facts = &p2b_dtypes[p2b_self(c)->dtype];
    p2b_require(c, p2b_is_real(p2b_self(c)->dtype), "the operands must be reals");
    p2b_value *x = p2b_cast(c, p2b_self(c), P2B_DOUBLE), *goal = p2b_cast(c, p2b_arg(c, "other"), P2B_DOUBLE);
    p2b_value *gap = ATEN(c, sub, goal, x), *direction = ATEN(c, sign, gap);
    p2b_value *smallest_normal = P2B_VALUE(c, ldexp(1, 1 - ilogb(facts->largest)));
    /* Below a power of two the numbers lie twice as close, so a step inwards is measured just inside. */
    p2b_value *shrinks = ATEN(c, lt, ATEN(c, mul, direction, x), 0), *size = ATEN(c, abs, x);
    size = ATEN(c, where, shrinks, ATEN(c, sub, size, size, DBL_EPSILON / 2), size);
    p2b_value *step =
        ATEN(c, exp2, ATEN(c, add, exponent_of(c, ATEN(c, maximum, size, smallest_normal)), ilogb(facts->epsilon) - 1));
    p2b_value *y = ATEN(c, where, ATEN(c, isinf, x), ATEN(c, mul, direction, -facts->largest),
                        ATEN(c, add, x, ATEN(c, mul, direction, step)));
    y = ATEN(c, where, ATEN(c, eq, x, goal), goal, ATEN(c, where, ATEN(c, isnan, gap), gap, y));
    return p2b_cast(c, y, p2b_self(c)->dtype);
}

static p2b_value *greatest_common_divisor(p2b_call *c)
{
    enum {
        MOST_DIVISIONS = 93 /* for the largest Fibonacci numbers in an int64 */
    };
    p2b_value *both = LIST(c, ATEN(c, abs, p2b_self(c)), ATEN(c, abs, p2b_arg(c, "other")));
    p2b_loop loop = p2b_open_loop(c, P2B_VALUE(c, MOST_DIVISIONS), ATEN(c, broadcast_tensors, both));
    p2b_value *x = loop.state[0], *y = loop.state[1], *is_done = ATEN(c, eq, y, 0);
    p2b_value *rest = ATEN(c, fmod, x, ATEN(c, where, is_done, 1, y));
    return p2b_close_loop(c, &loop, LIST(c, ATEN(c, where, is_done, x, y), rest), ATEN(c, ne, rest, 0))[0];
}

static p2b_value *least_common_multiple(p2b_call *c)
{
    p2b_value *divisor = greatest_common_divisor(c);
    p2b_value *part = ATEN(c, div_rounded, p2b_self(c), ATEN(c, where, ATEN(c, eq, divisor, 0), 1, divisor), "trunc");
    return ATEN(c, abs, ATEN(c, mul, part, p2b_arg(c, "other")));
}

const p2b_rule p2b_digits_rules[] = {
    {ATEN_ldexp, load_exponent},       {ATEN_frexp, mantissa_and_exponent, P2B_IN_DOUBLE},
    {ATEN_nextafter, next_after},      {ATEN_gcd, greatest_common_divisor},
    {ATEN_lcm, least_common_multiple}, {0},
};
