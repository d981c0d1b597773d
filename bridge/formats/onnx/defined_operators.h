/* Reads the operators that a user defines as the local functions of an ONNX model. */
#ifndef P2B_ONNX_DEFINED_OPERATORS_H
#define P2B_ONNX_DEFINED_OPERATORS_H

#include <onnx.pb-c.h>

#include "bridge/ops/defined.h"

/* Archives that are read afterwards in this context get the file's operators. `output` must not be one of its files. */
void p2b_read_defined_ops(p2b_context *ctx, const char *path, const char *output);

/* A new body for one call, in the form of read.h. `arguments` are the inputs, then a keyword for each attribute.
 */
p2b_graph *p2b_expand_defined_op(const p2b_defined_op *op, p2b_values arguments);

#endif
