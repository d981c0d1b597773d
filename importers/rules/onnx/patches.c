/* Operators that put the elements of windows back, or move them. */
#include "importers/rules/onnx/window.h"

/* Along spatial `axis`, where each element of each window lies in the padded input: [kernel..., windows...]. */
static p2b_value *window_positions(p2b_call *c, const p2b_window *w, int axis, p2b_sym *windows)
{
    p2b_value *inside = ATEN(c, mul, p2b_iota(c, w->kernel.at[axis]), w->dilations.at[axis]);
    p2b_value *starts = ATEN(c, mul, p2b_iota(c, windows), w->strides.at[axis]);
    return ATEN(c, add, p2b_along(c, inside, axis, 2 * w->count), p2b_along(c, starts, w->count + axis, 2 * w->count));
}

static p2b_value *columns_to_image(p2b_call *c)
{
    p2b_context *ctx = c->ctx;
    p2b_value *x = p2b_in(c, 0), *positions = NULL;
    p2b_sizes image = p2b_size_setting(c, 1), kernel = p2b_size_setting(c, 2);
    p2b_require(c, p2b_rank(x) == 3 && image.count == kernel.count, "it needs 3 axes, and a block of the image's rank");
    p2b_window w = p2b_read_window(c, image.count, kernel);
    p2b_sym *block = p2b_sizes_product(ctx, kernel);
    p2b_sizes leading = {(p2b_sym *[]){x->sizes.at[0], p2b_sym_floordiv(x->sizes.at[1], block)}, 2};
    if (w.count == 2 && p2b_is_even(&w) && p2b_sizes_static(kernel, NULL) && p2b_is_real(x->dtype))
        return p2b_with_sizes(c, ATEN(c, col2im, x, image, kernel, w.dilations, w.before, w.strides),
                              p2b_sizes_join(ctx, leading, image));
    p2b_sizes padded = p2b_sizes_new(ctx, w.count);
    for (int i = 0; i < w.count; i++) {
        padded.at[i] = p2b_sym_add(image.at[i], p2b_sym_add(w.before.at[i], w.after.at[i]));
        p2b_sym *windows = p2b_sym_plus(p2b_sym_floordiv(p2b_sym_sub(padded.at[i], w.reach.at[i]), w.strides.at[i]), 1);
        p2b_value *along = window_positions(c, &w, i, windows);
        positions = positions ? ATEN(c, add, ATEN(c, mul, positions, padded.at[i]), along) : along;
    }
    p2b_value *y = ATEN(c, zeros, p2b_sizes_insert(ctx, leading, 2, p2b_sizes_product(ctx, padded)), x->dtype);
    y = ATEN(c, index_add, y, 2, ATEN(c, flatten, positions),
             ATEN(c, reshape, x, p2b_sizes_insert(ctx, leading, 2, p2b_sym_mul(block, x->sizes.at[2]))));
    y = ATEN(c, reshape, y, p2b_sizes_join(ctx, leading, padded));
    for (int i = 0; i < w.count; i++)
        y = p2b_padded(c, y, i + 2, p2b_sym_times(w.before.at[i], -1), p2b_sym_times(w.after.at[i], -1));
    return y;
}

static p2b_value *unpool(p2b_call *c)
{
    p2b_context *ctx = c->ctx;
    p2b_value *x = p2b_in(c, 0);
    p2b_window w = p2b_read_window(c, p2b_rank(x) - 2, (p2b_sizes){0});
    p2b_sizes implied = p2b_sizes_part(ctx, x->sizes, 0, p2b_rank(x));
    for (int i = 0; i < w.count; i++)
        implied.at[i + 2] =
            p2b_sym_sub(p2b_sym_add(p2b_sym_mul(p2b_sym_plus(implied.at[i + 2], -1), w.strides.at[i]), w.reach.at[i]),
                        p2b_sym_add(w.before.at[i], w.after.at[i]));
    p2b_sizes sizes = p2b_maybe_in(c, 2) ? p2b_size_setting(c, 2) : implied;
    /* Those that MaxPool makes count in its input, which has the given shape. */
    if (!p2b_sizes_equal(sizes, implied) && !p2b_in(c, 1)->producer)
        p2b_refuse(c, "runtimes disagree on whether indices from outside the graph count in output_shape");
    p2b_value *y = ATEN(c, zeros, LIST(c, p2b_sizes_product(ctx, sizes)), x->dtype);
    return ATEN(c, reshape, ATEN(c, index_put, y, LIST(c, ATEN(c, flatten, p2b_in(c, 1))), ATEN(c, flatten, x)), sizes);
}

/* Interpolates `planes`, which are [batch, groups, channels, pixels], at the positions, which are [batch, groups, 1,
 * samples] for each axis of `image`. Outside lie zeros. */
static p2b_value *sampled(p2b_call *c, p2b_value *planes, p2b_sizes image, p2b_value *const *positions)
{
    p2b_value *total = NULL;
    for (int corner = 0; corner < 1 << image.count; corner++) {
        p2b_value *index = NULL, *weight = NULL;
        for (int i = 0; i < image.count; i++) {
            p2b_value *before = ATEN(c, floor, positions[i]), *share = ATEN(c, sub, positions[i], before);
            p2b_value *wanted = ATEN(c, add, p2b_cast(c, before, P2B_INT64), corner >> i & 1);
            p2b_value *taken = ATEN(c, clamp, wanted, 0, p2b_sym_plus(image.at[i], -1));
            share = ATEN(c, where, ATEN(c, eq, wanted, taken), corner >> i & 1 ? share : ATEN(c, sub, 1, share), 0);
            weight = weight ? ATEN(c, mul, weight, share) : share;
            index = index ? ATEN(c, add, ATEN(c, mul, index, image.at[i]), taken) : taken;
        }
        index = ATEN(c, expand, index, p2b_sizes_with(c->ctx, planes->sizes, 3, positions[0]->sizes.at[3]));
        p2b_value *part = ATEN(c, mul, ATEN(c, gather, planes, 3, index), weight);
        total = total ? ATEN(c, add, total, part) : part;
    }
    return total;
}

static p2b_value *deformable_convolution(p2b_call *c)
{
    p2b_context *ctx = c->ctx;
    p2b_value *x = p2b_in(c, 0), *weight = p2b_in(c, 1), *bias = p2b_maybe_in(c, 3), *mask = p2b_maybe_in(c, 4);
    int64_t groups = p2b_int_or(c, "group", 1), offset_groups = p2b_int_or(c, "offset_group", 1);
    p2b_require(c, p2b_rank(x) == p2b_rank(weight) && p2b_rank(x) > 2 && groups > 0 && offset_groups > 0,
                "its input and its weight must have one rank, above 2, and its groups must be positive");
    p2b_window w = p2b_read_window(c, p2b_rank(x) - 2, p2b_sizes_part(ctx, weight->sizes, 2, p2b_rank(x)));
    p2b_sizes sizes = p2b_sizes_with(ctx, p2b_slide(c, &w, x, false), 1, weight->sizes.at[0]);
    p2b_sizes image = p2b_sizes_part(ctx, x->sizes, 2, sizes.count),
              windows = p2b_sizes_part(ctx, sizes, 2, sizes.count);
    p2b_sym *batch = sizes.at[0], *taps = p2b_sizes_product(ctx, w.kernel), *places = p2b_sizes_product(ctx, windows);
    p2b_value *offsets =
        ATEN(c, reshape, p2b_widened(c, p2b_in(c, 2)), LIST(c, batch, offset_groups, taps, w.count, places));
    p2b_value *flat = LIST(c, batch, offset_groups, 1, p2b_sym_mul(taps, places)), *positions[3] = {0};
    for (int i = 0; i < w.count; i++) {
        p2b_value *usual = ATEN(c, sub, window_positions(c, &w, i, windows.at[i]), w.before.at[i]);
        usual = ATEN(c, reshape, p2b_expanded(c, usual, p2b_sizes_join(ctx, w.kernel, windows)), LIST(c, taps, places));
        positions[i] = ATEN(c, reshape, ATEN(c, add, ATEN(c, select, offsets, 3, i), usual), flat);
    }
    p2b_value *planes =
        ATEN(c, reshape, x,
             LIST(c, batch, offset_groups, p2b_sym_over(x->sizes.at[1], offset_groups), p2b_sizes_product(ctx, image)));
    p2b_value *columns = p2b_cast(c, sampled(c, planes, image, positions), x->dtype);
    columns = mask ? ATEN(c, mul, columns, ATEN(c, reshape, mask, flat)) : columns;
    p2b_sym *depth = p2b_sym_mul(weight->sizes.at[1], taps);
    p2b_value *y = ATEN(c, matmul, ATEN(c, reshape, weight, LIST(c, groups, p2b_sym_over(sizes.at[1], groups), depth)),
                        ATEN(c, reshape, columns, LIST(c, batch, groups, depth, places)));
    y = ATEN(c, reshape, y, sizes);
    return bias ? ATEN(c, add, y, p2b_along(c, bias, 1, sizes.count)) : y;
}

const p2b_import_rule p2b_patches_imports[] = {
    {"Col2Im", columns_to_image, .limits = P2B_WINDOW_LIMITS},
    {"DeformConv", deformable_convolution, .limits = P2B_WINDOW_LIMITS},
    {"MaxUnpool", unpool, .limits = "an output_shape other than the implied one, unless nodes make the indices"},
    {0},
};
