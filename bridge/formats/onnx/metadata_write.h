/* What an ONNX graph cannot say about a program, as JSON in the model's metadata. docs/metadata.md has the format. */
#ifndef P2B_ONNX_METADATA_WRITE_H
#define P2B_ONNX_METADATA_WRITE_H

#include "bridge/ir/module.h"

/* In the name of a node that checks something, this comes before what it demands. */
#define P2B_CHECK_MARK " checks: "
#define P2B_METADATA_KEY "pt2bridge"

enum {
    P2B_METADATA_VERSION = 1
};

/* A `dim_param` and what it stands for. */
typedef struct {
    const char *name;
    p2b_sym *size;
} p2b_named_size;

typedef P2B_VECTOR(p2b_named_size) p2b_named_sizes;

extern const char *const p2b_weight_kind_names[P2B_TENSOR_CONSTANT + 1];

const char *p2b_write_metadata(const p2b_module *module, p2b_named_sizes sizes);

#endif
