/* Running extremes, integrals and derivatives along an axis. */
#include "exporters/builder/loop.h"

/* A scan in which each round joins every element with the one from twice as far back as before. */
typedef struct {
    p2b_loop loop;
    p2b_value *earlier; /* the positions to join with; negative where there is none */
    p2b_value *is_unfinished, *next_reach;
} doubling;

/* The loop's first state is the reach. */
static doubling open_doubling(p2b_call *c, p2b_sym *length, p2b_value *x, p2b_value *companion)
{
    p2b_value *places = p2b_iota(c, length), *one = p2b_cast(c, P2B_VALUE(c, 1), P2B_INT64);
    doubling d = {p2b_open_loop(c, P2B_VALUE(c, length), companion ? LIST(c, one, x, companion) : LIST(c, one, x))};
    d.earlier = ATEN(c, sub, places, d.loop.state[0]);
    d.next_reach = ATEN(c, mul, d.loop.state[0], 2);
    d.is_unfinished = ATEN(c, lt, d.next_reach, length);
    return d;
}

/* Among equals the later one wins, and a NaN wins over all. */
static p2b_value *running_extreme(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    int axis = p2b_arg_axis(c, "dim", p2b_rank(x));
    if (!p2b_rank(x) || p2b_is_empty(c, x))
        return LIST(c, x, ATEN(c, zeros_like, x, P2B_INT64));
    p2b_sym *length = x->sizes.at[axis];
    doubling d =
        open_doubling(c, length, x, ATEN(c, expand, p2b_along(c, p2b_iota(c, length), axis, p2b_rank(x)), x->sizes));
    p2b_value *own = d.loop.state[1], *found = d.loop.state[2], *earlier = ATEN(c, maximum, d.earlier, 0);
    p2b_value *rival = p2b_take_along(c, own, axis, earlier);
    p2b_value *stays = c->node->op->id == ATEN_cummax ? ATEN(c, ge, own, rival) : ATEN(c, le, own, rival);
    stays = p2b_is_real(x->dtype) ? ATEN(c, logical_or, stays, ATEN(c, isnan, own)) : stays;
    p2b_value *next = LIST(c, d.next_reach, ATEN(c, where, stays, own, rival),
                           ATEN(c, where, stays, found, p2b_take_along(c, found, axis, earlier)));
    p2b_value **last = p2b_close_loop(c, &d.loop, next, d.is_unfinished);
    return LIST(c, last[1], last[2]);
}

static p2b_value *running_log_sum_exp(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    int axis = p2b_arg_axis(c, "dim", p2b_rank(x));
    if (!p2b_rank(x) || p2b_is_empty(c, x))
        return x;
    doubling d = open_doubling(c, x->sizes.at[axis], x, NULL);
    p2b_value *own = d.loop.state[1], *joined = ATEN(c, logaddexp, own, p2b_take_along(c, own, axis, d.earlier));
    p2b_value *next = ATEN(c, where, p2b_along(c, ATEN(c, lt, d.earlier, 0), axis, p2b_rank(x)), own, joined);
    return p2b_close_loop(c, &d.loop, LIST(c, d.next_reach, next), d.is_unfinished)[1];
}

/* The distances between neighbours on `axis`, from one spacing or from coordinates. */
static p2b_value *widths(p2b_call *c, p2b_value *spacing, int axis, int rank)
{
    if (!p2b_rank(spacing))
        return spacing;
    spacing = p2b_rank(spacing) == 1 ? p2b_along(c, spacing, axis, rank) : spacing;
    return ATEN(c, diff, spacing, 1, axis - rank);
}

static p2b_value *trapezoid(p2b_call *c)
{
    p2b_op_id op = c->node->op->id;
    p2b_value *y = p2b_self(c);
    int rank = p2b_rank(y), axis = p2b_arg_axis(c, "dim", rank);
    p2b_value *sides = ATEN(c, add, ATEN(c, slice, y, axis, 0, -1), ATEN(c, slice, y, axis, 1));
    p2b_value *areas = ATEN(c, mul, sides, widths(c, p2b_arg(c, "x dx"), axis, rank));
    bool is_total = op == ATEN_trapezoid || op == ATEN_trapezoid_even;
    return ATEN(c, mul, is_total ? ATEN(c, sum, areas, axis - rank) : ATEN(c, cumsum, areas, axis - rank), 0.5);
}

static p2b_value *part(p2b_call *c, p2b_value *x, int axis, int start, int end)
{
    return p2b_rank(x) ? ATEN(c, slice, x, axis - p2b_rank(p2b_self(c)), start, end ? P2B_VALUE(c, end) : NULL) : x;
}

/* Each derivative is that of the parabola through three neighbours, or at an edge of order 1, of the line through two.
 */
static p2b_value *derivative(p2b_call *c, p2b_value *y, int axis, p2b_value *spacing)
{
    p2b_value *steps = widths(c, p2b_cast(c, spacing, y->dtype), axis, p2b_rank(y));
    p2b_value *slopes = ATEN(c, div, ATEN(c, diff, y, 1, axis), steps), *before = part(c, steps, axis, 0, -1);
    p2b_value *spans = ATEN(c, add, before, part(c, steps, axis, 1, 0));
    p2b_value *bends = ATEN(c, div, ATEN(c, diff, slopes, 1, axis), spans);
    p2b_value *inner = p2b_rank(steps)
                           ? ATEN(c, add, part(c, slopes, axis, 0, -1), ATEN(c, mul, bends, before))
                           : ATEN(c, div, ATEN(c, sub, part(c, y, axis, 2, 0), part(c, y, axis, 0, -2)), spans);
    p2b_value *first = part(c, slopes, axis, 0, 1), *last = part(c, slopes, axis, -1, 0);
    if (p2b_arg_int(c, "edge_order") == 2) {
        first = ATEN(c, sub, first, ATEN(c, mul, part(c, bends, axis, 0, 1), part(c, steps, axis, 0, 1)));
        last = ATEN(c, add, last, ATEN(c, mul, part(c, bends, axis, -1, 0), part(c, steps, axis, -1, 0)));
    }
    return ATEN(c, cat, LIST(c, first, inner, last), axis);
}

static p2b_value *gradient(p2b_call *c)
{
    p2b_value *y = p2b_cast(c, p2b_self(c), p2b_result(c)->dtype), *given = p2b_any(c, "spacing");
    p2b_sizes axes = p2b_any(c, "dim") ? p2b_arg_sizes(c, "dim") : p2b_all_axes(c, p2b_rank(y));
    p2b_value *results = p2b_list(c->ctx, NULL, (size_t)axes.count);
    bool is_listed = p2b_is_kind(given, P2B_LIST);
    p2b_require(c, !is_listed || p2b_arg_list(c, "spacing").count == results->count, "each axis needs a spacing");
    for (int i = 0; i < axes.count; i++)
        results->items[i] = derivative(c, y, p2b_axis(c, p2b_static(c, axes.at[i], "an axis"), p2b_rank(y)),
                                       is_listed ? given->items[i]
                                       : given   ? p2b_arg(c, "spacing")
                                                 : P2B_VALUE(c, 1));
    return results;
}

const p2b_rule p2b_cumulative_rules[] = {
    {ATEN_cummax, running_extreme},
    {ATEN_cummin, running_extreme},
    {ATEN_logcumsumexp, running_log_sum_exp, P2B_WIDENED},
    {ATEN_trapezoid, trapezoid, P2B_WIDENED},
    {ATEN_trapezoid_even, trapezoid, P2B_WIDENED},
    {ATEN_cumulative_trapezoid, trapezoid, P2B_WIDENED},
    {ATEN_cumulative_trapezoid_even, trapezoid, P2B_WIDENED},
    {ATEN_gradient, gradient, P2B_WIDENED},
    {0},
};
