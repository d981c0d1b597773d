/* ONNX's ceil_mode keeps a last window that PyTorch drops, so it is never used: the overhang becomes padding. */
#include "exporters/rules/window.h"

enum {
    MOST_AXES = 3
};

typedef struct {
    int count;
    p2b_sizes kernel, stride, dilation, before;
    p2b_sizes after; /* the padding, plus what the last window hangs over */
    p2b_sizes sizes; /* of the result */
} window;

static p2b_value *with_batch(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    int others = p2b_rank(x) - c->node->op->axes;
    p2b_require(c, others == 1 || others == 2, "the input has the wrong rank");
    return others == 2 ? x : ATEN(c, unsqueeze, x, 0);
}

static p2b_value *like_input(p2b_call *c, p2b_value *y)
{
    return p2b_rank(y) == p2b_rank(p2b_self(c)) ? y : ATEN(c, squeeze, y, 0);
}

static window read_window(p2b_call *c, const p2b_value *x)
{
    p2b_context *ctx = c->ctx;
    int count = c->node->op->axes;
    window w = {count, p2b_arg_window(c, "kernel_size", count, 1), .before = p2b_arg_window(c, "padding", count, 0),
                .after = p2b_sizes_new(ctx, count), .sizes = x->sizes};
    w.stride = p2b_arg_sizes(c, "stride").count ? p2b_arg_window(c, "stride", count, 1) : w.kernel;
    w.dilation = p2b_any(c, "dilation") ? p2b_arg_window(c, "dilation", count, 1)
                                        : p2b_sizes_of(ctx, count, (int64_t[MOST_AXES]){1, 1, 1});
    bool rounds_up = p2b_flag(c, "ceil_mode");
    for (int i = 0; i < count; i++) {
        p2b_sym *reach = p2b_sym_plus(p2b_sym_mul(p2b_sym_plus(w.kernel.at[i], -1), w.dilation.at[i]), 1);
        p2b_sym *end = p2b_sym_add(x->sizes.at[i + 2], w.before.at[i]),
                *room = p2b_sym_sub(p2b_sym_add(end, w.before.at[i]), reach);
        p2b_sym *last = p2b_sym_floordiv(room, w.stride.at[i]);
        if (rounds_up) /* a window must start before the padding at the end */
            last = p2b_sym_min(p2b_sym_ceildiv(room, w.stride.at[i]),
                               p2b_sym_floordiv(p2b_sym_plus(end, -1), w.stride.at[i]));
        p2b_sym *overhang = p2b_sym_max(p2b_sym_sub(p2b_sym_mul(last, w.stride.at[i]), room), p2b_int(ctx, 0));
        w.after.at[i] = rounds_up ? p2b_sym_add(w.before.at[i], overhang) : w.before.at[i];
        w.sizes = p2b_sizes_with(ctx, w.sizes, i + 2, p2b_sym_plus(last, 1));
    }
    return w;
}

/* ONNX Runtime takes only static padding that is smaller than the kernel. */
static bool pads_itself(const window *w)
{
    for (int i = 0; i < w->count; i++)
        if (!p2b_is_static(w->after.at[i]) || w->after.at[i]->min >= w->kernel.at[i]->min)
            return false;
    return true;
}

static p2b_value *padded(p2b_call *c, p2b_value *x, p2b_sizes before, p2b_sizes after, p2b_value *fill)
{
    p2b_sizes pairs = p2b_sizes_new(c->ctx, 2 * after.count);
    for (int i = 0, pair = pairs.count - 2; i < after.count; i++, pair -= 2) {
        pairs.at[pair] = before.count ? before.at[i] : p2b_int(c->ctx, 0);
        pairs.at[pair + 1] = after.at[i];
    }
    return ATEN(c, constant_pad_nd, x, pairs, fill);
}

static p2b_sizes spatial_sizes(p2b_call *c, const p2b_value *x)
{
    return p2b_sizes_part(c->ctx, x->sizes, 2, p2b_rank(x));
}

static p2b_value *positions_in_plane(p2b_call *c, const p2b_value *x)
{
    return ATEN(c, view, p2b_iota(c, p2b_sizes_product(c->ctx, spatial_sizes(c, x))), spatial_sizes(c, x));
}

/* Result 0 has the maxima, and result 1 their positions in the whole of `x`, with its padding if a node adds that. */
static p2b_value *emit_max_pool(p2b_call *c, p2b_value *x, const window *w, size_t result)
{
    p2b_value *lowest = p2b_is_real(x->dtype) ? P2B_VALUE(c, -INFINITY) : P2B_VALUE(c, p2b_lowest_integer(x->dtype));
    p2b_value *pads = pads_itself(w) ? P2B_VALUE(c, p2b_sizes_join(c->ctx, w->before, w->after)) : NULL;
    p2b_value *both =
        ONNX(c, MaxPool, pads ? x : padded(c, x, w->before, w->after, lowest), KEY(c, dilations, w->dilation),
             KEY(c, kernel_shape, w->kernel), KEY(c, pads, pads), KEY(c, strides, w->stride));
    return p2b_shaped(both->items[result], w->sizes);
}

/* ONNX Runtime finds no position in a window that holds only NaN or its dtype's lowest number. */
static p2b_value *pooling_keys(p2b_call *c, p2b_value *x)
{
    const p2b_dtype_facts *facts = &p2b_dtypes[x->dtype];
    if (!p2b_is_real(x->dtype))
        return p2b_cast(c, x, P2B_DOUBLE);
    return ATEN(c, where, ATEN(c, isnan, x), INFINITY,
                ATEN(c, clamp, x, -facts->largest * (1 - facts->epsilon), facts->largest));
}

/* Padding takes the position of its window's first real element, so it cannot change the result. */
static p2b_value *max_pool_by_position(p2b_call *c, p2b_value *x, const window *w)
{
    p2b_value *plane = padded(c, positions_in_plane(c, x), w->before, w->after, P2B_VALUE(c, INT64_MAX));
    p2b_value *positions = p2b_windows(c, plane, w->kernel, w->stride, w->dilation);
    positions = ATEN(c, where, ATEN(c, eq, positions, INT64_MAX), ATEN(c, amin, positions, -1, true), positions);
    p2b_value *both = p2b_window_maxima(c, x, positions), *y = like_input(c, both->items[0]);
    return p2b_is_kind(c->node->result, P2B_LIST) ? LIST(c, y, like_input(c, both->items[1])) : y;
}

static p2b_value *max_pool(p2b_call *c)
{
    p2b_value *x = with_batch(c);
    window w = read_window(c, x);
    if (x->dtype == P2B_INT64) /* no dtype that MaxPool takes holds these */
        return max_pool_by_position(c, x, &w);
    p2b_value *y = like_input(c, emit_max_pool(c, x, &w, 0));
    if (!p2b_is_kind(c->node->result, P2B_LIST))
        return y;
    /* PyTorch counts positions within one plane. */
    p2b_value *plane = positions_in_plane(c, x);
    plane = pads_itself(&w) ? plane : padded(c, plane, w.before, w.after, P2B_VALUE(c, 0));
    p2b_value *found =
        ATEN(c, remainder, emit_max_pool(c, pooling_keys(c, x), &w, 1), p2b_sizes_product(c->ctx, plane->sizes));
    return LIST(c, y, like_input(c, pads_itself(&w) ? found : ATEN(c, take, plane, found)));
}

static p2b_value *average(p2b_call *c, p2b_value *x, const window *w, p2b_value *pads, bool counts_padding)
{
    p2b_value *y = ONNX(c, AveragePool, x, KEY(c, count_include_pad, counts_padding), KEY(c, kernel_shape, w->kernel),
                        KEY(c, pads, pads), KEY(c, strides, w->stride));
    return p2b_shaped(y, p2b_sizes_join(c->ctx, p2b_sizes_part(c->ctx, x->sizes, 0, 2),
                                        p2b_sizes_part(c->ctx, w->sizes, 2, w->sizes.count)));
}

/* A padded plane with 1 for what counts: the input, the padding if asked, and never the overhang. */
static p2b_value *counted_plane(p2b_call *c, p2b_value *x, const window *w, bool counts_padding)
{
    p2b_sizes overhang = p2b_sizes_new(c->ctx, w->count);
    for (int i = 0; i < w->count; i++)
        overhang.at[i] = p2b_sym_sub(w->after.at[i], w->before.at[i]);
    p2b_value *plane = ATEN(c, ones, p2b_reduced_sizes(c, x->sizes, p2b_axis_range(0, 2), true), x->dtype);
    plane = padded(c, plane, w->before, w->before, P2B_VALUE(c, counts_padding));
    return padded(c, plane, (p2b_sizes){0}, overhang, P2B_VALUE(c, 0));
}

static p2b_value *window_sums(p2b_call *c, p2b_value *x, const window *w)
{
    return ATEN(c, sum, p2b_windows(c, x, w->kernel, w->stride, w->dilation), -1, false, x->dtype);
}

static p2b_value *average_pool(p2b_call *c)
{
    p2b_value *x = with_batch(c), *divisor = p2b_optional(c, "divisor_override");
    window w = read_window(c, x);
    bool counts_padding = p2b_flag(c, "count_include_pad");
    if (!p2b_is_real(x->dtype))
        return like_input(c, ATEN(c, div_rounded, window_sums(c, padded(c, x, w.before, w.after, P2B_VALUE(c, 0)), &w),
                                  divisor ? divisor : window_sums(c, counted_plane(c, x, &w, counts_padding), &w),
                                  "trunc"));
    if (!divisor && pads_itself(&w) && (!counts_padding || p2b_sizes_equal(w.before, w.after)))
        return like_input(c,
                          average(c, x, &w, P2B_VALUE(c, p2b_sizes_join(c->ctx, w.before, w.after)), counts_padding));
    p2b_value *y = average(c, padded(c, x, w.before, w.after, P2B_VALUE(c, 0)), &w, NULL, true);
    if (divisor)
        return like_input(c, ATEN(c, div, ATEN(c, mul, y, p2b_sizes_product(c->ctx, w.kernel)), divisor));
    return like_input(c, ATEN(c, div, y, average(c, counted_plane(c, x, &w, counts_padding), &w, NULL, true)));
}

/* The bins of an adaptive pool along one axis, as a matrix of positions. A short bin repeats its last one. */
typedef struct {
    p2b_value *positions, *is_inside, *lengths;
} bins;

static bins bins_of(p2b_call *c, p2b_sym *size, p2b_sym *count)
{
    p2b_sym *longest = p2b_sym_plus(p2b_sym_ceildiv(size, count), !p2b_is(p2b_sym_mod(size, count), 0));
    p2b_value *scaled = ATEN(c, unsqueeze, ATEN(c, mul, p2b_iota(c, count), size), 1);
    p2b_value *first = ATEN(c, div_rounded, scaled, count, "trunc");
    p2b_value *last = ATEN(c, div_rounded, ATEN(c, add, scaled, p2b_sym_plus(size, -1)), count, "trunc");
    p2b_value *positions = ATEN(c, add, first, p2b_iota(c, longest));
    return (bins){ATEN(c, minimum, positions, last), ATEN(c, le, positions, last),
                  ATEN(c, add, ATEN(c, sub, last, first), 1)};
}

static p2b_sizes bin_counts(p2b_call *c)
{
    p2b_sizes counts = p2b_arg_sizes(c, "output_size");
    while (counts.count && counts.count < c->node->op->axes)
        counts = p2b_sizes_insert(c->ctx, counts, 0, counts.at[0]);
    p2b_require(c, counts.count == c->node->op->axes, "each axis needs an output size");
    return counts;
}

/* Gives false unless all bins are alike, so that they are a pool's windows. */
static bool as_window(p2b_call *c, const p2b_value *x, p2b_sizes counts, window *w)
{
    *w = (window){counts.count, p2b_sizes_new(c->ctx, counts.count),
                  .sizes = p2b_sizes_join(c->ctx, p2b_sizes_part(c->ctx, x->sizes, 0, 2), counts)};
    w->stride = w->kernel;
    for (int i = 0; i < counts.count; i++) {
        w->kernel.at[i] = p2b_sym_floordiv(x->sizes.at[i + 2], counts.at[i]);
        if (!p2b_is_static(w->kernel.at[i]) || !p2b_is(p2b_sym_mod(x->sizes.at[i + 2], counts.at[i]), 0))
            return false;
    }
    return true;
}

static p2b_value *adaptive_average_pool(p2b_call *c)
{
    p2b_value *x = with_batch(c);
    p2b_sizes counts = bin_counts(c);
    window w;
    if (p2b_is(p2b_sizes_product(c->ctx, counts), 0))
        return ATEN(c, new_zeros, x, p2b_result(c)->sizes);
    bool is_regular = as_window(c, x, counts, &w);
    if (p2b_is(p2b_sizes_product(c->ctx, counts), 1))
        return like_input(c, p2b_shaped(ONNX(c, GlobalAveragePool, x), w.sizes));
    if (is_regular)
        return like_input(c, p2b_sizes_equal(x->sizes, w.sizes) ? x : average(c, x, &w, NULL, true));
    for (int i = 0; i < counts.count; i++) {
        p2b_value *rows = p2b_move_axis(c, x, i + 2, -1);
        bins b = bins_of(c, p2b_size(c, rows, -1), counts.at[i]);
        p2b_value *taken = ATEN(c, where, b.is_inside, p2b_take_along(c, rows, p2b_rank(rows) - 1, b.positions), 0);
        x = p2b_move_axis(c, ATEN(c, div, ATEN(c, sum, taken, -1), p2b_flatten(c, b.lengths)), -1, i + 2);
    }
    return like_input(c, x);
}

/* From the last axis back, so that among equals the first in row-major order wins. */
static p2b_value *adaptive_max_pool(p2b_call *c)
{
    p2b_value *x = with_batch(c), *found = ATEN(c, expand, positions_in_plane(c, x), x->sizes);
    p2b_sizes counts = bin_counts(c);
    for (int axis = p2b_rank(x) - 1; axis >= 2; axis--) {
        p2b_value *positions = bins_of(c, x->sizes.at[axis], counts.at[axis - 2]).positions,
                  *taken = p2b_take_along(c, x, axis, positions);
        p2b_value *best = ATEN(c, unsqueeze, ATEN(c, argmax, taken, axis + 1), axis + 1);
        x = ATEN(c, amax, taken, axis + 1);
        found = ATEN(c, squeeze, ATEN(c, gather, p2b_take_along(c, found, axis, positions), axis + 1, best), axis + 1);
    }
    return LIST(c, like_input(c, x), like_input(c, found));
}

const p2b_rule p2b_pooling_rules[] = {
    {ATEN_max_pool1d, max_pool},
    {ATEN_max_pool2d, max_pool},
    {ATEN_max_pool3d, max_pool},
    {ATEN_max_pool1d_with_indices, max_pool},
    {ATEN_max_pool2d_with_indices, max_pool},
    {ATEN_max_pool3d_with_indices, max_pool},
    {ATEN_avg_pool1d, average_pool},
    {ATEN_avg_pool2d, average_pool},
    {ATEN_avg_pool3d, average_pool},
    {ATEN_adaptive_avg_pool1d, adaptive_average_pool},
    {ATEN_adaptive_avg_pool2d, adaptive_average_pool},
    {ATEN_adaptive_avg_pool3d, adaptive_average_pool},
    {ATEN_adaptive_max_pool1d, adaptive_max_pool},
    {ATEN_adaptive_max_pool2d, adaptive_max_pool},
    {ATEN_adaptive_max_pool3d, adaptive_max_pool},
    {0},
};
