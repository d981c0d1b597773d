/* What functionalization needs to know of view operators. */
#ifndef P2B_VIEWS_H
#define P2B_VIEWS_H

#include "bridge/ops/build.h"

/* The expressions are conditions on sizes. */
typedef struct {
    p2b_value *source; /* NULL if it never shares */
    p2b_sym *shares;
    bool reads_strides; /* `shares` relies on the recorded strides of `source` */
    p2b_sym *is_unsure; /* `shares` may be wrong even so */
    p2b_sym *is_moved;  /* the result has other strides than the recorded ones */
} p2b_sharing;

/* For result `index` of the call's node, which is a tensor. */
p2b_sharing p2b_find_sharing(p2b_call *c, size_t index);

/* Whether such a view can show one element twice. */
bool p2b_may_overlap(const p2b_op *op);
/* Whether it shows other numbers than its source has, such as an imaginary part. */
bool p2b_reinterprets(const p2b_op *op);
/* Whether a new tensor from it has its axes in the order in which its operands have them in memory. */
bool p2b_keeps_order(const p2b_op *op);

/* Makes result `index` of the call's node anew, as a view of `source`. */
p2b_value *p2b_replay_view(p2b_call *c, size_t index, p2b_value *source);

/* `source` with `update` written into the part that result `index` of the call's node shows. */
p2b_value *p2b_write_through_view(p2b_call *c, size_t index, p2b_value *source, p2b_value *update);

/* 0, 1, 2... in the shape of `x`, and `x` with `update` written to some of these positions. */
p2b_value *p2b_positions_in(const p2b_call *c, p2b_value *x);
p2b_value *p2b_put_at(const p2b_call *c, p2b_value *x, p2b_value *positions, p2b_value *update);

#endif
