#include "bridge/passes/passes.h"

#include <string.h>

#include "bridge/ops/onnx_schema.h"

/* What has been computed in a graph. A subgraph can use what the graphs around it have. */
typedef struct scope {
    const struct scope *outer;
    p2b_map *nodes;
} scope;

typedef struct {
    p2b_context *ctx;
    p2b_map *constants, *needed;
    p2b_buffer key;
    bool has_dropped_nodes;
} cleaning;

static void add_to_key(cleaning *p, const void *bytes, size_t size)
{
    p2b_append_bytes(p->ctx, &p->key, bytes, size);
}

static void merge_constant(void *data, p2b_value *value)
{
    cleaning *p = data;
    const p2b_tensor *tensor = value->tensor;
    if (value->kind != P2B_TENSOR || !tensor || !tensor->elements)
        return;
    p->key.count = 0;
    add_to_key(p, (int[]){(int)tensor->dtype, tensor->rank}, 2 * sizeof(int));
    add_to_key(p, tensor->sizes, (size_t)tensor->rank * sizeof *tensor->sizes);
    add_to_key(p, tensor->elements, (size_t)p2b_tensor_bytes(tensor));
    void **first = p2b_map_slot(p->constants, p->key.at, p->key.count);
    *first = *first ? *first : value;
    value->replacement = *first == value ? NULL : *first;
}

static void describe(cleaning *p, const p2b_value *value)
{
    const void *identity = p2b_is_kind(value, P2B_SCALAR) ? (const void *)value->scalar : value;
    if (p2b_is_kind(value, P2B_TEXT) || p2b_is_kind(value, P2B_KEYWORD)) {
        const char *text = value->kind == P2B_TEXT ? value->text : value->name;
        add_to_key(p, text, strlen(text) + 1);
    } else if (p2b_is_kind(value, P2B_LIST)) {
        add_to_key(p, &value->count, sizeof value->count);
    } else {
        add_to_key(p, (const void *)&identity, sizeof identity);
    }
    for (size_t i = 0; (p2b_is_kind(value, P2B_LIST) || p2b_is_kind(value, P2B_KEYWORD)) && i < value->count; i++)
        describe(p, value->items[i]);
}

static p2b_node *find_equal(cleaning *p, const scope *own, p2b_node *node)
{
    p->key.count = 0;
    add_to_key(p, (size_t[]){(size_t)node->op, p2b_items(&node->result).count}, 2 * sizeof(size_t));
    for (size_t i = 0; i < node->argument_count; i++)
        describe(p, node->arguments[i]);
    for (const scope *s = own->outer; s; s = s->outer) {
        p2b_node *earlier = p2b_map_find(s->nodes, p->key.at, p->key.count);
        if (earlier)
            return earlier;
    }
    void **first = p2b_map_slot(own->nodes, p->key.at, p->key.count);
    return *first = *first ? *first : node;
}

/* Returns whether the graph has a node that must stay. */
static bool merge(cleaning *p, p2b_graph *graph, const scope *outer)
{
    bool must_stay = false;
    scope own = {outer, p2b_map_new(p->ctx)};
    P2B_EACH (p2b_node *, node, graph->nodes) {
        p2b_resolve_arguments(node);
        for (size_t i = 0; i < node->argument_count; i++) {
            p2b_visit(node->arguments[i], merge_constant, p);
            if (p2b_graph_argument(node, i))
                node->must_stay |= merge(p, p2b_graph_argument(node, i), &own);
        }
        p2b_resolve_arguments(node);
        p2b_node *first = p2b_is_random(node->op) ? node : find_equal(p, &own, node);
        first->demand = first->demand ? first->demand : node->demand;
        first->must_stay |= node->must_stay;
        node->must_stay &= first == node;
        must_stay |= node->must_stay;
        for (size_t i = 0; first != node && i < p2b_items(&node->result).count; i++)
            p2b_items(&node->result).at[i]->replacement = p2b_items(&first->result).at[i];
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        graph->outputs.at[i] = p2b_resolve(graph->outputs.at[i]);
    return must_stay;
}

static void need(void *data, p2b_value *value)
{
    cleaning *p = data;
    if (value->producer)
        p2b_map_put_for(p->needed, value->producer, value);
}

static void sweep(cleaning *p, p2b_graph *graph)
{
    size_t kept = graph->nodes.count;
    P2B_EACH (p2b_value *, output, graph->outputs)
        p2b_visit(output, need, p);
    for (size_t position = graph->nodes.count; position--;) {
        p2b_node *node = graph->nodes.at[position];
        if (!node->must_stay && !p2b_map_get_for(p->needed, node))
            continue;
        graph->nodes.at[--kept] = node;
        for (size_t i = 0; i < node->argument_count; i++) {
            p2b_visit(node->arguments[i], need, p);
            if (p2b_graph_argument(node, i))
                sweep(p, p2b_graph_argument(node, i));
        }
    }
    p->has_dropped_nodes |= kept > 0;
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

void p2b_clean(p2b_module *module)
{
    p2b_context *scratch = p2b_context_within(module->ctx);
    cleaning p = {scratch, p2b_map_new(scratch), p2b_map_new(scratch)};
    merge(&p, module->graph, NULL);
    for (size_t i = 0; i < module->numbers.count; i++)
        if (may_be_checked(module, module->numbers.at[i].number))
            need(&p, p2b_resolve(module->numbers.at[i].tensor));
    sweep(&p, module->graph);
    p2b_context_close(scratch);
    if (p.has_dropped_nodes)
        p2b_update_ranges(module);
}
