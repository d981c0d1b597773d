/* The passes that fit a model to a runtime. Without --target, that is any runtime, and ONNX Runtime first. */
#ifndef P2B_TARGETS_H
#define P2B_TARGETS_H

#include "exporters/builder/exporter.h"

const p2b_target *p2b_target_for(p2b_context *ctx, const p2b_options *options);

/* The forms that more runtimes take and that cost ONNX Runtime nothing, and then the target's `rewrites`. */
void p2b_rewrite_for_target(p2b_exporter *exporter);
/* Casts around the nodes whose dtype ONNX, ONNX Runtime's CPU provider or the target lacks. Refusals are noted. */
void p2b_fill_runtime_gaps(p2b_exporter *exporter);
/* The target's `last_rewrites`. Refusals are noted. */
void p2b_finish_for_target(p2b_exporter *exporter);

/* For the files of this folder. */

extern const p2b_target p2b_openvino, p2b_opencv, p2b_tract, p2b_tensorrt;
extern const p2b_rewrite p2b_portable_forms[];
bool p2b_runs_without_casts(const p2b_call *c, const p2b_op *op, p2b_dtype dtype);
bool p2b_can_run(const p2b_call *c, p2b_op_id op, p2b_dtype dtype);

#endif
