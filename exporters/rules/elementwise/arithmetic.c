#include "exporters/builder/rule.h"

static p2b_value *scaled(p2b_call *c, p2b_value *x, const char *name)
{
    p2b_value *factor = p2b_arg(c, name);
    return p2b_is_number(factor, 1) ? x : ATEN(c, mul, x, p2b_cast(c, factor, x->dtype));
}

static p2b_value *add(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *y = scaled(c, p2b_arg(c, "other"), "alpha");
    return x->dtype == P2B_BOOL ? ONNX(c, Or, x, y) : ONNX(c, Add, x, y);
}

static p2b_value *subtract(p2b_call *c)
{
    return ONNX(c, Sub, p2b_self(c), scaled(c, p2b_arg(c, "other"), "alpha"));
}

static p2b_value *subtract_from(p2b_call *c)
{
    return ATEN(c, sub, p2b_arg(c, "other"), scaled(c, p2b_self(c), "alpha"));
}

static p2b_value *multiply(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *y = p2b_arg(c, "other");
    return x->dtype == P2B_BOOL ? ONNX(c, And, x, y) : ONNX(c, Mul, x, y);
}

static p2b_value *power(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *y = p2b_arg(c, "exponent");
    if (x->dtype == P2B_BOOL)
        return ATEN(c, logical_or, x, ATEN(c, logical_not, y));
    return p2b_is_number(y, 0.5) ? ATEN(c, sqrt, x) : p2b_is_number(y, -0.5) ? ATEN(c, rsqrt, x) : ONNX(c, Pow, x, y);
}

static p2b_value *float_power(p2b_call *c)
{
    return ATEN(c, pow, p2b_cast(c, p2b_self(c), P2B_DOUBLE), p2b_cast(c, p2b_arg(c, "exponent"), P2B_DOUBLE));
}

static p2b_value *square(p2b_call *c)
{
    return ATEN(c, pow, p2b_self(c), 2);
}

static p2b_value *extreme_without_nan(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *y = p2b_arg(c, "other");
    p2b_value *extreme = c->node->op->id == ATEN_fmax ? ATEN(c, maximum, x, y) : ATEN(c, minimum, x, y);
    return ATEN(c, where, ATEN(c, isnan, x), y, ATEN(c, where, ATEN(c, isnan, y), x, extreme));
}

/* A Clip with one bound would also clip infinity to the largest number. */
static p2b_value *clamp(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *low = p2b_optional(c, "min"), *high = p2b_optional(c, "max");
    p2b_number least, most;
    if (x->dtype != P2B_BOOL && p2b_known_number(low, &least) && p2b_known_number(high, &most) &&
        least.real <= most.real)
        return ONNX(c, Clip, x, low, high);
    x = low ? ATEN(c, maximum, x, low) : x;
    return high ? ATEN(c, minimum, x, high) : x;
}

static p2b_value *add_product(p2b_call *c)
{
    p2b_value *first = scaled(c, p2b_arg(c, "tensor1"), "value"), *second = p2b_arg(c, "tensor2");
    return ATEN(c, add, p2b_self(c),
                c->node->op->id == ATEN_addcmul ? ATEN(c, mul, first, second) : ATEN(c, div, first, second));
}

/* Starts from the nearer end, so that a weight of 1 gives that end exactly. */
static p2b_value *interpolate(p2b_call *c)
{
    p2b_value *start = p2b_self(c), *end = p2b_arg(c, "end"), *weight = p2b_arg(c, "weight");
    p2b_value *is_early = ATEN(c, lt, ATEN(c, abs, weight), 0.5);
    p2b_value *share = ATEN(c, where, is_early, weight, ATEN(c, sub, weight, 1));
    return ATEN(c, add, ATEN(c, where, is_early, start, end), ATEN(c, mul, share, ATEN(c, sub, end, start)));
}

/* ONNX's Sign keeps NaN, and PyTorch's gives 0. */
static p2b_value *sign(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *is_positive = p2b_cast(c, ATEN(c, gt, x, 0), x->dtype);
    return p2b_dtypes[x->dtype].is_signed ? ATEN(c, sub, is_positive, p2b_cast(c, ATEN(c, lt, x, 0), x->dtype))
                                          : is_positive;
}

static p2b_value *rounded(p2b_call *c)
{
    p2b_op_id op = c->node->op->id;
    p2b_value *x = p2b_self(c);
    if (!p2b_is_real(x->dtype))
        return x;
    if (op == ATEN_trunc) /* ONNX Runtime's Where keeps a -0 only from its last input */
        return ATEN(c, where, ATEN(c, gt, x, 0), ONNX(c, Floor, x), ONNX(c, Ceil, x));
    return op == ATEN_floor ? ONNX(c, Floor, x) : op == ATEN_ceil ? ONNX(c, Ceil, x) : ONNX(c, Round, x);
}

static p2b_value *round_to_decimals(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    double decimals = p2b_arg_real(c, "decimals"), unit = pow(10, fabs(decimals));
    if (decimals == 0)
        return ATEN(c, round, x);
    return decimals > 0 ? ATEN(c, div, ATEN(c, round, ATEN(c, mul, x, unit)), unit)
                        : ATEN(c, mul, ATEN(c, round, ATEN(c, div, x, unit)), unit);
}

static p2b_value *fraction(p2b_call *c)
{
    return ATEN(c, sub, p2b_self(c), ATEN(c, trunc, p2b_self(c)));
}

static p2b_value *copy_sign(p2b_call *c)
{
    return ATEN(c, mul, ATEN(c, abs, p2b_self(c)),
                p2b_cast(c, ATEN(c, where, ATEN(c, signbit, p2b_arg(c, "other")), -1.0, 1.0), p2b_self(c)->dtype));
}

static p2b_value *heaviside(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    return ATEN(c, where, ATEN(c, eq, x, 0), p2b_arg(c, "values"), p2b_cast(c, ATEN(c, gt, x, 0), x->dtype));
}

const p2b_rule p2b_arithmetic_rules[] = {
    {ATEN_add, add},
    {ATEN_sub, subtract},
    {ATEN_rsub, subtract_from},
    {ATEN_mul, multiply},
    {ATEN_pow, power},
    {ATEN_float_power, float_power},
    {ATEN_square, square},
    {ATEN_fmax, extreme_without_nan},
    {ATEN_fmin, extreme_without_nan},
    {ATEN_clamp, clamp},
    {ATEN_clamp_min, clamp},
    {ATEN_clamp_max, clamp},
    {ATEN_addcmul, add_product, P2B_WIDENED},
    {ATEN_addcdiv, add_product, P2B_WIDENED},
    {ATEN_lerp, interpolate, P2B_WIDENED},
    {ATEN_sign, sign},
    {ATEN_floor, rounded},
    {ATEN_ceil, rounded},
    {ATEN_round, rounded},
    {ATEN_trunc, rounded},
    {ATEN_round_decimals, round_to_decimals, P2B_WIDENED},
    {ATEN_special_round, round_to_decimals, P2B_WIDENED},
    {ATEN_frac, fraction},
    {ATEN_copysign, copy_sign},
    {ATEN_heaviside, heaviside},
    {0},
};
