/* The container and the signature. */
#include "bridge/formats/pt2/write.h"

#include <stdlib.h>
#include <string.h>

#include "bridge/base/names.h"
#include "bridge/base/report.h"
#include "bridge/containers/zip_write.h"
#include "bridge/formats/pt2/identifiers.h"
#include "bridge/formats/pt2/onnx_names.h"
#include "bridge/formats/pt2/writer.h"
#include "bridge/weights/stream.h"

#define ROOT "model/"

typedef P2B_VECTOR(p2b_new_entry) entry_list;

const char *const P2B_FIXED_ENTRIES[5][2] = {{"archive_format", "pt2"},
                                             {"archive_version", "0"},
                                             {".data/version", "6\n"},
                                             {"byteorder", "little"},
                                             {"data/sample_inputs/model.pt", ""}};

static void produce_text(void *producer, const void *text, p2b_sink sink)
{
    (void)producer;
    sink.take(sink.receiver, text, strlen(text));
}

void p2b_produce_tensor(void *streamer, const void *tensor, p2b_sink sink)
{
    p2b_tensor_stream(streamer, tensor, sink);
}

const char *p2b_weight_record(p2b_context *ctx, const char *key, const char *blob, bool is_parameter, const char *type)
{
    return p2b_format(ctx, "%s:{\"path_name\":\"%s\",\"is_param\":%s,\"use_pickle\":false,\"tensor_meta\":%s}",
                      p2b_json_quote(ctx, key), blob, p2b_json_boolean(is_parameter), type);
}

const char *p2b_weight_spec(p2b_context *ctx, const char *kind, const char *name, const char *key, bool is_state)
{
    const char *persistence = is_state ? ",\"persistent\":true" : ",\"persistent\":false";
    return p2b_format(ctx, "{\"%s\":{\"arg\":{\"name\":\"%s\"},\"%s_name\":%s%s}}", kind, name, kind,
                      p2b_json_quote(ctx, key), p2b_same_text(kind, "buffer") ? persistence : "");
}

const char *p2b_mutation_spec(p2b_context *ctx, const char *kind, const char *name, const char *key)
{
    return p2b_format(ctx, "{\"%s_mutation\":{\"arg\":{\"name\":\"%s\"},\"%s_name\":%s}}", kind, name, kind,
                      p2b_json_quote(ctx, key));
}

const char *p2b_call_record(p2b_context *ctx, const char *input_tree, const char *output_tree, const char *names)
{
    return p2b_format(ctx, "{\"inputs\":[],\"outputs\":[],\"in_spec\":%s,\"out_spec\":%s,\"forward_arg_names\":%s}",
                      p2b_json_quote(ctx, input_tree), p2b_json_quote(ctx, output_tree), names);
}

static void add_text(p2b_context *ctx, entry_list *entries, const char *name, const char *text)
{
    P2B_PUSH(ctx, *entries, ((p2b_new_entry){name, (int64_t)strlen(text), produce_text, NULL, text}));
}

static void add_weights(p2b_pt2_writer *w, entry_list *entries, p2b_streamer *streamer, bool is_state)
{
    p2b_context *ctx = w->ctx;
    const char *folder = is_state ? "weights" : "constants";
    p2b_map *blobs = p2b_map_new(ctx);
    p2b_buffer table = {0};
    size_t count = 0;
    p2b_append(ctx, &table, "{\"config\":{");
    P2B_EACH (p2b_weight *, weight, w->module->weights) {
        const p2b_tensor *tensor = weight->value->tensor;
        const char *blob = p2b_map_get_for(blobs, tensor);
        if (p2b_is_state(weight) != is_state)
            continue;
        if (!blob) {
            p2b_map_put_for(blobs, tensor, blob = p2b_format(ctx, "%s_%zu", is_state ? "weight" : "tensor", count++));
            P2B_PUSH(ctx, *entries,
                     ((p2b_new_entry){p2b_format(ctx, ROOT "data/%s/%s", folder, blob), p2b_tensor_bytes(tensor),
                                      p2b_produce_tensor, streamer, tensor}));
        }
        P2B_JSON_ITEM(ctx, &table, "%s",
                      p2b_weight_record(ctx, weight->key, blob, weight->kind == P2B_PARAMETER,
                                        p2b_tensor_record(w, weight->value, weight->requires_grad)));
    }
    p2b_append(ctx, &table, "}}");
    add_text(ctx, entries, p2b_format(ctx, ROOT "data/%s/model_%s_config.json", folder, folder), table.at);
}

static const char *spec_kind(const p2b_weight *weight)
{
    return weight->kind == P2B_PARAMETER         ? "parameter"
           : weight->kind == P2B_TENSOR_CONSTANT ? "tensor_constant"
                                                 : "buffer";
}

static void write_weight_input(p2b_pt2_graph *g, const p2b_weight *weight, p2b_rope *specs)
{
    p2b_context *ctx = g->writer->ctx;
    const char *kind = spec_kind(weight);
    const char *base = p2b_format(ctx, "%c_%s", weight->kind == P2B_TENSOR_CONSTANT ? 'c' : *kind, weight->key);
    const char *name = p2b_unique_name(ctx, g->writer->names, p2b_ascii_name(ctx, base));
    P2B_ROPE_ITEM(ctx, &g->inputs, p2b_define_value(g, weight->value, name, weight->requires_grad));
    P2B_ROPE_ITEM(ctx, specs, p2b_weight_spec(ctx, kind, name, weight->key, p2b_is_state(weight)));
}

/* Takes places in the module's list. Those without a position come last, in that list's order. */
static int compare_positions(const void *a, const void *b)
{
    p2b_weight *const *first = *(p2b_weight *const *const *)a, *const *second = *(p2b_weight *const *const *)b;
    uint64_t left = (uint64_t)(*first)->position - 1, right = (uint64_t)(*second)->position - 1;
    return left != right ? (left > right) - (left < right) : (first > second) - (first < second);
}

static void write_weight_inputs(p2b_pt2_graph *g, p2b_rope *specs)
{
    const p2b_module *module = g->writer->module;
    p2b_weight ***places = P2B_NEW(module->ctx, p2b_weight **, module->weights.count);
    for (size_t i = 0; i < module->weights.count; i++)
        places[i] = &module->weights.at[i];
    qsort((void *)places, module->weights.count, sizeof *places, compare_positions);
    for (const char *initial = "pbt"; *initial; initial++) /* parameters, buffers, and then tensor constants */
        for (size_t i = 0; i < module->weights.count; i++)
            if (*spec_kind(*places[i]) == *initial)
                write_weight_input(g, *places[i], specs);
}

static p2b_rope write_inputs(p2b_pt2_graph *g)
{
    const p2b_module *module = g->writer->module;
    p2b_context *ctx = module->ctx;
    p2b_rope specs = {0};
    write_weight_inputs(g, &specs);
    P2B_EACH (p2b_value *, input, module->graph->inputs) {
        const char *name = module->input_names.at[input_index];
        const char *argument =
            p2b_is_fed(input) ? p2b_define_value(g, input, name, false) : p2b_plain_argument(g, input);
        P2B_ROPE_ITEM(ctx, &g->inputs, argument);
        if (p2b_is_kind(input, P2B_TENSOR))
            p2b_assert_composite_sizes(g, input, name);
        if (p2b_is_fed(input))
            P2B_ROPE_ITEM(ctx, &specs, "{\"user_input\":{\"arg\":", argument, "}}");
        else
            P2B_ROPE_ITEM(ctx, &specs, "{\"constant_input\":{\"name\":\"", name, "\",\"value\":", argument, "}}");
    }
    return specs;
}

/* PyTorch looks a mutated input's name up among the keys first, and unflatten knows no mutation of a parameter. */
static bool mutations_suit_signature(const p2b_module *module)
{
    p2b_map *keys = p2b_map_new(module->ctx);
    P2B_EACH (p2b_weight *, weight, module->weights)
        p2b_map_put(keys, weight->key, weight);
    for (size_t i = 0; i < module->mutations.count; i++) {
        p2b_mutation mutation = module->mutations.at[i];
        if (mutation.weight ? mutation.weight->kind == P2B_PARAMETER
                            : p2b_map_get(keys, module->input_names.at[mutation.input]) != NULL)
            return false;
    }
    return true;
}

static void write_in_place(p2b_pt2_graph *g, p2b_mutation mutation, p2b_value *update)
{
    const p2b_module *module = g->writer->module;
    p2b_value *target = mutation.weight ? mutation.weight->value : module->graph->inputs.at[mutation.input];
    p2b_rope inputs = {0};
    p2b_add_named_input(g, &inputs, "self", p2b_plain_argument(g, target));
    p2b_add_named_input(g, &inputs, "src", p2b_plain_argument(g, update));
    p2b_write_node(
        g, "torch.ops.aten.copy_.default", inputs,
        p2b_define_value(g, p2b_type_of(module->ctx, target), p2b_fresh_value_name(g->writer, "copy"), false));
}

/* In an archive the new values of mutated tensors come first. */
static p2b_rope write_outputs(p2b_pt2_graph *g, p2b_rope *outputs)
{
    const p2b_module *module = g->writer->module;
    p2b_context *ctx = module->ctx;
    p2b_values all = module->graph->outputs;
    size_t returned = all.count - module->mutations.count;
    bool are_outputs = !module->mutations.count || mutations_suit_signature(module);
    p2b_rope specs = {0};
    for (size_t i = 0; !are_outputs && i < module->mutations.count; i++)
        write_in_place(g, module->mutations.at[i], all.at[returned + i]);
    for (size_t i = 0; are_outputs && i < module->mutations.count; i++) {
        const p2b_weight *weight = module->mutations.at[i].weight;
        const char *kind = weight ? spec_kind(weight) : "user_input";
        P2B_ROPE_ITEM(ctx, outputs, p2b_plain_argument(g, all.at[returned + i]));
        const char *key = weight ? weight->key : module->input_names.at[module->mutations.at[i].input];
        P2B_ROPE_ITEM(ctx, &specs, p2b_mutation_spec(ctx, kind, p2b_map_get_for(g->names, all.at[returned + i]), key));
    }
    for (size_t i = 0; i < returned; i++) {
        const char *argument = p2b_plain_argument(g, all.at[i]);
        P2B_ROPE_ITEM(ctx, outputs, argument);
        P2B_ROPE_ITEM(ctx, &specs, "{\"user_output\":{\"arg\":", argument, "}}");
    }
    return specs;
}

static p2b_rope write_program(p2b_pt2_writer *w)
{
    p2b_context *ctx = w->ctx;
    const p2b_module *module = w->module;
    p2b_pt2_graph *g = p2b_pt2_graph_new(w);
    p2b_program_parts parts = {"\"verifiers\":[\"TRAINING\"]", .input_specs = write_inputs(g)};
    p2b_write_nodes(g, module->graph);
    parts.output_specs = write_outputs(g, &parts.outputs);
    parts.ranges = p2b_range_records(w);
    parts.call =
        p2b_call_record(ctx, module->input_tree, module->output_tree, p2b_json_texts(ctx, module->argument_names));
    return p2b_finish_program(g, parts);
}

static void warn_of_new_dtypes(const p2b_pt2_writer *w)
{
    static const p2b_dtype NEW[] = {P2B_UINT32, P2B_UINT64};
    for (size_t i = 0; i < P2B_COUNT(NEW); i++)
        if (w->dtypes >> NEW[i] & 1)
            p2b_warn(w->ctx, p2b_format(w->ctx, "the archive has %s tensors, so it needs PyTorch 2.12 or later",
                                        p2b_dtypes[NEW[i]].name));
}

void p2b_write_pt2(const p2b_module *module, const char *path)
{
    p2b_context *ctx = module->ctx;
    p2b_pt2_writer w = {
        ctx, module, p2b_map_new(ctx), p2b_map_new(ctx), p2b_map_new(ctx), p2b_map_new(ctx), p2b_map_new(ctx)};
    p2b_streamer *streamer = p2b_streamer_new(ctx);
    entry_list entries = {0};
    P2B_EACH (const char *, name, module->input_names)
        p2b_claim_name(ctx, w.names, name);
    /* A subgraph's name becomes an attribute of the module, as the start of a key does. */
    P2B_EACH (p2b_weight *, weight, module->weights)
        p2b_claim_name(ctx, w.names, p2b_substring(ctx, weight->key, strcspn(weight->key, ".")));
    for (size_t i = 0; i < module->ranges.count; i++) {
        p2b_map_put_for(w.ranges, module->ranges.at[i].size, &module->ranges.at[i]);
        if (module->ranges.at[i].size->name)
            p2b_claim_name(ctx, w.names, module->ranges.at[i].size->name);
    }
    for (size_t i = 0; i < P2B_COUNT(P2B_FIXED_ENTRIES); i++)
        add_text(ctx, &entries, p2b_format(ctx, ROOT "%s", P2B_FIXED_ENTRIES[i][0]), P2B_FIXED_ENTRIES[i][1]);
    p2b_rope program = write_program(&w);
    P2B_PUSH(ctx, entries, ((p2b_new_entry){ROOT "models/model.json", program.size, p2b_produce_rope, ctx, &program}));
    add_text(ctx, &entries, ROOT P2B_ORIGINALS_ENTRY, p2b_write_originals(module));
    add_weights(&w, &entries, streamer, true);
    add_weights(&w, &entries, streamer, false);
    warn_of_new_dtypes(&w);
    p2b_zip_write(ctx, path, entries.at, entries.count);
}
