/* Between reals and quantised numbers. */
#include "importers/rules/quantized/quantization.h"

static p2b_value *fixed_parameter(const p2b_call *c, p2b_value *x)
{
    p2b_mark_statistic(c, x);
    return x && p2b_is_single(c, x) ? p2b_without_axes(c, x) : x;
}

p2b_scaling p2b_scaling_at(p2b_call *c, size_t scale, size_t zero)
{
    p2b_scaling s = {scale == SIZE_MAX ? NULL : fixed_parameter(c, p2b_in(c, scale)),
                     fixed_parameter(c, p2b_maybe_in(c, zero))};
    s.scale = p2b_cast(c, s.scale, P2B_FLOAT);
    return s;
}

p2b_scaling p2b_whole_scaling_at(p2b_call *c, size_t scale, size_t zero)
{
    p2b_scaling s = p2b_scaling_at(c, scale, zero);
    p2b_require(c, (!s.scale || !p2b_rank(s.scale)) && (!s.zero || !p2b_rank(s.zero)),
                "a scale or a zero point that applies to a whole tensor has several elements");
    return s;
}

static void require_size(const p2b_call *c, p2b_sym *size, p2b_sym *wanted)
{
    p2b_add_assertion(c, p2b_sym_equal(size, wanted), "a scale or a zero point does not fit its tensor");
}

static p2b_value *spread(const p2b_call *c, p2b_value *parameter, const p2b_value *x, int axis, int64_t block)
{
    if (!parameter || !p2b_rank(parameter))
        return parameter;
    p2b_require(c, p2b_rank(x) && p2b_rank(parameter) == (block ? p2b_rank(x) : 1),
                "a scale or a zero point has the wrong rank");
    axis = p2b_axis(c, axis, p2b_rank(x));
    p2b_sym *length = x->sizes.at[axis];
    if (!block) {
        require_size(c, parameter->sizes.at[0], length);
        return axis == p2b_rank(x) - 1 ? parameter : p2b_along(c, parameter, axis, p2b_rank(x));
    }
    p2b_sym *width = p2b_int(c->ctx, block < length->max ? block : length->max);
    for (int i = 0; i < p2b_rank(x); i++)
        require_size(c, parameter->sizes.at[i],
                     i == axis ? p2b_sym_ceildiv(length, p2b_int(c->ctx, block)) : x->sizes.at[i]);
    p2b_value *blocks = ATEN(c, expand, ATEN(c, unsqueeze, parameter, axis + 1),
                             p2b_sizes_insert(c->ctx, parameter->sizes, axis + 1, width));
    p2b_value *all = ATEN(c, flatten, blocks, axis, axis + 1);
    if (all->sizes.at[axis] == length)
        return all;
    return p2b_with_sizes(c, ATEN(c, narrow, all, axis, 0, length), p2b_sizes_with(c->ctx, all->sizes, axis, length));
}

p2b_scaling p2b_spread(const p2b_call *c, p2b_scaling s, const p2b_value *x, int axis, int64_t block)
{
    p2b_require(c, block >= 0 && block <= INT32_MAX, "block_size must be from 0 to 2^31");
    s.scale = spread(c, s.scale, x, axis, block);
    s.zero = spread(c, s.zero, x, axis, block);
    return s;
}

p2b_value *p2b_centered(const p2b_call *c, p2b_value *x, p2b_value *zero, p2b_dtype dtype)
{
    if (zero && x->dtype == P2B_INT32 && zero->dtype == P2B_INT32) /* which float32 would round first */
        return p2b_cast(c, ATEN(c, sub, x, zero), dtype);
    return zero ? ATEN(c, sub, p2b_cast(c, x, dtype), p2b_cast(c, zero, dtype)) : p2b_cast(c, x, dtype);
}

p2b_value *p2b_dequantized(const p2b_call *c, p2b_value *x, p2b_scaling s)
{
    p2b_mark_statistic(c, x); /* float8 weights cannot be trained */
    return ATEN(c, mul, p2b_centered(c, x, s.zero, P2B_FLOAT), s.scale);
}

static p2b_value *rounded_within(const p2b_call *c, p2b_value *steps, p2b_value *zero, int64_t low, int64_t high)
{
    p2b_value *whole = ATEN(c, round, steps);
    return ATEN(c, clamp, zero ? ATEN(c, add, whole, p2b_cast(c, zero, steps->dtype)) : whole, low, high);
}

p2b_value *p2b_rounded_to(const p2b_call *c, p2b_value *steps, p2b_value *zero, p2b_dtype dtype)
{
    if (p2b_dtypes[dtype].category != P2B_INTEGER || p2b_dtypes[dtype].size > 2)
        p2b_refuse(c, "quantising to %s is not supported", p2b_dtypes[dtype].name);
    return p2b_cast(c, rounded_within(c, steps, zero, p2b_lowest_integer(dtype), p2b_highest_integer(dtype)), dtype);
}

p2b_value *p2b_to_float8(p2b_call *c, p2b_value *x, p2b_dtype dtype)
{
    /* Halfway from the largest float8_e4m3fn to the next step, which a tie does not take. */
    static const double LAST_ROUNDED_DOWN = 464;
    double largest = p2b_dtypes[dtype].largest;
    x = p2b_cast(c, x, x->dtype == P2B_DOUBLE ? P2B_DOUBLE : P2B_FLOAT);
    if (p2b_int_or(c, "saturate", 1))
        x = ATEN(c, clamp, x, -largest, largest);
    else if (dtype == P2B_FLOAT8_E4M3FN) /* the only one that PyTorch saturates */
        x = ATEN(c, masked_fill, x, ATEN(c, gt, ATEN(c, abs, x), LAST_ROUNDED_DOWN), NAN);
    return p2b_cast(c, x, dtype);
}

/* The axis only counts if there are several scales. ONNX Runtime's own two operators have no default for it. */
static p2b_scaling scaling_for(p2b_call *c, const p2b_value *x)
{
    p2b_scaling s = p2b_scaling_at(c, 1, 2);
    bool has_axes = p2b_rank(s.scale) || (s.zero && p2b_rank(s.zero));
    p2b_skip(c, "axis");
    return p2b_spread(c, s, x, has_axes ? p2b_axis_or(c, "axis", 1, p2b_rank(x)) : 0, p2b_int_or(c, "block_size", 0));
}

/* Before opset 23 the precision was left open, and ONNX Runtime divides in float32. */
static p2b_value *steps_of(p2b_call *c, p2b_value *x, p2b_value *scale)
{
    p2b_dtype given = p2b_in(c, 1)->dtype;
    p2b_dtype precision = p2b_dtype_or(c, "precision", p2b_opset(c) >= 23 && p2b_is_half(given) ? given : P2B_FLOAT);
    p2b_require(c, p2b_is_real(precision) && !p2b_is_float8(precision), "precision must be a float of 16 bits or more");
    p2b_value *steps = ATEN(c, div, p2b_cast(c, x, precision), p2b_cast(c, scale, precision));
    return p2b_is_half(precision) ? p2b_cast(c, steps, P2B_FLOAT) : steps;
}

static p2b_value *quantize(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    p2b_scaling s = scaling_for(c, x);
    p2b_value *steps = steps_of(c, x, s.scale);
    const p2b_packing *packing = p2b_output_packing(c);
    if (packing) {
        int64_t levels = 1 << packing->bits, low = packing->is_signed ? -levels / 2 : 0;
        p2b_skip(c, "output_dtype saturate");
        return p2b_cast(c, rounded_within(c, steps, s.zero, low, low + levels - 1), low ? P2B_INT8 : P2B_UINT8);
    }
    p2b_dtype dtype = p2b_dtype_or(c, "output_dtype", s.zero ? s.zero->dtype : P2B_UINT8);
    p2b_require(c, !s.zero || s.zero->dtype == dtype, "output_dtype is not that of the zero point");
    p2b_skip(c, "saturate"); /* integers always do */
    if (!p2b_is_float8(dtype))
        return p2b_rounded_to(c, steps, s.zero, dtype);
    return p2b_to_float8(c, s.zero ? ATEN(c, add, steps, p2b_cast(c, s.zero, steps->dtype)) : steps, dtype);
}

static p2b_value *dequantize(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    return p2b_cast(c, p2b_dequantized(c, x, scaling_for(c, x)), p2b_dtype_or(c, "output_dtype", p2b_in(c, 1)->dtype));
}

p2b_value *p2b_quantize_dynamically(const p2b_call *c, p2b_value *x, p2b_scaling *found)
{
    p2b_require(c, x->dtype == P2B_FLOAT, "its input must be float32");
    /* The added 0 belongs to the range, and gives an empty tensor one. */
    p2b_value *all = p2b_padded(c, ATEN(c, flatten, x), 0, p2b_int(c->ctx, 0), p2b_int(c->ctx, 1));
    p2b_value *low = ATEN(c, amin, all, LIST(c, 0)), *span = ATEN(c, sub, ATEN(c, amax, all, LIST(c, 0)), low);
    found->scale = ATEN(c, masked_fill, ATEN(c, div, span, UINT8_MAX), ATEN(c, eq, span, 0), 1);
    found->zero = p2b_rounded_to(c, ATEN(c, div, ATEN(c, neg, low), found->scale), NULL, P2B_UINT8);
    return p2b_rounded_to(c, ATEN(c, div, x, found->scale), found->zero, P2B_UINT8);
}

static p2b_value *quantize_dynamically(p2b_call *c)
{
    p2b_scaling found;
    p2b_value *y = p2b_quantize_dynamically(c, p2b_in(c, 0), &found);
    return LIST(c, y, found.scale, found.zero);
}

const p2b_import_rule p2b_quantization_imports[] = {
    {"DequantizeLinear", dequantize, .limits = "no float4, float6 or float8e8m0"},
    {"DynamicQuantizeLinear", quantize_dynamically},
    {"QuantizeLinear", quantize,
     .limits = "no float4, float6, float8e8m0 or int32; results of 2 or 4 bits cannot be outputs"},
    {"com.microsoft.DequantizeLinear", dequantize},
    {"com.microsoft.QuantizeLinear", quantize, .limits = "results of 4 bits cannot be outputs"},
    {0},
};
