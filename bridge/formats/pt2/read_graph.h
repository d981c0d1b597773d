#ifndef P2B_PT2_READ_GRAPH_H
#define P2B_PT2_READ_GRAPH_H

#include "bridge/formats/pt2/read_types.h"

/* Reads an archive's graph as ATen. Arithmetic on sizes leaves expressions, not nodes. A subgraph keeps its own inputs.
 * A node that we cannot represent is noted as a refusal and left out, so its results have no producer. */
p2b_graph *p2b_read_graph(p2b_type_reader *types, p2b_span graph);

#endif
