/* Where a model's external data lies, and by which name, so that both the onnx package and ONNX Runtime take it.
 * They want a plain file beside the path by which they open the model. */
#ifndef P2B_ONNX_EXTERNAL_DATA_H
#define P2B_ONNX_EXTERNAL_DATA_H

#include "bridge/base/context.h"

typedef struct {
    const char *path; /* beside the model's file. Its last part is the location that the model gives */
    const char *copy; /* beside a link that leads to the model from another folder; else NULL */
} p2b_data_files;

/* For a model whose path is no link. */
const char *p2b_data_path(p2b_context *ctx, const char *model);

/* Both fail if the model that is written to `path` could not be loaded. */
p2b_data_files p2b_data_files_of(p2b_context *ctx, const char *path);
const char *p2b_archive_location(p2b_context *ctx, const char *archive, const char *path);

#endif
