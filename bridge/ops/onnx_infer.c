#include "bridge/ops/onnx_infer.h"

#include "bridge/ops/fold.h"
#include "bridge/ops/infer.h"

static p2b_sym *unknown(const p2b_call *c)
{
    return p2b_fresh_symbol(c->ctx, P2B_INT64, 0, INT64_MAX);
}

static p2b_sizes sizes_of(const p2b_call *c, size_t input)
{
    return c->node->arguments[input]->sizes;
}

static p2b_sizes one_axis(const p2b_call *c, p2b_sym *size)
{
    return p2b_sizes_part(c->ctx, (p2b_sizes){&size, 1}, 0, 1);
}

static int axis_of(const p2b_call *c)
{
    return p2b_axis(c, p2b_integer_attribute(c->node, "axis", 0), sizes_of(c, 0).count);
}

p2b_axes p2b_listed_axes(const p2b_node *node, size_t index, int rank)
{
    const p2b_value *listed = p2b_input(node, index);
    p2b_axes axes = listed ? 0 : p2b_axis_range(0, rank);
    for (int64_t i = 0; listed && i < listed->tensor->count; i++) {
        int axis = (int)(p2b_load(listed->dtype, listed->tensor->elements, i).integer + rank) % rank;
        axes |= p2b_axis_range(axis, axis + 1);
    }
    return axes;
}

static p2b_sizes same(const p2b_call *c)
{
    return sizes_of(c, 0);
}

/* Unlike in PyTorch, nothing says that two dynamic sizes are equal: either may be 1. */
static p2b_sizes broadcast(const p2b_call *c, p2b_sizes a, p2b_sizes b)
{
    if (a.count < b.count)
        return broadcast(c, b, a);
    for (int i = 0, axis = a.count - b.count; i < b.count; i++, axis++)
        if (a.at[axis] != b.at[i] && !p2b_is(b.at[i], 1) && a.at[axis]->min <= 1)
            a = p2b_sizes_with(c->ctx, a, axis, p2b_is(a.at[axis], 1) || b.at[i]->min > 1 ? b.at[i] : unknown(c));
    return a;
}

static p2b_sizes elementwise(const p2b_call *c)
{
    p2b_sizes sizes = sizes_of(c, 0);
    for (size_t i = 1; i < p2b_input_count(c->node); i++)
        sizes = p2b_input(c->node, i) ? broadcast(c, sizes, sizes_of(c, i)) : sizes;
    return sizes;
}

static p2b_sizes shape(const p2b_call *c)
{
    int64_t end = p2b_integer_attribute(c->node, "end", sizes_of(c, 0).count);
    return one_axis(c, p2b_int(c->ctx, end - p2b_integer_attribute(c->node, "start", 0)));
}

/* The sizes that input 1 names, as far as it is constant. */
static p2b_sizes target(const p2b_call *c)
{
    const p2b_value *given = c->node->arguments[1];
    p2b_sizes sizes = p2b_sizes_new(c->ctx, (int)p2b_static(c, p2b_size(c, given, 0), "a rank"));
    for (int axis = 0; axis < sizes.count; axis++) {
        int64_t size = given->tensor ? p2b_load(P2B_INT64, given->tensor->elements, axis).integer : -1;
        bool is_kept = !size && c->node->op->id == ONNX_Reshape && !p2b_integer_attribute(c->node, "allowzero", 0);
        sizes.at[axis] = is_kept    ? p2b_size(c, c->node->arguments[0], axis)
                         : size < 0 ? unknown(c)
                                    : p2b_int(c->ctx, size);
    }
    return sizes;
}

static p2b_sizes expanded(const p2b_call *c)
{
    return broadcast(c, sizes_of(c, 0), target(c));
}

static p2b_sizes unsqueezed(const p2b_call *c)
{
    p2b_sizes sizes = sizes_of(c, 0);
    int rank = sizes.count + (int)c->node->arguments[1]->tensor->count;
    for (int axis = 0; axis < rank; axis++)
        if (p2b_has_axis(p2b_listed_axes(c->node, 1, rank), axis))
            sizes = p2b_sizes_insert(c->ctx, sizes, axis, p2b_int(c->ctx, 1));
    return sizes;
}

static p2b_sizes reduced(const p2b_call *c)
{
    bool keeps_axes = p2b_integer_attribute(c->node, "keepdims", c->node->op->id != ONNX_Squeeze);
    return p2b_reduced_sizes(c, sizes_of(c, 0), p2b_listed_axes(c->node, 1, sizes_of(c, 0).count), keeps_axes);
}

static p2b_sizes sliced(const p2b_call *c)
{
    p2b_sizes sizes = sizes_of(c, 0);
    for (int axis = 0; axis < sizes.count; axis++)
        if (p2b_has_axis(p2b_listed_axes(c->node, 3, sizes.count), axis))
            sizes = p2b_sizes_with(c->ctx, sizes, axis, unknown(c));
    return sizes;
}

static p2b_sizes joined(const p2b_call *c)
{
    p2b_sym *total = p2b_int(c->ctx, 0);
    for (size_t i = 0; i < p2b_input_count(c->node); i++)
        total = p2b_sym_add(total, sizes_of(c, i).at[axis_of(c)]);
    return p2b_sizes_with(c->ctx, sizes_of(c, 0), axis_of(c), total);
}

static p2b_sizes gathered(const p2b_call *c)
{
    return p2b_sizes_splice(c->ctx, sizes_of(c, 0), axis_of(c), 1, sizes_of(c, 1));
}

static p2b_sizes positions(const p2b_call *c)
{
    return p2b_sizes_insert(c->ctx, one_axis(c, unknown(c)), 0, p2b_int(c->ctx, sizes_of(c, 0).count));
}

static p2b_sizes kept_boxes(const p2b_call *c)
{
    return p2b_sizes_insert(c->ctx, one_axis(c, p2b_int(c->ctx, 3)), 0, unknown(c));
}

static p2b_sizes transposed(const p2b_call *c)
{
    p2b_sizes sizes = p2b_sizes_new(c->ctx, sizes_of(c, 0).count);
    for (int axis = 0; axis < sizes.count; axis++)
        sizes.at[axis] = sizes_of(c, 0).at[p2b_attribute(c->node, "perm")->items[axis]->scalar->min];
    return sizes;
}

static p2b_sizes (*const RULES[P2B_OP_COUNT])(const p2b_call *c) = {
    [ONNX_BitShift] = elementwise,
    [ONNX_Concat] = joined,
    [ONNX_DequantizeLinear] = same,
    [ONNX_Expand] = expanded,
    [ONNX_Gather] = gathered,
    [ONNX_Identity] = same,
    [ONNX_NonMaxSuppression] = kept_boxes,
    [ONNX_NonZero] = positions,
    [ONNX_ReduceL1] = reduced,
    [ONNX_ReduceMean] = reduced,
    [ONNX_ReduceProd] = reduced,
    [ONNX_Reshape] = target,
    [ONNX_ScatterElements] = same,
    [ONNX_Shape] = shape,
    [ONNX_Slice] = sliced,
    [ONNX_Squeeze] = reduced,
    [ONNX_Transpose] = transposed,
    [ONNX_Unsqueeze] = unsqueezed,
};

void p2b_infer_onnx_sizes(p2b_context *ctx, p2b_node *node)
{
    if (!node->op->versions || !p2b_is_kind(node->result, P2B_TENSOR) || node->result->sizes.at)
        return;
    p2b_sizes (*rule)(const p2b_call *) = p2b_is_elementwise(node->op) ? elementwise : RULES[node->op->id];
    for (size_t i = 0; i < p2b_input_count(node); i++)
        rule = !node->arguments[i] || node->arguments[i]->sizes.at ? rule : NULL;
    if (rule && !node->is_from_file)
        node->result->sizes = rule(&(p2b_call){ctx, NULL, node});
}
