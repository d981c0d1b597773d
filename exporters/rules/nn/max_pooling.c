/* Max pools. MaxPool may drop a NaN, and may give the lowest finite number for a window of -inf. The repairs for that
 * are operators that ONNX Runtime runs in its blocked layout, so a network stays in that layout. */
#include "bridge/ops/pool_repair.h"
#include "exporters/builder/extents.h"
#include "exporters/rules/nn/pooling.h"

enum {
    MOST_LOOKS = 32,     /* at the nodes before a pool */
    MOST_TRACED = 1024,  /* elements of a window, whose traces together still vanish */
    CHANNELS_IN_STEP = 4 /* ONNX Runtime's depthwise convolution is fast for multiples of this */
};

/* Far above any float32, and far enough below the largest float64 to leave room for ranks. */
static const double INFINITY_KEY = 0x1p200;
/* Brings any float64 into the range of float32. */
static const double FLOAT64_SHRINKAGE = 0x1p-900;

static p2b_value *positions_in_plane(p2b_call *c, const p2b_value *x)
{
    p2b_sizes plane = p2b_sizes_part(c->ctx, x->sizes, 2, p2b_rank(x));
    return ATEN(c, view, p2b_iota(c, p2b_sizes_product(c->ctx, plane)), plane);
}

/* Result 0 has the maxima, and result 1 their positions in the whole of `x`, with its padding if a node adds that. */
static p2b_value *emit_max_pool(p2b_call *c, p2b_value *x, const p2b_pool *w, size_t result)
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

static bool is_never_negative(const p2b_call *c, const p2b_value *x, int *looks);

static bool are_never_negative(const p2b_call *c, const p2b_node *node, size_t first, int *looks)
{
    bool holds = true;
    for (size_t i = first; holds && i < p2b_input_count(node); i++)
        holds = node->arguments[i] && is_never_negative(c, node->arguments[i], looks);
    return holds;
}

/* Whether the nodes that make `x` give no negative number, as after a ReLU or an earlier pool of one. */
static bool is_never_negative(const p2b_call *c, const p2b_value *x, int *looks)
{
    const p2b_node *node = x->producer;
    p2b_number number;
    if (p2b_known_number(x, &number))
        return number.real >= 0;
    if (!node || ++*looks > MOST_LOOKS)
        return false;
    if (p2b_has_word("Reshape Squeeze Transpose Unsqueeze", node->op->name))
        return is_never_negative(c, node->arguments[0], looks);
    if (node->op->id == ONNX_Clip)
        return p2b_input_count(node) > 1 && are_never_negative(c, node, 1, looks);
    if ((node->op->id == ONNX_Add && p2b_is_trace(c->ctx, node->arguments[1])) ||
        (node->op->id == ONNX_Mul && p2b_is_pool_factor(node->arguments[1])))
        return is_never_negative(c, node->arguments[0], looks);
    return p2b_has_word("Abs HardSigmoid Relu", node->op->name) ||
           (p2b_has_word("Concat MaxPool", node->op->name) && are_never_negative(c, node, 0, looks));
}

/* ONNX Runtime may fail to add empty tensors in its blocked layout. */
static bool suits_trace(const p2b_call *c, const p2b_value *x, const p2b_pool *w)
{
    p2b_sym *channels = x->sizes.at[1];
    return x->dtype == P2B_FLOAT && w->count == 2 && p2b_is_static(channels) && channels->min > 0 &&
           channels->min % CHANNELS_IN_STEP == 0 && p2b_sizes_product(c->ctx, w->kernel)->min <= MOST_TRACED &&
           !p2b_may_select_nothing(x, 0);
}

/* NaN for a window with a NaN. Otherwise so small a part of its sum that adding it leaves the maximum as it is. */
static p2b_value *trace(p2b_call *c, p2b_value *x, const p2b_pool *w)
{
    p2b_value *pads = p2b_pool_pads(c, w);
    p2b_value *weight =
        ATEN(c, full, LIST(c, x->sizes.at[1], 1, w->kernel.at[0], w->kernel.at[1]), P2B_TRACE_WEIGHT, x->dtype);
    return p2b_shaped(ONNX(c, Conv, pads ? x : p2b_padded_planes(c, x, w->before, w->after, P2B_VALUE(c, 0)), weight,
                           KEY(c, dilations, w->dilation), KEY(c, group, x->sizes.at[1]),
                           KEY(c, kernel_shape, w->kernel), KEY(c, pads, pads), KEY(c, strides, w->stride)),
                      w->sizes);
}

/* 0 for -inf, NaN for NaN, and 1 for all else. */
static p2b_value *presence(p2b_call *c, p2b_value *x)
{
    return p2b_shaped(ONNX(c, HardSigmoid, x, KEY(c, alpha, P2B_PRESENCE_SLOPE), KEY(c, beta, P2B_PRESENCE_OFFSET)),
                      x->sizes);
}

static bool is_dense(p2b_call *c, const p2b_pool *w)
{
    return p2b_sizes_equal(w->dilation, p2b_repeated(c, w->count, 1));
}

/* For each window, NaN if it has one, a positive number if it has anything but -inf, and otherwise 0 or less. */
static p2b_value *pooled_presence(p2b_call *c, p2b_value *x, const p2b_pool *w)
{
    x = presence(c, p2b_cast(c, x->dtype == P2B_DOUBLE ? ATEN(c, mul, x, FLOAT64_SHRINKAGE) : x, P2B_FLOAT));
    if (is_dense(c, w))
        return p2b_padded_averages(c, x, w);
    p2b_value *most = ATEN(c, relu, emit_max_pool(c, ATEN(c, where, ATEN(c, isnan, x), 2, x), w, 0));
    return ATEN(c, where, ATEN(c, gt, most, 1), NAN, most);
}

/* NaN for a window with a NaN, 2 for one of only -inf, which takes the lowest number there, and 1 for the others. */
static p2b_value *repairing_factor(p2b_call *c, p2b_value *x, const p2b_pool *w)
{
    p2b_value *share = pooled_presence(c, x, w);
    double slope = -2 * p2b_sizes_product(c->ctx, w->kernel)->number.real;
    return ONNX(c, Add, presence(c, share),
                p2b_shaped(ONNX(c, HardSigmoid, share, KEY(c, alpha, slope), KEY(c, beta, 1.0)), w->sizes));
}

static p2b_value *maxima(p2b_call *c, p2b_value *x, const p2b_pool *w)
{
    p2b_value *y = emit_max_pool(c, x, w, 0);
    if (!p2b_is_real(x->dtype) || p2b_trusts_inputs(c))
        return y;
    /* Without negative numbers, a window's sum is NaN only if the window has one. That saves a pass over the input. */
    bool sums_tell = x->dtype != P2B_DOUBLE && is_never_negative(c, x, &(int){0});
    if (sums_tell && suits_trace(c, x, w))
        return ONNX(c, Add, y, trace(c, x, w));
    p2b_value *factor = sums_tell && is_dense(c, w) ? presence(c, p2b_padded_averages(c, p2b_cast(c, x, P2B_FLOAT), w))
                                                    : repairing_factor(c, x, w);
    return ONNX(c, Mul, y, p2b_cast(c, factor, x->dtype));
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
        ATEN(c, remainder, emit_max_pool(c, pooling_keys(c, x), w, 1), p2b_sizes_product(c->ctx, plane->sizes));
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
    p2b_value *y = p2b_batched_like_self(c, x->dtype == P2B_INT64 ? by_position(c, x, &w)->items[0] : maxima(c, x, &w));
    if (!p2b_is_kind(c->node->result, P2B_LIST))
        return y;
    bool has_keys = x->dtype != P2B_INT64 && x->dtype != P2B_DOUBLE;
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
