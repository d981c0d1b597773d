/* Matrix products and convolutions of quantised numbers. Their sums are computed in float64, which holds them exactly
 * and, unlike int32, has fast kernels in PyTorch. */
#include "importers/rules/quantized/quantization.h"

static p2b_value *factor(p2b_call *c, p2b_value *x, p2b_value *zero)
{
    if (p2b_dtypes[x->dtype].category != P2B_INTEGER || p2b_dtypes[x->dtype].size != 1)
        p2b_refuse(c, "its factors must be int8 or uint8, not %s", p2b_dtypes[x->dtype].name);
    return p2b_centered(c, x, zero, P2B_DOUBLE);
}

/* A sum wraps around in int32, which takes more than 2^31 / 255^2 terms. */
static p2b_value *accumulated(const p2b_call *c, p2b_value *sums, p2b_sym *terms)
{
    bool may_wrap = terms->max > INT32_MAX / (UINT8_MAX * UINT8_MAX);
    return p2b_cast(c, may_wrap ? p2b_cast(c, sums, P2B_INT64) : sums, P2B_INT32);
}

static p2b_value *scaled(const p2b_call *c, p2b_value *sums, p2b_value *scale)
{
    return ATEN(c, mul, p2b_cast(c, sums, P2B_FLOAT), scale);
}

/* A vector has an element for each row. Anything else broadcasts as it is. */
static p2b_value *by_row(const p2b_call *c, p2b_value *parameter)
{
    return parameter && p2b_rank(parameter) == 1 ? ATEN(c, unsqueeze, parameter, 1) : parameter;
}

static p2b_value *integer_product(p2b_call *c, p2b_value *a, p2b_scaling of_a, p2b_value *b, p2b_scaling of_b)
{
    p2b_value *parameters[] = {of_a.scale, of_a.zero, of_b.scale, of_b.zero};
    for (size_t i = 0; i < P2B_COUNT(parameters); i++)
        if (parameters[i] && p2b_rank(parameters[i]) > (i >= 2 && p2b_rank(b) > 1) &&
            (p2b_rank(a) < 2 || p2b_rank(b) < 2))
            p2b_refuse(c, "scales and zero points for each row need factors of 2 axes or more");
    p2b_value *left = factor(c, a, by_row(c, of_a.zero)), *right = factor(c, b, of_b.zero);
    p2b_value *sums = DELEGATE(c, "MatMul", "", left, right);
    return accumulated(c, sums, p2b_size(c, a, -1));
}

p2b_value *p2b_scaled_product(p2b_call *c, p2b_value *a, p2b_scaling of_a, p2b_value *b, p2b_scaling of_b)
{
    p2b_value *sums = integer_product(c, a, of_a, b, of_b);
    return scaled(c, sums, ATEN(c, mul, of_a.scale, of_b.scale));
}

static p2b_value *matmul_integer(p2b_call *c)
{
    p2b_scaling of_a = p2b_scaling_at(c, SIZE_MAX, 2), of_b = p2b_scaling_at(c, SIZE_MAX, 3);
    return integer_product(c, p2b_in(c, 0), of_a, p2b_in(c, 1), of_b);
}

static p2b_value *linear_matmul(p2b_call *c)
{
    p2b_scaling of_a = p2b_scaling_at(c, 1, 2), of_b = p2b_scaling_at(c, 4, 5), of_y = p2b_scaling_at(c, 6, 7);
    p2b_value *sums = integer_product(c, p2b_in(c, 0), of_a, p2b_in(c, 3), of_b);
    p2b_require(c, p2b_rank(sums) > 1 || !p2b_rank(of_y.scale), "the result has no rows for its scales");
    p2b_value *ratio = ATEN(c, div, ATEN(c, mul, by_row(c, of_a.scale), of_b.scale), by_row(c, of_y.scale));
    return p2b_rounded_to(c, scaled(c, sums, ratio), by_row(c, of_y.zero), p2b_in(c, 7)->dtype);
}

static p2b_value *with_bias(const p2b_call *c, p2b_value *y, p2b_value *bias)
{
    return bias ? ATEN(c, add, y, p2b_cast(c, bias, y->dtype)) : y;
}

static p2b_value *matmul_to_float(p2b_call *c)
{
    p2b_scaling of_a = p2b_scaling_at(c, 2, 4), of_b = p2b_scaling_at(c, 3, 5);
    p2b_value *y = p2b_scaled_product(c, p2b_in(c, 0), of_a, p2b_in(c, 1), of_b);
    return p2b_cast(c, with_bias(c, y, p2b_maybe_in(c, 6)), p2b_in(c, 2)->dtype);
}

static p2b_value *dynamic_matmul(p2b_call *c)
{
    p2b_scaling of_a;
    p2b_value *a = p2b_quantize_dynamically(c, p2b_in(c, 0), &of_a);
    return with_bias(c, p2b_scaled_product(c, a, of_a, p2b_in(c, 1), p2b_scaling_at(c, 2, 3)), p2b_maybe_in(c, 4));
}

static p2b_value *gemm(p2b_call *c)
{
    p2b_value *a = p2b_in(c, 0), *b = p2b_in(c, 3);
    p2b_scaling of_a = p2b_whole_scaling_at(c, 1, 2), of_b = p2b_scaling_at(c, 4, 5);
    p2b_require(c, p2b_rank(a) == 2 && p2b_rank(b) == 2, "the factors must be matrices");
    a = p2b_int_or(c, "transA", 0) ? p2b_swap_axes(c, a, 0, 1) : a;
    b = p2b_int_or(c, "transB", 0) ? p2b_swap_axes(c, b, 0, 1) : b;
    p2b_value *sums = with_bias(c, integer_product(c, a, of_a, b, of_b), p2b_maybe_in(c, 6));
    double alpha = p2b_float_or(c, "alpha", 1);
    p2b_value *scale = ATEN(c, mul, alpha == 1 ? of_a.scale : ATEN(c, mul, of_a.scale, alpha), of_b.scale);
    if (!p2b_maybe_in(c, 7))
        return scaled(c, sums, scale);
    p2b_scaling of_y = p2b_whole_scaling_at(c, 7, 8);
    return p2b_rounded_to(c, scaled(c, sums, ATEN(c, div, scale, of_y.scale)), of_y.zero, p2b_in(c, 8)->dtype);
}

/* Padding comes after the zero point is taken off, so it stands for a real 0. */
static p2b_value *integer_convolution(p2b_call *c, p2b_value *x, p2b_value *zero, p2b_value *weight,
                                      p2b_scaling of_weight)
{
    p2b_value *centered = factor(c, weight, p2b_spread(c, of_weight, weight, 0, 0).zero);
    p2b_value *sums =
        DELEGATE(c, "Conv", "auto_pad dilations group kernel_shape pads strides", factor(c, x, zero), centered);
    return accumulated(c, sums, p2b_sizes_product(c->ctx, p2b_sizes_remove(c->ctx, weight->sizes, 0)));
}

static p2b_value *convolution_integer(p2b_call *c)
{
    p2b_value *zero = p2b_whole_scaling_at(c, SIZE_MAX, 2).zero;
    return integer_convolution(c, p2b_in(c, 0), zero, p2b_in(c, 1), p2b_scaling_at(c, SIZE_MAX, 3));
}

static p2b_value *linear_convolution(p2b_call *c)
{
    p2b_scaling of_x = p2b_whole_scaling_at(c, 1, 2), of_weight = p2b_scaling_at(c, 4, 5),
                of_y = p2b_whole_scaling_at(c, 6, 7);
    int channels = p2b_int_or(c, "channels_last", 0) ? -1 : 1;
    p2b_value *bias = p2b_maybe_in(c, 8), *x = p2b_move_axis(c, p2b_in(c, 0), channels, 1);
    p2b_value *sums = integer_convolution(c, x, of_x.zero, p2b_in(c, 3), of_weight);
    sums = with_bias(c, sums, bias ? p2b_along(c, bias, 1, p2b_rank(sums)) : NULL);
    p2b_value *ratio = ATEN(c, div, ATEN(c, mul, of_x.scale, of_weight.scale), of_y.scale);
    p2b_value *steps = scaled(c, sums, p2b_spread(c, (p2b_scaling){ratio}, sums, 1, 0).scale);
    return p2b_move_axis(c, p2b_rounded_to(c, steps, of_y.zero, p2b_in(c, 7)->dtype), 1, channels);
}

const p2b_import_rule p2b_quantized_products_imports[] = {
    {"ConvInteger", convolution_integer},
    {"MatMulInteger", matmul_integer},
    {"QLinearConv", linear_convolution},
    {"QLinearMatMul", linear_matmul, .limits = "no float8"},
    {"com.microsoft.DynamicQuantizeMatMul", dynamic_matmul},
    {"com.microsoft.MatMulIntegerToFloat", matmul_to_float},
    {"com.microsoft.QGemm", gemm},
    {"com.microsoft.QLinearConv", linear_convolution},
    {0},
};
