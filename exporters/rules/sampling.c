/* Sampling a volume at given points. ONNX's GridSample takes only images before opset 20. */
#include "exporters/rule.h"

enum {
    AXES = 3
};
enum {
    TRILINEAR,
    NEAREST
};
enum {
    ZEROS,
    BORDER,
    REFLECTION
};

/* From the grid's -1 to 1, to positions along an axis of `size` elements. */
static p2b_value *position_of(p2b_call *c, p2b_value *coordinate, p2b_sym *size)
{
    int64_t padding = p2b_arg_int(c, "padding_mode");
    bool aligns_corners = p2b_flag(c, "align_corners");
    p2b_sym *last = p2b_sym_plus(size, -1), *span = aligns_corners ? last : size;
    p2b_value *position = ATEN(c, mul, ATEN(c, mul, ATEN(c, add, coordinate, 1), span), 0.5);
    if (padding == REFLECTION) {
        p2b_sym *period = p2b_sym_max(p2b_sym_times(span, 2), p2b_int(c->ctx, 1));
        position = ATEN(c, fmod, ATEN(c, abs, position), period);
        position = ATEN(c, minimum, position, ATEN(c, sub, period, position));
    }
    position = aligns_corners ? position : ATEN(c, sub, position, 0.5);
    return padding == ZEROS ? position : ATEN(c, clamp, position, 0, last);
}

/* Interpolates along the axes from `axis` on. `offset` is where the earlier ones have led in the flattened volume,
 * which has a border of zeros for all that lies outside. */
static p2b_value *interpolate(p2b_call *c, p2b_value *volume, p2b_value *const *positions, int axis, p2b_value *offset)
{
    if (axis == AXES)
        return ATEN(c, take_along_dim, volume, offset, 2);
    p2b_sym *size = p2b_size(c, p2b_self(c), axis + 2);
    bool is_nearest = p2b_arg_int(c, "interpolation_mode") == NEAREST;
    p2b_value *below = is_nearest ? ATEN(c, round, positions[axis]) : ATEN(c, floor, positions[axis]), *ends[2] = {0};
    for (int step = 0; step < (is_nearest ? 1 : 2); step++) {
        p2b_value *index = ATEN(c, clamp, ATEN(c, nan_to_num, ATEN(c, add, below, step + 1)), 0, p2b_sym_plus(size, 1));
        index = ATEN(c, add, p2b_cast(c, index, P2B_INT64), ATEN(c, mul, offset, p2b_sym_plus(size, 2)));
        ends[step] = interpolate(c, volume, positions, axis + 1, index);
    }
    if (is_nearest)
        return ends[0];
    p2b_value *share = ATEN(c, nan_to_num, ATEN(c, sub, positions[axis], below));
    return ATEN(c, add, ATEN(c, mul, ends[0], ATEN(c, sub, 1, share)), ATEN(c, mul, ends[1], share));
}

static p2b_value *sample_volume(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *grid = p2b_arg(c, "grid"), *positions[AXES];
    p2b_require(c, p2b_rank(x) == AXES + 2 && p2b_rank(grid) == AXES + 2, "the input has the wrong rank");
    p2b_require(c,
                (uint64_t)p2b_arg_int(c, "interpolation_mode") <= NEAREST &&
                    (uint64_t)p2b_arg_int(c, "padding_mode") <= REFLECTION,
                "a mode is unknown");
    p2b_value *points = ATEN(c, unsqueeze, ATEN(c, flatten, grid, 1, AXES), 1);
    for (int axis = 0; axis < AXES; axis++)
        positions[axis] = position_of(c, ATEN(c, select, points, -1, AXES - 1 - axis), x->sizes.at[axis + 2]);
    p2b_value *volume = ATEN(c, flatten, ATEN(c, constant_pad_nd, x, LIST(c, 1, 1, 1, 1, 1, 1)), 2);
    return ATEN(c, unflatten, interpolate(c, volume, positions, 0, P2B_VALUE(c, 0)), 2,
                p2b_sizes_part(c->ctx, grid->sizes, 1, AXES + 1));
}

const p2b_rule p2b_sampling_rules[] = {
    {ATEN_grid_sampler_3d, sample_volume, P2B_WIDENED},
    {0},
};
