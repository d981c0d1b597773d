/* ONNX models spell GELU and SiLU as products, which PyTorch runs several times as fast in one step. */
#include "importers/rules/onnx/fuse_activations.h"

/* The `x` of `op(x, number)` or, unless it divides, of `op(number, x)`. */
static p2b_value *with_number(const p2b_value *result, p2b_op_id op, double number)
{
    for (size_t side = op == ATEN_div; side < 2; side++) {
        p2b_value *given = p2b_operand_of(result, op, side), *wrapped = p2b_operand_of(given, ATEN_scalar_tensor, 0);
        given = wrapped ? wrapped : given;
        if (p2b_is_kind(given, P2B_SCALAR) && p2b_is_static(given->scalar) &&
            given->scalar->number.real == (result->dtype == P2B_FLOAT ? (float)number : number))
            return p2b_operand_of(result, op, 1 - side);
    }
    return NULL;
}

/* The `x` of `erf(x / sqrt(2)) + 1`. */
static p2b_value *stepped(const p2b_value *step)
{
    p2b_value *error = with_number(step, ATEN_add, 1), *weight = p2b_operand_of(step, ATEN_add, 2);
    bool is_plain = p2b_is_kind(weight, P2B_SCALAR) && p2b_is(weight->scalar, 1);
    return is_plain ? with_number(p2b_operand_of(error, ATEN_erf, 0), ATEN_div, M_SQRT2) : NULL;
}

static p2b_value *as_activation(p2b_call *c, p2b_value *x, p2b_value *gate)
{
    p2b_value *unhalved = with_number(x, ATEN_mul, 0.5);
    if (p2b_operand_of(gate, ATEN_sigmoid, 0) == x)
        return ATEN(c, silu, x);
    return unhalved && unhalved == stepped(gate) ? ATEN(c, gelu, unhalved) : NULL;
}

p2b_value *p2b_gated(p2b_call *c, p2b_value *a, p2b_value *b)
{
    if (!p2b_is_real(a->dtype) || a->dtype != b->dtype)
        return NULL;
    p2b_value *activation = as_activation(c, a, b);
    return activation ? activation : as_activation(c, b, a);
}
