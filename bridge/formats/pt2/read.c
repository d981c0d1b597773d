/* The program around the graph: its version, ranges, signature and call structure. */
#include "bridge/formats/pt2/read.h"

#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/formats/pt2/reader.h"
#include "bridge/formats/safetensors/checkpoint.h"
#include "bridge/passes/passes.h"

typedef struct {
    p2b_context *ctx;
    p2b_module *module;
    p2b_type_reader *types;
    p2b_map *weights, *input_positions;
    p2b_span program;
    const char *custom; /* the graph's custom metadata, as JSON */
    int64_t bound_weights;
    p2b_values updates; /* an archive has them before the user's outputs, and a module after */
} reader;

void p2b_check_schema_version(p2b_context *ctx, p2b_span version)
{
    json_object *numbers = p2b_json_parse(ctx, version);
    long long major = p2b_json_integer(ctx, p2b_json_get(ctx, numbers, "major"));
    if (major != P2B_CURRENT_SCHEMA)
        p2b_fail(ctx, P2B_UNSUPPORTED,
                 "the archive has schema version %lld.%d, and this pt2bridge knows only %d.x in this layout", major,
                 json_object_get_int(p2b_json_optional(numbers, "minor")), P2B_CURRENT_SCHEMA);
}

static int64_t read_bound(json_object *range, const char *key, int64_t no_bound)
{
    json_object *bound = p2b_json_optional(range, key);
    return json_object_is_type(bound, json_type_int) ? json_object_get_int64(bound) : no_bound;
}

static void read_ranges(reader *r, p2b_span ranges)
{
    p2b_context *ctx = r->ctx;
    p2b_strings sizes = {0};
    for (p2b_json_cursor entry = p2b_json_members(ctx, ranges); p2b_json_next(&entry);) {
        const char *size = p2b_span_text(ctx, entry.key);
        json_object *bounds = p2b_json_parse(ctx, entry.value);
        p2b_range range = {NULL, read_bound(bounds, "min_val", INT64_MIN), read_bound(bounds, "max_val", INT64_MAX)};
        if (range.min > range.max)
            p2b_fail(ctx, P2B_INVALID, "the range of %s is empty", size);
        p2b_declare_symbol(r->module, size, range);
        P2B_PUSH(ctx, sizes, size);
        P2B_PUSH(ctx, r->module->ranges, range);
    }
    /* Only now: an expression may come before the range of its symbol. */
    for (size_t i = 0; i < sizes.count; i++)
        r->module->ranges.at[i].size = p2b_read_expression(r->types, sizes.at[i]);
}

/* The weight that a spec of the kind `parameter`, `buffer` or `tensor_constant` names. */
static p2b_weight *named_weight(const reader *r, json_object *spec, const char *kind)
{
    const char *key = p2b_json_text_at(r->ctx, spec, p2b_format(r->ctx, "%s_name", kind));
    p2b_weight *weight = p2b_map_get(r->weights, key);
    if (!weight)
        p2b_fail(r->ctx, P2B_INVALID, "the weight `%s` is missing", key);
    return weight;
}

static void bind_weight(reader *r, p2b_value *input, json_object *spec, const char *kind)
{
    p2b_weight *weight = named_weight(r, spec, kind);
    if (!p2b_is_kind(input, P2B_TENSOR) || input->dtype != weight->value->dtype ||
        !p2b_sizes_equal(input->sizes, weight->value->sizes))
        p2b_fail(r->ctx, P2B_INVALID, "the weight `%s` has another type than the graph expects", weight->key);
    if (!p2b_is_state(weight) && p2b_same_text(kind, "buffer"))
        weight->kind = P2B_NON_PERSISTENT_BUFFER;
    weight->position = ++r->bound_weights;
    input->replacement = weight->value;
    if (r->module->is_as_saved)
        weight->value->name = input->name;
}

static void add_input(reader *r, p2b_value *input, const char *name)
{
    p2b_module *module = r->module;
    size_t position = module->graph->inputs.count;
    name = name ? name : p2b_format(r->ctx, "input_%zu", position);
    p2b_map_put(r->input_positions, name, p2b_duplicate(r->ctx, &position, 1, sizeof position));
    P2B_PUSH(r->ctx, module->graph->inputs, input);
    P2B_PUSH(r->ctx, module->input_names, name);
}

static void read_input_spec(reader *r, p2b_value *input, const char *kind, json_object *spec)
{
    if (p2b_has_word("parameter buffer tensor_constant", kind))
        bind_weight(r, input, spec, kind);
    else if (p2b_same_text(kind, "user_input"))
        add_input(r, input, input ? input->name : NULL);
    else if (p2b_same_text(kind, "constant_input"))
        add_input(r, input, p2b_json_text_at(r->ctx, spec, "name"));
    else
        p2b_fail(r->ctx, P2B_UNSUPPORTED, "the model has an input of the kind `%s`, which ONNX cannot hold", kind);
}

static void read_output_spec(reader *r, p2b_value *output, const char *kind, json_object *spec)
{
    p2b_context *ctx = r->ctx;
    p2b_mutation mutation = {0};
    if (p2b_same_text(kind, "user_output")) {
        P2B_PUSH(ctx, r->module->graph->outputs, output);
        return;
    }
    if (p2b_has_word("buffer_mutation parameter_mutation", kind)) {
        mutation.weight = named_weight(r, spec, p2b_substring(ctx, kind, strcspn(kind, "_")));
    } else if (p2b_same_text(kind, "user_input_mutation")) {
        const size_t *position = p2b_map_get(r->input_positions, p2b_json_text_at(ctx, spec, "user_input_name"));
        if (!position)
            p2b_fail(ctx, P2B_INVALID, "the signature mutates an input that does not exist");
        mutation.input = *position;
    } else {
        p2b_fail(ctx, P2B_UNSUPPORTED, "the model has an output of the kind `%s`, which ONNX cannot hold", kind);
    }
    if (!p2b_is_kind(output, P2B_TENSOR))
        p2b_fail(ctx, P2B_INVALID, "the new value of a mutated tensor is no tensor");
    P2B_PUSH(ctx, r->module->mutations, mutation);
    P2B_PUSH(ctx, r->updates, output);
}

/* The specs run parallel to `values`, which `read_spec` fills anew. */
static void read_specs(reader *r, p2b_span specs, p2b_values *values,
                       void (*read_spec)(reader *, p2b_value *, const char *, json_object *))
{
    p2b_values all = *values;
    size_t count = 0;
    *values = (p2b_values){0};
    for (p2b_json_cursor item = p2b_json_elements(r->ctx, specs); p2b_json_next(&item) && count++ < all.count;) {
        const char *kind;
        json_object *spec = p2b_json_variant(r->ctx, p2b_json_parse(r->ctx, item.value), &kind);
        read_spec(r, all.at[count - 1], kind, spec);
    }
    if (count != all.count)
        p2b_fail(r->ctx, P2B_INVALID, "the signature does not match the graph's inputs and outputs");
}

static void read_call_structure(reader *r, p2b_span calls)
{
    p2b_context *ctx = r->ctx;
    p2b_span signature = p2b_json_member(ctx, p2b_json_element(ctx, calls, 0), "signature"), inputs, outputs, names;
    P2B_JSON_FIELDS(ctx, signature, {"in_spec", &inputs, true}, {"out_spec", &outputs, true},
                    {"forward_arg_names", &names, true});
    r->module->input_tree = inputs.start ? p2b_span_text(ctx, inputs) : NULL;
    r->module->output_tree = outputs.start ? p2b_span_text(ctx, outputs) : NULL;
    r->module->argument_names = p2b_span_texts(ctx, names);
}

static void read_program(void *data)
{
    reader *r = data;
    p2b_context *ctx = r->ctx;
    p2b_span body, ranges, version, guards, verifiers, graph, signature, calls, inputs, outputs, tuple_fields;
    p2b_span metadata;
    P2B_JSON_FIELDS(ctx, r->program, {"schema_version", &version}, {"graph_module", &body},
                    {"range_constraints", &ranges}, {"guards_code", &guards, true}, {"verifiers", &verifiers, true});
    p2b_check_schema_version(ctx, version);
    P2B_JSON_FIELDS(ctx, body, {"graph", &graph}, {"signature", &signature}, {"module_call_graph", &calls, true},
                    {"treespec_namedtuple_fields", &tuple_fields, true}, {"metadata", &metadata, true});
    p2b_span custom = metadata.start ? p2b_json_member(ctx, metadata, "custom") : metadata;
    r->custom = custom.start ? p2b_span_text(r->module->ctx, custom) : NULL;
    P2B_JSON_FIELDS(ctx, signature, {"input_specs", &inputs}, {"output_specs", &outputs});
    read_ranges(r, ranges);
    if (r->module->is_as_saved)
        r->module->dialect = p2b_span_texts(ctx, verifiers).count ? p2b_span_texts(ctx, verifiers).at[0] : "TRAINING";
    r->module->guards = p2b_span_texts(ctx, guards);
    r->module->graph = p2b_read_graph(r->types, graph);
    read_specs(r, inputs, &r->module->graph->inputs, read_input_spec);
    read_specs(r, outputs, &r->module->graph->outputs, read_output_spec);
    P2B_EACH (p2b_value *, update, r->updates)
        P2B_PUSH(ctx, r->module->graph->outputs, update);
    if (r->types->subclasses || r->types->accesses.count)
        p2b_bind_inner_tensors(r->types, r->module, r->weights);
    read_call_structure(r, calls);
    p2b_read_output_keys(r->module, tuple_fields);
}

static p2b_module *read_module(const p2b_archive *archive, bool is_as_saved)
{
    p2b_context *ctx = archive->ctx;
    p2b_module *module = p2b_duplicate(ctx, &(p2b_module){ctx, .is_as_saved = is_as_saved}, 1, sizeof *module);
    p2b_type_reader types = {ctx, is_as_saved, p2b_map_new(ctx), p2b_map_new(ctx)};
    reader r = {ctx, module, &types, .input_positions = p2b_map_new(ctx)};
    r.weights = p2b_read_weights(module, archive, r.types);
    p2b_context *scratch = p2b_context_within(ctx);
    r.program = p2b_archive_json_into(scratch, archive, "models/model.json");
    p2b_status status = p2b_guard(ctx, read_program, &r);
    p2b_forget_spans(ctx);
    p2b_context_close(scratch);
    if (status != P2B_OK)
        p2b_fail(ctx, status, "%s: %s%s", archive->file->path, status == P2B_INVALID ? "in models/model.json, " : "",
                 ctx->message);
    p2b_read_originals(module, archive, r.custom);
    return module;
}

p2b_module *p2b_read_archive_as_saved(const p2b_archive *archive)
{
    p2b_context *ctx = archive->ctx;
    p2b_module *module = read_module(archive, true);
    p2b_strings paths = p2b_archive_list(archive, "extra");
    P2B_EACH (const char *, path, paths) {
        const char *name = strchr(path, '/'); /* an old archive calls the folder extra_files */
        p2b_zip_entry *entry = name ? p2b_archive_find(archive, p2b_format(ctx, "extra%s", name)) : NULL;
        if (entry)
            P2B_PUSH(ctx, module->files,
                     p2b_keyword(ctx, name + 1,
                                 p2b_bytes(ctx, p2b_zip_load(entry, P2B_MAX_JSON_BYTES), (size_t)entry->size)));
    }
    return module;
}

p2b_module *p2b_read_archive(const p2b_archive *archive)
{
    p2b_module *module = read_module(archive, false);
    p2b_update_ranges(module); /* an archive may list symbols that it does not use */
    p2b_find_implied_bounds(module);
    return module;
}

p2b_module *p2b_read_with_state(p2b_archive *archive, const p2b_options *options)
{
    archive->takes_state = p2b_has_state(options);
    p2b_module *module = p2b_read_archive(archive);
    if (archive->takes_state)
        p2b_take_state(module, p2b_checkpoint_of(archive->ctx, options));
    return module;
}
