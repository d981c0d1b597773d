/* The operators that a gradient leaves in a graph, as when a model differentiates its own energy. */
#include "exporters/builder/rule.h"

static p2b_value *incoming(p2b_call *c)
{
    return p2b_arg(c, "grad_output grad_out");
}

static p2b_value *times(p2b_call *c, p2b_value *slope)
{
    return ATEN(c, mul, incoming(c), slope);
}

static p2b_value *one_minus(p2b_call *c, p2b_value *x)
{
    return ATEN(c, add, ATEN(c, neg, x), 1);
}

static p2b_value *of_tanh(p2b_call *c)
{
    return times(c, one_minus(c, ATEN(c, mul, p2b_arg(c, "output"), p2b_arg(c, "output"))));
}

static p2b_value *of_sigmoid(p2b_call *c)
{
    return times(c, ATEN(c, mul, p2b_arg(c, "output"), one_minus(c, p2b_arg(c, "output"))));
}

/* The second result is only for the next operator, which does without it. */
static p2b_value *log_sigmoid_with_buffer(p2b_call *c)
{
    return LIST(c, ATEN(c, log_sigmoid, p2b_self(c)), p2b_refused_if_read(c, 1, "it is asked for its working buffer"));
}

static p2b_value *of_log_sigmoid(p2b_call *c)
{
    p2b_ignore(c, "buffer");
    return times(c, ATEN(c, sigmoid, ATEN(c, neg, p2b_arg(c, "self"))));
}

static p2b_value *of_silu(p2b_call *c)
{
    p2b_value *x = p2b_arg(c, "self"), *gate = ATEN(c, sigmoid, x);
    return times(c, ATEN(c, mul, gate, ATEN(c, add, ATEN(c, mul, x, one_minus(c, gate)), 1)));
}

static p2b_value *of_mish(p2b_call *c)
{
    p2b_value *x = p2b_arg(c, "self"), *gate = ATEN(c, tanh, ATEN(c, softplus, x));
    return times(c, ATEN(c, add, gate,
                         ATEN(c, mul, ATEN(c, mul, x, ATEN(c, sigmoid, x)), one_minus(c, ATEN(c, mul, gate, gate)))));
}

static p2b_value *of_gelu(p2b_call *c)
{
    const double cubic = 0.044715, scale = M_SQRT2 * M_2_SQRTPI / 2;
    p2b_value *x = p2b_arg(c, "self"), *square = ATEN(c, mul, x, x), *gate, *slope;
    if (p2b_same_text(p2b_arg_text(c, "approximate", "none"), "tanh")) {
        gate = ATEN(c, tanh, ATEN(c, mul, x, ATEN(c, add, ATEN(c, mul, square, scale * cubic), scale)));
        slope = ATEN(c, mul, one_minus(c, ATEN(c, mul, gate, gate)),
                     ATEN(c, add, ATEN(c, mul, square, 3 * scale * cubic), scale));
    } else {
        gate = ATEN(c, erf, ATEN(c, mul, x, M_SQRT1_2));
        slope = ATEN(c, mul, ATEN(c, exp, ATEN(c, mul, square, -0.5)), scale);
    }
    return times(c, ATEN(c, mul, ATEN(c, add, ATEN(c, add, gate, 1), ATEN(c, mul, x, slope)), 0.5));
}

static p2b_value *of_softplus(p2b_call *c)
{
    p2b_value *x = ATEN(c, mul, p2b_arg(c, "self"), p2b_arg(c, "beta"));
    return ATEN(c, where, ATEN(c, gt, x, p2b_arg(c, "threshold")), incoming(c), times(c, ATEN(c, sigmoid, x)));
}

static p2b_value *of_threshold(p2b_call *c)
{
    return ATEN(c, where, ATEN(c, le, p2b_arg(c, "self"), p2b_arg(c, "threshold")), 0, incoming(c));
}

static p2b_value *of_leaky_relu(p2b_call *c)
{
    p2b_ignore(c, "self_is_result"); /* which has the same sign */
    return ATEN(c, where, ATEN(c, gt, p2b_arg(c, "self"), 0), incoming(c), times(c, p2b_arg(c, "negative_slope")));
}

static p2b_value *of_elu(p2b_call *c)
{
    p2b_value *x = p2b_arg(c, "self_or_result");
    double scale = p2b_arg_real(c, "scale"), depth = p2b_arg_real(c, "alpha") * scale,
           inner = p2b_arg_real(c, "input_scale");
    p2b_value *below =
        p2b_flag(c, "is_result") ? ATEN(c, add, x, depth) : ATEN(c, mul, ATEN(c, exp, ATEN(c, mul, x, inner)), depth);
    return times(c, ATEN(c, where, ATEN(c, le, x, 0), ATEN(c, mul, below, inner), scale));
}

static p2b_value *between(p2b_call *c, p2b_value *low, p2b_value *high, p2b_value *gradient)
{
    p2b_value *x = p2b_arg(c, "self");
    return ATEN(c, where, ATEN(c, logical_or, ATEN(c, le, x, low), ATEN(c, ge, x, high)), 0, gradient);
}

static p2b_value *of_hardtanh(p2b_call *c)
{
    return between(c, p2b_arg(c, "min_val"), p2b_arg(c, "max_val"), incoming(c));
}

static p2b_value *of_hardsigmoid(p2b_call *c)
{
    return between(c, P2B_VALUE(c, -3), P2B_VALUE(c, 3), ATEN(c, div, incoming(c), 6));
}

static p2b_value *of_hardswish(p2b_call *c)
{
    p2b_value *x = p2b_arg(c, "self"), *inner = times(c, ATEN(c, add, ATEN(c, div, x, 3), 0.5));
    return ATEN(c, where, ATEN(c, ge, x, 3), incoming(c), ATEN(c, where, ATEN(c, le, x, -3), 0, inner));
}

static p2b_value *of_log_softmax(p2b_call *c)
{
    p2b_value *total = ATEN(c, sum, incoming(c), p2b_arg(c, "dim"), true);
    p2b_ignore(c, "input_dtype");
    return p2b_cast(c, ATEN(c, sub, incoming(c), ATEN(c, mul, ATEN(c, exp, p2b_arg(c, "output")), total)),
                    p2b_result(c)->dtype);
}

static p2b_value *of_squared_error(p2b_call *c)
{
    p2b_value *x = p2b_arg(c, "self"), *y = times(c, ATEN(c, mul, ATEN(c, sub, x, p2b_arg(c, "target")), 2));
    return p2b_arg_int(c, "reduction") == 1 ? ATEN(c, div, y, p2b_sizes_product(c->ctx, x->sizes)) : y;
}

static p2b_value *of_part(p2b_call *c)
{
    p2b_value *zeros = ATEN(c, zeros, p2b_arg_sizes(c, "input_sizes"), incoming(c)->dtype);
    if (c->node->op->id == ATEN_select_backward)
        return ATEN(c, select_scatter, zeros, incoming(c), p2b_arg(c, "dim"), p2b_arg(c, "index"));
    return ATEN(c, slice_scatter, zeros, incoming(c), p2b_arg(c, "dim"), p2b_arg(c, "start"), p2b_arg(c, "end"),
                p2b_arg(c, "step"));
}

static p2b_value *sum_over(p2b_call *c, p2b_value *x, p2b_axes axes)
{
    return axes ? ATEN(c, sum, x, p2b_axis_list(c->ctx, axes)) : x;
}

static p2b_value *of_layer_norm(p2b_call *c)
{
    p2b_value *x = p2b_arg(c, "input"), *weight = p2b_optional(c, "weight"), *scale = p2b_arg(c, "rstd");
    int first = p2b_rank(x) - p2b_arg_sizes(c, "normalized_shape").count;
    p2b_require(c, first >= 0, "the input must have the normalised axes");
    p2b_sizes axes = p2b_axis_list(c->ctx, p2b_axis_range(first, p2b_rank(x)));
    p2b_value *normed = ATEN(c, mul, ATEN(c, sub, x, p2b_arg(c, "mean")), scale),
              *inner = weight ? times(c, weight) : incoming(c);
    p2b_value *along = ATEN(c, mul, normed, ATEN(c, mean, ATEN(c, mul, inner, normed), axes, true));
    p2b_ignore(c, "bias output_mask");
    return LIST(c, ATEN(c, mul, ATEN(c, sub, ATEN(c, sub, inner, ATEN(c, mean, inner, axes, true)), along), scale),
                sum_over(c, times(c, normed), p2b_axis_range(0, first)),
                sum_over(c, incoming(c), p2b_axis_range(0, first)));
}

/* The other kind of convolution. What a stride left unread comes back as output padding, or is cut off. */
static p2b_value *of_convolution(p2b_call *c)
{
    p2b_value *x = p2b_arg(c, "input"), *weight = p2b_arg(c, "weight"), *gradient = incoming(c);
    int count = p2b_rank(weight) - 2;
    bool is_transposed = p2b_flag(c, "transposed");
    p2b_require(c, count > 0 && p2b_rank(x) == count + 2 && p2b_rank(gradient) == count + 2,
                "its operands must have equal ranks");
    p2b_sizes stride = p2b_arg_window(c, "stride", count, 1), padding = p2b_arg_window(c, "padding", count, 0);
    p2b_sizes dilation = p2b_arg_window(c, "dilation", count, 1), extra = p2b_repeated(c, count, 0);
    for (int i = 0; !is_transposed && i < count; i++)
        extra.at[i] = p2b_sym_plus(stride.at[i], -1);
    p2b_value *y = ATEN(c, convolution, gradient, weight, NULL, stride, padding, dilation, (bool)!is_transposed, extra,
                        p2b_arg(c, "groups"));
    for (int axis = 2; axis < count + 2; axis++)
        y = ATEN(c, slice, y, axis, 0, x->sizes.at[axis]);
    p2b_ignore(c, "bias_sizes output_padding output_mask");
    p2b_values recorded = p2b_items(&c->node->result);
    return LIST(c, y,
                recorded.count > 1 && recorded.at[1]
                    ? p2b_refused_if_read(c, 1, "it is asked for the weight's gradient")
                    : weight,
                sum_over(c, gradient, p2b_axis_range(0, count + 2) & ~p2b_axis_range(1, 2)));
}

const p2b_rule p2b_gradient_rules[] = {
    {ATEN_tanh_backward, of_tanh, P2B_WIDENED},
    {ATEN_sigmoid_backward, of_sigmoid, P2B_WIDENED},
    {ATEN_log_sigmoid_forward, log_sigmoid_with_buffer},
    {ATEN_log_sigmoid_backward, of_log_sigmoid, P2B_WIDENED},
    {ATEN_silu_backward, of_silu, P2B_WIDENED},
    {ATEN_mish_backward, of_mish, P2B_WIDENED},
    {ATEN_gelu_backward, of_gelu, P2B_WIDENED},
    {ATEN_softplus_backward, of_softplus, P2B_WIDENED},
    {ATEN_threshold_backward, of_threshold},
    {ATEN_leaky_relu_backward, of_leaky_relu, P2B_WIDENED},
    {ATEN_elu_backward, of_elu, P2B_WIDENED},
    {ATEN_hardtanh_backward, of_hardtanh},
    {ATEN_hardsigmoid_backward, of_hardsigmoid, P2B_WIDENED},
    {ATEN_hardswish_backward, of_hardswish, P2B_WIDENED},
    {ATEN__log_softmax_backward_data, of_log_softmax, P2B_WIDENED},
    {ATEN_mse_loss_backward, of_squared_error, P2B_WIDENED},
    {ATEN_slice_backward, of_part},
    {ATEN_select_backward, of_part},
    {ATEN_native_layer_norm_backward, of_layer_norm, P2B_WIDENED},
    {ATEN_convolution_backward, of_convolution, .limits = "reading the weight's gradient"},
    {0},
};
