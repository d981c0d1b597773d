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

static const char *expression(p2b_sym *sym)
{
    return p2b_json_quote(sym->ctx, p2b_sym_print(sym, NULL));
}

static void write_true_dtype(p2b_context *ctx, p2b_buffer *text, p2b_dtype dtype)
{
    if (p2b_held_dtype(dtype) != dtype)
        P2B_JSON_ITEM(ctx, text, "\"%s\":true", dtype == P2B_FLOAT8_E8M0FNU ? "is_e8m0" : "is_complex");
}

static void write_weights(const p2b_module *module, p2b_buffer *text)
{
    p2b_context *ctx = module->ctx;
    P2B_JSON_ITEM(ctx, text, "\"weights\":[");
    P2B_EACH (p2b_weight *, weight, module->weights) {
        P2B_JSON_ITEM(ctx, text, "{\"key\":%s,\"kind\":\"%s\",\"requires_grad\":%s", p2b_json_quote(ctx, weight->key),
                      p2b_weight_kind_names[weight->kind], p2b_json_boolean(weight->requires_grad));
        write_true_dtype(ctx, text, weight->true_dtype);
        if (!p2b_same_text(weight->value->name, weight->key))
            P2B_JSON_ITEM(ctx, text, "\"value\":%s", p2b_json_quote(ctx, weight->value->name));
        p2b_append(ctx, text, "}");
    }
    p2b_append(ctx, text, "],\"positions\":[");
    P2B_EACH (p2b_weight *, weight, module->weights)
        P2B_JSON_ITEM(ctx, text, "%lld", (long long)weight->position);
    p2b_append(ctx, text, "]");
}

/* An input or output that is always the same Python value. */
static void write_fixed(p2b_context *ctx, p2b_buffer *text, const p2b_value *value)
{
    if (!p2b_is_kind(value, P2B_SCALAR))
        P2B_JSON_ITEM(ctx, text, "\"text\":%s", p2b_json_quote(ctx, value ? value->text : NULL));
    else
        P2B_JSON_ITEM(ctx, text, "\"number\":%s", expression(value->scalar));
}

static void write_kind(p2b_context *ctx, p2b_buffer *text, const p2b_value *value)
{
    if (!p2b_is_kind(value, P2B_TENSOR))
        write_fixed(ctx, text, value);
    else
        write_true_dtype(ctx, text, value->dtype);
}

static void write_inputs(const p2b_module *module, p2b_buffer *text)
{
    p2b_context *ctx = module->ctx;
    P2B_JSON_ITEM(ctx, text, "\"inputs\":[");
    P2B_EACH (p2b_value *, input, module->graph->inputs) {
        const p2b_value *argument = module->arguments.at[input_index];
        P2B_JSON_ITEM(ctx, text, "{\"name\":%s", p2b_json_quote(ctx, module->input_names.at[input_index]));
        if (p2b_is_fed(input))
            P2B_JSON_ITEM(ctx, text, "\"value\":%s", p2b_json_quote(ctx, input->name));
        write_kind(ctx, text, argument);
        p2b_append(ctx, text, "}");
    }
    p2b_append(ctx, text, "]");
}

static void write_outputs(const p2b_module *module, p2b_buffer *text)
{
    p2b_context *ctx = module->ctx;
    size_t first_mutation = module->results.count - module->mutations.count;
    P2B_JSON_ITEM(ctx, text, "\"outputs\":[");
    P2B_EACH (p2b_value *, output, module->graph->outputs) {
        P2B_JSON_ITEM(ctx, text, "{");
        if (p2b_is_kind(output, P2B_TENSOR))
            P2B_JSON_ITEM(ctx, text, "\"value\":%s", p2b_json_quote(ctx, output->name));
        write_kind(ctx, text, module->results.at[output_index]);
        const p2b_mutation *mutation =
            output_index < first_mutation ? NULL : &module->mutations.at[output_index - first_mutation];
        if (mutation && mutation->weight)
            P2B_JSON_ITEM(ctx, text, "\"updates_weight\":%s", p2b_json_quote(ctx, mutation->weight->key));
        else if (mutation)
            P2B_JSON_ITEM(ctx, text, "\"updates_input\":%zu", mutation->input);
        p2b_append(ctx, text, "}");
    }
    p2b_append(ctx, text, "]");
}

static void write_sizes(const p2b_module *module, p2b_buffer *text, p2b_named_sizes sizes)
{
    p2b_context *ctx = module->ctx;
    P2B_JSON_ITEM(ctx, text, "\"sizes\":{");
    for (size_t i = 0; i < sizes.count; i++)
        P2B_JSON_ITEM(ctx, text, "%s:%s", p2b_json_quote(ctx, sizes.at[i].name), expression(sizes.at[i].size));
    p2b_append(ctx, text, "},\"numbers\":[");
    for (size_t i = 0; i < module->numbers.count; i++)
        P2B_JSON_ITEM(ctx, text, "{\"value\":%s,\"number\":%s}",
                      p2b_json_quote(ctx, module->numbers.at[i].tensor->name),
                      expression(module->numbers.at[i].number));
    p2b_append(ctx, text, "],\"ranges\":[");
    for (size_t i = 0; i < module->ranges.count; i++) {
        p2b_range range = module->ranges.at[i];
        if (strchr(p2b_sym_print(range.size, NULL), '?'))
            continue;
        P2B_JSON_ITEM(ctx, text, "{\"size\":%s,\"min\":%s,\"max\":%s", expression(range.size),
                      p2b_json_bound(ctx, range.min), p2b_json_bound(ctx, range.max));
        if (range.has_implied_max)
            P2B_JSON_ITEM(ctx, text, "\"implied_max\":true");
        if (range.size->has_example)
            P2B_JSON_ITEM(ctx, text, "\"example\":%lld", (long long)range.size->number.integer);
        p2b_append(ctx, text, "}");
    }
    p2b_append(ctx, text, "],\"checks\":[");
    P2B_EACH (p2b_sym *, check, module->checks)
        if (!p2b_is_static(check) && !strchr(p2b_sym_print(check, NULL), '?'))
            P2B_JSON_ITEM(ctx, text, "%s", expression(check));
    p2b_append(ctx, text, "],\"guards\":%s", p2b_json_texts(ctx, module->guards));
}

const char *p2b_write_metadata(const p2b_module *module, p2b_named_sizes sizes)
{
    p2b_context *ctx = module->ctx;
    p2b_buffer text = {0};
    p2b_append(ctx, &text, "{\"version\":%d", P2B_METADATA_VERSION);
    write_weights(module, &text);
    write_inputs(module, &text);
    write_outputs(module, &text);
    write_sizes(module, &text, sizes);
    P2B_JSON_ITEM(ctx, &text, "\"input_tree\":%s,\"output_tree\":%s,\"argument_names\":%s}",
                  p2b_json_quote(ctx, module->input_tree), p2b_json_quote(ctx, module->output_tree),
                  p2b_json_texts(ctx, module->argument_names));
    return text.at;
}
