/* Export follows a MaxPool with nodes that restore NaN and -inf. Import knows them by these numbers, and leaves them
 * out. */
#ifndef P2B_POOL_REPAIR_H
#define P2B_POOL_REPAIR_H

#include "bridge/ops/op.h"

/* Of a HardSigmoid that takes every finite float32 to 1. */
#define P2B_PRESENCE_SLOPE 0x1p-64
#define P2B_PRESENCE_OFFSET 0x1p66
/* The weight of a convolution whose sums vanish in rounding beside their largest term. */
#define P2B_TRACE_WEIGHT 0x1p-40

/* Both take an ONNX value, as export makes it or as import reads it. */

/* Whether a convolution with that weight made `x`. */
bool p2b_is_trace(p2b_context *ctx, const p2b_value *x);
/* Whether `x` is the factor that is built on such a HardSigmoid. */
bool p2b_is_pool_factor(const p2b_value *x);

#endif
