/* An archive's JSON as a tree. It does not go through the IR, so it shows any operator just as it was saved. */
#include <string.h>

#include "bridge/base/json_write.h"
#include "bridge/base/limits.h"
#include "bridge/base/names.h"
#include "bridge/formats/pt2_expressions.h"
#include "bridge/formats/pt2_origin.h"
#include "bridge/formats/pt2_read.h"
#include "bridge/formats/pt2_trees.h"
#include "bridge/formats/pt2_types.h"
#include "bridge/ir/sym_text.h"
#include "bridge/text/forms.h"
#include "bridge/text/overloads.h"

typedef struct {
    p2b_context *ctx;
    const p2b_archive *archive;
    p2b_type_reader *types;
    p2b_overloads *overloads;
    p2b_map *origins, *type_terms;
    p2b_map *values; /* of the graph being read: their types, by name */
} reader;

static const char *field(const reader *r, json_object *object, const char *key)
{
    return p2b_json_text(r->ctx, p2b_json_get(r->ctx, object, key));
}

static p2b_term *size_term(const reader *r, p2b_sym *size)
{
    if (!p2b_has_plain_symbols(size))
        p2b_fail(r->ctx, P2B_UNSUPPORTED, "a size expression has a function that the text form lacks");
    return p2b_term_new(r->ctx, P2B_TERM_SIZE, p2b_sym_print(size, NULL));
}

static const char *device_name(const reader *r, json_object *device)
{
    json_object *index = p2b_json_optional(device, "index");
    const char *kind = field(r, device, "type");
    return index ? p2b_format(r->ctx, "%s:%lld", kind, (long long)p2b_json_integer(r->ctx, index)) : kind;
}

static p2b_term *tensor_type(const reader *r, p2b_span record)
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
        P2B_PUSH(ctx, type->items, size_term(r, value->sizes.at[axis]));
        P2B_PUSH(ctx, strides->items, size_term(r, value->layout->strides.at[axis]));
        is_dense &= value->layout->strides.at[axis] == usual.at[axis] || p2b_is(value->sizes.at[axis], 1);
    }
    if (!is_dense)
        P2B_PUSH(ctx, type->items, p2b_keyed(strides, "strides"));
    if (!p2b_is(value->layout->offset, 0))
        P2B_PUSH(ctx, type->items, p2b_keyed(size_term(r, value->layout->offset), "offset"));
    const char *device = device_name(r, p2b_json_get(ctx, p2b_json_parse(ctx, record), "device"));
    if (!p2b_same_text(device, "cpu"))
        P2B_PUSH(ctx, type->items, p2b_keyed(p2b_term_new(ctx, P2B_TERM_STRING, device), "device"));
    type->holds = 'T';
    return *known = type;
}

static p2b_term *number_type(const reader *r, const char *word, p2b_term *value)
{
    p2b_term *type = p2b_term_new(r->ctx, P2B_TERM_CALL, word);
    P2B_PUSH(r->ctx, type->items, value);
    type->holds = (char)(*word & ~' ');
    return type;
}

static p2b_term *value_term(const reader *r, const char *name, bool is_definition)
{
    const p2b_term *type = p2b_map_get(r->values, name);
    p2b_term *term = p2b_term_new(r->ctx, P2B_TERM_VALUE, name);
    if (!type)
        p2b_fail(r->ctx, P2B_INVALID, "the value `%s` has no recorded type", name);
    term->holds = type->holds;
    term->type = is_definition ? type : NULL;
    return term;
}

static p2b_term *enum_term(const reader *r, const char *variant, int64_t number)
{
    p2b_strings words =
        p2b_split(r->ctx, p2b_same_text(variant, "as_layout") ? P2B_LAYOUT_WORDS : P2B_MEMORY_FORMAT_WORDS, ' ');
    bool is_dtype = p2b_same_text(variant, "as_scalar_type");
    if (is_dtype ? !p2b_dtype_from_archive(number) : number < 1 || number >= (int64_t)words.count)
        p2b_fail(r->ctx, P2B_UNSUPPORTED, "the text form lacks the number %lld of %s", (long long)number, variant);
    return p2b_term_new(r->ctx, P2B_TERM_WORD,
                        is_dtype ? p2b_dtypes[p2b_dtype_from_archive(number)].name : words.at[number]);
}

static p2b_term *variant_term(const reader *r, const char *variant, json_object *payload, bool is_definition)
{
    p2b_context *ctx = r->ctx;
    p2b_sym *number = p2b_read_literal(ctx, variant, payload);
    p2b_term *term = p2b_term_new(ctx, P2B_TERM_CALL, NULL);
    if (number)
        return p2b_number_term(number);
    if (p2b_has_word("as_tensor as_name", variant))
        return value_term(r,
                          p2b_same_text(variant, "as_name") ? p2b_json_text(ctx, payload) : field(r, payload, "name"),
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

static p2b_term *argument_term(const reader *r, p2b_span argument, bool is_definition)
{
    const char *variant;
    json_object *payload = p2b_json_variant(r->ctx, p2b_json_parse(r->ctx, argument), &variant);
    return variant_term(r, variant, payload, is_definition);
}

static p2b_terms argument_terms(const reader *r, p2b_span list, bool are_definitions)
{
    p2b_terms terms = {0};
    for (p2b_json_cursor item = p2b_json_elements(r->ctx, list); p2b_json_next(&item);)
        P2B_PUSH(r->ctx, terms, argument_term(r, item.value, are_definitions));
    return terms;
}

/* Names and the overload are left out where parsing would find the same again. */
static void name_operator(const reader *r, p2b_statement *statement, const char *target)
{
    const char *shorter = p2b_after(target, "torch.ops."), *whole = shorter ? shorter : target,
               *dot = strchr(whole, '.');
    if (!dot)
        p2b_fail(r->ctx, P2B_UNSUPPORTED, "the text form lacks the operator `%s`", target);
    statement->space = p2b_substring(r->ctx, whole, (size_t)(dot - whole));
    statement->name = dot + 1;
    const char *name = p2b_substring(r->ctx, dot + 1, strcspn(dot + 1, ".")), *overload = strchr(dot + 1, '.');
    bool is_aten = shorter && overload && p2b_same_text(statement->space, "aten");
    const p2b_overload *schema =
        is_aten ? p2b_find_overload(r->overloads, name, p2b_same_text(overload, ".default") ? "" : overload + 1,
                                    statement->arguments)
                : NULL;
    P2B_EACH (p2b_term *, argument, statement->arguments) {
        bool is_in_place = schema && argument_index < schema->names.count &&
                           p2b_same_text(argument->keyword, schema->names.at[argument_index]) &&
                           (!argument_index || !statement->arguments.at[argument_index - 1]->keyword);
        argument->keyword = is_in_place || !shorter || !*argument->keyword ? NULL : argument->keyword;
    }
    if (schema && schema == p2b_find_overload(r->overloads, name, NULL, statement->arguments))
        statement->name = name;
}

static p2b_text_block *read_graph(reader r, p2b_span graph, int depth);

static void read_node(const reader *r, p2b_text_block *block, p2b_span node, int depth)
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
            P2B_PUSH(ctx, statement->blocks, read_graph(*r, subgraph, depth + 1));
    }
    statement->results = argument_terms(r, outputs, true);
    name_operator(r, statement, p2b_span_text(ctx, target));
    if (statement->blocks.count && statement->results.count == 1 && !(is_single.start && *is_single.start == 'f') &&
        statement->results.at[0]->kind == P2B_TERM_VALUE)
        P2B_PUSH(ctx, statement->attributes, p2b_keyed(p2b_number_term(p2b_int(ctx, 1)), "bare"));
    p2b_read_origin(ctx, r->origins, metadata, &origin);
    statement->label = origin.module_path;
}

static p2b_text_block *read_graph(reader r, p2b_span graph, int depth)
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
                        i ? number_type(&r, KINDS[i], size_term(&r, p2b_read_scalar_type(r.types, entry.value)->scalar))
                          : tensor_type(&r, entry.value));
    block->inputs = argument_terms(&r, inputs, true);
    for (p2b_json_cursor node = p2b_json_elements(ctx, nodes); p2b_json_next(&node);)
        read_node(&r, block, node.value, depth);
    block->outputs = argument_terms(&r, outputs, false);
    block->returns_bare_value = is_single.start && *is_single.start == 't' && block->outputs.count == 1;
    return block;
}

#define ATTRIBUTE(r, statement, keyword, term) P2B_PUSH((r)->ctx, (statement)->attributes, p2b_keyed(term, keyword))
#define STRING(r, text) p2b_term_new((r)->ctx, P2B_TERM_STRING, text)
#define INTEGER(r, number) p2b_number_term(p2b_int((r)->ctx, number))

/* The weights' inputs, and which are buffers, by key. */
typedef struct {
    p2b_map *inputs, *buffers, *taken, *storages;
} signature;

static p2b_term *storage_term(const reader *r, const char *key, p2b_zip_entry *blob, p2b_dtype dtype)
{
    p2b_tensor storage = {dtype,
                          1,
                          P2B_NEW(r->ctx, int64_t, 1),
                          blob ? blob->size / (int64_t)p2b_dtypes[dtype].size : 0,
                          .blob = blob,
                          .strides = p2b_duplicate(r->ctx, &(int64_t){1}, 1, sizeof(int64_t)),
                          .owner = p2b_format(r->ctx, "the weight `%s`", key)};
    *(int64_t *)storage.sizes = storage.count;
    p2b_term *term = p2b_term_new(r->ctx, P2B_TERM_TENSOR, NULL);
    term->tensor = p2b_duplicate(r->ctx, &storage, 1, sizeof storage);
    return term;
}

static void read_weight(const reader *r, p2b_text_block *graph, const signature *known, const char *key,
                        p2b_span record, bool is_state)
{
    p2b_context *ctx = r->ctx;
    p2b_span path, is_parameter, meta, requires_grad;
    P2B_JSON_FIELDS(ctx, record, {"path_name", &path}, {"is_param", &is_parameter}, {"tensor_meta", &meta});
    P2B_JSON_FIELDS(ctx, meta, {"requires_grad", &requires_grad});
    bool is_trained = is_state && *is_parameter.start == 't',
         is_buffer = !is_trained && (is_state || p2b_map_get(known->buffers, key));
    p2b_statement *weight = p2b_add_statement(ctx, graph, "prim",
                                              is_trained  ? "Parameter"
                                              : is_buffer ? "Buffer"
                                                          : "Constant");
    const char *name = p2b_map_get(known->inputs, key);
    p2b_term *result =
        p2b_term_new(ctx, P2B_TERM_VALUE, name ? name : p2b_unique_name(ctx, known->taken, "unused_weight"));
    result->type = tensor_type(r, meta);
    P2B_PUSH(ctx, weight->results, result);
    ATTRIBUTE(r, weight, "key", STRING(r, key));
    if (is_buffer && !is_state)
        ATTRIBUTE(r, weight, "persistent", INTEGER(r, 0));
    if (is_trained != (*requires_grad.start == 't'))
        ATTRIBUTE(r, weight, "requires_grad", INTEGER(r, !is_trained));
    p2b_zip_entry *blob = p2b_archive_find(
        r->archive, p2b_format(ctx, "data/%s/%s", is_state ? "weights" : "constants", p2b_span_text(ctx, path)));
    const char *owner = blob && blob->size ? p2b_map_get_for(known->storages, blob) : NULL;
    p2b_value *type = p2b_read_tensor_type(r->types, meta);
    p2b_term *storage = owner ? p2b_term_new(ctx, P2B_TERM_VALUE, owner) : storage_term(r, key, blob, type->dtype);
    if (!owner && storage->tensor->count != p2b_sizes_product(ctx, type->sizes)->min)
        ATTRIBUTE(r, weight, "stored", INTEGER(r, storage->tensor->count));
    ATTRIBUTE(r, weight, owner ? "shares" : "value", storage);
    p2b_map_put_for(known->storages, blob, owner ? owner : result->text);
}

/* A fixed argument has its value in its type. */
static p2b_term *fixed_input(const reader *r, const char *name, p2b_term *value)
{
    p2b_term *input = p2b_term_new(r->ctx, P2B_TERM_VALUE, name);
    input->type = value->kind == P2B_TERM_NONE     ? p2b_term_new(r->ctx, P2B_TERM_WORD, "NoneType")
                  : value->kind == P2B_TERM_STRING ? number_type(r, "str", value)
                                                   : number_type(r, p2b_number_kind(value->number->dtype), value);
    return input;
}

static void read_input_specs(const reader *r, p2b_text_block *graph, const p2b_text_block *body, p2b_span specs,
                             const signature *known)
{
    p2b_context *ctx = r->ctx;
    p2b_json_cursor item = p2b_json_elements(ctx, specs);
    for (size_t i = 0; i < body->inputs.count && p2b_json_next(&item); i++) {
        const char *kind;
        json_object *spec = p2b_json_variant(ctx, p2b_json_parse(ctx, item.value), &kind);
        p2b_term *input = body->inputs.at[i];
        if (input->kind == P2B_TERM_VALUE)
            p2b_claim_name(ctx, known->taken, input->text);
        if (p2b_has_word("user_input constant_input", kind)) {
            const char *name = *kind == 'c' ? field(r, spec, "name") : p2b_format(ctx, "input_%zu", i);
            P2B_PUSH(ctx, graph->inputs, input->kind == P2B_TERM_VALUE ? input : fixed_input(r, name, input));
            continue;
        }
        const char *key = field(r, spec, p2b_format(ctx, "%s_name", kind));
        p2b_map_put(known->inputs, key, input->text);
        p2b_map_put(known->buffers, key, p2b_same_text(kind, "buffer") ? key : NULL);
    }
}

static void read_output_specs(const reader *r, p2b_text_block *graph, const p2b_text_block *body, p2b_span specs,
                              const signature *known)
{
    p2b_context *ctx = r->ctx;
    p2b_json_cursor item = p2b_json_elements(ctx, specs);
    for (size_t i = 0; i < body->outputs.count && p2b_json_next(&item); i++) {
        const char *kind;
        json_object *spec = p2b_json_variant(ctx, p2b_json_parse(ctx, item.value), &kind);
        if (p2b_same_text(kind, "user_output")) {
            P2B_PUSH(ctx, graph->outputs, body->outputs.at[i]);
            continue;
        }
        const char *target =
            field(r, spec, p2b_format(ctx, "%.*s_name", (int)(strlen(kind) - strlen("_mutation")), kind));
        const char *name = *kind == 'u' ? target : p2b_map_get(known->inputs, target);
        p2b_statement *update = p2b_add_statement(ctx, graph, "prim", "Update");
        P2B_PUSH(ctx, update->arguments, p2b_term_new(ctx, P2B_TERM_VALUE, name ? name : target));
        P2B_PUSH(ctx, update->arguments, body->outputs.at[i]);
    }
}

static void read_ranges(const reader *r, p2b_text_block *graph, p2b_span ranges)
{
    for (p2b_json_cursor entry = p2b_json_members(r->ctx, ranges); p2b_json_next(&entry);) {
        p2b_sym *size = p2b_sym_parse(r->ctx, p2b_span_text(r->ctx, entry.key));
        p2b_statement *range = p2b_add_statement(r->ctx, graph, "prim", "Range");
        json_object *bounds = p2b_json_parse(r->ctx, entry.value);
        ATTRIBUTE(r, range, "size", STRING(r, size_term(r, size)->text));
        for (int i = 0; i < 2; i++)
            if (json_object_is_type(p2b_json_optional(bounds, i ? "max_val" : "min_val"), json_type_int))
                ATTRIBUTE(r, range, i ? "max" : "min",
                          INTEGER(r, json_object_get_int64(p2b_json_optional(bounds, i ? "max_val" : "min_val"))));
        if (size->has_example)
            ATTRIBUTE(r, range, "example", INTEGER(r, size->number.integer));
    }
}

static void read_program_facts(const reader *r, p2b_text_block *graph, const p2b_module *module, p2b_span verifiers)
{
    p2b_context *ctx = r->ctx;
    p2b_statement *program = p2b_add_statement(ctx, graph, "prim", "Program");
    p2b_strings dialects = p2b_span_texts(ctx, verifiers), extras = p2b_archive_list(r->archive, "extra");
    ATTRIBUTE(r, program, "dialect", STRING(r, dialects.count ? dialects.at[0] : "TRAINING"));
    if (module->argument_names.count)
        ATTRIBUTE(r, program, "arguments", p2b_strings_term(ctx, module->argument_names));
    if (module->input_tree && !p2b_same_tree(module->input_tree, p2b_flat_input_tree(ctx, graph->inputs.count)))
        ATTRIBUTE(r, program, "inputs", STRING(r, module->input_tree));
    if (module->output_tree && !p2b_same_tree(module->output_tree, p2b_flat_output_tree(ctx, graph->outputs.count)))
        ATTRIBUTE(r, program, "outputs", STRING(r, module->output_tree));
    if (module->guards.count)
        ATTRIBUTE(r, program, "guards", p2b_strings_term(ctx, module->guards));
    P2B_EACH (const char *, path, extras) {
        p2b_zip_entry *entry =
            strchr(path, '/') ? p2b_archive_find(r->archive, p2b_format(ctx, "extra%s", strchr(path, '/'))) : NULL;
        if (!entry)
            continue;
        p2b_statement *file = p2b_add_statement(ctx, graph, "prim", "File");
        p2b_term *content = STRING(r, p2b_zip_load(entry, P2B_MAX_JSON_BYTES));
        content->length = (size_t)entry->size;
        ATTRIBUTE(r, file, "name", STRING(r, strchr(path, '/') + 1));
        ATTRIBUTE(r, file, "content", content);
    }
}

const p2b_text_block *p2b_text_of_archive(const p2b_archive *archive)
{
    /* The reader checks the archive. Its symbols have ranges, which would simplify the expressions, so ours are apart.
     */
    const p2b_module *module = p2b_read_archive(archive);
    p2b_context *ctx = p2b_context_within(archive->ctx);
    reader r = {ctx, archive, p2b_type_reader_new(ctx), p2b_overloads_new(ctx), p2b_map_new(ctx), p2b_map_new(ctx)};
    signature known = {p2b_map_new(ctx), p2b_map_new(ctx), p2b_map_new(ctx), p2b_map_new(ctx)};
    p2b_span body, ranges, verifiers, main_graph, specs, inputs, outputs, table;
    P2B_JSON_FIELDS(ctx, p2b_archive_json(archive, "models/model.json"), {"graph_module", &body},
                    {"range_constraints", &ranges}, {"verifiers", &verifiers, true});
    P2B_JSON_FIELDS(ctx, body, {"graph", &main_graph}, {"signature", &specs});
    P2B_JSON_FIELDS(ctx, specs, {"input_specs", &inputs}, {"output_specs", &outputs});
    for (p2b_json_cursor entry = p2b_json_members(ctx, ranges); p2b_json_next(&entry);)
        p2b_declare_plain_symbol(ctx, p2b_span_text(ctx, entry.key));
    p2b_text_block *nodes = read_graph(r, main_graph, 1), *graph = P2B_NEW(ctx, p2b_text_block, 1);
    read_input_specs(&r, graph, nodes, inputs, &known);
    read_ranges(&r, graph, ranges);
    for (int is_state = 1; is_state >= 0; is_state--) {
        const char *folder = is_state ? "weights" : "constants";
        P2B_JSON_FIELDS(ctx, p2b_archive_json(archive, p2b_format(ctx, "data/%s/model_%s_config.json", folder, folder)),
                        {"config", &table});
        for (p2b_json_cursor entry = p2b_json_members(ctx, table); p2b_json_next(&entry);)
            read_weight(&r, graph, &known, p2b_span_text(ctx, entry.key), entry.value, is_state);
    }
    P2B_EACH (p2b_statement *, statement, nodes->statements)
        P2B_PUSH(ctx, graph->statements, statement);
    read_output_specs(&r, graph, nodes, outputs, &known);
    read_program_facts(&r, graph, module, verifiers);
    return graph;
}
