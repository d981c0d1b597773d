#include "bridge/passes/views.h"

#include "bridge/base/limits.h"
#include "bridge/base/text.h"

static double example(p2b_sym *sym)
{
    bool is_guess;
    return p2b_example(sym, &is_guess);
}

/* A layout for the example inputs, without the axes of size 1, whose strides mean nothing. */
typedef struct {
    int rank;
    double sizes[P2B_MAX_RANK], strides[P2B_MAX_RANK];
} placement;

/* With `merges`, axes that follow each other in memory become one. A value that a pass made is row-major. */
static placement placement_of(const p2b_value *x, bool merges)
{
    placement found = {0};
    double dense = 1;
    for (int axis = p2b_rank(x) - 1; axis >= 0; axis--) {
        double size = example(x->sizes.at[axis]), stride = x->layout ? example(x->layout->strides.at[axis]) : dense;
        int last = found.rank - 1;
        dense *= size;
        if (size != 1 && merges && found.rank && stride == found.strides[last] * found.sizes[last]) {
            found.sizes[last] *= size;
        } else if (size != 1) {
            found.sizes[found.rank] = size;
            found.strides[found.rank++] = stride;
        }
    }
    return found;
}

/* Whether each element of `a`, in row-major order, lies where that of `b` does. A copy would be laid out afresh. */
static bool lie_alike(const p2b_value *a, const p2b_value *b)
{
    if (!p2b_is_kind(a, P2B_TENSOR) || !p2b_is_kind(b, P2B_TENSOR))
        return false;
    if (a->layout && b->layout && !p2b_same_text(a->layout->device, b->layout->device))
        return false;
    placement first = placement_of(a, true), second = placement_of(b, true);
    for (int i = 0; i < first.rank && first.rank == second.rank; i++)
        if (first.sizes[i] != second.sizes[i] || first.strides[i] != second.strides[i])
            return false;
    return first.rank == second.rank;
}

static bool makes_view(p2b_call *c, const p2b_value *source)
{
    p2b_value *result = c->node->result;
    switch (c->node->is_copy ? P2B_VIEW_NEVER : c->node->op->view) {
    case P2B_VIEW_NEVER:
        return false;
    case P2B_VIEW_IF_IT_FITS:
        return lie_alike(source, result);
    case P2B_VIEW_IF_UNCHANGED:
        return lie_alike(source, result) && source->dtype == result->dtype && !p2b_flag(c, "copy");
    case P2B_VIEW_IF_IDLE:
        return !p2b_flag(c, "train") || p2b_arg_real(c, "p") == 0;
    default:
        return true;
    }
}

p2b_value **p2b_viewed_argument(p2b_call *c, size_t index)
{
    if (!c->node->op->view)
        return NULL;
    bool is_unclear = c->node->op->view == P2B_VIEW_MAYBE;
    p2b_values sources = p2b_items(&c->node->arguments[is_unclear]);
    size_t position = p2b_is_kind(c->node->arguments[0], P2B_LIST) ? index : 0;
    if (position >= sources.count || (is_unclear && sources.count > 1) ||
        !p2b_is_kind(sources.at[position], P2B_TENSOR))
        return NULL;
    return makes_view(c, sources.at[position]) ? &sources.at[position] : NULL;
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
    p2b_check_resolution(c, source);
    p2b_value *original = p2b_items(&c->node->result).at[index];
    if (c->node->op->view != P2B_VIEW_ALWAYS)
        return ATEN(c, view, source, original->sizes);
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

/* Works for any view: the same view of the positions 0, 1, 2... tells where each element goes. */
static p2b_value *scatter_by_position(p2b_call *c, size_t index, p2b_value *source, p2b_value *update)
{
    p2b_value *all = ATEN(c, view, p2b_iota(c, p2b_sizes_product(c->ctx, source->sizes)), source->sizes);
    p2b_value *positions = p2b_flatten(c, p2b_replay_view(c, index, all));
    return ATEN(c, view, ATEN(c, scatter, p2b_flatten(c, source), 0, positions, p2b_flatten(c, update)), source->sizes);
}

static p2b_value *write_into_piece(p2b_call *c, size_t index, p2b_value *source, p2b_value *update)
{
    int axis = p2b_arg_axis(c, "dim", p2b_rank(source));
    p2b_sym *start = start_of_piece(c, index, axis);
    return ATEN(c, slice_scatter, source, update, axis, start, p2b_sym_add(start, p2b_size(c, update, axis)));
}

p2b_value *p2b_write_through_view(p2b_call *c, size_t index, p2b_value *source, p2b_value *update)
{
    int rank = p2b_rank(source);
    p2b_value *undone = p2b_undo_reinterpretation(c, source, update);
    if (undone)
        return undone;
    if (c->node->op->view != P2B_VIEW_ALWAYS && c->node->op->view != P2B_VIEW_MAYBE)
        return ATEN(c, view, update, source->sizes);
    if (is_split(c->node->op))
        return write_into_piece(c, index, source, update);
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
    default:
        return scatter_by_position(c, index, source, update);
    }
}

p2b_sizes p2b_memory_order(const p2b_call *c, const p2b_value *x)
{
    p2b_sizes order = p2b_axis_list(c->ctx, p2b_axis_range(0, p2b_rank(x)));
    double dense = 1;
    p2b_axes left = p2b_axis_range(0, p2b_rank(x));
    for (int place = p2b_rank(x) - 1; x->layout && place >= 0; place--) {
        int axis = p2b_rank(x) - 1;
        while (axis >= 0 && !(p2b_has_axis(left, axis) &&
                              (example(x->sizes.at[axis]) <= 1 || example(x->layout->strides.at[axis]) == dense)))
            axis--;
        if (axis < 0 && dense > 0)
            p2b_refuse(c, "it reads the storage of a tensor that has gaps or overlaps");
        axis = axis < 0 ? __builtin_ctzll(left) : axis;
        order.at[place] = p2b_int(c->ctx, axis);
        left &= ~p2b_axis_range(axis, axis + 1);
        dense *= example(x->sizes.at[axis]);
    }
    return order;
}
