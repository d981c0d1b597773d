#include "importers/driver/rule.h"

#define EPSILON 1e-5F

static p2b_value *centred(p2b_call *c, p2b_value *x, p2b_sizes axes)
{
    return ATEN(c, sub, x, ATEN(c, mean, x, axes, true));
}

static p2b_value *mean_square(p2b_call *c, p2b_value *x, p2b_sizes axes, bool keeps_axes)
{
    return ATEN(c, mean, ATEN(c, mul, x, x), axes, keeps_axes);
}

static p2b_value *blended(p2b_call *c, p2b_value *running, p2b_value *current)
{
    double momentum = p2b_float_or(c, "momentum", 0.9F);
    p2b_value *kept = ATEN(c, mul, p2b_widened(c, running), momentum);
    return p2b_cast(c, ATEN(c, add, kept, ATEN(c, mul, current, 1 - momentum)), running->dtype);
}

static p2b_value *as_vector(p2b_call *c, size_t index)
{
    return p2b_rank(p2b_in(c, index)) == 1 ? p2b_in(c, index) : ATEN(c, flatten, p2b_in(c, index));
}

static p2b_value *normalized_by_channel(p2b_call *c, p2b_value *x)
{
    p2b_value *mean = as_vector(c, 3), *variance = as_vector(c, 4);
    /* Beside a half input, PyTorch takes the other four in float32, whose range they may need. */
    bool is_mixed = mean->dtype != x->dtype || p2b_in(c, 1)->dtype != x->dtype;
    p2b_dtype dtype = is_mixed && p2b_is_half(x->dtype) ? P2B_FLOAT : x->dtype;
    p2b_value *weight = p2b_cast(c, as_vector(c, 1), dtype), *bias = p2b_cast(c, as_vector(c, 2), dtype);
    double epsilon = p2b_float_or(c, "epsilon", EPSILON), momentum = 1 - p2b_float_or(c, "momentum", 0.9F);
    bool is_training = p2b_int_or(c, "training_mode", p2b_output_count(c) > 1 && p2b_opset(c) < 14);
    p2b_skip(c, "is_test");
    if (!is_training)
        return ATEN(c, batch_norm, x, weight, bias, p2b_cast(c, mean, dtype), p2b_cast(c, variance, dtype), false,
                    momentum, epsilon, false);
    p2b_sizes axes = p2b_axis_list(c->ctx, p2b_axis_range(0, p2b_rank(x)) & ~p2b_axis_range(1, 2));
    return LIST(c, ATEN(c, batch_norm, x, weight, bias, NULL, NULL, true, momentum, epsilon, false),
                blended(c, mean, ATEN(c, mean, p2b_widened(c, x), axes)),
                blended(c, variance, mean_square(c, centred(c, p2b_widened(c, x), axes), axes, false)));
}

/* Before opset 9, each position could have statistics of its own. A vector is a batch of one channel. */
static p2b_value *batch_norm(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    p2b_require(c, p2b_rank(x), "its input needs a batch");
    p2b_mark_statistic(c, p2b_in(c, 3));
    p2b_mark_statistic(c, p2b_in(c, 4));
    if ((p2b_int_or(c, "spatial", 1) || p2b_rank(p2b_in(c, 3)) == 1) && p2b_rank(x) > 1)
        return normalized_by_channel(c, x);
    p2b_value *all = normalized_by_channel(c, p2b_rank(x) > 1 ? ATEN(c, flatten, x, 1) : ATEN(c, unsqueeze, x, 1));
    p2b_values results = p2b_items(&all);
    P2B_EACH (p2b_value *, result, results)
        results.at[result_index] = p2b_reshaped(c, result, (result_index ? p2b_in(c, 3) : x)->sizes);
    return all;
}

/* Group norm also takes a single element for each channel, which instance_norm does not. */
static p2b_value *instance_norm(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    p2b_require(c, p2b_rank(x) > 2, "its input needs a batch, channels and a spatial axis");
    return ATEN(c, group_norm, x,
                p2b_size(c, p2b_is_static(x->sizes.at[1]) ? x : p2b_in(c, 1), p2b_is_static(x->sizes.at[1])),
                p2b_in(c, 1), p2b_in(c, 2), p2b_float_or(c, "epsilon", EPSILON));
}

/* Before opset 21 the scale and the bias had an element for each group. */
static p2b_value *for_each_channel(p2b_call *c, p2b_value *vector, p2b_sym *channels)
{
    p2b_sym *given = p2b_size(c, vector, 0);
    if (p2b_opset(c) >= 21 || given == channels)
        return vector;
    return ATEN(c, flatten,
                ATEN(c, expand, ATEN(c, unsqueeze, vector, 1), LIST(c, given, p2b_sym_floordiv(channels, given))));
}

static p2b_value *group_norm(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    p2b_skip(c, "stash_type"); /* PyTorch's kernels compute half floats in float32 too */
    return ATEN(c, group_norm, x, p2b_needed_int(c, "num_groups"), for_each_channel(c, p2b_in(c, 1), p2b_size(c, x, 1)),
                for_each_channel(c, p2b_in(c, 2), p2b_size(c, x, 1)), p2b_float_or(c, "epsilon", EPSILON));
}

/* What `x` was before export, for ONNX Runtime's sake, took off its mean over the axes from `first` on. Else `x`. */
static p2b_value *uncentred(const p2b_call *c, p2b_value *x, int first)
{
    p2b_value *whole = p2b_operand_of(x, ATEN_sub, 0), *mean = p2b_operand_of(x, ATEN_sub, 1);
    if (!whole || !p2b_is_kind(mean, P2B_TENSOR) || p2b_operand_of(mean, ATEN_mean, 0) != whole)
        return x;
    p2b_call taking = {c->ctx, c->builder, mean->producer};
    bool is_whole_mean = p2b_arg_axes(&taking, "dim", p2b_rank(x)) == p2b_axis_range(first, p2b_rank(x));
    return is_whole_mean && p2b_flag(&taking, "keepdim") && whole->dtype == x->dtype ? whole : x;
}

static p2b_value *layer_norm(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0), *weight = p2b_in(c, 1), *bias = p2b_maybe_in(c, 2);
    int axis = p2b_axis_or(c, "axis", -1, p2b_rank(x));
    p2b_sizes shape = p2b_sizes_part(c->ctx, x->sizes, axis, p2b_rank(x)),
              axes = p2b_axis_list(c->ctx, p2b_axis_range(axis, p2b_rank(x)));
    double epsilon = p2b_float_or(c, "epsilon", EPSILON);
    bool is_affine = p2b_sizes_equal(weight->sizes, shape) && weight->dtype == x->dtype &&
                     (!bias || p2b_sizes_equal(bias->sizes, shape));
    p2b_value *y = p2b_twin(c) == ATEN_rms_norm ? ATEN(c, rms_norm, x, shape, is_affine ? weight : NULL, epsilon)
                                                : ATEN(c, layer_norm, uncentred(c, x, axis), shape,
                                                       is_affine ? weight : NULL, is_affine ? bias : NULL, epsilon);
    y = is_affine ? y : ATEN(c, mul, p2b_cast(c, y, weight->dtype), weight);
    y = is_affine || !bias ? y : ATEN(c, add, y, bias);
    p2b_dtype stash = p2b_dtype_or(c, "stash_type", P2B_FLOAT);
    if (p2b_output_count(c) == 1)
        return y;
    x = p2b_cast(c, x, stash);
    return LIST(c, y, ATEN(c, mean, x, axes, true),
                ATEN(c, rsqrt, ATEN(c, add, mean_square(c, centred(c, x, axes), axes, true), epsilon)));
}

static p2b_value *mean_variance_norm(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    p2b_sizes axes = p2b_setting(c, SIZE_MAX, "axes");
    axes = axes.at ? axes : p2b_sizes_of(c->ctx, 3, (int64_t[]){0, 2, 3});
    axes = axes.count ? axes : p2b_all_axes(c, p2b_rank(x));
    p2b_value *offsets = centred(c, p2b_widened(c, x), axes);
    p2b_value *deviation = ATEN(c, sqrt, mean_square(c, offsets, axes, true));
    return p2b_cast(c, ATEN(c, div, offsets, ATEN(c, add, deviation, p2b_float_or(c, "epsilon", 1e-9))), x->dtype);
}

static p2b_value *lp_norm(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    p2b_value *norm =
        ATEN(c, linalg_vector_norm, x, p2b_int_or(c, "p", 2), LIST(c, p2b_axis_or(c, "axis", -1, p2b_rank(x))), true);
    return ATEN(c, div, x, ATEN(c, masked_fill, norm, ATEN(c, eq, norm, 0), 1));
}

static p2b_value *local_response_norm(p2b_call *c)
{
    p2b_context *ctx = c->ctx;
    p2b_value *x = p2b_in(c, 0);
    int64_t size = p2b_needed_int(c, "size");
    p2b_require(c, size > 0 && size <= INT32_MAX && p2b_rank(x) > 2, "it needs a positive size and a spatial axis");
    p2b_value *squares = ATEN(c, unsqueeze, ATEN(c, flatten, ATEN(c, mul, x, x), 2), 1);
    p2b_value *padded = p2b_padded(c, squares, 2, p2b_int(ctx, (size - 1) / 2), p2b_int(ctx, size / 2));
    p2b_value *means = p2b_with_type(c, ATEN(c, avg_pool2d, padded, LIST(c, size, 1), LIST(c, 1, 1)), squares);
    p2b_value *base = ATEN(c, add, ATEN(c, mul, ATEN(c, reshape, means, x->sizes), p2b_float_or(c, "alpha", 1e-4F)),
                           p2b_float_or(c, "bias", 1));
    return ATEN(c, div, x, ATEN(c, pow, base, p2b_float_or(c, "beta", 0.75)));
}

const p2b_import_rule p2b_normalization_imports[] = {
    {"BatchNormalization", batch_norm, .limits = "the outputs saved_mean and saved_var"},
    {"GroupNormalization", group_norm},
    {"InstanceNormalization", instance_norm},
    {"LRN", local_response_norm},
    {"LayerNormalization", layer_norm},
    {"LpNormalization", lp_norm},
    {"MeanVarianceNormalization", mean_variance_norm},
    {"RMSNormalization", layer_norm, ATEN_rms_norm},
    {0},
};
