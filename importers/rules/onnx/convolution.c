#include "importers/rules/onnx/window.h"

static p2b_window weight_window(p2b_call *c, const p2b_value *x, const p2b_value *weight)
{
    p2b_require(c, p2b_rank(x) == p2b_rank(weight) && p2b_rank(x) > 2 && x->dtype == weight->dtype,
                "its input and its weight must have one dtype and one rank, above 2");
    return p2b_read_window(c, p2b_rank(x) - 2, p2b_sizes_part(c->ctx, weight->sizes, 2, p2b_rank(x)));
}

static int64_t read_groups(p2b_call *c, const p2b_value *x, p2b_sym *channels, bool are_per_group)
{
    int64_t groups = p2b_int_or(c, "group", 1);
    p2b_require(c, groups > 0, "group must be positive");
    p2b_sym *fits = p2b_sym_equal(x->sizes.at[1], p2b_sym_times(channels, are_per_group ? groups : 1));
    p2b_require(c, !p2b_is(fits, false), "its weight does not fit the input's channels");
    p2b_guide_examples(c, fits);
    return groups;
}

static p2b_value *convolution(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0), *weight = p2b_in(c, 1), *bias = p2b_maybe_in(c, 2);
    p2b_window w = weight_window(c, x, weight);
    p2b_sizes sizes = p2b_sizes_with(c->ctx, p2b_slide(c, &w, x, false), 1, weight->sizes.at[0]);
    return p2b_convolve(c, x, weight, bias, &w, read_groups(c, x, weight->sizes.at[1], true), sizes);
}

/* The sizes with no padding cut off. Where the result's are given or implied, this works out the padding. */
static p2b_sizes full_sizes(p2b_call *c, p2b_window *w, const p2b_value *x, p2b_sizes extra)
{
    p2b_sizes wanted = p2b_setting(c, SIZE_MAX, "output_shape"), full = p2b_sizes_new(c->ctx, w->count);
    p2b_require(c, !wanted.count || wanted.count == w->count || wanted.count == p2b_rank(x),
                "output_shape has the wrong length");
    for (int i = 0; i < w->count; i++) {
        p2b_sym *size = x->sizes.at[i + 2], *zero = p2b_int(c->ctx, 0);
        full.at[i] = p2b_sym_add(p2b_sym_mul(p2b_sym_plus(size, -1), w->strides.at[i]), w->reach.at[i]);
        if (!wanted.count && !p2b_after(w->padding_mode, "SAME"))
            continue;
        p2b_sym *target = wanted.count ? wanted.at[wanted.count - w->count + i] : p2b_sym_mul(size, w->strides.at[i]);
        p2b_sym *surplus = p2b_sym_sub(p2b_sym_add(full.at[i], extra.at[i]), target);
        p2b_share_padding(w, i, p2b_sym_max(surplus, zero));
        w->after.at[i] = wanted.count ? p2b_sym_sub(surplus, w->before.at[i]) : w->after.at[i];
    }
    return full;
}

static p2b_value *transposed_convolution(p2b_call *c)
{
    p2b_context *ctx = c->ctx;
    p2b_value *x = p2b_in(c, 0), *weight = p2b_in(c, 1), *bias = p2b_maybe_in(c, 2);
    p2b_window w = weight_window(c, x, weight);
    int64_t groups = read_groups(c, x, weight->sizes.at[0], false);
    p2b_sizes zeros = p2b_repeated(c, w.count, 0), extra = p2b_setting(c, SIZE_MAX, "output_padding");
    extra = extra.count ? extra : zeros;
    p2b_require(c, extra.count == w.count, "output_padding has the wrong length");
    p2b_sizes sizes = full_sizes(c, &w, x, extra), front = p2b_sizes_new(ctx, w.count),
              back = p2b_sizes_new(ctx, w.count);
    bool is_direct = p2b_is_even(&w);
    for (int i = 0; i < w.count; i++) {
        front.at[i] = p2b_sym_times(w.before.at[i], -1);
        back.at[i] = p2b_sym_sub(extra.at[i], w.after.at[i]);
        is_direct &= extra.at[i]->min >= 0 && extra.at[i]->min < w.strides.at[i]->min;
    }
    for (int i = 0; is_direct && i < w.count; i++)
        sizes.at[i] = p2b_sym_add(sizes.at[i], p2b_sym_add(front.at[i], back.at[i]));
    p2b_value *y = ATEN(c, conv_transpose1d, x, weight, is_direct ? bias : NULL, w.strides,
                        is_direct ? w.before : zeros, is_direct ? extra : zeros, groups, w.dilations);
    p2b_spelled(y, p2b_format(ctx, "conv_transpose%dd%s", w.count, w.count > 1 ? ".input" : ""));
    y = p2b_with_sizes(
        c, y,
        p2b_sizes_join(ctx, (p2b_sizes){(p2b_sym *[]){x->sizes.at[0], p2b_sym_times(weight->sizes.at[1], groups)}, 2},
                       sizes));
    if (is_direct)
        return y;
    y = p2b_pad_spatially(c, y, front, back, P2B_VALUE(c, 0));
    return bias ? ATEN(c, add, y, p2b_along(c, bias, 1, p2b_rank(y))) : y;
}

const p2b_import_rule p2b_convolution_imports[] = {
    {"Conv", convolution, .limits = P2B_WINDOW_LIMITS},
    {"ConvTranspose", transposed_convolution, .limits = P2B_WINDOW_LIMITS},
    {0},
};
