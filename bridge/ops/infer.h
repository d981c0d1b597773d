/* The types of ATen results, and the size arithmetic that rules share with them. */
#ifndef P2B_INFER_H
#define P2B_INFER_H

#include "bridge/ops/call.h"

/* For ops/aten/. Each returns a new value. */
typedef p2b_value *p2b_inference(p2b_call *c);
p2b_inference p2b_infer_same, p2b_infer_recast, p2b_infer_broadcast, p2b_infer_filled, p2b_infer_arange,
    p2b_infer_positions, p2b_infer_view, p2b_infer_flatten, p2b_infer_unflatten, p2b_infer_squeeze, p2b_infer_unsqueeze,
    p2b_infer_expand, p2b_infer_permute, p2b_infer_slice, p2b_infer_select, p2b_infer_cat, p2b_infer_pad,
    p2b_infer_index_select, p2b_infer_gather, p2b_infer_nonzero, p2b_infer_reduced, p2b_infer_total, p2b_infer_position,
    p2b_infer_scan, p2b_infer_topk, p2b_infer_matmul, p2b_infer_convolution;

p2b_sizes p2b_broadcast(const p2b_call *c, p2b_sizes a, p2b_sizes b);
p2b_sizes p2b_reduced_sizes(const p2b_call *c, p2b_sizes sizes, p2b_axes axes, bool keeps_axes);
/* An index that may count from the end, counted from the front. */
p2b_sym *p2b_from_front(p2b_sym *index, p2b_sym *size);

/* What slice and slice_scatter take of `x`. `start` and `end` count from the front, and lie within the axis. */
typedef struct {
    int axis;
    p2b_sym *start, *end, *step, *length;
} p2b_slice;

p2b_slice p2b_slice_of(p2b_call *c, const p2b_value *x);

#endif
