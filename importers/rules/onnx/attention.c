/* The attention operators of the standard domain, and what goes with them. */
#include "importers/rules/onnx/loops.h"

/* From [batch, steps, heads * size] to [batch, steps, heads, size]. */
static p2b_value *in_heads(p2b_call *c, p2b_value *x, int64_t heads)
{
    p2b_require(c, p2b_rank(x) == 3 && heads > 0, "it needs a positive number of heads, and inputs with 3 axes");
    return ATEN(c, unflatten, x, 2, LIST(c, heads, p2b_sym_over(x->sizes.at[2], heads)));
}

static p2b_value *heads_first(p2b_call *c, size_t index, const char *name)
{
    p2b_value *x = p2b_in(c, index);
    int64_t heads = p2b_int_or(c, name, 0);
    return p2b_rank(x) == 4 ? x : p2b_swap_axes(c, in_heads(c, x, heads), 1, 2);
}

static p2b_value *after_past(p2b_call *c, p2b_value *x, size_t index)
{
    return p2b_maybe_in(c, index) ? ATEN(c, cat, LIST(c, p2b_in(c, index), x), 2) : x;
}

static p2b_value *masked(p2b_call *c, p2b_value *mask, p2b_value *is_seen)
{
    if (!mask || mask->dtype == P2B_BOOL)
        return mask ? ATEN(c, logical_and, mask, is_seen) : is_seen;
    return ATEN(c, where, is_seen, mask, -INFINITY);
}

/* A bool tensor, one to add to the scores, or NULL. */
static p2b_value *whole_mask(p2b_call *c, const p2b_value *query, const p2b_value *key, bool is_causal)
{
    p2b_value *mask = p2b_maybe_in(c, 3), *lengths = p2b_maybe_in(c, 6), *columns = p2b_iota(c, key->sizes.at[2]);
    mask = mask && mask->dtype != P2B_BOOL ? p2b_cast(c, mask, query->dtype) : mask;
    while (mask && p2b_rank(mask) < 2)
        mask = ATEN(c, unsqueeze, mask, 0);
    p2b_sym *missing = mask && p2b_opset(c) > 23 ? p2b_sym_sub(key->sizes.at[2], p2b_size(c, mask, -1)) : NULL;
    if (missing && !p2b_is(missing, 0))
        mask = ATEN(c, constant_pad_nd, mask, LIST(c, 0, missing), mask->dtype == P2B_BOOL ? 0.0 : -INFINITY);
    if (is_causal) {
        p2b_sym *past = p2b_maybe_in(c, 4) ? p2b_size(c, p2b_in(c, 4), 2) : p2b_int(c->ctx, 0);
        p2b_value *rows = ATEN(c, unsqueeze, ATEN(c, arange, past, p2b_sym_add(past, query->sizes.at[2])), 1);
        if (lengths) /* in a padded cache, the last query stands at the last valid key */
            rows = ATEN(c, add, rows, ATEN(c, sub, p2b_along(c, lengths, 0, 4), p2b_sym_add(past, query->sizes.at[2])));
        return masked(c, mask, ATEN(c, le, columns, rows));
    }
    return lengths ? masked(c, mask, ATEN(c, lt, columns, p2b_along(c, lengths, 0, 4))) : mask;
}

/* Neighbouring heads of the query share one of `x`. */
static p2b_value *for_each_head(p2b_call *c, p2b_value *x, p2b_sym *heads)
{
    if (x->sizes.at[1] == heads)
        return x;
    p2b_sizes sizes = p2b_sizes_insert(c->ctx, x->sizes, 2, p2b_sym_floordiv(heads, x->sizes.at[1]));
    return ATEN(c, reshape, ATEN(c, expand, ATEN(c, unsqueeze, x, 2), sizes),
                p2b_sizes_with(c->ctx, x->sizes, 1, heads));
}

static p2b_value *inverse_root(p2b_call *c, p2b_sym *size)
{
    return p2b_is_static(size) ? P2B_VALUE(c, 1 / sqrt(size->number.real))
                               : ATEN(c, rsqrt, p2b_cast(c, P2B_VALUE(c, size), P2B_DOUBLE));
}

/* The weights of the values. `*shown` gets the stage that qk_matmul_output_mode asks for. */
static p2b_value *attention_weights(p2b_call *c, p2b_value *query, p2b_value *key, p2b_value *scale, p2b_value **shown)
{
    double cap = p2b_float_or(c, "softcap", 0);
    int64_t mode = p2b_int_or(c, "qk_matmul_output_mode", 0);
    p2b_value *stages[4], *mask = whole_mask(c, query, key, p2b_int_or(c, "is_causal", 0));
    p2b_require(c, mode >= 0 && mode < (int64_t)P2B_COUNT(stages), "qk_matmul_output_mode must be from 0 to 3");
    query = ATEN(c, mul, query, scale ? scale : inverse_root(c, query->sizes.at[3]));
    stages[0] = ATEN(c, matmul, query, p2b_swap_axes(c, for_each_head(c, key, query->sizes.at[1]), 2, 3));
    stages[1] = cap > 0 ? ATEN(c, mul, ATEN(c, tanh, ATEN(c, div, stages[0], cap)), cap) : stages[0];
    stages[2] = !mask                     ? stages[1]
                : mask->dtype == P2B_BOOL ? masked(c, stages[1], mask)
                                          : ATEN(c, add, stages[1], mask);
    p2b_value *scores = p2b_cast(c, stages[2], p2b_dtype_or(c, "softmax_precision", query->dtype));
    stages[3] = p2b_cast(c, ATEN(c, _safe_softmax, scores, -1), query->dtype);
    *shown = stages[mode];
    return stages[3];
}

static p2b_value *attention(p2b_call *c)
{
    p2b_value *query = heads_first(c, 0, "q_num_heads"), *key = after_past(c, heads_first(c, 1, "kv_num_heads"), 4);
    p2b_value *value = after_past(c, heads_first(c, 2, "kv_num_heads"), 5), *values = p2b_cast(c, value, query->dtype);
    p2b_value *scale = p2b_any_attribute(c, "scale") ? P2B_VALUE(c, p2b_float_or(c, "scale", 0)) : NULL;
    p2b_value *shown = NULL, *y;
    p2b_sym *heads = query->sizes.at[1];
    if (p2b_wants(c, 3) || p2b_float_or(c, "softcap", 0) > 0 ||
        p2b_dtype_or(c, "softmax_precision", query->dtype) != query->dtype) {
        y = ATEN(c, matmul, attention_weights(c, query, key, scale, &shown), for_each_head(c, values, heads));
    } else {
        bool is_causal = p2b_int_or(c, "is_causal", 0);
        bool is_plain = !p2b_maybe_in(c, 3) && !p2b_maybe_in(c, 4) && !p2b_maybe_in(c, 6);
        p2b_skip(c, "qk_matmul_output_mode");
        y = ATEN(c, scaled_dot_product_attention, query, key, values,
                 is_plain ? NULL : whole_mask(c, query, key, is_causal), 0.0, is_plain && is_causal, scale,
                 heads != key->sizes.at[1]);
        y = p2b_with_sizes(c, y, p2b_sizes_with(c->ctx, query->sizes, 3, value->sizes.at[3]));
    }
    return LIST(c, p2b_rank(p2b_in(c, 0)) == 3 ? ATEN(c, flatten, p2b_swap_axes(c, y, 1, 2), 2) : y, key, value, shown);
}

/* As [batch, steps, width], with an axis for the heads at `heads_axis`. */
static p2b_value *angle_table(p2b_call *c, size_t index, p2b_sym *width, int heads_axis)
{
    p2b_value *table = p2b_in(c, index), *positions = p2b_maybe_in(c, 3);
    p2b_require(c, p2b_rank(table) == (positions ? 2 : 3) && (!positions || p2b_rank(positions) == 2),
                "its caches need 3 axes, or 2 beside position_ids with 2");
    p2b_mark_statistic(c, table);
    if (positions)
        table = p2b_with_sizes(c, ATEN(c, embedding, table, positions),
                               p2b_sizes_insert(c->ctx, positions->sizes, 2, table->sizes.at[1]));
    return ATEN(c, unsqueeze, table->sizes.at[2] == width ? table : ATEN(c, slice, table, 2, 0, width), heads_axis);
}

static p2b_value *rotary_embedding(p2b_call *c)
{
    p2b_value *given = p2b_in(c, 0);
    int64_t heads = p2b_int_or(c, "num_heads", 0), listed = p2b_int_or(c, "rotary_embedding_dim", 0);
    p2b_value *x = p2b_rank(given) == 4 ? given : in_heads(c, given, heads);
    p2b_sym *width = listed > 0 ? p2b_int(c->ctx, listed) : x->sizes.at[3], *half = p2b_sym_over(width, 2);
    p2b_value *cosines = angle_table(c, 1, half, x == given ? 1 : 2),
              *sines = angle_table(c, 2, half, x == given ? 1 : 2);
    int pair_axis = p2b_int_or(c, "interleaved", 0) ? 4 : 3;
    p2b_value *pairs = ATEN(c, unflatten, width == x->sizes.at[3] ? x : ATEN(c, slice, x, 3, 0, width), 3,
                            pair_axis == 4 ? LIST(c, half, 2) : LIST(c, 2, half));
    p2b_value *first = ATEN(c, select, pairs, pair_axis, 0), *second = ATEN(c, select, pairs, pair_axis, 1);
    p2b_value *real = ATEN(c, sub, ATEN(c, mul, first, cosines), ATEN(c, mul, second, sines));
    p2b_value *imaginary = ATEN(c, add, ATEN(c, mul, first, sines), ATEN(c, mul, second, cosines));
    p2b_value *y = ATEN(c, flatten, p2b_stack(c, LIST(c, real, imaginary), pair_axis), 3);
    y = width == x->sizes.at[3] ? y : ATEN(c, cat, LIST(c, y, ATEN(c, slice, x, 3, width)), 3);
    return p2b_reshaped(c, y, given->sizes);
}

/* The slices are [batch, heads, ...]: the queries of a head and its key and value as rows, then its decay as a column
 * and its rate, if there are any. */
static p2b_round linear_step(p2b_call *c, const void *rule, p2b_round given)
{
    p2b_value **slices = given.slices.at, *state = given.carried.at[0], *key = slices[1], *value = slices[2];
    if (p2b_after(rule, "gated"))
        state = ATEN(c, mul, state, slices[3]);
    if (p2b_ends_with(rule, "delta"))
        value = ATEN(c, mul, ATEN(c, sub, value, ATEN(c, matmul, key, state)), slices[given.slices.count - 1]);
    state = p2b_reshaped(c, ATEN(c, add, state, ATEN(c, mul, p2b_swap_axes(c, key, 2, 3), value)),
                         given.carried.at[0]->sizes);
    p2b_round next = {0};
    P2B_PUSH(c->ctx, next.carried, state);
    P2B_PUSH(c->ctx, next.slices, ATEN(c, matmul, slices[0], state));
    return next;
}

/* As [steps, batch, heads, size] in float32, with the batch and the steps of the query. */
static p2b_value *steps_first(p2b_call *c, size_t index, int64_t heads)
{
    p2b_value *x = in_heads(c, p2b_cast(c, p2b_in(c, index), P2B_FLOAT), heads);
    p2b_sizes sizes = p2b_sizes_splice(c->ctx, x->sizes, 0, 2, p2b_sizes_part(c->ctx, p2b_in(c, 0)->sizes, 0, 2));
    return p2b_swap_axes(c, p2b_reshaped(c, x, sizes), 0, 1);
}

static p2b_value *linear_attention(p2b_call *c)
{
    p2b_context *ctx = c->ctx;
    const char *rule = p2b_choice(c, "update_rule", "gated_delta gated delta linear");
    if (p2b_int_or(c, "v_num_heads", 0))
        p2b_refuse(c, "its attribute `v_num_heads` is not supported");
    int64_t heads = p2b_needed_int(c, "kv_num_heads"), query_heads = p2b_needed_int(c, "q_num_heads");
    p2b_value *query = steps_first(c, 0, query_heads), *key = steps_first(c, 1, heads),
              *value = steps_first(c, 2, heads);
    p2b_value *past = p2b_maybe_in(c, 3);
    p2b_sizes state = {(p2b_sym *[]){key->sizes.at[1], key->sizes.at[2], key->sizes.at[3], value->sizes.at[3]}, 4};
    p2b_loop loop = {linear_step, rule, .count = query->sizes.at[0], .is_cheap = true};
    p2b_skip(c, "chunk_size"); /* a hint for speed */
    P2B_PUSH(ctx, loop.initial,
             past ? p2b_reshaped(c, p2b_cast(c, past, P2B_FLOAT), state) : ATEN(c, zeros, state, P2B_FLOAT));
    P2B_PUSH(ctx, loop.scanned, ATEN(c, unflatten, query, 2, LIST(c, heads, query_heads / heads)));
    P2B_PUSH(ctx, loop.scanned, ATEN(c, unsqueeze, key, 3));
    P2B_PUSH(ctx, loop.scanned, ATEN(c, unsqueeze, value, 3));
    if (p2b_after(rule, "gated"))
        P2B_PUSH(ctx, loop.scanned, ATEN(c, unsqueeze, ATEN(c, exp, steps_first(c, 4, heads)), 4));
    if (p2b_ends_with(rule, "delta"))
        P2B_PUSH(ctx, loop.scanned, ATEN(c, unsqueeze, p2b_swap_axes(c, steps_first(c, 5, 1), 2, 3), 4));
    p2b_values results = p2b_repeat(c, &loop);
    double scale = p2b_float_or(c, "scale", 0);
    p2b_value *y = ATEN(c, mul, ATEN(c, flatten, p2b_swap_axes(c, results.at[1], 0, 1), 2),
                        scale != 0 ? P2B_VALUE(c, scale) : inverse_root(c, key->sizes.at[3]));
    return LIST(c, p2b_cast(c, y, p2b_in(c, 0)->dtype),
                p2b_cast(c, results.at[0], (past ? past : p2b_in(c, 0))->dtype));
}

static p2b_value *causal_convolution(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0), *weight = p2b_in(c, 1), *past = p2b_maybe_in(c, 3);
    p2b_require(c, p2b_rank(x) == 3 && p2b_rank(weight) == 3, "its input and its weight must have 3 axes");
    int64_t dilation = p2b_int_or(c, "dilation", 1);
    p2b_require(c, dilation > 0 && dilation <= INT32_MAX, "its dilation must be positive, and fit 32 bits");
    p2b_sym *history = p2b_sym_times(p2b_sym_plus(weight->sizes.at[2], -1), dilation);
    p2b_value *padded = past ? ATEN(c, cat, LIST(c, past, x), 2) : p2b_padded(c, x, 2, history, p2b_int(c->ctx, 0));
    /* PyTorch wants room for one window, so an input that may be empty gets a spare step. */
    p2b_sym *length = x->sizes.at[2], *spare = p2b_int(c->ctx, length->min < 1);
    p2b_value *y = ATEN(c, conv1d, p2b_padded(c, padded, 2, p2b_int(c->ctx, 0), spare), weight, p2b_maybe_in(c, 2),
                        KEY(c, dilation, LIST(c, dilation)), KEY(c, groups, weight->sizes.at[0]));
    y = p2b_with_sizes(c, y, p2b_sizes_with(c->ctx, x->sizes, 2, p2b_sym_add(length, spare)));
    y = p2b_is(spare, 0) ? y : ATEN(c, slice, y, 2, 0, length);
    return LIST(c, p2b_same_text(p2b_choice(c, "activation", "none silu swish"), "none") ? y : ATEN(c, silu, y),
                ATEN(c, slice, padded, 2, x->sizes.at[2]));
}

const p2b_import_rule p2b_attention_imports[] = {
    {"Attention", attention},
    {"CausalConvWithState", causal_convolution},
    {"LinearAttention", linear_attention, .limits = "no `v_num_heads`, and no output of every step's state"},
    {"RotaryEmbedding", rotary_embedding},
    {0},
};
