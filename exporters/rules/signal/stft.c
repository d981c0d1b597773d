/* The short-time Fourier transform and its inverse. */
#include "exporters/builder/complex.h"

/* Of the overlapping squared windows, that PyTorch divides by. */
static const double LEAST_ENVELOPE = 1e-11;

typedef struct {
    p2b_sym *length, *hop;
    p2b_sym *margin; /* before a window that is shorter than a frame */
    p2b_value *window;
} framing;

static framing read_framing(p2b_call *c, p2b_dtype dtype)
{
    p2b_sym *length = p2b_arg_size(c, "n_fft"), *hop = p2b_optional_size(c, "hop_length");
    p2b_sym *width = p2b_any(c, "win_length") ? p2b_arg_size(c, "win_length") : length;
    p2b_sym *spare = p2b_sym_sub(length, width), *margin = p2b_sym_over(spare, 2);
    p2b_value *window = p2b_any(c, "window") ? p2b_arg(c, "window") : ATEN(c, ones, width, dtype);
    return (framing){length, hop ? hop : p2b_sym_over(length, 4), margin,
                     ATEN(c, constant_pad_nd, window, LIST(c, margin, p2b_sym_sub(spare, margin)))};
}

static p2b_value *transform_frames(p2b_call *c, p2b_op_id op, p2b_value *frames, const framing *f)
{
    return p2b_build(c, op, P2B_VALUES(c, frames, f->length, -1, p2b_flag(c, "normalized") ? "ortho" : "backward"));
}

static p2b_value *short_time_transform(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    framing f = read_framing(c, p2b_part_dtype(x->dtype));
    p2b_sym *margin = p2b_flag(c, "center")            ? p2b_sym_over(f.length, 2)
                      : p2b_flag(c, "align_to_window") ? f.margin
                                                       : p2b_int(c->ctx, 0);
    x = ATEN(c, pad, x, LIST(c, margin, margin), p2b_arg_text(c, "pad_mode", "constant"));
    p2b_value *frames = ATEN(c, mul, ATEN(c, unfold, x, -1, f.length, f.hop), f.window);
    bool is_onesided = p2b_real_or(c, "onesided", !p2b_is_complex(frames)) != 0;
    p2b_value *y = ATEN(c, mT, transform_frames(c, is_onesided ? ATEN_fft_rfft : ATEN_fft_fft, frames, &f));
    return p2b_real_or(c, "return_complex", p2b_is_complex(frames)) != 0 ? y : p2b_as_pairs(c, y);
}

/* Adds each window, which lies along the last axis, into the place that unfold took it from. */
static p2b_value *overlap_and_add(p2b_call *c)
{
    p2b_value *windows = p2b_self(c);
    p2b_sizes sizes = p2b_arg_sizes(c, "input_sizes");
    p2b_require(c, sizes.count && p2b_rank(windows) == sizes.count + 1, "the windows must have one more axis");
    int axis = p2b_arg_axis(c, "dim", sizes.count);
    p2b_value *starts = ATEN(c, mul, p2b_iota(c, p2b_size(c, windows, axis)), p2b_arg_size(c, "step"));
    p2b_value *positions = ATEN(c, add, ATEN(c, unsqueeze, starts, 1), p2b_iota(c, p2b_arg_size(c, "size")));
    return ATEN(c, index_add, ATEN(c, zeros, sizes, windows->dtype), axis, p2b_flatten(c, positions),
                ATEN(c, flatten, p2b_move_axis(c, windows, -1, axis + 1), axis, axis + 1));
}

/* The signal from `start` to `end` that `frames` add up to. */
static p2b_value *joined_frames(p2b_call *c, const framing *f, p2b_value *frames, p2b_sym *start, p2b_sym *end)
{
    p2b_sym *total = p2b_sym_add(f->length, p2b_sym_mul(f->hop, p2b_sym_plus(p2b_size(c, frames, -2), -1)));
    p2b_sizes sizes = p2b_sizes_part(c->ctx, frames->sizes, 0, p2b_rank(frames) - 2);
    p2b_value *signal =
        ATEN(c, unfold_backward, frames, p2b_sizes_insert(c->ctx, sizes, sizes.count, total), -1, f->length, f->hop);
    return ATEN(c, slice, signal, -1, start, end ? end : p2b_sym_sub(total, start));
}

static p2b_value *inverse_short_time_transform(p2b_call *c)
{
    p2b_value *x = ATEN(c, mT, p2b_self(c));
    framing f = read_framing(c, p2b_part_dtype(x->dtype));
    if (p2b_is_complex(f.window))
        p2b_refuse(c, "its window is complex");
    p2b_ignore(c, "onesided"); /* a real signal needs only the first half, whether or not there is more */
    x = ATEN(c, mul, transform_frames(c, p2b_flag(c, "return_complex") ? ATEN_fft_ifft : ATEN_fft_irfft, x, &f),
             f.window);

    p2b_sym *start = p2b_flag(c, "center") ? p2b_sym_over(f.length, 2) : p2b_int(c->ctx, 0);
    p2b_sym *length = p2b_optional_size(c, "length"), *end = length ? p2b_sym_add(start, length) : NULL;
    p2b_value *weights = ATEN(c, expand, ATEN(c, mul, f.window, f.window), LIST(c, p2b_size(c, x, -2), f.length));
    p2b_value *envelope = joined_frames(c, &f, weights, start, end);
    p2b_demand(c, ATEN(c, logical_not, ATEN(c, lt, envelope, LEAST_ENVELOPE)), "the windows cover each sample");
    p2b_value *y = ATEN(c, div, joined_frames(c, &f, x, start, end), envelope);
    return length ? ATEN(c, constant_pad_nd, y, LIST(c, 0, p2b_sym_sub(length, p2b_size(c, y, -1)))) : y;
}

const p2b_rule p2b_stft_rules[] = {
    {ATEN_stft, short_time_transform, P2B_ALSO_COMPLEX},
    {ATEN_stft_center, short_time_transform, P2B_ALSO_COMPLEX},
    {ATEN_istft, inverse_short_time_transform, P2B_ALSO_COMPLEX, "complex windows"},
    {ATEN_unfold_backward, overlap_and_add},
    {0},
};
