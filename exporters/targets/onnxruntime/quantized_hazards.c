/* ONNX Runtime fuses a layer with the QuantizeLinear and DequantizeLinear around it, and not always exactly. */
#include "exporters/targets/onnxruntime/survey.h"
#include "exporters/targets/onnxruntime/workarounds.h"
#include "exporters/weights/weights.h"

static bool has_fixed_step(const p2b_call *c, const p2b_node *node)
{
    return p2b_is_one_constant(p2b_state_of(c), node->arguments[1]) &&
           p2b_is_one_constant(p2b_state_of(c), node->arguments[2]);
}

static bool have_one_step(const p2b_node *first, const p2b_node *second)
{
    return first->arguments[1] == second->arguments[1] && first->arguments[2] == second->arguments[2];
}

/* On x86, the optimiser itself makes the bytes unsigned between a pair of nodes that nothing else reads. */
static bool will_be_unsigned(const p2b_call *c, const p2b_node *node)
{
    const p2b_value *bytes = node->arguments[0];
    const p2b_node *quantizer = p2b_made_by(p2b_state_of(c), bytes, P2B_PAST_NOTHING, ONNX_QuantizeLinear);
    return bytes->dtype == P2B_UINT8 ||
           (quantizer && !p2b_traits_of(p2b_state_of(c), bytes)->is_constant && p2b_uses(c, bytes) == 1 &&
            has_fixed_step(c, node) && have_one_step(quantizer, node) && p2b_uses(c, node->result) == 1);
}

static p2b_value *plus_128(p2b_call *c, p2b_value *x)
{
    x = p2b_plain_cast(c, ONNX(c, Add, p2b_plain_cast(c, x, P2B_INT32), -INT8_MIN), P2B_UINT8);
    return p2b_is_optimizing(c) ? p2b_stored(c, x) : x;
}

/* The fusion rounds activations to int8, which is little beside what --quantize does to the weight. In float16
 * it is wrong: see quantize/forms.c. */
static bool has_own_codes(const p2b_node *dequantizer)
{
    const p2b_tensor *codes = dequantizer->arguments[0]->tensor;
    return codes && codes->kind == P2B_DERIVED && codes->recipe.tiling;
}

/* Two unsigned factors are summed in 32 bits. The optimiser shifts a weight once, as it loads the model. */
p2b_value *p2b_unsign_right_factor(p2b_call *c)
{
    p2b_node *node = c->node;
    if (node->arguments[0]->dtype != P2B_INT8 || !p2b_traits_of(p2b_state_of(c), node->result)->is_quantized_right ||
        has_own_codes(node) || will_be_unsigned(c, node) || p2b_target_lacks(c, "uint8"))
        return NULL;
    node->arguments[0] = plus_128(c, node->arguments[0]);
    node->arguments[2] = plus_128(c, node->arguments[2]);
    return NULL;
}

static bool is_left_quantized(const p2b_call *c)
{
    const p2b_node *left = p2b_input_maker(c, 0, P2B_PAST_MOVES, ONNX_DequantizeLinear);
    return left && (left->result == p2b_input(c->node, 0) || has_fixed_step(c, left));
}

p2b_value *p2b_shield_half_quantized(p2b_call *c)
{
    const p2b_node *right = p2b_input_maker(c, 1, P2B_PAST_REMOVABLE, ONNX_DequantizeLinear);
    bool is_product = c->node->op->id == ONNX_MatMul || c->node->op->id == ONNX_Gemm;
    if (right && is_product && !is_left_quantized(c) && !(has_own_codes(right) && right->result->dtype == P2B_FLOAT))
        p2b_shield(c, 1);
    if (!right && p2b_input_maker(c, 0, P2B_PAST_REMOVABLE, ONNX_DequantizeLinear) &&
        p2b_traits_of(p2b_state_of(c), p2b_input(c->node, 1))->is_constant)
        p2b_shield(c, 0);
    return NULL;
}

p2b_value *p2b_shield_requantization(p2b_call *c)
{
    const p2b_node *earlier = p2b_input_maker(c, 0, P2B_PAST_REMOVABLE, ONNX_DequantizeLinear);
    if (earlier && !have_one_step(earlier, c->node))
        p2b_shield(c, 0);
    return NULL;
}

p2b_value *p2b_shield_interpolation(p2b_call *c)
{
    const p2b_value *mode = p2b_attribute(c->node, "mode");
    if (mode && !p2b_same_text(mode->text, "nearest") &&
        p2b_input_maker(c, 0, P2B_PAST_REMOVABLE, ONNX_DequantizeLinear))
        p2b_shield(c, 0);
    return NULL;
}
