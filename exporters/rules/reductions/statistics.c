/* Spreads, norms and distances. */
#include <string.h>

#include "exporters/builder/rule.h"

/* The variance or its root, and for var_mean and std_mean the mean too. */
static p2b_value *spread(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *axes = p2b_any(c, "dim"), *keeps_axes = p2b_any(c, "keepdim");
    p2b_value *correction = p2b_optional(c, "correction unbiased");
    p2b_require(c, !correction || correction->kind == P2B_SCALAR, "the correction must be a number");
    p2b_sym *count = p2b_reduced_count(c, x, p2b_arg_axes(c, "dim", p2b_rank(x)));
    p2b_sym *freedom =
        p2b_sym_max(p2b_sym_sub(count, correction ? correction->scalar : p2b_int(c->ctx, 1)), p2b_int(c->ctx, 0));
    p2b_value *mean = ATEN(c, mean, x, axes, true), *deviation = ATEN(c, sub, x, mean);
    p2b_value *variance = ATEN(c, div, ATEN(c, sum, ATEN(c, mul, deviation, deviation), axes, keeps_axes), freedom);
    const char *name = c->node->op->name;
    p2b_value *y = p2b_after(name, "std") ? ATEN(c, sqrt, variance) : variance;
    return strstr(name, "mean") ? LIST(c, y, ATEN(c, view, mean, y->sizes)) : y;
}

static p2b_value *vector_norm(p2b_call *c)
{
    p2b_value *x = p2b_self_as_result(c), *axes = p2b_any(c, "dim"), *keeps_axes = p2b_any(c, "keepdim");
    double order = p2b_real_or(c, "ord p", 2);
    if (order == 2)
        return ATEN(c, sqrt, ATEN(c, sum, ATEN(c, mul, x, x), axes, keeps_axes));
    if (order == 0)
        return ATEN(c, sum, ATEN(c, ne, x, 0), axes, keeps_axes, x->dtype);
    if (order < 0 || isinf(order))
        p2b_assume_filled(c, p2b_reduced_count(c, x, p2b_arg_axes(c, "dim", p2b_rank(x))));
    x = ATEN(c, abs, x);
    if (isinf(order))
        return order > 0 ? ATEN(c, amax, x, axes, keeps_axes) : ATEN(c, amin, x, axes, keeps_axes);
    if (order == 1)
        return ATEN(c, sum, x, axes, keeps_axes);
    return ATEN(c, pow, ATEN(c, sum, ATEN(c, pow, x, order), axes, keeps_axes), 1 / order);
}

/* With an order and two axes, this is a norm of matrices. */
static p2b_value *vector_or_matrix_norm(p2b_call *c)
{
    p2b_value *x = p2b_self_as_result(c);
    p2b_sizes axes = p2b_any(c, "dim") ? p2b_arg_sizes(c, "dim") : p2b_all_axes(c, p2b_rank(x));
    if (!p2b_any(c, "ord") || axes.count != 2)
        return vector_norm(c);
    return ATEN(c, linalg_matrix_norm, x, p2b_any(c, "ord"), axes, p2b_any(c, "keepdim"));
}

static p2b_value *cosine_similarity(p2b_call *c)
{
    p2b_value *both = ATEN(c, broadcast_tensors, LIST(c, p2b_self(c), p2b_arg(c, "x2"))), *axis = p2b_any(c, "dim");
    for (size_t i = 0; i < both->count; i++) {
        p2b_value *length = ATEN(c, linalg_vector_norm, both->items[i], 2, axis, true);
        both->items[i] = ATEN(c, div, both->items[i], ATEN(c, maximum, length, p2b_arg(c, "eps")));
    }
    return ATEN(c, sum, ATEN(c, mul, both->items[0], both->items[1]), axis);
}

static p2b_value *pairwise_distance(p2b_call *c)
{
    p2b_value *gap = ATEN(c, add, ATEN(c, sub, p2b_self(c), p2b_arg(c, "x2")), p2b_arg(c, "eps"));
    return ATEN(c, linalg_vector_norm, gap, p2b_any(c, "p"), -1, p2b_any(c, "keepdim"));
}

static p2b_value *all_distances(p2b_call *c)
{
    p2b_ignore(c, "compute_mode"); /* it chooses between two formulas for one number */
    p2b_value *gaps = ATEN(c, sub, ATEN(c, unsqueeze, p2b_self(c), -2), ATEN(c, unsqueeze, p2b_arg(c, "x2"), -3));
    if (isinf(p2b_real_or(c, "p", 2)) && !p2b_trusts_inputs(c)) /* this one maximum passes over a NaN */
        gaps = ATEN(c, where, ATEN(c, isnan, gaps), 0, gaps);
    return ATEN(c, linalg_vector_norm, gaps, p2b_any(c, "p"), -1);
}

static p2b_value *distance(p2b_call *c)
{
    return ATEN(c, linalg_vector_norm, ATEN(c, sub, p2b_self(c), p2b_arg(c, "other")), p2b_any(c, "p"));
}

/* Scales down the slices along `axis` whose norms exceed the limit. */
static p2b_value *limit_norms(p2b_call *c, int axis)
{
    const double margin = 1e-7;
    p2b_value *x = p2b_self(c), *limit = p2b_arg(c, "maxnorm max_norm");
    p2b_sizes others = p2b_axis_list(c->ctx, p2b_axis_range(0, p2b_rank(x)) & ~p2b_axis_range(axis, axis + 1));
    p2b_value *norms = ATEN(c, linalg_vector_norm, x, p2b_any(c, "p norm_type"), others, true);
    return ATEN(c, where, ATEN(c, gt, norms, limit), ATEN(c, mul, x, ATEN(c, div, limit, ATEN(c, add, norms, margin))),
                x);
}

static p2b_value *renorm(p2b_call *c)
{
    return limit_norms(c, p2b_arg_axis(c, "dim", p2b_rank(p2b_self(c))));
}

static p2b_value *renorm_embeddings(p2b_call *c)
{
    p2b_value *used = p2b_flatten(c, p2b_arg(c, "indices"));
    return ATEN(c, index_copy, p2b_self(c), 0, used, ATEN(c, index_select, limit_norms(c, 0), 0, used));
}

const p2b_rule p2b_statistics_rules[] = {
    {ATEN_var, spread, P2B_WIDENED},
    {ATEN_var_dim, spread, P2B_WIDENED},
    {ATEN_std, spread, P2B_WIDENED},
    {ATEN_std_dim, spread, P2B_WIDENED},
    {ATEN_var_mean, spread, P2B_WIDENED},
    {ATEN_var_mean_dim, spread, P2B_WIDENED},
    {ATEN_std_mean, spread, P2B_WIDENED},
    {ATEN_std_mean_dim, spread, P2B_WIDENED},
    {ATEN_linalg_vector_norm, vector_norm, P2B_WIDENED},
    {ATEN_norm, vector_norm, P2B_WIDENED},
    {ATEN_linalg_norm, vector_or_matrix_norm, P2B_WIDENED},
    {ATEN_cosine_similarity, cosine_similarity, P2B_WIDENED},
    {ATEN_pairwise_distance, pairwise_distance, P2B_WIDENED},
    {ATEN_cdist, all_distances, P2B_WIDENED},
    {ATEN_frobenius_norm, vector_norm, P2B_WIDENED},
    {ATEN_dist, distance, P2B_WIDENED},
    {ATEN_renorm, renorm, P2B_WIDENED},
    {ATEN_embedding_renorm, renorm_embeddings, P2B_WIDENED},
    {0},
};
