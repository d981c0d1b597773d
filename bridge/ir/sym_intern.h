/* Private to the sym files. */
#ifndef P2B_SYM_INTERN_H
#define P2B_SYM_INTERN_H

#include "bridge/ir/sym.h"

/* The one expression of this form, which is taken to be normal. Where bounds leave one value, that constant. */
p2b_sym *p2b_sym_intern(p2b_context *ctx, p2b_sym_kind kind, p2b_dtype dtype, int64_t number, p2b_sym *const *operands,
                        size_t count);
/* An operation on one or two operands that has no simpler form, unless they are constants. */
p2b_sym *p2b_sym_apply(p2b_sym_kind kind, p2b_dtype dtype, p2b_sym *a, p2b_sym *b);
/* Returns whether the two are real now; otherwise they are integers. */
bool p2b_sym_promote(p2b_sym **a, p2b_sym **b);
/* Computes every kind but sums and products on plain numbers, as Python would on floats. */
double p2b_sym_compute(p2b_sym_kind kind, const double *operands);
int64_t p2b_floor_divide(int64_t a, int64_t b);
_Noreturn void p2b_sym_fail_overflow(p2b_context *ctx);
void p2b_sym_limit_terms(p2b_context *ctx, size_t terms);

#endif
