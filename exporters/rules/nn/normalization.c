/* Normalization layers. ONNX holds an epsilon in float32, so for float64 all are spelled out. */
#include "exporters/builder/extents.h"

/* Half-precision inputs may come with float32 weights; then all is computed in float32. */
static p2b_value *input_of(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    for (size_t i = 1; i < c->node->argument_count; i++)
        if (p2b_is_kind(c->node->arguments[i], P2B_TENSOR) && c->node->arguments[i]->dtype != x->dtype &&
            p2b_is_half(x->dtype))
            return p2b_cast(c, x, P2B_FLOAT);
    return x;
}

/* The argument in the dtype of `x`, or if it is None, `sizes` times `fill`. */
static p2b_value *or_filled(p2b_call *c, const char *name, const p2b_value *x, p2b_sizes sizes, int fill)
{
    p2b_value *given = p2b_optional(c, name);
    return given ? p2b_cast(c, given, x->dtype) : ATEN(c, full, sizes, fill, x->dtype);
}

/* Gives the results their recorded dtypes and sizes, in which statistics differ between devices and forms. */
static p2b_value *as_recorded(p2b_call *c, p2b_value *all)
{
    p2b_values recorded = p2b_items(&c->node->result);
    p2b_require(c, recorded.count && recorded.count <= all->count, "the node has the wrong number of results");
    P2B_EACH (p2b_value *, type, recorded) {
        p2b_value **result = &all->items[type_index];
        if (type && type_index && p2b_is_empty(c, type))
            *result = ATEN(c, zeros, type->sizes, type->dtype);
        else if (type)
            *result = p2b_cast(c, type_index ? ATEN(c, view, *result, type->sizes) : *result, type->dtype);
    }
    return p2b_is_kind(c->node->result, P2B_LIST) ? p2b_list(c->ctx, all->items, recorded.count) : all->items[0];
}

typedef struct {
    p2b_value *standardized, *mean, *variance, *inverse_deviation;
} statistics;

static statistics statistics_over(p2b_call *c, p2b_value *x, p2b_axes axes)
{
    p2b_sizes listed = p2b_axis_list(c->ctx, axes);
    x = p2b_widened(c, x);
    p2b_value *mean = axes ? ATEN(c, mean, x, listed, true) : x, *centred = ATEN(c, sub, x, mean),
              *square = ATEN(c, mul, centred, centred);
    p2b_value *variance = axes ? ATEN(c, mean, square, listed, true) : square,
              *inverse = ATEN(c, rsqrt, ATEN(c, add, variance, p2b_arg(c, "eps")));
    return (statistics){ATEN(c, mul, centred, inverse), mean, variance, inverse};
}

static p2b_value *scaled_and_shifted(p2b_call *c, p2b_value *x, p2b_value *weight, p2b_value *bias)
{
    x = weight ? ATEN(c, mul, x, weight) : x;
    return bias ? ATEN(c, add, x, bias) : x;
}

static p2b_value *scale_channels(p2b_call *c, p2b_value *x)
{
    p2b_value *weight = p2b_optional(c, "weight"), *bias = p2b_optional(c, "bias");
    return scaled_and_shifted(c, x, weight ? p2b_along(c, weight, 1, p2b_rank(x)) : NULL,
                              bias ? p2b_along(c, bias, 1, p2b_rank(x)) : NULL);
}

static p2b_value *emit_batch_norm(p2b_call *c, p2b_value *x, p2b_value *mean, p2b_value *variance)
{
    p2b_sizes channels = p2b_sizes_part(c->ctx, x->sizes, 1, 2);
    p2b_value *y =
        ONNX(c, BatchNormalization, x, or_filled(c, "weight", x, channels, 1), or_filled(c, "bias", x, channels, 0),
             p2b_cast(c, mean, x->dtype), p2b_cast(c, variance, x->dtype), KEY(c, epsilon, p2b_arg_real(c, "eps")));
    return p2b_shaped(y, x->sizes);
}

static p2b_value *with_running_statistics(p2b_call *c)
{
    p2b_value *x = input_of(c), *mean = p2b_arg(c, "running_mean"), *variance = p2b_arg(c, "running_var");
    p2b_value *inverse = ATEN(c, rsqrt, ATEN(c, add, variance, p2b_arg(c, "eps")));
    p2b_value *y = x->dtype == P2B_DOUBLE
                       ? scale_channels(c, ATEN(c, mul, ATEN(c, sub, x, p2b_along(c, mean, 1, p2b_rank(x))),
                                                p2b_along(c, inverse, 1, p2b_rank(x))))
                       : emit_batch_norm(c, x, mean, variance);
    p2b_ignore(c, "momentum");
    return as_recorded(c, LIST(c, y, mean, inverse, mean, variance));
}

/* torch.nn.functional raises an error for one value. Its operators do not, so a fixed size of 1 passes. */
static void demand_several_values(p2b_call *c, p2b_sizes sizes)
{
    p2b_sym *is_single = p2b_bool(c->ctx, true);
    for (int axis = 0; axis < sizes.count; axis++)
        is_single = p2b_sym_and(is_single, p2b_sym_equal(sizes.at[axis], p2b_int(c->ctx, 1)));
    if (!p2b_is_static(is_single))
        p2b_demand_sizes(c, p2b_sym_not(is_single), "the statistics are of more than one value");
}

/* An empty batch leaves it as it is. */
static p2b_value *moving_average(p2b_call *c, const char *name, p2b_value *latest, p2b_sym *count)
{
    p2b_value *old = p2b_optional(c, name), *momentum = p2b_arg(c, "momentum");
    if (!old)
        return latest;
    p2b_value *moved = ATEN(c, lerp, old, p2b_flatten(c, latest), momentum);
    return count->min > 0 ? moved : ATEN(c, where, p2b_sym_equal(count, p2b_int(c->ctx, 0)), old, moved);
}

static p2b_value *batch_norm(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    p2b_ignore(c, "cudnn_enabled");
    if (p2b_rank(x) == 1 && p2b_is(x->sizes.at[0], 0)) { /* PyTorch lets this pass, though it has no channels */
        p2b_ignore(c, "weight bias running_mean running_var training momentum eps");
        return as_recorded(c, LIST(c, x, x, x, x, x));
    }
    if (!p2b_flag(c, "training"))
        return with_running_statistics(c);
    p2b_axes axes = p2b_axis_range(0, p2b_rank(x)) & ~p2b_axis_range(1, 2);
    demand_several_values(c, p2b_sizes_remove(c->ctx, x->sizes, 1));
    statistics s = statistics_over(c, x, axes);
    p2b_sym *count = p2b_reduced_count(c, x, axes);
    p2b_value *unbiased = ATEN(c, mul, s.variance, p2b_sym_divide(count, p2b_sym_plus(count, -1)));
    return as_recorded(c, LIST(c, scale_channels(c, s.standardized), s.mean, s.inverse_deviation,
                               moving_average(c, "running_mean", s.mean, count),
                               moving_average(c, "running_var", unbiased, count)));
}

static bool suits_operator(p2b_call *c, const p2b_value *x)
{
    return x->dtype != P2B_DOUBLE && !p2b_is_empty(c, x);
}

static int first_normalized_axis(p2b_call *c)
{
    int axis = p2b_rank(p2b_self(c)) - p2b_arg_sizes(c, "normalized_shape").count;
    p2b_require(c, axis >= 0 && axis < p2b_rank(p2b_self(c)), "the normalized shape does not fit the input");
    return axis;
}

static p2b_value *standard_layer_norm(p2b_call *c, p2b_value *x, int axis)
{
    p2b_value *weight = or_filled(c, "weight", x, p2b_sizes_part(c->ctx, x->sizes, axis, p2b_rank(x)), 1);
    p2b_value *bias = p2b_cast(c, p2b_optional(c, "bias"), x->dtype);
    return p2b_shaped(ONNX(c, LayerNormalization, x, weight, bias, KEY(c, axis, axis - p2b_rank(x)),
                           KEY(c, epsilon, p2b_arg_real(c, "eps"))),
                      x->sizes);
}

static p2b_value *layer_norm(p2b_call *c)
{
    p2b_value *x = input_of(c);
    int axis = first_normalized_axis(c);
    p2b_ignore(c, "cudnn_enable");
    statistics s = statistics_over(c, x, p2b_axis_range(axis, p2b_rank(x)));
    p2b_value *y = suits_operator(c, x)
                       ? standard_layer_norm(c, x, axis)
                       : scaled_and_shifted(c, s.standardized, p2b_optional(c, "weight"), p2b_optional(c, "bias"));
    return as_recorded(c, LIST(c, y, s.mean, s.inverse_deviation));
}

static p2b_value *rms_norm(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *weight = p2b_optional(c, "weight");
    int axis = first_normalized_axis(c);
    double epsilon = p2b_real_or(c, "eps", p2b_dtypes[x->dtype].epsilon);
    if (p2b_prefers_native(c, ONNX_RMSNormalization, x)) {
        weight = or_filled(c, "weight", x, p2b_sizes_part(c->ctx, x->sizes, axis, p2b_rank(x)), 1);
        return ONNX(c, RMSNormalization, x, weight, KEY(c, axis, axis - p2b_rank(x)), KEY(c, epsilon, epsilon));
    }
    p2b_sizes axes = p2b_axis_list(c->ctx, p2b_axis_range(axis, p2b_rank(x)));
    p2b_value *power = ATEN(c, add, ATEN(c, mean, ATEN(c, pow, x, 2), axes, true), epsilon);
    p2b_value *y = ATEN(c, div, x, ATEN(c, sqrt, power));
    return as_recorded(c, LIST(c, weight ? ATEN(c, mul, y, weight) : y));
}

/* Each group of channels is one instance. GroupNormalization is defined by the mean square minus the squared mean,
 * which loses all digits where the mean is large. */
static p2b_value *standardized_groups(p2b_call *c, p2b_value *x, p2b_sym *count, p2b_sym *length)
{
    p2b_value *groups = ATEN(c, view, x, LIST(c, p2b_size(c, x, 0), count, length));
    return p2b_shaped(ONNX(c, InstanceNormalization, groups, ATEN(c, ones, count, x->dtype),
                           ATEN(c, zeros, count, x->dtype), KEY(c, epsilon, p2b_arg_real(c, "eps"))),
                      groups->sizes);
}

static p2b_value *normalize_groups(p2b_call *c, p2b_sym *count)
{
    p2b_value *x = input_of(c);
    p2b_value *groups = ATEN(c, unflatten, x, 1, LIST(c, count, p2b_sym_floordiv(p2b_size(c, x, 1), count)));
    p2b_axes axes = p2b_axis_range(2, p2b_rank(groups));
    statistics s = statistics_over(c, groups, axes);
    p2b_value *y = suits_operator(c, groups) ? standardized_groups(c, x, count, p2b_reduced_count(c, groups, axes))
                                             : s.standardized;
    return as_recorded(c, LIST(c, scale_channels(c, ATEN(c, view, y, x->sizes)), s.mean, s.inverse_deviation));
}

static p2b_value *group_norm(p2b_call *c)
{
    p2b_ignore(c, "N C HxW cudnn_enabled"); /* the first three repeat the input's sizes */
    p2b_sym *count = p2b_arg_size(c, "num_groups group");
    if (count == p2b_size(c, p2b_self(c), 1))
        demand_several_values(c, p2b_sizes_remove(c->ctx, p2b_self(c)->sizes, 1));
    return normalize_groups(c, count);
}

static p2b_value *instance_norm(p2b_call *c)
{
    p2b_ignore(c, "momentum cudnn_enabled");
    if (!p2b_flag(c, "use_input_stats"))
        return with_running_statistics(c);
    if (p2b_optional(c, "running_mean"))
        p2b_refuse(c, "updating its running statistics is not supported: call eval() before exporting");
    p2b_value *x = p2b_self(c);
    p2b_require(c, p2b_rank(x) >= 2, "the input has no channels");
    demand_several_values(c, p2b_sizes_part(c->ctx, x->sizes, 2, p2b_rank(x)));
    return normalize_groups(c, x->sizes.at[1]);
}

/* As in PyTorch, an axis of -1 means the whole tensor. */
static p2b_value *weight_norm(p2b_call *c)
{
    p2b_value *direction = p2b_self(c);
    int rank = p2b_rank(direction), kept = p2b_arg_int(c, "dim") == -1 ? -1 : p2b_arg_axis(c, "dim", rank);
    p2b_axes axes = p2b_axis_range(0, rank) & ~p2b_axis_range(kept, kept + 1);
    p2b_value *length =
        axes ? ATEN(c, linalg_vector_norm, direction, 2, p2b_axis_list(c->ctx, axes), true) : ATEN(c, abs, direction);
    return as_recorded(c, LIST(c, ATEN(c, mul, direction, ATEN(c, div, p2b_arg(c, "g"), length)), length));
}

const p2b_rule p2b_normalization_rules[] = {
    {ATEN_batch_norm, batch_norm},
    {ATEN_native_batch_norm, batch_norm},
    {ATEN__native_batch_norm_legit_no_training, batch_norm},
    {ATEN__native_batch_norm_legit_functional, batch_norm},
    {ATEN_layer_norm, layer_norm},
    {ATEN_native_layer_norm, layer_norm},
    {ATEN_rms_norm, rms_norm, P2B_WIDENED},
    {ATEN_group_norm, group_norm, P2B_WIDENED},
    {ATEN_native_group_norm, group_norm, P2B_WIDENED},
    {ATEN_instance_norm, instance_norm, P2B_WIDENED},
    {ATEN__weight_norm, weight_norm, P2B_WIDENED},
    {ATEN__weight_norm_interface, weight_norm, P2B_WIDENED},
    {0},
};
