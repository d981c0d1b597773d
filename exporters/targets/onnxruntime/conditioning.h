/* ONNX Runtime's layer norm takes the variance as the mean square minus the squared mean. That is 4% off where the mean
 * is 100 times the spread, and NaN at 1,000 times. */
#ifndef P2B_ONNXRUNTIME_CONDITIONING_H
#define P2B_ONNXRUNTIME_CONDITIONING_H

#include "bridge/ops/op.h"

/* Whether the ONNX nodes that make `x` give a mean of the order of the spread, unlike raw data. */
bool p2b_has_small_mean(const p2b_value *x);

#endif
