#include "bridge/ir/sym_text.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/text.h"
#include "bridge/ir/sym_intern.h"

enum {
    BRIEF_BYTES = 200
};

enum {
    DISJUNCTION = 1,
    CONJUNCTION,
    COMPARISON,
    BITWISE_OR,
    BITWISE_XOR,
    BITWISE_AND,
    SHIFT,
    SUM,
    PRODUCT,
    SIGN,
    POWER,
    ATOM
};

/* Longer spellings come before their beginnings. */
static const struct {
    const char *spelling;
    int precedence;
    p2b_sym_kind kind;
} INFIX[] = {
    {"or", DISJUNCTION},
    {"and", CONJUNCTION},
    {"**", POWER, P2B_SYM_POW},
    {"//", PRODUCT, P2B_SYM_FLOORDIV},
    {"==", COMPARISON, P2B_SYM_EQUAL},
    {"!=", COMPARISON},
    {"<<", SHIFT},
    {">>", SHIFT},
    {"<=", COMPARISON},
    {">=", COMPARISON},
    {"<", COMPARISON, P2B_SYM_LESS},
    {">", COMPARISON},
    {"&", BITWISE_AND, P2B_SYM_AND},
    {"&", BITWISE_AND, P2B_SYM_BITWISE_AND},
    {"^", BITWISE_XOR},
    {"|", BITWISE_OR, P2B_SYM_OR},
    {"+", SUM},
    {"-", SUM},
    {"*", PRODUCT},
    {"/", PRODUCT, P2B_SYM_DIVIDE},
    {"%", PRODUCT, P2B_SYM_MOD},
};

#define DIGITS "0123456789"
#define WORD_CHARACTERS DIGITS "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

typedef struct {
    p2b_context *ctx;
    const char *text, *at;
    int depth;
    size_t atoms;
    bool is_printed;
} parser;

static _Noreturn void fail_syntax(const parser *p)
{
    p2b_fail(p->ctx, P2B_INVALID, "cannot read the size expression `%.200s`", p->text);
}

static bool accept(parser *p, const char *spelling)
{
    p->at += strspn(p->at, " ");
    const char *rest = p2b_after(p->at, spelling);
    p->at = rest ? rest : p->at;
    return rest;
}

static p2b_sym *parse_expression(parser *p, int precedence);

static p2b_sym *parse_number(parser *p)
{
    char *end;
    errno = 0;
    int64_t integer = strtoll(p->at, &end, 10);
    /* An integer beyond int64 is read as a real, which compares with any size as it does. */
    bool is_integer = end != p->at && *end != '.' && *end != 'e' && !errno;
    double real = is_integer ? 0 : strtod(p->at, &end);
    if (end == p->at)
        fail_syntax(p);
    p->at = end;
    return is_integer ? p2b_int(p->ctx, integer) : p2b_real(p->ctx, real);
}

static p2b_sym *named(const parser *p, const char *name)
{
    if (p2b_has_word("True true False false", name))
        return p2b_bool(p->ctx, *name == 'T' || *name == 't');
    if (p2b_has_word("oo inf nan", name))
        return p2b_real(p->ctx, *name == 'n' ? NAN : INFINITY);
    /* PyTorch's names tell the kind: sN is a size, and zfN and zufN are floats. */
    return p2b_symbol(p->ctx, name, *name == 'z' ? P2B_DOUBLE : P2B_INT64, *name == 's' ? 0 : INT64_MIN, INT64_MAX);
}

static p2b_sym *parse_enclosed(parser *p, const char *closer)
{
    p2b_sym *inner = parse_expression(p, 0);
    if (!accept(p, closer))
        fail_syntax(p);
    return inner;
}

static p2b_sym *parse_call(parser *p, const char *function)
{
    P2B_VECTOR(p2b_sym *) operands = {0};
    do {
        if (accept(p, "ExprCondPair(")) {
            p2b_sym *value = parse_enclosed(p, ","), *condition = parse_enclosed(p, ")");
            P2B_PUSH(p->ctx, operands, value);
            P2B_PUSH(p->ctx, operands, condition);
            continue;
        }
        size_t word = strspn(p->at, WORD_CHARACTERS);
        bool is_assumption = word && p->at[word] == '=' && p->at[word + 1] != '=';
        p->at += is_assumption ? word + 1 : 0;
        p2b_sym *operand = parse_expression(p, 0);
        if (!is_assumption)
            P2B_PUSH(p->ctx, operands, operand);
    } while (accept(p, ","));
    if (!accept(p, ")") || !operands.count)
        fail_syntax(p);
    p2b_sym *result =
        p2b_same_text(function, "Symbol") ? operands.at[0] : p2b_sym_call(function, operands.at, operands.count);
    if (!result && p->is_printed)
        fail_syntax(p);
    /* An expression only describes, so one that is beyond us is merely unknown. */
    return result ? result : p2b_fresh_symbol(p->ctx, P2B_INT64, INT64_MIN, INT64_MAX);
}

/* Later fresh symbols must not get its number. */
static p2b_sym *parse_fresh(parser *p)
{
    size_t digits = strspn(p->at, DIGITS), number = strtoull(p->at, NULL, 10);
    if (!digits || number > INT32_MAX)
        fail_syntax(p);
    p->at += digits;
    p->ctx->fresh_symbols = number < p->ctx->fresh_symbols ? p->ctx->fresh_symbols : number + 1;
    return p2b_symbol(p->ctx, p2b_format(p->ctx, "?%zu", number), P2B_INT64, 0, INT64_MAX);
}

static p2b_sym *parse_atom(parser *p)
{
    if (p->is_printed && accept(p, "?"))
        return parse_fresh(p);
    if (accept(p, "("))
        return parse_enclosed(p, ")");
    if (accept(p, "'"))
        return parse_enclosed(p, "'");
    if (accept(p, "~"))
        return p2b_sym_not(parse_expression(p, SIGN));
    if (strspn(p->at + (*p->at == '-'), DIGITS))
        return parse_number(p);
    if (accept(p, "-"))
        return p2b_sym_times(parse_expression(p, SIGN), -1);
    size_t length = strspn(p->at, WORD_CHARACTERS);
    if (!length)
        fail_syntax(p);
    const char *word = p2b_substring(p->ctx, p->at, length);
    p->at += length;
    if (p2b_same_text(word, "not"))
        return p2b_sym_not(parse_expression(p, CONJUNCTION));
    if (p2b_has_word("torch math", word) && accept(p, ".") && strspn(p->at, WORD_CHARACTERS))
        return parse_expression(p, ATOM);
    return accept(p, "(") ? parse_call(p, word) : named(p, word);
}

static p2b_sym *parse_expression(parser *p, int precedence)
{
    if (++p->depth > P2B_MAX_EXPRESSION_DEPTH)
        p2b_fail(p->ctx, P2B_INVALID, "a size expression is nested past the limit of %d levels",
                 P2B_MAX_EXPRESSION_DEPTH);
    p2b_sym_limit_terms(p->ctx, ++p->atoms);
    p2b_sym *left = parse_atom(p);
    for (;;) {
        size_t i = 0;
        p->at += strspn(p->at, " ");
        while (i < P2B_COUNT(INFIX) && !p2b_after(p->at, INFIX[i].spelling))
            i++;
        if (i == P2B_COUNT(INFIX) || INFIX[i].precedence <= precedence)
            break;
        accept(p, INFIX[i].spelling);
        p2b_sym *right = parse_expression(p, INFIX[i].precedence == POWER ? SIGN : INFIX[i].precedence);
        left = p2b_sym_call(INFIX[i].spelling, (p2b_sym *[]){left, right}, 2);
        if (!left)
            fail_syntax(p);
    }
    if (!precedence && accept(p, "if ")) {
        p2b_sym *condition = parse_enclosed(p, "else ");
        left = p2b_sym_where(condition, left, parse_expression(p, 0));
    }
    p->depth--;
    return left;
}

static p2b_sym *parse_whole(parser p)
{
    p2b_sym *sym = parse_expression(&p, 0);
    if (*p.at)
        fail_syntax(&p);
    return sym;
}

p2b_sym *p2b_sym_parse(p2b_context *ctx, const char *text)
{
    return parse_whole((parser){ctx, text, text});
}

p2b_sym *p2b_sym_parse_printed(p2b_context *ctx, const char *text)
{
    return parse_whole((parser){ctx, text, text, .is_printed = true});
}

p2b_sym *p2b_parse_large_integer(p2b_context *ctx, const char *text)
{
    errno = 0;
    uint64_t value = text && !text[strspn(text, DIGITS)] ? strtoull(text, NULL, 10) : 0;
    return value > INT64_MAX && !errno ? p2b_large_integer(ctx, value) : NULL;
}

typedef struct {
    p2b_context *ctx;
    const p2b_map *names;
    size_t room; /* the text stops growing once it is longer */
    p2b_buffer text;
} printer;

static void print(printer *p, p2b_sym *sym, int surrounding);

static void print_all(printer *p, p2b_sym *sym, const char *separator, int precedence)
{
    for (size_t i = 0; i < sym->count && p->text.count <= p->room; i++) {
        p2b_append(p->ctx, &p->text, "%s", i ? separator : "");
        print(p, sym->operands[i], precedence);
    }
}

static void print_polynomial(printer *p, p2b_sym *sym)
{
    long long number = sym->number.integer;
    if (sym->kind == P2B_SYM_PRODUCT && number != 1)
        p2b_append(p->ctx, &p->text, "%lld*", number);
    print_all(p, sym, sym->kind == P2B_SYM_SUM ? " + " : "*", sym->kind == P2B_SYM_SUM ? SUM : PRODUCT);
    if (sym->kind == P2B_SYM_SUM && number)
        p2b_append(p->ctx, &p->text, " %c %llu", number < 0 ? '-' : '+',
                   number < 0 ? 0 - (unsigned long long)number : (unsigned long long)number);
}

static void print(printer *p, p2b_sym *sym, int surrounding)
{
    static const char *const CALLED[] = {
        [P2B_SYM_MIN] = "min",     [P2B_SYM_MAX] = "max",       [P2B_SYM_NOT] = "Not",
        [P2B_SYM_WHERE] = "where", [P2B_SYM_TO_REAL] = "float", [P2B_SYM_TRUNC] = "trunc",
        [P2B_SYM_FLOOR] = "floor", [P2B_SYM_CEIL] = "ceil",     [P2B_SYM_ROUND] = "round",
    };
    const char *name = p->names ? p2b_map_get_for(p->names, sym) : NULL, *spelling = NULL;
    int precedence = sym->kind == P2B_SYM_SUM ? SUM : sym->kind == P2B_SYM_PRODUCT ? PRODUCT : ATOM;
    for (size_t i = 0; sym->count && i < P2B_COUNT(INFIX); i++)
        if (INFIX[i].kind == sym->kind) {
            spelling = INFIX[i].spelling;
            precedence = INFIX[i].precedence;
        }
    bool is_enclosed = !name && (precedence <= surrounding || (surrounding == POWER && sym->number.real < 0));
    p2b_append(p->ctx, &p->text, "%s", is_enclosed ? "(" : "");
    if (name || sym->name) {
        name = name ? name : sym->name;
        p2b_append_bytes(p->ctx, &p->text, name, strnlen(name, p->room + 1));
    } else if (sym->kind == P2B_SYM_CONSTANT) {
        p2b_append(p->ctx, &p->text, "%s",
                   sym->dtype == P2B_DOUBLE   ? p2b_write_real(p->ctx, sym->number.real)
                   : sym->dtype == P2B_UINT64 ? p2b_format(p->ctx, "%llu", (unsigned long long)sym->number.integer)
                   : sym->dtype == P2B_BOOL   ? (sym->min ? "True" : "False")
                                              : p2b_format(p->ctx, "%lld", (long long)sym->min));
    } else if (spelling) {
        print_all(p, sym, spelling, precedence == BITWISE_OR ? BITWISE_AND : precedence); /* for the reader's sake */
    } else if (CALLED[sym->kind]) {
        p2b_append(p->ctx, &p->text, "%s(", CALLED[sym->kind]);
        print_all(p, sym, ", ", 0);
        p2b_append(p->ctx, &p->text, ")");
    } else {
        print_polynomial(p, sym);
    }
    p2b_append(p->ctx, &p->text, "%s", is_enclosed ? ")" : "");
}

const char *p2b_sym_print(p2b_sym *sym, const p2b_map *names)
{
    printer p = {sym->ctx, names, INT32_MAX};
    print(&p, sym, 0);
    return p.text.at;
}

const char *p2b_sym_print_briefly(p2b_sym *sym, const p2b_map *names)
{
    printer p = {sym->ctx, names, BRIEF_BYTES};
    print(&p, sym, 0);
    return p2b_shortened(sym->ctx, p.text.at, BRIEF_BYTES);
}

const char *p2b_sym_print_condition(p2b_sym *sym, const p2b_map *names)
{
    bool is_negated = sym->kind == P2B_SYM_NOT;
    p2b_sym *test = is_negated ? sym->operands[0] : sym;
    if (test->kind != P2B_SYM_LESS && test->kind != P2B_SYM_EQUAL)
        return p2b_sym_print_briefly(sym, names);
    static const char *const SPELLINGS[2][2][2] = {{{"==", "=="}, {"!=", "!="}}, {{"<", ">"}, {">=", "<="}}};
    bool is_turned = p2b_is_static(test->operands[0]);
    return p2b_format(sym->ctx, "%s %s %s", p2b_sym_print_briefly(test->operands[is_turned], names),
                      SPELLINGS[test->kind == P2B_SYM_LESS][is_negated][is_turned],
                      p2b_sym_print_briefly(test->operands[!is_turned], names));
}
