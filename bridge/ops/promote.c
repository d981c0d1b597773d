#include "bridge/ops/promote.h"

/* Among operands of one category, a tensor with axes decides before one without, and that before a Python number. */
enum {
    NUMBER,
    WITHOUT_AXES,
    WITH_AXES,
    STANDINGS
};

static p2b_dtype wider(p2b_dtype a, p2b_dtype b)
{
    const p2b_dtype_facts *first = &p2b_dtypes[a], *second = &p2b_dtypes[b];
    if (first->category != second->category)
        return first->category > second->category ? a : b;
    if (a == b || first->size != second->size)
        return first->size > second->size ? a : b;
    if (p2b_is_real(a))
        return P2B_FLOAT;
    return first->size == 1 ? P2B_INT16 : first->size == 2 ? P2B_INT32 : P2B_INT64;
}

static void note_operand(void *data, p2b_value *operand)
{
    p2b_dtype *by_standing = data;
    int standing = operand->kind == P2B_SCALAR ? NUMBER : p2b_rank(operand) ? WITH_AXES : WITHOUT_AXES;
    p2b_dtype dtype = standing == NUMBER && operand->dtype == P2B_DOUBLE ? P2B_FLOAT : operand->dtype;
    by_standing[standing] = wider(by_standing[standing], dtype);
}

bool p2b_is_promoted(const p2b_call *c, size_t index)
{
    return p2b_schema_of(c->ctx, c->node->op)->at[index].is_tensor && !(c->node->op->id == ATEN_where && index == 0);
}

p2b_dtype p2b_operand_dtype(const p2b_call *c, p2b_promotion promotion)
{
    p2b_dtype by_standing[STANDINGS] = {0}, common = P2B_NO_DTYPE;
    for (size_t i = 0; i < c->node->argument_count; i++)
        if (p2b_is_promoted(c, i))
            p2b_visit(c->node->arguments[i], note_operand, by_standing);
    for (int standing = WITH_AXES; standing >= NUMBER; standing--)
        if (p2b_dtypes[by_standing[standing]].category > p2b_dtypes[common].category)
            common = by_standing[standing];
    p2b_require(c, common, "the node has no tensor argument");
    if (promotion == P2B_LOGICAL)
        return P2B_BOOL;
    return promotion == P2B_TO_REAL && p2b_dtypes[common].category < P2B_REAL ? P2B_FLOAT : common;
}
