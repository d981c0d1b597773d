/* Runs two models and compares their outputs. */
#ifndef P2B_VERIFY_VERIFY_H
#define P2B_VERIFY_VERIFY_H

#include "bridge/job.h"

/* Appends its report to the outcome. `target` may be NULL if a recording is asked for. */
void p2b_verify_models(const p2b_conversion *task);

#endif
