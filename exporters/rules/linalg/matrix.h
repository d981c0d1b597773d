/* Batches of matrices, for linear algebra. ONNX has none of it, so each algorithm is a loop over rows or columns that
 * works on whole matrices under masks. That suits dynamic sizes too. */
#ifndef P2B_LINALG_MATRIX_H
#define P2B_LINALG_MATRIX_H

#include "exporters/builder/loop.h"

/* Each element's row and column, shaped to broadcast. */
p2b_value *p2b_row_numbers(const p2b_call *c, const p2b_value *a);
p2b_value *p2b_column_numbers(const p2b_call *c, const p2b_value *a);
/* Row or column `k`, which is a tensor of rank 0, as matrices. */
p2b_value *p2b_row(const p2b_call *c, p2b_value *a, p2b_value *k);
p2b_value *p2b_column(const p2b_call *c, p2b_value *a, p2b_value *k);
p2b_value *p2b_transposed_if(const p2b_call *c, p2b_value *a, bool condition);
/* The shorter side. */
p2b_sym *p2b_diagonal_length(const p2b_call *c, const p2b_value *a);
p2b_sizes p2b_batch_sizes(const p2b_call *c, const p2b_value *a);
/* Identity matrices in the batch and dtype of `a`. */
p2b_value *p2b_identity(const p2b_call *c, const p2b_value *a, p2b_sym *rows, p2b_sym *columns);
p2b_value *p2b_identity_like(const p2b_call *c, const p2b_value *a);
/* `b`, in the batch that it broadcasts to with `a`. */
p2b_value *p2b_batched_like(const p2b_call *c, p2b_value *b, const p2b_value *a);
p2b_value *p2b_diagonal(const p2b_call *c, p2b_value *a);
/* `places` with the numbers `a` and `b` exchanged. */
p2b_value *p2b_swapping(const p2b_call *c, p2b_value *places, p2b_value *a, p2b_value *b);
/* LAPACK's `info`: the first place along the last axis that has failed, counted from 1, or 0. */
p2b_value *p2b_first_failure(const p2b_call *c, p2b_value *has_failed);
/* Returns `info`, which is the node's result at `position`. A form without that result fails unless it is 0, as does
 * one with `check_errors`. */
p2b_value *p2b_checked_info(p2b_call *c, p2b_value *info, size_t position, const char *what);
/* For each matrix of float64, a positive number to divide it by, so that its squares neither overflow nor vanish. */
p2b_value *p2b_magnitude(const p2b_call *c, p2b_value *a);
/* The symmetric matrices that have the lower triangles of `a`. */
p2b_value *p2b_mirrored(const p2b_call *c, p2b_value *a);
/* As many of the list `all` as the node has results: operators differ in which by-products they give. */
p2b_value *p2b_leading_results(const p2b_call *c, p2b_value *all);

/* The x with a x = b. It reads one triangle of `a`, and with `is_unit` not the diagonal. */
p2b_value *p2b_solve_triangular(const p2b_call *c, p2b_value *a, p2b_value *b, bool is_upper, bool is_unit);

#endif
