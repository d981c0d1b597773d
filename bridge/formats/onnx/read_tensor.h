/* Finds the elements of an ONNX model's tensors, without reading them where the file has them as they are. */
#ifndef P2B_ONNX_READ_TENSOR_H
#define P2B_ONNX_READ_TENSOR_H

#include "bridge/formats/onnx/wire.h"
#include "bridge/ir/graph.h"

typedef struct {
    p2b_context *ctx;
    p2b_wire *wire;
    const char *output; /* a path that must not be one of the model's files */
    p2b_map *files;     /* of external data, by location and by resolved path */
    p2b_file *decoded;
    double stored_bytes, referred_bytes;
} p2b_tensor_reader;

/* P2B_NO_DTYPE for one that an archive cannot hold. */
p2b_dtype p2b_dtype_from_onnx(int64_t number);
/* `bits` is 0 unless the type is an integer of less than a byte. */
p2b_packing p2b_packing_from_onnx(int64_t number);
/* Such as "string" or "int4". */
const char *p2b_onnx_type_name(p2b_context *ctx, int64_t number);

/* Why an archive cannot hold it, or NULL. Reading such a tensor fails with P2B_UNSUPPORTED. */
const char *p2b_onnx_tensor_refusal(p2b_context *ctx, const Onnx__TensorProto *message);
p2b_value *p2b_read_onnx_tensor(p2b_tensor_reader *reader, const Onnx__TensorProto *message, const char *name);

#endif
