/* Rules write nodes of opset 18, and a user's function those of its own opset. Here they become the model's. */
#ifndef P2B_OPSETS_H
#define P2B_OPSETS_H

#include "bridge/ops/onnx_schema.h"
#include "exporters/builder/exporter.h"

/* Replaces the nodes that the opset cannot say or run by nodes that it can. */
void p2b_compose_for_opset(p2b_exporter *exporter);
/* The longer compositions. Each takes the call's ONNX node, and gives NULL if it cannot spell that out. */
p2b_value *p2b_sample_grid(p2b_call *c), *p2b_align_regions(p2b_call *c);
/* For LayerNormalization, RMSNormalization and InstanceNormalization. */
p2b_value *p2b_spell_norm(p2b_call *c);
int p2b_first_normalized_axis(const p2b_call *c);

/* Whether the call's node has one of the words as its attribute `name`. */
bool p2b_says(const p2b_call *c, const char *name, const char *words);

/* Rewrites a valid node of the opset `from` for `to`. Returns why that is impossible, as words that follow the
 * operator's name, or NULL. The node's old list of arguments is left as it was. */
const char *p2b_convert_version(p2b_context *ctx, p2b_node *node, int from, int to);

/* Casts around branches and loops and inside their subgraphs, if the opset lets them pass no bfloat16. */
void p2b_widen_control_flow(p2b_exporter *exporter);

/* Respells all nodes for the module's opset. If it has none, it gets the first from 18 on that fits all of them.
 * Refusals are noted. */
void p2b_fit_opset(p2b_exporter *exporter);

#endif
