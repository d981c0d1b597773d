/* Comparisons, choices and bits. */
#include "exporters/builder/rule.h"

static p2b_value *unequal(p2b_call *c)
{
    return ATEN(c, logical_not, ATEN(c, eq, p2b_self(c), p2b_arg(c, "other")));
}

static p2b_value *classify(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    p2b_op_id op = c->node->op->id;
    if (!p2b_is_real(x->dtype))
        return ATEN(c, full_like, x, op == ATEN_isfinite, P2B_BOOL);
    if (op == ATEN_isnan)
        return ONNX(c, IsNaN, x);
    if (op == ATEN_isfinite)
        return ATEN(c, lt, ATEN(c, abs, x), INFINITY);
    return ATEN(c, eq, op == ATEN_isinf ? ATEN(c, abs, x) : x, op == ATEN_isneginf ? -INFINITY : INFINITY);
}

static p2b_value *is_close(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *y = p2b_arg(c, "other"), *is_same = ATEN(c, eq, x, y);
    if (p2b_flag(c, "equal_nan"))
        is_same = ATEN(c, logical_or, is_same, ATEN(c, logical_and, ATEN(c, isnan, x), ATEN(c, isnan, y)));
    y = p2b_is_real(y->dtype) ? y : p2b_cast(c, y, P2B_FLOAT);
    p2b_value *error = ATEN(c, abs, ATEN(c, sub, p2b_cast(c, x, y->dtype), y));
    p2b_value *allowed = ATEN(c, add, ATEN(c, abs, ATEN(c, mul, y, p2b_arg(c, "rtol"))), p2b_arg(c, "atol"));
    return ATEN(c, logical_or, is_same, ATEN(c, logical_and, ATEN(c, isfinite, error), ATEN(c, le, error, allowed)));
}

/* The reciprocal shows the sign of a zero. */
static p2b_value *sign_bit(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *is_negative = ATEN(c, lt, x, 0);
    return p2b_is_real(x->dtype) ? ATEN(c, logical_or, is_negative, ATEN(c, lt, ATEN(c, reciprocal, x), 0))
                                 : is_negative;
}

static p2b_value *nan_to_number(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *y = x;
    double largest = p2b_dtypes[x->dtype].largest;
    if (!p2b_is_real(x->dtype)) {
        p2b_ignore(c, "nan posinf neginf");
        return x;
    }
    y = ATEN(c, where, ATEN(c, isnan, x), p2b_real_or(c, "nan", 0), y);
    y = ATEN(c, where, ATEN(c, isposinf, x), p2b_real_or(c, "posinf", largest), y);
    return ATEN(c, where, ATEN(c, isneginf, x), p2b_real_or(c, "neginf", -largest), y);
}

static p2b_value *where(p2b_call *c)
{
    return ONNX(c, Where, p2b_cast(c, p2b_self(c), P2B_BOOL), p2b_arg(c, "self"), p2b_arg(c, "other"));
}

static p2b_value *masked_fill(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    return ATEN(c, where, p2b_arg(c, "mask"), p2b_cast(c, p2b_arg(c, "value"), x->dtype), x);
}

static p2b_value *bitwise(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *y = p2b_optional(c, "other");
    bool is_bool = x->dtype == P2B_BOOL;
    p2b_require(c, !p2b_is_real(x->dtype) && (y || c->node->op->id == ATEN_bitwise_not),
                "the operands must be integers");
    switch (c->node->op->id) {
    case ATEN_bitwise_and:
        return is_bool ? ONNX(c, And, x, y) : ONNX(c, BitwiseAnd, x, y);
    case ATEN_bitwise_or:
        return is_bool ? ONNX(c, Or, x, y) : ONNX(c, BitwiseOr, x, y);
    case ATEN_bitwise_xor:
        return is_bool ? ONNX(c, Xor, x, y) : ONNX(c, BitwiseXor, x, y);
    default:
        return is_bool ? ONNX(c, Not, x) : ONNX(c, BitwiseNot, x);
    }
}

/* ONNX shifts only unsigned integers. In PyTorch, a negative or too large count shifts every bit out. */
static p2b_value *shift(p2b_call *c)
{
    enum {
        MOST_BITS = 63
    };
    p2b_dtype dtype = p2b_self(c)->dtype;
    p2b_value *x = p2b_cast(c, p2b_self(c), P2B_INT64), *count = p2b_cast(c, p2b_arg(c, "other"), P2B_INT64);
    bool is_left = c->node->op->id == ATEN_bitwise_left_shift;
    int most = is_left ? MOST_BITS : MOST_BITS - 1;
    p2b_value *usable = ATEN(c, clamp, count, 0, most), *factor = ATEN(c, pow, 2, usable);
    p2b_value *shifted = is_left ? ATEN(c, mul, x, factor) : ATEN(c, floor_divide, x, factor);
    p2b_value *emptied = is_left ? P2B_VALUE(c, 0) : ATEN(c, where, ATEN(c, lt, x, 0), -1, 0);
    return p2b_cast(c, ATEN(c, where, ATEN(c, eq, usable, count), shifted, emptied), dtype);
}

const p2b_rule p2b_logic_rules[] = {
    {ATEN_ne, unequal},
    {ATEN_isnan, classify},
    {ATEN_isinf, classify},
    {ATEN_isposinf, classify},
    {ATEN_isneginf, classify},
    {ATEN_isfinite, classify},
    {ATEN_isclose, is_close},
    {ATEN_signbit, sign_bit},
    {ATEN_nan_to_num, nan_to_number},
    {ATEN_where, where},
    {ATEN_masked_fill, masked_fill},
    {ATEN_bitwise_and, bitwise},
    {ATEN_bitwise_or, bitwise},
    {ATEN_bitwise_xor, bitwise},
    {ATEN_bitwise_not, bitwise},
    {ATEN_bitwise_left_shift, shift},
    {ATEN_bitwise_right_shift, shift},
    {0},
};
