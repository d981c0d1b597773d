/* The error function, the tails of the normal distribution, their inverses, and entropies. */
#include "exporters/rules/special/series.h"

enum {
    NODES = 13,
    TERMS = 12,
    NEWTON_STEPS = 3
};

/* exp(x^2) erfc(x) for x >= 0: the midpoint rule on its integral over exp(-t^2) / (t^2 + x^2), plus the residue of
 * the pole while that is near enough to matter. */
static p2b_value *scaled_tail(p2b_call *c, p2b_value *x)
{
    const double step = 0.5;
    double squares[NODES], weights[NODES];
    for (int i = 0; i < NODES; i++) {
        squares[i] = pow((i + 0.5) * step, 2);
        weights[i] = 2 * step / M_PI * exp(-squares[i]);
    }
    p2b_value *column = ATEN(c, unsqueeze, x, -1);
    p2b_value *divisors = ATEN(c, add, ATEN(c, div, p2b_table(c, squares, NODES), column), column);
    p2b_value *sum = ATEN(c, sum, ATEN(c, div, p2b_table(c, weights, NODES), divisors), -1);
    p2b_value *residue = ATEN(c, div, ATEN(c, mul, ATEN(c, exp, ATEN(c, mul, x, x)), 2),
                              ATEN(c, add, ATEN(c, exp, ATEN(c, mul, x, 2 * M_PI / step)), 1));
    return ATEN(c, where, ATEN(c, lt, x, M_PI / step), ATEN(c, add, sum, residue), sum);
}

static p2b_value *scaled_complement(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *tail = scaled_tail(c, ATEN(c, abs, x));
    return ATEN(c, where, ATEN(c, lt, x, 0), ATEN(c, sub, ATEN(c, mul, ATEN(c, exp, ATEN(c, mul, x, x)), 2), tail),
                tail);
}

static p2b_value *complement(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    p2b_value *tail = ATEN(c, mul, scaled_tail(c, ATEN(c, abs, x)), ATEN(c, exp, ATEN(c, neg, ATEN(c, mul, x, x))));
    return ATEN(c, where, ATEN(c, lt, x, 0), ATEN(c, sub, 2, tail), tail);
}

/* Near zero, 1 - erfc would lose the digits. */
static p2b_value *error_function(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    if (p2b_has_kernel(c, ONNX_Erf, x->dtype))
        return ONNX(c, Erf, x);
    double series[TERMS], term = M_2_SQRTPI;
    for (int i = 0; i < TERMS; term /= -++i)
        series[i] = term / (2 * i + 1);
    p2b_value *near_zero = ATEN(c, mul, x, p2b_polynomial(c, ATEN(c, mul, x, x), series, TERMS));
    return ATEN(c, where, ATEN(c, ge, ATEN(c, abs, x), 0.5), ATEN(c, sub, 1, complement(c)), near_zero);
}

/* PyTorch takes 1 + erf in the input's dtype, which for half floats leaves the lower tail in coarse steps. */
static p2b_value *distribution(p2b_call *c)
{
    p2b_dtype dtype = p2b_self(c)->dtype;
    p2b_value *x = p2b_rounded_as(c, ATEN(c, mul, p2b_self(c), M_SQRT1_2), dtype);
    p2b_value *twice = p2b_is_half(dtype) ? ATEN(c, add, p2b_rounded_as(c, ATEN(c, erf, x), dtype), 1)
                                          : ATEN(c, erfc, ATEN(c, neg, x));
    return p2b_cast(c, ATEN(c, mul, twice, 0.5), dtype);
}

static p2b_value *log_distribution(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *t = ATEN(c, mul, ATEN(c, abs, x), M_SQRT1_2);
    p2b_value *log_tail = ATEN(c, sub, ATEN(c, log, ATEN(c, mul, scaled_tail(c, t), 0.5)), ATEN(c, mul, t, t));
    return ATEN(c, where, ATEN(c, lt, x, 0), log_tail, ATEN(c, log1p, ATEN(c, neg, ATEN(c, exp, log_tail))));
}

/* The y >= 0 with erfc(y) = `tail`: Winitzki's estimate, and then Newton's method on the logarithm. */
static p2b_value *inverse_of_tail(p2b_call *c, p2b_value *tail)
{
    const double shape = 0.147;
    p2b_value *goal = ATEN(c, log, tail), *spread = ATEN(c, log, ATEN(c, mul, tail, ATEN(c, sub, 2, tail)));
    p2b_value *middle = ATEN(c, add, ATEN(c, mul, spread, 0.5), 2 / (M_PI * shape));
    p2b_value *root = ATEN(c, sqrt, ATEN(c, sub, ATEN(c, mul, middle, middle), ATEN(c, div, spread, shape)));
    p2b_value *y = ATEN(c, sqrt, ATEN(c, abs, ATEN(c, sub, root, middle)));
    for (int i = 0; i < NEWTON_STEPS; i++) {
        p2b_value *scaled = scaled_tail(c, y);
        p2b_value *excess = ATEN(c, sub, ATEN(c, sub, ATEN(c, log, scaled), ATEN(c, mul, y, y)), goal);
        y = ATEN(c, add, y, ATEN(c, mul, excess, ATEN(c, div, scaled, M_2_SQRTPI)));
    }
    return ATEN(c, where, ATEN(c, eq, tail, 0), INFINITY, y);
}

/* erfinv(x), given 1 - |x| too. Near zero that has lost the digits, and the series takes over. */
static p2b_value *inverse(p2b_call *c, p2b_value *x, p2b_value *tail)
{
    const double series[] = {1 / M_2_SQRTPI, M_PI / 12 / M_2_SQRTPI, 7 * M_PI * M_PI / 480 / M_2_SQRTPI}, small = 3e-3;
    p2b_value *near_zero = ATEN(c, mul, x, p2b_polynomial(c, ATEN(c, mul, x, x), series, P2B_COUNT(series)));
    return ATEN(c, where, ATEN(c, lt, ATEN(c, abs, x), small), near_zero,
                ATEN(c, mul, ATEN(c, sign, x), inverse_of_tail(c, tail)));
}

static p2b_value *inverse_error_function(p2b_call *c)
{
    return inverse(c, p2b_self(c), ATEN(c, sub, 1, ATEN(c, abs, p2b_self(c))));
}

static p2b_value *inverse_distribution(p2b_call *c)
{
    p2b_value *twice = ATEN(c, mul, p2b_self(c), 2);
    return ATEN(c, mul, inverse(c, ATEN(c, sub, twice, 1), ATEN(c, minimum, twice, ATEN(c, sub, 2, twice))), M_SQRT2);
}

static p2b_value *entropy(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    return ATEN(c, where, ATEN(c, lt, x, 0), -INFINITY, ATEN(c, neg, ATEN(c, xlogy, x, x)));
}

const p2b_rule p2b_gaussian_rules[] = {
    {ATEN_erf, error_function},
    {ATEN_erfc, complement, P2B_IN_DOUBLE},
    {ATEN_special_erfcx, scaled_complement, P2B_IN_DOUBLE},
    {ATEN_special_ndtr, distribution},
    {ATEN_special_log_ndtr, log_distribution, P2B_IN_DOUBLE},
    {ATEN_erfinv, inverse_error_function, P2B_IN_DOUBLE},
    {ATEN_special_ndtri, inverse_distribution, P2B_IN_DOUBLE},
    {ATEN_special_entr, entropy, P2B_WIDENED},
    {0},
};
