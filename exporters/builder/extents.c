#include "exporters/builder/extents.h"

static bool is_positive_number(p2b_sym *number)
{
    return p2b_is_static(number) && number->min > 0;
}

/* The bound moves to the size that this one was made from, so the layers of a network share one check. */
p2b_value *p2b_demand_extent(const p2b_call *c, p2b_sym *size, p2b_sym *least, const char *what)
{
    if (p2b_is(p2b_sym_at_most(least, size), true))
        return NULL;
    if (size->kind == P2B_SYM_SUM && size->count == 1)
        return p2b_demand_extent(c, size->operands[0], p2b_sym_sub(least, p2b_int(c->ctx, size->number.integer)), what);
    if (size->kind == P2B_SYM_PRODUCT && size->count == 1 && size->number.integer > 0)
        return p2b_demand_extent(c, size->operands[0], p2b_sym_ceildiv(least, p2b_int(c->ctx, size->number.integer)),
                                 what);
    if (size->kind == P2B_SYM_FLOORDIV && is_positive_number(size->operands[1]))
        return p2b_demand_extent(c, size->operands[0], p2b_sym_mul(least, size->operands[1]), what);
    return p2b_demand_sizes(c, p2b_sym_at_most(least, size), what);
}

void p2b_demand_filled_from(const p2b_call *c, const p2b_value *x, int first)
{
    for (int axis = first; axis < p2b_rank(x); axis++)
        p2b_demand_extent(c, x->sizes.at[axis], p2b_int(c->ctx, 1), "the axis is not empty");
}

bool p2b_depends_on_data(p2b_sym *size)
{
    bool depends = size->kind == P2B_SYM_SYMBOL && size->role != P2B_INPUT_SIZE;
    for (size_t i = 0; !depends && i < size->count; i++)
        depends = p2b_depends_on_data(size->operands[i]);
    return depends;
}

bool p2b_may_select_nothing(const p2b_value *x, int first)
{
    for (int axis = first; axis < p2b_rank(x); axis++)
        if (p2b_is(x->sizes.at[axis], 0) || (x->sizes.at[axis]->min <= 0 && p2b_depends_on_data(x->sizes.at[axis])))
            return true;
    return false;
}

p2b_value *p2b_never_empty(const p2b_call *c, p2b_value *x, int axis)
{
    p2b_sym *size = x->sizes.at[axis], *filled = p2b_sym_max(size, p2b_int(c->ctx, 1));
    if (filled == size)
        return x;
    p2b_sizes pairs = p2b_repeated(c, 2 * (p2b_rank(x) - axis), 0);
    pairs.at[pairs.count - 1] = p2b_sym_sub(filled, size);
    return p2b_shaped(ATEN(c, constant_pad_nd, x, pairs), p2b_sizes_with(c->ctx, x->sizes, axis, filled));
}

p2b_value *p2b_cut_back(const p2b_call *c, p2b_value *y, int axis, p2b_sym *size)
{
    if (y->sizes.at[axis] == size)
        return y;
    return p2b_shaped(ONNX(c, Slice, y, LIST(c, 0), LIST(c, size), LIST(c, axis)),
                      p2b_sizes_with(c->ctx, y->sizes, axis, size));
}
