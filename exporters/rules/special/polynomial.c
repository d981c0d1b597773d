/* Orthogonal polynomials, by their three-term recurrences. Each element has its own degree. */
#include "exporters/builder/loop.h"

/* A number that grows with the degree k. */
typedef struct {
    double slope, start;
} line;

/* With y = 2x - 1 if shifted and else x: P0 = 1, P1 = first(y), and
 * divisor(k) P(k + 1) = (factor(k) y + offset(k)) P(k) - previous(k) P(k - 1). */
typedef struct {
    p2b_op_id op, shifted_op;
    line first, factor, offset, previous, divisor;
} recurrence;

static const recurrence RECURRENCES[] = {
    {ATEN_chebyshev_t, ATEN_shifted_chebyshev_t, {1, 0}, {0, 2}, {0, 0}, {0, 1}, {0, 1}},
    {ATEN_chebyshev_u, ATEN_shifted_chebyshev_u, {2, 0}, {0, 2}, {0, 0}, {0, 1}, {0, 1}},
    {ATEN_chebyshev_v, ATEN_shifted_chebyshev_v, {2, -1}, {0, 2}, {0, 0}, {0, 1}, {0, 1}},
    {ATEN_chebyshev_w, ATEN_shifted_chebyshev_w, {2, 1}, {0, 2}, {0, 0}, {0, 1}, {0, 1}},
    {ATEN_hermite_h, P2B_NO_OP, {2, 0}, {0, 2}, {0, 0}, {2, 0}, {0, 1}},
    {ATEN_hermite_he, P2B_NO_OP, {1, 0}, {0, 1}, {0, 0}, {1, 0}, {0, 1}},
    {ATEN_laguerre, P2B_NO_OP, {-1, 1}, {0, -1}, {2, 1}, {1, 0}, {1, 1}},
    {ATEN_legendre, P2B_NO_OP, {1, 0}, {2, 1}, {0, 0}, {1, 0}, {1, 1}},
};

static p2b_value *at(p2b_call *c, line l, p2b_value *k)
{
    return l.slope == 0 ? P2B_VALUE(c, l.start) : ATEN(c, add, ATEN(c, mul, k, l.slope), l.start);
}

static p2b_value *orthogonal(p2b_call *c)
{
    const recurrence *r = RECURRENCES;
    while (r->op != c->node->op->id && r->shifted_op != c->node->op->id)
        r++;
    p2b_value *x = ATEN(c, expand, p2b_self(c), p2b_result(c)->sizes), *degree = ATEN(c, trunc, p2b_arg(c, "n"));
    x = r->op == c->node->op->id ? x : ATEN(c, sub, ATEN(c, add, x, x), 1);
    p2b_loop loop =
        p2b_open_loop(c, p2b_most_rounds(c, degree, INT32_MAX), LIST(c, ATEN(c, ones_like, x), at(c, r->first, x)));
    p2b_value *k = p2b_cast(c, ATEN(c, add, loop.round, 1), x->dtype), *older = loop.state[0], *newer = loop.state[1];
    p2b_value *factor = ATEN(c, add, ATEN(c, mul, x, at(c, r->factor, k)), at(c, r->offset, k));
    p2b_value *next = ATEN(c, sub, ATEN(c, mul, factor, newer), ATEN(c, mul, older, at(c, r->previous, k)));
    p2b_value *reached = ATEN(c, where, ATEN(c, le, k, degree), newer, older);
    p2b_value *is_unfinished = ATEN(c, logical_and, ATEN(c, lt, k, degree), ATEN(c, eq, reached, reached));
    p2b_value *y =
        p2b_close_loop(c, &loop, LIST(c, reached, ATEN(c, div, next, at(c, r->divisor, k))), is_unfinished)[0];
    return ATEN(c, where, ATEN(c, ge, degree, 0), y, 0);
}

static p2b_value *vandermonde(p2b_call *c)
{
    p2b_value *x = p2b_cast(c, p2b_self(c), p2b_result(c)->dtype);
    p2b_sym *count = p2b_any(c, "N") ? p2b_arg_size(c, "N") : p2b_size(c, x, -1);
    p2b_value *powers = ATEN(c, pow, ATEN(c, unsqueeze, x, -1), p2b_iota(c, count));
    return p2b_real_or(c, "increasing", true) != 0 ? powers : ATEN(c, flip, powers, -1);
}

const p2b_rule p2b_polynomial_rules[] = {
    {ATEN_chebyshev_t, orthogonal},
    {ATEN_chebyshev_u, orthogonal},
    {ATEN_chebyshev_v, orthogonal},
    {ATEN_chebyshev_w, orthogonal},
    {ATEN_shifted_chebyshev_t, orthogonal},
    {ATEN_shifted_chebyshev_u, orthogonal},
    {ATEN_shifted_chebyshev_v, orthogonal},
    {ATEN_shifted_chebyshev_w, orthogonal},
    {ATEN_hermite_h, orthogonal},
    {ATEN_hermite_he, orthogonal},
    {ATEN_laguerre, orthogonal},
    {ATEN_legendre, orthogonal},
    {ATEN_vander, vandermonde},
    {ATEN_linalg_vander, vandermonde},
    {0},
};
