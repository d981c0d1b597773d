/* torch.fft, and the three operators that it decomposes into. */
#include "exporters/builder/complex.h"
#include "exporters/builder/extents.h"

enum {
    /* Up to here, a product with a matrix is faster in ONNX Runtime than DFT, and more runtimes have it. */
    LONGEST_BY_MATRIX = 512
};

typedef enum {
    WHOLE_SPECTRUM,
    TO_HALF_SPECTRUM,   /* the signal is real, and the result leaves out what mirrors its first half */
    FROM_HALF_SPECTRUM, /* the other way round */
} spectrum_kind;

static p2b_sym *half_spectrum(p2b_sym *length)
{
    return p2b_sym_plus(p2b_sym_over(length, 2), 1);
}

/* Cuts the last axis, or pads it with zeros. */
static p2b_value *fitted(const p2b_call *c, p2b_value *x, p2b_sym *length)
{
    if (p2b_size(c, x, -1) == length)
        return x;
    x = ATEN(c, slice, x, -1, 0, length);
    return ATEN(c, constant_pad_nd, x, LIST(c, 0, p2b_sym_sub(length, p2b_size(c, x, -1))));
}

/* The sines of `quarters` / (4 * length) turns. The zeros are exact, so what must be real has no imaginary noise. */
static p2b_value *sines(const p2b_call *c, p2b_value *quarters, p2b_sym *length, p2b_dtype dtype)
{
    p2b_value *angles = ATEN(c, mul, ATEN(c, div, p2b_cast(c, quarters, p2b_widest_real(c)), length), M_PI_2);
    p2b_value *is_zero = ATEN(c, eq, ATEN(c, remainder, quarters, p2b_sym_times(length, 2)), 0);
    return p2b_cast(c, ATEN(c, where, is_zero, 0, ATEN(c, sin, angles)), dtype);
}

/* The matrix is looked up in one turn of the wave, by exact integers, so its error does not grow with the length. */
static p2b_value *by_matrix(const p2b_call *c, p2b_value *x, p2b_sym *length, p2b_sym *kept, bool is_inverse)
{
    p2b_dtype dtype = p2b_part_dtype(x->dtype);
    p2b_value *phases = ATEN(c, remainder, ATEN(c, outer, p2b_iota(c, p2b_size(c, x, -1)), p2b_iota(c, kept)), length);
    p2b_value *quarters = ATEN(c, mul, p2b_iota(c, length), is_inverse ? 4 : -4);
    p2b_value *wave =
        p2b_from_parts(c, sines(c, ATEN(c, add, quarters, length), length, dtype), sines(c, quarters, length, dtype));
    return ATEN(c, matmul, x, ATEN(c, take, wave, phases));
}

/* The frequencies that are their own mirror images. */
static p2b_value *is_unpaired(const p2b_call *c, p2b_sym *count, p2b_sym *length)
{
    /* A remainder by 0 would end the process, perhaps before the check of the length has run. */
    p2b_sym *divisor = p2b_sym_max(length, p2b_int(c->ctx, 1));
    return ATEN(c, eq, ATEN(c, remainder, ATEN(c, mul, p2b_iota(c, count), 2), divisor), 0);
}

/* An inverse DFT may round its scale to float32 in any dtype, so the forward one runs between two conjugations. */
static p2b_value *by_operator(const p2b_call *c, p2b_value *x, p2b_sym *length, p2b_sym *kept, bool is_inverse)
{
    p2b_context *ctx = c->ctx;
    p2b_value *signal = fitted(c, is_inverse ? ATEN(c, conj, x) : x, length);
    p2b_sym *rows = p2b_sizes_product(ctx, p2b_sizes_remove(ctx, x->sizes, p2b_rank(x) - 1)), *two = p2b_int(ctx, 2);
    p2b_value *listed = ATEN(c, view, p2b_as_pairs(c, signal), LIST(c, rows, length, p2b_is_complex(x) ? 2 : 1));
    p2b_value *pairs = p2b_shaped(ONNX(c, DFT, listed, KEY(c, axis, 1)), p2b_sizes_with(ctx, listed->sizes, 2, two));
    pairs = ATEN(c, view, pairs, p2b_sizes_insert(ctx, signal->sizes, p2b_rank(x), two));
    p2b_value *y = p2b_from_pairs(c, ATEN(c, slice, pairs, -2, 0, kept));
    y = is_inverse ? ATEN(c, conj, y) : y;
    /* Noise in place of these zeros would flip an angle between pi and -pi. */
    return p2b_is_complex(x)
               ? y
               : p2b_from_parts(c, p2b_real_part(c, y),
                                ATEN(c, where, is_unpaired(c, kept, length), 0, p2b_imaginary_part(c, y)));
}

/* Along the last axis, without any scaling. `x` is cut or padded to suit a signal of `length` points. */
static p2b_value *transform(const p2b_call *c, p2b_value *x, p2b_sym *length, spectrum_kind spectrum, bool is_inverse)
{
    p2b_require(c, length->max > 0 && p2b_rank(x), "a transform needs at least one point");
    x = p2b_after_check(c, x, p2b_demand_extent(c, length, p2b_int(c->ctx, 1), "the transform has a point"));
    p2b_sym *kept = spectrum == TO_HALF_SPECTRUM ? half_spectrum(length) : length;
    x = fitted(c, x, spectrum == FROM_HALF_SPECTRUM ? half_spectrum(length) : length);
    /* A frequency and its mirror image add up to twice the real part of either. */
    if (spectrum == FROM_HALF_SPECTRUM)
        x = ATEN(c, mul, x, ATEN(c, where, is_unpaired(c, half_spectrum(length), length), 1.0, 2.0));
    bool is_short = p2b_is_static(length) && length->min <= LONGEST_BY_MATRIX;
    x = (is_short || !p2b_has_operator(c, ONNX_DFT) ? by_matrix : by_operator)(c, x, length, kept, is_inverse);
    return spectrum == FROM_HALF_SPECTRUM ? p2b_real_part(c, x) : x;
}

/* The half spectrum lies along the last of `axes`. A length that is left out, or -1, follows from `self`. The
 * result is divided by the number of points to the power of `halves` / 2. */
static p2b_value *along_axes(p2b_call *c, p2b_sizes axes, p2b_sizes lengths, spectrum_kind spectrum, bool is_inverse,
                             int64_t halves)
{
    p2b_value *x = p2b_self(c), *recorded = c->node->result ? p2b_result(c) : NULL; /* another rule's call has none */
    x = recorded ? p2b_cast_parts(c, x, p2b_part_dtype(recorded->dtype)) : x;
    p2b_sym *count = p2b_int(c->ctx, 1);
    p2b_require(c, axes.count <= p2b_rank(x) && (!lengths.count || lengths.count == axes.count),
                "each length needs an axis");
    for (int step = 0; step < axes.count; step++) {
        int i = spectrum == FROM_HALF_SPECTRUM ? step : axes.count - 1 - step;
        int axis = p2b_axis(c, p2b_static(c, axes.at[i], "an axis"), p2b_rank(x));
        spectrum_kind own = i == axes.count - 1 ? spectrum : WHOLE_SPECTRUM;
        p2b_sym *length = lengths.count && !p2b_is(lengths.at[i], -1) ? lengths.at[i]
                          : own == FROM_HALF_SPECTRUM ? p2b_sym_times(p2b_sym_plus(x->sizes.at[axis], -1), 2)
                                                      : x->sizes.at[axis];
        x = p2b_swap_axes(c, transform(c, p2b_swap_axes(c, x, axis, -1), length, own, is_inverse), axis, -1);
        count = p2b_sym_mul(count, length);
    }
    p2b_require(c, halves >= 0 && halves <= 2, "the normalization is unknown");
    if (halves)
        x = ATEN(c, div, x, halves == 2 ? count : p2b_sym_pow(p2b_sym_to_real(count), p2b_real(c->ctx, 0.5)));
    return recorded ? p2b_cast(c, x, recorded->dtype) : x;
}

/* The listed axes, or else the last `count`. */
static p2b_sizes axes_or_last(p2b_call *c, int count)
{
    int rank = p2b_rank(p2b_self(c));
    return p2b_any(c, "dim") ? p2b_arg_sizes(c, "dim") : p2b_axis_list(c->ctx, p2b_axis_range(rank - count, rank));
}

/* The name tells the kind: an i for the inverse, then an r if the signal is real or an h if the spectrum is. */
static p2b_value *named_transform(p2b_call *c)
{
    const char *name = p2b_after(c->node->op->name, "fft_"), *norm = p2b_arg_text(c, "norm", "backward");
    bool is_inverse = *name == 'i';
    spectrum_kind spectrum = name[is_inverse] == 'f'                   ? WHOLE_SPECTRUM
                             : (name[is_inverse] == 'r') == is_inverse ? FROM_HALF_SPECTRUM
                                                                       : TO_HALF_SPECTRUM;
    p2b_require(c, p2b_has_word("backward forward ortho", norm), "the normalization is unknown");
    int halves = p2b_same_text(norm, "ortho") ? 1 : p2b_same_text(norm, is_inverse ? "backward" : "forward") ? 2 : 0;
    p2b_sizes lengths = p2b_arg_sizes(c, "n s");
    return along_axes(c, axes_or_last(c, p2b_any(c, "n s") ? lengths.count : p2b_rank(p2b_self(c))), lengths, spectrum,
                      is_inverse, halves);
}

static p2b_value *from_real_or_complex(p2b_call *c)
{
    return along_axes(c, p2b_arg_sizes(c, "dim"), (p2b_sizes){0},
                      p2b_flag(c, "onesided") ? TO_HALF_SPECTRUM : WHOLE_SPECTRUM, p2b_real_or(c, "forward", true) == 0,
                      p2b_arg_int(c, "normalization"));
}

static p2b_value *to_real(p2b_call *c)
{
    p2b_sizes axes = p2b_arg_sizes(c, "dim"), lengths = p2b_sizes_new(c->ctx, axes.count);
    for (int i = 0; i < axes.count; i++)
        lengths.at[i] = i == axes.count - 1 ? p2b_arg_size(c, "last_dim_size") : p2b_int(c->ctx, -1);
    return along_axes(c, axes, lengths, FROM_HALF_SPECTRUM, true, p2b_arg_int(c, "normalization"));
}

static p2b_value *shift(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    p2b_sizes axes = axes_or_last(c, p2b_rank(x)), shifts = p2b_sizes_new(c->ctx, axes.count);
    for (int i = 0; i < axes.count; i++) {
        p2b_sym *size = p2b_size(c, x, p2b_axis(c, p2b_static(c, axes.at[i], "an axis"), p2b_rank(x)));
        shifts.at[i] = p2b_sym_over(p2b_sym_plus(size, c->node->op->id == ATEN_fft_ifftshift), 2);
    }
    return axes.count ? ATEN(c, roll, x, shifts, axes) : x;
}

static p2b_value *frequencies(p2b_call *c)
{
    p2b_sym *length = p2b_arg_size(c, "n");
    p2b_value *k = p2b_iota(c, c->node->op->id == ATEN_fft_rfftfreq ? half_spectrum(length) : length);
    if (c->node->op->id == ATEN_fft_fftfreq)
        k = ATEN(c, where, ATEN(c, lt, ATEN(c, mul, k, 2), length), k, ATEN(c, sub, k, length));
    p2b_value *cycles = ATEN(c, div, ATEN(c, div, p2b_cast(c, k, p2b_widest_real(c)), length), p2b_arg(c, "d"));
    return p2b_cast(c, cycles, p2b_arg_dtype(c, p2b_result(c)->dtype));
}

const p2b_rule p2b_fourier_rules[] = {
    {ATEN_fft_fft, named_transform, P2B_ALSO_COMPLEX},
    {ATEN_fft_fft2, named_transform, P2B_ALSO_COMPLEX},
    {ATEN_fft_fftn, named_transform, P2B_ALSO_COMPLEX},
    {ATEN_fft_ifft, named_transform, P2B_ALSO_COMPLEX},
    {ATEN_fft_ifft2, named_transform, P2B_ALSO_COMPLEX},
    {ATEN_fft_ifftn, named_transform, P2B_ALSO_COMPLEX},
    {ATEN_fft_rfft, named_transform, P2B_ALSO_COMPLEX},
    {ATEN_fft_rfft2, named_transform, P2B_ALSO_COMPLEX},
    {ATEN_fft_rfftn, named_transform, P2B_ALSO_COMPLEX},
    {ATEN_fft_irfft, named_transform, P2B_ALSO_COMPLEX},
    {ATEN_fft_irfft2, named_transform, P2B_ALSO_COMPLEX},
    {ATEN_fft_irfftn, named_transform, P2B_ALSO_COMPLEX},
    {ATEN_fft_hfft, named_transform, P2B_ALSO_COMPLEX},
    {ATEN_fft_hfft2, named_transform, P2B_ALSO_COMPLEX},
    {ATEN_fft_hfftn, named_transform, P2B_ALSO_COMPLEX},
    {ATEN_fft_ihfft, named_transform, P2B_ALSO_COMPLEX},
    {ATEN_fft_ihfft2, named_transform, P2B_ALSO_COMPLEX},
    {ATEN_fft_ihfftn, named_transform, P2B_ALSO_COMPLEX},
    {ATEN__fft_r2c, from_real_or_complex, P2B_ALSO_COMPLEX},
    {ATEN__fft_c2c, from_real_or_complex, P2B_ALSO_COMPLEX},
    {ATEN__fft_c2r, to_real, P2B_ALSO_COMPLEX},
    {ATEN_fft_fftshift, shift},
    {ATEN_fft_ifftshift, shift},
    {ATEN_fft_fftfreq, frequencies, P2B_ALSO_COMPLEX},
    {ATEN_fft_rfftfreq, frequencies, P2B_ALSO_COMPLEX},
    {0},
};
