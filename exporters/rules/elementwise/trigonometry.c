/* The circular and hyperbolic functions, with formulas in Sin and Tanh for where the runtime has no kernel. */
#include "exporters/rules/special/series.h"

static p2b_value *with_sign_of(p2b_call *c, p2b_value *x, p2b_value *size)
{
    return ATEN(c, where, ATEN(c, lt, x, 0), ATEN(c, neg, size), size);
}

/* sin(x + shift * pi). Sin keeps no digits near its roots, so the nearest root is taken off first, in three parts whose
 * first two multiply exactly. Past their reach, `distant` is the answer. */
static p2b_value *wave(p2b_call *c, p2b_value *x, double shift, p2b_value *distant)
{
    const double parts_of_pi[] = {0x1.921fb544p+1, 0x1.0b4611a6p-33, 0x1.3198a2e037073p-68}, reach = 1e6;
    p2b_value *turns = ATEN(c, round, ATEN(c, add, ATEN(c, mul, x, M_1_PI), shift));
    p2b_value *root = ATEN(c, sub, turns, shift), *rest = x;
    for (size_t i = 0; i < P2B_COUNT(parts_of_pi); i++)
        rest = ATEN(c, sub, rest, root, parts_of_pi[i]);
    p2b_value *sign = ATEN(c, sub, 1, ATEN(c, abs, ATEN(c, fmod, turns, 2)), 2);
    return ATEN(c, where, ATEN(c, gt, ATEN(c, abs, x), reach), distant, ATEN(c, mul, ATEN(c, sin, rest), sign));
}

static p2b_value *cosine(p2b_call *c, p2b_value *x)
{
    return wave(c, x, 0.5, p2b_cosine(c, x));
}

static p2b_value *tangent(p2b_call *c, p2b_value *x)
{
    return ATEN(c, div, wave(c, x, 0, ATEN(c, sin, x)), cosine(c, x));
}

/* The angle in float32, plus the one that is left, which is small enough to equal its tangent. */
static p2b_value *arctangent(p2b_call *c, p2b_value *x)
{
    const double as_good_as_infinite = 1e30;
    x = ATEN(c, clamp, x, -as_good_as_infinite, as_good_as_infinite);
    p2b_value *rough = p2b_cast(c, ATEN(c, atan, p2b_cast(c, x, P2B_FLOAT)), P2B_DOUBLE);
    p2b_value *rise = ATEN(c, sin, rough), *run = p2b_cosine(c, rough);
    return ATEN(c, add, rough,
                ATEN(c, div, ATEN(c, sub, ATEN(c, mul, x, run), rise), ATEN(c, add, run, ATEN(c, mul, x, rise))));
}

static p2b_value *arcsine(p2b_call *c, p2b_value *x)
{
    return arctangent(c, ATEN(c, div, x, ATEN(c, sqrt, ATEN(c, mul, ATEN(c, sub, 1, x), ATEN(c, add, x, 1)))));
}

static p2b_value *arccosine(p2b_call *c, p2b_value *x)
{
    return ATEN(c, mul, arctangent(c, ATEN(c, sqrt, ATEN(c, div, ATEN(c, sub, 1, x), ATEN(c, add, x, 1)))), 2);
}

/* From the root of the exponential, which itself overflows a little sooner than the result. */
static p2b_value *hyperbolic_cosine(p2b_call *c, p2b_value *x)
{
    p2b_value *root = ATEN(c, exp, ATEN(c, mul, ATEN(c, abs, x), 0.5));
    p2b_value *larger = ATEN(c, mul, ATEN(c, mul, root, 0.5), root);
    return ATEN(c, add, larger, ATEN(c, div, 0.25, larger));
}

static p2b_value *hyperbolic_sine(p2b_call *c, p2b_value *x)
{
    return ATEN(c, mul, ATEN(c, tanh, x), hyperbolic_cosine(c, x));
}

/* `near`, or where a square would swallow 1 and at last overflow, log(2x). */
static p2b_value *area(p2b_call *c, p2b_value *x, p2b_value *near)
{
    const double far = 1e9;
    return ATEN(c, where, ATEN(c, gt, x, far), ATEN(c, add, ATEN(c, log, x), M_LN2), near);
}

static p2b_value *area_sine(p2b_call *c, p2b_value *x)
{
    p2b_value *size = ATEN(c, abs, x), *square = ATEN(c, mul, x, x);
    p2b_value *excess = ATEN(c, div, square, ATEN(c, add, ATEN(c, sqrt, ATEN(c, add, square, 1)), 1));
    return with_sign_of(c, x, area(c, size, ATEN(c, log1p, ATEN(c, add, size, excess))));
}

static p2b_value *area_cosine(p2b_call *c, p2b_value *x)
{
    p2b_value *excess = ATEN(c, sub, x, 1);
    p2b_value *root = ATEN(c, mul, ATEN(c, sqrt, excess), ATEN(c, sqrt, ATEN(c, add, x, 1)));
    return area(c, x, ATEN(c, log1p, ATEN(c, add, excess, root)));
}

static p2b_value *area_tangent(p2b_call *c, p2b_value *x)
{
    p2b_value *size = ATEN(c, abs, x), *excess = ATEN(c, div, ATEN(c, add, size, size), ATEN(c, sub, 1, size));
    return with_sign_of(c, x, ATEN(c, mul, ATEN(c, log1p, excess), 0.5));
}

static p2b_value *(*const FORMULAS[P2B_OP_COUNT])(p2b_call *c, p2b_value *x) = {
    [ATEN_cos] = cosine,           [ATEN_tan] = tangent,     [ATEN_asin] = arcsine,
    [ATEN_acos] = arccosine,       [ATEN_atan] = arctangent, [ATEN_cosh] = hyperbolic_cosine,
    [ATEN_sinh] = hyperbolic_sine, [ATEN_asinh] = area_sine, [ATEN_acosh] = area_cosine,
    [ATEN_atanh] = area_tangent,
};

static p2b_value *twin_or_formula(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    const p2b_op *op = c->node->op;
    return p2b_has_kernel(c, op->twin, x->dtype) ? p2b_emit(c, op->twin, &x, 1, NULL) : FORMULAS[op->id](c, x);
}

const p2b_rule p2b_trigonometry_rules[] = {
    {ATEN_cos, twin_or_formula},
    {ATEN_tan, twin_or_formula},
    {ATEN_asin, twin_or_formula},
    {ATEN_acos, twin_or_formula},
    {ATEN_atan, twin_or_formula},
    {ATEN_cosh, twin_or_formula},
    {ATEN_sinh, twin_or_formula},
    {ATEN_asinh, twin_or_formula},
    {ATEN_acosh, twin_or_formula},
    {ATEN_atanh, twin_or_formula},
    {0},
};
