/* Rules write nodes of opset 18, and a user's function those of its own opset. Here they become the model's. */
#ifndef P2B_OPSETS_H
#define P2B_OPSETS_H

#include "bridge/ops/onnx_schema.h"
#include "exporters/builder/exporter.h"

/* Replaces the nodes that the opset cannot say or run by nodes that it can. */
void p2b_compose_for_opset(p2b_exporter *exporter);

/* Rewrites a valid node of the opset `from` for `to`. Returns why that is impossible, as words that follow the
 * operator's name, or NULL. The node's old list of arguments is left as it was. */
const char *p2b_convert_version(p2b_context *ctx, p2b_node *node, int from, int to);

/* Casts around branches and loops and inside their subgraphs, if the opset lets them pass no bfloat16. */
void p2b_widen_control_flow(p2b_exporter *exporter);

/* Respells all nodes for the module's opset. If it has none, it gets the first from 18 on that fits all of them.
 * Refusals are noted. */
void p2b_fit_opset(p2b_exporter *exporter);

#endif
