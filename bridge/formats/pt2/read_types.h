/* An archive's records of tensor types and symbolic scalars. */
#ifndef P2B_PT2_READ_TYPES_H
#define P2B_PT2_READ_TYPES_H

#include "bridge/containers/json.h"
#include "bridge/ir/graph.h"

/* A graph repeats a few records many times, so each text is read once. */
typedef struct {
    p2b_context *ctx;
    p2b_map *records, *expressions;
} p2b_type_reader;

p2b_type_reader *p2b_type_reader_new(p2b_context *ctx);
/* A new value. A tensor that ONNX cannot hold, such as a sparse one, has P2B_NO_DTYPE. */
p2b_value *p2b_read_tensor_type(p2b_type_reader *reader, p2b_span record);
p2b_value *p2b_read_scalar_type(p2b_type_reader *reader, p2b_span record);
/* The payload of `as_int`, `as_float` or `as_bool`; NULL for another variant. */
p2b_sym *p2b_read_literal(p2b_context *ctx, const char *variant, json_object *payload);

#endif
