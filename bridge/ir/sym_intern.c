/* Interning of expressions, and what is known of each: bounds, and the value for the example inputs. */
#include "bridge/ir/sym_intern.h"

#include <math.h>
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/text.h"

typedef struct {
    int64_t min, max;
} bounds;

static const bounds UNBOUNDED = {INT64_MIN, INT64_MAX};

void p2b_sym_fail_overflow(p2b_context *ctx)
{
    p2b_fail(ctx, P2B_INVALID, "arithmetic on sizes overflows 64 bits");
}

void p2b_sym_limit_terms(p2b_context *ctx, size_t terms)
{
    if (terms > P2B_MAX_EXPRESSION_TERMS)
        p2b_fail(ctx, P2B_INVALID, "a size expression is past the limit of %d terms", P2B_MAX_EXPRESSION_TERMS);
}

int64_t p2b_floor_divide(int64_t a, int64_t b)
{
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static int64_t lesser(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t greater(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int64_t add_bounds(int64_t a, int64_t b, int64_t no_bound)
{
    int64_t sum;
    return a == no_bound || b == no_bound || __builtin_add_overflow(a, b, &sum) ? no_bound : sum;
}

static int64_t multiply_bounds(int64_t a, int64_t b)
{
    int64_t product;
    bool is_endless = a == INT64_MAX || a == INT64_MIN || b == INT64_MAX || b == INT64_MIN;
    if (a && b && (is_endless || __builtin_mul_overflow(a, b, &product)))
        return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
    return a * b;
}

static bounds product_bounds(bounds a, p2b_sym *b)
{
    int64_t corners[] = {multiply_bounds(a.min, b->min), multiply_bounds(a.min, b->max), multiply_bounds(a.max, b->min),
                         multiply_bounds(a.max, b->max)};
    return (bounds){lesser(lesser(corners[0], corners[1]), lesser(corners[2], corners[3])),
                    greater(greater(corners[0], corners[1]), greater(corners[2], corners[3]))};
}

static bounds quotient_bounds(p2b_sym *a, p2b_sym *b)
{
    if (b->min < 0 || b->max < 1)
        return UNBOUNDED;
    int64_t smallest = greater(b->min, 1);
    return (bounds){a->min == INT64_MIN ? INT64_MIN : p2b_floor_divide(a->min, a->min < 0 ? smallest : b->max),
                    a->max == INT64_MAX ? INT64_MAX : p2b_floor_divide(a->max, a->max < 0 ? b->max : smallest)};
}

static bounds bounds_of(p2b_sym *sym)
{
    p2b_sym **x = sym->operands;
    bounds found = {sym->number.integer, sym->number.integer};
    if (sym->dtype != P2B_INT64)
        return sym->dtype == P2B_BOOL ? (bounds){0, 1} : UNBOUNDED;
    switch (sym->kind) {
    case P2B_SYM_SUM:
        for (size_t i = 0; i < sym->count; i++)
            found = (bounds){add_bounds(found.min, x[i]->min, INT64_MIN), add_bounds(found.max, x[i]->max, INT64_MAX)};
        return found;
    case P2B_SYM_PRODUCT:
        for (size_t i = 0; i < sym->count; i++)
            found = product_bounds(found, x[i]);
        return found;
    case P2B_SYM_FLOORDIV:
        return quotient_bounds(x[0], x[1]);
    case P2B_SYM_MOD:
        return x[1]->min < 0 ? UNBOUNDED : (bounds){0, x[1]->max == INT64_MAX ? INT64_MAX : greater(x[1]->max - 1, 0)};
    case P2B_SYM_BITWISE_AND:
        if (x[0]->min < 0 && x[1]->min < 0)
            return UNBOUNDED;
        return (bounds){0, lesser(x[0]->min < 0 ? INT64_MAX : x[0]->max, x[1]->min < 0 ? INT64_MAX : x[1]->max)};
    case P2B_SYM_MIN:
        return (bounds){lesser(x[0]->min, x[1]->min), lesser(x[0]->max, x[1]->max)};
    case P2B_SYM_MAX:
        return (bounds){greater(x[0]->min, x[1]->min), greater(x[0]->max, x[1]->max)};
    case P2B_SYM_WHERE:
        return (bounds){lesser(x[1]->min, x[2]->min), greater(x[1]->max, x[2]->max)};
    default:
        return UNBOUNDED;
    }
}

static void **slot_for(p2b_context *ctx, const void *key, size_t size)
{
    if (!ctx->expressions)
        ctx->expressions = p2b_map_new(ctx);
    return p2b_map_slot(ctx->expressions, key, size);
}

static p2b_sym *constant(p2b_context *ctx, p2b_dtype dtype, p2b_number number)
{
    int64_t key[] = {P2B_SYM_CONSTANT, dtype, number.integer};
    if (dtype == P2B_DOUBLE)
        memcpy(&key[2], &number.real, sizeof number.real);
    void **slot = slot_for(ctx, key, sizeof key);
    if (!*slot) {
        bounds range =
            dtype == P2B_DOUBLE || dtype == P2B_UINT64 ? UNBOUNDED : (bounds){number.integer, number.integer};
        struct p2b_expression made = {ctx, P2B_SYM_CONSTANT, dtype, number, .min = range.min, .max = range.max};
        made.order = p2b_hash(0, key, sizeof key);
        *slot = p2b_duplicate(ctx, &made, 1, sizeof made);
    }
    return *slot;
}

p2b_sym *p2b_int(p2b_context *ctx, int64_t value)
{
    return constant(ctx, P2B_INT64, p2b_integer_number(value));
}

p2b_sym *p2b_large_integer(p2b_context *ctx, uint64_t value)
{
    return constant(ctx, P2B_UINT64, (p2b_number){(int64_t)value, (double)value});
}

p2b_sym *p2b_real(p2b_context *ctx, double value)
{
    return constant(ctx, P2B_DOUBLE, p2b_real_number(value));
}

p2b_sym *p2b_bool(p2b_context *ctx, bool value)
{
    return constant(ctx, P2B_BOOL, p2b_integer_number(value));
}

p2b_sym *p2b_symbol(p2b_context *ctx, const char *name, p2b_dtype dtype, int64_t min, int64_t max)
{
    void **slot = slot_for(ctx, name, strlen(name)); /* other keys hold zero bytes */
    if (!*slot) {
        struct p2b_expression made = {ctx, P2B_SYM_SYMBOL, dtype, .min = min, .max = max, .weight = 1};
        made.name = p2b_format(ctx, "%s", name);
        made.role = *name == 's'               ? P2B_INPUT_SIZE
                    : *name == 'u'             ? P2B_DATA_SIZE
                    : *name == '?'             ? P2B_FRESH
                    : *name == *P2B_DIM_PREFIX ? P2B_DIM_PARAM
                                               : P2B_OTHER_SYMBOL;
        ctx->ranged_symbols += p2b_needs_range(&made);
        made.order = p2b_hash(0, name, strlen(name));
        *slot = p2b_duplicate(ctx, &made, 1, sizeof made);
    }
    return *slot;
}

bool p2b_has_symbol(p2b_context *ctx, const char *name)
{
    return *slot_for(ctx, name, strlen(name));
}

p2b_sym *p2b_fresh_symbol(p2b_context *ctx, p2b_dtype dtype, int64_t min, int64_t max)
{
    return p2b_symbol(ctx, p2b_format(ctx, "?%zu", ctx->fresh_symbols++), dtype, min, max);
}

static p2b_sym *create(p2b_context *ctx, struct p2b_expression made)
{
    for (size_t i = 0; i < made.count; i++) {
        made.order = p2b_hash(made.order, &made.operands[i]->order, sizeof made.order);
        made.depth = (int)greater(made.depth, made.operands[i]->depth + 1);
        made.weight += made.operands[i]->weight + 1;
        p2b_sym_limit_terms(ctx, (size_t)made.weight);
    }
    if (made.depth > P2B_MAX_EXPRESSION_DEPTH)
        p2b_fail(ctx, P2B_INVALID, "a size expression is nested past the limit of %d levels", P2B_MAX_EXPRESSION_DEPTH);
    bounds range = bounds_of(&made);
    if (range.min == range.max && range.min != INT64_MIN && range.min != INT64_MAX)
        return p2b_int(ctx, range.min);
    made.min = range.min;
    made.max = range.max;
    made.operands = p2b_duplicate(ctx, made.operands, made.count, sizeof(p2b_sym *));
    return p2b_duplicate(ctx, &made, 1, sizeof made);
}

p2b_sym *p2b_sym_intern(p2b_context *ctx, p2b_sym_kind kind, p2b_dtype dtype, int64_t number, p2b_sym *const *operands,
                        size_t count)
{
    enum {
        HEADER = 3,
        USUAL_COUNT = 8
    };
    int64_t usual[HEADER + USUAL_COUNT], *key = count <= USUAL_COUNT ? usual : P2B_NEW(ctx, int64_t, HEADER + count);
    key[0] = kind;
    key[1] = dtype;
    key[2] = number;
    for (size_t i = 0; i < count; i++)
        key[HEADER + i] = (intptr_t)operands[i];
    void **slot = slot_for(ctx, key, (HEADER + count) * sizeof *key);
    if (!*slot)
        *slot = (void *)create(ctx, (struct p2b_expression){ctx, kind, dtype, p2b_integer_number(number), count,
                                                            (p2b_sym **)operands,
                                                            .order = p2b_hash(0, key, HEADER * sizeof *key)});
    return *slot;
}

double p2b_sym_compute(p2b_sym_kind kind, const double *operands)
{
    double a = operands[0], b = operands[1];
    switch (kind) {
    case P2B_SYM_FLOORDIV:
        return floor(a / b);
    case P2B_SYM_MOD:
        return a - b * floor(a / b);
    case P2B_SYM_DIVIDE:
        return a / b;
    case P2B_SYM_POW:
        return pow(a, b);
    case P2B_SYM_BITWISE_AND:
        return (double)(p2b_real_number(a).integer & p2b_real_number(b).integer);
    case P2B_SYM_MIN:
        return b < a ? b : a;
    case P2B_SYM_MAX:
        return b > a ? b : a;
    case P2B_SYM_EQUAL:
        return a == b;
    case P2B_SYM_LESS:
        return a < b;
    case P2B_SYM_AND:
        return a != 0 && b != 0;
    case P2B_SYM_OR:
        return a != 0 || b != 0;
    case P2B_SYM_NOT:
        return a == 0;
    case P2B_SYM_WHERE:
        return a != 0 ? b : operands[2];
    case P2B_SYM_TRUNC:
        return trunc(a);
    case P2B_SYM_FLOOR:
        return floor(a);
    case P2B_SYM_CEIL:
        return ceil(a);
    case P2B_SYM_ROUND:
        return nearbyint(a);
    default:
        return a;
    }
}

void p2b_sym_widen(p2b_sym *symbol)
{
    struct p2b_expression *changed = (struct p2b_expression *)symbol;
    changed->min = 0;
    changed->is_widened = true;
}

void p2b_note_example(p2b_sym *sym, int64_t value)
{
    int64_t scale, shift;
    struct p2b_expression *symbol = (struct p2b_expression *)p2b_sym_linear(sym, &scale, &shift);
    if (symbol && !symbol->has_example) {
        symbol->number = p2b_real_number(((double)value - (double)shift) / (double)scale);
        symbol->has_example = true;
    }
}

void p2b_set_example(p2b_sym *symbol, int64_t value)
{
    ((struct p2b_expression *)symbol)->has_example = false;
    p2b_note_example(symbol, value);
}

typedef struct {
    p2b_sym *const *symbols;
    size_t count;
    double value;
    bool is_guess, is_undefined;
} example;

static double evaluate(p2b_sym *sym, example *e)
{
    enum {
        TYPICAL_SIZE = 7
    };
    for (size_t i = 0; i < e->count; i++)
        if (e->symbols[i] == sym)
            return fmax(e->value, (double)sym->min);
    if (sym->kind == P2B_SYM_SYMBOL && !sym->has_example) {
        e->is_guess = true;
        return (double)lesser(greater(sym->min, TYPICAL_SIZE), sym->max);
    }
    double total = sym->number.real, operands[3] = {0};
    for (size_t i = 0; i < sym->count; i++) {
        double operand = evaluate(sym->operands[i], e);
        if (sym->kind == P2B_SYM_SUM)
            total += operand;
        else if (sym->kind == P2B_SYM_PRODUCT)
            total *= operand;
        else
            operands[i] = operand;
    }
    total = sym->kind <= P2B_SYM_PRODUCT ? total : p2b_sym_compute(sym->kind, operands);
    e->is_undefined |= !isfinite(total);
    return total;
}

double p2b_example(p2b_sym *sym, bool *is_guess)
{
    example e = {0};
    double value = evaluate(sym, &e);
    if (e.is_guess)
        *is_guess = true;
    return value;
}

double p2b_example_with(p2b_sym *sym, p2b_sym *const *symbols, size_t count, double value)
{
    example e = {symbols, count, value};
    double result = evaluate(sym, &e);
    return e.is_undefined ? NAN : result;
}

bool p2b_may_agree(p2b_sym *a, p2b_sym *b)
{
    bool is_guess = false;
    return a == b || p2b_example(a, &is_guess) == p2b_example(b, &is_guess) || is_guess;
}
