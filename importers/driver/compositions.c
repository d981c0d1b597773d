/* Small compositions that several families of rules use. */
#include "importers/driver/rule.h"

p2b_sizes p2b_size_setting(p2b_call *c, size_t index)
{
    return p2b_read_sizes(c, p2b_in(c, index));
}

p2b_sizes p2b_read_sizes(const p2b_call *c, p2b_value *x)
{
    p2b_sizes sizes = p2b_read_elements(c, x);
    for (int i = 0; i < sizes.count; i++) {
        p2b_add_assertion(c, p2b_sym_at_most(p2b_int(c->ctx, 0), sizes.at[i]), "a size is negative");
        p2b_note_least(c, sizes.at[i], 0);
    }
    return p2b_sizes_part(c->ctx, sizes, 0, sizes.count);
}

p2b_value *p2b_shape_of(const p2b_call *c, const p2b_value *x)
{
    return p2b_tensor_of(c, P2B_INT64, p2b_repeated(c, 1, p2b_rank(x)), x->sizes);
}

/* Each addition copies its operands' terms, so it goes by halves. */
p2b_sym *p2b_total_size(const p2b_call *c, p2b_sizes sizes)
{
    int half = sizes.count / 2;
    if (!half)
        return sizes.count ? sizes.at[0] : p2b_int(c->ctx, 0);
    p2b_sym *first = p2b_total_size(c, (p2b_sizes){sizes.at, half});
    return p2b_sym_add(first, p2b_total_size(c, (p2b_sizes){sizes.at + half, sizes.count - half}));
}

p2b_value *p2b_stack(const p2b_call *c, p2b_value *list, int axis)
{
    p2b_value *rows = p2b_list(c->ctx, NULL, list->count);
    P2B_EACH (p2b_value *, item, p2b_items(&list))
        rows->items[item_index] = ATEN(c, unsqueeze, item, axis);
    return rows->count == 1 ? rows->items[0] : ATEN(c, cat, rows, axis);
}

p2b_value *p2b_copy(const p2b_call *c, p2b_value *x)
{
    return ATEN_NODE(c, p2b_type_of(c->ctx, x), clone, x)->result;
}

p2b_value *p2b_padded(const p2b_call *c, p2b_value *x, int axis, p2b_sym *before, p2b_sym *after)
{
    p2b_sizes pairs = p2b_sizes_join(c->ctx, p2b_repeated(c, 2 * (p2b_rank(x) - 1 - axis), 0),
                                     (p2b_sizes){(p2b_sym *[]){before, after}, 2});
    return p2b_is(before, 0) && p2b_is(after, 0) ? x : ATEN(c, constant_pad_nd, x, pairs);
}

p2b_value *p2b_split_into(const p2b_call *c, p2b_value *x, int axis, p2b_sizes lengths)
{
    p2b_value *parts = p2b_list(c->ctx, NULL, (size_t)lengths.count);
    p2b_sym *start = p2b_int(c->ctx, 0);
    bool is_known = p2b_elements(c, x).at && !p2b_is_real(x->dtype);
    for (int i = 0; i < lengths.count; i++) {
        p2b_sym *end = is_known ? p2b_sym_add(start, lengths.at[i]) : NULL;
        parts->items[i] = is_known ? ATEN(c, slice, x, axis, start, end) /* which keeps its elements known */
                                   : p2b_typed(c->ctx, x->dtype, p2b_sizes_with(c->ctx, x->sizes, axis, lengths.at[i]));
        start = end;
    }
    p2b_require(c, !p2b_is(p2b_sym_equal(p2b_total_size(c, lengths), p2b_size(c, x, axis)), false),
                "the parts do not add up to the axis");
    return is_known || !lengths.count ? parts : ATEN_AS(c, parts, split_with_sizes, x, lengths, axis);
}

p2b_value *p2b_subscripts(const p2b_call *c, const p2b_value *x, p2b_value *indices, int shared)
{
    p2b_require(c, p2b_rank(indices) && p2b_dtypes[indices->dtype].category == P2B_INTEGER,
                "its indices must be integers, with an axis");
    int64_t depth = p2b_static(c, p2b_size(c, indices, -1), "the last size of the indices");
    p2b_require(c, depth > 0 && depth <= p2b_rank(x) - shared, "its indices are longer than the data has axes");
    p2b_value *subscripts = p2b_list(c->ctx, NULL, (size_t)(shared + depth));
    for (int axis = 0; axis < shared + depth; axis++)
        subscripts->items[axis] = axis < shared
                                      ? p2b_along(c, p2b_iota(c, x->sizes.at[axis]), axis, p2b_rank(indices) - 1)
                                      : ATEN(c, select, p2b_cast(c, indices, P2B_INT64), -1, axis - shared);
    return subscripts;
}

p2b_value *p2b_reshaped(const p2b_call *c, p2b_value *x, p2b_sizes sizes)
{
    return p2b_sizes_equal(x->sizes, sizes) ? x : ATEN(c, reshape, x, sizes);
}

p2b_value *p2b_without_axes(const p2b_call *c, p2b_value *x)
{
    return p2b_reshaped(c, x, p2b_sizes_new(c->ctx, 0));
}

p2b_value *p2b_expanded(const p2b_call *c, p2b_value *x, p2b_sizes sizes)
{
    return p2b_sizes_equal(x->sizes, sizes) ? x : ATEN(c, expand, x, sizes);
}

static bool is_never_negative(const p2b_call *c, p2b_value *x)
{
    while (x->producer && x->producer->op->view && !p2b_elements(c, x).at)
        x = x->producer->arguments[0];
    const p2b_node *node = x->producer;
    if (node && node->op->id == ATEN_arange)
        return node->arguments[0]->scalar->min >= 0 && node->arguments[2]->scalar->min >= 0;
    return node && p2b_has_word("argmax argmin nonzero", node->op->name);
}

p2b_value *p2b_wrapped(const p2b_call *c, p2b_value *indices, p2b_sym *size)
{
    p2b_require(c, p2b_dtypes[indices->dtype].category == P2B_INTEGER, "indices must be integers");
    indices = p2b_cast(c, indices, P2B_INT64);
    if (is_never_negative(c, indices))
        return indices;
    return ATEN(c, where, ATEN(c, lt, indices, 0), ATEN(c, add, indices, size), indices);
}

p2b_value *p2b_linear(const p2b_call *c, p2b_value *x, p2b_value *weight, p2b_value *bias)
{
    return p2b_with_sizes(c, ATEN(c, linear, x, weight, bias),
                          p2b_sizes_with(c->ctx, x->sizes, p2b_rank(x) - 1, weight->sizes.at[0]));
}
