/* Export, and the passes that finish an ONNX module after lowering. */
#ifndef P2B_EXPORT_H
#define P2B_EXPORT_H

#include "bridge/ir/module.h"
#include "bridge/job.h"

void p2b_export_archive(const p2b_conversion *conversion);

/* ATen: gives each float8_e8m0fnu tensor the dtype uint8. It must come just before lowering. */
void p2b_hold_e8m0_as_bits(p2b_module *module);

/* Makes Sigmoid and Tanh exact, and rounds float16, where a later node would magnify the difference. */
void p2b_protect_sensitive_values(p2b_module *module);

/* Casts around the nodes whose dtype ONNX or ONNX Runtime's CPU provider does not take. Refusals are noted. */
void p2b_fill_runtime_gaps(p2b_module *module);

/* Respells the patterns that ONNX Runtime's optimiser would rewrite wrongly, in the opset that is settled. */
void p2b_avoid_optimizer_hazards(p2b_module *module);

/* Gives each value its name in the file, and each output a value of its own. State keeps its keys. */
void p2b_name_values(p2b_module *module, const p2b_options *options);

/* Applies --dim-name, once the inputs have their names. */
void p2b_name_sizes(p2b_module *module, const p2b_options *options);

p2b_supports p2b_exported_operators(p2b_context *ctx);
/* Gives a reader to each weight that has none. */
void p2b_read_unused_weights(p2b_module *module);

#endif
