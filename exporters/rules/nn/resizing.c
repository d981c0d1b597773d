/* Interpolation. A given scale factor, not the ratio of the sizes, decides where PyTorch samples. */
#include <string.h>

#include "exporters/builder/extents.h"

enum {
    MOST_AXES = 3,
    SMALL_IMAGE = 128,       /* in height plus width */
    LARGEST_EXACT_FACTOR = 8 /* up to here, i * (1.0f / k) rounds as i / k does */
};

/* Of the cubic filter, at a distance of 1. */
static const double PLAIN_SLOPE = -0.75, ANTIALIASED_SLOPE = -0.5;

typedef struct {
    p2b_value *x;
    int count;
    p2b_sizes sizes;           /* of the result */
    double factors[MOST_AXES]; /* 0 where the ratio of the sizes says the same */
} target;

static double given_factor(p2b_call *c, int axis, int count)
{
    p2b_value *list = p2b_any(c, "scale_factors");
    p2b_values factors = p2b_items(&list);
    p2b_number factor;
    if (!list)
        return p2b_real_or(c, axis ? "scales_w" : "scales_h", 0);
    p2b_require(c, factors.count == (size_t)count, "each axis needs a scale factor");
    if (!p2b_known_number(factors.at[axis], &factor))
        p2b_refuse(c, "a scale factor must not depend on a dynamic size");
    return factor.real;
}

static target read_target(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    p2b_sizes given = p2b_arg_sizes(c, "output_size");
    target t = {x, p2b_rank(x) - 2, p2b_sizes_part(c->ctx, x->sizes, 0, p2b_rank(x))};
    p2b_require(c, t.count >= 1 && t.count <= MOST_AXES && (!given.count || given.count == t.count),
                "the input has the wrong rank");
    for (int i = 0; i < t.count; i++) {
        double factor = given_factor(c, i, t.count);
        p2b_require(c, given.count || factor > 0, "each axis needs a size or a scale factor");
        p2b_sym *size = x->sizes.at[i + 2], *by = p2b_real(c->ctx, factor);
        p2b_sym *exact = p2b_sym_mul(size, factor == floor(factor) ? p2b_sym_to_int(P2B_SYM_TRUNC, by) : by);
        p2b_sym *result = t.sizes.at[i + 2] = given.count ? given.at[i] : p2b_sym_to_int(P2B_SYM_TRUNC, exact);
        t.factors[i] = factor <= 0 || p2b_is(p2b_sym_equal(exact, result), true) ? 0 : factor;
        p2b_demand_extent(c, result, p2b_int(c->ctx, 1), "the result is not empty");
    }
    p2b_demand_filled_from(c, x, 1);
    return t;
}

static p2b_value *scale_list(p2b_call *c, const target *t, const double *factors)
{
    p2b_sizes scales = p2b_sizes_new(c->ctx, t->sizes.count);
    for (int axis = 0; axis < scales.count; axis++)
        scales.at[axis] = p2b_real(c->ctx, axis < 2 ? 1 : factors[axis - 2]);
    return P2B_VALUE(c, scales);
}

/* Scales for Resize, if each axis grows by a small whole factor. */
static p2b_value *whole_scales(p2b_call *c, const target *t)
{
    double factors[MOST_AXES] = {0};
    for (int i = 0; i < t->count; i++) {
        int factor = 1;
        while (factor <= LARGEST_EXACT_FACTOR && p2b_sym_times(t->x->sizes.at[i + 2], factor) != t->sizes.at[i + 2])
            factor++;
        if (factor > LARGEST_EXACT_FACTOR || t->factors[i] != 0)
            return NULL;
        factors[i] = factor;
    }
    return scale_list(c, t, factors);
}

/* How far apart the samples of one axis lie, rounded as PyTorch has it. */
static p2b_value *sample_distance(p2b_call *c, const target *t, int i, p2b_dtype dtype)
{
    if (t->factors[i] != 0)
        return p2b_cast(c, P2B_VALUE(c, 1 / t->factors[i]), dtype);
    return ATEN(c, div, p2b_cast(c, P2B_VALUE(c, t->x->sizes.at[i + 2]), dtype), t->sizes.at[i + 2]);
}

/* PyTorch has a second kernel, for small images and for tensors of over three channels that lie last. The result is
 * laid out as the input was. */
static p2b_sym *takes_second_kernel(p2b_call *c, const target *t)
{
    const p2b_layout *layout = p2b_result(c)->layout;
    bool lie_last =
        t->count > 1 && layout && layout->strides.count == t->sizes.count && p2b_is(layout->strides.at[1], 1);
    p2b_sym *by_layout = p2b_sym_and(p2b_bool(c->ctx, lie_last), p2b_sym_less(p2b_int(c->ctx, 3), t->sizes.at[1]));
    if (t->count != 2)
        return by_layout;
    return p2b_sym_or(by_layout,
                      p2b_sym_at_most(p2b_sym_add(t->sizes.at[2], t->sizes.at[3]), p2b_int(c->ctx, SMALL_IMAGE)));
}

/* Where the samples of one axis lie, in float32. The second kernel computes that in float32 for any dtype, and unless
 * it centres them, disregards the factor of an axis that keeps or doubles its size. */
static p2b_value *nearest_positions(p2b_call *c, const target *t, int i, bool is_centred)
{
    p2b_sym *size = t->x->sizes.at[i + 2], *count = t->sizes.at[i + 2], *is_second = takes_second_kernel(c, t);
    p2b_value *index = p2b_cast(c, p2b_iota(c, count), P2B_FLOAT), *distance = sample_distance(c, t, i, P2B_FLOAT);
    int whole = t->factors[i] < 2 ? 1 : 2;
    if (is_centred)
        index = ATEN(c, add, index, 0.5);
    else if (t->factors[i] != 0)
        distance = ATEN(c, where, p2b_sym_and(is_second, p2b_sym_equal(count, p2b_sym_times(size, whole))), 1.0 / whole,
                        distance);
    p2b_value *positions = ATEN(c, mul, index, distance);
    if (t->x->dtype != P2B_DOUBLE)
        return positions;
    p2b_value *finer = ATEN(c, mul, p2b_cast(c, index, P2B_DOUBLE), sample_distance(c, t, i, P2B_DOUBLE));
    return ATEN(c, where, is_second, positions, p2b_cast(c, finer, P2B_FLOAT));
}

static bool lacks_rank(p2b_call *c, const target *t)
{
    return p2b_target_lacks(c, p2b_format(c->ctx, "Resize:%d-D", t->count));
}

/* Resize rounds its positions otherwise than PyTorch, which picks the wrong neighbour now and then. */
static p2b_value *nearest(p2b_call *c)
{
    target t = read_target(c);
    p2b_value *x = t.x, *scales = whole_scales(c, &t);
    bool is_centred = strstr(c->node->op->name, "exact");
    if (scales && p2b_has_kernel(c, ONNX_Resize, x->dtype) && !lacks_rank(c, &t))
        return ONNX(c, Resize, x, NULL, scales, KEY(c, coordinate_transformation_mode, "asymmetric"),
                    KEY(c, mode, "nearest"), KEY(c, nearest_mode, "floor")); /* OpenCV needs the mode */
    for (int i = 0; i < t.count; i++) {
        p2b_value *index = p2b_cast(c, nearest_positions(c, &t, i, is_centred), P2B_INT64);
        x = p2b_take_along(c, x, i + 2, ATEN(c, minimum, index, p2b_sym_plus(x->sizes.at[i + 2], -1)));
    }
    return x;
}

static p2b_value *filter_weight(p2b_call *c, p2b_value *distance, bool is_cubic)
{
    if (!is_cubic)
        return ATEN(c, relu, ATEN(c, sub, 1, distance));
    p2b_value *far = p2b_cubic_weight(c, ATEN(c, minimum, distance, 2), ANTIALIASED_SLOPE, true);
    return ATEN(c, where, ATEN(c, lt, distance, 1), p2b_cubic_weight(c, distance, ANTIALIASED_SLOPE, false), far);
}

static p2b_sym *sample_spacing(p2b_call *c, const target *t, int i)
{
    p2b_sym *size = t->x->sizes.at[i + 2], *count = t->sizes.at[i + 2], *one = p2b_int(c->ctx, 1);
    if (!p2b_flag(c, "align_corners"))
        return t->factors[i] != 0 ? p2b_real(c->ctx, 1 / t->factors[i]) : p2b_sym_divide(size, count);
    p2b_sym *gaps = p2b_sym_plus(count, -1);
    return p2b_sym_divide(p2b_sym_mul(p2b_sym_plus(size, -1), p2b_sym_min(gaps, one)), p2b_sym_max(gaps, one));
}

/* Antialiasing stretches the filter over the space between samples, and scales what lies inside the image to 1. */
static p2b_value *filter_axis(p2b_call *c, const target *t, p2b_value *x, int i, bool is_cubic)
{
    p2b_sym *size = x->sizes.at[i + 2], *count = t->sizes.at[i + 2];
    p2b_sym *spacing = p2b_sym_where(p2b_sym_equal(size, count), p2b_real(c->ctx, 1), sample_spacing(c, t, i));
    p2b_sym *stretch = p2b_sym_max(spacing, p2b_real(c->ctx, 1));
    p2b_sym *reach = p2b_sym_to_int(P2B_SYM_CEIL, p2b_sym_times(stretch, 1 + is_cubic));
    p2b_value *index = p2b_cast(c, ATEN(c, unsqueeze, p2b_iota(c, count), 1), x->dtype);
    p2b_value *centres = ATEN(c, mul, ATEN(c, add, index, 0.5), spacing);
    p2b_value *taps = ATEN(c, add, p2b_cast(c, centres, P2B_INT64),
                           ATEN(c, arange, p2b_sym_times(reach, -1), p2b_sym_plus(reach, 1)));
    p2b_value *inside = ATEN(c, clamp, taps, 0, p2b_sym_plus(size, -1));
    p2b_value *distance = ATEN(c, div, ATEN(c, abs, ATEN(c, add, ATEN(c, sub, taps, centres), 0.5)), stretch);
    p2b_value *weights = ATEN(c, where, ATEN(c, eq, inside, taps), filter_weight(c, distance, is_cubic), 0);
    weights = ATEN(c, div, weights, ATEN(c, sum, weights, 1, true));
    p2b_value *taken = p2b_take_along(c, p2b_move_axis(c, x, i + 2, -1), p2b_rank(x) - 1, inside);
    return p2b_move_axis(c, ATEN(c, sum, ATEN(c, mul, taken, weights), -1), -1, i + 2);
}

/* For float64, and for a factor that Resize cannot take: it would round the size in float32, and skip an axis that
 * keeps its size. */
static p2b_value *interpolate_axis(p2b_call *c, const target *t, p2b_value *x, int i, bool is_cubic)
{
    p2b_sym *size = x->sizes.at[i + 2], *count = t->sizes.at[i + 2];
    p2b_value *index = p2b_cast(c, p2b_iota(c, count), x->dtype), *y = NULL;
    p2b_value *position =
        p2b_flag(c, "align_corners")
            ? ATEN(c, mul, index, sample_spacing(c, t, i))
            : ATEN(c, sub, ATEN(c, mul, ATEN(c, add, index, 0.5), sample_distance(c, t, i, x->dtype)), 0.5);
    if (!is_cubic)
        position = ATEN(c, where, p2b_sym_equal(size, count), index, ATEN(c, maximum, position, 0));
    p2b_value *below = ATEN(c, floor, position);
    for (int tap = -is_cubic; tap <= 1 + is_cubic; tap++) {
        p2b_value *source = ATEN(c, add, below, tap), *distance = ATEN(c, abs, ATEN(c, sub, position, source));
        p2b_value *weight =
            is_cubic ? p2b_cubic_weight(c, distance, PLAIN_SLOPE, tap < 0 || tap > 1) : ATEN(c, sub, 1, distance);
        source = ATEN(c, clamp, p2b_cast(c, source, P2B_INT64), 0, p2b_sym_plus(size, -1));
        p2b_value *part = ATEN(c, mul, p2b_take_along(c, x, i + 2, source), p2b_along(c, weight, i + 2, p2b_rank(x)));
        y = y ? ATEN(c, add, y, part) : part;
    }
    return y;
}

static p2b_value *interpolate(p2b_call *c)
{
    bool is_cubic = strstr(c->node->op->name, "cubic"), is_antialiased = p2b_ends_with(c->node->op->name, "_aa");
    target t = read_target(c);
    bool aligns_corners = p2b_flag(c, "align_corners"), has_factor = false;
    if (!p2b_is_real(t.x->dtype))
        p2b_refuse(c, "interpolating integers is not supported");
    for (int i = 0; i < t.count; i++)
        has_factor |= t.factors[i] != 0 && !aligns_corners;
    p2b_value *scales = whole_scales(c, &t), *antialias = is_antialiased ? P2B_VALUE(c, 1) : NULL;
    bool is_lacking = lacks_rank(c, &t) || (is_cubic && p2b_target_lacks(c, "Resize:cubic")) ||
                      (!scales && !p2b_sizes_static(t.sizes, NULL) && p2b_target_lacks(c, "Resize:dynamic")) ||
                      (is_antialiased && (p2b_target_opset(c) < 18 || p2b_target_lacks(c, "Resize:antialias")));
    if (has_factor || t.x->dtype == P2B_DOUBLE || (is_antialiased && aligns_corners) || is_lacking) {
        p2b_value *x = t.x;
        for (int i = 0; i < t.count; i++)
            x = (is_antialiased ? filter_axis : interpolate_axis)(c, &t, x, i, is_cubic);
        return x;
    }
    return ONNX(c, Resize, t.x, NULL, scales, scales ? NULL : P2B_VALUE(c, t.sizes), KEY(c, antialias, antialias),
                KEY(c, coordinate_transformation_mode, aligns_corners ? "align_corners" : "half_pixel"),
                KEY(c, cubic_coeff_a, is_antialiased ? ANTIALIASED_SLOPE : PLAIN_SLOPE),
                KEY(c, exclude_outside, antialias), KEY(c, mode, is_cubic ? "cubic" : "linear"));
}

const p2b_rule p2b_resizing_rules[] = {
    {ATEN_upsample_nearest, nearest},
    {ATEN_upsample_nearest2d, nearest},
    {ATEN_upsample_nearest_exact, nearest},
    {ATEN__upsample_nearest_exact2d, nearest},
    {ATEN_upsample_linear, interpolate, P2B_WIDENED},
    {ATEN_upsample_bilinear2d, interpolate, P2B_WIDENED},
    {ATEN_upsample_cubic, interpolate, P2B_WIDENED},
    {ATEN_upsample_bicubic2d, interpolate, P2B_WIDENED},
    {ATEN_upsample_linear_aa, interpolate, P2B_WIDENED},
    {ATEN__upsample_bilinear2d_aa, interpolate, P2B_WIDENED},
    {ATEN_upsample_cubic_aa, interpolate, P2B_WIDENED},
    {ATEN__upsample_bicubic2d_aa, interpolate, P2B_WIDENED},
    {0},
};
