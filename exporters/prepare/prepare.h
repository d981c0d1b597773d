/* Passes over the ATen graphs, for operators whose meaning reaches beyond their own node. */
#ifndef P2B_PREPARE_H
#define P2B_PREPARE_H

#include "exporters/builder/exporter.h"

/* Gives the values within torch.vmap their batch axis. */
void p2b_expand_vmaps(p2b_module *module);
/* The products with a sparse matrix take its indices, its values and whether it is transposed, as one list. */
void p2b_unpack_sparse_matrices(p2b_module *module);
/* PyTorch records a fixed number of rows for a packed sequence. It follows from the lengths. */
void p2b_free_packed_rows(p2b_module *module);
/* Finds the decompositions whose vectors reach a result with their signs. */
void p2b_trace_vector_signs(p2b_exporter *exporter);

#endif
