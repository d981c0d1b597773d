/* Operators that pick elements. */
#include "importers/driver/rule.h"

/* Static indices are a setting, and need no wrapping at run time if none is negative. */
static p2b_value *checked_indices(p2b_call *c, p2b_value *indices, p2b_sym *size)
{
    p2b_sizes known = p2b_elements(c, indices);
    bool is_plain = known.at && p2b_dtypes[indices->dtype].category == P2B_INTEGER;
    for (int i = 0; is_plain && i < known.count; i++)
        is_plain = known.at[i] && known.at[i]->min >= 0;
    return is_plain ? p2b_cast(c, indices, P2B_INT64) : p2b_wrapped(c, indices, size);
}

static p2b_value *gather(p2b_call *c)
{
    p2b_context *ctx = c->ctx;
    p2b_value *x = p2b_in(c, 0), *indices = p2b_in(c, 1);
    p2b_require(c, p2b_rank(x), "its data must have an axis");
    int axis = p2b_axis_or(c, "axis", 0, p2b_rank(x));
    p2b_sym *size = x->sizes.at[axis], *only = p2b_static_element(c, indices);
    p2b_sizes sizes = p2b_sizes_splice(ctx, x->sizes, axis, 1, indices->sizes);
    if (only && only->dtype == P2B_INT64) {
        p2b_require(c, only->min < size->max && only->min >= -size->max, "an index is out of range");
        p2b_guide_examples(c, p2b_sym_less(only, size));
        return p2b_reshaped(c, ATEN(c, select, x, axis, only), sizes);
    }
    indices = checked_indices(c, indices, size);
    if (axis == 0 && p2b_rank(x) == 2 && x->tensor && p2b_is_real(x->dtype))
        return p2b_with_sizes(c, ATEN(c, embedding, x, indices), sizes);
    p2b_sym *count = p2b_sizes_product(ctx, indices->sizes);
    return p2b_reshaped(c, ATEN(c, index_select, x, axis, p2b_reshaped(c, indices, (p2b_sizes){&count, 1})), sizes);
}

static p2b_value *gather_elements(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    int axis = p2b_axis_or(c, "axis", 0, p2b_rank(x));
    return ATEN(c, gather, x, axis, checked_indices(c, p2b_in(c, 1), p2b_size(c, x, axis)));
}

static p2b_value *gather_nd(p2b_call *c)
{
    p2b_context *ctx = c->ctx;
    p2b_value *x = p2b_in(c, 0), *indices = p2b_in(c, 1);
    int64_t shared = p2b_int_or(c, "batch_dims", 0);
    p2b_require(c, shared >= 0 && shared < p2b_rank(indices), "batch_dims must be below the rank of the indices");
    p2b_value *subscripts = p2b_subscripts(c, x, indices, (int)shared);
    p2b_sizes sizes = p2b_sizes_join(ctx, p2b_sizes_part(ctx, indices->sizes, 0, p2b_rank(indices) - 1),
                                     p2b_sizes_part(ctx, x->sizes, (int)subscripts->count, p2b_rank(x)));
    return p2b_with_sizes(c, ATEN(c, index, x, subscripts), sizes);
}

static p2b_value *nonzero(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    return ATEN(c, permute, ATEN(c, nonzero, p2b_rank(x) ? x : ATEN(c, unsqueeze, x, 0)), LIST(c, 1, 0));
}

static p2b_value *compress(p2b_call *c)
{
    p2b_value *x = p2b_any_attribute(c, "axis") ? p2b_in(c, 0) : ATEN(c, flatten, p2b_in(c, 0));
    p2b_value *positions = ATEN(c, select, ATEN(c, nonzero, p2b_in(c, 1)), 1, 0);
    return ATEN(c, index_select, x, p2b_axis_or(c, "axis", 0, p2b_rank(x)), positions);
}

static p2b_value *one_hot(p2b_call *c)
{
    p2b_value *indices = p2b_cast(c, p2b_in(c, 0), P2B_INT64), *values = p2b_in(c, 2);
    int rank = p2b_rank(indices) + 1, axis = p2b_axis_or(c, "axis", -1, rank);
    p2b_sym *depth = p2b_single_setting(c, 1, NULL, NULL);
    p2b_value *is_hot = ATEN(c, eq, ATEN(c, unsqueeze, p2b_wrapped(c, indices, depth), axis),
                             p2b_along(c, p2b_iota(c, depth), axis, rank));
    p2b_value *off = p2b_as_number(c, ATEN(c, select, values, 0, 0)),
              *on = p2b_as_number(c, ATEN(c, select, values, 0, 1));
    return ATEN(c, where, is_hot, p2b_cast(c, on, values->dtype), p2b_cast(c, off, values->dtype));
}

static p2b_value *reverse_sequence(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    int rank = p2b_rank(x), time = p2b_axis_or(c, "time_axis", 0, rank);
    p2b_value *lengths = p2b_along(c, p2b_in(c, 1), p2b_axis_or(c, "batch_axis", 1, rank), rank);
    p2b_value *steps = p2b_along(c, p2b_iota(c, p2b_size(c, x, time)), time, rank);
    p2b_value *positions =
        ATEN(c, where, ATEN(c, lt, steps, lengths), ATEN(c, sub, ATEN(c, sub, lengths, 1), steps), steps);
    return ATEN(c, gather, x, time, ATEN(c, expand, positions, x->sizes));
}

/* Among equal elements ONNX takes the earlier, which only a stable sort promises. */
static p2b_value *top_k(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    int axis = p2b_axis_or(c, "axis", -1, p2b_rank(x));
    p2b_sym *count = p2b_single_setting(c, 1, "k", NULL);
    p2b_skip(c, "sorted");
    p2b_add_assertion(
        c, p2b_sym_and(p2b_sym_at_most(p2b_int(c->ctx, 0), count), p2b_sym_at_most(count, p2b_size(c, x, axis))),
        "k must be from 0 to the size of the axis");
    p2b_value *sorted = p2b_with_type(c, ATEN(c, sort, x, true, axis, p2b_int_or(c, "largest", 1)),
                                      LIST(c, x, p2b_typed(c->ctx, P2B_INT64, x->sizes)));
    if (count == p2b_size(c, x, axis))
        return sorted;
    p2b_sizes sizes = p2b_sizes_with(c->ctx, x->sizes, axis, count);
    return LIST(c, p2b_with_sizes(c, ATEN(c, narrow, sorted->items[0], axis, 0, count), sizes),
                p2b_with_sizes(c, ATEN(c, narrow, sorted->items[1], axis, 0, count), sizes));
}

const p2b_import_rule p2b_indexing_imports[] = {
    {"Compress", compress},
    {"Gather", gather},
    {"GatherElements", gather_elements},
    {"GatherND", gather_nd},
    {"NonZero", nonzero},
    {"OneHot", one_hot},
    {"ReverseSequence", reverse_sequence},
    {"TopK", top_k},
    {0},
};
