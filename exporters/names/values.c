/* Names are claimed in order of right: state, the user's choices, inputs, constants, outputs, and then the rest. */
#include "bridge/base/names.h"
#include "bridge/ops/op.h"
#include "bridge/passes/passes.h"
#include "exporters/names/names.h"

typedef struct {
    p2b_context *ctx;
    p2b_builder *builder;
    p2b_map *taken, *named;
} naming;

static void give(naming *p, p2b_value *value, const char *name)
{
    value->name = name;
    p2b_map_put_for(p->named, value, name);
}

static void give_unique(naming *p, p2b_value *value, const char *base)
{
    if (!p2b_map_get_for(p->named, value))
        give(p, value, p2b_unique_name(p->ctx, p->taken, *base ? base : "value"));
}

/* The name that it had in the ONNX model that the archive was imported from, if there was one. */
static const char *restored(const p2b_map *originals, const char *name)
{
    const char *original = originals ? p2b_map_get(originals, name) : NULL;
    return original ? original : name;
}

/* A list that ends in `...` names only the first few. */
static bool is_open(p2b_strings names)
{
    return names.count && p2b_same_text(names.at[names.count - 1], "...");
}

static p2b_strings without_dots(p2b_strings names)
{
    return (p2b_strings){names.at, names.count - is_open(names)};
}

static void claim_chosen(naming *p, p2b_strings names, const char *flag)
{
    P2B_EACH (const char *, name, names)
        if (!p2b_claim_name(p->ctx, p->taken, name))
            p2b_fail(p->ctx, P2B_USAGE, "%s: `%s` already names an input, an output or a weight", flag, name);
}

static void name_inputs(naming *p, const p2b_module *module, p2b_strings given)
{
    p2b_strings chosen = without_dots(given);
    p2b_buffer own_names = {0};
    size_t count = 0;
    P2B_EACH (p2b_value *, input, module->graph->inputs) {
        if (!p2b_is_fed(input))
            continue;
        p2b_append(p->ctx, &own_names, "%s%s", count ? ", " : ": ", module->input_names.at[input_index]);
        if (count < chosen.count)
            give(p, input, chosen.at[count]);
        give_unique(p, input, restored(module->onnx_inputs, module->input_names.at[input_index]));
        count++;
    }
    if (is_open(given) ? chosen.count > count : chosen.count && chosen.count != count)
        p2b_fail(p->ctx, P2B_USAGE, "--input-names gives %zu, but the model has %zu%s", chosen.count, count,
                 count ? own_names.at : "");
}

/* An output must be made by a node of its own graph, and have no other name. */
static p2b_value *own_output(naming *p, p2b_graph *graph, size_t index, bool is_main)
{
    p2b_value *output = graph->outputs.at[index];
    bool is_local = output->producer ? output->producer->graph == graph : is_main && output->tensor;
    if (is_local && !p2b_map_get_for(p->named, output))
        return output;
    p2b_call c = {p->ctx, p->builder, &(p2b_node){.origin = &P2B_BOUNDARY}};
    p->builder->graph = graph;
    output = graph->outputs.at[index] = p2b_shaped(ONNX(&c, Identity, output), output->sizes);
    p2b_place(p->ctx, output);
    return output;
}

static const char *default_output_name(const naming *p, const p2b_module *module, size_t index)
{
    size_t first_mutation = module->results.count - module->mutations.count;
    if (index < module->output_keys.count && module->output_keys.at[index])
        return module->output_keys.at[index];
    if (index < first_mutation)
        return module->results.at[index]->name ? module->results.at[index]->name : "output";
    p2b_mutation mutation = module->mutations.at[index - first_mutation];
    return p2b_format(p->ctx, "%s_updated",
                      mutation.weight ? mutation.weight->key : module->graph->inputs.at[mutation.input]->name);
}

static void name_outputs(naming *p, const p2b_module *module, p2b_strings given)
{
    p2b_strings chosen = without_dots(given), defaults = {0};
    /* First, since naming one output may rename the value that another takes its name from. */
    P2B_EACH (p2b_value *, output, module->graph->outputs)
        if (p2b_is_kind(output, P2B_TENSOR))
            P2B_PUSH(p->ctx, defaults, default_output_name(p, module, output_index));
    defaults = module->output_names.count == defaults.count ? module->output_names : defaults;
    size_t count = 0, returned = defaults.count - module->mutations.count;
    if (is_open(given) ? chosen.count > defaults.count
                       : chosen.count && chosen.count != returned && chosen.count != defaults.count)
        p2b_fail(p->ctx, P2B_USAGE, "--output-names gives %zu, but the model returns %zu%s", chosen.count, returned,
                 returned == defaults.count ? "" : p2b_format(p->ctx, " and mutates %zu", module->mutations.count));
    P2B_EACH (p2b_value *, output, module->graph->outputs) {
        if (!p2b_is_kind(output, P2B_TENSOR))
            continue;
        output = own_output(p, module->graph, output_index, true);
        if (count < chosen.count)
            give(p, output, chosen.at[count]);
        give_unique(p, output, defaults.at[count++]);
    }
    if (!count)
        p2b_fail(p->ctx, P2B_UNSUPPORTED, "the model returns no tensor or number, and ONNX needs an output");
}

static void name_constant(void *data, p2b_value *value)
{
    naming *p = data;
    if (value->kind == P2B_TENSOR && value->tensor)
        give_unique(p, value, "constant");
}

static void name_results(naming *p, p2b_node *node)
{
    P2B_EACH (p2b_value *, result, p2b_items(&node->result)) {
        if (!result)
            continue;
        /* Only what was named after an ATen value has the sizes that PyTorch recorded. */
        if (!result->name)
            result->sizes = (p2b_sizes){0};
        give_unique(p, result,
                    result->name ? result->name : p2b_format(p->ctx, "%s/%s", node->origin->node_name, node->op->name));
    }
}

static void name_nodes(naming *p, p2b_graph *graph);

static void name_subgraph(naming *p, const p2b_node *owner, p2b_graph *graph)
{
    P2B_EACH (p2b_value *, input, graph->inputs)
        give_unique(p, input, p2b_format(p->ctx, "%s/input", owner->origin->node_name));
    for (size_t i = 0; i < graph->outputs.count; i++)
        give_unique(p, own_output(p, graph, i, false), p2b_format(p->ctx, "%s/output", owner->origin->node_name));
    name_nodes(p, graph);
}

static void name_nodes(naming *p, p2b_graph *graph)
{
    P2B_EACH (p2b_node *, node, graph->nodes) {
        for (size_t i = 0; i < node->argument_count; i++) {
            p2b_visit(node->arguments[i], name_constant, p);
            if (p2b_graph_argument(node, i))
                name_subgraph(p, node, p2b_graph_argument(node, i));
        }
        name_results(p, node);
    }
    P2B_EACH (p2b_value *, output, graph->outputs)
        p2b_visit(output, name_constant, p);
}

void p2b_name_values(p2b_exporter *exporter)
{
    p2b_module *module = exporter->module;
    const p2b_options *options = exporter->options;
    p2b_context *ctx = module->ctx;
    naming p = {ctx, &exporter->builder, p2b_map_new(ctx), p2b_map_new(ctx)};
    P2B_EACH (p2b_weight *, weight, module->weights)
        if (p2b_is_state(weight) && !weight->tied_to)
            give_unique(&p, weight->value, restored(module->onnx_keys, weight->key));
    P2B_EACH (p2b_weight *, weight, module->weights)
        if (p2b_is_state(weight) && weight->tied_to)
            p2b_claim_name(ctx, p.taken, weight->key);
    claim_chosen(&p, without_dots(options->input_names), "--input-names");
    claim_chosen(&p, without_dots(options->output_names), "--output-names");
    name_inputs(&p, module, options->input_names);
    P2B_EACH (p2b_weight *, weight, module->weights)
        give_unique(&p, weight->value, restored(module->onnx_keys, weight->key));
    name_outputs(&p, module, options->output_names);
    name_nodes(&p, module->graph);
    /* A number whose tensor no output needs is not in the file. */
    size_t kept = 0;
    for (size_t i = 0; i < module->numbers.count; i++) {
        p2b_boxed_number boxed = {p2b_resolve(module->numbers.at[i].tensor), module->numbers.at[i].number};
        if (p2b_map_get_for(p.named, boxed.tensor))
            module->numbers.at[kept++] = boxed;
    }
    module->numbers.count = kept;
    p2b_update_ranges(module);
}
