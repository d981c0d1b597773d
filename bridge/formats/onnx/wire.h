/* Protobuf's wire format, read through a small window. protobuf-c copies all that it unpacks and has no depth limit, so
 * it gets a checked copy of the model without the weights. */
#ifndef P2B_ONNX_WIRE_H
#define P2B_ONNX_WIRE_H

#include <onnx.pb-c.h>

#include "bridge/base/file.h"

typedef struct {
    int64_t start, end;
} p2b_byte_range;

typedef struct {
    p2b_context *ctx;
    p2b_file *file;
    uint8_t *window;
    p2b_byte_range shown;
    bool keeps_notes; /* the metadata of nodes, which can be most of a graph's bytes */
} p2b_wire;

typedef struct {
    uint64_t number;
    ProtobufCWireType type;
    p2b_byte_range payload;
} p2b_field;

p2b_wire *p2b_wire_open(p2b_context *ctx, p2b_file *file, bool keeps_notes);
/* These two move the start of `rest` past what they read. */
uint64_t p2b_wire_varint(p2b_wire *wire, p2b_byte_range *rest);
p2b_field p2b_wire_field(p2b_wire *wire, p2b_byte_range *rest);
void p2b_wire_read(p2b_wire *wire, int64_t start, void *bytes, size_t size);

/* In place of its data, each TensorProto has the p2b_byte_range of its own message as `raw_data`. */
Onnx__ModelProto *p2b_unpack_model(p2b_wire *wire);

#endif
