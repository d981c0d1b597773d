/* Convolutions, plain and transposed. */
#include "exporters/rules/nn/pooling.h"

/* ONNX wants the output padding to be less than the stride. Each whole stride of it is one more input, of zero. */
static p2b_value *take_output_padding(p2b_call *c, p2b_value **x, p2b_sizes stride)
{
    p2b_sizes extra = p2b_arg_window(c, "output_padding", stride.count, 0), inputs = p2b_sizes_new(c->ctx, extra.count);
    for (int i = 0; i < extra.count; i++) {
        inputs.at[i] = p2b_sym_floordiv(extra.at[i], stride.at[i]);
        extra.at[i] = p2b_sym_mod(extra.at[i], stride.at[i]);
    }
    *x = p2b_padded_planes(c, *x, (p2b_sizes){0}, inputs, NULL);
    return P2B_VALUE(c, extra);
}

/* Pads one axis, after putting `stride` - 1 zeros behind each element. */
static p2b_value *spread_axis(p2b_call *c, p2b_value *x, int axis, p2b_sym *stride, p2b_sym *before, p2b_sym *after)
{
    p2b_value *rows = ATEN(c, unsqueeze, p2b_move_axis(c, x, axis, -1), -1);
    rows = ATEN(c, flatten, ATEN(c, constant_pad_nd, rows, LIST(c, 0, p2b_sym_plus(stride, -1))), -2);
    return p2b_move_axis(c, ATEN(c, constant_pad_nd, rows, LIST(c, before, after)), -1, axis);
}

static p2b_value *in_groups(p2b_call *c, p2b_value *x, int axis, p2b_sym *groups)
{
    return ATEN(c, unflatten, x, axis, LIST(c, groups, p2b_sym_floordiv(x->sizes.at[axis], groups)));
}

/* A product with the input's windows, for what Conv cannot do: integers, float64, and a dynamic number of groups. A
 * transposed convolution is a plain one of the spread input, with the kernel reversed. */
static p2b_value *convolve_by_product(p2b_call *c, p2b_sizes kernel, p2b_sizes stride, p2b_sizes padding)
{
    /* MatMul does not broadcast the weight to an empty batch. */
    p2b_value *x = p2b_never_empty(c, p2b_self(c), 0), *bias = p2b_optional(c, "bias");
    p2b_sym *groups = p2b_arg_size(c, "groups"), *one = p2b_int(c->ctx, 1);
    p2b_value *weight = in_groups(c, ATEN(c, flatten, p2b_arg(c, "weight"), 2), 0, groups);
    p2b_sizes dilation = p2b_arg_window(c, "dilation", kernel.count, 1), sizes = p2b_result(c)->sizes;
    bool is_transposed = p2b_flag(c, "transposed");
    for (int i = 0; i < kernel.count; i++) {
        p2b_sym *reach = p2b_sym_mul(dilation.at[i], p2b_sym_plus(kernel.at[i], -1));
        p2b_sym *after =
            p2b_sym_sub(p2b_sym_add(sizes.at[i + 2], padding.at[i]), p2b_sym_mul(x->sizes.at[i + 2], stride.at[i]));
        x = is_transposed ? spread_axis(c, x, i + 2, stride.at[i], p2b_sym_sub(reach, padding.at[i]), after)
                          : spread_axis(c, x, i + 2, one, padding.at[i], padding.at[i]);
        stride = is_transposed ? p2b_sizes_with(c->ctx, stride, i, one) : stride;
    }
    weight = is_transposed ? ATEN(c, flip, p2b_swap_axes(c, weight, 1, 2), -1) : weight;
    p2b_value *windows = ATEN(c, mT, ATEN(c, flatten, p2b_windows(c, x, kernel, stride, dilation), 2, -2));
    windows = ATEN(c, flatten, in_groups(c, windows, 1, groups), 2, 3);
    p2b_value *y = p2b_cut_back(c, ATEN(c, matmul, ATEN(c, flatten, weight, 2), windows), 0, sizes.at[0]);
    y = ATEN(c, view, y, sizes);
    return bias ? ATEN(c, add, y, p2b_along(c, bias, 1, sizes.count)) : y;
}

static p2b_value *convolution(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *weight = p2b_arg(c, "weight"), *bias = p2b_optional(c, "bias");
    int count = p2b_rank(weight) - 2;
    bool is_transposed = p2b_flag(c, "transposed");
    p2b_sizes padding = p2b_arg_window(c, "padding", count, 0), stride = p2b_arg_window(c, "stride", count, 1),
              kernel = p2b_sizes_part(c->ctx, weight->sizes, 2, count + 2);
    p2b_ignore(c, "output_padding"); /* unless transposed */
    p2b_demand_filled_from(c, x, 1);
    p2b_demand_filled_from(c, weight, 0);
    for (int i = 0; i < count; i++)
        p2b_demand_extent(c, p2b_result(c)->sizes.at[i + 2], p2b_int(c->ctx, 1), "the kernel fits the input");
    if (!p2b_has_kernel(c, ONNX_Conv, x->dtype) || !p2b_is_static(p2b_arg_size(c, "groups")))
        return convolve_by_product(c, kernel, stride, padding);
    p2b_value *extra = is_transposed ? take_output_padding(c, &x, stride) : NULL;
    return p2b_emit(c, is_transposed ? ONNX_ConvTranspose : ONNX_Conv,
                    P2B_VALUES(c, x, weight, bias, KEY(c, dilations, p2b_arg_window(c, "dilation", count, 1)),
                               KEY(c, group, p2b_arg_size(c, "groups")),
                               KEY(c, kernel_shape, p2b_sizes_static(kernel, NULL) ? P2B_VALUE(c, kernel) : NULL),
                               KEY(c, output_padding, extra), KEY(c, pads, p2b_sizes_join(c->ctx, padding, padding)),
                               KEY(c, strides, stride)),
                    NULL);
}

/* Takes an input with or without a batch axis. */
static p2b_value *convolve(p2b_call *c, p2b_value *x, p2b_value *padding)
{
    p2b_value *weight = p2b_arg(c, "weight"), *extra = p2b_any(c, "output_padding");
    bool is_batched = p2b_rank(x) == p2b_rank(weight);
    p2b_value *y =
        ATEN(c, convolution, is_batched ? x : ATEN(c, unsqueeze, x, 0), weight, p2b_any(c, "bias"),
             p2b_any(c, "stride"), padding, p2b_any(c, "dilation"), extra != NULL, extra, p2b_any(c, "groups"));
    return is_batched ? y : ATEN(c, squeeze, y, 0);
}

static p2b_value *with_given_padding(p2b_call *c)
{
    return convolve(c, p2b_self(c), p2b_any(c, "padding"));
}

/* For "same", an odd amount of padding has its extra element at the end. */
static p2b_value *with_named_padding(p2b_call *c)
{
    p2b_value *weight = p2b_arg(c, "weight");
    const char *name = p2b_arg_text(c, "padding", "valid");
    p2b_require(c, p2b_has_word("valid same", name), "the padding is unknown");
    int count = p2b_rank(weight) - 2;
    p2b_sizes dilation = p2b_arg_window(c, "dilation", count, 1), padding = p2b_sizes_new(c->ctx, count),
              odd = p2b_sizes_new(c->ctx, count);
    for (int i = 0; i < count; i++) {
        p2b_sym *reach = p2b_sym_mul(dilation.at[i], p2b_sym_plus(weight->sizes.at[i + 2], -1));
        p2b_sym *total = p2b_sym_times(reach, p2b_same_text(name, "same"));
        padding.at[i] = p2b_sym_over(total, 2);
        odd.at[i] = p2b_sym_mod(total, p2b_int(c->ctx, 2));
    }
    return convolve(c, p2b_padded_planes(c, p2b_self(c), (p2b_sizes){0}, odd, NULL), P2B_VALUE(c, padding));
}

const p2b_rule p2b_convolution_rules[] = {
    {ATEN_convolution, convolution},
    {ATEN_conv1d, with_given_padding},
    {ATEN_conv_transpose1d, with_given_padding},
    {ATEN_conv_padded, with_named_padding},
    {0},
};
