/* Sorting and searching. */
#include "exporters/rules/loop.h"
#include "exporters/rules/selection.h"

/* TopK cannot order NaN, which PyTorch takes as the largest number. So NaN ranks as infinity, and in a row that has
 * one, infinity ranks as the largest finite number. Half floats have room for both in float32. */
static p2b_value *keys_of(p2b_call *c, p2b_value *x, int axis)
{
    p2b_value *is_nan = ATEN(c, isnan, x);
    x = p2b_widened(c, x);
    p2b_value *largest = p2b_cast(c, P2B_VALUE(c, p2b_dtypes[x->dtype].largest), x->dtype);
    p2b_value *ceiling = ATEN(c, where, ATEN(c, any, is_nan, axis, true), largest, INFINITY);
    return ATEN(c, where, is_nan, INFINITY, ATEN(c, minimum, x, ceiling));
}

/* TopK is stable, which suits every choice of `stable` and `sorted`. */
static p2b_value *top(p2b_call *c, p2b_sym *count, bool is_descending)
{
    p2b_value *x = p2b_self(c);
    int axis = p2b_any(c, "dim") ? p2b_arg_axis(c, "dim", p2b_rank(x)) : 0;
    p2b_ignore(c, "stable sorted");
    if (!p2b_rank(x) || p2b_is(count, 0) || p2b_is_empty(c, x)) {
        x = p2b_rank(x) ? ATEN(c, slice, x, axis, 0, count) : x;
        return LIST(c, x, ATEN(c, zeros_like, x, P2B_INT64));
    }
    p2b_value *keys = p2b_is_real(x->dtype) ? keys_of(c, x, axis) : x;
    p2b_value *found =
        ONNX(c, TopK, keys, LIST(c, count), KEY(c, axis, axis), KEY(c, largest, is_descending))->items[1];
    found = p2b_shaped(found, p2b_sizes_with(c->ctx, x->sizes, axis, count));
    return LIST(c, ATEN(c, gather, x, axis, found), found);
}

static p2b_value *top_k(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    int axis = p2b_arg_axis(c, "dim", p2b_rank(x));
    p2b_sym *count = p2b_arg_size(c, "k");
    if (p2b_is(count, 0) || !p2b_follows_ties(c, x, axis))
        return top(c, count, p2b_flag(c, "largest"));
    p2b_value *order = p2b_top_k_order(c, p2b_move_axis(c, x, axis, -1), p2b_sym_plus(count, -1),
                                       p2b_flag(c, "largest"), p2b_flag(c, "sorted"));
    p2b_value *found = p2b_move_axis(c, ATEN(c, slice, order, -1, 0, count), -1, axis);
    return LIST(c, ATEN(c, gather, x, axis, found), found);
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

/* One step of a binary search, whose `bounds` are the first place that is still open, and the one after the last. */
static p2b_value *bisect(p2b_call *c, p2b_value *boundaries, p2b_value *const *bounds, bool is_right)
{
    p2b_value *low = bounds[0], *high = bounds[1], *values = p2b_arg(c, "self"), *is_open = ATEN(c, lt, low, high);
    p2b_value *middle = ATEN(c, div_rounded, ATEN(c, add, low, high), 2, "trunc"),
              *places = ATEN(c, where, is_open, middle, 0);
    p2b_value *met =
        p2b_rank(boundaries) > 1 ? ATEN(c, gather, boundaries, -1, places) : p2b_take_along(c, boundaries, 0, places);
    p2b_value *is_ahead = is_right ? ATEN(c, gt, met, values) : ATEN(c, ge, met, values);
    return LIST(c, ATEN(c, where, is_ahead, low, ATEN(c, add, middle, is_open)),
                ATEN(c, where, is_ahead, middle, high));
}

/* Takes PyTorch's steps, which decide the result where a boundary is NaN. Comparing all pairs would not, and would need
 * memory for each. */
static p2b_value *search_sorted(p2b_call *c)
{
    p2b_value *boundaries = p2b_arg(c, "sorted_sequence boundaries"), *order = p2b_optional(c, "sorter");
    p2b_value *values = p2b_arg(c, "self");
    const char *side = p2b_arg_text(c, "side", "left");
    bool is_right = p2b_flag(c, "right") || p2b_same_text(side, "right");
    p2b_dtype dtype = p2b_flag(c, "out_int32") ? P2B_INT32 : P2B_INT64;
    if (p2b_is_empty(c, values) || p2b_is_empty(c, boundaries))
        return ATEN(c, zeros, values->sizes, dtype);
    boundaries = order ? ATEN(c, gather, boundaries, -1, order) : boundaries;
    p2b_sym *length = p2b_size(c, boundaries, -1);
    p2b_sizes sizes =
        p2b_rank(values) ? values->sizes : p2b_repeated(c, 1, 1); /* so that the boundaries keep their dtype */
    p2b_value *initial = LIST(c, ATEN(c, zeros, sizes, P2B_INT64), ATEN(c, full, sizes, length, P2B_INT64));
    p2b_value **bounds = initial->items;
    if (p2b_is_static(length)) {
        for (int64_t open = length->min; open > 0; open /= 2)
            bounds = bisect(c, boundaries, bounds, is_right)->items;
    } else {
        p2b_loop loop = p2b_open_loop(c, P2B_VALUE(c, length), initial);
        p2b_value *next = bisect(c, boundaries, loop.state, is_right);
        bounds = p2b_close_loop(c, &loop, next, ATEN(c, lt, next->items[0], next->items[1]));
    }
    return p2b_cast(c, ATEN(c, view, bounds[0], values->sizes), dtype);
}

static p2b_value *is_in(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *tests = p2b_arg(c, "test_elements test_element");
    x = x->kind == P2B_TENSOR ? ATEN(c, unsqueeze, x, -1) : x;
    p2b_value *matches = ATEN(c, eq, x, tests->kind == P2B_TENSOR ? p2b_flatten(c, tests) : tests);
    p2b_value *is_found = ATEN(c, any, matches, -1);
    p2b_ignore(c, "assume_unique");
    return p2b_flag(c, "invert") ? ATEN(c, logical_not, is_found) : is_found;
}

static p2b_value *sort_first_axis(p2b_call *c)
{
    return top(c, p2b_size(c, p2b_self(c), 0), false)->items[0];
}

const p2b_rule p2b_sorting_rules[] = {
    {ATEN_topk, top_k},
    {ATEN_sort, sort},
    {ATEN_argsort, sorting_order},
    {ATEN_searchsorted, search_sorted},
    {ATEN_bucketize, search_sorted},
    {ATEN_isin, is_in},
    {ATEN_isin_number, is_in},
    {ATEN_number_isin, is_in},
    {ATEN_msort, sort_first_axis},
    {0},
};
