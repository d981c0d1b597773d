/* Branches and loops. */
#include "importers/driver/piles.h"
#include "importers/rules/onnx/loops.h"

static p2b_value *truth(p2b_call *c, p2b_value *x)
{
    p2b_require(c, x->kind == P2B_TENSOR && x->dtype == P2B_BOOL, "a condition must be a bool tensor");
    return p2b_without_axes(c, x);
}

typedef struct {
    p2b_call *c;
    const p2b_graph *source;
    p2b_graph *graph; /* which is still open */
    p2b_values results;
    const char *failure;
} branch;

static void translate_branch(void *data)
{
    branch *b = data;
    p2b_graph *outer = b->c->builder->graph;
    b->graph = p2b_open_body(b->c);
    b->results = p2b_translate_body(b->c, b->source, (p2b_values){0});
    b->c->builder->graph = outer;
}

static branch try_branch(p2b_call *c, const char *name)
{
    branch b = {c, p2b_body(c, name)};
    b.failure = p2b_failure_of(c, translate_branch, &b);
    return b;
}

/* A result of one element gets the higher of its two ranks. */
static void close_branch(p2b_call *c, const branch *b, const branch *other, p2b_value **items, size_t outer_symbols)
{
    p2b_graph *outer = c->builder->graph;
    p2b_values results = {0};
    c->builder->graph = b->graph;
    P2B_EACH (p2b_value *, result, b->results) {
        const p2b_value *theirs = other->results.at[result_index];
        p2b_require(c, result->kind == theirs->kind, "a result has different types in its branches");
        bool grows = p2b_share_vaguely(c, result, theirs) && p2b_rank(theirs) > p2b_rank(result);
        P2B_PUSH(c->ctx, results, grows ? p2b_reshaped(c, result, theirs->sizes) : result);
    }
    p2b_close_with_copies(c, outer, p2b_without_sequences(c, results, items, outer_symbols));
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
    bool is_then = p2b_is_static(usual) ? p2b_is(usual, true) : p2b_guess_branch(c, condition->kind != P2B_SYM_EQUAL);
    p2b_add_assertion(c, is_then ? condition : p2b_sym_not(condition),
                      "at these sizes, a result of an If would have another rank");
    return taken(c, is_then);
}

/* One branch cannot run, so a run that would take it fails. */
static p2b_value *sound_branch(p2b_call *c, p2b_value *condition, bool is_then, const char *failure)
{
    p2b_sym *holds = p2b_read_truth(c, condition);
    p2b_add_assertion(c, is_then ? holds : p2b_sym_not(holds), failure);
    return taken(c, is_then);
}

static p2b_value *choose(p2b_call *c)
{
    p2b_value *condition = truth(c, p2b_in(c, 0));
    p2b_sym *known = p2b_checked_element(c, condition, 0);
    if (known && p2b_is_static(known))
        return taken(c, known->number.integer);
    size_t outer_symbols = c->ctx->fresh_symbols;
    branch first = try_branch(c, "then_branch"), second = try_branch(c, "else_branch");
    p2b_require(c, !first.failure || !second.failure, first.failure);
    if (first.failure || second.failure)
        return sound_branch(c, condition, !first.failure, first.failure ? first.failure : second.failure);
    p2b_graph *then = first.graph, *otherwise = second.graph;
    p2b_require(c, first.results.count == second.results.count, "its branches have different numbers of results");
    p2b_value **items = P2B_NEW(c->ctx, p2b_value *, first.results.count);
    close_branch(c, &first, &second, items, outer_symbols);
    close_branch(c, &second, &first, items, outer_symbols);
    p2b_value *types = p2b_list(c->ctx, NULL, then->outputs.count);
    for (size_t i = 0; i < types->count; i++)
        if (!(types->items[i] = p2b_common_type(c, then->outputs.at[i], otherwise->outputs.at[i])))
            return usual_branch(c, known);
    p2b_value *chosen = ATEN_AS(c, types, cond, known ? P2B_VALUE(c, known) : condition, then, otherwise);
    p2b_values results = p2b_with_sequences(c, p2b_items(&chosen), first.results, items);
    P2B_EACH (p2b_value *, result, results)
        if (p2b_share_vaguely(c, first.results.at[result_index], second.results.at[result_index]))
            p2b_mark_vague(c, result);
    return p2b_list(c->ctx, results.at, results.count);
}

/* The first `carried` of the body's results from `first` on go to the next round, and the others are stacked. */
static p2b_round divided(p2b_call *c, p2b_values results, size_t first, size_t carried)
{
    p2b_require(c, results.count >= first + carried && results.count, "its body has too few results");
    return (p2b_round){{results.at + first, carried}, {results.at + first + carried, results.count - first - carried}};
}

/* Some exporters pass all weights through a loop. What its body returns as it is, is not carried. */
typedef struct {
    const p2b_graph *graph;
    p2b_values invariants; /* for each value that the node carries: itself, or NULL if it changes */
} loop_body;

static bool is_invariant(const p2b_graph *body, size_t index)
{
    const p2b_value *result = index + 1 < body->outputs.count ? body->outputs.at[index + 1] : NULL;
    while (p2b_operand_of(result, ONNX_Identity, 0))
        result = result->producer->arguments[0];
    return index + 2 < body->inputs.count && result == body->inputs.at[index + 2];
}

/* Further values follow as they are. */
static p2b_values with_invariants(p2b_call *c, const loop_body *body, p2b_values carried)
{
    p2b_values all = {0};
    size_t next = 0;
    P2B_EACH (p2b_value *, invariant, body->invariants)
        P2B_PUSH(c->ctx, all, invariant ? invariant : carried.at[next++]);
    return p2b_values_join(c, all, (p2b_values){carried.count > next ? carried.at + next : NULL, carried.count - next});
}

static p2b_round loop_step(p2b_call *c, const void *data, p2b_round given)
{
    const loop_body *body = data;
    p2b_value *counters[] = {given.number, p2b_cast(c, P2B_VALUE(c, 1), P2B_BOOL)};
    p2b_values results = p2b_translate_body(
        c, body->graph, p2b_values_join(c, (p2b_values){counters, 2}, with_invariants(c, body, given.carried)));
    p2b_round all = divided(c, results, 1, body->invariants.count),
              next = {.slices = all.slices, .goes_on = truth(c, results.at[0])};
    P2B_EACH (p2b_value *, value, all.carried)
        if (!body->invariants.at[value_index])
            P2B_PUSH(c->ctx, next.carried, value);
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
    const loop_body *body = plan->data;
    p2b_sym *zero = p2b_int(c->ctx, 0);
    p2b_add_assertion(c, p2b_sym_not(p2b_has_rounds(c, plan)), failure);
    p2b_values results = p2b_values_join(c, plan->initial, (p2b_values){0});
    p2b_values slices = divided(c, body->graph->outputs, 1, body->invariants.count).slices;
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
    loop_body body = {p2b_body(c, "body")};
    p2b_loop plan = {loop_step, &body, .starts = p2b_maybe_in(c, 1) ? truth(c, p2b_in(c, 1)) : NULL};
    if (p2b_maybe_in(c, 0))
        plan.count = p2b_sym_max(p2b_single_setting(c, 0, NULL, NULL), p2b_int(c->ctx, 0));
    if (plan.count && plan.count->min == INT64_MAX) /* how exporters say that there is no limit */
        plan.count = NULL;
    for (size_t i = 0; p2b_any_in(c, 2 + i); i++) {
        P2B_PUSH(c->ctx, body.invariants, is_invariant(body.graph, i) ? p2b_any_in(c, 2 + i) : NULL);
        if (!body.invariants.at[i])
            P2B_PUSH(c->ctx, plan.initial, p2b_any_in(c, 2 + i));
    }
    repetition attempt = {c, &plan};
    const char *failure = p2b_failure_of(c, repeat, &attempt);
    p2b_values results = with_invariants(c, &body, failure ? without_rounds(c, &plan, failure) : attempt.results);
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
    {"If", choose, .limits = "ranks that differ, where data picks the branch and there are several elements"},
    {"Loop", loop, .limits = "a rank that changes after the first round"},
    {"Scan", scan, .limits = "the sequence_lens of opset 8"},
    {0},
};
