/* Tells which of PyTorch's overloads a call means, and spells a node's call so that it means the same. */
#ifndef P2B_OVERLOADS_H
#define P2B_OVERLOADS_H

#include "bridge/formats/pt2/calls.h"
#include "bridge/ops/aten_schema.h"

/* For a name such as "add.Tensor". Without an overload, the first that the arguments fit. NULL if there is none. */
const p2b_schema *p2b_find_overload(const p2b_saved_call *call, const char *name);

/* The arguments of an ATen node, bound or as saved, and its `name`, such as "aten.add". Keywords and the overload are
 * left out where parsing would find the same again. */
p2b_values p2b_spell_call(p2b_context *ctx, const p2b_node *node, const char **name);

#endif
