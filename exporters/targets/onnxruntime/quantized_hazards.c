/* ONNX Runtime fuses a layer with the QuantizeLinear and DequantizeLinear around it, and not always exactly. */
#include "bridge/base/text.h"
#include "exporters/targets/onnxruntime/hazards.h"

static const p2b_node *dequantizer(const p2b_site *at, size_t index, p2b_trail trail)
{
    return p2b_made_by(at->survey, p2b_site_input(at, index), trail, ONNX_DequantizeLinear);
}

static bool has_fixed_step(const p2b_site *at, const p2b_node *node)
{
    return p2b_is_one_constant(at->survey, node->arguments[1]) && p2b_is_one_constant(at->survey, node->arguments[2]);
}

static bool have_one_step(const p2b_node *first, const p2b_node *second)
{
    return first->arguments[1] == second->arguments[1] && first->arguments[2] == second->arguments[2];
}

/* On x86, the optimiser itself makes the bytes unsigned between a pair of nodes that nothing else reads. */
static bool will_be_unsigned(const p2b_site *at, const p2b_node *node)
{
    const p2b_value *bytes = node->arguments[0];
    const p2b_facts *facts = p2b_facts_of(at->survey, bytes);
    const p2b_node *quantizer = p2b_made_by(at->survey, bytes, P2B_PAST_NOTHING, ONNX_QuantizeLinear);
    return bytes->dtype == P2B_UINT8 ||
           (quantizer && !facts->is_constant && facts->readers == 1 && has_fixed_step(at, node) &&
            have_one_step(quantizer, node) && p2b_facts_of(at->survey, node->result)->readers == 1);
}

static p2b_value *plus_128(p2b_site *at, p2b_value *x)
{
    p2b_value *wide = P2B_INSERT(at, Cast, P2B_INT32, x->sizes, x, KEY(at, to, P2B_INT32));
    wide = P2B_INSERT(at, Add, P2B_INT32, x->sizes, wide, p2b_filled(at, P2B_INT32, 0, 1, -INT8_MIN));
    return P2B_INSERT(at, Cast, P2B_UINT8, x->sizes, wide, KEY(at, to, P2B_UINT8));
}

/* Two unsigned factors are summed in 32 bits. The optimiser shifts a weight once, as it loads the model. */
void p2b_unsign_right_factor(p2b_site *at)
{
    p2b_node *node = at->node;
    if (node->arguments[0]->dtype != P2B_INT8 || !p2b_facts_of(at->survey, node->result)->is_quantized_right ||
        will_be_unsigned(at, node))
        return;
    node->arguments[0] = plus_128(at, node->arguments[0]);
    node->arguments[2] = plus_128(at, node->arguments[2]);
}

static bool is_left_quantized(const p2b_site *at)
{
    const p2b_node *left = dequantizer(at, 0, P2B_PAST_MOVES);
    return left && (left->result == p2b_site_input(at, 0) || has_fixed_step(at, left));
}

void p2b_shield_half_quantized(p2b_site *at)
{
    const p2b_node *right = dequantizer(at, 1, P2B_PAST_REMOVABLE);
    bool is_product = at->node->op->id == ONNX_MatMul || at->node->op->id == ONNX_Gemm;
    if (right && is_product && !is_left_quantized(at))
        p2b_shield(at, 1);
    if (!right && dequantizer(at, 0, P2B_PAST_REMOVABLE) &&
        p2b_facts_of(at->survey, p2b_site_input(at, 1))->is_constant)
        p2b_shield(at, 0);
}

void p2b_shield_requantization(p2b_site *at)
{
    const p2b_node *earlier = dequantizer(at, 0, P2B_PAST_REMOVABLE);
    if (earlier && !have_one_step(earlier, at->node))
        p2b_shield(at, 0);
}

void p2b_shield_interpolation(p2b_site *at)
{
    const p2b_value *mode = p2b_attribute(at->node, "mode");
    if (mode && !p2b_same_text(mode->text, "nearest") && dequantizer(at, 0, P2B_PAST_REMOVABLE))
        p2b_shield(at, 0);
}
