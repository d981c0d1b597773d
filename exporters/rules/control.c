/* Branches and loops. Their bodies read weights and constants from outside, so those stay what they are. */
#include "exporters/rule.h"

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

static p2b_value *cond(p2b_call *c)
{
    p2b_value *condition = truth(c, p2b_self(c));
    p2b_graph *then = branch(c, p2b_arg_graph(c, "true_graph"), listed(c, "operands"));
    return emit_if(c, condition, then, branch(c, p2b_arg_graph(c, "false_graph"), listed(c, "operands")));
}

static p2b_values joined(p2b_call *c, p2b_values first, p2b_values second)
{
    p2b_values all = {0};
    for (size_t i = 0; i < first.count + second.count; i++)
        P2B_PUSH(c->ctx, all, i < first.count ? first.at[i] : second.at[i - first.count]);
    return all;
}

/* Loop tests its condition after a round, so each round tests first and does its work under an If. */
static p2b_value *while_loop(p2b_call *c)
{
    p2b_context *ctx = c->ctx;
    p2b_values initial = {0}, carried = {0}, given = p2b_arg_list(c, "carried");
    P2B_EACH (p2b_value *, value, given) {
        P2B_PUSH(ctx, initial, p2b_cast(c, value, value->dtype));
        P2B_PUSH(ctx, carried, p2b_type_of(ctx, value));
    }
    p2b_graph *outer = c->builder->graph, *round = p2b_open_graph(c);
    p2b_value *counters[] = {p2b_typed(ctx, P2B_INT64, p2b_sizes_new(ctx, 0)),
                             p2b_typed(ctx, P2B_BOOL, p2b_sizes_new(ctx, 0))};
    round->inputs = joined(c, (p2b_values){counters, 2}, carried);
    p2b_values operands = joined(c, carried, listed(c, "extra")),
               answers = p2b_lower_body(c, p2b_arg_graph(c, "condition"), operands);
    p2b_require(c, answers.count == 1, "the condition must have one result");
    p2b_value *goes_on = truth(c, answers.at[0]);
    p2b_graph *work = branch(c, p2b_arg_graph(c, "body"), operands);
    p2b_value *next = emit_if(c, goes_on, work, branch(c, NULL, carried));
    p2b_close_graph(c, outer, joined(c, (p2b_values){&goes_on, 1}, p2b_items(&next)));

    p2b_values arguments = joined(c, (p2b_values){P2B_VALUES(c, NULL, (bool)true)}, initial);
    P2B_PUSH(ctx, arguments, KEY(c, body, round));
    return p2b_emit(c, ONNX_Loop, arguments.at, arguments.count, results_like(c, carried));
}

const p2b_rule p2b_control_rules[] = {
    {ATEN_cond, cond},
    {ATEN_while_loop, while_loop},
    {0},
};
