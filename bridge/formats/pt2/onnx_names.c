/* The ONNX names of an imported model, kept in the archive so that export can restore them. PyTorch reads the entry
 * as plain text, and drops it when it saves the program again. It keeps the copy in the graph's custom metadata.
 * docs/metadata.md has the format. */
#include "bridge/formats/pt2/reader.h"
#include "bridge/formats/pt2/writer.h"
#include "bridge/ir/sym_text.h"

enum {
    VERSION = 1
};

static void write_pair(p2b_context *ctx, p2b_json *json, const char *name, const char *original)
{
    if (original)
        p2b_json_add(ctx, json, "%s:%s", name, original);
}

const p2b_json *p2b_write_originals(const p2b_module *module)
{
    p2b_context *ctx = module->ctx;
    p2b_map *written = p2b_map_new(ctx);
    p2b_json *json = p2b_json_new(ctx, "{version:%d weights:{", VERSION);
    P2B_EACH (p2b_weight *, weight, module->weights)
        write_pair(ctx, json, weight->key, p2b_map_get(module->onnx_keys, weight->key));
    p2b_json_add(ctx, json, "} inputs:{");
    P2B_EACH (const char *, name, module->input_names)
        write_pair(ctx, json, name, p2b_map_get(module->onnx_inputs, name));
    p2b_json_add(ctx, json, "} outputs:%p sizes:{", p2b_json_strings(ctx, module->output_names));
    for (size_t i = 0; i < module->ranges.count; i++) {
        p2b_sym *size = module->ranges.at[i].size;
        if (!p2b_map_get_for(written, size))
            write_pair(ctx, json, p2b_sym_print(size, NULL), p2b_map_get_for(module->size_names, size));
        p2b_map_put_for(written, size, size);
    }
    p2b_json_add(ctx, json, "} properties:{");
    P2B_EACH (p2b_property *, property, module->properties)
        write_pair(ctx, json, property->key, property->value);
    p2b_json_add(ctx, json, "} guards:%p}", p2b_json_strings(ctx, module->guards));
    return json;
}

void p2b_read_originals(p2b_module *module, const p2b_archive *archive, const char *custom)
{
    p2b_context *ctx = module->ctx;
    p2b_span version, weights, inputs, outputs, sizes, guards, properties, whole = {0};
    if (p2b_archive_find(archive, P2B_ORIGINALS_ENTRY))
        whole = p2b_archive_json(archive, P2B_ORIGINALS_ENTRY);
    else if (custom && *custom == '{')
        whole = p2b_json_member(ctx, p2b_span_of(custom), P2B_ORIGINALS_KEY);
    if (!whole.start)
        return;
    P2B_JSON_FIELDS(ctx, whole, {"version", &version}, {"weights", &weights, true}, {"inputs", &inputs, true},
                    {"outputs", &outputs, true}, {"sizes", &sizes, true}, {"guards", &guards, true},
                    {"properties", &properties, true});
    if (p2b_json_integer(ctx, p2b_json_parse(ctx, version)) != VERSION)
        p2b_fail(ctx, P2B_UNSUPPORTED, "%s is from a later pt2bridge", P2B_ORIGINALS_ENTRY);
    module->onnx_keys = p2b_span_pairs(ctx, weights);
    module->onnx_inputs = p2b_span_pairs(ctx, inputs);
    module->output_names = p2b_span_texts(ctx, outputs);
    module->size_names = p2b_map_new(ctx);
    for (p2b_json_cursor pair = p2b_json_members(ctx, sizes); p2b_json_next(&pair);) {
        p2b_sym *size = p2b_sym_parse(ctx, p2b_span_text(ctx, pair.key));
        if (!p2b_is_static(size))
            p2b_map_put_for(module->size_names, size, p2b_span_text(ctx, pair.value));
    }
    for (p2b_json_cursor pair = p2b_json_members(ctx, properties); p2b_json_next(&pair);) {
        const char *key = p2b_span_text(ctx, pair.key);
        p2b_set_property(module, key, p2b_span_text(ctx, pair.value));
    }
    module->has_inherited_guards = !module->guards.count;
    module->guards = module->has_inherited_guards ? p2b_span_texts(ctx, guards) : module->guards;
}
