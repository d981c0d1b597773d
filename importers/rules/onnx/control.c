/* Branches and loops. */
#include "importers/rules/onnx/loops.h"

static p2b_value *truth(p2b_call *c, p2b_value *x)
{
    p2b_require(c, x->kind == P2B_TENSOR && x->dtype == P2B_BOOL, "a condition must be a bool tensor");
    return p2b_without_axes(c, x);
}

/* Whether the bool tensor `x` is true, as a condition that a run can check. */
static p2b_sym *read_truth(p2b_call *c, p2b_value *x)
{
    p2b_sym *known = p2b_checked_element(c, x, 0);
    return known ? known : p2b_sym_not(p2b_sym_not(p2b_read_elements(c, x).at[0]));
}

typedef struct {
    p2b_call *c;
    const p2b_graph *source;
    p2b_graph *graph;
    const char *failure;
} branch;

static void translate_branch(void *data)
{
    branch *b = data;
    p2b_graph *outer = b->c->builder->graph;
    b->graph = p2b_open_body(b->c);
    p2b_close_with_copies(b->c, outer, p2b_translate_body(b->c, b->source, (p2b_values){0}));
}

static branch try_branch(p2b_call *c, const char *name)
{
    branch b = {c, p2b_body(c, name)};
    b.failure = p2b_failure_of(c, translate_branch, &b);
    return b;
}

static p2b_value *taken(p2b_call *c, bool is_then)
{
    p2b_values results = p2b_translate_body(c, p2b_body(c, is_then ? "then_branch" : "else_branch"), (p2b_values){0});
    p2b_skip(c, "then_branch else_branch");
    return p2b_list(c->ctx, results.at, results.count);
}

/* Exporters write x.squeeze(axis) as an If on whether that size is 1. An archive can hold one rank only. */
static p2b_value *usual_branch(p2b_call *c, p2b_sym *condition)
{
    if (!condition)
        p2b_refuse(c, "the rank of its result depends on data");
    p2b_sym *usual = p2b_if_filled(c, condition);
    bool is_then = p2b_is_static(usual) ? p2b_is(usual, true) : condition->kind != P2B_SYM_EQUAL;
    p2b_add_assertion(c, is_then ? condition : p2b_sym_not(condition),
                      "at these sizes, a result of an If would have another rank");
    return taken(c, is_then);
}

/* One branch cannot run, so a run that would take it fails. */
static p2b_value *sound_branch(p2b_call *c, p2b_value *condition, bool is_then, const char *failure)
{
    p2b_sym *holds = read_truth(c, condition);
    p2b_add_assertion(c, is_then ? holds : p2b_sym_not(holds), failure);
    return taken(c, is_then);
}

static p2b_value *choose(p2b_call *c)
{
    p2b_value *condition = truth(c, p2b_in(c, 0));
    p2b_sym *known = p2b_checked_element(c, condition, 0);
    if (known && p2b_is_static(known))
        return taken(c, known->number.integer);
    branch first = try_branch(c, "then_branch"), second = try_branch(c, "else_branch");
    p2b_require(c, !first.failure || !second.failure, first.failure);
    if (first.failure || second.failure)
        return sound_branch(c, condition, !first.failure, first.failure ? first.failure : second.failure);
    p2b_graph *then = first.graph, *otherwise = second.graph;
    p2b_require(c, then->outputs.count == otherwise->outputs.count, "its branches have different numbers of results");
    p2b_value *types = p2b_list(c->ctx, NULL, then->outputs.count);
    for (size_t i = 0; i < types->count; i++)
        if (!(types->items[i] = p2b_common_type(c, then->outputs.at[i], otherwise->outputs.at[i])))
            return usual_branch(c, known);
    return ATEN_AS(c, types, cond, known ? P2B_VALUE(c, known) : condition, then, otherwise);
}

/* The first `carried` of the body's results from `first` on go to the next round, and the others are stacked. */
static p2b_round divided(p2b_call *c, p2b_values results, size_t first, size_t carried)
{
    p2b_require(c, results.count >= first + carried && results.count, "its body has too few results");
    return (p2b_round){{results.at + first, carried}, {results.at + first + carried, results.count - first - carried}};
}

static p2b_round loop_step(p2b_call *c, const void *body, p2b_round given)
{
    p2b_value *counters[] = {given.number, p2b_cast(c, P2B_VALUE(c, 1), P2B_BOOL)};
    p2b_values results = p2b_translate_body(c, body, p2b_values_join(c, (p2b_values){counters, 2}, given.carried));
    p2b_round next = divided(c, results, 1, given.carried.count);
    next.goes_on = truth(c, results.at[0]);
    return next;
}

typedef struct {
    p2b_call *c;
    const p2b_loop *plan;
    p2b_values results;
} repetition;

static void repeat(void *data)
{
    repetition *r = data;
    r->results = p2b_repeat(r->c, r->plan);
}

/* The body cannot run, so a run with any round fails. Only its declared types tell what it would have stacked. */
static p2b_values without_rounds(p2b_call *c, const p2b_loop *plan, const char *failure)
{
    p2b_sym *zero = p2b_int(c->ctx, 0), *starts = plan->starts ? read_truth(c, plan->starts) : p2b_bool(c->ctx, true);
    p2b_add_assertion(c, p2b_sym_not(plan->count ? p2b_sym_and(starts, p2b_sym_less(zero, plan->count)) : starts),
                      failure);
    p2b_values results = p2b_values_join(c, plan->initial, (p2b_values){0});
    p2b_values slices = divided(c, p2b_body(c, "body")->outputs, 1, results.count).slices;
    P2B_EACH (p2b_value *, slice, slices) {
        p2b_require(c, slice && slice->dtype, failure);
        p2b_sizes sizes = p2b_sizes_insert(c->ctx, slice->sizes, 0, zero);
        for (int axis = 1; axis < sizes.count; axis++)
            sizes.at[axis] = p2b_is_static(sizes.at[axis]) ? sizes.at[axis] : zero;
        P2B_PUSH(c->ctx, results, ATEN(c, zeros, sizes, slice->dtype));
    }
    return results;
}

static p2b_value *loop(p2b_call *c)
{
    p2b_loop plan = {loop_step, p2b_body(c, "body"), .starts = p2b_maybe_in(c, 1) ? truth(c, p2b_in(c, 1)) : NULL};
    if (p2b_maybe_in(c, 0))
        plan.count = p2b_sym_max(p2b_single_setting(c, 0, NULL, NULL), p2b_int(c->ctx, 0));
    if (plan.count && plan.count->min == INT64_MAX) /* how exporters say that there is no limit */
        plan.count = NULL;
    for (size_t i = 2; p2b_any_in(c, i); i++)
        P2B_PUSH(c->ctx, plan.initial, p2b_any_in(c, i));
    repetition attempt = {c, &plan};
    const char *failure = p2b_failure_of(c, repeat, &attempt);
    p2b_values results = failure ? without_rounds(c, &plan, failure) : attempt.results;
    return p2b_list(c->ctx, results.at, results.count);
}

static p2b_round scan_step(p2b_call *c, const void *body, p2b_round given)
{
    return divided(c, p2b_translate_body(c, body, p2b_values_join(c, given.carried, given.slices)), 0,
                   given.carried.count);
}

static int64_t listed_or_zero(p2b_call *c, p2b_sizes listed, size_t index)
{
    p2b_require(c, !listed.count || index < (size_t)listed.count, "a list of axes or directions is too short");
    return listed.count ? listed.at[index]->min : 0;
}

static p2b_value *in_direction(p2b_call *c, p2b_value *x, p2b_sizes directions, size_t index)
{
    return listed_or_zero(c, directions, index) ? ATEN(c, flip, x, LIST(c, 0)) : x;
}

static void add_scanned(p2b_call *c, p2b_loop *plan, p2b_value *x)
{
    p2b_require(c, p2b_rank(x), "a scanned input needs an axis");
    plan->count = plan->count ? plan->count : x->sizes.at[0];
    p2b_add_assertion(c, p2b_sym_equal(plan->count, x->sizes.at[0]), "the scanned inputs must have one length");
    P2B_PUSH(c->ctx, plan->scanned, x);
}

static p2b_values scan_over(p2b_call *c, p2b_values inputs)
{
    int64_t scanned = p2b_needed_int(c, "num_scan_inputs");
    p2b_require(c, scanned > 0 && (size_t)scanned <= inputs.count, "num_scan_inputs does not fit its inputs");
    size_t carried = inputs.count - (size_t)scanned;
    p2b_loop plan = {scan_step, p2b_body(c, "body"), {inputs.at, carried}};
    p2b_sizes axes = p2b_setting(c, SIZE_MAX, "scan_input_axes");
    p2b_sizes directions = p2b_setting(c, SIZE_MAX, p2b_opset(c) < 9 ? "directions" : "scan_input_directions");
    for (size_t i = 0; i < (size_t)scanned; i++) {
        p2b_value *x = inputs.at[carried + i];
        x = p2b_move_axis(c, x, p2b_axis(c, listed_or_zero(c, axes, i), p2b_rank(x)), 0);
        add_scanned(c, &plan, in_direction(c, x, directions, i));
    }
    p2b_values results = p2b_values_join(c, p2b_repeat(c, &plan), (p2b_values){0});
    axes = p2b_setting(c, SIZE_MAX, "scan_output_axes");
    directions = p2b_setting(c, SIZE_MAX, "scan_output_directions");
    for (size_t i = 0; carried + i < results.count; i++) {
        p2b_value *y = in_direction(c, results.at[carried + i], directions, i);
        results.at[carried + i] = p2b_move_axis(c, y, 0, p2b_axis(c, listed_or_zero(c, axes, i), p2b_rank(y)));
    }
    return results;
}

static p2b_round batch_step(p2b_call *c, const void *unused, p2b_round given)
{
    (void)unused;
    return (p2b_round){.slices = scan_over(c, given.slices)};
}

/* In opset 8, everything had a batch axis in front. */
static p2b_value *scan(p2b_call *c)
{
    p2b_values inputs = p2b_inputs_from(c, p2b_opset(c) < 9);
    p2b_loop batches = {batch_step};
    p2b_require(c, inputs.count, "it has no inputs");
    for (size_t i = 0; p2b_opset(c) < 9 && i < inputs.count; i++)
        add_scanned(c, &batches, inputs.at[i]);
    p2b_values results = p2b_opset(c) < 9 ? p2b_repeat(c, &batches) : scan_over(c, inputs);
    return p2b_list(c->ctx, results.at, results.count);
}

const p2b_import_rule p2b_control_imports[] = {
    {"If", choose, .limits = "a sequence, or ranks that differ, where data picks the branch"},
    {"Loop", loop, .limits = "a rank that changes; a sequence, unless the rounds are a fixed number up to 1,024"},
    {"Scan", scan, .limits = "the sequence_lens of opset 8"},
    {0},
};
