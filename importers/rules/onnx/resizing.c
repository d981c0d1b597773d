/* Resize. PyTorch's own operators serve where they are exactly the same; any other mode is a weighted sum of gathers.
 */
#include "importers/rules/onnx/resizing.h"

typedef struct {
    const char *mode, *coordinates, *rounding;
    double cubic_a;
    bool excludes_outside, antialiases;
} method;

static bool has(const char *setting, const char *words)
{
    return p2b_has_word(words, setting);
}

static p2b_value *real(p2b_call *c, p2b_sym *number)
{
    return p2b_cast(c, P2B_VALUE(c, number), P2B_FLOAT);
}

static bool is_number(const p2b_value *x, double number)
{
    return x->kind == P2B_SCALAR && p2b_is(x->scalar, number);
}

static p2b_value *scale_of(p2b_call *c, p2b_axis_change change)
{
    return change.scale ? p2b_cast(c, change.scale, P2B_FLOAT) : ATEN(c, div, real(c, change.to), real(c, change.from));
}

/* Where each element of the result lies in the input. In float32, as ONNX Runtime has it, so that ties round alike. */
static p2b_value *source_positions(p2b_call *c, const method *m, p2b_axis_change change)
{
    p2b_value *at = ATEN(c, arange, 0, change.to, 1, P2B_FLOAT), *scale = scale_of(c, change),
              *last = real(c, p2b_sym_plus(change.from, -1));
    p2b_value *length = change.scale && !has(m->coordinates, "pytorch_half_pixel")
                            ? ATEN(c, mul, scale, real(c, change.from))
                            : real(c, change.to);
    p2b_value *is_single = ATEN(c, le, real(c, change.to), 1), *steps = ATEN(c, sub, real(c, change.to), 1);
    if (has(m->coordinates, "asymmetric"))
        return ATEN(c, div, at, scale);
    if (has(m->coordinates, "align_corners"))
        return ATEN(c, where, is_single, 0, ATEN(c, div, ATEN(c, mul, at, last), steps));
    if (has(m->coordinates, "tf_crop_and_resize")) {
        p2b_value *start = p2b_cast(c, change.start, P2B_FLOAT), *end = p2b_cast(c, change.end, P2B_FLOAT);
        p2b_value *spread = ATEN(c, div, ATEN(c, mul, ATEN(c, mul, at, ATEN(c, sub, end, start)), last), steps);
        return ATEN(c, where, is_single, ATEN(c, mul, last, ATEN(c, div, ATEN(c, add, start, end), 2)),
                    ATEN(c, add, spread, ATEN(c, mul, last, start)));
    }
    at = ATEN(c, div, ATEN(c, add, at, 0.5), scale);
    if (has(m->coordinates, "tf_half_pixel_for_nn"))
        return at;
    if (has(m->coordinates, "half_pixel_symmetric"))
        at = ATEN(c, add, at,
                  ATEN(c, mul, ATEN(c, sub, 1, ATEN(c, div, real(c, change.to), length)),
                       ATEN(c, div, real(c, change.from), 2)));
    at = ATEN(c, sub, at, 0.5);
    return has(m->coordinates, "pytorch_half_pixel") ? ATEN(c, where, is_single, 0, at) : at;
}

static p2b_value *picked(p2b_call *c, p2b_value *x, int axis, p2b_value *positions)
{
    p2b_value *indices = ATEN(c, clamp, p2b_cast(c, positions, P2B_INT64), 0, p2b_sym_plus(x->sizes.at[axis], -1));
    p2b_value *y = ATEN(c, index_select, x, axis, ATEN(c, flatten, indices));
    return p2b_rank(positions) > 1 ? ATEN(c, unflatten, y, axis, positions->sizes) : y;
}

static p2b_value *nearest(p2b_call *c, const method *m, p2b_value *at, p2b_axis_change change)
{
    if (has(m->rounding, "old")) /* before opset 11: down when growing, and up when shrinking */
        return ATEN(c, where, ATEN(c, lt, scale_of(c, change), 1), ATEN(c, ceil, at), ATEN(c, floor, at));
    at = has(m->rounding, "round_prefer_floor")  ? ATEN(c, sub, at, 0.5)
         : has(m->rounding, "round_prefer_ceil") ? ATEN(c, add, at, 0.5)
                                                 : at;
    return has(m->rounding, "floor round_prefer_ceil") ? ATEN(c, floor, at) : ATEN(c, ceil, at);
}

static p2b_value *tap_weights(p2b_call *c, const method *m, p2b_value *distance)
{
    double a = m->cubic_a;
    if (has(m->mode, "linear"))
        return ATEN(c, clamp_min, ATEN(c, add, ATEN(c, neg, distance), 1), 0);
    p2b_value *square = ATEN(c, mul, distance, distance);
    p2b_value *near = ATEN(c, add, ATEN(c, mul, ATEN(c, sub, ATEN(c, mul, distance, a + 2), a + 3), square), 1);
    p2b_value *far = ATEN(
        c, mul,
        ATEN(c, add, ATEN(c, mul, ATEN(c, sub, distance, 5), square), ATEN(c, sub, ATEN(c, mul, distance, 8), 4)), a);
    return ATEN(c, where, ATEN(c, le, distance, 1), near, ATEN(c, where, ATEN(c, lt, distance, 2), far, 0));
}

static p2b_value *interpolated(p2b_call *c, const method *m, p2b_value *x, int axis, p2b_value *at,
                               p2b_axis_change change)
{
    int64_t support = has(m->mode, "linear") ? 1 : 2;
    p2b_sym *radius = p2b_int(c->ctx, support);
    if (m->antialiases) /* the filter widens as the axis shrinks; spare taps weigh nothing */
        radius = p2b_sym_max(radius, p2b_sym_ceildiv(p2b_sym_times(change.from, support),
                                                     p2b_sym_max(p2b_sym_plus(change.to, -1), p2b_int(c->ctx, 1))));
    at = ATEN(c, unsqueeze, at, 1);
    p2b_value *taps = ATEN(c, add, ATEN(c, floor, at),
                           ATEN(c, arange, p2b_sym_sub(p2b_int(c->ctx, 1), radius), p2b_sym_plus(radius, 1)));
    p2b_value *distance = ATEN(c, abs, ATEN(c, sub, taps, at));
    p2b_value *weights = tap_weights(
        c, m, m->antialiases ? ATEN(c, mul, distance, ATEN(c, clamp_max, scale_of(c, change), 1)) : distance);
    if (m->excludes_outside)
        weights =
            ATEN(c, masked_fill, weights, ATEN(c, logical_or, ATEN(c, lt, taps, 0), ATEN(c, ge, taps, change.from)), 0);
    if (m->excludes_outside || m->antialiases)
        weights = ATEN(c, div, weights, ATEN(c, sum, weights, LIST(c, 1), true));
    weights =
        p2b_reshaped(c, weights, p2b_sizes_join(c->ctx, weights->sizes, p2b_repeated(c, p2b_rank(x) - 1 - axis, 1)));
    return ATEN(c, sum, ATEN(c, mul, picked(c, x, axis, taps), p2b_cast(c, weights, x->dtype)), LIST(c, axis + 1));
}

static bool is_idle(const method *m, p2b_axis_change change)
{
    return change.from == change.to && (!change.scale || is_number(change.scale, 1)) &&
           (!change.start || (is_number(change.start, 0) && is_number(change.end, 1))) &&
           !has(m->coordinates, "tf_half_pixel_for_nn");
}

static p2b_value *resize_by_gathering(p2b_call *c, const method *m, p2b_value *x, const p2b_axis_change *changes)
{
    p2b_dtype dtype = x->dtype;
    p2b_value *is_outside = NULL;
    double outside = p2b_float_or(c, "extrapolation_value", 0);
    x = has(m->mode, "nearest") || dtype == P2B_DOUBLE ? x : p2b_cast(c, x, P2B_FLOAT);
    for (int axis = p2b_rank(x) - 1; axis >= 0; axis--) {
        if (is_idle(m, changes[axis]))
            continue;
        p2b_value *at = source_positions(c, m, changes[axis]);
        x = has(m->mode, "nearest") ? picked(c, x, axis, nearest(c, m, at, changes[axis]))
                                    : interpolated(c, m, x, axis, at, changes[axis]);
        p2b_value *beyond =
            p2b_along(c, ATEN(c, logical_or, ATEN(c, lt, at, 0), ATEN(c, gt, at, p2b_sym_plus(changes[axis].from, -1))),
                      axis, p2b_rank(x));
        is_outside = is_outside ? ATEN(c, logical_or, is_outside, beyond) : beyond;
    }
    x = is_outside && has(m->coordinates, "tf_crop_and_resize") ? ATEN(c, masked_fill, x, is_outside, outside) : x;
    if (!p2b_is_real(dtype) && !has(m->mode, "nearest"))
        p2b_refuse(c, "runtimes disagree on how interpolated integers round");
    return p2b_cast(c, x, dtype);
}

/* NULL unless one of PyTorch's operators is the same. */
static p2b_value *resize_directly(p2b_call *c, const method *m, p2b_value *x, const p2b_axis_change *changes)
{
    int count = p2b_rank(x) - 2;
    bool is_nearest = has(m->mode, "nearest"), aligns = has(m->coordinates, "align_corners");
    bool suits =
        count >= 1 && count <= 3 && p2b_is_real(x->dtype) && is_idle(m, changes[0]) && is_idle(m, changes[1]) &&
        (is_nearest ? has(m->coordinates, "asymmetric") && has(m->rounding, "floor old")
                    : has(m->coordinates, "half_pixel pytorch_half_pixel align_corners") && !m->antialiases &&
                          (has(m->mode, "linear") || (count == 2 && m->cubic_a == -0.75 && !m->excludes_outside)));
    p2b_sizes sizes = p2b_sizes_part(c->ctx, x->sizes, 0, p2b_rank(x));
    for (int axis = 2; suits && axis < p2b_rank(x); axis++) {
        p2b_axis_change change = changes[axis];
        p2b_sym *factor =
            p2b_sym_floordiv(change.to, p2b_sym_max(change.from, p2b_int(c->ctx, p2b_is_static(change.from))));
        bool is_multiple = p2b_is_static(factor) && p2b_sym_mul(factor, change.from) == change.to &&
                           (!change.scale || is_number(change.scale, factor->number.real));
        /* PyTorch multiplies by a rounded reciprocal, which picks the same elements only for a power of two. */
        suits = is_nearest ? is_multiple && !(factor->min & (factor->min - 1)) : is_multiple || !change.scale || aligns;
        suits &= !has(m->coordinates, "pytorch_half_pixel") || is_multiple || change.to->min > 1;
        /* A scale may shrink an axis to nothing, which PyTorch rejects. */
        suits = suits && (!change.scale || is_multiple || change.to->min > 0);
        sizes.at[axis] = change.to;
    }
    if (!suits)
        return NULL;
    p2b_sizes target = p2b_sizes_part(c->ctx, sizes, 2, sizes.count);
    static const char *const LINEAR[] = {"upsample_linear1d.vec", "upsample_bilinear2d.vec",
                                         "upsample_trilinear3d.vec"};
    p2b_value *y = is_nearest ? p2b_spelled(ATEN(c, upsample_nearest, x, target, NULL),
                                            p2b_format(c->ctx, "upsample_nearest%dd.vec", count))
                   : has(m->mode, "linear")
                       ? p2b_spelled(ATEN(c, upsample_linear, x, target, aligns, NULL), LINEAR[count - 1])
                       : ATEN(c, upsample_cubic, x, target, aligns, NULL);
    return p2b_with_sizes(c, y, sizes);
}

static p2b_value *resize(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    bool is_old = p2b_opset(c) < 11;
    method m = {p2b_choice(c, "mode", "nearest linear cubic bilinear"),
                is_old ? "asymmetric"
                       : p2b_choice(c, "coordinate_transformation_mode",
                                    "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric "
                                    "tf_half_pixel_for_nn tf_crop_and_resize"),
                is_old ? "old" : p2b_choice(c, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil"),
                p2b_float_or(c, "cubic_coeff_a", -0.75),
                p2b_int_or(c, "exclude_outside", 0),
                p2b_int_or(c, "antialias", 0)};
    m.mode = has(m.mode, "bilinear") ? "linear" : m.mode;
    p2b_skip(c, "extrapolation_value keep_aspect_ratio_policy"); /* each counts in one mode only */
    const p2b_axis_change *changes = p2b_read_axis_changes(c, x, m.coordinates);
    p2b_value *y = resize_directly(c, &m, x, changes);
    return y ? y : resize_by_gathering(c, &m, x, changes);
}

const p2b_import_rule p2b_resizing_imports[] = {
    {"Resize", resize,
     .limits = "interpolating integers; cropping with scales; from opset 19, align_corners with a scale that may give "
               "a fraction of an element"},
    {"Upsample", resize, .limits = "interpolating integers; opsets below 7"},
    {0},
};
