/* The program's results and mutations. Where our metadata disagrees with the graph, the graph wins. */
#include "bridge/formats/pt2/identifiers.h"
#include "bridge/ir/sym_text.h"
#include "bridge/weights/stream.h"
#include "importers/driver/translation.h"

static p2b_value *number_output(const p2b_translation *t, const p2b_port_note *port, p2b_value *tensor)
{
    const p2b_call *c = &t->boundary;
    p2b_sym *large = p2b_parse_large_integer(t->ctx, port->number);
    if (large && tensor->dtype == P2B_UINT64 && tensor->tensor &&
        p2b_load(P2B_UINT64, p2b_tensor_load(t->ctx, tensor->tensor), 0).integer == large->number.integer)
        return p2b_scalar(t->ctx, large);
    if (p2b_is_real(tensor->dtype)) {
        p2b_sym *noted = p2b_noted_expression(t, port->number), *number = p2b_static_element(c, tensor);
        if (noted && number && p2b_is_static(noted) &&
            p2b_convert(tensor->dtype, noted->number).real == number->number.real)
            return p2b_scalar(t->ctx, noted); /* with the digits that float32 lost */
        if (!number)
            p2b_read_number(c, tensor, number = p2b_fresh_symbol(t->ctx, P2B_DOUBLE, INT64_MIN, INT64_MAX));
        return p2b_scalar(t->ctx, number);
    }
    p2b_sym *number = p2b_read_elements(c, tensor).at[0];
    if (number->kind == P2B_SYM_WHERE && tensor->dtype == P2B_BOOL)
        return p2b_scalar(t->ctx, p2b_checked_element(c, tensor, 0));
    return p2b_scalar(t->ctx, tensor->dtype == P2B_BOOL ? p2b_sym_not(p2b_sym_not(number)) : number);
}

static p2b_value *in_true_dtype(const p2b_translation *t, const p2b_port_note *port, p2b_value *held)
{
    const p2b_call *c = &t->boundary;
    p2b_value *type = p2b_true_type(t->ctx, p2b_type_of(t->ctx, held), port->holding);
    if (!type)
        return held;
    return port->holding == P2B_HELD_AS_BITS
               ? ATEN_AS(c, type, view_dtype, held, type->dtype)
               : ATEN_AS(c, type, from_parts, ATEN(c, select, held, -1, 0), ATEN(c, select, held, -1, 1));
}

/* False if what the port is noted to update is gone, or has another type by now. */
static bool find_mutation(const p2b_translation *t, const p2b_port_note *port, const p2b_value *update,
                          p2b_mutation *mutation)
{
    const p2b_value *target = NULL;
    mutation->weight = port->updates_weight ? p2b_map_get(t->noted_weights, port->updates_weight) : NULL;
    if (mutation->weight) {
        target = mutation->weight->value;
    } else if ((uint64_t)port->updates_input < t->notes->inputs.count &&
               t->notes->inputs.at[port->updates_input]->name) {
        p2b_value **place = p2b_map_get(t->named_inputs, t->notes->inputs.at[port->updates_input]->name);
        *mutation = (p2b_mutation){.input = place ? (size_t)(place - t->module->graph->inputs.at) : 0};
        target = place ? *place : NULL;
    }
    bool agrees =
        p2b_is_kind(target, P2B_TENSOR) && target->dtype == update->dtype && p2b_rank(target) == p2b_rank(update);
    for (int axis = 0; agrees && axis < p2b_rank(target); axis++)
        agrees = !p2b_is(p2b_sym_equal(target->sizes.at[axis], update->sizes.at[axis]), false);
    return agrees;
}

/* An ONNX output is a tensor of its own, so it must not change with an input or a weight, or with another output. */
static p2b_value *unshared(const p2b_translation *t, p2b_value *tensor, p2b_map *returned)
{
    for (p2b_value *base = tensor; base->producer && !p2b_map_get_for(returned, base);
         base = base->producer->arguments[0]) {
        p2b_map_put_for(returned, base, base);
        if (!base->producer->op->view || !p2b_is_kind(base->producer->arguments[0], P2B_TENSOR))
            return tensor;
    }
    return p2b_copy(&t->boundary, tensor);
}

/* unflatten writes a new value back right after its node, so that node must follow all reads of the old one. */
static void place_outputs(const p2b_translation *t)
{
    p2b_values outputs = t->module->graph->outputs;
    p2b_place(t->ctx, p2b_list(t->ctx, outputs.at, outputs.count));
    for (size_t i = outputs.count - t->module->mutations.count; i < outputs.count; i++) {
        outputs.at[i] = ATEN_AS(&t->boundary, outputs.at[i], alias, outputs.at[i]);
        p2b_place(t->ctx, outputs.at[i]);
    }
}

void p2b_translate_outputs(p2b_translation *t)
{
    p2b_context *ctx = t->ctx;
    p2b_module *module = t->module;
    p2b_values outputs = t->source->graph->outputs, updates = {0};
    p2b_strings update_names = {0};
    p2b_map *returned = p2b_map_new(ctx);
    p2b_port_notes ports = p2b_ports_for(t, t->notes->outputs, outputs);
    size_t next = 0;
    if (!outputs.count)
        p2b_fail(ctx, P2B_INVALID, "the model has no outputs");
    P2B_EACH (p2b_port_note *, port, ports) {
        p2b_value *value = port->value ? p2b_map_get_for(t->translated, outputs.at[next++]) : p2b_fixed_value(t, port);
        p2b_mutation mutation;
        if (port->value && !p2b_is_kind(value, P2B_TENSOR))
            p2b_fail(ctx, P2B_UNSUPPORTED, "the output `%s` is a sequence or an optional, not a tensor", port->value);
        p2b_require_sure_rank(&t->boundary, value, port->value);
        value = port->value ? in_true_dtype(t, port, p2b_without_loose_axes(&t->boundary, value)) : value;
        bool is_update = port->value && find_mutation(t, port, value, &mutation);
        if (port->value) {
            p2b_require_utf8(ctx, port->value);
            P2B_PUSH(ctx, *(is_update ? &update_names : &module->output_names), port->value);
            value = port->number && !port->holding && !p2b_rank(value) && !is_update ? number_output(t, port, value)
                                                                                     : unshared(t, value, returned);
        }
        if (is_update)
            P2B_PUSH(ctx, module->mutations, mutation);
        P2B_PUSH(ctx, *(is_update ? &updates : &module->graph->outputs), p2b_is_kind(value, P2B_TEXT) ? NULL : value);
    }
    P2B_EACH (p2b_value *, update, updates) {
        P2B_PUSH(ctx, module->graph->outputs, update);
        P2B_PUSH(ctx, module->output_names, update_names.at[update_index]);
    }
    place_outputs(t);
}
