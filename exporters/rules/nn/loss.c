/* Loss functions. */
#include "exporters/builder/rule.h"

enum {
    NO_REDUCTION,
    MEAN,
    SUM
};

static p2b_value *reduced(p2b_call *c, p2b_value *losses)
{
    int64_t reduction = p2b_arg_int(c, "reduction");
    return reduction == MEAN ? ATEN(c, mean, losses) : reduction == SUM ? ATEN(c, sum, losses) : losses;
}

static p2b_value *weighted(p2b_call *c, p2b_value *losses)
{
    p2b_value *weight = p2b_optional(c, "weight");
    return weight ? ATEN(c, mul, losses, weight) : losses;
}

static p2b_value *target(p2b_call *c)
{
    return p2b_arg(c, "target");
}

static p2b_value *absolute_error(p2b_call *c)
{
    return reduced(c, ATEN(c, abs, ATEN(c, sub, p2b_self(c), target(c))));
}

static p2b_value *squared_error(p2b_call *c)
{
    p2b_value *error = ATEN(c, sub, p2b_self(c), target(c));
    return reduced(c, ATEN(c, mul, error, error));
}

/* Huber's loss is the smooth one times its threshold. */
static p2b_value *smooth_error(p2b_call *c)
{
    p2b_value *error = ATEN(c, abs, ATEN(c, sub, p2b_self(c), target(c)));
    double threshold = p2b_arg_real(c, "beta delta");
    p2b_value *losses =
        ATEN(c, where, ATEN(c, lt, error, threshold), ATEN(c, div, ATEN(c, mul, error, error), 2 * threshold),
             ATEN(c, sub, error, threshold / 2));
    return reduced(c, ATEN(c, mul, losses, c->node->op->id == ATEN_huber_loss ? threshold : 1));
}

static p2b_value *binary_cross_entropy(p2b_call *c)
{
    const double least_logarithm = -100;
    p2b_value *x = p2b_self(c), *log_yes = ATEN(c, maximum, ATEN(c, log, x), least_logarithm);
    p2b_value *log_no = ATEN(c, maximum, ATEN(c, log1p, ATEN(c, neg, x)), least_logarithm);
    p2b_value *y = ATEN(c, view, target(c), x->sizes);
    return reduced(c, weighted(c, ATEN(c, sub, ATEN(c, mul, ATEN(c, sub, y, 1), log_no), ATEN(c, mul, y, log_yes))));
}

static p2b_value *binary_cross_entropy_of_logits(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *y = target(c), *boost = p2b_optional(c, "pos_weight"),
              *log_yes = ATEN(c, log_sigmoid, x);
    log_yes = boost ? ATEN(c, mul, log_yes, ATEN(c, add, ATEN(c, mul, ATEN(c, sub, boost, 1), y), 1)) : log_yes;
    return reduced(c, weighted(c, ATEN(c, sub, ATEN(c, mul, ATEN(c, sub, 1, y), x), log_yes)));
}

/* The terms nearly cancel, so PyTorch's rounding of each one shows. */
static p2b_value *divergence(p2b_call *c)
{
    p2b_dtype dtype = p2b_self(c)->dtype;
    p2b_value *x = p2b_rounded_as(c, p2b_self(c), dtype), *y = p2b_rounded_as(c, target(c), dtype);
    p2b_value *losses =
        p2b_flag(c, "log_target")
            ? ATEN(c, mul, p2b_rounded_as(c, ATEN(c, exp, y), dtype), p2b_rounded_as(c, ATEN(c, sub, y, x), dtype))
            : ATEN(c, sub, p2b_rounded_as(c, ATEN(c, xlogy, target(c), target(c)), dtype),
                   p2b_rounded_as(c, ATEN(c, mul, y, x), dtype));
    return p2b_cast(c, reduced(c, p2b_rounded_as(c, losses, dtype)), dtype);
}

static p2b_value *poisson_likelihood(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *y = target(c), *margin = p2b_arg(c, "eps");
    p2b_value *losses = p2b_flag(c, "log_input")
                            ? ATEN(c, sub, ATEN(c, exp, x), ATEN(c, mul, y, x))
                            : ATEN(c, sub, x, ATEN(c, mul, y, ATEN(c, log, ATEN(c, add, x, margin))));
    if (!p2b_flag(c, "full"))
        return reduced(c, losses);
    p2b_value *stirling =
        ATEN(c, add, ATEN(c, sub, ATEN(c, mul, y, ATEN(c, log, y)), y), ATEN(c, log, ATEN(c, mul, y, 2 * M_PI)), 0.5);
    return reduced(c, ATEN(c, add, losses, ATEN(c, where, ATEN(c, le, y, 1), 0, stirling)));
}

static int class_axis(const p2b_value *x)
{
    return p2b_rank(x) > 1;
}

static p2b_value *weighted_by_class(p2b_call *c, p2b_value *x)
{
    p2b_value *weight = p2b_optional(c, "weight");
    return weight ? ATEN(c, mul, x, p2b_along(c, weight, class_axis(x), p2b_rank(x))) : x;
}

/* Moves a share `smoothing` of each target to all classes alike. Gives the loss and the sum of the targets' weights. */
static p2b_value *likelihood_of_classes(p2b_call *c, p2b_value *logarithms, double smoothing)
{
    int axis = class_axis(logarithms);
    p2b_value *classes =
        ATEN(c, view, p2b_cast(c, target(c), P2B_INT64), p2b_sizes_remove(c->ctx, logarithms->sizes, axis));
    p2b_value *counts = ATEN(c, ne, classes, p2b_arg(c, "ignore_index")), *weight = p2b_optional(c, "weight");
    classes = ATEN(c, where, counts, classes, 0);
    p2b_value *shares =
        weight ? ATEN(c, where, counts, ATEN(c, take, weight, classes), 0) : p2b_cast(c, counts, logarithms->dtype);
    p2b_value *picked = ATEN(c, squeeze, ATEN(c, gather, logarithms, axis, ATEN(c, unsqueeze, classes, axis)), axis);
    p2b_value *gains = ATEN(c, mul, picked, shares), *total = ATEN(c, sum, shares);
    if (smoothing > 0)
        gains = ATEN(c, add, ATEN(c, mul, gains, 1 - smoothing), ATEN(c, mean, weighted_by_class(c, logarithms), axis),
                     smoothing);
    p2b_value *losses = ATEN(c, where, counts, ATEN(c, neg, gains), 0);
    int64_t reduction = p2b_arg_int(c, "reduction");
    return LIST(c, reduction == MEAN ? ATEN(c, div, ATEN(c, sum, losses), total) : reduced(c, losses),
                reduction == NO_REDUCTION && axis ? ATEN(c, zeros_like, total) : total);
}

static p2b_value *likelihood(p2b_call *c)
{
    p2b_value *both = likelihood_of_classes(c, p2b_self(c), 0);
    return c->node->op->id == ATEN_nll_loss_forward ? both : both->items[0];
}

static p2b_value *cross_entropy(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *chances = target(c), *logarithms = ATEN(c, log_softmax, x, class_axis(x));
    double smoothing = p2b_arg_real(c, "label_smoothing");
    if (!p2b_is_real(chances->dtype))
        return likelihood_of_classes(c, logarithms, smoothing)->items[0];
    if (smoothing > 0)
        chances = ATEN(c, add, ATEN(c, mul, chances, 1 - smoothing),
                       p2b_sym_divide(p2b_real(c->ctx, smoothing), p2b_size(c, x, class_axis(x))));
    return reduced(c,
                   ATEN(c, neg, ATEN(c, sum, weighted_by_class(c, ATEN(c, mul, logarithms, chances)), class_axis(x))));
}

static p2b_value *hinge(p2b_call *c, p2b_value *lead)
{
    return ATEN(c, maximum, ATEN(c, sub, p2b_arg(c, "margin"), lead), 0);
}

/* PyTorch takes the exponential in the input's dtype, where it soon overflows. */
static p2b_value *soft_margin(p2b_call *c)
{
    p2b_dtype dtype = p2b_self(c)->dtype;
    p2b_value *lead = ATEN(c, mul, p2b_rounded_as(c, p2b_self(c), dtype), p2b_rounded_as(c, target(c), dtype));
    p2b_value *odds = p2b_rounded_as(c, ATEN(c, exp, ATEN(c, neg, p2b_rounded_as(c, lead, dtype))), dtype);
    return p2b_cast(c, reduced(c, ATEN(c, log1p, odds)), dtype);
}

static p2b_value *margin_ranking(p2b_call *c)
{
    return reduced(c, hinge(c, ATEN(c, mul, target(c), ATEN(c, sub, p2b_self(c), p2b_arg(c, "input2")))));
}

static p2b_value *hinge_embedding(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *y = target(c);
    return reduced(
        c, ATEN(c, add, ATEN(c, where, ATEN(c, ne, y, 1), hinge(c, x), 0), ATEN(c, where, ATEN(c, ne, y, -1), x, 0)));
}

static p2b_value *padded_square_length(p2b_call *c, p2b_value *x)
{
    const double margin = 1e-12;
    return ATEN(c, add, ATEN(c, sum, ATEN(c, mul, x, x), -1), margin);
}

static p2b_value *cosine_embedding(p2b_call *c)
{
    p2b_value *a = p2b_self(c), *b = p2b_arg(c, "input2"), *y = target(c);
    p2b_value *lengths = ATEN(c, sqrt, ATEN(c, mul, padded_square_length(c, a), padded_square_length(c, b)));
    p2b_value *cosine = ATEN(c, div, ATEN(c, sum, ATEN(c, mul, a, b), -1), lengths);
    p2b_value *apart =
        ATEN(c, where, ATEN(c, eq, y, -1), ATEN(c, maximum, ATEN(c, sub, cosine, p2b_arg(c, "margin")), 0), 0);
    return reduced(c, ATEN(c, where, ATEN(c, eq, y, 1), ATEN(c, sub, 1, cosine), apart));
}

static p2b_value *distance(p2b_call *c, const char *from, const char *to)
{
    return ATEN(c, pairwise_distance, p2b_arg(c, from), p2b_arg(c, to), p2b_any(c, "p"), p2b_any(c, "eps"));
}

static p2b_value *triplet_margin(p2b_call *c)
{
    p2b_value *far = distance(c, "anchor", "negative");
    far = p2b_flag(c, "swap") ? ATEN(c, minimum, far, distance(c, "positive", "negative")) : far;
    return reduced(c, hinge(c, ATEN(c, sub, far, distance(c, "anchor", "positive"))));
}

static p2b_value *multi_margin(p2b_call *c)
{
    p2b_value *x = ATEN(c, atleast_2d, p2b_self(c)), *weight = p2b_optional(c, "weight");
    p2b_value *classes = ATEN(c, unsqueeze, p2b_flatten(c, target(c)), 1);
    p2b_value *losses = ATEN(c, pow, hinge(c, ATEN(c, sub, ATEN(c, gather, x, 1, classes), x)), p2b_arg(c, "p"));
    losses = weight ? ATEN(c, mul, losses, ATEN(c, take, weight, classes)) : losses;
    losses = ATEN(c, where, ATEN(c, eq, p2b_iota(c, x->sizes.at[1]), classes), 0, losses);
    return ATEN(c, view, reduced(c, ATEN(c, mean, losses, 1)), p2b_result(c)->sizes);
}

/* A row of targets ends at its first negative one. */
static p2b_value *multilabel_margin(p2b_call *c)
{
    p2b_value *x = ATEN(c, atleast_2d, p2b_self(c)), *classes = ATEN(c, atleast_2d, target(c));
    p2b_value *is_listed = ATEN(c, eq, ATEN(c, cumsum, ATEN(c, lt, classes, 0), 1), 0);
    classes = ATEN(c, where, is_listed, classes, 0);
    p2b_value *is_target = ATEN(c, scatter_add, ATEN(c, zeros_like, is_listed), 1, classes, is_listed);
    p2b_value *leads = ATEN(c, sub, ATEN(c, unsqueeze, ATEN(c, gather, x, 1, classes), 2), ATEN(c, unsqueeze, x, 1));
    p2b_value *counts = ATEN(c, gt, ATEN(c, unsqueeze, is_listed, 2), ATEN(c, unsqueeze, is_target, 1));
    p2b_value *losses = ATEN(c, sum, ATEN(c, where, counts, ATEN(c, relu, ATEN(c, sub, 1, leads)), 0), LIST(c, 1, 2));
    p2b_value *loss = ATEN(c, view, reduced(c, ATEN(c, div, losses, x->sizes.at[1])), p2b_result(c)->sizes);
    if (c->node->op->id == ATEN_multilabel_margin_loss)
        return loss;
    return LIST(c, loss, ATEN(c, view, p2b_cast(c, is_target, x->dtype), target(c)->sizes));
}

const p2b_rule p2b_loss_rules[] = {
    {ATEN_l1_loss, absolute_error, P2B_WIDENED},
    {ATEN_mse_loss, squared_error, P2B_WIDENED},
    {ATEN_smooth_l1_loss, smooth_error, P2B_WIDENED},
    {ATEN_huber_loss, smooth_error, P2B_WIDENED},
    {ATEN_binary_cross_entropy, binary_cross_entropy, P2B_WIDENED},
    {ATEN_binary_cross_entropy_with_logits, binary_cross_entropy_of_logits, P2B_WIDENED},
    {ATEN_kl_div, divergence},
    {ATEN_poisson_nll_loss, poisson_likelihood, P2B_WIDENED},
    {ATEN_nll_loss, likelihood, P2B_WIDENED},
    {ATEN_nll_loss_forward, likelihood, P2B_WIDENED},
    {ATEN_cross_entropy_loss, cross_entropy, P2B_WIDENED},
    {ATEN_soft_margin_loss, soft_margin},
    {ATEN_margin_ranking_loss, margin_ranking, P2B_WIDENED},
    {ATEN_hinge_embedding_loss, hinge_embedding, P2B_WIDENED},
    {ATEN_cosine_embedding_loss, cosine_embedding, P2B_WIDENED},
    {ATEN_triplet_margin_loss, triplet_margin, P2B_WIDENED},
    {ATEN_multi_margin_loss, multi_margin, P2B_WIDENED},
    {ATEN_multilabel_margin_loss, multilabel_margin, P2B_WIDENED},
    {ATEN_multilabel_margin_loss_forward, multilabel_margin, P2B_WIDENED},
    {0},
};
