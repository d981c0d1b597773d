/* What Resize does to each axis. */
#ifndef P2B_ONNX_RESIZING_H
#define P2B_ONNX_RESIZING_H

#include "importers/driver/rule.h"

typedef struct {
    p2b_sym *from, *to;
    /* Numbers, or tensors without axes where only a run tells. */
    p2b_value *scale;       /* as given, or NULL if the sizes imply it */
    p2b_value *start, *end; /* of the region to crop, or NULL */
} p2b_axis_change;

/* One for each axis of `x`. `coordinates` is the node's coordinate_transformation_mode. */
const p2b_axis_change *p2b_read_axis_changes(p2b_call *c, const p2b_value *x, const char *coordinates);

#endif
