/* Settles the model's opset. Every node is checked against ONNX's own schema there, so a node that nobody thought of
 * rewriting is refused. */
#include "bridge/base/report.h"
#include "exporters/opsets/opsets.h"

typedef struct {
    p2b_context *ctx;
    int opset;
} fitting;

/* The first opset from `least` on that has the node, or 0. */
static int first_fit(p2b_context *ctx, const p2b_node *node, int least)
{
    for (int opset = least; opset <= P2B_NEWEST_OPSET; opset++) {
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

static void raise_opset(fitting *f, const p2b_graph *graph)
{
    P2B_EACH (p2b_node *, node, graph->nodes) {
        int needed = first_fit(f->ctx, node, f->opset);
        f->opset = needed ? needed : f->opset;
        for (size_t i = 0; i < node->argument_count; i++)
            if (p2b_graph_argument(node, i))
                raise_opset(f, p2b_graph_argument(node, i));
    }
    while (f->opset < P2B_NEWEST_OPSET && !can_pass_outputs(graph, f->opset))
        f->opset++;
}

static void refuse(const fitting *f, const p2b_node *node, const char *obstacle)
{
    int needed = first_fit(f->ctx, node, f->opset + 1);
    p2b_note_refusal(f->ctx, node->origin->operator_name,
                     p2b_format(f->ctx, "at opset %d, %s %s%s", f->opset, node->op->name, obstacle,
                                needed ? p2b_format(f->ctx, "; it needs --opset %d or later", needed) : ""),
                     p2b_describe_origin(f->ctx, node->origin));
}

static void fit_node(const fitting *f, p2b_node *node)
{
    p2b_node given = *node;
    const char *obstacle = p2b_convert_version(f->ctx, node, p2b_opset_of(node), f->opset);
    const p2b_onnx_schema *schema = p2b_onnx_schema_at(node->op, f->opset);
    if (obstacle)
        refuse(f, &given, obstacle);
    else if (!schema->has_kernel)
        p2b_note_refusal(f->ctx, node->origin->operator_name,
                         p2b_format(f->ctx, "at opset %d, ONNX Runtime has no %s; it needs --opset %d or earlier",
                                    f->opset, node->op->name, schema->since - 1),
                         p2b_describe_origin(f->ctx, node->origin));
}

static void fit_graph(const fitting *f, p2b_graph *graph)
{
    p2b_graph older = *graph;
    *graph = (p2b_graph){older.inputs, older.outputs};
    P2B_EACH (p2b_node *, node, older.nodes) {
        for (size_t i = 0; i < node->argument_count; i++)
            if (p2b_graph_argument(node, i))
                fit_graph(f, p2b_graph_argument(node, i));
        bool is_control = node->op->id == ONNX_If || node->op->id == ONNX_Loop;
        if (is_control && !p2b_opset_allows(f->opset, node->op, P2B_BFLOAT16))
            p2b_append_without_bfloat16(f->ctx, graph, node);
        else
            P2B_PUSH(f->ctx, graph->nodes, node);
        fit_node(f, node);
    }
    if (!can_pass_outputs(graph, f->opset))
        p2b_note_refusal(f->ctx, "output",
                         p2b_format(f->ctx, "at opset %d, Identity does not take its dtype", f->opset),
                         "that passes on an input or a weight");
}

void p2b_fit_opset(p2b_module *module)
{
    fitting f = {module->ctx, module->opset ? module->opset : P2B_DEFAULT_OPSET};
    if (!module->opset)
        raise_opset(&f, module->graph);
    fit_graph(&f, module->graph);
    module->opset = f.opset;
}
