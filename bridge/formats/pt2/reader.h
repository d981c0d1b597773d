/* Private to the archive reader: what its files share. */
#ifndef P2B_PT2_READER_H
#define P2B_PT2_READER_H

#include "bridge/formats/pt2/archive.h"
#include "bridge/formats/pt2/vocabulary.h"

/* Where the graph takes an attribute of a tensor subclass. */
typedef struct {
    p2b_value *subclass, *result;
    const char *attribute;
} p2b_access;

/* A graph repeats a few records many times, so each text is read once. */
typedef struct {
    p2b_context *ctx;
    bool is_as_saved;
    p2b_map *records, *expressions;
    P2B_VECTOR(p2b_access) accesses;
    p2b_map *subclasses; /* the keys of the weights that are, by value. NULL if there are none */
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

/* read_subclass.c */

typedef struct {
    const char *path; /* such as ".qdata" */
    p2b_value *type;
    p2b_zip_entry *blob; /* NULL if it is missing */
} p2b_inner_tensor;

typedef P2B_VECTOR(p2b_inner_tensor) p2b_inner_tensors;

/* None if the entry holds another kind of object. */
p2b_inner_tensors p2b_read_subclass(const p2b_archive *archive, p2b_zip_entry *entry, const char *owner);
/* Puts the inner tensors' weights in the place of the graph's accesses. */
void p2b_bind_inner_tensors(const p2b_type_reader *types, const p2b_module *module, const p2b_map *weights);

/* read_graph.c. A subgraph keeps its own inputs. */
p2b_graph *p2b_read_graph(p2b_type_reader *types, p2b_span graph);

/* output_keys.c: does nothing if the output tree cannot be read. */
void p2b_read_output_keys(p2b_module *module, p2b_span tuple_fields);

/* onnx_names.c: does nothing if the archive has no such entry. */
void p2b_read_originals(p2b_module *module, const p2b_archive *archive, const char *custom);

#endif
