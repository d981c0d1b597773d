/* The nodes by which export makes a run fail. They are no part of what the model computes. */
#ifndef P2B_VERIFY_CHECK_NODES_H
#define P2B_VERIFY_CHECK_NODES_H

#include "bridge/ir/graph.h"

/* The value that `node` only passes on once checks have passed; NULL for any other node. */
p2b_value *p2b_passed_on_by(const p2b_node *node);
/* A runtime's error, or what was demanded if a check caused it. */
const char *p2b_explain_error(p2b_context *ctx, const char *error);

#endif
