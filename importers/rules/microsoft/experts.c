/* Mixtures of experts. Every expert sees every token, and the router's shares are zero for all but the best few. */
#include "importers/rules/quantized/quantization.h"

static bool is_quantized(const p2b_call *c)
{
    return p2b_is_op(c, "com.microsoft.QMoE");
}

/* As [experts, results, depth]. Scales go by result, or by result and block. */
static p2b_value *dequantized(p2b_call *c, size_t layer, p2b_sym *experts, p2b_sym *depth)
{
    int64_t bits = p2b_int_or(c, "expert_weight_bits", 4);
    if (bits != 2 && bits != 4 && bits != 8)
        p2b_refuse(c, "it is only supported with 2, 4 or 8 bits");
    p2b_value *scale = p2b_mark_statistic(c, p2b_in(c, 3 + 3 * layer)), *zero = p2b_maybe_in(c, 11 + layer);
    p2b_require(c, p2b_rank(scale) == 2 || p2b_rank(scale) == 3, "its scales must have 2 or 3 axes");
    p2b_value *rows = LIST(c, experts, scale->sizes.at[1], -1);
    p2b_value *codes = p2b_unpacked(c, ATEN(c, reshape, p2b_in(c, 2 + 3 * layer), rows), (int)bits, depth);
    bool has_blocks = p2b_rank(scale) == 3;
    int64_t block = p2b_int_or(c, "block_size", 0);
    zero = zero ? p2b_unpacked(c, zero, (int)bits, p2b_size(c, scale, -1)) : NULL;
    p2b_scaling s = {p2b_cast(c, ATEN(c, reshape, scale, rows), P2B_FLOAT),
                     zero ? ATEN(c, reshape, zero, rows) : p2b_cast(c, P2B_VALUE(c, 1 << (bits - 1)), P2B_FLOAT)};
    if (has_blocks)
        s = p2b_spread(c, s, codes, 2,
                       block ? block : p2b_static(c, p2b_sym_floordiv(depth, scale->sizes.at[2]), "its block size"));
    return p2b_dequantized(c, codes, s);
}

/* NULL for a third layer that is absent. */
static p2b_value *apply_layer(p2b_call *c, size_t layer, p2b_value *x, p2b_sym *experts)
{
    size_t first = 2 + (2 + is_quantized(c)) * layer;
    p2b_sym *depth = p2b_size(c, x, -1);
    if (layer == 2 && !p2b_maybe_in(c, first))
        return NULL;
    p2b_value *bias = p2b_maybe_in(c, first + 1 + is_quantized(c));
    p2b_value *weight = is_quantized(c) ? dequantized(c, layer, experts, depth)
                                        : ATEN(c, reshape, p2b_in(c, first), LIST(c, experts, -1, depth));
    p2b_value *y = ATEN(c, matmul, x, p2b_swap_axes(c, p2b_cast(c, weight, x->dtype), 1, 2));
    return bias ? ATEN(c, add, y, ATEN(c, unsqueeze, p2b_cast(c, bias, x->dtype), 1)) : y;
}

static p2b_value *swiglu(p2b_call *c, p2b_value *gate, p2b_value *linear)
{
    double limit = p2b_float_or(c, "swiglu_limit", INFINITY);
    int64_t fusion = p2b_int_or(c, "swiglu_fusion", 0);
    if (!linear && fusion != 1)
        p2b_refuse(c, "its gates must be interleaved, or a layer of their own");
    if (!linear) {
        p2b_value *pairs = ATEN(c, unflatten, gate, 2, LIST(c, p2b_sym_over(gate->sizes.at[2], 2), 2));
        gate = ATEN(c, select, pairs, 3, 0);
        linear = ATEN(c, select, pairs, 3, 1);
    }
    gate = isinf(limit) ? gate : ATEN(c, clamp_max, gate, limit);
    linear = isinf(limit) ? linear : ATEN(c, clamp, linear, -limit, limit);
    p2b_value *opened =
        ATEN(c, mul, gate, ATEN(c, sigmoid, ATEN(c, mul, gate, p2b_float_or(c, "activation_alpha", 1))));
    return ATEN(c, mul, opened, ATEN(c, add, linear, p2b_float_or(c, "activation_beta", 0)));
}

static p2b_value *activated(p2b_call *c, p2b_value *x, p2b_value *linear)
{
    const char *kind = p2b_choice(c, "activation_type", "relu gelu silu swiglu identity");
    if (p2b_same_text(kind, "swiglu"))
        return swiglu(c, x, linear);
    p2b_skip(c, "activation_alpha activation_beta swiglu_limit swiglu_fusion");
    x = *kind == 'r' ? ATEN(c, relu, x) : *kind == 'g' ? ATEN(c, gelu, x, "tanh") : *kind == 's' ? ATEN(c, silu, x) : x;
    return linear ? ATEN(c, mul, x, linear) : x;
}

/* By token and expert. The quantised operator always makes the chosen ones add up to 1. */
static p2b_value *shares_of(p2b_call *c, p2b_value *logits)
{
    int64_t count = p2b_int_or(c, "k", 1);
    p2b_require(c, count > 0 && count <= logits->sizes.at[1]->max, "k must be from 1 to the number of experts");
    if (p2b_int_or(c, "use_sparse_mixer", 0))
        p2b_refuse(c, "the sparse mixer is not supported");
    p2b_value *best = ATEN(c, slice, ATEN(c, argsort, logits, true, 1, true), 1, 0, count);
    p2b_value *shares = ATEN(c, gather, ATEN(c, softmax, logits, 1), 1, best);
    if (p2b_int_or(c, "normalize_routing_weights", 0) || is_quantized(c))
        shares = ATEN(c, softmax, ATEN(c, gather, logits, 1, best), 1);
    return p2b_spelled(ATEN(c, scatter, ATEN(c, zeros, logits->sizes, logits->dtype), 1, best, shares), "scatter.src");
}

static p2b_value *mixture(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0), *logits = p2b_widened(c, p2b_in(c, 1));
    p2b_require(c, p2b_rank(x) > 1 && p2b_rank(logits) == 2 && p2b_is_real(x->dtype) && p2b_is_real(logits->dtype),
                "it needs real tokens, and a row of the router's for each");
    p2b_sym *experts = logits->sizes.at[1];
    p2b_value *tokens = ATEN(c, flatten, p2b_widened(c, x), 0, -2);
    p2b_value *inner = activated(c, apply_layer(c, 0, tokens, experts), apply_layer(c, 2, tokens, experts));
    p2b_value *shares = ATEN(c, unsqueeze, p2b_swap_axes(c, shares_of(c, logits), 0, 1), 2);
    p2b_value *y = ATEN(c, sum, ATEN(c, mul, apply_layer(c, 1, inner, experts), shares), LIST(c, 0));
    return p2b_cast(c, p2b_reshaped(c, y, x->sizes), x->dtype);
}

const p2b_import_rule p2b_experts_imports[] = {
    {"com.microsoft.MoE", mixture, .limits = "the sparse mixer; fused gates that are not interleaved"},
    {"com.microsoft.QMoE", mixture, .limits = "the same, and router_weights"},
    {0},
};
