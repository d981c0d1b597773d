/* Tensors that are put together from others, or from positions. */
#include "exporters/builder/rule.h"

static p2b_value *each_of(p2b_call *c, p2b_value *(*change)(p2b_call *c, p2b_value *x))
{
    p2b_values all = p2b_arg_list(c, "tensors");
    p2b_value *changed = p2b_list(c->ctx, NULL, all.count);
    P2B_EACH (p2b_value *, x, all)
        changed->items[x_index] = change(c, x);
    return changed;
}

static p2b_value *concatenate(p2b_call *c)
{
    p2b_values parts = {0};
    int rank = p2b_rank(p2b_result(c)), axis = rank == 1 && p2b_any(c, "dim") ? 0 : p2b_arg_axis(c, "dim", rank);
    p2b_values all = p2b_arg_list(c, "tensors");
    P2B_EACH (p2b_value *, part, all)
        if (p2b_rank(part) == rank && !p2b_is(part->sizes.at[axis], 0))
            P2B_PUSH(c->ctx, parts, part);
    if (parts.count <= 1)
        return parts.count ? parts.at[0] : ATEN(c, zeros, p2b_result(c)->sizes, p2b_result(c)->dtype);
    P2B_PUSH(c->ctx, parts, KEY(c, axis, axis));
    return p2b_emit(c, ONNX_Concat, parts.at, parts.count, NULL);
}

static p2b_value *stack(p2b_call *c)
{
    p2b_values all = p2b_arg_list(c, "tensors");
    p2b_value *parts = p2b_list(c->ctx, NULL, all.count), *axis = p2b_any(c, "dim");
    P2B_EACH (p2b_value *, part, all)
        parts->items[part_index] = ATEN(c, unsqueeze, part, axis);
    return ATEN(c, cat, parts, axis);
}

static p2b_value *stack_as_named(p2b_call *c)
{
    p2b_op_id op = c->node->op->id;
    p2b_op_id widen = op == ATEN_hstack   ? ATEN_all_atleast_1d
                      : op == ATEN_vstack ? ATEN_all_atleast_2d
                                          : ATEN_all_atleast_3d;
    p2b_value *parts = p2b_build(c, widen, P2B_VALUES(c, p2b_any(c, "tensors")));
    return ATEN(c, cat, parts, op == ATEN_dstack ? 2 : op == ATEN_hstack && p2b_rank(parts->items[0]) > 1);
}

static p2b_value *as_columns(p2b_call *c, p2b_value *x)
{
    return p2b_rank(x) > 1 ? x : p2b_along(c, x, 0, 2);
}

static p2b_value *column_stack(p2b_call *c)
{
    return ATEN(c, cat, each_of(c, as_columns), 1);
}

static p2b_value *with_least_rank(p2b_call *c, p2b_value *x)
{
    static const p2b_op_id SINGLE[] = {ATEN_atleast_1d, ATEN_atleast_2d, ATEN_atleast_3d};
    return p2b_build(c, SINGLE[c->node->op->axes - 1], P2B_VALUES(c, x));
}

static p2b_value *all_at_least(p2b_call *c)
{
    return each_of(c, with_least_rank);
}

static p2b_value *as_chunks(p2b_call *c, p2b_value *x)
{
    int axis = p2b_arg_axis(c, "dim", p2b_rank(x));
    p2b_sym *count = p2b_arg_size(c, "num_chunks"), *size = p2b_size(c, x, axis),
            *length = p2b_sym_ceildiv(size, count);
    p2b_value *rows = ATEN(c, flatten, ATEN(c, unsqueeze, x, -1), axis + 1);
    rows = ATEN(c, constant_pad_nd, rows, LIST(c, 0, 0, 0, p2b_sym_sub(p2b_sym_mul(length, count), size)));
    return ATEN(c, flatten, ATEN(c, unflatten, rows, axis, LIST(c, count, length)), axis + 1);
}

static p2b_value *chunk_and_join(p2b_call *c)
{
    return ATEN(c, cat, each_of(c, as_chunks), -1);
}

static p2b_value *block_diagonal(p2b_call *c)
{
    p2b_value *blocks = all_at_least(c);
    p2b_sym *before = p2b_int(c->ctx, 0), *width = before;
    P2B_EACH (p2b_value *, block, p2b_items(&blocks))
        width = p2b_sym_add(width, p2b_size(c, block, 1));
    P2B_EACH (p2b_value *, block, p2b_items(&blocks)) {
        p2b_sym *end = p2b_sym_add(before, p2b_size(c, block, 1));
        blocks->items[block_index] = ATEN(c, constant_pad_nd, block, LIST(c, before, p2b_sym_sub(width, end)));
        before = end;
    }
    return ATEN(c, cat, blocks);
}

static p2b_value *cartesian_product(p2b_call *c)
{
    p2b_values vectors = p2b_arg_list(c, "tensors");
    if (vectors.count == 1)
        return vectors.at[0];
    return ATEN(c, flatten, ATEN(c, stack, ATEN(c, meshgrid, p2b_any(c, "tensors")), -1), 0, -2);
}

static p2b_value *diagonal_of_all(p2b_call *c)
{
    return ATEN(c, diag_embed, p2b_flatten(c, p2b_self(c)), p2b_any(c, "offset"));
}

/* The rows of nonzero(mask), cut or filled up to `count`. */
static p2b_value *first_positions(p2b_call *c, p2b_value *mask, p2b_sym *count, p2b_value *fill)
{
    if (p2b_is_empty(c, mask) || !p2b_rank(mask))
        return ATEN(c, full, LIST(c, count, p2b_rank(mask)), fill, P2B_INT64);
    p2b_value *padded = ATEN(c, constant_pad_nd, ATEN(c, nonzero, mask), LIST(c, 0, 0, 0, count), fill);
    return p2b_take_along(c, padded, 0, p2b_iota(c, count));
}

static p2b_value *nonzero_static(p2b_call *c)
{
    return first_positions(c, p2b_self(c), p2b_arg_size(c, "size"), p2b_arg(c, "fill_value"));
}

static p2b_value *triangle_indices(p2b_call *c)
{
    p2b_value *all = ATEN(c, ones, LIST(c, p2b_arg_size(c, "row"), p2b_arg_size(c, "col")), P2B_BOOL),
              *offset = p2b_any(c, "offset");
    p2b_value *mask = c->node->op->id == ATEN_tril_indices ? ATEN(c, tril, all, offset) : ATEN(c, triu, all, offset);
    return p2b_cast(c, ATEN(c, t, first_positions(c, mask, p2b_size(c, p2b_result(c), 1), P2B_VALUE(c, 0))),
                    p2b_arg_dtype(c, P2B_INT64));
}

static p2b_value *pair_distances(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *all = ATEN(c, ones, LIST(c, p2b_size(c, x, 0), p2b_size(c, x, 0)), P2B_BOOL);
    p2b_value *pairs = p2b_take_along(
        c, x, 0, first_positions(c, ATEN(c, triu, all, 1), p2b_size(c, p2b_result(c), 0), P2B_VALUE(c, 0)));
    return ATEN(c, linalg_vector_norm, ATEN(c, sub, ATEN(c, select, pairs, 1, 0), ATEN(c, select, pairs, 1, 1)),
                p2b_any(c, "p"), -1);
}

const p2b_rule p2b_stacking_rules[] = {
    {ATEN_cat, concatenate},
    {ATEN_stack, stack},
    {ATEN_hstack, stack_as_named},
    {ATEN_vstack, stack_as_named},
    {ATEN_dstack, stack_as_named},
    {ATEN_column_stack, column_stack},
    {ATEN_all_atleast_1d, all_at_least},
    {ATEN_all_atleast_2d, all_at_least},
    {ATEN_all_atleast_3d, all_at_least},
    {ATEN__chunk_cat, chunk_and_join},
    {ATEN_block_diag, block_diagonal},
    {ATEN_cartesian_prod, cartesian_product},
    {ATEN_diagflat, diagonal_of_all},
    {ATEN_nonzero_static, nonzero_static},
    {ATEN_tril_indices, triangle_indices},
    {ATEN_triu_indices, triangle_indices},
    {ATEN_pdist, pair_distances, P2B_WIDENED},
    {0},
};
