#include "importers/rules/microsoft/heads.h"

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
    p2b_add_assertion(c, p2b_sym_equal(p2b_size(c, query, 3), p2b_size(c, key, 3)),
                      "the query and the key differ in width");
    double scale = p2b_float_or(c, "scale", 0);
    p2b_value *y = ATEN(c, scaled_dot_product_attention, query, key, value, mask, 0.0, is_causal,
                        scale != 0 ? P2B_VALUE(c, scale) : NULL, (bool)(query->sizes.at[1] != key->sizes.at[1]));
    return p2b_with_sizes(c, y, p2b_sizes_with(c->ctx, query->sizes, 3, p2b_size(c, value, 3)));
}
