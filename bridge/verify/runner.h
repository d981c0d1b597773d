/* A process that has loaded one model, and runs it on request. Whatever goes wrong with the process is P2B_SYSTEM. */
#ifndef P2B_VERIFY_RUNNER_H
#define P2B_VERIFY_RUNNER_H

#include "bridge/verify/model.h"
#include "bridge/verify/npz.h"

typedef struct p2b_runner p2b_runner;

typedef struct {
    const char *error;   /* why the model did not run on these inputs, or NULL */
    p2b_tensors outputs; /* NULL for one that is no tensor */
} p2b_answer;

/* Returns while the model loads. A user's runner serves only B. */
p2b_runner *p2b_start_runner(p2b_context *ctx, const p2b_model *model, const p2b_options *options, bool is_reference);
/* Asks for the outputs or, if there are any `values`, for those inner values. */
p2b_answer p2b_ask(p2b_runner *runner, p2b_tensors inputs, p2b_strings values);

#endif
