/* ONNX Runtime's Attention and MultiHeadAttention. */
#include "importers/rules/microsoft/heads.h"
#include "importers/rules/quantized/quantization.h"

typedef struct {
    p2b_value *query, *key, *value; /* as heads, the last two with their past */
    p2b_sym *past_length;
    p2b_value *padding, *bias; /* may be NULL */
} attention;

/* A vector holds where each sequence ends and then, if it is twice as long, where each starts. */
static p2b_value *within_bounds(p2b_call *c, p2b_value *bounds, p2b_sym *batch, p2b_sym *keys)
{
    p2b_sym *count = bounds->sizes.at[0], *twice = p2b_sym_times(batch, 2);
    p2b_value *columns = p2b_iota(c, keys);
    bounds = ATEN(c, reshape, bounds, LIST(c, count, 1, 1, 1));
    if (count == batch)
        return ATEN(c, lt, columns, bounds);
    p2b_add_assertion(c, p2b_sym_or(p2b_sym_equal(count, batch), p2b_sym_equal(count, twice)),
                      "a mask of one axis needs one or two elements for each sequence");
    p2b_guide_examples(c, p2b_sym_equal(count, batch));
    /* Only a run may tell which it is. Without starts, the padding supplies zeros. */
    bounds = p2b_padded(c, bounds, 0, p2b_int(c->ctx, 0), p2b_sym_sub(twice, count));
    bounds = ATEN(c, unflatten, bounds, 0, LIST(c, 2, batch));
    return ATEN(c, logical_and, ATEN(c, lt, columns, ATEN(c, select, bounds, 0, 0)),
                ATEN(c, ge, columns, ATEN(c, select, bounds, 0, 1)));
}

/* Padding only lowers a score, so a query that sees nothing else still attends to it. */
static p2b_value *padding_scores(p2b_call *c, const attention *a)
{
    p2b_value *mask = a->padding;
    p2b_dtype dtype = a->query->dtype;
    double penalty = fmax(p2b_float_or(c, "mask_filter_value", -10000), -p2b_dtypes[dtype].largest);
    if (!mask)
        return NULL;
    if (p2b_rank(mask) < 1 || p2b_rank(mask) > 3)
        p2b_refuse(c, "its mask must have 1 to 3 axes");
    p2b_value *is_kept =
        p2b_rank(mask) == 1
            ? within_bounds(c, mask, a->query->sizes.at[0], a->key->sizes.at[2])
            : ATEN(c, gt, ATEN(c, unsqueeze, p2b_rank(mask) == 2 ? ATEN(c, unsqueeze, mask, 1) : mask, 1), 0);
    return ATEN(c, where, is_kept, p2b_cast(c, P2B_VALUE(c, 0.0), dtype), p2b_cast(c, P2B_VALUE(c, penalty), dtype));
}

/* The last query sees all keys, even if there are more new keys than queries. */
static p2b_value *not_in_future(p2b_call *c, const attention *a)
{
    p2b_sym *queries = a->query->sizes.at[2], *keys = a->key->sizes.at[2];
    p2b_value *rows = ATEN(c, unsqueeze, p2b_iota(c, queries), 1);
    p2b_value *is_visible = ATEN(c, le, p2b_iota(c, keys), ATEN(c, add, rows, a->past_length));
    if (p2b_sym_add(a->past_length, queries) == keys)
        return is_visible;
    return ATEN(c, logical_or, is_visible, ATEN(c, eq, rows, p2b_sym_plus(queries, -1)));
}

static p2b_value *attend(p2b_call *c, const attention *a)
{
    p2b_value *mask = padding_scores(c, a);
    p2b_require(c, !a->bias || (p2b_rank(a->bias) == 4 && a->bias->dtype == a->query->dtype),
                "its attention bias must have 4 axes, and the query's dtype");
    mask = mask && a->bias ? ATEN(c, add, mask, a->bias) : mask ? mask : a->bias;
    bool is_causal = p2b_int_or(c, "unidirectional", 0);
    if (is_causal && mask)
        mask = ATEN(c, where, not_in_future(c, a), mask, -INFINITY);
    else if (is_causal && (!p2b_is(a->past_length, 0) || a->query->sizes.at[2] != a->key->sizes.at[2]))
        mask = not_in_future(c, a);
    return p2b_joined_heads(c, p2b_attend(c, a->query, a->key, a->value, mask, is_causal && !mask));
}

static void add_past(p2b_call *c, attention *a, p2b_value *keys, p2b_value *values)
{
    p2b_require(c, !keys == !values && (!keys || (p2b_rank(keys) == 4 && p2b_rank(values) == 4)),
                "its past needs keys and values, each as heads");
    a->past_length = keys ? keys->sizes.at[2] : p2b_int(c->ctx, 0);
    a->key = keys ? ATEN(c, cat, LIST(c, keys, a->key), 2) : a->key;
    a->value = values ? ATEN(c, cat, LIST(c, values, a->value), 2) : a->value;
}

/* `projected` has the query, the key and the value side by side. The past and the present stack keys on values. */
static p2b_value *self_attention(p2b_call *c, p2b_value *projected, p2b_value *padding, p2b_value *past,
                                 p2b_value *bias)
{
    if (p2b_int_or(c, "do_rotary", 0) || p2b_int_or(c, "past_present_share_buffer", 0))
        p2b_refuse(c, "do_rotary and past_present_share_buffer are not supported");
    p2b_skip(c, "rotary_embedding_dim");
    p2b_sizes widths = p2b_setting(c, SIZE_MAX, "qkv_hidden_sizes");
    p2b_sym *third = p2b_sym_over(p2b_size(c, projected, -1), 3), *thirds[] = {third, third, third};
    p2b_require(c, !widths.count || widths.count == 3, "qkv_hidden_sizes must be three integers");
    p2b_value **parts =
        p2b_split_into(c, projected, p2b_rank(projected) - 1, widths.count ? widths : (p2b_sizes){thirds, 3})->items;
    int64_t heads = p2b_head_count(c, "num_heads");
    attention a = {.padding = padding, .bias = bias};
    a.query = p2b_as_heads(c, parts[0], heads);
    a.key = p2b_as_heads(c, parts[1], heads);
    a.value = p2b_as_heads(c, parts[2], heads);
    add_past(c, &a, past ? ATEN(c, select, past, 0, 0) : NULL, past ? ATEN(c, select, past, 0, 1) : NULL);
    p2b_value *y = attend(c, &a);
    if (!p2b_wants(c, 1))
        return y;
    return LIST(c, y, p2b_stack(c, LIST(c, a.key, a.value), 0));
}

static p2b_value *projecting_attention(p2b_call *c)
{
    p2b_value *product = DELEGATE(c, "MatMul", "", p2b_in(c, 0), p2b_in(c, 1)), *bias = p2b_maybe_in(c, 2);
    return self_attention(c, bias ? ATEN(c, add, product, bias) : product, p2b_maybe_in(c, 3), p2b_maybe_in(c, 4),
                          p2b_maybe_in(c, 5));
}

static p2b_value *quantized_attention(p2b_call *c)
{
    p2b_scaling of_input = p2b_whole_scaling_at(c, 3, 6), of_weight = p2b_scaling_at(c, 4, 7);
    p2b_value *product = p2b_scaled_product(c, p2b_in(c, 0), of_input, p2b_in(c, 1), of_weight), *bias = p2b_in(c, 2);
    return self_attention(c, ATEN(c, add, p2b_cast(c, product, bias->dtype), bias), p2b_maybe_in(c, 5),
                          p2b_maybe_in(c, 8), NULL);
}

/* Input number `index`, or its part of a packed (batch, position, head, part, feature) input before it. */
static p2b_value *operand(p2b_call *c, int index)
{
    for (int packed = 0; packed <= index && packed < 2; packed++)
        if (p2b_rank(p2b_in(c, (size_t)packed)) == 5)
            return ATEN(c, flatten, ATEN(c, select, p2b_in(c, (size_t)packed), 3, index - packed), 2);
    return p2b_in(c, (size_t)index);
}

static p2b_value *multi_head_attention(p2b_call *c)
{
    int64_t count = p2b_head_count(c, "num_heads");
    p2b_value *heads[3], *bias = p2b_maybe_in(c, 3);
    for (int i = 0; i < 3; i++) {
        p2b_value *x = operand(c, i);
        if (i && p2b_rank(x) == 4) { /* cross attention passes a cache, which has had its bias */
            heads[i] = x;
            continue;
        }
        p2b_sym *start = p2b_sym_times(p2b_size(c, operand(c, 0), -1), i);
        x = bias ? ATEN(c, add, x, ATEN(c, slice, bias, 0, start, p2b_sym_add(start, p2b_size(c, x, -1)))) : x;
        heads[i] = p2b_as_heads(c, x, count);
    }
    attention a = {heads[0], heads[1], heads[2], .padding = p2b_maybe_in(c, 4), .bias = p2b_maybe_in(c, 5)};
    add_past(c, &a, p2b_maybe_in(c, 6), p2b_maybe_in(c, 7));
    return LIST(c, attend(c, &a), a.key, a.value);
}

const p2b_import_rule p2b_fused_attention_imports[] = {
    {"com.microsoft.Attention", projecting_attention, .limits = "no rotary embedding, shared buffer or mask of 4 axes"},
    {"com.microsoft.MultiHeadAttention", multi_head_attention,
     .limits = "no shared buffer, cache indirection or output of the scores"},
    {"com.microsoft.QAttention", quantized_attention, .limits = "no rotary embedding, shared buffer or mask of 4 axes"},
    {0},
};
