/* What layers need of their input's sizes. A kernel that is given too little may answer anyway, or end the process. */
#ifndef P2B_BUILDER_EXTENTS_H
#define P2B_BUILDER_EXTENTS_H

#include "exporters/builder/rule.h"

/* The run fails unless `size` is at least `least`. Returns the check, if one is needed. */
p2b_value *p2b_demand_extent(const p2b_call *c, p2b_sym *size, p2b_sym *least, const char *what);
/* The run fails if an axis from `first` on is empty. */
void p2b_demand_filled_from(const p2b_call *c, const p2b_value *x, int first);

bool p2b_depends_on_data(p2b_sym *size);
/* Whether an axis from `first` on is empty, or has a size that depends on data and may be 0. */
bool p2b_may_select_nothing(const p2b_value *x, int first);

/* `x`, with one slice of zeros in place of none along `axis`. */
p2b_value *p2b_never_empty(const p2b_call *c, p2b_value *x, int axis);
/* Takes that slice from a result again. `size` is what the axis had. */
p2b_value *p2b_cut_back(const p2b_call *c, p2b_value *y, int axis, p2b_sym *size);

#endif
