/* Views that show the same memory as other numbers: the parts of complex ones, their conjugates, another dtype. */
#include "bridge/passes/views.h"

#include "bridge/base/text.h"

#define TYPED(c, op, type, ...) p2b_bare_node(c, p2b_type_of((c)->ctx, type), op, P2B_VALUES(c, __VA_ARGS__))->result

static bool is_complex(const p2b_value *x)
{
    return p2b_dtypes[x->dtype].category == P2B_COMPLEX;
}

bool p2b_reinterprets(const p2b_op *op)
{
    return p2b_has_word("conj _neg_view mH view_as_real view_as_complex view_dtype real imag", op->name);
}

void p2b_check_resolution(const p2b_call *c, const p2b_value *source)
{
    if (c->node->op->id != ATEN_resolve_conj)
        return;
    /* It copies if PyTorch has put off a conjugation or negation, which archives do not record. */
    while (source->producer && source->producer->op->view && source->producer->op->id != ATEN__neg_view &&
           !is_complex(source) && p2b_is_kind(source->producer->arguments[0], P2B_TENSOR))
        source = source->producer->arguments[0];
    if (is_complex(source) || (source->producer && source->producer->op->id == ATEN__neg_view))
        p2b_refuse(c, "it is unclear whether a written tensor shares memory with its result");
}

p2b_value *p2b_undo_reinterpretation(const p2b_call *c, p2b_value *source, p2b_value *update)
{
    p2b_op_id op = c->node->op->id;
    p2b_check_resolution(c, source);
    switch (op) {
    case ATEN_resolve_conj:
        return update;
    case ATEN_conj:
    case ATEN__neg_view:
    case ATEN_mH:
        return TYPED(c, op, source, update);
    case ATEN_view_as_real:
        return TYPED(c, ATEN_view_as_complex, source, update);
    case ATEN_view_as_complex:
        return TYPED(c, ATEN_view_as_real, source, update);
    case ATEN_view_dtype:
        return TYPED(c, op, source, update, source->dtype);
    case ATEN_real:
        return is_complex(source) ? TYPED(c, ATEN_from_parts, source, update, TYPED(c, ATEN_imag, update, source))
                                  : update;
    case ATEN_imag:
        return TYPED(c, ATEN_from_parts, source, TYPED(c, ATEN_real, update, source), update);
    default:
        return NULL;
    }
}
