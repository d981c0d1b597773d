/* Before opset 16, a branch or a loop passes no bfloat16 in or out. Such values cross as float32, which holds them. */
#include "exporters/builder/late_nodes.h"
#include "exporters/opsets/opsets.h"

static bool is_bfloat16(const p2b_value *value)
{
    return p2b_is_kind(value, P2B_TENSOR) && value->dtype == P2B_BFLOAT16;
}

static void add_cast(const p2b_call *c, p2b_graph *graph, p2b_value *x, p2b_value *result)
{
    p2b_node *cast = p2b_cast_beside(c->ctx, c->node, x, result);
    cast->graph = graph; /* which may be a subgraph of the node */
    P2B_PUSH(c->ctx, graph->nodes, cast);
}

static void widen_sent(const p2b_call *c, p2b_graph *graph, p2b_values values)
{
    P2B_EACH (p2b_value *, value, values)
        if (is_bfloat16(value)) {
            values.at[value_index] = p2b_typed(c->ctx, P2B_FLOAT, value->sizes);
            add_cast(c, graph, value, values.at[value_index]);
        }
}

/* Later nodes keep reading the same values, which casts now make. */
static void narrow_received(const p2b_call *c, p2b_graph *graph, p2b_values values)
{
    P2B_EACH (p2b_value *, value, values)
        if (is_bfloat16(value)) {
            values.at[value_index] = p2b_typed(c->ctx, P2B_FLOAT, value->sizes);
            values.at[value_index]->producer = value->producer;
            add_cast(c, graph, values.at[value_index], value);
        }
}

static void widen_boundary(const p2b_call *c, p2b_graph *body)
{
    p2b_graph older = *body;
    *body = (p2b_graph){older.inputs};
    narrow_received(c, body, body->inputs);
    P2B_EACH (p2b_node *, node, older.nodes)
        P2B_PUSH(c->ctx, body->nodes, node);
    P2B_EACH (p2b_value *, output, older.outputs)
        P2B_PUSH(c->ctx, body->outputs, output);
    widen_sent(c, body, body->outputs);
}

void p2b_append_without_bfloat16(p2b_context *ctx, p2b_graph *graph, p2b_node *node)
{
    const p2b_call c = {ctx, NULL, node};
    for (size_t i = 0; i < node->argument_count; i++)
        if (p2b_graph_argument(node, i))
            widen_boundary(&c, p2b_graph_argument(node, i));
    widen_sent(&c, graph, (p2b_values){node->arguments, p2b_input_count(node)});
    P2B_PUSH(ctx, graph->nodes, node);
    narrow_received(&c, graph, p2b_items(&node->result));
}
