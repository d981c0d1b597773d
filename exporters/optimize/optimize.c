#include "bridge/passes/passes.h"
#include "exporters/optimize/rewrites.h"
#include "exporters/weights/derivations.h"

/* Adding 0 to a real is not idle: it turns -0 into 0. */
static p2b_value *drop_neutral_operand(p2b_call *c)
{
    p2b_op_id op = c->node->op->id;
    const p2b_value *y = c->node->result;
    double neutral = op == ONNX_Mul || op == ONNX_Div || op == ONNX_Pow || op == ONNX_And;
    if (neutral == 0 && p2b_is_real(y->dtype))
        return NULL;
    for (size_t side = op == ONNX_Sub || op == ONNX_Div || op == ONNX_Pow; side < 2; side++)
        if (p2b_is_filled_with(c->node->arguments[side], neutral) &&
            p2b_sizes_equal(c->node->arguments[!side]->sizes, y->sizes))
            return c->node->arguments[!side];
    return NULL;
}

static p2b_value *take_settled_choice(p2b_call *c)
{
    for (size_t side = 1; side < 3; side++)
        if (p2b_is_filled_with(c->node->arguments[0], side == 1) &&
            p2b_sizes_equal(c->node->arguments[side]->sizes, c->node->result->sizes))
            return c->node->arguments[side];
    return NULL;
}

static p2b_value *take_settled_branch(p2b_call *c)
{
    const p2b_derivation *known = p2b_derivation_of(c, c->node->arguments[0]);
    const p2b_tensor *holds = known && known->tensor->count == 1 ? p2b_evaluated(c, known->tensor, 1) : NULL;
    if (!holds)
        return NULL;
    bool is_true = p2b_load(holds->dtype, holds->elements, 0).integer;
    const p2b_graph *branch = p2b_attribute(c->node, is_true ? "then_branch" : "else_branch")->graph;
    P2B_EACH (p2b_value *, result, p2b_items(&c->node->result))
        if (!p2b_sizes_equal(result->sizes, branch->outputs.at[result_index]->sizes))
            return NULL;
    return p2b_splice(c, branch);
}

static bool holds_all_of(p2b_dtype wide, p2b_dtype narrow)
{
    const p2b_dtype_facts *to = &p2b_dtypes[wide], *from = &p2b_dtypes[narrow];
    return narrow == P2B_BOOL ||
           (to->category == from->category && to->size > from->size && to->is_signed >= from->is_signed);
}

static p2b_value *merge_casts(p2b_call *c)
{
    const p2b_value *between = c->node->arguments[0];
    p2b_value *x = p2b_operand_of(between, ONNX_Cast, 0);
    bool is_plain =
        x && p2b_has_elements(x->dtype) && p2b_has_elements(between->dtype) && p2b_has_elements(c->node->result->dtype);
    return is_plain && holds_all_of(between->dtype, x->dtype) ? p2b_plain_cast(c, x, c->node->result->dtype) : NULL;
}

static p2b_value *unsigned_point(p2b_call *c, const p2b_node *node)
{
    p2b_number point;
    return p2b_known_number(node->arguments[2], &point) ? p2b_cast(c, P2B_VALUE(c, point.integer - INT8_MIN), P2B_UINT8)
                                                        : NULL;
}

static p2b_value *unsign_activations(p2b_call *c)
{
    const p2b_node *quantizer = p2b_maker(c->node->arguments[0], ONNX_QuantizeLinear);
    if (!quantizer || quantizer->result->dtype != P2B_INT8 || p2b_derivation_of(c, quantizer->result) ||
        p2b_target_lacks(c, "uint8") || !unsigned_point(c, quantizer) || !unsigned_point(c, c->node))
        return NULL;
    c->node->arguments[0] =
        p2b_emit(c, ONNX_QuantizeLinear,
                 P2B_VALUES(c, quantizer->arguments[0], quantizer->arguments[1], unsigned_point(c, quantizer)),
                 p2b_typed(c->ctx, P2B_UINT8, quantizer->result->sizes));
    c->node->arguments[2] = unsigned_point(c, c->node);
    return NULL;
}

static const p2b_rewrite OPTIMIZATIONS[] = {
    {drop_neutral_operand, {ONNX_Add, ONNX_Sub, ONNX_Mul, ONNX_Div}},
    {drop_neutral_operand, {ONNX_Pow, ONNX_And, ONNX_Or, ONNX_Xor}},
    {take_settled_choice, {ONNX_Where}},
    {take_settled_branch, {ONNX_If}},
    {merge_casts, {ONNX_Cast}},
    /* An Expand before a node that broadcasts anyway. */
    {p2b_drop_expansion, {ONNX_Add, ONNX_Sub, ONNX_Mul, ONNX_Div}},
    {p2b_drop_expansion, {ONNX_And, ONNX_Or, ONNX_Where}},
    /* Two Transposes around a Reshape that merges axes are one. */
    {p2b_transpose_before_merging, {ONNX_Transpose}},
    /* A Transpose that moves only axes of size 1. */
    {p2b_reshape_for_transpose, {ONNX_Transpose}},
    {p2b_merge_slices, {ONNX_Slice}},
    /* A linear layer whose batch axes are merged before it and parted after it. */
    {p2b_multiply_unflattened, {ONNX_Reshape}},
    {p2b_absorb_padding, {ONNX_Conv}},
    {p2b_absorb_batch_norm, {ONNX_BatchNormalization}},
    /* A scale or a shift for each channel, as in a frozen batch norm. */
    {p2b_absorb_affine, {ONNX_Add, ONNX_Sub, ONNX_Mul, ONNX_Div}},
    {p2b_drop_zero_states, {ONNX_GRU, ONNX_LSTM, ONNX_RNN}},
    /* The same steps in uint8, which is what integer kernels on x86 take. */
    {unsign_activations, {ONNX_DequantizeLinear}},
    {0},
};

void p2b_optimize(p2b_exporter *exporter)
{
    p2b_merge_equal_nodes(exporter->module);
    p2b_drop_unused_nodes(exporter->module);
    p2b_rewrite_model(exporter, (p2b_pass){OPTIMIZATIONS, .revisits = true, .counts_uses = true});
    p2b_simplify(exporter);
}
