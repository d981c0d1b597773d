/* Taking regular parts of a tensor. */
#include "exporters/builder/rule.h"

/* ONNX's Slice wraps and clamps its bounds as PyTorch does. */
static p2b_value *slice(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *start = p2b_any(c, "start"), *end = p2b_any(c, "end");
    p2b_slice part = p2b_slice_of(c, x);
    bool is_dense = p2b_is(part.step, 1);
    if (is_dense && p2b_is(part.start, 0) && part.end == x->sizes.at[part.axis])
        return x;
    bool is_plain = p2b_is_static(x->sizes.at[part.axis]) && !p2b_operand_of(x, ONNX_Reshape, 0);
    if (!is_dense && !is_plain && p2b_target_lacks(c, "Slice:step"))
        return p2b_take_along(c, x, part.axis,
                              ATEN(c, add, ATEN(c, mul, p2b_iota(c, part.length), part.step), part.start));
    return ONNX(c, Slice, x, start ? LIST(c, p2b_arg_size(c, "start")) : LIST(c, 0),
                end ? LIST(c, p2b_arg_size(c, "end")) : LIST(c, INT64_MAX), LIST(c, part.axis),
                is_dense ? NULL : LIST(c, part.step));
}

static p2b_value *select_one(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    return ONNX(c, Gather, x, p2b_arg_size(c, "index"), KEY(c, axis, p2b_arg_axis(c, "dim", p2b_rank(x))));
}

/* A place on an axis that a tensor of rank 0 holds, counted from the front. */
static p2b_sym *place_from(p2b_call *c, p2b_value *place, p2b_sym *size)
{
    place = p2b_cast(c, place, P2B_INT64);
    return p2b_size_from(
        c, ATEN(c, clamp, ATEN(c, where, ATEN(c, lt, place, 0), ATEN(c, add, place, size), place), 0, size));
}

static p2b_value *narrow(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    int axis = p2b_arg_axis(c, "dim", p2b_rank(x));
    p2b_sym *start = p2b_arg(c, "start")->kind == P2B_TENSOR
                         ? place_from(c, p2b_arg(c, "start"), p2b_size(c, x, axis))
                         : p2b_from_front(p2b_arg_size(c, "start"), p2b_size(c, x, axis));
    return ATEN(c, slice, x, axis, start, p2b_sym_add(start, p2b_arg_size(c, "length")));
}

static p2b_value *split_into(p2b_call *c, p2b_value *x, int axis, p2b_sizes lengths)
{
    p2b_value *pieces = p2b_list(c->ctx, NULL, (size_t)lengths.count);
    p2b_sym *start = p2b_int(c->ctx, 0);
    bool folds = p2b_is_folded(x);
    if (lengths.count <= 1)
        return p2b_list(c->ctx, &x, (size_t)lengths.count);
    for (int i = 0; i < lengths.count; i++) {
        p2b_sym *end = p2b_sym_add(start, lengths.at[i]);
        pieces->items[i] = folds ? ATEN(c, slice, x, axis, start, end)
                                 : p2b_typed(c->ctx, x->dtype, p2b_sizes_with(c->ctx, x->sizes, axis, lengths.at[i]));
        start = end;
    }
    return folds ? pieces : p2b_emit(c, ONNX_Split, P2B_VALUES(c, x, lengths, KEY(c, axis, axis)), pieces);
}

/* Room for the length of each recorded piece. Tracing fixed their number, so the graph does too. */
static p2b_sizes room_for_pieces(p2b_call *c)
{
    size_t count = p2b_items(&c->node->result).count;
    return (p2b_sizes){P2B_NEW(c->ctx, p2b_sym *, count), (int)count};
}

static p2b_value *split(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    int axis = p2b_arg_axis(c, "dim", p2b_rank(x));
    if (p2b_is_kind(p2b_any(c, "split_size split_sizes"), P2B_LIST))
        return split_into(c, x, axis, p2b_arg_sizes(c, "split_size split_sizes"));
    p2b_sym *size = p2b_size(c, x, axis);
    p2b_sym *usual =
        p2b_any(c, "chunks") ? p2b_sym_ceildiv(size, p2b_arg_size(c, "chunks")) : p2b_arg_size(c, "split_size");
    return split_into(c, x, axis, p2b_piece_lengths(c, size, usual, p2b_items(&c->node->result).count));
}

/* vsplit, hsplit and dsplit cut the last of the axes that their rows count, and hsplit also a vector. */
static int split_axis(p2b_call *c)
{
    int rank = p2b_rank(p2b_self(c)), count = c->node->op->axes;
    return count ? p2b_axis(c, (count < rank ? count : rank) - 1, rank) : p2b_arg_axis(c, "dim", rank);
}

static p2b_value *split_evenly(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    int axis = split_axis(c);
    p2b_sizes lengths = room_for_pieces(c);
    for (int i = 0; i < lengths.count; i++)
        lengths.at[i] = p2b_sym_ceildiv(p2b_sym_plus(p2b_size(c, x, axis), -i), p2b_arg_size(c, "sections"));
    return split_into(c, x, axis, lengths);
}

static p2b_value *split_at(p2b_call *c)
{
    p2b_sizes cuts = p2b_arg_sizes(c, "indices");
    p2b_value *pieces = p2b_list(c->ctx, NULL, (size_t)cuts.count + 1);
    for (int i = 0; i <= cuts.count; i++)
        pieces->items[i] =
            ATEN(c, slice, p2b_self(c), split_axis(c), i ? cuts.at[i - 1] : NULL, i < cuts.count ? cuts.at[i] : NULL);
    return pieces;
}

static p2b_value *split_at_tensor(p2b_call *c)
{
    p2b_value *places = p2b_arg(c, "tensor_indices_or_sections");
    p2b_sizes cuts = room_for_pieces(c);
    if (p2b_rank(places) != 1)
        p2b_refuse(c, "the number of pieces must not depend on data");
    p2b_require(c, p2b_is(places->sizes.at[0], --cuts.count), "the node has the wrong number of results");
    for (int i = 0; i < cuts.count; i++)
        cuts.at[i] = place_from(c, ATEN(c, select, places, 0, i), p2b_size(c, p2b_self(c), split_axis(c)));
    return ATEN(c, tensor_split_at, p2b_self(c), cuts, split_axis(c));
}

static p2b_value *unbind(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *pieces = p2b_list(c->ctx, NULL, p2b_items(&c->node->result).count);
    int axis = p2b_arg_axis(c, "dim", p2b_rank(x));
    p2b_require(c, p2b_static(c, p2b_size(c, x, axis), "the number of pieces") == (int64_t)pieces->count,
                "the node has the wrong number of results");
    for (size_t i = 0; i < pieces->count; i++)
        pieces->items[i] = ATEN(c, select, x, axis, (int64_t)i);
    return pieces;
}

static p2b_value *unfold(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    int axis = p2b_arg_axis(c, "dimension", p2b_rank(x));
    p2b_sym *length = p2b_arg_size(c, "size"), *step = p2b_arg_size(c, "step");
    if (!p2b_rank(x))
        return ATEN(c, slice, p2b_flatten(c, x), 0, 0, length);
    p2b_value *starts = ATEN(c, arange, 0, p2b_sym_plus(p2b_sym_sub(x->sizes.at[axis], length), 1), step);
    return p2b_move_axis(
        c, p2b_take_along(c, x, axis, ATEN(c, add, ATEN(c, unsqueeze, starts, 1), p2b_iota(c, length))), axis + 1, -1);
}

/* In a flattened matrix, a diagonal is a slice whose step is one more than a row. */
static p2b_value *diagonal(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    int64_t offset = p2b_arg_int(c, "offset");
    p2b_sym *zero = p2b_int(c->ctx, 0), *shift = p2b_int(c->ctx, offset);
    x = ATEN(c, movedim, x, LIST(c, p2b_any(c, "dim1"), p2b_any(c, "dim2")), LIST(c, -2, -1));
    p2b_sym *rows = p2b_size(c, x, -2), *columns = p2b_size(c, x, -1);
    p2b_sym *length =
        offset >= 0 ? p2b_sym_min(rows, p2b_sym_sub(columns, shift)) : p2b_sym_min(p2b_sym_add(rows, shift), columns);
    p2b_sym *first = offset >= 0 ? shift : p2b_sym_mul(p2b_sym_sub(zero, shift), columns);
    p2b_value *positions =
        ATEN(c, add, ATEN(c, mul, p2b_iota(c, p2b_sym_max(length, zero)), p2b_sym_plus(columns, 1)), first);
    return ATEN(c, index_select, ATEN(c, flatten, x, -2), -1, positions);
}

/* Functionalization has made `self` the storage. */
static p2b_value *as_strided(p2b_call *c)
{
    p2b_value *storage = p2b_self(c);
    p2b_sizes sizes = p2b_arg_sizes(c, "size"), strides = p2b_arg_sizes(c, "stride");
    p2b_sym *offset = p2b_arg_size(c, "storage_offset"), *dense = p2b_int(c->ctx, 1);
    p2b_require(c, sizes.count == strides.count, "each size needs a stride");
    p2b_value *positions = p2b_cast(c, P2B_VALUE(c, offset), P2B_INT64);
    bool is_row_major = true;
    for (int axis = sizes.count - 1; axis >= 0; dense = p2b_sym_mul(dense, sizes.at[axis--])) {
        is_row_major &= p2b_is(sizes.at[axis], 1) || strides.at[axis] == dense;
        p2b_value *steps = ATEN(c, mul, p2b_iota(c, sizes.at[axis]), strides.at[axis]);
        positions = ATEN(c, add, positions, p2b_along(c, steps, axis, sizes.count));
    }
    if (is_row_major)
        return ATEN(c, view, ATEN(c, slice, storage, 0, offset, p2b_sym_add(offset, dense)), sizes);
    return p2b_take_along(c, storage, 0, positions);
}

const p2b_rule p2b_slicing_rules[] = {
    {ATEN_slice, slice},
    {ATEN_select, select_one},
    {ATEN_narrow, narrow},
    {ATEN_split, split},
    {ATEN_split_with_sizes, split},
    {ATEN_chunk, split},
    {ATEN_tensor_split, split_evenly},
    {ATEN_tensor_split_at, split_at},
    {ATEN_unbind, unbind},
    {ATEN_unfold, unfold},
    {ATEN_diagonal, diagonal},
    {ATEN_as_strided, as_strided},
    {ATEN_tensor_split_at_tensor, split_at_tensor, .limits = "a tensor as the number of pieces"},
    {ATEN_vsplit, split_evenly},
    {ATEN_vsplit_at, split_at},
    {ATEN_hsplit, split_evenly},
    {ATEN_hsplit_at, split_at},
    {ATEN_dsplit, split_evenly},
    {ATEN_dsplit_at, split_at},
    {ATEN_linalg_diagonal, diagonal},
    {0},
};
