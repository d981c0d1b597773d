/* From an archive to an ONNX model. */
#ifndef P2B_EXPORT_H
#define P2B_EXPORT_H

#include "bridge/ir/module.h"
#include "bridge/job.h"
#include "exporters/builder/exporter.h"

void p2b_export_archive(const p2b_conversion *conversion);
p2b_supports p2b_exported_operators(p2b_context *ctx);
/* The passes between two, and those too, by the names that --dump-after takes. */
const p2b_exporter *p2b_run_export_passes(p2b_module *module, const p2b_options *options, const char *first,
                                          const char *last);

#endif
