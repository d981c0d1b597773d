/* The values and nodes of an ONNX graph: their scopes, their order, and the calls of functions. */
#include "bridge/base/limits.h"
#include "bridge/base/report.h"
#include "bridge/formats/onnx/read.h"
#include "bridge/formats/onnx/reader.h"
#include "bridge/ops/op.h"

typedef P2B_VECTOR(p2b_node *) node_list;

/* Such a graph need not be sound: its names may repeat, or stand for nothing. */
static bool is_as_saved(const p2b_onnx_scope *scope)
{
    return scope->reader->module->is_as_saved;
}

static int64_t opset_of(const p2b_onnx_scope *scope, const p2b_op *op)
{
    const int64_t *version = p2b_map_get(scope->opsets, op->domain);
    if (!version && !*op->domain)
        p2b_fail(scope->reader->ctx, P2B_INVALID, "it does not say which opset it uses");
    return version ? *version : 1;
}

static p2b_value *define(p2b_onnx_scope *scope, const char *name, p2b_value *value)
{
    if (!is_as_saved(scope) && (!*name || p2b_map_get(scope->values, name)))
        p2b_fail(scope->reader->ctx, P2B_INVALID, *name ? "the value `%s` is defined twice" : "a value has no name%s",
                 name);
    p2b_map_put(scope->values, name, p2b_list(scope->reader->ctx, &value, 1)); /* a function's input may be None */
    return value;
}

static p2b_value *define_untyped(p2b_onnx_scope *scope, const char *name)
{
    p2b_value *value = p2b_typed(scope->reader->ctx, P2B_NO_DTYPE, (p2b_sizes){0});
    value->name = name;
    return define(scope, name, value);
}

/* Notes that the node being read in the value's own graph must come after the value's producer. */
static p2b_value *find(p2b_onnx_scope *scope, const char *name)
{
    p2b_onnx_reader *r = scope->reader;
    for (p2b_onnx_scope *s = scope; s && *name; s = s->is_function ? NULL : s->outer) {
        const p2b_value *found = p2b_map_get(s->values, name);
        if (!found)
            continue;
        p2b_value *value = found->items[0];
        if (!is_as_saved(scope) && s->node && value && value->producer && value->producer->graph == s->graph) {
            node_list *awaited = p2b_map_get_for(r->awaited, s->node);
            P2B_PUSH(r->ctx, *awaited, value->producer);
        }
        return value;
    }
    if (*name && !is_as_saved(scope))
        p2b_fail(r->ctx, P2B_INVALID, "the value `%s` is used, but nothing makes it", name);
    return *name ? define_untyped(scope, name) : NULL;
}

static void add_weight(p2b_onnx_reader *r, p2b_value *value, p2b_weight_kind kind)
{
    if (!value->tensor || p2b_map_get_for(r->constants, value))
        return;
    p2b_map_put_for(r->constants, value, value);
    p2b_weight weight = {value->name, kind, kind == P2B_PARAMETER, value};
    P2B_PUSH(r->ctx, r->module->weights, p2b_duplicate(r->ctx, &weight, 1, sizeof weight));
}

static bool define_constant(p2b_onnx_scope *scope, const Onnx__NodeProto *message)
{
    p2b_onnx_reader *r = scope->reader;
    if (is_as_saved(scope) || *p2b_onnx_domain(message->domain) ||
        !p2b_same_text(p2b_or_empty(message->op_type), "Constant"))
        return false;
    p2b_value *attribute = NULL;
    for (size_t i = 0; message->n_output == 1 && !attribute && i < message->n_attribute; i++)
        if (!message->attribute[i]->g)
            attribute = p2b_read_onnx_attribute(scope, message->attribute[i], message->output[0]);
    if (!attribute || attribute->kind == P2B_GRAPH)
        p2b_fail(r->ctx, P2B_INVALID, "the Constant node `%s` needs one value and one output",
                 p2b_or_empty(message->name));
    const char *name = message->output[0];
    add_weight(r, define(scope, name, p2b_onnx_constant(r, attribute, name)), P2B_TENSOR_CONSTANT);
    return true;
}

static p2b_node *define_node(p2b_onnx_scope *scope, const Onnx__NodeProto *message)
{
    p2b_context *ctx = scope->reader->ctx;
    p2b_node *node = P2B_NEW(ctx, p2b_node, 1);
    const char *name = p2b_or_empty(message->name);
    if (is_as_saved(scope) && *p2b_or_empty(message->overload))
        p2b_fail(ctx, P2B_UNSUPPORTED, "the text form has no overloaded functions");
    const p2b_op *op = is_as_saved(scope)
                           ? p2b_onnx_op(ctx, p2b_or_empty(message->domain), p2b_or_empty(message->op_type), "")
                           : p2b_operator_of(ctx, message);
    name = *name || !message->n_output || is_as_saved(scope) ? name : message->output[0];
    p2b_origin origin = {op->name, name, scope->reader->finds_modules ? p2b_module_of_node(ctx, message) : NULL};
    *node = (p2b_node){op, .origin = p2b_duplicate(ctx, &origin, 1, sizeof origin), .graph = scope->graph,
                       .is_from_file = true, .opset = is_as_saved(scope) ? 0 : opset_of(scope, op)};
    p2b_value *results = p2b_list(ctx, NULL, message->n_output);
    for (size_t i = 0; i < message->n_output; i++)
        results->items[i] = *message->output[i] ? define_untyped(scope, message->output[i]) : NULL;
    p2b_set_result(node, results);
    p2b_map_put_for(scope->reader->awaited, node, P2B_NEW(ctx, node_list, 1));
    return node;
}

static void read_nodes(p2b_onnx_scope *scope, Onnx__NodeProto *const *messages, size_t count);

static p2b_onnx_scope *enter(p2b_onnx_scope *outer)
{
    p2b_context *ctx = outer->reader->ctx;
    p2b_onnx_scope *scope = p2b_duplicate(ctx, outer, 1, sizeof *outer);
    scope->outer = outer;
    scope->is_function = false;
    scope->values = p2b_map_new(ctx);
    scope->graph = P2B_NEW(ctx, p2b_graph, 1);
    scope->node = NULL;
    if (++scope->call_depth > P2B_MAX_CALL_DEPTH)
        p2b_fail(ctx, P2B_INVALID, "its functions and graphs are nested past the limit of %d levels",
                 P2B_MAX_CALL_DEPTH);
    return scope;
}

void p2b_expand_call(p2b_onnx_scope *outer, p2b_node *node, const p2b_onnx_function *f)
{
    p2b_context *ctx = outer->reader->ctx;
    const Onnx__FunctionProto *message = f->message;
    size_t inputs = p2b_input_count(node);
    p2b_onnx_scope *scope = enter(outer);
    if (inputs > message->n_input || node->result->count > message->n_output)
        p2b_fail(ctx, P2B_INVALID, "the node `%s` has more inputs or outputs than its function",
                 node->origin->node_name);
    p2b_note_expansion(outer->reader, f->bytes);
    scope->is_function = true;
    scope->opsets = f->opsets;
    scope->given = p2b_map_new(ctx);
    for (size_t i = 0; i < message->n_attribute_proto; i++) {
        const char *name = p2b_or_empty(message->attribute_proto[i]->name);
        if (!message->attribute_proto[i]->g)
            p2b_map_put(scope->given, name, p2b_read_onnx_attribute(scope, message->attribute_proto[i], name));
    }
    for (size_t i = inputs; i < node->argument_count; i++)
        p2b_map_put(scope->given, node->arguments[i]->name, node->arguments[i]->items[0]);
    for (size_t i = 0; i < message->n_input; i++)
        define(scope, message->input[i], i < inputs ? node->arguments[i] : NULL);
    read_nodes(scope, message->node, message->n_node);
    for (size_t i = 0; i < node->result->count; i++)
        P2B_PUSH(ctx, scope->graph->outputs, find(scope, message->output[i]));
    node->op = &p2b_function_call;
    node->arguments =
        p2b_list(ctx, (p2b_value *[]){p2b_keyword(ctx, "body", p2b_subgraph(ctx, scope->graph))}, 1)->items;
    node->argument_count = 1;
}

static void read_arguments(p2b_onnx_scope *scope, p2b_node *node, const Onnx__NodeProto *message)
{
    p2b_context *ctx = scope->reader->ctx;
    scope->node = node;
    node->arguments = P2B_NEW(ctx, p2b_value *, message->n_input + message->n_attribute);
    for (size_t i = 0; i < message->n_input; i++)
        node->arguments[node->argument_count++] = find(scope, message->input[i]);
    for (size_t i = 0; i < message->n_attribute; i++) {
        p2b_value *value = p2b_read_onnx_attribute(scope, message->attribute[i], node->origin->node_name);
        if (value)
            node->arguments[node->argument_count++] =
                p2b_keyword(ctx, p2b_or_empty(message->attribute[i]->name), value);
    }
    if (p2b_called_function(scope->reader, message))
        p2b_expand_call(scope, node, p2b_called_function(scope->reader, message));
    scope->node = NULL;
}

/* Appends `last` after all that it awaits. A chain can be as long as the graph, so this keeps its own stack. */
static void place_sorted(p2b_onnx_scope *scope, p2b_node *last, node_list *stack, p2b_map *entered)
{
    p2b_onnx_reader *r = scope->reader;
    for (P2B_PUSH(r->ctx, *stack, last); stack->count;) {
        p2b_node *node = stack->at[stack->count - 1];
        node_list *awaited = p2b_map_get_for(r->awaited, node);
        while (awaited->count && awaited->at[awaited->count - 1]->is_placed)
            awaited->count--;
        if (awaited->count) {
            p2b_node *next = awaited->at[awaited->count - 1];
            if (p2b_map_get_for(entered, next))
                p2b_fail(r->ctx, P2B_INVALID, "the node `%s` depends on its own result", next->origin->node_name);
            p2b_map_put_for(entered, next, next);
            P2B_PUSH(r->ctx, *stack, next);
            continue;
        }
        if (!node->is_placed)
            P2B_PUSH(r->ctx, scope->graph->nodes, node);
        node->is_placed = true;
        stack->count--;
    }
}

static void read_nodes(p2b_onnx_scope *scope, Onnx__NodeProto *const *messages, size_t count)
{
    p2b_context *ctx = scope->reader->ctx;
    p2b_node **nodes = P2B_NEW(ctx, p2b_node *, count);
    for (size_t i = 0; i < count; i++)
        nodes[i] = define_constant(scope, messages[i]) ? NULL : define_node(scope, messages[i]);
    for (size_t i = 0; i < count; i++)
        if (nodes[i])
            read_arguments(scope, nodes[i], messages[i]);
    node_list stack = {0};
    p2b_map *entered = p2b_map_new(ctx);
    for (size_t i = 0; i < count; i++) {
        if (nodes[i])
            place_sorted(scope, nodes[i], &stack, entered);
        for (size_t j = 0; is_as_saved(scope) && j < messages[i]->n_metadata_props; j++)
            p2b_add_fact(ctx, scope->graph, P2B_NOTE_FACT, (p2b_values){0}, messages[i]->metadata_props[j]);
    }
}

static void read_declarations(p2b_onnx_scope *scope, Onnx__ValueInfoProto *const *messages, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const p2b_value *found = p2b_map_get(scope->values, p2b_or_empty(messages[i]->name));
        if (found && (found->items[0]->producer || scope->is_function))
            p2b_read_onnx_type(scope->reader, messages[i]->type, found->items[0]);
    }
}

static void read_input(p2b_onnx_scope *scope, const Onnx__ValueInfoProto *message)
{
    p2b_context *ctx = scope->reader->ctx;
    const p2b_value *found = p2b_map_get(scope->values, p2b_or_empty(message->name));
    bool is_initializer = found && (found->items[0]->tensor || !found->items[0]->name); /* perhaps a refused one */
    if (is_initializer && !is_as_saved(scope))
        return;
    p2b_value *input = define_untyped(scope, p2b_or_empty(message->name));
    const Onnx__TypeProto *type = message->type;
    p2b_read_onnx_type(scope->reader, type, input);
    P2B_PUSH(ctx, scope->graph->inputs, input);
    if (input->dtype || scope->graph_depth > 1 || is_as_saved(scope))
        return;
    bool is_tensor = type && type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    if (!type || !type->value_case || (is_tensor && type->tensor_type->elem_type <= 0))
        p2b_fail(ctx, P2B_INVALID, "the input `%s` has no type", input->name);
    p2b_note_refusal(ctx, "an input",
                     is_tensor ? p2b_format(ctx, "an archive cannot hold %s tensors",
                                            p2b_onnx_type_name(ctx, type->tensor_type->elem_type))
                               : "it is a sequence, a map, an optional or sparse, and only tensors are supported",
                     p2b_format(ctx, "named %s", input->name));
}

static void add_initializer(p2b_onnx_scope *scope, const char *name, p2b_value *value)
{
    p2b_onnx_reader *r = scope->reader;
    define(scope, name, value);
    if (is_as_saved(scope))
        p2b_add_initializer(r->ctx, scope->graph, value);
    else
        add_weight(r, value, p2b_dtypes[value->dtype].category >= P2B_REAL ? P2B_PARAMETER : P2B_BUFFER);
}

p2b_graph *p2b_read_saved_function(p2b_onnx_scope *model, const Onnx__FunctionProto *message)
{
    p2b_context *ctx = model->reader->ctx;
    p2b_onnx_scope *scope = enter(model);
    p2b_values defaults = {0};
    scope->is_function = true;
    for (size_t i = 0; i < message->n_opset_import; i++)
        p2b_add_fact(ctx, scope->graph, P2B_OPSET_FACT, (p2b_values){0}, message->opset_import[i]);
    for (size_t i = 0; i < message->n_attribute_proto; i++) {
        const char *name = p2b_or_empty(message->attribute_proto[i]->name);
        P2B_PUSH(ctx, defaults,
                 p2b_keyword(ctx, name, p2b_read_onnx_attribute(scope, message->attribute_proto[i], name)));
    }
    if (defaults.count)
        p2b_add_fact(ctx, scope->graph, P2B_DEFAULTS_FACT, defaults, NULL);
    for (size_t i = 0; i < message->n_input; i++)
        P2B_PUSH(ctx, scope->graph->inputs, define_untyped(scope, message->input[i]));
    read_nodes(scope, message->node, message->n_node);
    read_declarations(scope, message->value_info, message->n_value_info);
    for (size_t i = 0; i < message->n_output; i++)
        P2B_PUSH(ctx, scope->graph->outputs, find(scope, message->output[i]));
    return scope->graph;
}

p2b_graph *p2b_read_onnx_graph(p2b_onnx_scope *outer, const Onnx__GraphProto *message)
{
    p2b_onnx_reader *r = outer->reader;
    p2b_onnx_scope *scope = enter(outer);
    if (++scope->graph_depth > P2B_MAX_GRAPH_DEPTH && !is_as_saved(scope))
        p2b_fail(r->ctx, P2B_INVALID, "its graphs are nested past the limit of %d levels", P2B_MAX_GRAPH_DEPTH);
    if (message->n_sparse_initializer && is_as_saved(scope))
        p2b_fail(r->ctx, P2B_UNSUPPORTED, "the text form has no sparse initializers");
    if (is_as_saved(scope))
        p2b_add_fact(r->ctx, scope->graph, P2B_GRAPH_FACT, (p2b_values){0}, message);
    for (size_t i = 0; i < message->n_initializer; i++) {
        const char *name = p2b_or_empty(message->initializer[i]->name);
        add_initializer(scope, name, p2b_read_onnx_weight(r, message->initializer[i], name));
    }
    for (size_t i = 0; i < message->n_sparse_initializer; i++) {
        const Onnx__SparseTensorProto *sparse = message->sparse_initializer[i];
        const char *name = sparse->values ? p2b_or_empty(sparse->values->name) : "";
        add_initializer(scope, name, p2b_read_sparse(r, sparse, name));
    }
    for (size_t i = 0; i < message->n_input; i++)
        read_input(scope, message->input[i]);
    read_nodes(scope, message->node, message->n_node);
    read_declarations(scope, message->value_info, message->n_value_info);
    read_declarations(scope, message->output, message->n_output);
    for (size_t i = 0; i < message->n_output; i++) {
        p2b_value *output = find(scope, p2b_or_empty(message->output[i]->name));
        if (!output && !is_as_saved(scope))
            p2b_fail(r->ctx, P2B_INVALID, "an output has no name or no value");
        P2B_PUSH(r->ctx, scope->graph->outputs, output);
    }
    return scope->graph;
}
