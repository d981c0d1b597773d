/* Which results share memory with an argument, and at which sizes. */
#ifndef P2B_SHARING_H
#define P2B_SHARING_H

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

#endif
