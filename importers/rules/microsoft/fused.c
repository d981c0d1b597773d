/* What ONNX Runtime's optimiser makes of activations, normalisation, products and convolutions. */
#include "importers/rules/quantized/quantization.h"

static p2b_value *plus(const p2b_call *c, p2b_value *x, p2b_value *addend)
{
    p2b_require(c, !addend || addend->dtype == x->dtype, "its inputs have different dtypes");
    return addend ? ATEN(c, add, x, addend) : x;
}

static p2b_value *gelu(p2b_call *c)
{
    return ATEN(c, gelu, plus(c, p2b_in(c, 0), p2b_maybe_in(c, 1)),
                p2b_is_op(c, "com.microsoft.FastGelu") ? "tanh" : "none");
}

static p2b_value *quick_gelu(p2b_call *c)
{
    return DELEGATE(c, "Swish", "", p2b_in(c, 0), KEY(c, alpha, p2b_float_or(c, "alpha", 1.702F)));
}

static p2b_value *normalized(p2b_call *c, const char *norm, p2b_value *x, p2b_value *weight, p2b_value *bias)
{
    return DELEGATE(c, norm, "", x, weight, bias, KEY(c, epsilon, p2b_float_or(c, "epsilon", 1e-12F)));
}

static p2b_value *simplified_norm(p2b_call *c)
{
    return DELEGATE(c, "RMSNormalization", "axis epsilon stash_type", p2b_in(c, 0), p2b_in(c, 1));
}

static p2b_value *skip_norm(p2b_call *c)
{
    bool is_simplified = p2b_twin(c) == ATEN_rms_norm;
    p2b_value *sum = plus(c, plus(c, p2b_in(c, 0), p2b_in(c, 1)), p2b_maybe_in(c, is_simplified ? 3 : 4));
    p2b_value *y = is_simplified ? normalized(c, "RMSNormalization", sum, p2b_in(c, 2), NULL)
                                 : normalized(c, "LayerNormalization", sum, p2b_in(c, 2), p2b_maybe_in(c, 3));
    return LIST(c, y, NULL, NULL, sum);
}

/* Inputs 2 to 6 are the tables and the norm's weights. If they are quantised, scales follow from 8, and zeros from 13.
 */
static bool has_quantized_weights(const p2b_call *c)
{
    return p2b_is_op(c, "com.microsoft.QEmbedLayerNormalization");
}

static p2b_value *as_real(p2b_call *c, p2b_value *x, size_t index)
{
    return has_quantized_weights(c) ? p2b_dequantized(c, x, p2b_whole_scaling_at(c, index + 6, index + 11)) : x;
}

static p2b_value *looked_up(p2b_call *c, size_t index, p2b_value *ids)
{
    p2b_value *table = p2b_in(c, index);
    p2b_require(c, p2b_rank(table) == 2 && p2b_dtypes[ids->dtype].category == P2B_INTEGER,
                "it needs tables of 2 axes, and integers to look up");
    p2b_sizes sizes = p2b_sizes_insert(c->ctx, ids->sizes, p2b_rank(ids), table->sizes.at[1]);
    return as_real(c, p2b_with_sizes(c, ATEN(c, embedding, table, ids), sizes), index);
}

/* The second result counts the tokens of each sequence, and is zero without a mask. */
static p2b_value *embed_norm(p2b_call *c)
{
    p2b_value *ids = p2b_in(c, 0), *segments = p2b_maybe_in(c, 1), *mask = p2b_maybe_in(c, 7);
    p2b_value *positions = has_quantized_weights(c) ? NULL : p2b_maybe_in(c, 8);
    p2b_require(c, p2b_rank(ids) == 2 && (!mask || p2b_rank(mask) == 2), "its ids and its mask must have 2 axes");
    p2b_skip(c, "mask_index_type"); /* it only says whether the second result is there */
    p2b_value *sum =
        plus(c, looked_up(c, 2, ids), looked_up(c, 3, positions ? positions : p2b_iota(c, ids->sizes.at[1])));
    sum = segments ? plus(c, sum, looked_up(c, 4, segments)) : sum;
    p2b_value *lengths = mask ? ATEN(c, sum, ATEN(c, eq, mask, 1), LIST(c, 1), false, P2B_INT32)
                              : ATEN(c, zeros, LIST(c, ids->sizes.at[0]), P2B_INT32);
    p2b_value *weight = as_real(c, p2b_in(c, 5), 5), *bias = as_real(c, p2b_in(c, 6), 6);
    return LIST(c, normalized(c, "LayerNormalization", sum, weight, bias), lengths, sum);
}

/* With transBatch, the rows come before the axes of the batch. */
static p2b_value *factor(p2b_call *c, size_t index, const char *transposes, const char *moves_rows)
{
    p2b_value *x = p2b_in(c, index);
    x = p2b_int_or(c, moves_rows, 0) ? p2b_move_axis(c, x, 0, -2) : x;
    return p2b_int_or(c, transposes, 0) && p2b_rank(x) > 1 ? p2b_swap_axes(c, x, -2, -1) : x;
}

static p2b_value *matmul(p2b_call *c)
{
    p2b_value *a = factor(c, 0, "transA", "transBatchA"), *b = factor(c, 1, "transB", "transBatchB");
    p2b_require(c, p2b_is_real(a->dtype), "its factors must be real");
    double alpha = p2b_float_or(c, "alpha", 1);
    if (alpha == 1)
        return DELEGATE(c, "MatMul", "", a, b);
    return p2b_cast(c, ATEN(c, mul, DELEGATE(c, "MatMul", "", p2b_widened(c, a), p2b_widened(c, b)), alpha), a->dtype);
}

static p2b_value *gemm(p2b_call *c)
{
    p2b_value *y = DELEGATE(c, "Gemm", "alpha beta transA transB", p2b_in(c, 0), p2b_in(c, 1), p2b_maybe_in(c, 2));
    const char *activation = p2b_choice(
        c, "activation", "Identity Elu HardSigmoid LeakyRelu Relu Selu Sigmoid Softplus Softsign Tanh ThresholdedRelu");
    return DELEGATE(c, activation, "", y, KEY(c, alpha, p2b_any_attribute(c, "activation_alpha")),
                    KEY(c, beta, p2b_any_attribute(c, "activation_beta")),
                    KEY(c, gamma, p2b_any_attribute(c, "activation_gamma")));
}

static p2b_value *convolution(p2b_call *c)
{
    p2b_value *y = DELEGATE(c, "Conv", "auto_pad dilations group kernel_shape pads strides", p2b_in(c, 0), p2b_in(c, 1),
                            p2b_maybe_in(c, 2));
    y = plus(c, y, p2b_maybe_in(c, 3));
    const char *activation =
        p2b_choice(c, "activation", "Identity Clip HardSigmoid HardSwish LeakyRelu Relu Sigmoid Tanh");
    p2b_sizes given = p2b_numbers(c, "activation_params");
    int needed = p2b_has_word("Clip HardSigmoid", activation) ? 2 : p2b_same_text(activation, "LeakyRelu");
    p2b_require(c, !needed || given.count == needed, "activation_params does not fit its activation");
    if (p2b_same_text(activation, "Clip"))
        return ATEN(c, clamp, y, given.at[0], given.at[1]);
    return DELEGATE(c, activation, "", y, KEY(c, alpha, needed ? P2B_VALUE(c, given.at[0]) : NULL),
                    KEY(c, beta, needed > 1 ? P2B_VALUE(c, given.at[1]) : NULL));
}

const p2b_import_rule p2b_fused_imports[] = {
    {"SimplifiedLayerNormalization", simplified_norm, .limits = "no output of the statistics"},
    {"com.microsoft.BiasGelu", gelu},
    {"com.microsoft.EmbedLayerNormalization", embed_norm},
    {"com.microsoft.FastGelu", gelu},
    {"com.microsoft.FusedConv", convolution},
    {"com.microsoft.FusedGemm", gemm, .limits = "only activations of the standard domain"},
    {"com.microsoft.FusedMatMul", matmul},
    {"com.microsoft.Gelu", gelu},
    {"com.microsoft.QEmbedLayerNormalization", embed_norm},
    {"com.microsoft.QuickGelu", quick_gelu},
    {"com.microsoft.SkipLayerNormalization", skip_norm, ATEN_layer_norm, "no output of the statistics"},
    {"com.microsoft.SkipSimplifiedLayerNormalization", skip_norm, ATEN_rms_norm, "no output of the statistics"},
    {0},
};
