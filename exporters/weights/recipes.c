/* What each ONNX operator makes of tensors that are known before a run. */
#include "bridge/ops/fold.h"
#include "bridge/ops/onnx_infer.h"
#include "exporters/weights/derivations.h"

enum {
    MOST_POSITIONS = 1 << 18
};

typedef struct {
    const p2b_call *c;
    p2b_context *ctx;
    const p2b_node *node;
    const p2b_tensor *const *inputs;
    size_t index;
    p2b_dtype dtype; /* these three are the result's */
    int rank;
    int64_t sizes[P2B_MAX_RANK];
} request;

#define COMBINE(r, op, dtype, ...)                                                                                 \
    p2b_derive_elementwise((r)->ctx, &(p2b_node){&p2b_ops[ONNX_##op]}, dtype, (const p2b_tensor *[]){__VA_ARGS__}, \
                           P2B_COUNT(((const p2b_tensor *[]){__VA_ARGS__})))

static int axis_of(const request *r)
{
    return p2b_axis(r->c, p2b_integer_attribute(r->node, "axis", 0), r->inputs[0]->rank);
}

static bool are_settings_at_hand(const request *r)
{
    for (size_t i = 1; i < p2b_input_count(r->node); i++)
        if (r->node->arguments[i] && !p2b_is_folded(r->node->arguments[i]))
            return false;
    return true;
}

static const p2b_tensor *elementwise(const request *r)
{
    return p2b_derive_elementwise(r->ctx, r->node, r->dtype, r->inputs, p2b_input_count(r->node));
}

static const p2b_tensor *reshape(const request *r)
{
    return p2b_viewed_as(r->ctx, r->inputs[0], r->rank, r->sizes);
}

static const p2b_tensor *expand(const request *r)
{
    return p2b_repeated_to(r->ctx, r->inputs[0], r->rank, r->sizes);
}

static const p2b_tensor *transpose(const request *r)
{
    int64_t order[P2B_MAX_RANK];
    for (int axis = 0; axis < r->rank; axis++)
        order[axis] = p2b_attribute(r->node, "perm")->items[axis]->scalar->number.integer;
    return p2b_permuted(r->ctx, r->inputs[0], order);
}

static int64_t setting(const request *r, size_t input, int64_t index, int64_t fallback)
{
    const p2b_value *list = p2b_input(r->node, input);
    return list ? p2b_load(list->dtype, list->tensor->elements, index).integer : fallback;
}

static const p2b_tensor *slice(const request *r)
{
    const p2b_tensor *x = are_settings_at_hand(r) ? r->inputs[0] : NULL;
    for (int64_t i = 0; x && i < r->inputs[1]->count; i++) {
        int axis = p2b_axis(r->c, setting(r, 3, i, i), r->rank);
        int64_t start = setting(r, 1, i, 0), size = x->sizes[axis];
        start = start < -size ? 0 : start < 0 ? start + size : p2b_least(start, size - 1);
        x = p2b_sliced(r->ctx, x, axis, start, setting(r, 4, i, 1), r->sizes[axis]);
    }
    return x;
}

static const p2b_tensor *split(const request *r)
{
    int64_t start = 0;
    if (!are_settings_at_hand(r) || !p2b_input(r->node, 1))
        return NULL;
    for (size_t i = 0; i < r->index; i++)
        start += setting(r, 1, (int64_t)i, 0);
    return p2b_sliced(r->ctx, r->inputs[0], axis_of(r), start, 1, r->sizes[axis_of(r)]);
}

static const p2b_tensor *concat(const request *r)
{
    return p2b_joined(r->ctx, r->inputs, p2b_input_count(r->node), axis_of(r));
}

static const p2b_tensor *gather(const request *r)
{
    const p2b_tensor *positions = r->inputs[1]->count <= MOST_POSITIONS ? p2b_evaluated(r->c, r->inputs[1], 1) : NULL;
    return p2b_gathered(r->ctx, r->inputs[0], axis_of(r), positions);
}

static const p2b_tensor *number(const request *r, p2b_dtype dtype, double value)
{
    return p2b_number_tensor(r->c, p2b_real(r->ctx, value), dtype)->tensor;
}

static const p2b_tensor *pad(const request *r)
{
    if (p2b_attribute(r->node, "mode") || p2b_input_count(r->node) != 3 || !are_settings_at_hand(r))
        return NULL;
    const p2b_tensor *x = r->inputs[0];
    for (int i = 0; x && i < 2 * r->rank; i++) {
        int64_t amount = setting(r, 1, i, 0), sizes[P2B_MAX_RANK];
        for (int axis = 0; axis < r->rank; axis++)
            sizes[axis] = axis == i % r->rank ? amount : x->sizes[axis];
        const p2b_tensor *margin = amount > 0 ? p2b_repeated_to(r->ctx, r->inputs[2], r->rank, sizes) : NULL;
        const p2b_tensor *parts[] = {margin, x, margin};
        x = amount ? p2b_joined(r->ctx, parts + i / r->rank, 2, i % r->rank) : x;
    }
    return x;
}

static const p2b_tensor *reduce(const request *r)
{
    if (!are_settings_at_hand(r))
        return NULL;
    const p2b_tensor *y =
        p2b_derive_reduction(r->c, r->node->op->id, r->inputs[0], p2b_listed_axes(r->node, 1, r->inputs[0]->rank));
    return p2b_viewed_as(r->ctx, y, r->rank, r->sizes);
}

/* As sums of products, which suits what weights have of it: an update of low rank, or a vector. */
static const p2b_tensor *matmul(const request *r)
{
    const p2b_tensor *a = r->inputs[0], *b = r->inputs[1];
    if (b->rank > 2 || a->sizes[a->rank - 1] != b->sizes[0] || r->dtype != P2B_FLOAT)
        return NULL;
    int64_t inner = b->sizes[0];
    a = p2b_viewed_as(r->ctx, a, 3, (int64_t[]){a->count / inner, 1, inner});
    b = p2b_permuted(r->ctx, p2b_viewed_as(r->ctx, b, 2, (int64_t[]){inner, b->count / inner}), (int64_t[]){1, 0});
    const p2b_tensor *y =
        p2b_derive_reduction(r->c, ONNX_ReduceSum, COMBINE(r, Mul, r->dtype, a, b), p2b_axis_range(2, 3));
    return p2b_viewed_as(r->ctx, y, r->rank, r->sizes);
}

static const p2b_tensor *along_axis(const request *r, const p2b_tensor *x)
{
    int64_t sizes[P2B_MAX_RANK];
    for (int axis = 0; axis < r->rank; axis++)
        sizes[axis] = x->rank && axis == axis_of(r) ? x->count : 1;
    return p2b_viewed_as(r->ctx, x, r->rank, sizes);
}

/* As PyTorch does it, which multiplies where ONNX divides. */
static const p2b_tensor *quantize(const request *r)
{
    const p2b_tensor *inverse = COMBINE(r, Reciprocal, P2B_FLOAT, along_axis(r, r->inputs[1]));
    const p2b_tensor *steps = COMBINE(r, Round, P2B_FLOAT, COMBINE(r, Mul, P2B_FLOAT, r->inputs[0], inverse));
    steps = COMBINE(r, Add, P2B_FLOAT, steps, COMBINE(r, Cast, P2B_FLOAT, along_axis(r, r->inputs[2])));
    return COMBINE(r, Clip, r->dtype, steps, number(r, P2B_FLOAT, (double)p2b_lowest_integer(r->dtype)),
                   number(r, P2B_FLOAT, (double)p2b_highest_integer(r->dtype)));
}

/* DequantizeLinear has none, so that integer weights stay so. */
static const p2b_tensor *(*const RECIPES[P2B_OP_COUNT])(const request *r) = {
    [ONNX_Concat] = concat,       [ONNX_Expand] = expand,     [ONNX_Gather] = gather,
    [ONNX_MatMul] = matmul,       [ONNX_Pad] = pad,           [ONNX_QuantizeLinear] = quantize,
    [ONNX_ReduceMax] = reduce,    [ONNX_ReduceMean] = reduce, [ONNX_ReduceMin] = reduce,
    [ONNX_ReduceProd] = reduce,   [ONNX_ReduceSum] = reduce,  [ONNX_Reshape] = reshape,
    [ONNX_Slice] = slice,         [ONNX_Split] = split,       [ONNX_Squeeze] = reshape,
    [ONNX_Transpose] = transpose, [ONNX_Unsqueeze] = reshape,
};

const p2b_tensor *p2b_recipe_for(const p2b_call *c, const p2b_node *node, const p2b_tensor *const *inputs, size_t index)
{
    const p2b_value *result = p2b_items(&(p2b_value *){node->result}).at[index];
    const p2b_tensor *(*recipe)(const request *) = p2b_is_elementwise(node->op) ? elementwise : RECIPES[node->op->id];
    request r = {c, c->ctx, node, inputs, index, result->dtype, p2b_rank(result)};
    p2b_sizes_static(result->sizes, r.sizes);
    const p2b_tensor *made = recipe ? recipe(&r) : NULL;
    bool fits = made && made->dtype == r.dtype && made->rank == r.rank;
    for (int axis = 0; fits && axis < r.rank; axis++)
        fits = made->sizes[axis] == r.sizes[axis];
    return fits ? made : NULL;
}
