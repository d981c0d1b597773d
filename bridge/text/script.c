/* The inputs, constants, containers and results of a TorchScript graph. */
#include "bridge/text/script.h"

#include <stdlib.h>
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/names.h"
#include "bridge/containers/json_write.h"
#include "bridge/formats/pt2/expressions.h"
#include "bridge/formats/pt2/identifiers.h"
#include "bridge/ir/sym_text.h"

enum {
    EXAMPLE_BATCH = 2,
    EXAMPLE_LENGTH = 64
};

void p2b_script_fail(const p2b_script *s, p2b_status status, const char *problem)
{
    p2b_fail_at(s->source, s->statement->at, status, "%s::%s: %s", s->statement->space, s->statement->name, problem);
}

static p2b_script_value *new_value(const p2b_script *s, const p2b_term *term, p2b_value *value)
{
    p2b_script_value made = {term ? p2b_duplicate(s->ctx, term, 1, sizeof *term) : NULL, value,
                             .has_unclear_alias = P2B_NEW(s->ctx, bool, 1)};
    if (made.term)
        made.term->at = s->statement->at;
    return p2b_duplicate(s->ctx, &made, 1, sizeof made);
}

p2b_script_value *p2b_script_number(p2b_script *s, p2b_sym *number)
{
    return new_value(s, p2b_number_term(number), p2b_scalar(s->ctx, number));
}

p2b_script_value *p2b_script_list(p2b_script *s, p2b_script_values items, const char *container)
{
    p2b_script_value *list =
        new_value(s, p2b_term_new(s->ctx, P2B_TERM_LIST, NULL), p2b_list(s->ctx, NULL, items.count));
    list->items = items;
    list->container = container;
    P2B_EACH (p2b_script_value *, item, items) {
        P2B_PUSH(s->ctx, list->term->items, item->term);
        list->value->items[item_index] = item->value;
    }
    return list;
}

static p2b_script_value *value_of_term(p2b_script *s, const p2b_term *term)
{
    p2b_script_values items = {0};
    p2b_script_value *known = term->kind == P2B_TERM_VALUE ? p2b_map_get(s->values, term->text) : NULL;
    if (term->kind == P2B_TERM_NUMBER)
        return p2b_script_number(s, term->number);
    if (term->kind == P2B_TERM_NONE || term->kind == P2B_TERM_STRING)
        return new_value(s, p2b_term_new(s->ctx, term->kind, term->text),
                         term->kind == P2B_TERM_NONE ? NULL : p2b_text(s->ctx, term->text));
    if (term->kind != P2B_TERM_LIST && !known)
        p2b_fail_at(s->source, term->at, P2B_INVALID, "%s",
                    term->kind != P2B_TERM_VALUE    ? "expected a name or a constant"
                    : p2b_after(term->text, "self") ? "the graph reads its module: print it after torch.jit.freeze"
                                                    : "this name is not defined");
    P2B_EACH (p2b_term *, item, term->items)
        P2B_PUSH(s->ctx, items, value_of_term(s, item));
    return known ? known : p2b_script_list(s, items, "list");
}

p2b_script_value *p2b_script_define(p2b_script *s, const char *name, p2b_value *type, p2b_terms *definitions)
{
    p2b_context *ctx = s->ctx;
    bool is_tensor = type->kind == P2B_TENSOR;
    p2b_term *use = p2b_term_new(ctx, P2B_TERM_VALUE, p2b_unique_name(ctx, s->taken, name));
    p2b_term *written =
        p2b_term_new(ctx, P2B_TERM_CALL, is_tensor ? p2b_type_word(type->dtype) : p2b_number_kind(type->scalar->dtype));
    for (int axis = 0; axis < (is_tensor ? type->sizes.count : 1); axis++) {
        p2b_sym *size = is_tensor ? type->sizes.at[axis] : type->scalar;
        if (!p2b_has_plain_symbols(size))
            p2b_script_fail(s, P2B_UNSUPPORTED, "a size of the result depends on data");
        P2B_PUSH(ctx, written->items, p2b_term_new(ctx, P2B_TERM_SIZE, p2b_sym_print(size, NULL)));
        written->items.at[axis]->at = s->statement->at;
    }
    use->holds = (char)(is_tensor ? 'T' : *written->text & ~' ');
    written->at = s->statement->at;
    p2b_script_value *value = new_value(s, use, type);
    use->type = written;
    use->at = written->at;
    P2B_PUSH(ctx, *definitions, use);
    return value;
}

p2b_value *p2b_script_declared(const p2b_script *s, const p2b_term *type)
{
    int64_t sizes[P2B_MAX_RANK];
    int rank = 0;
    if (!type || type->kind != P2B_TERM_CALL || !p2b_dtype_of_word(type->text))
        return NULL;
    P2B_EACH (p2b_term *, item, type->items) {
        if (item->keyword)
            continue;
        if (rank == P2B_MAX_RANK ||
            (!item->number && (!item->text || !*item->text || item->text[strspn(item->text, "0123456789")])))
            return NULL;
        sizes[rank++] = item->number ? item->number->number.integer : strtoll(item->text, NULL, 10);
    }
    return p2b_typed(s->ctx, p2b_dtype_of_word(type->text), p2b_sizes_of(s->ctx, rank, sizes));
}

static p2b_script_value *tensor_constant(p2b_script *s, const p2b_term *result, p2b_term *literal)
{
    p2b_value *type = p2b_script_declared(s, literal->type ? literal->type : result->type);
    p2b_sym *only = literal->items.count == 1 && (!type || !type->sizes.count) ? literal->items.at[0]->number : NULL;
    if (!type && !only)
        p2b_fail_at(s->source, literal->at, P2B_INVALID, "this tensor has no stated dtype and shape");
    p2b_script_value *constant = p2b_script_number(s, only ? only : p2b_int(s->ctx, 0));
    if (type) {
        p2b_statement *statement = p2b_add_statement(s->ctx, s->graph, "prim", "Constant");
        statement->at = s->statement->at;
        P2B_PUSH(s->ctx, statement->attributes, literal);
        constant = p2b_script_define(s, p2b_identifier_like(s->ctx, result->text), type, &statement->results);
    }
    /* A Python number that was traced shows as a bare Tensor. */
    constant->number = only && (!type || type->dtype == P2B_INT64) ? p2b_script_number(s, only) : NULL;
    return constant;
}

/* TorchScript writes True as 1, and 2.0 at times as 2. */
static p2b_term *as_declared(p2b_context *ctx, p2b_term *literal, const char *type)
{
    P2B_EACH (p2b_term *, item, literal->items)
        as_declared(ctx, item, type);
    if (literal->number && p2b_after(type, "bool"))
        literal->number = p2b_bool(ctx, !p2b_is(literal->number, 0));
    if (literal->number && p2b_after(type, "float"))
        literal->number = p2b_sym_to_real(literal->number);
    return literal;
}

static p2b_script_value *constant(p2b_script *s)
{
    p2b_term *literal = p2b_find_term(s->statement->attributes, "value");
    const p2b_term *result = s->statement->results.count == 1 ? s->statement->results.at[0] : NULL;
    p2b_allow_attributes(s->source, s->statement, "value");
    if (!result || !result->type)
        p2b_script_fail(s, P2B_INVALID, "a constant has one result");
    if (literal && literal->kind == P2B_TERM_TENSOR)
        return tensor_constant(s, result, literal);
    return value_of_term(s, literal ? as_declared(s->ctx, literal, result->type->text) : &(p2b_term){P2B_TERM_NONE});
}

static p2b_script_value *dictionary(p2b_script *s, p2b_script_values pairs)
{
    p2b_script_values items = {0};
    p2b_strings keys = {0};
    for (size_t i = 0; i < pairs.count; i += 2) {
        if (i + 1 == pairs.count || !p2b_is_kind(pairs.at[i]->value, P2B_TEXT))
            p2b_script_fail(s, P2B_UNSUPPORTED, "the keys must be strings");
        P2B_PUSH(s->ctx, keys, pairs.at[i]->value->text);
        P2B_PUSH(s->ctx, items, pairs.at[i + 1]);
    }
    p2b_script_value *made = p2b_script_list(s, items, "dict");
    made->keys = keys;
    return made;
}

static p2b_script_value *evaluate(p2b_script *s)
{
    const p2b_statement *statement = s->statement;
    p2b_script_values arguments = {0};
    if (p2b_is_primitive(statement, "Constant"))
        return constant(s);
    P2B_EACH (p2b_term *, argument, statement->arguments) {
        if (argument->keyword)
            p2b_fail_at(s->source, argument->at, P2B_INVALID,
                        "arguments by name need the first line `" P2B_TEXT_HEADER "%d`", P2B_TEXT_VERSION);
        P2B_PUSH(s->ctx, arguments, value_of_term(s, argument));
    }
    if (statement->blocks.count)
        p2b_script_fail(s, P2B_UNSUPPORTED, "TorchScript's control flow is not read; trace the model");
    p2b_allow_attributes(s->source, statement, "");
    if (p2b_is_primitive(statement, "ListConstruct TupleConstruct"))
        return p2b_script_list(s, arguments, *statement->name == 'L' ? "list" : "tuple");
    if (p2b_is_primitive(statement, "DictConstruct"))
        return dictionary(s, arguments);
    if (p2b_is_primitive(statement, "ListUnpack TupleUnpack") && arguments.count == 1 && arguments.at[0]->container)
        return statement->results.count == 1 && arguments.at[0]->items.count == 1 ? arguments.at[0]->items.at[0]
                                                                                  : arguments.at[0];
    return p2b_script_call(s, arguments);
}

static void read_statement(p2b_script *s)
{
    p2b_terms results = s->statement->results;
    p2b_script_value *value = evaluate(s);
    if (results.count > 1 && value->items.count != results.count)
        p2b_script_fail(s, P2B_INVALID, "it has another number of results");
    P2B_EACH (p2b_term *, result, results) {
        if (result->kind != P2B_TERM_VALUE || p2b_map_get(s->values, result->text))
            p2b_fail_at(s->source, result->at, P2B_INVALID, "expected a name that is not defined yet");
        p2b_map_put(s->values, result->text, results.count > 1 ? value->items.at[result_index] : value);
    }
}

static p2b_sym *symbol_for(p2b_script *s, p2b_map *symbols, const char *name, size_t axis)
{
    p2b_context *ctx = s->ctx;
    p2b_sym *symbol = p2b_same_text(name, P2B_ANY_SIZE) ? NULL : p2b_map_get(symbols, name);
    if (symbol)
        return symbol;
    symbol = p2b_symbol(ctx, p2b_format(ctx, "s%zu", s->graph->statements.count), P2B_INT64, 1, INT64_MAX);
    p2b_statement *range = p2b_add_statement(ctx, s->graph, "prim", "Range");
    P2B_PUSH(ctx, range->attributes, p2b_keyed(p2b_term_new(ctx, P2B_TERM_STRING, symbol->name), "size"));
    P2B_PUSH(ctx, range->attributes, p2b_keyed(p2b_number_term(p2b_int(ctx, 1)), "min"));
    P2B_PUSH(ctx, range->attributes,
             p2b_keyed(p2b_number_term(p2b_int(ctx, axis ? EXAMPLE_LENGTH : EXAMPLE_BATCH)), "example"));
    p2b_map_put(symbols, name, (void *)symbol);
    return symbol;
}

/* TorchScript adds a number to a name, so `x` stands for `x.1` too. */
static const char *plain_name(p2b_context *ctx, const char *name)
{
    return p2b_substring(ctx, name, strcspn(name, "."));
}

static void read_inputs(p2b_script *s, p2b_terms inputs, const p2b_options *options)
{
    p2b_context *ctx = s->ctx;
    p2b_map *symbols = p2b_map_new(ctx), *used = p2b_map_new(ctx);
    P2B_EACH (p2b_term *, input, inputs) {
        if (input->kind != P2B_TERM_VALUE)
            p2b_fail_at(s->source, input->at, P2B_INVALID, "expected an input, such as %%x : Tensor");
        if (!input_index && p2b_after(input->type->text, "__torch__"))
            continue;
        p2b_value *type = p2b_script_declared(s, input->type);
        if (!p2b_same_text(input->type->text, "Tensor") && !p2b_dtype_of_word(input->type->text))
            p2b_fail_at(s->source, input->type->at, P2B_UNSUPPORTED,
                        "the inputs of a TorchScript graph must be tensors");
        for (size_t i = 0; i < options->shapes.count; i++) {
            const p2b_input_shape *shape = &options->shapes.at[i];
            if (!p2b_same_text(shape->input, input->text) && !p2b_same_text(shape->input, plain_name(ctx, input->text)))
                continue;
            p2b_dtype stated = shape->dtype ? shape->dtype : p2b_dtype_of_word(input->type->text);
            type = p2b_typed(ctx, stated ? stated : P2B_FLOAT, p2b_sizes_new(ctx, (int)shape->sizes.count));
            for (size_t axis = 0; axis < shape->sizes.count; axis++) {
                p2b_dim_range size = shape->sizes.at[axis];
                type->sizes.at[axis] = size.name ? symbol_for(s, symbols, size.name, axis) : p2b_int(ctx, size.min);
            }
            p2b_map_put(used, shape->input, input);
        }
        if (!type)
            p2b_fail_at(s->source, input->at, P2B_INVALID,
                        "this input has no shape: give it one, as in --shape %s=1,3,224,224", input->text);
        p2b_map_put(s->values, input->text,
                    p2b_script_define(s, plain_name(ctx, input->text), type, &s->graph->inputs));
    }
    for (size_t i = 0; i < options->shapes.count; i++)
        if (!p2b_map_get(used, options->shapes.at[i].input))
            p2b_fail(ctx, P2B_USAGE, "--shape names %s, which is no input", options->shapes.at[i].input);
}

/* Adds the tensors and numbers in `value` to the outputs, and its structure to `tree`. */
static void add_output(p2b_script *s, const p2b_script_value *value, p2b_buffer *tree, int depth)
{
    p2b_context *ctx = s->ctx;
    if (depth > P2B_MAX_GRAPH_DEPTH || s->graph->outputs.count > P2B_MAX_UNROLLING ||
        tree->count > P2B_MAX_JSON_RECORD_BYTES)
        p2b_script_fail(s, P2B_INVALID,
                        p2b_format(ctx, "the results are past the limit of %d, in %d levels", P2B_MAX_UNROLLING,
                                   P2B_MAX_GRAPH_DEPTH));
    if (value->number && value->number->value == value->value)
        p2b_script_fail(s, P2B_UNSUPPORTED, "a result is a size in a tensor");
    P2B_JSON_ITEM(ctx, tree, "{\"type\":%s,\"context\":%s,\"children_spec\":[",
                  value->container ? p2b_format(ctx, "\"builtins.%s\"", value->container) : "null",
                  !value->container          ? "null"
                  : *value->container == 'd' ? p2b_json_quote(ctx, p2b_json_texts(ctx, value->keys))
                                             : "\"null\"");
    if (!value->container)
        P2B_PUSH(ctx, s->graph->outputs, value->term);
    P2B_EACH (p2b_script_value *, item, value->items)
        add_output(s, item, tree, depth + 1);
    p2b_append(ctx, tree, "]}");
}

const p2b_text_block *p2b_text_of_script(p2b_source *source, const p2b_text_block *graph, const p2b_options *options)
{
    p2b_context *ctx = source->ctx;
    const p2b_statement boundary = {"prim", "Graph", .at = graph->at};
    p2b_script s = {ctx,
                    source,

                    P2B_NEW(ctx, p2b_text_block, 1),
                    p2b_map_new(ctx),
                    p2b_map_new(ctx),
                    !options->shapes.count,
                    &boundary};
    p2b_script_values results = {0};
    p2b_buffer tree = {0};
    s.graph->at = graph->at;
    read_inputs(&s, graph->inputs, options);
    P2B_EACH (p2b_statement *, statement, graph->statements) {
        s.statement = statement;
        read_statement(&s);
    }
    s.statement = &boundary;
    P2B_EACH (p2b_term *, output, graph->outputs)
        P2B_PUSH(ctx, results, value_of_term(&s, output));
    add_output(&s, results.count == 1 ? results.at[0] : p2b_script_list(&s, results, "tuple"), &tree, 0);
    p2b_statement *facts = p2b_add_statement(ctx, s.graph, "prim", "Program");
    facts->at = graph->at;
    P2B_PUSH(ctx, facts->attributes,
             p2b_keyed(p2b_term_new(ctx, P2B_TERM_STRING, p2b_format(ctx, "[1,%s]", tree.at)), "outputs"));
    return s.graph;
}
