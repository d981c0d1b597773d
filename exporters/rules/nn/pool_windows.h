/* Sliding windows as positions, for the pools and convolutions that ONNX Runtime has no kernel for. */
#ifndef P2B_NN_POOL_WINDOWS_H
#define P2B_NN_POOL_WINDOWS_H

#include "exporters/builder/rule.h"

/* `x` with its last axes replaced by one for the windows along each, and a last one for the elements of a window. */
p2b_value *p2b_windows(const p2b_call *c, p2b_value *x, p2b_sizes kernel, p2b_sizes stride, p2b_sizes dilation);

/* The one of `positions` that a max pool picks along `axis`: that of the last NaN, or else of the first maximum. */
p2b_value *p2b_pool_choice(const p2b_call *c, p2b_value *x, p2b_value *positions, int axis);

/* The maxima of windows, and where they are. `x` has a batch and channels, and `positions` is shaped as p2b_windows
 * gives it and counts within a plane. It may lack the batch and the channels. */
p2b_value *p2b_window_maxima(const p2b_call *c, p2b_value *x, p2b_value *positions);

#endif
