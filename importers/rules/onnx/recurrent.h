/* What the two ways to translate a recurrent layer share. */
#ifndef P2B_ONNX_RECURRENT_H
#define P2B_ONNX_RECURRENT_H

#include "importers/driver/rule.h"

typedef struct {
    int gates, directions;
    bool is_reversed;     /* the only direction is backwards */
    p2b_value *x;         /* [steps, batch, features] */
    p2b_value *states[2]; /* [directions, batch, hidden]. Only an LSTM has the second */
    p2b_value *lengths;   /* NULL if every sequence has all the steps */
    bool is_quantized;    /* its weights are transposed integers, and each product quantises its input */
} p2b_recurrence;

/* A list of the hidden states as [steps, directions, batch, hidden], and the last `states`. */
p2b_value *p2b_recur_by_steps(p2b_call *c, const p2b_recurrence *layer);

#endif
