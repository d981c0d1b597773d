/* How far one tensor is from a reference. */
#ifndef P2B_VERIFY_CLOSENESS_H
#define P2B_VERIFY_CLOSENESS_H

#include "bridge/ir/tensor.h"

/* An element may be off by `absolute` plus `relative` times its reference. A negative field asks for the default. */
typedef struct {
    double relative, absolute;
    const double *by_element; /* if given, in place of `absolute` */
} p2b_tolerance;

#define P2B_DEFAULT_TOLERANCE ((p2b_tolerance){-1, -1})

typedef struct {
    bool has_same_type;
    p2b_tolerance tolerance;
    int64_t wrong, worst; /* a count, and a position */
    double excess;        /* the worst element's error over what it is allowed; above 1 if it is wrong */
    double largest_error;
    bool is_unstable; /* the reference moves so far by rounding that nothing can be said */
} p2b_closeness;

p2b_tolerance p2b_resolve_tolerance(const p2b_tensor *reference, p2b_tolerance given);
p2b_closeness p2b_measure(const p2b_tensor *reference, const p2b_tensor *other, p2b_tolerance tolerance);
/* Whether two tensors with equally many elements stay within a resolved tolerance, whatever their sizes are. */
bool p2b_is_close(const p2b_tensor *reference, const p2b_tensor *other, p2b_tolerance tolerance);
/* The norm of the difference, over that of the reference. */
double p2b_relative_error(const p2b_tensor *reference, const p2b_tensor *other);
/* parts.c: an absolute tolerance for each element, of at least `least`. */
double *p2b_allowances_by_part(p2b_context *ctx, const p2b_tensor *x, p2b_tolerance usual, double least);
bool p2b_same_sizes(const p2b_tensor *a, const p2b_tensor *b);
/* Between the elements of two tensors of one type, or with NULL, from zero. */
double p2b_median_distance(const p2b_tensor *tensor, const p2b_tensor *other);
/* A complex element counts twice. */
int64_t p2b_part_count(const p2b_tensor *tensor);
int64_t p2b_count_not_finite(const p2b_tensor *tensor);

/* "[1, 4]: 0.25 in A, 0.5 in B" */
const char *p2b_describe_element(p2b_context *ctx, const p2b_tensor *a, const p2b_tensor *b, int64_t position);
/* The part of a complex tensor's elements counts as a last axis. */
const char *p2b_element_index(p2b_context *ctx, const p2b_tensor *tensor, int64_t position);
double p2b_real_at(const p2b_tensor *tensor, int64_t position);

#endif
