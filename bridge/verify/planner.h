/* Chooses the sizes and the values to try. Only a run tells which the reference takes, so one that it rejects is passed
 * over. */
#ifndef P2B_VERIFY_PLANNER_H
#define P2B_VERIFY_PLANNER_H

#include "bridge/verify/verification.h"

typedef struct {
    p2b_sym *symbol, *theirs; /* what B has where A first has the symbol as a whole size */
    int64_t min, max, example, base, value;
    int64_t largest; /* that A has run at */
    bool has_varied, is_leading, is_last, is_sound;
    bool is_max_given; /* by --dim */
} p2b_free_size;

typedef struct {
    p2b_verification *v;
    p2b_free_size *sizes;
    size_t count;
    p2b_map *tried;
    p2b_style style;
    const char *first_error;
    double base_inputs, base_outputs; /* the elements of the first run */
} p2b_planner;

/* free_sizes.c */
void p2b_find_free_sizes(p2b_planner *p);
/* As near to `value` as its range allows. */
void p2b_set_size(p2b_free_size *size, int64_t value);
void p2b_reset_sizes(p2b_planner *p);
const char *p2b_describe_sizes(const p2b_planner *p);
double p2b_input_elements(const p2b_planner *p);

/* size_trials.c */
/* These search for sizes at which A runs in the current style. */
bool p2b_try_examples(p2b_planner *p);
bool p2b_find_sizes(p2b_planner *p);
/* Around the base, and at both ends. */
void p2b_vary_sizes(p2b_planner *p);

/* trials.c. False also if these sizes have been tried in this style. */
bool p2b_try_run(p2b_planner *p);

#endif
