#ifndef P2B_ONNX_FUSE_ACTIVATIONS_H
#define P2B_ONNX_FUSE_ACTIVATIONS_H

#include "importers/driver/rule.h"

/* The activation that `a * b` spells, or NULL. */
p2b_value *p2b_gated(p2b_call *c, p2b_value *a, p2b_value *b);

#endif
