/* An archive's JSON as a tree. It does not go through the IR, so it shows any operator just as it was saved. */
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/names.h"
#include "bridge/formats/pt2/expressions.h"
#include "bridge/formats/pt2/pytree.h"
#include "bridge/formats/pt2/read.h"
#include "bridge/ir/sym_text.h"
#include "bridge/text/archive_reader.h"

#define ATTRIBUTE(r, statement, keyword, term) P2B_PUSH((r)->ctx, (statement)->attributes, p2b_keyed(term, keyword))
#define STRING(r, text) p2b_term_new((r)->ctx, P2B_TERM_STRING, text)
#define INTEGER(r, number) p2b_number_term(p2b_int((r)->ctx, number))

/* The weights' inputs, and which are buffers, by key. */
typedef struct {
    p2b_map *inputs, *buffers, *taken, *storages;
} signature;

static p2b_term *storage_term(const p2b_archive_reader *r, const char *key, p2b_zip_entry *blob, p2b_dtype dtype)
{
    p2b_tensor storage = {dtype,
                          1,
                          P2B_NEW(r->ctx, int64_t, 1),
                          blob ? blob->size / (int64_t)p2b_dtypes[dtype].size : 0,
                          .kind = P2B_IN_BLOB,
                          .blob = blob,
                          .strides = p2b_duplicate(r->ctx, &(int64_t){1}, 1, sizeof(int64_t)),
                          .owner = p2b_format(r->ctx, "the weight `%s`", key)};
    *(int64_t *)storage.sizes = storage.count;
    p2b_term *term = p2b_term_new(r->ctx, P2B_TERM_TENSOR, NULL);
    term->tensor = p2b_duplicate(r->ctx, &storage, 1, sizeof storage);
    return term;
}

static void read_weight(const p2b_archive_reader *r, p2b_text_block *graph, const signature *known, const char *key,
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
    result->type = p2b_term_of_tensor_type(r, meta);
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
static p2b_term *fixed_input(const p2b_archive_reader *r, const char *name, p2b_term *value)
{
    p2b_term *input = p2b_term_new(r->ctx, P2B_TERM_VALUE, name);
    input->type = value->kind == P2B_TERM_NONE ? p2b_term_new(r->ctx, P2B_TERM_WORD, "NoneType")
                  : value->kind == P2B_TERM_STRING
                      ? p2b_term_of_number_type(r, "str", value)
                      : p2b_term_of_number_type(r, p2b_number_kind(value->number->dtype), value);
    return input;
}

static void read_input_specs(const p2b_archive_reader *r, p2b_text_block *graph, const p2b_text_block *body,
                             p2b_span specs, const signature *known)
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
            const char *name = *kind == 'c' ? p2b_json_text_at(r->ctx, spec, "name") : p2b_format(ctx, "input_%zu", i);
            P2B_PUSH(ctx, graph->inputs, input->kind == P2B_TERM_VALUE ? input : fixed_input(r, name, input));
            continue;
        }
        const char *key = p2b_json_text_at(r->ctx, spec, p2b_format(ctx, "%s_name", kind));
        p2b_map_put(known->inputs, key, input->text);
        p2b_map_put(known->buffers, key, p2b_same_text(kind, "buffer") ? key : NULL);
    }
}

static void read_output_specs(const p2b_archive_reader *r, p2b_text_block *graph, const p2b_text_block *body,
                              p2b_span specs, const signature *known)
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
        const char *target = p2b_json_text_at(
            r->ctx, spec, p2b_format(ctx, "%.*s_name", (int)(strlen(kind) - strlen("_mutation")), kind));
        const char *name = *kind == 'u' ? target : p2b_map_get(known->inputs, target);
        p2b_statement *update = p2b_add_statement(ctx, graph, "prim", "Update");
        P2B_PUSH(ctx, update->arguments, p2b_term_new(ctx, P2B_TERM_VALUE, name ? name : target));
        P2B_PUSH(ctx, update->arguments, body->outputs.at[i]);
    }
}

static void read_ranges(const p2b_archive_reader *r, p2b_text_block *graph, p2b_span ranges)
{
    for (p2b_json_cursor entry = p2b_json_members(r->ctx, ranges); p2b_json_next(&entry);) {
        p2b_sym *size = p2b_sym_parse(r->ctx, p2b_span_text(r->ctx, entry.key));
        p2b_statement *range = p2b_add_statement(r->ctx, graph, "prim", "Range");
        json_object *bounds = p2b_json_parse(r->ctx, entry.value);
        ATTRIBUTE(r, range, "size", STRING(r, p2b_term_of_size(r, size)->text));
        for (int i = 0; i < 2; i++)
            if (json_object_is_type(p2b_json_optional(bounds, i ? "max_val" : "min_val"), json_type_int))
                ATTRIBUTE(r, range, i ? "max" : "min",
                          INTEGER(r, json_object_get_int64(p2b_json_optional(bounds, i ? "max_val" : "min_val"))));
        if (size->has_example)
            ATTRIBUTE(r, range, "example", INTEGER(r, size->number.integer));
    }
}

static void read_program_facts(const p2b_archive_reader *r, p2b_text_block *graph, const p2b_module *module,
                               p2b_span verifiers)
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
    const p2b_module *module = p2b_read_archive(archive, true);
    p2b_context *ctx = p2b_context_within(archive->ctx);
    p2b_archive_reader r = {ctx, archive, p2b_type_reader_new(ctx), p2b_map_new(ctx), p2b_map_new(ctx)};
    signature known = {p2b_map_new(ctx), p2b_map_new(ctx), p2b_map_new(ctx), p2b_map_new(ctx)};
    p2b_span body, ranges, verifiers, main_graph, specs, inputs, outputs, table;
    P2B_JSON_FIELDS(ctx, p2b_archive_json(archive, "models/model.json"), {"graph_module", &body},
                    {"range_constraints", &ranges}, {"verifiers", &verifiers, true});
    P2B_JSON_FIELDS(ctx, body, {"graph", &main_graph}, {"signature", &specs});
    P2B_JSON_FIELDS(ctx, specs, {"input_specs", &inputs}, {"output_specs", &outputs});
    for (p2b_json_cursor entry = p2b_json_members(ctx, ranges); p2b_json_next(&entry);)
        p2b_declare_plain_symbol(ctx, p2b_span_text(ctx, entry.key));
    p2b_text_block *nodes = p2b_block_of_graph(r, main_graph, 1), *graph = P2B_NEW(ctx, p2b_text_block, 1);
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
