/* Arithmetic in normal form: integers are polynomials over atoms. */
#include "bridge/ir/sym_intern.h"

#include <stdlib.h>

#include "bridge/base/limits.h"

enum {
    LARGEST_EXPANDED_POWER = 8,
    USUAL_FACTORS = 8,
    USUAL_TERMS = 16
};

/* coefficient * monomial; the monomial is NULL in the constant term */
typedef struct {
    int64_t coefficient;
    p2b_sym *monomial;
} term;

typedef P2B_VECTOR(term) terms;
typedef P2B_VECTOR(p2b_sym *) factors;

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

/* Each operation copies its operands, so a chain of them on a long polynomial costs the square of the input's size. */
static void count_steps(p2b_context *ctx, size_t steps)
{
    ctx->polynomial_steps += steps;
    if ((double)ctx->polynomial_steps > P2B_MAX_POLYNOMIAL_STEPS + p2b_outermost(ctx)->input_bytes)
        p2b_fail(ctx, P2B_INVALID, "arithmetic on long size expressions is past the limit of %d steps",
                 P2B_MAX_POLYNOMIAL_STEPS);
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
    if (count > USUAL_FACTORS)
        count_steps(ctx, count);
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
    if (all.count > USUAL_TERMS)
        count_steps(ctx, all.count);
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
    bool is_real = p2b_sym_promote(&a, &b), is_static = p2b_is_static(a) && p2b_is_static(b);
    if (is_real)
        return is_static ? p2b_real(a->ctx, a->number.real + b->number.real)
                         : p2b_sym_apply(P2B_SYM_SUM, P2B_DOUBLE, a, b);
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
    bool is_real = p2b_sym_promote(&a, &b), is_static = p2b_is_static(a) && p2b_is_static(b);
    if (p2b_is(a, 1) || p2b_is(b, 1))
        return p2b_is(a, 1) ? b : a;
    if (is_real)
        return is_static ? p2b_real(ctx, a->number.real * b->number.real)
                         : p2b_sym_apply(P2B_SYM_PRODUCT, P2B_DOUBLE, a, b);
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
    if (p2b_sym_promote(&a, &b))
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
    return p2b_sym_add(whole, p2b_sym_apply(P2B_SYM_FLOORDIV, P2B_INT64, rest, b));
}

p2b_sym *p2b_sym_ceildiv(p2b_sym *a, p2b_sym *b)
{
    if (b->min >= 0)
        return p2b_sym_floordiv(p2b_sym_plus(p2b_sym_add(a, b), -1), b);
    return p2b_sym_times(p2b_sym_floordiv(p2b_sym_times(a, -1), b), -1);
}

p2b_sym *p2b_sym_mod(p2b_sym *a, p2b_sym *b)
{
    if (p2b_sym_promote(&a, &b) || (p2b_is_static(a) && p2b_is_static(b)))
        return p2b_sym_sub(a, p2b_sym_mul(b, p2b_sym_floordiv(a, b)));
    check_division(a, b);
    take_multiples(a, b, &a);
    if (p2b_is(a, 0) || (a->min >= 0 && a->max < b->min))
        return a;
    return p2b_is_static(a) && p2b_is_static(b) ? p2b_sym_mod(a, b) : p2b_sym_apply(P2B_SYM_MOD, P2B_INT64, a, b);
}

p2b_sym *p2b_sym_divide(p2b_sym *a, p2b_sym *b)
{
    return p2b_sym_apply(P2B_SYM_DIVIDE, P2B_DOUBLE, p2b_sym_to_real(a), p2b_sym_to_real(b));
}

p2b_sym *p2b_sym_pow(p2b_sym *a, p2b_sym *b)
{
    if (p2b_sym_promote(&a, &b) || b->max < 0)
        return p2b_sym_apply(P2B_SYM_POW, P2B_DOUBLE, p2b_sym_to_real(a), p2b_sym_to_real(b));
    if (!p2b_is_static(b) || b->number.integer > (p2b_is_static(a) ? 64 : LARGEST_EXPANDED_POWER))
        return p2b_sym_apply(P2B_SYM_POW, P2B_INT64, a, b);
    p2b_sym *power = p2b_int(a->ctx, 1);
    for (int64_t i = 0; i < b->number.integer; i++)
        power = p2b_sym_mul(power, a);
    return power;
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
