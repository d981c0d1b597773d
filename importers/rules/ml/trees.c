/* Ensembles of decision trees. Every row steps down all trees at once, as often as the deepest has levels. */
#include "importers/rules/ml/ml.h"
#include "importers/rules/onnx/loops.h"

static const struct {
    const char *name;
    p2b_op_id op;
} TESTS[] = {{"BRANCH_LEQ", ATEN_le},
             {"BRANCH_LT", ATEN_lt},
             {"BRANCH_GTE", ATEN_ge},
             {"BRANCH_GT", ATEN_gt},
             {"BRANCH_EQ", ATEN_eq},
             {"BRANCH_NEQ", ATEN_ne},
             {"LEAF"}};

enum {
    LEAF = P2B_COUNT(TESTS) - 1
};

/* The lists have an item for each node. A leaf is both its own children. */
typedef struct {
    size_t count;
    p2b_map *positions; /* by the ids of a tree and a node */
    p2b_listed trees, modes, features, children, roots;
    unsigned used_modes;
    int64_t depth;
    p2b_value *x, *modes_tensor, *features_tensor, *children_tensor, *thresholds, *takes_missing;
} forest;

static p2b_listed for_each_node(p2b_call *c, const forest *f, const char *name)
{
    p2b_listed numbers = p2b_listed_numbers(c, name);
    p2b_require(c, numbers.count == f->count, p2b_format(c->ctx, "`%s` needs an item for each node", name));
    return numbers;
}

static size_t position_of(p2b_call *c, const forest *f, double tree, double node)
{
    const double *found = p2b_map_find(f->positions, (double[]){tree, node}, 2 * sizeof tree);
    p2b_require(c, found, "it names a node that no tree has");
    return (size_t)(found - f->trees.at);
}

static void read_modes(p2b_call *c, forest *f)
{
    p2b_value *names = p2b_any_attribute(c, "nodes_modes");
    P2B_EACH (p2b_value *, name, p2b_items(&names)) {
        size_t mode = 0;
        p2b_require(c, name->kind == P2B_TEXT, "its modes must be strings");
        while (mode <= LEAF && !p2b_same_text(name->text, TESTS[mode].name))
            mode++;
        if (mode > LEAF)
            p2b_refuse(c, "its mode `%s` is not supported", name->text);
        P2B_PUSH(c->ctx, f->modes, (double)mode);
        f->used_modes |= mode == LEAF ? 0 : 1U << mode;
    }
    f->count = f->modes.count;
    p2b_require(c, f->count, "it has no nodes");
}

/* The first node of each tree is its root. */
static void link_nodes(p2b_call *c, forest *f)
{
    p2b_listed ids = for_each_node(c, f, "nodes_nodeids");
    p2b_listed ways[] = {for_each_node(c, f, "nodes_falsenodeids"), for_each_node(c, f, "nodes_truenodeids")};
    f->trees = for_each_node(c, f, "nodes_treeids");
    f->features = for_each_node(c, f, "nodes_featureids");
    for (size_t i = 0; i < f->count; i++) {
        *p2b_map_slot(f->positions, (double[]){f->trees.at[i], ids.at[i]}, 2 * sizeof(double)) = &f->trees.at[i];
        void **root = p2b_map_slot(f->positions, &f->trees.at[i], sizeof(double));
        if (!*root)
            P2B_PUSH(c->ctx, f->roots, (double)i);
        *root = f;
    }
    for (size_t i = 0; i < f->count; i++) {
        bool is_leaf = f->modes.at[i] == LEAF;
        f->features.at[i] = is_leaf ? 0 : f->features.at[i];
        p2b_require(c, f->features.at[i] >= 0 && f->features.at[i] < (double)f->x->sizes.at[1]->max,
                    "a node reads a feature that its input lacks");
        for (size_t way = 0; way < 2; way++)
            P2B_PUSH(c->ctx, f->children, (double)(is_leaf ? i : position_of(c, f, f->trees.at[i], ways[way].at[i])));
    }
}

/* Takes the nodes in an order in which each follows all its parents, which a cycle does not have. */
static void measure_depth(p2b_call *c, forest *f)
{
    int64_t *parents = P2B_NEW(c->ctx, int64_t, f->count), *levels = P2B_NEW(c->ctx, int64_t, f->count);
    P2B_VECTOR(size_t) order = {0};
    for (size_t i = 0; i < 2 * f->count; i++)
        parents[(size_t)f->children.at[i]] += f->modes.at[i / 2] != LEAF;
    for (size_t i = 0; i < f->count; i++)
        if (!parents[i])
            P2B_PUSH(c->ctx, order, i);
    for (size_t i = 0; i < order.count; i++)
        for (size_t way = 0, node = order.at[i]; way < 2 && f->modes.at[node] != LEAF; way++) {
            size_t child = (size_t)f->children.at[2 * node + way];
            levels[child] = levels[child] > levels[node] ? levels[child] : levels[node] + 1;
            f->depth = f->depth > levels[child] ? f->depth : levels[child];
            if (!--parents[child])
                P2B_PUSH(c->ctx, order, child);
        }
    p2b_require(c, order.count == f->count, "a tree has a cycle");
}

static p2b_value *at(p2b_call *c, p2b_value *table, p2b_value *nodes)
{
    p2b_sizes sizes = p2b_sizes_join(c->ctx, nodes->sizes, p2b_sizes_remove(c->ctx, table->sizes, 0));
    return ATEN_AS(c, p2b_typed(c->ctx, table->dtype, sizes), index, table, LIST(c, nodes));
}

static p2b_round step_down(p2b_call *c, const void *data, p2b_round given)
{
    const forest *f = data;
    p2b_value *nodes = given.carried.at[0], *holds = NULL, *threshold = at(c, f->thresholds, nodes);
    p2b_value *feature = ATEN(c, gather, f->x, 1, at(c, f->features_tensor, nodes));
    for (int mode = 0; mode < LEAF; mode++)
        if (f->used_modes >> mode & 1) {
            p2b_value *own = p2b_build(c, TESTS[mode].op, P2B_VALUES(c, feature, threshold));
            holds = holds ? ATEN(c, where, ATEN(c, eq, at(c, f->modes_tensor, nodes), mode), own, holds) : own;
        }
    if (f->takes_missing)
        holds =
            ATEN(c, logical_or, holds, ATEN(c, logical_and, ATEN(c, isnan, feature), at(c, f->takes_missing, nodes)));
    p2b_round next = {0};
    P2B_PUSH(c->ctx, next.carried, at(c, f->children_tensor, ATEN(c, add, ATEN(c, mul, nodes, 2), holds)));
    return next;
}

/* The leaf that each row reaches in each tree. */
static p2b_value *find_leaves(p2b_call *c, forest *f)
{
    *f = (forest){.positions = p2b_map_new(c->ctx),
                  .x = p2b_table_in(c, p2b_in(c, 0)->dtype == P2B_FLOAT ? P2B_FLOAT : P2B_DOUBLE)};
    read_modes(c, f);
    link_nodes(c, f);
    measure_depth(c, f);
    p2b_skip(c, "nodes_hitrates nodes_hitrates_as_tensor");
    p2b_listed missing = p2b_listed_numbers(c, "nodes_missing_value_tracks_true");
    for (size_t i = 0; i < missing.count && !f->takes_missing; i++)
        f->takes_missing = missing.at[i] != 0 ? p2b_ml_table(c, "takes_missing", P2B_BOOL,
                                                             for_each_node(c, f, "nodes_missing_value_tracks_true"))
                                              : NULL;
    f->thresholds =
        p2b_mark_statistic(c, p2b_ml_table(c, "thresholds", f->x->dtype, for_each_node(c, f, "nodes_values")));
    f->modes_tensor = p2b_ml_table(c, "modes", P2B_UINT8, f->modes);
    f->features_tensor = p2b_ml_table(c, "features", P2B_INT64, f->features);
    f->children_tensor = p2b_ml_table(c, "children", P2B_INT64, f->children);
    p2b_value *roots = ATEN(c, expand, p2b_ml_table(c, "roots", P2B_INT64, f->roots),
                            LIST(c, f->x->sizes.at[0], (int64_t)f->roots.count));
    p2b_loop loop = {step_down, f, {&roots, 1}, .count = p2b_int(c->ctx, f->depth), .is_cheap = true};
    return f->depth ? p2b_repeat(c, &loop).at[0] : roots;
}

/* What the leaves add to each column. */
typedef struct {
    p2b_listed weights, counts; /* by node and column */
    size_t columns;
    bool is_whole, is_positive; /* every leaf has every column; no weight is negative */
} votes;

static votes read_votes(p2b_call *c, const forest *f, const char *prefix, int64_t columns)
{
    const char *parts[] = {"treeids", "nodeids", "ids", "weights"};
    p2b_listed lists[P2B_COUNT(parts)];
    for (size_t i = 0; i < P2B_COUNT(parts); i++) {
        lists[i] = p2b_listed_numbers(c, p2b_format(c->ctx, "%s_%s", prefix, parts[i]));
        p2b_require(c, lists[i].count == lists[0].count, "the lists of its leaves differ in length");
    }
    if (columns <= 0 || (double)columns * (double)f->count > 64.0 * (double)lists[0].count + P2B_MAX_LISTED_ITEMS)
        p2b_fail(c->ctx, P2B_INVALID, "it has no targets, or is past the limit of 64 for each weight");
    size_t cells = f->count * (size_t)columns;
    votes all = {
        {P2B_NEW(c->ctx, double, cells), cells}, {P2B_NEW(c->ctx, double, cells), cells}, (size_t)columns, true, true};
    for (size_t i = 0; i < lists[0].count; i++) {
        p2b_require(c, lists[2].at[i] >= 0 && lists[2].at[i] < (double)columns, "a leaf names a target that it lacks");
        size_t cell = position_of(c, f, lists[0].at[i], lists[1].at[i]) * all.columns + (size_t)lists[2].at[i];
        all.weights.at[cell] += lists[3].at[i];
        all.counts.at[cell] = 1;
        all.is_positive &= lists[3].at[i] >= 0;
    }
    for (size_t i = 0; i < cells; i++)
        all.is_whole &= all.counts.at[i] > 0 || f->modes.at[i / all.columns] != LEAF;
    return all;
}

/* By row, tree and column. */
static p2b_value *of_leaves(p2b_call *c, const votes *all, const char *name, p2b_value *table, p2b_value *leaves)
{
    table = table ? table : p2b_ml_table(c, name, P2B_BOOL, all->counts);
    return at(c, ATEN(c, reshape, table, LIST(c, -1, (int64_t)all->columns)), leaves);
}

static p2b_value *has_votes(p2b_call *c, p2b_value *is_voting)
{
    return ATEN(c, gt, ATEN(c, sum, is_voting, LIST(c, 1)), 0);
}

static p2b_value *combined(p2b_call *c, const forest *f, const votes *all, p2b_value *leaves, const char *how)
{
    p2b_value *scores = of_leaves(c, all, NULL, p2b_ml_table(c, "leaves", f->x->dtype, all->weights), leaves);
    p2b_value *base = p2b_attribute_tensor(c, "base_values", f->x->dtype, 0);
    if (*how == 'M') {
        bool is_max = p2b_same_text(how, "MAX");
        p2b_value *is_voting = of_leaves(c, all, "is_voting", NULL, leaves);
        scores = ATEN(c, masked_fill, scores, ATEN(c, logical_not, is_voting), is_max ? -INFINITY : INFINITY);
        scores = ATEN(c, where, has_votes(c, is_voting),
                      p2b_build(c, is_max ? ATEN_amax : ATEN_amin, P2B_VALUES(c, scores, LIST(c, 1))), 0);
    } else {
        scores = p2b_build(c, *how == 'S' ? ATEN_sum : ATEN_mean, P2B_VALUES(c, scores, LIST(c, 1)));
    }
    p2b_require(c, !base || p2b_is(base->sizes.at[0], (double)all->columns), "it needs a base value for each target");
    return p2b_cast(c, base ? ATEN(c, add, scores, base) : scores, P2B_FLOAT);
}

static p2b_value *regressor(p2b_call *c)
{
    forest f;
    p2b_value *leaves = find_leaves(c, &f);
    votes all = read_votes(c, &f, "target", p2b_int_or(c, "n_targets", 1));
    return p2b_transformed(c,
                           combined(c, &f, &all, leaves, p2b_choice(c, "aggregate_function", "SUM AVERAGE MIN MAX")));
}

/* Converters give two classes one score, which is a probability unless it is transformed or some weight is negative. */
static p2b_value *binary_classifier(p2b_call *c, const forest *f, p2b_value *leaves)
{
    p2b_listed columns = p2b_listed_numbers(c, "class_ids");
    bool has_two = p2b_listed_numbers(c, "base_values").count > 1;
    for (size_t i = 0; i < columns.count; i++)
        has_two |= columns.at[i] != 0;
    if (has_two)
        p2b_refuse(c, "runtimes disagree on two classes that have a score or a base value each");
    votes all = read_votes(c, f, "class", 1);
    p2b_value *score = combined(c, f, &all, leaves, "SUM");
    bool is_probability = all.is_positive && p2b_same_text(p2b_post_transform(c), "NONE");
    p2b_value *is_second = ATEN(c, gt, ATEN(c, select, score, 1, 0), is_probability ? 0.5 : 0);
    return LIST(c, p2b_labels_of(c, "classlabels_int64s", is_second), p2b_both_classes(c, score, is_probability));
}

static p2b_value *classifier(p2b_call *c)
{
    forest f;
    p2b_value *leaves = find_leaves(c, &f);
    int64_t classes = p2b_class_count(c, "classlabels_int64s");
    if (classes == 1)
        p2b_refuse(c, "it has only one class");
    if (classes == 2)
        return binary_classifier(c, &f, leaves);
    votes all = read_votes(c, &f, "class", classes);
    p2b_value *scores = combined(c, &f, &all, leaves, "SUM"), *ranked = scores;
    if (!all.is_whole && !p2b_listed_numbers(c, "base_values").count) /* a class without a vote cannot win */
        ranked = ATEN(c, where, has_votes(c, of_leaves(c, &all, "is_voting", NULL, leaves)), scores, -INFINITY);
    return LIST(c, p2b_labels_of(c, "classlabels_int64s", ATEN(c, argmax, ranked, 1)), p2b_transformed(c, scores));
}

const p2b_import_rule p2b_trees_imports[] = {
    {P2B_ML "TreeEnsembleClassifier", classifier, .limits = "one class; two classes that have a score each"},
    {P2B_ML "TreeEnsembleRegressor", regressor},
    {0},
};
