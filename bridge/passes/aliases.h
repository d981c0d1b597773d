/* Follows which tensors of an ATen graph share memory, and what each holds after the writes so far.
 * The calls are those of the node that is being read; new nodes go to their builder's graph. */
#ifndef P2B_ALIASES_H
#define P2B_ALIASES_H

#include "bridge/ir/module.h"
#include "bridge/ops/build.h"

typedef struct p2b_aliases p2b_aliases;

p2b_aliases *p2b_aliases_new(const p2b_module *module);
/* Call this before the graph's nodes. The operands of a branch or loop must not be written to. */
void p2b_note_inputs(p2b_aliases *all, const p2b_graph *graph, bool are_operands);
/* Notes the node's results, while it still has its own arguments. Tells whether any may be a view. */
bool p2b_note_results(p2b_aliases *all, p2b_call *c);

/* An argument, with each tensor as it is now. A list is changed in place. */
p2b_value *p2b_read_now(p2b_aliases *all, const p2b_call *c, p2b_value *value);
/* `update` becomes the contents of `target`, and another name for it. */
void p2b_write_to(p2b_aliases *all, const p2b_call *c, p2b_value *target, p2b_value *update);
/* Whether the two tensors are views of one. */
bool p2b_have_one_base(const p2b_aliases *all, p2b_value *a, p2b_value *b);
/* Whether a weight or an input is changed for the example inputs. */
bool p2b_is_mutated(const p2b_aliases *all, const p2b_value *tensor);

/* The tensor that owns the memory of `x`, for an operator that addresses memory. The run fails at sizes where `x` lies
 * otherwise than recorded; with `needs_offset`, also where it starts elsewhere. */
p2b_value *p2b_storage_of(p2b_aliases *all, const p2b_call *c, p2b_value *x, bool needs_offset);

#endif
