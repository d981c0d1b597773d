/* Some operators take several steps in PyTorch, and a half float between two of them would overflow or lose its digits
 * where the result does not. They work in float32, and round once. */
#include "importers/driver/translation.h"

static const char IN_STEPS[] = "GlobalLpPool LRN LpNormalization LpPool Mean ReduceLogSum ReduceLogSumExp ReduceProd "
                               "ReduceSumSquare Sum";

static bool is_widened(const p2b_call *c, const p2b_value *x)
{
    return p2b_is_kind(x, P2B_TENSOR) && p2b_is_half(x->dtype) &&
           (p2b_is_op(c, IN_STEPS) || (p2b_is_op(c, "Einsum") && p2b_input_count(c->node) > 2));
}

p2b_value *p2b_wide_input(const p2b_call *c, p2b_value *x)
{
    return is_widened(c, x) ? p2b_widened(c, x) : x;
}

p2b_value *p2b_half_result(const p2b_call *c, p2b_value *result)
{
    const p2b_value *first = p2b_given_input(c, 0);
    return is_widened(c, first) ? p2b_cast(c, result, first->dtype) : result;
}
