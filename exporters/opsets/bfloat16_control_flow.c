/* Before opset 16, a branch or a loop passes no bfloat16 in or out. Such values cross as float32, which holds them. */
#include "exporters/opsets/opsets.h"

static bool is_narrow(const p2b_call *c, const p2b_value *value)
{
    const p2b_op *op = c->node->op;
    return op && (op->id == ONNX_If || op->id == ONNX_Loop) && value && value->dtype == P2B_BFLOAT16;
}

static void widen_sent(const p2b_call *c, p2b_values values)
{
    P2B_EACH (p2b_value *, value, values)
        if (is_narrow(c, value))
            p2b_place(c->ctx, values.at[value_index] = p2b_plain_cast(c, value, P2B_FLOAT));
}

static void widen_inputs(p2b_call *c, p2b_graph *body)
{
    P2B_EACH (p2b_value *, input, body->inputs)
        if (is_narrow(c, input)) {
            p2b_value *wide = body->inputs.at[input_index] = p2b_typed(c->ctx, P2B_FLOAT, input->sizes);
            p2b_place(c->ctx, input->replacement = p2b_plain_cast(c, wide, P2B_BFLOAT16));
        }
}

static void widen_outputs(p2b_call *c, p2b_graph *body)
{
    widen_sent(c, body->outputs);
}

static p2b_value *widen_node(p2b_call *c)
{
    widen_sent(c, (p2b_values){c->node->arguments, p2b_input_count(c->node)});
    p2b_value *own = p2b_own_results(c), *results = p2b_list(c->ctx, p2b_items(&own).at, p2b_items(&own).count);
    P2B_EACH (p2b_value *, result, p2b_items(&own))
        if (is_narrow(c, result)) {
            result->dtype = P2B_FLOAT;
            results->items[result_index] = p2b_plain_cast(c, result, P2B_BFLOAT16);
        }
    return results;
}

void p2b_widen_control_flow(p2b_exporter *exporter)
{
    static const p2b_rewrite REWRITES[] = {{widen_node, {ONNX_If, ONNX_Loop}}, {0}};
    if (exporter->module->opset && !p2b_opset_allows(exporter->module->opset, &p2b_ops[ONNX_If], P2B_BFLOAT16))
        p2b_rewrite_model(exporter, (p2b_pass){REWRITES, NULL, widen_inputs, widen_outputs});
}
