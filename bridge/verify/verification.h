/* The state that the files of verify share. */
#ifndef P2B_VERIFY_VERIFICATION_H
#define P2B_VERIFY_VERIFICATION_H

#include "bridge/job.h"
#include "bridge/ops/call.h"
#include "bridge/verify/closeness.h"
#include "bridge/verify/runner.h"

/* One set of inputs, in A's order, and what each model made of it. */
typedef struct {
    const char *title; /* such as "batch=3, length=9" */
    p2b_tensors inputs, expected, actual;
    P2B_VECTOR(p2b_tensors) probes; /* A's outputs for inputs that differ in their last bit, as far as needed */
    p2b_closeness *results;         /* by A's outputs; NULL until B has answered */
    const char *problem;
    bool was_repeated; /* by A, to see whether a wrong output is random */
} p2b_run;

/* What the graph does with an input that is no real number. */
typedef struct {
    p2b_sym *rows[2]; /* of the smallest table that it indexes in A, and in B */
    p2b_sym *number;  /* that `item` makes of it, whose bounds the program asserts */
    bool is_mask;
} p2b_input_use;

/* What changes in an output when A runs again on the same inputs. */
typedef struct {
    bool is_random;
    p2b_axes axes; /* those whose sizes change too, as the length of synthesised speech does */
} p2b_randomness;

typedef struct {
    const char *node, *operator_name, *module_path, *source_line; /* of B's node, and where A's comes from */
    const char *value, *reference_node, *detail, *method;
} p2b_divergence;

typedef struct {
    p2b_context *ctx;
    const p2b_options *options;
    p2b_model *a, *b; /* the second may be NULL */
    p2b_runner *reference, *candidate;
    size_t *input_partners, *output_partners; /* for each of A's, its position in B */
    bool pairs_inputs_by_name, pairs_outputs_by_name;
    p2b_input_use *uses;
    p2b_randomness *randomness; /* by A's outputs */
    P2B_VECTOR(p2b_run *) runs;
    p2b_strings notes;
    double grain; /* the relative error of each layer that the models own to: 0 unless one is rounded or quantised */

    const char *problem; /* the first difference, or NULL */
    const p2b_run *failed_run;
    size_t failed_output;
    p2b_divergence divergence;
} p2b_verification;

#define P2B_NOTE(v, ...) P2B_PUSH((v)->ctx, (v)->notes, p2b_format((v)->ctx, __VA_ARGS__))

/* check_nodes.c: the value that `node` only passes on once checks have passed; NULL for any other node. */
p2b_value *p2b_passed_on_by(const p2b_node *node);
/* A runtime's error, or what was demanded if a check caused it. */
const char *p2b_explain_error(p2b_context *ctx, const char *error);

/* input_uses.c */
void p2b_find_input_uses(p2b_verification *v);

/* samples.c. `caution` narrows integers, from 0 to 2; `is_positive` keeps reals between 0 and 1. */
p2b_tensors p2b_make_inputs(const p2b_verification *v, int caution, bool is_positive);

/* trials.c: chooses sizes, and runs A at them. */
void p2b_run_on_generated_inputs(p2b_verification *v);
/* Returns why A does not run on them, or NULL. */
const char *p2b_add_run(p2b_verification *v, const char *title, p2b_tensors inputs);

/* recording.c */
void p2b_run_on_given_inputs(p2b_verification *v);
/* Gives A its ports, and the verification its runs. */
void p2b_read_recording(p2b_verification *v);
p2b_output *p2b_draft_recording(const p2b_verification *v);

/* lossy.c: sets the grain, and gives A's runner the weights of --state and B's quantised ones. */
void p2b_follow_changed_weights(p2b_verification *v);
/* Whether --precision explains the difference. */
bool p2b_may_differ_in_dtype(const p2b_verification *v, p2b_dtype in_a, p2b_dtype in_b);
/* `x` itself unless it may differ so. Finite numbers stay finite. */
const p2b_tensor *p2b_in_dtype(const p2b_verification *v, const p2b_tensor *x, p2b_dtype dtype);

/* sensitivity.c: the absolute tolerance that rounding alone calls for, by how far it moves this output of A. */
double p2b_rounding_allowance(p2b_verification *v, p2b_run *run, size_t output, p2b_tolerance usual);
/* For models with a grain: the tolerance that it calls for. */
p2b_tolerance p2b_lossy_tolerance(p2b_verification *v, p2b_run *run, size_t output);
/* After the first: says so if A itself moved by more than is allowed, and far enough to explain B. */
void p2b_note_instability(p2b_verification *v, p2b_run *run, size_t output, p2b_tolerance allowed);

/* divergence.c */
p2b_answer p2b_ask_b(const p2b_verification *v, const p2b_run *run, p2b_strings values);
void p2b_find_divergence(p2b_verification *v);

/* verify_report.c */
void p2b_report_verification(const p2b_verification *v, p2b_buffer *text);

#endif
