#include "exporters/rule.h"

/* With grouped queries, each key or value head serves several query heads. */
static p2b_value *for_each_head(p2b_call *c, const char *name)
{
    p2b_value *x = p2b_arg(c, name);
    if (!p2b_flag(c, "enable_gqa"))
        return x;
    return ATEN(c, repeat_interleave, x, p2b_sym_floordiv(p2b_size(c, p2b_self(c), -3), p2b_size(c, x, -3)), -3);
}

static p2b_value *additive(p2b_call *c, p2b_value *mask, p2b_dtype dtype)
{
    return mask->dtype == P2B_BOOL ? ATEN(c, where, mask, p2b_cast(c, P2B_VALUE(c, 0), dtype), -INFINITY)
                                   : p2b_cast(c, mask, dtype);
}

static p2b_value *attention(p2b_call *c)
{
    p2b_value *query = p2b_self(c), *key = for_each_head(c, "key"), *mask = p2b_optional(c, "attn_mask"),
              *scale = p2b_optional(c, "scale");
    if (!scale)
        scale =
            P2B_VALUE(c, p2b_sym_pow(p2b_sym_max(p2b_size(c, query, -1), p2b_int(c->ctx, 1)), p2b_real(c->ctx, -0.5)));
    p2b_value *scores = ATEN(c, mul, ATEN(c, matmul, query, ATEN(c, mT, key)), scale);
    p2b_value *bias = mask ? additive(c, mask, scores->dtype) : NULL;
    if (p2b_flag(c, "is_causal")) {
        p2b_value *is_earlier =
            ATEN(c, tril, ATEN(c, ones, LIST(c, p2b_size(c, query, -2), p2b_size(c, key, -2)), P2B_BOOL));
        bias = bias ? ATEN(c, where, is_earlier, bias, -INFINITY) : additive(c, is_earlier, scores->dtype);
    }
    p2b_value *weights = ATEN(c, softmax, bias ? ATEN(c, add, scores, bias) : scores, -1);
    p2b_value *y = ATEN(c, matmul, ATEN(c, dropout, weights, p2b_any(c, "dropout_p"), true), for_each_head(c, "value"));
    /* A query that may attend to nothing gives zeros. The mask tells which, and is far smaller than the scores. */
    return mask ? ATEN(c, where, ATEN(c, all, ATEN(c, isneginf, bias), -1, true), 0, y) : y;
}

const p2b_rule p2b_attention_rules[] = {
    {ATEN_scaled_dot_product_attention, attention, P2B_WIDENED},
    {0},
};
