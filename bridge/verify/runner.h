/* A process that has loaded one model, and runs it on request. Whatever goes wrong with the process is P2B_SYSTEM. */
#ifndef P2B_VERIFY_RUNNER_H
#define P2B_VERIFY_RUNNER_H

#include "bridge/containers/json_write.h"
#include "bridge/verify/model.h"
#include "bridge/verify/npz.h"

typedef struct p2b_runner p2b_runner;

typedef struct {
    const char *error;   /* why the model did not run on these inputs, or NULL */
    p2b_tensors outputs; /* NULL for one that is no tensor */
    bool has_crashed;
} p2b_answer;

/* Returns while the model loads. A user's runner serves only B. */
p2b_runner *p2b_start_runner(p2b_context *ctx, const p2b_model *model, const p2b_options *options, bool is_reference);
/* Takes NULL too. Until then, Windows lets nobody move the model's files. */
void p2b_stop_runner(p2b_runner *runner);
/* Asks for the outputs or, if there are any `values`, for those inner values. */
p2b_answer p2b_ask(p2b_runner *runner, p2b_tensors inputs, p2b_strings values);
/* The same, but the first few crashes are errors like any other, and the process starts again. */
p2b_answer p2b_ask_at_a_venture(p2b_runner *runner, p2b_tensors inputs, p2b_strings values);
/* With each real weight off by about `grain` of its size. A negative one moves them the other way. */
p2b_answer p2b_ask_shaken(p2b_runner *runner, p2b_tensors inputs, double grain, size_t seed);
/* For an archive: see weights.py. `changes` refer to `arrays` by position. Returns why they cannot be made, or NULL. */
const char *p2b_change_weights(p2b_runner *runner, const p2b_json *changes, p2b_tensors arrays);

#endif
