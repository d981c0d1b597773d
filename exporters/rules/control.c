/* Branches and loops. Their bodies read weights and constants from outside, so those stay what they are. */
#include "exporters/builder/complex.h"
#include "exporters/builder/loop.h"
#include "exporters/checks/checks.h"

static p2b_values listed(p2b_call *c, const char *name)
{
    p2b_value *list = p2b_any(c, name);
    return p2b_is_kind(list, P2B_LIST) && !list->count ? (p2b_values){0} : p2b_arg_list(c, name);
}

static p2b_value *truth(p2b_call *c, p2b_value *x)
{
    return ATEN(c, view, p2b_cast(c, x, P2B_BOOL), p2b_sizes_new(c->ctx, 0));
}

/* New values with the dtypes of `models`, and their sizes still open. */
static p2b_value *results_like(p2b_call *c, p2b_values models)
{
    p2b_value *results = p2b_list(c->ctx, NULL, models.count);
    P2B_EACH (p2b_value *, model, models)
        results->items[model_index] = p2b_typed(c->ctx, model->dtype, (p2b_sizes){0});
    return results;
}

/* Complex tensors pass in and out of subgraphs as pairs. */
static p2b_value *as_recorded(p2b_call *c, p2b_value *results)
{
    p2b_values recorded = p2b_items(&c->node->result);
    p2b_require(c, recorded.count == results->count, "the node has the wrong number of results");
    results = p2b_list(c->ctx, results->items, results->count);
    P2B_EACH (p2b_value *, type, recorded)
        if (p2b_is_complex(type))
            results->items[type_index] =
                p2b_from_pairs(c, p2b_shaped(results->items[type_index], p2b_pair_sizes(c, type)));
    return results;
}

/* Without a body, the branch passes its operands on. */
static p2b_graph *branch(p2b_call *c, p2b_graph *body, p2b_values operands)
{
    p2b_graph *outer = c->builder->graph, *graph = p2b_open_graph(c);
    p2b_close_graph(c, outer, body ? p2b_lower_body(c, body, operands) : operands);
    return graph;
}

static p2b_value *emit_if(p2b_call *c, p2b_value *condition, p2b_graph *then, p2b_graph *otherwise)
{
    p2b_require(c, then->outputs.count == otherwise->outputs.count, "the branches have different results");
    P2B_EACH (p2b_value *, output, then->outputs)
        p2b_require(c, output->dtype == otherwise->outputs.at[output_index]->dtype,
                    "the branches have different results");
    return p2b_emit(c, ONNX_If, P2B_VALUES(c, condition, KEY(c, else_branch, otherwise), KEY(c, then_branch, then)),
                    results_like(c, then->outputs));
}

static void follow_true_sizes(p2b_call *c, const p2b_graph *body)
{
    P2B_EACH (p2b_value *, type, p2b_items(&c->node->result)) {
        p2b_value *recorded = type_index < body->outputs.count ? body->outputs.at[type_index] : NULL;
        for (int axis = 0; type && recorded && axis < p2b_rank(type) && axis < p2b_rank(recorded); axis++)
            if (p2b_is_computable(c, type->sizes.at[axis]) &&
                p2b_may_differ(c, p2b_resolve(recorded)->sizes.at[axis], recorded->sizes.at[axis]))
                p2b_loosen_axis(c, type, axis);
    }
}

static p2b_value *cond(p2b_call *c)
{
    p2b_value *condition = truth(c, p2b_self(c));
    p2b_graph *then = branch(c, p2b_arg_graph(c, "true_graph"), listed(c, "operands"));
    p2b_graph *otherwise = branch(c, p2b_arg_graph(c, "false_graph"), listed(c, "operands"));
    follow_true_sizes(c, p2b_arg_graph(c, "true_graph"));
    follow_true_sizes(c, p2b_arg_graph(c, "false_graph"));
    return as_recorded(c, emit_if(c, condition, then, otherwise));
}

/* A size that changes from round to round is not that of the initial value. The body has a symbol for it. */
static void loosen(p2b_call *c, p2b_value *state, const p2b_value *recorded)
{
    for (int axis = 0; recorded && axis < p2b_rank(recorded) && axis < p2b_rank(state); axis++) {
        state->sizes = p2b_sizes_with(c->ctx, state->sizes, axis, recorded->sizes.at[axis]);
        p2b_note_source(c, state->sizes.at[axis], state, axis);
    }
}

static p2b_loop open_loop(p2b_call *c, p2b_value *rounds, p2b_values given)
{
    p2b_values initial = {0};
    P2B_EACH (p2b_value *, value, given)
        P2B_PUSH(c->ctx, initial, p2b_as_pairs(c, p2b_cast(c, value, value->dtype)));
    p2b_loop loop = p2b_begin_loop(c, rounds, initial);
    p2b_values recorded = p2b_arg_graph(c, "body")->inputs;
    for (size_t i = 0; i < initial.count && i < recorded.count; i++)
        loosen(c, loop.state[i], recorded.at[i]);
    return loop;
}

static p2b_values carried(const p2b_loop *loop)
{
    return (p2b_values){loop->state, loop->initial.count};
}

static p2b_value *close_loop(p2b_call *c, const p2b_loop *loop, p2b_values outputs)
{
    P2B_EACH (p2b_value *, value, loop->initial)
        p2b_require(c, value_index < outputs.count && outputs.at[value_index]->dtype == value->dtype,
                    "the body must return what it carries");
    return as_recorded(c, p2b_end_loop(c, loop, outputs, results_like(c, outputs)));
}

/* Loop tests its condition after a round, so each round tests first and does its work under an If. */
static p2b_value *while_loop(p2b_call *c)
{
    p2b_loop loop = open_loop(c, NULL, p2b_arg_list(c, "carried"));
    p2b_values operands = p2b_values_join(c, carried(&loop), listed(c, "extra")),
               answers = p2b_lower_body(c, p2b_arg_graph(c, "condition"), operands);
    p2b_require(c, answers.count == 1, "the condition must have one result");
    loop.goes_on = truth(c, answers.at[0]);
    p2b_graph *work = branch(c, p2b_arg_graph(c, "body"), operands);
    p2b_value *next = emit_if(c, loop.goes_on, work, branch(c, NULL, carried(&loop)));
    P2B_EACH (p2b_value *, state, p2b_items(&next)) {
        state->sizes = p2b_sizes_new(c->ctx, p2b_rank(loop.state[state_index]));
        for (int axis = 0; axis < p2b_rank(state); axis++)
            state->sizes.at[axis] = p2b_fresh_symbol(c->ctx, P2B_INT64, 0, INT64_MAX);
    }
    return close_loop(c, &loop, p2b_items(&next));
}

/* A map is a scan that carries nothing. ONNX Runtime's Scan needs sizes that a body may not have, so both are Loops. */
static p2b_value *scan(p2b_call *c)
{
    p2b_values sequences = p2b_arg_list(c, "sequences"), rows = {0};
    p2b_loop loop = open_loop(c, P2B_VALUE(c, p2b_size(c, sequences.at[0], 0)),
                              p2b_has_parameter(c, "carried") ? listed(c, "carried") : (p2b_values){0});
    P2B_EACH (p2b_value *, sequence, sequences)
        P2B_PUSH(c->ctx, rows, p2b_take_along(c, p2b_as_pairs(c, sequence), 0, loop.round));
    p2b_values operands = p2b_values_join(c, p2b_values_join(c, carried(&loop), rows), listed(c, "extra"));
    return close_loop(c, &loop, p2b_lower_body(c, p2b_arg_graph(c, "body"), operands));
}

/* One step after the other, which an associative function allows. The first row is its own result. */
static p2b_value *associative_scan(p2b_call *c)
{
    p2b_values sequences = p2b_arg_list(c, "sequences"), first = {0}, rows = {0};
    P2B_EACH (p2b_value *, sequence, sequences)
        P2B_PUSH(c->ctx, first, ATEN(c, select, sequence, 0, 0));
    p2b_loop loop = p2b_begin_loop(c, P2B_VALUE(c, p2b_size(c, sequences.at[0], 0)), first);
    P2B_EACH (p2b_value *, sequence, sequences)
        P2B_PUSH(c->ctx, rows, p2b_take_along(c, sequence, 0, loop.round));
    p2b_values operands = p2b_values_join(c, p2b_values_join(c, carried(&loop), rows), listed(c, "extra"));
    p2b_values next = p2b_lower_body(c, p2b_arg_graph(c, "body"), operands);
    p2b_require(c, next.count == rows.count, "the body must return what it carries");
    P2B_EACH (p2b_value *, row, rows)
        next.at[row_index] = ATEN(c, where, ATEN(c, eq, loop.round, 0), row, next.at[row_index]);
    next = p2b_values_join(c, next, next);
    p2b_value *results = p2b_end_loop(c, &loop, next, results_like(c, next));
    P2B_EACH (p2b_value *, state, first)
        p2b_shaped(results->items[state_index], state->sizes);
    return p2b_list(c->ctx, results->items + rows.count, rows.count);
}

const p2b_rule p2b_control_rules[] = {
    {ATEN_associative_scan, associative_scan},
    {ATEN_cond, cond, P2B_ALSO_COMPLEX},
    {ATEN_while_loop, while_loop, P2B_ALSO_COMPLEX},
    {ATEN_scan, scan, P2B_ALSO_COMPLEX},
    {ATEN_map, scan, P2B_ALSO_COMPLEX},
    {0},
};
