/* What makes a run fail where PyTorch raises an error. Rules need only the demands in rule.h. */
#ifndef P2B_CHECKS_H
#define P2B_CHECKS_H

#include "exporters/builder/exporter.h"

/* bounds.c */

/* Demands what the archive states of the inputs: ranges, equal sizes and guards. */
void p2b_check_inputs(const p2b_call *c, const p2b_module *module);
/* For a size or a number that a node has just read from data. If the recorded expression `was_known` before, that must
 * be its value. Otherwise it is a new symbol, which must be in its range. */
void p2b_check_found(const p2b_call *c, p2b_value *result, int axis, p2b_sym *recorded, bool was_known);

/* small_sizes.c */

/* Applies the rule of one of the program's nodes to its operands at their true sizes. If the rule cannot take those,
 * a run fails unless they are the recorded ones. */
p2b_value *p2b_apply_at_true_sizes(const p2b_call *c);
/* The lowered value, with a check that it has the recorded sizes. */
p2b_value *p2b_as_recorded(const p2b_call *c, p2b_value *recorded);
/* The recorded sizes, which PyTorch's guards often make simpler, except where they may be untrue. */
p2b_sizes p2b_true_sizes(const p2b_call *c, p2b_sizes ours, p2b_sizes recorded);
/* Gives the recorded `type` a new symbol for this axis, whose size only a run tells. */
void p2b_loosen_axis(const p2b_call *c, p2b_value *type, int axis);
bool p2b_may_differ(const p2b_call *c, p2b_sym *size, p2b_sym *recorded);
/* Whether a rule has read this size from the elements of a tensor. */
bool p2b_is_from_data(const p2b_call *c, p2b_sym *size);
/* Demands a condition that tracing proved, if it may fail at a size of 1 or 0. */
void p2b_recheck(const p2b_call *c, p2b_sym *condition, const char *what);

/* operands.c */

/* The call's node is a copy of `recorded` with lowered operands, which this may replace. */
void p2b_check_operands(const p2b_call *c, const p2b_node *recorded);

/* signs.c */

bool p2b_is_never_negative(const p2b_call *c, const p2b_value *x);

/* squeezed_axes.c */

/* For each of the program's nodes, before its rule. */
void p2b_follow_squeezed_axes(const p2b_call *call);
/* Demands that PyTorch would give this value its recorded rank. */
void p2b_demand_unsqueezed(void *call, p2b_value *recorded);

/* equalities.c */

/* After cleaning. */
void p2b_reduce_equality_checks(p2b_exporter *exporter);

/* ties.c */

/* After cleaning: gives each check a reader, since a runtime may skip a node that has none. */
void p2b_tie_checks(p2b_exporter *exporter);

#endif
