#include "bridge/base/limits.h"
#include "bridge/ir/sym_text.h"
#include "tests/unit/support.h"

static p2b_sym *parse(const char *text)
{
    return p2b_sym_parse(ctx, text);
}

static void assert_same(const char *text, const char *other)
{
    assert_string_equal(p2b_sym_print(parse(text), NULL), p2b_sym_print(parse(other), NULL));
    assert_ptr_equal(parse(text), parse(other));
}

TEST(equal_values_are_one_expression)
{
    assert_same("s0 + s1", "s1 + s0");
    assert_same("(s0 + 1) * (s0 - 1)", "s0*s0 - 1");
    assert_same("s0 - s0", "0");
    assert_same("(4*s0 + 2) // 2", "2*s0 + 1");
    assert_same("(6*s0) % 3", "0");
    assert_same("max(s0, s1)", "max(s1, s0)");
    assert_ptr_not_equal(parse("2 * (s0 // 2)"), parse("s0"));
}

TEST(arithmetic_is_pythons)
{
    assert_same("-7 // 2", "-4");
    assert_same("-7 % 2", "1");
    assert_same("7 % -2", "-1");
    assert_same("7 / 2", "3.5");
    assert_same("2 ** 3 ** 2", "512");
    assert_same("10 - 3 - 2", "5");
    assert_same("round(2.5) + round(3.5)", "6");
    assert_same("trunc(-1.5)", "-1");
}

TEST(ranges_decide_comparisons)
{
    p2b_symbol(ctx, "s0", P2B_INT64, 2, 10);
    assert_same("s0 < 11", "True");
    assert_same("s0 == 1", "False");
    assert_same("min(s0, 10)", "s0");
    assert_false(p2b_is_static(parse("s0 < 10")));
    assert_int_equal(parse("2*s0 + 1")->min, 5);
    assert_int_equal(parse("2*s0 + 1")->max, 21);
}

TEST(reads_sympys_constructor_calls)
{
    assert_same("Add(Mul(Integer(2), Symbol('s0', positive=True, integer=True)), Integer(1))", "2*s0 + 1");
    assert_same("FloorDiv(Add(Symbol('s0', integer=True), Integer(-1)), Integer(2))", "(s0 - 1) // 2");
    assert_same("Float('0.5', precision=53)", "0.5");
    assert_int_equal(*parse("NeverHeardOf(s0)")->name, '?');
}

TEST(prints_sizes_under_their_names)
{
    p2b_map *names = p2b_map_new(ctx);
    p2b_map_put_for(names, parse("s0"), "batch");
    assert_string_equal(p2b_sym_print(parse("1 + s0*2"), names), "2*batch + 1");
    assert_string_equal(p2b_sym_print(parse("(s1 - 1) // 2"), names), "(s1 - 1)//2");
}

TEST(finds_the_symbol_of_a_linear_size)
{
    int64_t scale, shift;
    assert_ptr_equal(p2b_sym_linear(parse("3*s0 - 2"), &scale, &shift), parse("s0"));
    assert_int_equal(scale, 3);
    assert_int_equal(shift, -2);
    assert_null(p2b_sym_linear(parse("s0*s1"), &scale, &shift));
}

TEST(rejects_bad_text_and_impossible_arithmetic)
{
    static const char *const BAD[] = {"", "s0 +", "(s0", "s0 s1", "Add()", "os.system('x')", "s0 if s1"};
    for (size_t i = 0; i < P2B_COUNT(BAD); i++)
        assert_fails(P2B_INVALID, "cannot read", parse(BAD[i]));
    assert_fails(P2B_INVALID, "divided by zero", parse("s0 // 0"));
    assert_fails(P2B_INVALID, "overflows", parse("9223372036854775807 + 1"));
    p2b_buffer deep = {0};
    for (int i = 0; i <= P2B_MAX_EXPRESSION_DEPTH; i++)
        p2b_append(ctx, &deep, "(");
    assert_fails(P2B_INVALID, "nested past the limit", parse(deep.at));
}

/* An expression, and its value by plain arithmetic. */
typedef struct {
    p2b_sym *sym;
    int64_t value;
} sample;

static int64_t floor_divide(int64_t a, int64_t b)
{
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static sample random_sample(const sample *symbols, int depth)
{
    if (!depth) {
        int64_t constant = random_between(-6, 6);
        return random_between(0, 1) ? symbols[random_between(0, 2)] : (sample){p2b_int(ctx, constant), constant};
    }
    sample a = random_sample(symbols, depth - 1), b = random_sample(symbols, (int)random_between(0, depth - 1));
    int64_t choice = random_between(0, 8), quotient = b.value ? floor_divide(a.value, b.value) : 0;
    switch (b.value ? choice : choice % 7) {
    case 0:
        return (sample){p2b_sym_add(a.sym, b.sym), a.value + b.value};
    case 1:
        return (sample){p2b_sym_sub(a.sym, b.sym), a.value - b.value};
    case 2:
        return (sample){p2b_sym_mul(a.sym, b.sym), a.value * b.value};
    case 3:
        return (sample){p2b_sym_min(a.sym, b.sym), a.value < b.value ? a.value : b.value};
    case 4:
        return (sample){p2b_sym_max(a.sym, b.sym), a.value > b.value ? a.value : b.value};
    case 5:
        return (sample){p2b_sym_where(p2b_sym_less(a.sym, b.sym), b.sym, symbols->sym),
                        a.value < b.value ? b.value : symbols->value};
    case 6:
        return (sample){p2b_sym_where(p2b_sym_equal(a.sym, b.sym), symbols->sym, a.sym),
                        a.value == b.value ? symbols->value : a.value};
    case 7:
        return (sample){p2b_sym_floordiv(a.sym, b.sym), quotient};
    default:
        return (sample){p2b_sym_mod(a.sym, b.sym), a.value - quotient * b.value};
    }
}

static void assert_value(p2b_sym *sym, int64_t value)
{
    bool is_guess = false;
    double found = p2b_example(sym, &is_guess);
    if (found != (double)value || is_guess || value < sym->min || value > sym->max)
        fail_msg("%s is %g in [%lld, %lld], not %lld", p2b_sym_print(sym, NULL), found, (long long)sym->min,
                 (long long)sym->max, (long long)value);
}

TEST(simplifying_and_printing_keep_the_value_within_its_bounds)
{
    for (int round = 0; round < 3000; round++) {
        sample symbols[3];
        for (int i = 0; i < 3; i++) {
            int64_t low = random_between(-4, 3), value = low + random_between(0, 5);
            int64_t high = random_between(0, 1) ? INT64_MAX : value + random_between(0, 3);
            symbols[i] = (sample){p2b_symbol(ctx, p2b_format(ctx, "u%d", 3 * round + i), P2B_INT64, low, high), value};
            p2b_note_example(symbols[i].sym, value);
        }
        sample made = random_sample(symbols, 3);
        assert_value(made.sym, made.value);
        assert_value(parse(p2b_sym_print(made.sym, NULL)), made.value);
    }
}

RUN_TESTS(CASE(equal_values_are_one_expression), CASE(arithmetic_is_pythons), CASE(ranges_decide_comparisons),
          CASE(reads_sympys_constructor_calls), CASE(prints_sizes_under_their_names),
          CASE(finds_the_symbol_of_a_linear_size), CASE(rejects_bad_text_and_impossible_arithmetic),
          CASE(simplifying_and_printing_keep_the_value_within_its_bounds))
