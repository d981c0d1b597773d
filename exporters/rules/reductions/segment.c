/* Reductions over consecutive runs of elements. */
#include "exporters/builder/rule.h"

/* For each of `count` places along the last axis, how many of the `starts` it has reached. */
static p2b_value *starts_reached(p2b_call *c, p2b_value *starts, p2b_sym *count)
{
    p2b_sizes sizes = p2b_sizes_with(c->ctx, starts->sizes, p2b_axis(c, -1, p2b_rank(starts)), p2b_sym_plus(count, 1));
    p2b_value *marks = ATEN(c, scatter_add, ATEN(c, zeros, sizes, P2B_INT64), -1, starts, 1);
    return ATEN(c, slice, ATEN(c, cumsum, marks, -1), -1, 0, count);
}

/* Reduces the slices of `x` into `count` segments that start as `initial`. `segments` covers the axes up to the reduced
 * one, and counts from 1: what has 0 or a number past the last is left out. */
static p2b_value *reduce_into(p2b_call *c, p2b_value *x, p2b_value *segments, p2b_sym *count, const char *reduction,
                              p2b_value *initial)
{
    int axis = p2b_rank(segments) - 1;
    p2b_require(c, axis < p2b_rank(x), "the segments have too many axes");
    while (p2b_rank(segments) < p2b_rank(x))
        segments = ATEN(c, unsqueeze, segments, -1);
    p2b_value *slots = ATEN(c, full, p2b_sizes_with(c->ctx, x->sizes, axis, p2b_sym_plus(count, 2)), initial, x->dtype);
    slots = ATEN(c, scatter_reduce, slots, axis, ATEN(c, expand, segments, x->sizes), x, reduction);
    return ATEN(c, slice, slots, axis, 1, p2b_sym_plus(count, 1));
}

static p2b_value *segment_reduce(p2b_call *c)
{
    static const struct {
        const char *names, *reduction;
        double neutral;
    } WAYS[] = {
        {"max amax", "amax", -INFINITY}, {"min amin", "amin", INFINITY}, {"prod", "prod", 1}, {"sum mean", "sum", 0}};
    const char *name = p2b_arg_text(c, "reduce", "");
    size_t way = 0;
    while (way < P2B_COUNT(WAYS) - 1 && !p2b_has_word(WAYS[way].names, name))
        way++;
    p2b_require(c, p2b_has_word(WAYS[way].names, name), "the reduction is unknown");
    p2b_value *x = p2b_self(c), *offsets = p2b_optional(c, "offsets"), *initial = p2b_optional(c, "initial");
    offsets = offsets ? offsets : ATEN(c, constant_pad_nd, ATEN(c, cumsum, p2b_arg(c, "lengths"), -1), LIST(c, 1, 0));
    p2b_sym *length = p2b_size(c, x, p2b_arg_axis(c, "axis", p2b_rank(x)));
    if (!p2b_flag(c, "unsafe") && !p2b_any(c, "offsets")) {
        p2b_demand(c, ATEN(c, ge, p2b_arg(c, "lengths"), 0), "no length of a segment is negative");
        p2b_demand(c, ATEN(c, eq, ATEN(c, select, offsets, -1, -1), length), "the segments cover their axis");
    }
    p2b_value *segments = starts_reached(c, offsets, length);
    p2b_sym *count = p2b_sym_plus(p2b_size(c, offsets, -1), -1);
    p2b_value *y =
        reduce_into(c, x, segments, count, WAYS[way].reduction, initial ? initial : P2B_VALUE(c, WAYS[way].neutral));
    if (!p2b_same_text(name, "mean"))
        return y;
    p2b_value *lengths = reduce_into(c, ATEN(c, ones_like, x), segments, count, "sum", P2B_VALUE(c, 0));
    return ATEN(c, div, y, initial ? ATEN(c, maximum, lengths, 1) : lengths);
}

/* PyTorch starts from a bag's first row and takes what is greater, so only a NaN in that row stays. */
static p2b_value *bag_maxima(p2b_call *c, p2b_value *rows, p2b_value *bags, p2b_sym *count)
{
    p2b_sym *length = p2b_size(c, rows, 0);
    if (!p2b_trusts_inputs(c)) {
        p2b_value *places = p2b_iota(c, length);
        p2b_value *firsts = ATEN(c, scatter_reduce, ATEN(c, full, LIST(c, p2b_sym_plus(count, 2)), length, P2B_INT64),
                                 0, bags, places, "amin");
        p2b_value *is_later = p2b_along(c, ATEN(c, gt, places, p2b_take_along(c, firsts, 0, bags)), 0, 2);
        rows = ATEN(c, where, ATEN(c, logical_and, is_later, ATEN(c, isnan, rows)), -INFINITY, rows);
    }
    return reduce_into(c, rows, bags, count, "amax", P2B_VALUE(c, -INFINITY));
}

static p2b_value *embedding_bag(p2b_call *c)
{
    enum {
        SUM,
        MEAN,
        MAX,
        RESULTS = 4
    };
    p2b_value *indices = p2b_flatten(c, p2b_arg(c, "indices")), *offsets = p2b_flatten(c, p2b_arg(c, "offsets"));
    p2b_value *rows = ATEN(c, index_select, p2b_self(c), 0, indices), *shares = p2b_optional(c, "per_sample_weights");
    p2b_value *padding = p2b_optional(c, "padding_idx"), *bags = starts_reached(c, offsets, indices->sizes.at[0]);
    p2b_sym *count = p2b_sym_plus(offsets->sizes.at[0], -p2b_flag(c, "include_last_offset"));
    int64_t mode = p2b_arg_int(c, "mode");
    p2b_demand(c, ATEN(c, eq, ATEN(c, slice, offsets, 0, 0, 1), 0), "the first offset of embedding_bag is 0");
    p2b_ignore(c, "scale_grad_by_freq sparse");           /* they shape only the gradient */
    if (padding && c->node->op->id == ATEN_embedding_bag) /* in the inner operator, -1 means none */
        padding = P2B_VALUE(c, p2b_from_front(p2b_arg_size(c, "padding_idx"), p2b_size(c, p2b_self(c), 0)));
    bags = padding ? ATEN(c, where, ATEN(c, eq, indices, padding), 0, bags) : bags;
    rows = shares ? ATEN(c, mul, rows, p2b_along(c, shares, 0, 2)) : rows;
    p2b_value *y =
        mode == MAX ? bag_maxima(c, rows, bags, count) : reduce_into(c, rows, bags, count, "sum", P2B_VALUE(c, 0));
    p2b_value *lengths =
        p2b_along(c, reduce_into(c, ATEN(c, ones_like, bags), bags, count, "sum", P2B_VALUE(c, 0)), 0, 2);
    p2b_value *results = p2b_list(c->ctx, NULL, RESULTS);
    results->items[0] = mode == SUM    ? y
                        : mode == MEAN ? ATEN(c, div, y, ATEN(c, maximum, lengths, 1))
                                       : ATEN(c, where, ATEN(c, eq, lengths, 0), 0, y);
    for (size_t i = 1; i < RESULTS; i++)
        results->items[i] =
            p2b_refused_if_read(c, i, "the results that it keeps for the gradient differ between devices");
    return results;
}

const p2b_rule p2b_segment_rules[] = {
    {ATEN_segment_reduce, segment_reduce, P2B_WIDENED},
    {ATEN_embedding_bag, embedding_bag, P2B_WIDENED, "reading any result but the first"},
    {ATEN_embedding_bag_unpadded, embedding_bag, P2B_WIDENED, "reading any result but the first"},
    {ATEN__embedding_bag, embedding_bag, P2B_WIDENED, "reading any result but the first"},
    {0},
};
