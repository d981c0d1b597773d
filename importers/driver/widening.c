/* Operators that work in a wider dtype than their inputs have. */
#include "importers/driver/translation.h"

/* These take several steps in PyTorch, and a half float between two of them would overflow or lose its digits where the
 * result does not. They work in float32, and round once. */
static const char IN_STEPS[] = "GlobalLpPool LRN LpNormalization LpPool Mean ReduceLogSum ReduceLogSumExp ReduceProd "
                               "ReduceSumSquare Sum";

/* PyTorch can store, view and cast uint16, uint32 and uint64, and little else, so operators work on them in int64.
 * A uint64 keeps its bits there, which is right for whatever wraps around. For an operator that orders its elements,
 * the highest bit is flipped as well. */
static const char WRAPPING[] =
    "Add BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CenterCropPad Compress CumProd CumSum DepthToSpace Div "
    "Einsum Equal Gather GatherElements GatherND Gemm MatMul Mod Mul NonZero OneHot PRelu Pad ReduceL1 ReduceMean "
    "ReduceProd ReduceSum ReduceSumSquare Resize ReverseSequence Slice Sub TensorScatter Tile Trilu Upsample Where";
static const char ORDERING[] =
    "ArgMax ArgMin Clip Greater GreaterOrEqual Less LessOrEqual Max Min ReduceMax ReduceMin TopK Unique";
static const char SCATTERING[] = "Scatter ScatterElements ScatterND";
static const char OTHER_RESULT[] = "ArgMax ArgMin Equal Greater GreaterOrEqual Less LessOrEqual NonZero";

static bool is_widened(const p2b_call *c, const p2b_value *x)
{
    if (!p2b_is_kind(x, P2B_TENSOR))
        return false;
    if (p2b_is_half(x->dtype))
        return p2b_is_op(c, IN_STEPS) || (p2b_is_op(c, "Einsum") && p2b_input_count(c->node) > 2);
    bool lacks_kernels = x->dtype == P2B_UINT16 || x->dtype == P2B_UINT32 || x->dtype == P2B_UINT64;
    return lacks_kernels && (p2b_is_op(c, WRAPPING) || p2b_is_op(c, ORDERING) || p2b_is_op(c, SCATTERING));
}

static p2b_value *flipped(const p2b_call *c, p2b_value *x)
{
    return ATEN(c, bitwise_xor, x, INT64_MIN);
}

static bool needs_order(const p2b_call *c, const p2b_value *x)
{
    const p2b_value *reduction = p2b_is_op(c, SCATTERING) ? p2b_attribute(c->node, "reduction") : NULL;
    return x->dtype == P2B_UINT64 &&
           (p2b_is_op(c, ORDERING) || (p2b_is_kind(reduction, P2B_TEXT) && p2b_has_word("max min", reduction->text)));
}

p2b_value *p2b_wide_input(const p2b_call *c, p2b_value *x)
{
    if (!is_widened(c, x))
        return x;
    p2b_value *wide = p2b_cast(c, x, p2b_is_half(x->dtype) ? P2B_FLOAT : P2B_INT64);
    return needs_order(c, x) ? flipped(c, wide) : wide;
}

p2b_value *p2b_narrow_result(const p2b_call *c, p2b_value *result)
{
    const p2b_value *model = p2b_given_input(c, p2b_is_op(c, "OneHot Where") ? 2 : 0);
    if (!is_widened(c, model) || p2b_is_op(c, OTHER_RESULT))
        return result;
    p2b_values all = p2b_values_join(c, p2b_items(&result), (p2b_values){0});
    all.at[0] = p2b_cast(c, needs_order(c, model) ? flipped(c, all.at[0]) : all.at[0], model->dtype);
    return p2b_list(c->ctx, all.at, all.count);
}

bool p2b_was_uint64(const p2b_call *c)
{
    return p2b_given_input(c, 0) && p2b_given_input(c, 0)->dtype == P2B_UINT64;
}

static p2b_value *halved(const p2b_call *c, p2b_value *x)
{
    return ATEN(c, bitwise_and, ATEN(c, bitwise_right_shift, x, 1), INT64_MAX);
}

/* Half of `a` is not negative, and twice its quotient falls short by at most one. */
p2b_value *p2b_unsigned_quotient(const p2b_call *c, p2b_value *a, p2b_value *b)
{
    p2b_value *estimate = ATEN(c, where, ATEN(c, lt, b, 0), 0, ATEN(c, mul, ATEN(c, floor_divide, halved(c, a), b), 2));
    p2b_value *rest = ATEN(c, sub, a, ATEN(c, mul, estimate, b));
    return ATEN(c, add, estimate, p2b_cast(c, ATEN(c, ge, flipped(c, rest), flipped(c, b)), P2B_INT64));
}

p2b_value *p2b_unsigned_right_shift(const p2b_call *c, p2b_value *x, p2b_value *bits)
{
    return ATEN(c, where, ATEN(c, eq, bits, 0), x, ATEN(c, bitwise_right_shift, halved(c, x), ATEN(c, sub, bits, 1)));
}
