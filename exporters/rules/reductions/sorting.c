/* Sorting and searching. */
#include "exporters/builder/loop.h"
#include "exporters/rules/reductions/topk_ties.h"

/* The values and their positions. */
static p2b_value *emit_top_k(p2b_call *c, p2b_value *keys, int axis, p2b_sym *count, bool is_descending)
{
    p2b_sizes sizes = p2b_sizes_with(c->ctx, keys->sizes, axis, count);
    return p2b_emit(c, ONNX_TopK,
                    P2B_VALUES(c, keys, LIST(c, count), KEY(c, axis, axis), KEY(c, largest, is_descending)),
                    LIST(c, p2b_typed(c->ctx, keys->dtype, sizes), p2b_typed(c->ctx, P2B_INT64, sizes)));
}

/* TopK cannot order NaN, which PyTorch ranks above infinity. A wider dtype has room for both. Without one they tie, and
 * a second TopK orders the places that they take. */
static p2b_value *order_with_nan(p2b_call *c, p2b_value *x, int axis, p2b_sym *count, bool is_descending)
{
    p2b_value *is_nan = ATEN(c, isnan, x), *keys = x;
    p2b_dtype wide = p2b_is_half(x->dtype) ? P2B_FLOAT : p2b_widest_real(c);
    bool has_room = p2b_dtypes[wide].size > p2b_dtypes[x->dtype].size;
    if (has_room)
        keys = ATEN(c, minimum, p2b_cast(c, x, wide), p2b_dtypes[wide].largest);
    p2b_value *found = emit_top_k(c, ATEN(c, where, is_nan, INFINITY, keys), axis, count, is_descending)->items[1];
    if (has_room)
        return found;
    p2b_value *levels = ATEN(c, where, is_nan, 2, p2b_cast(c, ATEN(c, eq, x, INFINITY), P2B_INT32));
    p2b_value *highest = emit_top_k(c, levels, axis, count, is_descending);
    return ATEN(c, where, ATEN(c, gt, highest->items[0], 0), highest->items[1], found);
}

/* TopK is stable, which suits every choice of `stable` and `sorted`. */
static p2b_value *top(p2b_call *c, int axis, p2b_sym *count, bool is_descending)
{
    p2b_value *x = p2b_self(c);
    p2b_ignore(c, "stable sorted");
    if (!p2b_rank(x) || p2b_is(count, 0) || p2b_is_empty(c, x)) {
        x = p2b_rank(x) ? ATEN(c, slice, x, axis, 0, count) : x;
        return LIST(c, x, ATEN(c, zeros_like, x, P2B_INT64));
    }
    if (!p2b_is_real(x->dtype) || p2b_trusts_inputs(c))
        return emit_top_k(c, x, axis, count, is_descending);
    p2b_value *found = order_with_nan(c, x, axis, count, is_descending);
    return LIST(c, p2b_shaped(ONNX(c, GatherElements, x, found, KEY(c, axis, axis)), found->sizes), found);
}

static p2b_value *top_k(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    int axis = p2b_arg_axis(c, "dim", p2b_rank(x));
    p2b_sym *count = p2b_arg_size(c, "k");
    p2b_sym *fits = p2b_sym_at_most(count, p2b_size(c, x, axis));
    /* TopK sees to this, unless it has no rows. */
    if (p2b_reduced_count(c, x, p2b_axis_range(0, axis))->min <= 0)
        p2b_demand_sizes(c, fits, "k is at most the size of the axis");
    if (p2b_is(count, 0) || !p2b_follows_ties(c, x, axis))
        return top(c, axis, count, p2b_flag(c, "largest"));
    p2b_value *order = p2b_top_k_order(c, p2b_move_axis(c, x, axis, -1), p2b_sym_plus(count, -1),
                                       p2b_flag(c, "largest"), p2b_flag(c, "sorted"));
    p2b_value *found = p2b_move_axis(c, ATEN(c, slice, order, -1, 0, count), -1, axis);
    return LIST(c, ATEN(c, gather, x, axis, found), found);
}

static p2b_value *sort(p2b_call *c)
{
    p2b_op_id op = c->node->op->id;
    int axis = op == ATEN_msort ? 0 : p2b_arg_axis(c, "dim", p2b_rank(p2b_self(c)));
    p2b_value *both = top(c, axis, p2b_size(c, p2b_self(c), axis), p2b_flag(c, "descending"));
    if (c->node->result && p2b_flag(c, "stable") && p2b_target_lacks(c, "TopK:stable"))
        both->items[1] = p2b_refused_if_read(c, op == ATEN_sort, "the target's TopK is not stable");
    return op == ATEN_sort ? both : both->items[op == ATEN_argsort];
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

const p2b_rule p2b_sorting_rules[] = {
    {ATEN_topk, top_k},
    {ATEN_sort, sort},
    {ATEN_argsort, sort},
    {ATEN_searchsorted, search_sorted},
    {ATEN_bucketize, search_sorted},
    {ATEN_isin, is_in},
    {ATEN_isin_number, is_in},
    {ATEN_number_isin, is_in},
    {ATEN_msort, sort},
    {0},
};
