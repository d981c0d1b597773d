/* Operators that make a tensor from settings alone, and the random ones. */
#include <stdlib.h>

#include "importers/driver/rule.h"

static p2b_value *constant_of_shape(p2b_call *c)
{
    p2b_value *value = p2b_any_attribute(c, "value");
    p2b_sizes sizes = p2b_size_setting(c, 0);
    if (!value)
        return ATEN(c, zeros, sizes, P2B_FLOAT);
    p2b_require(c, value->kind == P2B_TENSOR && value->tensor->count == 1, "its value must be a tensor of one element");
    p2b_sym *number = p2b_static_element(c, value);
    if (number)
        return ATEN(c, full, sizes, number, value->dtype);
    return ATEN(c, expand, p2b_without_axes(c, value), sizes);
}

/* Adds nothing to `step`, which would overflow. */
static p2b_sym *count_long_steps(p2b_sym *span, int64_t step)
{
    p2b_sym *distance = p2b_sym_times(span, step > 0 ? 1 : -1);
    return p2b_sym_plus(p2b_sym_over(p2b_sym_plus(distance, -1), step == INT64_MIN ? INT64_MAX : llabs(step)), 1);
}

static p2b_value *range(p2b_call *c)
{
    p2b_value *bounds[3];
    p2b_dtype dtype = p2b_in(c, 0)->dtype;
    p2b_skip(c, "stash_type"); /* half floats are computed more exactly here than it asks */
    for (size_t i = 0; i < P2B_COUNT(bounds); i++)
        bounds[i] = p2b_is_real(dtype) ? p2b_cast(c, p2b_without_axes(c, p2b_in(c, i)), P2B_DOUBLE)
                                       : P2B_VALUE(c, p2b_single_setting(c, i, NULL, NULL));
    p2b_value *start = bounds[0], *step = bounds[2];
    p2b_sym *zero = p2b_int(c->ctx, 0), *count;
    if (p2b_is_real(dtype)) {
        p2b_value *steps = ATEN(c, ceil, ATEN(c, div, ATEN(c, sub, bounds[1], start), step));
        count = p2b_read_elements(c, p2b_cast(c, steps, P2B_INT64)).at[0];
        start = p2b_as_number(c, start);
        step = p2b_as_number(c, step);
    } else {
        p2b_require(c, !p2b_is(step->scalar, 0), "its step is zero");
        p2b_sym *from = start->scalar, *to = bounds[1]->scalar, *stride = step->scalar;
        /* PyTorch rejects a step that leads away from the end, even by less than its length. */
        if (p2b_is_static(stride) && stride->min >= -INT32_MAX && stride->max <= INT32_MAX)
            return ATEN(c, arange, start, (stride->min > 0 ? p2b_sym_max : p2b_sym_min)(to, from), step, dtype);
        count = p2b_is_static(stride) ? count_long_steps(p2b_sym_sub(to, from), stride->min)
                                      : p2b_sym_ceildiv(p2b_sym_sub(to, from), stride);
    }
    p2b_value *positions = ATEN(c, arange, 0, p2b_sym_max(count, zero), 1, p2b_is_real(dtype) ? P2B_DOUBLE : P2B_INT64);
    return p2b_cast(c, ATEN(c, add, ATEN(c, mul, positions, step), start), dtype);
}

static p2b_value *eye_like(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    p2b_require(c, p2b_rank(x) == 2, "its input must be a matrix");
    p2b_value *rows = ATEN(c, add, p2b_along(c, p2b_iota(c, x->sizes.at[0]), 0, 2), p2b_int_or(c, "k", 0));
    return p2b_cast(c, ATEN(c, eq, rows, p2b_iota(c, x->sizes.at[1])), p2b_dtype_or(c, "dtype", x->dtype));
}

static p2b_value *window(p2b_call *c)
{
    p2b_sym *size = p2b_single_setting(c, 0, NULL, NULL);
    p2b_value *angles = ATEN(c, div, ATEN(c, mul, ATEN(c, arange, 0, size, 1, P2B_DOUBLE), 2 * M_PI),
                             p2b_sym_plus(size, p2b_int_or(c, "periodic", 1) ? 0 : -1));
    double level = p2b_is_op(c, "HannWindow") ? 0.5 : p2b_is_op(c, "HammingWindow") ? 25.0 / 46 : 0.42;
    bool is_blackman = p2b_is_op(c, "BlackmanWindow");
    double swing = is_blackman ? 0.5 : 1 - level;
    if (p2b_is_op(c, "HammingWindow") && p2b_opset(c) >= 29) { /* the defaults changed too */
        level = p2b_float_or(c, "alpha", 0.54F);
        swing = p2b_float_or(c, "beta", 0.46F);
    }
    p2b_value *y = ATEN(c, add, ATEN(c, mul, ATEN(c, cos, angles), -swing), level);
    y = is_blackman ? ATEN(c, add, y, ATEN(c, mul, ATEN(c, cos, ATEN(c, mul, angles, 2)), 0.08)) : y;
    return p2b_cast(c, y, p2b_dtype_or(c, "output_datatype", P2B_FLOAT));
}

/* A `seed` stays unread, so it is refused: an archive cannot hold a generator. */
static p2b_value *random_numbers(p2b_call *c)
{
    p2b_value *model = p2b_maybe_in(c, 0);
    p2b_sizes sizes = model ? model->sizes : p2b_setting(c, SIZE_MAX, "shape");
    p2b_require(c, sizes.at, "its shape is missing");
    p2b_value *x =
        p2b_build(c, p2b_twin(c), P2B_VALUES(c, sizes, p2b_dtype_or(c, "dtype", model ? model->dtype : P2B_FLOAT)));
    bool is_normal = p2b_twin(c) == ATEN_randn;
    double shift = p2b_float_or(c, is_normal ? "mean" : "low", 0);
    double scale = is_normal ? p2b_float_or(c, "scale", 1) : p2b_float_or(c, "high", 1) - shift;
    x = scale == 1 ? x : ATEN(c, mul, x, scale);
    return shift == 0 ? x : ATEN(c, add, x, shift);
}

static p2b_value *bernoulli(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    return p2b_cast(c, ATEN(c, bernoulli, x), p2b_dtype_or(c, "dtype", x->dtype));
}

/* Each sample is the number of classes whose cumulative chance a uniform number has passed. */
static p2b_value *multinomial(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    p2b_require(c, p2b_rank(x) == 2, "its input must be a matrix");
    p2b_value *steps = ATEN(c, slice, ATEN(c, cumsum, ATEN(c, softmax, x, 1, P2B_DOUBLE), 1), 1, 0, -1);
    p2b_value *draws = ATEN(c, rand, LIST(c, x->sizes.at[0], p2b_int_or(c, "sample_size", 1), 1), P2B_DOUBLE);
    return ATEN(c, sum, ATEN(c, ge, draws, ATEN(c, unsqueeze, steps, 1)), LIST(c, 2), false,
                p2b_dtype_or(c, "dtype", P2B_INT32));
}

static p2b_value *dropout(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0), *ratio = p2b_maybe_in(c, 1), *mode = p2b_maybe_in(c, 2);
    p2b_value *fallback = P2B_VALUE(c, p2b_float_or(c, "ratio", 0.5));
    p2b_sym *is_training =
        mode ? p2b_static_element(c, mode) : p2b_bool(c->ctx, p2b_opset(c) < 7 && !p2b_int_or(c, "is_test", 0));
    ratio = ratio ? p2b_as_number(c, ratio) : fallback;
    if ((is_training && p2b_is(is_training, false)) || (ratio->kind == P2B_SCALAR && p2b_is(ratio->scalar, 0))) {
        p2b_skip(c, "seed");
        return LIST(c, x, ATEN(c, ones_like, x, p2b_opset(c) < 10 ? x->dtype : P2B_BOOL));
    }
    ratio = p2b_cast(c, ratio, P2B_FLOAT);
    ratio = is_training ? ratio : ATEN(c, where, mode, ratio, 0);
    p2b_value *kept = ATEN(c, ge, ATEN(c, rand, x->sizes, P2B_FLOAT), ratio);
    p2b_value *y = ATEN(c, div, ATEN(c, mul, x, kept), p2b_cast(c, ATEN(c, add, ATEN(c, neg, ratio), 1), x->dtype));
    return LIST(c, y, p2b_opset(c) < 10 ? p2b_cast(c, kept, x->dtype) : kept);
}

const p2b_import_rule p2b_factory_imports[] = {
    {"Bernoulli", bernoulli, .limits = "a seed"},
    {"BlackmanWindow", window},
    {"ConstantOfShape", constant_of_shape},
    {"Dropout", dropout, .limits = "a seed, if it drops anything"},
    {"EyeLike", eye_like},
    {"HammingWindow", window},
    {"HannWindow", window},
    {"Multinomial", multinomial, .limits = "a seed"},
    {"RandomNormal", random_numbers, ATEN_randn, .limits = "a seed"},
    {"RandomNormalLike", random_numbers, ATEN_randn, .limits = "a seed"},
    {"RandomUniform", random_numbers, ATEN_rand, .limits = "a seed"},
    {"RandomUniformLike", random_numbers, ATEN_rand, .limits = "a seed"},
    {"Range", range},
    {0},
};
