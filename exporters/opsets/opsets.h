/* Rules write nodes of opset 18, and a user's function those of its own opset. Here they become the model's. */
#ifndef P2B_OPSETS_H
#define P2B_OPSETS_H

#include "bridge/ir/module.h"
#include "bridge/ops/onnx_schema.h"
#include "exporters/builder/rule.h"

/* For a new node that the opset cannot say or run: its result, from nodes that it can. NULL for any other. */
p2b_value *p2b_compose_for_opset(const p2b_call *c, const p2b_node *node);

/* Rewrites a valid node of the opset `from` for `to`. Returns why that is impossible, as words that follow the
 * operator's name, or NULL. The node's old list of arguments is left as it was. */
const char *p2b_convert_version(p2b_context *ctx, p2b_node *node, int from, int to);

/* Appends an If or a Loop to `graph`, with casts around it and inside its subgraphs. */
void p2b_append_without_bfloat16(p2b_context *ctx, p2b_graph *graph, p2b_node *node);

/* Respells all nodes for the module's opset. If it has none, it gets the first from 18 on that fits all of them.
 * Refusals are noted. */
void p2b_fit_opset(p2b_module *module);

#endif
