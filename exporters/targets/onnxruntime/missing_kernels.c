/* A valid model may still have no kernel, so such a node runs in another dtype that holds the same values. */
#include <string.h>

#include "bridge/base/report.h"
#include "bridge/ops/call.h"
#include "bridge/ops/fold.h"
#include "bridge/ops/onnx_schema.h"
#include "exporters/builder/late_nodes.h"
#include "exporters/targets/onnxruntime/onnxruntime.h"

enum {
    BOOL = 1 << P2B_BOOL,
    UINT8 = 1 << P2B_UINT8,
    UINT16 = 1 << P2B_UINT16,
    UINT32 = 1 << P2B_UINT32,
    UINT64 = 1 << P2B_UINT64,
    INT8 = 1 << P2B_INT8,
    INT16 = 1 << P2B_INT16,
    INT32 = 1 << P2B_INT32,
    INT64 = 1 << P2B_INT64,
    HALF = 1 << P2B_HALF,
    BFLOAT16 = 1 << P2B_BFLOAT16,
    FLOAT = 1 << P2B_FLOAT,
    DOUBLE = 1 << P2B_DOUBLE,
    EVERY_DTYPE =
        BOOL | UINT8 | UINT16 | UINT32 | UINT64 | INT8 | INT16 | INT32 | INT64 | HALF | BFLOAT16 | FLOAT | DOUBLE,
};

static const int RUNNABLE[P2B_OP_COUNT] = {
#define KERNELS(name, dtypes) [ONNX_##name] = (dtypes),
#include "exporters/targets/onnxruntime/kernels.def"
};

typedef struct {
    p2b_context *ctx;
    int opset;
} filling;

static bool runs(const filling *p, const p2b_op *op, p2b_dtype dtype)
{
    return RUNNABLE[op->id] >> dtype & 1 && p2b_opset_allows(p->opset, op, dtype);
}

static bool holds_exactly(p2b_dtype wide, p2b_dtype narrow)
{
    const p2b_dtype_facts *outer = &p2b_dtypes[wide], *inner = &p2b_dtypes[narrow];
    return narrow == P2B_BOOL || outer->size > inner->size;
}

static p2b_dtype stand_in(const filling *p, const p2b_op *op, p2b_dtype dtype)
{
    static const p2b_dtype CANDIDATES[] = {P2B_INT32, P2B_INT64, P2B_FLOAT, P2B_DOUBLE};
    if (op->id == ONNX_NonZero)
        return P2B_BOOL;
    if (p2b_is_real(dtype))
        return holds_exactly(P2B_FLOAT, dtype) && runs(p, op, P2B_FLOAT) ? P2B_FLOAT : P2B_NO_DTYPE;
    if (dtype == P2B_BOOL && op->id == ONNX_Where)
        return P2B_UINT8;
    /* These give the same bits whether the top one is a sign or not. */
    if (dtype == P2B_UINT64 && p2b_has_word("Where Neg CumSum", op->name))
        return P2B_INT64;
    /* Arithmetic on reals would round where integers wrap, so only an operator that picks elements may use them. */
    bool only_picks = p2b_has_word("MaxPool Resize Relu", op->name);
    for (size_t i = 0; i < P2B_COUNT(CANDIDATES); i++)
        if (runs(p, op, CANDIDATES[i]) && holds_exactly(CANDIDATES[i], dtype) &&
            (only_picks || !p2b_is_real(CANDIDATES[i])))
            return CANDIDATES[i];
    return P2B_NO_DTYPE;
}

static void cast_inputs(p2b_context *ctx, p2b_graph *graph, p2b_node *node, p2b_dtype dtype)
{
    p2b_dtype own = node->arguments[strcspn(p2b_signature_of(node)->inputs, "T")]->dtype;
    for (size_t i = 0; i < p2b_input_count(node); i++) {
        p2b_value *input = node->arguments[i];
        char letter = p2b_signature_letter(p2b_signature_of(node)->inputs, i);
        if (!input || !(letter == 'T' || (letter == 'X' && input->dtype == own && p2b_is_real(own))))
            continue;
        p2b_node *cast = p2b_cast_beside(ctx, node, input, p2b_typed(ctx, dtype, input->sizes));
        const p2b_tensor *folded = p2b_fold(ctx, cast, (int64_t)p2b_dtypes[dtype].size);
        node->arguments[i] = folded ? p2b_constant(ctx, folded) : cast->result;
        if (!folded)
            P2B_PUSH(ctx, graph->nodes, cast);
    }
}

/* Later nodes keep reading the same values, which casts now make. */
static void cast_results(p2b_context *ctx, p2b_graph *graph, p2b_node *node, p2b_dtype dtype)
{
    p2b_values results = p2b_items(&node->result);
    P2B_EACH (p2b_value *, result, results) {
        if (p2b_signature_letter(p2b_signature_of(node)->outputs, result_index) != 'T')
            continue;
        results.at[result_index] = p2b_typed(ctx, dtype, result->sizes);
        results.at[result_index]->producer = node;
        p2b_node *cast = p2b_cast_beside(ctx, node, results.at[result_index], result);
        P2B_PUSH(ctx, graph->nodes, cast);
    }
}

/* The dtype that the node must run in, if that is not its own. */
static p2b_dtype choose_dtype(const filling *p, const p2b_node *node)
{
    p2b_dtype own = P2B_NO_DTYPE;
    for (size_t i = 0; !own && RUNNABLE[node->op->id] && i < p2b_input_count(node); i++)
        if (node->arguments[i] && p2b_signature_letter(p2b_signature_of(node)->inputs, i) == 'T')
            own = node->arguments[i]->dtype;
    if (!own || runs(p, node->op, own))
        return P2B_NO_DTYPE;
    p2b_dtype other = stand_in(p, node->op, own);
    if (!other)
        p2b_note_refusal(p->ctx, node->origin->operator_name,
                         p2b_format(p->ctx, "ONNX Runtime has no %s for %s", node->op->name, p2b_dtypes[own].name),
                         p2b_describe_origin(p->ctx, node->origin));
    return other;
}

static void fill_graph(const filling *p, p2b_graph *graph)
{
    p2b_graph older = *graph;
    *graph = (p2b_graph){older.inputs, older.outputs};
    P2B_EACH (p2b_node *, node, older.nodes) {
        for (size_t i = 0; i < node->argument_count; i++)
            if (p2b_graph_argument(node, i))
                fill_graph(p, p2b_graph_argument(node, i));
        if (node->op->id == ONNX_Identity && p2b_attribute(node, "refusal"))
            p2b_note_refusal(p->ctx, node->origin->operator_name, p2b_attribute(node, "refusal")->text,
                             p2b_describe_origin(p->ctx, node->origin));
        p2b_dtype dtype = choose_dtype(p, node);
        if (dtype)
            cast_inputs(p->ctx, graph, node, dtype);
        P2B_PUSH(p->ctx, graph->nodes, node);
        if (dtype)
            cast_results(p->ctx, graph, node, dtype);
    }
}

void p2b_fill_runtime_gaps(p2b_module *module)
{
    fill_graph(&(filling){module->ctx, module->opset ? module->opset : P2B_DEFAULT_OPSET}, module->graph);
}
