/* The dnn module of OpenCV 5.1. Each row was found by running it; see tests/optimize/test_targets.py. */
#include "exporters/targets/remedies.h"

static p2b_value *shield_groups(p2b_call *c)
{
    p2b_value *normalized = c->node->arguments[0];
    const p2b_value *x = p2b_operand_of(p2b_operand_of(normalized, ONNX_InstanceNormalization, 0), ONNX_Reshape, 0);
    if (x && !p2b_sizes_equal(x->sizes, c->node->result->sizes))
        c->node->arguments[0] = p2b_copied(c, normalized);
    return NULL;
}

static bool is_fixed(const p2b_value *x, int *looks)
{
    bool all = x->tensor || (x->producer && ++*looks < 64 && x->producer->op->id != ONNX_Shape);
    for (size_t i = 0; all && !x->tensor && i < p2b_input_count(x->producer); i++)
        all = !x->producer->arguments[i] || is_fixed(x->producer->arguments[i], looks);
    return all;
}

/* Such a layer maps a table of positions, one position at a time. */
static p2b_value *convolve_constant(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0], *weight = c->node->arguments[1], *bias = p2b_input(c->node, 2);
    if (!p2b_sizes_static(x->sizes, NULL) || !is_fixed(x, &(int){0}))
        return NULL;
    p2b_value *matrix = ATEN(c, flatten, weight, 1), *y = c->node->result;
    p2b_value *pads = p2b_attribute(c->node, "pads");
    bool is_unpadded = true;
    P2B_EACH (p2b_value *, amount, p2b_items(&pads))
        is_unpadded &= p2b_is(amount->scalar, 0);
    if (matrix->sizes.at[1] != x->sizes.at[1] ||
        !p2b_sizes_equal(p2b_sizes_with(c->ctx, y->sizes, 1, x->sizes.at[1]), x->sizes) ||
        weight->sizes.at[1] != x->sizes.at[1] || !is_unpadded)
        p2b_refuse(c, "OpenCV cannot convolve a constant");
    p2b_value *product = ATEN(c, view, ATEN(c, matmul, matrix, ATEN(c, flatten, x, 2)), y->sizes);
    return bias ? ATEN(c, add, product, p2b_along(c, bias, 1, p2b_rank(y))) : product;
}

/* The axis gets as much room as there are indices, which must then not count from its end. */
static p2b_value *scatter_with_room(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0], *index = c->node->arguments[1];
    int axis = p2b_axis(c, p2b_integer_attribute(c->node, "axis", 0), p2b_rank(x));
    p2b_sym *size = x->sizes.at[axis],
            *missing = p2b_sym_max(p2b_sym_sub(index->sizes.at[axis], size), p2b_int(c->ctx, 0));
    if (p2b_is(missing, 0))
        return NULL;
    p2b_value *filling = ATEN(c, zeros, p2b_sizes_with(c->ctx, x->sizes, axis, missing), x->dtype);
    c->node->arguments[0] = ATEN(c, cat, LIST(c, x, filling), axis);
    c->node->arguments[1] = ATEN(c, where, ATEN(c, lt, index, 0), ATEN(c, add, index, size), index);
    p2b_value *y = p2b_own_results(c);
    y->sizes = c->node->arguments[0]->sizes;
    return ATEN(c, slice, y, axis, 0, size);
}

static p2b_value *refuse_high_rank(p2b_call *c)
{
    enum {
        MOST_PADDED = 5
    };
    if (c->node->op->id == ONNX_Pad && p2b_rank(c->node->result) > MOST_PADDED)
        p2b_refuse(c, "OpenCV pads up to %d axes", MOST_PADDED);
    if (c->node->op->id == ONNX_MaxPool && c->node->result->kind == P2B_LIST && p2b_rank(c->node->arguments[0]) != 4)
        p2b_refuse(c, "OpenCV gives the positions of maxima only for images");
    return NULL;
}

static const p2b_rewrite REWRITES[] = {
    /* It narrows an index to 32 bits, and GatherElements does not check one. */
    {p2b_demand_indices, {ONNX_Gather, ONNX_GatherElements, ONNX_ScatterElements}},
    /* It rejects fewer indices than there are rows. */
    {p2b_cut_to_indices, {ONNX_GatherElements}},
    /* It misreads the bounds. */
    {p2b_clip_by_extremes, {ONNX_Clip}},
    /* IsNaN leaves a result of rank 0 unset. */
    {p2b_compare_with_itself, {ONNX_IsNaN}},
    /* It fuses a group norm, which then keeps the shape that its input had. */
    {shield_groups, {ONNX_Reshape}},
    /* It fails as it computes the layer ahead. */
    {convolve_constant, {ONNX_Conv}},
    /* It rejects more indices than the axis has entries. */
    {scatter_with_room, {ONNX_ScatterElements}},
    {refuse_high_rank, {ONNX_Pad, ONNX_MaxPool}},
    {0},
};

static const p2b_rewrite LAST_REWRITES[] = {
    /* Its casts saturate. */
    {p2b_wrap_before_narrowing, {ONNX_Cast}},
    {0},
};

static const p2b_gap GAPS[] = {
    {"ScatterElements", P2B_ON_BOOL},
    {"InstanceNormalization LayerNormalization RMSNormalization", P2B_ON_HALF},
    {"Abs Add CumSum Mul Neg Pow Sub", P2B_ON_NARROW},
    {0},
};

/* Its If and its Loop mix up the values that they read, and its Trilu is wrong on a tall matrix. */
const p2b_target p2b_opencv = {
    "OpenCV",
    "float64 empty NaN implicit-states Resize:antialias Resize:1-D Resize:3-D If Loop RandomUniformLike Trilu",
    GAPS,
    REWRITES,
    LAST_REWRITES,
    .stands_apart = true,
};
