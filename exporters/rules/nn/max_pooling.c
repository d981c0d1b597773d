/* Max pools, and the positions of their maxima. */
#include "exporters/rules/nn/pooling.h"

/* Far above any float32, and far enough below the largest float64 to leave room for ranks. */
static const double INFINITY_KEY = 0x1p200;

static p2b_value *positions_in_plane(p2b_call *c, const p2b_value *x)
{
    p2b_sizes plane = p2b_sizes_part(c->ctx, x->sizes, 2, p2b_rank(x));
    return ATEN(c, view, p2b_iota(c, p2b_sizes_product(c->ctx, plane)), plane);
}

p2b_value *p2b_emit_max_pool(const p2b_call *c, p2b_value *x, const p2b_pool *w, size_t result)
{
    p2b_value *lowest = p2b_is_real(x->dtype) ? P2B_VALUE(c, -INFINITY) : P2B_VALUE(c, p2b_lowest_integer(x->dtype));
    p2b_value *pads = p2b_pool_pads(c, w);
    p2b_value *maxima = p2b_typed(c->ctx, x->dtype, w->sizes);
    p2b_value *results = p2b_emit(c, ONNX_MaxPool,
                                  P2B_VALUES(c, pads ? x : p2b_padded_planes(c, x, w->before, w->after, lowest),
                                             KEY(c, dilations, w->dilation), KEY(c, kernel_shape, w->kernel),
                                             KEY(c, pads, pads), KEY(c, strides, w->stride)),
                                  result ? LIST(c, maxima, p2b_typed(c->ctx, P2B_INT64, w->sizes)) : maxima);
    return p2b_items(&results).at[result];
}

/* Finite numbers in the order in which PyTorch picks from a window, where the last NaN wins. MaxPool finds no position
 * in a window of only NaN or its dtype's lowest number. */
static p2b_value *pooling_keys(p2b_call *c, p2b_value *x)
{
    if (p2b_is_real(x->dtype) && p2b_trusts_inputs(c))
        return x;
    p2b_value *keys = p2b_cast(c, x, P2B_DOUBLE);
    if (!p2b_is_real(x->dtype))
        return keys;
    p2b_value *ranks = p2b_cast(c, ATEN(c, add, positions_in_plane(c, x), 2), P2B_DOUBLE);
    return ATEN(c, where, ATEN(c, isnan, x), ATEN(c, mul, ranks, INFINITY_KEY),
                ATEN(c, clamp, keys, -INFINITY_KEY, INFINITY_KEY));
}

/* PyTorch counts positions within one plane. */
static p2b_value *positions_of_maxima(p2b_call *c, p2b_value *x, const p2b_pool *w)
{
    bool pads_itself = p2b_pool_pads(c, w);
    p2b_value *plane = positions_in_plane(c, x);
    plane = pads_itself ? plane : p2b_padded_planes(c, plane, w->before, w->after, P2B_VALUE(c, 0));
    p2b_value *found =
        ATEN(c, remainder, p2b_emit_max_pool(c, pooling_keys(c, x), w, 1), p2b_sizes_product(c->ctx, plane->sizes));
    return pads_itself ? found : p2b_take_along(c, p2b_flatten(c, plane), 0, found);
}

/* For dtypes whose keys no dtype of MaxPool holds. Padding takes the position of its window's first real element, so
 * it cannot change the result. */
static p2b_value *by_position(p2b_call *c, p2b_value *x, const p2b_pool *w)
{
    p2b_value *plane = p2b_padded_planes(c, positions_in_plane(c, x), w->before, w->after, P2B_VALUE(c, INT64_MAX));
    p2b_value *positions = p2b_windows(c, plane, w->kernel, w->stride, w->dilation);
    p2b_value *first = ATEN(c, minimum, ATEN(c, amin, positions, -1, true),
                            p2b_sym_plus(p2b_reduced_count(c, x, p2b_axis_range(2, p2b_rank(x))), -1));
    return p2b_window_maxima(c, x, ATEN(c, where, ATEN(c, eq, positions, INT64_MAX), first, positions));
}

static p2b_value *max_pool(p2b_call *c)
{
    p2b_value *x = p2b_batched_self(c);
    p2b_pool w = p2b_read_pool(c, x);
    p2b_value *y = p2b_batched_like_self(c, x->dtype == P2B_INT64 ? by_position(c, x, &w)->items[0]
                                                                  : p2b_emit_max_pool(c, x, &w, 0));
    if (!p2b_is_kind(c->node->result, P2B_LIST))
        return y;
    bool has_keys = x->dtype != P2B_INT64 && x->dtype != P2B_DOUBLE && !p2b_target_lacks(c, "float64");
    return LIST(c, y,
                p2b_batched_like_self(c, has_keys ? positions_of_maxima(c, x, &w) : by_position(c, x, &w)->items[1]));
}

/* From the last axis back, which picks among equals as a walk in row-major order does. */
static p2b_value *adaptive_max_pool(p2b_call *c)
{
    p2b_value *x = p2b_batched_self(c), *found = ATEN(c, expand, positions_in_plane(c, x), x->sizes);
    p2b_sizes counts = p2b_bin_counts(c);
    p2b_demand_filled_from(c, x, 1);
    for (int axis = p2b_rank(x) - 1; axis >= 2; axis--) {
        p2b_value *positions = p2b_bins_of(c, x->sizes.at[axis], counts.at[axis - 2]).positions,
                  *taken = p2b_take_along(c, x, axis, positions);
        found = p2b_pool_choice(c, taken, p2b_take_along(c, found, axis, positions), axis + 1);
        x = ATEN(c, amax, taken, axis + 1);
    }
    return LIST(c, p2b_batched_like_self(c, x), p2b_batched_like_self(c, found));
}

const p2b_rule p2b_max_pooling_rules[] = {
    {ATEN_max_pool1d, max_pool},
    {ATEN_max_pool2d, max_pool},
    {ATEN_max_pool3d, max_pool},
    {ATEN_max_pool1d_with_indices, max_pool},
    {ATEN_max_pool2d_with_indices, max_pool},
    {ATEN_max_pool3d_with_indices, max_pool},
    {ATEN_adaptive_max_pool1d, adaptive_max_pool},
    {ATEN_adaptive_max_pool2d, adaptive_max_pool},
    {ATEN_adaptive_max_pool3d, adaptive_max_pool},
    {0},
};
