/* The passes for what ONNX Runtime lacks or gets wrong. */
#ifndef P2B_ONNXRUNTIME_H
#define P2B_ONNXRUNTIME_H

#include "exporters/builder/exporter.h"

/* For ATen nodes, in place of their rules. */
extern const p2b_rewrite p2b_onnxruntime_formulas[];

/* Rewrites the nodes whose kernels would be wrong, or end the process. */
void p2b_avoid_kernel_faults(p2b_exporter *exporter);

/* ATen: gives each float8_e8m0fnu tensor the dtype uint8. It must come just before lowering. */
void p2b_hold_e8m0_as_bits(p2b_module *module);

/* Makes Sigmoid and Tanh exact, and rounds float16, where a later node would magnify the difference. */
void p2b_protect_sensitive_values(p2b_exporter *exporter);

/* Respells the patterns that ONNX Runtime's optimiser would rewrite wrongly, in the opset that is settled. */
void p2b_avoid_optimizer_hazards(p2b_exporter *exporter);

/* Gives a reader to each weight that has none. */
void p2b_read_unused_weights(p2b_exporter *exporter);

#endif
