/* Walks the ATen graphs, and puts each node's ONNX results in the place of its own. */
#include "exporters/lower/lower.h"
#include "bridge/passes/passes.h"
#include "exporters/builder/complex.h"
#include "exporters/checks/checks.h"
#include "exporters/custom/bind.h"

enum {
    WORKING_FACTOR = 8
};

const p2b_rule *const p2b_rule_families[] = {
#define P2B_EXPORT_FAMILY(name) p2b_##name##_rules,
#include "exporters/builder/families.def"
    NULL,
};

static const p2b_rule *const COMPLEX_FAMILIES[] = {p2b_complex_layout_rules, p2b_complex_arithmetic_rules, NULL};

static void index_rules(const p2b_rule **by_operator, const p2b_rule *const *families)
{
    for (size_t i = 0; families[i]; i++)
        for (const p2b_rule *rule = families[i]; rule->op; rule++)
            by_operator[rule->op] = rule;
}

static void check_dtype(void *call, p2b_value *value)
{
    if (!value->dtype)
        p2b_refuse(call, "it has a sparse tensor, or a dtype that ONNX lacks");
}

static int64_t working_limit(const p2b_exporter *exporter, p2b_value *result)
{
    int64_t limit = exporter->options->fold_limit;
    P2B_EACH (p2b_value *, item, p2b_items(&result)) {
        double bytes = item ? (double)p2b_dtypes[item->dtype].size : 0;
        for (int axis = 0; item && axis < p2b_rank(item); axis++)
            bytes *= p2b_is_static(item->sizes.at[axis]) ? item->sizes.at[axis]->number.real : INFINITY;
        if (!(bytes <= (double)limit))
            return limit;
    }
    return limit < INT64_MAX / WORKING_FACTOR ? limit * WORKING_FACTOR : limit;
}

/* Which of a result's sizes a run could compute before the node. A number counts as axis 0. */
static p2b_axes known_sizes(const p2b_call *c, const p2b_value *recorded)
{
    p2b_axes known = p2b_is_kind(recorded, P2B_SCALAR) && p2b_is_computable(c, recorded->scalar);
    for (int axis = 0; recorded && axis < p2b_rank(recorded); axis++)
        known |= p2b_is_computable(c, recorded->sizes.at[axis]) ? p2b_axis_range(axis, axis + 1) : 0;
    return known;
}

static void take_result(const p2b_call *c, p2b_value *old, p2b_value *lowered, p2b_axes known)
{
    if (old->kind == P2B_SCALAR) {
        if ((old->scalar->name || old->dtype == P2B_INT64) && lowered->kind == P2B_TENSOR)
            P2B_PUSH(c->ctx, p2b_exporter_of(c)->module->numbers, ((p2b_boxed_number){lowered, old->scalar}));
        p2b_check_found(c, lowered, -1, old->scalar, known);
        return;
    }
    for (int axis = 0; axis < p2b_rank(old); axis++)
        p2b_check_found(c, lowered, axis, old->sizes.at[axis], p2b_has_axis(known, axis));
    old->replacement = lowered;
    if (!lowered->name && lowered->producer) {
        lowered->name = old->name;
        lowered->sizes = p2b_true_sizes(c, lowered->sizes, old->sizes);
    }
}

static void lower_node(void *data)
{
    p2b_call *c = data;
    p2b_exporter *exporter = p2b_exporter_of(c);
    p2b_values recorded = p2b_items(&c->node->result);
    p2b_visit(c->node->result, check_dtype, c);
    for (size_t i = 0; i < c->node->argument_count; i++)
        p2b_visit(c->node->arguments[i], check_dtype, c);
    if (c->node->op->id == ATEN__assert_scalar && !p2b_is_in_subgraph(c) && p2b_is_kind(p2b_self(c), P2B_SCALAR))
        P2B_PUSH(c->ctx, exporter->module->checks, p2b_self(c)->scalar);
    p2b_axes *known = P2B_NEW(c->ctx, p2b_axes, recorded.count);
    P2B_EACH (p2b_value *, old, recorded)
        known[old_index] = known_sizes(c, old);
    exporter->working_limit = working_limit(exporter, c->node->result);
    exporter->rule_depth = 0;
    p2b_follow_squeezed_axes(c);
    p2b_value *result = p2b_apply_at_true_sizes(c);
    P2B_EACH (p2b_value *, folded, exporter->oversized)
        folded->tensor = NULL;
    exporter->oversized.count = 0;
    p2b_place(c->ctx, result);
    P2B_EACH (p2b_value *, old, recorded)
        if (old)
            take_result(c, old, p2b_items(&result).at[old_index], known[old_index]);
}

static void lower_nodes(const p2b_call *c, const p2b_graph *graph)
{
    P2B_EACH (p2b_node *, node, graph->nodes) {
        p2b_exporter *exporter = p2b_exporter_of(c);
        p2b_graph *open = exporter->builder.graph;
        p2b_scope *scope = exporter->scope;
        p2b_note_if_refused(c->ctx, node, lower_node, &(p2b_call){c->ctx, c->builder, node});
        /* A refusal may have left a subgraph open. */
        exporter->builder.graph = open;
        exporter->scope = scope;
    }
}

p2b_values p2b_lower_body(const p2b_call *c, p2b_graph *body, p2b_values operands)
{
    p2b_values outputs = {0};
    p2b_require(c, body->inputs.count == operands.count, "a subgraph does not match its operands");
    P2B_EACH (p2b_value *, input, body->inputs) {
        p2b_value *operand = operands.at[input_index];
        p2b_require(c, input && operand && input->dtype && operand->dtype, "a subgraph does not match its operands");
        if (input->kind == P2B_SCALAR) {
            p2b_note_source(c, input->scalar, p2b_cast(c, operand, operand->dtype), -1);
            continue;
        }
        operand = p2b_is_complex(input) && !p2b_is_complex(operand) ? p2b_from_pairs(c, operand) : operand;
        p2b_require(c, p2b_rank(input) == p2b_rank(operand), "a subgraph does not match its operands");
        input->replacement = operand;
        for (int axis = 0; axis < p2b_rank(input); axis++)
            p2b_note_source(c, input->sizes.at[axis], operand, axis);
    }
    lower_nodes(c, body);
    P2B_EACH (p2b_value *, output, body->outputs) {
        if (!output || !output->dtype)
            p2b_refuse(c, "a subgraph returns something that is no tensor");
        p2b_demand_unsqueezed((void *)c, output);
        p2b_value *x = c->node->op->id == ATEN_cond ? p2b_resolve(output) : p2b_as_recorded(c, output);
        P2B_PUSH(c->ctx, outputs, p2b_as_pairs(c, p2b_cast(c, x, output->dtype)));
    }
    return outputs;
}

/* A Python float has 64 bits. It is float32 where that holds it exactly, as after item() of a float32 tensor. */
static p2b_dtype dtype_of_number(const p2b_value *number)
{
    const p2b_value *read = p2b_operand_of(number, ATEN_item, 0);
    bool fits = p2b_is_static(number->scalar)
                    ? !islessgreater(p2b_convert(P2B_FLOAT, number->scalar->number).real, number->scalar->number.real)
                    : read && read->dtype != P2B_DOUBLE;
    return number->dtype == P2B_DOUBLE && fits ? P2B_FLOAT : number->dtype;
}

static p2b_value *lower_output(const p2b_call *c, p2b_value *output)
{
    if (p2b_is_kind(output, P2B_SCALAR))
        return p2b_cast(c, output, dtype_of_number(output));
    if (!p2b_is_complex(output))
        return p2b_resolve(output);
    p2b_value *pairs = p2b_as_pairs(c, p2b_resolve(output));
    pairs->sizes = pairs->producer && !pairs->name ? p2b_pair_sizes(c, output) : pairs->sizes;
    return pairs;
}

static void lower_inputs(const p2b_call *c, p2b_module *module, p2b_graph *lowered)
{
    P2B_EACH (p2b_value *, input, module->graph->inputs)
        if (p2b_is_complex(input)) {
            p2b_value *pairs = p2b_typed(c->ctx, p2b_part_dtype(input->dtype), p2b_pair_sizes(c, input));
            pairs->name = input->name;
            input->replacement = p2b_from_pairs(c, pairs);
        }
    p2b_note_sizes_of(c, module->graph->inputs, false);
    P2B_EACH (p2b_value *, input, module->graph->inputs) {
        if (p2b_is_kind(input, P2B_TENSOR) && !input->dtype)
            p2b_refuse(c, "the input `%s` is sparse, or has a dtype that ONNX lacks", input->name);
        if (p2b_is_fed(input) && input->kind == P2B_SCALAR) {
            p2b_sym *number = input->scalar;
            input = p2b_type_of(c->ctx, input);
            p2b_note_source(c, number, input, -1);
            P2B_PUSH(c->ctx, module->numbers, ((p2b_boxed_number){input, number}));
        }
        P2B_PUSH(c->ctx, lowered->inputs, p2b_as_pairs(c, p2b_resolve(input)));
    }
    p2b_note_sizes_of(c, module->graph->inputs, true);
}

p2b_exporter *p2b_exporter_new(p2b_module *module, const p2b_options *options, const p2b_target *target)
{
    p2b_context *ctx = module->ctx;
    p2b_exporter *exporter = P2B_NEW(ctx, p2b_exporter, 1);
    *exporter = (p2b_exporter){{.lower = p2b_apply_rule, .enter = p2b_open_scope, .leave = p2b_close_scope},
                               module,
                               options,
                               .target = target,
                               .working_limit = options->fold_limit};
    p2b_map **maps[] = {&exporter->constants,    &exporter->complex_contents, &exporter->ranges,
                        &exporter->size_words,   &exporter->loose_sizes,      &exporter->verdicts,
                        &exporter->squeezed_axes};
    for (size_t i = 0; i < P2B_COUNT(maps); i++)
        *maps[i] = p2b_map_new(ctx);
    exporter->rules[P2B_NO_OP] = &p2b_user_rule;
    index_rules(exporter->rules, p2b_rule_families);
    index_rules(exporter->complex_rules, COMPLEX_FAMILIES);
    return exporter;
}

void p2b_lower(p2b_exporter *exporter)
{
    static const p2b_origin INPUTS = {"input", "input"};
    p2b_module *module = exporter->module;
    p2b_context *ctx = module->ctx;
    for (size_t i = 0; i < module->ranges.count; i++)
        p2b_map_put_for(exporter->ranges, module->ranges.at[i].size, &module->ranges.at[i]);
    p2b_call c = {ctx, &exporter->builder, &(p2b_node){.origin = &P2B_BOUNDARY}};
    p2b_graph *lowered = p2b_open_graph(&c);
    p2b_values outputs = {0};
    p2b_pair_weights(&c, module);
    lower_inputs(&c, module, lowered);
    p2b_check_inputs(&(p2b_call){ctx, c.builder, &(p2b_node){.origin = &INPUTS}}, module);
    lower_nodes(&c, module->graph);
    exporter->working_limit = exporter->options->fold_limit;
    exporter->index_demand = NULL;
    P2B_EACH (p2b_value *, output, module->graph->outputs)
        P2B_PUSH(ctx, outputs, lower_output(&c, output));
    p2b_close_graph(&c, NULL, outputs);
    module->arguments = module->graph->inputs;
    module->results = module->graph->outputs;
    module->graph = lowered;
    p2b_rewrite_model(exporter, (p2b_pass){0}); /* which infers the sizes that the rules left out */
    p2b_update_ranges(module);
}
