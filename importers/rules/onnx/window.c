#include "importers/rules/onnx/window.h"

static p2b_sizes listed_or(p2b_call *c, const char *name, int count, int64_t least)
{
    p2b_sizes given = p2b_setting(c, SIZE_MAX, name);
    bool fits = !given.count || given.count == count;
    for (int i = 0; fits && i < given.count; i++)
        fits = given.at[i]->min >= least && given.at[i]->min <= INT32_MAX;
    if (!fits)
        p2b_fail(c->ctx, P2B_INVALID, "`%s` must be %d integers, from %lld to 2^31", name, count, (long long)least);
    return given.count ? given : p2b_repeated(c, count, least);
}

p2b_window p2b_read_window(p2b_call *c, int count, p2b_sizes kernel)
{
    p2b_context *ctx = c->ctx;
    p2b_require(c, count > 0, "its input needs a batch, channels and a spatial axis");
    if (count > 3)
        p2b_refuse(c, "PyTorch has it for up to 3 spatial axes");
    p2b_require(c, kernel.count || p2b_any_attribute(c, "kernel_shape"), "kernel_shape is missing");
    p2b_sizes shape = listed_or(c, "kernel_shape", count, 1), pads = listed_or(c, "pads", 2 * count, 0);
    p2b_window w = {count,
                    kernel.count ? kernel : shape,
                    listed_or(c, "strides", count, 1),
                    listed_or(c, "dilations", count, 1),
                    p2b_sizes_part(ctx, pads, 0, count),
                    p2b_sizes_part(ctx, pads, count, 2 * count),
                    p2b_sizes_new(ctx, count),
                    p2b_choice(c, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER")};
    for (int i = 0; i < count; i++) {
        w.reach.at[i] = p2b_sym_plus(p2b_sym_mul(p2b_sym_plus(w.kernel.at[i], -1), w.dilations.at[i]), 1);
        if (p2b_same_text(w.padding_mode, "VALID"))
            w.before.at[i] = w.after.at[i] = p2b_int(ctx, 0);
    }
    return w;
}

void p2b_share_padding(p2b_window *w, int axis, p2b_sym *total)
{
    p2b_sym *half = p2b_sym_over(total, 2);
    w->before.at[axis] = p2b_same_text(w->padding_mode, "SAME_UPPER") ? half : p2b_sym_sub(total, half);
    w->after.at[axis] = p2b_sym_sub(total, w->before.at[axis]);
}

p2b_sizes p2b_slide(p2b_call *c, p2b_window *w, const p2b_value *x, bool rounds_up)
{
    p2b_sizes sizes = p2b_sizes_part(c->ctx, x->sizes, 0, p2b_rank(x));
    for (int i = 0; i < w->count; i++) {
        p2b_sym *size = sizes.at[i + 2], *stride = w->strides.at[i], *steps = p2b_sym_ceildiv(size, stride);
        if (p2b_after(w->padding_mode, "SAME")) {
            p2b_sym *covered = p2b_sym_add(p2b_sym_mul(p2b_sym_plus(steps, -1), stride), w->reach.at[i]);
            p2b_sym *total = p2b_sym_sub(covered, size);
            p2b_share_padding(w, i,
                              w->reach.at[i]->min >= stride->max ? total : p2b_sym_max(total, p2b_int(c->ctx, 0)));
        } else {
            p2b_sym *span = p2b_sym_add(size, w->before.at[i]),
                    *slack = p2b_sym_sub(p2b_sym_add(span, w->after.at[i]), w->reach.at[i]);
            if (!rounds_up && p2b_is(p2b_sym_less(slack, size), true)) /* the padding alone holds no window */
                p2b_note_least(c, size, 1);
            steps = p2b_sym_plus((rounds_up ? p2b_sym_ceildiv : p2b_sym_floordiv)(slack, stride), 1);
            /* A window that would start in the padding at the end is left out. */
            if (rounds_up && w->after.at[i]->max + stride->max > w->reach.at[i]->min)
                steps = p2b_sym_min(steps, p2b_sym_ceildiv(span, stride));
        }
        p2b_require(c, steps->max > 0, "its window is larger than its input");
        p2b_note_least(c, steps, 1);
        sizes.at[i + 2] = steps;
    }
    return sizes;
}

bool p2b_is_even(const p2b_window *w)
{
    return p2b_sizes_equal(w->before, w->after) && p2b_sizes_static(w->before, NULL);
}

p2b_value *p2b_pad_spatially(p2b_call *c, p2b_value *x, p2b_sizes before, p2b_sizes after, p2b_value *fill)
{
    p2b_sizes pairs = p2b_sizes_new(c->ctx, 2 * before.count);
    bool is_idle = true;
    for (int i = 0; i < pairs.count; i++) {
        pairs.at[i] = (i % 2 ? after : before).at[before.count - 1 - i / 2];
        is_idle &= p2b_is(pairs.at[i], 0);
    }
    return is_idle ? x : ATEN(c, constant_pad_nd, x, pairs, fill);
}

p2b_value *p2b_convolve(p2b_call *c, p2b_value *x, p2b_value *weight, p2b_value *bias, const p2b_window *w,
                        int64_t groups, p2b_sizes sizes)
{
    p2b_value *y =
        ATEN(c, conv1d, p2b_is_even(w) ? x : p2b_pad_spatially(c, x, w->before, w->after, P2B_VALUE(c, 0)), weight,
             bias, w->strides, p2b_is_even(w) ? w->before : p2b_repeated(c, w->count, 0), w->dilations, groups);
    return p2b_with_sizes(c, p2b_spelled(y, p2b_format(c->ctx, "conv%dd", w->count)), sizes);
}
