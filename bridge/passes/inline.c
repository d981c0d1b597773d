#include "bridge/passes/passes.h"

#include "bridge/rewrite/rewrite.h"

/* What holds inside a graph. */
typedef struct {
    bool *has_met_wrapper;
    bool is_autocast;
    const char *casting_device; /* whose autocast was turned on last, and is still on */
} region;

static void require_match(const p2b_call *c, p2b_values received, p2b_values sent)
{
    p2b_require(c, received.count == sent.count, "the wrapper does not match its body");
    P2B_EACH (p2b_value *, value, received)
        p2b_require(c, !p2b_is_kind(value, P2B_TENSOR) || p2b_is_kind(sent.at[value_index], P2B_TENSOR),
                    "the wrapper does not match its body");
}

static void enter(p2b_call *c, p2b_graph *graph)
{
    region *own = p2b_state_of(c);
    if (!c->node->op || (c->node->op->id != ATEN_set_grad_enabled && c->node->op->id != ATEN_autocast))
        return;
    p2b_value *operands = p2b_any(c, "operands");
    require_match(c, graph->inputs, p2b_items(&operands));
    /* A scalar needs nothing, since its expression is the same inside and outside. */
    P2B_EACH (p2b_value *, input, graph->inputs)
        if (p2b_is_kind(input, P2B_TENSOR))
            input->replacement = p2b_items(&operands).at[input_index];
    /* Autocast for one device leaves another's as it was, so a disabled region cannot end an outer one. The recorded
     * dtypes tell what really happened. */
    const char *device = p2b_arg_text(c, "device", NULL);
    own->is_autocast |= c->node->op->id == ATEN_autocast;
    if (device && p2b_flag(c, "enabled"))
        own->casting_device = device;
    else if (device && own->casting_device && p2b_same_text(device, own->casting_device))
        own->casting_device = NULL;
}

static p2b_value *inline_wrapper(p2b_call *c)
{
    p2b_graph *body = p2b_arg_graph(c, "body");
    *((region *)p2b_state_of(c))->has_met_wrapper = true;
    if (c->node->result)
        require_match(c, p2b_items(&c->node->result), body->outputs);
    return p2b_splice(c, body);
}

static p2b_value *autocast(const p2b_call *c, p2b_value *argument, p2b_dtype dtype)
{
    if (p2b_is_kind(argument, P2B_LIST)) {
        p2b_value *list = p2b_list(c->ctx, argument->items, argument->count);
        for (size_t i = 0; i < list->count; i++)
            list->items[i] = autocast(c, list->items[i], dtype);
        return list;
    }
    bool is_eligible =
        p2b_is_kind(argument, P2B_TENSOR) && (p2b_is_half(argument->dtype) || argument->dtype == P2B_FLOAT);
    return is_eligible ? p2b_cast(c, argument, dtype) : argument;
}

static bool has_operand_of(const p2b_node *node, p2b_dtype dtype)
{
    for (size_t i = 0; i < node->argument_count; i++)
        P2B_EACH (p2b_value *, item, p2b_items(&node->arguments[i]))
            if (p2b_is_kind(item, P2B_TENSOR) && item->dtype == dtype)
                return true;
    return false;
}

/* Autocast leaves no nodes. It ran products in half precision and delicate operators in float32, by lists that differ
 * between devices and versions. So the result's recorded dtype tells what the operands became, if anything. */
static p2b_dtype autocast_dtype(p2b_call *c)
{
    const p2b_op *op = c->node->op;
    p2b_values results = p2b_items(&c->node->result);
    bool is_view = op->view && !op->is_autocast && op->id != ATEN_view_as_complex;
    if (is_view || c->node->written || p2b_any(c, "dtype") || p2b_any(c, "out_dtype") ||
        p2b_has_parameter(c, "true_graph body") || !results.count || !p2b_is_kind(results.at[0], P2B_TENSOR))
        return P2B_NO_DTYPE;
    p2b_dtype dtype = p2b_part_dtype(results.at[0]->dtype);
    if (dtype == P2B_FLOAT || p2b_after(op->overloads, "linalg_matrix_rank"))
        return P2B_FLOAT;
    /* An operator that is made of products has a half result without having such an operand. */
    bool is_lowered = op->is_autocast || (op->id != P2B_NO_OP && !has_operand_of(c->node, dtype));
    return p2b_is_half(dtype) && is_lowered ? dtype : P2B_NO_DTYPE;
}

static p2b_value *add_autocasts(p2b_call *c)
{
    const region *own = p2b_state_of(c);
    p2b_dtype dtype = own->is_autocast ? autocast_dtype(c) : P2B_NO_DTYPE;
    for (size_t i = 0; dtype && i < c->node->argument_count; i++)
        c->node->arguments[i] = autocast(c, c->node->arguments[i], dtype);
    if (own->casting_device && p2b_after(c->node->op->overloads, "linalg_pinv") && p2b_result(c)->dtype == P2B_FLOAT)
        p2b_refuse(c, "under autocast it gives half floats, but the archive records float32; turn autocast off for it");
    return NULL;
}

void p2b_inline_wrappers(p2b_module *module)
{
    static const p2b_rewrite REWRITES[] = {
        {inline_wrapper, {ATEN_set_grad_enabled, ATEN_autocast}}, {add_autocasts}, {0}};
    bool has_met_wrapper = false;
    region all = {&has_met_wrapper};
    p2b_run_pass(module->ctx, &(p2b_builder){0}, module->graph,
                 (p2b_pass){REWRITES, &all, enter, .scoped_size = sizeof all});
    if (has_met_wrapper) /* it may record sizes that its body does not have */
        p2b_update_ranges(module);
}
