#include "importers/rules/heads.h"

int64_t p2b_head_count(p2b_call *c, const char *name)
{
    int64_t count = p2b_needed_int(c, name);
    p2b_require(c, count > 0 && count <= INT32_MAX, "a number of heads must be from 1 to 2^31");
    return count;
}

p2b_value *p2b_as_heads(const p2b_call *c, p2b_value *x, int64_t count)
{
    p2b_require(c, p2b_rank(x) == 3, "a query, a key or a value must have 3 axes");
    return p2b_swap_axes(c, ATEN(c, unflatten, x, 2, LIST(c, count, p2b_sym_over(x->sizes.at[2], count))), 1, 2);
}

p2b_value *p2b_joined_heads(const p2b_call *c, p2b_value *heads)
{
    return ATEN(c, flatten, p2b_swap_axes(c, heads, 1, 2), 2);
}

p2b_value *p2b_attend(p2b_call *c, p2b_value *query, p2b_value *key, p2b_value *value, p2b_value *mask, bool is_causal)
{
    p2b_require(c, p2b_is_real(query->dtype) && key->dtype == query->dtype && value->dtype == query->dtype,
                "its query, key and value must have one real dtype");
    p2b_insist(c, p2b_sym_equal(p2b_size(c, query, 3), p2b_size(c, key, 3)), "the query and the key differ in width");
    double scale = p2b_float_or(c, "scale", 0);
    p2b_value *y = ATEN(c, scaled_dot_product_attention, query, key, value, mask, 0.0, is_causal,
                        scale != 0 ? P2B_VALUE(c, scale) : NULL, (bool)(query->sizes.at[1] != key->sizes.at[1]));
    return p2b_with_sizes(c, y, p2b_sizes_with(c->ctx, query->sizes, 3, p2b_size(c, value, 3)));
}

static p2b_value *table_rows(p2b_call *c, size_t index, p2b_value *positions)
{
    p2b_value *table = p2b_in(c, index);
    p2b_require(c, p2b_rank(table) == 2 && p2b_rank(positions) == 2, "its tables and positions must have 2 axes");
    p2b_mark_statistic(c, table);
    p2b_value *rows = ATEN(c, embedding, table, p2b_cast(c, positions, P2B_INT64));
    return ATEN(c, unsqueeze,
                p2b_with_sizes(c, rows, p2b_sizes_insert(c->ctx, positions->sizes, 2, table->sizes.at[1])), 1);
}

p2b_value *p2b_turned(p2b_call *c, p2b_value *heads, p2b_value *positions, size_t tables, bool is_interleaved)
{
    p2b_value *cosine = table_rows(c, tables, positions), *sine = table_rows(c, tables + 1, positions);
    p2b_sym *pairs = cosine->sizes.at[3], *width = p2b_sym_times(pairs, 2);
    p2b_insist(c, p2b_sym_at_most(width, p2b_size(c, heads, 3)), "its tables are wider than half a head");
    bool is_whole = width == heads->sizes.at[3];
    int axis = is_interleaved ? 4 : 3;
    p2b_value *x = ATEN(c, unflatten, is_whole ? heads : ATEN(c, slice, heads, 3, 0, width), 3,
                        is_interleaved ? LIST(c, pairs, 2) : LIST(c, 2, pairs));
    p2b_value *first = ATEN(c, select, x, axis, 0), *second = ATEN(c, select, x, axis, 1);
    p2b_value *real = ATEN(c, sub, ATEN(c, mul, first, cosine), ATEN(c, mul, second, sine));
    p2b_value *imaginary = ATEN(c, add, ATEN(c, mul, second, cosine), ATEN(c, mul, first, sine));
    p2b_value *y = ATEN(c, cat, LIST(c, ATEN(c, unsqueeze, real, axis), ATEN(c, unsqueeze, imaginary, axis)), axis);
    y = ATEN(c, flatten, y, 3);
    return is_whole ? y : ATEN(c, cat, LIST(c, y, ATEN(c, slice, heads, 3, width)), 3);
}
