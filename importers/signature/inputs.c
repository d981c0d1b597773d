/* The program's inputs, and what they share with its outputs. Where our metadata disagrees with the graph, the graph
 * wins. */
#include "bridge/base/names.h"
#include "bridge/base/report.h"
#include "bridge/formats/pt2/identifiers.h"
#include "bridge/ir/sym_text.h"
#include "importers/driver/translation.h"

bool p2b_ports_match(const p2b_translation *t, p2b_port_notes ports, p2b_values values)
{
    size_t count = 0;
    P2B_EACH (p2b_port_note *, port, ports)
        if (port->value &&
            (count == values.count || !values.at[count]->name || !p2b_same_text(port->value, values.at[count++]->name)))
            return false;
    return t->notes->are_present && count == values.count;
}

p2b_port_notes p2b_ports_for(const p2b_translation *t, p2b_port_notes noted, p2b_values values)
{
    if (p2b_ports_match(t, noted, values))
        return noted;
    p2b_port_notes ports = {0};
    p2b_map *by_value = p2b_map_new(t->ctx);
    P2B_EACH (p2b_port_note *, port, noted)
        if (port->value)
            p2b_map_put(by_value, port->value, port);
    P2B_EACH (p2b_value *, value, values) {
        const char *name = value->name ? value->name : "";
        const p2b_port_note *known = p2b_map_get(by_value, name), plain = {.value = name, .updates_input = -1};
        P2B_PUSH(t->ctx, ports, p2b_duplicate(t->ctx, known ? known : &plain, 1, sizeof plain));
    }
    return ports;
}

p2b_value *p2b_fixed_value(const p2b_translation *t, const p2b_port_note *port)
{
    p2b_sym *large = p2b_parse_large_integer(t->ctx, port->number);
    p2b_sym *number = large ? large : p2b_noted_expression(t, port->number);
    return number && p2b_is_static(number) ? p2b_scalar(t->ctx, number)
           : port->text                    ? p2b_text(t->ctx, port->text)
                                           : NULL;
}

static p2b_value *fixed_input(const p2b_translation *t, const p2b_port_note *port)
{
    if (!port->text || p2b_is_quotable(port->text))
        return p2b_fixed_value(t, port);
    p2b_warn(t->ctx,
             p2b_format(t->ctx, "PyTorch could run the text of the fixed argument `%s` as code, so pass None for it",
                        port->name ? port->name : ""));
    return NULL;
}

static p2b_sizes flagged_sizes(const p2b_translation *t, const p2b_value *input, const p2b_input_shape *flag)
{
    p2b_context *ctx = t->ctx;
    p2b_sizes sizes = p2b_sizes_new(ctx, (int)flag->sizes.count);
    if (input->sizes.at && p2b_rank(input) != sizes.count)
        p2b_fail(ctx, P2B_USAGE, "--shape %s: the model gives that input %d axes", flag->input, p2b_rank(input));
    for (int axis = 0; axis < sizes.count; axis++) {
        p2b_dim_range size = flag->sizes.at[axis];
        if (!size.name)
            sizes.at[axis] = p2b_int(ctx, size.min);
        else if (!p2b_same_text(size.name, P2B_ANY_SIZE))
            sizes.at[axis] = p2b_symbol(ctx, p2b_format(ctx, P2B_DIM_PREFIX "%s", size.name), P2B_INT64, 0, INT64_MAX);
        else
            sizes.at[axis] = input->sizes.at ? input->sizes.at[axis] : p2b_fresh_symbol(ctx, P2B_INT64, 0, INT64_MAX);
        if (input->sizes.at && p2b_is_static(input->sizes.at[axis]) && p2b_is_static(sizes.at[axis]) &&
            input->sizes.at[axis] != sizes.at[axis])
            p2b_fail(ctx, P2B_USAGE, "--shape %s: the model fixes axis %d at %lld; give it a name to free it",
                     flag->input, axis, (long long)input->sizes.at[axis]->min);
    }
    return sizes;
}

static void note_freed(p2b_translation *t, p2b_sym *symbol, p2b_sym *old, int axis)
{
    p2b_map_put_for(t->freed, symbol, old);
    p2b_set_example(symbol, old->min > 1 ? old->min : 2);
    t->has_freed = true;
    t->has_freed_batch |= !axis;
}

static p2b_value *typed_input(p2b_translation *t, const p2b_value *input)
{
    p2b_sizes declared = input->sizes;
    for (size_t i = 0; i < t->options->shapes.count; i++)
        if (p2b_same_text(t->options->shapes.at[i].input, input->name)) {
            p2b_require_dtype(t->ctx, &t->options->shapes.at[i], input->dtype);
            declared = flagged_sizes(t, input, &t->options->shapes.at[i]);
        }
    if (!declared.at) {
        p2b_note_refusal(t->ctx, "an input",
                         p2b_format(t->ctx, "it has no shape: give one, as in --shape %s=batch,3,224,224", input->name),
                         p2b_format(t->ctx, "named %s", input->name));
        return NULL;
    }
    p2b_sizes sizes = p2b_sizes_new(t->ctx, declared.count);
    int64_t fixed[P2B_MAX_RANK];
    for (int axis = 0; axis < sizes.count; axis++) {
        sizes.at[axis] = p2b_input_size(t, declared.at[axis]);
        if (input->sizes.at && p2b_is_static(input->sizes.at[axis]) && sizes.at[axis]->name)
            note_freed(t, sizes.at[axis], input->sizes.at[axis], axis);
        fixed[axis] = p2b_is_static(sizes.at[axis]) ? sizes.at[axis]->min : 1;
    }
    p2b_count_elements(t->ctx, input->dtype, sizes.count, fixed);
    return p2b_typed(t->ctx, input->dtype, sizes);
}

p2b_value *p2b_as_held(const p2b_translation *t, p2b_value *x, p2b_value *held)
{
    return held->dtype == P2B_UINT8 ? ATEN_AS(&t->boundary, held, view_dtype, x, P2B_UINT8)
                                    : ATEN_AS(&t->boundary, held, view_as_real, x);
}

static p2b_value *translate_input(p2b_translation *t, const p2b_port_note *port, const p2b_value *input)
{
    p2b_value *tensor = input->dtype ? typed_input(t, input) : NULL;
    if (!tensor) /* it was refused */
        return NULL;
    p2b_value *given = p2b_true_type(t->ctx, tensor, port->holding);
    if (given) {
        p2b_value *plain =
            port->holding == P2B_HELD_AS_PAIRS ? ATEN_AS(&t->boundary, given, resolve_conj, given) : given;
        p2b_map_put_for(t->translated, input, p2b_as_held(t, plain, tensor));
        return given;
    }
    p2b_sym *number = p2b_noted_expression(t, port->number);
    bool is_number = number && number->role == P2B_INPUT_SIZE && tensor->dtype == P2B_INT64 && !p2b_rank(tensor);
    if (is_number) {
        p2b_note_input_symbols(t, number);
        tensor = p2b_tensor_of(&t->boundary, P2B_INT64, tensor->sizes, (p2b_sizes){&number, 1});
    }
    p2b_map_put_for(t->translated, input, tensor);
    return is_number ? p2b_scalar(t->ctx, number) : tensor;
}

static void require_shapes_used(const p2b_translation *t)
{
    for (size_t i = 0; i < t->options->shapes.count; i++) {
        bool is_used = false;
        P2B_EACH (p2b_value *, input, t->source->graph->inputs)
            is_used |= p2b_same_text(input->name, t->options->shapes.at[i].input);
        if (!is_used)
            p2b_fail(t->ctx, P2B_USAGE, "--shape %s: the model has no such input", t->options->shapes.at[i].input);
    }
}

static void name_inputs(p2b_translation *t, p2b_port_notes ports)
{
    p2b_context *ctx = t->ctx;
    p2b_strings *names = &t->module->input_names;
    p2b_map *taken = p2b_map_new(ctx);
    P2B_EACH (p2b_port_note *, port, ports) {
        const char *wish = port->name ? port->name : port->value ? port->value : "";
        P2B_PUSH(ctx, *names, p2b_is_identifier(wish) && p2b_claim_name(ctx, taken, wish) ? wish : NULL);
    }
    P2B_EACH (p2b_port_note *, port, ports) {
        const char **name = &names->at[port_index];
        *name =
            *name ? *name : p2b_unique_name(ctx, taken, p2b_identifier_like(ctx, port->value ? port->value : "fixed"));
    }
    p2b_separate_inputs(ctx, *names);
    P2B_EACH (p2b_port_note *, port, ports) {
        const char *const *name = &names->at[port_index];
        if (port->value && !p2b_same_text(port->value, *name)) {
            p2b_require_utf8(ctx, port->value);
            p2b_map_put(t->module->onnx_inputs, *name, port->value);
        }
        if (port->name && p2b_is_fed(t->module->graph->inputs.at[port_index]))
            p2b_map_put(t->named_inputs, port->name, &t->module->graph->inputs.at[port_index]);
    }
}

/* item() may have been called on an input or a weight itself. */
static void restore_number(p2b_translation *t, const p2b_value *declared)
{
    p2b_value *tensor = p2b_map_get_for(t->translated, declared);
    if (tensor)
        p2b_map_put_for(t->translated, declared, p2b_restore_symbols(&t->boundary, declared, tensor));
}

void p2b_translate_inputs(p2b_translation *t)
{
    p2b_values inputs = t->source->graph->inputs;
    p2b_port_notes ports = p2b_ports_for(t, t->notes->inputs, inputs);
    size_t next = 0;
    require_shapes_used(t);
    P2B_EACH (p2b_port_note *, port, ports) {
        p2b_value *input = port->value ? translate_input(t, port, inputs.at[next++]) : fixed_input(t, port);
        P2B_PUSH(t->ctx, t->module->graph->inputs, input);
    }
    p2b_require_dims_used(t);
    name_inputs(t, ports);
    P2B_EACH (p2b_value *, input, inputs)
        restore_number(t, input);
    P2B_EACH (p2b_weight *, weight, t->source->weights)
        restore_number(t, weight->value);
}
