/* Pools' windows, and averages over them. ONNX's ceil_mode keeps a last window that PyTorch drops, so it is never
 * used: the overhang becomes padding. */
#include "exporters/rules/nn/pooling.h"

enum {
    MOST_AXES = 3
};

p2b_value *p2b_batched_self(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    int others = p2b_rank(x) - c->node->op->axes;
    p2b_require(c, others == 1 || others == 2, "the input has the wrong rank");
    return others == 2 ? x : ATEN(c, unsqueeze, x, 0);
}

p2b_value *p2b_batched_like_self(p2b_call *c, p2b_value *y)
{
    return p2b_rank(y) == p2b_rank(p2b_self(c)) ? y : ATEN(c, squeeze, y, 0);
}

p2b_pool p2b_read_pool(p2b_call *c, const p2b_value *x)
{
    p2b_context *ctx = c->ctx;
    int count = c->node->op->axes;
    p2b_pool w = {count, p2b_arg_window(c, "kernel_size", count, 1), .before = p2b_arg_window(c, "padding", count, 0),
                  .after = p2b_sizes_new(ctx, count), .sizes = x->sizes};
    w.stride = p2b_arg_sizes(c, "stride").count ? p2b_arg_window(c, "stride", count, 1) : w.kernel;
    w.dilation = p2b_any(c, "dilation") ? p2b_arg_window(c, "dilation", count, 1) : p2b_repeated(c, count, 1);
    bool rounds_up = p2b_flag(c, "ceil_mode");
    p2b_demand_filled_from(c, x, 1);
    for (int i = 0; i < count; i++) {
        p2b_sym *reach = p2b_sym_plus(p2b_sym_mul(p2b_sym_plus(w.kernel.at[i], -1), w.dilation.at[i]), 1);
        p2b_sym *end = p2b_sym_add(x->sizes.at[i + 2], w.before.at[i]),
                *room = p2b_sym_sub(p2b_sym_add(end, w.before.at[i]), reach);
        p2b_sym *last = p2b_sym_floordiv(room, w.stride.at[i]);
        p2b_sym *least = p2b_sym_sub(reach, p2b_sym_times(w.before.at[i], 2));
        least = rounds_up ? p2b_sym_sub(least, p2b_sym_plus(w.stride.at[i], -1)) : least;
        p2b_demand_extent(c, x->sizes.at[i + 2], least, "the window fits the input");
        if (rounds_up) /* a window must start before the padding at the end */
            last = p2b_sym_min(p2b_sym_ceildiv(room, w.stride.at[i]),
                               p2b_sym_floordiv(p2b_sym_plus(end, -1), w.stride.at[i]));
        p2b_sym *overhang = p2b_sym_max(p2b_sym_sub(p2b_sym_mul(last, w.stride.at[i]), room), p2b_int(ctx, 0));
        w.after.at[i] = rounds_up ? p2b_sym_add(w.before.at[i], overhang) : w.before.at[i];
        w.sizes = p2b_sizes_with(ctx, w.sizes, i + 2, p2b_sym_plus(last, 1));
    }
    return w;
}

/* It takes only static padding that is smaller than the kernel. */
p2b_value *p2b_pool_pads(const p2b_call *c, const p2b_pool *w)
{
    for (int i = 0; i < w->count; i++)
        if (!p2b_is_static(w->after.at[i]) || w->after.at[i]->min >= w->kernel.at[i]->min)
            return NULL;
    return P2B_VALUE(c, p2b_sizes_join(c->ctx, w->before, w->after));
}

p2b_value *p2b_padded_planes(const p2b_call *c, p2b_value *x, p2b_sizes before, p2b_sizes after, p2b_value *fill)
{
    p2b_sizes pairs = p2b_sizes_new(c->ctx, 2 * after.count);
    for (int i = 0, pair = pairs.count - 2; i < after.count; i++, pair -= 2) {
        pairs.at[pair] = before.count ? before.at[i] : p2b_int(c->ctx, 0);
        pairs.at[pair + 1] = after.at[i];
    }
    return ATEN(c, constant_pad_nd, x, pairs, fill);
}

static p2b_value *average(const p2b_call *c, p2b_value *x, const p2b_pool *w, p2b_value *pads, bool counts_padding)
{
    p2b_value *y = ONNX(c, AveragePool, x, KEY(c, count_include_pad, counts_padding), KEY(c, kernel_shape, w->kernel),
                        KEY(c, pads, pads), KEY(c, strides, w->stride));
    return p2b_shaped(y, p2b_sizes_join(c->ctx, p2b_sizes_part(c->ctx, x->sizes, 0, 2),
                                        p2b_sizes_part(c->ctx, w->sizes, 2, w->sizes.count)));
}

p2b_value *p2b_padded_averages(const p2b_call *c, p2b_value *x, const p2b_pool *w)
{
    p2b_value *pads = p2b_pool_pads(c, w);
    return average(c, pads ? x : p2b_padded_planes(c, x, w->before, w->after, P2B_VALUE(c, 0)), w, pads, true);
}

/* A padded plane with 1 for what counts: the input, the padding if asked, and never the overhang. */
static p2b_value *counted_plane(p2b_call *c, p2b_value *x, const p2b_pool *w, bool counts_padding)
{
    p2b_sizes overhang = p2b_sizes_new(c->ctx, w->count);
    for (int i = 0; i < w->count; i++)
        overhang.at[i] = p2b_sym_sub(w->after.at[i], w->before.at[i]);
    p2b_value *plane = ATEN(c, ones, p2b_reduced_sizes(c, x->sizes, p2b_axis_range(0, 2), true), x->dtype);
    plane = p2b_padded_planes(c, plane, w->before, w->before, P2B_VALUE(c, counts_padding));
    return p2b_padded_planes(c, plane, (p2b_sizes){0}, overhang, P2B_VALUE(c, 0));
}

static p2b_value *window_sums(p2b_call *c, p2b_value *x, const p2b_pool *w)
{
    return ATEN(c, sum, p2b_windows(c, x, w->kernel, w->stride, w->dilation), -1, false, x->dtype);
}

/* For the dtypes that AveragePool has no kernel for. */
static p2b_value *average_by_sums(p2b_call *c, p2b_value *x, const p2b_pool *w, p2b_value *divisor, bool counts_padding)
{
    p2b_value *sums = window_sums(c, p2b_padded_planes(c, x, w->before, w->after, P2B_VALUE(c, 0)), w);
    divisor = divisor ? divisor : window_sums(c, counted_plane(c, x, w, counts_padding), w);
    return p2b_is_real(x->dtype) ? ATEN(c, div, sums, divisor) : ATEN(c, div_rounded, sums, divisor, "trunc");
}

static p2b_value *average_by_operator(p2b_call *c, p2b_value *x, const p2b_pool *w, p2b_value *divisor,
                                      bool counts_padding)
{
    p2b_value *pads = p2b_pool_pads(c, w);
    if (!divisor && pads && (!counts_padding || p2b_sizes_equal(w->before, w->after)))
        return average(c, x, w, pads, counts_padding);
    p2b_value *y = p2b_padded_averages(c, x, w);
    if (divisor)
        return ATEN(c, div, ATEN(c, mul, y, p2b_sizes_product(c->ctx, w->kernel)), divisor);
    return ATEN(c, div, y, average(c, counted_plane(c, x, w, counts_padding), w, NULL, true));
}

static p2b_value *average_pool(p2b_call *c)
{
    p2b_value *x = p2b_batched_self(c);
    p2b_pool w = p2b_read_pool(c, x);
    for (int i = 0; w.count == MOST_AXES && i < w.count; i++) /* for volumes, padding does not count */
        p2b_demand_extent(c, x->sizes.at[i + 2], w.kernel.at[i], "the window fits the input");
    bool has_kernel = p2b_has_kernel(c, ONNX_AveragePool, x->dtype);
    return p2b_batched_like_self(
        c, (has_kernel ? average_by_operator : average_by_sums)(c, x, &w, p2b_optional(c, "divisor_override"),
                                                                p2b_flag(c, "count_include_pad")));
}

p2b_bins p2b_bins_of(const p2b_call *c, p2b_sym *size, p2b_sym *count)
{
    p2b_sym *longest = p2b_sym_plus(p2b_sym_ceildiv(size, count), !p2b_is(p2b_sym_mod(size, count), 0));
    p2b_value *scaled = ATEN(c, unsqueeze, ATEN(c, mul, p2b_iota(c, count), size), 1);
    p2b_value *first = ATEN(c, div_rounded, scaled, count, "trunc");
    p2b_value *last = ATEN(c, div_rounded, ATEN(c, add, scaled, p2b_sym_plus(size, -1)), count, "trunc");
    p2b_value *positions = ATEN(c, add, first, p2b_iota(c, longest));
    return (p2b_bins){ATEN(c, minimum, positions, last), ATEN(c, le, positions, last),
                      ATEN(c, add, ATEN(c, sub, last, first), 1)};
}

p2b_sizes p2b_bin_counts(p2b_call *c)
{
    p2b_sizes counts = p2b_arg_sizes(c, "output_size");
    while (counts.count && counts.count < c->node->op->axes)
        counts = p2b_sizes_insert(c->ctx, counts, 0, counts.at[0]);
    p2b_require(c, counts.count == c->node->op->axes, "each axis needs an output size");
    return counts;
}

/* Gives false unless all bins are alike, so that they are a pool's windows. */
static bool as_window(p2b_call *c, const p2b_value *x, p2b_sizes counts, p2b_pool *w)
{
    *w = (p2b_pool){counts.count, p2b_sizes_new(c->ctx, counts.count),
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
    p2b_value *x = p2b_batched_self(c);
    p2b_sizes counts = p2b_bin_counts(c);
    p2b_pool w;
    if (p2b_is(p2b_sizes_product(c->ctx, counts), 0))
        return ATEN(c, new_zeros, x, p2b_result(c)->sizes);
    bool is_regular = as_window(c, x, counts, &w);
    if (p2b_is(p2b_sizes_product(c->ctx, counts), 1))
        return p2b_batched_like_self(c, p2b_shaped(ONNX(c, GlobalAveragePool, x), w.sizes));
    p2b_demand_filled_from(c, x, 2);
    if (is_regular && p2b_has_kernel(c, ONNX_AveragePool, x->dtype) && x->sizes.at[1]->min > 0)
        return p2b_batched_like_self(c, p2b_sizes_equal(x->sizes, w.sizes) ? x : average(c, x, &w, NULL, true));
    for (int i = 0; i < counts.count; i++) {
        p2b_value *rows = p2b_move_axis(c, x, i + 2, -1);
        p2b_bins b = p2b_bins_of(c, p2b_size(c, rows, -1), counts.at[i]);
        p2b_value *taken = ATEN(c, where, b.is_inside, p2b_take_along(c, rows, p2b_rank(rows) - 1, b.positions), 0);
        x = p2b_move_axis(c, ATEN(c, div, ATEN(c, sum, taken, -1), p2b_flatten(c, b.lengths)), -1, i + 2);
    }
    return p2b_batched_like_self(c, x);
}

const p2b_rule p2b_pooling_rules[] = {
    {ATEN_avg_pool1d, average_pool},
    {ATEN_avg_pool2d, average_pool},
    {ATEN_avg_pool3d, average_pool},
    {ATEN_adaptive_avg_pool1d, adaptive_average_pool},
    {ATEN_adaptive_avg_pool2d, adaptive_average_pool},
    {ATEN_adaptive_avg_pool3d, adaptive_average_pool},
    {0},
};
