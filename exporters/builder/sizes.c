/* Computes size expressions at run time, from the tensors whose sizes or elements their symbols are. */
#include "bridge/ir/sym_text.h"
#include "exporters/builder/complex.h"
#include "exporters/builder/exporter.h"

/* At most one of `tensor` and `solution` is set; with neither, the expression follows from its operands. */
typedef struct {
    p2b_value *tensor;
    int axis;
    p2b_sym *solution;
} source;

/* Plain symbols go first, so that a size such as s0 + s1 is computed from them. */
void p2b_note_sizes_of(const p2b_call *c, p2b_values values, bool are_derived)
{
    P2B_EACH (p2b_value *, x, values)
        for (int axis = 0; p2b_is_kind(x, P2B_TENSOR) && axis < p2b_rank(x); axis++)
            if (are_derived == (x->sizes.at[axis]->count > 0))
                p2b_note_source(c, x->sizes.at[axis], p2b_resolve(x), axis);
}

/* A pass seldom needs a size, so it notes the values of its graphs only then. */
static void catch_up(const p2b_call *c, p2b_scope *scope)
{
    if (!scope)
        return;
    catch_up(c, scope->outer);
    p2b_exporter_of(c)->scope = scope;
    for (const p2b_graph *graph = scope->graph; graph && scope->noted <= graph->nodes.count; scope->noted++) {
        p2b_values values = scope->noted ? p2b_items(&graph->nodes.at[scope->noted - 1]->result) : graph->inputs;
        p2b_note_sizes_of(c, values, false);
        p2b_note_sizes_of(c, values, true);
    }
}

static const source *find_source(const p2b_call *c, p2b_sym *sym)
{
    p2b_exporter *exporter = p2b_exporter_of(c);
    const source *found = NULL;
    if (c->builder->pass && !exporter->is_noting) {
        exporter->is_noting = true;
        catch_up(c, exporter->scope);
        exporter->is_noting = false;
    }
    for (const p2b_scope *scope = exporter->scope; scope && !found; scope = scope->outer)
        found = p2b_map_get_for(scope->sources, sym);
    return found;
}

static void add_source(const p2b_call *c, p2b_sym *sym, source added)
{
    p2b_map_put_for(p2b_exporter_of(c)->scope->sources, sym, p2b_duplicate(c->ctx, &added, 1, sizeof added));
}

bool p2b_is_computable(const p2b_call *c, p2b_sym *sym)
{
    if (p2b_is_static(sym) || find_source(c, sym))
        return true;
    for (size_t i = 0; i < sym->count; i++)
        if (!p2b_is_computable(c, sym->operands[i]))
            return false;
    if (sym->count)
        add_source(c, sym, (source){0});
    return sym->count;
}

bool p2b_are_computable(const p2b_call *c, p2b_sizes sizes)
{
    P2B_EACH (p2b_sym *, size, sizes)
        if (!p2b_is_computable(c, size))
            return false;
    return true;
}

/* Finds the symbol of a size such as 2*s0 + s1 + 1, if all else in it is known. `known` is that size. */
static void solve(const p2b_call *c, p2b_sym *size, p2b_sym *known)
{
    /* A bool that item() gave is recorded as Eq(u0, 1). */
    for (size_t i = 0; size->kind == P2B_SYM_EQUAL && i < 2; i++)
        if (size->operands[i]->name && p2b_is(size->operands[1 - i], 1))
            add_source(c, size->operands[i], (source){.solution = p2b_sym_to_int(P2B_SYM_TRUNC, known)});
    for (size_t i = 0; size->dtype == P2B_INT64 && i < (size->kind == P2B_SYM_SUM ? size->count : 1); i++) {
        int64_t scale, shift;
        p2b_sym *term = size->kind == P2B_SYM_SUM ? size->operands[i] : size,
                *symbol = p2b_sym_linear(term, &scale, &shift);
        if (symbol && !p2b_is_computable(c, symbol) && p2b_is_computable(c, p2b_sym_sub(size, term)))
            add_source(c, symbol,
                       (source){.solution = p2b_sym_over(p2b_sym_sub(known, p2b_sym_sub(size, term)), scale)});
    }
}

void p2b_note_source(const p2b_call *c, p2b_sym *size, p2b_value *tensor, int axis)
{
    if (p2b_is_computable(c, size))
        return;
    tensor = p2b_as_pairs(c, tensor);
    if (size->count) {
        p2b_sym *known = p2b_fresh_symbol(c->ctx, size->dtype, size->min, size->max);
        add_source(c, known, (source){tensor, axis});
        solve(c, size, known);
    }
    add_source(c, size, (source){tensor, axis});
}

void p2b_note_result_size(const p2b_call *c, p2b_sym *size, p2b_value *result, int axis)
{
    if (size->name && !p2b_is_computable(c, size) && p2b_is_computable(c, result->sizes.at[axis]))
        add_source(c, size, (source){.solution = result->sizes.at[axis]});
    p2b_note_source(c, size, result, axis);
}

p2b_sym *p2b_size_from(const p2b_call *c, p2b_value *tensor)
{
    p2b_sym *size = p2b_fresh_symbol(c->ctx, P2B_INT64, 0, INT64_MAX);
    p2b_note_source(c, size, tensor, -1);
    return size;
}

p2b_sym *p2b_unbounded(const p2b_call *c, p2b_sym *size)
{
    p2b_sym *symbol = p2b_fresh_symbol(c->ctx, size->dtype, INT64_MIN, INT64_MAX);
    add_source(c, symbol, (source){.solution = size});
    return symbol;
}

static p2b_value *vector_of(const p2b_call *c, p2b_sizes numbers);

static p2b_value *operand(const p2b_call *c, p2b_sym *sym, size_t index)
{
    return vector_of(c, (p2b_sizes){&sym->operands[index], 1});
}

static p2b_value *compute_polynomial(const p2b_call *c, p2b_sym *sym)
{
    p2b_op_id op = sym->kind == P2B_SYM_SUM ? ONNX_Add : ONNX_Mul;
    p2b_value *total = operand(c, sym, 0);
    for (size_t i = 1; i < sym->count; i++)
        total = p2b_emit(c, op, P2B_VALUES(c, total, operand(c, sym, i)), NULL);
    return sym->number.integer == (op == ONNX_Mul) ? total
                                                   : p2b_emit(c, op, P2B_VALUES(c, total, sym->number.integer), NULL);
}

static p2b_value *compute(const p2b_call *c, p2b_sym *sym)
{
    static const p2b_op_id TWINS[] = {
        [P2B_SYM_FLOORDIV] = ONNX_Div, [P2B_SYM_MOD] = ONNX_Mod,
        [P2B_SYM_DIVIDE] = ONNX_Div,   [P2B_SYM_POW] = ONNX_Pow,
        [P2B_SYM_MIN] = ONNX_Min,      [P2B_SYM_MAX] = ONNX_Max,
        [P2B_SYM_EQUAL] = ONNX_Equal,  [P2B_SYM_LESS] = ONNX_Less,
        [P2B_SYM_AND] = ONNX_And,      [P2B_SYM_OR] = ONNX_Or,
        [P2B_SYM_NOT] = ONNX_Not,      [P2B_SYM_WHERE] = ONNX_Where,
        [P2B_SYM_FLOOR] = ONNX_Floor,  [P2B_SYM_CEIL] = ONNX_Ceil,
        [P2B_SYM_ROUND] = ONNX_Round,  [P2B_SYM_BITWISE_AND] = ONNX_BitwiseAnd,
    };
    if (sym->kind == P2B_SYM_SUM || sym->kind == P2B_SYM_PRODUCT)
        return compute_polynomial(c, sym);
    p2b_value *x[3] = {0};
    for (size_t i = 0; i < sym->count; i++)
        x[i] = operand(c, sym, i);
    /* ONNX divides towards zero, and Python downwards. */
    if (sym->kind == P2B_SYM_FLOORDIV && (sym->operands[0]->min < 0 || sym->operands[1]->min < 0))
        x[0] = ONNX(c, Sub, x[0], ONNX(c, Mod, x[0], x[1]));
    return TWINS[sym->kind] ? p2b_emit(c, TWINS[sym->kind], x, sym->count, NULL) : x[0];
}

static p2b_value *read_or_compute(const p2b_call *c, p2b_sym *sym)
{
    const source *found = find_source(c, sym);
    if (found && found->solution)
        return vector_of(c, (p2b_sizes){(p2b_sym *[]){found->solution}, 1});
    if (found && found->tensor && found->axis < 0)
        return ONNX(c, Reshape, found->tensor, LIST(c, 1));
    if (found && found->tensor)
        return ONNX(c, Shape, found->tensor, KEY(c, start, found->axis), KEY(c, end, found->axis + 1));
    if (sym->count)
        return compute(c, sym);
    if (!c->ctx->refusals.count)
        p2b_refuse(c, "it needs the size %s, which no input or earlier result tells", p2b_sym_print(sym, NULL));
    return p2b_typed(c->ctx, sym->dtype, (p2b_sizes){0}); /* a refused node may have been its source */
}

static p2b_value *join_vectors(const p2b_call *c, p2b_sizes numbers)
{
    p2b_values parts = {0};
    for (int start = 0, end = 1; start < numbers.count; start = end++) {
        while (end < numbers.count && p2b_is_static(numbers.at[start]) && p2b_is_static(numbers.at[end]))
            end++;
        P2B_PUSH(c->ctx, parts, vector_of(c, (p2b_sizes){numbers.at + start, end - start}));
    }
    P2B_PUSH(c->ctx, parts, KEY(c, axis, 0));
    return p2b_emit(c, ONNX_Concat, parts.at, parts.count, NULL);
}

/* The expressions, which have one dtype, as a tensor of rank 1. */
static p2b_value *vector_of(const p2b_call *c, p2b_sizes numbers)
{
    p2b_scope *own = p2b_exporter_of(c)->scope;
    p2b_dtype dtype = numbers.count ? numbers.at[0]->dtype : P2B_INT64;
    if (!numbers.count || p2b_sizes_static(numbers, NULL))
        return p2b_literal(c, dtype, 1, numbers);
    size_t key_size = (size_t)numbers.count * sizeof(p2b_sym *);
    p2b_value *vector = NULL;
    for (const p2b_scope *scope = own; scope && !vector; scope = scope->outer)
        vector = p2b_map_find(scope->tensors, numbers.at, key_size);
    if (!vector) {
        vector =
            numbers.count > 1 ? join_vectors(c, numbers) : p2b_plain_cast(c, read_or_compute(c, numbers.at[0]), dtype);
        *p2b_map_slot(own->tensors, numbers.at, key_size) = vector;
    }
    return p2b_resolve(vector);
}

p2b_value *p2b_size_tensor(const p2b_call *c, p2b_sizes sizes)
{
    return p2b_shaped(vector_of(c, sizes), p2b_sizes_of(c->ctx, 1, &(int64_t){sizes.count}));
}

p2b_value *p2b_number_tensor(const p2b_call *c, p2b_sym *number, p2b_dtype dtype)
{
    p2b_sizes alone = {&number, 1};
    if (p2b_is_static(number))
        return p2b_literal(c, dtype, 0, alone);
    const source *found = find_source(c, number);
    if (found && found->tensor && found->axis < 0 && found->tensor->sizes.at && !p2b_rank(found->tensor))
        return p2b_plain_cast(c, found->tensor, dtype);
    return p2b_plain_cast(c, p2b_shaped(ONNX(c, Squeeze, vector_of(c, alone), LIST(c, 0)), p2b_sizes_new(c->ctx, 0)),
                          dtype);
}
