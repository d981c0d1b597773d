#include "bridge/ir/dtype.h"

#include <float.h>
#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "both file formats hold little-endian elements");

const p2b_dtype_facts p2b_dtypes[P2B_DTYPE_COUNT] = {
    [P2B_NO_DTYPE] = {"an unknown dtype"},
    [P2B_BOOL] = {"bool", P2B_TRUTH, 1, false, 12},
    [P2B_UINT8] = {"uint8", P2B_INTEGER, 1, false, 1},
    [P2B_UINT16] = {"uint16", P2B_INTEGER, 2, false, 28},
    [P2B_UINT32] = {"uint32", P2B_INTEGER, 4, false, 34},
    [P2B_UINT64] = {"uint64", P2B_INTEGER, 8, false, 35},
    [P2B_INT8] = {"int8", P2B_INTEGER, 1, true, 2},
    [P2B_INT16] = {"int16", P2B_INTEGER, 2, true, 3},
    [P2B_INT32] = {"int32", P2B_INTEGER, 4, true, 4},
    [P2B_INT64] = {"int64", P2B_INTEGER, 8, true, 5},
    [P2B_FLOAT8_E4M3FN] = {"float8_e4m3fn", P2B_REAL, 1, true, 29, 448, 0x1p-3},
    [P2B_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", P2B_REAL, 1, true, 31, 240, 0x1p-3},
    [P2B_FLOAT8_E5M2] = {"float8_e5m2", P2B_REAL, 1, true, 30, 57344, 0x1p-2},
    [P2B_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", P2B_REAL, 1, true, 32, 57344, 0x1p-2},
    [P2B_FLOAT8_E8M0FNU] = {"float8_e8m0fnu", P2B_REAL, 1, false, 33, 0x1p127, 1},
    [P2B_HALF] = {"float16", P2B_REAL, 2, true, 6, 65504, 0x1p-10},
    [P2B_BFLOAT16] = {"bfloat16", P2B_REAL, 2, true, 13, 0x1.fep127, 0x1p-7},
    [P2B_FLOAT] = {"float32", P2B_REAL, 4, true, 7, FLT_MAX, FLT_EPSILON},
    [P2B_DOUBLE] = {"float64", P2B_REAL, 8, true, 8, DBL_MAX, DBL_EPSILON},
    [P2B_COMPLEX64] = {"complex64", P2B_COMPLEX, 8, true, 10},
    [P2B_COMPLEX128] = {"complex128", P2B_COMPLEX, 16, true, 11},
};

p2b_dtype p2b_dtype_from_archive(int64_t number)
{
    for (p2b_dtype dtype = 0; dtype < P2B_DTYPE_COUNT; dtype++)
        if (p2b_dtypes[dtype].archive_number == number)
            return dtype;
    return P2B_NO_DTYPE;
}

p2b_dtype p2b_part_dtype(p2b_dtype dtype)
{
    return dtype == P2B_COMPLEX64 ? P2B_FLOAT : dtype == P2B_COMPLEX128 ? P2B_DOUBLE : dtype;
}

p2b_dtype p2b_held_dtype(p2b_dtype dtype)
{
    return dtype == P2B_FLOAT8_E8M0FNU ? P2B_UINT8 : p2b_part_dtype(dtype);
}

bool p2b_is_real(p2b_dtype dtype)
{
    return p2b_dtypes[dtype].category == P2B_REAL;
}

bool p2b_is_half(p2b_dtype dtype)
{
    return dtype == P2B_HALF || dtype == P2B_BFLOAT16;
}

bool p2b_is_float8(p2b_dtype dtype)
{
    return p2b_is_real(dtype) && p2b_dtypes[dtype].size == 1;
}

bool p2b_float8_overflows(p2b_dtype dtype)
{
    return p2b_is_float8(dtype) && dtype != P2B_FLOAT8_E4M3FN;
}

int64_t p2b_highest_integer(p2b_dtype dtype)
{
    size_t bits = dtype == P2B_BOOL ? 1 : 8 * p2b_dtypes[dtype].size - p2b_dtypes[dtype].is_signed;
    return bits >= 63 ? INT64_MAX : (INT64_C(1) << bits) - 1;
}

int64_t p2b_lowest_integer(p2b_dtype dtype)
{
    return p2b_dtypes[dtype].is_signed ? -p2b_highest_integer(dtype) - 1 : 0;
}

p2b_number p2b_integer_number(int64_t value)
{
    return (p2b_number){value, (double)value};
}

p2b_number p2b_real_number(double value)
{
    /* Out of range, C's conversion is undefined; this is what x86 gives. */
    return (p2b_number){fabs(value) < 0x1p63 ? (int64_t)value : INT64_MIN, value};
}

bool p2b_has_elements(p2b_dtype dtype)
{
    return p2b_dtypes[dtype].size && p2b_dtypes[dtype].category != P2B_COMPLEX && !p2b_is_float8(dtype);
}

static int fraction_bits(p2b_dtype half)
{
    return half == P2B_HALF ? 10 : 7;
}

static double decode_half(p2b_dtype dtype, unsigned bits)
{
    int width = fraction_bits(dtype), all_ones = 0x7fff >> width;
    int exponent = (int)(bits & 0x7fff) >> width, fraction = (int)bits & ((1 << width) - 1);
    double magnitude = exponent == all_ones ? (fraction ? NAN : INFINITY)
                       : exponent           ? ldexp(fraction + (1 << width), exponent - all_ones / 2 - width)
                                            : ldexp(fraction, 1 - all_ones / 2 - width);
    return bits & 0x8000 ? -magnitude : magnitude;
}

static uint16_t encode_half(p2b_dtype dtype, float value)
{
    int width = fraction_bits(dtype), all_ones = 0x7fff >> width, infinity = all_ones << width;
    int sign = signbit(value) ? 0x8000 : 0, lowest = 1 - all_ones / 2;
    if (!isfinite(value))
        return (uint16_t)(sign | infinity | (isnan(value) ? 1 << (width - 1) : 0));
    int exponent = value != 0 && ilogbf(value) > lowest ? ilogbf(value) : lowest;
    /* The leading one of a normal number, and any carry from rounding, add to the exponent's field. */
    int bits = ((exponent - lowest) << width) + (int)nearbyint(ldexp(fabsf(value), width - exponent));
    return (uint16_t)(sign | (bits < infinity ? bits : infinity));
}

typedef union {
    uint64_t bits;
    float single;
    double real;
} element;

p2b_number p2b_load(p2b_dtype dtype, const void *elements, int64_t index)
{
    size_t size = p2b_dtypes[dtype].size, unused_bits = 64 - 8 * size;
    element found = {0};
    memcpy(&found, (const char *)elements + (size_t)index * size, size);
    if (p2b_is_half(dtype))
        return p2b_real_number(decode_half(dtype, (unsigned)found.bits));
    if (p2b_is_real(dtype))
        return p2b_real_number(dtype == P2B_FLOAT ? found.single : found.real);
    if (p2b_dtypes[dtype].is_signed)
        return p2b_integer_number((int64_t)(found.bits << unused_bits) >> unused_bits);
    return (p2b_number){(int64_t)found.bits, (double)found.bits};
}

void p2b_store(p2b_dtype dtype, void *elements, int64_t index, p2b_number number)
{
    element made = {.bits = dtype == P2B_BOOL ? number.real != 0 : (uint64_t)number.integer};
    if (p2b_is_half(dtype))
        made.bits = encode_half(dtype, (float)number.real);
    else if (dtype == P2B_FLOAT)
        made.single = (float)number.real;
    else if (dtype == P2B_DOUBLE)
        made.real = number.real;
    memcpy((char *)elements + (size_t)index * p2b_dtypes[dtype].size, &made, p2b_dtypes[dtype].size);
}

p2b_number p2b_convert(p2b_dtype dtype, p2b_number number)
{
    element stored;
    p2b_store(dtype, &stored, 0, number);
    return p2b_load(dtype, &stored, 0);
}

p2b_dtype p2b_dtype_named(const char *name)
{
    for (p2b_dtype dtype = P2B_FLOAT; dtype < P2B_DTYPE_COUNT; dtype++)
        if (p2b_dtypes[dtype].size && !strcmp(name, p2b_dtypes[dtype].name))
            return dtype;
    return P2B_NO_DTYPE;
}
