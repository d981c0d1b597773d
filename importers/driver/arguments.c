/* Reading an ONNX node. Each read is noted, so the driver can refuse a node whose rule forgot something. */
#include <string.h>

#include "bridge/formats/onnx/read_tensor.h"
#include "importers/driver/translation.h"

static p2b_reading *reading_of(const p2b_call *c)
{
    return (p2b_reading *)c;
}

bool p2b_is_op(const p2b_call *c, const char *names)
{
    return p2b_has_word(names, c->node->op->name);
}

p2b_op_id p2b_twin(const p2b_call *c)
{
    return reading_of(c)->rule->twin;
}

bool p2b_is_our_export(const p2b_call *c)
{
    return p2b_translation_of(c)->notes->are_present;
}

int64_t p2b_opset(const p2b_call *c)
{
    return c->node->opset;
}

size_t p2b_output_count(const p2b_call *c)
{
    return c->node->result->count;
}

bool p2b_wants(const p2b_call *c, size_t output)
{
    return output < p2b_output_count(c) && c->node->result->items[output];
}

p2b_value *p2b_given_input(const p2b_call *c, size_t index)
{
    const p2b_value *input = p2b_input(c->node, index);
    return p2b_is_kind(input, P2B_TENSOR) ? p2b_map_get_for(p2b_translation_of(c)->translated, input) : NULL;
}

p2b_value *p2b_any_in(p2b_call *c, size_t index)
{
    p2b_value *input = p2b_given_input(c, index);
    if (!input)
        return NULL;
    reading_of(c)->is_read[index] = true;
    return p2b_wide_input(c, input);
}

p2b_value *p2b_maybe_in(p2b_call *c, size_t index)
{
    p2b_value *input = p2b_any_in(c, index);
    if (input && input->kind != P2B_TENSOR)
        p2b_fail(c->ctx, P2B_INVALID, "input number %zu must be a tensor", index + 1);
    return input;
}

p2b_value *p2b_in(p2b_call *c, size_t index)
{
    p2b_value *input = p2b_maybe_in(c, index);
    if (!input)
        p2b_fail(c->ctx, P2B_INVALID, "input number %zu is missing", index + 1);
    return input;
}

p2b_values p2b_inputs_from(p2b_call *c, size_t first)
{
    p2b_values inputs = {0};
    for (size_t i = first, count = p2b_input_count(c->node); i < count; i++)
        P2B_PUSH(c->ctx, inputs, p2b_in(c, i));
    return inputs;
}

p2b_value *p2b_any_attribute(p2b_call *c, const char *name)
{
    for (size_t i = p2b_input_count(c->node); name && i < c->node->argument_count; i++)
        if (p2b_same_text(c->node->arguments[i]->name, name)) {
            reading_of(c)->is_read[i] = true;
            return c->node->arguments[i]->items[0];
        }
    return NULL;
}

void p2b_skip(p2b_call *c, const char *names)
{
    for (size_t i = p2b_input_count(c->node); i < c->node->argument_count; i++)
        reading_of(c)->is_read[i] |= p2b_has_word(names, c->node->arguments[i]->name);
}

static void expect(const p2b_call *c, bool holds, const char *name, const char *kind)
{
    if (!holds)
        p2b_fail(c->ctx, P2B_INVALID, "the attribute `%s` must be %s", name, kind);
}

int64_t p2b_int_or(p2b_call *c, const char *name, int64_t fallback)
{
    const p2b_value *value = p2b_any_attribute(c, name);
    expect(c, !value || (value->kind == P2B_SCALAR && value->dtype == P2B_INT64), name, "an integer");
    return value ? value->scalar->number.integer : fallback;
}

int64_t p2b_needed_int(p2b_call *c, const char *name)
{
    expect(c, p2b_any_attribute(c, name), name, "given");
    return p2b_int_or(c, name, 0);
}

double p2b_float_or(p2b_call *c, const char *name, double fallback)
{
    const p2b_value *value = p2b_any_attribute(c, name);
    expect(c, !value || value->kind == P2B_SCALAR, name, "a number");
    return value ? value->scalar->number.real : fallback;
}

const char *p2b_text_or(p2b_call *c, const char *name, const char *fallback)
{
    const p2b_value *value = p2b_any_attribute(c, name);
    expect(c, value ? value->kind == P2B_TEXT : fallback != NULL, name, "a string");
    return value ? value->text : fallback;
}

const char *p2b_choice(p2b_call *c, const char *name, const char *choices)
{
    const char *chosen = p2b_text_or(c, name, "");
    if (!*chosen)
        return p2b_substring(c->ctx, choices, strcspn(choices, " "));
    if (strchr(chosen, ' ') || !p2b_has_word(choices, chosen))
        p2b_refuse(c, "its %s `%s` is not supported", name, chosen);
    return chosen;
}

p2b_dtype p2b_dtype_or(p2b_call *c, const char *name, p2b_dtype fallback)
{
    int64_t number = p2b_int_or(c, name, 0);
    expect(c, number || fallback, name, "a dtype");
    if (number && !p2b_dtype_from_onnx(number))
        p2b_refuse(c, "an archive cannot hold %s tensors", p2b_onnx_type_name(c->ctx, number));
    return number ? p2b_dtype_from_onnx(number) : fallback;
}

int p2b_axis_or(p2b_call *c, const char *name, int64_t fallback, int rank)
{
    return p2b_axis(c, p2b_int_or(c, name, fallback), rank);
}

p2b_graph *p2b_body(p2b_call *c, const char *name)
{
    const p2b_value *value = p2b_any_attribute(c, name);
    expect(c, p2b_is_kind(value, P2B_GRAPH), name, "a graph");
    return value->graph;
}

p2b_sizes p2b_numbers(p2b_call *c, const char *name)
{
    p2b_value *value = p2b_any_attribute(c, name);
    p2b_values items = p2b_items(&value);
    p2b_sizes numbers = {value ? P2B_NEW(c->ctx, p2b_sym *, items.count) : NULL, (int)items.count};
    for (int i = 0; value && i < numbers.count; i++) {
        expect(c, items.at[i]->kind == P2B_SCALAR, name, "a list of numbers");
        numbers.at[i] = items.at[i]->scalar;
    }
    return numbers;
}

p2b_sizes p2b_setting(p2b_call *c, size_t index, const char *name)
{
    p2b_value *input = p2b_maybe_in(c, index);
    p2b_sizes numbers = input ? p2b_read_elements(c, input) : p2b_numbers(c, name);
    for (int i = 0; i < numbers.count; i++)
        expect(c, numbers.at[i]->dtype == P2B_INT64, name, "a list of integers");
    return numbers;
}

p2b_sym *p2b_single_setting(p2b_call *c, size_t index, const char *name, p2b_sym *fallback)
{
    p2b_sizes numbers = p2b_setting(c, index, name);
    if (numbers.at ? numbers.count != 1 : !fallback)
        p2b_fail(c->ctx, P2B_INVALID, "input number %zu must be one integer", index + 1);
    return numbers.at ? numbers.at[0] : fallback;
}

p2b_axes p2b_axes_of(const p2b_call *c, p2b_sizes listed, int rank)
{
    p2b_axes axes = 0;
    for (int i = 0; i < listed.count; i++) {
        if (!p2b_is_static(listed.at[i]))
            p2b_refuse(c, "its axes are only known at run time");
        int axis = p2b_axis(c, listed.at[i]->number.integer, rank);
        p2b_require(c, !p2b_has_axis(axes, axis), "an axis is listed twice");
        axes |= p2b_axis_range(axis, axis + 1);
    }
    return axes & p2b_axis_range(0, rank);
}
