/* LU and Cholesky factors, and the solutions and determinants that follow from them. */
#include "exporters/rules/linalg/matrix.h"

typedef struct {
    p2b_value *packed; /* U, with L below its diagonal */
    p2b_value *pivots; /* the row that each was swapped with, counted from 1 as in LAPACK */
} factors;

static factors factorize(p2b_call *c, p2b_value *a)
{
    p2b_sym *steps = p2b_diagonal_length(c, a);
    p2b_value *pivots =
        ATEN(c, zeros, p2b_sizes_insert(c->ctx, p2b_batch_sizes(c, a), p2b_rank(a) - 2, steps), P2B_INT64);
    if (p2b_is_empty(c, a))
        return (factors){a, p2b_cast(c, pivots, P2B_INT32)};
    p2b_value *rows = p2b_row_numbers(c, a), *columns = p2b_column_numbers(c, a), *places = p2b_iota(c, steps);
    p2b_loop loop = p2b_open_loop(c, P2B_VALUE(c, steps), LIST(c, a, pivots));
    p2b_value *k = loop.round, *sizes = ATEN(c, abs, p2b_column(c, loop.state[0], k));
    p2b_value *best = ATEN(c, argmax, ATEN(c, where, ATEN(c, lt, rows, k), -1, sizes), -2, true);
    a = ATEN(c, take_along_dim, loop.state[0], p2b_swapping(c, rows, k, best), -2);
    p2b_value *row = p2b_row(c, a, k), *pivot = p2b_column(c, row, k);
    p2b_value *ratios = ATEN(c, div, p2b_column(c, a, k), ATEN(c, where, ATEN(c, eq, pivot, 0), 1, pivot));
    p2b_value *reduced = ATEN(c, where, ATEN(c, eq, columns, k), ratios, ATEN(c, sub, a, ATEN(c, mul, ratios, row)));
    a = ATEN(c, where, ATEN(c, logical_and, ATEN(c, gt, rows, k), ATEN(c, ge, columns, k)), reduced, a);
    pivots = ATEN(c, where, ATEN(c, eq, places, k), ATEN(c, add, ATEN(c, squeeze, best, -1), 1), loop.state[1]);
    p2b_value **last = p2b_close_loop(c, &loop, LIST(c, a, pivots), NULL);
    return (factors){last[0], p2b_cast(c, last[1], P2B_INT32)};
}

/* The matrix that swaps rows as the pivots say: the transpose of the P in A = P L U. */
static p2b_value *permutation(p2b_call *c, factors f)
{
    p2b_sym *size = p2b_size(c, f.packed, -2);
    p2b_value *targets = ATEN(c, unsqueeze, ATEN(c, sub, p2b_cast(c, f.pivots, P2B_INT64), 1), -1);
    p2b_value *rows = p2b_row_numbers(c, f.packed), *order = p2b_batched_like(c, rows, targets);
    if (!p2b_is_empty(c, targets)) {
        p2b_loop loop = p2b_open_loop(c, P2B_VALUE(c, p2b_size(c, targets, -2)), LIST(c, order));
        order = ATEN(c, gather, loop.state[0], -2, p2b_swapping(c, rows, loop.round, p2b_row(c, targets, loop.round)));
        order = p2b_close_loop(c, &loop, LIST(c, order), NULL)[0];
    }
    return p2b_cast(c, ATEN(c, eq, p2b_iota(c, size), order), f.packed->dtype);
}

static p2b_value *first_zero_on_diagonal(p2b_call *c, p2b_value *a)
{
    return p2b_first_failure(c, ATEN(c, eq, p2b_diagonal(c, a), 0));
}

/* The `info` that is the result at `position`. */
static p2b_value *singularity(p2b_call *c, p2b_value *triangle, size_t position)
{
    return p2b_checked_info(c, first_zero_on_diagonal(c, triangle), position, "the matrix is not singular");
}

static p2b_value *lu_factor(p2b_call *c)
{
    factors f = factorize(c, p2b_self(c));
    if (c->node->op->id != ATEN__lu_with_info)
        return p2b_leading_results(c, LIST(c, f.packed, f.pivots, singularity(c, f.packed, 2)));
    p2b_ignore(c, "check_errors"); /* as PyTorch does */
    return LIST(c, f.packed, f.pivots, first_zero_on_diagonal(c, f.packed));
}

static factors given_factors(p2b_call *c, p2b_value *packed, p2b_value *pivots)
{
    p2b_demand(c, ATEN(c, logical_and, ATEN(c, ge, pivots, 1), ATEN(c, le, pivots, p2b_size(c, packed, -2))),
               "the pivots are rows of the matrix");
    return (factors){packed, pivots};
}

static p2b_value *unpacked(p2b_call *c, factors f)
{
    p2b_sym *inner = p2b_diagonal_length(c, f.packed);
    p2b_value *lower = ATEN(c, tril, ATEN(c, slice, f.packed, -1, 0, inner), -1);
    return LIST(c, ATEN(c, mT, permutation(c, f)),
                ATEN(c, add, lower, p2b_identity(c, lower, p2b_size(c, lower, -2), inner)),
                ATEN(c, triu, ATEN(c, slice, f.packed, -2, 0, inner)));
}

static p2b_value *lu(p2b_call *c)
{
    return unpacked(c, factorize(c, p2b_self(c)));
}

static p2b_value *lu_unpack(p2b_call *c)
{
    p2b_value *packed = p2b_self(c), *pivots = p2b_arg(c, "LU_pivots");
    p2b_value *all =
        unpacked(c, p2b_flag(c, "unpack_pivots") ? given_factors(c, packed, pivots) : (factors){packed, pivots});
    for (size_t i = 0; i < all->count; i++)
        if (!p2b_flag(c, i ? "unpack_data" : "unpack_pivots"))
            all->items[i] = ATEN(c, zeros, 0, p2b_self(c)->dtype);
    return all;
}

/* Solves A x = b, or x A = b unless `is_left`, for A or its transpose. */
static p2b_value *solve_factored(p2b_call *c, factors f, p2b_value *b, bool is_left, bool is_transposed)
{
    p2b_value *swaps = permutation(c, f), *x = p2b_transposed_if(c, b, !is_left);
    if (is_left != is_transposed) {
        x = p2b_solve_triangular(c, f.packed, ATEN(c, matmul, swaps, x), false, true);
        x = p2b_solve_triangular(c, f.packed, x, true, false);
    } else {
        p2b_value *flipped = ATEN(c, mT, f.packed);
        x = p2b_solve_triangular(c, flipped, p2b_solve_triangular(c, flipped, x, false, false), true, true);
        x = ATEN(c, matmul, ATEN(c, mT, swaps), x);
    }
    return p2b_transposed_if(c, x, !is_left);
}

static bool is_left(p2b_call *c)
{
    return p2b_real_or(c, "left", true) != 0;
}

static p2b_value *lu_solve(p2b_call *c)
{
    factors f = given_factors(c, p2b_arg(c, "LU LU_data"), p2b_arg(c, "pivots LU_pivots"));
    return solve_factored(c, f, p2b_arg(c, "B self"), is_left(c), p2b_flag(c, "adjoint"));
}

static p2b_value *solve(p2b_call *c)
{
    p2b_value *a = p2b_self(c), *b = p2b_arg(c, "B");
    bool is_vector =
        p2b_rank(b) == 1 || p2b_sizes_equal(b->sizes, p2b_sizes_remove(c->ctx, a->sizes, p2b_axis(c, -1, p2b_rank(a))));
    factors f = factorize(c, a);
    p2b_value *x = solve_factored(c, f, is_vector ? ATEN(c, unsqueeze, b, -1) : b, is_left(c), false);
    x = is_vector ? ATEN(c, squeeze, x, -1) : x;
    if (c->node->op->id == ATEN__linalg_solve_ex)
        return LIST(c, x, f.packed, f.pivots, singularity(c, f.packed, 3));
    return p2b_leading_results(c, LIST(c, x, singularity(c, f.packed, 1)));
}

static p2b_value *inverse(p2b_call *c)
{
    factors f = factorize(c, p2b_self(c));
    return p2b_leading_results(
        c, LIST(c, solve_factored(c, f, p2b_identity_like(c, f.packed), true, false), singularity(c, f.packed, 1)));
}

static p2b_value *determinant(p2b_call *c)
{
    factors f = factorize(c, p2b_self(c));
    p2b_value *diagonal = p2b_diagonal(c, f.packed),
              *stays = ATEN(c, eq, ATEN(c, sub, f.pivots, 1), p2b_column_numbers(c, f.packed));
    diagonal = ATEN(c, where, stays, diagonal, ATEN(c, neg, diagonal));
    if (c->node->op->id == ATEN_linalg_det || c->node->op->id == ATEN_det)
        return p2b_leading_results(c, LIST(c, ATEN(c, prod, diagonal, -1), f.packed, f.pivots));
    p2b_value *sign = ATEN(c, prod, ATEN(c, sign, diagonal), -1),
              *logarithm = ATEN(c, sum, ATEN(c, log, ATEN(c, abs, diagonal)), -1);
    if (c->node->op->id == ATEN_logdet)
        return ATEN(c, where, ATEN(c, lt, sign, 0), NAN, logarithm);
    return p2b_leading_results(c, LIST(c, sign, logarithm, f.packed, f.pivots));
}

static p2b_value *solve_triangular(p2b_call *c)
{
    bool flips = !is_left(c);
    p2b_value *x =
        p2b_solve_triangular(c, p2b_transposed_if(c, p2b_self(c), flips), p2b_transposed_if(c, p2b_arg(c, "B"), flips),
                             p2b_flag(c, "upper") != flips, p2b_flag(c, "unitriangular"));
    return p2b_transposed_if(c, x, flips);
}

static p2b_value *solve_triangular_and_copy(p2b_call *c)
{
    p2b_value *a = p2b_arg(c, "A");
    bool flips = p2b_flag(c, "transpose");
    p2b_value *x = p2b_solve_triangular(c, p2b_transposed_if(c, a, flips), p2b_self(c), p2b_flag(c, "upper") != flips,
                                        p2b_flag(c, "unitriangular"));
    return LIST(c, x, p2b_batched_like(c, a, x));
}

/* A pivot that is not positive leaves NaN on the diagonal. */
static p2b_value *cholesky(p2b_call *c)
{
    p2b_value *a = p2b_transposed_if(c, p2b_self(c), p2b_flag(c, "upper")), *columns = p2b_column_numbers(c, a);
    if (!p2b_is_empty(c, a)) {
        p2b_loop loop = p2b_open_loop(c, P2B_VALUE(c, p2b_size(c, a, -1)), LIST(c, a));
        p2b_value *k = loop.round, *old = loop.state[0], *column = p2b_column(c, old, k);
        column = ATEN(c, div, column, ATEN(c, sqrt, p2b_row(c, column, k)));
        a = ATEN(c, where, ATEN(c, gt, columns, k), ATEN(c, sub, old, ATEN(c, mul, column, ATEN(c, mT, column))), old);
        a = p2b_close_loop(c, &loop, LIST(c, ATEN(c, where, ATEN(c, eq, columns, k), column, a)), NULL)[0];
    }
    p2b_value *info = p2b_first_failure(c, ATEN(c, isnan, p2b_diagonal(c, a)));
    return p2b_leading_results(c, LIST(c, p2b_transposed_if(c, ATEN(c, tril, a), p2b_flag(c, "upper")),
                                       p2b_checked_info(c, info, 1, "the matrix is positive-definite")));
}

/* Without a right-hand side, this gives the inverse. */
static p2b_value *cholesky_solve(p2b_call *c)
{
    p2b_value *factor = p2b_optional(c, "input2"), *b = factor ? p2b_self(c) : p2b_identity_like(c, p2b_self(c));
    p2b_value *lower = p2b_transposed_if(c, factor ? factor : p2b_self(c), p2b_flag(c, "upper"));
    if (!factor)
        singularity(c, lower, 1);
    return p2b_solve_triangular(c, ATEN(c, mT, lower), p2b_solve_triangular(c, lower, b, false, false), true, false);
}

static p2b_value *tensor_inverse(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    p2b_sym *side = p2b_reduced_count(c, x, p2b_axis_range(0, p2b_arg_axis(c, "ind", p2b_rank(x) + 1)));
    return ATEN(c, view, ATEN(c, linalg_inv, ATEN(c, view, x, LIST(c, side, side)), KEY(c, check_errors, true)),
                p2b_result(c)->sizes);
}

static p2b_value *tensor_solve(p2b_call *c)
{
    p2b_value *a = p2b_self(c), *b = p2b_flatten(c, p2b_arg(c, "other"));
    p2b_sizes moved = p2b_arg_sizes(c, "dims");
    a = ATEN(c, movedim, a, moved, p2b_axis_list(c->ctx, p2b_axis_range(p2b_rank(a) - moved.count, p2b_rank(a))));
    a = ATEN(c, view, a, LIST(c, b->sizes.at[0], b->sizes.at[0]));
    return ATEN(c, view, ATEN(c, linalg_solve, a, b, KEY(c, check_errors, true)), p2b_result(c)->sizes);
}

const p2b_rule p2b_lu_rules[] = {
    {ATEN_linalg_lu_factor, lu_factor, P2B_IN_DOUBLE, "pivot=False"},
    {ATEN__lu_with_info, lu_factor, P2B_IN_DOUBLE, "pivot=False"},
    {ATEN_linalg_lu, lu, P2B_IN_DOUBLE, "pivot=False"},
    {ATEN_lu_unpack, lu_unpack},
    {ATEN_linalg_lu_solve, lu_solve, P2B_IN_DOUBLE},
    {ATEN_lu_solve, lu_solve, P2B_IN_DOUBLE},
    {ATEN_linalg_solve, solve, P2B_IN_DOUBLE},
    {ATEN__linalg_solve_ex, solve, P2B_IN_DOUBLE},
    {ATEN_linalg_inv, inverse, P2B_IN_DOUBLE},
    {ATEN_inverse, inverse, P2B_IN_DOUBLE},
    {ATEN_linalg_det, determinant, P2B_IN_DOUBLE},
    {ATEN_linalg_slogdet, determinant, P2B_IN_DOUBLE},
    {ATEN_det, determinant, P2B_IN_DOUBLE},
    {ATEN_slogdet, determinant, P2B_IN_DOUBLE},
    {ATEN_logdet, determinant, P2B_IN_DOUBLE},
    {ATEN_linalg_solve_triangular, solve_triangular, P2B_IN_DOUBLE},
    {ATEN_triangular_solve, solve_triangular_and_copy, P2B_IN_DOUBLE},
    {ATEN_linalg_cholesky, cholesky, P2B_IN_DOUBLE},
    {ATEN_cholesky_solve, cholesky_solve, P2B_IN_DOUBLE},
    {ATEN_cholesky_inverse, cholesky_solve, P2B_IN_DOUBLE},
    {ATEN_linalg_tensorinv, tensor_inverse},
    {ATEN_linalg_tensorsolve, tensor_solve},
    {0},
};
