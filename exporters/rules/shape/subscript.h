/* The index tensors of x[..., i, :, j], for reading and for writing. */
#ifndef P2B_SHAPE_SUBSCRIPT_H
#define P2B_SHAPE_SUBSCRIPT_H

#include "exporters/builder/rule.h"

typedef struct {
    p2b_values indices; /* one for each indexed axis; masks have become positions */
    p2b_sizes sizes;    /* what the indices broadcast to */
    /* With its axes in `order`, x has the indexed ones together from `first` on. In the result, `sizes` stand there. */
    p2b_sizes order;
    int first;
} p2b_subscript;

/* Reads the argument `indices`. */
p2b_subscript p2b_read_subscript(p2b_call *c, const p2b_value *x);
/* `ordered`, which is x in the subscript's order, with the indexed axes merged into one. */
p2b_value *p2b_merge_indexed_axes(p2b_call *c, const p2b_subscript *subscript, p2b_value *ordered);
/* The positions along that merged axis. */
p2b_value *p2b_merged_positions(p2b_call *c, const p2b_subscript *subscript, const p2b_value *ordered);

#endif
