/* A valid model may still have no kernel, so such a node runs in another dtype that holds the same values. */
#include <string.h>

#include "bridge/ops/onnx_schema.h"
#include "exporters/targets/targets.h"

static const int RUNNABLE[P2B_OP_COUNT] = {
#define KERNELS(name, dtypes) [ONNX_##name] = (dtypes),
#include "exporters/targets/onnxruntime/kernels.def"
};

static bool is_gap(const p2b_call *c, const p2b_op *op, p2b_dtype dtype)
{
    for (const p2b_gap *gap = p2b_exporter_of(c)->target->gaps; gap && gap->operators; gap++)
        if (gap->dtypes >> dtype & 1 && (*gap->operators == '*' || p2b_has_word(gap->operators, op->name)))
            return true;
    return p2b_target_lacks(c, op->name);
}

bool p2b_runs_without_casts(const p2b_call *c, const p2b_op *op, p2b_dtype dtype)
{
    bool is_as_half = dtype == P2B_BFLOAT16 && p2b_exporter_of(c)->target->has_bfloat16;
    return RUNNABLE[op->id] >> (is_as_half ? P2B_HALF : dtype) & 1 &&
           p2b_opset_allows(p2b_target_opset(c), op, dtype) && !is_gap(c, op, dtype);
}

static bool holds_exactly(p2b_dtype wide, p2b_dtype narrow)
{
    return narrow == P2B_BOOL || p2b_dtypes[wide].size > p2b_dtypes[narrow].size;
}

static p2b_dtype stand_in(const p2b_call *c, const p2b_op *op, p2b_dtype dtype)
{
    static const p2b_dtype CANDIDATES[] = {P2B_INT32, P2B_INT64, P2B_FLOAT, P2B_DOUBLE};
    if (op->id == ONNX_NonZero)
        return P2B_BOOL;
    if (p2b_is_real(dtype))
        return holds_exactly(P2B_FLOAT, dtype) && p2b_runs_without_casts(c, op, P2B_FLOAT) ? P2B_FLOAT : P2B_NO_DTYPE;
    /* These give the same bits whether the top one is a sign or not. */
    if (dtype == P2B_UINT64 && p2b_has_word("Where Neg CumSum", op->name))
        return P2B_INT64;
    /* Arithmetic on reals would round where integers wrap, so only an operator that picks elements may use them. */
    bool only_picks = p2b_has_word("MaxPool Resize Relu", op->name);
    for (size_t i = 0; i < P2B_COUNT(CANDIDATES); i++)
        if (p2b_runs_without_casts(c, op, CANDIDATES[i]) && holds_exactly(CANDIDATES[i], dtype) &&
            (only_picks || !p2b_is_real(CANDIDATES[i])))
            return CANDIDATES[i];
    return P2B_NO_DTYPE;
}

bool p2b_can_run(const p2b_call *c, p2b_op_id op, p2b_dtype dtype)
{
    return p2b_runs_without_casts(c, &p2b_ops[op], dtype) || stand_in(c, &p2b_ops[op], dtype);
}

static p2b_value *run_in_other_dtype(p2b_call *c)
{
    p2b_node *node = c->node;
    if (!RUNNABLE[node->op->id])
        return NULL;
    const p2b_onnx_schema *signature = p2b_signature_of(node);
    p2b_dtype own = node->arguments[strcspn(signature->inputs, "T")]->dtype;
    if (!own || p2b_runs_without_casts(c, node->op, own))
        return NULL;
    p2b_dtype other = stand_in(c, node->op, own);
    if (!other)
        p2b_refuse(c, "%s has no %s for %s",
                   is_gap(c, node->op, own) ? p2b_exporter_of(c)->target->name : "ONNX Runtime", node->op->name,
                   p2b_dtypes[own].name);
    for (size_t i = 0; i < p2b_input_count(node); i++) {
        p2b_value *input = node->arguments[i];
        char letter = p2b_signature_letter(signature->inputs, i);
        if (input && (letter == 'T' || (letter == 'X' && input->dtype == own && p2b_is_real(own))))
            node->arguments[i] = p2b_plain_cast(c, input, other);
    }
    p2b_value *made = p2b_own_results(c), *results = p2b_list(c->ctx, p2b_items(&made).at, p2b_items(&made).count);
    P2B_EACH (p2b_value *, result, p2b_items(&made))
        if (p2b_signature_letter(signature->outputs, result_index) == 'T') {
            result->dtype = other;
            results->items[result_index] = p2b_plain_cast(c, result, own);
        }
    return results;
}

/* See p2b_refused_if_read. */
static p2b_value *refuse_if_marked(p2b_call *c)
{
    if (p2b_attribute(c->node, "refusal"))
        p2b_refuse(c, "%s", p2b_attribute(c->node, "refusal")->text);
    return NULL;
}

void p2b_fill_runtime_gaps(p2b_exporter *exporter)
{
    static const p2b_rewrite REWRITES[] = {{refuse_if_marked, {ONNX_Identity}}, {run_in_other_dtype}, {0}};
    p2b_rewrite_model(exporter, (p2b_pass){REWRITES});
}
