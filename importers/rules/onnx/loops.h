/* Repeating a step: what Loop, Scan and the recurrent layers share. */
#ifndef P2B_ONNX_LOOPS_H
#define P2B_ONNX_LOOPS_H

#include "importers/driver/rule.h"

/* What a step is given, and what it gives back. */
typedef struct {
    p2b_values carried;
    p2b_values slices;  /* one of each scanned tensor; or one for each stacked result */
    p2b_value *number;  /* given: how many rounds came before */
    p2b_value *goes_on; /* given back: a bool tensor without axes, or NULL for true */
    bool is_unsettled;  /* given back: the step has learnt something, and must be translated again */
} p2b_round;

typedef struct {
    p2b_round (*step)(p2b_call *c, const void *data, p2b_round given);
    const void *data;
    p2b_values initial;
    p2b_values scanned; /* along axis 0. With these, there is a count and no condition */
    p2b_sym *count;     /* the most rounds, or NULL */
    p2b_value *starts;  /* as goes_on, before the first round */
    bool is_cheap;      /* a step is a few nodes, so a few rounds are spelled out */
    bool is_rest;       /* the first round is done, so the numbers start at 1 */
} p2b_loop;

/* The last carried values, then the stacked ones. `step` may be called several times, each in another graph. */
p2b_values p2b_repeat(p2b_call *c, const p2b_loop *loop);

/* Whether the bool tensor `x` is true, as a condition that a run can check. */
p2b_sym *p2b_read_truth(p2b_call *c, p2b_value *x);
/* Whether there is a first round. */
p2b_sym *p2b_has_rounds(p2b_call *c, const p2b_loop *loop);
/* The same loop over two tensors for each sequence that it carries. */
p2b_values p2b_repeat_with_sequences(p2b_call *c, const p2b_loop *loop);

/* Closes the open body with copies of the results. */
void p2b_close_with_copies(p2b_call *c, p2b_graph *outer, p2b_values results);
/* The type that fits both: a size in which they differ is unknown. NULL if their ranks differ. */
p2b_value *p2b_common_type(p2b_call *c, const p2b_value *a, const p2b_value *b);

#endif
