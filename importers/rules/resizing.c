/* Resize. PyTorch's own operators serve where they are exactly the same; any other mode is a weighted sum of gathers.
 */
#include "importers/rule.h"

typedef struct {
    const char *mode, *coordinates, *rounding;
    double cubic_a;
    bool excludes_outside, antialiases;
} method;

typedef struct {
    p2b_sym *from, *to;
    p2b_sym *scale;    /* as given, or NULL if the sizes imply it */
    double start, end; /* of the region to crop */
} axis_change;

static bool has(const char *setting, const char *words)
{
    return p2b_has_word(words, setting);
}

static p2b_value *real(p2b_call *c, p2b_sym *number)
{
    return p2b_cast(c, P2B_VALUE(c, number), P2B_FLOAT);
}

static p2b_value *scale_of(p2b_call *c, axis_change change)
{
    return change.scale ? real(c, change.scale) : ATEN(c, div, real(c, change.to), real(c, change.from));
}

/* Where each element of the result lies in the input. In float32, as ONNX Runtime has it, so that ties round alike. */
static p2b_value *source_positions(p2b_call *c, const method *m, axis_change change)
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
        p2b_value *spread = ATEN(c, div, ATEN(c, mul, ATEN(c, mul, at, change.end - change.start), last), steps);
        return ATEN(c, where, is_single, ATEN(c, mul, last, (change.start + change.end) / 2),
                    ATEN(c, add, spread, ATEN(c, mul, last, change.start)));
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

static p2b_value *nearest(p2b_call *c, const method *m, p2b_value *at, axis_change change)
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

static p2b_value *interpolated(p2b_call *c, const method *m, p2b_value *x, int axis, p2b_value *at, axis_change change)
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

static bool is_idle(const method *m, axis_change change)
{
    return change.from == change.to && (!change.scale || p2b_is(change.scale, 1)) && change.start == 0 &&
           change.end == 1 && !has(m->coordinates, "tf_half_pixel_for_nn");
}

static p2b_value *resize_by_gathering(p2b_call *c, const method *m, p2b_value *x, const axis_change *changes)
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
static p2b_value *resize_directly(p2b_call *c, const method *m, p2b_value *x, const axis_change *changes)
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
        axis_change change = changes[axis];
        p2b_sym *factor =
            p2b_sym_floordiv(change.to, p2b_sym_max(change.from, p2b_int(c->ctx, p2b_is_static(change.from))));
        bool is_multiple = p2b_is_static(factor) && p2b_sym_mul(factor, change.from) == change.to &&
                           (!change.scale || p2b_is(change.scale, factor->number.real));
        /* PyTorch multiplies by a rounded reciprocal, which picks the same elements only for a power of two. */
        suits = is_nearest ? is_multiple && !(factor->min & (factor->min - 1)) : is_multiple || !change.scale || aligns;
        suits &= !has(m->coordinates, "pytorch_half_pixel") || is_multiple || change.to->min > 1;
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

static p2b_sym *scaled_size(p2b_call *c, p2b_sym *size, p2b_value *factor, bool rounds)
{
    p2b_value *from =
        p2b_cast(c, p2b_tensor_of(c, P2B_INT64, p2b_sizes_new(c->ctx, 0), (p2b_sizes){&size, 1}), P2B_FLOAT);
    p2b_value *exact = ATEN(c, mul, from, factor);
    p2b_sym *scaled =
        p2b_read_elements(c, p2b_cast(c, ATEN(c, floor, rounds ? ATEN(c, add, exact, 0.5) : exact), P2B_INT64)).at[0];
    p2b_note_least(c, scaled, 0);
    return scaled;
}

static p2b_value *given(p2b_call *c, size_t index)
{
    p2b_value *input = p2b_maybe_in(c, index);
    return input && p2b_is(p2b_sizes_product(c->ctx, input->sizes), 0) && p2b_elements(c, input).count == 0 ? NULL
                                                                                                            : input;
}

/* With a policy, one scale serves all the axes. */
static void keep_aspect_ratio(p2b_call *c, axis_change *changes, p2b_sizes axes)
{
    const char *policy = p2b_choice(c, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    double common = NAN;
    for (int i = 0; !has(policy, "stretch") && i < axes.count; i++) {
        axis_change change = changes[axes.at[i]->min];
        double own = (float)p2b_static(c, change.to, "with keep_aspect_ratio_policy, a size") /
                     (float)p2b_static(c, change.from, "with keep_aspect_ratio_policy, a size");
        common = (has(policy, "not_larger") ? fmin : fmax)(common, own);
    }
    for (int i = 0; !has(policy, "stretch") && i < axes.count; i++) {
        axis_change *change = &changes[axes.at[i]->min];
        change->scale = p2b_real(c->ctx, common);
        change->to = scaled_size(c, change->from, P2B_VALUE(c, change->scale), true);
    }
}

static axis_change *read_changes(p2b_call *c, const method *m, const p2b_value *x)
{
    int rank = p2b_rank(x);
    bool is_old = p2b_opset(c) < 11, crops = has(m->coordinates, "tf_crop_and_resize");
    axis_change *changes = P2B_NEW(c->ctx, axis_change, (size_t)rank + 2);
    p2b_sizes axes = p2b_setting(c, SIZE_MAX, "axes"), sizes = given(c, 3) ? p2b_size_setting(c, 3) : (p2b_sizes){0};
    p2b_sizes scales =
        is_old || (given(c, 2) && !sizes.at) ? p2b_fixed_setting(c, is_old ? 1 : 2, "scales") : (p2b_sizes){0};
    p2b_sizes region = !is_old && given(c, 1) && crops ? p2b_fixed_setting(c, 1, NULL) : (p2b_sizes){0};
    axes = p2b_axes_of(c, axes, rank) ? axes : p2b_axis_list(c->ctx, p2b_axis_range(0, rank));
    p2b_require(c, (sizes.at ? sizes : scales).count == axes.count && (!crops || region.count == 2 * axes.count),
                "it needs a scale or a size for each axis");
    for (int axis = 0; axis < rank; axis++)
        changes[axis] = (axis_change){x->sizes.at[axis], x->sizes.at[axis], NULL, 0, 1};
    for (int i = 0; i < axes.count; i++) {
        axes.at[i] = p2b_int(c->ctx, p2b_axis(c, axes.at[i]->min, rank));
        axis_change *change = &changes[axes.at[i]->min];
        change->scale = sizes.at ? NULL : scales.at[i];
        p2b_require(c, !change->scale || change->scale->number.real > 0, "a scale must be positive");
        change->to = sizes.at ? sizes.at[i] : scaled_size(c, change->from, P2B_VALUE(c, change->scale), false);
        change->start = crops ? region.at[i]->number.real : 0;
        change->end = crops ? region.at[i + axes.count]->number.real : 1;
    }
    if (sizes.at)
        keep_aspect_ratio(c, changes, axes);
    return changes;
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
    const axis_change *changes = read_changes(c, &m, x);
    p2b_value *y = resize_directly(c, &m, x, changes);
    return y ? y : resize_by_gathering(c, &m, x, changes);
}

const p2b_import_rule p2b_resizing_imports[] = {{"Resize", resize}, {"Upsample", resize}, {0}};
