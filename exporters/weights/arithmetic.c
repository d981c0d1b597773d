/* Recipes that compute, with the kernels that fold constants. */
#include "bridge/ops/fold.h"
#include "exporters/weights/derivations.h"

enum {
    MOST_OPERANDS = 3,
    LARGEST_HELD = 1 << 14, /* elements of a reduction's result that are computed once, and kept */
    MOST_TERMS = 1 << 10,   /* of one that is not */
};

/* These make nearly all the work, as when a norm scales a weight. */
static bool combine_floats(p2b_op_id op, const float *a, const float *b, float *result, int64_t count)
{
    for (int64_t i = 0; op == ONNX_Mul && i < count; i++)
        result[i] = a[i] * b[i];
    for (int64_t i = 0; op == ONNX_Div && i < count; i++)
        result[i] = a[i] / b[i];
    for (int64_t i = 0; op == ONNX_Add && i < count; i++)
        result[i] = a[i] + b[i];
    return op == ONNX_Mul || op == ONNX_Div || op == ONNX_Add;
}

static int64_t compute_elementwise(p2b_reader *reader, const p2b_tensor *derived, int64_t first, int64_t count,
                                   void *block)
{
    const p2b_node *node = derived->recipe.settings;
    const p2b_tensor *const *operands = derived->recipe.operands;
    size_t operand_count = derived->recipe.operand_count;
    uint64_t *room = p2b_borrow(reader, &count, operand_count * sizeof *room), *inputs[MOST_OPERANDS] = {0};
    for (size_t i = 0; i < operand_count; i++)
        p2b_read_block(reader, operands[i], first, count, inputs[i] = room + (int64_t)i * count);
    if (derived->dtype == P2B_FLOAT && operand_count == 2 &&
        combine_floats(node->op->id, (void *)inputs[0], (void *)inputs[1], block, count))
        return count;
    for (int64_t at = 0; at < count; at++) {
        p2b_number x[MOST_OPERANDS] = {0};
        for (size_t i = 0; i < operand_count; i++)
            x[i] = p2b_load(operands[i]->dtype, inputs[i], at);
        p2b_store(derived->dtype, block, at, p2b_fold_element(node, p2b_is_real(operands[0]->dtype), x));
    }
    return count;
}

static bool is_computable(p2b_dtype dtype)
{
    return p2b_has_elements(dtype) && dtype != P2B_UINT64;
}

/* A node that may fail is left to fail in the run. */
static bool may_fail(const p2b_node *node, const p2b_tensor *const *inputs)
{
    if (p2b_is_real(inputs[0]->dtype) || !p2b_has_word("Div Mod Pow", node->op->name))
        return false;
    const p2b_tensor *right = inputs[1];
    return !right->elements || right->count != 1 || p2b_load(right->dtype, right->elements, 0).integer <= 0;
}

const p2b_tensor *p2b_derive_elementwise(p2b_context *ctx, const p2b_node *node, p2b_dtype dtype,
                                         const p2b_tensor *const *inputs, size_t count)
{
    const p2b_tensor *operands[MOST_OPERANDS];
    int64_t sizes[P2B_MAX_RANK];
    int rank = 0;
    for (size_t i = 0; i < count; i++) {
        if (!inputs[i] || !is_computable(inputs[i]->dtype))
            return NULL;
        p2b_broadcast_numbers(&rank, sizes, inputs[i]->rank, inputs[i]->sizes);
    }
    if (!count || count > MOST_OPERANDS || (node->op->id == ONNX_Clip && count < MOST_OPERANDS) ||
        !is_computable(dtype) || may_fail(node, inputs))
        return NULL;
    for (size_t i = 0; i < count; i++)
        operands[i] = p2b_repeated_to(ctx, inputs[i], rank, sizes);
    /* Later passes change the graph's nodes in place. */
    return p2b_derived(
        ctx, dtype, rank, sizes,
        (p2b_recipe){compute_elementwise, p2b_duplicate(ctx, node, 1, sizeof *node), operands, count, .cost = 1});
}

/* The operand has the reduced axes last. */
static int64_t compute_reduction(p2b_reader *reader, const p2b_tensor *derived, int64_t first, int64_t count,
                                 void *block)
{
    const p2b_node step = {derived->recipe.settings};
    const p2b_tensor *x = derived->recipe.operands[0];
    int64_t length = x->count / derived->count, all = count * length, most = all;
    void *terms = p2b_borrow(reader, &most, p2b_dtypes[x->dtype].size);
    p2b_number total = {0};
    for (int64_t at = 0; at < all; at++) {
        if (at % most == 0)
            p2b_read_block(reader, x, first * length + at, p2b_least(most, all - at), terms);
        p2b_number pair[MOST_OPERANDS] = {total, p2b_load(x->dtype, terms, at % most)};
        total = at % length ? p2b_fold_element(&step, p2b_is_real(x->dtype), pair) : pair[1];
        if ((at + 1) % length == 0)
            p2b_store(x->dtype, block, at / length,
                      step.op->id == ONNX_ReduceMean ? p2b_real_number(total.real / (double)length) : total);
    }
    return count;
}

/* A small result is often broadcast, as a weight's norm is, and would then be computed again and again. */
const p2b_tensor *p2b_derive_reduction(const p2b_call *c, p2b_op_id op, const p2b_tensor *x, p2b_axes axes)
{
    if (!x || !is_computable(x->dtype) || (op == ONNX_ReduceMean && !p2b_is_real(x->dtype)))
        return NULL;
    int64_t order[P2B_MAX_RANK], sizes[P2B_MAX_RANK], length = 1;
    int kept = 0;
    for (int axis = 0; axis < x->rank; axis++)
        if (!p2b_has_axis(axes, axis)) {
            order[kept] = axis;
            sizes[kept++] = x->sizes[axis];
        }
    for (int axis = 0, placed = kept; axis < x->rank; axis++)
        if (p2b_has_axis(axes, axis)) {
            order[placed++] = axis;
            length *= x->sizes[axis];
        }
    bool is_held = x->count / length <= LARGEST_HELD;
    if (!is_held && length > MOST_TERMS)
        return NULL;
    const p2b_tensor *terms = p2b_permuted(c->ctx, x, order);
    const p2b_tensor *result =
        p2b_derived(c->ctx, x->dtype, kept, sizes,
                    (p2b_recipe){compute_reduction, &p2b_ops[op], &terms, 1, .cost = is_held ? 1 : (int)length});
    return is_held ? p2b_evaluated(c, result, length) : result;
}
