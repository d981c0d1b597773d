/* The index tensors of x[..., i, :, j], for reading and for writing. */
#ifndef P2B_SHAPE_SUBSCRIPT_H
#define P2B_SHAPE_SUBSCRIPT_H

#include "exporters/builder/rule.h"

typedef struct {
    p2b_sizes order; /* of the axes of `ordered`, which has the indexed ones together from `first` on */
    int first;
    p2b_value *ordered, *merged; /* the second has the indexed axes as one */
    p2b_values indices;          /* one for each of those */
    p2b_value *positions;        /* along that axis, in the sizes that the indices broadcast to */
} p2b_subscript;

/* Reads the argument `indices`. */
p2b_subscript p2b_read_subscript(p2b_call *c, p2b_value *x);

#endif
