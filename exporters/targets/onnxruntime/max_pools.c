/* MaxPool may drop a NaN, and may give the lowest finite number for a window of -inf. The repairs for that are
 * operators that ONNX Runtime runs in its blocked layout, so a network stays in that layout. */
#include "bridge/ops/pool_repair.h"
#include "exporters/builder/extents.h"
#include "exporters/rules/nn/pooling.h"
#include "exporters/targets/onnxruntime/workarounds.h"

enum {
    MOST_LOOKS = 32,     /* at the nodes before a pool */
    MOST_TRACED = 1024,  /* elements of a window, whose traces together still vanish */
    CHANNELS_IN_STEP = 4 /* ONNX Runtime's depthwise convolution is fast for multiples of this */
};

/* Brings any float64 into the range of float32. */
static const double FLOAT64_SHRINKAGE = 0x1p-900;

/* Any int32 times a step below this is finite. */
static const double LARGEST_STEP = 0x1p90;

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
    p2b_value *most = ATEN(c, relu, p2b_emit_max_pool(c, ATEN(c, where, ATEN(c, isnan, x), 2, x), w, 0));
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

static p2b_value *repaired_maxima(p2b_call *c, p2b_value *x, const p2b_pool *w)
{
    p2b_value *y = p2b_emit_max_pool(c, x, w, 0);
    /* Without negative numbers, a window's sum is NaN only if the window has one. That saves a pass over the input. */
    bool sums_tell = x->dtype != P2B_DOUBLE && is_never_negative(c, x, &(int){0});
    if (p2b_target_lacks(c, "NaN"))
        return sums_tell ? y
                         : ATEN(c, where,
                                ATEN(c, gt, p2b_emit_max_pool(c, p2b_cast(c, ATEN(c, isnan, x), P2B_FLOAT), w, 0), 0),
                                NAN, y);
    if (sums_tell && suits_trace(c, x, w))
        return ONNX(c, Add, y, trace(c, x, w));
    p2b_value *factor = sums_tell && is_dense(c, w) ? presence(c, p2b_padded_averages(c, p2b_cast(c, x, P2B_FLOAT), w))
                                                    : repairing_factor(c, x, w);
    return ONNX(c, Mul, y, p2b_cast(c, factor, x->dtype));
}

p2b_value *p2b_repair_max_pool(p2b_call *c)
{
    p2b_number step;
    bool is_quantized = p2b_known_number(p2b_operand_of(p2b_self(c), ONNX_DequantizeLinear, 1), &step) &&
                        fabs(step.real) < LARGEST_STEP;
    if (!p2b_is_real(p2b_self(c)->dtype) || p2b_trusts_inputs(c) || is_quantized)
        return NULL;
    p2b_value *results = p2b_by_rule(c), *x = p2b_batched_self(c);
    p2b_pool w = p2b_read_pool(c, x);
    p2b_items(&results).at[0] = p2b_batched_like_self(c, repaired_maxima(c, x, &w));
    return results;
}
