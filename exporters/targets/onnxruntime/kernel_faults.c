/* Valid ONNX nodes that a kernel of ONNX Runtime's CPU provider gets wrong. */
#include "exporters/opsets/opsets.h"
#include "exporters/targets/onnxruntime/workarounds.h"

/* The node itself, on its inputs of the result's dtype in another one. */
static p2b_value *computed_in(p2b_call *c, p2b_dtype wide)
{
    p2b_dtype own = c->node->result->dtype;
    for (size_t i = 0; i < p2b_input_count(c->node); i++)
        if (c->node->arguments[i]->dtype == own)
            c->node->arguments[i] = p2b_cast(c, c->node->arguments[i], wide);
    p2b_value *y = p2b_own_results(c);
    y->dtype = wide;
    return p2b_cast(c, y, own);
}

static p2b_value *multiply_matrices(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0], *y = c->node->arguments[1];
    if (p2b_rank(y) == 1)
        return ATEN(c, squeeze, ATEN(c, matmul, x, ATEN(c, unsqueeze, y, 1)), -1);
    return p2b_rank(x) == 1 && p2b_rank(y) > 2 ? ATEN(c, squeeze, ATEN(c, matmul, ATEN(c, unsqueeze, x, 0), y), -2)
                                               : NULL;
}

static p2b_value *overflow_before_e5m2(p2b_call *c)
{
    const double halfway_to_infinity = 0x1.ep15;
    if (c->node->result->dtype != P2B_FLOAT8_E5M2)
        return NULL;
    p2b_value *x = p2b_cast(c, c->node->arguments[0], P2B_FLOAT);
    c->node->arguments[0] =
        ATEN(c, where, ATEN(c, ge, ATEN(c, abs, x), halfway_to_infinity), ATEN(c, mul, x, INFINITY), x);
    return NULL;
}

static p2b_value *choose_side(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0];
    return ATEN(c, where, ATEN(c, gt, x, 0), x, ATEN(c, mul, x, c->node->arguments[1]));
}

static p2b_value *spell_sigmoid_of_doubles(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0];
    return x->dtype == P2B_DOUBLE ? ATEN(c, reciprocal, ATEN(c, add, ATEN(c, exp, ATEN(c, neg, x)), 1)) : NULL;
}

static p2b_value *spell_log_softmax_of_doubles(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0], *axis = p2b_attribute(c->node, "axis");
    if (x->dtype != P2B_DOUBLE || p2b_is_empty(c, x))
        return NULL;
    x = ATEN(c, sub, x, ATEN(c, amax, x, axis, true));
    return ATEN(c, sub, x, ATEN(c, log, ATEN(c, sum, ATEN(c, exp, x), axis, true)));
}

static p2b_value *spell_grid_sample(p2b_call *c)
{
    bool is_lacking = p2b_rank(c->node->result) > 4 && p2b_target_lacks(c, "GridSample:3-D");
    return p2b_has_kernel(c, ONNX_GridSample, c->node->result->dtype) && !is_lacking ? NULL : p2b_sample_grid(c);
}

static p2b_value *scatter_wider_elements(p2b_call *c)
{
    p2b_dtype dtype = c->node->result->dtype;
    if (!p2b_attribute(c->node, "reduction") || (dtype != P2B_BOOL && !p2b_is_half(dtype)))
        return NULL;
    return computed_in(c, dtype == P2B_BOOL ? P2B_INT32 : P2B_FLOAT);
}

static p2b_value *transform_doubles(p2b_call *c)
{
    p2b_sym *length = p2b_size(c, c->node->result, 1);
    return (p2b_is_static(length) && !(length->min & (length->min - 1))) || p2b_target_lacks(c, "float64")
               ? NULL
               : computed_in(c, P2B_DOUBLE);
}

/* As 0 it makes the sum too large, which the runtime rejects. */
static p2b_value *clamp_lengths(p2b_call *c)
{
    bool is_unsure = false;
    P2B_EACH (p2b_value *, piece, p2b_items(&c->node->result))
        is_unsure |= p2b_may_be_negative(c, p2b_size(c, piece, (int)p2b_integer_attribute(c->node, "axis", 0)));
    if (is_unsure)
        c->node->arguments[1] = ONNX(c, Max, c->node->arguments[1], 0);
    return NULL;
}

/* A dynamic length can be 1. */
static p2b_value *mask_later_keys(p2b_call *c)
{
    p2b_value **x = c->node->arguments;
    p2b_sym *queries = p2b_size(c, x[0], -2), *keys = p2b_size(c, x[1], -2);
    if (!p2b_attribute(c->node, "is_causal") || queries == keys || (p2b_is_static(queries) && queries->min > 1))
        return NULL;
    p2b_value *is_earlier = ATEN(c, tril, ATEN(c, ones, LIST(c, 1, 1, queries, keys), P2B_BOOL));
    p2b_value *mask = ATEN(c, where, is_earlier, p2b_cast(c, P2B_VALUE(c, 0), x[0]->dtype), -INFINITY);
    return ONNX(c, Attention, x[0], x[1], x[2], mask, KEY(c, scale, p2b_attribute(c->node, "scale")));
}

/* Each reason is what ONNX Runtime 1.26 does otherwise. */
static const p2b_rewrite KERNEL_FAULTS[] = {
    /* With a vector, it drops the other factor's transpose, and fails on empty ones. */
    {multiply_matrices, {ONNX_MatMul}},
    /* It does not broadcast a batch to 0, and takes an empty right factor for a single matrix. Over an empty inner axis
     * it sets only the first matrix of the result. */
    {p2b_multiply_empty_batches, {ONNX_MatMul}},
    /* It ends the process on the lowest integer over -1, and takes fmod of integers through doubles. */
    {p2b_divide_integers, {ONNX_Div, ONNX_Mod}},
    /* It misjudges two int64 numbers that differ first in bit 31. */
    {p2b_find_integer_extreme, {ONNX_ReduceMax, ONNX_ReduceMin}},
    /* Its long sums drift, and it takes the mean of any power for part of a norm. */
    {p2b_sum_without_drift, {ONNX_ReduceSum, ONNX_ReduceMean}},
    /* The same, and it allows only the batch to be empty. */
    {p2b_average_planes, {ONNX_GlobalAveragePool}},
    /* The same, and its layer norm loses the variance to a large mean. */
    {p2b_condition_norm, {ONNX_LayerNormalization, ONNX_RMSNormalization, ONNX_InstanceNormalization}},
    /* It ends the process on instances without elements, on no rows, and on an empty sequence or batch. */
    {p2b_normalize_nothing, {ONNX_InstanceNormalization}},
    {p2b_rank_no_rows, {ONNX_TopK}},
    {p2b_recur_over_nothing, {ONNX_GRU, ONNX_LSTM, ONNX_RNN}},
    /* It crashes on a negative length. */
    {clamp_lengths, {ONNX_Split}},
    /* It gives NaN for a number that only rounding takes past the largest e5m2. */
    {overflow_before_e5m2, {ONNX_Cast}},
    /* It multiplies each side by a mask, which makes NaN of infinity. */
    {choose_side, {ONNX_PRelu}},
    /* It fuses x * Sigmoid(x) into an operator that it lacks for float64. */
    {spell_sigmoid_of_doubles, {ONNX_Sigmoid}},
    /* It takes the logarithm in float32, and drops a NaN there. */
    {spell_log_softmax_of_doubles, {ONNX_LogSoftmax}},
    /* It has no kernel for float64. */
    {spell_grid_sample, {ONNX_GridSample}},
    /* It has no reductions on bools or half floats. */
    {scatter_wider_elements, {ONNX_ScatterElements}},
    /* In float32 it is off by 2% at 16,001 points: only powers of two are accurate. */
    {transform_doubles, {ONNX_DFT}},
    /* It ignores `is_causal` for a single query, which then sees all keys. */
    {mask_later_keys, {ONNX_Attention}},
    {0},
};

void p2b_avoid_kernel_faults(p2b_exporter *exporter)
{
    p2b_rewrite_model(exporter, (p2b_pass){KERNEL_FAULTS, .revisits = true});
}
