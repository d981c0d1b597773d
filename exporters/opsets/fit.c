/* Settles the model's opset. Every node is checked against ONNX's own schema there, so a node that nobody thought of
 * rewriting is refused. */
#include "bridge/base/report.h"
#include "exporters/opsets/opsets.h"

/* The first opset from `least` on that has the node, or 0. */
static int first_fit(p2b_context *ctx, const p2b_node *node, int least)
{
    for (int opset = least; node->op->versions && opset <= P2B_NEWEST_OPSET; opset++) {
        p2b_node trial = *node;
        if (!p2b_convert_version(ctx, &trial, p2b_opset_of(node), opset))
            return opset;
    }
    return 0;
}

/* An output that no node of its graph makes gets an Identity later. */
static bool can_pass_outputs(const p2b_graph *graph, int opset)
{
    P2B_EACH (p2b_value *, output, graph->outputs)
        if (p2b_is_kind(output, P2B_TENSOR) && !output->producer && output->dtype &&
            !p2b_opset_allows(opset, &p2b_ops[ONNX_Identity], output->dtype))
            return false;
    return true;
}

static int needed_opset(p2b_context *ctx, const p2b_graph *graph, int opset)
{
    P2B_EACH (p2b_node *, node, graph->nodes) {
        int needed = first_fit(ctx, node, opset);
        opset = needed ? needed : opset;
        for (size_t i = 0; i < node->argument_count; i++)
            if (p2b_graph_argument(node, i))
                opset = needed_opset(ctx, p2b_graph_argument(node, i), opset);
    }
    while (opset < P2B_NEWEST_OPSET && !can_pass_outputs(graph, opset))
        opset++;
    return opset;
}

static p2b_value *fit_node(p2b_call *c)
{
    int opset = p2b_target_opset(c);
    p2b_node *node = c->node, given = *node;
    if (!node->op->versions) /* one of ONNX Runtime's own */
        return NULL;
    const char *obstacle = p2b_convert_version(c->ctx, node, p2b_opset_of(node), opset);
    int needed = obstacle ? first_fit(c->ctx, &given, opset + 1) : 0;
    if (obstacle)
        p2b_refuse(c, "at opset %d, %s %s%s", opset, given.op->name, obstacle,
                   needed ? p2b_format(c->ctx, "; it needs --opset %d or later", needed) : "");
    const p2b_onnx_schema *schema = p2b_onnx_schema_at(node->op, opset);
    if (!schema->has_kernel)
        p2b_refuse(c, "at opset %d, ONNX Runtime has no %s; it needs --opset %d or earlier", opset, node->op->name,
                   schema->since - 1);
    return NULL;
}

static void check_outputs(p2b_call *c, p2b_graph *graph)
{
    if (!can_pass_outputs(graph, p2b_target_opset(c)))
        p2b_note_refusal(c->ctx, "output",
                         p2b_format(c->ctx, "at opset %d, Identity does not take its dtype", p2b_target_opset(c)),
                         "that passes on an input or a weight");
}

void p2b_fit_opset(p2b_exporter *exporter)
{
    static const p2b_rewrite REWRITES[] = {{fit_node}, {0}};
    p2b_module *module = exporter->module;
    p2b_widen_control_flow(exporter);
    module->opset = module->opset ? module->opset : needed_opset(module->ctx, module->graph, P2B_DEFAULT_OPSET);
    p2b_rewrite_model(exporter, (p2b_pass){REWRITES, .leave = check_outputs});
}
