/* Operators that a user defines as the local functions of an ONNX model. */
#ifndef P2B_ONNX_FUNCTIONS_H
#define P2B_ONNX_FUNCTIONS_H

#include <onnx.pb-c.h>

#include "bridge/base/text.h"
#include "bridge/ops/op.h"

/* The operator of an ATen node whose id is P2B_NO_OP is the start of one of these. */
typedef struct {
    p2b_op op;
    const Onnx__FunctionProto *message;
    struct p2b_onnx_scope *model;
} p2b_defined_op;

/* Such a node's arguments. No schema is known, so the values and their names are lists in the archive's order. */
enum {
    P2B_DEFINED_SELF,
    P2B_DEFINED_VALUES,
    P2B_DEFINED_NAMES,
    P2B_DEFINED_CHANGED, /* the tensors that it writes to. Their new values are its last results */
};

/* Archives that are read afterwards in this context get the file's operators. `output` must not be one of its files. */
void p2b_read_defined_ops(p2b_context *ctx, const char *path, const char *output);

/* As p2b_find_op, but a defined operator goes first. */
p2b_op_form p2b_find_defined_op(p2b_context *ctx, const char *name);
void p2b_bind_as_given(p2b_context *ctx, p2b_node *node, p2b_strings names, p2b_values values);
/* The operator's own results, followed by one for each argument that it changes. */
p2b_values p2b_add_changed_results(p2b_context *ctx, const p2b_node *node, p2b_values results);

/* A new body for one call, in the form of onnx_read.h. `arguments` are the inputs, then a keyword for each attribute.
 */
p2b_graph *p2b_expand_defined_op(const p2b_defined_op *op, p2b_values arguments);

#endif
