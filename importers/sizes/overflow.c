/* An integer tensor wraps around, and an expression does not. So an expression that may outgrow its dtype describes an
 * element only under a proviso. Nodes still compute such a tensor, and a rule that takes it as a setting has a run
 * check the proviso. */
#include "importers/driver/translation.h"

/* What no axis, and no product of different axes, is taken to exceed. */
#define LONGEST_AXIS 0x1p31
#define MOST_ELEMENTS 0x1p44
/* Arithmetic that overflows at sizes this small is a hash or the like, and is left to the run. */
#define SHORT_AXIS 0x1p11

/* The greatest magnitude of `x`, if no symbol is above `longest`. */
static double reach(p2b_sym *x, double longest)
{
    if (!x->count)
        return fmin(fmax(fabs((double)x->min), fabs((double)x->max)), x->name ? longest : INFINITY);
    if (x->kind == P2B_SYM_FLOORDIV || x->kind == P2B_SYM_MOD)
        return reach(x->operands[x->kind == P2B_SYM_MOD], longest);
    double total = fabs(x->number.real), different = 1;
    for (size_t i = x->kind == P2B_SYM_WHERE; i < x->count; i++) {
        double part = reach(x->operands[i], longest);
        if (x->kind != P2B_SYM_PRODUCT)
            total = x->kind == P2B_SYM_SUM ? total + part : fmax(total, part);
        else if (part > longest || (i && x->operands[i] == x->operands[i - 1]))
            total *= part;
        else
            different *= part;
    }
    return total * fmin(different, MOST_ELEMENTS);
}

bool p2b_may_fit(const p2b_call *c, p2b_sym *x, p2b_sym **proviso)
{
    p2b_dtype dtype = c->node->result->dtype;
    int64_t lowest = p2b_lowest_integer(dtype), highest = p2b_highest_integer(dtype);
    if (p2b_is_static(x) || (dtype != P2B_INT32 && dtype != P2B_INT64))
        return x->min >= lowest && x->max <= highest;
    bool may_grow = p2b_is_op(c, "add sub mul sum prod arange") ||
                    (dtype == P2B_INT32 && p2b_is_op(c, "_to_copy full scalar_tensor"));
    highest = dtype == P2B_INT64 ? highest / 2 : highest; /* the largest int64 stands for no bound */
    if (!may_grow || (x->min >= -highest && x->max <= highest) ||
        (dtype == P2B_INT64 && reach(x, LONGEST_AXIS) <= (double)highest))
        return true;
    p2b_sym *fits =
        p2b_sym_and(p2b_sym_at_most(p2b_int(c->ctx, -highest), x), p2b_sym_at_most(x, p2b_int(c->ctx, highest)));
    *proviso = p2b_sym_and(*proviso, fits);
    return reach(x, 1) * SHORT_AXIS <= (double)highest;
}
