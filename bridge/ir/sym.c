/* Conversions, comparisons and logic on expressions, each decided at once where the bounds allow. */
#include "bridge/ir/sym_intern.h"

bool p2b_is_static(p2b_sym *sym)
{
    return sym->kind == P2B_SYM_CONSTANT;
}

bool p2b_is(p2b_sym *sym, double value)
{
    return p2b_is_static(sym) && sym->number.real == value;
}

static p2b_sym *of_number(p2b_context *ctx, p2b_dtype dtype, double value)
{
    return dtype == P2B_DOUBLE ? p2b_real(ctx, value)
           : dtype == P2B_BOOL ? p2b_bool(ctx, value != 0)
                               : p2b_int(ctx, p2b_real_number(value).integer);
}

p2b_sym *p2b_sym_apply(p2b_sym_kind kind, p2b_dtype dtype, p2b_sym *a, p2b_sym *b)
{
    if (p2b_is_static(a) && (!b || p2b_is_static(b)))
        return of_number(a->ctx, dtype, p2b_sym_compute(kind, (double[3]){a->number.real, b ? b->number.real : 0}));
    return p2b_sym_intern(a->ctx, kind, dtype, kind == P2B_SYM_PRODUCT, (p2b_sym *[]){a, b}, b ? 2 : 1);
}

static p2b_sym *apply_symmetric(p2b_sym_kind kind, p2b_dtype dtype, p2b_sym *a, p2b_sym *b)
{
    return a->order <= b->order ? p2b_sym_apply(kind, dtype, a, b) : p2b_sym_apply(kind, dtype, b, a);
}

static p2b_sym *as_number(p2b_sym *a)
{
    return a->dtype == P2B_BOOL ? p2b_sym_where(a, p2b_int(a->ctx, 1), p2b_int(a->ctx, 0)) : a;
}

static p2b_sym *as_truth(p2b_sym *a)
{
    return a->dtype == P2B_BOOL ? a : p2b_sym_not(p2b_sym_equal(a, p2b_int(a->ctx, 0)));
}

p2b_sym *p2b_sym_to_real(p2b_sym *a)
{
    return a->dtype == P2B_DOUBLE ? a : p2b_sym_apply(P2B_SYM_TO_REAL, P2B_DOUBLE, as_number(a), NULL);
}

bool p2b_sym_promote(p2b_sym **a, p2b_sym **b)
{
    bool is_real = (*a)->dtype == P2B_DOUBLE || (*b)->dtype == P2B_DOUBLE;
    *a = is_real ? p2b_sym_to_real(*a) : as_number(*a);
    *b = is_real ? p2b_sym_to_real(*b) : as_number(*b);
    return is_real;
}

/* Such a number stands for "no end", and taking anything from it could overflow. */
static bool is_huge(p2b_sym *a)
{
    return a->min > INT64_MAX / 2 || a->max < INT64_MIN / 2;
}

/* Whether `extreme` is the least or the greatest, as `kind` says, of `a` and others. */
static bool is_among(p2b_sym *a, p2b_sym *extreme, p2b_sym_kind kind)
{
    return a == extreme || (extreme->kind == kind &&
                            (is_among(a, extreme->operands[0], kind) || is_among(a, extreme->operands[1], kind)));
}

p2b_sym *p2b_sym_less(p2b_sym *a, p2b_sym *b)
{
    if (p2b_sym_promote(&a, &b))
        return p2b_sym_apply(P2B_SYM_LESS, P2B_BOOL, a, b);
    if (a->max < b->min || a->min >= b->max)
        return p2b_bool(a->ctx, a->max < b->min);
    if (is_among(a, b, P2B_SYM_MIN) || is_among(b, a, P2B_SYM_MAX))
        return p2b_bool(a->ctx, false);
    p2b_sym *gap = is_huge(a) || is_huge(b) ? NULL : p2b_sym_sub(b, a);
    if (gap && (gap->min > 0 || gap->max <= 0))
        return p2b_bool(a->ctx, gap->min > 0);
    return p2b_sym_apply(P2B_SYM_LESS, P2B_BOOL, a, b);
}

p2b_sym *p2b_sym_at_most(p2b_sym *a, p2b_sym *b)
{
    if (p2b_sym_promote(&a, &b)) /* NaN is neither less nor more */
        return p2b_sym_or(p2b_sym_less(a, b), p2b_sym_equal(a, b));
    return p2b_sym_not(p2b_sym_less(b, a));
}

/* Whether `choice` picks between two different constants, of which `a` is one. */
static bool is_either(p2b_sym *a, p2b_sym *choice)
{
    return choice->kind == P2B_SYM_WHERE && choice->dtype == P2B_INT64 && p2b_is_static(choice->operands[1]) &&
           p2b_is_static(choice->operands[2]) && (a == choice->operands[1] || a == choice->operands[2]);
}

p2b_sym *p2b_sym_equal(p2b_sym *a, p2b_sym *b)
{
    if (!p2b_sym_promote(&a, &b) && (a == b || p2b_is(p2b_sym_less(a, b), true) || p2b_is(p2b_sym_less(b, a), true)))
        return p2b_bool(a->ctx, a == b);
    if (is_either(b, a))
        return p2b_sym_equal(b, a);
    if (is_either(a, b))
        return a == b->operands[1] ? b->operands[0] : p2b_sym_not(b->operands[0]);
    return apply_symmetric(P2B_SYM_EQUAL, P2B_BOOL, a, b);
}

static p2b_sym *extreme(p2b_sym_kind kind, p2b_sym *a, p2b_sym *b)
{
    bool is_real = p2b_sym_promote(&a, &b);
    if (!is_real && p2b_is(p2b_sym_at_most(a, b), true))
        return kind == P2B_SYM_MIN ? a : b;
    if (!is_real && p2b_is(p2b_sym_at_most(b, a), true))
        return kind == P2B_SYM_MIN ? b : a;
    if (is_among(b, a, kind))
        return a;
    return apply_symmetric(kind, a->dtype, a, b);
}

p2b_sym *p2b_sym_min(p2b_sym *a, p2b_sym *b)
{
    return extreme(P2B_SYM_MIN, a, b);
}

p2b_sym *p2b_sym_max(p2b_sym *a, p2b_sym *b)
{
    return extreme(P2B_SYM_MAX, a, b);
}

/* A mask of adjacent bits needs only remainders, which every opset has and import can follow. */
static p2b_sym *masked(p2b_sym *a, int64_t mask)
{
    if (mask < 0) {
        p2b_sym *cleared = masked(a, ~mask);
        return cleared ? p2b_sym_sub(a, cleared) : NULL;
    }
    int64_t lowest = mask & -mask, end;
    if (__builtin_add_overflow(mask, lowest, &end) || (end & mask))
        return NULL;
    return !mask ? p2b_int(a->ctx, 0)
                 : p2b_sym_times(p2b_sym_mod(p2b_sym_over(a, lowest), p2b_int(a->ctx, end / lowest)), lowest);
}

p2b_sym *p2b_sym_bitwise_and(p2b_sym *a, p2b_sym *b)
{
    P2B_ENSURE(a->ctx, !p2b_sym_promote(&a, &b));
    if (p2b_is_static(a) && p2b_is_static(b))
        return p2b_int(a->ctx, a->number.integer & b->number.integer);
    p2b_sym *simpler = a == b             ? a
                       : p2b_is_static(a) ? masked(b, a->number.integer)
                       : p2b_is_static(b) ? masked(a, b->number.integer)
                                          : NULL;
    return simpler ? simpler : apply_symmetric(P2B_SYM_BITWISE_AND, P2B_INT64, a, b);
}

static p2b_sym *connect(p2b_sym_kind kind, p2b_sym *a, p2b_sym *b)
{
    bool neutral = kind == P2B_SYM_AND;
    a = as_truth(a);
    b = as_truth(b);
    if (a == b || p2b_is(b, neutral) || p2b_is(a, !neutral))
        return a;
    return p2b_is_static(a) || p2b_is_static(b) ? b : apply_symmetric(kind, P2B_BOOL, a, b);
}

p2b_sym *p2b_sym_and(p2b_sym *a, p2b_sym *b)
{
    return connect(P2B_SYM_AND, a, b);
}

p2b_sym *p2b_sym_or(p2b_sym *a, p2b_sym *b)
{
    return connect(P2B_SYM_OR, a, b);
}

p2b_sym *p2b_sym_not(p2b_sym *a)
{
    a = as_truth(a);
    return a->kind == P2B_SYM_NOT ? a->operands[0] : p2b_sym_apply(P2B_SYM_NOT, P2B_BOOL, a, NULL);
}

p2b_sym *p2b_sym_where(p2b_sym *condition, p2b_sym *a, p2b_sym *b)
{
    condition = as_truth(condition);
    if (a->dtype != b->dtype)
        p2b_sym_promote(&a, &b);
    if (p2b_is_static(condition) || a == b)
        return p2b_is(condition, true) ? a : b;
    return p2b_sym_intern(a->ctx, P2B_SYM_WHERE, a->dtype, 0, (p2b_sym *[]){condition, a, b}, 3);
}

p2b_sym *p2b_sym_to_int(p2b_sym_kind rounding, p2b_sym *a)
{
    if (a->dtype != P2B_DOUBLE)
        return as_number(a);
    return a->kind == P2B_SYM_TO_REAL ? a->operands[0] : p2b_sym_apply(rounding, P2B_INT64, a, NULL);
}

p2b_sym *p2b_sym_substitute(p2b_sym *sym, const p2b_map *replacements)
{
    static p2b_sym *(*const BINARY[P2B_SYM_ROUND + 1])(p2b_sym *, p2b_sym *) = {
        [P2B_SYM_SUM] = p2b_sym_add,
        [P2B_SYM_PRODUCT] = p2b_sym_mul,
        [P2B_SYM_FLOORDIV] = p2b_sym_floordiv,
        [P2B_SYM_MOD] = p2b_sym_mod,
        [P2B_SYM_DIVIDE] = p2b_sym_divide,
        [P2B_SYM_POW] = p2b_sym_pow,
        [P2B_SYM_MIN] = p2b_sym_min,
        [P2B_SYM_MAX] = p2b_sym_max,
        [P2B_SYM_EQUAL] = p2b_sym_equal,
        [P2B_SYM_LESS] = p2b_sym_less,
        [P2B_SYM_AND] = p2b_sym_and,
        [P2B_SYM_OR] = p2b_sym_or,
        [P2B_SYM_BITWISE_AND] = p2b_sym_bitwise_and,
    };
    p2b_sym *first = p2b_map_get_for(replacements, sym);
    if (first || !sym->count)
        return first ? first : sym;
    first = p2b_sym_substitute(sym->operands[0], replacements);
    if (sym->kind == P2B_SYM_WHERE)
        return p2b_sym_where(first, p2b_sym_substitute(sym->operands[1], replacements),
                             p2b_sym_substitute(sym->operands[2], replacements));
    if (!BINARY[sym->kind])
        return sym->kind == P2B_SYM_NOT       ? p2b_sym_not(first)
               : sym->kind == P2B_SYM_TO_REAL ? p2b_sym_to_real(first)
                                              : p2b_sym_to_int(sym->kind, first);
    for (size_t i = 1; i < sym->count; i++)
        first = BINARY[sym->kind](first, p2b_sym_substitute(sym->operands[i], replacements));
    return sym->kind <= P2B_SYM_PRODUCT ? BINARY[sym->kind](first, p2b_int(sym->ctx, sym->number.integer)) : first;
}

void p2b_sym_note_least(p2b_sym *sym, int64_t least)
{
    int64_t rest;
    if (sym->min >= least || sym->max <= least)
        return;
    ((struct p2b_expression *)sym)->min = least;
    /* Sums are taken apart when something is added to them, so the bound must also be on what they are made of. */
    if (sym->kind == P2B_SYM_SUM && sym->count == 1 && !__builtin_sub_overflow(least, sym->number.integer, &rest))
        p2b_sym_note_least(sym->operands[0], rest);
    if (sym->kind == P2B_SYM_PRODUCT && sym->count == 1 && sym->number.integer > 0)
        p2b_sym_note_least(sym->operands[0], p2b_floor_divide(least, sym->number.integer));
}
