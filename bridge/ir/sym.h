/* Expressions over symbolic sizes, with Python's arithmetic. They are interned in a normal form, so equal pointers
 * mean equal values. A comparison that the symbols' ranges decide is a constant. */
#ifndef P2B_SYM_H
#define P2B_SYM_H

#include "bridge/base/map.h"
#include "bridge/ir/dtype.h"

typedef enum {
    P2B_SYM_CONSTANT,
    P2B_SYM_SYMBOL,
    P2B_SYM_SUM,     /* `number` plus the operands */
    P2B_SYM_PRODUCT, /* `number` times the operands; none is a sum, if they are integers */
    P2B_SYM_FLOORDIV,
    P2B_SYM_MOD,
    P2B_SYM_DIVIDE,
    P2B_SYM_POW,
    P2B_SYM_BITWISE_AND, /* the other bitwise operators follow from it */
    P2B_SYM_MIN,
    P2B_SYM_MAX,
    P2B_SYM_EQUAL,
    P2B_SYM_LESS,
    P2B_SYM_AND,
    P2B_SYM_OR,
    P2B_SYM_NOT,
    P2B_SYM_WHERE,
    P2B_SYM_TO_REAL,
    P2B_SYM_TRUNC, /* these four give integers */
    P2B_SYM_FLOOR,
    P2B_SYM_CEIL,
    P2B_SYM_ROUND,
} p2b_sym_kind;

/* What a symbol stands for. Files tell it by the first character of its name. */
typedef enum {
    P2B_NO_SYMBOL,
    P2B_INPUT_SIZE, /* s0 */
    P2B_DATA_SIZE,  /* u0: a run finds it in a tensor's elements */
    P2B_FRESH,      /* one of our own, which no file names */
    P2B_DIM_PARAM,  /* a size that an ONNX model names */
    P2B_OTHER_SYMBOL,
} p2b_symbol_role;

/* It starts the name of a P2B_DIM_PARAM. */
#define P2B_DIM_PREFIX "$"

typedef const struct p2b_expression p2b_sym;

struct p2b_expression {
    p2b_context *ctx;
    p2b_sym_kind kind;
    p2b_dtype dtype; /* int64, double or bool */
    p2b_number number;
    size_t count;
    p2b_sym **operands;
    int64_t min, max; /* of an integer; the ends of int64 stand for no bound */
    uint64_t order;   /* sorts operands alike in every run */
    int depth, weight;
    /* A symbol's name, and whether `number` is its value for the example inputs. */
    const char *name;
    p2b_symbol_role role;
    bool has_example;
    bool is_widened; /* see p2b_sym_widen */
};

/* A fresh symbol has its own bounds for a range, and an ONNX model's `dim_param` has none. */
static inline bool p2b_needs_range(p2b_sym *sym)
{
    return sym->name && sym->dtype == P2B_INT64 && sym->role != P2B_FRESH && sym->role != P2B_DIM_PARAM;
}

p2b_sym *p2b_int(p2b_context *ctx, int64_t value);
/* A Python integer from 2^63 on, whose dtype is uint64. It is for literals only: no arithmetic takes it. */
p2b_sym *p2b_large_integer(p2b_context *ctx, uint64_t value);
p2b_sym *p2b_real(p2b_context *ctx, double value);
p2b_sym *p2b_bool(p2b_context *ctx, bool value);
/* One name is one symbol. Its first mention fixes the dtype and the range, so no bound can go stale. */
p2b_sym *p2b_symbol(p2b_context *ctx, const char *name, p2b_dtype dtype, int64_t min, int64_t max);
bool p2b_has_symbol(p2b_context *ctx, const char *name);
/* A number that no expression describes. */
p2b_sym *p2b_fresh_symbol(p2b_context *ctx, p2b_dtype dtype, int64_t min, int64_t max);

/* Operands of mixed dtypes are promoted. Overflow and division by zero are P2B_INVALID. */
p2b_sym *p2b_sym_add(p2b_sym *a, p2b_sym *b);
p2b_sym *p2b_sym_sub(p2b_sym *a, p2b_sym *b);
p2b_sym *p2b_sym_mul(p2b_sym *a, p2b_sym *b);
p2b_sym *p2b_sym_floordiv(p2b_sym *a, p2b_sym *b);
p2b_sym *p2b_sym_ceildiv(p2b_sym *a, p2b_sym *b);
p2b_sym *p2b_sym_mod(p2b_sym *a, p2b_sym *b);
p2b_sym *p2b_sym_divide(p2b_sym *a, p2b_sym *b);
p2b_sym *p2b_sym_pow(p2b_sym *a, p2b_sym *b);
p2b_sym *p2b_sym_bitwise_and(p2b_sym *a, p2b_sym *b); /* of integers */
p2b_sym *p2b_sym_min(p2b_sym *a, p2b_sym *b);
p2b_sym *p2b_sym_max(p2b_sym *a, p2b_sym *b);
p2b_sym *p2b_sym_plus(p2b_sym *a, int64_t b);
p2b_sym *p2b_sym_times(p2b_sym *a, int64_t b);
p2b_sym *p2b_sym_over(p2b_sym *a, int64_t b); /* rounds down */

p2b_sym *p2b_sym_equal(p2b_sym *a, p2b_sym *b);
p2b_sym *p2b_sym_less(p2b_sym *a, p2b_sym *b);
p2b_sym *p2b_sym_at_most(p2b_sym *a, p2b_sym *b);
p2b_sym *p2b_sym_and(p2b_sym *a, p2b_sym *b);
p2b_sym *p2b_sym_or(p2b_sym *a, p2b_sym *b);
p2b_sym *p2b_sym_not(p2b_sym *a);
p2b_sym *p2b_sym_where(p2b_sym *condition, p2b_sym *a, p2b_sym *b);

p2b_sym *p2b_sym_to_real(p2b_sym *a);
/* `rounding` is P2B_SYM_TRUNC, _FLOOR, _CEIL or _ROUND. */
p2b_sym *p2b_sym_to_int(p2b_sym_kind rounding, p2b_sym *a);

bool p2b_is_static(p2b_sym *sym);
/* Whether it is this constant, whatever the symbols are. */
bool p2b_is(p2b_sym *sym, double value);
/* The symbol x of `sym` = scale * x + shift, or NULL if it has another form. */
p2b_sym *p2b_sym_linear(p2b_sym *sym, int64_t *scale, int64_t *shift);

/* `sym` with the symbols that `replacements` maps replaced, in normal form again. */
p2b_sym *p2b_sym_substitute(p2b_sym *sym, const p2b_map *replacements);
/* Narrows the bounds by a fact that holds in every run that does not fail, such as that a size is not negative. */
void p2b_sym_note_least(p2b_sym *sym, int64_t least);

/* Lets a symbol be 0 or 1, which tracing had ruled out. Nothing may have been built on it yet. */
void p2b_sym_widen(p2b_sym *symbol);

/* Notes what `sym` was for the example inputs, if that tells a symbol's value. */
void p2b_note_example(p2b_sym *sym, int64_t value);
void p2b_set_example(p2b_sym *symbol, int64_t value);
/* The value for the example inputs. Sets `*is_guess` if it needs a symbol that has none. */
double p2b_example(p2b_sym *sym, bool *is_guess);
/* The same with these symbols at `value`. NaN if a step has no finite result. */
double p2b_example_with(p2b_sym *sym, p2b_sym *const *symbols, size_t count, double value);
/* False only if the two differ for the example inputs. */
bool p2b_may_agree(p2b_sym *a, p2b_sym *b);

#endif
