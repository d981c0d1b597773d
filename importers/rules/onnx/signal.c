/* Fourier transforms. ONNX keeps the two parts of a complex number, or the one of a real number, in a last axis. */
#include "importers/driver/rule.h"

static p2b_value *without_parts(p2b_call *c, p2b_value *x)
{
    int64_t parts = p2b_static(c, p2b_size(c, x, -1), "the last size of its input");
    p2b_require(c, (parts == 1 || parts == 2) && p2b_rank(x) > 1 && p2b_is_real(x->dtype),
                "its input must be real, and end in an axis of size 1 or 2");
    x = p2b_widened(c, x);
    p2b_value *real = ATEN(c, select, x, -1, 0);
    if (parts == 1)
        return real;
    return ATEN_AS(c, p2b_typed(c->ctx, x->dtype == P2B_DOUBLE ? P2B_COMPLEX128 : P2B_COMPLEX64, real->sizes),
                   from_parts, real, ATEN(c, select, x, -1, 1));
}

/* `length` may be NULL. */
static p2b_value *transformed(p2b_call *c, p2b_value *x, int axis, p2b_sym *length, bool is_inverse, bool is_one_sided)
{
    p2b_context *ctx = c->ctx;
    p2b_value *signal = without_parts(c, x);
    p2b_dtype real = x->dtype == P2B_DOUBLE ? P2B_DOUBLE : P2B_FLOAT;
    bool gives_real = is_inverse && is_one_sided;
    p2b_require(c, axis < p2b_rank(signal), "its axis must not be the last");
    p2b_require(c, is_inverse || !is_one_sided || signal->dtype == real, "a one-sided transform needs a real input");
    if (!length)
        length = gives_real ? p2b_sym_times(p2b_sym_plus(x->sizes.at[axis], -1), 2) : x->sizes.at[axis];
    p2b_add_assertion(c, p2b_sym_less(p2b_int(ctx, 0), length), "the length of a transform must be positive");
    p2b_op_id op = is_one_sided ? (is_inverse ? ATEN_fft_irfft : ATEN_fft_rfft)
                   : is_inverse ? ATEN_fft_ifft
                                : ATEN_fft_fft;
    p2b_sizes sizes = p2b_sizes_with(ctx, signal->sizes, axis,
                                     op == ATEN_fft_rfft ? p2b_sym_plus(p2b_sym_over(length, 2), 1) : length);
    p2b_value *type = p2b_typed(ctx, gives_real ? real : real == P2B_DOUBLE ? P2B_COMPLEX128 : P2B_COMPLEX64, sizes);
    p2b_value *y = p2b_build_as(c, type, op, P2B_VALUES(c, signal, length, axis));
    if (gives_real)
        return p2b_cast(c, ATEN(c, unsqueeze, y, -1), x->dtype);
    if (op == ATEN_fft_ifft) /* of a real input, PyTorch only marks the result as conjugated */
        y = p2b_spelled(ATEN(c, alias, y), "resolve_conj");
    type = p2b_typed(ctx, real, p2b_sizes_insert(ctx, sizes, sizes.count, p2b_int(ctx, 2)));
    return p2b_cast(c, ATEN_AS(c, type, view_as_real, y), x->dtype);
}

static p2b_value *fourier(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0), *late = p2b_late_axes(c, 2, p2b_rank(x));
    p2b_sym *length = p2b_maybe_in(c, 1) ? p2b_single_setting(c, 1, NULL, NULL) : NULL;
    bool is_inverse = p2b_int_or(c, "inverse", 0), is_one_sided = p2b_int_or(c, "onesided", 0);
    if (!late) {
        p2b_sym *axis = p2b_single_setting(c, 2, "axis", p2b_int(c->ctx, p2b_opset(c) < 20 ? 1 : -2));
        return transformed(c, x, p2b_axis(c, axis->min, p2b_rank(x)), length, is_inverse, is_one_sided);
    }
    int last = p2b_rank(x) - 1;
    p2b_sizes around = p2b_sizes_insert(c->ctx, p2b_sizes_around(c, x, late, last), 3, x->sizes.at[last]);
    p2b_value *y = transformed(c, ATEN(c, reshape, x, around), 1, length, is_inverse, is_one_sided);
    p2b_value *shape = ATEN(c, where, p2b_axis_mask(c, late, p2b_rank(x)), y->sizes.at[1], p2b_shape_of(c, x));
    return ATEN(c, reshape, y, p2b_sizes_with(c->ctx, p2b_read_sizes(c, shape), last, y->sizes.at[3]));
}

/* The first bin of a real signal is exactly real. If it is negative, PyTorch's angle is pi, but exporters spell an
 * angle so that it is -pi. Such models work in ONNX Runtime only through the rounding of its transform for lengths that
 * are no power of two. So the spectrum is turned towards PyTorch's side, by less than any rounding. */
static p2b_value *off_the_branch_cut(p2b_call *c, p2b_value *spectrum)
{
    p2b_value *real = ATEN(c, slice, spectrum, -1, 0, 1), *imaginary = ATEN(c, slice, spectrum, -1, 1, 2);
    return ATEN(c, cat, LIST(c, real, ATEN(c, sub, imaginary, ATEN(c, mul, real, 0x1p-64))), -1);
}

static p2b_value *short_time_fourier(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0), *window = p2b_maybe_in(c, 2);
    x = p2b_rank(x) == 2 ? ATEN(c, unsqueeze, x, 2) : x;
    p2b_require(c, p2b_rank(x) == 3 && (!window || p2b_rank(window) == 1),
                "it needs a batch of signals, and a vector as its window");
    p2b_require(c, p2b_is_real(x->dtype), "its signal must be real");
    p2b_sym *step = p2b_single_setting(c, 1, NULL, NULL);
    p2b_sym *length = p2b_single_setting(c, 3, NULL, window ? window->sizes.at[0] : x->sizes.at[1]);
    p2b_add_assertion(c, p2b_sym_and(p2b_sym_less(p2b_int(c->ctx, 0), step), p2b_sym_at_most(length, x->sizes.at[1])),
                      "the step must be positive, and the signal as long as a frame");
    p2b_sym *count = p2b_sym_plus(p2b_sym_floordiv(p2b_sym_sub(x->sizes.at[1], length), step), 1);
    p2b_value *positions =
        ATEN(c, add, ATEN(c, unsqueeze, ATEN(c, mul, p2b_iota(c, count), step), 1), p2b_iota(c, length));
    p2b_value *frames =
        ATEN(c, unflatten, ATEN(c, index_select, x, 1, ATEN(c, flatten, positions)), 1, positions->sizes);
    if (window) {
        p2b_mark_statistic(c, window);
        /* Where the signal is steady, a window leaves bins so faint that PyTorch's float32 transform rounds them to
         * exactly 0. ONNX Runtime's does not, and vocoders divide by them to get the phase. */
        frames = ATEN(c, mul, p2b_cast(c, frames, P2B_DOUBLE), ATEN(c, unsqueeze, p2b_cast(c, window, P2B_DOUBLE), 1));
    }
    /* The default is one-sided, which a complex signal cannot be. */
    bool is_one_sided = p2b_int_or(c, "onesided", 1) && !p2b_is(x->sizes.at[2], 2);
    bool is_blurred = p2b_is_static(length) && (length->min & (length->min - 1));
    p2b_value *spectrum = transformed(c, frames, 2, length, false, is_one_sided);
    return p2b_cast(c, is_blurred ? off_the_branch_cut(c, spectrum) : spectrum, x->dtype);
}

static p2b_value *in_mels(p2b_call *c, size_t index)
{
    p2b_value *hertz = p2b_as_number(c, p2b_without_axes(c, p2b_in(c, index)));
    return ATEN(c, mul, ATEN(c, log10, ATEN(c, add, ATEN(c, div, p2b_cast(c, hertz, P2B_DOUBLE), 700), 1)), 2595);
}

static p2b_value *mel_weights(p2b_call *c)
{
    p2b_sym *count = p2b_single_setting(c, 0, NULL, NULL), *length = p2b_single_setting(c, 1, NULL, NULL);
    p2b_sym *edge_count = p2b_sym_plus(count, 2);
    p2b_value *lowest = in_mels(c, 3), *step = ATEN(c, div, ATEN(c, sub, in_mels(c, 4), lowest), edge_count);
    p2b_value *mels = ATEN(c, add, ATEN(c, mul, ATEN(c, arange, 0, edge_count, 1, P2B_DOUBLE), step), lowest);
    p2b_value *hertz = ATEN(c, mul, ATEN(c, sub, ATEN(c, pow, 10, ATEN(c, div, mels, 2595)), 1), 700);
    p2b_value *edges = ATEN(
        c, floor, ATEN(c, div, ATEN(c, mul, hertz, p2b_sym_plus(length, 1)), p2b_single_setting(c, 2, NULL, NULL)));
    p2b_value *left = ATEN(c, slice, edges, 0, 0, count), *peak = ATEN(c, slice, edges, 0, 1, p2b_sym_plus(count, 1));
    p2b_value *right = ATEN(c, slice, edges, 0, 2);
    p2b_value *bins =
        ATEN(c, unsqueeze, ATEN(c, arange, 0, p2b_sym_plus(p2b_sym_over(length, 2), 1), 1, P2B_DOUBLE), 1);
    p2b_value *rising = ATEN(c, div, ATEN(c, sub, bins, left), ATEN(c, sub, peak, left));
    p2b_value *falling = ATEN(c, div, ATEN(c, sub, right, bins), ATEN(c, sub, right, peak));
    p2b_value *slopes = ATEN(c, clamp_min, ATEN(c, where, ATEN(c, lt, bins, peak), rising, falling), 0);
    return p2b_cast(c, ATEN(c, where, ATEN(c, eq, bins, peak), 1, slopes),
                    p2b_dtype_or(c, "output_datatype", P2B_FLOAT));
}

const p2b_import_rule p2b_signal_imports[] = {
    {"DFT", fourier},
    {"MelWeightMatrix", mel_weights},
    {"STFT", short_time_fourier},
    {0},
};
