#include "importers/rules/onnx/repairs.h"

#include "bridge/ops/pool_repair.h"

bool p2b_repairs_max_pool(const p2b_call *c)
{
    const p2b_node *pool = c->node->arguments[0]->producer;
    const p2b_value *repair = c->node->arguments[1];
    return pool && p2b_same_text(pool->op->name, "MaxPool") &&
           (p2b_is_op(c, "Add") ? p2b_is_trace(c->ctx, repair) : p2b_is_pool_factor(repair));
}

p2b_value *p2b_uncentred(const p2b_call *c, p2b_value *x, int first)
{
    p2b_value *whole = p2b_operand_of(x, ATEN_sub, 0), *mean = p2b_operand_of(x, ATEN_sub, 1);
    if (!whole || !p2b_is_kind(mean, P2B_TENSOR) || p2b_operand_of(mean, ATEN_mean, 0) != whole)
        return x;
    p2b_call taking = {c->ctx, c->builder, mean->producer};
    bool is_whole_mean = p2b_arg_axes(&taking, "dim", p2b_rank(x)) == p2b_axis_range(first, p2b_rank(x));
    return is_whole_mean && p2b_flag(&taking, "keepdim") && whole->dtype == x->dtype ? whole : x;
}
