/* Makes nodes of calls as an archive or a text has them. */
#ifndef P2B_PT2_CALLS_H
#define P2B_PT2_CALLS_H

#include "bridge/base/text.h"
#include "bridge/ops/op.h"

typedef struct {
    p2b_context *ctx;
    p2b_origin *origin; /* which names the operator, as in aten.add.Tensor */
    p2b_strings names;  /* "" for an argument that goes by position */
    p2b_values arguments, results;
    const char *refusal; /* why it cannot be bound */
    p2b_memory_format memory_format;
} p2b_saved_call;

void p2b_add_argument(p2b_saved_call *call, const char *name, p2b_value *value);
/* Makes keywords of the arguments that have names, and returns them all. */
p2b_values p2b_with_keywords(const p2b_saved_call *call);
/* For passes: arithmetic on sizes leaves an expression, and other arguments are bound to their schema. A call that we
 * cannot represent is noted as a refusal and left out, so its results have no producer. */
void p2b_bind_call(p2b_saved_call *call, p2b_op_form form, p2b_graph *graph);
/* As saved. With `is_bare`, a higher-order operator's only result is in no tuple. */
void p2b_keep_call(const p2b_saved_call *call, bool is_bare, p2b_graph *graph);

#endif
