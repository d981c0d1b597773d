/* The statements of `forward`: checks of the inputs, then a line or less for each node, and `if` and `for`. */
#include <string.h>

#include "bridge/formats/python/writer.h"

enum {
    DEEPEST_BLOCK = 20, /* Python compiles no more loops within each other */
    MOST_REHEARSALS = 4
};

static void write_nodes(const p2b_python *py, const p2b_graph *graph);

static p2b_block *open_block(const p2b_python *py, const p2b_graph *graph)
{
    p2b_block *outer = py->draft->block;
    if (outer->depth == DEEPEST_BLOCK)
        p2b_fail(py->ctx, P2B_UNSUPPORTED, "Python takes no If and Loop nodes that are nested this deeply");
    py->draft->block = p2b_duplicate(py->ctx, &(p2b_block){graph, outer->depth + 1}, 1, sizeof(p2b_block));
    return outer;
}

static void close_block(const p2b_python *py, p2b_block *outer)
{
    const p2b_buffer *text = &py->draft->text;
    if (!strcmp(text->at + text->count - 2, ":\n"))
        p2b_statement(py, "pass");
    py->draft->block->is_closed = true;
    py->draft->block = outer;
}

static void finish(const p2b_python *py, const char *text)
{
    p2b_statement(py, text);
    p2b_finish_reads(py);
}

static void write_check(const p2b_python *py, const char *condition, const char *message)
{
    finish(py, p2b_format(py->ctx, "torch._check(%s, lambda: %s)", condition, p2b_python_string(py->ctx, message)));
}

/* What was built on a symbol may rely on its bounds. */
static void check_range(const p2b_python *py, p2b_sym *number, int64_t min, int64_t max)
{
    p2b_buffer test = {0};
    if (min == INT64_MIN && max == INT64_MAX)
        return;
    if (min != INT64_MIN)
        p2b_append(py->ctx, &test, "%lld <= ", (long long)min);
    p2b_append(py->ctx, &test, "%s", p2b_within(py->ctx, p2b_size_code(py, number), PY_SUM));
    if (max != INT64_MAX)
        p2b_append(py->ctx, &test, " <= %lld", (long long)max);
    write_check(py, test.at, p2b_format(py->ctx, "the model needs %s", test.at));
}

static p2b_strings codes_of(const p2b_python *py, p2b_values values)
{
    p2b_strings codes = {0};
    P2B_EACH (p2b_value *, value, values)
        P2B_PUSH(py->ctx, codes, p2b_value_code(py, value).text);
    return codes;
}

static p2b_strings names_for(const p2b_python *py, p2b_values values, const char *base)
{
    p2b_strings names = {0};
    P2B_EACH (p2b_value *, value, values)
        P2B_PUSH(py->ctx, names, value && p2b_is_wanted(py, value) ? p2b_new_variable(py, base) : "_");
    return names;
}

static void bind_all(const p2b_python *py, p2b_values values, p2b_strings names, bool are_reusable)
{
    P2B_EACH (const char *, name, names)
        if (values.at[name_index])
            p2b_bind_variable(py, values.at[name_index], name, are_reusable);
}

/* All at once, since one may read another's old value. */
static void assign(const p2b_python *py, p2b_strings names, p2b_value **values)
{
    p2b_strings targets = {0}, sources = {0};
    P2B_EACH (const char *, name, names) {
        const char *code = p2b_value_code(py, values[name_index]).text;
        if (!p2b_same_text(name, code)) {
            P2B_PUSH(py->ctx, targets, name);
            P2B_PUSH(py->ctx, sources, code);
        }
    }
    if (targets.count)
        p2b_statement(
            py, p2b_format(py->ctx, "%s = %s", p2b_comma_list(py->ctx, targets), p2b_comma_list(py->ctx, sources)));
    p2b_finish_reads(py);
}

static void write_branches(const p2b_python *py, p2b_node *node)
{
    finish(py, p2b_format(py->ctx, "if %s:", p2b_within(py->ctx, p2b_value_code(py, node->arguments[0]), PY_OR)));
    p2b_values results = p2b_items(&node->result);
    p2b_strings names = names_for(py, results, "chosen");
    for (size_t i = 1; i <= 2; i++) {
        const p2b_graph *branch = p2b_graph_argument(node, i);
        if (i == 2)
            p2b_statement(py, "else:");
        p2b_block *outer = open_block(py, branch);
        write_nodes(py, branch);
        assign(py, names, branch->outputs.at);
        close_block(py, outer);
    }
    bind_all(py, results, names, true);
}

/* `test` may be NULL. */
static p2b_strings start_carrying(const p2b_python *py, p2b_node *node, p2b_value *initial, const p2b_graph *body,
                                  const p2b_graph *test)
{
    p2b_strings names = {0};
    P2B_EACH (p2b_value *, value, p2b_items(&initial)) {
        bool is_read = p2b_is_wanted(py, body->inputs.at[value_index]) ||
                       p2b_is_wanted(py, node->result->items[value_index]) ||
                       (test && p2b_is_wanted(py, test->inputs.at[value_index]));
        const char *code = p2b_value_code(py, value).text;
        P2B_PUSH(py->ctx, names, is_read ? p2b_new_variable(py, "state") : "_");
        finish(py, p2b_format(py->ctx, "%s = %s", names.at[value_index], code));
    }
    return names;
}

static bool is_call_on(const p2b_value *value, p2b_op_id op, const p2b_value *first)
{
    return value->producer && value->producer->op->id == op && value->producer->arguments[0] == first;
}

/* A loop that counts its rounds from 0 and stops at a number: that number, which the condition then does without. */
static void find_round_limit(const p2b_python *py, p2b_node *node)
{
    p2b_graph *test = p2b_graph_argument(node, 0), *body = p2b_graph_argument(node, 1);
    const p2b_node *both = test->outputs.at[0]->producer, *start = node->arguments[2]->items[0]->producer;
    if (!both || both->op->id != ATEN_logical_and || !is_call_on(both->arguments[1], ATEN_lt, test->inputs.at[0]) ||
        !is_call_on(body->outputs.at[0], ATEN_add, body->inputs.at[0]) || !start || start->op->id != ATEN_scalar_tensor)
        return;
    p2b_value *limit = both->arguments[1]->producer->arguments[1], *step = body->outputs.at[0]->producer->arguments[1];
    if (limit->kind == P2B_SCALAR && step->kind == P2B_SCALAR && p2b_is(step->scalar, 1) &&
        p2b_is(start->arguments[0]->scalar, 0)) {
        test->outputs.at[0] = both->arguments[0];
        node->arguments[3] = p2b_list(py->ctx, &limit, 1);
    }
}

static void find_round_limits(const p2b_python *py, const p2b_graph *graph)
{
    P2B_EACH (p2b_node *, node, graph->nodes) {
        for (size_t i = 0; i < node->argument_count; i++)
            if (p2b_graph_argument(node, i))
                find_round_limits(py, p2b_graph_argument(node, i));
        if (node->op->id == ATEN_while_loop)
            find_round_limit(py, node);
    }
}

static void write_loop(const p2b_python *py, p2b_node *node)
{
    const p2b_graph *test = p2b_graph_argument(node, 0), *body = p2b_graph_argument(node, 1);
    p2b_strings names = start_carrying(py, node, node->arguments[2], body, test),
                limit = codes_of(py, p2b_items(&node->arguments[3]));
    p2b_statement(py, limit.count ? p2b_format(py->ctx, "for _ in range(%s):", limit.at[0]) : "while True:");
    p2b_block *outer = open_block(py, test);
    bind_all(py, test->inputs, names, false);
    write_nodes(py, test);
    finish(py,
           p2b_format(py->ctx, "if not %s:", p2b_within(py->ctx, p2b_value_code(py, test->outputs.at[0]), PY_ATOM)));
    p2b_statement(py, "    break");
    close_block(py, outer);
    open_block(py, body);
    bind_all(py, body->inputs, names, false);
    write_nodes(py, body);
    assign(py, names, body->outputs.at);
    close_block(py, outer);
    bind_all(py, p2b_items(&node->result), names, true);
}

static void write_scan(const p2b_python *py, p2b_node *node)
{
    p2b_context *ctx = py->ctx;
    const p2b_graph *body = p2b_graph_argument(node, 0);
    p2b_strings names = start_carrying(py, node, node->arguments[1], body, NULL), stacks = {0};
    p2b_values items = {body->inputs.at + names.count, body->inputs.count - names.count};
    for (size_t i = names.count; i < body->outputs.count; i++) {
        P2B_PUSH(ctx, stacks, p2b_new_variable(py, "stack"));
        p2b_statement(py, p2b_format(ctx, "%s = []", stacks.at[stacks.count - 1]));
    }
    p2b_strings item_names = names_for(py, items, "item");
    const char *sequences = p2b_comma_list(ctx, codes_of(py, p2b_items(&node->arguments[2])));
    finish(py, p2b_format(ctx, items.count > 1 ? "for %s in zip(%s, strict=True):" : "for %s in %s:",
                          p2b_comma_list(ctx, item_names), sequences));
    p2b_block *outer = open_block(py, body);
    bind_all(py, body->inputs, names, false);
    bind_all(py, items, item_names, false);
    write_nodes(py, body);
    P2B_EACH (const char *, stack, stacks)
        finish(py, p2b_format(ctx, "%s.append(%s)", stack,
                              p2b_value_code(py, body->outputs.at[names.count + stack_index]).text));
    assign(py, names, body->outputs.at);
    close_block(py, outer);
    P2B_EACH (const char *, stack, stacks) {
        p2b_statement(py, p2b_format(ctx, "%s = torch.stack(%s)", stack, stack));
        P2B_PUSH(ctx, names, stack);
    }
    bind_all(py, p2b_items(&node->result), names, true);
}

/* Its second argument has the first states of each level, and its result the last ones. */
static void write_recurrence(const p2b_python *py, p2b_node *node, const p2b_layer *layer)
{
    p2b_context *ctx = py->ctx;
    size_t depth = layer->depth, kinds = (node->result->count - 1) / depth;
    const char *x = p2b_value_code(py, node->arguments[0]).text;
    p2b_strings first = {0}, last = {0}, names[2] = {{0}};
    for (size_t i = 0; node->arguments[1] && i < kinds; i++) {
        const char *levels =
            p2b_comma_list(ctx, codes_of(py, (p2b_values){node->arguments[1]->items + i * depth, depth}));
        P2B_PUSH(ctx, first, depth > 1 ? p2b_format(ctx, "torch.cat([%s])", levels) : levels);
    }
    p2b_finish_reads(py);
    p2b_strings steps = names_for(py, (p2b_values){node->result->items, 1}, "x");
    for (size_t i = 0; i < kinds; i++) {
        const char *whole = "_";
        names[i] = names_for(py, (p2b_values){node->result->items + 1 + i * depth, depth}, i ? "cell" : "hidden");
        P2B_EACH (const char *, name, names[i])
            whole = *name == '_' ? whole : name;
        P2B_PUSH(ctx, last, whole);
    }
    p2b_statement(py, p2b_format(ctx, "%s, %s = %s(%s%s%s)", steps.at[0], kinds > 1 ? p2b_tuple(ctx, last) : last.at[0],
                                 p2b_access(ctx, layer->part), x, first.count ? ", " : "",
                                 first.count > 1 ? p2b_tuple(ctx, first) : p2b_comma_list(ctx, first)));
    bind_all(py, p2b_items(&node->result), steps, true);
    for (size_t i = 0; i < kinds; i++) {
        if (depth > 1 && *last.at[i] != '_')
            p2b_statement(py, p2b_format(ctx, "%s = %s.chunk(%zu)", p2b_comma_list(ctx, names[i]), last.at[i], depth));
        bind_all(py, (p2b_values){node->result->items + 1 + i * depth, depth}, names[i], true);
    }
}

static void write_layer(const p2b_python *py, p2b_node *node, const p2b_layer *layer)
{
    const char *name = p2b_python_name(py->ctx, layer->part->name), *x = p2b_value_code(py, node->arguments[0]).text;
    p2b_define_tensor(py, node->result,
                      (p2b_code){p2b_format(py->ctx, "%s(%s)", p2b_access(py->ctx, layer->part), x), PY_ATOM},
                      *name > '9' ? name : "x");
}

static void write_number(const p2b_python *py, p2b_node *node)
{
    p2b_sym *number = node->result->scalar;
    const char *x = p2b_within(py->ctx, p2b_value_code(py, node->arguments[0]), PY_ATOM);
    const char *name =
        py->rehearsal && !p2b_map_get_for(py->rehearsal->needed, number) ? "_" : p2b_new_variable(py, "number");
    finish(py, p2b_format(py->ctx, "%s = %s.item()", name, x));
    p2b_name_number(py, number, name);
    if (number->name && number->dtype == P2B_INT64)
        check_range(py, number, number->min, number->max);
}

static void write_node(const p2b_python *py, p2b_node *node)
{
    static void (*const WRITERS[P2B_OP_COUNT])(const p2b_python *, p2b_node *) = {[ATEN_cond] = write_branches,
                                                                                  [ATEN_while_loop] = write_loop,
                                                                                  [ATEN_scan] = write_scan,
                                                                                  [ATEN_item] = write_number};
    const p2b_layer *layer = p2b_map_get_for(py->layers, node);
    p2b_values results = p2b_items(&node->result);
    if (layer) {
        (layer->depth ? write_recurrence : write_layer)(py, node, layer);
    } else if (WRITERS[node->op->id]) {
        WRITERS[node->op->id](py, node);
    } else if (node->op->id == ATEN__assert_scalar) {
        write_check(py, p2b_size_code(py, p2b_sym_not(p2b_sym_not(node->arguments[0]->scalar))).text,
                    node->arguments[1]->text);
    } else if (p2b_is_kind(node->result, P2B_TENSOR)) {
        p2b_define_tensor(py, node->result, p2b_call_code(py, node), "x");
    } else if (!results.count) {
        finish(py, p2b_call_code(py, node).text);
    } else {
        const char *call = p2b_call_code(py, node).text;
        p2b_finish_reads(py);
        p2b_strings names = names_for(py, results, "x");
        p2b_statement(py,
                      p2b_format(py->ctx, "%s = %s",
                                 names.count > 1 ? p2b_comma_list(py->ctx, names) : p2b_tuple(py->ctx, names), call));
        bind_all(py, results, names, true);
    }
}

static void write_nodes(const p2b_python *py, const p2b_graph *graph)
{
    P2B_EACH (p2b_node *, node, graph->nodes)
        write_node(py, node);
}

static void write_inputs(const p2b_python *py)
{
    p2b_context *ctx = py->ctx;
    p2b_strings names = {0}, parameters = {0};
    p2b_values fed = {0};
    const char *first = NULL;
    P2B_PUSH(ctx, parameters, "self");
    P2B_EACH (p2b_value *, input, py->module->graph->inputs) {
        const char *name = p2b_python_name(ctx, py->module->input_names.at[input_index]);
        if (!p2b_is_fed(input))
            continue;
        name = p2b_new_variable(py, *name > '9' ? name : p2b_format(ctx, "input_%s", name));
        first = first || input->kind != P2B_TENSOR ? first : name;
        P2B_PUSH(ctx, fed, input);
        P2B_PUSH(ctx, names, name);
        P2B_PUSH(ctx, parameters, name);
    }
    p2b_append(ctx, &py->draft->text, "    def forward(%s):\n", p2b_comma_list(ctx, parameters));
    if (py->rehearsal && py->rehearsal->uses_device)
        p2b_statement(py, first ? p2b_format(ctx, "device = %s.device", first) : "device = None");
    bind_all(py, fed, names, !py->module->mutations.count);
    P2B_EACH (p2b_value *, input, fed)
        if (input->kind == P2B_TENSOR) {
            const char *shape =
                p2b_tuple(ctx, codes_of(py, p2b_items(&(p2b_value *){p2b_size_list(ctx, input->sizes)})));
            write_check(py, p2b_format(ctx, "%s.shape == %s", names.at[input_index], shape),
                        p2b_format(ctx, "%s must have the shape %s", names.at[input_index], shape));
        }
    for (size_t i = 0; i < py->module->ranges.count; i++) {
        p2b_range range = py->module->ranges.at[i];
        if (range.size->role == P2B_INPUT_SIZE)
            check_range(py, range.size, range.min > P2B_UNENFORCED_LOWER_BOUND ? range.min : INT64_MIN, range.max);
    }
}

/* A result may be a view of what is about to change, so then all are copied first. */
static void write_outputs(const p2b_python *py)
{
    p2b_context *ctx = py->ctx;
    const p2b_module *module = py->module;
    p2b_strings codes = {0};
    P2B_EACH (p2b_value *, output, module->graph->outputs) {
        p2b_code code = p2b_value_code(py, output);
        bool is_copied = module->mutations.count && p2b_is_kind(output, P2B_TENSOR);
        P2B_PUSH(ctx, codes, is_copied ? p2b_new_variable(py, "result") : code.text);
        if (is_copied)
            p2b_statement(py,
                          p2b_format(ctx, "%s = %s.clone()", codes.at[output_index], p2b_within(ctx, code, PY_ATOM)));
    }
    codes.count -= module->mutations.count;
    for (size_t i = 0; i < module->mutations.count; i++) {
        p2b_mutation mutation = module->mutations.at[i];
        p2b_value *target = mutation.weight ? mutation.weight->value : module->graph->inputs.at[mutation.input];
        p2b_statement(py, p2b_format(ctx, "%s.data.copy_(%s.detach())", p2b_value_code(py, target).text,
                                     codes.at[codes.count + i]));
    }
    p2b_statement(py, p2b_format(ctx, "return %s", codes.count ? p2b_comma_list(ctx, codes) : "()"));
}

static void write_draft(p2b_python *py)
{
    py->rehearsal = py->draft;
    py->draft = p2b_draft_new(py->ctx);
    py->draft->block = p2b_duplicate(py->ctx, &(p2b_block){py->module->graph, 2}, 1, sizeof(p2b_block));
    write_inputs(py);
    write_nodes(py, py->module->graph);
    write_outputs(py);
}

const char *p2b_write_forward(p2b_python *py)
{
    find_round_limits(py, py->module->graph);
    p2b_count_uses(py->module->graph);
    write_draft(py);
    for (int i = 1; i < MOST_REHEARSALS && p2b_drop_idle_nodes(py); i++)
        write_draft(py);
    write_draft(py);
    return py->draft->text.at;
}
