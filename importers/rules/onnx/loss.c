#include "importers/driver/rule.h"

/* PyTorch's own loss always ignores some label, and takes no weight that trains. */
static p2b_value *likelihood_loss(p2b_call *c, p2b_value *log_chances)
{
    p2b_value *labels = p2b_cast(c, p2b_in(c, 1), P2B_INT64), *classes = p2b_maybe_in(c, 2), *weights = NULL;
    p2b_require(c, p2b_rank(log_chances) > 1 && p2b_rank(labels) == p2b_rank(log_chances) - 1,
                "its labels need one axis less than its input, and at least one");
    p2b_value *is_ignored =
        p2b_any_attribute(c, "ignore_index") ? ATEN(c, eq, labels, p2b_int_or(c, "ignore_index", 0)) : NULL;
    labels = is_ignored ? ATEN(c, where, is_ignored, 0, labels) : labels;
    p2b_value *losses =
        ATEN(c, neg, ATEN(c, select, ATEN(c, gather, log_chances, 1, ATEN(c, unsqueeze, labels, 1)), 1, 0));
    if (classes) {
        p2b_mark_statistic(c, classes);
        weights = p2b_reshaped(c, ATEN(c, index_select, classes, 0, ATEN(c, flatten, labels)), labels->sizes);
        losses = ATEN(c, mul, losses, weights);
    }
    if (is_ignored) {
        weights = ATEN(c, where, is_ignored, 0, weights ? weights : ATEN(c, ones_like, labels, losses->dtype));
        losses = ATEN(c, where, is_ignored, 0, losses);
    }
    const char *reduction = p2b_choice(c, "reduction", "mean sum none");
    p2b_sizes axes = p2b_all_axes(c, p2b_rank(losses));
    if (!p2b_same_text(reduction, "mean"))
        return p2b_same_text(reduction, "sum") ? ATEN(c, sum, losses, axes) : losses;
    if (!weights)
        return ATEN(c, mean, losses, axes);
    return p2b_cast(
        c, ATEN(c, div, ATEN(c, sum, p2b_widened(c, losses), axes), ATEN(c, sum, p2b_widened(c, weights), axes)),
        losses->dtype);
}

static p2b_value *negative_log_likelihood(p2b_call *c)
{
    return likelihood_loss(c, p2b_in(c, 0));
}

static p2b_value *cross_entropy(p2b_call *c)
{
    p2b_value *log_chances = ATEN(c, log_softmax, p2b_in(c, 0), 1);
    return LIST(c, likelihood_loss(c, log_chances), log_chances);
}

const p2b_import_rule p2b_loss_imports[] = {
    {"NegativeLogLikelihoodLoss", negative_log_likelihood},
    {"SoftmaxCrossEntropyLoss", cross_entropy},
    {0},
};
