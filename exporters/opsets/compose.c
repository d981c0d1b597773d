/* What an opset lacks, from what it has. Each function gives NULL for a node that needs no help. */
#include <limits.h>

#include "exporters/builder/loop.h"
#include "exporters/opsets/opsets.h"

/* The shape inference that prepares a model for ONNX Runtime's quantisers ignores `start` and `end` too. */
static p2b_value *part_of_shape(p2b_call *c)
{
    const p2b_node *node = c->node;
    if ((p2b_target_opset(c) >= 15 && !p2b_suits_runtime_tools(c)) || node->argument_count == 1)
        return NULL;
    return ONNX(c, Slice, ONNX(c, Shape, node->arguments[0]), LIST(c, p2b_integer_attribute(node, "start", 0)),
                LIST(c, p2b_integer_attribute(node, "end", INT64_MAX)), LIST(c, 0));
}

/* A 0 in the target would copy a size. So the elements are filled up to sizes of at least 1, and cut back. */
static p2b_value *reshape_to_zeros(p2b_call *c)
{
    const p2b_node *node = c->node;
    if (p2b_target_opset(c) >= 14 || !p2b_integer_attribute(node, "allowzero", 0))
        return NULL;
    p2b_value *x = node->arguments[0], *target = node->arguments[1];
    p2b_value *roomy = ONNX(c, Add, target, ONNX(c, Cast, ONNX(c, Equal, target, 0), KEY(c, to, P2B_INT64)));
    p2b_value *missing = ONNX(c, Sub, ONNX(c, ReduceProd, roomy, LIST(c, 0)), ONNX(c, ReduceProd, target, LIST(c, 0)));
    p2b_value *filling = ONNX(c, Expand, p2b_cast(c, P2B_VALUE(c, 0), x->dtype), missing);
    p2b_value *filled = ONNX(c, Concat, ONNX(c, Reshape, x, LIST(c, -1)), filling, KEY(c, axis, 0));
    p2b_sizes axes = p2b_all_axes(c, (int)p2b_static(c, p2b_size(c, target, 0), "a rank"));
    return ONNX(c, Slice, ONNX(c, Reshape, filled, roomy), ONNX(c, Mul, target, 0), target, axes);
}

/* The bits of `x` along a new last axis, lowest first. */
static p2b_value *bits_of(const p2b_call *c, p2b_value *x, p2b_sizes places)
{
    p2b_dtype dtype = places.count == CHAR_BIT ? P2B_UINT8 : P2B_UINT64;
    p2b_value *column = ONNX(c, Unsqueeze, ONNX(c, Cast, x, KEY(c, to, dtype)), LIST(c, -1));
    p2b_value *shifted = ONNX(c, BitShift, column, p2b_literal(c, dtype, 1, places), KEY(c, direction, "RIGHT"));
    return ONNX(c, Cast, ONNX(c, Mod, shifted, 2), KEY(c, to, P2B_BOOL));
}

static p2b_value *bit_by_bit(p2b_call *c)
{
    const p2b_node *node = c->node;
    p2b_dtype dtype = node->result->dtype;
    if (p2b_has_operator(c, node->op->id))
        return NULL;
    if (node->op->id == ONNX_BitwiseNot)
        return ONNX(c, Sub, -1, node->arguments[0]);
    p2b_sizes places = p2b_all_axes(c, CHAR_BIT * (int)p2b_dtypes[dtype].size);
    p2b_sizes worths = p2b_sizes_new(c->ctx, places.count);
    for (int i = 0; i < worths.count; i++)
        worths.at[i] = p2b_int(c->ctx, (int64_t)(UINT64_C(1) << i));
    p2b_op_id logical = node->op->id == ONNX_BitwiseAnd  ? ONNX_And
                        : node->op->id == ONNX_BitwiseOr ? ONNX_Or
                                                         : ONNX_Xor;
    p2b_value *first = bits_of(c, node->arguments[0], places), *second = bits_of(c, node->arguments[1], places);
    p2b_value *bits = ONNX(c, Cast, p2b_emit(c, logical, P2B_VALUES(c, first, second), NULL), KEY(c, to, P2B_INT64));
    p2b_value *sum = ONNX(c, MatMul, bits, p2b_literal(c, P2B_INT64, 1, worths));
    return p2b_plain_cast(c, p2b_shaped(sum, node->result->sizes), dtype);
}

/* Within one layer across the axis no two elements have the same place, so a loop scatters a layer a round. */
static p2b_value *scatter_in_layers(p2b_call *c)
{
    const p2b_node *node = c->node;
    p2b_context *ctx = c->ctx;
    p2b_op_id reduction = p2b_says(c, "reduction", "add")   ? ATEN_add
                          : p2b_says(c, "reduction", "mul") ? ATEN_mul
                          : p2b_says(c, "reduction", "max") ? ATEN_maximum
                          : p2b_says(c, "reduction", "min") ? ATEN_minimum
                                                            : P2B_NO_OP;
    bool is_arithmetic = reduction == ATEN_add || reduction == ATEN_mul;
    if (!reduction || p2b_target_opset(c) >= (is_arithmetic ? 16 : 18))
        return NULL;
    p2b_value *x = node->arguments[0], *index = node->arguments[1], *source = node->arguments[2];
    int axis = p2b_axis(c, p2b_integer_attribute(node, "axis", 0), p2b_rank(index));
    p2b_value *along = KEY(c, axis, axis), *rounds = p2b_number_tensor(c, p2b_size(c, index, axis), P2B_INT64);
    p2b_sizes layer = p2b_sizes_with(ctx, index->sizes, axis, p2b_int(ctx, 1));

    p2b_loop loop = p2b_begin_loop(c, rounds, p2b_items(&x));
    p2b_value *so_far = loop.state[0];
    p2b_value *position = ONNX(c, Unsqueeze, loop.round, LIST(c, 0)), *places = ONNX(c, Gather, index, position, along);
    p2b_value *reduced = p2b_build(c, reduction,
                                   P2B_VALUES(c, p2b_shaped(ONNX(c, GatherElements, so_far, places, along), layer),
                                              p2b_shaped(ONNX(c, Gather, source, position, along), layer)));
    p2b_value *next = ONNX(c, ScatterElements, so_far, places, reduced, along);
    return p2b_end_loop(c, &loop, p2b_items(&next), p2b_type_of(ctx, x));
}

int p2b_first_normalized_axis(const p2b_call *c)
{
    bool is_by_instance = c->node->op->id == ONNX_InstanceNormalization;
    return p2b_axis(c, p2b_integer_attribute(c->node, "axis", is_by_instance ? 2 : -1), p2b_rank(c->node->result));
}

/* In the order in which runtimes recognize it. */
p2b_value *p2b_spell_norm(p2b_call *c)
{
    const p2b_node *node = c->node;
    p2b_value *x = p2b_widened(c, node->arguments[0]), *affine[] = {node->arguments[1], p2b_input(node, 2)};
    p2b_sizes axes = p2b_axis_list(c->ctx, p2b_axis_range(p2b_first_normalized_axis(c), p2b_rank(x)));
    for (size_t i = 0; node->op->id == ONNX_InstanceNormalization && i < P2B_COUNT(affine); i++)
        affine[i] = p2b_along(c, affine[i], 1, p2b_rank(x));
    x = node->op->id == ONNX_RMSNormalization ? x : ATEN(c, sub, x, ATEN(c, mean, x, axes, true));
    p2b_value *variance = ATEN(c, mean, ATEN(c, pow, x, 2), axes, true);
    x = ATEN(c, div, x, ATEN(c, sqrt, ATEN(c, add, variance, p2b_attribute(node, "epsilon"))));
    x = node->op->id == ONNX_RMSNormalization && p2b_is_filled_with(affine[0], 1) ? x : ATEN(c, mul, x, affine[0]);
    return p2b_cast(c, affine[1] ? ATEN(c, add, x, affine[1]) : x, node->result->dtype);
}

static p2b_value *spell_if_missing(p2b_call *c)
{
    if (p2b_has_operator(c, c->node->op->id))
        return NULL;
    return c->node->op->id == ONNX_GridSample ? p2b_sample_grid(c) : p2b_spell_norm(c);
}

static const p2b_rewrite COMPOSITIONS[] = {
    {reshape_to_zeros, {ONNX_Reshape}},
    {part_of_shape, {ONNX_Shape}},
    {spell_if_missing, {ONNX_GridSample, ONNX_LayerNormalization, ONNX_RMSNormalization}},
    {bit_by_bit, {ONNX_BitwiseAnd, ONNX_BitwiseOr, ONNX_BitwiseXor, ONNX_BitwiseNot}},
    {scatter_in_layers, {ONNX_ScatterElements}},
    {p2b_align_regions, {ONNX_RoiAlign}},
    {0},
};

void p2b_compose_for_opset(p2b_exporter *exporter)
{
    p2b_rewrite_model(exporter, (p2b_pass){COMPOSITIONS, .revisits = true});
}
