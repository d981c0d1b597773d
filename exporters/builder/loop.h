/* An ONNX Loop for a rule whose formula iterates. Nodes made between opening and closing are its body. */
#ifndef P2B_BUILDER_LOOP_H
#define P2B_BUILDER_LOOP_H

#include "exporters/builder/rule.h"

typedef struct {
    p2b_value *round;   /* counts from 0, in an int64 tensor of rank 0 */
    p2b_value *goes_on; /* what the body gives as its condition: its own input, until that is replaced */
    p2b_value **state;  /* the tensors as the last round left them */
    p2b_value *rounds;
    p2b_values initial;
    p2b_graph *outer, *body;
} p2b_loop;

/* These two take ONNX's operands as they are. `rounds` may be NULL. */
p2b_loop p2b_begin_loop(const p2b_call *c, p2b_value *rounds, p2b_values initial);
/* `outputs` are the new state, and then what is stacked over the rounds. */
p2b_value *p2b_end_loop(const p2b_call *c, const p2b_loop *loop, p2b_values outputs, p2b_value *results);

/* `rounds` is a size or an int64 tensor of rank 0, and `initial` a list of tensors. */
p2b_loop p2b_open_loop(const p2b_call *c, p2b_value *rounds, p2b_value *initial);
/* `next` lists the new state, in the old types. With a mask `is_unfinished`, the loop ends as soon as none of it is
 * set. Returns the last state. */
p2b_value **p2b_close_loop(const p2b_call *c, const p2b_loop *loop, p2b_value *next, p2b_value *is_unfinished);

/* The largest of the reals in `counts`, as a number of rounds from 0 to `most`. NaN counts as 0. */
p2b_value *p2b_most_rounds(const p2b_call *c, p2b_value *counts, double most);

#endif
