/* Rewrites that several targets use. Their tables say why. */
#ifndef P2B_TARGETS_REMEDIES_H
#define P2B_TARGETS_REMEDIES_H

#include "exporters/targets/targets.h"

typedef p2b_value *p2b_remedy(p2b_call *c);

/* IsNaN, as a comparison with itself. */
p2b_remedy p2b_compare_with_itself;
/* A Cast to a narrow integer, of a number that has been wrapped into its range. */
p2b_remedy p2b_wrap_before_narrowing;
/* Gather, GatherElements and ScatterElements, with a check of their indices. */
p2b_remedy p2b_demand_indices;
p2b_value *p2b_index_check(p2b_call *c); /* the same, but it gives the check, or NULL */
/* A Clip of integers, as Max and Min. */
p2b_remedy p2b_clip_by_extremes;
/* GatherElements, of a tensor that is no larger than the indices along the other axes. */
p2b_remedy p2b_cut_to_indices;

/* Whether the node is a run-time check: see checks/demands.c. */
static inline bool p2b_is_check(const p2b_node *node)
{
    return node->must_stay && node->demand;
}

/* `x`, an integer that is no narrower than int32, wrapped into the range of `narrow`. */
p2b_value *p2b_wrapped_into(const p2b_call *c, p2b_value *x, p2b_dtype narrow);

#endif
