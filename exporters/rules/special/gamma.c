/* The gamma function and its relatives. A recurrence moves the argument up to where an asymptotic series holds. */
#include "exporters/builder/loop.h"
#include "exporters/rules/special/series.h"

enum {
    SHIFT = 10,
    TERMS = 7
};

/* Those of even index, from 2 on. */
static const double BERNOULLI[TERMS] = {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6};

/* x, x + 1... along a new last axis. */
static p2b_value *steps_from(p2b_call *c, p2b_value *x)
{
    return ATEN(c, add, ATEN(c, unsqueeze, x, -1), p2b_iota(c, p2b_int(c->ctx, SHIFT)));
}

/* pi x, less whole half turns, so that its sine is exactly 0 at the integers. */
static p2b_value *reduced_angle(p2b_call *c, p2b_value *x)
{
    return ATEN(c, mul, ATEN(c, sub, x, ATEN(c, round, x)), M_PI);
}

static p2b_value *is_pole(p2b_call *c, p2b_value *x)
{
    return ATEN(c, logical_and, ATEN(c, le, x, 0), ATEN(c, eq, x, ATEN(c, floor, x)));
}

/* Where the reflection formulas send a negative argument. */
static p2b_value *reflected(p2b_call *c, p2b_value *x)
{
    return ATEN(c, where, ATEN(c, lt, x, 0), ATEN(c, sub, 1, x), x);
}

static p2b_value *log_gamma(p2b_call *c)
{
    double series[TERMS];
    for (int i = 0; i < TERMS; i++)
        series[i] = BERNOULLI[i] / ((2 * i + 2) * (2 * i + 1));
    p2b_value *x = p2b_self(c), *positive = reflected(c, x), *z = ATEN(c, add, positive, SHIFT);
    p2b_value *y =
        ATEN(c, sub, ATEN(c, mul, ATEN(c, sub, z, 0.5), ATEN(c, log, z)), ATEN(c, sub, z, log(2 * M_PI) / 2));
    y = ATEN(c, add, y, ATEN(c, div, p2b_polynomial(c, ATEN(c, pow, z, -2), series, TERMS), z));
    y = ATEN(c, sub, y, ATEN(c, sum, ATEN(c, log, steps_from(c, positive)), -1));
    p2b_value *sine = ATEN(c, abs, ATEN(c, sin, reduced_angle(c, x)));
    y = ATEN(c, where, ATEN(c, lt, x, 0), ATEN(c, sub, ATEN(c, sub, log(M_PI), ATEN(c, log, sine)), y), y);
    y = ATEN(c, where, ATEN(c, logical_or, ATEN(c, eq, x, 1), ATEN(c, eq, x, 2)), 0, y);
    return ATEN(c, where, ATEN(c, logical_or, ATEN(c, isinf, x), is_pole(c, x)), INFINITY, y);
}

static p2b_value *multivariate_log_gamma(p2b_call *c)
{
    double count = (double)p2b_arg_int(c, "p");
    p2b_value *shifted = ATEN(c, sub, ATEN(c, unsqueeze, p2b_self(c), -1), p2b_iota(c, p2b_arg_size(c, "p")), 0.5);
    return ATEN(c, add, ATEN(c, sum, ATEN(c, lgamma, shifted), -1), count * (count - 1) * log(M_PI) / 4);
}

static p2b_value *digamma(p2b_call *c)
{
    double series[TERMS + 1] = {0};
    for (int i = 1; i <= TERMS; i++)
        series[i] = BERNOULLI[i - 1] / (2 * i);
    p2b_value *x = p2b_self(c), *positive = reflected(c, x), *z = ATEN(c, add, positive, SHIFT);
    p2b_value *y = ATEN(c, sub, ATEN(c, log, z), ATEN(c, div, 0.5, z));
    y = ATEN(c, sub, y, p2b_polynomial(c, ATEN(c, pow, z, -2), series, TERMS + 1));
    y = ATEN(c, sub, y, ATEN(c, sum, ATEN(c, reciprocal, steps_from(c, positive)), -1));
    p2b_value *angle = reduced_angle(c, x), *cotangent = ATEN(c, div, p2b_cosine(c, angle), ATEN(c, sin, angle));
    y = ATEN(c, where, ATEN(c, lt, x, 0), ATEN(c, where, is_pole(c, x), NAN, ATEN(c, sub, y, cotangent, M_PI)), y);
    return ATEN(c, where, ATEN(c, eq, x, 0), ATEN(c, div, -1, x), y);
}

/* The sum of (q + k)^-s for q > 0, by the Euler-Maclaurin formula. */
static p2b_value *sum_of_powers(p2b_call *c, p2b_value *s, p2b_value *q)
{
    p2b_value *exponent = ATEN(c, neg, s), *z = ATEN(c, add, q, SHIFT), *power = ATEN(c, pow, z, exponent);
    p2b_value *y = ATEN(c, sum, ATEN(c, pow, steps_from(c, q), ATEN(c, unsqueeze, exponent, -1)), -1);
    y = ATEN(c, add, y, ATEN(c, div, ATEN(c, pow, z, ATEN(c, sub, 1, s)), ATEN(c, sub, s, 1)));
    y = ATEN(c, add, y, power, 0.5);
    for (int i = 0; i < 2 * TERMS - 1; i++) {
        power = ATEN(c, mul, power, ATEN(c, div, ATEN(c, add, s, i), z));
        if (i % 2 == 0)
            y = ATEN(c, add, y, power, BERNOULLI[i / 2] / tgamma(i + 3));
    }
    return y;
}

/* For a negative q, the terms below zero are the difference of two sums over positive numbers. */
static p2b_value *hurwitz_zeta(p2b_call *c)
{
    p2b_value *s = p2b_self(c), *q = ATEN(c, expand, p2b_arg(c, "other"), p2b_result(c)->sizes);
    p2b_value *is_negative = ATEN(c, lt, q, 0), *rest = ATEN(c, sub, q, ATEN(c, floor, q));
    p2b_value *gap = ATEN(c, sub, ATEN(c, ceil, q), q);
    p2b_value *starts = LIST(c, ATEN(c, where, is_negative, rest, q), gap, ATEN(c, sub, 1, q));
    p2b_value *sums = sum_of_powers(c, s, ATEN(c, stack, starts)), *y = ATEN(c, select, sums, 0, 0);
    p2b_value *below = ATEN(c, sub, ATEN(c, select, sums, 0, 1), ATEN(c, select, sums, 0, 2));
    y = ATEN(c, where, is_negative, ATEN(c, add, y, ATEN(c, mul, below, ATEN(c, pow, -1, s))), y);
    y = ATEN(c, where, ATEN(c, logical_or, is_pole(c, q), ATEN(c, eq, s, 1)), INFINITY, y);
    return ATEN(c, where, ATEN(c, lt, s, 1), NAN, y);
}

/* PyTorch rounds pi x before it takes the sine, so that the poles come out large but finite. Of our
 * functions, the tangent has the digits for that. */
static p2b_value *trigamma(p2b_call *c, p2b_value *x)
{
    p2b_value *slope = ATEN(c, tan, p2b_cast(c, ATEN(c, mul, x, M_PI), P2B_DOUBLE)), *is_low = ATEN(c, lt, x, 0.5);
    x = p2b_cast(c, x, P2B_DOUBLE);
    p2b_value *y =
        sum_of_powers(c, p2b_cast(c, P2B_VALUE(c, 2), P2B_DOUBLE), ATEN(c, where, is_low, ATEN(c, sub, 1, x), x));
    p2b_value *both = ATEN(c, mul, ATEN(c, add, ATEN(c, pow, slope, -2), 1), M_PI * M_PI);
    return ATEN(c, where, is_low, ATEN(c, sub, both, y), y);
}

static p2b_value *polygamma(p2b_call *c)
{
    p2b_value *x = p2b_arg(c, "self");
    double order = (double)p2b_arg_int(c, "n");
    p2b_require(c, order >= 0, "the order is negative");
    if (order <= 1)
        return order == 0 ? ATEN(c, digamma, x) : p2b_cast(c, trigamma(c, x), x->dtype);
    p2b_value *sum = ATEN(c, special_zeta, order + 1, p2b_cast(c, x, P2B_DOUBLE));
    return p2b_cast(c, ATEN(c, mul, sum, pow(-1, order + 1) * tgamma(order + 1)), x->dtype);
}

/* The lower share's series and the upper share's continued fraction, each summed from its far end. */
static p2b_value **gamma_expansions(p2b_call *c, p2b_value *a, p2b_value *x, double largest)
{
    const double least_rounds = 60, rounds_per_deviation = 9;
    p2b_value *needed = ATEN(c, add, ATEN(c, mul, ATEN(c, sqrt, a), rounds_per_deviation), least_rounds);
    p2b_value *rounds = p2b_most_rounds(c, needed, least_rounds + rounds_per_deviation * sqrt(largest));
    p2b_value *gap = ATEN(c, sub, x, a), *last = ATEN(c, add, gap, ATEN(c, add, ATEN(c, mul, rounds, 2), 1));
    p2b_loop loop = p2b_open_loop(c, rounds, LIST(c, ATEN(c, ones_like, gap), last));
    p2b_value *k = p2b_cast(c, ATEN(c, sub, rounds, loop.round), P2B_DOUBLE);
    p2b_value *series = ATEN(c, add, ATEN(c, div, ATEN(c, mul, loop.state[0], x), ATEN(c, add, a, k)), 1);
    p2b_value *fraction = ATEN(c, sub, ATEN(c, add, gap, ATEN(c, sub, ATEN(c, mul, k, 2), 1)),
                               ATEN(c, div, ATEN(c, mul, k, ATEN(c, sub, k, a)), loop.state[1]));
    return p2b_close_loop(c, &loop, LIST(c, series, fraction), NULL);
}

/* For a large `a`, the cube root of a gamma variable is as good as normal (Wilson and Hilferty). */
static p2b_value *incomplete_gamma(p2b_call *c)
{
    const double large = 1e6;
    bool wants_lower = c->node->op->id == ATEN_igamma;
    p2b_value *a = p2b_self(c), *x = p2b_arg(c, "other"), **sums = gamma_expansions(c, a, x, large);
    p2b_value *front = ATEN(c, exp, ATEN(c, sub, ATEN(c, sub, ATEN(c, xlogy, a, x), x), ATEN(c, lgamma, a)));
    p2b_value *lower = ATEN(c, div, ATEN(c, mul, front, sums[0]), a), *upper = ATEN(c, div, front, sums[1]);
    p2b_value *y = ATEN(c, where, ATEN(c, lt, x, ATEN(c, add, a, 1)), wants_lower ? lower : ATEN(c, sub, 1, lower),
                        wants_lower ? ATEN(c, sub, 1, upper) : upper);

    p2b_value *deviation = ATEN(c, div, 1.0 / 3, ATEN(c, sqrt, a));
    p2b_value *excess = ATEN(c, sub, ATEN(c, pow, ATEN(c, div, x, a), 1.0 / 3), 1);
    p2b_value *score = ATEN(c, add, ATEN(c, div, excess, deviation), deviation);
    p2b_value *is_normal = ATEN(c, logical_or, ATEN(c, gt, a, large), ATEN(c, isinf, x));
    y = ATEN(c, where, is_normal, ATEN(c, special_ndtr, ATEN(c, mul, score, wants_lower ? 1 : -1)), y);
    y = ATEN(c, where, ATEN(c, logical_and, ATEN(c, eq, a, 0), ATEN(c, gt, x, 0)), wants_lower, y);
    return ATEN(c, where, ATEN(c, lt, ATEN(c, minimum, a, x), 0), NAN, y);
}

const p2b_rule p2b_gamma_rules[] = {
    {ATEN_lgamma, log_gamma, P2B_IN_DOUBLE},          {ATEN_mvlgamma, multivariate_log_gamma, P2B_IN_DOUBLE},
    {ATEN_digamma, digamma, P2B_IN_DOUBLE},           {ATEN_polygamma, polygamma, P2B_WIDENED},
    {ATEN_special_zeta, hurwitz_zeta, P2B_IN_DOUBLE}, {ATEN_igamma, incomplete_gamma, P2B_IN_DOUBLE},
    {ATEN_igammac, incomplete_gamma, P2B_IN_DOUBLE},  {0},
};
