/* Size expressions as Python. A size is read from the first tensor that has it, and otherwise computed. */
#include "bridge/formats/python/writer.h"

typedef struct {
    const p2b_block *block;
    const p2b_value *tensor;
    int axis;
    p2b_sym *multiple; /* in place of a tensor: a size that is linear in this symbol */
    const char *variable;
} source;

static source *source_of(const p2b_python *py, p2b_sym *number)
{
    source *found = p2b_map_get_for(py->draft->size_sources, number);
    return found && !found->block->is_closed ? found : NULL;
}

static void add_source(const p2b_python *py, p2b_sym *number, source added)
{
    added.block = py->draft->block;
    p2b_map_put_for(py->draft->size_sources, number, p2b_duplicate(py->ctx, &added, 1, sizeof added));
}

static bool *axes_needed(const p2b_python *py, const p2b_draft *draft, const p2b_value *tensor)
{
    if (draft == py->draft && !p2b_map_get_for(draft->needed, tensor))
        p2b_map_put_for(draft->needed, tensor, P2B_NEW(py->ctx, bool, (size_t)tensor->sizes.count));
    return draft ? p2b_map_get_for(draft->needed, tensor) : NULL;
}

bool p2b_note_python_sizes(const p2b_python *py, const p2b_value *tensor)
{
    P2B_EACH (p2b_sym *, size, tensor->sizes) {
        int64_t scale, shift;
        p2b_sym *symbol = p2b_sym_linear(size, &scale, &shift);
        const source *older = source_of(py, size);
        if (!p2b_is_static(size) && (!older || older->multiple))
            add_source(py, size, (source){.tensor = tensor, .axis = (int)size_index});
        if (symbol && !source_of(py, symbol))
            add_source(py, symbol, (source){.multiple = size});
    }
    return axes_needed(py, py->rehearsal, tensor);
}

void p2b_read_python_sizes(const p2b_python *py, const p2b_value *tensor, const char *variable)
{
    const bool *is_needed = axes_needed(py, py->rehearsal, tensor);
    for (int axis = 0; is_needed && axis < tensor->sizes.count; axis++) {
        p2b_sym *size = tensor->sizes.at[axis];
        if (!is_needed[axis])
            continue;
        const char *label = p2b_map_get_for(py->module->size_names, size);
        label = label && size->name ? p2b_python_name(py->ctx, label) : "";
        const char *name = p2b_new_variable(py, *label > '9' ? label : "size");
        p2b_statement(py, p2b_format(py->ctx, "%s = %s.shape[%d]", name, variable, axis));
        source_of(py, size)->variable = name;
    }
}

void p2b_name_number(const p2b_python *py, p2b_sym *number, const char *variable)
{
    if (!p2b_is_static(number))
        add_source(py, number, (source){.variable = variable});
}

static const char *operand(const p2b_python *py, p2b_sym *number, p2b_precedence least)
{
    return p2b_within(py->ctx, p2b_size_code(py, number), least);
}

static p2b_code from_source(const p2b_python *py, p2b_sym *number)
{
    const source *found = source_of(py, number);
    int64_t scale, shift;
    p2b_map_put_for(py->draft->needed, number, number);
    if (found->tensor)
        axes_needed(py, py->draft, found->tensor)[found->axis] = true;
    if (!found->multiple)
        return (p2b_code){found->variable ? found->variable : "size", PY_ATOM};
    p2b_sym_linear(found->multiple, &scale, &shift);
    const char *text = operand(py, found->multiple, PY_ATOM);
    text = shift ? p2b_format(py->ctx, "(%s - %lld)", text, (long long)shift) : text;
    return scale == 1 ? (p2b_code){text, PY_ATOM}
                      : (p2b_code){p2b_format(py->ctx, "%s // %lld", text, (long long)scale), PY_PRODUCT};
}

static p2b_code polynomial(const p2b_python *py, p2b_sym *sym)
{
    bool is_sum = sym->kind == P2B_SYM_SUM;
    long long number = sym->number.integer;
    p2b_buffer text = {0};
    if (!is_sum && number != 1)
        p2b_append(py->ctx, &text, number == -1 ? "-" : "%lld * ", number);
    for (size_t i = 0; i < sym->count; i++) {
        const char *term = operand(py, sym->operands[i], is_sum ? PY_PRODUCT : PY_SIGN);
        bool subtracts = i && is_sum && *term == '-' && sym->operands[i]->kind == P2B_SYM_PRODUCT;
        p2b_append(py->ctx, &text, "%s%s", !i ? "" : subtracts ? " - " : is_sum ? " + " : " * ", term + subtracts);
    }
    if (is_sum && number) {
        const char *digits = p2b_format(py->ctx, "%lld", number);
        p2b_append(py->ctx, &text, " %c %s", number < 0 ? '-' : '+', digits + (number < 0));
    }
    return (p2b_code){text.at, is_sum ? PY_SUM : PY_PRODUCT};
}

static p2b_code infix(const p2b_python *py, p2b_sym *sym, const char *sign, p2b_precedence precedence)
{
    const char *left = operand(py, sym->operands[0], precedence + 1);
    return (p2b_code){p2b_format(py->ctx, "%s %s %s", left, sign, operand(py, sym->operands[1], precedence + 1)),
                      precedence};
}

static p2b_code comparison(const p2b_python *py, p2b_sym *sym, bool is_negated)
{
    static const char *const SIGNS[2][2][2] = {{{"==", "=="}, {"!=", "!="}}, {{"<", ">"}, {">=", "<="}}};
    bool swaps = p2b_is_static(sym->operands[0]);
    const char *left = operand(py, sym->operands[swaps], PY_BIT_OR),
               *right = operand(py, sym->operands[!swaps], PY_BIT_OR);
    return (p2b_code){p2b_format(py->ctx, "%s %s %s", left, SIGNS[sym->kind == P2B_SYM_LESS][is_negated][swaps], right),
                      PY_COMPARISON};
}

static p2b_code negation(const p2b_python *py, p2b_sym *inner)
{
    if (inner->kind == P2B_SYM_EQUAL || (inner->kind == P2B_SYM_LESS && inner->operands[0]->dtype == P2B_INT64))
        return comparison(py, inner, true);
    return (p2b_code){p2b_format(py->ctx, "not %s", operand(py, inner, PY_ATOM)), PY_NOT};
}

static p2b_code function_of(const p2b_python *py, p2b_sym *sym, const char *function)
{
    p2b_strings operands = {0};
    for (size_t i = 0; i < sym->count; i++)
        P2B_PUSH(py->ctx, operands, operand(py, sym->operands[i], PY_CHOICE));
    py->draft->uses_math |= p2b_after(function, "math.") != NULL;
    return (p2b_code){p2b_format(py->ctx, "%s(%s)", function, p2b_comma_list(py->ctx, operands)), PY_ATOM};
}

p2b_code p2b_size_code(const p2b_python *py, p2b_sym *number)
{
    static const p2b_code SPELLINGS[P2B_SYM_ROUND + 1] = {
        [P2B_SYM_FLOORDIV] = {"//", PY_PRODUCT},
        [P2B_SYM_MOD] = {"%", PY_PRODUCT},
        [P2B_SYM_DIVIDE] = {"/", PY_PRODUCT},
        [P2B_SYM_POW] = {"**", PY_POWER},
        [P2B_SYM_BITWISE_AND] = {"&", PY_BIT_AND},
        [P2B_SYM_AND] = {"and", PY_AND},
        [P2B_SYM_OR] = {"or", PY_OR},
        [P2B_SYM_MIN] = {"min", PY_ATOM},
        [P2B_SYM_MAX] = {"max", PY_ATOM},
        [P2B_SYM_TO_REAL] = {"float", PY_ATOM},
        [P2B_SYM_TRUNC] = {"int", PY_ATOM},
        [P2B_SYM_FLOOR] = {"math.floor", PY_ATOM},
        [P2B_SYM_CEIL] = {"math.ceil", PY_ATOM},
        [P2B_SYM_ROUND] = {"round", PY_ATOM},
    };
    p2b_code spelling = SPELLINGS[number->kind];
    if (p2b_is_static(number))
        return p2b_python_number(py, number->dtype, number->number, false);
    if (source_of(py, number))
        return from_source(py, number);
    if (spelling.text)
        return spelling.precedence == PY_ATOM ? function_of(py, number, spelling.text)
                                              : infix(py, number, spelling.text, spelling.precedence);
    if (number->kind == P2B_SYM_SUM || number->kind == P2B_SYM_PRODUCT)
        return polynomial(py, number);
    if (number->kind == P2B_SYM_EQUAL || number->kind == P2B_SYM_LESS)
        return comparison(py, number, false);
    if (number->kind == P2B_SYM_NOT)
        return negation(py, number->operands[0]);
    if (number->kind != P2B_SYM_WHERE)
        p2b_fail(py->ctx, P2B_UNSUPPORTED, "the source needs a size that no input or earlier result tells");
    const char *then = operand(py, number->operands[1], PY_OR), *test = operand(py, number->operands[0], PY_OR);
    return (p2b_code){p2b_format(py->ctx, "%s if %s else %s", then, test, operand(py, number->operands[2], PY_OR)),
                      PY_CHOICE};
}
