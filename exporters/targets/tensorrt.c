/* TensorRT 10.15, by the table of operators that its ONNX parser publishes (onnx-tensorrt, docs/operators.md). */
#include "exporters/targets/remedies.h"
#include "exporters/weights/derivations.h"

enum {
    MOST_RANKED = 3839
};

/* Counts are exact in float32, up to 2^24. Other integers are summed under a triangle. */
static p2b_value *sum_integers(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0], *truth = p2b_operand_of(x, ONNX_Where, 0);
    double along;
    if (p2b_is_real(x->dtype) || !p2b_only_element(c->node->arguments[1], &along))
        return NULL;
    if (truth && p2b_sizes_equal(truth->sizes, x->sizes) && p2b_is_number(x->producer->arguments[1], 1) &&
        p2b_is_number(x->producer->arguments[2], 0))
        return p2b_cast(c, p2b_shaped(ONNX(c, CumSum, p2b_cast(c, truth, P2B_FLOAT), (int)along), truth->sizes),
                        x->dtype);
    p2b_value *positions = p2b_iota(c, p2b_size(c, x, (int)along));
    p2b_value *terms = ATEN(c, where, ATEN(c, le, positions, ATEN(c, unsqueeze, positions, 1)),
                            ATEN(c, unsqueeze, p2b_move_axis(c, x, (int)along, -1), -2), 0);
    return p2b_move_axis(c, ATEN(c, sum, terms, -1, false, x->dtype), -1, (int)along);
}

static p2b_value *search_reals(p2b_call *c)
{
    c->node->arguments[0] = p2b_plain_cast(c, c->node->arguments[0], P2B_FLOAT);
    return NULL;
}

/* With `number` before the first axis' entry, in each half of a list that has two. */
static void prepend(p2b_call *c, const char *name, int64_t number)
{
    const p2b_value *list = p2b_attribute(c->node, name);
    p2b_values items = {0};
    for (size_t i = 0; list && i < list->count; i++) {
        P2B_PUSH(c->ctx, items, P2B_VALUE(c, number));
        P2B_PUSH(c->ctx, items, list->items[i]);
    }
    p2b_set_attribute(c->ctx, c->node, name, list ? p2b_list(c->ctx, items.at, items.count) : NULL);
}

static p2b_value *pool_as_image(p2b_call *c)
{
    p2b_value *dilations = p2b_attribute(c->node, "dilations");
    P2B_EACH (p2b_value *, dilation, p2b_items(&dilations))
        if (!p2b_is(dilation->scalar, 1))
            p2b_refuse(c, "TensorRT has no pool with a dilation");
    if (c->node->result->kind == P2B_LIST)
        p2b_refuse(c, "TensorRT does not give the positions of maxima");
    if (p2b_rank(c->node->result) != 3)
        return NULL;
    prepend(c, "dilations", 1);
    prepend(c, "kernel_shape", 1);
    prepend(c, "pads", 0);
    prepend(c, "strides", 1);
    c->node->arguments[0] = ATEN(c, unsqueeze, c->node->arguments[0], 2);
    p2b_value *y = p2b_own_results(c);
    y->sizes = p2b_sizes_insert(c->ctx, y->sizes, 2, p2b_int(c->ctx, 1));
    return ATEN(c, squeeze, y, 2);
}

static p2b_value *refuse_long_ranking(p2b_call *c)
{
    p2b_sym *count = p2b_size(c, c->node->result->items[0], (int)p2b_integer_attribute(c->node, "axis", -1));
    if (count->min > MOST_RANKED)
        p2b_refuse(c, "TensorRT ranks up to %d elements", MOST_RANKED);
    return NULL;
}

static bool is_zero(p2b_dtype dtype, const char *row, int64_t length)
{
    return !p2b_load(dtype, row, length - 1).integer;
}

static p2b_value *refuse_zero_point(p2b_call *c)
{
    if (c->node->op->id == ONNX_DequantizeLinear && !p2b_input(c->node, 2)) /* of --quantize, which is signed */
        return NULL;
    const p2b_derivation *point = p2b_derivation_of(c, c->node->arguments[2]);
    if (!point || point->tensor->dtype != P2B_INT8 || !p2b_holds_for_rows(c, point->tensor, 1, is_zero))
        p2b_refuse(c, "TensorRT takes only int8 with a zero point of 0");
    return NULL;
}

static p2b_value *refuse_unknown_rounds(p2b_call *c)
{
    if (c->node->result->count + 2 > p2b_input_count(c->node) && !p2b_is_folded(c->node->arguments[0]))
        p2b_refuse(c, "TensorRT stacks the results of a loop only over a fixed number of rounds");
    return NULL;
}

/* The casts around two nodes that run in int32 meet. */
static p2b_value *skip_narrow_value(p2b_call *c)
{
    const p2b_value *narrow = c->node->arguments[0];
    p2b_value *x = p2b_operand_of(narrow, ONNX_Cast, 0);
    if (!x || !(P2B_ON_NARROW >> narrow->dtype & 1))
        return NULL;
    return p2b_plain_cast(c, p2b_wrapped_into(c, p2b_plain_cast(c, x, P2B_INT32), narrow->dtype),
                          c->node->result->dtype);
}

static p2b_value *refuse_other_dtypes(p2b_call *c)
{
    enum {
        UNKNOWN = P2B_ON_INT16 | P2B_ON_UINT16 | P2B_ON_UINT32 | P2B_ON_UINT64
    };
    const p2b_value *x = c->node->arguments[0], *y = c->node->result;
    if (UNKNOWN >> x->dtype & 1 || UNKNOWN >> y->dtype & 1)
        p2b_refuse(c, "TensorRT has no %s", p2b_dtypes[UNKNOWN >> x->dtype & 1 ? x->dtype : y->dtype].name);
    if (x->dtype == P2B_INT8 || y->dtype == P2B_INT8 || (x->dtype == P2B_UINT8 && x->tensor))
        p2b_refuse(c, "TensorRT has int8 only in quantized layers, and uint8 only as an input or an output");
    return NULL;
}

static const p2b_rewrite REWRITES[] = {
    /* These two are for reals only. */
    {p2b_clip_by_extremes, {ONNX_Clip}},
    {sum_integers, {ONNX_CumSum}},
    /* Pools have two or three axes. */
    {pool_as_image, {ONNX_AveragePool, ONNX_MaxPool}},
    {refuse_long_ranking, {ONNX_TopK}},
    {refuse_zero_point, {ONNX_QuantizeLinear, ONNX_DequantizeLinear}},
    {refuse_unknown_rounds, {ONNX_Loop}},
    {0},
};

static const p2b_rewrite LAST_REWRITES[] = {
    {search_reals, {ONNX_NonZero}},
    {skip_narrow_value, {ONNX_Cast}},
    {refuse_other_dtypes, {ONNX_Cast}},
    {0},
};

static const p2b_gap GAPS[] = {
    {"*", P2B_ON_INTEGERS & ~(P2B_ON_INT32 | P2B_ON_INT64)},
    {"Clip Conv CumSum Einsum Gemm MatMul MaxPool PRelu Resize", P2B_ON_INTEGERS},
    {"Equal Pad ScatterElements", P2B_ON_BOOL},
    {"GridSample Mish RoiAlign", P2B_ON_BFLOAT16},
    {0},
};

const p2b_target p2b_tensorrt = {
    "TensorRT",
    "float64 uint8 gathered-codes zero-points GridSample:3-D Resize:antialias Resize:cubic AffineGrid Bernoulli "
    "BitCast BitShift BitwiseAnd "
    "BitwiseNot BitwiseOr BitwiseXor Col2Im Compress ConvInteger DFT Det DynamicQuantizeLinear MatMulInteger MaxUnpool "
    "Multinomial QLinearConv QLinearMatMul Unique",
    GAPS,
    REWRITES,
    LAST_REWRITES,
    .newest_opset = 24,
    .has_bfloat16 = true,
};
