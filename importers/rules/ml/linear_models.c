/* Linear models and support vector machines. */
#include "importers/rules/ml/ml.h"
#include "importers/rules/onnx/loops.h"

enum {
    MOST_COUPLED_CLASSES = 64,
    COUPLING_ROUNDS = 100,
};

static p2b_value *product(p2b_call *c, p2b_value *x, p2b_value *weight, p2b_value *bias)
{
    p2b_require(c, weight && (!bias || bias->sizes.at[0] == weight->sizes.at[0]),
                "its coefficients are missing, or do not fit");
    p2b_add_assertion(c, p2b_sym_equal(x->sizes.at[1], weight->sizes.at[1]),
                      "its input has another number of features");
    return p2b_linear(c, x, weight, bias);
}

static p2b_value *linear_scores(p2b_call *c, int64_t count)
{
    p2b_require(c, count > 0, "it has no targets");
    return product(c, p2b_table_in(c, P2B_FLOAT), p2b_attribute_tensor(c, "coefficients", P2B_FLOAT, count),
                   p2b_attribute_tensor(c, "intercepts", P2B_FLOAT, 0));
}

static p2b_value *linear_regressor(p2b_call *c)
{
    return p2b_transformed(c, linear_scores(c, p2b_int_or(c, "targets", 1)));
}

static p2b_value *linear_classifier(p2b_call *c)
{
    int64_t classes = p2b_class_count(c, "classlabels_ints"), count = p2b_numbers(c, "intercepts").count;
    p2b_value *scores = linear_scores(c, count ? count : classes);
    p2b_skip(c, "multi_class");
    if (p2b_is(scores->sizes.at[1], (double)classes) && classes > 1)
        return LIST(c, p2b_labels_of(c, "classlabels_ints", ATEN(c, argmax, scores, 1)), p2b_transformed(c, scores));
    if (count != 1 || classes != 2)
        p2b_refuse(c, "it needs a score for each class, or one for two");
    p2b_value *is_second = ATEN(c, gt, ATEN(c, select, scores, 1, 0), 0);
    return LIST(c, p2b_labels_of(c, "classlabels_ints", is_second), p2b_both_classes(c, scores, true));
}

/* Of each row with each of `count` support vectors. */
static p2b_value *kernel_values(p2b_call *c, int64_t count)
{
    const char *kind = p2b_choice(c, "kernel_type", "LINEAR POLY RBF SIGMOID");
    p2b_listed given = p2b_listed_numbers(c, "kernel_params");
    p2b_require(c, !given.count || given.count == 3, "kernel_params must be three numbers");
    double gamma = given.count ? given.at[0] : 0, offset = given.count ? given.at[1] : 0;
    p2b_value *x = p2b_table_in(c, P2B_FLOAT), *vectors = p2b_attribute_tensor(c, "support_vectors", P2B_FLOAT, count);
    p2b_value *dots = product(c, x, vectors, NULL);
    if (*kind == 'R') {
        p2b_value *gaps = ATEN(c, sub, ATEN(c, unsqueeze, x, 1), vectors);
        return ATEN(c, exp, ATEN(c, mul, ATEN(c, sum, ATEN(c, mul, gaps, gaps), LIST(c, 2)), -gamma));
    }
    p2b_value *shifted = ATEN(c, add, ATEN(c, mul, dots, gamma), offset);
    return *kind == 'L'   ? dots
           : *kind == 'S' ? ATEN(c, tanh, shifted)
                          : ATEN(c, pow, shifted, given.count ? given.at[2] : 0);
}

static p2b_value *svm_regressor(p2b_call *c)
{
    int64_t count = p2b_int_or(c, "n_supports", 0);
    p2b_value *x = count > 0 ? kernel_values(c, count) : p2b_table_in(c, P2B_FLOAT);
    p2b_value *y = product(c, x, p2b_attribute_tensor(c, "coefficients", P2B_FLOAT, 1),
                           p2b_attribute_tensor(c, "rho", P2B_FLOAT, 0));
    p2b_skip(c, "kernel_type kernel_params support_vectors");
    p2b_choice(c, "post_transform", "NONE");
    return p2b_int_or(c, "one_class", 0) ? ATEN(c, sub, ATEN(c, mul, p2b_cast(c, ATEN(c, gt, y, 0), P2B_FLOAT), 2), 1)
                                         : y;
}

/* Each pair of classes has a contest. */
typedef struct {
    int64_t classes, count;
    p2b_value *firsts, *seconds; /* for each class, a 1 at the contests in which it has that place */
    p2b_value *weights;          /* of the support vectors, by contest */
} contests;

static p2b_listed zeros(p2b_call *c, int64_t rows, int64_t columns)
{
    if (rows * columns > P2B_MAX_LISTED_ITEMS * INT64_C(16))
        p2b_fail(c->ctx, P2B_INVALID, "its pairs of classes are past the limit of %lld weights",
                 P2B_MAX_LISTED_ITEMS * 16LL);
    return (p2b_listed){P2B_NEW(c->ctx, double, (size_t)(rows * columns)), (size_t)(rows * columns)};
}

static p2b_value *matrix(p2b_call *c, const char *name, p2b_listed numbers, int64_t rows)
{
    return ATEN(c, reshape, p2b_ml_table(c, name, P2B_FLOAT, numbers), LIST(c, rows, (int64_t)numbers.count / rows));
}

/* A class's vectors have a row of coefficients for each other class. */
static contests read_contests(p2b_call *c, p2b_sizes vectors, int64_t total)
{
    contests all = {vectors.count, (int64_t)vectors.count * (vectors.count - 1) / 2};
    p2b_listed given = p2b_listed_numbers(c, "coefficients");
    p2b_require(c, all.classes > 1 && all.classes < 1 << 16 && (int64_t)given.count == (all.classes - 1) * total,
                "its coefficients do not fit its classes");
    p2b_listed weights = zeros(c, all.count, total), firsts = zeros(c, all.classes, all.count),
               seconds = zeros(c, all.classes, all.count);
    for (int64_t i = 0, contest = 0, start = 0; i < all.classes; start += vectors.at[i++]->min)
        for (int64_t j = i + 1, other = start + vectors.at[i]->min; j < all.classes;
             other += vectors.at[j++]->min, contest++) {
            firsts.at[i * all.count + contest] = seconds.at[j * all.count + contest] = 1;
            for (int64_t k = start; k < start + vectors.at[i]->min; k++)
                weights.at[contest * total + k] = given.at[(j - 1) * total + k];
            for (int64_t k = other; k < other + vectors.at[j]->min; k++)
                weights.at[contest * total + k] = given.at[i * total + k];
        }
    all.weights = matrix(c, "coefficients", weights, all.count);
    all.firsts = matrix(c, "firsts", firsts, all.classes);
    all.seconds = matrix(c, "seconds", seconds, all.classes);
    p2b_mark_statistic(c, all.firsts->producer->arguments[0]);
    p2b_mark_statistic(c, all.seconds->producer->arguments[0]);
    return all;
}

static p2b_value *row_dot(p2b_call *c, p2b_value *a, p2b_value *b)
{
    return ATEN(c, sum, ATEN(c, mul, a, b), LIST(c, -1), true);
}

static p2b_value *times(p2b_call *c, p2b_value *form, p2b_value *shares)
{
    return ATEN(c, squeeze, row_dot(c, form, ATEN(c, unsqueeze, shares, 1)), LIST(c, 2));
}

/* One sweep of Wu, Lin and Weng's descent on the quadratic form. A row that has converged stays. */
static p2b_round coupling_step(p2b_call *c, const void *data, p2b_round given)
{
    p2b_value *form = (p2b_value *)data, *before = given.carried.at[0], *shares = before,
              *slopes = times(c, form, shares);
    int64_t classes = shares->sizes.at[1]->min;
    p2b_value *error = ATEN(c, amax, ATEN(c, abs, ATEN(c, sub, slopes, row_dot(c, shares, slopes))), LIST(c, 1), true);
    p2b_value *is_open = ATEN(c, ge, error, 0.005 / (double)classes);
    for (int64_t i = 0; i < classes; i++, slopes = times(c, form, shares)) {
        p2b_value *gap = ATEN(c, sub, row_dot(c, shares, slopes), ATEN(c, slice, slopes, 1, i, i + 1));
        p2b_value *step = ATEN(c, div, gap, ATEN(c, slice, ATEN(c, select, form, 1, i), 1, i, i + 1));
        p2b_value *moved = ATEN(c, add, shares, ATEN(c, mul, step, ATEN(c, eq, p2b_iota(c, shares->sizes.at[1]), i)));
        shares = ATEN(c, div, moved, ATEN(c, add, step, 1));
    }
    p2b_round next = {.goes_on = ATEN(c, gt, ATEN(c, sum, is_open), 0)};
    P2B_PUSH(c->ctx, next.carried, ATEN(c, where, is_open, shares, before));
    return next;
}

static p2b_value *coupled_probabilities(p2b_call *c, const contests *all, p2b_value *scores, p2b_value *slope)
{
    p2b_value *offset = p2b_attribute_tensor(c, "prob_b", P2B_FLOAT, 0);
    p2b_require(c, offset, "prob_b is missing");
    if (all->classes > MOST_COUPLED_CLASSES)
        p2b_refuse(c, "its probabilities are supported for up to %d classes", MOST_COUPLED_CLASSES);
    p2b_value *wins = ATEN(c, clamp, ATEN(c, sigmoid, ATEN(c, neg, ATEN(c, add, ATEN(c, mul, scores, slope), offset))),
                           1e-7, 1 - 1e-7);
    wins = ATEN(c, unsqueeze, wins, 1);
    p2b_value *signed_losses =
        ATEN(c, sub, ATEN(c, mul, all->firsts, ATEN(c, sub, 1, wins)), ATEN(c, mul, all->seconds, wins));
    p2b_loop loop = {coupling_step, ATEN(c, matmul, signed_losses, p2b_swap_axes(c, signed_losses, 1, 2)),
                     .count = p2b_int(c->ctx, COUPLING_ROUNDS)};
    P2B_PUSH(c->ctx, loop.initial,
             ATEN(c, full, LIST(c, scores->sizes.at[0], all->classes), 1 / (double)all->classes, P2B_FLOAT));
    return p2b_repeat(c, &loop).at[0];
}

static p2b_value *svm_classifier(p2b_call *c)
{
    p2b_sizes vectors = p2b_setting(c, SIZE_MAX, "vectors_per_class");
    int64_t total = 0;
    P2B_EACH (p2b_sym *, count, vectors) {
        p2b_require(c, count->min >= 0 && count->min <= INT32_MAX, "vectors_per_class is out of range");
        total += count->min;
    }
    if (!total)
        p2b_refuse(c, "it has no support vectors");
    p2b_require(c, vectors.count == p2b_class_count(c, "classlabels_ints"), "it needs a label for each class");
    contests all = read_contests(c, vectors, total);
    p2b_value *scores = product(c, kernel_values(c, total), all.weights, p2b_attribute_tensor(c, "rho", P2B_FLOAT, 0));
    p2b_value *wins = p2b_cast(c, ATEN(c, gt, scores, 0), P2B_FLOAT),
              *slope = p2b_attribute_tensor(c, "prob_a", P2B_FLOAT, 0);
    p2b_value *votes =
        ATEN(c, add, p2b_linear(c, wins, all.firsts, NULL), p2b_linear(c, ATEN(c, sub, 1, wins), all.seconds, NULL));
    p2b_value *labels = p2b_labels_of(c, "classlabels_ints", ATEN(c, argmax, votes, 1));
    p2b_skip(c, "prob_b");
    if (!slope && all.classes == 2)
        return LIST(c, labels, p2b_both_classes(c, scores, !p2b_same_text(p2b_post_transform(c), "NONE")));
    return LIST(c, labels, p2b_transformed(c, slope ? coupled_probabilities(c, &all, scores, slope) : scores));
}

const p2b_import_rule p2b_linear_models_imports[] = {
    {P2B_ML "LinearClassifier", linear_classifier},
    {P2B_ML "LinearRegressor", linear_regressor},
    {P2B_ML "SVMClassifier", svm_classifier, .limits = "no support vectors; probabilities of over 64 classes"},
    {P2B_ML "SVMRegressor", svm_regressor},
    {0},
};
