/* Private to the archive reader: what its files share. */
#ifndef P2B_PT2_READER_H
#define P2B_PT2_READER_H

#include "bridge/formats/pt2/archive.h"
#include "bridge/formats/pt2/vocabulary.h"

/* A graph repeats a few records many times, so each text is read once. */
typedef struct {
    p2b_context *ctx;
    bool is_as_saved;
    p2b_map *records, *expressions;
} p2b_type_reader;

/* read_types.c */

/* A new value. A tensor that ONNX cannot hold, such as a sparse one, has P2B_NO_DTYPE. */
p2b_value *p2b_read_tensor_type(p2b_type_reader *reader, p2b_span record);
p2b_value *p2b_read_scalar_type(p2b_type_reader *reader, p2b_span record);
p2b_sym *p2b_read_expression(p2b_type_reader *reader, const char *text);
/* The payload of `as_int`, `as_float` or `as_bool`; NULL for another variant. */
p2b_sym *p2b_read_literal(p2b_context *ctx, const char *variant, json_object *payload);
const char *p2b_read_device(p2b_context *ctx, json_object *device);

/* read_weights.c: fills the module's weights from the archive's two tables, without reading a blob. All outside the
 * state dict are tensor constants until the signature says otherwise. Returns the weights by key. */
p2b_map *p2b_read_weights(p2b_module *module, const p2b_archive *archive, p2b_type_reader *types);

/* read_graph.c. A subgraph keeps its own inputs. */
p2b_graph *p2b_read_graph(p2b_type_reader *types, p2b_span graph);

/* onnx_names.c: does nothing if the archive has no such entry. */
void p2b_read_originals(p2b_module *module, const p2b_archive *archive);

#endif
