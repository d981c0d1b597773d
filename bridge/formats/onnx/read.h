/* Reads an ONNX model. Weights stay ranges of its files. */
#ifndef P2B_ONNX_READ_H
#define P2B_ONNX_READ_H

#include "bridge/ir/module.h"
#include "bridge/ops/op.h"

/* The operator of a node that calls a local function. Its only argument is `body`, a graph that reads outer values. */
extern const p2b_op p2b_function_call;

/* Nodes come sorted, each with a list of results.
 * Initializers and Constant nodes are the weights. A value has a type only if the model declares it. What no
 * archive can hold is noted as a refusal. `output`, which may be NULL, must not be one of the model's files. With
 * `finds_modules`, a node's origin tells the PyTorch module that it came from, if the file does. */
p2b_module *p2b_read_onnx(p2b_context *ctx, p2b_file *file, const char *output, bool finds_modules);
/* Nodes stay in the file's order, with those of facts.h among them, and nothing is a weight. Notes are often most of a
 * graph's bytes, so they may be left out. */
p2b_module *p2b_read_onnx_as_saved(p2b_context *ctx, p2b_file *file, bool has_notes);

#endif
