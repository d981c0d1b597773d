/* Sampling images and volumes at given points. ONNX's GridSample takes only images before opset 20. */
#include "exporters/builder/extents.h"

enum {
    AXES = 3
};
enum {
    LINEAR,
    NEAREST,
    CUBIC
};
enum {
    ZEROS,
    BORDER,
    REFLECTION
};

static p2b_sym *span_of(p2b_call *c, p2b_sym *size)
{
    return p2b_sym_plus(size, -p2b_flag(c, "align_corners"));
}

/* Where the first element lies in the span. */
static double margin_of(p2b_call *c)
{
    return p2b_flag(c, "align_corners") ? 0 : 0.5;
}

/* From the grid's -1 to 1, to positions along a spatial axis. PyTorch's CPU kernel rounds each step to the grid's
 * dtype, which for half floats moves the points visibly. */
static p2b_value *position_of(p2b_call *c, p2b_value *grid, int axis)
{
    p2b_dtype dtype = grid->dtype;
    int64_t padding = p2b_arg_int(c, "padding_mode");
    p2b_sym *size = p2b_size(c, p2b_self(c), axis + 2), *span = span_of(c, size);
    p2b_value *x = p2b_rounded_as(c, ATEN(c, select, grid, -1, -1 - axis), dtype);
    x = ATEN(c, mul, ATEN(c, mul, p2b_rounded_as(c, ATEN(c, add, x, 1), dtype), span), 0.5);
    x = p2b_rounded_as(c, ATEN(c, sub, p2b_rounded_as(c, x, dtype), margin_of(c)), dtype);
    if (padding == REFLECTION) {
        p2b_sym *period = p2b_sym_max(p2b_sym_times(span, 2), p2b_int(c->ctx, 1));
        x = ATEN(c, fmod, ATEN(c, abs, p2b_rounded_as(c, ATEN(c, add, x, margin_of(c)), dtype)), period);
        x = p2b_rounded_as(c, ATEN(c, sub, ATEN(c, minimum, x, ATEN(c, sub, period, x)), margin_of(c)), dtype);
    }
    x = padding == ZEROS ? x : ATEN(c, clamp, x, 0, p2b_sym_plus(size, -1));
    return p2b_arg_int(c, "interpolation_mode") == NEAREST ? ATEN(c, round, x) : x;
}

/* Interpolates along the axes from `axis` on. `offset` is where the earlier ones have led in the flattened volume,
 * which has a border of zeros for all that lies outside. */
static p2b_value *interpolate(p2b_call *c, p2b_value *volume, p2b_value *const *positions, int axis, p2b_value *offset)
{
    if (axis == AXES)
        return ATEN(c, take_along_dim, volume, offset, 2);
    p2b_sym *size = p2b_size(c, p2b_self(c), axis + 2);
    bool is_nearest = p2b_arg_int(c, "interpolation_mode") == NEAREST;
    p2b_value *below = ATEN(c, floor, positions[axis]), *ends[2] = {0};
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

static p2b_value *sample_volume(p2b_call *c, p2b_value *x, p2b_value *grid)
{
    p2b_value *points = ATEN(c, unsqueeze, ATEN(c, flatten, grid, 1, AXES), 1), *positions[AXES];
    for (int axis = 0; axis < AXES; axis++)
        positions[axis] = position_of(c, points, axis);
    p2b_value *volume = ATEN(c, flatten, ATEN(c, constant_pad_nd, x, LIST(c, 1, 1, 1, 1, 1, 1)), 2);
    p2b_value *y = interpolate(c, p2b_rounded_as(c, volume, x->dtype), positions, 0, P2B_VALUE(c, 0));
    return ATEN(c, unflatten, p2b_cast(c, y, x->dtype), 2, p2b_sizes_part(c->ctx, grid->sizes, 1, AXES + 1));
}

/* The coordinate in float32 that leads to the position where PyTorch samples. */
static p2b_value *moved_coordinate(p2b_call *c, p2b_value *grid, int axis)
{
    p2b_sym *span = p2b_sym_max(span_of(c, p2b_size(c, p2b_self(c), axis + 2)), p2b_int(c->ctx, 1));
    return ATEN(c, add, -1, ATEN(c, div, ATEN(c, add, position_of(c, grid, axis), margin_of(c)), span), 2);
}

static p2b_value *grid_sample(p2b_call *c)
{
    static const char *const MODES[] = {"bilinear", "nearest", "bicubic"};
    static const char *const PADDINGS[] = {"zeros", "border", "reflection"};
    p2b_value *x = p2b_self(c), *grid = p2b_arg(c, "grid");
    uint64_t mode = (uint64_t)p2b_arg_int(c, "interpolation_mode"), padding = (uint64_t)p2b_arg_int(c, "padding_mode");
    bool is_volume = p2b_rank(x) == AXES + 2;
    p2b_require(c, (is_volume || p2b_rank(x) == AXES + 1) && p2b_rank(grid) == p2b_rank(x),
                "the input has the wrong rank");
    p2b_require(c, mode <= (is_volume ? NEAREST : CUBIC) && padding <= REFLECTION, "a mode is unknown");
    p2b_demand_filled_from(c, x, 2);
    if (is_volume)
        return sample_volume(c, x, grid);
    if (p2b_is_half(grid->dtype) && mode == CUBIC)
        p2b_refuse(c, "PyTorch's bicubic weights are too coarse in half floats to reproduce: sample in float32");
    if (p2b_is_half(grid->dtype))
        grid = ATEN(c, stack, LIST(c, moved_coordinate(c, grid, 1), moved_coordinate(c, grid, 0)), -1);
    p2b_value *y =
        ONNX(c, GridSample, p2b_cast(c, x, grid->dtype), grid, KEY(c, align_corners, p2b_flag(c, "align_corners")),
             KEY(c, mode, MODES[mode]), KEY(c, padding_mode, PADDINGS[padding]));
    p2b_sizes sizes =
        p2b_sizes_join(c->ctx, p2b_sizes_part(c->ctx, x->sizes, 0, 2), p2b_sizes_part(c->ctx, grid->sizes, 1, 3));
    return p2b_cast(c, p2b_shaped(y, sizes), x->dtype);
}

/* Each point is the last column of theta, plus each other column times the point's coordinate from -1 to 1. */
static p2b_value *affine_grid(p2b_call *c)
{
    p2b_value *theta = p2b_self(c);
    p2b_sizes sizes = p2b_arg_sizes(c, "size");
    int count = sizes.count - 2;
    p2b_require(c, count == 2 || count == 3, "the grid must have two or three axes");
    for (int i = 0; i < count; i++)
        theta = ATEN(c, unsqueeze, theta, 1);
    p2b_value *grid = ATEN(c, select, theta, -1, count);
    for (int i = 0; i < count; i++) {
        p2b_sym *size = sizes.at[i + 2], *last = p2b_sym_plus(size, -1);
        p2b_value *steps = p2b_cast(c, ATEN(c, sub, ATEN(c, mul, p2b_iota(c, size), 2), last), theta->dtype);
        p2b_value *line =
            ATEN(c, div, steps, p2b_flag(c, "align_corners") ? p2b_sym_max(last, p2b_int(c->ctx, 1)) : size);
        grid = ATEN(c, add, grid,
                    ATEN(c, mul, p2b_along(c, line, i + 1, sizes.count), ATEN(c, select, theta, -1, count - 1 - i)));
    }
    return grid;
}

const p2b_rule p2b_sampling_rules[] = {
    {ATEN_grid_sampler, grid_sample, .limits = "bicubic sampling of half floats"},
    {ATEN_affine_grid_generator, affine_grid, P2B_WIDENED},
    {0},
};
