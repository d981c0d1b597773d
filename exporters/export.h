/* From an archive to an ONNX model. */
#ifndef P2B_EXPORT_H
#define P2B_EXPORT_H

#include "bridge/job.h"

void p2b_export_archive(const p2b_conversion *conversion);
p2b_supports p2b_exported_operators(p2b_context *ctx);

#endif
