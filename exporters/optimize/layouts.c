/* Nodes that only move or repeat elements. */
#include "bridge/ops/onnx_infer.h"
#include "exporters/optimize/rewrites.h"

p2b_stretch p2b_stretch_of(const p2b_call *c, const p2b_value *x)
{
    const p2b_node *slice = p2b_maker(x, ONNX_Slice);
    double start, axis, step = 1;
    if (!slice || !p2b_only_element(slice->arguments[1], &start) || !p2b_only_element(p2b_input(slice, 3), &axis) ||
        (p2b_input(slice, 4) && !p2b_only_element(slice->arguments[4], &step)) || fabs(start) > P2B_LONGEST_AXIS ||
        step < 0 || step > P2B_LONGEST_AXIS)
        return (p2b_stretch){0};
    p2b_stretch found = {p2b_axis(c, (int64_t)axis, p2b_rank(x)), (int64_t)start, (int64_t)step};
    p2b_sym *size = slice->arguments[0]->sizes.at[found.axis];
    if (found.start < 0 && p2b_is_static(size))
        found.start = found.start < -size->min ? 0 : found.start + size->min;
    return found.start < 0 ? (p2b_stretch){0} : found;
}

/* For each axis of `merged`, the first of the axes of `x` that make it up, and then their end. */
static bool find_groups(p2b_sizes x, p2b_sizes merged, int *starts)
{
    int own = 0;
    for (int axis = 0; axis < merged.count; axis++) {
        if ((starts[axis] = own) == x.count)
            return false;
        p2b_sym *product = x.at[own++];
        while (product != merged.at[axis] && own < x.count)
            product = p2b_sym_mul(product, x.at[own++]);
        if (product != merged.at[axis])
            return false;
    }
    return (starts[merged.count] = own) == x.count;
}

p2b_value *p2b_transpose_before_merging(p2b_call *c)
{
    const p2b_node *merge = p2b_sole_maker(c, c->node->arguments[0], ONNX_Reshape);
    const p2b_node *first = merge ? p2b_sole_maker(c, merge->arguments[0], ONNX_Transpose) : NULL;
    int starts[P2B_MAX_RANK + 1];
    if (!first || !find_groups(first->result->sizes, merge->result->sizes, starts) ||
        !p2b_are_computable(c, c->node->result->sizes))
        return NULL;
    p2b_sizes order = p2b_sizes_new(c->ctx, p2b_rank(first->result));
    for (int axis = 0, placed = 0; axis < p2b_rank(merge->result); axis++)
        for (int group = p2b_source_axis(c->node, axis), own = starts[group]; own < starts[group + 1]; own++)
            order.at[placed++] = p2b_int(c->ctx, p2b_source_axis(first, own));
    return ATEN(c, view, ATEN(c, permute, first->arguments[0], order), c->node->result->sizes);
}

/* Only beside another reshape, with which it then merges. */
p2b_value *p2b_reshape_for_transpose(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0], *y = c->node->result;
    if (!p2b_maker(x, ONNX_Reshape) && !p2b_maker(x, ONNX_Unsqueeze) && !p2b_maker(x, ONNX_Squeeze))
        return NULL;
    int dynamic = 0;
    for (int axis = 0, latest = -1; axis < p2b_rank(y); axis++) {
        if (p2b_is(y->sizes.at[axis], 1))
            continue;
        if (p2b_source_axis(c->node, axis) < latest)
            return NULL;
        latest = p2b_source_axis(c->node, axis);
        dynamic += !p2b_is_static(y->sizes.at[axis]);
    }
    return dynamic <= 1 && p2b_are_computable(c, y->sizes) ? ATEN(c, view, x->producer->arguments[0], y->sizes) : NULL;
}

static p2b_value *steps_of(p2b_call *c, const p2b_node *slice)
{
    return p2b_input(slice, 4) ? slice->arguments[4] : ATEN(c, ones_like, slice->arguments[1]);
}

p2b_value *p2b_merge_slices(p2b_call *c)
{
    const p2b_node *first = p2b_sole_maker(c, c->node->arguments[0], ONNX_Slice), *second = c->node;
    p2b_value *bounds[4] = {0};
    for (size_t i = 1; i <= P2B_COUNT(bounds); i++) {
        if (!first || (i < 4 && (!p2b_is_folded(p2b_input(first, i)) || !p2b_is_folded(p2b_input(second, i)))))
            return NULL;
        if (i < 4 || p2b_input(first, i) || p2b_input(second, i))
            bounds[i - 1] = ONNX(c, Concat, i < 4 ? first->arguments[i] : steps_of(c, first),
                                 i < 4 ? second->arguments[i] : steps_of(c, second), KEY(c, axis, 0));
        if (bounds[i - 1] && !p2b_is_folded(bounds[i - 1]))
            return NULL;
    }
    int rank = p2b_rank(first->result);
    if (p2b_listed_axes(first, 3, rank) & p2b_listed_axes(second, 3, rank))
        return NULL;
    return ONNX(c, Slice, first->arguments[0], bounds[0], bounds[1], bounds[2], bounds[3]);
}

/* Whether the node's other operands are as wide as the result, wherever `narrow` is not. */
static bool is_broadcast_anyway(const p2b_node *node, size_t index, const p2b_value *narrow)
{
    for (int back = 1, rank = p2b_rank(node->result); back <= rank; back++) {
        bool is_given = false;
        for (size_t i = 0; i < p2b_input_count(node); i++) {
            const p2b_value *x = i == index ? narrow : node->arguments[i];
            is_given |= back <= p2b_rank(x) && x->sizes.at[p2b_rank(x) - back] == node->result->sizes.at[rank - back];
        }
        if (!is_given)
            return false;
    }
    return true;
}

p2b_value *p2b_drop_expansion(p2b_call *c)
{
    for (size_t i = 0; i < p2b_input_count(c->node); i++) {
        p2b_value *narrow = p2b_operand_of(c->node->arguments[i], ONNX_Expand, 0);
        if (narrow && !p2b_is_empty(c, c->node->result) && is_broadcast_anyway(c->node, i, narrow))
            c->node->arguments[i] = narrow;
    }
    return NULL;
}
