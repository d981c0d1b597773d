/* An ONNX module as protobuf messages. */
#ifndef P2B_ONNX_WRITE_MESSAGE_H
#define P2B_ONNX_WRITE_MESSAGE_H

#include <onnx.pb-c.h>

#include "bridge/ir/module.h"

/* A tensor of the model. Its raw_data has the true length, and the address of `tensor` as a marker. */
typedef struct {
    Onnx__TensorProto *message;
    const p2b_tensor *tensor;
} p2b_stored_tensor;

typedef struct {
    Onnx__ModelProto *model;
    P2B_VECTOR(p2b_stored_tensor) tensors;
} p2b_onnx_message;

/* Every value but a constant must have its name. */
p2b_onnx_message p2b_onnx_message_of(const p2b_module *module);

Onnx__StringStringEntryProto *p2b_onnx_entry(p2b_context *ctx, const char *key, const char *value);

#endif
