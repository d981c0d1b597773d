#include "exporters/rules/reductions/topk_ties.h"

#include "exporters/rules/linalg/matrix.h"

enum {
    SORTED_DIRECTLY = 3
};

/* All rows are partitioned at once. What is still open in each lies from `first` to `last`, which are columns. */
typedef struct {
    p2b_value *ranks; /* by position: how many elements of the row come strictly before this one */
    p2b_value *places, *order, *first, *last;
    p2b_loop loop;
} selection;

bool p2b_follows_ties(const p2b_call *c, const p2b_value *x, int axis)
{
    p2b_sym *length = p2b_size(c, x, axis);
    return (!p2b_is_real(x->dtype) || p2b_is_half(x->dtype)) && p2b_is_static(length) && length->min > 1 &&
           length->max <= P2B_SHORT_ROW && !p2b_is_empty(c, x);
}

static selection open_selection(p2b_call *c, p2b_value *rows, bool is_descending)
{
    p2b_value *own = ATEN(c, unsqueeze, rows, -1), *other = ATEN(c, unsqueeze, rows, -2);
    p2b_value *low = is_descending ? own : other, *high = is_descending ? other : own;
    p2b_value *precedes =
        ATEN(c, logical_or, ATEN(c, lt, low, high), ATEN(c, lt, ATEN(c, isnan, low), ATEN(c, isnan, high)));
    p2b_sym *length = p2b_size(c, rows, -1);
    selection s = {ATEN(c, sum, precedes, -1), p2b_iota(c, length)};
    p2b_value *zeros = ATEN(c, zeros_like, ATEN(c, slice, s.ranks, -1, 0, 1));
    s.loop = p2b_open_loop(
        c, P2B_VALUE(c, length),
        LIST(c, ATEN(c, expand, s.places, rows->sizes), zeros, ATEN(c, add, zeros, p2b_sym_plus(length, -1))));
    s.order = s.loop.state[0];
    s.first = s.loop.state[1];
    s.last = s.loop.state[2];
    return s;
}

static p2b_value *ranks_in_order(p2b_call *c, const selection *s)
{
    return ATEN(c, gather, s->ranks, -1, s->order);
}

/* A finished row may ask for a place outside it. */
static p2b_value *rank_at(p2b_call *c, const selection *s, p2b_value *place)
{
    return ATEN(c, gather, ranks_in_order(c, s), -1, ATEN(c, remainder, place, s->places->sizes.at[0]));
}

static void swap_if(p2b_call *c, selection *s, p2b_value *condition, p2b_value *a, p2b_value *b)
{
    p2b_value *sources = p2b_swapping(c, s->places, a, b);
    s->order = ATEN(c, gather, s->order, -1, ATEN(c, where, condition, sources, s->places));
}

static p2b_value *is_between(p2b_call *c, const selection *s, p2b_value *first, p2b_value *last)
{
    return ATEN(c, logical_and, ATEN(c, ge, s->places, first), ATEN(c, le, s->places, last));
}

/* Hoare's partition around the element at `first`, with one scan up from `start` and one down from `end`. The n-th stop
 * of one is swapped with the n-th stop of the other until they meet. Gives the two places where they end. */
static p2b_value *partition(p2b_call *c, selection *s, p2b_value *is_open, p2b_value *start, p2b_value *end)
{
    p2b_sym *length = s->places->sizes.at[0];
    p2b_value *ranks = ranks_in_order(c, s), *pivot = rank_at(c, s, s->first);
    p2b_value *stops_up = ATEN(c, logical_and, is_between(c, s, start, s->last), ATEN(c, ge, ranks, pivot));
    p2b_value *stops_down = ATEN(c, logical_and, is_between(c, s, s->first, end), ATEN(c, le, ranks, pivot));
    p2b_value *up = ATEN(c, sort, ATEN(c, where, stops_up, s->places, length), true)->items[0];
    p2b_value *down = ATEN(c, sort, ATEN(c, where, stops_down, s->places, -1), true, -1, true)->items[0];
    p2b_value *swaps = ATEN(c, logical_and, is_open, ATEN(c, lt, up, down));
    /* Pairs that are not swapped write to a spare place at the end. */
    p2b_value *sources = ATEN(c, constant_pad_nd, ATEN(c, expand, s->places, ranks->sizes), LIST(c, 0, 1));
    sources = ATEN(c, scatter, sources, -1, ATEN(c, where, swaps, up, length), down);
    sources = ATEN(c, scatter, sources, -1, ATEN(c, where, swaps, down, length), up);
    s->order = ATEN(c, gather, s->order, -1, ATEN(c, slice, sources, -1, 0, length));
    /* A scan ends at its next stop, or at what the last swap put in its way. */
    p2b_value *up_end = ATEN(c, amin, ATEN(c, where, swaps, down, up), -1, true);
    return LIST(c, up_end, ATEN(c, amax, ATEN(c, where, swaps, up, down), -1, true));
}

/* Sorts the places from `first` to `last` stably. */
static void sort_between(p2b_call *c, selection *s, p2b_value *first, p2b_value *last)
{
    p2b_value *outside = ATEN(c, where, ATEN(c, lt, s->places, first), -1, P2B_SHORT_ROW);
    p2b_value *keys = ATEN(c, where, is_between(c, s, first, last), ranks_in_order(c, s), outside);
    s->order = ATEN(c, gather, s->order, -1, ATEN(c, argsort, keys, true));
}

static p2b_value *median_of_three(p2b_call *c, const selection *s, p2b_value *a, p2b_value *b, p2b_value *last)
{
    p2b_value *a_before_b = ATEN(c, lt, rank_at(c, s, a), rank_at(c, s, b));
    p2b_value *low = ATEN(c, where, a_before_b, a, b), *high = ATEN(c, where, a_before_b, b, a),
              *third = rank_at(c, s, last);
    return ATEN(c, where, ATEN(c, lt, rank_at(c, s, high), third), high,
                ATEN(c, where, ATEN(c, lt, rank_at(c, s, low), third), last, low));
}

/* The steps of nth_element in GCC's C++ library. */
p2b_value *p2b_top_k_order(p2b_call *c, p2b_value *rows, p2b_sym *place, bool is_descending, bool is_sorted)
{
    selection s = open_selection(c, rows, is_descending);
    p2b_value *is_open = ATEN(c, ge, ATEN(c, sub, s.last, s.first), SORTED_DIRECTLY),
              *second = ATEN(c, add, s.first, 1);
    p2b_value *middle = ATEN(c, div_rounded, ATEN(c, add, second, s.last), 2, "trunc");
    swap_if(c, &s, is_open, s.first, median_of_three(c, &s, second, middle, s.last));
    p2b_value *cut = partition(c, &s, is_open, second, s.last)->items[0];
    p2b_value *first = ATEN(c, where, ATEN(c, logical_and, is_open, ATEN(c, le, cut, place)), cut, s.first);
    p2b_value *last =
        ATEN(c, where, ATEN(c, logical_and, is_open, ATEN(c, gt, cut, place)), ATEN(c, sub, cut, 1), s.last);
    p2b_value **state = p2b_close_loop(c, &s.loop, LIST(c, s.order, first, last),
                                       ATEN(c, ge, ATEN(c, sub, last, first), SORTED_DIRECTLY));
    s.order = state[0];
    sort_between(c, &s, state[1], state[2]);
    if (is_sorted)
        sort_between(c, &s, P2B_VALUE(c, 0), P2B_VALUE(c, p2b_sym_plus(place, -1)));
    return s.order;
}

static void order_pair(p2b_call *c, selection *s, p2b_value *condition, p2b_value *a, p2b_value *b)
{
    swap_if(c, s, ATEN(c, logical_and, condition, ATEN(c, gt, rank_at(c, s, a), rank_at(c, s, b))), a, b);
}

/* Sedgewick's quickselect, with the median of three as its pivot. */
p2b_value *p2b_kth_value_order(p2b_call *c, p2b_value *rows, p2b_sym *place)
{
    selection s = open_selection(c, rows, false);
    p2b_value *second = ATEN(c, add, s.first, 1), *is_open = ATEN(c, gt, s.last, second);
    swap_if(c, &s, is_open, ATEN(c, div_rounded, ATEN(c, add, s.first, s.last), 2, "trunc"), second);
    order_pair(c, &s, is_open, second, s.last);
    order_pair(c, &s, ATEN(c, gt, s.last, s.first), s.first, s.last);
    order_pair(c, &s, is_open, second, s.first);
    p2b_value *ends = partition(c, &s, is_open, ATEN(c, add, second, 1), ATEN(c, sub, s.last, 1));
    /* Scans that end on one element each take another step. */
    p2b_value *have_met = ATEN(c, eq, ends->items[0], ends->items[1]), *meeting = ends->items[0];
    p2b_value *up = ATEN(c, where, have_met, ATEN(c, add, meeting, 1), meeting);
    p2b_value *down = ATEN(c, where, have_met, ATEN(c, sub, meeting, 1), ends->items[1]);
    swap_if(c, &s, is_open, s.first, down);
    p2b_value *first = ATEN(c, where, ATEN(c, le, down, place), up, s.first);
    p2b_value *last = ATEN(c, where, ATEN(c, ge, down, place), ATEN(c, sub, down, 1), s.last);
    return p2b_close_loop(
        c, &s.loop, LIST(c, s.order, ATEN(c, where, is_open, first, s.last), ATEN(c, where, is_open, last, s.last)),
        is_open)[0];
}
