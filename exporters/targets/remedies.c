#include "exporters/targets/remedies.h"

p2b_value *p2b_compare_with_itself(p2b_call *c)
{
    return ONNX(c, Not, ONNX(c, Equal, c->node->arguments[0], c->node->arguments[0]));
}

p2b_value *p2b_wrapped_into(const p2b_call *c, p2b_value *x, p2b_dtype narrow)
{
    int64_t lowest = p2b_lowest_integer(narrow);
    x = ONNX(c, Mod, lowest ? ONNX(c, Sub, x, lowest) : x, p2b_highest_integer(narrow) - lowest + 1);
    return lowest ? ONNX(c, Add, x, lowest) : x;
}

p2b_value *p2b_wrap_before_narrowing(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0];
    if (P2B_ON_NARROW >> c->node->result->dtype & 1 && P2B_ON_INTEGERS >> x->dtype & 1)
        c->node->arguments[0] =
            p2b_wrapped_into(c, x->dtype == P2B_INT64 ? x : p2b_plain_cast(c, x, P2B_INT32), c->node->result->dtype);
    return NULL;
}

/* Positions that the graph itself finds. */
static bool is_in_range(const p2b_value *index)
{
    for (int step = 0;
         step < 3 && index->producer && p2b_has_word("Abs Expand Reshape Squeeze Unsqueeze", index->producer->op->name);
         step++)
        index = p2b_current(index->producer->arguments[0]);
    return p2b_is_folded(index) || (index->producer && p2b_has_word("ArgMax ArgMin TopK", index->producer->op->name));
}

/* An index that export has put out of range is the highest integer, which a runtime that narrows it takes for -1. So
 * it is checked as it was. */
p2b_value *p2b_index_check(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0], *index = c->node->arguments[1];
    p2b_sym *size = p2b_size(c, x, (int)p2b_integer_attribute(c->node, "axis", 0)), *least = p2b_sym_times(size, -1);
    if (p2b_is_check(c->node) || p2b_trusts_inputs(c) || is_in_range(index) || !p2b_is_computable(c, size))
        return NULL;
    if (c->node->demand &&
        p2b_is_number(p2b_operand_of(index, ONNX_Where, 1), (double)p2b_highest_integer(index->dtype)) &&
        p2b_operand_of(index->producer->arguments[0], ONNX_Less, 0) == index->producer->arguments[2]) {
        c->node->arguments[1] = index = index->producer->arguments[2];
        least = p2b_int(c->ctx, 0);
    }
    return p2b_demand_none(c, ATEN(c, logical_or, ATEN(c, lt, index, least), ATEN(c, ge, index, size)),
                           "each index is in range");
}

p2b_value *p2b_demand_indices(p2b_call *c)
{
    p2b_index_check(c);
    return NULL;
}

p2b_value *p2b_clip_by_extremes(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0], *low = p2b_input(c->node, 1), *high = p2b_input(c->node, 2);
    if (p2b_is_real(x->dtype))
        return NULL;
    x = low ? ONNX(c, Max, x, low) : x;
    return high ? ONNX(c, Min, x, high) : x;
}

/* OpenVINO would drop a Slice. */
p2b_value *p2b_cut_to_indices(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0], *index = c->node->arguments[1];
    for (int axis = 0; axis < p2b_rank(x); axis++)
        if (axis != p2b_integer_attribute(c->node, "axis", 0) && x->sizes.at[axis] != index->sizes.at[axis])
            x = p2b_take_along(c, x, axis, p2b_iota(c, index->sizes.at[axis]));
    c->node->arguments[0] = x;
    return NULL;
}
