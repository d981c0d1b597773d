/* torch.onnx.ops, with the meaning that PyTorch gives them. Fusion finds ONNX's operators again where the opset has
 * them. */
#include "exporters/builder/rule.h"

/* [batch, length, heads * size] becomes [batch, heads, length, size]. */
static p2b_value *by_heads(p2b_call *c, const char *name, const char *count)
{
    p2b_value *x = p2b_arg(c, name);
    int64_t heads = p2b_arg_int(c, count);
    p2b_require(c, p2b_rank(x) == 4 || (p2b_rank(x) == 3 && heads > 0),
                "an input must have 4 axes, or 3 and a number of heads");
    return p2b_rank(x) == 4
               ? x
               : p2b_swap_axes(c, ATEN(c, unflatten, x, 2, LIST(c, heads, p2b_sym_over(x->sizes.at[2], heads))), 1, 2);
}

static p2b_value *like_first_input(p2b_call *c, p2b_value *y)
{
    return p2b_rank(p2b_self(c)) == 4 ? y : ATEN(c, flatten, p2b_swap_axes(c, y, 1, 2), 2);
}

static p2b_value *after_past(p2b_call *c, const char *past, const char *name)
{
    p2b_value *x = by_heads(c, name, "kv_num_heads");
    return p2b_optional(c, past) ? ATEN(c, cat, LIST(c, p2b_arg(c, past), x), 2) : x;
}

static p2b_value *for_each_query_head(p2b_call *c, p2b_value *x, const p2b_value *query)
{
    p2b_sym *groups = p2b_sym_floordiv(query->sizes.at[1], x->sizes.at[1]);
    p2b_sizes sizes = p2b_sizes_insert(c->ctx, x->sizes, 2, groups);
    return p2b_is(groups, 1) ? x : ATEN(c, flatten, ATEN(c, expand, ATEN(c, unsqueeze, x, 2), sizes), 1, 2);
}

static p2b_value *attention(p2b_call *c)
{
    p2b_value *query = by_heads(c, "Q", "q_num_heads"), *key = after_past(c, "past_key", "K"),
              *value = after_past(c, "past_value", "V");
    p2b_value *mask = p2b_optional(c, "attn_mask"), *stages[4], *y;
    double cap = p2b_arg_real(c, "softcap");
    double scale = p2b_any(c, "scale") ? p2b_arg_real(c, "scale")
                                       : 1 / sqrt((double)p2b_static(c, query->sizes.at[3], "the size of a head"));
    int64_t shown = p2b_arg_int(c, "qk_matmul_output_mode"),
            precision = (int64_t)p2b_real_or(c, "softmax_precision", 0);
    p2b_require(c, shown >= 0 && shown < 4, "the mode of the last result is unknown");
    stages[1] = stages[0] =
        ATEN(c, mul, ATEN(c, matmul, query, ATEN(c, mT, for_each_query_head(c, key, query))), scale);
    if (p2b_flag(c, "is_causal"))
        stages[1] =
            ATEN(c, where, ATEN(c, tril, ATEN(c, ones, LIST(c, query->sizes.at[2], key->sizes.at[2]), P2B_BOOL)),
                 stages[1], -INFINITY);
    if (mask)
        stages[1] =
            mask->dtype == P2B_BOOL ? ATEN(c, where, mask, stages[1], -INFINITY) : ATEN(c, add, stages[1], mask);
    stages[2] = cap > 0 ? ATEN(c, mul, ATEN(c, tanh, ATEN(c, div, stages[1], cap)), cap) : stages[1];
    bool recasts =
        precision == P2B_FLOAT || precision == P2B_DOUBLE || precision == P2B_HALF || precision == P2B_BFLOAT16;
    stages[3] = p2b_cast(c, ATEN(c, softmax, p2b_cast(c, stages[2], recasts ? (p2b_dtype)precision : query->dtype), -1),
                         query->dtype);
    if (cap == 0 && !shown && !precision && (!mask || mask->dtype == P2B_BOOL))
        y = ATEN(c, scaled_dot_product_attention, query, key, value, mask, 0.0, p2b_flag(c, "is_causal"), scale,
                 (bool)(query->sizes.at[1] != key->sizes.at[1]));
    else
        y = ATEN(c, matmul, stages[3], for_each_query_head(c, value, query));
    return LIST(c, like_first_input(c, y), key, value, stages[shown]);
}

static p2b_value *angles(p2b_call *c, const char *name)
{
    p2b_value *positions = p2b_optional(c, "position_ids");
    return ATEN(c, unsqueeze, positions ? p2b_take_along(c, p2b_arg(c, name), 0, positions) : p2b_arg(c, name), 1);
}

static p2b_value *rotary_embedding(p2b_call *c)
{
    p2b_value *x = by_heads(c, "x", "num_heads"), *cosine = angles(c, "cos_cache"), *sine = angles(c, "sin_cache");
    p2b_sym *turned = p2b_arg_int(c, "rotary_embedding_dim") ? p2b_arg_size(c, "rotary_embedding_dim") : x->sizes.at[3];
    bool alternates = p2b_flag(c, "interleaved");
    p2b_sym *half = p2b_sym_over(turned, 2);
    p2b_value *real = alternates ? ATEN(c, slice, x, 3, 0, turned, 2) : ATEN(c, slice, x, 3, 0, half);
    p2b_value *imaginary = alternates ? ATEN(c, slice, x, 3, 1, turned, 2) : ATEN(c, slice, x, 3, half, turned);
    p2b_value *pair = LIST(c, ATEN(c, sub, ATEN(c, mul, real, cosine), ATEN(c, mul, imaginary, sine)),
                           ATEN(c, add, ATEN(c, mul, imaginary, cosine), ATEN(c, mul, real, sine)));
    p2b_value *y = alternates ? ATEN(c, flatten, ATEN(c, stack, pair, -1), 3) : ATEN(c, cat, pair, -1);
    return like_first_input(c,
                            turned == x->sizes.at[3] ? y : ATEN(c, cat, LIST(c, y, ATEN(c, slice, x, 3, turned)), -1));
}

const p2b_rule p2b_onnx_ops_rules[] = {
    {ATEN_onnx_attention, attention},
    {ATEN_onnx_rotary_embedding, rotary_embedding},
    {0},
};
