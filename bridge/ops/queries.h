/* Small questions and compositions that the rules of both directions use. */
#ifndef P2B_OPS_QUERIES_H
#define P2B_OPS_QUERIES_H

#include "bridge/ops/build.h"

/* Argument `index` of the node that made `x`, if its operator is `op`. Otherwise NULL, as for an `x` of NULL. */
p2b_value *p2b_operand_of(const p2b_value *x, p2b_op_id op, size_t index);
/* Whether `x` has one element, or none, whatever the dynamic sizes are. */
bool p2b_is_single(const p2b_call *c, const p2b_value *x);
bool p2b_is_empty(const p2b_call *c, const p2b_value *x);
/* How many elements a reduction over `axes` takes for each result. */
p2b_sym *p2b_reduced_count(const p2b_call *c, const p2b_value *x, p2b_axes axes);

p2b_sizes p2b_repeated(const p2b_call *c, int count, int64_t number);
/* A new list. */
p2b_values p2b_values_join(const p2b_call *c, p2b_values first, p2b_values second);
/* Half floats as float32. None stays None. */
p2b_value *p2b_widened(const p2b_call *c, p2b_value *x);
p2b_sizes p2b_all_axes(const p2b_call *c, int rank);
/* `size` in `count` pieces of the length `each`, of which the last takes what is left. */
p2b_sizes p2b_piece_lengths(const p2b_call *c, p2b_sym *size, p2b_sym *each, size_t count);

#endif
