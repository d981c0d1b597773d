/* Viewing a tensor's bytes as another dtype, by way of its bits in int64. Before opset 26, they must be computed. */
#include "exporters/builder/complex.h"

enum {
    BYTE_BITS = 8
};

/* A real dtype: a sign, an exponent and a fraction. */
typedef struct {
    int fraction_bits;
    int64_t bias, sign;    /* `sign` has the sign bit and all above it */
    int64_t infinity, nan; /* without a sign. In e4m3fn, which has no infinity, they are the same */
} real_format;

static int bits_in(p2b_dtype dtype)
{
    return (int)p2b_dtypes[dtype].size * BYTE_BITS;
}

/* The lowest `count` bits, for a count from 1 to 63. */
static int64_t mask_of(int count)
{
    return (int64_t)((UINT64_C(1) << count) - 1);
}

static real_format format_of(p2b_call *c, p2b_dtype dtype)
{
    if (dtype == P2B_FLOAT8_E4M3FNUZ || dtype == P2B_FLOAT8_E5M2FNUZ)
        p2b_refuse(c, "the bits of %s are not supported", p2b_dtypes[dtype].name);
    int fraction_bits = -ilogb(p2b_dtypes[dtype].epsilon);
    int64_t all = mask_of(bits_in(dtype) - 1);
    int64_t infinity = dtype == P2B_FLOAT8_E4M3FN ? all : all & ~mask_of(fraction_bits);
    return (real_format){fraction_bits, all >> (fraction_bits + 1), ~all, infinity,
                         infinity | INT64_C(1) << (fraction_bits - 1)};
}

static p2b_dtype integer_as_wide(p2b_dtype dtype)
{
    size_t size = p2b_dtypes[dtype].size;
    return size == sizeof(int16_t) ? P2B_INT16 : size == sizeof(int32_t) ? P2B_INT32 : P2B_INT64;
}

static bool has_bit_cast(p2b_call *c, p2b_dtype dtype)
{
    return p2b_has_operator(c, ONNX_BitCast) && !p2b_is_float8(dtype);
}

static p2b_value *bit_cast(p2b_call *c, p2b_value *x, p2b_dtype dtype)
{
    if (p2b_is_folded(x)) {
        p2b_tensor *same_bytes = p2b_duplicate(c->ctx, x->tensor, 1, sizeof *same_bytes);
        same_bytes->dtype = dtype;
        return p2b_constant(c->ctx, same_bytes);
    }
    return p2b_shaped(ONNX(c, BitCast, x, KEY(c, to, dtype)), x->sizes);
}

static p2b_value *power_of_two(p2b_call *c, p2b_value *exponent)
{
    return ATEN(c, pow, 2.0, p2b_cast(c, exponent, P2B_DOUBLE));
}

/* The significand includes its leading one, which so carries into the exponent; a subnormal number has none. */
static p2b_value *bits_of_reals(p2b_call *c, p2b_value *x)
{
    if (has_bit_cast(c, x->dtype) || (p2b_is_folded(x) && p2b_has_elements(x->dtype)))
        return p2b_cast(c, bit_cast(c, x, integer_as_wide(x->dtype)), P2B_INT64);
    real_format f = format_of(c, x->dtype);
    int64_t unit = INT64_C(1) << f.fraction_bits;
    bool is_float8 = p2b_is_float8(x->dtype);
    x = p2b_cast(c, x, P2B_DOUBLE);
    p2b_value *is_finite = ATEN(c, isfinite, x), *size = ATEN(c, where, is_finite, ATEN(c, abs, x), 0);
    p2b_value *normal = ATEN(c, maximum, size, ldexp(1, (int)(1 - f.bias)));
    p2b_value *nearest = p2b_cast(c, ATEN(c, round, ATEN(c, log2, normal)), P2B_INT64);
    p2b_value *exponent = ATEN(c, sub, nearest, p2b_cast(c, ATEN(c, gt, power_of_two(c, nearest), normal), P2B_INT64));
    p2b_value *significand = ATEN(c, round, ATEN(c, mul, ATEN(c, div, size, power_of_two(c, exponent)), unit));
    p2b_value *bits =
        ATEN(c, add, ATEN(c, mul, ATEN(c, add, exponent, f.bias - 1), unit), p2b_cast(c, significand, P2B_INT64));
    bits = ATEN(c, where, is_finite, bits, ATEN(c, where, ATEN(c, isnan, x), f.nan, f.infinity));
    p2b_demand(c, ATEN(c, logical_not, ATEN(c, isnan, x)),
               is_float8 ? "no element is NaN, whose bits ONNX cannot read in float8"
                         : "no element is NaN, whose bits ONNX can read only from --opset 26 on");
    return ATEN(c, bitwise_or, bits, ATEN(c, where, ATEN(c, signbit, x), f.sign, 0));
}

static p2b_value *reals_of_bits(p2b_call *c, p2b_value *bits, p2b_dtype dtype)
{
    if (has_bit_cast(c, dtype))
        return bit_cast(c, p2b_cast(c, bits, integer_as_wide(dtype)), dtype);
    real_format f = format_of(c, dtype);
    int64_t unit = INT64_C(1) << f.fraction_bits;
    int64_t sign_bit = (int64_t)(UINT64_C(1) << (bits_in(dtype) - 1));
    p2b_value *rest = ATEN(c, bitwise_and, bits, ~f.sign);
    p2b_value *steps = ATEN(c, maximum, ATEN(c, sub, ONNX(c, Div, rest, unit), 1), 0);
    p2b_value *significand = p2b_cast(c, ATEN(c, sub, rest, ATEN(c, mul, steps, unit)), P2B_DOUBLE);
    p2b_value *size = ATEN(c, mul, ATEN(c, div, significand, unit), power_of_two(c, ATEN(c, add, steps, 1 - f.bias)));
    size = ATEN(c, where, ATEN(c, eq, rest, f.infinity), f.nan == f.infinity ? NAN : INFINITY, size);
    size = ATEN(c, where, ATEN(c, gt, rest, f.infinity), NAN, size);
    p2b_value *is_negative = ATEN(c, ne, ATEN(c, bitwise_and, bits, sign_bit), 0);
    return p2b_cast(c, ATEN(c, mul, size, ATEN(c, where, is_negative, -1.0, 1.0)), dtype);
}

/* Each element becomes `count` along the last axis, the lowest bits first. Bits above a piece's own do not matter. */
static p2b_value *split_bits(p2b_call *c, p2b_value *bits, int count, int width)
{
    p2b_value *pieces = p2b_list(c->ctx, NULL, (size_t)count);
    for (int i = 0; i < count; i++) {
        pieces->items[i] = ATEN(c, bitwise_and, bits, mask_of(width));
        bits = ONNX(c, Div, ATEN(c, sub, bits, pieces->items[i]), mask_of(width) + 1);
    }
    return ATEN(c, flatten, ATEN(c, stack, pieces, -1), -2);
}

/* The highest piece keeps its sign, so that nothing overflows. */
static p2b_value *merge_bits(p2b_call *c, p2b_value *bits, int count, int width)
{
    int64_t half = INT64_C(1) << (width - 1);
    p2b_value *pieces = ATEN(c, unflatten, ATEN(c, bitwise_and, bits, mask_of(width)), -1,
                             LIST(c, p2b_sym_over(p2b_size(c, bits, -1), count), count));
    bits = ATEN(c, sub, ATEN(c, bitwise_xor, ATEN(c, select, pieces, -1, count - 1), half), half);
    for (int i = count - 2; i >= 0; i--)
        bits = ATEN(c, add, ATEN(c, mul, bits, 2 * half), ATEN(c, select, pieces, -1, i));
    return bits;
}

static p2b_value *reinterpret(p2b_call *c, p2b_value *x, p2b_dtype dtype)
{
    int own = bits_in(x->dtype), wanted = bits_in(dtype);
    if (x->dtype == dtype || (own == wanted && !p2b_is_real(x->dtype) && !p2b_is_real(dtype)))
        return p2b_cast(c, x, dtype);
    p2b_value *bits = p2b_is_real(x->dtype) ? bits_of_reals(c, x) : p2b_cast(c, x, P2B_INT64);
    if (own != wanted)
        bits = own > wanted ? split_bits(c, bits, own / wanted, wanted) : merge_bits(c, bits, wanted / own, own);
    return p2b_is_real(dtype) ? reals_of_bits(c, bits, dtype) : p2b_cast(c, bits, dtype);
}

static p2b_value *view_dtype(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *type = p2b_result(c);
    p2b_require(c, x->kind == P2B_TENSOR && p2b_arg_dtype(c, P2B_NO_DTYPE) == type->dtype,
                "the result must have the given dtype");
    if (p2b_is_complex(x))
        x = ATEN(c, flatten, p2b_as_pairs(c, x), p2b_rank(x) ? -2 : 0);
    x = reinterpret(c, ATEN(c, atleast_1d, x), p2b_part_dtype(type->dtype));
    x = ATEN(c, view, x, p2b_pair_sizes(c, type));
    return p2b_is_complex(type) ? p2b_from_pairs(c, x) : x;
}

const p2b_rule p2b_view_dtype_rules[] = {
    {ATEN_view_dtype, view_dtype, P2B_ALSO_COMPLEX, "the fnuz kinds of float8"},
    {0},
};
