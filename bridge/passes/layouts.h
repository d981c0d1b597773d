/* What follows from a tensor's recorded strides, as conditions on its sizes. PyTorch traces as if no dynamic size were
 * 1, but ignores the stride of such an axis when it runs. A value that a pass made is row-major. */
#ifndef P2B_LAYOUTS_H
#define P2B_LAYOUTS_H

#include "bridge/ops/build.h"

bool p2b_holds_for_example(p2b_sym *condition);

p2b_sizes p2b_strides_of(const p2b_call *c, const p2b_value *x);
/* Whether the elements of `x` lie where `strides` would put them. */
p2b_sym *p2b_has_strides(const p2b_call *c, const p2b_value *x, p2b_sizes strides);
p2b_sym *p2b_lies_row_major(const p2b_call *c, const p2b_value *x);
/* Whether a view of `x` can have these sizes. */
p2b_sym *p2b_can_view(const p2b_call *c, const p2b_value *x, p2b_sizes sizes);
/* Whether PyTorch's suggest_memory_format() gives one of the channels-last formats. */
p2b_sym *p2b_looks_channels_last(const p2b_call *c, const p2b_value *x);
/* Whether the axes of `x` nest in memory, so that no two elements share a place. */
p2b_sym *p2b_has_distinct_elements(const p2b_call *c, const p2b_value *x);

/* The axes of `x` from the largest stride to the smallest. Refuses if `x` has gaps or overlaps in its storage. */
p2b_sizes p2b_memory_order(const p2b_call *c, const p2b_value *x);

#endif
