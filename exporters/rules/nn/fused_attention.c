/* The kernels behind scaled_dot_product_attention, which a decomposed program names. Each is that operator again. */
#include "exporters/builder/rule.h"

/* The numbers are those of `custom_mask_type`. */
typedef enum {
    NOT_CAUSAL,
    FROM_TOP_LEFT,
    FROM_BOTTOM_RIGHT, /* the last query sees the last key */
} causality;

typedef struct {
    p2b_value *query, *key, *value; /* with heads before positions */
    p2b_value *bias;
    causality order;
} operands;

static operands read_operands(p2b_call *c, causality if_causal)
{
    p2b_value *bias = p2b_optional(c, "attn_mask attn_bias bias");
    if (bias && !p2b_is_real(bias->dtype))
        p2b_refuse(c, "its mask must be of a floating-point dtype");
    return (operands){p2b_self(c), p2b_arg(c, "key"), p2b_arg(c, "value"), bias,
                      p2b_flag(c, "is_causal") ? if_causal : NOT_CAUSAL};
}

static p2b_value *visible_keys(p2b_call *c, operands x)
{
    p2b_sym *queries = p2b_size(c, x.query, -2), *keys = p2b_size(c, x.key, -2);
    return ATEN(c, tril, ATEN(c, ones, LIST(c, queries, keys), P2B_BOOL),
                x.order == FROM_BOTTOM_RIGHT ? p2b_sym_sub(keys, queries) : p2b_int(c->ctx, 0));
}

static bool has_groups(p2b_call *c, operands x)
{
    if (p2b_has_parameter(c, "enable_gqa"))
        return p2b_flag(c, "enable_gqa");
    return p2b_size(c, x.query, -3) != p2b_size(c, x.key, -3);
}

static p2b_value *attend(p2b_call *c, operands x)
{
    bool is_shifted = x.order == FROM_BOTTOM_RIGHT && p2b_size(c, x.query, -2) != p2b_size(c, x.key, -2);
    p2b_value *mask = !is_shifted ? x.bias
                      : x.bias    ? ATEN(c, where, visible_keys(c, x), x.bias, -INFINITY)
                                  : visible_keys(c, x);
    return ATEN(c, scaled_dot_product_attention, x.query, x.key, x.value, mask, p2b_arg(c, "dropout_p"),
                (bool)(x.order && !is_shifted), p2b_optional(c, "scale"), has_groups(c, x));
}

/* The other tensors serve the backward pass, and their padding and scale vary with the device. The other numbers are
 * lengths, which their records tell. */
static p2b_value *all_results(p2b_call *c, p2b_value *output)
{
    p2b_values types = p2b_items(&c->node->result);
    p2b_require(c, types.count > 1, "the node has the wrong number of results");
    p2b_value *results = p2b_list(c->ctx, NULL, types.count);
    p2b_ignore(c, "compute_log_sumexp return_debug_mask");
    results->items[0] = output;
    for (size_t i = 1; i < types.count; i++)
        results->items[i] =
            p2b_is_kind(types.at[i], P2B_TENSOR)
                ? p2b_refused_if_read(c, i, "only its first result is supported")
                : P2B_VALUE(c, p2b_is_kind(types.at[i], P2B_SCALAR) ? types.at[i]->scalar : p2b_int(c->ctx, 0));
    return results;
}

static p2b_value *outer_kernel(p2b_call *c)
{
    causality order = c->node->op->id == ATEN_flash_attention ? FROM_BOTTOM_RIGHT : FROM_TOP_LEFT;
    return all_results(c, attend(c, read_operands(c, order)));
}

/* The second result is the logarithm of the softmax's divisor, or 0 for a query that sees nothing. */
static p2b_value *cpu_kernel(p2b_call *c)
{
    operands x = read_operands(c, FROM_TOP_LEFT);
    p2b_value *scale = p2b_optional(c, "scale"), *key = x.key;
    if (has_groups(c, x))
        key = ATEN(c, repeat_interleave, key, p2b_sym_floordiv(p2b_size(c, x.query, -3), p2b_size(c, key, -3)), -3);
    p2b_sym *width = p2b_sym_max(p2b_size(c, key, -1), p2b_int(c->ctx, 1));
    p2b_value *scores = ATEN(c, mul, ATEN(c, matmul, x.query, ATEN(c, mT, key)),
                             scale ? scale : P2B_VALUE(c, p2b_sym_pow(width, p2b_real(c->ctx, -0.5))));
    scores = x.bias ? ATEN(c, add, scores, x.bias) : scores;
    scores = x.order ? ATEN(c, where, visible_keys(c, x), scores, -INFINITY) : scores;
    p2b_value *total = ATEN(c, logsumexp, scores, LIST(c, -1));
    return LIST(c, attend(c, x), ATEN(c, where, ATEN(c, isneginf, total), 0, total));
}

/* These kernels have positions before heads. The longest lengths matter only for packed sequences. */
static p2b_value *inner_kernel(p2b_call *c)
{
    operands x = read_operands(c, FROM_BOTTOM_RIGHT);
    if (p2b_optional(c, "cum_seq_q cu_seqlens_q") || p2b_optional(c, "cum_seq_k cu_seqlens_k"))
        p2b_refuse(c, "packed sequences are not supported");
    p2b_ignore(c, "max_q max_k max_seqlen_q max_seqlen_k num_splits");
    if (p2b_has_parameter(c, "custom_mask_type")) {
        int64_t order = p2b_arg_int(c, "custom_mask_type");
        p2b_require(c, order >= NOT_CAUSAL && order <= FROM_BOTTOM_RIGHT, "the type of mask is unknown");
        x.order = (causality)order;
    }
    if (p2b_real_or(c, "window_size_left", -1) >= 0 || p2b_real_or(c, "window_size_right", -1) >= 0)
        p2b_refuse(c, "sliding windows are not supported");
    x.query = p2b_swap_axes(c, x.query, 1, 2);
    x.key = p2b_swap_axes(c, x.key, 1, 2);
    x.value = p2b_swap_axes(c, x.value, 1, 2);
    return all_results(c, p2b_swap_axes(c, attend(c, x), 1, 2));
}

#define OTHER_RESULTS "reading any result but the first"

const p2b_rule p2b_fused_attention_rules[] = {
    {ATEN_attention_math, outer_kernel, P2B_WIDENED, "bool masks; `dropout_mask`; " OTHER_RESULTS},
    {ATEN_cpu_attention, cpu_kernel, P2B_WIDENED},
    {ATEN_flash_attention, outer_kernel, P2B_WIDENED, OTHER_RESULTS},
    {ATEN_efficient_attention, outer_kernel, P2B_WIDENED, OTHER_RESULTS},
    {ATEN_cudnn_attention, outer_kernel, P2B_WIDENED, "bool masks; " OTHER_RESULTS},
    {ATEN_overrideable_attention, outer_kernel, P2B_WIDENED, "bool masks; " OTHER_RESULTS},
    {ATEN__flash_attention_forward, inner_kernel, P2B_WIDENED, "packed sequences, windows and ALiBi; " OTHER_RESULTS},
    {ATEN__efficient_attention_forward, inner_kernel, P2B_WIDENED, "packed sequences and windows; " OTHER_RESULTS},
    {0},
};
