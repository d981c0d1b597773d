/* Walks the ONNX graphs, and applies each node's rule. */
#include <string.h>

#include "bridge/base/report.h"
#include "bridge/formats/onnx/read.h"
#include "bridge/rewrite/rewrite.h"
#include "importers/driver/translation.h"

enum {
    DELEGATED_OPSET = 23,
    NEWEST_OPSET = 29,
    MOST_REPEATS = 4 /* a loop's body may be translated again with looser sizes */
};

const p2b_import_rule *const p2b_import_families[] = {
#define P2B_IMPORT_FAMILY(name) p2b_##name##_imports,
#include "importers/driver/families.def"
    NULL,
};

static p2b_value *apply_twin(p2b_call *c)
{
    p2b_values inputs = p2b_inputs_from(c, 0);
    const p2b_schema *schema = p2b_schema_of(c->ctx, &p2b_ops[p2b_twin(c)]);
    size_t tensors = 0;
    while (tensors < schema->count && schema->at[tensors].is_tensor)
        tensors++;
    p2b_require(c, inputs.count == tensors, "it has the wrong number of inputs");
    return p2b_build(c, p2b_twin(c), inputs.at, inputs.count);
}

static void refuse_unread(const p2b_reading *reading)
{
    const p2b_node *node = reading->call.node;
    for (size_t i = 0; i < node->argument_count; i++) {
        const p2b_value *argument = node->arguments[i];
        if (argument && !reading->is_read[i] && argument->kind == P2B_KEYWORD)
            p2b_refuse(&reading->call, "its attribute `%s` is not supported", argument->name);
        if (argument && !reading->is_read[i])
            p2b_refuse(&reading->call, "its input number %zu is not supported", i + 1);
    }
}

static p2b_value *run_rule(p2b_reading *reading)
{
    p2b_value *result =
        reading->rule->translate ? reading->rule->translate(&reading->call) : apply_twin(&reading->call);
    refuse_unread(reading);
    return p2b_narrow_result(&reading->call, result);
}

static p2b_values arguments_for(p2b_call *c, const char *shared, p2b_value *const *operands, size_t count)
{
    p2b_values arguments = {0};
    for (size_t i = 0; i < count; i++) {
        p2b_value *argument = operands[i];
        if (p2b_is_kind(argument, P2B_TENSOR)) {
            argument = p2b_type_of(c->ctx, argument);
            p2b_map_put_for(p2b_translation_of(c)->translated, argument, operands[i]);
        }
        if (!p2b_is_kind(argument, P2B_KEYWORD) || argument->items[0])
            P2B_PUSH(c->ctx, arguments, argument);
    }
    for (size_t i = p2b_input_count(c->node); i < c->node->argument_count; i++)
        if (p2b_has_word(shared, c->node->arguments[i]->name))
            P2B_PUSH(c->ctx, arguments, c->node->arguments[i]);
    p2b_skip(c, shared);
    return arguments;
}

/* Fused and quantised operators contain standard ones, whose rules they borrow through a made-up node. */
p2b_value *p2b_delegate(p2b_call *c, const char *name, const char *shared, p2b_value *const *operands, size_t count)
{
    p2b_context *ctx = c->ctx;
    p2b_values arguments = arguments_for(c, shared, operands, count);
    p2b_node node = {p2b_onnx_op(ctx, "", name, ""),
                     arguments.at,
                     arguments.count,
                     LIST(c, p2b_typed(ctx, P2B_NO_DTYPE, (p2b_sizes){0})),
                     c->node->origin,
                     c->node->graph,
                     .opset = DELEGATED_OPSET};
    p2b_reading reading = {{ctx, c->builder, &node},
                           p2b_map_get_for(p2b_translation_of(c)->rules, node.op),
                           P2B_NEW(ctx, bool, arguments.count)};
    p2b_value *result = run_rule(&reading);
    return p2b_items(&result).at[0];
}

static void apply_rule(void *data)
{
    p2b_reading *reading = data;
    p2b_call *c = &reading->call;
    p2b_translation *t = p2b_translation_of(c);
    p2b_skip(c, "consumed_inputs"); /* an old hint about memory */
    p2b_axes loose = p2b_pass_loose_axes(c);
    bool is_vague = p2b_passes_vague_rank(c);
    p2b_value *result = p2b_translate_check(c);
    size_t checks = t->check_count;
    result = result ? result : run_rule(reading);
    if (t->check_count > checks) /* a branch or a loop that checks something must run, even if nothing reads it */
        p2b_place(c->ctx, result);
    result = loose ? p2b_loosened(c, p2b_items(&result).at[0], loose) : result;
    p2b_values results = p2b_items(&result);
    if (is_vague)
        p2b_mark_vague(c, results.at[0]);
    P2B_EACH (p2b_value *, declared, p2b_items(&c->node->result))
        if (declared && (declared_index >= results.count || !results.at[declared_index]))
            p2b_refuse(c, "its output number %zu is not supported", declared_index + 1);
    P2B_EACH (p2b_value *, declared, p2b_items(&c->node->result))
        if (declared)
            p2b_map_put_for(t->translated, declared, p2b_restore_symbols(c, declared, results.at[declared_index]));
}

static void translate_graph(p2b_translation *t, const p2b_graph *graph);

/* What a refused node or input would have given is missing. */
static bool has_inputs(const p2b_translation *t, const p2b_node *node)
{
    for (size_t i = 0; i < node->argument_count; i++) {
        const p2b_value *argument = node->arguments[i];
        if (p2b_is_kind(argument, P2B_TENSOR) && !p2b_map_get_for(t->translated, argument))
            return false;
        if (p2b_is_kind(argument, P2B_KEYWORD) && argument->items[0]->kind == P2B_TENSOR && !argument->items[0]->tensor)
            return false;
    }
    return true;
}

/* The first versions of a few operators were other operators. */
static int oldest_opset(const char *name)
{
    return p2b_has_word("Upsample", name) ? 7 : p2b_has_word("Cast Tile", name) ? 6 : p2b_has_word("Pad", name) ? 2 : 1;
}

static void translate_node(p2b_translation *t, p2b_node *node)
{
    const p2b_import_rule *rule = p2b_map_get_for(t->rules, node->op);
    p2b_graph *open = t->builder.graph;
    if (++t->steps > (size_t)MOST_REPEATS * P2B_MAX_NODES)
        p2b_fail(t->ctx, P2B_INVALID, "its loops take the model past the limit of %d nodes", P2B_MAX_NODES);
    if (node->op == &p2b_function_call) {
        const p2b_graph *body = p2b_graph_argument(node, 0);
        translate_graph(t, body);
        P2B_EACH (p2b_value *, output, body->outputs)
            p2b_map_put_for(t->translated, node->result->items[output_index],
                            output ? p2b_map_get_for(t->translated, output) : NULL);
    } else if (rule && node->opset >= oldest_opset(node->op->name) && has_inputs(t, node)) {
        p2b_note_if_refused(
            t->ctx, node, apply_rule,
            &(p2b_reading){{t->ctx, &t->builder, node}, rule, P2B_NEW(t->ctx, bool, node->argument_count)});
        /* A refusal may have left these half way. */
        t->builder.graph = open;
        t->is_spelling_out = false;
    }
}

static void translate_graph(p2b_translation *t, const p2b_graph *graph)
{
    P2B_EACH (p2b_node *, node, graph->nodes)
        translate_node(t, node);
}

p2b_graph *p2b_open_body(const p2b_call *c)
{
    return c->builder->graph = P2B_NEW(c->ctx, p2b_graph, 1);
}

const char *p2b_failure_of(const p2b_call *c, void (*translate)(void *), void *data)
{
    p2b_translation *t = p2b_translation_of(c);
    p2b_graph *open = c->builder->graph;
    const char *earlier_guess = t->last_guess;
    p2b_status status = p2b_guard(c->ctx, translate, data);
    if (status == P2B_OK)
        return NULL;
    if (status != P2B_INVALID || strstr(c->ctx->message, "past the limit")) /* ours, which a run would not meet */
        p2b_fail(c->ctx, status, "%s", c->ctx->message);
    c->builder->graph = open;
    t->is_spelling_out = false;
    t->suspect = t->suspect || t->last_guess == earlier_guess ? t->suspect : t->last_guess;
    return p2b_format(c->ctx, "%s", c->ctx->message);
}

bool p2b_guess_branch(const p2b_call *c, bool is_then)
{
    p2b_translation *t = p2b_translation_of(c);
    const char *name = c->node->origin->node_name;
    if (t->other_branches && p2b_map_get(t->other_branches, name))
        return !is_then;
    t->last_guess = name;
    return is_then;
}

p2b_values p2b_translate_body(const p2b_call *c, const p2b_graph *body, p2b_values operands)
{
    p2b_translation *t = p2b_translation_of(c);
    p2b_values outputs = {0};
    p2b_require(c, body->inputs.count == operands.count, "a subgraph has the wrong number of inputs");
    P2B_EACH (p2b_value *, input, body->inputs)
        p2b_map_put_for(t->translated, input, operands.at[input_index]);
    translate_graph(t, body);
    P2B_EACH (p2b_value *, output, body->outputs) {
        P2B_PUSH(c->ctx, outputs, p2b_map_get_for(t->translated, output));
        if (!outputs.at[output_index])
            p2b_refuse(c, "a subgraph of it cannot be converted");
        p2b_assert_rank(c, outputs.at[output_index]);
    }
    return outputs;
}

/* Before any rule runs, since a node whose input is missing is never reached. */
static void refuse_unknown(p2b_translation *t, const p2b_graph *graph)
{
    P2B_EACH (p2b_node *, node, graph->nodes) {
        const p2b_op *op = node->op;
        bool is_call = op == &p2b_function_call;
        if (!is_call && !p2b_map_get_for(t->rules, op))
            p2b_note_refusal(t->ctx, op->name, NULL, p2b_describe_origin(t->ctx, node->origin));
        else if (!is_call && !*op->domain && (node->opset < oldest_opset(op->name) || node->opset > NEWEST_OPSET))
            p2b_note_refusal(t->ctx, op->name,
                             p2b_format(t->ctx, "opset %lld is outside the known ones, %d to %d",
                                        (long long)node->opset, oldest_opset(op->name), NEWEST_OPSET),
                             p2b_describe_origin(t->ctx, node->origin));
        for (size_t i = 0; i < node->argument_count; i++)
            if (p2b_graph_argument(node, i))
                refuse_unknown(t, p2b_graph_argument(node, i));
    }
}

void p2b_translate_nodes(p2b_translation *t)
{
    for (size_t i = 0; p2b_import_families[i]; i++)
        for (const p2b_import_rule *rule = p2b_import_families[i]; rule->name; rule++) {
            const char *dot = strrchr(rule->name, '.');
            const char *domain = dot ? p2b_substring(t->ctx, rule->name, (size_t)(dot - rule->name)) : "";
            p2b_map_put_for(t->rules, p2b_onnx_op(t->ctx, domain, dot ? dot + 1 : rule->name, ""), rule);
        }
    refuse_unknown(t, t->source->graph);
    translate_graph(t, t->source->graph);
}
