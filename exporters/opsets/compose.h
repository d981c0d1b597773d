/* Private to compose.c and the files that hold its longer compositions. */
#ifndef P2B_COMPOSE_H
#define P2B_COMPOSE_H

#include "exporters/builder/rule.h"

/* `node` is an ONNX node that has not been placed. */
typedef p2b_value *p2b_composition(const p2b_call *c, const p2b_node *node);

p2b_composition p2b_sample_grid, p2b_align_regions;

bool p2b_attribute_is(const p2b_node *node, const char *name, const char *text);

#endif
