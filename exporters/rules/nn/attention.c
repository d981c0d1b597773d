#include "exporters/rules/nn/attention.h"

#include "exporters/builder/extents.h"

/* With grouped queries, each key or value head serves several query heads. */
static p2b_value *for_each_head(p2b_call *c, const char *name)
{
    p2b_value *x = p2b_arg(c, name);
    if (!p2b_flag(c, "enable_gqa"))
        return x;
    return ATEN(c, repeat_interleave, x, p2b_sym_floordiv(p2b_size(c, p2b_self(c), -3), p2b_size(c, x, -3)), -3);
}

/* The zero has a sign, since OpenVINO cannot compile an attention in which two nodes read the same constant. */
static p2b_value *additive(p2b_call *c, p2b_value *mask, p2b_dtype dtype)
{
    return mask->dtype == P2B_BOOL ? ATEN(c, where, mask, p2b_cast(c, P2B_VALUE(c, -0.0), dtype), -INFINITY)
                                   : p2b_cast(c, mask, dtype);
}

/* What is added to the scores, or NULL. */
static p2b_value *bias_of(p2b_call *c)
{
    p2b_value *query = p2b_self(c), *mask = p2b_optional(c, "attn_mask");
    p2b_value *bias = mask ? additive(c, mask, query->dtype) : NULL;
    if (!p2b_flag(c, "is_causal"))
        return bias;
    p2b_value *is_earlier =
        ATEN(c, tril, ATEN(c, ones, LIST(c, p2b_size(c, query, -2), p2b_size(c, p2b_arg(c, "key"), -2)), P2B_BOOL));
    return bias ? ATEN(c, where, is_earlier, bias, -INFINITY) : additive(c, is_earlier, query->dtype);
}

static p2b_value *spelled_attention(p2b_call *c, p2b_value *bias)
{
    p2b_value *query = p2b_self(c), *scale = p2b_optional(c, "scale");
    if (!scale)
        scale =
            P2B_VALUE(c, p2b_sym_pow(p2b_sym_max(p2b_size(c, query, -1), p2b_int(c->ctx, 1)), p2b_real(c->ctx, -0.5)));
    p2b_value *scores = ATEN(c, mul, ATEN(c, matmul, query, ATEN(c, mT, for_each_head(c, "key"))), scale);
    p2b_value *weights = ATEN(c, softmax, bias ? ATEN(c, add, scores, bias) : scores, -1);
    return ATEN(c, matmul, ATEN(c, dropout, weights, p2b_any(c, "dropout_p"), true), for_each_head(c, "value"));
}

/* With leading axes of 1 up to batch, head, position and feature. */
static p2b_value *with_heads(p2b_call *c, p2b_value *x)
{
    while (p2b_rank(x) < 4)
        x = ATEN(c, unsqueeze, x, 0);
    return x;
}

/* Attention broadcasts neither batches nor heads, takes the root of its scale, and rejects an empty tensor. */
bool p2b_suits_attention(p2b_call *c, const p2b_attention *a, bool has_groups)
{
    p2b_number factor = {1, 1};
    int rank = p2b_rank(a->query);
    bool fits = p2b_prefers_native(c, ONNX_Attention, a->query) && rank >= 2 && rank <= 4 && p2b_rank(a->key) == rank &&
                p2b_rank(a->value) == rank && (!a->mask || p2b_rank(a->mask) <= rank) &&
                (!a->scale || p2b_known_number(a->scale, &factor)) && isnormal((float)factor.real) && factor.real > 0 &&
                !p2b_may_select_nothing(a->value, 0) && !p2b_may_select_nothing(a->query, 0);
    for (int axis = 0; fits && axis < rank - 2; axis++)
        fits = a->key->sizes.at[axis] == a->value->sizes.at[axis] &&
               (a->key->sizes.at[axis] == a->query->sizes.at[axis] || (axis == rank - 3 && has_groups));
    return fits;
}

p2b_value *p2b_emit_attention(p2b_call *c, const p2b_attention *a)
{
    p2b_value *mask = a->mask ? with_heads(c, a->mask) : NULL, *heads = with_heads(c, a->query);
    p2b_number scale;
    /* A mask that is too short along its last two axes would be padded or rejected, not broadcast. */
    if (mask)
        mask = ATEN(c, expand, mask,
                    LIST(c, mask->sizes.at[0], mask->sizes.at[1], p2b_size(c, a->query, -2), p2b_size(c, a->key, -2)));
    p2b_value *y = ONNX(c, Attention, heads, with_heads(c, a->key), with_heads(c, a->value), mask,
                        KEY(c, is_causal, a->is_causal ? P2B_VALUE(c, 1) : NULL),
                        KEY(c, scale, p2b_known_number(a->scale, &scale) ? P2B_VALUE(c, scale.real) : NULL));
    p2b_sym *width = p2b_size(c, a->value, -1);
    return ATEN(c, view, p2b_shaped(y, p2b_sizes_with(c->ctx, heads->sizes, 3, width)),
                p2b_sizes_with(c->ctx, a->query->sizes, p2b_rank(a->query) - 1, width));
}

static p2b_value *attention(p2b_call *c)
{
    p2b_value *bias = bias_of(c), *mask = p2b_optional(c, "attn_mask");
    p2b_attention a = {p2b_self(c),        p2b_arg(c, "key"),        p2b_arg(c, "value"),
                       mask ? bias : NULL, p2b_optional(c, "scale"), bias && !mask};
    bool is_native = p2b_is_number(p2b_arg(c, "dropout_p"), 0) && p2b_suits_attention(c, &a, p2b_flag(c, "enable_gqa"));
    p2b_value *y = is_native ? p2b_emit_attention(c, &a) : spelled_attention(c, bias);
    if (!mask)
        return y;
    /* A query that may attend to nothing gives zeros. The mask tells which, and is far smaller than the scores. */
    bool tells_all = mask->dtype == P2B_BOOL && !p2b_flag(c, "is_causal");
    return ATEN(c, where, ATEN(c, any, tells_all ? mask : ATEN(c, logical_not, ATEN(c, isneginf, bias)), -1, true), y,
                0);
}

const p2b_rule p2b_attention_rules[] = {
    {ATEN_scaled_dot_product_attention, attention, P2B_WIDENED},
    {0},
};
