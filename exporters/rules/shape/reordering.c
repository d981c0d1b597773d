/* Reordering the elements along axes: flips, rolls and shuffles. */
#include "exporters/builder/rule.h"

static p2b_value *flip(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    p2b_sizes axes = p2b_axis_list(c->ctx, p2b_arg_sizes(c, "dims").count ? p2b_arg_axes(c, "dims", p2b_rank(x)) : 0);
    p2b_sizes backwards = p2b_repeated(c, axes.count, -1);
    if (!p2b_sizes_static(x->sizes, NULL) && p2b_target_lacks(c, "Slice:step")) {
        P2B_EACH (p2b_sym *, axis, axes)
            x = p2b_take_along(c, x, (int)axis->min, ATEN(c, sub, -1, p2b_iota(c, x->sizes.at[axis->min])));
        return x;
    }
    return axes.count ? ONNX(c, Slice, x, backwards, p2b_repeated(c, axes.count, -INT64_MAX), axes, backwards) : x;
}

static p2b_value *flip_one_axis(p2b_call *c)
{
    return ATEN(c, flip, p2b_self(c), c->node->op->id == ATEN_fliplr);
}

static p2b_value *roll(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    p2b_sizes shifts = p2b_arg_sizes(c, "shifts"), axes = p2b_arg_sizes(c, "dims");
    if (!axes.count || !p2b_rank(x))
        return ATEN(c, view, ATEN(c, roll, p2b_flatten(c, x), shifts, 0), x->sizes);
    p2b_require(c, shifts.count == axes.count, "each shift needs an axis");
    for (int i = 0; i < axes.count; i++) {
        int axis = p2b_axis(c, p2b_static(c, axes.at[i], "an axis"), p2b_rank(x));
        p2b_sym *cut = p2b_sym_mod(p2b_sym_times(shifts.at[i], -1), p2b_sym_max(x->sizes.at[axis], p2b_int(c->ctx, 1)));
        p2b_value *rolled = ATEN(c, cat, LIST(c, ATEN(c, slice, x, axis, cut), ATEN(c, slice, x, axis, 0, cut)), axis);
        rolled->sizes = x->sizes; /* the sum of the two parts would grow with each roll */
        x = rolled;
    }
    return x;
}

static p2b_value *rotate(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    p2b_sizes plane = p2b_arg_sizes(c, "dims");
    int64_t turns = p2b_arg_int(c, "k") & 3;
    p2b_require(c, plane.count == 2, "a rotation needs two axes");
    if (turns % 2 == 0)
        return turns ? ATEN(c, flip, x, plane) : x;
    return ATEN(c, transpose, ATEN(c, flip, x, plane.at[turns == 1]), plane.at[0], plane.at[1]);
}

/* Splits the last three axes into `parts`, puts those in `order`, and merges them into `merged`. */
static p2b_value *shuffle(p2b_call *c, p2b_value *x, p2b_sym **parts, const int *order, p2b_sym **merged)
{
    enum {
        PARTS = 5
    };
    p2b_sizes batch = p2b_sizes_part(c->ctx, x->sizes, 0, p2b_rank(x) - 3);
    p2b_sizes axes = p2b_all_axes(c, batch.count);
    for (int i = 0; i < PARTS; i++)
        axes = p2b_sizes_insert(c->ctx, axes, axes.count, p2b_int(c->ctx, batch.count + order[i]));
    x = ATEN(c, permute, ATEN(c, view, x, p2b_sizes_join(c->ctx, batch, (p2b_sizes){parts, PARTS})), axes);
    return ATEN(c, view, x, p2b_sizes_join(c->ctx, batch, (p2b_sizes){merged, 3}));
}

static p2b_value *pixel_shuffle(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    p2b_sym *factor = p2b_arg_size(c, "upscale_factor"), *height = p2b_size(c, x, -2), *width = p2b_size(c, x, -1);
    p2b_sym *channels = p2b_sym_floordiv(p2b_size(c, x, -3), p2b_sym_mul(factor, factor));
    return shuffle(c, x, (p2b_sym *[]){channels, factor, factor, height, width}, (int[]){0, 3, 1, 4, 2},
                   (p2b_sym *[]){channels, p2b_sym_mul(height, factor), p2b_sym_mul(width, factor)});
}

static p2b_value *pixel_unshuffle(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    p2b_sym *factor = p2b_arg_size(c, "downscale_factor"), *channels = p2b_size(c, x, -3);
    p2b_sym *height = p2b_sym_floordiv(p2b_size(c, x, -2), factor),
            *width = p2b_sym_floordiv(p2b_size(c, x, -1), factor);
    return shuffle(c, x, (p2b_sym *[]){channels, height, factor, width, factor}, (int[]){0, 2, 4, 1, 3},
                   (p2b_sym *[]){p2b_sym_mul(channels, p2b_sym_mul(factor, factor)), height, width});
}

static p2b_value *channel_shuffle(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    p2b_sym *groups = p2b_arg_size(c, "groups");
    p2b_value *grouped = ATEN(c, unflatten, x, 1, LIST(c, groups, p2b_sym_floordiv(p2b_size(c, x, 1), groups)));
    return ATEN(c, view, p2b_swap_axes(c, grouped, 1, 2), x->sizes);
}

const p2b_rule p2b_reordering_rules[] = {
    {ATEN_flip, flip},
    {ATEN_fliplr, flip_one_axis},
    {ATEN_flipud, flip_one_axis},
    {ATEN_roll, roll},
    {ATEN_rot90, rotate},
    {ATEN_pixel_shuffle, pixel_shuffle},
    {ATEN_pixel_unshuffle, pixel_unshuffle},
    {ATEN_channel_shuffle, channel_shuffle},
    {0},
};
