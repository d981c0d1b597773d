/* Expressions as text, and PyTorch's names for the functions in them. */
#ifndef P2B_SYM_TEXT_H
#define P2B_SYM_TEXT_H

#include "bridge/ir/sym.h"

/* Reads sympy's constructor calls and infix text alike. Nothing is evaluated as code. */
p2b_sym *p2b_sym_parse(p2b_context *ctx, const char *text);
/* The same for what p2b_sym_print wrote, which may name fresh symbols, and no unknown function. */
p2b_sym *p2b_sym_parse_printed(p2b_context *ctx, const char *text);
/* NULL unless the whole text, which may be NULL, is an integer from 2^63 to 2^64 - 1. */
p2b_sym *p2b_parse_large_integer(p2b_context *ctx, const char *text);
/* Python's syntax. `names`, which may be NULL, maps expressions to the words that stand for them. */
const char *p2b_sym_print(p2b_sym *sym, const p2b_map *names);
/* The same for people to read. It ends in "..." if it is long. */
const char *p2b_sym_print_briefly(p2b_sym *sym, const p2b_map *names);
/* As briefly, with >= and != where the normal form has a negation. */
const char *p2b_sym_print_condition(p2b_sym *sym, const p2b_map *names);

/* Applies a function of sympy (`FloorDiv`) or of Python (`floordiv`, `sym_max`). NULL if there is no such function. */
p2b_sym *p2b_sym_call(const char *function, p2b_sym *const *operands, size_t count);

#endif
