/* The inputs, constants, containers and results of a TorchScript graph. */
#include "bridge/text/script.h"

#include <stdlib.h>
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/names.h"
#include "bridge/formats/pt2/identifiers.h"
#include "bridge/formats/pt2/pytree.h"
#include "bridge/formats/pt2/vocabulary.h"

enum {
    EXAMPLE_BATCH = 2,
    EXAMPLE_LENGTH = 64,
    BYTES_PER_BRANCH = 64 /* of the results' tree, beside its keys */
};

bool p2b_is_sequence(const p2b_value *value)
{
    return p2b_is_kind(value, P2B_LIST) && !(value->name && p2b_same_text(value->name, "dict"));
}

static p2b_value *container(const p2b_script *s, p2b_values items, const char *name)
{
    p2b_value *list = p2b_list(s->ctx, items.at, items.count);
    list->name = name;
    return list;
}

/* TorchScript writes True as 1, and 2.0 at times as 2, so a number follows the `type` that is stated for it. */
static p2b_value *value_of_term(const p2b_script *s, const p2b_term *term, const char *type)
{
    p2b_values items = {0};
    if (term->number && p2b_after(type, "bool"))
        return p2b_scalar(s->ctx, p2b_bool(s->ctx, !p2b_is(term->number, 0)));
    if (term->number && p2b_after(type, "float"))
        return p2b_scalar(s->ctx, p2b_sym_to_real(term->number));
    if (term->number || term->kind == P2B_TERM_NONE || term->kind == P2B_TERM_STRING)
        return p2b_value_of_term(s->scope, term);
    const p2b_value *known = term->kind == P2B_TERM_VALUE ? p2b_map_get(s->values, term->text) : NULL;
    if (term->kind != P2B_TERM_LIST && !known)
        FAIL(s->scope, term, "%s",
             term->kind != P2B_TERM_VALUE    ? "expected a name or a constant"
             : p2b_after(term->text, "self") ? "the graph reads its module: print it after torch.jit.freeze"
                                             : "this name is not defined");
    P2B_EACH (p2b_term *, item, term->items)
        P2B_PUSH(s->ctx, items, value_of_term(s, item, type));
    return known ? known->items[0] : container(s, items, NULL);
}

p2b_value *p2b_script_define(const p2b_script *s, const char *name, const p2b_value *type)
{
    P2B_EACH (p2b_sym *, size, type->sizes) {
        if (!p2b_has_plain_symbols(size, false))
            p2b_fail(s->ctx, P2B_UNSUPPORTED, "a size of the result depends on data");
        if (size->dtype != P2B_INT64 || size->max < 0)
            p2b_fail(s->ctx, P2B_INVALID, "a size of the result is negative, or no integer");
    }
    p2b_value *value = p2b_type_of(s->ctx, type);
    value->name = name;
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

static p2b_value *tensor_constant(const p2b_script *s, const p2b_term *result, const p2b_term *literal)
{
    p2b_value *type = p2b_script_declared(s, literal->type ? literal->type : result->type);
    p2b_sym *only = literal->items.count == 1 && (!type || !type->sizes.count) ? literal->items.at[0]->number : NULL;
    if (!type && !only)
        FAIL(s->scope, literal, "this tensor has no stated dtype and shape");
    const char *key = p2b_unique_name(s->ctx, s->taken, p2b_identifier_like(s->ctx, result->text));
    p2b_value *constant =
        type ? p2b_fill(s->scope, p2b_script_define(s, key, type), literal, true) : p2b_scalar(s->ctx, only);
    if (type)
        p2b_add_weight(s->scope, (p2b_weight){key, P2B_TENSOR_CONSTANT, false, constant}, s->statement->at);
    if (!type || type->dtype == P2B_INT64) /* a Python number that was traced shows as a bare Tensor */
        p2b_map_put_for(s->numbers, constant, only);
    return constant;
}

static p2b_value *constant(const p2b_script *s)
{
    const p2b_term *literal = p2b_find_term(s->statement->attributes, "value");
    const p2b_term *result = s->statement->results.count == 1 ? s->statement->results.at[0] : NULL;
    p2b_allow_only_attributes(s->statement, "value");
    if (!result || !result->type)
        p2b_fail(s->ctx, P2B_INVALID, "a constant has one result");
    if (literal && literal->kind == P2B_TERM_TENSOR)
        return tensor_constant(s, result, literal);
    return literal ? value_of_term(s, literal, result->type->text) : NULL;
}

static p2b_value *evaluate(const p2b_script *s)
{
    const p2b_statement *statement = s->statement;
    p2b_values arguments = {0};
    if (p2b_is_primitive(statement, "Constant"))
        return constant(s);
    P2B_EACH (p2b_term *, argument, statement->arguments) {
        if (argument->keyword)
            FAIL(s->scope, argument, "arguments by name need the first line `" P2B_TEXT_HEADER "%d`", P2B_TEXT_VERSION);
        P2B_PUSH(s->ctx, arguments, value_of_term(s, argument, ""));
    }
    if (statement->blocks.count)
        p2b_fail(s->ctx, P2B_UNSUPPORTED, "TorchScript's control flow is not read; trace the model");
    p2b_allow_attributes(statement, "");
    bool is_dict = p2b_is_primitive(statement, "DictConstruct");
    for (size_t i = 0; is_dict && i < arguments.count; i += 2)
        if (i + 1 == arguments.count || !p2b_is_kind(arguments.at[i], P2B_TEXT))
            p2b_fail(s->ctx, P2B_UNSUPPORTED, "the keys must be strings");
    if (is_dict || p2b_is_primitive(statement, "ListConstruct TupleConstruct"))
        return container(s, arguments, is_dict ? "dict" : *statement->name == 'T' ? "tuple" : NULL);
    p2b_value *packed = arguments.count == 1 ? arguments.at[0] : NULL;
    if (p2b_is_primitive(statement, "ListUnpack TupleUnpack") && p2b_is_sequence(packed))
        return statement->results.count == 1 && packed->count == 1 ? packed->items[0] : packed;
    return p2b_script_call(s, arguments);
}

static void read_statement(p2b_script *s, const p2b_statement *statement)
{
    p2b_terms results = statement->results;
    s->statement = statement;
    statement->source->at = statement->at;
    statement->source->subject = p2b_format(s->ctx, "%s::%s: ", statement->space, statement->name);
    p2b_value *value = evaluate(s);
    if (results.count > 1 && (!p2b_is_sequence(value) || value->count != results.count))
        p2b_fail(s->ctx, P2B_INVALID, "it has another number of results");
    P2B_EACH (p2b_term *, result, results) {
        if (result->kind != P2B_TERM_VALUE || p2b_map_get(s->values, result->text))
            FAIL(s->scope, result, "expected a name that is not defined yet");
        p2b_map_put(s->values, result->text,
                    p2b_list(s->ctx, results.count > 1 ? &value->items[result_index] : &value, 1));
    }
    statement->source->subject = "";
}

static p2b_sym *symbol_for(const p2b_script *s, p2b_map *symbols, const char *name, size_t axis)
{
    p2b_context *ctx = s->ctx;
    p2b_sym *symbol = p2b_same_text(name, P2B_ANY_SIZE) ? NULL : p2b_map_get(symbols, name);
    if (symbol)
        return symbol;
    symbol = p2b_symbol(ctx, p2b_format(ctx, "s%zu", s->scope->module->ranges.count), P2B_INT64, 1, INT64_MAX);
    p2b_set_example(symbol, axis ? EXAMPLE_LENGTH : EXAMPLE_BATCH);
    P2B_PUSH(ctx, s->scope->module->ranges, ((p2b_range){symbol, 1, INT64_MAX}));
    p2b_map_put(symbols, name, (void *)symbol);
    return symbol;
}

/* TorchScript adds a number to a name, so `x` stands for `x.1` too. */
static const char *plain_name(p2b_context *ctx, const char *name)
{
    return p2b_substring(ctx, name, strcspn(name, "."));
}

static void read_inputs(const p2b_script *s, p2b_terms inputs)
{
    const p2b_options *options = s->scope->source->options;
    p2b_context *ctx = s->ctx;
    p2b_map *symbols = p2b_map_new(ctx), *used = p2b_map_new(ctx);
    P2B_EACH (p2b_term *, input, inputs) {
        if (input->kind != P2B_TERM_VALUE)
            FAIL(s->scope, input, "expected an input, such as %%x : Tensor");
        if (!input_index && p2b_after(input->type->text, "__torch__"))
            continue;
        p2b_value *type = p2b_script_declared(s, input->type);
        if (!p2b_same_text(input->type->text, "Tensor") && !p2b_dtype_of_word(input->type->text))
            P2B_FAIL_AT(s->scope->source, input->type->at, P2B_UNSUPPORTED,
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
            FAIL(s->scope, input, "this input has no shape: give it one, as in --shape %s=1,3,224,224", input->text);
        p2b_value *value = p2b_script_define(s, plain_name(ctx, input->text), type);
        p2b_map_put(s->values, input->text, p2b_list(ctx, &value, 1));
        p2b_add_input(s->scope, value, value->name);
    }
    for (size_t i = 0; i < options->shapes.count; i++)
        if (!p2b_map_get(used, options->shapes.at[i].input))
            p2b_fail(ctx, P2B_USAGE, "--shape names %s, which is no input", options->shapes.at[i].input);
}

/* Adds the tensors and numbers in `value` to the outputs, and its structure to `tree`. */
static void add_output(const p2b_script *s, p2b_value *value, p2b_json *tree, int depth, size_t *bytes)
{
    p2b_context *ctx = s->ctx;
    bool is_leaf = !p2b_is_kind(value, P2B_LIST);
    p2b_json children = {0};
    p2b_strings keys = {0};
    *bytes += BYTES_PER_BRANCH;
    if (depth > P2B_MAX_GRAPH_DEPTH || s->scope->graph->outputs.count > P2B_MAX_UNROLLING ||
        *bytes > P2B_MAX_JSON_RECORD_BYTES)
        p2b_fail(ctx, P2B_INVALID, "the results are past the limit of %d, in %d levels", P2B_MAX_UNROLLING,
                 P2B_MAX_GRAPH_DEPTH);
    if (p2b_is_kind(value, P2B_SCALAR) && p2b_map_get_for(s->numbers, value))
        p2b_fail(ctx, P2B_UNSUPPORTED, "a result is a size in a tensor, or a constant of no stated dtype");
    if (is_leaf)
        P2B_PUSH(ctx, s->scope->graph->outputs, value);
    for (size_t i = 0; !is_leaf && i < value->count; i++) {
        if (!p2b_is_sequence(value)) {
            P2B_PUSH(ctx, keys, value->items[i]->text);
            *bytes += strlen(value->items[i++]->text);
        }
        add_output(s, value->items[i], &children, depth + 1, bytes);
    }
    p2b_put_tree(ctx, tree, is_leaf ? NULL : value->name ? value->name : "list", keys, &children);
}

void p2b_build_script(const p2b_text_scope *scope, const p2b_text_block *graph)
{
    p2b_context *ctx = scope->ctx;
    p2b_script s = {
        ctx, scope, p2b_map_new(ctx), p2b_map_new(ctx), p2b_map_new(ctx), p2b_map_new(ctx), p2b_map_new(ctx)};
    p2b_values results = {0};
    p2b_json tree = {0};
    scope->source->at = graph->at;
    read_inputs(&s, graph->inputs);
    P2B_EACH (p2b_statement *, statement, graph->statements)
        read_statement(&s, statement);
    scope->source->at = graph->at;
    P2B_EACH (p2b_term *, output, graph->outputs)
        P2B_PUSH(ctx, results, value_of_term(&s, output, ""));
    add_output(&s, results.count == 1 ? results.at[0] : container(&s, results, "tuple"), &tree, 0, &(size_t){0});
    scope->module->input_tree = p2b_flat_input_tree(ctx, scope->graph->inputs.count);
    scope->module->output_tree = p2b_tree_text(ctx, &tree);
}
