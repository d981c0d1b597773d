/* PyTorch leaves open which of several equal elements topk and kthvalue name. Where ties are common and rows are
 * short, these retrace the partitions of its CPU kernels, so that the positions agree all the same. */
#ifndef P2B_REDUCTIONS_TOPK_TIES_H
#define P2B_REDUCTIONS_TOPK_TIES_H

#include "exporters/builder/rule.h"

enum {
    P2B_SHORT_ROW = 16 /* up to here, the C++ library sorts by insertion, which is stable */
};

bool p2b_follows_ties(const p2b_call *c, const p2b_value *x, int axis);

/* Both give the positions in each row along the last axis, reordered so that the right one stands at `place`. */

/* Those before `place` are sorted too, if `is_sorted`. */
p2b_value *p2b_top_k_order(p2b_call *c, p2b_value *rows, p2b_sym *place, bool is_descending, bool is_sorted);
p2b_value *p2b_kth_value_order(p2b_call *c, p2b_value *rows, p2b_sym *place);

#endif
