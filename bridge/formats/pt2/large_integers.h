/* Python integers from 2^63 on. No expression can hold one, so each becomes the number that its reader makes of it.
 * Both functions return why that cannot be done, or NULL. */
#ifndef P2B_PT2_LARGE_INTEGERS_H
#define P2B_PT2_LARGE_INTEGERS_H

#include "bridge/ir/graph.h"

/* Among the arguments of an operator. */
const char *p2b_settle_large_integers(p2b_context *ctx, p2b_node *node, p2b_values results);
/* Among the operands of Python's arithmetic, such as `_operator.lt`. */
const char *p2b_settle_large_operands(const char *function, p2b_sym **operands, size_t count);

#endif
