#include "exporters/rules/linalg/matrix.h"

#include <float.h>

p2b_value *p2b_row_numbers(const p2b_call *c, const p2b_value *a)
{
    return ATEN(c, unsqueeze, p2b_iota(c, p2b_size(c, a, -2)), 1);
}

p2b_value *p2b_column_numbers(const p2b_call *c, const p2b_value *a)
{
    return p2b_iota(c, p2b_size(c, a, -1));
}

p2b_value *p2b_row(const p2b_call *c, p2b_value *a, p2b_value *k)
{
    return ATEN(c, index_select, a, -2, k);
}

p2b_value *p2b_column(const p2b_call *c, p2b_value *a, p2b_value *k)
{
    return ATEN(c, index_select, a, -1, k);
}

p2b_value *p2b_transposed_if(const p2b_call *c, p2b_value *a, bool condition)
{
    return condition ? p2b_swap_axes(c, a, -2, -1) : a;
}

p2b_sym *p2b_diagonal_length(const p2b_call *c, const p2b_value *a)
{
    return p2b_sym_min(p2b_size(c, a, -2), p2b_size(c, a, -1));
}

p2b_sizes p2b_batch_sizes(const p2b_call *c, const p2b_value *a)
{
    p2b_require(c, p2b_rank(a) >= 2, "a matrix needs two axes");
    return p2b_sizes_part(c->ctx, a->sizes, 0, p2b_rank(a) - 2);
}

p2b_value *p2b_identity(const p2b_call *c, const p2b_value *a, p2b_sym *rows, p2b_sym *columns)
{
    p2b_value *is_diagonal = ATEN(c, eq, ATEN(c, unsqueeze, p2b_iota(c, rows), 1), p2b_iota(c, columns));
    return p2b_batched_like(c, p2b_cast(c, is_diagonal, a->dtype), a);
}

p2b_value *p2b_identity_like(const p2b_call *c, const p2b_value *a)
{
    return p2b_identity(c, a, p2b_size(c, a, -2), p2b_size(c, a, -1));
}

p2b_value *p2b_batched_like(const p2b_call *c, p2b_value *b, const p2b_value *a)
{
    p2b_sizes batch = p2b_broadcast(c, p2b_batch_sizes(c, a), p2b_batch_sizes(c, b));
    return ATEN(c, expand, b,
                p2b_sizes_join(c->ctx, batch, p2b_sizes_part(c->ctx, b->sizes, p2b_rank(b) - 2, p2b_rank(b))));
}

p2b_value *p2b_swapping(const p2b_call *c, p2b_value *places, p2b_value *a, p2b_value *b)
{
    return ATEN(c, where, ATEN(c, eq, places, a), b, ATEN(c, where, ATEN(c, eq, places, b), a, places));
}

p2b_value *p2b_diagonal(const p2b_call *c, p2b_value *a)
{
    return ATEN(c, diagonal, a, 0, -2, -1);
}

p2b_value *p2b_first_failure(const p2b_call *c, p2b_value *has_failed)
{
    p2b_value *padded = ATEN(c, constant_pad_nd, p2b_cast(c, has_failed, P2B_INT32), LIST(c, 1, 0));
    return p2b_is_empty(c, has_failed) ? ATEN(c, select, padded, -1, 0)
                                       : p2b_cast(c, ATEN(c, argmax, padded, -1), P2B_INT32);
}

p2b_value *p2b_checked_info(p2b_call *c, p2b_value *info, size_t position, const char *what)
{
    size_t results = p2b_items(&c->node->result).count;
    if (p2b_flag(c, "check_errors") || (results && results <= position))
        p2b_demand(c, ATEN(c, eq, info, 0), what);
    return info;
}

p2b_value *p2b_magnitude(const p2b_call *c, p2b_value *a)
{
    return ATEN(c, add, ATEN(c, sum, ATEN(c, abs, a), LIST(c, -2, -1), true), DBL_MIN);
}

p2b_value *p2b_mirrored(const p2b_call *c, p2b_value *a)
{
    return ATEN(c, where, ATEN(c, le, p2b_column_numbers(c, a), p2b_row_numbers(c, a)), a, ATEN(c, mT, a));
}

p2b_value *p2b_leading_results(const p2b_call *c, p2b_value *all)
{
    p2b_value *recorded = c->node->result;
    if (!p2b_is_kind(recorded, P2B_LIST))
        return all->items[0];
    p2b_require(c, recorded->count <= all->count, "the node has the wrong number of results");
    return p2b_list(c->ctx, all->items, recorded->count);
}

p2b_value *p2b_solve_triangular(const p2b_call *c, p2b_value *a, p2b_value *b, bool is_upper, bool is_unit)
{
    b = p2b_batched_like(c, b, a);
    if (p2b_is_empty(c, b))
        return b;
    p2b_sym *size = p2b_size(c, a, -1);
    p2b_value *rows = p2b_row_numbers(c, a);
    p2b_loop loop = p2b_open_loop(c, P2B_VALUE(c, size), LIST(c, b));
    p2b_value *k = is_upper ? ATEN(c, sub, p2b_sym_plus(size, -1), loop.round) : loop.round;
    p2b_value *x = loop.state[0], *column = p2b_column(c, a, k), *solved = p2b_row(c, x, k);
    solved = is_unit ? solved : ATEN(c, div, solved, p2b_row(c, column, k));
    p2b_value *is_ahead = is_upper ? ATEN(c, lt, rows, k) : ATEN(c, gt, rows, k);
    x = ATEN(c, where, is_ahead, ATEN(c, sub, x, ATEN(c, mul, column, solved)),
             ATEN(c, where, ATEN(c, eq, rows, k), solved, x));
    return p2b_close_loop(c, &loop, LIST(c, x), NULL)[0];
}
