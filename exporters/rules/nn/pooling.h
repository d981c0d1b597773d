/* Sliding windows, which pools and convolutions share. */
#ifndef P2B_NN_POOLING_H
#define P2B_NN_POOLING_H

#include "exporters/builder/extents.h"

typedef struct {
    int count;
    p2b_sizes kernel, stride, dilation, before;
    p2b_sizes after; /* the padding, plus what the last window hangs over */
    p2b_sizes sizes; /* of the result */
} p2b_pool;

/* The bins of an adaptive pool along one axis, as a matrix of positions. A short bin repeats its last one. */
typedef struct {
    p2b_value *positions, *is_inside, *lengths;
} p2b_bins;

/* `self` with a batch axis, and a result without one again if `self` has none. */
p2b_value *p2b_batched_self(p2b_call *c);
p2b_value *p2b_batched_like_self(p2b_call *c, p2b_value *y);

p2b_pool p2b_read_pool(p2b_call *c, const p2b_value *x);
/* The attribute `pads`, or NULL if runtimes do not take them, so that a node must pad. */
p2b_value *p2b_pool_pads(const p2b_call *c, const p2b_pool *w);
/* Pads the last axes. `before` may be empty, and without `fill` it pads with zeros. */
p2b_value *p2b_padded_planes(const p2b_call *c, p2b_value *x, p2b_sizes before, p2b_sizes after, p2b_value *fill);
/* Averages in which padding and overhang count as zeros. It does not dilate. */
p2b_value *p2b_padded_averages(const p2b_call *c, p2b_value *x, const p2b_pool *w);
/* Result 0 has the maxima, and result 1 their positions in the whole of `x`, with its padding if a node adds that. */
p2b_value *p2b_emit_max_pool(const p2b_call *c, p2b_value *x, const p2b_pool *w, size_t result);

p2b_sizes p2b_bin_counts(p2b_call *c);
p2b_bins p2b_bins_of(const p2b_call *c, p2b_sym *size, p2b_sym *count);

/* `x` with its last axes replaced by one for the windows along each, and a last one for the elements of a window. */
p2b_value *p2b_windows(const p2b_call *c, p2b_value *x, p2b_sizes kernel, p2b_sizes stride, p2b_sizes dilation);
/* The one of `positions` that a max pool picks along `axis`: that of the last NaN, or else of the first maximum. */
p2b_value *p2b_pool_choice(const p2b_call *c, p2b_value *x, p2b_value *positions, int axis);
/* The maxima of windows, and where they are. `x` has a batch and channels, and `positions` is shaped as p2b_windows
 * gives it and counts within a plane. It may lack the batch and the channels. */
p2b_value *p2b_window_maxima(const p2b_call *c, p2b_value *x, p2b_value *positions);

#endif
