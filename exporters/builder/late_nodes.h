/* Nodes that the passes after lowering add. Unlike those of ONNX(), they are neither folded nor composed. */
#ifndef P2B_BUILDER_LATE_NODES_H
#define P2B_BUILDER_LATE_NODES_H

#include "bridge/ops/op.h"

/* A node that makes `result`, with the origin and the graph of `beside`. The caller appends it. `arguments` is copied.
 */
p2b_node *p2b_node_beside(p2b_context *ctx, const p2b_node *beside, p2b_op_id op, p2b_values arguments,
                          p2b_value *result);
/* The same for a Cast of `x` to the dtype of `result`. */
p2b_node *p2b_cast_beside(p2b_context *ctx, const p2b_node *beside, p2b_value *x, p2b_value *result);
/* `x` with the same elements, once `check` has passed. The nodes are unplaced: see p2b_place. */
p2b_value *p2b_tied(p2b_context *ctx, const p2b_node *beside, p2b_value *x, p2b_value *check);

#endif
