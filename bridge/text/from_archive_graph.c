/* The types, arguments and nodes of an archive's JSON, as a tree. */
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/formats/pt2/expressions.h"
#include "bridge/formats/pt2/read_origin.h"
#include "bridge/ir/sym_text.h"
#include "bridge/text/archive_reader.h"

p2b_term *p2b_term_of_size(const p2b_archive_reader *r, p2b_sym *size)
{
    if (!p2b_has_plain_symbols(size))
        p2b_fail(r->ctx, P2B_UNSUPPORTED, "a size expression has a function that the text form lacks");
    return p2b_term_new(r->ctx, P2B_TERM_SIZE, p2b_sym_print(size, NULL));
}

static const char *device_name(const p2b_archive_reader *r, json_object *device)
{
    json_object *index = p2b_json_optional(device, "index");
    const char *kind = p2b_json_text_at(r->ctx, device, "type");
    return index ? p2b_format(r->ctx, "%s:%lld", kind, (long long)p2b_json_integer(r->ctx, index)) : kind;
}

p2b_term *p2b_term_of_tensor_type(const p2b_archive_reader *r, p2b_span record)
{
    p2b_context *ctx = r->ctx;
    p2b_term **known = (p2b_term **)p2b_map_slot(r->type_terms, record.start, p2b_span_size(record));
    if (*known)
        return *known;
    const p2b_value *value = p2b_read_tensor_type(r->types, record);
    if (!value->dtype)
        p2b_fail(ctx, P2B_UNSUPPORTED, "a tensor is sparse, or has a dtype that the text form lacks");
    p2b_term *type = p2b_term_new(ctx, P2B_TERM_CALL, p2b_type_word(value->dtype)),
             *strides = p2b_term_new(ctx, P2B_TERM_LIST, NULL);
    p2b_sizes usual = p2b_dense_strides(ctx, value->sizes);
    bool is_dense = true;
    for (int axis = 0; axis < value->sizes.count; axis++) {
        P2B_PUSH(ctx, type->items, p2b_term_of_size(r, value->sizes.at[axis]));
        P2B_PUSH(ctx, strides->items, p2b_term_of_size(r, value->layout->strides.at[axis]));
        is_dense &= value->layout->strides.at[axis] == usual.at[axis] || p2b_is(value->sizes.at[axis], 1);
    }
    if (!is_dense)
        P2B_PUSH(ctx, type->items, p2b_keyed(strides, "strides"));
    if (!p2b_is(value->layout->offset, 0))
        P2B_PUSH(ctx, type->items, p2b_keyed(p2b_term_of_size(r, value->layout->offset), "offset"));
    const char *device = device_name(r, p2b_json_get(ctx, p2b_json_parse(ctx, record), "device"));
    if (!p2b_same_text(device, "cpu"))
        P2B_PUSH(ctx, type->items, p2b_keyed(p2b_term_new(ctx, P2B_TERM_STRING, device), "device"));
    type->holds = 'T';
    return *known = type;
}

p2b_term *p2b_term_of_number_type(const p2b_archive_reader *r, const char *word, p2b_term *value)
{
    p2b_term *type = p2b_term_new(r->ctx, P2B_TERM_CALL, word);
    P2B_PUSH(r->ctx, type->items, value);
    type->holds = (char)(*word & ~' ');
    return type;
}

static p2b_term *value_term(const p2b_archive_reader *r, const char *name, bool is_definition)
{
    const p2b_term *type = p2b_map_get(r->values, name);
    p2b_term *term = p2b_term_new(r->ctx, P2B_TERM_VALUE, name);
    if (!type)
        p2b_fail(r->ctx, P2B_INVALID, "the value `%s` has no recorded type", name);
    term->holds = type->holds;
    term->type = is_definition ? type : NULL;
    return term;
}

static p2b_term *enum_term(const p2b_archive_reader *r, const char *variant, int64_t number)
{
    p2b_strings words =
        p2b_split(r->ctx, p2b_same_text(variant, "as_layout") ? P2B_LAYOUT_WORDS : P2B_MEMORY_FORMAT_WORDS, ' ');
    bool is_dtype = p2b_same_text(variant, "as_scalar_type");
    if (is_dtype ? !p2b_dtype_from_archive(number) : number < 1 || number >= (int64_t)words.count)
        p2b_fail(r->ctx, P2B_UNSUPPORTED, "the text form lacks the number %lld of %s", (long long)number, variant);
    return p2b_term_new(r->ctx, P2B_TERM_WORD,
                        is_dtype ? p2b_dtypes[p2b_dtype_from_archive(number)].name : words.at[number]);
}

static p2b_term *variant_term(const p2b_archive_reader *r, const char *variant, json_object *payload,
                              bool is_definition)
{
    p2b_context *ctx = r->ctx;
    p2b_sym *number = p2b_read_literal(ctx, variant, payload);
    p2b_term *term = p2b_term_new(ctx, P2B_TERM_CALL, NULL);
    if (number)
        return p2b_number_term(number);
    if (p2b_has_word("as_tensor as_name", variant))
        return value_term(r,
                          p2b_same_text(variant, "as_name") ? p2b_json_text(ctx, payload)
                                                            : p2b_json_text_at(r->ctx, payload, "name"),
                          is_definition);
    if (p2b_has_word("as_none as_string", variant))
        return p2b_same_text(variant, "as_none") ? p2b_term_new(ctx, P2B_TERM_NONE, NULL)
                                                 : p2b_term_new(ctx, P2B_TERM_STRING, p2b_json_text(ctx, payload));
    if (p2b_has_word("as_scalar_type as_layout as_memory_format", variant))
        return enum_term(r, variant, p2b_json_integer(ctx, payload));
    if (p2b_has_word("as_sym_int as_sym_float as_sym_bool as_optional_tensor", variant)) {
        payload = p2b_json_variant(ctx, payload, &variant);
        return variant_term(r, variant, payload, is_definition);
    }
    if (p2b_same_text(variant, "as_device")) {
        term->text = "device";
        P2B_PUSH(ctx, term->items, p2b_term_new(ctx, P2B_TERM_STRING, device_name(r, payload)));
    } else if (p2b_same_text(variant, "as_complex")) {
        term->text = "complex";
        for (int i = 0; i < 2; i++)
            P2B_PUSH(
                ctx, term->items,
                p2b_number_term(p2b_real(ctx, p2b_json_real(ctx, p2b_json_get(ctx, payload, i ? "imag" : "real")))));
    } else if (p2b_ends_with(variant, "s") && !strstr(variant, "list") && !strstr(variant, "nested")) {
        const char *singular = p2b_substring(ctx, variant, strlen(variant) - 1);
        *term = (p2b_term){P2B_TERM_LIST};
        for (size_t i = 0, count = p2b_json_length(ctx, payload); i < count; i++)
            P2B_PUSH(ctx, term->items, variant_term(r, singular, json_object_array_get_idx(payload, i), is_definition));
    } else {
        p2b_fail(ctx, P2B_UNSUPPORTED, "the text form lacks arguments of the kind %s", variant);
    }
    return term;
}

static p2b_term *argument_term(const p2b_archive_reader *r, p2b_span argument, bool is_definition)
{
    const char *variant;
    json_object *payload = p2b_json_variant(r->ctx, p2b_json_parse(r->ctx, argument), &variant);
    return variant_term(r, variant, payload, is_definition);
}

static p2b_terms argument_terms(const p2b_archive_reader *r, p2b_span list, bool are_definitions)
{
    p2b_terms terms = {0};
    for (p2b_json_cursor item = p2b_json_elements(r->ctx, list); p2b_json_next(&item);)
        P2B_PUSH(r->ctx, terms, argument_term(r, item.value, are_definitions));
    return terms;
}

/* Names and the overload are left out where parsing would find the same again. */
static void name_operator(const p2b_archive_reader *r, p2b_statement *statement, const char *target)
{
    const char *shorter = p2b_after(target, "torch.ops."), *whole = shorter ? shorter : target,
               *dot = strchr(whole, '.');
    if (!dot)
        p2b_fail(r->ctx, P2B_UNSUPPORTED, "the text form lacks the operator `%s`", target);
    statement->space = p2b_substring(r->ctx, whole, (size_t)(dot - whole));
    statement->name = dot + 1;
    const char *name = p2b_substring(r->ctx, dot + 1, strcspn(dot + 1, ".")), *overload = strchr(dot + 1, '.');
    bool is_aten = shorter && overload && p2b_same_text(statement->space, "aten");
    const p2b_schema *schema =
        is_aten ? p2b_find_overload(r->ctx, name, p2b_same_text(overload, ".default") ? "" : overload + 1,
                                    statement->arguments)
                : NULL;
    P2B_EACH (p2b_term *, argument, statement->arguments) {
        bool is_in_place = schema && argument_index < schema->count &&
                           p2b_same_text(argument->keyword, schema->at[argument_index].name) &&
                           (!argument_index || !statement->arguments.at[argument_index - 1]->keyword);
        argument->keyword = is_in_place || !shorter || !*argument->keyword ? NULL : argument->keyword;
    }
    if (schema && schema == p2b_find_overload(r->ctx, name, NULL, statement->arguments))
        statement->name = name;
}

static void read_node(const p2b_archive_reader *r, p2b_text_block *block, p2b_span node, int depth)
{
    p2b_context *ctx = r->ctx;
    p2b_span target, inputs, outputs, metadata, is_single, name, argument, subgraph;
    p2b_origin origin = {0};
    P2B_JSON_FIELDS(ctx, node, {"target", &target}, {"inputs", &inputs}, {"outputs", &outputs},
                    {"metadata", &metadata, true}, {"is_hop_single_tensor_return", &is_single, true});
    p2b_statement *statement = p2b_add_statement(ctx, block, NULL, NULL);
    for (p2b_json_cursor input = p2b_json_elements(ctx, inputs); p2b_json_next(&input);) {
        P2B_JSON_FIELDS(ctx, input.value, {"name", &name}, {"arg", &argument});
        P2B_JSON_FIELDS(ctx, argument, {"as_graph", &subgraph, true});
        p2b_term *term = subgraph.start
                             ? p2b_term_new(ctx, P2B_TERM_WORD, p2b_format(ctx, "block%zu", statement->blocks.count))
                             : argument_term(r, argument, false);
        P2B_PUSH(ctx, statement->arguments, p2b_keyed(term, p2b_span_text(ctx, name)));
        P2B_JSON_FIELDS(ctx, subgraph, {"graph", &subgraph, true});
        if (subgraph.start)
            P2B_PUSH(ctx, statement->blocks, p2b_block_of_graph(*r, subgraph, depth + 1));
    }
    statement->results = argument_terms(r, outputs, true);
    name_operator(r, statement, p2b_span_text(ctx, target));
    if (statement->blocks.count && statement->results.count == 1 && !(is_single.start && *is_single.start == 'f') &&
        statement->results.at[0]->kind == P2B_TERM_VALUE)
        P2B_PUSH(ctx, statement->attributes, p2b_keyed(p2b_number_term(p2b_int(ctx, 1)), "bare"));
    p2b_read_origin(ctx, r->origins, metadata, &origin);
    statement->label = origin.module_path;
}

p2b_text_block *p2b_block_of_graph(p2b_archive_reader r, p2b_span graph, int depth)
{
    static const char *const KINDS[] = {NULL, "int", "bool", "float"};
    p2b_context *ctx = r.ctx;
    p2b_text_block *block = P2B_NEW(ctx, p2b_text_block, 1);
    p2b_span inputs, outputs, nodes, is_single, tables[P2B_COUNT(KINDS)];
    if (depth > P2B_MAX_GRAPH_DEPTH)
        p2b_fail(ctx, P2B_INVALID, "graphs are nested past the limit of %d levels", P2B_MAX_GRAPH_DEPTH);
    P2B_JSON_FIELDS(ctx, graph, {"inputs", &inputs}, {"outputs", &outputs}, {"nodes", &nodes},
                    {"is_single_tensor_return", &is_single, true}, {"tensor_values", &tables[0]},
                    {"sym_int_values", &tables[1], true}, {"sym_bool_values", &tables[2], true},
                    {"sym_float_values", &tables[3], true});
    r.values = p2b_map_new(ctx);
    for (size_t i = 0; i < P2B_COUNT(KINDS); i++)
        for (p2b_json_cursor entry = p2b_json_members(ctx, tables[i]); p2b_json_next(&entry);)
            p2b_map_put(r.values, p2b_span_text(ctx, entry.key),
                        i ? p2b_term_of_number_type(
                                &r, KINDS[i], p2b_term_of_size(&r, p2b_read_scalar_type(r.types, entry.value)->scalar))
                          : p2b_term_of_tensor_type(&r, entry.value));
    block->inputs = argument_terms(&r, inputs, true);
    for (p2b_json_cursor node = p2b_json_elements(ctx, nodes); p2b_json_next(&node);)
        read_node(&r, block, node.value, depth);
    block->outputs = argument_terms(&r, outputs, false);
    block->returns_bare_value = is_single.start && *is_single.start == 't' && block->outputs.count == 1;
    return block;
}
