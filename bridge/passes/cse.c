/* Common subexpressions. */
#include <string.h>

#include "bridge/ops/onnx_schema.h"
#include "bridge/passes/passes.h"
#include "bridge/rewrite/rewrite.h"

/* What has been computed in a graph. A subgraph can use what the graphs around it have. */
typedef struct scope {
    struct scope *outer;
    p2b_map *nodes;
} scope;

typedef struct {
    p2b_context *ctx;
    p2b_map *constants;
    scope *scope;
    p2b_buffer *key;
} merging;

static void add_to_key(merging *p, const void *bytes, size_t size)
{
    p2b_append_bytes(p->ctx, p->key, bytes, size);
}

static void merge_constant(void *data, p2b_value *value)
{
    merging *p = data;
    const p2b_tensor *tensor = value->tensor;
    if (value->kind != P2B_TENSOR || !tensor || !tensor->elements)
        return;
    p->key->count = 0;
    add_to_key(p, (int[]){(int)tensor->dtype, tensor->rank}, 2 * sizeof(int));
    add_to_key(p, tensor->sizes, (size_t)tensor->rank * sizeof *tensor->sizes);
    add_to_key(p, tensor->elements, (size_t)p2b_tensor_bytes(tensor));
    void **first = p2b_map_slot(p->constants, p->key->at, p->key->count);
    *first = *first ? *first : value;
    value->replacement = *first == value ? NULL : *first;
}

static void describe(merging *p, const p2b_value *value)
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

static p2b_node *find_equal(merging *p, p2b_node *node)
{
    p->key->count = 0;
    add_to_key(p, (size_t[]){(size_t)node->op, p2b_items(&node->result).count}, 2 * sizeof(size_t));
    for (size_t i = 0; i < node->argument_count; i++)
        describe(p, node->arguments[i]);
    for (const scope *s = p->scope->outer; s; s = s->outer) {
        p2b_node *earlier = p2b_map_find(s->nodes, p->key->at, p->key->count);
        if (earlier)
            return earlier;
    }
    void **first = p2b_map_slot(p->scope->nodes, p->key->at, p->key->count);
    return *first = *first ? *first : node;
}

static p2b_value *merge_with_equal(p2b_call *c)
{
    merging *p = p2b_state_of(c);
    p2b_node *node = c->node;
    for (size_t i = 0; i < node->argument_count; i++)
        p2b_visit(node->arguments[i], merge_constant, p);
    p2b_resolve_arguments(node);
    p2b_node *first = p2b_is_random(node->op) ? node : find_equal(p, node);
    first->demand = first->demand ? first->demand : node->demand;
    first->must_stay |= node->must_stay;
    return first == node ? NULL : first->result;
}

static void enter(p2b_call *c, p2b_graph *graph)
{
    merging *p = p2b_state_of(c);
    (void)graph;
    p->scope = p2b_duplicate(p->ctx, &(scope){p->scope, p2b_map_new(p->ctx)}, 1, sizeof(scope));
}

void p2b_merge_equal_nodes(p2b_module *module)
{
    static const p2b_rewrite REWRITES[] = {{merge_with_equal}, {0}};
    p2b_context *scratch = p2b_context_within(module->ctx);
    merging p = {scratch, p2b_map_new(scratch), .key = &(p2b_buffer){0}};
    p2b_pass pass = {REWRITES, &p, enter, .stops_at_refusal = true, .scoped_size = sizeof p};
    p2b_run_pass(module->ctx, &(p2b_builder){0}, module->graph, pass);
    p2b_context_close(scratch);
}
