/* What the public functions share: a job's options, and running a conversion under a guard. */
#ifndef P2B_JOB_H
#define P2B_JOB_H

#include "bridge/options.h"

typedef struct {
    p2b_context *ctx;
    const p2b_options *options;
    const char *source, *target; /* with no target, nothing is written */
} p2b_conversion;

/* Runs `convert` in a new context, closes its files, and leaves its report in the job. */
p2b_status p2b_job_run(p2b_job *job, void (*convert)(const p2b_conversion *), const char *source, const char *target);

#endif
