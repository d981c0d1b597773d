/* Recorded sizes may be untrue at 1 and 0, so the nodes made here take theirs from tensors. */
#include "bridge/passes/views.h"

#include "bridge/base/text.h"
#include "bridge/ops/infer.h"

bool p2b_may_overlap(const p2b_op *op)
{
    return op->id == ATEN_expand || op->id == ATEN_expand_as || op->id == ATEN_broadcast_tensors ||
           op->id == ATEN_meshgrid || op->id == ATEN_unfold || op->id == ATEN_as_strided;
}

static bool is_complex(const p2b_value *x)
{
    return p2b_dtypes[x->dtype].category == P2B_COMPLEX;
}

bool p2b_reinterprets(const p2b_op *op)
{
    return p2b_has_word("conj _neg_view mH view_as_real view_as_complex view_dtype real imag", op->name);
}

/* Refuses the call's node if it is a resolve_conj or resolve_neg that may have copied `source`. */
static void check_resolution(const p2b_call *c, const p2b_value *source)
{
    if (c->node->op->id != ATEN_resolve_conj)
        return;
    /* It copies if PyTorch has put off a conjugation or negation, which archives do not record. */
    while (source->producer && source->producer->op->view && source->producer->op->id != ATEN__neg_view &&
           !is_complex(source) && p2b_is_kind(source->producer->arguments[0], P2B_TENSOR))
        source = source->producer->arguments[0];
    if (is_complex(source) || (source->producer && source->producer->op->id == ATEN__neg_view))
        p2b_refuse(c, "it is unclear whether a written tensor shares memory with its result");
}

bool p2b_keeps_order(const p2b_op *op)
{
    return op->infer == p2b_infer_broadcast || op->infer == p2b_infer_same || op->infer == p2b_infer_recast ||
           op->view == P2B_VIEW_IF_UNCHANGED;
}

static bool is_split(const p2b_op *op)
{
    return op->id == ATEN_split || op->id == ATEN_split_with_sizes || op->id == ATEN_chunk;
}

static p2b_sym *start_of_piece(const p2b_call *c, size_t index, int axis)
{
    p2b_sym *start = p2b_int(c->ctx, 0);
    for (size_t i = 0; i < index; i++)
        start = p2b_sym_add(start, p2b_size(c, c->node->result->items[i], axis));
    return start;
}

p2b_value *p2b_replay_view(p2b_call *c, size_t index, p2b_value *source)
{
    p2b_context *ctx = c->ctx;
    if (c->node->op->view == P2B_VIEW_MAYBE)
        p2b_refuse(c, "it is unclear whether a written tensor shares memory with its result");
    check_resolution(c, source);
    p2b_value *original = p2b_items(&c->node->result).at[index];
    if (c->node->op->view != P2B_VIEW_ALWAYS && c->node->op->id != ATEN_sum_to_size)
        return ATEN(c, reshape_as, source, original);
    if (c->node->op->id == ATEN_unbind)
        return ATEN(c, select, source, p2b_any(c, "dim"), (int64_t)index);
    if (is_split(c->node->op)) {
        int axis = p2b_arg_axis(c, "dim", p2b_rank(source));
        p2b_sym *start = start_of_piece(c, index, axis);
        return ATEN(c, slice, source, axis, start, p2b_sym_add(start, p2b_size(c, original, axis)));
    }

    p2b_node *node = p2b_duplicate(ctx, c->node, 1, sizeof *node);
    p2b_value *first = node->arguments[0], *result = p2b_type_of(ctx, node->result);
    node->arguments = p2b_duplicate(ctx, node->arguments, node->argument_count, sizeof(p2b_value *));
    node->arguments[0] = first->kind == P2B_LIST ? p2b_list(ctx, first->items, first->count) : source;
    p2b_items(node->arguments).at[first->kind == P2B_LIST ? index : 0] = source;
    node->is_placed = false;
    p2b_set_result(node, result);
    /* The source may be positions in place of elements. All pieces of one tensor then change their dtype. */
    p2b_dtype viewed = p2b_items(c->node->arguments).at[first->kind == P2B_LIST ? index : 0]->dtype;
    P2B_EACH (p2b_value *, piece, p2b_items(&result))
        if (piece && piece->dtype == viewed && (first->kind != P2B_LIST || piece_index == index))
            piece->dtype = source->dtype;
    return p2b_items(&result).at[index];
}

p2b_value *p2b_positions_in(const p2b_call *c, p2b_value *x)
{
    return ATEN(c, reshape_as, ATEN(c, _dim_arange, ATEN(c, ravel, x), 0), x);
}

p2b_value *p2b_put_at(const p2b_call *c, p2b_value *x, p2b_value *positions, p2b_value *update)
{
    p2b_value *flat = ATEN(c, scatter, ATEN(c, ravel, x), 0, ATEN(c, ravel, positions), ATEN(c, ravel, update));
    return ATEN(c, reshape_as, flat, x);
}

#define TYPED(c, op, type, ...) p2b_bare_node(c, p2b_type_of((c)->ctx, type), op, P2B_VALUES(c, __VA_ARGS__))->result

/* For a view that shows the same memory as other numbers. NULL for any other. */
static p2b_value *undo_reinterpretation(const p2b_call *c, p2b_value *source, p2b_value *update)
{
    p2b_op_id op = c->node->op->id;
    check_resolution(c, source);
    switch (op) {
    case ATEN_resolve_conj:
        return update;
    case ATEN_conj:
    case ATEN__neg_view:
    case ATEN_mH:
        return TYPED(c, op, source, update);
    case ATEN_view_as_real:
        return TYPED(c, ATEN_view_as_complex, source, update);
    case ATEN_view_as_complex:
        return TYPED(c, ATEN_view_as_real, source, update);
    case ATEN_view_dtype:
        return TYPED(c, op, source, update, source->dtype);
    case ATEN_real:
        return is_complex(source) ? TYPED(c, ATEN_from_parts, source, update, TYPED(c, ATEN_imag, update, source))
                                  : update;
    case ATEN_imag:
        return TYPED(c, ATEN_from_parts, source, TYPED(c, ATEN_real, update, source), update);
    default:
        return NULL;
    }
}

p2b_value *p2b_write_through_view(p2b_call *c, size_t index, p2b_value *source, p2b_value *update)
{
    int rank = p2b_rank(source);
    p2b_value *undone = undo_reinterpretation(c, source, update);
    if (undone)
        return undone;
    if (c->node->op->id == ATEN_sum_to_size) /* this also runs at the sizes where it sums, and is no view */
        return ATEN(c, expand, update, source->sizes);
    if (c->node->op->view != P2B_VIEW_ALWAYS && c->node->op->view != P2B_VIEW_MAYBE)
        return ATEN(c, reshape_as, update, source);
    if (is_split(c->node->op)) {
        int axis = p2b_arg_axis(c, "dim", rank);
        p2b_sym *start = start_of_piece(c, index, axis);
        return ATEN(c, slice_scatter, source, update, axis, start, p2b_sym_add(start, p2b_size(c, update, axis)));
    }
    switch (c->node->op->id) {
    case ATEN_slice:
        return ATEN(c, slice_scatter, source, update, p2b_any(c, "dim"), p2b_any(c, "start"), p2b_any(c, "end"),
                    p2b_any(c, "step"));
    case ATEN_select:
        return ATEN(c, select_scatter, source, update, p2b_any(c, "dim"), p2b_any(c, "index"));
    case ATEN_unbind:
        return ATEN(c, select_scatter, source, update, p2b_any(c, "dim"), (int64_t)index);
    case ATEN_permute:
        return ATEN(c, permute, update, p2b_inverse_order(c, p2b_arg_sizes(c, "dims")));
    case ATEN_transpose:
        return p2b_swap_axes(c, update, p2b_arg_axis(c, "dim0", rank), p2b_arg_axis(c, "dim1", rank));
    default: /* the same view of the positions tells where each element goes */
        return p2b_put_at(c, source, p2b_replay_view(c, index, p2b_positions_in(c, source)), update);
    }
}
