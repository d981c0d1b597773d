/* Our own text as an archive: its weights, signature and container. */
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/names.h"
#include "bridge/containers/zip_write.h"
#include "bridge/formats/pt2/identifiers.h"
#include "bridge/formats/pt2/pytree.h"
#include "bridge/formats/pt2/write.h"
#include "bridge/ir/sym_text.h"
#include "bridge/text/archive_builder.h"
#include "bridge/weights/stream.h"

#define FAIL(p, term, ...) p2b_fail_at((p)->source, (term)->at, P2B_INVALID, __VA_ARGS__)

enum {
    PARAMETERS,
    BUFFERS,
    CONSTANTS,
    USER_INPUTS,
    KINDS
};

static const char *const SPEC_KINDS[] = {"parameter", "buffer", "tensor_constant", "user_input"};

typedef struct {
    int kind;
    const char *key, *blob;
    const p2b_tensor *storage;
    bool is_state;
} input;

typedef struct {
    p2b_context *ctx;
    p2b_source *source;
    p2b_archive_builder builder;
    p2b_graph_builder graph;
    p2b_map *inputs; /* by name in the text */
    p2b_rope arguments[KINDS], specs[KINDS];
    p2b_buffer tables[2];
    p2b_program_parts parts;
    p2b_strings keys, input_names;
    P2B_VECTOR(const p2b_statement *) weights;
    P2B_VECTOR(p2b_new_entry) entries;
    p2b_streamer *streamer;
} program;

static const char *text_of(p2b_buffer buffer)
{
    return buffer.count ? buffer.at : "";
}

static void add_bytes(program *p, const char *path, const p2b_tensor *bytes)
{
    P2B_PUSH(p->ctx, p->entries,
             ((p2b_new_entry){p2b_format(p->ctx, "model/%s", path), p2b_tensor_bytes(bytes), p2b_produce_tensor,
                              p->streamer, bytes}));
}

static void add_text(program *p, const char *path, const char *text, size_t length)
{
    add_bytes(p, path,
              p2b_duplicate(p->ctx, &(p2b_tensor){P2B_UINT8, .count = (int64_t)length, .elements = (void *)text}, 1,
                            sizeof(p2b_tensor)));
}

static void add_string(program *p, const char *path, const char *text)
{
    add_text(p, path, text, strlen(text));
}

static void declare_range(program *p, const p2b_statement *range)
{
    p2b_allow_only_attributes(p->source, range, "size min max example");
    p2b_sym *size = p2b_size_of_term(&p->builder, p2b_attribute_term(p->source, range, "size", P2B_TERM_STRING, true));
    int64_t min = p2b_integer_attribute_or(p->source, range, "min", INT64_MIN),
            max = p2b_integer_attribute_or(p->source, range, "max", INT64_MAX);
    if (min > max)
        FAIL(p, range, "this range is empty");
    if (p2b_map_get_for(p->builder.expressions->ranges, size) && size->name)
        FAIL(p, range, "the range of %s is given twice", size->name);
    if (size->name && p2b_find_term(range->attributes, "example"))
        p2b_set_example(size, p2b_integer_attribute_or(p->source, range, "example", 0));
    p2b_map_put_for(p->builder.expressions->ranges, size, size);
    p2b_add_range_record(&p->parts.ranges, (p2b_range){size, min, max}, NULL);
}

/* A weight is a view of a storage, which is its own elements unless it says otherwise. */
static void find_storage(program *p, const p2b_statement *statement, input *weight)
{
    const p2b_term *shared = p2b_attribute_term(p->source, statement, "shares", P2B_TERM_VALUE, false),
                   *type = statement->results.at[0]->type;
    const p2b_value *tensor = p2b_tensor_of_type(&p->builder, type);
    const input *owner = shared ? p2b_map_get(p->inputs, shared->text) : NULL;
    int64_t sizes[P2B_MAX_RANK], strides[P2B_MAX_RANK];
    if (!p2b_sizes_static(tensor->sizes, sizes) || !p2b_sizes_static(tensor->layout->strides, strides) ||
        !p2b_is_static(tensor->layout->offset))
        FAIL(p, type, "a weight's sizes must be fixed");
    if (shared &&
        (!owner || !owner->storage || owner->is_state != weight->is_state || owner->storage->dtype != tensor->dtype))
        FAIL(p, shared, "expected an earlier weight of the same dtype and table");
    int64_t count = p2b_count_elements(p->ctx, tensor->dtype, tensor->sizes.count, sizes),
            stored = p2b_integer_attribute_or(p->source, statement, "stored", count);
    weight->storage =
        owner ? owner->storage
              : p2b_literal_tensor(p->source, p2b_attribute_term(p->source, statement, "value", P2B_TERM_TENSOR, true),
                                   tensor->dtype, tensor->sizes, stored);
    weight->blob =
        owner ? owner->blob : p2b_format(p->ctx, "%s_%zu", weight->is_state ? "weight" : "tensor", p->entries.count);
    if (count &&
        p2b_view_span(tensor->sizes.count, sizes, strides) > weight->storage->count - tensor->layout->offset->min)
        FAIL(p, type, "this weight reaches past the end of its storage");
    if (!owner)
        add_bytes(p, p2b_format(p->ctx, "data/%s/%s", weight->is_state ? "weights" : "constants", weight->blob),
                  weight->storage);
}

static void add_weight(program *p, const p2b_statement *statement)
{
    p2b_context *ctx = p->ctx;
    const char *storage = p2b_find_term(statement->attributes, "shares") ? "shares" : "value stored";
    p2b_allow_only_attributes(
        p->source, statement,
        p2b_format(ctx, "key requires_grad %s%s", storage, *statement->name == 'B' ? " persistent" : ""));
    if (statement->results.count != 1 || statement->results.at[0]->kind != P2B_TERM_VALUE)
        FAIL(p, statement, "a weight has one result");
    p2b_term *result = statement->results.at[0];
    const char *key = p2b_string_attribute(p->source, statement, "key", *statement->name != 'C');
    input weight = {*statement->name == 'P'   ? PARAMETERS
                    : *statement->name == 'B' ? BUFFERS
                                              : CONSTANTS,
                    key ? key : p2b_identifier_like(ctx, result->text)};
    weight.is_state = weight.kind == PARAMETERS ||
                      (weight.kind == BUFFERS && p2b_integer_attribute_or(p->source, statement, "persistent", 1));
    bool requires_grad = p2b_integer_attribute_or(p->source, statement, "requires_grad", weight.kind == PARAMETERS);
    find_storage(p, statement, &weight);
    P2B_ROPE_ITEM(ctx, &p->arguments[weight.kind], p2b_define_term(&p->graph, result, requires_grad));
    P2B_ROPE_ITEM(ctx, &p->specs[weight.kind],
                  p2b_weight_spec(ctx, SPEC_KINDS[weight.kind], p2b_look_up(&p->graph, result)->text, weight.key,
                                  weight.is_state));
    P2B_JSON_ITEM(ctx, &p->tables[weight.is_state], "%s",
                  p2b_weight_record(ctx, weight.key, weight.blob, weight.kind == PARAMETERS,
                                    p2b_record_of_type(&p->builder, result->type, requires_grad)));
    p2b_map_put(p->inputs, result->text, p2b_duplicate(ctx, &weight, 1, sizeof weight));
    p2b_claim_name(ctx, p->builder.expressions->names, p2b_substring(ctx, weight.key, strcspn(weight.key, ".")));
    P2B_PUSH(ctx, p->keys, weight.key);
    P2B_PUSH(ctx, p->weights, statement);
}

static void require_legal_keys(const program *p)
{
    p2b_strings legal = {p2b_duplicate(p->ctx, p->keys.at, p->keys.count, sizeof(char *)), p->keys.count};
    p2b_legalize_keys(p->ctx, legal);
    for (size_t i = 0; i < legal.count; i++)
        if (!p2b_same_text(legal.at[i], p->keys.at[i]))
            FAIL(p, p->weights.at[i], "PyTorch cannot take the key `%s` here; `%s` would do", p->keys.at[i],
                 legal.at[i]);
}

/* The value of an argument that was fixed at export, or NULL for one that is fed. */
static const char *fixed_argument(program *p, const p2b_term *type)
{
    p2b_term *only = type->items.count == 1 ? type->items.at[0] : NULL;
    if (p2b_same_text(type->text, "NoneType"))
        return "{\"as_none\":true}";
    if (only && p2b_same_text(type->text, "str") && only->kind == P2B_TERM_STRING)
        return p2b_argument_of_term(&p->graph, only);
    p2b_sym *number = only && p2b_has_word("int float bool", type->text) ? p2b_size_of_term(&p->builder, only) : NULL;
    return number && p2b_is_static(number) ? p2b_number_literal(*type->text == 'f' ? p2b_sym_to_real(number) : number)
                                           : NULL;
}

static void add_input(program *p, p2b_term *definition)
{
    p2b_context *ctx = p->ctx;
    if (definition->kind != P2B_TERM_VALUE)
        FAIL(p, definition, "expected an input, such as %%x : Float(2, 3)");
    const char *fixed = fixed_argument(p, definition->type),
               *argument = fixed ? fixed : p2b_define_term(&p->graph, definition, false);
    const char *name = fixed ? p2b_unique_name(ctx, p->graph.taken, p2b_identifier_like(ctx, definition->text))
                             : p2b_look_up(&p->graph, definition)->text;
    P2B_ROPE_ITEM(ctx, &p->arguments[USER_INPUTS], argument);
    if (fixed)
        P2B_ROPE_ITEM(ctx, &p->specs[USER_INPUTS], "{\"constant_input\":{\"name\":\"", name, "\",\"value\":", fixed,
                      "}}");
    else
        P2B_ROPE_ITEM(ctx, &p->specs[USER_INPUTS], "{\"user_input\":{\"arg\":", argument, "}}");
    p2b_map_put(p->inputs, definition->text, p2b_duplicate(ctx, &(input){USER_INPUTS, name}, 1, sizeof(input)));
    P2B_PUSH(ctx, p->input_names, name);
}

static void add_update(program *p, const p2b_statement *update)
{
    p2b_term **pair = update->arguments.at;
    p2b_allow_attributes(p->source, update, "");
    const input *target =
        update->arguments.count == 2 && pair[0]->kind == P2B_TERM_VALUE ? p2b_map_get(p->inputs, pair[0]->text) : NULL;
    if (!target || target->kind == CONSTANTS || p2b_look_up(&p->graph, pair[1])->holds != 'T')
        FAIL(p, update, "expected an input, a buffer or a parameter, and then its new value");
    P2B_ROPE_ITEM(p->ctx, &p->parts.outputs, p2b_argument_of_term(&p->graph, pair[1]));
    P2B_ROPE_ITEM(
        p->ctx, &p->parts.output_specs,
        p2b_mutation_spec(p->ctx, SPEC_KINDS[target->kind], p2b_look_up(&p->graph, pair[1])->text, target->key));
}

static void add_file(program *p, const p2b_statement *file)
{
    const char *name = p2b_string_attribute(p->source, file, "name", true);
    const p2b_term *content = p2b_attribute_term(p->source, file, "content", P2B_TERM_STRING, true);
    p2b_allow_only_attributes(p->source, file, "name content");
    if (strstr(p2b_format(p->ctx, "/%s/", name), "/../") || strchr(name, '\\') ||
        !p2b_claim_name(p->ctx, p->inputs, p2b_format(p->ctx, "\n%s", name)))
        FAIL(p, file, "this name leads out of the archive, or is taken");
    add_text(p, p2b_format(p->ctx, "extra/%s", name), content->text, content->length);
}

static const char *call_structure(program *p, const p2b_statement *facts, size_t outputs)
{
    p2b_context *ctx = p->ctx;
    const char *inputs = p2b_string_attribute(p->source, facts, "inputs", false),
               *results = p2b_string_attribute(p->source, facts, "outputs", false);
    p2b_strings names = p2b_strings_attribute(p->source, facts, "arguments");
    inputs = inputs ? inputs : p2b_flat_input_tree(ctx, p->input_names.count);
    results = results ? results : p2b_flat_output_tree(ctx, outputs);
    p2b_tree tree;
    if (!p2b_read_tree(ctx, results, false, &tree) || tree.leaves != outputs ||
        !p2b_read_tree(ctx, inputs, true, &tree) || tree.leaves != p->input_names.count)
        FAIL(p, facts, "the structure of the inputs or outputs is not plain data, or does not fit the graph");
    P2B_EACH (const char *, name, names)
        if (!p2b_is_identifier(name) || names.count != tree.positional + tree.keywords.count)
            FAIL(p, facts, "the arguments need one name each that Python takes");
    return p2b_call_record(ctx, inputs, results, names.count ? p2b_json_texts(ctx, names) : "null");
}

static p2b_rope write_program(program *p, const p2b_statement *facts, size_t outputs)
{
    p2b_context *ctx = p->ctx;
    const char *dialect = p2b_string_attribute(p->source, facts, "dialect", false);
    p2b_allow_only_attributes(p->source, facts, "dialect arguments inputs outputs guards");
    for (int kind = 0; kind < KINDS; kind++) {
        p2b_rope_splice_items(ctx, &p->graph.json->inputs, p->arguments[kind]);
        p2b_rope_splice_items(ctx, &p->parts.input_specs, p->specs[kind]);
    }
    P2B_EACH (p2b_sym *, symbol, p->builder.expressions->symbols)
        if (symbol->dtype == P2B_INT64 && !p2b_map_get_for(p->builder.expressions->ranges, symbol))
            p2b_add_range_record(&p->parts.ranges,
                                 (p2b_range){symbol, symbol->role == P2B_INPUT_SIZE ? 0 : INT64_MIN, INT64_MAX}, NULL);
    /* PyTorch runs guards only if the archive has example inputs, and this one has none. */
    p->parts.facts =
        p2b_format(ctx, "\"verifiers\":[%s],\"guards_code\":%s", p2b_json_quote(ctx, dialect ? dialect : "TRAINING"),
                   p2b_json_texts(ctx, p2b_strings_attribute(p->source, facts, "guards")));
    p->parts.call = call_structure(p, facts, outputs);
    return p2b_finish_program(p->graph.json, p->parts);
}

void p2b_build_archive(p2b_source *source, const p2b_text_block *graph, const char *path)
{
    p2b_context *ctx = source->ctx;
    program whole = {ctx,
                     source,
                     {ctx, source, p2b_expression_writer(ctx), p2b_map_new(ctx), p2b_map_new(ctx)},
                     .inputs = p2b_map_new(ctx),
                     .streamer = p2b_streamer_new(ctx)},
            *p = &whole;
    const p2b_statement *facts = p2b_only_primitive(source, graph, "Program");
    p->graph = p2b_start_graph(&p->builder);
    for (size_t i = 0; i < P2B_COUNT(P2B_FIXED_ENTRIES); i++)
        add_string(p, P2B_FIXED_ENTRIES[i][0], P2B_FIXED_ENTRIES[i][1]);
    P2B_EACH (p2b_statement *, statement, graph->statements)
        if (p2b_is_primitive(statement, "Range"))
            p2b_declare_plain_symbol(ctx, p2b_string_attribute(source, statement, "size", true));
    P2B_EACH (p2b_statement *, statement, graph->statements)
        if (p2b_is_primitive(statement, "Range"))
            declare_range(p, statement);
    P2B_EACH (p2b_term *, definition, graph->inputs)
        add_input(p, definition);
    P2B_EACH (p2b_statement *, statement, graph->statements)
        if (p2b_is_primitive(statement, "Parameter Buffer Constant"))
            add_weight(p, statement);
    require_legal_keys(p);
    P2B_EACH (p2b_statement *, statement, graph->statements) {
        if (p2b_is_primitive(statement, "Update"))
            add_update(p, statement);
        else if (p2b_is_primitive(statement, "File"))
            add_file(p, statement);
        else if (!p2b_is_primitive(statement, "Range Parameter Buffer Constant Program"))
            p2b_build_node(&p->graph, statement);
    }
    P2B_EACH (p2b_term *, output, graph->outputs) {
        const char *argument = p2b_argument_of_term(&p->graph, output);
        P2B_ROPE_ITEM(ctx, &p->parts.outputs, argument);
        P2B_ROPE_ITEM(ctx, &p->parts.output_specs, "{\"user_output\":{\"arg\":", argument, "}}");
    }
    p2b_rope text =
        write_program(p, facts ? facts : &(p2b_statement){"prim", "Program", .at = graph->at}, graph->outputs.count);
    P2B_PUSH(ctx, p->entries, ((p2b_new_entry){"model/models/model.json", text.size, p2b_produce_rope, ctx, &text}));
    add_string(p, "data/weights/model_weights_config.json",
               p2b_format(ctx, "{\"config\":{%s}}", text_of(p->tables[1])));
    add_string(p, "data/constants/model_constants_config.json",
               p2b_format(ctx, "{\"config\":{%s}}", text_of(p->tables[0])));
    p2b_zip_write(ctx, path, p->entries.at, p->entries.count);
}
