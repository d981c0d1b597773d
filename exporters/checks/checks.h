/* What makes a run fail where PyTorch raises an error. Rules need only the demands in rule.h. */
#ifndef P2B_CHECKS_H
#define P2B_CHECKS_H

#include "exporters/lowering.h"

/* bounds.c */

/* Demands what the archive states of the inputs: ranges, equal sizes and guards. */
void p2b_check_inputs(const p2b_call *c, const p2b_module *module);
/* Demands the recorded range of a symbol that a node has just read from data. */
void p2b_check_range(const p2b_call *c, p2b_sym *symbol, bool is_size);

/* ties.c */

/* After cleaning: gives each check a reader, since a runtime may skip a node that has none. */
void p2b_tie_checks(p2b_module *module);

#endif
