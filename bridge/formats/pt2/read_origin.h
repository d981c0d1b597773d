#ifndef P2B_PT2_READ_ORIGIN_H
#define P2B_PT2_READ_ORIGIN_H

#include "bridge/containers/json.h"
#include "bridge/ir/graph.h"

/* Fills the module path and the source line from a node's `metadata`. `known` keeps what earlier nodes gave. */
void p2b_read_origin(p2b_context *ctx, p2b_map *known, p2b_span metadata, p2b_origin *origin);

#endif
