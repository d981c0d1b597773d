/* What the public functions share: a job's options, and running a conversion under a guard. */
#ifndef P2B_JOB_H
#define P2B_JOB_H

#include "bridge/options.h"

/* What a command found, besides its failures and warnings. */
typedef struct {
    p2b_buffer text;
    bool differs;
} p2b_outcome;

/* A line of `pt2bridge ops`. `limits` may be NULL. */
typedef struct {
    const char *name, *limits;
} p2b_support;

typedef P2B_VECTOR(p2b_support) p2b_supports;

typedef struct {
    p2b_context *ctx;
    const p2b_options *options;
    const char *source, *target; /* with no target, nothing is written */
    p2b_outcome *outcome;
    FILE *stream; /* takes a text that is too long for the outcome */
} p2b_conversion;

/* Runs `convert` in a new context, closes its files, and leaves its report in the job. `needed` of the two
 * paths must be given. */
p2b_status p2b_job_run(p2b_job *job, void (*convert)(const p2b_conversion *), int needed, const char *source,
                       const char *target);
/* The same, for a call that reads `source` and writes to `stream`. */
p2b_status p2b_job_print(p2b_job *job, void (*print)(const p2b_conversion *), const char *source, FILE *stream);
/* Runs `print` with a stream whose text becomes the outcome's. */
void p2b_print_to_outcome(const p2b_conversion *conversion, void (*print)(const p2b_conversion *));

#endif
