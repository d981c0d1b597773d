/* ATen operators that a user defines with --rules. */
#ifndef P2B_OPS_DEFINED_H
#define P2B_OPS_DEFINED_H

#include "bridge/base/text.h"
#include "bridge/ops/op.h"

/* The operator of an ATen node whose id is P2B_NO_OP is the start of one of these. */
typedef struct {
    p2b_op op;
    p2b_strings outputs;
    const struct Onnx__FunctionProto *message;
    struct p2b_onnx_scope *model;
} p2b_defined_op;

/* Such a node's arguments. No schema is known, so the values and their names are lists in the archive's order. */
enum {
    P2B_DEFINED_SELF,
    P2B_DEFINED_VALUES,
    P2B_DEFINED_NAMES,
    P2B_DEFINED_CHANGED, /* the tensors that it writes to. Their new values are its last results */
};

/* As p2b_find_op, but a defined operator goes first. */
p2b_op_form p2b_find_defined_op(p2b_context *ctx, const char *name);
void p2b_bind_as_given(p2b_context *ctx, p2b_node *node, p2b_strings names, p2b_values values);
/* The operator's own results, followed by one for each argument that it changes. */
p2b_values p2b_add_changed_results(p2b_context *ctx, const p2b_node *node, p2b_values results);

#endif
