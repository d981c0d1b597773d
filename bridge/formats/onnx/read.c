/* An ONNX model around its graph: opsets, local functions and metadata. */
#include "bridge/formats/onnx/read.h"

#include "bridge/base/limits.h"
#include "bridge/formats/file_kinds.h"
#include "bridge/formats/onnx/defined_operators.h"
#include "bridge/formats/onnx/metadata_write.h"
#include "bridge/formats/onnx/reader.h"

const p2b_op p2b_function_call = {.name = "()"};

const char *p2b_onnx_domain(const char *domain)
{
    return !domain || p2b_same_text(domain, "ai.onnx") ? "" : domain;
}

const p2b_op *p2b_operator_of(p2b_context *ctx, const Onnx__NodeProto *node)
{
    return p2b_onnx_op(ctx, p2b_onnx_domain(node->domain), p2b_or_empty(node->op_type), p2b_or_empty(node->overload));
}

static const p2b_op *operator_defined_by(p2b_context *ctx, const Onnx__FunctionProto *f)
{
    return p2b_onnx_op(ctx, p2b_onnx_domain(f->domain), p2b_or_empty(f->name), p2b_or_empty(f->overload));
}

p2b_onnx_function *p2b_called_function(const p2b_onnx_reader *r, const Onnx__NodeProto *node)
{
    return r->message->n_functions && !r->module->is_as_saved
               ? p2b_map_get_for(r->functions, p2b_operator_of(r->ctx, node))
               : NULL;
}

/* A few functions that call each other twice could expand to billions of nodes, so they are counted first. */
static size_t count_nodes(p2b_onnx_reader *r, Onnx__NodeProto *const *nodes, size_t count, int depth)
{
    size_t total = count;
    if (depth > P2B_MAX_CALL_DEPTH)
        p2b_fail(r->ctx, P2B_INVALID, "its functions and graphs are nested past the limit of %d levels",
                 P2B_MAX_CALL_DEPTH);
    for (size_t i = 0; i < count; i++) {
        p2b_onnx_function *f = p2b_called_function(r, nodes[i]);
        if (f && !f->nodes)
            f->nodes = 1 + count_nodes(r, f->message->node, f->message->n_node, depth + 1);
        total += f ? f->nodes : 0;
        for (size_t j = 0; j < nodes[i]->n_attribute; j++) {
            const Onnx__GraphProto *graph = nodes[i]->attribute[j]->g;
            total += graph ? count_nodes(r, graph->node, graph->n_node, depth + 1) : 0;
        }
        if (total > P2B_MAX_NODES)
            p2b_fail(r->ctx, P2B_INVALID, "it is past the limit of %d nodes", P2B_MAX_NODES);
    }
    return total;
}

static p2b_map *read_opsets(p2b_context *ctx, Onnx__OperatorSetIdProto *const *opsets, size_t count)
{
    p2b_map *versions = p2b_map_new(ctx);
    for (size_t i = 0; i < count; i++)
        p2b_map_put(versions, p2b_onnx_domain(opsets[i]->domain), &opsets[i]->version);
    return versions;
}

p2b_graph *p2b_expand_defined_op(const p2b_defined_op *op, p2b_values arguments)
{
    p2b_onnx_scope *model = op->model;
    const Onnx__FunctionProto *message = op->message;
    p2b_onnx_reader *r = model->reader;
    p2b_onnx_function *f = p2b_map_get_for(r->functions, operator_defined_by(r->ctx, message));
    r->called_nodes += count_nodes(r, f->message->node, f->message->n_node, 0);
    if (r->called_nodes > P2B_MAX_NODES)
        p2b_fail(r->ctx, P2B_INVALID, "the calls of functions are past the limit of %d nodes", P2B_MAX_NODES);
    p2b_node call = {NULL, arguments.at, arguments.count, p2b_list(r->ctx, NULL, message->n_output),
                     &(p2b_origin){.node_name = p2b_or_empty(message->name)}};
    p2b_expand_call(model, &call, f);
    return p2b_graph_argument(&call, 0);
}

static void read_functions(void *data)
{
    p2b_onnx_reader *r = data;
    p2b_context *ctx = r->ctx;
    const Onnx__ModelProto *model = r->message = p2b_unpack_model(r->tensors.wire);
    p2b_map *opsets = read_opsets(ctx, model->opset_import, model->n_opset_import);
    r->costs = model->n_functions ? p2b_map_new(ctx) : NULL;
    for (size_t i = 0; i < model->n_functions; i++) {
        const Onnx__FunctionProto *f = model->functions[i];
        p2b_onnx_function known = {f, read_opsets(ctx, f->opset_import, f->n_opset_import),
                                   protobuf_c_message_get_packed_size(&f->base)};
        if (!p2b_map_get(known.opsets, ""))
            p2b_map_put(known.opsets, "", p2b_map_get(opsets, ""));
        p2b_map_put_for(r->functions, operator_defined_by(ctx, f), p2b_duplicate(ctx, &known, 1, sizeof known));
    }
}

static void read_main_graph(void *top)
{
    p2b_onnx_reader *r = ((p2b_onnx_scope *)top)->reader;
    const Onnx__ModelProto *model = r->message;
    count_nodes(r, model->graph->node, model->graph->n_node, 0);
    r->module->graph = p2b_read_onnx_graph(top, model->graph);
    for (size_t i = 0; i < model->n_metadata_props; i++) {
        const Onnx__StringStringEntryProto *entry = model->metadata_props[i];
        if (p2b_same_text(p2b_or_empty(entry->key), P2B_METADATA_KEY))
            r->module->metadata = entry->value;
        else
            p2b_set_property(r->module, p2b_or_empty(entry->key), p2b_or_empty(entry->value));
    }
}

static void read_saved_model(void *top)
{
    p2b_onnx_reader *r = ((p2b_onnx_scope *)top)->reader;
    p2b_context *ctx = r->ctx;
    const Onnx__ModelProto *model = r->message;
    p2b_graph *graph = r->module->graph = p2b_read_onnx_graph(top, model->graph), body = *graph;
    *graph = (p2b_graph){body.inputs, body.outputs};
    p2b_add_fact(ctx, graph, P2B_MODEL_FACT, (p2b_values){0}, model);
    for (size_t i = 0; i < model->n_opset_import; i++)
        p2b_add_fact(ctx, graph, P2B_OPSET_FACT, (p2b_values){0}, model->opset_import[i]);
    P2B_EACH (p2b_node *, node, body.nodes)
        P2B_PUSH(ctx, graph->nodes, node);
    for (size_t i = 0; i < model->n_functions; i++) {
        p2b_values block = {0};
        P2B_PUSH(ctx, block, p2b_subgraph(ctx, p2b_read_saved_function(top, model->functions[i])));
        p2b_add_fact(ctx, graph, P2B_FUNCTION_FACT, block, model->functions[i]);
    }
    for (size_t i = 0; i < model->n_metadata_props; i++)
        p2b_add_fact(ctx, graph, P2B_METADATA_FACT, (p2b_values){0}, model->metadata_props[i]);
}

static void read_part(p2b_context *ctx, const p2b_file *file, void (*read)(void *), void *data)
{
    p2b_status status = p2b_guard(ctx, read, data);
    if (status != P2B_OK)
        p2b_fail(ctx, status, "%s: %s", file->path, ctx->message);
}

p2b_onnx_scope *p2b_open_onnx(p2b_context *ctx, p2b_file *file, const char *output, bool has_notes)
{
    p2b_onnx_reader *r = P2B_NEW(ctx, p2b_onnx_reader, 1);
    *r = (p2b_onnx_reader){ctx,
                           p2b_duplicate(ctx, &(p2b_module){ctx}, 1, sizeof(p2b_module)),
                           {ctx, p2b_wire_open(ctx, file, has_notes), output, p2b_map_new(ctx)},
                           p2b_map_new(ctx),
                           p2b_map_new(ctx),
                           p2b_map_new(ctx)};
    p2b_require_kind(ctx, file, P2B_ONNX_FILE);
    read_part(ctx, file, read_functions, r);
    p2b_onnx_scope top = {r, NULL, read_opsets(ctx, r->message->opset_import, r->message->n_opset_import),
                          .values = p2b_map_new(ctx)};
    return p2b_duplicate(ctx, &top, 1, sizeof top);
}

p2b_module *p2b_read_onnx_as_saved(p2b_context *ctx, p2b_file *file, bool has_notes)
{
    p2b_onnx_scope *top = p2b_open_onnx(ctx, file, NULL, has_notes);
    top->reader->module->is_as_saved = true;
    read_part(ctx, file, read_saved_model, top);
    return top->reader->module;
}

p2b_module *p2b_read_onnx(p2b_context *ctx, p2b_file *file, const char *output, bool finds_modules)
{
    p2b_onnx_scope *top = p2b_open_onnx(ctx, file, output, finds_modules);
    top->reader->finds_modules = finds_modules;
    read_part(ctx, file, read_main_graph, top);
    return top->reader->module;
}
