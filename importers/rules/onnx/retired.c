/* Operators of early model zoos, and those that ONNX Runtime had before the standard did. */
#include "importers/driver/rule.h"

static p2b_value *affine(p2b_call *c)
{
    return ATEN(c, add, ATEN(c, mul, p2b_in(c, 0), p2b_float_or(c, "alpha", 1)), p2b_float_or(c, "beta", 0));
}

static p2b_value *scale_image(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0), *scaled = ATEN(c, mul, x, p2b_float_or(c, "scale", 1));
    p2b_sizes biases = p2b_numbers(c, "bias");
    p2b_require(c, p2b_rank(x) == 4 && p2b_is_real(x->dtype), "it needs real images");
    p2b_tensor *bias = p2b_tensor_new(c->ctx, x->dtype, 3, (int64_t[]){biases.count, 1, 1});
    for (int i = 0; i < biases.count; i++)
        p2b_store(x->dtype, bias->elements, i, biases.at[i]->number);
    return biases.count ? ATEN(c, add, scaled, p2b_mark_statistic(c, p2b_constant(c->ctx, bias))) : scaled;
}

/* The border is left, top, right and bottom. `scale`, a height and a width, overrides its last two. */
static p2b_value *crop(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    p2b_sizes border = p2b_setting(c, SIZE_MAX, "border"), kept = p2b_setting(c, SIZE_MAX, "scale");
    p2b_require(c, p2b_rank(x) == 4 && border.count == 4 && (!kept.count || kept.count == 2),
                "it needs images and four borders");
    for (int i = 0; i < 2; i++) {
        p2b_sym *start = border.at[1 - i], *size = x->sizes.at[2 + i];
        p2b_sym *end = kept.count ? p2b_sym_add(start, kept.at[i]) : p2b_sym_sub(size, border.at[3 - i]);
        p2b_add_assertion(c,
                          p2b_sym_and(p2b_sym_at_most(p2b_int(c->ctx, 0), start),
                                      p2b_sym_and(p2b_sym_at_most(start, end), p2b_sym_at_most(end, size))),
                          "the border does not fit the image");
        x = p2b_with_sizes(c, ATEN(c, slice, x, 2 + i, start, end),
                           p2b_sizes_with(c->ctx, x->sizes, 2 + i, p2b_sym_sub(end, start)));
    }
    return x;
}

static p2b_value *inverse(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    p2b_require(c, p2b_rank(x) > 1 && p2b_is_real(x->dtype), "it needs real matrices");
    return p2b_cast(c, ATEN(c, inverse, p2b_widened(c, x)), x->dtype);
}

static p2b_value *grid_sample(p2b_call *c)
{
    return DELEGATE(c, "GridSample", "mode padding_mode align_corners", p2b_in(c, 0), p2b_in(c, 1));
}

static p2b_value *triangle(p2b_call *c)
{
    return DELEGATE(c, "Trilu", "upper", p2b_in(c, 0), p2b_maybe_in(c, 1));
}

const p2b_import_rule p2b_retired_imports[] = {
    {"Affine", affine},
    {"Crop", crop},
    {"ImageScaler", scale_image},
    {"com.microsoft.GridSample", grid_sample, .limits = "as GridSample"},
    {"com.microsoft.Inverse", inverse},
    {"com.microsoft.Trilu", triangle},
    {0},
};
