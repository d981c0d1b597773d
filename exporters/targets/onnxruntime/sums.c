/* ONNX Runtime adds float32 term after term, which drifts by 1% in a million, where PyTorch adds in a tree. */
#include "bridge/ops/onnx_infer.h"
#include "exporters/builder/extents.h"
#include "exporters/opsets/opsets.h"
#include "exporters/targets/onnxruntime/workarounds.h"

/* Neighbours in memory go to several running sums at once. Within these lengths the drift stays below 1e-4. */
static bool may_drift(p2b_call *c, const p2b_value *x, p2b_axes axes)
{
    enum {
        MOST_APART = 1 << 12,
        MOST_ADJACENT = 1 << 16
    };
    int first = p2b_rank(x);
    while (first && (p2b_has_axis(axes, first - 1) || p2b_is(x->sizes.at[first - 1], 1)))
        first--;
    return p2b_is_real(x->dtype) && x->dtype != P2B_DOUBLE &&
           p2b_reduced_count(c, x, axes)->max > (axes & p2b_axis_range(0, first) ? MOST_APART : MOST_ADJACENT);
}

/* Whether this pools each channel of images of a dynamic size, as many models do in every block. */
static bool pools_images(const p2b_value *x, p2b_axes axes)
{
    int rank = p2b_rank(x);
    return rank == 4 && axes == p2b_axis_range(2, rank) && !p2b_is_static(x->sizes.at[2]) &&
           !p2b_is_static(x->sizes.at[3]);
}

/* Whether the rows along the last axis can be summed first, which leaves far fewer terms. */
static bool has_short_rows(p2b_call *c, const p2b_value *x, p2b_axes axes)
{
    enum {
        LEAST_WORTHWHILE = 16
    };
    int last = p2b_rank(x) - 1;
    return p2b_has_axis(axes, last) && x->sizes.at[last]->min >= LEAST_WORTHWHILE &&
           !may_drift(c, x, p2b_axis_range(last, last + 1));
}

/* ONNX Runtime takes the ReduceMean of any Pow for part of a normalization, and fuses that as if the exponent were 2
 * and, in any dtype but float32, as if epsilon were 1e-5. */
static bool would_fuse_wrongly(const p2b_value *x)
{
    const p2b_value *power = x;
    while (p2b_operand_of(power, ONNX_Cast, 0))
        power = p2b_operand_of(power, ONNX_Cast, 0);
    const p2b_value *exponent = p2b_operand_of(power, ONNX_Pow, 1);
    return exponent && !(x->dtype == P2B_FLOAT && p2b_is_number(exponent, 2));
}

/* float64 takes four times as long, which images are spared: each of their sides is short enough on its own. */
p2b_value *p2b_sum_without_drift(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0], *terms = x;
    p2b_axes axes = p2b_listed_axes(c->node, 1, p2b_rank(x));
    bool is_mean = c->node->op->id == ONNX_ReduceMean, drifts = may_drift(c, x, axes);
    if (!drifts && !(is_mean && would_fuse_wrongly(x)))
        return NULL;
    if (drifts && (pools_images(x, axes) || has_short_rows(c, x, axes)))
        terms = p2b_reduce(c, ONNX_ReduceSum, p2b_widened(c, x), p2b_axis_range(p2b_rank(x) - 1, p2b_rank(x)), true);
    terms = drifts && !pools_images(x, axes) ? p2b_cast(c, terms, p2b_widest_real(c)) : p2b_widened(c, terms);
    p2b_value *sum = p2b_reduce(c, ONNX_ReduceSum, terms, axes, p2b_integer_attribute(c->node, "keepdims", 1));
    return p2b_cast(c, is_mean ? ATEN(c, div, sum, p2b_reduced_count(c, x, axes)) : sum, x->dtype);
}

/* Whether a layer's own kernel is sure to get enough terms to drift. */
static bool is_long(const p2b_call *c, const p2b_value *x, int first)
{
    enum {
        MOST_TERMS = 512 * 512
    };
    return p2b_reduced_count(c, x, p2b_axis_range(first, p2b_rank(x)))->min > MOST_TERMS;
}

p2b_value *p2b_average_planes(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0];
    if (!p2b_has_kernel(c, ONNX_GlobalAveragePool, x->dtype) || p2b_may_select_nothing(x, 1) || is_long(c, x, 2))
        return ATEN(c, mean, x, p2b_axis_list(c->ctx, p2b_axis_range(2, p2b_rank(x))), true);
    p2b_demand_filled_from(c, x, 1);
    return NULL;
}

/* The formula takes twice as long, and taking the mean out first costs a transformer up to 15%. So only rows that may
 * be raw data get either. */
p2b_value *p2b_condition_norm(p2b_call *c)
{
    p2b_node *node = c->node;
    p2b_value *x = node->arguments[0];
    int first = p2b_first_normalized_axis(c);
    bool is_layer_norm = node->op->id == ONNX_LayerNormalization, is_raw = !p2b_has_small_mean(x);
    if ((is_raw && is_long(c, x, first)) || (is_layer_norm && p2b_may_select_nothing(x, first)))
        return p2b_spell_norm(c);
    if (!is_raw || !is_layer_norm)
        return NULL;
    for (size_t i = 0; i < p2b_input_count(node); i++)
        node->arguments[i] = p2b_widened(c, node->arguments[i]);
    p2b_value *wide = node->arguments[0], *y = p2b_own_results(c);
    node->arguments[0] =
        ONNX(c, Sub, wide, p2b_reduce(c, ONNX_ReduceMean, wide, p2b_axis_range(first, p2b_rank(x)), true));
    y->dtype = wide->dtype;
    return p2b_cast(c, y, x->dtype);
}
