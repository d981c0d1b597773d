/* The longer rewrites of the tables in formulas.c, kernel_faults.c and hazards.c, which give the reason for each. */
#ifndef P2B_ONNXRUNTIME_WORKAROUNDS_H
#define P2B_ONNXRUNTIME_WORKAROUNDS_H

#include "exporters/targets/onnxruntime/onnxruntime.h"

typedef p2b_value *p2b_workaround(p2b_call *c);

/* integers.c */
p2b_workaround p2b_raise_integers, p2b_divide_integers, p2b_find_integer_extreme;
/* sums.c */
p2b_workaround p2b_sum_without_drift, p2b_average_planes, p2b_condition_norm;
/* empty_tensors.c */
p2b_workaround p2b_multiply_empty_batches, p2b_rank_no_rows, p2b_recur_over_nothing, p2b_normalize_nothing;
/* max_pools.c */
p2b_workaround p2b_repair_max_pool;
/* false_fusions.c */
p2b_workaround p2b_shield_false_norm, p2b_shield_false_gelu;
/* quantized_hazards.c */
p2b_workaround p2b_unsign_right_factor, p2b_shield_half_quantized, p2b_shield_requantization, p2b_shield_interpolation;

/* Gives the node a copy of its input `index`. No pattern reaches across that. */
void p2b_shield(const p2b_call *c, size_t index);
/* Whether the ONNX nodes that make `x` give a mean of the order of the spread, unlike raw data. */
bool p2b_has_small_mean(const p2b_value *x);

/* What the rule of the call's ATen node gives. */
static inline p2b_value *p2b_by_rule(p2b_call *c)
{
    return p2b_exporter_of(c)->rules[c->node->op->id]->lower(c);
}

#endif
