/* Patterns that ONNX Runtime's optimiser rewrites wrongly. hazards.c lists them, each with its reason. A remedy changes
 * no number, and is one that import drops or that no longer matches, so round trips do not pile them up. */
#ifndef P2B_ONNXRUNTIME_HAZARDS_H
#define P2B_ONNXRUNTIME_HAZARDS_H

#include "exporters/builder/rule.h"
#include "exporters/targets/onnxruntime/survey.h"

/* Gives the node a copy of its input `index`. No pattern reaches across that. */
void p2b_shield(const p2b_call *c, size_t index);

/* false_fusions.c */
p2b_value *p2b_shield_false_norm(p2b_call *c);
p2b_value *p2b_shield_false_gelu(p2b_call *c);

/* quantized_hazards.c */
p2b_value *p2b_unsign_right_factor(p2b_call *c);
p2b_value *p2b_shield_half_quantized(p2b_call *c);
p2b_value *p2b_shield_requantization(p2b_call *c);
p2b_value *p2b_shield_interpolation(p2b_call *c);

#endif
