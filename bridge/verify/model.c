#include "bridge/verify/model.h"

#include <string.h>

#include "bridge/base/names.h"
#include "bridge/base/report.h"
#include "bridge/containers/json_write.h"
#include "bridge/formats/file_kinds.h"
#include "bridge/formats/onnx/metadata_read.h"
#include "bridge/formats/onnx/metadata_write.h"
#include "bridge/formats/onnx/read.h"
#include "bridge/formats/pt2/read.h"
#include "bridge/ir/sym_text.h"
#include "bridge/passes/passes.h"

static const char *alias_in(const p2b_map *aliases, const char *name)
{
    const char *alias = aliases ? p2b_map_get(aliases, name) : NULL;
    return alias ? alias : name;
}

static p2b_port *add_port(p2b_model *model, p2b_ports *ports, const char *name, const p2b_value *value)
{
    p2b_port port = {name, name, value->dtype, value->sizes, value, NULL, -1};
    P2B_PUSH(model->ctx, *ports, p2b_duplicate(model->ctx, &port, 1, sizeof port));
    return ports->at[ports->count - 1];
}

/* With neither a number nor a text, it is None. */
static void add_fixed(p2b_model *model, size_t position, const char *name, const char *number, const char *text)
{
    const char *value = number ? number
                        : text ? p2b_json_joined(model->ctx, p2b_json_new(model->ctx, "%s", text)).at
                               : "None";
    P2B_PUSH(model->ctx, model->fixed, ((p2b_fixed_argument){name ? name : "", value, position}));
}

static void add_entry(p2b_model *model, bool is_state, p2b_entry entry)
{
    P2B_PUSH(model->ctx, *(is_state ? &model->state : &model->constants),
             p2b_duplicate(model->ctx, &entry, 1, sizeof entry));
}

static void note_symbols(p2b_model *model, p2b_map *seen, p2b_sym *size)
{
    if (size->name && !p2b_map_get_for(seen, size)) {
        p2b_map_put_for(seen, size, size);
        P2B_PUSH(model->ctx, model->symbols, size);
    }
    for (size_t i = 0; i < size->count; i++)
        note_symbols(model, seen, size->operands[i]);
}

static void describe_archive_outputs(p2b_model *model, const size_t *fed_before)
{
    p2b_module *module = model->module;
    p2b_map *taken = p2b_map_new(model->ctx);
    size_t returned = module->graph->outputs.count - module->mutations.count;
    P2B_EACH (p2b_value *, output, module->graph->outputs) {
        const p2b_mutation *mutation = output_index < returned ? NULL : &module->mutations.at[output_index - returned];
        if (!output || output->kind == P2B_TEXT)
            continue;
        const char *name =
            !mutation ? output->name
                      : p2b_format(model->ctx, "%s_updated",
                                   mutation->weight ? mutation->weight->key : module->input_names.at[mutation->input]);
        p2b_port *port =
            add_port(model, &model->outputs, p2b_unique_name(model->ctx, taken, name ? name : "output"), output);
        port->dtype = output->kind == P2B_SCALAR && output->dtype == P2B_DOUBLE ? P2B_FLOAT : output->dtype;
        if (output_index < module->output_keys.count && module->output_keys.at[output_index])
            port->alias = module->output_keys.at[output_index];
        port->updates_weight = mutation && mutation->weight ? mutation->weight->key : NULL;
        port->updates_input = mutation && !mutation->weight ? (int64_t)fed_before[mutation->input] : -1;
    }
    for (size_t i = 0; module->output_names.count == model->outputs.count && i < model->outputs.count; i++)
        model->outputs.at[i]->alias = module->output_names.at[i];
}

static void describe_archive(p2b_model *model, const p2b_options *options)
{
    model->archive = p2b_archive_open(model->ctx, model->file);
    p2b_module *module = model->module = p2b_read_with_state(model->archive, options);
    size_t *fed_before = P2B_NEW(model->ctx, size_t, module->graph->inputs.count);
    p2b_inline_wrappers(module);
    p2b_functionalize(module);
    P2B_EACH (p2b_value *, input, module->graph->inputs) {
        const char *name = module->input_names.at[input_index];
        fed_before[input_index] = model->inputs.count;
        if (p2b_is_fed(input))
            add_port(model, &model->inputs, name, input)->alias = alias_in(module->onnx_inputs, name);
        else if (p2b_is_kind(input, P2B_SCALAR))
            add_fixed(model, input_index, name, p2b_sym_print(input->scalar, NULL), NULL);
        else
            add_fixed(model, input_index, name, NULL, input ? input->text : NULL);
    }
    describe_archive_outputs(model, fed_before);
    P2B_EACH (p2b_weight *, weight, module->weights)
        add_entry(model, p2b_is_state(weight),
                  (p2b_entry){weight->key, alias_in(module->onnx_keys, weight->key),
                              weight->tied_to ? weight->tied_to->key : NULL, p2b_weight_kind_names[weight->kind],
                              weight->value->tensor});
    model->records_ranges = true;
    model->labels = module->size_names ? module->size_names : model->labels;
    for (size_t i = 0; i < module->ranges.count; i++)
        P2B_PUSH(model->ctx, model->ranges, module->ranges.at[i]);
}

/* Where the metadata and the graph disagree, the graph wins. */
static void describe_onnx_weights(p2b_model *model, const p2b_notes *notes)
{
    p2b_map *stored = p2b_map_new(model->ctx), *first_keys = p2b_map_new(model->ctx);
    model->precision = notes->precision;
    P2B_EACH (p2b_weight *, weight, model->module->weights)
        p2b_map_put(stored, weight->key, weight);
    P2B_EACH (p2b_weight_note *, note, notes->weights) {
        const p2b_weight *found = p2b_map_get(stored, note->value);
        if (!found || p2b_is_state(found) != p2b_is_state(&(p2b_weight){.kind = note->kind}))
            continue;
        const char *first = p2b_map_get_for(first_keys, found);
        const p2b_value *meant = p2b_true_type(model->ctx, found->value, note->holding);
        add_entry(model, p2b_is_state(found),
                  (p2b_entry){note->key, first ? note->key : note->value, first, p2b_weight_kind_names[note->kind],
                              (meant ? meant : found->value)->tensor, note->sources, note->encoding});
        p2b_map_put_for(first_keys, found, first ? first : note->key);
    }
    P2B_EACH (p2b_weight *, weight, model->module->weights)
        if (!p2b_map_get_for(first_keys, weight))
            add_entry(model, p2b_is_state(weight),
                      (p2b_entry){weight->key, weight->key, NULL, p2b_is_state(weight) ? NULL : "constant",
                                  weight->value->tensor});
}

static void describe_onnx_ranges(p2b_model *model, const p2b_notes *notes)
{
    model->records_ranges = notes->are_present;
    P2B_EACH (p2b_range_note *, note, notes->ranges) {
        p2b_sym *size = p2b_sym_parse(model->ctx, note->size);
        if (size->name && note->example > 0)
            p2b_note_example(size, note->example);
        P2B_PUSH(model->ctx, model->ranges, ((p2b_range){size, note->min, note->max}));
    }
}

static p2b_sizes meant_sizes(p2b_model *model, const p2b_notes *notes, p2b_sizes declared)
{
    p2b_sizes sizes = declared.at ? p2b_sizes_part(model->ctx, declared, 0, declared.count) : declared;
    for (int axis = 0; axis < sizes.count; axis++) {
        const char *label = sizes.at[axis]->name ? p2b_after(sizes.at[axis]->name, P2B_DIM_PREFIX) : NULL;
        const char *meaning = label ? p2b_map_get(notes->sizes, label) : NULL;
        sizes.at[axis] = meaning ? p2b_sym_to_int(P2B_SYM_TRUNC, p2b_sym_parse(model->ctx, meaning)) : sizes.at[axis];
        if (sizes.at[axis]->name)
            p2b_map_put_for(model->labels, sizes.at[axis], label ? label : "?");
    }
    return sizes;
}

static p2b_sizes flagged_sizes(p2b_context *ctx, const p2b_options *options, const p2b_value *input)
{
    p2b_sizes sizes = input->sizes;
    for (size_t i = 0; i < options->shapes.count; i++) {
        const p2b_input_shape *flag = &options->shapes.at[i];
        if (!p2b_same_text(flag->input, input->name))
            continue;
        p2b_require_dtype(ctx, flag, input->dtype);
        sizes = p2b_sizes_new(ctx, (int)flag->sizes.count);
        for (int axis = 0; axis < sizes.count; axis++)
            sizes.at[axis] = flag->sizes.at[axis].name
                                 ? p2b_symbol(ctx, p2b_format(ctx, P2B_DIM_PREFIX "%s", flag->sizes.at[axis].name),
                                              P2B_INT64, 0, INT64_MAX)
                                 : p2b_int(ctx, flag->sizes.at[axis].min);
    }
    return sizes;
}

static void describe_onnx(p2b_model *model, const p2b_options *options)
{
    p2b_context *ctx = model->ctx;
    p2b_module *module = model->module = p2b_read_onnx(ctx, model->file, NULL, false);
    const p2b_notes *notes = p2b_read_notes(ctx, module->metadata);
    p2b_map *archive_names = p2b_map_new(ctx);
    describe_onnx_ranges(model, notes);
    P2B_EACH (p2b_port_note *, note, notes->inputs)
        if (note->value)
            p2b_map_put(archive_names, note->value, note->name);
        else
            add_fixed(model, note_index, note->name, note->number, note->text);
    P2B_EACH (p2b_value *, input, module->graph->inputs) {
        p2b_port *port = add_port(model, &model->inputs, input->name, input);
        port->alias = alias_in(archive_names, input->name);
        port->sizes = meant_sizes(model, notes, flagged_sizes(ctx, options, input));
    }
    model->cut = options->cut_outputs;
    if (model->cut.count)
        module->graph->outputs = p2b_values_named(module, model->cut);
    P2B_EACH (p2b_value *, output, module->graph->outputs)
        add_port(model, &model->outputs, output->name ? output->name : "output", output)->sizes =
            meant_sizes(model, notes, output->sizes);
    describe_onnx_weights(model, notes);
}

static p2b_format_kind format_of(p2b_context *ctx, const p2b_file *file)
{
    if (!p2b_starts_like_zip(ctx, file))
        return P2B_ONNX;
    const p2b_zip *zip = p2b_zip_open(ctx, file);
    return zip && p2b_zip_count(zip) && p2b_ends_with(p2b_zip_name(zip, 0), ".npy") ? P2B_RECORDING : P2B_ARCHIVE;
}

p2b_model *p2b_open_model(p2b_context *ctx, const char *path, const p2b_options *options)
{
    p2b_context *own = p2b_context_within(ctx);
    p2b_model *model = P2B_NEW(ctx, p2b_model, 1);
    *model = (p2b_model){own, path, .file = p2b_file_open(own, path), .streamer = p2b_streamer_new(own),
                         .labels = p2b_map_new(own)};
    model->format = format_of(own, model->file);
    if (model->format == P2B_ARCHIVE)
        describe_archive(model, options);
    if (model->format == P2B_ONNX)
        describe_onnx(model, options);
    model->ranges_by_size = p2b_map_new(own);
    for (size_t i = model->ranges.count; i--;)
        p2b_map_put_for(model->ranges_by_size, model->ranges.at[i].size, &model->ranges.at[i]);
    p2b_map *seen = p2b_map_new(own);
    P2B_EACH (p2b_port *, input, model->inputs) {
        for (int axis = 0; axis < input->sizes.count; axis++)
            note_symbols(model, seen, input->sizes.at[axis]);
        if (input->value->kind == P2B_SCALAR)
            note_symbols(model, seen, input->value->scalar);
    }
    return model;
}

p2b_model *p2b_open_program(p2b_context *ctx, const char *path, const p2b_options *options)
{
    p2b_model *model = p2b_open_model(ctx, path, options);
    if (model->format == P2B_RECORDING)
        p2b_fail(ctx, P2B_INVALID, "%s is a NumPy file, not a model", path);
    return model;
}

p2b_range p2b_recorded_range(const p2b_model *model, p2b_sym *size)
{
    const p2b_range *recorded = p2b_map_get_for(model->ranges_by_size, size);
    return recorded ? *recorded : (p2b_range){size, size->min, size->max};
}

const char *p2b_size_label(const p2b_model *model, p2b_sym *size)
{
    return p2b_sym_print(size, model->labels);
}

const char *p2b_describe_port(const p2b_model *model, const p2b_port *port)
{
    p2b_buffer text = {0};
    p2b_append(model->ctx, &text, "%s%s", p2b_dtypes[port->dtype].name, port->sizes.at ? "[" : " of any shape");
    for (int axis = 0; axis < port->sizes.count; axis++)
        p2b_append(model->ctx, &text, "%s%s", axis ? ", " : "", p2b_size_label(model, port->sizes.at[axis]));
    p2b_append(model->ctx, &text, "%s", port->sizes.at ? "]" : "");
    return text.at;
}

const char *p2b_describe_tensor(p2b_context *ctx, const p2b_tensor *tensor)
{
    return p2b_describe_port(&(p2b_model){ctx}, &(p2b_port){.dtype = tensor->dtype,
                                                            .sizes = p2b_sizes_of(ctx, tensor->rank, tensor->sizes)});
}

const char *p2b_describe_range(p2b_context *ctx, p2b_range range)
{
    long long min = range.min, max = range.max;
    if (range.max == INT64_MAX)
        return range.min == INT64_MIN ? "any number" : p2b_format(ctx, "%lld or more", min);
    return range.min == INT64_MIN ? p2b_format(ctx, "%lld or less", max) : p2b_format(ctx, "%lld to %lld", min, max);
}

size_t *p2b_pair_by_name(p2b_context *ctx, p2b_ports a, p2b_ports b)
{
    size_t *partners = P2B_NEW(ctx, size_t, a.count);
    bool *is_taken = P2B_NEW(ctx, bool, b.count);
    p2b_map *by_name = p2b_map_new(ctx);
    for (size_t i = 0; i < b.count; i++)
        p2b_map_put(by_name, b.at[i]->alias, &b.at[i]);
    for (size_t i = 0; i < b.count; i++) /* a name counts for more than an alias */
        p2b_map_put(by_name, b.at[i]->name, &b.at[i]);
    P2B_EACH (p2b_port *, port, a) {
        p2b_port **found = p2b_map_get(by_name, port->alias);
        found = found ? found : p2b_map_get(by_name, port->name);
        if (!found || is_taken[found - b.at])
            return NULL;
        partners[port_index] = (size_t)(found - b.at);
        is_taken[found - b.at] = true;
    }
    return a.count == b.count ? partners : NULL;
}

const char *p2b_describe_sources(p2b_context *ctx, const p2b_entry *entry)
{
    p2b_buffer text = {0};
    P2B_EACH (const char *, key, entry->sources)
        p2b_append(ctx, &text, "%s%s",
                   !key_index                             ? ", from "
                   : key_index + 1 < entry->sources.count ? ", "
                                                          : " and ",
                   key);
    return text.count ? text.at : "";
}
