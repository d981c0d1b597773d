/* What vector.c needs of a processor: x86-64 with AVX2 and F16C. */
#ifndef P2B_KERNELS_LANES_AVX2_H
#define P2B_KERNELS_LANES_AVX2_H

#include <cpuid.h>
#include <immintrin.h>

#include "bridge/kernels/lanes.h"

#define LANES_NAME "avx2"
#define KERNEL static __attribute__((target("avx2,f16c")))
#define STEP KERNEL inline __attribute__((always_inline))

/* The system must also save the wide registers. */
static inline __attribute__((target("xsave"))) bool has_lanes(void)
{
    const unsigned needed = bit_OSXSAVE | bit_AVX | bit_F16C, wide_registers = 6;
    unsigned unused, features = 0, later_features = 0;
    __get_cpuid(1, &unused, &unused, &features, &unused);
    __get_cpuid_count(7, 0, &unused, &later_features, &unused, &unused);
    return (features & needed) == needed && later_features & bit_AVX2 &&
           (_xgetbv(0) & wide_registers) == wide_registers;
}

STEP floats least(floats a, floats b)
{
    return _mm256_min_ps(a, b);
}

STEP floats greatest(floats a, floats b)
{
    return _mm256_max_ps(a, b);
}

STEP float greatest_lane(floats x)
{
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_max_ss(half, _mm_movehdup_ps(half)));
}

STEP bool any_lane(integers mask)
{
    return _mm256_movemask_ps((__m256)mask);
}

STEP shorts narrow_to_half(floats x)
{
    return (shorts)_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
}

STEP floats widen_half(shorts x)
{
    return _mm256_cvtph_ps((__m128i)x);
}

/* Of numbers that fit. */
STEP shorts narrow_words(words x)
{
    return (shorts)_mm_packus_epi32(_mm256_castsi256_si128((__m256i)x), _mm256_extracti128_si256((__m256i)x, 1));
}

STEP bytes narrow_shorts(shorts first, shorts second)
{
    return (bytes)_mm_packus_epi16((__m128i)first, (__m128i)second);
}

STEP bytes zip_first(bytes a, bytes b, int64_t width)
{
    return (bytes)(width == 4   ? _mm_unpacklo_epi32((__m128i)a, (__m128i)b)
                   : width == 2 ? _mm_unpacklo_epi16((__m128i)a, (__m128i)b)
                                : _mm_unpacklo_epi8((__m128i)a, (__m128i)b));
}

STEP bytes zip_second(bytes a, bytes b, int64_t width)
{
    return (bytes)(width == 4   ? _mm_unpackhi_epi32((__m128i)a, (__m128i)b)
                   : width == 2 ? _mm_unpackhi_epi16((__m128i)a, (__m128i)b)
                                : _mm_unpackhi_epi8((__m128i)a, (__m128i)b));
}

#endif
