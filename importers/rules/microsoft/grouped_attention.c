/* ONNX Runtime's GroupQueryAttention and RotaryEmbedding, which decoders use. */
#include "importers/rules/microsoft/heads.h"

enum {
    QUERY,
    KEY_INPUT,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_POSITIONS,
    TOTAL_LENGTH,
    TABLES,
    POSITIONS = TABLES + 2,
    SCORE_BIAS,
    SINKS
};

/* Without a key and a value, the query has the heads of all three. */
static void read_heads(p2b_call *c, p2b_value *heads[3])
{
    int64_t queries = p2b_head_count(c, "num_heads"), groups = p2b_head_count(c, "kv_num_heads");
    int64_t counts[] = {queries, groups, groups};
    p2b_require(c, queries % groups == 0, "num_heads must be a multiple of kv_num_heads");
    p2b_value *packed = p2b_maybe_in(c, KEY_INPUT)
                            ? NULL
                            : p2b_split_into(c, p2b_as_heads(c, p2b_in(c, QUERY), queries + 2 * groups), 1,
                                             p2b_sizes_of(c->ctx, 3, counts));
    for (size_t i = 0; i < 3; i++)
        heads[i] = packed ? packed->items[i] : p2b_as_heads(c, p2b_in(c, i), counts[i]);
}

/* A cache may have room to spare, and each sequence fills it to another length. What is left is zero. */
static p2b_value *updated_cache(p2b_call *c, p2b_value *past, p2b_value *fresh, p2b_value *starts, p2b_value *rows)
{
    p2b_sym *total = p2b_single_setting(c, TOTAL_LENGTH, NULL, NULL), *zero = p2b_int(c->ctx, 0);
    p2b_add_assertion(c, p2b_sym_at_most(fresh->sizes.at[2], total),
                      "total_sequence_length is below the query's length");
    p2b_note_least(c, total, 0);
    p2b_require(c, !past || (p2b_rank(past) == 4 && past->dtype == fresh->dtype),
                "its past must be heads like the new");
    p2b_value *cache;
    if (past) {
        p2b_sym *length = past->sizes.at[2];
        p2b_guide_examples(c, p2b_sym_less(length, total));
        p2b_value *is_unused = ATEN(c, ge, ATEN(c, unsqueeze, p2b_iota(c, length), 1), starts);
        cache = p2b_padded(c, ATEN(c, masked_fill, past, is_unused, 0), 2, zero,
                           p2b_sym_sub(p2b_sym_max(total, length), length));
    } else {
        cache = ATEN(c, zeros, p2b_sizes_with(c->ctx, fresh->sizes, 2, total), fresh->dtype);
    }
    return p2b_spelled(ATEN(c, scatter, cache, 2, ATEN(c, expand, rows, fresh->sizes), fresh), "scatter.src");
}

/* `last` is the last key that each query sees. */
static p2b_value *visible_keys(p2b_call *c, p2b_value *last, p2b_sym *count)
{
    int64_t window = p2b_int_or(c, "local_window_size", -1);
    p2b_value *columns = p2b_iota(c, count), *is_visible = ATEN(c, le, columns, last);
    return window < 0 ? is_visible : ATEN(c, logical_and, is_visible, ATEN(c, gt, columns, ATEN(c, sub, last, window)));
}

/* A sink is one more score for each head, whose weight is thrown away. Smoothing is a sink of 0. */
static p2b_value *weights_of(p2b_call *c, p2b_value *scores)
{
    p2b_value *sinks = p2b_maybe_in(c, SINKS);
    if (p2b_int_or(c, "smooth_softmax", 0) != 1 && !sinks)
        return ATEN(c, softmax, scores, 3);
    p2b_sym *one = p2b_int(c->ctx, 1);
    p2b_value *extra = sinks ? p2b_along(c, p2b_cast(c, sinks, scores->dtype), 1, 4) : NULL;
    p2b_value *all =
        sinks ? ATEN(c, cat, LIST(c, scores, ATEN(c, expand, extra, p2b_sizes_with(c->ctx, scores->sizes, 3, one))), 3)
              : p2b_padded(c, scores, 3, p2b_int(c->ctx, 0), one);
    return p2b_with_sizes(c, ATEN(c, narrow, ATEN(c, softmax, all, 3), 3, 0, scores->sizes.at[3]), scores->sizes);
}

/* Multiplies each head of `x` by the matrix of its group. */
static p2b_value *grouped_product(p2b_call *c, p2b_value *x, p2b_value *matrices)
{
    p2b_sym *groups = matrices->sizes.at[1];
    p2b_value *grouped = ATEN(c, unflatten, x, 1, LIST(c, groups, p2b_sym_floordiv(x->sizes.at[1], groups)));
    return ATEN(c, flatten, ATEN(c, matmul, grouped, ATEN(c, unsqueeze, p2b_cast(c, matrices, x->dtype), 2)), 1, 2);
}

static p2b_value *attend(p2b_call *c, p2b_value *query, p2b_value *key, p2b_value *value, p2b_value *is_visible)
{
    double cap = p2b_float_or(c, "softcap", 0), scale = p2b_float_or(c, "scale", 0);
    p2b_value *bias = p2b_maybe_in(c, SCORE_BIAS);
    p2b_require(c, !bias || p2b_rank(bias) == 4, "its attention bias must have 4 axes");
    bias = bias ? p2b_padded(c, bias, 3, p2b_int(c->ctx, 0), p2b_sym_sub(key->sizes.at[2], bias->sizes.at[3])) : NULL;
    if (cap <= 0 && p2b_int_or(c, "smooth_softmax", 0) != 1 && !p2b_maybe_in(c, SINKS))
        return p2b_attend(c, query, key, value, bias ? ATEN(c, where, is_visible, bias, -INFINITY) : is_visible, false);
    scale = scale != 0 ? scale : 1 / sqrt((double)p2b_static(c, query->sizes.at[3], "the size of a head"));
    p2b_value *scores = grouped_product(c, p2b_cast(c, query, P2B_FLOAT), p2b_swap_axes(c, key, 2, 3));
    scores =
        cap > 0 ? ATEN(c, mul, ATEN(c, tanh, ATEN(c, mul, scores, scale / cap)), cap) : ATEN(c, mul, scores, scale);
    scores = ATEN(c, where, is_visible, bias ? ATEN(c, add, scores, bias) : scores, -INFINITY);
    return p2b_cast(c, grouped_product(c, weights_of(c, scores), value), query->dtype);
}

/* The two tables are the inputs from `tables` on. They turn as many features as they have room for. */
static p2b_value *turned(p2b_call *c, p2b_value *heads, p2b_value *positions, size_t tables, bool is_interleaved)
{
    p2b_value *cosines = p2b_in(c, tables), *sines = p2b_in(c, tables + 1);
    p2b_sym *width = p2b_sym_times(p2b_size(c, cosines, -1), 2);
    p2b_add_assertion(c, p2b_sym_at_most(width, heads->sizes.at[3]), "its tables are wider than half a head");
    return DELEGATE(c, "RotaryEmbedding", "", heads, cosines, sines, positions,
                    KEY(c, interleaved, (int)is_interleaved),
                    KEY(c, rotary_embedding_dim, p2b_static(c, width, "the width of the tables")));
}

/* A first prompt counts up from the first of them, whatever the others are. */
static p2b_value *given_positions(p2b_call *c, p2b_sym *count)
{
    p2b_value *given = p2b_in(c, POSITIONS);
    p2b_value *counted = ATEN(c, add, p2b_iota(c, count), ATEN(c, select, ATEN(c, flatten, given), 0, 0));
    return ATEN(c, where, ATEN(c, eq, p2b_in(c, TOTAL_LENGTH), count), counted, given);
}

static p2b_value *group_query_attention(p2b_call *c)
{
    p2b_value *heads[3];
    read_heads(c, heads);
    p2b_choice(c, "k_quant_type", "NONE");
    p2b_choice(c, "v_quant_type", "NONE");
    p2b_skip(c, "qk_output"); /* the output that it selects is refused */
    p2b_sym *batch = heads[QUERY]->sizes.at[0], *count = heads[QUERY]->sizes.at[2];
    p2b_value *ends = ATEN(c, reshape, p2b_cast(c, p2b_in(c, LAST_POSITIONS), P2B_INT64), LIST(c, batch, 1, 1, 1));
    /* A first prompt may be padded on the right, and then ends before its last query. */
    p2b_value *starts = ATEN(c, clamp_min, ATEN(c, sub, ends, p2b_sym_plus(count, -1)), 0);
    p2b_value *rows = ATEN(c, add, starts, ATEN(c, unsqueeze, p2b_iota(c, count), 1));
    p2b_value *positions = p2b_maybe_in(c, POSITIONS) ? given_positions(c, count) : ATEN(c, flatten, rows, 1);
    bool is_interleaved = p2b_int_or(c, "rotary_interleaved", 0) == 1;
    for (size_t i = 0; i < 2; i++) {
        p2b_maybe_in(c, TABLES + i); /* without do_rotary they have no effect */
        if (p2b_int_or(c, "do_rotary", 0) == 1)
            heads[i] = turned(c, heads[i], positions, TABLES, is_interleaved);
    }
    p2b_value *key = updated_cache(c, p2b_maybe_in(c, PAST_KEY), heads[KEY_INPUT], starts, rows);
    p2b_value *value = updated_cache(c, p2b_maybe_in(c, PAST_VALUE), heads[VALUE], starts, rows);
    p2b_value *is_visible = visible_keys(c, ATEN(c, minimum, rows, ends), key->sizes.at[2]);
    return LIST(c, p2b_joined_heads(c, attend(c, heads[QUERY], key, value, is_visible)), key, value);
}

/* A single position is that of the first element. Without num_heads, a head is as wide as the tables turn. */
static p2b_value *rotary_embedding(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0), *positions = p2b_in(c, 1), *heads = x;
    int64_t width = p2b_static(c, p2b_sym_times(p2b_size(c, p2b_in(c, 2), -1), 2), "the width of the tables");
    int64_t listed = p2b_int_or(c, "rotary_embedding_dim", 0);
    if (p2b_float_or(c, "scale", 1) != 1 || p2b_int_or(c, "is_packed_batching", 0) || (listed && listed != width))
        p2b_refuse(c, "a scale, packed batches and tables wider than rotary_embedding_dim are not supported");
    p2b_require(c, width > 0, "its tables are empty");
    p2b_skip(c, "num_heads");
    if (p2b_rank(x) != 4 && p2b_int_or(c, "num_heads", 0) && listed) {
        heads = p2b_as_heads(c, x, p2b_head_count(c, "num_heads"));
    } else if (p2b_rank(x) != 4) {
        p2b_require(c, p2b_rank(x) == 3, "its input must have 3 or 4 axes");
        heads = p2b_swap_axes(c, ATEN(c, unflatten, x, 2, LIST(c, p2b_sym_over(x->sizes.at[2], width), width)), 1, 2);
    }
    if (p2b_rank(positions) < 2)
        positions = ATEN(c, add, ATEN(c, reshape, positions, LIST(c, 1, 1)), p2b_iota(c, heads->sizes.at[2]));
    p2b_value *y = turned(c, heads, positions, 2, p2b_int_or(c, "interleaved", 0) == 1);
    return p2b_rank(x) == 4 ? y : p2b_joined_heads(c, y);
}

const p2b_import_rule p2b_grouped_attention_imports[] = {
    {"com.microsoft.GroupQueryAttention", group_query_attention,
     .limits = "no quantised cache or output of the scores"},
    {"com.microsoft.RotaryEmbedding", rotary_embedding,
     .limits = "no scale, packed batches, or tables wider than rotary_embedding_dim"},
    {0},
};
