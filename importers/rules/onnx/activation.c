#include "importers/driver/rule.h"

static p2b_value *leaky_relu(p2b_call *c)
{
    return ATEN(c, leaky_relu, p2b_in(c, 0), p2b_float_or(c, "alpha", 0.01F));
}

static p2b_value *prelu(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0), *slope = p2b_in(c, 1);
    if (p2b_opset(c) < 7 && p2b_rank(slope) == 1 && p2b_rank(x) > 1)
        slope = p2b_along(c, slope, 1, p2b_rank(x));
    p2b_sym *count = p2b_sizes_product(c->ctx, slope->sizes);
    int channel_axis = p2b_rank(slope) - p2b_rank(x) + 1;
    bool is_by_channel =
        p2b_rank(x) > 1 && channel_axis >= 0 && channel_axis <= 1 && slope->sizes.at[channel_axis] == count;
    if (p2b_is_real(x->dtype) && p2b_rank(slope) <= p2b_rank(x) && (p2b_is(count, 1) || is_by_channel))
        return ATEN(c, prelu, x, p2b_reshaped(c, slope, (p2b_sizes){&count, 1}));
    return ATEN(c, where, ATEN(c, lt, x, 0), ATEN(c, mul, x, slope), x);
}

static p2b_value *elu(p2b_call *c)
{
    bool is_scaled = p2b_is_op(c, "Selu");
    if (is_scaled && p2b_opset(c) < 6) /* the defaults had fewer digits */
        return ATEN(c, elu, p2b_in(c, 0), p2b_float_or(c, "alpha", 1.6732F), p2b_float_or(c, "gamma", 1.0507F));
    return ATEN(c, elu, p2b_in(c, 0), p2b_float_or(c, "alpha", is_scaled ? 1.67326319217681884765625 : 1),
                is_scaled ? p2b_float_or(c, "gamma", 1.05070102214813232421875) : 1);
}

static p2b_value *celu(p2b_call *c)
{
    return ATEN(c, celu, p2b_in(c, 0), p2b_float_or(c, "alpha", 1));
}

static p2b_value *gelu(p2b_call *c)
{
    return ATEN(c, gelu, p2b_in(c, 0), p2b_choice(c, "approximate", "none tanh"));
}

static p2b_value *hard_sigmoid(p2b_call *c)
{
    double alpha = p2b_float_or(c, "alpha", 0.2F), beta = p2b_float_or(c, "beta", 0.5);
    if (alpha == 1.0F / 6 && beta == 0.5)
        return ATEN(c, hardsigmoid, p2b_in(c, 0));
    return ATEN(c, clamp, ATEN(c, add, ATEN(c, mul, p2b_in(c, 0), alpha), beta), 0, 1);
}

static p2b_value *swish(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    double alpha = p2b_float_or(c, "alpha", 1);
    return alpha == 1 ? ATEN(c, silu, x) : ATEN(c, mul, x, ATEN(c, sigmoid, ATEN(c, mul, x, alpha)));
}

static p2b_value *softsign(p2b_call *c)
{
    return ATEN(c, div, p2b_in(c, 0), ATEN(c, add, ATEN(c, abs, p2b_in(c, 0)), 1));
}

static p2b_value *thresholded_relu(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0); /* PyTorch's threshold would let NaN through */
    return ATEN(c, where, ATEN(c, gt, x, p2b_float_or(c, "alpha", 1)), x, 0);
}

/* Above its threshold PyTorch returns x, which the default of 20 makes too early for float64. */
static p2b_value *softplus(p2b_call *c)
{
    return ATEN(c, softplus, p2b_in(c, 0), 1, p2b_in(c, 0)->dtype == P2B_DOUBLE ? 40 : 20);
}

static p2b_value *shrink(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    double limit = p2b_float_or(c, "lambd", 0.5), bias = p2b_float_or(c, "bias", 0);
    p2b_value *upper = ATEN(c, where, ATEN(c, gt, x, limit), ATEN(c, sub, x, bias), 0);
    return p2b_cast(c, ATEN(c, where, ATEN(c, lt, x, -limit), ATEN(c, add, x, bias), upper), x->dtype);
}

static p2b_value *along_axis(p2b_call *c, p2b_value *x, int axis)
{
    if (p2b_twin(c))
        return p2b_build(c, p2b_twin(c), P2B_VALUES(c, x, axis));
    p2b_value *positions = p2b_along(c, p2b_iota(c, p2b_size(c, x, axis)), axis, p2b_rank(x));
    return p2b_cast(c, ATEN(c, eq, ATEN(c, argmax, x, axis, true), positions), x->dtype);
}

/* Before opset 13, all the axes from `axis` on counted as one. */
static p2b_value *softmax(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    int axis = p2b_axis_or(c, "axis", p2b_opset(c) < 13 ? 1 : -1, p2b_rank(x));
    if (p2b_opset(c) >= 13 || axis >= p2b_rank(x) - 1)
        return along_axis(c, x, axis);
    return ATEN(c, reshape, along_axis(c, ATEN(c, flatten, x, axis), axis), x->sizes);
}

const p2b_import_rule p2b_activation_imports[] = {
    {"Celu", celu},
    {"Elu", elu},
    {"Gelu", gelu},
    {"HardSigmoid", hard_sigmoid},
    {"HardSwish", NULL, ATEN_hardswish},
    {"Hardmax", softmax},
    {"LeakyRelu", leaky_relu},
    {"LogSoftmax", softmax, ATEN_log_softmax},
    {"Mish", NULL, ATEN_mish},
    {"PRelu", prelu},
    {"Relu", NULL, ATEN_relu},
    {"Selu", elu},
    {"Shrink", shrink},
    {"Sigmoid", NULL, ATEN_sigmoid},
    {"Softmax", softmax, ATEN_softmax},
    {"Softplus", softplus},
    {"Softsign", softsign},
    {"Swish", swish},
    {"ThresholdedRelu", thresholded_relu},
    {0},
};
