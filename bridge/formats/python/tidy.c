/* Removes the steps that an archive needs, or that ONNX made necessary, and that source does without. */
#include "bridge/formats/python/writer.h"

enum {
    FARTHEST_LOOK = 8
};

static int64_t source_axis(const p2b_node *permute, int axis)
{
    int64_t from = permute->arguments[1]->items[axis]->scalar->number.integer;
    return from < 0 ? from + permute->result->sizes.count : from;
}

bool p2b_only_reshapes(const p2b_node *node)
{
    int64_t last = -1;
    for (int axis = 0; node->op->id == ATEN_permute && axis < node->result->sizes.count; axis++) {
        if (p2b_is(node->result->sizes.at[axis], 1))
            continue;
        if (source_axis(node, axis) < last)
            return false;
        last = source_axis(node, axis);
    }
    if (node->op->id == ATEN_squeeze && node->result->sizes.count == node->arguments[0]->sizes.count)
        return false; /* a run decides */
    return p2b_has_word("alias clone contiguous expand flatten permute reshape squeeze unflatten unsqueeze view",
                        node->op->name) &&
           node->result->dtype == node->arguments[0]->dtype &&
           (node->op->id != ATEN_expand || p2b_sizes_equal(node->result->sizes, node->arguments[0]->sizes));
}

static void merge_permutations(p2b_context *ctx, p2b_node *node)
{
    const p2b_node *inner = node->arguments[0]->producer;
    if (!inner || inner->op->id != ATEN_permute || !node->result->sizes.count)
        return;
    p2b_value *order = p2b_list(ctx, NULL, (size_t)node->result->sizes.count);
    for (size_t axis = 0; axis < order->count; axis++)
        order->items[axis] = p2b_scalar(ctx, p2b_int(ctx, source_axis(inner, (int)source_axis(node, (int)axis))));
    node->arguments[0] = inner->arguments[0];
    node->arguments[1] = order;
}

static void skip_round_trip(p2b_node *node)
{
    p2b_value *earlier = node->result;
    for (int i = 0; i < FARTHEST_LOOK && earlier->producer && p2b_only_reshapes(earlier->producer); i++) {
        earlier = earlier->producer->arguments[0];
        if (p2b_sizes_equal(earlier->sizes, node->result->sizes))
            node->result->replacement = earlier;
    }
}

/* Some views need the strides that a copy gives. */
static bool needs_copy(const p2b_node *node)
{
    return p2b_has_word("view_as_complex view_dtype as_strided", node->op->name) ||
           (node->op->id == ATEN_view && node->result->dtype != node->arguments[0]->dtype);
}

static void skip_in(p2b_context *ctx, p2b_graph *graph, p2b_map *kept)
{
    P2B_EACH (p2b_node *, node, graph->nodes)
        if (needs_copy(node))
            p2b_map_put_for(kept, node->arguments[0], node);
    P2B_EACH (p2b_node *, node, graph->nodes) {
        p2b_resolve_arguments(node);
        for (size_t i = 0; i < node->argument_count; i++)
            if (p2b_graph_argument(node, i))
                skip_in(ctx, p2b_graph_argument(node, i), kept);
        if (node->op->id == ATEN_permute)
            merge_permutations(ctx, node);
        if (p2b_is_kind(node->result, P2B_TENSOR) && !p2b_map_get_for(kept, node->result))
            skip_round_trip(node);
    }
    P2B_EACH (p2b_value *, output, graph->outputs)
        graph->outputs.at[output_index] = p2b_resolve(output);
}

static bool tells_new_size(const p2b_value *tensor)
{
    P2B_EACH (p2b_sym *, size, tensor->sizes)
        if (size->name && size->role != P2B_INPUT_SIZE)
            return true;
    return false;
}

/* Before the first draft, any size from data may turn out to be read. */
static bool is_idle(const p2b_python *py, p2b_node *node)
{
    if (!node->result || p2b_has_word("cond while_loop scan item", node->op->name))
        return false;
    P2B_EACH (p2b_value *, result, p2b_items(&node->result))
        if (result && !result->replacement &&
            (result->uses || (py->draft ? p2b_map_get_for(py->draft->needed, result) != NULL : tells_new_size(result))))
            return false;
    return p2b_items(&node->result).count;
}

static bool drop_in(const p2b_python *py, p2b_graph *graph)
{
    bool has_dropped = false;
    size_t first = graph->nodes.count;
    for (size_t i = first; i--;) {
        p2b_node *node = graph->nodes.at[i];
        for (size_t j = 0; j < node->argument_count; j++)
            has_dropped |= p2b_graph_argument(node, j) && drop_in(py, p2b_graph_argument(node, j));
        if (node->is_placed && !is_idle(py, node))
            graph->nodes.at[--first] = node;
        else
            p2b_count_reads((p2b_values){node->arguments, node->argument_count}, -1);
    }
    graph->nodes.at += first;
    graph->nodes.count -= first;
    graph->nodes.capacity = graph->nodes.count;
    return has_dropped || first;
}

bool p2b_drop_idle_nodes(const p2b_python *py)
{
    P2B_EACH (p2b_weight *, weight, py->module->weights)
        weight->value->uses = 0;
    p2b_count_uses(py->module->graph);
    return drop_in(py, py->module->graph);
}

void p2b_skip_idle_steps(const p2b_python *py)
{
    skip_in(py->ctx, py->module->graph, p2b_map_new(py->ctx));
    p2b_drop_idle_nodes(py);
}
