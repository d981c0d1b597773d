/* Weights in another real dtype, rounded as PyTorch does. */
#ifndef P2B_WEIGHTS_CONVERT_H
#define P2B_WEIGHTS_CONVERT_H

#include "bridge/weights/derived.h"

/* Between float64, float32 and the half floats. What was converted before is converted anew from its source. Reading
 * the result is refused if a finite number would become infinite. NULL past the limits of derived.h. */
const p2b_tensor *p2b_converted(p2b_context *ctx, const p2b_tensor *x, p2b_dtype dtype);
/* Whether `x` only rearranges or converts elements of `whole`. If so, it sets where they lie in that, in row-major
 * order. */
bool p2b_lies_within(p2b_context *ctx, const p2b_tensor *x, const p2b_tensor *whole, int64_t *offset, int64_t *strides);

#endif
