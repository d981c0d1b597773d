/* The reference: plain C, one element at a time. */
#include <math.h>
#include <string.h>

#include "bridge/kernels/search.h"

enum {
    FLOAT_INFINITY = 0x7f800000,
    FLOAT_QUIET = 0x00400000,
    HALF_INFINITY = 0x7c00,
    HALF_NAN = 0x7e00,
    HALF_OVERFLOW = 0x477ff000, /* as a float: 65520, the first that rounds to infinity */
    HALF_NORMAL = 0x38800000,   /* as a float: the least normal one */
    EXPONENT_GAP = (127 - 15) << 23,
    DROPPED = 13, /* bits of a float's fraction */
};

static uint32_t bits_of(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static float float_of(uint32_t bits)
{
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static uint32_t without_bits(uint32_t bits, int count)
{
    return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

/* Adding one half leaves a subnormal's steps in the last bits. A NaN keeps what fits of its payload. */
static uint32_t half_magnitude(uint32_t size)
{
    if (size >= HALF_OVERFLOW)
        return size > FLOAT_INFINITY ? HALF_NAN | (size >> DROPPED & 0x3ff) : HALF_INFINITY;
    return size < HALF_NORMAL ? bits_of(float_of(size) + 0.5F) - bits_of(0.5F)
                              : without_bits(size - EXPONENT_GAP, DROPPED);
}

static bool to_half(uint16_t *to, const float *from, int64_t count)
{
    bool overflows = false;
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits = bits_of(from[i]), size = bits & INT32_MAX;
        to[i] = (uint16_t)((bits ^ size) >> 16 | half_magnitude(size));
        overflows |= size >= HALF_OVERFLOW && size < FLOAT_INFINITY;
    }
    return !overflows;
}

static bool to_bfloat16(uint16_t *to, const float *from, int64_t count)
{
    bool overflows = false;
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits = bits_of(from[i]), size = bits & INT32_MAX;
        to[i] = (uint16_t)(size > FLOAT_INFINITY ? (bits | FLOAT_QUIET) >> 16 : without_bits(bits, 16));
        overflows |= size < FLOAT_INFINITY && (to[i] & INT16_MAX) == FLOAT_INFINITY >> 16;
    }
    return !overflows;
}

static void from_half(float *to, const uint16_t *from, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        uint32_t size = from[i] & INT16_MAX, sign = (from[i] ^ size) << 16;
        uint32_t wide = size > HALF_INFINITY    ? FLOAT_INFINITY | FLOAT_QUIET | size << DROPPED
                        : size == HALF_INFINITY ? FLOAT_INFINITY
                        : size & HALF_INFINITY  ? (size << DROPPED) + EXPONENT_GAP
                                                : bits_of((float)size * 0x1p-24F);
        to[i] = float_of(sign | wide);
    }
}

static void from_bfloat16(float *to, const uint16_t *from, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        to[i] = float_of((uint32_t)from[i] << 16);
}

static void transpose(char *to, int64_t to_pitch, const char *from, int64_t from_pitch, int64_t rows, int64_t columns,
                      int64_t width)
{
    for (int64_t column = 0; column < columns; column++)
        for (int64_t row = 0; row < rows; row++)
            memcpy(to + (column * to_pitch + row) * width, from + (row * from_pitch + column) * width, (size_t)width);
}

static float nearest_within(float x, float low, float high)
{
    return ((x < low ? low : x > high ? high : x) + P2B_ROUNDER) - P2B_ROUNDER;
}

static void try_grid(const float *x, p2b_coding coding, float extent, float centre, int grid, p2b_trials *t)
{
    float steps = p2b_grid_steps(coding)[grid], top = p2b_top_code(coding), inverse = steps / extent;
    float zero = coding.has_zeros ? nearest_within(top / 2 - centre * inverse, 0, top) : p2b_middle_code(coding);
    float reach = 1 / extent, misses = 0, mixed = 0, codes = 0;
    for (int64_t i = 0; i < coding.length; i++) {
        float exact = x[i] * inverse, code = nearest_within(exact, -zero, top - zero), miss = exact - code;
        float importance = p2b_importance(coding, x[i] * reach), weighted = importance * miss;
        misses += weighted * miss;
        mixed += weighted * code;
        codes += importance * code * code;
    }
    float shift = mixed / codes;
    t->scale[grid] = (1 + shift) / inverse;
    t->zero[grid] = zero;
    t->error[grid] = (misses - shift * mixed) / (steps * steps);
}

static bool fit(const float *x, int64_t blocks, p2b_coding coding, float *scales, uint8_t *zeros)
{
    for (int64_t block = 0; block < blocks; block++, x += coding.length) {
        float low = 0, high = 0;
        for (int64_t i = 0; i < coding.length; i++) {
            if (!isfinite(x[i]))
                return false;
            low = x[i] < low ? x[i] : low;
            high = x[i] > high ? x[i] : high;
        }
        float extent = p2b_extent(coding, low, high);
        if (!isfinite(extent))
            return false;
        scales[block] = P2B_IDLE_SCALE;
        zeros[block] = (uint8_t)p2b_middle_code(coding);
        if (fabsf(extent) < P2B_LEAST_EXTENT)
            continue;
        p2b_trials trials;
        for (int grid = 0; grid < P2B_GRIDS; grid++)
            try_grid(x, coding, extent, (low + high) / 2, grid, &trials);
        p2b_take_best(&trials, scales + block, zeros + block);
    }
    return true;
}

static void encode(const float *x, int64_t blocks, p2b_coding coding, const float *scales, const uint8_t *zeros,
                   uint8_t *codes, p2b_loss *loss)
{
    float errors[P2B_GRIDS] = {0}, signals[P2B_GRIDS] = {0};
    for (int64_t block = 0; block < blocks; block++) {
        float inverse = scales[block] != 0 ? 1 / scales[block] : 0, zero = zeros[block];
        for (int64_t i = 0; i < coding.length; i++, x++) {
            float code = nearest_within(*x * inverse, -zero, p2b_top_code(coding) - zero),
                  miss = *x - code * scales[block];
            *codes++ = (uint8_t)(code + zero);
            errors[i % P2B_GRIDS] += miss * miss;
            signals[i % P2B_GRIDS] += *x * *x;
        }
    }
    p2b_add_loss(loss, errors, signals);
}

static void pack(uint8_t *to, const uint8_t *codes, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        to[i] = (uint8_t)(codes[2 * i] | codes[2 * i + 1] << 4);
}

const p2b_kernels p2b_scalar_kernels = {"scalar",  to_half, to_bfloat16, from_half, from_bfloat16,
                                        transpose, fit,     encode,      pack};
