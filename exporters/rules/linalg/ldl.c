/* The L D L' factors of symmetric matrices by Bunch and Kaufman's method, packed as LAPACK does. D has blocks of size 1
 * or 2. The pivots count from 1, and both of a pair are negative. For reals, Hermitian is the same as symmetric. */
#include "exporters/rules/linalg/matrix.h"

typedef struct {
    p2b_value *row;     /* the one to swap in */
    p2b_value *is_pair; /* whether it joins row k in a block of size 2 */
} pivot;

static pivot choose_pivot(p2b_call *c, p2b_value *a, p2b_value *k)
{
    const double share = (1 + sqrt(17)) / 8;
    p2b_value *sizes = ATEN(c, abs, a), *rows = p2b_row_numbers(c, a), *column = p2b_column(c, sizes, k);
    p2b_value *below = ATEN(c, where, ATEN(c, gt, rows, k), column, 0), *largest = ATEN(c, amax, below, -2, true);
    p2b_value *best = ATEN(c, argmax, below, -2, true), *rival = ATEN(c, take_along_dim, sizes, best, -1);
    p2b_value *is_other = ATEN(c, logical_and, ATEN(c, ge, rows, k), ATEN(c, ne, rows, best));
    p2b_value *rivals_largest = ATEN(c, amax, ATEN(c, where, is_other, rival, 0), -2, true);
    p2b_value *moves =
        ATEN(c, lt, ATEN(c, mul, p2b_row(c, column, k), rivals_largest), ATEN(c, mul, ATEN(c, square, largest), share));
    p2b_value *is_weak = ATEN(c, lt, ATEN(c, gather, rival, -2, best), ATEN(c, mul, rivals_largest, share));
    return (pivot){ATEN(c, where, moves, best, k), ATEN(c, logical_and, moves, is_weak)};
}

/* Swaps rows in the columns from `k` on, or with `comparison` as ATEN_lt, in those before it. */
static p2b_value *swap_rows(p2b_call *c, p2b_value *a, p2b_value *order, p2b_op_id comparison, p2b_value *k)
{
    p2b_value *is_swapped = p2b_build(c, comparison, P2B_VALUES(c, p2b_column_numbers(c, a), k));
    return ATEN(c, where, is_swapped, ATEN(c, take_along_dim, a, order, -2), a);
}

/* Eliminates the columns from `k` to `last`. A single one is a pair whose second column is that of the identity. */
static p2b_value *eliminate(p2b_call *c, p2b_value *a, p2b_value *k, p2b_value *last, p2b_value *is_pair)
{
    p2b_value *u = p2b_column(c, a, k), *v = ATEN(c, where, is_pair, ATEN(c, take_along_dim, a, last, -1), 0);
    p2b_value *first = p2b_row(c, u, k), *between = p2b_row(c, v, k),
              *second = ATEN(c, where, is_pair, ATEN(c, gather, v, -2, last), 1);
    p2b_value *determinant = ATEN(c, sub, ATEN(c, mul, first, second), ATEN(c, square, between));
    determinant = ATEN(c, where, ATEN(c, eq, determinant, 0), 1, determinant);
    p2b_value *left = ATEN(c, div, ATEN(c, sub, ATEN(c, mul, second, u), ATEN(c, mul, between, v)), determinant);
    p2b_value *right = ATEN(c, div, ATEN(c, sub, ATEN(c, mul, first, v), ATEN(c, mul, between, u)), determinant);
    p2b_value *rest =
        ATEN(c, sub, a, ATEN(c, add, ATEN(c, mul, left, ATEN(c, mT, u)), ATEN(c, mul, right, ATEN(c, mT, v))));
    p2b_value *columns = p2b_column_numbers(c, a);
    rest = ATEN(c, where, ATEN(c, eq, columns, k), left, ATEN(c, where, ATEN(c, eq, columns, last), right, rest));
    return ATEN(c, where, ATEN(c, logical_and, ATEN(c, gt, p2b_row_numbers(c, a), last), ATEN(c, ge, columns, k)), rest,
                a);
}

/* The state is the matrix and a column of pivots. The second round of a pair finds its pivot set, and does nothing. */
static p2b_value *factor_round(p2b_call *c, const p2b_loop *loop)
{
    p2b_value *k = loop->round, *a = loop->state[0], *pivots = loop->state[1], *rows = p2b_row_numbers(c, a);
    p2b_value *is_done = ATEN(c, ne, p2b_row(c, pivots, k), 0);
    pivot p = choose_pivot(c, a, k);
    p2b_value *last = ATEN(c, add, p.is_pair, k), *order = p2b_swapping(c, rows, last, p.row),
              *number = ATEN(c, add, p.row, 1);
    p2b_value *swapped = ATEN(c, take_along_dim, swap_rows(c, a, order, ATEN_ge, k), ATEN(c, mT, order), -1);
    p2b_value *is_in_block = ATEN(c, logical_and, ATEN(c, ge, rows, k), ATEN(c, le, rows, last));
    p2b_value *noted = ATEN(c, where, is_in_block, ATEN(c, where, p.is_pair, ATEN(c, neg, number), number), pivots);
    return LIST(c, ATEN(c, where, is_done, a, eliminate(c, swapped, k, last, p.is_pair)),
                ATEN(c, where, is_done, pivots, noted));
}

static p2b_value *ldl_factor(p2b_call *c)
{
    p2b_value *a = p2b_mirrored(c, p2b_self(c));
    p2b_value *pivots =
        ATEN(c, zeros, p2b_sizes_with(c->ctx, a->sizes, p2b_rank(a) - 1, p2b_int(c->ctx, 1)), P2B_INT64);
    p2b_ignore(c, "hermitian");
    if (!p2b_is_empty(c, a)) {
        p2b_loop loop = p2b_open_loop(c, P2B_VALUE(c, p2b_size(c, a, -1)), LIST(c, a, pivots));
        p2b_value **last = p2b_close_loop(c, &loop, factor_round(c, &loop), NULL);
        a = last[0];
        pivots = last[1];
    }
    pivots = p2b_cast(c, ATEN(c, squeeze, pivots, -1), P2B_INT32);
    p2b_value *diagonal = p2b_diagonal(c, a);
    p2b_value *is_singular = ATEN(c, logical_and, ATEN(c, gt, pivots, 0),
                                  ATEN(c, logical_or, ATEN(c, eq, diagonal, 0), ATEN(c, isnan, diagonal)));
    p2b_value *info = p2b_checked_info(c, p2b_first_failure(c, is_singular), 2, "the matrix is not singular");
    return p2b_leading_results(c, LIST(c, ATEN(c, tril, a), pivots, info));
}

/* LAPACK does not apply a swap to the columns before it. Catching up on that gives a plain L, and one permutation. */
static p2b_value *ldl_solve(p2b_call *c)
{
    p2b_value *packed = p2b_self(c), *b = p2b_batched_like(c, p2b_arg(c, "B"), packed);
    p2b_value *pivots = ATEN(c, unsqueeze, p2b_cast(c, p2b_arg(c, "pivots"), P2B_INT64), -1),
              *is_paired = ATEN(c, lt, pivots, 0);
    p2b_ignore(c, "hermitian");
    if (p2b_is_empty(c, b))
        return b;
    p2b_sym *size = p2b_size(c, packed, -1);
    p2b_demand(c, ATEN(c, logical_and, ATEN(c, ne, pivots, 0), ATEN(c, le, ATEN(c, abs, pivots), size)),
               "the pivots are rows of the matrix");
    p2b_value *rows = p2b_row_numbers(c, packed),
              *opens_pair = ATEN(c, eq, ATEN(c, remainder, ATEN(c, cumsum, is_paired, -2), 2), 1);
    p2b_value *starts = ATEN(c, where, ATEN(c, ne, is_paired, opens_pair), ATEN(c, sub, rows, 1), rows);
    p2b_value *targets = ATEN(c, where, opens_pair, rows, ATEN(c, sub, ATEN(c, abs, pivots), 1));
    p2b_loop loop = p2b_open_loop(c, P2B_VALUE(c, size), LIST(c, packed, p2b_batched_like(c, rows, packed)));
    p2b_value *swap = p2b_swapping(c, rows, loop.round, p2b_row(c, targets, loop.round));
    p2b_value **last =
        p2b_close_loop(c, &loop,
                       LIST(c, swap_rows(c, loop.state[0], swap, ATEN_lt, p2b_row(c, starts, loop.round)),
                            ATEN(c, gather, loop.state[1], -2, swap)),
                       NULL);

    p2b_value *is_in_lower = ATEN(c, lt, p2b_column_numbers(c, packed), starts);
    p2b_value *lower = ATEN(c, where, is_in_lower, last[0], 0),
              *blocks = p2b_mirrored(c, ATEN(c, where, is_in_lower, 0, last[0]));
    p2b_value *swaps = p2b_cast(c, ATEN(c, eq, p2b_iota(c, size), last[1]), b->dtype);
    p2b_value *x = p2b_solve_triangular(c, lower, ATEN(c, matmul, swaps, b), false, true);
    x = ATEN(c, matmul, ATEN(c, linalg_inv, blocks), x);
    return ATEN(c, matmul, ATEN(c, mT, swaps), p2b_solve_triangular(c, ATEN(c, mT, lower), x, true, true));
}

const p2b_rule p2b_ldl_rules[] = {
    {ATEN_linalg_ldl_factor, ldl_factor, P2B_IN_DOUBLE},
    {ATEN_linalg_ldl_solve, ldl_solve, P2B_IN_DOUBLE},
    {0},
};
