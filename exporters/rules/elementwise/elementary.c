/* Roots, exponentials, logarithms and angles that ONNX has no operator for. */
#include "exporters/builder/rule.h"

static p2b_value *reciprocal_root(p2b_call *c)
{
    return ATEN(c, reciprocal, ATEN(c, sqrt, p2b_self(c)));
}

static p2b_value *power_of_two(p2b_call *c)
{
    return ATEN(c, pow, 2.0, p2b_self(c));
}

/* Near zero, exp(x) - 1 cancels all digits; 2t / (1 - t) with t = tanh(x / 2) is the same number and does not. */
static p2b_value *exp_minus_one(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *t = ATEN(c, tanh, ATEN(c, mul, x, 0.5));
    p2b_value *near_zero = ATEN(c, div, ATEN(c, add, t, t), ATEN(c, sub, 1, t));
    return ATEN(c, where, ATEN(c, lt, ATEN(c, abs, x), 0.5), near_zero, ATEN(c, sub, ATEN(c, exp, x), 1));
}

/* The nearest power of the base is divided out first, so that such a power gives a whole number. */
static p2b_value *other_logarithm(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    bool is_binary = c->node->op->id == ATEN_log2;
    double base = is_binary ? 2 : 10, unit = is_binary ? M_LN2 : M_LN10;
    const p2b_dtype_facts *facts = &p2b_dtypes[x->dtype];
    double most = is_binary ? ilogb(facts->largest) : floor(log10(facts->largest));
    double least = is_binary ? 1 - most + ilogb(facts->epsilon) : -most;
    p2b_value *whole = ATEN(c, clamp, ATEN(c, round, ATEN(c, div, ATEN(c, log, x), unit)), least, most);
    return ATEN(c, add, whole, ATEN(c, div, ATEN(c, log, ATEN(c, div, x, ATEN(c, pow, base, whole))), unit));
}

/* The factor x / ((1 + x) - 1) makes up for what the sum rounded away. */
static p2b_value *log_one_plus(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *sum = ATEN(c, add, x, 1), *kept = ATEN(c, sub, sum, 1), *plain = ATEN(c, log, sum);
    p2b_value *corrected = ATEN(c, where, ATEN(c, eq, kept, x), plain, ATEN(c, mul, plain, ATEN(c, div, x, kept)));
    return ATEN(c, where, ATEN(c, eq, kept, 0), x, corrected);
}

static p2b_value *log_add_exp(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *y = p2b_arg(c, "other");
    p2b_value *gap = ATEN(c, where, ATEN(c, eq, x, y), 0, ATEN(c, abs, ATEN(c, sub, x, y))); /* equal infinities too */
    double unit = c->node->op->id == ATEN_logaddexp2 ? M_LN2 : 1;
    return ATEN(c, add, ATEN(c, maximum, x, y), ATEN(c, log1p, ATEN(c, exp, ATEN(c, mul, gap, -unit))), 1 / unit);
}

static p2b_value *logit(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    double margin = p2b_real_or(c, "eps", -1);
    if (margin >= 0)
        x = ATEN(c, where, ATEN(c, lt, x, margin), margin, ATEN(c, minimum, x, 1 - margin));
    return ATEN(c, log, ATEN(c, div, x, ATEN(c, sub, 1, x)));
}

/* PyTorch rounds the logarithm of a half float before it multiplies. */
static p2b_value *x_log_y(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *y = p2b_rounded_as(c, p2b_arg(c, "other"), x->dtype);
    p2b_value *is_zero = ATEN(c, logical_and, ATEN(c, eq, x, 0), ATEN(c, eq, y, y));
    p2b_value *logarithm = c->node->op->id == ATEN_xlogy ? ATEN(c, log, y) : ATEN(c, log1p, y);
    p2b_value *product = ATEN(c, mul, p2b_rounded_as(c, x, x->dtype), p2b_rounded_as(c, logarithm, x->dtype));
    return p2b_cast(c, ATEN(c, where, is_zero, 0, product), x->dtype);
}

static p2b_value *angle_of_point(p2b_call *c)
{
    p2b_value *y = p2b_self(c), *x = p2b_arg(c, "other"), *rise = ATEN(c, abs, y), *run = ATEN(c, abs, x);
    p2b_value *diagonal = p2b_cast(c, ATEN(c, ne, rise, 0), x->dtype); /* for 0 / 0 and inf / inf */
    p2b_value *acute = ATEN(c, atan, ATEN(c, where, ATEN(c, eq, rise, run), diagonal, ATEN(c, div, rise, run)));
    return ATEN(c, copysign, ATEN(c, where, ATEN(c, signbit, x), ATEN(c, sub, M_PI, acute), acute), y);
}

static p2b_value *sinc(p2b_call *c)
{
    p2b_value *angle = ATEN(c, mul, p2b_self(c), M_PI);
    return ATEN(c, where, ATEN(c, eq, angle, 0), 1, ATEN(c, div, ATEN(c, sin, angle), angle));
}

/* Scaled by the longer side, so that the squares cannot overflow. */
static p2b_value *hypotenuse(p2b_call *c)
{
    p2b_value *x = ATEN(c, abs, p2b_self(c)), *y = ATEN(c, abs, p2b_arg(c, "other")), *longer = ATEN(c, maximum, x, y);
    p2b_value *ratio = ATEN(c, where, ATEN(c, eq, x, y), 1, ATEN(c, div, ATEN(c, minimum, x, y), longer));
    p2b_value *length = ATEN(c, mul, longer, ATEN(c, sqrt, ATEN(c, add, ATEN(c, mul, ratio, ratio), 1)));
    return ATEN(c, where, ATEN(c, logical_or, ATEN(c, isinf, x), ATEN(c, isinf, y)), INFINITY, length);
}

static p2b_value *convert_angle(p2b_call *c)
{
    return ATEN(c, mul, p2b_self(c), c->node->op->id == ATEN_deg2rad ? M_PI / 180 : 180 / M_PI);
}

const p2b_rule p2b_elementary_rules[] = {
    {ATEN_rsqrt, reciprocal_root, P2B_WIDENED},
    {ATEN_exp2, power_of_two},
    {ATEN_expm1, exp_minus_one, P2B_WIDENED},
    {ATEN_log2, other_logarithm, P2B_WIDENED},
    {ATEN_log10, other_logarithm, P2B_WIDENED},
    {ATEN_log1p, log_one_plus, P2B_WIDENED},
    {ATEN_logaddexp, log_add_exp, P2B_WIDENED},
    {ATEN_logit, logit, P2B_WIDENED},
    {ATEN_xlogy, x_log_y},
    {ATEN_atan2, angle_of_point, P2B_WIDENED},
    {ATEN_sinc, sinc, P2B_WIDENED},
    {ATEN_hypot, hypotenuse, P2B_WIDENED},
    {ATEN_deg2rad, convert_angle},
    {ATEN_rad2deg, convert_angle},
    {ATEN_logaddexp2, log_add_exp, P2B_WIDENED},
    {ATEN_special_xlog1py, x_log_y},
    {0},
};
