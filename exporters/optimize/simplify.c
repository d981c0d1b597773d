#include "exporters/optimize/optimize.h"

#include "bridge/passes/passes.h"

static p2b_value *merge_transposes(p2b_call *c)
{
    p2b_value *inner = c->node->arguments[0], *x = p2b_operand_of(inner, ONNX_Transpose, 0);
    if (!x)
        return NULL;
    const p2b_value *first = p2b_attribute(inner->producer, "perm"), *second = p2b_attribute(c->node, "perm");
    p2b_sizes order = p2b_sizes_new(c->ctx, p2b_rank(x));
    for (int axis = 0; axis < order.count; axis++)
        order.at[axis] = first->items[second->items[axis]->scalar->min]->scalar;
    return ATEN(c, permute, x, order);
}

static p2b_value *before_reshaping(const p2b_value *x)
{
    p2b_op_id op = x->producer ? x->producer->op->id : P2B_NO_OP;
    return op == ONNX_Reshape || op == ONNX_Squeeze || op == ONNX_Unsqueeze ? x->producer->arguments[0] : NULL;
}

static p2b_value *merge_reshapes(p2b_call *c)
{
    p2b_value *x = before_reshaping(c->node->arguments[0]);
    p2b_sizes sizes = c->node->result->sizes;
    return x && p2b_are_computable(c, sizes) ? ATEN(c, view, x, sizes) : NULL;
}

static p2b_value *drop_factor_of_one(p2b_call *c)
{
    return p2b_is_number(c->node->arguments[1], 1) ? c->node->arguments[0] : NULL;
}

static p2b_value *drop_double_negation(p2b_call *c)
{
    return p2b_operand_of(c->node->arguments[0], ONNX_Not, 0);
}

/* An export that has been imported since has this: see targets/portable.c. */
static p2b_value *drop_magnitude_of_count(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0];
    return p2b_is_number(p2b_operand_of(x, ONNX_Range, 0), 0) && p2b_is_number(x->producer->arguments[2], 1) ? x : NULL;
}

/* Runtimes fuse an RMS norm only if it divides. */
static p2b_value *divide_by_root(p2b_call *c)
{
    p2b_value *root = p2b_operand_of(c->node->arguments[1], ONNX_Reciprocal, 0);
    return p2b_operand_of(root, ONNX_Sqrt, 0) ? ONNX(c, Div, c->node->arguments[0], root) : NULL;
}

/* The length of `x`, if its elements are 0, 1, 2 and so on. Otherwise NULL. */
static p2b_sym *counted_length(const p2b_value *x)
{
    x = before_reshaping(x) ? before_reshaping(x) : x;
    x = p2b_is_number(p2b_operand_of(x, ONNX_Add, 1), 0) ? x->producer->arguments[0] : x;
    bool counts = p2b_is_number(p2b_operand_of(x, ONNX_Range, 0), 0) && p2b_is_number(x->producer->arguments[2], 1);
    return counts ? x->sizes.at[0] : NULL;
}

/* Positions that only count pick all of an axis. Indexing also looks them up in a range, to wrap and to check them. */
static p2b_value *drop_idle_look_up(p2b_call *c)
{
    p2b_value *table = c->node->arguments[0], *index = c->node->arguments[1];
    int axis = p2b_axis(c, p2b_integer_attribute(c->node, "axis", 0), p2b_rank(table));
    if (!p2b_rank(table) || counted_length(index) != table->sizes.at[axis])
        return NULL;
    if (p2b_rank(table) == 1 && table->dtype == index->dtype && counted_length(table))
        return index;
    return p2b_rank(index) == 1 ? table : NULL;
}

/* The stack of matrices whose batch axes were merged to make `x`, as a caller of bmm has to. Otherwise `x`. */
static p2b_value *before_merging(p2b_value *x)
{
    p2b_value *stack = p2b_operand_of(x, ONNX_Reshape, 0);
    bool is_merged = stack && p2b_rank(x) == 3 && p2b_rank(stack) > 3;
    for (int back = 1; is_merged && back <= 2; back++)
        is_merged = x->sizes.at[3 - back] == stack->sizes.at[p2b_rank(stack) - back];
    return is_merged ? stack : x;
}

static p2b_sizes batch_of(p2b_call *c, const p2b_value *x)
{
    return p2b_sizes_part(c->ctx, x->sizes, 0, p2b_rank(x) - 2);
}

static p2b_value *multiply_before_merging(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0], *y = c->node->arguments[1];
    p2b_value *left = before_merging(x), *right = before_merging(y);
    if (left == x || right == y || x->sizes.at[0] != y->sizes.at[0] ||
        !p2b_sizes_equal(batch_of(c, left), batch_of(c, right)))
        return NULL;
    return ATEN(c, view, ATEN(c, matmul, left, right), p2b_sizes_with(c->ctx, x->sizes, 2, y->sizes.at[2]));
}

static const p2b_rewrite SIMPLIFICATIONS[] = {
    {merge_transposes, {ONNX_Transpose}},
    {merge_reshapes, {ONNX_Reshape, ONNX_Squeeze, ONNX_Unsqueeze}},
    {drop_factor_of_one, {ONNX_Mul, ONNX_And}},
    {drop_double_negation, {ONNX_Not}},
    {drop_magnitude_of_count, {ONNX_Abs}},
    {divide_by_root, {ONNX_Mul}},
    {drop_idle_look_up, {ONNX_Gather}},
    {multiply_before_merging, {ONNX_MatMul}},
    {0},
};

void p2b_simplify(p2b_exporter *exporter)
{
    p2b_rewrite_model(exporter, (p2b_pass){SIMPLIFICATIONS, .revisits = true});
    p2b_drop_unused_nodes(exporter->module);
}
