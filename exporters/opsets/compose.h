/* The longer compositions. Each takes the call's ONNX node, and gives NULL if it cannot spell that out. */
#ifndef P2B_COMPOSE_H
#define P2B_COMPOSE_H

#include "exporters/builder/rule.h"

p2b_value *p2b_sample_grid(p2b_call *c), *p2b_align_regions(p2b_call *c);
/* For LayerNormalization, RMSNormalization and InstanceNormalization. */
p2b_value *p2b_spell_norm(p2b_call *c);
int p2b_first_normalized_axis(const p2b_call *c);

bool p2b_attribute_is(const p2b_node *node, const char *name, const char *text);

#endif
