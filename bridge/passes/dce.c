/* Dead code. */
#include <string.h>

#include "bridge/passes/passes.h"

static void mark_as_needed(void *ctx, p2b_value *value)
{
    p2b_resolve(value)->needed_in = ((p2b_context *)ctx)->sweeps;
}

static bool must_stay(const p2b_node *node)
{
    for (size_t i = 0; i < node->argument_count; i++) {
        const p2b_graph *body = p2b_graph_argument(node, i);
        for (size_t position = 0; body && position < body->nodes.count; position++)
            if (must_stay(body->nodes.at[position]))
                return true;
    }
    return node->must_stay;
}

static bool is_needed(const p2b_context *ctx, p2b_node *node)
{
    P2B_EACH (p2b_value *, result, p2b_items(&node->result))
        if (result && result->needed_in == ctx->sweeps)
            return true;
    return must_stay(node);
}

static void sweep(p2b_context *ctx, p2b_graph *graph)
{
    size_t kept = graph->nodes.count;
    P2B_EACH (p2b_value *, output, graph->outputs)
        p2b_visit(output, mark_as_needed, ctx);
    for (size_t position = graph->nodes.count; position--;) {
        p2b_node *node = graph->nodes.at[position];
        if (!is_needed(ctx, node))
            continue;
        graph->nodes.at[--kept] = node;
        for (size_t i = 0; i < node->argument_count; i++)
            if (p2b_graph_argument(node, i))
                sweep(ctx, p2b_graph_argument(node, i));
            else
                p2b_visit(node->arguments[i], mark_as_needed, ctx);
    }
    graph->nodes.count -= kept;
    if (graph->nodes.count)
        memmove(graph->nodes.at, graph->nodes.at + kept, graph->nodes.count * sizeof(p2b_node *));
}

/* Import can only restore a check on a number if the graph still computes it. */
static bool may_be_checked(const p2b_module *module, p2b_sym *number)
{
    return number->dtype == P2B_INT64 &&
           (!number->name || number->min != INT64_MIN || number->max != INT64_MAX || module->checks.count);
}

void p2b_drop_unused_nodes(p2b_module *module)
{
    module->ctx->sweeps++;
    for (size_t i = 0; i < module->numbers.count; i++)
        if (may_be_checked(module, module->numbers.at[i].number))
            mark_as_needed(module->ctx, module->numbers.at[i].tensor);
    sweep(module->ctx, module->graph);
    p2b_update_ranges(module);
}
