/* The algebra that keeps expressions in normal form: integers are polynomials over atoms. */
#include "bridge/ir/sym_intern.h"

#include <stdlib.h>

enum {
    LARGEST_EXPANDED_POWER = 8
};

/* coefficient * monomial; the monomial is NULL in the constant term */
typedef struct {
    int64_t coefficient;
    p2b_sym *monomial;
} term;

typedef P2B_VECTOR(term) terms;
typedef P2B_VECTOR(p2b_sym *) factors;

bool p2b_is_static(p2b_sym *sym)
{
    return sym->kind == P2B_SYM_CONSTANT;
}

bool p2b_is(p2b_sym *sym, double value)
{
    return p2b_is_static(sym) && sym->number.real == value;
}

static int64_t checked_sum(p2b_context *ctx, int64_t a, int64_t b)
{
    int64_t sum;
    if (__builtin_add_overflow(a, b, &sum))
        p2b_sym_fail_overflow(ctx);
    return sum;
}

static int64_t checked_product(p2b_context *ctx, int64_t a, int64_t b)
{
    int64_t product;
    if (__builtin_mul_overflow(a, b, &product))
        p2b_sym_fail_overflow(ctx);
    return product;
}

static p2b_sym *of_number(p2b_context *ctx, p2b_dtype dtype, double value)
{
    return dtype == P2B_DOUBLE ? p2b_real(ctx, value)
           : dtype == P2B_BOOL ? p2b_bool(ctx, value != 0)
                               : p2b_int(ctx, p2b_real_number(value).integer);
}

/* An operation on one or two operands that has no simpler form, unless they are constants. */
static p2b_sym *apply(p2b_sym_kind kind, p2b_dtype dtype, p2b_sym *a, p2b_sym *b)
{
    if (p2b_is_static(a) && (!b || p2b_is_static(b)))
        return of_number(a->ctx, dtype, p2b_sym_compute(kind, (double[3]){a->number.real, b ? b->number.real : 0}));
    return p2b_sym_intern(a->ctx, kind, dtype, kind == P2B_SYM_PRODUCT, (p2b_sym *[]){a, b}, b ? 2 : 1);
}

static p2b_sym *apply_symmetric(p2b_sym_kind kind, p2b_dtype dtype, p2b_sym *a, p2b_sym *b)
{
    return a->order <= b->order ? apply(kind, dtype, a, b) : apply(kind, dtype, b, a);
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
    return a->dtype == P2B_DOUBLE ? a : apply(P2B_SYM_TO_REAL, P2B_DOUBLE, as_number(a), NULL);
}

/* Returns whether the two are real now; otherwise they are integers. */
static bool promote(p2b_sym **a, p2b_sym **b)
{
    bool is_real = (*a)->dtype == P2B_DOUBLE || (*b)->dtype == P2B_DOUBLE;
    *a = is_real ? p2b_sym_to_real(*a) : as_number(*a);
    *b = is_real ? p2b_sym_to_real(*b) : as_number(*b);
    return is_real;
}

static int compare_factors(const void *a, const void *b)
{
    uint64_t first = (*(p2b_sym *const *)a)->order, second = (*(p2b_sym *const *)b)->order;
    return (first > second) - (first < second);
}

static int compare_terms(const void *a, const void *b)
{
    p2b_sym *first = ((const term *)a)->monomial, *second = ((const term *)b)->monomial;
    return first && second ? compare_factors(&first, &second) : !first - !second;
}

static void gather_factors(p2b_context *ctx, factors *all, p2b_sym *monomial)
{
    if (monomial && monomial->kind != P2B_SYM_PRODUCT)
        P2B_PUSH(ctx, *all, monomial);
    else if (monomial)
        for (size_t i = 0; i < monomial->count; i++)
            P2B_PUSH(ctx, *all, monomial->operands[i]);
}

static p2b_sym *monomial_of(p2b_context *ctx, p2b_sym **sorted, size_t count)
{
    return count > 1 ? p2b_sym_intern(ctx, P2B_SYM_PRODUCT, P2B_INT64, 1, sorted, count) : count ? sorted[0] : NULL;
}

static void gather_terms(terms *all, p2b_sym *sym)
{
    term own = {1, sym};
    if (sym->kind == P2B_SYM_CONSTANT || sym->kind == P2B_SYM_SUM)
        own = (term){sym->number.integer, NULL};
    else if (sym->kind == P2B_SYM_PRODUCT)
        own = (term){sym->number.integer, monomial_of(sym->ctx, sym->operands, sym->count)};
    if (own.coefficient)
        P2B_PUSH(sym->ctx, *all, own);
    for (size_t i = 0; sym->kind == P2B_SYM_SUM && i < sym->count; i++)
        gather_terms(all, sym->operands[i]);
}

static terms terms_of(p2b_sym *sym)
{
    terms all = {0};
    gather_terms(&all, sym);
    return all;
}

static p2b_sym *scaled(term one)
{
    p2b_sym *monomial = one.monomial;
    bool is_product = monomial->kind == P2B_SYM_PRODUCT;
    if (one.coefficient == 1)
        return monomial;
    return p2b_sym_intern(monomial->ctx, P2B_SYM_PRODUCT, P2B_INT64, one.coefficient,
                          is_product ? monomial->operands : &monomial, is_product ? monomial->count : 1);
}

static p2b_sym *sum_of(p2b_context *ctx, terms all)
{
    factors parts = {0};
    int64_t constant = 0;
    if (all.count)
        qsort(all.at, all.count, sizeof *all.at, compare_terms);
    for (size_t i = 0; i < all.count; i++) {
        term one = all.at[i];
        while (i + 1 < all.count && all.at[i + 1].monomial == one.monomial)
            one.coefficient = checked_sum(ctx, one.coefficient, all.at[++i].coefficient);
        if (!one.monomial)
            constant = one.coefficient;
        else if (one.coefficient)
            P2B_PUSH(ctx, parts, scaled(one));
    }
    if (!parts.count)
        return p2b_int(ctx, constant);
    if (parts.count == 1 && !constant)
        return parts.at[0];
    return p2b_sym_intern(ctx, P2B_SYM_SUM, P2B_INT64, constant, parts.at, parts.count);
}

p2b_sym *p2b_sym_add(p2b_sym *a, p2b_sym *b)
{
    bool is_real = promote(&a, &b), is_static = p2b_is_static(a) && p2b_is_static(b);
    if (is_real)
        return is_static ? p2b_real(a->ctx, a->number.real + b->number.real) : apply(P2B_SYM_SUM, P2B_DOUBLE, a, b);
    if (is_static)
        return p2b_int(a->ctx, checked_sum(a->ctx, a->number.integer, b->number.integer));
    if (p2b_is(a, 0) || p2b_is(b, 0))
        return p2b_is(a, 0) ? b : a;
    terms all = terms_of(a);
    gather_terms(&all, b);
    return sum_of(a->ctx, all);
}

static term multiply_terms(p2b_context *ctx, term a, term b)
{
    factors all = {0};
    gather_factors(ctx, &all, a.monomial);
    gather_factors(ctx, &all, b.monomial);
    if (all.count)
        qsort(all.at, all.count, sizeof(p2b_sym *), compare_factors);
    return (term){checked_product(ctx, a.coefficient, b.coefficient), monomial_of(ctx, all.at, all.count)};
}

p2b_sym *p2b_sym_mul(p2b_sym *a, p2b_sym *b)
{
    p2b_context *ctx = a->ctx;
    bool is_real = promote(&a, &b), is_static = p2b_is_static(a) && p2b_is_static(b);
    if (p2b_is(a, 1) || p2b_is(b, 1))
        return p2b_is(a, 1) ? b : a;
    if (is_real)
        return is_static ? p2b_real(ctx, a->number.real * b->number.real) : apply(P2B_SYM_PRODUCT, P2B_DOUBLE, a, b);
    if (is_static)
        return p2b_int(ctx, checked_product(ctx, a->number.integer, b->number.integer));
    terms left = terms_of(a), right = terms_of(b), all = {0};
    p2b_sym_limit_terms(ctx, left.count * (size_t)b->weight + right.count * (size_t)a->weight);
    for (size_t i = 0; i < left.count; i++)
        for (size_t j = 0; j < right.count; j++)
            P2B_PUSH(ctx, all, multiply_terms(ctx, left.at[i], right.at[j]));
    return sum_of(ctx, all);
}

p2b_sym *p2b_sym_plus(p2b_sym *a, int64_t b)
{
    return p2b_sym_add(a, p2b_int(a->ctx, b));
}

p2b_sym *p2b_sym_times(p2b_sym *a, int64_t b)
{
    return p2b_sym_mul(a, p2b_int(a->ctx, b));
}

p2b_sym *p2b_sym_over(p2b_sym *a, int64_t b)
{
    return p2b_sym_floordiv(a, p2b_int(a->ctx, b));
}

p2b_sym *p2b_sym_sub(p2b_sym *a, p2b_sym *b)
{
    return p2b_sym_add(a, p2b_sym_times(b, -1));
}

/* Returns false if the division would leave something over. */
static bool divide_term(p2b_context *ctx, term *dividend, term divisor)
{
    factors above = {0}, below = {0}, left = {0};
    if (divisor.coefficient <= 0 || dividend->coefficient % divisor.coefficient)
        return false;
    gather_factors(ctx, &above, dividend->monomial);
    gather_factors(ctx, &below, divisor.monomial);
    size_t cancelled = 0;
    for (size_t i = 0; i < above.count; i++)
        if (cancelled < below.count && above.at[i] == below.at[cancelled])
            cancelled++;
        else
            P2B_PUSH(ctx, left, above.at[i]);
    if (cancelled == below.count)
        *dividend = (term){dividend->coefficient / divisor.coefficient, monomial_of(ctx, left.at, left.count)};
    return cancelled == below.count;
}

/* Splits `a` into b * (the result) + `*rest`, as far as its terms are multiples of `b`. */
static p2b_sym *take_multiples(p2b_sym *a, p2b_sym *b, p2b_sym **rest)
{
    p2b_context *ctx = a->ctx;
    terms all = terms_of(a), divisor = terms_of(b), whole = {0}, others = {0};
    if (a == b) {
        *rest = p2b_int(ctx, 0);
        return p2b_int(ctx, 1);
    }
    for (size_t i = 0; i < all.count; i++)
        if (divisor.count == 1 && divide_term(ctx, &all.at[i], divisor.at[0]))
            P2B_PUSH(ctx, whole, all.at[i]);
        else
            P2B_PUSH(ctx, others, all.at[i]);
    *rest = sum_of(ctx, others);
    return sum_of(ctx, whole);
}

static void check_division(p2b_sym *a, p2b_sym *b)
{
    if (p2b_is(b, 0))
        p2b_fail(a->ctx, P2B_INVALID, "a size is divided by zero");
    if (p2b_is(b, -1) && a->max == INT64_MIN)
        p2b_sym_fail_overflow(a->ctx);
}

p2b_sym *p2b_sym_floordiv(p2b_sym *a, p2b_sym *b)
{
    if (promote(&a, &b))
        return p2b_sym_to_real(p2b_sym_to_int(P2B_SYM_FLOOR, p2b_sym_divide(a, b)));
    check_division(a, b);
    if (p2b_is_static(a) && p2b_is_static(b))
        return p2b_int(a->ctx, p2b_floor_divide(a->number.integer, b->number.integer));
    if (b->max < 0)
        return p2b_sym_floordiv(p2b_sym_times(a, -1), p2b_sym_times(b, -1));
    p2b_sym *rest, *whole = take_multiples(a, b, &rest);
    if (p2b_is(rest, 0))
        return whole;
    if (rest->kind == P2B_SYM_FLOORDIV && rest->operands[1]->min > 0 && b->min > 0)
        return p2b_sym_add(whole, p2b_sym_floordiv(rest->operands[0], p2b_sym_mul(rest->operands[1], b)));
    if (p2b_is_static(rest) && p2b_is_static(b))
        return p2b_sym_add(whole, p2b_sym_floordiv(rest, b));
    return p2b_sym_add(whole, apply(P2B_SYM_FLOORDIV, P2B_INT64, rest, b));
}

p2b_sym *p2b_sym_ceildiv(p2b_sym *a, p2b_sym *b)
{
    if (b->min >= 0)
        return p2b_sym_floordiv(p2b_sym_plus(p2b_sym_add(a, b), -1), b);
    return p2b_sym_times(p2b_sym_floordiv(p2b_sym_times(a, -1), b), -1);
}

p2b_sym *p2b_sym_mod(p2b_sym *a, p2b_sym *b)
{
    if (promote(&a, &b) || (p2b_is_static(a) && p2b_is_static(b)))
        return p2b_sym_sub(a, p2b_sym_mul(b, p2b_sym_floordiv(a, b)));
    check_division(a, b);
    take_multiples(a, b, &a);
    if (p2b_is(a, 0) || (a->min >= 0 && a->max < b->min))
        return a;
    return p2b_is_static(a) && p2b_is_static(b) ? p2b_sym_mod(a, b) : apply(P2B_SYM_MOD, P2B_INT64, a, b);
}

p2b_sym *p2b_sym_divide(p2b_sym *a, p2b_sym *b)
{
    return apply(P2B_SYM_DIVIDE, P2B_DOUBLE, p2b_sym_to_real(a), p2b_sym_to_real(b));
}

p2b_sym *p2b_sym_pow(p2b_sym *a, p2b_sym *b)
{
    if (promote(&a, &b) || b->max < 0)
        return apply(P2B_SYM_POW, P2B_DOUBLE, p2b_sym_to_real(a), p2b_sym_to_real(b));
    if (!p2b_is_static(b) || b->number.integer > (p2b_is_static(a) ? 64 : LARGEST_EXPANDED_POWER))
        return apply(P2B_SYM_POW, P2B_INT64, a, b);
    p2b_sym *power = p2b_int(a->ctx, 1);
    for (int64_t i = 0; i < b->number.integer; i++)
        power = p2b_sym_mul(power, a);
    return power;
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
    if (promote(&a, &b))
        return apply(P2B_SYM_LESS, P2B_BOOL, a, b);
    if (a->max < b->min || a->min >= b->max)
        return p2b_bool(a->ctx, a->max < b->min);
    if (is_among(a, b, P2B_SYM_MIN) || is_among(b, a, P2B_SYM_MAX))
        return p2b_bool(a->ctx, false);
    p2b_sym *gap = is_huge(a) || is_huge(b) ? NULL : p2b_sym_sub(b, a);
    if (gap && (gap->min > 0 || gap->max <= 0))
        return p2b_bool(a->ctx, gap->min > 0);
    return apply(P2B_SYM_LESS, P2B_BOOL, a, b);
}

p2b_sym *p2b_sym_at_most(p2b_sym *a, p2b_sym *b)
{
    if (promote(&a, &b)) /* NaN is neither less nor more */
        return p2b_sym_or(p2b_sym_less(a, b), p2b_sym_equal(a, b));
    return p2b_sym_not(p2b_sym_less(b, a));
}

p2b_sym *p2b_sym_equal(p2b_sym *a, p2b_sym *b)
{
    if (!promote(&a, &b) && (a == b || p2b_is(p2b_sym_less(a, b), true) || p2b_is(p2b_sym_less(b, a), true)))
        return p2b_bool(a->ctx, a == b);
    return apply_symmetric(P2B_SYM_EQUAL, P2B_BOOL, a, b);
}

static p2b_sym *extreme(p2b_sym_kind kind, p2b_sym *a, p2b_sym *b)
{
    bool is_real = promote(&a, &b);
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
    return a->kind == P2B_SYM_NOT ? a->operands[0] : apply(P2B_SYM_NOT, P2B_BOOL, a, NULL);
}

p2b_sym *p2b_sym_where(p2b_sym *condition, p2b_sym *a, p2b_sym *b)
{
    condition = as_truth(condition);
    if (a->dtype != b->dtype)
        promote(&a, &b);
    if (p2b_is_static(condition) || a == b)
        return p2b_is(condition, true) ? a : b;
    return p2b_sym_intern(a->ctx, P2B_SYM_WHERE, a->dtype, 0, (p2b_sym *[]){condition, a, b}, 3);
}

p2b_sym *p2b_sym_to_int(p2b_sym_kind rounding, p2b_sym *a)
{
    if (a->dtype != P2B_DOUBLE)
        return as_number(a);
    return a->kind == P2B_SYM_TO_REAL ? a->operands[0] : apply(rounding, P2B_INT64, a, NULL);
}

p2b_sym *p2b_sym_substitute(p2b_sym *sym, const p2b_map *replacements)
{
    static p2b_sym *(*const BINARY[P2B_SYM_ROUND + 1])(p2b_sym *, p2b_sym *) = {
        [P2B_SYM_SUM] = p2b_sym_add,   [P2B_SYM_PRODUCT] = p2b_sym_mul,   [P2B_SYM_FLOORDIV] = p2b_sym_floordiv,
        [P2B_SYM_MOD] = p2b_sym_mod,   [P2B_SYM_DIVIDE] = p2b_sym_divide, [P2B_SYM_POW] = p2b_sym_pow,
        [P2B_SYM_MIN] = p2b_sym_min,   [P2B_SYM_MAX] = p2b_sym_max,       [P2B_SYM_EQUAL] = p2b_sym_equal,
        [P2B_SYM_LESS] = p2b_sym_less, [P2B_SYM_AND] = p2b_sym_and,       [P2B_SYM_OR] = p2b_sym_or,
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

p2b_sym *p2b_sym_linear(p2b_sym *sym, int64_t *scale, int64_t *shift)
{
    bool is_shifted = sym->kind == P2B_SYM_SUM && sym->count == 1;
    *shift = is_shifted ? sym->number.integer : 0;
    sym = is_shifted ? sym->operands[0] : sym;
    bool is_scaled = sym->kind == P2B_SYM_PRODUCT && sym->count == 1;
    *scale = is_scaled ? sym->number.integer : 1;
    sym = is_scaled ? sym->operands[0] : sym;
    return sym->kind == P2B_SYM_SYMBOL ? sym : NULL;
}
