/* Order statistics: medians, quantiles and modes. */
#include "exporters/rules/reductions/topk_ties.h"

/* The input with the reduced axis last, or flattened if there is none. */
static p2b_value *rows_of(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    if (!p2b_any(c, "dim") || !p2b_rank(x))
        return p2b_flatten(c, x);
    return p2b_move_axis(c, x, p2b_arg_axis(c, "dim", p2b_rank(x)), -1);
}

static p2b_sizes reduced_sizes(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    return p2b_reduced_sizes(c, x->sizes, p2b_arg_axes(c, "dim", p2b_rank(x)), p2b_flag(c, "keepdim"));
}

/* The element and the position that stand at `place` in each row's `order`. */
static p2b_value *pick(p2b_call *c, p2b_value *rows, p2b_value *order, p2b_value *place)
{
    p2b_assume_filled(c, p2b_size(c, rows, -1));
    p2b_sizes column = p2b_sizes_with(c->ctx, rows->sizes, p2b_rank(rows) - 1, p2b_int(c->ctx, 1));
    p2b_value *found = ATEN(c, gather, order, -1, ATEN(c, expand, p2b_cast(c, place, P2B_INT64), column));
    return LIST(c, ATEN(c, view, ATEN(c, gather, rows, -1, found), reduced_sizes(c)),
                ATEN(c, view, found, reduced_sizes(c)));
}

static p2b_value *count_numbers(p2b_call *c, p2b_value *rows)
{
    return ATEN(c, sum, ATEN(c, eq, rows, rows), -1, true);
}

/* NaNs sort last, so the count of numbers is also the place of the first NaN. */
static p2b_value *median(p2b_call *c)
{
    p2b_op_id op = c->node->op->id;
    p2b_value *rows = rows_of(c);
    bool gives_position = p2b_has_parameter(c, "dim");
    p2b_value *of_nothing = p2b_cast(c, ATEN(c, scalar_tensor, NAN), rows->dtype);
    if (!gives_position && p2b_is_empty(c, rows))
        return of_nothing;
    p2b_value *count = count_numbers(c, rows), *place = ATEN(c, div_rounded, ATEN(c, sub, count, 1), 2, "trunc");
    if (op == ATEN_median || op == ATEN_median_dim)
        place = ATEN(c, where, ATEN(c, lt, count, p2b_size(c, rows, -1)), count, place);
    p2b_value *sorted = ATEN(c, sort, rows, true);
    if (gives_position)
        return pick(c, rows, sorted->items[1], place);
    p2b_value *values = sorted->items[0];
    if (p2b_size(c, rows, -1)->min <= 0)
        values = ATEN(c, cat, LIST(c, values, p2b_flatten(c, of_nothing)));
    return ATEN(c, view, p2b_take_along(c, values, 0, place), reduced_sizes(c));
}

static p2b_value *kth_value(p2b_call *c)
{
    p2b_value *rows = rows_of(c);
    p2b_sym *place = p2b_sym_plus(p2b_arg_size(c, "k"), -1);
    p2b_demand_sizes(c,
                     p2b_sym_and(p2b_sym_less(p2b_int(c->ctx, -1), place), p2b_sym_less(place, p2b_size(c, rows, -1))),
                     "k is from 1 to the size of the axis");
    p2b_value *order =
        p2b_follows_ties(c, rows, -1) ? p2b_kth_value_order(c, rows, place) : ATEN(c, argsort, rows, true);
    return pick(c, rows, order, P2B_VALUE(c, place));
}

/* The end of the first longest run of equal elements. */
static p2b_value *mode(p2b_call *c)
{
    p2b_value *rows = rows_of(c), *sorted = ATEN(c, sort, rows, true), *values = sorted->items[0];
    p2b_value *places = p2b_iota(c, p2b_size(c, rows, -1));
    p2b_value *starts = ATEN(c, where, ATEN(c, ne, values, ATEN(c, roll, values, 1, -1)), places, 0);
    p2b_value *lengths = ATEN(c, sub, places, ATEN(c, cummax, starts, -1)->items[0]);
    p2b_value *both = pick(c, rows, sorted->items[1], ATEN(c, argmax, lengths, -1, true));
    if (p2b_size(c, rows, -1)->max > P2B_SHORT_ROW)
        both->items[1] =
            p2b_refused_if_read(c, 1, "which position PyTorch names cannot be reproduced in rows longer than 16");
    return both;
}

static p2b_value *quantile(p2b_call *c)
{
    const char *method = p2b_arg_text(c, "interpolation", "linear");
    p2b_require(c, p2b_has_word("linear lower higher midpoint nearest", method), "the interpolation is unknown");
    p2b_value *rows = rows_of(c), *sorted = ATEN(c, sort, rows, true)->items[0];
    p2b_value *shares = p2b_cast(c, p2b_arg(c, "q"), rows->dtype), *count = count_numbers(c, rows);
    p2b_demand(c, ATEN(c, logical_and, ATEN(c, ge, shares, 0), ATEN(c, le, shares, 1)), "q is from 0 to 1");
    p2b_assume_filled(c, p2b_sizes_product(c->ctx, rows->sizes));
    p2b_value *places = ATEN(c, mul, p2b_flatten(c, shares), ATEN(c, maximum, ATEN(c, sub, count, 1), 0));
    if (c->node->op->id == ATEN_quantile)
        places = ATEN(c, where, ATEN(c, lt, count, p2b_size(c, rows, -1)), count, places);
    places = p2b_same_text(method, "higher")    ? ATEN(c, ceil, places)
             : p2b_same_text(method, "nearest") ? ATEN(c, round, places)
                                                : places;
    p2b_value *y = ATEN(c, gather, sorted, -1, p2b_cast(c, places, P2B_INT64));
    if (p2b_has_word("linear midpoint", method))
        y = ATEN(c, lerp, y, ATEN(c, gather, sorted, -1, p2b_cast(c, ATEN(c, ceil, places), P2B_INT64)),
                 p2b_same_text(method, "linear") ? ATEN(c, frac, places) : P2B_VALUE(c, 0.5));
    return ATEN(c, view, p2b_move_axis(c, y, -1, 0), p2b_sizes_join(c->ctx, shares->sizes, reduced_sizes(c)));
}

const p2b_rule p2b_order_statistic_rules[] = {
    {ATEN_median, median},
    {ATEN_median_dim, median},
    {ATEN_nanmedian, median},
    {ATEN_nanmedian_dim, median},
    {ATEN_kthvalue, kth_value},
    {ATEN_mode, mode, .limits = "reading the positions, in rows longer than 16"},
    {ATEN_quantile, quantile},
    {ATEN_nanquantile, quantile},
    {0},
};
