/* Distinct elements and histograms. */
#include "exporters/builder/loop.h"

/* Stable sorts by each column, from the last to the first, order the rows as words are. */
static p2b_value *order_of_rows(p2b_call *c, p2b_value *rows)
{
    p2b_sym *columns = rows->sizes.at[1];
    if (p2b_is(columns, 1))
        return ATEN(c, argsort, p2b_flatten(c, rows), true);
    p2b_loop loop = p2b_open_loop(c, P2B_VALUE(c, columns), LIST(c, p2b_iota(c, rows->sizes.at[0])));
    p2b_value *keys = ATEN(c, take, p2b_take_along(c, rows, 1, ATEN(c, sub, -1, loop.round)), loop.state[0]);
    return p2b_close_loop(c, &loop, LIST(c, ATEN(c, take, loop.state[0], ATEN(c, argsort, keys, true))), NULL)[0];
}

/* A result that was not asked for is recorded as empty. */
static p2b_value *those_recorded(p2b_call *c, p2b_value *all)
{
    p2b_values types = p2b_items(&c->node->result);
    p2b_require(c, types.count && types.count <= all->count, "the node has the wrong number of results");
    P2B_EACH (p2b_value *, type, types)
        if (p2b_is_kind(type, P2B_TENSOR) && p2b_is_empty(c, type))
            all->items[type_index] = ATEN(c, zeros, type->sizes, type->dtype);
    return p2b_list(c->ctx, all->items, types.count);
}

/* ONNX Runtime's Unique cannot take NaN, and lacks most dtypes. PyTorch's CPU kernel sorts even if not asked to. */
static p2b_value *unique(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *slices = p2b_any(c, "dim") ? ATEN(c, atleast_1d, x) : p2b_flatten(c, x);
    int axis = p2b_any(c, "dim") ? p2b_arg_axis(c, "dim", p2b_rank(x)) : 0;
    p2b_sym *count = slices->sizes.at[axis];
    p2b_ignore(c, "sorted return_inverse return_counts");
    p2b_value *rows = ATEN(c, flatten, ATEN(c, unsqueeze, p2b_move_axis(c, slices, axis, 0), -1), 1),
              *places = p2b_iota(c, count);
    p2b_assume_filled(c, p2b_size(c, rows, 1));
    p2b_value *order =
        c->node->op->id == ATEN_unique_consecutive || p2b_is_empty(c, x) ? places : order_of_rows(c, rows);
    rows = p2b_take_along(c, rows, 0, order);
    p2b_value *differs = ATEN(c, any, ATEN(c, ne, rows, ATEN(c, roll, rows, 1, 0)), 1);
    p2b_value *is_new = ATEN(c, logical_or, differs, ATEN(c, eq, places, 0));
    p2b_value *starts = ATEN(c, select, ATEN(c, nonzero, is_new), 1, 0);
    p2b_value *inverse = ATEN(c, scatter, places, 0, order, ATEN(c, sub, ATEN(c, cumsum, is_new, 0), 1));
    p2b_value *ends = ATEN(c, slice, ATEN(c, constant_pad_nd, starts, LIST(c, 0, 1), count), 0, 1);
    return those_recorded(c, LIST(c, p2b_take_along(c, slices, axis, ATEN(c, take, order, starts)),
                                  p2b_any(c, "dim") ? inverse : ATEN(c, view, inverse, x->sizes),
                                  ATEN(c, sub, ends, starts)));
}

static p2b_value *bincount(p2b_call *c)
{
    p2b_value *x = p2b_cast(c, p2b_self(c), P2B_INT64), *weights = p2b_optional(c, "weights");
    p2b_value *least = P2B_VALUE(c, p2b_sym_plus(p2b_arg_size(c, "minlength"), -1));
    p2b_sym *count =
        p2b_size_from(c, ATEN(c, add, ATEN(c, amax, ATEN(c, constant_pad_nd, x, LIST(c, 0, 1), least)), 1));
    p2b_dtype dtype = !weights ? P2B_INT64 : weights->dtype == P2B_FLOAT ? P2B_FLOAT : P2B_DOUBLE;
    return ATEN(c, scatter_add, ATEN(c, zeros, count, dtype), 0, x, weights ? weights : P2B_VALUE(c, 1));
}

/* The sum of the weights in each of `count` bins. What is not inside goes to a spare one. */
static p2b_value *fill_bins(p2b_call *c, p2b_value *bins, p2b_value *is_inside, p2b_sym *count, p2b_dtype dtype)
{
    p2b_value *weights = p2b_optional(c, "weight"), *empty = ATEN(c, zeros, p2b_sym_plus(count, 1), dtype);
    p2b_value *sums = ATEN(c, scatter_add, empty, 0, ATEN(c, where, is_inside, bins, count),
                           weights ? p2b_flatten(c, weights) : P2B_VALUE(c, 1));
    return ATEN(c, slice, sums, 0, 0, count);
}

typedef struct {
    p2b_value *low, *high;
} range;

/* Without `given` ends, that of the data. One of no width gets `margin` on either side. */
static range range_of(p2b_call *c, p2b_value *x, p2b_value *const *given, double margin)
{
    bool is_known = given || p2b_is_empty(c, x);
    p2b_value *low = is_known ? p2b_cast(c, given ? given[0] : P2B_VALUE(c, 0), x->dtype) : ATEN(c, amin, x);
    p2b_value *high = is_known ? p2b_cast(c, given ? given[1] : P2B_VALUE(c, 1), x->dtype) : ATEN(c, amax, x);
    if (!is_known)
        p2b_demand(c, ATEN(c, isfinite, x), "the elements of a histogram without a range are finite");
    if (!is_known && p2b_sizes_product(c->ctx, x->sizes)->min <= 0) {
        p2b_sym *is_empty = p2b_sym_equal(p2b_sizes_product(c->ctx, x->sizes), p2b_int(c->ctx, 0));
        low = ATEN(c, where, is_empty, 0, low);
        high = ATEN(c, where, is_empty, 1, high);
    }
    p2b_value *widening = ATEN(c, mul, p2b_cast(c, ATEN(c, eq, low, high), x->dtype), margin);
    return (range){ATEN(c, sub, low, widening), ATEN(c, add, high, widening)};
}

static p2b_value *is_within(p2b_call *c, p2b_value *x, range r)
{
    return ATEN(c, logical_and, ATEN(c, ge, x, r.low), ATEN(c, le, x, r.high));
}

static p2b_value *histc(p2b_call *c)
{
    p2b_dtype dtype = p2b_self(c)->dtype;
    p2b_value *x = p2b_rounded_as(c, p2b_flatten(c, p2b_self(c)), dtype),
              *given[] = {p2b_arg(c, "min"), p2b_arg(c, "max")};
    p2b_sym *count = p2b_arg_size(c, "bins");
    range r = range_of(c, x, p2b_arg_real(c, "min") == p2b_arg_real(c, "max") ? NULL : given, 1);
    r = (range){p2b_rounded_as(c, r.low, dtype), p2b_rounded_as(c, r.high, dtype)};
    p2b_value *scaled =
        ATEN(c, mul, p2b_rounded_as(c, ATEN(c, sub, x, r.low), dtype), p2b_rounded_as(c, P2B_VALUE(c, count), dtype));
    p2b_value *place =
        ATEN(c, div, p2b_rounded_as(c, scaled, dtype), p2b_rounded_as(c, ATEN(c, sub, r.high, r.low), dtype));
    p2b_value *bins =
        ATEN(c, clamp, p2b_cast(c, p2b_rounded_as(c, place, dtype), P2B_INT64), 0, p2b_sym_plus(count, -1));
    return fill_bins(c, bins, is_within(c, x, r), count, dtype);
}

static p2b_value *edges_of(p2b_call *c, p2b_value *x, int coordinate, int coordinates)
{
    p2b_value *bins = p2b_any(c, "bins"), *ends = p2b_any(c, "range");
    p2b_require(c, !p2b_is_kind(bins, P2B_LIST) || bins->count == (size_t)coordinates,
                "each coordinate needs its bins");
    p2b_require(c, !ends || p2b_arg_list(c, "range").count == 2 * (size_t)coordinates,
                "each coordinate needs its range");
    bins = p2b_is_kind(bins, P2B_LIST) ? p2b_arg_list(c, "bins").at[coordinate] : p2b_arg(c, "bins");
    if (bins->kind == P2B_TENSOR)
        return bins;
    range r = range_of(c, x, ends ? ends->items + 2 * (size_t)coordinate : NULL, 0.5);
    return ATEN(c, linspace, r.low, r.high, p2b_sym_plus(bins->scalar, 1), x->dtype);
}

/* Gives the counts, and then the edges for each coordinate. The last bin includes its end. */
static p2b_value *histogram(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    x = c->node->op->id == ATEN_histogramdd ? x : ATEN(c, unsqueeze, x, -1);
    int coordinates = p2b_axis(c, p2b_static(c, p2b_size(c, x, -1), "the number of coordinates") - 1, P2B_MAX_RANK) + 1;
    p2b_value *results = p2b_list(c->ctx, NULL, (size_t)coordinates + 1), *bins = P2B_VALUE(c, 0);
    p2b_value *is_inside = P2B_VALUE(c, (bool)true), *volumes = P2B_VALUE(c, 1);
    p2b_sizes counts = p2b_sizes_new(c->ctx, coordinates);
    for (int i = 0; i < coordinates; i++) {
        p2b_value *along = p2b_flatten(c, ATEN(c, select, x, -1, i)), *edges = edges_of(c, along, i, coordinates);
        counts.at[i] = p2b_sym_plus(p2b_size(c, edges, 0), -1);
        p2b_value *bin = ATEN(c, bucketize, along, ATEN(c, slice, edges, 0, 1, -1), false, true);
        bins = ATEN(c, add, bin, ATEN(c, mul, bins, counts.at[i]));
        is_inside = ATEN(c, logical_and, is_inside,
                         is_within(c, along, (range){ATEN(c, select, edges, 0, 0), ATEN(c, select, edges, 0, -1)}));
        volumes = ATEN(c, mul, p2b_along(c, ATEN(c, diff, edges), i, coordinates), volumes);
        results->items[i + 1] = edges;
    }
    p2b_value *sums = ATEN(c, view, fill_bins(c, bins, is_inside, p2b_sizes_product(c->ctx, counts), x->dtype), counts);
    results->items[0] = p2b_flag(c, "density") ? ATEN(c, div, ATEN(c, div, sums, ATEN(c, sum, sums)), volumes) : sums;
    return results;
}

const p2b_rule p2b_counting_rules[] = {
    {ATEN_unique, unique},       {ATEN_unique_consecutive, unique}, {ATEN_bincount, bincount},     {ATEN_histc, histc},
    {ATEN_histogram, histogram}, {ATEN_histogram_even, histogram},  {ATEN_histogramdd, histogram}, {0},
};
