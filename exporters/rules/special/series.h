/* What the special functions are summed from. All of it is for tensors of float64. */
#ifndef P2B_SPECIAL_SERIES_H
#define P2B_SPECIAL_SERIES_H

#include "exporters/builder/rule.h"

/* The coefficients start with the constant term. There are at least two. */
p2b_value *p2b_polynomial(const p2b_call *c, p2b_value *x, const double *coefficients, int count);
/* A constant vector, such as the nodes of a quadrature. */
p2b_value *p2b_table(const p2b_call *c, const double *numbers, int count);
/* Cheaper than the rule for cos, and as good but for the last 1e-16 near a root. */
p2b_value *p2b_cosine(const p2b_call *c, p2b_value *x);

#endif
