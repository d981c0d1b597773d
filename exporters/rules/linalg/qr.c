/* QR factors from Householder reflections, with LAPACK's signs and packing. */
#include "exporters/rules/linalg/matrix.h"

/* The direction of reflection `k`: what `column` has below the diagonal, after a 1. */
static p2b_value *direction(p2b_call *c, p2b_value *column, p2b_value *k)
{
    p2b_value *rows = p2b_row_numbers(c, column);
    return ATEN(c, where, ATEN(c, gt, rows, k), column, p2b_cast(c, ATEN(c, eq, rows, k), column->dtype));
}

static p2b_value *reflected(p2b_call *c, p2b_value *x, p2b_value *along, p2b_value *scale)
{
    return ATEN(c, sub, x, ATEN(c, mul, ATEN(c, mul, along, scale), ATEN(c, sum, ATEN(c, mul, along, x), -2, true)));
}

/* R with the directions below it, and their scales. */
static p2b_value *reflections(p2b_call *c)
{
    p2b_value *a = p2b_self(c), *rows = p2b_row_numbers(c, a), *columns = p2b_column_numbers(c, a);
    p2b_sym *steps = p2b_diagonal_length(c, a);
    p2b_value *scales = ATEN(c, new_zeros, a, p2b_sizes_insert(c->ctx, p2b_batch_sizes(c, a), p2b_rank(a) - 2, steps));
    if (p2b_is_empty(c, a))
        return LIST(c, a, scales);
    p2b_value *places = p2b_iota(c, steps);
    p2b_loop loop = p2b_open_loop(c, P2B_VALUE(c, steps), LIST(c, a, scales));
    p2b_value *k = loop.round, *column = p2b_column(c, loop.state[0], k), *head = p2b_row(c, column, k),
              *is_below = ATEN(c, gt, rows, k);
    p2b_value *below = ATEN(c, where, is_below, column, 0), *magnitude = p2b_magnitude(c, below);
    p2b_value *tail = ATEN(c, mul, ATEN(c, linalg_vector_norm, ATEN(c, div, below, magnitude), 2, -2, true), magnitude),
              *is_idle = ATEN(c, eq, tail, 0);
    p2b_value *image = ATEN(c, where, is_idle, head, ATEN(c, neg, ATEN(c, copysign, ATEN(c, hypot, head, tail), head)));
    p2b_value *gap = ATEN(c, where, is_idle, 1, ATEN(c, sub, head, image)),
              *along = direction(c, ATEN(c, div, column, gap), k);
    p2b_value *scale = ATEN(c, where, is_idle, 0, ATEN(c, neg, ATEN(c, div, gap, image)));
    column = ATEN(c, where, is_below, along, ATEN(c, where, ATEN(c, eq, rows, k), image, column));
    a = ATEN(c, where, ATEN(c, gt, columns, k), reflected(c, loop.state[0], along, scale),
             ATEN(c, where, ATEN(c, eq, columns, k), column, loop.state[0]));
    scales = ATEN(c, where, ATEN(c, eq, places, k), ATEN(c, squeeze, scale, -1), loop.state[1]);
    p2b_value **last = p2b_close_loop(c, &loop, LIST(c, a, scales), NULL);
    return LIST(c, last[0], last[1]);
}

/* Q x, or with `is_transposed` Q' x. */
static p2b_value *apply(p2b_call *c, p2b_value *packed, p2b_value *scales, p2b_value *x, bool is_transposed)
{
    p2b_sym *steps = p2b_size(c, scales, -1);
    if (p2b_is_empty(c, scales) || p2b_is_empty(c, x))
        return x;
    scales = ATEN(c, unsqueeze, scales, -1);
    p2b_loop loop = p2b_open_loop(c, P2B_VALUE(c, steps), LIST(c, x));
    p2b_value *k = is_transposed ? loop.round : ATEN(c, sub, p2b_sym_plus(steps, -1), loop.round);
    x = reflected(c, loop.state[0], direction(c, p2b_column(c, packed, k), k), p2b_row(c, scales, k));
    return p2b_close_loop(c, &loop, LIST(c, x), NULL)[0];
}

static p2b_value *householder_product(p2b_call *c)
{
    p2b_value *a = p2b_self(c);
    return apply(c, a, p2b_arg(c, "tau input2"), p2b_identity_like(c, a), false);
}

static p2b_value *multiply_by_q(p2b_call *c)
{
    bool flips = !p2b_flag(c, "left");
    p2b_value *x = p2b_transposed_if(c, p2b_arg(c, "input3"), flips);
    return p2b_transposed_if(c, apply(c, p2b_self(c), p2b_arg(c, "input2"), x, p2b_flag(c, "transpose") != flips),
                             flips);
}

static p2b_value *qr(p2b_call *c)
{
    const char *mode = p2b_arg_text(c, "mode", p2b_flag(c, "some") ? "reduced" : "complete");
    p2b_value *a = p2b_self(c), *both = reflections(c);
    p2b_sym *rows = p2b_size(c, a, -2), *inner = p2b_same_text(mode, "complete") ? rows : p2b_diagonal_length(c, a);
    p2b_value *q = p2b_same_text(mode, "r")
                       ? ATEN(c, new_zeros, a, 0)
                       : apply(c, both->items[0], both->items[1], p2b_identity(c, a, rows, inner), false);
    return LIST(c, q, ATEN(c, triu, ATEN(c, slice, both->items[0], -2, 0, inner)));
}

const p2b_rule p2b_qr_rules[] = {
    {ATEN_geqrf, reflections, P2B_IN_DOUBLE},
    {ATEN_linalg_householder_product, householder_product, P2B_IN_DOUBLE},
    {ATEN_orgqr, householder_product, P2B_IN_DOUBLE},
    {ATEN_ormqr, multiply_by_q, P2B_IN_DOUBLE},
    {ATEN_linalg_qr, qr, P2B_IN_DOUBLE},
    {ATEN_qr, qr, P2B_IN_DOUBLE},
    {0},
};
