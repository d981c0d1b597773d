/* An ATen graph as an archive's JSON. A subgraph there reads nothing outer, so what it uses becomes operands. */
#include <string.h>

#include "bridge/base/names.h"
#include "bridge/formats/pt2/identifiers.h"
#include "bridge/formats/pt2/writer.h"
#include "bridge/ops/aten_schema.h"

/* torch.export.unflatten wants each node to lie in a module, and ours all lie in the outermost. */
#define OUTERMOST_MODULE "L__self__,,torch.nn.Module"

p2b_pt2_graph *p2b_pt2_graph_new(p2b_pt2_writer *w, p2b_pt2_graph *finished)
{
    p2b_context *ctx = w->ctx;
    p2b_pt2_graph *g = finished ? finished : P2B_NEW(ctx, p2b_pt2_graph, 1);
    p2b_json *lists[] = {&g->inputs, &g->outputs, &g->nodes, &g->tensors, &g->integers, &g->truths, &g->reals};
    for (size_t i = 0; i < P2B_COUNT(lists); i++)
        p2b_json_clear(lists[i]);
    g->ctx = ctx, g->writer = w, g->names = p2b_map_new(ctx), g->sources = p2b_map_new(ctx);
    g->taken = w->module->is_as_saved ? p2b_map_new(ctx) : w->names;
    return g;
}

const char *p2b_fresh_name(p2b_context *ctx, p2b_map *taken, const char *base)
{
    p2b_claim_name(ctx, taken, base);
    return p2b_unique_name(ctx, taken, base);
}

const char *p2b_name_for(p2b_pt2_graph *g, const p2b_value *value, const char *base)
{
    return g->writer->module->is_as_saved && value->name
               ? p2b_unique_name(g->ctx, g->taken, p2b_identifier_like(g->ctx, value->name))
               : p2b_fresh_name(g->ctx, g->taken, base);
}

/* `modules` may be NULL. */
static void put_node(p2b_pt2_graph *g, const char *target, const p2b_json *inputs, const p2b_json *outputs,
                     const char *modules, bool is_bare)
{
    p2b_json_add(g->ctx, &g->nodes, "{target:%s inputs:[%p] outputs:[%p]", target, inputs, outputs);
    p2b_json_add(g->ctx, &g->nodes, modules ? "metadata:{nn_module_stack:%s}" : "metadata:{}", modules);
    p2b_json_add(g->ctx, &g->nodes, strstr(target, ".higher_order.") ? "is_hop_single_tensor_return:%i}" : "}",
                 is_bare);
}

void p2b_write_call(p2b_pt2_graph *g, const char *target, const p2b_json *inputs, const p2b_json *outputs)
{
    put_node(g, target, inputs, outputs, OUTERMOST_MODULE, false);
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
    if (value->kind == P2B_SCALAR && !p2b_map_get_for(found->outer->names, value)) {
        if (!value->name || !found->outer->writer->module->is_as_saved) /* one with a name is the subgraph's own */
            capture_symbols(found, value->scalar);
    } else if (p2b_map_get_for(found->outer->names, value) && !p2b_map_get_for(found->seen, value)) {
        p2b_map_put_for(found->seen, value, value);
        P2B_PUSH(found->outer->ctx, found->values, value);
    }
}

static void capture_subgraphs(capture *found, const p2b_node *owner)
{
    for (size_t i = 0; i < owner->argument_count; i++) {
        const p2b_graph *graph = p2b_graph_argument(owner, i);
        if (!graph)
            continue;
        found->seen = found->seen ? found->seen : p2b_map_new(found->outer->ctx);
        P2B_EACH (p2b_node *, node, graph->nodes) {
            for (size_t j = 0; j < node->argument_count; j++)
                p2b_visit(node->arguments[j], capture_value, found);
            capture_subgraphs(found, node);
        }
        P2B_EACH (p2b_value *, output, graph->outputs)
            p2b_visit(output, capture_value, found);
    }
}

/* A tensor, a number, None or a list of such. */
static void put_definition(p2b_pt2_graph *g, p2b_json *json, p2b_value *value, const char *base)
{
    P2B_EACH (p2b_value *, item, p2b_items(&value))
        if (item)
            p2b_define_value(g, item == value ? json : NULL, item, p2b_name_for(g, item, base), false);
    if (!value || value->kind == P2B_LIST)
        p2b_put_argument(g, json, NULL, value);
}

static void put_subgraph(p2b_pt2_graph *outer, const p2b_graph *graph, p2b_values captured, const char *role)
{
    p2b_context *ctx = outer->ctx;
    p2b_pt2_graph *g = outer->inner = p2b_pt2_graph_new(outer->writer, outer->inner);
    for (size_t i = 0; i < graph->inputs.count + captured.count; i++) {
        p2b_value *input = i < graph->inputs.count ? graph->inputs.at[i] : captured.at[i - graph->inputs.count];
        put_definition(g, &g->inputs, input, "operand");
    }
    p2b_write_nodes(g, graph);
    P2B_EACH (p2b_value *, output, graph->outputs)
        p2b_put_argument(g, &g->outputs, NULL, output);
    p2b_json_add(ctx, &outer->arguments, "{as_graph:{name:%s graph:", p2b_fresh_name(ctx, g->writer->names, role));
    p2b_finish_graph(g, &outer->arguments, graph->returns_bare_value || p2b_same_text(role, "condition"));
    p2b_json_add(ctx, &outer->arguments, "}}");
}

/* Those of a higher-order operator, whose last is the list of operands, and those that are as saved. */
static void put_arguments_in_order(p2b_pt2_graph *g, const p2b_node *node)
{
    p2b_context *ctx = g->ctx;
    const p2b_schema *schema = node->op->id ? p2b_schema_of(ctx, node->op) : NULL;
    capture found = {g};
    capture_subgraphs(&found, node);
    for (size_t i = 0; i < node->argument_count; i++) {
        bool has_name = p2b_is_kind(node->arguments[i], P2B_KEYWORD);
        p2b_value *value = has_name ? node->arguments[i]->items[0] : node->arguments[i];
        if (i + 1 == node->argument_count && (schema || (found.values.count && p2b_is_kind(value, P2B_LIST)))) {
            p2b_values operands = schema ? (p2b_values){0} : p2b_items(&value);
            value = p2b_list(ctx, NULL, operands.count + found.values.count);
            for (size_t j = 0; j < value->count; j++)
                value->items[j] = j < operands.count ? operands.at[j] : found.values.at[j - operands.count];
        } else if (i + 1 == node->argument_count && found.values.count) {
            p2b_fail(ctx, P2B_INVALID, "a block of %s reads outer values, but it has no list of operands",
                     node->op->name);
        }
        bool is_condition = !i && p2b_same_text(node->op->name, "higher_order.while_loop");
        p2b_json_add(ctx, &g->arguments, "{name:%s arg:", has_name ? node->arguments[i]->name : "");
        if (p2b_is_kind(value, P2B_GRAPH))
            put_subgraph(g, value->graph, found.values,
                         schema         ? schema->at[i].name
                         : is_condition ? "condition"
                                        : "subgraph");
        else
            p2b_put_argument(g, &g->arguments, schema ? schema->at[i].type : NULL, value);
        p2b_json_add(ctx, &g->arguments, "}");
    }
}

static void put_bound_arguments(p2b_pt2_graph *g, const p2b_node *node)
{
    p2b_context *ctx = g->ctx;
    const p2b_schema *schema = p2b_schema_of(ctx, node->op);
    bool is_factory = p2b_is_kind(node->result, P2B_TENSOR);
    for (size_t i = 0; i < node->argument_count; i++) {
        is_factory &= !schema->at[i].is_tensor;
        if (p2b_goes_unsaid(&schema->at[i], node->arguments[i]))
            continue;
        p2b_json_add(ctx, &g->arguments, "{name:%s arg:", schema->at[i].name);
        if (node->op->id == ATEN__assert_scalar && !i)
            p2b_json_add(ctx, &g->arguments, "%p", p2b_asserted_argument(g, node->arguments[i]->scalar));
        else
            p2b_put_argument(g, &g->arguments, schema->at[i].type, node->arguments[i]);
        p2b_json_add(ctx, &g->arguments, "}");
    }
    if (is_factory) /* move_to_device_pass moves only a call that names its device */
        p2b_json_add(ctx, &g->arguments, "{name:'device' arg:{as_device:{type:'cpu'}}}");
}

static void write_bound_node(p2b_pt2_graph *g, p2b_node *node)
{
    p2b_context *ctx = g->ctx;
    const char *name = node->overload ? node->overload : p2b_first_overload(ctx, node->op);
    const char *higher_order = p2b_after(name, "higher_order.");
    (higher_order ? put_arguments_in_order : put_bound_arguments)(g, node);
    const char *base = higher_order ? higher_order : p2b_substring(ctx, name, strcspn(name, "."));
    bool is_several = p2b_is_kind(node->result, P2B_LIST);
    base += strspn(base, "_");
    base =
        is_several ? p2b_format(ctx, "%s_result", base) : base; /* PyTorch names the node itself after its operator */
    p2b_values results = is_several && node->op->view ? (p2b_values){&node->result, 1} : p2b_items(&node->result);
    P2B_EACH (p2b_value *, result, results)
        put_definition(g, &g->results, result, base);
    p2b_write_call(
        g, p2b_format(ctx, "torch.ops.%s%s%s", higher_order ? "" : "aten.", name, strchr(name, '.') ? "" : ".default"),
        &g->arguments, &g->results);
    P2B_EACH (p2b_value *, result, p2b_items(&node->result))
        p2b_assert_new_sizes(g, result);
}

static void write_saved_node(p2b_pt2_graph *g, p2b_node *node)
{
    const char *name = node->op->name, *path = node->origin->module_path;
    put_arguments_in_order(g, node);
    P2B_EACH (p2b_value *, result, p2b_items(&node->result))
        put_definition(g, &g->results, result, "result");
    put_node(g, p2b_is_python_function(name) ? name : p2b_format(g->ctx, "torch.ops.%s", name), &g->arguments,
             &g->results,
             path && !strpbrk(path, ",;")
                 ? p2b_format(g->ctx, OUTERMOST_MODULE ";L__self__%s,%s,torch.nn.Module", path, path)
                 : NULL,
             node->result->kind != P2B_LIST);
}

void p2b_write_nodes(p2b_pt2_graph *g, const p2b_graph *graph)
{
    P2B_EACH (p2b_node *, node, graph->nodes) {
        p2b_json_clear(&g->arguments);
        p2b_json_clear(&g->results);
        (node->op->id ? write_bound_node : write_saved_node)(g, node);
    }
}

void p2b_finish_graph(p2b_pt2_graph *g, p2b_json *json, bool returns_bare_value)
{
    p2b_json_add(g->ctx, json,
                 "{inputs:[%p] outputs:[%p] nodes:[%p] tensor_values:{%p} sym_int_values:{%p} sym_bool_values:{%p} "
                 "sym_float_values:{%p} is_single_tensor_return:%i}",
                 &g->inputs, &g->outputs, &g->nodes, &g->tensors, &g->integers, &g->truths, &g->reals,
                 returns_bare_value);
}
