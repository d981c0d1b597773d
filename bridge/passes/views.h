/* What functionalization needs to know of view operators. */
#ifndef P2B_VIEWS_H
#define P2B_VIEWS_H

#include "bridge/ops/build.h"

/* The tensor whose memory result `index` of the call's node shares, as a place among its arguments; or NULL. */
p2b_value **p2b_viewed_argument(p2b_call *c, size_t index);

/* Makes result `index` of the call's node anew, as a view of `source`. */
p2b_value *p2b_replay_view(p2b_call *c, size_t index, p2b_value *source);

/* `source` with `update` written into the part that result `index` of the call's node shows. */
p2b_value *p2b_write_through_view(p2b_call *c, size_t index, p2b_value *source, p2b_value *update);

/* The same for a view that shows other numbers than its source has, such as an imaginary part. NULL for other views. */
p2b_value *p2b_undo_reinterpretation(const p2b_call *c, p2b_value *source, p2b_value *update);
/* Refuses the call's node if it is a resolve_conj or resolve_neg that may have copied `source`. */
void p2b_check_resolution(const p2b_call *c, const p2b_value *source);

/* The axes of `x` from the largest stride to the smallest. Refuses if `x` has gaps or overlaps in its storage. */
p2b_sizes p2b_memory_order(const p2b_call *c, const p2b_value *x);

#endif
