/* Archives of PyTorch 2.1 to 2.8 are made to look like today's, so that nothing else has to know them. */
#ifndef P2B_PT2_LEGACY_CONTAINER_H
#define P2B_PT2_LEGACY_CONTAINER_H

#include "bridge/containers/json_write.h"
#include "bridge/containers/pickle.h"
#include "bridge/formats/pt2/archive.h"

/* legacy_container.c: gives the archive the entries of today's layout. Weights stay where they are. */
void p2b_modernize_archive(p2b_archive *archive, bool has_root);

/* The tables of weights and constants, while they are written. */
typedef struct {
    p2b_archive *archive;
    p2b_map *blobs, *parameters;
    size_t blob_count;
    p2b_json tables[2]; /* constants, then state */
    p2b_file *decoded;
} p2b_legacy_weights;

/* Adds a constant that PyTorch 2.1 kept in a graph, as base64. Returns the record of its type. */
const p2b_json *p2b_add_graph_constant(p2b_legacy_weights *weights, const char *key, p2b_span encoded);

/* legacy_program.c: the program in today's dialect. It notes the keys of parameters, and adds constants. */
const char *p2b_modernize_program(p2b_legacy_weights *weights, p2b_span program);

#endif
