/* The commands that only look at models. Each appends what it prints to the conversion's `output`. */
#ifndef P2B_REPORTS_H
#define P2B_REPORTS_H

#include "bridge/job.h"

void p2b_inspect_model(const p2b_conversion *task);
void p2b_diff_models(const p2b_conversion *task);
void p2b_list_operators(const p2b_conversion *task);
/* `target` may be NULL if a recording is asked for. */
void p2b_verify_models(const p2b_conversion *task);

#endif
