/* ONNX Runtime's layer norm takes the variance as the mean square minus the squared mean. That is 4% off where the mean
 * is 100 times the spread, and NaN at 1,000 times. */
#include "exporters/targets/onnxruntime/workarounds.h"

enum {
    MOST_STEPS_BACK = 8
};

/* Such as a weight that was transposed, cast or scaled. */
static bool comes_from_stored(const p2b_value *x)
{
    for (int step = 0; x && !x->tensor && x->producer && step < MOST_STEPS_BACK; step++)
        x = p2b_input(x->producer, 0);
    return x && x->tensor;
}

/* Whether a layer with weights lies shortly before `x`, with no fixed offset after it. */
static bool follows_weights(const p2b_value *x, int steps)
{
    const p2b_node *node = x ? x->producer : NULL;
    if (!node || !steps || !p2b_is_real(x->dtype))
        return false;
    const p2b_value *first = p2b_input(node, 0), *second = p2b_input(node, 1);
    if (node->op->id == ONNX_Gather && !first->producer && first->tensor)
        return true;
    if (p2b_has_word("GRU LSTM LayerNormalization", node->op->name) ||
        (p2b_has_word("Conv ConvTranspose Gemm MatMul", node->op->name) && comes_from_stored(second)))
        return true;
    if (p2b_has_word("Add Sub", node->op->name) && (p2b_is_folded(first) || p2b_is_folded(second)))
        return false;
    return follows_weights(second, steps - 1) || follows_weights(first, steps - 1);
}

static bool is_centred(const p2b_value *x)
{
    const p2b_value *whole = p2b_operand_of(x, ONNX_Sub, 0);
    return whole && p2b_operand_of(p2b_operand_of(x, ONNX_Sub, 1), ONNX_ReduceMean, 0) == whole;
}

bool p2b_has_small_mean(const p2b_value *x)
{
    return is_centred(x) || follows_weights(x, MOST_STEPS_BACK);
}
