/* The container and the signature. */
#include "bridge/formats/pt2/write.h"

#include <stdlib.h>
#include <string.h>

#include "bridge/base/names.h"
#include "bridge/base/report.h"
#include "bridge/containers/zip_write.h"
#include "bridge/formats/pt2/archive.h"
#include "bridge/formats/pt2/identifiers.h"
#include "bridge/formats/pt2/writer.h"
#include "bridge/weights/stream.h"

#define ROOT "model/"

typedef P2B_VECTOR(p2b_new_entry) entry_list;

const char *const P2B_FIXED_ENTRIES[5][2] = {{"archive_format", "pt2"},
                                             {"archive_version", "0"},
                                             {".data/version", "6\n"},
                                             {"byteorder", "little"},
                                             {"data/sample_inputs/model.pt", ""}};

static void produce_tensor(void *streamer, const void *tensor, p2b_sink sink)
{
    p2b_tensor_stream(streamer, tensor, sink);
}

static void add_text(p2b_context *ctx, entry_list *entries, const char *path, const char *text, size_t size)
{
    P2B_PUSH(ctx, *entries, ((p2b_new_entry){p2b_format(ctx, ROOT "%s", path), (int64_t)size, .subject = text}));
}

static void add_json(p2b_context *ctx, entry_list *entries, const char *path, const p2b_json *json)
{
    P2B_PUSH(ctx, *entries,
             ((p2b_new_entry){p2b_format(ctx, ROOT "%s", path), p2b_json_size(json), p2b_produce_json, NULL, json}));
}

static const char *spec_kind(const p2b_weight *weight)
{
    return weight->kind == P2B_PARAMETER         ? "parameter"
           : weight->kind == P2B_TENSOR_CONSTANT ? "tensor_constant"
                                                 : "buffer";
}

void p2b_put_weight_record(p2b_context *ctx, p2b_json *table, const char *key, const char *blob, bool is_parameter,
                           const p2b_json *type)
{
    p2b_json_add(ctx, table, "%s:{path_name:%s is_param:%i use_pickle:false tensor_meta:%p}", key, blob, is_parameter,
                 type);
}

void p2b_put_weight_spec(p2b_context *ctx, p2b_json *specs, const p2b_weight *weight, const char *name)
{
    const char *kind = spec_kind(weight);
    p2b_json_add(ctx, specs, "{%s:{arg:{name:%s} %s:%s", kind, name, p2b_format(ctx, "%s_name", kind), weight->key);
    p2b_json_add(ctx, specs, *kind == 'b' ? "persistent:%i}}" : "}}", p2b_is_state(weight));
}

void p2b_put_mutation_spec(p2b_context *ctx, p2b_json *specs, const p2b_weight *weight, const char *key,
                           const char *name)
{
    const char *kind = weight ? spec_kind(weight) : "user_input";
    p2b_json_add(ctx, specs, "{%s:{arg:{name:%s} %s:%s}}", p2b_format(ctx, "%s_mutation", kind), name,
                 p2b_format(ctx, "%s_name", kind), key);
}

static void add_weights(p2b_pt2_writer *w, entry_list *entries, p2b_streamer *streamer, bool is_state)
{
    p2b_context *ctx = w->ctx;
    const char *folder = is_state ? "weights" : "constants";
    p2b_map *blobs = p2b_map_new(ctx);
    p2b_json table = {0};
    size_t count = 0;
    P2B_EACH (p2b_weight *, weight, w->module->weights) {
        const p2b_tensor *tensor = weight->storage ? weight->storage : weight->value->tensor;
        const char *blob = p2b_map_get_for(blobs, tensor);
        if (p2b_is_state(weight) != is_state)
            continue;
        if (!blob) {
            p2b_map_put_for(blobs, tensor, blob = p2b_format(ctx, "%s_%zu", is_state ? "weight" : "tensor", count++));
            P2B_PUSH(ctx, *entries,
                     ((p2b_new_entry){p2b_format(ctx, ROOT "data/%s/%s", folder, blob), p2b_tensor_bytes(tensor),
                                      produce_tensor, streamer, tensor}));
        }
        p2b_put_weight_record(ctx, &table, weight->key, blob, weight->kind == P2B_PARAMETER,
                              p2b_tensor_record(w, weight->value, weight->requires_grad));
    }
    add_json(ctx, entries, p2b_format(ctx, "data/%s/model_%s_config.json", folder, folder),
             p2b_json_new(ctx, "{config:{%p}}", &table));
}

static void write_weight_input(p2b_pt2_graph *g, const p2b_weight *weight, p2b_json *specs)
{
    p2b_context *ctx = g->ctx;
    const char *base =
        p2b_format(ctx, "%c_%s", weight->kind == P2B_TENSOR_CONSTANT ? 'c' : *spec_kind(weight), weight->key);
    const char *name = g->writer->module->is_as_saved ? p2b_name_for(g, weight->value, "constant")
                                                      : p2b_unique_name(ctx, g->taken, p2b_ascii_name(ctx, base));
    p2b_define_value(g, &g->inputs, weight->value, name, weight->requires_grad);
    p2b_put_weight_spec(ctx, specs, weight, name);
}

/* Takes places in the module's list. Those without a position come last, in that list's order. */
static int compare_positions(const void *a, const void *b)
{
    p2b_weight *const *first = *(p2b_weight *const *const *)a, *const *second = *(p2b_weight *const *const *)b;
    uint64_t left = (uint64_t)(*first)->position - 1, right = (uint64_t)(*second)->position - 1;
    return left != right ? (left > right) - (left < right) : (first > second) - (first < second);
}

static void write_weight_inputs(p2b_pt2_graph *g, p2b_json *specs)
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

static void write_inputs(p2b_pt2_graph *g, p2b_json *specs)
{
    const p2b_module *module = g->writer->module;
    p2b_context *ctx = module->ctx;
    P2B_EACH (const char *, name, module->input_names)
        p2b_claim_name(ctx, g->taken, name);
    write_weight_inputs(g, specs);
    P2B_EACH (p2b_value *, input, module->graph->inputs) {
        const char *name = module->input_names.at[input_index];
        p2b_json argument = {0};
        if (p2b_is_fed(input)) {
            p2b_define_value(g, &argument, input, name, false);
            p2b_json_add(ctx, specs, "{user_input:{arg:%p}}", &argument);
        } else {
            p2b_put_argument(g, &argument, NULL, input);
            p2b_json_add(ctx, specs, "{constant_input:{name:%s value:%p}}", name, &argument);
        }
        p2b_json_add(ctx, &g->inputs, "%p", &argument);
        if (p2b_is_kind(input, P2B_TENSOR) && !module->is_as_saved)
            p2b_assert_composite_sizes(g, input, name);
    }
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
    p2b_json inputs = {0}, output = {0};
    p2b_json_add(g->ctx, &inputs, "{name:'self' arg:");
    p2b_put_argument(g, &inputs, NULL, target);
    p2b_json_add(g->ctx, &inputs, "} {name:'src' arg:");
    p2b_put_argument(g, &inputs, NULL, update);
    p2b_json_add(g->ctx, &inputs, "}");
    p2b_define_value(g, &output, p2b_type_of(g->ctx, target), p2b_fresh_name(g->ctx, g->taken, "copy"), false);
    p2b_write_call(g, "torch.ops.aten.copy_.default", &inputs, &output);
}

/* In an archive the new values of mutated tensors come first. */
static void write_outputs(p2b_pt2_graph *g, p2b_json *specs)
{
    const p2b_module *module = g->writer->module;
    p2b_values all = module->graph->outputs;
    size_t returned = all.count - module->mutations.count;
    bool are_outputs = !module->mutations.count || module->is_as_saved || mutations_suit_signature(module);
    for (size_t i = 0; !are_outputs && i < module->mutations.count; i++)
        write_in_place(g, module->mutations.at[i], all.at[returned + i]);
    for (size_t i = 0; are_outputs && i < module->mutations.count; i++) {
        const p2b_weight *weight = module->mutations.at[i].weight;
        const char *key = weight ? weight->key : module->input_names.at[module->mutations.at[i].input];
        p2b_put_argument(g, &g->outputs, NULL, all.at[returned + i]);
        p2b_put_mutation_spec(g->ctx, specs, weight, key, p2b_map_get_for(g->names, all.at[returned + i]));
    }
    for (size_t i = 0; i < returned; i++) {
        p2b_json argument = {0};
        p2b_put_argument(g, &argument, NULL, all.at[i]);
        p2b_json_add(g->ctx, &g->outputs, "%p", &argument);
        p2b_json_add(g->ctx, specs, "{user_output:{arg:%p}}", &argument);
    }
}

static const p2b_json *write_program(p2b_pt2_writer *w)
{
    p2b_context *ctx = w->ctx;
    const p2b_module *module = w->module;
    p2b_pt2_graph *g = p2b_pt2_graph_new(w, NULL);
    p2b_json input_specs = {0}, output_specs = {0};
    write_inputs(g, &input_specs);
    p2b_write_nodes(g, module->graph);
    write_outputs(g, &output_specs);
    p2b_json ranges = p2b_range_records(w),
             *program = p2b_json_new(ctx, "{schema_version:{major:%d minor:14} opset_version:{aten:10} verifiers:[%s]",
                                     P2B_CURRENT_SCHEMA, module->dialect ? module->dialect : "TRAINING");
    /* PyTorch runs guards only if the archive has example inputs, and ours has none. */
    if (module->is_as_saved)
        p2b_json_add(ctx, program, "guards_code:%p", p2b_json_strings(ctx, module->guards));
    bool is_unnamed = module->is_as_saved && !module->argument_names.count;
    p2b_json_add(ctx, program,
                 "range_constraints:{%p} graph_module:{signature:{input_specs:[%p] output_specs:[%p]} "
                 "module_call_graph:[{fqn:'' signature:{inputs:[] outputs:[] in_spec:%s out_spec:%s "
                 "forward_arg_names:%p}}] graph:",
                 &ranges, &input_specs, &output_specs, module->input_tree, module->output_tree,
                 is_unnamed ? p2b_json_new(ctx, "null") : p2b_json_strings(ctx, module->argument_names));
    p2b_finish_graph(g, program, false);
    if (!module->is_as_saved)
        p2b_json_add(
            ctx, program, "metadata:{custom:%s}",
            p2b_json_joined(ctx, p2b_json_new(ctx, "{%s:%p}", P2B_ORIGINALS_KEY, p2b_write_originals(module))).at);
    p2b_json_add(ctx, program, "}}");
    return program;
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
    p2b_pt2_writer *w = p2b_pt2_writer_new(module);
    p2b_streamer *streamer = p2b_streamer_new(ctx);
    entry_list entries = {0};
    /* A subgraph's name becomes an attribute of the module, as the start of a key does. */
    P2B_EACH (p2b_weight *, weight, module->weights)
        p2b_claim_name(ctx, w->names, p2b_substring(ctx, weight->key, strcspn(weight->key, ".")));
    for (size_t i = 0; i < module->ranges.count; i++) {
        p2b_map_put_for(w->ranges, module->ranges.at[i].size, &module->ranges.at[i]);
        if (module->ranges.at[i].size->name)
            p2b_claim_name(ctx, w->names, module->ranges.at[i].size->name);
    }
    for (size_t i = 0; i < P2B_COUNT(P2B_FIXED_ENTRIES); i++)
        add_text(ctx, &entries, P2B_FIXED_ENTRIES[i][0], P2B_FIXED_ENTRIES[i][1], strlen(P2B_FIXED_ENTRIES[i][1]));
    add_json(ctx, &entries, "models/model.json", write_program(w));
    P2B_EACH (p2b_value *, file, module->files)
        add_text(ctx, &entries, p2b_format(ctx, "extra/%s", file->name), file->items[0]->text, file->items[0]->length);
    if (!module->is_as_saved)
        add_json(ctx, &entries, P2B_ORIGINALS_ENTRY, p2b_write_originals(module));
    add_weights(w, &entries, streamer, true);
    add_weights(w, &entries, streamer, false);
    if (!module->is_as_saved)
        warn_of_new_dtypes(w);
    P2B_COMMIT(p2b_zip_draft(ctx, path, entries.at, entries.count));
}
