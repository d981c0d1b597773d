/* An archive's guards: conditions on the inputs, worded as Python, as in L['x'].size()[0] % 2 == 0. */
#ifndef P2B_PT2_GUARDS_H
#define P2B_PT2_GUARDS_H

#include "bridge/ir/graph.h"

/* The guard as the text of a size expression. `named` maps an input's name to its place in `inputs`. NULL if the guard
 * is about anything but the inputs' sizes and numbers. */
const char *p2b_guard_as_expression(p2b_context *ctx, const char *guard, p2b_values inputs, const p2b_map *named);

#endif
