/* The kernels in 8 lanes, written once over the few steps that each processor spells in its own way.
 * A lane does what scalar.c does, in the same order, and what is left of a run goes to that file. */
#include <math.h>
#include <string.h>

#include "bridge/kernels/search.h"

#ifdef __x86_64__
#include "bridge/kernels/lanes_avx2.h"
#elif defined __aarch64__
#include "bridge/kernels/lanes_neon.h"
#endif

#ifdef LANES_NAME

enum {
    FLOAT_INFINITY = 0x7f800000,
    FLOAT_QUIET = 0x00400000,
    HALF_OVERFLOW = 0x477ff000,
    BFLOAT16_OVERFLOW = 0x7f7f8000,
};

STEP floats spread(float x)
{
    return (floats){x, x, x, x, x, x, x, x};
}

STEP integers overflowing(floats x, int32_t first)
{
    integers size = (integers)x & INT32_MAX;
    return (size >= first) & (size < FLOAT_INFINITY);
}

KERNEL bool to_half(uint16_t *to, const float *from, int64_t count)
{
    integers overflows = {0};
    for (; count >= LANES; count -= LANES, from += LANES, to += LANES) {
        floats x = *(const floats *)from;
        *(shorts *)to = narrow_to_half(x);
        overflows |= overflowing(x, HALF_OVERFLOW);
    }
    return p2b_scalar_kernels.to_half(to, from, count) && !any_lane(overflows);
}

KERNEL bool to_bfloat16(uint16_t *to, const float *from, int64_t count)
{
    integers overflows = {0};
    for (; count >= LANES; count -= LANES, from += LANES, to += LANES) {
        words x = *(const words *)from, is_nan = (words)(((integers)x & INT32_MAX) > FLOAT_INFINITY);
        words rounded = x + INT16_MAX + (x >> 16 & 1);
        *(shorts *)to = narrow_words(((is_nan & (x | FLOAT_QUIET)) | (~is_nan & rounded)) >> 16);
        overflows |= overflowing((floats)x, BFLOAT16_OVERFLOW);
    }
    return p2b_scalar_kernels.to_bfloat16(to, from, count) && !any_lane(overflows);
}

KERNEL void from_half(float *to, const uint16_t *from, int64_t count)
{
    for (; count >= LANES; count -= LANES, from += LANES, to += LANES)
        *(floats *)to = widen_half(*(const shorts *)from);
    p2b_scalar_kernels.from_half(to, from, count);
}

KERNEL void from_bfloat16(float *to, const uint16_t *from, int64_t count)
{
    for (; count >= LANES; count -= LANES, from += LANES, to += LANES)
        *(words *)to = __builtin_convertvector(*(const shorts *)from, words) << 16;
    p2b_scalar_kernels.from_bfloat16(to, from, count);
}

/* Rows of 16 bytes. Zipping the upper half of the rows with the lower one, often enough, transposes them. */
STEP void transpose_square(char *to, int64_t to_pitch, const char *from, int64_t from_pitch, int64_t width)
{
    int64_t side = (int64_t)sizeof(bytes) / width;
    bytes rows[sizeof(bytes)], zipped[sizeof(bytes)];
#pragma GCC unroll 16
    for (int64_t i = 0; i < side; i++)
        rows[i] = *(const bytes *)(from + i * from_pitch * width);
#pragma GCC unroll 4
    for (int64_t round = 1; round < side; round *= 2) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < side / 2; i++) {
            zipped[2 * i] = zip_first(rows[i], rows[i + side / 2], width);
            zipped[2 * i + 1] = zip_second(rows[i], rows[i + side / 2], width);
        }
#pragma GCC unroll 16
        for (int64_t i = 0; i < side; i++)
            rows[i] = zipped[i];
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < side; i++)
        *(bytes *)(to + i * to_pitch * width) = rows[i];
}

/* Through a buffer, so that each cache line is read or written at once: rows whose distance is a power of two would
 * push each other out of the cache. */
STEP void transpose_lines(char *to, int64_t to_pitch, const char *from, int64_t from_pitch, int64_t width)
{
    int64_t side = (int64_t)sizeof(bytes) / width, line = P2B_CACHE_LINE / width;
    char buffer[P2B_CACHE_LINE * P2B_CACHE_LINE];
    for (int64_t row = 0; row < line; row += side) {
#pragma GCC unroll 4
        for (int64_t column = 0; column < line; column += side)
            transpose_square(buffer + column * P2B_CACHE_LINE + row * width, line,
                             from + (row * from_pitch + column) * width, from_pitch, width);
    }
#pragma GCC unroll 4
    for (int64_t row = 0; row < line; row++)
#pragma GCC unroll 4
        for (int64_t at = 0; at < P2B_CACHE_LINE; at += (int64_t)sizeof(bytes))
            *(bytes *)(to + row * to_pitch * width + at) = *(const bytes *)(buffer + row * P2B_CACHE_LINE + at);
}

/* The last square of a row or column overlaps the one before it. */
STEP void transpose_as(char *to, int64_t to_pitch, const char *from, int64_t from_pitch, int64_t rows, int64_t columns,
                       int64_t width)
{
    int64_t line = P2B_CACHE_LINE / width;
    if (rows < line || columns < line) {
        p2b_scalar_kernels.transpose(to, to_pitch, from, from_pitch, rows, columns, width);
        return;
    }
    for (int64_t left = 0; left < columns; left += line)
        for (int64_t top = 0; top < rows; top += line) {
            int64_t column = left + line > columns ? columns - line : left, row = top + line > rows ? rows - line : top;
            for (int64_t next = column + line; next < column + 2 * line && next < columns; next++)
                __builtin_prefetch(to + (next * to_pitch + row) * width, 1);
            transpose_lines(to + (column * to_pitch + row) * width, to_pitch,
                            from + (row * from_pitch + column) * width, from_pitch, width);
        }
}

KERNEL void transpose(char *to, int64_t to_pitch, const char *from, int64_t from_pitch, int64_t rows, int64_t columns,
                      int64_t width)
{
    if (width == 4)
        transpose_as(to, to_pitch, from, from_pitch, rows, columns, 4);
    else if (width == 2)
        transpose_as(to, to_pitch, from, from_pitch, rows, columns, 2);
    else
        transpose_as(to, to_pitch, from, from_pitch, rows, columns, 1);
}

STEP floats nearest_within(floats x, floats low, floats high)
{
    return (least(greatest(x, low), high) + P2B_ROUNDER) - P2B_ROUNDER;
}

/* Each lane is a grid, so a sum has the scalar one's order. */
STEP void try_grids(const float *x, p2b_coding coding, float extent, float centre, p2b_trials *t)
{
    floats steps = *(const floats *)p2b_grid_steps(coding), top = spread(p2b_top_code(coding)),
           inverse = steps / extent;
    floats zero =
        coding.has_zeros ? nearest_within(top / 2 - centre * inverse, spread(0), top) : spread(p2b_middle_code(coding));
    float reach = 1 / extent;
    floats misses = {0}, mixed = {0}, codes = {0};
#pragma GCC unroll 4
    for (int64_t i = 0; i < coding.length; i++) {
        floats exact = x[i] * inverse, code = nearest_within(exact, -zero, top - zero), miss = exact - code;
        float importance = p2b_importance(coding, x[i] * reach);
        floats weighted = importance * miss;
        misses += weighted * miss;
        mixed += weighted * code;
        codes += importance * code * code;
    }
    floats shift = mixed / codes;
    *(floats *)t->scale = (1 + shift) / inverse;
    *(floats *)t->zero = zero;
    *(floats *)t->error = (misses - shift * mixed) / (steps * steps);
}

KERNEL bool fit(const float *x, int64_t blocks, p2b_coding coding, float *scales, uint8_t *zeros)
{
    for (int64_t block = 0; block < blocks; block++, x += coding.length) {
        floats lows = {0}, highs = {0};
        integers not_finite = {0};
        for (int64_t i = 0; i < coding.length; i += LANES) {
            floats part = *(const floats *)(x + i);
            lows = least(part, lows);
            highs = greatest(part, highs);
            not_finite |= ((integers)part & INT32_MAX) >= FLOAT_INFINITY;
        }
        float low = -greatest_lane(-lows), high = greatest_lane(highs), extent = p2b_extent(coding, low, high);
        if (any_lane(not_finite) || !isfinite(extent))
            return false;
        scales[block] = P2B_IDLE_SCALE;
        zeros[block] = (uint8_t)p2b_middle_code(coding);
        if (fabsf(extent) < P2B_LEAST_EXTENT)
            continue;
        p2b_trials trials;
        if (coding.may_flip) /* twice, so that each loop is compiled for its own case */
            try_grids(x, (p2b_coding){coding.length, coding.bits, false, true}, extent, 0, &trials);
        else
            try_grids(x, (p2b_coding){coding.length, coding.bits, coding.has_zeros}, extent, (low + high) / 2, &trials);
        p2b_take_best(&trials, scales + block, zeros + block);
    }
    return true;
}

KERNEL void encode(const float *x, int64_t blocks, p2b_coding coding, const float *scales, const uint8_t *zeros,
                   uint8_t *codes, p2b_loss *loss)
{
    floats errors = {0}, signals = {0};
    for (int64_t block = 0; block < blocks; block++) {
        floats inverse = spread(scales[block] != 0 ? 1 / scales[block] : 0), zero = spread(zeros[block]);
        for (int64_t i = 0; i < coding.length; i += LANES, x += LANES, codes += LANES) {
            floats part = *(const floats *)x, code = nearest_within(part * inverse, -zero, p2b_top_code(coding) - zero);
            floats miss = part - code * scales[block];
            errors += miss * miss;
            signals += part * part;
            shorts narrow = narrow_words((words) __builtin_convertvector(code + zero, integers));
            bytes twice = narrow_shorts(narrow, narrow);
            memcpy(codes, &twice, LANES);
        }
    }
    p2b_add_loss(loss, (const float *)&errors, (const float *)&signals);
}

KERNEL void pack(uint8_t *to, const uint8_t *codes, int64_t count)
{
    for (; count >= (int64_t)sizeof(bytes); count -= sizeof(bytes), to += sizeof(bytes), codes += 2 * sizeof(bytes)) {
        shorts first = ((const shorts *)codes)[0], second = ((const shorts *)codes)[1];
        *(bytes *)to = narrow_shorts((first | first >> 4) & UINT8_MAX, (second | second >> 4) & UINT8_MAX);
    }
    p2b_scalar_kernels.pack(to, codes, count);
}

const p2b_kernels *p2b_fastest_kernels(void)
{
    static const p2b_kernels VECTOR = {LANES_NAME, to_half, to_bfloat16, from_half, from_bfloat16,
                                       transpose,  fit,     encode,      pack};
    return has_lanes() ? &VECTOR : &p2b_scalar_kernels;
}

#else

const p2b_kernels *p2b_fastest_kernels(void)
{
    return &p2b_scalar_kernels;
}

#endif
