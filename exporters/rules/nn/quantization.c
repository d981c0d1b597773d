/* PT2E's operators become QuantizeLinear and DequantizeLinear, which runtimes fuse with the layers between them.
 * Opset 18 has those for bytes only; other dtypes get the formula. */
#include "exporters/builder/rule.h"

typedef struct {
    p2b_value *scale, *zero_point; /* of rank 0, or a vector along `axis` */
    p2b_value *axis;
    p2b_dtype dtype;
} quantization;

static p2b_value *setting(p2b_call *c, const char *names)
{
    p2b_value *x = p2b_optional(c, names);
    if (!p2b_has_parameter(c, "axis"))
        return p2b_is_kind(x, P2B_TENSOR) ? ATEN(c, view, x, p2b_sizes_new(c->ctx, 0)) : p2b_arg(c, names);
    return x ? p2b_flatten(c, x) : NULL;
}

static quantization read_quantization(p2b_call *c)
{
    p2b_arg(c, "scale scales");
    quantization q = {setting(c, "scale scales"), setting(c, "zero_point zero_points"), NULL,
                      p2b_arg_dtype(c, P2B_NO_DTYPE)};
    p2b_require(c, q.dtype, "the dtype is missing");
    q.zero_point = q.zero_point ? q.zero_point : ATEN(c, zeros_like, q.scale, P2B_INT64);
    q.axis = p2b_has_parameter(c, "axis") ? P2B_VALUE(c, p2b_arg_axis(c, "axis", p2b_rank(p2b_self(c)))) : NULL;
    return q;
}

/* ONNX keeps the zero point in the quantized dtype, and allows none but 0 for int32. */
static bool has_operator(const quantization *q, bool dequantizes)
{
    p2b_number zero_point;
    if (q->dtype == P2B_INT32)
        return dequantizes && p2b_is_number(q->zero_point, 0);
    return (q->dtype == P2B_INT8 || q->dtype == P2B_UINT8) &&
           (!p2b_known_number(q->zero_point, &zero_point) || p2b_convert(q->dtype, zero_point).real == zero_point.real);
}

static p2b_value *emit_linear(p2b_call *c, p2b_op_id op, p2b_value *x, const quantization *q, p2b_dtype dtype)
{
    return p2b_emit(
        c, op,
        P2B_VALUES(c, x, p2b_cast(c, q->scale, P2B_FLOAT), p2b_cast(c, q->zero_point, q->dtype), KEY(c, axis, q->axis)),
        p2b_typed(c->ctx, dtype, x->sizes));
}

/* A scale or zero point, ready to broadcast against the input. */
static p2b_value *spread(p2b_call *c, const quantization *q, p2b_value *x, p2b_dtype dtype)
{
    x = p2b_cast(c, x, dtype);
    return q->axis ? p2b_along(c, x, (int)q->axis->scalar->min, p2b_rank(p2b_self(c))) : x;
}

static p2b_value *bound(p2b_call *c, const char *name)
{
    return ATEN(c, view, p2b_cast(c, p2b_arg(c, name), P2B_FLOAT), p2b_sizes_new(c->ctx, 0));
}

static p2b_value *quantize(p2b_call *c)
{
    quantization q = read_quantization(c);
    p2b_value *x = p2b_cast(c, p2b_self(c), P2B_FLOAT), *low = bound(c, "quant_min"), *high = bound(c, "quant_max");
    p2b_value *scale = spread(c, &q, q.scale, P2B_FLOAT), *zero_point = spread(c, &q, q.zero_point, P2B_FLOAT);
    if (!has_operator(&q, false)) {
        p2b_value *inverse = ATEN(c, reciprocal, q.axis ? q.scale : p2b_cast(c, q.scale, P2B_DOUBLE));
        p2b_value *steps = ATEN(c, round, ATEN(c, mul, x, spread(c, &q, inverse, inverse->dtype)));
        return p2b_cast(c, ATEN(c, clamp, ATEN(c, add, steps, zero_point), low, high), q.dtype);
    }
    /* A narrower range is applied to the reals, so that nothing comes between the two nodes of a pair. */
    if (!p2b_is_number(p2b_arg(c, "quant_min"), (double)p2b_lowest_integer(q.dtype)) ||
        !p2b_is_number(p2b_arg(c, "quant_max"), (double)p2b_highest_integer(q.dtype)))
        x = ATEN(c, clamp, x, ATEN(c, mul, ATEN(c, sub, low, zero_point), scale),
                 ATEN(c, mul, ATEN(c, sub, high, zero_point), scale));
    return emit_linear(c, ONNX_QuantizeLinear, x, &q, q.dtype);
}

static p2b_value *dequantize(p2b_call *c)
{
    quantization q = read_quantization(c);
    p2b_value *x = p2b_self(c);
    p2b_dtype dtype = p2b_result(c)->dtype, wide = dtype == P2B_DOUBLE ? P2B_DOUBLE : P2B_FLOAT;
    p2b_require(c, x->dtype == q.dtype, "the input must have the given dtype");
    p2b_ignore(c, "quant_min quant_max out_dtype"); /* PyTorch ignores the range too */
    if (wide == P2B_FLOAT && has_operator(&q, true))
        return p2b_cast(c, emit_linear(c, ONNX_DequantizeLinear, x, &q, P2B_FLOAT), dtype);
    p2b_value *steps = ATEN(c, sub, p2b_cast(c, x, wide), spread(c, &q, q.zero_point, wide));
    return p2b_cast(c, ATEN(c, mul, steps, spread(c, &q, q.scale, wide)), dtype);
}

/* Each axis is parted into its blocks, and the places within one. */
static p2b_value *dequantize_blocks(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *zero = p2b_optional(c, "zero_point");
    p2b_sizes block = p2b_arg_sizes(c, "block_size");
    p2b_dtype dtype = p2b_result(c)->dtype;
    p2b_require(c, block.count == p2b_rank(x) && 2 * block.count <= P2B_MAX_RANK, "each axis must have a block size");
    p2b_ignore(c, "input_dtype quant_min quant_max output_dtype");
    p2b_sizes parted = p2b_sizes_new(c->ctx, 2 * block.count), shared = p2b_repeated(c, 2 * block.count, 1);
    for (int axis = 0, at = 0; axis < block.count; axis++, at += 2) {
        int64_t length = p2b_static(c, block.at[axis], "the block size");
        p2b_require(c, length > 0, "a block size must be positive");
        shared.at[at] = parted.at[at] = p2b_sym_over(x->sizes.at[axis], length);
        parted.at[at + 1] = block.at[axis];
    }
    p2b_value *steps = p2b_cast(c, ATEN(c, view, x, parted), dtype);
    steps = zero ? ATEN(c, sub, steps, p2b_cast(c, ATEN(c, view, zero, shared), dtype)) : steps;
    return p2b_cast(c, ATEN(c, view, ATEN(c, mul, steps, ATEN(c, view, p2b_arg(c, "scale"), shared)), x->sizes), dtype);
}

/* The scale and zero point of dynamic quantization, whose range always holds zero. */
static p2b_value *choose_quantization(p2b_call *c)
{
    p2b_value *x = p2b_flatten(c, p2b_self(c)), *low = p2b_arg(c, "quant_min"), *high = p2b_arg(c, "quant_max");
    p2b_value *least = ATEN(c, minimum, ATEN(c, amin, x, 0, (bool)true), 0);
    p2b_value *most = ATEN(c, maximum, ATEN(c, amax, x, 0, (bool)true), 0);
    bool is_symmetric = c->node->op->id == ATEN_choose_qparams_symmetric;
    p2b_value *span =
        is_symmetric ? ATEN(c, mul, ATEN(c, maximum, ATEN(c, neg, least), most), 2) : ATEN(c, sub, most, least);
    p2b_value *scale = ATEN(c, div, span, p2b_arg_real(c, "quant_max") - p2b_arg_real(c, "quant_min"));
    scale = ATEN(c, maximum, p2b_cast(c, scale, P2B_FLOAT), p2b_arg(c, "eps"));
    int64_t middle = p2b_arg_dtype(c, P2B_NO_DTYPE) == P2B_UINT8 ? -INT8_MIN : 0;
    p2b_value *zero_point =
        is_symmetric ? ATEN(c, full_like, scale, middle)
                     : ATEN(c, clamp, ATEN(c, sub, low, ATEN(c, round, ATEN(c, div, least, scale))), low, high);
    return LIST(c, p2b_cast(c, scale, P2B_DOUBLE), p2b_cast(c, zero_point, P2B_INT64));
}

const p2b_rule p2b_quantization_rules[] = {
    {ATEN_quantize_per_tensor, quantize},
    {ATEN_quantize_per_channel, quantize},
    {ATEN_dequantize_per_tensor, dequantize},
    {ATEN_dequantize_per_channel, dequantize},
    {ATEN_dequantize_affine, dequantize_blocks},
    {ATEN_choose_qparams, choose_quantization},
    {ATEN_choose_qparams_symmetric, choose_quantization},
    {0},
};
