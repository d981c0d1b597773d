/* Matrix products. A weight is transposed by a node, so its initializer stays what the state dict has. */
#include "exporters/builder/rule.h"

static bool may_be_zero(p2b_sym *size)
{
    return size->min <= 0;
}

/* Spells out how `x` broadcasts to the result's batch: along every axis, or only along those that may be empty. */
static p2b_value *spread(p2b_call *c, p2b_value *x, bool is_everywhere)
{
    p2b_sizes result = p2b_result(c)->sizes, sizes = x->sizes;
    bool grows = false;
    while (sizes.count < result.count)
        sizes = p2b_sizes_insert(c->ctx, sizes, 0, p2b_int(c->ctx, 1));
    for (int axis = 0; axis < result.count - 2; axis++)
        if (p2b_is(sizes.at[axis], 1) && !p2b_is(result.at[axis], 1) &&
            (is_everywhere || may_be_zero(result.at[axis]))) {
            sizes = p2b_sizes_with(c->ctx, sizes, axis, result.at[axis]);
            grows = true;
        }
    return grows ? ATEN(c, expand, x, sizes) : x;
}

/* Whether the result can have elements though the inner axis is empty. */
static bool may_sum_nothing(p2b_call *c, p2b_sym *inner)
{
    P2B_EACH (p2b_sym *, size, p2b_result(c)->sizes)
        if (p2b_is(p2b_sym_at_most(size, inner), true))
            return false;
    return may_be_zero(inner);
}

/* ONNX Runtime does not broadcast a batch to 0, and takes an empty `y` for a single matrix. Over an empty inner axis it
 * sets only the first matrix of the result. */
static p2b_value *batched_product(p2b_call *c, p2b_value *x, p2b_value *y)
{
    p2b_sym *inner = p2b_size(c, x, -1);
    x = spread(c, x, p2b_rank(x) >= p2b_rank(y) && (may_be_zero(inner) || may_be_zero(p2b_size(c, y, -1))));
    p2b_value *product = p2b_shaped(ONNX(c, MatMul, x, spread(c, y, false)), p2b_result(c)->sizes);
    if (!may_sum_nothing(c, inner))
        return product;
    return ONNX(c, Where, p2b_sym_less(p2b_int(c->ctx, 0), inner), product, 0);
}

/* The stack of matrices whose batch axes were merged to make `x`, as a caller of bmm has to. Otherwise `x`. */
static p2b_value *before_merging(p2b_value *x)
{
    p2b_value *stack = p2b_operand_of(x, ONNX_Reshape, 0);
    bool is_merged = stack && stack->sizes.at && p2b_rank(x) == 3 && p2b_rank(stack) > 3;
    for (int back = 1; is_merged && back <= 2; back++)
        is_merged = x->sizes.at[3 - back] == stack->sizes.at[p2b_rank(stack) - back];
    return is_merged ? stack : x;
}

static p2b_sizes batch_of(p2b_call *c, const p2b_value *x)
{
    return p2b_sizes_part(c->ctx, x->sizes, 0, p2b_rank(x) - 2);
}

/* A vector becomes a matrix: with one, ONNX Runtime drops the other factor's transpose, and fails on empty ones. */
static p2b_value *matmul(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *y = p2b_arg(c, "other mat2 vec tensor");
    p2b_sizes sizes = p2b_result(c)->sizes;
    if (p2b_is_empty(c, x) || p2b_is_empty(c, y))
        return ATEN(c, zeros, sizes, x->dtype);
    if (p2b_rank(y) == 1)
        return ATEN(c, view, ATEN(c, matmul, x, ATEN(c, unsqueeze, y, 1)), sizes);
    if (p2b_rank(y) == 2)
        return ONNX(c, MatMul, x, y);
    if (p2b_rank(x) == 1)
        return ATEN(c, view, ATEN(c, matmul, ATEN(c, unsqueeze, x, 0), y), sizes);
    p2b_value *left = before_merging(x), *right = before_merging(y);
    if (left != x && right != y && x->sizes.at[0] == y->sizes.at[0] &&
        p2b_sizes_equal(batch_of(c, left), batch_of(c, right)))
        return ATEN(c, view, ATEN(c, matmul, left, right), sizes);
    return batched_product(c, x, y);
}

static bool suits_gemm(const p2b_value *x, const p2b_value *weight, const p2b_value *bias)
{
    return p2b_is_real(x->dtype) && p2b_rank(x) == 2 && p2b_rank(weight) == 2 && bias && p2b_rank(bias) <= 2 &&
           x->sizes.at[1]->min > 0;
}

static p2b_value *linear(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *weight = p2b_arg(c, "weight"), *bias = p2b_optional(c, "bias");
    if (suits_gemm(x, weight, bias))
        return p2b_shaped(ONNX(c, Gemm, x, weight, bias, KEY(c, transB, 1)),
                          p2b_sizes_with(c->ctx, x->sizes, 1, weight->sizes.at[0]));
    p2b_value *product = ATEN(c, matmul, x, ATEN(c, t, weight));
    return bias ? ATEN(c, add, product, bias) : product;
}

/* With a beta of 0, PyTorch ignores the addend, even its NaNs. */
static p2b_value *add_scaled(p2b_call *c, p2b_value *product)
{
    p2b_value *addend = p2b_self(c), *alpha = p2b_arg(c, "alpha"), *beta = p2b_arg(c, "beta");
    if (!p2b_is_real(product->dtype)) {
        alpha = p2b_cast(c, alpha, product->dtype);
        beta = p2b_cast(c, beta, product->dtype);
    }
    product = ATEN(c, mul, product, alpha);
    return p2b_is_number(beta, 0) ? product : ATEN(c, add, product, ATEN(c, mul, addend, beta));
}

static p2b_value *add_product(p2b_call *c)
{
    p2b_value *addend = p2b_self(c), *x = p2b_arg(c, "mat1 batch1 mat"), *y = p2b_arg(c, "mat2 batch2 vec");
    if (p2b_is_number(p2b_arg(c, "alpha"), 1) && p2b_is_number(p2b_arg(c, "beta"), 1) && suits_gemm(x, y, addend))
        return ONNX(c, Gemm, x, y, addend);
    return add_scaled(c, ATEN(c, matmul, x, y));
}

static p2b_value *add_all_products(p2b_call *c)
{
    p2b_value *products = ATEN(c, matmul, p2b_arg(c, "batch1"), p2b_arg(c, "batch2"));
    return add_scaled(c, ATEN(c, sum, products, 0, false, products->dtype));
}

static p2b_value *add_outer(p2b_call *c)
{
    return add_scaled(c, ATEN(c, outer, p2b_arg(c, "vec1"), p2b_arg(c, "vec2")));
}

static p2b_value *outer(p2b_call *c)
{
    return ATEN(c, mul, ATEN(c, unsqueeze, p2b_self(c), 1), p2b_arg(c, "vec2"));
}

static p2b_value *bilinear(p2b_call *c)
{
    p2b_value *bias = p2b_optional(c, "bias");
    p2b_value *product =
        ATEN(c, einsum, "...i,oij,...j->...o", LIST(c, p2b_self(c), p2b_arg(c, "weight"), p2b_arg(c, "input2")));
    return bias ? ATEN(c, add, product, bias) : product;
}

const p2b_rule p2b_matmul_rules[] = {
    {ATEN_matmul, matmul},
    {ATEN_mm, matmul},
    {ATEN_mv, matmul},
    {ATEN_dot, matmul},
    {ATEN_linear, linear},
    {ATEN_addmm, add_product},
    {ATEN_baddbmm, add_product},
    {ATEN_addmv, add_product},
    {ATEN_outer, outer},
    {ATEN_bilinear, bilinear},
    {ATEN_addbmm, add_all_products, P2B_WIDENED},
    {ATEN_addr, add_outer, P2B_WIDENED},
    {0},
};
