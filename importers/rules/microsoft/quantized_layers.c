/* ONNX Runtime's other operators from quantised inputs to a quantised result. An input is followed by its scale and its
 * zero point. */
#include "importers/rules/quantized/quantization.h"

static p2b_scaling scaling_from(p2b_call *c, size_t first)
{
    return p2b_whole_scaling_at(c, first, first + 1);
}

static p2b_value *real_input(p2b_call *c, size_t index)
{
    return p2b_dequantized(c, p2b_in(c, index), scaling_from(c, index + 1));
}

static p2b_value *quantized(const p2b_call *c, p2b_value *y, p2b_scaling s, p2b_dtype dtype)
{
    return p2b_rounded_to(c, ATEN(c, div, y, s.scale), s.zero, dtype);
}

/* Some kernels add the zero point before they round, so an odd one sends ties the other way. */
static p2b_value *shifted_and_rounded(const p2b_call *c, p2b_value *steps, p2b_value *zero, p2b_dtype dtype)
{
    return p2b_rounded_to(c, zero ? ATEN(c, add, steps, p2b_cast(c, zero, P2B_FLOAT)) : steps, NULL, dtype);
}

static p2b_value *binary(p2b_call *c)
{
    p2b_scaling of_a = scaling_from(c, 1), of_b = scaling_from(c, 4), of_y = scaling_from(c, 6);
    p2b_value *a = p2b_centered(c, p2b_in(c, 0), of_a.zero, P2B_FLOAT),
              *b = p2b_centered(c, p2b_in(c, 3), of_b.zero, P2B_FLOAT);
    p2b_value *steps = p2b_twin(c) == ATEN_mul ? ATEN(c, mul, ATEN(c, mul, a, b),
                                                      ATEN(c, div, ATEN(c, mul, of_a.scale, of_b.scale), of_y.scale))
                                               : ATEN(c, add, ATEN(c, mul, a, ATEN(c, div, of_a.scale, of_y.scale)),
                                                      ATEN(c, mul, b, ATEN(c, div, of_b.scale, of_y.scale)));
    return shifted_and_rounded(c, steps, of_y.zero, p2b_in(c, 0)->dtype);
}

static p2b_value *activation(p2b_call *c)
{
    p2b_value *x = real_input(c, 0);
    p2b_value *y = p2b_twin(c) == ATEN_sigmoid ? ATEN(c, sigmoid, x) : DELEGATE(c, "LeakyRelu", "alpha", x);
    return quantized(c, y, scaling_from(c, 3), p2b_in(c, 0)->dtype);
}

/* The kernel multiplies by a whole number of steps. Before opset 13, the axes from `axis` on counted as one. */
static p2b_value *softmax(p2b_call *c)
{
    p2b_value *x = real_input(c, 0);
    p2b_scaling of_y = scaling_from(c, 3);
    int axis = p2b_axis_or(c, "axis", -1, p2b_rank(x));
    p2b_value *y = ATEN(c, softmax, p2b_needed_int(c, "opset") < 13 ? ATEN(c, flatten, x, axis) : x, axis);
    p2b_value *steps = ATEN(c, mul, p2b_reshaped(c, y, x->sizes), ATEN(c, floor, ATEN(c, reciprocal, of_y.scale)));
    return p2b_rounded_to(c, steps, of_y.zero, p2b_in(c, 0)->dtype);
}

static p2b_value *concat(p2b_call *c)
{
    p2b_values parts = {0};
    for (size_t i = 2, count = p2b_input_count(c->node); i < count; i += 3)
        P2B_PUSH(c->ctx, parts, real_input(c, i));
    p2b_require(c, parts.count, "it has no tensors to join");
    return quantized(c, p2b_delegate(c, "Concat", "axis", parts.at, parts.count), scaling_from(c, 0),
                     p2b_in(c, 1)->dtype);
}

static p2b_value *where(p2b_call *c)
{
    p2b_value *first = real_input(c, 1), *second = real_input(c, 4);
    return quantized(c, ATEN(c, where, p2b_in(c, 0), first, second), scaling_from(c, 7), p2b_in(c, 1)->dtype);
}

static int channel_axis(p2b_call *c)
{
    p2b_require(c, p2b_rank(p2b_in(c, 0)) > 2, "its input needs a batch, channels and a spatial axis");
    return p2b_int_or(c, "channels_last", 0) ? p2b_rank(p2b_in(c, 0)) - 1 : 1;
}

static p2b_value *average_pool(p2b_call *c)
{
    p2b_scaling of_y = scaling_from(c, 3);
    p2b_value *y = DELEGATE(c, "AveragePool", "auto_pad ceil_mode count_include_pad kernel_shape pads strides",
                            p2b_move_axis(c, real_input(c, 0), channel_axis(c), 1));
    y = shifted_and_rounded(c, ATEN(c, div, y, of_y.scale), of_y.zero, p2b_in(c, 0)->dtype);
    return p2b_move_axis(c, y, 1, channel_axis(c));
}

static p2b_value *global_average_pool(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    p2b_scaling of_x = scaling_from(c, 1), of_y = scaling_from(c, 3);
    int channels = channel_axis(c);
    p2b_axes spatial = p2b_axis_range(1, p2b_rank(x)) & ~p2b_axis_range(channels, channels + 1);
    p2b_sym *area = p2b_reduced_count(c, x, spatial);
    p2b_value *sums = ATEN(c, sum, p2b_centered(c, x, of_x.zero, P2B_INT32), p2b_axis_list(c->ctx, spatial), true);
    p2b_value *ratio = ATEN(c, div, of_x.scale, ATEN(c, mul, of_y.scale, area));
    return p2b_rounded_to(c, ATEN(c, mul, p2b_cast(c, sums, P2B_FLOAT), ratio), of_y.zero, x->dtype);
}

const p2b_import_rule p2b_quantized_layers_imports[] = {
    {"com.microsoft.QLinearAdd", binary, ATEN_add},
    {"com.microsoft.QLinearAveragePool", average_pool},
    {"com.microsoft.QLinearConcat", concat},
    {"com.microsoft.QLinearGlobalAveragePool", global_average_pool},
    {"com.microsoft.QLinearLeakyRelu", activation, ATEN_leaky_relu},
    {"com.microsoft.QLinearMul", binary, ATEN_mul},
    {"com.microsoft.QLinearSigmoid", activation, ATEN_sigmoid},
    {"com.microsoft.QLinearSoftmax", softmax},
    {"com.microsoft.QLinearWhere", where},
    {0},
};
