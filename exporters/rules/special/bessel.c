/* Bessel and Airy functions. Below FAR each is an integral on which the midpoint rule converges geometrically, and
 * beyond it Hankel's asymptotic series. */
#include <string.h>

#include "exporters/rules/special/series.h"

enum {
    FAR = 20,
    ANGLES = 24,
    DECAY_NODES = 32,
    TERMS = 20,
    AIRY_TERMS = 28
};

static const double EULER = 0.57721566490153286;

/* The last digit in the operator's name. */
static int order_of(const p2b_call *c)
{
    return strchr(c->node->op->name, '1') != NULL;
}

static void hankel_coefficients(double order, double *coefficients)
{
    coefficients[0] = 1;
    for (int k = 1; k < TERMS; k++)
        coefficients[k] = coefficients[k - 1] * (4 * order * order - pow(2 * k - 1, 2)) / (8 * k);
}

/* The series in `sign` / x, over the root of x. */
static p2b_value *far_amplitude(p2b_call *c, double order, p2b_value *x, int sign)
{
    double coefficients[TERMS];
    hankel_coefficients(order, coefficients);
    return ATEN(c, div, p2b_polynomial(c, ATEN(c, div, sign, x), coefficients, TERMS), ATEN(c, sqrt, x));
}

/* The wave whose leading term is cos(x - lag) over the root of x. */
static p2b_value *far_wave(p2b_call *c, double order, p2b_value *x, double lag)
{
    double coefficients[TERMS], by_parity[2][TERMS / 2];
    hankel_coefficients(order, coefficients);
    for (int k = 0; k < TERMS; k++)
        by_parity[k % 2][k / 2] = coefficients[k];
    p2b_value *step = ATEN(c, div, -1, ATEN(c, mul, x, x)), *phase = ATEN(c, sub, x, lag);
    p2b_value *even = ATEN(c, mul, p2b_polynomial(c, step, by_parity[0], TERMS / 2), p2b_cosine(c, phase));
    p2b_value *odd = ATEN(c, mul, p2b_polynomial(c, step, by_parity[1], TERMS / 2), ATEN(c, sin, phase));
    return ATEN(c, div, ATEN(c, sub, even, ATEN(c, div, odd, x)), ATEN(c, sqrt, x));
}

static p2b_value *over_angles(p2b_call *c, double (*function)(double))
{
    double values[ANGLES];
    for (int i = 0; i < ANGLES; i++)
        values[i] = function((i + 0.5) * M_PI_2 / ANGLES);
    return p2b_table(c, values, ANGLES);
}

/* x cos(t) for the angles of a quarter turn, along a new last axis. */
static p2b_value *projections(p2b_call *c, p2b_value *x)
{
    return ATEN(c, mul, ATEN(c, unsqueeze, x, -1), over_angles(c, cos));
}

/* Poisson's integral, from the cosines or hyperbolic cosines of the projections. */
static p2b_value *poisson_integral(p2b_call *c, int order, p2b_value *x, p2b_value *waves)
{
    if (!order)
        return ATEN(c, mean, waves, -1);
    return ATEN(c, mul, x, ATEN(c, mean, ATEN(c, mul, waves, ATEN(c, square, over_angles(c, sin))), -1));
}

static p2b_value *near_first_kind(p2b_call *c, int order, p2b_value *x)
{
    return poisson_integral(c, order, x, p2b_cosine(c, projections(c, x)));
}

static p2b_value *join_at_far(p2b_call *c, p2b_value *x, p2b_value *near, p2b_value *far)
{
    p2b_value *signed_far = order_of(c) ? ATEN(c, mul, far, ATEN(c, sign, x)) : far;
    return ATEN(c, where, ATEN(c, gt, ATEN(c, abs, x), FAR), signed_far, near);
}

static p2b_value *first_kind(p2b_call *c)
{
    int order = order_of(c);
    p2b_value *x = p2b_self(c), *far = far_wave(c, order, ATEN(c, abs, x), (2 * order + 1) * M_PI_4);
    return join_at_far(c, x, near_first_kind(c, order, x), ATEN(c, mul, far, sqrt(M_2_PI)));
}

/* Neumann's series for Y0 sums the J of even orders, which comes to these weights in their common integral. */
static double neumann_weight(double angle)
{
    double weight = 0;
    for (int k = 1; k < ANGLES; k++)
        weight += 2 * cos(2 * k * angle) / k;
    return weight;
}

static p2b_value *log_term(p2b_call *c, p2b_value *x)
{
    return ATEN(c, add, ATEN(c, log, x), EULER - M_LN2);
}

/* Y1 is the negated derivative of Y0. */
static p2b_value *second_kind(p2b_call *c)
{
    int order = order_of(c);
    p2b_value *x = p2b_self(c), *along = projections(c, x);
    p2b_value *waves = order ? ATEN(c, mul, ATEN(c, sin, along), over_angles(c, cos)) : p2b_cosine(c, along);
    p2b_value *near = ATEN(c, sub, ATEN(c, mul, log_term(c, x), near_first_kind(c, order, x)),
                           ATEN(c, mean, ATEN(c, mul, waves, over_angles(c, neumann_weight)), -1));
    near = order ? ATEN(c, sub, near, ATEN(c, div, near_first_kind(c, 0, x), x)) : near;
    p2b_value *far = ATEN(c, mul, far_wave(c, order, x, (2 * order + 3) * M_PI_4), sqrt(M_2_PI));
    return ATEN(c, where, ATEN(c, eq, x, 0), -INFINITY, join_at_far(c, x, ATEN(c, mul, near, M_2_PI), far));
}

static p2b_value *hyperbolic_cosine(p2b_call *c, p2b_value *x)
{
    p2b_value *growth = ATEN(c, exp, x);
    return ATEN(c, mul, ATEN(c, add, growth, ATEN(c, reciprocal, growth)), 0.5);
}

static p2b_value *scaled_growing(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *size = ATEN(c, abs, x);
    p2b_value *near = poisson_integral(c, order_of(c), x, hyperbolic_cosine(c, projections(c, x)));
    return join_at_far(c, x, ATEN(c, div, near, ATEN(c, exp, size)),
                       ATEN(c, div, far_amplitude(c, order_of(c), size, -1), sqrt(2 * M_PI)));
}

static p2b_value *growing(p2b_call *c)
{
    return ATEN(c, mul, scaled_growing(c), ATEN(c, exp, ATEN(c, abs, p2b_self(c))));
}

/* exp(x) K(x), unless x is tiny. The integral of exp(x - x cosh t) cosh(order t) ends where its integrand vanishes. */
static p2b_value *decay_integral(p2b_call *c, double order, p2b_value *x)
{
    const double vanishing = 36;
    p2b_value *end = ATEN(c, log, ATEN(c, add, ATEN(c, div, 2 * vanishing, x), 2));
    p2b_value *step = ATEN(c, div, end, DECAY_NODES),
              *nodes = ATEN(c, add, p2b_iota(c, p2b_int(c->ctx, DECAY_NODES)), 0.5);
    p2b_value *t = ATEN(c, mul, ATEN(c, unsqueeze, step, -1), nodes);
    p2b_value *heights =
        ATEN(c, exp, ATEN(c, mul, ATEN(c, unsqueeze, x, -1), ATEN(c, sub, 1, hyperbolic_cosine(c, t))));
    heights = order == 0 ? heights : ATEN(c, mul, heights, hyperbolic_cosine(c, ATEN(c, mul, t, order)));
    return ATEN(c, where, ATEN(c, gt, x, FAR), ATEN(c, mul, far_amplitude(c, order, x, 1), sqrt(M_PI_2)),
                ATEN(c, mul, ATEN(c, sum, heights, -1), step));
}

static p2b_value *scaled_decaying(p2b_call *c)
{
    const double tiny = 1e-3;
    p2b_value *x = p2b_self(c), *half = ATEN(c, mul, x, 0.5), *logarithm = log_term(c, x);
    p2b_value *series =
        order_of(c) ? ATEN(c, add, ATEN(c, reciprocal, x), ATEN(c, mul, half, ATEN(c, sub, logarithm, 0.5)))
                    : ATEN(c, sub, ATEN(c, mul, ATEN(c, mul, half, half), ATEN(c, sub, 1, logarithm)), logarithm);
    p2b_value *y =
        ATEN(c, where, ATEN(c, lt, x, tiny), ATEN(c, mul, series, ATEN(c, exp, x)), decay_integral(c, order_of(c), x));
    return ATEN(c, where, ATEN(c, eq, x, 0), INFINITY, y);
}

static p2b_value *decaying(p2b_call *c)
{
    return ATEN(c, div, scaled_decaying(c), ATEN(c, exp, p2b_self(c)));
}

static p2b_value *spherical(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    return ATEN(c, where, ATEN(c, isinf, x), 0, ATEN(c, where, ATEN(c, eq, x, 0), 1, ATEN(c, div, ATEN(c, sin, x), x)));
}

/* A power series around zero, and Bessel functions of order 1/3 on either side. */
static p2b_value *airy(p2b_call *c)
{
    const double third = 1.0 / 3, series_start = -7, series_end = 2;
    double even[AIRY_TERMS] = {pow(3, -2 * third) / tgamma(2 * third)},
           odd[AIRY_TERMS] = {-pow(3, -third) / tgamma(third)};
    for (int k = 1; k < AIRY_TERMS; k++) {
        even[k] = even[k - 1] / (3 * k * (3 * k - 1));
        odd[k] = odd[k - 1] / (3 * k * (3 * k + 1));
    }
    p2b_value *x = p2b_self(c), *cube = ATEN(c, mul, ATEN(c, mul, x, x), x), *root = ATEN(c, sqrt, ATEN(c, abs, x));
    p2b_value *z = ATEN(c, mul, ATEN(c, mul, ATEN(c, abs, x), root), 2 * third);
    p2b_value *series = ATEN(c, add, p2b_polynomial(c, cube, even, AIRY_TERMS),
                             ATEN(c, mul, x, p2b_polynomial(c, cube, odd, AIRY_TERMS)));
    p2b_value *falling = ATEN(c, div, decay_integral(c, third, z), ATEN(c, mul, ATEN(c, exp, z), M_PI * sqrt(3)));
    p2b_value *waving = ATEN(c, mul, far_wave(c, third, z, M_PI_4), sqrt(2 * third / M_PI));
    return ATEN(c, where, ATEN(c, gt, x, series_end), ATEN(c, mul, falling, root),
                ATEN(c, where, ATEN(c, lt, x, series_start), ATEN(c, mul, waving, root), series));
}

const p2b_rule p2b_bessel_rules[] = {
    {ATEN_special_bessel_j0, first_kind, P2B_IN_DOUBLE},
    {ATEN_special_bessel_j1, first_kind, P2B_IN_DOUBLE},
    {ATEN_special_bessel_y0, second_kind, P2B_IN_DOUBLE},
    {ATEN_special_bessel_y1, second_kind, P2B_IN_DOUBLE},
    {ATEN_i0, growing, P2B_IN_DOUBLE},
    {ATEN_special_i1, growing, P2B_IN_DOUBLE},
    {ATEN_special_i0e, scaled_growing, P2B_IN_DOUBLE},
    {ATEN_special_i1e, scaled_growing, P2B_IN_DOUBLE},
    {ATEN_special_modified_bessel_k0, decaying, P2B_IN_DOUBLE},
    {ATEN_special_modified_bessel_k1, decaying, P2B_IN_DOUBLE},
    {ATEN_special_scaled_modified_bessel_k0, scaled_decaying, P2B_IN_DOUBLE},
    {ATEN_special_scaled_modified_bessel_k1, scaled_decaying, P2B_IN_DOUBLE},
    {ATEN_special_spherical_bessel_j0, spherical, P2B_IN_DOUBLE},
    {ATEN_special_airy_ai, airy, P2B_IN_DOUBLE},
    {0},
};
