/* Element-wise arithmetic, comparisons, logic and casts. */
#include "bridge/ops/pool_repair.h"
#include "importers/rules/quantized/quantization.h"

/* Before opset 7, the second operand lay along the axes from `axis` on. */
static p2b_value *second_operand(p2b_call *c, const p2b_value *first)
{
    p2b_value *second = p2b_in(c, 1);
    if (p2b_opset(c) >= 7 || !p2b_int_or(c, "broadcast", 0) || !p2b_any_attribute(c, "axis"))
        return second;
    int trailing = p2b_rank(first) - p2b_axis_or(c, "axis", 0, p2b_rank(first)) - p2b_rank(second);
    return p2b_reshaped(c, second,
                        p2b_sizes_join(c->ctx, second->sizes, p2b_repeated(c, trailing > 0 ? trailing : 0, 1)));
}

static bool is_unsigned(const p2b_value *x)
{
    return p2b_dtypes[x->dtype].category == P2B_INTEGER && !p2b_dtypes[x->dtype].is_signed;
}

static p2b_value *apply(p2b_call *c, p2b_op_id op, p2b_value *a, p2b_value *b)
{
    p2b_require(c, b->kind == P2B_SCALAR || a->dtype == b->dtype, "the operands have different dtypes");
    return p2b_build(c, op, P2B_VALUES(c, a, b));
}

static p2b_value *binary(p2b_call *c)
{
    return apply(c, p2b_twin(c), p2b_in(c, 0), second_operand(c, p2b_in(c, 0)));
}

/* No gradient reaches a threshold, so it is a setting. */
static p2b_value *compare(p2b_call *c)
{
    p2b_value *a = p2b_in(c, 0), *b = second_operand(c, a);
    return apply(c, p2b_twin(c), a,
                 b->tensor && p2b_is_real(a->dtype) && a->dtype == b->dtype ? p2b_as_number(c, b) : b);
}

/* A product with a bias is a linear layer, if its weight was transposed for it. */
static p2b_value *as_linear(p2b_call *c, p2b_value *product, p2b_value *bias)
{
    const p2b_node *node = product->producer;
    bool fits = node && node->op->id == ATEN_linear && !node->arguments[2] && !node->is_placed && bias->tensor &&
                p2b_rank(bias) == 1 && bias->sizes.at[0] == p2b_size(c, product, -1) && bias->dtype == product->dtype;
    return fits ? p2b_with_type(c, ATEN(c, linear, node->arguments[0], node->arguments[1], bias), product) : NULL;
}

/* Whether this Add or Mul, whose inputs were read, only gives a MaxPool its NaN and -inf back. Export adds such nodes
 * for ONNX Runtime's sake: PyTorch needs none, and a second export would add them again. */
static bool repairs_max_pool(const p2b_call *c)
{
    const p2b_node *pool = c->node->arguments[0]->producer;
    const p2b_value *repair = c->node->arguments[1];
    return pool && p2b_same_text(pool->op->name, "MaxPool") &&
           (p2b_is_op(c, "Add") ? p2b_is_trace(c->ctx, repair) : p2b_is_pool_factor(repair));
}

static p2b_value *add(p2b_call *c)
{
    p2b_value *a = p2b_in(c, 0), *b = second_operand(c, a), *layer = as_linear(c, a, b);
    if (repairs_max_pool(c))
        return a;
    layer = layer ? layer : as_linear(c, b, a);
    return layer ? layer : apply(c, ATEN_add, a, b);
}

static bool is_number(const p2b_value *given, double number, p2b_dtype dtype)
{
    const p2b_value *wrapped = p2b_operand_of(given, ATEN_scalar_tensor, 0);
    given = wrapped ? wrapped : given;
    return p2b_is_kind(given, P2B_SCALAR) && p2b_is_static(given->scalar) &&
           given->scalar->number.real == (dtype == P2B_FLOAT ? (float)number : number);
}

/* The `x` of `op(x, number)` or, unless it divides, of `op(number, x)`. */
static p2b_value *with_number(const p2b_value *result, p2b_op_id op, double number)
{
    for (size_t side = op == ATEN_div; result && side < 2; side++)
        if (is_number(p2b_operand_of(result, op, side), number, result->dtype))
            return p2b_operand_of(result, op, 1 - side);
    return NULL;
}

/* The `x` of `erf(x / sqrt(2)) + 1`. */
static p2b_value *stepped(const p2b_value *step)
{
    p2b_value *error = with_number(step, ATEN_add, 1), *weight = p2b_operand_of(step, ATEN_add, 2);
    bool is_plain = p2b_is_kind(weight, P2B_SCALAR) && p2b_is(weight->scalar, 1);
    return is_plain ? with_number(p2b_operand_of(error, ATEN_erf, 0), ATEN_div, M_SQRT2) : NULL;
}

/* The `x` of `x * (erf(x / sqrt(2)) + 1)`. */
static p2b_value *doubled_gelu(const p2b_value *product)
{
    for (size_t side = 0; side < 2; side++) {
        p2b_value *x = p2b_operand_of(product, ATEN_mul, side);
        if (x && x == stepped(p2b_operand_of(product, ATEN_mul, 1 - side)))
            return x;
    }
    return NULL;
}

static p2b_value *as_activation(p2b_call *c, p2b_value *x, p2b_value *gate)
{
    p2b_value *unhalved = with_number(x, ATEN_mul, 0.5), *inner = doubled_gelu(x);
    if (inner && is_number(gate, 0.5, x->dtype))
        return ATEN(c, gelu, inner);
    if (p2b_operand_of(gate, ATEN_sigmoid, 0) == x)
        return ATEN(c, silu, x);
    return unhalved && unhalved == stepped(gate) ? ATEN(c, gelu, unhalved) : NULL;
}

/* ONNX models spell GELU and SiLU as products, which PyTorch runs several times as fast in one step. */
static p2b_value *gated(p2b_call *c, p2b_value *a, p2b_value *b)
{
    if (!p2b_is_real(a->dtype) || a->dtype != b->dtype)
        return NULL;
    p2b_value *activation = as_activation(c, a, b);
    return activation ? activation : as_activation(c, b, a);
}

static p2b_value *multiply(p2b_call *c)
{
    p2b_value *a = p2b_in(c, 0), *b = second_operand(c, a), *activation = gated(c, a, b);
    if (repairs_max_pool(c))
        return a;
    return activation ? activation : apply(c, ATEN_mul, a, b);
}

static p2b_value *divide(p2b_call *c)
{
    p2b_value *a = p2b_in(c, 0), *b = second_operand(c, a);
    if (p2b_is_real(a->dtype))
        return apply(c, ATEN_div, a, b);
    p2b_require(c, a->dtype == b->dtype, "the operands have different dtypes");
    if (p2b_was_uint64(c))
        return p2b_unsigned_quotient(c, a, b);
    return p2b_with_sizes(c, ATEN(c, div_rounded, a, b, "trunc"), p2b_broadcast(c, a->sizes, b->sizes));
}

static p2b_value *modulo(p2b_call *c)
{
    p2b_value *a = p2b_in(c, 0), *b = p2b_in(c, 1);
    bool truncates = p2b_int_or(c, "fmod", 0);
    p2b_value *rest = apply(c, truncates ? ATEN_fmod : ATEN_remainder, a, b);
    if (!truncates && p2b_is_real(a->dtype)) /* a zero takes the divisor's sign too */
        return ATEN(c, copysign, rest, b);
    return p2b_was_uint64(c) ? ATEN(c, sub, a, ATEN(c, mul, p2b_unsigned_quotient(c, a, b), b)) : rest;
}

/* A fixed exponent is a setting: its gradient would be NaN wherever the base is negative. */
static p2b_value *power(p2b_call *c)
{
    p2b_value *base = p2b_in(c, 0), *exponent = second_operand(c, base);
    p2b_sym *number = p2b_rank(exponent) <= p2b_rank(base) ? p2b_static_element(c, exponent) : NULL;
    if (number && (p2b_is_real(base->dtype) || (number->dtype == P2B_INT64 && number->min >= 0 && !is_unsigned(base))))
        return ATEN(c, pow, base, number);
    p2b_dtype dtype = base->dtype == exponent->dtype                             ? base->dtype
                      : p2b_is_real(base->dtype) || p2b_is_real(exponent->dtype) ? P2B_DOUBLE
                                                                                 : P2B_INT64;
    dtype = p2b_is_real(dtype) || p2b_dtypes[dtype].is_signed ? dtype : P2B_INT64; /* which has a kernel */
    return p2b_cast(c, ATEN(c, pow, p2b_cast(c, base, dtype), p2b_cast(c, exponent, dtype)), base->dtype);
}

static p2b_value *variadic(p2b_call *c)
{
    p2b_value *total = p2b_in(c, 0);
    p2b_values rest = p2b_inputs_from(c, 1);
    P2B_EACH (p2b_value *, next, rest)
        total = apply(c, p2b_twin(c), total, next);
    return p2b_is_op(c, "Mean") ? ATEN(c, div, total, (int64_t)rest.count + 1) : total;
}

static p2b_value *shift(p2b_call *c)
{
    bool is_left = p2b_same_text(p2b_choice(c, "direction", "LEFT RIGHT"), "LEFT");
    if (!is_left && p2b_was_uint64(c))
        return p2b_unsigned_right_shift(c, p2b_in(c, 0), p2b_in(c, 1));
    return apply(c, is_left ? ATEN_bitwise_left_shift : ATEN_bitwise_right_shift, p2b_in(c, 0), p2b_in(c, 1));
}

static p2b_value *bound(p2b_call *c, size_t index, const char *name)
{
    p2b_value *given = p2b_maybe_in(c, index);
    if (given)
        return p2b_as_number(c, p2b_without_axes(c, given));
    return p2b_any_attribute(c, name) ? P2B_VALUE(c, p2b_float_or(c, name, 0)) : NULL;
}

static p2b_value *clip(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0), *low = bound(c, 1, "min"), *high = bound(c, 2, "max");
    return low && high ? ATEN(c, clamp, x, low, high)
           : low       ? ATEN(c, clamp_min, x, low)
           : high      ? ATEN(c, clamp_max, x, high)
                       : x;
}

static p2b_value *magnitude(p2b_call *c)
{
    return is_unsigned(p2b_in(c, 0)) ? p2b_in(c, 0) : ATEN(c, abs, p2b_in(c, 0));
}

static p2b_value *sign(p2b_call *c)
{
    if (is_unsigned(p2b_in(c, 0)))
        return p2b_cast(c, p2b_cast(c, p2b_in(c, 0), P2B_BOOL), p2b_in(c, 0)->dtype);
    p2b_value *x = p2b_in(c, 0), *y = ATEN(c, sign, x);
    return p2b_is_real(x->dtype) ? ATEN(c, where, ATEN(c, isnan, x), x, y) : y;
}

static p2b_value *is_infinite(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    bool negative = p2b_int_or(c, "detect_negative", 1), positive = p2b_int_or(c, "detect_positive", 1);
    if (!negative && !positive)
        return ATEN(c, zeros_like, x, P2B_BOOL);
    return p2b_build(c, !negative ? ATEN_isposinf : !positive ? ATEN_isneginf : ATEN_isinf, &x, 1);
}

static p2b_value *cast(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    p2b_dtype dtype = p2b_is_op(c, "CastLike") ? p2b_in(c, 1)->dtype : p2b_dtype_or(c, "to", P2B_NO_DTYPE);
    p2b_skip(c, "round_mode saturate"); /* they count only for float8 */
    return p2b_is_float8(dtype) && x->dtype != dtype ? p2b_to_float8(c, x, dtype) : p2b_cast(c, x, dtype);
}

static p2b_value *bit_cast(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    p2b_dtype dtype = p2b_dtype_or(c, "to", P2B_NO_DTYPE);
    p2b_require(c, p2b_dtypes[dtype].size == p2b_dtypes[x->dtype].size, "the two dtypes must have one width");
    return dtype == x->dtype ? x : ATEN_AS(c, p2b_typed(c->ctx, dtype, x->sizes), view_dtype, x, dtype);
}

static p2b_value *identity(p2b_call *c)
{
    p2b_require(c, p2b_any_in(c, 0), "its input is missing");
    return LIST(c, p2b_any_in(c, 0));
}

const p2b_import_rule p2b_arithmetic_imports[] = {
    {"Abs", magnitude},
    {"Acos", NULL, ATEN_acos},
    {"Acosh", NULL, ATEN_acosh},
    {"Add", add},
    {"And", binary, ATEN_logical_and},
    {"Asin", NULL, ATEN_asin},
    {"Asinh", NULL, ATEN_asinh},
    {"Atan", NULL, ATEN_atan},
    {"Atanh", NULL, ATEN_atanh},
    {"BitCast", bit_cast},
    {"BitShift", shift},
    {"BitwiseAnd", binary, ATEN_bitwise_and},
    {"BitwiseNot", NULL, ATEN_bitwise_not},
    {"BitwiseOr", binary, ATEN_bitwise_or},
    {"BitwiseXor", binary, ATEN_bitwise_xor},
    {"Cast", cast},
    {"CastLike", cast},
    {"Ceil", NULL, ATEN_ceil},
    {"Clip", clip},
    {"Cos", NULL, ATEN_cos},
    {"Cosh", NULL, ATEN_cosh},
    {"Div", divide},
    {"Equal", compare, ATEN_eq},
    {"Erf", NULL, ATEN_erf},
    {"Exp", NULL, ATEN_exp},
    {"Floor", NULL, ATEN_floor},
    {"Greater", compare, ATEN_gt},
    {"GreaterOrEqual", compare, ATEN_ge},
    {"Identity", identity},
    {"IsInf", is_infinite},
    {"IsNaN", NULL, ATEN_isnan},
    {"Less", compare, ATEN_lt},
    {"LessOrEqual", compare, ATEN_le},
    {"Log", NULL, ATEN_log},
    {"Max", variadic, ATEN_maximum},
    {"Mean", variadic, ATEN_add},
    {"Min", variadic, ATEN_minimum},
    {"Mod", modulo},
    {"Mul", multiply},
    {"Neg", NULL, ATEN_neg},
    {"Not", NULL, ATEN_logical_not},
    {"Or", binary, ATEN_logical_or},
    {"Pow", power},
    {"Reciprocal", NULL, ATEN_reciprocal},
    {"Round", NULL, ATEN_round},
    {"Sign", sign},
    {"Sin", NULL, ATEN_sin},
    {"Sinh", NULL, ATEN_sinh},
    {"Sqrt", NULL, ATEN_sqrt},
    {"Sub", binary, ATEN_sub},
    {"Sum", variadic, ATEN_add},
    {"Tan", NULL, ATEN_tan},
    {"Tanh", NULL, ATEN_tanh},
    {"Where", NULL, ATEN_where},
    {"Xor", binary, ATEN_logical_xor},
    {0},
};
