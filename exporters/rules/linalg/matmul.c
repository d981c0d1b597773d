/* Matrix products. A weight is transposed by a node, so its initializer stays what the state dict has. */
#include "exporters/builder/rule.h"

static p2b_value *matmul(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *y = p2b_arg(c, "other mat2 vec tensor");
    return p2b_is_empty(c, x) || p2b_is_empty(c, y) ? ATEN(c, zeros, p2b_result(c)->sizes, x->dtype)
                                                    : ONNX(c, MatMul, x, y);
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
