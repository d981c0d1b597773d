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
    P2B_VECTOR(p2b_tensors) probes; /* the outputs when inputs and weights are shaken, as far as needed */
    p2b_closeness *results;         /* by A's outputs; NULL until B has answered */
    const char *problem;
    double magnification; /* of its real inputs, if they are larger than standard normal ones */
    bool was_repeated;    /* by A, to see whether a wrong output is random */
} p2b_run;

typedef P2B_VECTOR(double) p2b_reals;

/* A table that an input indexes, once `shift` is added to it. */
typedef struct {
    p2b_sym *rows;
    int64_t shift;
    const p2b_tensor *weight; /* if the rows are those of one */
} p2b_table;

/* What the graphs do with an input. */
typedef struct {
    p2b_table tables[2];  /* the smallest in A, and in B */
    p2b_reals odd_ids;    /* those whose rows differ between the two */
    p2b_reals thresholds; /* that it is compared with or clamped to */
    p2b_sym *number;      /* that `item` makes of it, whose bounds the program asserts */
    bool is_mask, is_length;
    bool steers;       /* a comparison takes it as a whole, as it does a flag or a mean */
    bool is_selector;  /* its first threshold is tested for equality */
    int64_t ids_drawn; /* so far. Later runs go on to other rows */
} p2b_input_use;

/* What the graphs say of their sizes and scales. */
typedef struct {
    P2B_VECTOR(int64_t) table_lengths; /* of the weights that are read by position */
    double widest_clamp;
    bool has_tiny_clamp, has_branches;
    bool cuts_frames; /* as a model of sound does */
} p2b_clues;

/* How the values of one run are drawn. Zero is the plain way. */
typedef struct {
    int caution; /* narrows integers, from 0 to 2 */
    double scale;
    int sign; /* with 1 or -1, reals are uniform and have that sign */
    bool has_thresholds, has_wide_integers;
    const p2b_input_use *steered; /* which is then all `threshold`, or above or below it by the sign of `side` */
    double threshold;
    int side;
} p2b_style;

/* What changes in an output when A runs again on the same inputs. */
typedef struct {
    bool is_random;
    p2b_axes axes; /* those whose sizes change too, as the length of synthesised speech does */
} p2b_randomness;

typedef struct {
    double floor;         /* the absolute error of the activation that makes it */
    double excused_error; /* the largest that was beyond the usual tolerance, and that rounding explains */
    bool is_constant;     /* no input's values reach it */
    bool was_compared, was_unstable;
} p2b_output_facts;

typedef struct {
    const char *node, *operator_name, *module_path, *source_line; /* of B's node, and where A's comes from */
    const char *value, *reference_node, *detail, *method;
} p2b_divergence;

/* An inner value of B that A has too. */
typedef struct {
    p2b_divergence place;
    double error; /* the norm of the difference over A's. Infinite for another shape, or a stray NaN */
    bool agrees;
} p2b_layer;

typedef struct {
    p2b_context *ctx;
    const p2b_options *options;
    p2b_model *a, *b; /* the second may be NULL */
    p2b_runner *reference, *candidate;
    size_t *input_partners, *output_partners; /* for each of A's, its position in B */
    bool pairs_inputs_by_name, pairs_outputs_by_name;
    p2b_input_use *uses; /* by A's inputs */
    p2b_clues clues;
    p2b_randomness *randomness; /* these two by A's outputs */
    p2b_output_facts *facts;
    P2B_VECTOR(p2b_run *) runs;
    p2b_strings notes;
    double grain; /* the relative error of each layer that the models own to: 0 unless one is rounded or quantised */
    bool has_narrow_range; /* so that very large or small inputs would be unfair */

    const char *problem; /* the first difference, or NULL */
    const p2b_run *failed_run;
    size_t failed_output;
    p2b_divergence divergence;
    P2B_VECTOR(p2b_layer) layers;
} p2b_verification;

#define P2B_NOTE(v, ...) P2B_PUSH((v)->ctx, (v)->notes, p2b_format((v)->ctx, __VA_ARGS__))

/* check_nodes.c: the value that `node` only passes on once checks have passed; NULL for any other node. */
p2b_value *p2b_passed_on_by(const p2b_node *node);
/* A runtime's error, or what was demanded if a check caused it. */
const char *p2b_explain_error(p2b_context *ctx, const char *error);

/* input_uses.c */
void p2b_find_input_uses(p2b_verification *v);
/* Whether its results hold only elements of its first argument, or of any if it joins them. */
bool p2b_moves_elements(const p2b_node *node);
/* The elements of a Python number or a small constant. None for any other value. */
p2b_reals p2b_constant_numbers(const p2b_model *model, const p2b_value *value);

/* graph_facts.c */
void p2b_find_clues(p2b_verification *v);
void p2b_find_output_facts(p2b_verification *v);

/* samples.c */
p2b_tensors p2b_make_inputs(const p2b_verification *v, p2b_style style);

/* trials.c: chooses sizes and values, and runs A at them. */
void p2b_run_on_generated_inputs(p2b_verification *v);
/* Returns why A does not run on them, or NULL. */
const char *p2b_add_run(p2b_verification *v, const char *title, p2b_tensors inputs);

/* recording.c */
void p2b_run_on_given_inputs(p2b_verification *v);
/* Gives A its ports, and the verification its runs. */
void p2b_read_recording(p2b_verification *v);
p2b_output *p2b_draft_recording(const p2b_verification *v);
p2b_output *p2b_draft_failed_inputs(const p2b_verification *v);

/* lossy.c: sets the grain, and gives A's runner the weights of --state and B's quantised ones. */
void p2b_follow_changed_weights(p2b_verification *v);
/* Whether --precision explains the difference. */
bool p2b_may_differ_in_dtype(const p2b_verification *v, p2b_dtype in_a, p2b_dtype in_b);
/* `x` itself unless it may differ so. Finite numbers stay finite. */
const p2b_tensor *p2b_in_dtype(const p2b_verification *v, const p2b_tensor *x, p2b_dtype dtype);

/* sensitivity.c. Measures an output of the right type by default tolerances, and by how far rounding moves it. */
p2b_closeness p2b_measure_by_sensitivity(p2b_verification *v, p2b_run *run, size_t output);
bool p2b_rounding_changes_shape(p2b_verification *v, p2b_run *run, size_t output);

/* judging.c */
void p2b_require_known_outputs(const p2b_verification *v);
void p2b_find_random_outputs(p2b_verification *v, const p2b_run *run, int repeats);
void p2b_judge_run(p2b_verification *v, p2b_run *run);
/* A's inputs in B's order and dtypes, and B's outputs in A's. */
p2b_tensors p2b_inputs_for_b(const p2b_verification *v, p2b_tensors inputs);
p2b_tensors p2b_outputs_as_in_a(const p2b_verification *v, const p2b_run *run, p2b_tensors outputs);

/* coverage.c: notes what the runs did not exercise, and fails if they proved nothing. */
void p2b_assess_coverage(p2b_verification *v);

/* divergence.c: compares the inner values. If the run failed, it also finds the first that diverges. */
void p2b_compare_layers(p2b_verification *v, const p2b_run *run);

/* verify_report.c, html_report.c */
void p2b_report_verification(const p2b_verification *v, p2b_buffer *text);
/* For XML and HTML, also between quotes. NULL is empty. */
const char *p2b_escape_markup(p2b_context *ctx, const char *text);
p2b_buffer p2b_html_report(const p2b_verification *v, const char *summary);

#endif
