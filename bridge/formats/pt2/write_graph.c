/* An ATen graph as an archive's JSON. A subgraph there reads nothing outer, so what it uses becomes operands. */
#include <string.h>

#include "bridge/base/names.h"
#include "bridge/formats/pt2/writer.h"
#include "bridge/ops/aten_schema.h"

p2b_pt2_graph *p2b_pt2_graph_new(p2b_pt2_writer *w)
{
    return p2b_duplicate(w->ctx, &(p2b_pt2_graph){w, p2b_map_new(w->ctx), p2b_map_new(w->ctx)}, 1,
                         sizeof(p2b_pt2_graph));
}

/* Always with a number, so that it is neither a keyword nor a built-in. */
const char *p2b_fresh_value_name(p2b_pt2_writer *w, const char *base)
{
    p2b_claim_name(w->ctx, w->names, base);
    return p2b_unique_name(w->ctx, w->names, base);
}

static const char *text_of(const p2b_buffer *buffer)
{
    return buffer->count ? buffer->at : "";
}

/* torch.export.unflatten wants each node to lie in a module, and here all lie in the outermost. */
#define NODE_METADATA "{\"nn_module_stack\":\"L__self__,,torch.nn.Module\"}"

void p2b_write_node(p2b_pt2_graph *g, const char *target, p2b_rope inputs, const char *outputs)
{
    P2B_ROPE_ITEM(g->writer->ctx, &g->nodes, "{\"target\":\"", target, "\",\"inputs\":[");
    p2b_rope_splice(&g->nodes, inputs);
    P2B_ROPE_ADD(g->writer->ctx, &g->nodes, "],\"outputs\":[", outputs, "],\"metadata\":" NODE_METADATA,
                 strstr(target, ".higher_order.") ? ",\"is_hop_single_tensor_return\":false}" : "}");
}

void p2b_add_named_input(p2b_pt2_graph *g, p2b_rope *inputs, const char *name, const char *argument)
{
    P2B_ROPE_ITEM(g->writer->ctx, inputs, "{\"name\":\"", name, "\",\"arg\":", argument, "}");
}

static const char *name_of(p2b_pt2_graph *g, const p2b_value *tensor)
{
    const char *name = p2b_map_get_for(g->names, tensor);
    if (!name)
        p2b_fail(g->writer->ctx, P2B_INVALID, "a value is used where it is not defined");
    return name;
}

const char *p2b_plain_argument(p2b_pt2_graph *g, p2b_value *value)
{
    p2b_context *ctx = g->writer->ctx;
    if (!value)
        return "{\"as_none\":true}";
    if (value->kind == P2B_SCALAR)
        return p2b_number_argument(g, value->scalar);
    if (value->kind == P2B_TEXT)
        return p2b_format(ctx, "{\"as_string\":%s}", p2b_json_quote(ctx, value->text));
    return p2b_tensor_reference(ctx, name_of(g, value));
}

static const char *tensor_list(p2b_pt2_graph *g, p2b_values items, bool is_optional)
{
    p2b_context *ctx = g->writer->ctx;
    p2b_buffer text = {0};
    p2b_append(ctx, &text, "{\"as_%stensors\":[", is_optional ? "optional_" : "");
    P2B_EACH (p2b_value *, item, items) {
        if (is_optional) {
            P2B_JSON_ITEM(ctx, &text, "%s", p2b_plain_argument(g, item));
            continue;
        }
        /* The operands of a higher-order operator are such a list even where some are numbers. */
        if (item->kind == P2B_SCALAR)
            p2b_number_argument(g, item->scalar);
        P2B_JSON_ITEM(ctx, &text, "{\"name\":\"%s\"}",
                      name_of(g, item->kind == P2B_SCALAR ? (const void *)item->scalar : item));
    }
    p2b_append(ctx, &text, "]}");
    return text.at;
}

static const char *number_list(p2b_pt2_graph *g, p2b_values items, bool are_real)
{
    p2b_context *ctx = g->writer->ctx;
    p2b_buffer text = {0};
    bool is_static = true;
    P2B_EACH (p2b_value *, item, items)
        is_static &= p2b_is_static(item->scalar);
    p2b_append(ctx, &text, "{\"as_%s%ss\":[", is_static ? "" : "sym_", are_real ? "float" : "int");
    P2B_EACH (p2b_value *, item, items)
        if (!is_static)
            P2B_JSON_ITEM(ctx, &text, "%s", p2b_number_item(g, item->scalar));
        else if (are_real)
            P2B_JSON_ITEM(ctx, &text, "%s", p2b_json_number(ctx, item->scalar->number.real));
        else
            P2B_JSON_ITEM(ctx, &text, "%lld", (long long)item->scalar->number.integer);
    p2b_append(ctx, &text, "]}");
    return text.at;
}

/* Rules pass numbers loosely, so the parameter's type decides the variant. */
static const char *typed_argument(p2b_pt2_graph *g, const p2b_parameter *parameter, p2b_value *value)
{
    const char *type = parameter->type;
    if (value && parameter->is_list)
        return parameter->is_tensor ? tensor_list(g, p2b_items(&value), p2b_after(type, "Tensor?") != NULL)
                                    : number_list(g, p2b_items(&value), p2b_after(type, "float") != NULL);
    if (!p2b_is_kind(value, P2B_SCALAR))
        return p2b_plain_argument(g, value);
    p2b_sym *number = value->scalar;
    if (p2b_after(type, "ScalarType"))
        return p2b_format(number->ctx, "{\"as_scalar_type\":%d}", p2b_dtypes[number->number.integer].archive_number);
    return p2b_number_argument(g, p2b_after(type, "bool")    ? p2b_sym_not(p2b_sym_not(number))
                                  : p2b_after(type, "float") ? p2b_sym_to_real(number)
                                                             : number);
}

typedef struct {
    p2b_pt2_graph *outer;
    p2b_map *seen;
    p2b_values values;
} capture;

static void capture_symbols(capture *found, p2b_sym *number)
{
    if (number->name && p2b_can_compute(found->outer, number) && !p2b_map_get_for(found->seen, number)) {
        p2b_map_put_for(found->seen, number, number);
        P2B_PUSH(number->ctx, found->values, p2b_scalar(number->ctx, number));
    }
    for (size_t i = 0; i < number->count; i++)
        capture_symbols(found, number->operands[i]);
}

static void capture_value(void *data, p2b_value *value)
{
    capture *found = data;
    if (value->kind == P2B_SCALAR) {
        capture_symbols(found, value->scalar);
    } else if (p2b_map_get_for(found->outer->names, value) && !p2b_map_get_for(found->seen, value)) {
        p2b_map_put_for(found->seen, value, value);
        P2B_PUSH(found->outer->writer->ctx, found->values, value);
    }
}

static void capture_subgraphs(capture *found, const p2b_node *owner)
{
    for (size_t i = 0; i < owner->argument_count; i++) {
        const p2b_graph *graph = p2b_graph_argument(owner, i);
        if (!graph)
            continue;
        P2B_EACH (p2b_node *, node, graph->nodes) {
            for (size_t j = 0; j < node->argument_count; j++)
                p2b_visit(node->arguments[j], capture_value, found);
            capture_subgraphs(found, node);
        }
        P2B_EACH (p2b_value *, output, graph->outputs)
            p2b_visit(output, capture_value, found);
    }
}

static void add_subgraph(p2b_pt2_writer *w, p2b_rope *inputs, const p2b_graph *graph, p2b_values captured,
                         const char *role)
{
    p2b_context *ctx = w->ctx;
    p2b_pt2_graph *g = p2b_pt2_graph_new(w);
    p2b_rope outputs = {0};
    for (size_t i = 0; i < graph->inputs.count + captured.count; i++) {
        p2b_value *input = i < graph->inputs.count ? graph->inputs.at[i] : captured.at[i - graph->inputs.count];
        P2B_ROPE_ITEM(ctx, &g->inputs, p2b_define_value(g, input, p2b_fresh_value_name(w, "operand"), false));
    }
    p2b_write_nodes(g, graph);
    P2B_EACH (p2b_value *, output, graph->outputs)
        P2B_ROPE_ITEM(ctx, &outputs, p2b_plain_argument(g, output));
    P2B_ROPE_ITEM(ctx, inputs, "{\"name\":\"\",\"arg\":{\"as_graph\":{\"name\":\"", p2b_fresh_value_name(w, role),
                  "\",\"graph\":");
    p2b_finish_graph(g, inputs, outputs, p2b_same_text(role, "condition"));
    P2B_ROPE_ADD(ctx, inputs, "}}}");
}

/* Its arguments count by position, and the last is the list of operands. */
static void write_higher_order_arguments(p2b_pt2_graph *g, const p2b_node *node, p2b_rope *inputs)
{
    p2b_context *ctx = g->writer->ctx;
    const p2b_schema *schema = p2b_schema_of(ctx, node->op);
    capture found = {g, p2b_map_new(ctx)};
    capture_subgraphs(&found, node);
    for (size_t i = 0; i < node->argument_count; i++) {
        const p2b_graph *graph = p2b_graph_argument(node, i);
        if (graph)
            add_subgraph(g->writer, inputs, graph, found.values, schema->at[i].name);
        else if (i + 1 == node->argument_count)
            p2b_add_named_input(g, inputs, "", tensor_list(g, found.values, false));
        else
            p2b_add_named_input(g, inputs, "", typed_argument(g, &schema->at[i], node->arguments[i]));
    }
}

static bool is_factory(const p2b_node *node, const p2b_schema *schema)
{
    for (size_t i = 0; i < schema->count; i++)
        if (schema->at[i].is_tensor)
            return false;
    return p2b_is_kind(node->result, P2B_TENSOR);
}

static void write_named_arguments(p2b_pt2_graph *g, const p2b_node *node, p2b_rope *inputs)
{
    p2b_context *ctx = g->writer->ctx;
    const p2b_schema *schema = p2b_schema_of(ctx, node->op);
    for (size_t i = 0; i < node->argument_count; i++) {
        const p2b_parameter *parameter = &schema->at[i];
        p2b_value *value = node->arguments[i], *fallback = parameter->fallback;
        bool is_default = value == fallback || (p2b_is_kind(value, P2B_SCALAR) && p2b_is_kind(fallback, P2B_SCALAR) &&
                                                value->scalar == fallback->scalar);
        /* A rule passes None for a parameter of the row that the overload it spells does not have. */
        bool is_foreign = !value && !strchr(parameter->type, '?');
        if (!is_foreign && (!parameter->has_default || !is_default))
            p2b_add_named_input(g, inputs, parameter->name,
                                node->op->id == ATEN__assert_scalar && !i ? p2b_asserted_argument(g, value->scalar)
                                                                          : typed_argument(g, parameter, value));
    }
    if (is_factory(node, schema)) /* move_to_device_pass moves only a call that names its device */
        p2b_add_named_input(g, inputs, "device", "{\"as_device\":{\"type\":\"cpu\"}}");
}

static const char *define_results(p2b_pt2_graph *g, p2b_node *node, const char *base)
{
    p2b_context *ctx = g->writer->ctx;
    p2b_buffer outputs = {0};
    p2b_values results = p2b_items(&node->result);
    bool is_several = p2b_is_kind(node->result, P2B_LIST), is_tensor_list = is_several && node->op->view;
    base =
        is_several ? p2b_format(ctx, "%s_result", base) : base; /* PyTorch names the node itself after its operator */
    P2B_EACH (p2b_value *, result, results) {
        const char *name = p2b_fresh_value_name(g->writer, base), *argument = p2b_define_value(g, result, name, false);
        P2B_JSON_ITEM(ctx, &outputs, is_tensor_list ? "{\"name\":\"%s\"}" : "%s", is_tensor_list ? name : argument);
    }
    return is_tensor_list ? p2b_format(ctx, "{\"as_tensors\":[%s]}", text_of(&outputs)) : text_of(&outputs);
}

static void write_aten_node(p2b_pt2_graph *g, p2b_node *node)
{
    p2b_context *ctx = g->writer->ctx;
    const char *name = node->overload ? node->overload : p2b_first_overload(ctx, node->op);
    const char *higher_order = p2b_after(name, "higher_order.");
    p2b_rope inputs = {0};
    (higher_order ? write_higher_order_arguments : write_named_arguments)(g, node, &inputs);
    const char *base = higher_order ? higher_order : p2b_substring(ctx, name, strcspn(name, "."));
    p2b_write_node(
        g, p2b_format(ctx, "torch.ops.%s%s%s", higher_order ? "" : "aten.", name, strchr(name, '.') ? "" : ".default"),
        inputs, define_results(g, node, base + strspn(base, "_")));
    P2B_EACH (p2b_value *, result, p2b_items(&node->result))
        p2b_assert_new_sizes(g, result);
}

void p2b_write_nodes(p2b_pt2_graph *g, const p2b_graph *graph)
{
    P2B_EACH (p2b_node *, node, graph->nodes)
        write_aten_node(g, node);
}

void p2b_finish_graph(p2b_pt2_graph *g, p2b_rope *text, p2b_rope outputs, bool returns_bare_value)
{
    const struct {
        const char *opening;
        p2b_rope items;
    } members[] = {
        {"{\"inputs\":[", g->inputs},
        {"],\"outputs\":[", outputs},
        {"],\"nodes\":[", g->nodes},
        {"],\"tensor_values\":{", g->tensors},
        {"},\"sym_int_values\":{", g->integers},
        {"},\"sym_bool_values\":{", g->truths},
        {"},\"sym_float_values\":{", g->reals},
    };
    for (size_t i = 0; i < P2B_COUNT(members); i++) {
        P2B_ROPE_ADD(g->writer->ctx, text, members[i].opening);
        p2b_rope_splice(text, members[i].items);
    }
    P2B_ROPE_ADD(g->writer->ctx, text, "},\"is_single_tensor_return\":", p2b_json_boolean(returns_bare_value), "}");
}

p2b_rope p2b_finish_program(p2b_pt2_graph *g, p2b_program_parts parts)
{
    p2b_context *ctx = g->writer->ctx;
    p2b_rope text = {0};
    P2B_ROPE_ADD(ctx, &text, "{\"schema_version\":{\"major\":8,\"minor\":14},\"opset_version\":{\"aten\":10},",
                 parts.facts, ",\"range_constraints\":{");
    p2b_rope_splice(&text, parts.ranges);
    P2B_ROPE_ADD(ctx, &text, "},\"graph_module\":{\"signature\":{\"input_specs\":[");
    p2b_rope_splice(&text, parts.input_specs);
    P2B_ROPE_ADD(ctx, &text, "],\"output_specs\":[");
    p2b_rope_splice(&text, parts.output_specs);
    P2B_ROPE_ADD(ctx, &text, "]},\"module_call_graph\":[{\"fqn\":\"\",\"signature\":", parts.call, "}],\"graph\":");
    p2b_finish_graph(g, &text, parts.outputs, false);
    P2B_ROPE_ADD(ctx, &text, "}}");
    return text;
}
