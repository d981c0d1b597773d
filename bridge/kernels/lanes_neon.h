/* What vector.c needs of a processor: 64-bit ARM, where 8 lanes take two registers. */
#ifndef P2B_KERNELS_LANES_NEON_H
#define P2B_KERNELS_LANES_NEON_H

#include <arm_neon.h>

#include "bridge/kernels/lanes.h"

#define LANES_NAME "neon"
#define KERNEL static
#define STEP KERNEL inline __attribute__((always_inline))

typedef union {
    floats whole;
    float32x4_t half[2];
} halves;

static inline bool has_lanes(void)
{
    return true;
}

STEP floats least(floats a, floats b)
{
    halves x = {a}, y = {b};
    return (halves){.half = {vminq_f32(x.half[0], y.half[0]), vminq_f32(x.half[1], y.half[1])}}.whole;
}

STEP floats greatest(floats a, floats b)
{
    halves x = {a}, y = {b};
    return (halves){.half = {vmaxq_f32(x.half[0], y.half[0]), vmaxq_f32(x.half[1], y.half[1])}}.whole;
}

STEP float greatest_lane(floats a)
{
    halves x = {a};
    return vmaxvq_f32(vmaxq_f32(x.half[0], x.half[1]));
}

STEP bool any_lane(integers mask)
{
    halves x = {(floats)mask};
    return vmaxvq_u32((uint32x4_t)x.half[0] | (uint32x4_t)x.half[1]);
}

STEP shorts narrow_to_half(floats a)
{
    halves x = {a};
    return (shorts)vcvt_high_f16_f32(vcvt_f16_f32(x.half[0]), x.half[1]);
}

STEP floats widen_half(shorts x)
{
    return (halves){.half = {vcvt_f32_f16(vget_low_f16((float16x8_t)x)), vcvt_high_f32_f16((float16x8_t)x)}}.whole;
}

/* Of numbers that fit. */
STEP shorts narrow_words(words a)
{
    halves x = {(floats)a};
    return (shorts)vuzp1q_u16((uint16x8_t)x.half[0], (uint16x8_t)x.half[1]);
}

STEP bytes narrow_shorts(shorts first, shorts second)
{
    return (bytes)vuzp1q_u8((uint8x16_t)first, (uint8x16_t)second);
}

STEP bytes zip_first(bytes a, bytes b, int64_t width)
{
    return width == 4   ? (bytes)vzip1q_u32((uint32x4_t)a, (uint32x4_t)b)
           : width == 2 ? (bytes)vzip1q_u16((uint16x8_t)a, (uint16x8_t)b)
                        : (bytes)vzip1q_u8((uint8x16_t)a, (uint8x16_t)b);
}

STEP bytes zip_second(bytes a, bytes b, int64_t width)
{
    return width == 4   ? (bytes)vzip2q_u32((uint32x4_t)a, (uint32x4_t)b)
           : width == 2 ? (bytes)vzip2q_u16((uint16x8_t)a, (uint16x8_t)b)
                        : (bytes)vzip2q_u8((uint8x16_t)a, (uint8x16_t)b);
}

#endif
