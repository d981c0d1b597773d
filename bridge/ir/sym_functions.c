/* The names that sympy and Python have for the functions of sizes. */
#include "bridge/ir/sym_text.h"

#include "bridge/base/text.h"

static p2b_sym *unequal(p2b_sym *a, p2b_sym *b)
{
    return p2b_sym_not(p2b_sym_equal(a, b));
}

static p2b_sym *more(p2b_sym *a, p2b_sym *b)
{
    return p2b_sym_less(b, a);
}

static p2b_sym *at_least(p2b_sym *a, p2b_sym *b)
{
    return p2b_sym_at_most(b, a);
}

static p2b_sym *shift_left(p2b_sym *a, p2b_sym *b)
{
    return p2b_sym_mul(a, p2b_sym_pow(p2b_int(a->ctx, 2), b));
}

static p2b_sym *shift_right(p2b_sym *a, p2b_sym *b)
{
    return p2b_sym_floordiv(a, p2b_sym_pow(p2b_int(a->ctx, 2), b));
}

/* Python's &, | and ^ take bools and integers. On integers, a + b counts the bits that both have twice. */
static p2b_sym *both(p2b_sym *a, p2b_sym *b)
{
    if (a->dtype == P2B_DOUBLE || b->dtype == P2B_DOUBLE)
        return NULL;
    return a->dtype == P2B_BOOL && b->dtype == P2B_BOOL ? p2b_sym_and(a, b) : p2b_sym_bitwise_and(a, b);
}

static p2b_sym *either(p2b_sym *a, p2b_sym *b)
{
    if (a->dtype == P2B_BOOL && b->dtype == P2B_BOOL)
        return p2b_sym_or(a, b);
    return both(a, b) ? p2b_sym_add(a, p2b_sym_sub(b, both(a, b))) : NULL;
}

static p2b_sym *just_one(p2b_sym *a, p2b_sym *b)
{
    if (a->dtype == P2B_BOOL && b->dtype == P2B_BOOL)
        return unequal(a, b);
    return both(a, b) ? p2b_sym_sub(either(a, b), both(a, b)) : NULL;
}

static p2b_sym *itself(p2b_sym *a)
{
    return a;
}

static p2b_sym *negative(p2b_sym *a)
{
    return p2b_sym_times(a, -1);
}

static p2b_sym *absolute(p2b_sym *a)
{
    return p2b_sym_max(a, negative(a));
}

static p2b_sym *square_root(p2b_sym *a)
{
    return p2b_sym_pow(a, p2b_real(a->ctx, 0.5));
}

/* `names` lists each spelling. A binary function takes any number of operands, from the left. */
static const struct {
    const char *names;
    p2b_sym *(*binary)(p2b_sym *, p2b_sym *);
    p2b_sym *(*unary)(p2b_sym *);
    p2b_sym_kind rounding;
} FUNCTIONS[] = {
    {"Add add + sym_sum", p2b_sym_add},
    {"Mul mul *", p2b_sym_mul},
    {"sub -", p2b_sym_sub},
    {"FloorDiv CleanDiv floordiv //", p2b_sym_floordiv},
    {"CeilDiv", p2b_sym_ceildiv},
    {"Mod PythonMod mod %", p2b_sym_mod},
    {"IntTrueDiv FloatTrueDiv Rational truediv /", p2b_sym_divide},
    {"Pow PowByNatural FloatPow pow **", p2b_sym_pow},
    {"Min min sym_min", p2b_sym_min},
    {"Max max sym_max", p2b_sym_max},
    {"Equality Eq eq ==", p2b_sym_equal},
    {"Unequality Ne ne !=", unequal},
    {"StrictLessThan lt <", p2b_sym_less},
    {"LessThan le <=", p2b_sym_at_most},
    {"StrictGreaterThan gt >", more},
    {"GreaterThan ge >=", at_least},
    {"And and", p2b_sym_and},
    {"Or or", p2b_sym_or},
    {"BitwiseFn_bitwise_and and_ &", both},
    {"BitwiseFn_bitwise_or or_ |", either},
    {"BitwiseFn_bitwise_xor Xor xor ^", just_one},
    {"LShift lshift <<", shift_left},
    {"RShift rshift >>", shift_right},
    {"Not sym_not", .unary = p2b_sym_not},
    {"Integer Identity pos", .unary = itself},
    {"neg", .unary = negative},
    {"Abs abs", .unary = absolute},
    {"Float ToFloat float sym_float", .unary = p2b_sym_to_real},
    {"OpaqueUnaryFn_sqrt sqrt sym_sqrt _sym_sqrt", .unary = square_root},
    {"TruncToInt trunc sym_int", .rounding = P2B_SYM_TRUNC},
    {"FloorToInt floor", .rounding = P2B_SYM_FLOOR},
    {"CeilToInt ceiling ceil", .rounding = P2B_SYM_CEIL},
    {"RoundToInt round", .rounding = P2B_SYM_ROUND},
};

/* Each value is followed by its condition. */
static p2b_sym *piecewise(p2b_sym *const *operands, size_t count)
{
    p2b_sym *result = p2b_is(operands[count - 1], true) ? operands[count - 2] : NULL;
    for (size_t i = count - 2; result && i; i -= 2)
        result = p2b_sym_where(operands[i - 1], operands[i - 2], result);
    return result;
}

p2b_sym *p2b_sym_call(const char *function, p2b_sym *const *operands, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (operands[i]->dtype == P2B_UINT64)
            return NULL;
    if (count >= 2 && count % 2 == 0 && p2b_same_text(function, "Piecewise"))
        return piecewise(operands, count);
    if (count == 3 && p2b_has_word("Where where ITE sym_ite", function))
        return p2b_sym_where(operands[0], operands[1], operands[2]);
    if (count == 3 && p2b_same_text(function, "ModularIndexing"))
        return p2b_sym_mod(p2b_sym_floordiv(operands[0], operands[1]), operands[2]);
    if (count == 1 && p2b_same_text(function, "TruncToFloat"))
        return p2b_sym_to_real(p2b_sym_to_int(P2B_SYM_TRUNC, operands[0]));
    for (size_t i = 0; count && i < P2B_COUNT(FUNCTIONS); i++) {
        p2b_sym *result = operands[0];
        if (!p2b_has_word(FUNCTIONS[i].names, function) || (count > 1) != (FUNCTIONS[i].binary != NULL))
            continue;
        for (size_t j = 1; result && j < count; j++)
            result = FUNCTIONS[i].binary(result, operands[j]);
        return FUNCTIONS[i].unary      ? FUNCTIONS[i].unary(result)
               : FUNCTIONS[i].rounding ? p2b_sym_to_int(FUNCTIONS[i].rounding, result)
                                       : result;
    }
    return NULL;
}
