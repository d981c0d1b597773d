/* OpenVINO 2026.5's CPU plugin. Each row was found by running it; see tests/optimize/test_targets.py. */
#include "bridge/ops/onnx_infer.h"
#include "exporters/targets/remedies.h"
#include "exporters/weights/derivations.h"

static p2b_value *truncate_before_cast(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0];
    if (p2b_is_real(x->dtype) && P2B_ON_INTEGERS >> c->node->result->dtype & 1)
        c->node->arguments[0] = ATEN(c, trunc, x);
    return NULL;
}

static p2b_value *divide_evenly(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0], *y = c->node->arguments[1];
    if (!p2b_is_real(x->dtype) && !p2b_is_single(c, x))
        c->node->arguments[0] = ONNX(c, Sub, x, ONNX(c, Mod, x, y, KEY(c, fmod, 1)));
    return NULL;
}

static p2b_value *average_by_summing(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0];
    p2b_axes axes = p2b_listed_axes(c->node, 1, p2b_rank(x));
    bool keeps_axes = p2b_integer_attribute(c->node, "keepdims", 1);
    if (!p2b_operand_of(x, ONNX_Pow, 0) || (keeps_axes && axes == p2b_axis_range(p2b_rank(x) - 1, p2b_rank(x))))
        return NULL;
    return ATEN(c, div, p2b_reduce(c, ONNX_ReduceSum, x, axes, keeps_axes), p2b_reduced_count(c, x, axes));
}

static p2b_value *keep_padding_apart(p2b_call *c)
{
    if (p2b_operand_of(c->node->arguments[0], ONNX_Pad, 0))
        c->node->arguments[0] = ONNX(c, Neg, ONNX(c, Neg, c->node->arguments[0]));
    return NULL;
}

static p2b_value *count_axis_from_end(p2b_call *c)
{
    if (p2b_operand_of(c->node->arguments[0], ONNX_Neg, 0) &&
        p2b_integer_attribute(c->node, "axis", 0) == p2b_rank(c->node->result) - 1)
        p2b_set_attribute(c->ctx, c->node, "axis", P2B_VALUE(c, -1));
    return NULL;
}

static bool fits_int32(p2b_dtype dtype, const char *row, int64_t length)
{
    p2b_number number = p2b_load(dtype, row, length - 1);
    return number.integer == p2b_convert(P2B_INT32, number).integer;
}

static void refuse_if_wide(void *call, p2b_value *x)
{
    const p2b_derivation *known = x->dtype == P2B_INT64 && x->tensor ? p2b_derivation_of(call, x) : NULL;
    if (known && !p2b_holds_for_rows(call, known->tensor, 1, fits_int32))
        p2b_refuse(call, "OpenVINO computes int64 in 32 bits, which do not hold one of its constants");
}

/* A bound is cut to the range, which does no harm. */
static p2b_value *refuse_wide_numbers(p2b_call *c)
{
    bool takes_bounds = p2b_has_word("Clip Greater GreaterOrEqual Less LessOrEqual Max Min Slice", c->node->op->name);
    for (size_t i = 0; !takes_bounds && i < p2b_input_count(c->node); i++)
        p2b_visit(c->node->arguments[i], refuse_if_wide, c);
    return NULL;
}

static p2b_value *check_by_scattering(p2b_call *c)
{
    if (!p2b_is_check(c->node))
        return NULL;
    p2b_value *one = c->node->arguments[0];
    return ONNX(c, ScatterElements, one, c->node->arguments[1], one);
}

static const p2b_rewrite REWRITES[] = {
    /* It reads outside a tensor without a word. */
    {p2b_demand_indices, {ONNX_Gather, ONNX_GatherElements, ONNX_ScatterElements}},
    /* It rejects fewer indices than there are rows. */
    {p2b_cut_to_indices, {ONNX_GatherElements}},
    /* It fuses integer arithmetic into float32, where nothing is truncated. */
    {truncate_before_cast, {ONNX_Cast}},
    {divide_evenly, {ONNX_Div}},
    /* Fused with its neighbours, IsNaN is true of everything. */
    {p2b_compare_with_itself, {ONNX_IsNaN}},
    /* It takes the mean of any square for part of an RMS norm over the last axis. */
    {average_by_summing, {ONNX_ReduceMean}},
    /* It takes a Pad for the layer's own padding, whatever it adds or cuts. */
    {keep_padding_apart, {ONNX_AveragePool, ONNX_ConvTranspose}},
    {0},
};

static const p2b_rewrite LAST_REWRITES[] = {
    /* Its narrow integers saturate. */
    {p2b_wrap_before_narrowing, {ONNX_Cast}},
    {refuse_wide_numbers},
    /* It fuses a rotary embedding only with this spelling. */
    {count_axis_from_end, {ONNX_Concat}},
    /* Only this operator rejects an index. */
    {check_by_scattering, {ONNX_Gather}},
    {0},
};

static const p2b_gap GAPS[] = {
    {"Abs Add CumSum Mul Neg Pow Sub", P2B_ON_NARROW},
    {0},
};

/* Its If and its Loop give wrong results for some dynamic sizes. */
const p2b_target p2b_openvino = {
    "OpenVINO",    "float64 empty NaN partial-blocks Resize:antialias TopK:stable If Loop",
    GAPS,          REWRITES,
    LAST_REWRITES, .stands_apart = true,
};
