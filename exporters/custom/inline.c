/* Makes the nodes of a user's function part of the model. They keep their own opset until exporters/opsets/ fits them,
 * and no pass folds, merges or casts them. */

#include "bridge/formats/onnx/read.h"
#include "bridge/ops/onnx_schema.h"
#include "bridge/weights/stream.h"
#include "exporters/builder/exporter.h"
#include "exporters/custom/bind.h"

enum {
    LARGEST_LOADED = 1024 /* in bytes; enough for any input that an older opset takes as an attribute */
};

typedef struct {
    const p2b_call *caller;
    p2b_map *adopted;
    int depth; /* in graphs that are attributes */
} inlining;

static void load_constant(void *ctx, p2b_value *value)
{
    if (value->kind != P2B_TENSOR || !value->tensor || value->tensor->kind != P2B_IN_FILE ||
        !p2b_has_elements(value->dtype) || p2b_tensor_bytes(value->tensor) > LARGEST_LOADED)
        return;
    p2b_tensor *loaded = p2b_duplicate(ctx, value->tensor, 1, sizeof *loaded);
    loaded->elements = (void *)p2b_tensor_load(ctx, value->tensor);
    loaded->kind = P2B_IN_MEMORY;
    value->tensor = loaded;
}

static const p2b_onnx_schema *schema_of(const p2b_call *c, const p2b_node *node)
{
    const char *name = node->op->name;
    if (*node->op->domain)
        p2b_refuse(c, "its function uses %s, which is neither standard ONNX nor a function of the file", name);
    if (node->opset < P2B_OLDEST_OPSET || node->opset > P2B_NEWEST_OPSET)
        p2b_refuse(c, "its function has opset %lld, and must have one from %d to %d", (long long)node->opset,
                   P2B_OLDEST_OPSET, P2B_NEWEST_OPSET);
    const p2b_onnx_schema *schema = p2b_onnx_schema_at(node->op, node->opset);
    if (!schema)
        p2b_refuse(c, "its function uses %s, which its opset %lld lacks", name, (long long)node->opset);
    return schema;
}

/* Of the sizes that a subgraph declares, only a rank of 0 is sure to hold for every call. */
static void adopt_graph(p2b_call *c, p2b_graph *graph)
{
    inlining *p = p2b_state_of(c);
    if (p2b_map_get_for(p->adopted, graph))
        p2b_refuse(c, "its function uses one graph attribute twice");
    p2b_map_put_for(p->adopted, graph, graph);
    if (c->node->op && c->node->op != &p2b_function_call && ++p->depth > P2B_MAX_GRAPH_DEPTH)
        p2b_fail(c->ctx, P2B_INVALID, "graphs are nested past the limit of %d levels", P2B_MAX_GRAPH_DEPTH);
    P2B_EACH (p2b_value *, input, graph->inputs)
        input->sizes = input->sizes.count ? (p2b_sizes){0} : input->sizes;
}

/* An output that is left out before a later one is computed all the same. */
static void type_results(const p2b_call *c, p2b_node *node, const p2b_onnx_schema *schema)
{
    p2b_value *results = node->result;
    while (results->count && !results->items[results->count - 1])
        results->count--;
    for (size_t i = 0; i < results->count; i++) {
        p2b_value *result = results->items[i] ? results->items[i] : p2b_typed(c->ctx, P2B_NO_DTYPE, (p2b_sizes){0});
        p2b_dtype dtype = p2b_result_dtype(schema, node, i);
        *result = (p2b_value){P2B_TENSOR, dtype ? dtype : result->dtype, .producer = node};
        results->items[i] = result;
    }
    if (p2b_attribute(node, "to") && results->count && !p2b_result_dtype(schema, node, 0))
        p2b_refuse(c, "its function casts to a dtype that no archive has");
}

/* ONNX Runtime's own operators have no schemas here. */
static p2b_value *adopt_unchecked(p2b_node *node, const p2b_call *caller)
{
    p2b_require(caller, node->result->count, "a node of its function has no result");
    P2B_EACH (p2b_value *, result, p2b_items(&node->result)) {
        p2b_value *own = result ? result : p2b_typed(caller->ctx, P2B_NO_DTYPE, (p2b_sizes){0});
        *own = (p2b_value){P2B_TENSOR, own->dtype, .producer = node};
        node->result->items[result_index] = own;
    }
    node->origin = caller->node->origin;
    return NULL;
}

static p2b_value *adopt_node(p2b_call *c)
{
    p2b_node *node = c->node;
    const p2b_call *caller = ((inlining *)p2b_state_of(c))->caller;
    if (p2b_same_text(node->op->domain, P2B_MICROSOFT_DOMAIN) &&
        p2b_exporter_of(caller)->options->target <= P2B_ONNXRUNTIME)
        return adopt_unchecked(node, caller);
    const p2b_onnx_schema *schema = schema_of(c, node);
    for (size_t i = 0; i < node->argument_count; i++)
        p2b_visit(node->arguments[i], load_constant, c->ctx);
    type_results(c, node, schema);
    const char *violation = p2b_schema_violation(c->ctx, schema, node);
    if (violation)
        p2b_refuse(c, "in its function, %s %s", node->op->name, violation);
    p2b_op *opaque = p2b_duplicate(c->ctx, node->op, 1, sizeof *opaque);
    opaque->id = P2B_NO_OP; /* so that no rewrite takes it for one of ours */
    node->op = opaque;
    node->origin = caller->node->origin;
    return NULL;
}

static p2b_value *inline_call(p2b_call *c)
{
    if (c->node->op != &p2b_function_call)
        return NULL;
    p2b_graph *body = p2b_graph_argument(c->node, 0);
    p2b_require(c, body->outputs.count == c->node->result->count, "a call does not match its function");
    P2B_EACH (p2b_value *, result, p2b_items(&c->node->result)) {
        if (result && !body->outputs.at[result_index])
            p2b_refuse(c, "a function that its function calls returns an input that is left out");
        if (result)
            result->name = NULL;
    }
    return p2b_splice(c, body);
}

void p2b_inline_body(const p2b_call *c, p2b_graph *body)
{
    static const p2b_rewrite REWRITES[] = {{inline_call}, {adopt_node}, {0}};
    p2b_pass pass = {REWRITES, &(inlining){c, p2b_map_new(c->ctx)}, adopt_graph, .stops_at_refusal = true,
                     .scoped_size = sizeof(inlining)};
    p2b_run_pass(c->ctx, &(p2b_builder){0}, body, pass);
    p2b_splice(c, body);
}
