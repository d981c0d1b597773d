/* The sizes of ONNX results that no rule or rewrite has stated. */
#ifndef P2B_OPS_ONNX_INFER_H
#define P2B_OPS_ONNX_INFER_H

#include "bridge/ops/call.h"

/* Does nothing if the node's result has its sizes. One that only a run tells becomes a fresh symbol. It knows the
 * operators whose sizes are often left out; the others' makers must state them. */
void p2b_infer_onnx_sizes(p2b_context *ctx, p2b_node *node);
/* The axes that the node's input `index` lists, counted from the front. That must be a constant; without it, all. */
p2b_axes p2b_listed_axes(const p2b_node *node, size_t index, int rank);

#endif
