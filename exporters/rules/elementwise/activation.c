#include "exporters/builder/rule.h"

static p2b_value *relu(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    return p2b_is_real(x->dtype) ? ONNX(c, Relu, x) : ATEN(c, maximum, x, 0);
}

static p2b_value *relu6(p2b_call *c)
{
    return ATEN(c, clamp, p2b_self(c), 0, 6);
}

static p2b_value *hardtanh(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *low = p2b_arg(c, "min_val");
    if (!p2b_dtypes[x->dtype].is_signed && low->kind == P2B_SCALAR)
        low = P2B_VALUE(c, p2b_sym_max(low->scalar, p2b_int(c->ctx, 0)));
    return ATEN(c, clamp, x, p2b_cast(c, low, x->dtype), p2b_cast(c, p2b_arg(c, "max_val"), x->dtype));
}

static p2b_value *leaky_relu(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    double slope = p2b_arg_real(c, "negative_slope");
    return x->dtype == P2B_DOUBLE ? ATEN(c, where, ATEN(c, gt, x, 0), x, ATEN(c, mul, x, slope))
                                  : ONNX(c, LeakyRelu, x, KEY(c, alpha, slope));
}

static p2b_value *prelu(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *slope = p2b_arg(c, "weight");
    slope = p2b_rank(x) > 1 ? p2b_along(c, slope, 1, p2b_rank(x)) : ATEN(c, view, slope, p2b_sizes_new(c->ctx, 0));
    return p2b_shaped(ONNX(c, PRelu, x, slope), x->sizes);
}

static p2b_value *elu(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *y;
    double alpha = p2b_arg_real(c, "alpha"), input_scale = p2b_arg_real(c, "input_scale");
    if (input_scale == 1 && x->dtype != P2B_DOUBLE)
        y = p2b_shaped(ONNX(c, Elu, x, KEY(c, alpha, alpha)), x->sizes);
    else
        y = ATEN(c, where, ATEN(c, gt, x, 0), x, ATEN(c, mul, ATEN(c, expm1, ATEN(c, mul, x, input_scale)), alpha));
    return ATEN(c, mul, y, p2b_arg(c, "scale"));
}

static p2b_value *selu(p2b_call *c)
{
    return ATEN(c, elu, p2b_self(c), 1.6732632423543772, 1.0507009873554805);
}

static p2b_value *celu(p2b_call *c)
{
    return ATEN(c, elu, p2b_self(c), p2b_arg(c, "alpha"), 1, 1 / p2b_arg_real(c, "alpha"));
}

/* Without Gelu, both forms are spelled as runtimes expect them, so that they fuse them. OpenCV may crash on an
 * exact one that halves first. */
static p2b_value *gelu(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *step;
    const char *approximation = p2b_arg_text(c, "approximate", "none");
    bool is_exact = p2b_same_text(approximation, "none");
    p2b_require(c, is_exact || p2b_same_text(approximation, "tanh"), "the approximation is unknown");
    if (p2b_prefers_native(c, ONNX_Gelu, x))
        return ONNX(c, Gelu, x, KEY(c, approximate, approximation));
    if (!is_exact) {
        p2b_value *cubic = ATEN(c, add, x, ATEN(c, mul, ATEN(c, pow, x, 3), 0.044715));
        step = ATEN(c, tanh, ATEN(c, mul, cubic, sqrt(2 / M_PI)));
    } else {
        p2b_value *scaled = ATEN(c, div, x, M_SQRT2);
        step = p2b_has_kernel(c, ONNX_Erf, x->dtype) ? ONNX(c, Erf, scaled) : ATEN(c, erf, scaled);
    }
    step = ATEN(c, add, step, 1);
    return is_exact ? ATEN(c, mul, ATEN(c, mul, x, step), 0.5) : ATEN(c, mul, ATEN(c, mul, x, 0.5), step);
}

/* OpenCV misreads `beta` if it is given, so it is left at its default of one half. */
static p2b_value *hardsigmoid(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    return x->dtype == P2B_DOUBLE ? ATEN(c, div, ATEN(c, relu6, ATEN(c, add, x, 3)), 6)
                                  : ONNX(c, HardSigmoid, x, KEY(c, alpha, 1.0 / 6));
}

static p2b_value *log_one_plus_exp(p2b_call *c, p2b_value *x)
{
    return p2b_has_kernel(c, ONNX_Softplus, x->dtype) ? p2b_shaped(ONNX(c, Softplus, x), x->sizes)
                                                      : ATEN(c, logaddexp, x, 0);
}

/* x times a gate that x itself opens. */
static p2b_value *self_gated(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    p2b_op_id op = c->node->op->id, native = op == ATEN_hardswish ? ONNX_HardSwish : ONNX_Mish;
    if (op != ATEN_silu && p2b_prefers_native(c, native, x))
        return p2b_emit(c, native, &x, 1, NULL);
    return ATEN(c, mul, x,
                op == ATEN_silu        ? ATEN(c, sigmoid, x)
                : op == ATEN_hardswish ? ATEN(c, hardsigmoid, x)
                                       : ATEN(c, tanh, log_one_plus_exp(c, x)));
}

static p2b_value *softplus(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *beta = p2b_arg(c, "beta"), *steep = ATEN(c, mul, x, beta);
    p2b_value *smooth = log_one_plus_exp(c, steep);
    smooth = p2b_is_number(beta, 1) ? smooth : ATEN(c, div, smooth, beta);
    return ATEN(c, where, ATEN(c, gt, steep, p2b_arg(c, "threshold")), x, smooth);
}

static p2b_value *log_sigmoid(p2b_call *c)
{
    return ATEN(c, neg, log_one_plus_exp(c, ATEN(c, neg, p2b_self(c))));
}

static p2b_value *shrink(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *limit = p2b_arg(c, "lambd");
    p2b_value *outside =
        c->node->op->id == ATEN_hardshrink ? x : ATEN(c, sub, x, ATEN(c, mul, ATEN(c, sign, x), limit));
    return ATEN(c, where, ATEN(c, le, ATEN(c, abs, x), limit), 0, outside);
}

static p2b_value *threshold(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    return ATEN(c, masked_fill, x, ATEN(c, le, x, p2b_cast(c, p2b_arg(c, "threshold"), x->dtype)), p2b_arg(c, "value"));
}

static p2b_value *glu(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    int axis = p2b_arg_axis(c, "dim", p2b_rank(x));
    p2b_sym *half = p2b_sym_over(p2b_size(c, x, axis), 2);
    return ATEN(c, mul, ATEN(c, slice, x, axis, 0, half),
                ATEN(c, sigmoid, ATEN(c, slice, x, axis, half, p2b_sym_times(half, 2))));
}

static p2b_value *softmax(p2b_call *c)
{
    p2b_op_id op = c->node->op->id;
    p2b_value *x = p2b_cast(c, p2b_self(c), p2b_result(c)->dtype), *rows = p2b_rank(x) ? x : p2b_flatten(c, x);
    p2b_value *axis = KEY(c, axis, p2b_arg_axis(c, "dim", p2b_rank(x)));
    p2b_ignore(c, "dtype half_to_float");
    bool is_log = op == ATEN_log_softmax || op == ATEN__log_softmax;
    p2b_value *y = is_log ? ONNX(c, LogSoftmax, rows, axis) : ONNX(c, Softmax, rows, axis);
    return ATEN(c, view, p2b_shaped(y, rows->sizes), x->sizes);
}

/* A row that is all -inf gives zeros. */
static p2b_value *safe_softmax(p2b_call *c)
{
    p2b_value *is_empty = ATEN(c, all, ATEN(c, isneginf, p2b_self(c)), p2b_any(c, "dim"), true);
    return ATEN(c, where, is_empty, 0, softmax(c));
}

static p2b_value *softmax_gradient(p2b_call *c)
{
    p2b_value *gradient = p2b_self(c), *y = p2b_arg(c, "output");
    p2b_value *mean = ATEN(c, sum, ATEN(c, mul, gradient, y), p2b_any(c, "dim"), true);
    p2b_ignore(c, "input_dtype"); /* the result's */
    return p2b_cast(c, ATEN(c, mul, y, ATEN(c, sub, gradient, mean)), p2b_result(c)->dtype);
}

const p2b_rule p2b_activation_rules[] = {
    {ATEN_relu, relu},
    {ATEN_relu6, relu6},
    {ATEN_hardtanh, hardtanh},
    {ATEN_leaky_relu, leaky_relu},
    {ATEN_prelu, prelu},
    {ATEN_elu, elu, P2B_WIDENED},
    {ATEN_selu, selu},
    {ATEN_celu, celu},
    {ATEN_gelu, gelu, P2B_WIDENED},
    {ATEN_hardsigmoid, hardsigmoid},
    {ATEN_hardswish, self_gated, P2B_WIDENED},
    {ATEN_silu, self_gated, P2B_WIDENED},
    {ATEN_mish, self_gated, P2B_WIDENED},
    {ATEN_softplus, softplus, P2B_WIDENED},
    {ATEN_log_sigmoid, log_sigmoid, P2B_WIDENED},
    {ATEN_hardshrink, shrink},
    {ATEN_softshrink, shrink, P2B_WIDENED},
    {ATEN_threshold, threshold, P2B_WIDENED},
    {ATEN_glu, glu, P2B_WIDENED},
    {ATEN_softmax, softmax},
    {ATEN__softmax, softmax},
    {ATEN_log_softmax, softmax},
    {ATEN__log_softmax, softmax},
    {ATEN__safe_softmax, safe_softmax},
    {ATEN__softmax_backward_data, softmax_gradient, P2B_WIDENED},
    {0},
};
