/* Tensors that are made of others, and computed only when they are read. Each function gives NULL for an operand of
 * NULL, for an empty result, and where reading the result would cost far more than copying it. */
#ifndef P2B_WEIGHTS_DERIVED_H
#define P2B_WEIGHTS_DERIVED_H

#include "bridge/weights/read.h"

/* The recipe's `cost` is how many elements of each operand go into one of the result. Its operands are copied. */
const p2b_tensor *p2b_derived(p2b_context *ctx, p2b_dtype dtype, int rank, const int64_t *sizes, p2b_recipe recipe);

/* Any tensor that is not empty, as a view of a whole blob or of a tensor that is no view; and the way back. */
p2b_view p2b_view_of(p2b_context *ctx, const p2b_tensor *x);
const p2b_tensor *p2b_viewed(p2b_context *ctx, p2b_view view, int rank, const int64_t *sizes);

const p2b_tensor *p2b_viewed_as(p2b_context *ctx, const p2b_tensor *x, int rank, const int64_t *sizes);
const p2b_tensor *p2b_permuted(p2b_context *ctx, const p2b_tensor *x, const int64_t *order);
/* NULL also if `x` does not broadcast to the sizes. */
const p2b_tensor *p2b_repeated_to(p2b_context *ctx, const p2b_tensor *x, int rank, const int64_t *sizes);
/* `length` elements along `axis`, from `start` on. NULL also if they are not all there. */
const p2b_tensor *p2b_sliced(p2b_context *ctx, const p2b_tensor *x, int axis, int64_t start, int64_t step,
                             int64_t length);
const p2b_tensor *p2b_joined(p2b_context *ctx, const p2b_tensor *const *parts, size_t count, int axis);
/* With `axis` replaced by the axes of `positions`, which are in memory. NULL also if one lies outside. */
const p2b_tensor *p2b_gathered(p2b_context *ctx, const p2b_tensor *x, int axis, const p2b_tensor *positions);

#endif
