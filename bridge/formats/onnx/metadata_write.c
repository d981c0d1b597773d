#include "bridge/formats/onnx/metadata_write.h"

#include <string.h>

#include "bridge/containers/json_write.h"
#include "bridge/ir/sym_text.h"

const char *const p2b_weight_kind_names[] = {
    [P2B_PARAMETER] = "parameter",
    [P2B_BUFFER] = "buffer",
    [P2B_NON_PERSISTENT_BUFFER] = "non_persistent_buffer",
    [P2B_TENSOR_CONSTANT] = "constant",
};

static void write_true_dtype(p2b_context *ctx, p2b_json *json, p2b_dtype dtype)
{
    if (p2b_held_dtype(dtype) != dtype)
        p2b_json_add(ctx, json, "%s:true", dtype == P2B_FLOAT8_E8M0FNU ? "is_e8m0" : "is_complex");
}

static void write_encoding(p2b_context *ctx, p2b_json *json, const p2b_encoding *e)
{
    p2b_json_add(ctx, json, "encoding:{bits:%d block:%lld is_transposed:%i scales:%s zeros:%s sizes:[%lld %lld]",
                 e->bits, (long long)e->block, e->is_transposed, e->scales, e->zeros, (long long)e->sizes[0],
                 (long long)e->sizes[1]);
    if (e->is_view)
        p2b_json_add(ctx, json, "offset:%lld strides:[%lld %lld]", (long long)e->offset, (long long)e->strides[0],
                     (long long)e->strides[1]);
    p2b_json_add(ctx, json, "}");
}

static void write_weights(const p2b_module *module, p2b_json *json)
{
    p2b_context *ctx = module->ctx;
    p2b_json positions = {0};
    p2b_json_add(ctx, json, "weights:[");
    P2B_EACH (p2b_weight *, weight, module->weights) {
        p2b_json_add(ctx, json, "{key:%s kind:%s requires_grad:%i", weight->key, p2b_weight_kind_names[weight->kind],
                     weight->requires_grad);
        write_true_dtype(ctx, json, weight->true_dtype);
        if (weight->sources.count)
            p2b_json_add(ctx, json, "sources:%p", p2b_json_strings(ctx, weight->sources));
        if (weight->encoding)
            write_encoding(ctx, json, weight->encoding);
        p2b_json_add(ctx, json, p2b_same_text(weight->value->name, weight->key) ? "}" : "value:%s}",
                     weight->value->name);
        p2b_json_add(ctx, &positions, "%lld", (long long)weight->position);
    }
    p2b_json_add(ctx, json, "] positions:[%p]", &positions);
}

/* What is no tensor is always the same Python value. */
static void write_kind(p2b_context *ctx, p2b_json *json, const p2b_value *value)
{
    if (p2b_is_kind(value, P2B_TENSOR))
        write_true_dtype(ctx, json, value->dtype);
    else if (p2b_is_kind(value, P2B_SCALAR))
        p2b_json_add(ctx, json, "number:%s", p2b_sym_print(value->scalar, NULL));
    else
        p2b_json_add(ctx, json, "text:%s", value ? value->text : NULL);
}

static void write_ports(const p2b_module *module, p2b_json *json)
{
    p2b_context *ctx = module->ctx;
    size_t first_mutation = module->results.count - module->mutations.count;
    p2b_json_add(ctx, json, "inputs:[");
    P2B_EACH (p2b_value *, input, module->graph->inputs) {
        p2b_json_add(ctx, json, "{name:%s", module->input_names.at[input_index]);
        if (p2b_is_fed(input))
            p2b_json_add(ctx, json, "value:%s", input->name);
        write_kind(ctx, json, module->arguments.at[input_index]);
        p2b_json_add(ctx, json, "}");
    }
    p2b_json_add(ctx, json, "] outputs:[");
    P2B_EACH (p2b_value *, output, module->graph->outputs) {
        p2b_json_add(ctx, json, "{");
        if (p2b_is_kind(output, P2B_TENSOR))
            p2b_json_add(ctx, json, "value:%s", output->name);
        write_kind(ctx, json, module->results.at[output_index]);
        const p2b_mutation *mutation =
            output_index < first_mutation ? NULL : &module->mutations.at[output_index - first_mutation];
        if (mutation && mutation->weight)
            p2b_json_add(ctx, json, "updates_weight:%s", mutation->weight->key);
        else if (mutation)
            p2b_json_add(ctx, json, "updates_input:%zu", mutation->input);
        p2b_json_add(ctx, json, "}");
    }
    p2b_json_add(ctx, json, "]");
}

static void write_sizes(const p2b_module *module, p2b_json *json, p2b_named_sizes sizes)
{
    p2b_context *ctx = module->ctx;
    p2b_json_add(ctx, json, "sizes:{");
    for (size_t i = 0; i < sizes.count; i++)
        p2b_json_add(ctx, json, "%s:%s", sizes.at[i].name, p2b_sym_print(sizes.at[i].size, NULL));
    p2b_json_add(ctx, json, "} numbers:[");
    for (size_t i = 0; i < module->numbers.count; i++)
        p2b_json_add(ctx, json, "{value:%s number:%s}", module->numbers.at[i].tensor->name,
                     p2b_sym_print(module->numbers.at[i].number, NULL));
    p2b_json_add(ctx, json, "] ranges:[");
    for (size_t i = 0; i < module->ranges.count; i++) {
        p2b_range range = module->ranges.at[i];
        const char *size = p2b_sym_print(range.size, NULL);
        if (strchr(size, '?'))
            continue;
        p2b_json_add(ctx, json, "{size:%s min:%lli max:%lli", size, (long long)range.min, (long long)range.max);
        if (range.has_implied_max)
            p2b_json_add(ctx, json, "implied_max:true");
        p2b_json_add(ctx, json, range.size->has_example ? "example:%lld}" : "}", (long long)range.size->number.integer);
    }
    p2b_json_add(ctx, json, "] checks:[");
    P2B_EACH (p2b_sym *, check, module->checks)
        if (!p2b_is_static(check) && !strchr(p2b_sym_print(check, NULL), '?'))
            p2b_json_add(ctx, json, "%s", p2b_sym_print(check, NULL));
    p2b_json_add(ctx, json, "] guards:%p", p2b_json_strings(ctx, module->guards));
}

const char *p2b_write_metadata(const p2b_module *module, p2b_named_sizes sizes)
{
    p2b_context *ctx = module->ctx;
    p2b_json *json = p2b_json_new(ctx, "{version:%d", P2B_METADATA_VERSION);
    if (module->precision)
        p2b_json_add(ctx, json, "precision:%s", p2b_dtypes[module->precision].name);
    write_weights(module, json);
    write_ports(module, json);
    write_sizes(module, json, sizes);
    p2b_json_add(ctx, json, "input_tree:%s output_tree:%s argument_names:%p}", module->input_tree, module->output_tree,
                 p2b_json_strings(ctx, module->argument_names));
    return p2b_json_joined(ctx, json).at;
}
