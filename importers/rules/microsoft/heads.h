/* What ONNX Runtime's attention operators share. Heads are laid out as (batch, head, position, feature). */
#ifndef P2B_MICROSOFT_HEADS_H
#define P2B_MICROSOFT_HEADS_H

#include "importers/driver/rule.h"

/* From an attribute that must be given. */
int64_t p2b_head_count(p2b_call *c, const char *name);
/* From and to (batch, position, head * feature). */
p2b_value *p2b_as_heads(const p2b_call *c, p2b_value *x, int64_t count);
p2b_value *p2b_joined_heads(const p2b_call *c, p2b_value *heads);
/* With the node's `scale`. `mask` is NULL, what to add to the scores, or which keys are visible. */
p2b_value *p2b_attend(p2b_call *c, p2b_value *query, p2b_value *key, p2b_value *value, p2b_value *mask, bool is_causal);

#endif
