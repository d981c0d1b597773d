/* ONNX computes with no sparse tensors. One that only products read is never built; lowering refuses any other. */
#include "exporters/prepare/prepare.h"

/* NULL unless `x` is a matrix that the graph builds from its entries. */
static p2b_value *entries_of(p2b_context *ctx, const p2b_map *known, const p2b_node *node)
{
    p2b_value **given = node->arguments;
    const p2b_value *inner = node->argument_count && given[0] ? p2b_map_get_for(known, given[0]) : NULL;
    if (node->op->id == ATEN_sparse_coo_tensor) {
        bool is_matrix = p2b_is_kind(given[0], P2B_TENSOR) && p2b_is_kind(given[1], P2B_TENSOR) &&
                         p2b_rank(given[0]) == 2 && p2b_rank(given[1]) == 1 && p2b_is(given[0]->sizes.at[0], 2);
        return is_matrix ? p2b_list(ctx, (p2b_value *[]){given[0], given[1], p2b_scalar(ctx, p2b_bool(ctx, false))}, 3)
                         : NULL;
    }
    if (!inner || (node->op->id != ATEN_t && node->op->id != ATEN_coalesce))
        return NULL;
    p2b_value *entries = p2b_list(ctx, inner->items, inner->count);
    entries->items[2] =
        node->op->id == ATEN_t ? p2b_scalar(ctx, p2b_sym_not(inner->items[2]->scalar)) : inner->items[2];
    return entries;
}

static void unpack_operand(const p2b_map *known, p2b_node *node)
{
    bool adds = p2b_has_word("addmm _sparse_addmm", node->op->name),
         multiplies = p2b_has_word("mm matmul _sparse_mm", node->op->name);
    if ((!adds && !multiplies && node->op->id != ATEN_to_dense) || !node->arguments[adds] ||
        !p2b_map_get_for(known, node->arguments[adds]))
        return;
    node->arguments[adds] = p2b_map_get_for(known, node->arguments[adds]);
    node->op = &p2b_ops[adds ? ATEN__sparse_addmm : multiplies ? ATEN__sparse_mm : ATEN_to_dense];
}

static void unpack_in(p2b_context *ctx, p2b_graph *graph, p2b_map *known)
{
    bool has_any = false;
    P2B_EACH (p2b_node *, node, graph->nodes) {
        p2b_resolve_arguments(node);
        for (size_t i = 0; i < node->argument_count; i++)
            if (p2b_graph_argument(node, i))
                unpack_in(ctx, p2b_graph_argument(node, i), known);
        p2b_value *entries = node->result ? entries_of(ctx, known, node) : NULL;
        if (entries)
            p2b_map_put_for(known, node->result, entries);
        has_any |= entries != NULL;
        unpack_operand(known, node);
    }
    if (!has_any)
        return;
    p2b_count_uses(graph);
    size_t first = graph->nodes.count;
    for (size_t i = first; i--;) {
        p2b_node *node = graph->nodes.at[i];
        if (node->result && p2b_map_get_for(known, node->result) && !node->result->uses)
            p2b_count_reads((p2b_values){node->arguments, 1}, -1);
        else
            graph->nodes.at[--first] = node;
    }
    graph->nodes.at += first;
    graph->nodes.capacity = graph->nodes.count -= first;
}

void p2b_unpack_sparse_matrices(p2b_module *module)
{
    unpack_in(module->ctx, module->graph, p2b_map_new(module->ctx));
}
