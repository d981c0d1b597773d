/* Evaluates ONNX nodes whose inputs are constants. Every ATen operator ends as these, so none needs its own kernel. */
#ifndef P2B_FOLD_H
#define P2B_FOLD_H

#include "bridge/ops/op.h"

typedef struct {
    p2b_context *ctx;
    const p2b_node *node;
    p2b_dtype dtype; /* of the result */
    int64_t limit;
} p2b_folding;

/* The result of `node`, which has one. NULL if an input is not a constant in the arena (weights never are), the
 * operator has no kernel, the result would take more than `limit` bytes, or the node would fail at run time. */
const p2b_tensor *p2b_fold(p2b_context *ctx, const p2b_node *node, int64_t limit);

/* Whether each element of the result follows from the same element of each input, after broadcasting. */
bool p2b_is_elementwise(const p2b_op *op);

/* One element of such a node's result, or one step of a reduction. `x` has an item for each of three inputs. */
p2b_number p2b_fold_element(const p2b_node *node, bool is_real, const p2b_number *x);

/* For the kernels. */

typedef p2b_tensor *p2b_kernel(const p2b_folding *f);
p2b_kernel p2b_fold_range, p2b_fold_reduction, p2b_fold_cumsum, p2b_fold_matmul, p2b_fold_reshape, p2b_fold_squeeze,
    p2b_fold_unsqueeze, p2b_fold_expand, p2b_fold_transpose, p2b_fold_slice, p2b_fold_concat, p2b_fold_pad,
    p2b_fold_gather, p2b_fold_scatter;

/* NULL for an input that is left out. */
const p2b_tensor *p2b_folded_input(const p2b_folding *f, size_t index);
/* NULL past the limit. */
p2b_tensor *p2b_folded_result(const p2b_folding *f, int rank, const int64_t *sizes);
/* `x` as the first `rank` of `sizes`. NULL if it does not broadcast to them, or past the limit in elements. */
p2b_tensor *p2b_fold_broadcast(const p2b_folding *f, const p2b_tensor *x, int rank, const int64_t *sizes);
/* Widens `*rank` and `sizes`, which has room for any rank, to what they broadcast to with these. */
void p2b_broadcast_numbers(int *rank, int64_t *sizes, int other_rank, const int64_t *other_sizes);
/* The product of the sizes from `start` up to `end`. */
int64_t p2b_extent(const p2b_tensor *x, int start, int end);

#endif
