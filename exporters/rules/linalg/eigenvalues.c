/* Singular values and symmetric eigenvalues by one-sided Jacobi rotations, and the norms, ranks and pseudo-inverses
 * that follow from them. The vectors themselves are refused unless their signs cancel: see prepare/vector_signs.c. */
#include "exporters/builder/exporter.h"
#include "exporters/rules/linalg/matrix.h"

enum {
    MOST_SWEEPS = 40
};

static const char VECTOR_SIGNS[] = "a result depends on the signs of its vectors, which cannot be reproduced";

static p2b_value *column_products(p2b_call *c, p2b_value *a, p2b_value *b)
{
    return ATEN(c, sum, ATEN(c, mul, a, b), -2, true);
}

static p2b_value *total_square(p2b_call *c, p2b_value *a)
{
    return ATEN(c, sum, column_products(c, a, a), -1, true);
}

/* Makes each column orthogonal to its partner. In round r those are the two whose numbers add up to r, so a sweep meets
 * every pair. The state is the matrix, the product of the rotations, and where this sweep has rotated. */
static p2b_value *rotate_pairs(p2b_call *c, const p2b_loop *loop, p2b_value *noise)
{
    const double orthogonal = 1e-14;
    p2b_value *a = loop->state[0], *columns = p2b_column_numbers(c, a);
    p2b_value *partners = ATEN(c, remainder, ATEN(c, sub, loop->round, columns), p2b_size(c, a, -1));
    p2b_value *own = column_products(c, a, a), *other = ATEN(c, index_select, own, -1, partners);
    p2b_value *overlap = column_products(c, a, ATEN(c, index_select, a, -1, partners)), *gap = ATEN(c, sub, other, own);
    p2b_value *allowed = ATEN(c, add, noise, ATEN(c, sqrt, ATEN(c, mul, own, other)), orthogonal);
    p2b_value *turns =
        ATEN(c, logical_and, ATEN(c, gt, ATEN(c, abs, overlap), allowed), ATEN(c, ne, columns, partners));
    p2b_value *twice = ATEN(c, add, overlap, overlap),
              *reach = ATEN(c, add, ATEN(c, abs, gap), ATEN(c, hypot, gap, twice));
    p2b_value *leads = ATEN(c, where, ATEN(c, eq, gap, 0), ATEN(c, lt, columns, partners), ATEN(c, gt, gap, 0));
    p2b_value *tangent =
        ATEN(c, where, turns, ATEN(c, div, twice, ATEN(c, where, leads, reach, ATEN(c, neg, reach))), 0);
    p2b_value *secant = ATEN(c, sqrt, ATEN(c, add, ATEN(c, mul, tangent, tangent), 1));
    p2b_value *next = LIST(c, a, loop->state[1], ATEN(c, logical_or, loop->state[2], turns));
    for (int i = 0; i < 2; i++)
        next->items[i] = ATEN(
            c, div,
            ATEN(c, sub, next->items[i], ATEN(c, mul, tangent, ATEN(c, index_select, next->items[i], -1, partners))),
            secant);
    return next;
}

/* A V with orthogonal columns, whose lengths are the singular values, and the orthogonal V. */
static p2b_value **orthogonalize(p2b_call *c, p2b_value *a)
{
    const double negligible = 1e-30;
    p2b_sym *count = p2b_size(c, a, -1);
    p2b_value *initial = LIST(c, a, p2b_identity(c, a, count, count));
    if (p2b_is_empty(c, a))
        return initial->items;
    p2b_value *noise = ATEN(c, mul, total_square(c, a), negligible);
    p2b_value *none = ATEN(c, zeros, p2b_sizes_with(c->ctx, a->sizes, p2b_rank(a) - 2, p2b_int(c->ctx, 1)), P2B_BOOL);
    p2b_loop sweeps = p2b_open_loop(c, P2B_VALUE(c, MOST_SWEEPS), initial);
    p2b_loop rounds = p2b_open_loop(c, P2B_VALUE(c, count), LIST(c, sweeps.state[0], sweeps.state[1], none));
    p2b_value **swept = p2b_close_loop(c, &rounds, rotate_pairs(c, &rounds, noise), NULL);
    return p2b_close_loop(c, &sweeps, LIST(c, swept[0], swept[1]), swept[2]);
}

static bool is_wide(p2b_call *c, const p2b_value *a)
{
    return p2b_is(p2b_sym_less(p2b_size(c, a, -2), p2b_size(c, a, -1)), true);
}

/* From the largest down. */
static p2b_value *singular_values_of(p2b_call *c, p2b_value *a)
{
    p2b_value *magnitude = p2b_magnitude(c, a);
    p2b_demand(c, ATEN(c, eq, magnitude, magnitude), "the matrix has no NaN");
    p2b_value *columns = orthogonalize(c, p2b_transposed_if(c, ATEN(c, div, a, magnitude), is_wide(c, a)))[0];
    p2b_value *values = ATEN(c, topk, ATEN(c, linalg_vector_norm, columns, 2, -2), p2b_diagonal_length(c, a))->items[0];
    return ATEN(c, mul, values, ATEN(c, squeeze, magnitude, -1));
}

static bool may_give_vectors(const p2b_call *c)
{
    const p2b_map *with_signs = p2b_exporter_of(c)->signed_vectors;
    return with_signs && !p2b_map_get_for(with_signs, c->node->origin);
}

static p2b_value *columns_in_order(p2b_call *c, p2b_value *a, p2b_value *order)
{
    return ATEN(c, gather, a, -1, ATEN(c, expand, ATEN(c, unsqueeze, order, -2), a->sizes));
}

/* A V and V, from the largest singular value down. */
static p2b_value **sorted_factors(p2b_call *c, p2b_value *a)
{
    p2b_value **both = orthogonalize(c, ATEN(c, div, a, p2b_magnitude(c, a)));
    p2b_value *order = ATEN(c, argsort, ATEN(c, linalg_vector_norm, both[0], 2, -2), true, -1, true);
    return LIST(c, columns_in_order(c, both[0], order), columns_in_order(c, both[1], order))->items;
}

/* A QR decomposition normalises the columns of A V, and also finds those whose singular value is 0. */
static p2b_value *with_vectors(p2b_call *c, p2b_value *values)
{
    p2b_value *a = p2b_self(c);
    bool flips = is_wide(c, a),
         is_full = p2b_has_parameter(c, "some") ? !p2b_flag(c, "some") : p2b_flag(c, "full_matrices");
    p2b_sym *count = p2b_diagonal_length(c, a);
    p2b_value **both = sorted_factors(c, p2b_transposed_if(c, a, flips));
    p2b_value **qr =
        ATEN(c, linalg_qr, ATEN(c, narrow, both[0], -1, 0, count), is_full ? "complete" : "reduced")->items;
    p2b_value *is_negative = ATEN(c, lt, p2b_diagonal(c, qr[1]), 0);
    is_negative = ATEN(c, constant_pad_nd, is_negative,
                       LIST(c, 0, p2b_sym_sub(p2b_size(c, qr[0], -1), p2b_size(c, is_negative, -1))));
    p2b_value *sides[] = {ATEN(c, where, ATEN(c, unsqueeze, is_negative, -2), ATEN(c, neg, qr[0]), qr[0]),
                          is_full ? both[1] : ATEN(c, narrow, both[1], -1, 0, count)};
    return LIST(c, sides[flips], values, p2b_transposed_if(c, sides[!flips], c->node->op->id != ATEN_svd));
}

static p2b_value *singular_values(p2b_call *c)
{
    p2b_value *values = singular_values_of(c, p2b_self(c));
    p2b_ignore(c, "driver full_matrices some");
    if (c->node->op->id == ATEN_linalg_svdvals)
        return values;
    if ((!p2b_has_parameter(c, "compute_uv") || p2b_flag(c, "compute_uv")) && may_give_vectors(c) &&
        !p2b_is_empty(c, p2b_self(c)))
        return with_vectors(c, values);
    return LIST(c, p2b_refused_if_read(c, 0, VECTOR_SIGNS), values, p2b_refused_if_read(c, 2, VECTOR_SIGNS));
}

/* Shifted by their norm, the eigenvalues are not negative, and so they are the singular values. */
static p2b_value *eigenvalues(p2b_call *c)
{
    p2b_value *a =
        p2b_mirrored(c, p2b_transposed_if(c, p2b_self(c), p2b_has_word("U u", p2b_arg_text(c, "UPLO", "L"))));
    p2b_value *magnitude = p2b_magnitude(c, a), *identity = p2b_identity_like(c, a);
    p2b_value *shift = ATEN(c, mul, ATEN(c, sqrt, total_square(c, ATEN(c, div, a, magnitude))), magnitude);
    p2b_value *shifted = ATEN(c, add, a, ATEN(c, mul, identity, shift));
    p2b_value *values = ATEN(c, flip, singular_values_of(c, shifted), -1);
    values = ATEN(c, sub, values, ATEN(c, squeeze, shift, -1));
    if (c->node->op->id == ATEN_linalg_eigvalsh)
        return values;
    bool has_vectors =
        (!p2b_has_parameter(c, "compute_v") || p2b_flag(c, "compute_v")) && may_give_vectors(c) && !p2b_is_empty(c, a);
    return LIST(c, values,
                has_vectors ? ATEN(c, flip, sorted_factors(c, shifted)[1], -1)
                            : p2b_refused_if_read(c, 1, VECTOR_SIGNS));
}

static p2b_value *input_in_double(p2b_call *c)
{
    p2b_value *a = p2b_cast(c, p2b_self(c), P2B_DOUBLE);
    return p2b_flag(c, "hermitian") ? p2b_mirrored(c, a) : a;
}

/* Which singular values exceed the tolerance. Its default follows the input's own precision. */
static p2b_value *are_significant(p2b_call *c, p2b_value *values)
{
    p2b_value *a = p2b_self(c), *relative = p2b_optional(c, "rtol rcond");
    p2b_value *absolute = p2b_cast(c, p2b_any(c, "atol tol") ? p2b_arg(c, "atol tol") : P2B_VALUE(c, 0), P2B_DOUBLE);
    if (!relative) {
        p2b_sym *longer = p2b_sym_max(p2b_size(c, a, -2), p2b_size(c, a, -1));
        p2b_value *is_default = p2b_has_parameter(c, "tol") ? P2B_VALUE(c, (bool)false) : ATEN(c, le, absolute, 0);
        relative = ATEN(c, mul, p2b_cast(c, is_default, P2B_DOUBLE),
                        p2b_sym_mul(longer, p2b_real(c->ctx, p2b_dtypes[a->dtype].epsilon)));
    }
    if (p2b_is_empty(c, values))
        return ATEN(c, zeros_like, values, P2B_BOOL);
    p2b_value *tolerance =
        ATEN(c, maximum, absolute, ATEN(c, mul, ATEN(c, amax, values, -1), p2b_cast(c, relative, P2B_DOUBLE)));
    return ATEN(c, gt, values, ATEN(c, unsqueeze, tolerance, -1));
}

static p2b_value *matrix_rank(p2b_call *c)
{
    return ATEN(c, sum, are_significant(c, singular_values_of(c, input_in_double(c))), -1);
}

static p2b_value *pseudo_inverse(p2b_call *c)
{
    p2b_value *a = input_in_double(c), *magnitude = p2b_magnitude(c, a);
    p2b_demand(c, ATEN(c, lt, magnitude, INFINITY), "the matrix has no NaN or infinity");
    p2b_value **both = orthogonalize(c, p2b_transposed_if(c, ATEN(c, div, a, magnitude), is_wide(c, a)));
    p2b_value *values = ATEN(c, linalg_vector_norm, both[0], 2, -2);
    p2b_value *is_significant = are_significant(c, ATEN(c, mul, values, ATEN(c, squeeze, magnitude, -1)));
    /* With dynamic sizes the matrix may be wide after all, and then its surplus columns hold only noise. */
    p2b_value *ranks = ATEN(c, argsort, ATEN(c, argsort, values, true, -1, true), true);
    p2b_value *counts = ATEN(c, logical_and, is_significant, ATEN(c, lt, ranks, p2b_diagonal_length(c, a)));
    p2b_value *scales = ATEN(c, unsqueeze, ATEN(c, where, counts, ATEN(c, pow, values, -2), 0), -2);
    p2b_value *y = ATEN(c, matmul, ATEN(c, mul, both[1], scales), ATEN(c, mT, both[0]));
    return p2b_cast(c, p2b_transposed_if(c, ATEN(c, div, y, magnitude), is_wide(c, a)), p2b_self(c)->dtype);
}

/* For the last two axes. `order` is a number, "fro" or "nuc". */
static p2b_value *norm_of(p2b_call *c, p2b_value *a, const p2b_value *order)
{
    p2b_number number;
    if (p2b_is_kind(order, P2B_TEXT) && p2b_same_text(order->text, "fro"))
        return ATEN(c, sqrt, ATEN(c, sum, ATEN(c, mul, a, a), LIST(c, -2, -1)));
    bool is_nuclear = p2b_is_kind(order, P2B_TEXT) && p2b_same_text(order->text, "nuc");
    p2b_require(c,
                is_nuclear || (p2b_known_number(order, &number) &&
                               (isinf(number.real) || fabs(number.real) == 1 || fabs(number.real) == 2)),
                "the order of the norm is unknown");
    p2b_value *parts = is_nuclear || fabs(number.real) == 2
                           ? p2b_cast(c, singular_values_of(c, p2b_cast(c, a, P2B_DOUBLE)), a->dtype)
                           : ATEN(c, sum, ATEN(c, abs, a), isinf(number.real) ? -1 : -2);
    if (is_nuclear || p2b_is_empty(c, parts))
        return ATEN(c, sum, parts, -1);
    return number.real > 0 ? ATEN(c, amax, parts, -1) : ATEN(c, amin, parts, -1);
}

static p2b_value *matrix_norm(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *order = p2b_any(c, "ord");
    p2b_dtype dtype = p2b_arg_dtype(c, x->dtype);
    p2b_sizes axes = p2b_any(c, "dim") ? p2b_arg_sizes(c, "dim") : p2b_sizes_of(c->ctx, 2, (int64_t[]){-2, -1});
    p2b_value *a = ATEN(c, movedim, p2b_cast(c, x, p2b_is_half(dtype) ? P2B_FLOAT : dtype), axes, LIST(c, -2, -1));
    p2b_value *y = norm_of(c, a, order ? order : P2B_VALUE(c, "nuc"));
    p2b_axes reduced =
        p2b_any(c, "dim") ? p2b_arg_axes(c, "dim", p2b_rank(x)) : p2b_axis_range(p2b_rank(x) - 2, p2b_rank(x));
    return ATEN(c, view, p2b_cast(c, y, dtype), p2b_reduced_sizes(c, x->sizes, reduced, p2b_flag(c, "keepdim")));
}

static p2b_value *condition_number(p2b_call *c)
{
    p2b_value *a = p2b_self(c), *order = p2b_any(c, "p");
    if (p2b_is_empty(c, a))
        return ATEN(c, new_zeros, a, p2b_batch_sizes(c, a));
    if (p2b_is_kind(order, P2B_TEXT) && p2b_same_text(order->text, "nuc")) {
        p2b_value *values = singular_values_of(c, a);
        return ATEN(c, mul, ATEN(c, sum, values, -1), ATEN(c, sum, ATEN(c, reciprocal, values), -1));
    }
    if (order && !p2b_is_number(order, 2) && !p2b_is_number(order, -2))
        return ATEN(c, nan_to_num, ATEN(c, mul, norm_of(c, a, order), norm_of(c, ATEN(c, linalg_inv, a), order)),
                    INFINITY, INFINITY);
    p2b_value *values = singular_values_of(c, a), *largest = ATEN(c, select, values, -1, 0),
              *smallest = ATEN(c, select, values, -1, -1);
    return p2b_is_number(order, -2) ? ATEN(c, div, smallest, largest) : ATEN(c, div, largest, smallest);
}

const p2b_rule p2b_eigenvalue_rules[] = {
    {ATEN_linalg_svdvals, singular_values, P2B_IN_DOUBLE},
    {ATEN_linalg_svd, singular_values, P2B_IN_DOUBLE, "vectors whose signs do not cancel"},
    {ATEN__linalg_svd, singular_values, P2B_IN_DOUBLE, "vectors whose signs do not cancel"},
    {ATEN_svd, singular_values, P2B_IN_DOUBLE, "vectors whose signs do not cancel"},
    {ATEN_linalg_eigvalsh, eigenvalues, P2B_IN_DOUBLE},
    {ATEN_linalg_eigh, eigenvalues, P2B_IN_DOUBLE, "vectors whose signs do not cancel"},
    {ATEN__linalg_eigh, eigenvalues, P2B_IN_DOUBLE, "vectors whose signs do not cancel"},
    {ATEN_linalg_matrix_rank, matrix_rank},
    {ATEN_linalg_matrix_rank_tensor, matrix_rank},
    {ATEN_linalg_matrix_rank_absolute, matrix_rank},
    {ATEN_linalg_matrix_rank_absolute_tensor, matrix_rank},
    {ATEN_linalg_pinv, pseudo_inverse},
    {ATEN_linalg_pinv_relative, pseudo_inverse},
    {ATEN_pinverse, pseudo_inverse},
    {ATEN_linalg_matrix_norm, matrix_norm},
    {ATEN_nuclear_norm, matrix_norm},
    {ATEN_linalg_norm_named, matrix_norm},
    {ATEN_linalg_cond, condition_number, P2B_IN_DOUBLE},
    {0},
};
