/* ONNX's Attention, for the rule and for the fusion that finds it spelled out. */
#ifndef P2B_RULES_ATTENTION_H
#define P2B_RULES_ATTENTION_H

#include "exporters/builder/rule.h"

typedef struct {
    p2b_value *query, *key, *value;
    p2b_value *mask, *scale; /* either may be NULL. The mask is added */
    bool is_causal;
} p2b_attention;

/* With `has_groups`, there may be fewer heads of keys than of queries. */
bool p2b_suits_attention(p2b_call *c, const p2b_attention *a, bool has_groups);
p2b_value *p2b_emit_attention(p2b_call *c, const p2b_attention *a);

#endif
