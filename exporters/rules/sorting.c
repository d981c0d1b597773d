/* Sorting and searching. */
#include "exporters/rule.h"

/* TopK is stable, which suits every choice of `stable` and `sorted`. It cannot order NaN, which PyTorch takes as the
 * largest number; so NaN ranks as infinity, and infinity as the largest finite number. */
static p2b_value *top(p2b_call *c, p2b_sym *count, bool is_descending)
{
    p2b_value *x = p2b_self(c), *keys = x;
    int axis = p2b_arg_axis(c, "dim", p2b_rank(x));
    p2b_ignore(c, "stable sorted");
    if (!p2b_rank(x) || p2b_is(count, 0)) {
        x = p2b_rank(x) ? ATEN(c, slice, x, axis, 0, 0) : x;
        return LIST(c, x, ATEN(c, zeros_like, x, P2B_INT64));
    }
    if (p2b_is_real(x->dtype))
        keys = ATEN(c, where, ATEN(c, isnan, x), INFINITY, ATEN(c, minimum, x, p2b_dtypes[x->dtype].largest));
    p2b_value *found =
        ONNX(c, TopK, keys, LIST(c, count), KEY(c, axis, axis), KEY(c, largest, is_descending))->items[1];
    found = p2b_shaped(found, p2b_sizes_with(c->ctx, x->sizes, axis, count));
    return LIST(c, ATEN(c, gather, x, axis, found), found);
}

static p2b_value *top_k(p2b_call *c)
{
    return top(c, p2b_arg_size(c, "k"), p2b_flag(c, "largest"));
}

static p2b_value *sort(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    return top(c, p2b_size(c, x, p2b_arg_axis(c, "dim", p2b_rank(x))), p2b_flag(c, "descending"));
}

static p2b_value *sorting_order(p2b_call *c)
{
    return sort(c)->items[1];
}

/* Counts the boundaries that each value lies beyond. A NaN lies beyond all. */
static p2b_value *search_sorted(p2b_call *c)
{
    p2b_value *boundaries = p2b_arg(c, "sorted_sequence boundaries"), *order = p2b_optional(c, "sorter");
    p2b_value *values = p2b_arg(c, "self");
    bool is_right = p2b_flag(c, "right") | p2b_same_text(p2b_arg_text(c, "side", "left"), "right");
    boundaries = order ? ATEN(c, gather, boundaries, -1, order) : boundaries;
    boundaries = p2b_rank(boundaries) > 1 ? ATEN(c, unsqueeze, boundaries, -2) : boundaries;
    values = p2b_rank(values) ? ATEN(c, unsqueeze, values, -1) : values;
    p2b_value *is_ahead = is_right ? ATEN(c, gt, boundaries, values) : ATEN(c, ge, boundaries, values);
    return ATEN(c, sum, ATEN(c, logical_not, is_ahead), -1, false, p2b_flag(c, "out_int32") ? P2B_INT32 : P2B_INT64);
}

static p2b_value *is_in(p2b_call *c)
{
    p2b_value *matches = ATEN(c, eq, ATEN(c, unsqueeze, p2b_self(c), -1), p2b_flatten(c, p2b_arg(c, "test_elements")));
    p2b_value *is_found = ATEN(c, any, matches, -1);
    p2b_ignore(c, "assume_unique");
    return p2b_flag(c, "invert") ? ATEN(c, logical_not, is_found) : is_found;
}

const p2b_rule p2b_sorting_rules[] = {
    {ATEN_topk, top_k},
    {ATEN_sort, sort},
    {ATEN_argsort, sorting_order},
    {ATEN_searchsorted, search_sorted},
    {ATEN_bucketize, search_sorted},
    {ATEN_isin, is_in},
    {0},
};
