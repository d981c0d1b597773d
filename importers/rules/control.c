/* Branches and loops. PyTorch traces a subgraph only if no result is an operand or a view of one, so results are
 * copies. */
#include "importers/rule.h"

static p2b_value *truth(p2b_call *c, p2b_value *x)
{
    p2b_require(c, x->kind == P2B_TENSOR && x->dtype == P2B_BOOL, "a condition must be a bool tensor");
    return p2b_reshaped(c, x, p2b_sizes_new(c->ctx, 0));
}

static void close_with_copies(p2b_call *c, p2b_graph *outer, p2b_values results)
{
    p2b_values copies = {0};
    P2B_EACH (p2b_value *, result, results) {
        if (result->kind != P2B_TENSOR)
            p2b_refuse(c, "a sequence passes through it, and its course depends on data");
        P2B_PUSH(c->ctx, copies, p2b_copy(c, result));
    }
    p2b_close_body(c, outer, copies);
}

static p2b_graph *branch(p2b_call *c, const char *name)
{
    p2b_graph *outer = c->builder->graph, *graph = p2b_open_body(c);
    close_with_copies(c, outer, p2b_translate_body(c, p2b_body(c, name), (p2b_values){0}));
    return graph;
}

/* The type that fits both: a size in which they differ is unknown. NULL if there is none. */
static p2b_value *common_type(p2b_call *c, const p2b_value *a, const p2b_value *b)
{
    p2b_require(c, a->dtype == b->dtype, "a result has different dtypes in its branches or rounds");
    if (p2b_rank(a) != p2b_rank(b))
        return NULL;
    p2b_sizes sizes = p2b_sizes_new(c->ctx, p2b_rank(a));
    for (int axis = 0; axis < sizes.count; axis++)
        sizes.at[axis] = a->sizes.at[axis] == b->sizes.at[axis] ? a->sizes.at[axis] : p2b_unknown_size(c, INT64_MAX);
    return p2b_typed(c->ctx, a->dtype, sizes);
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
    bool is_then = condition->kind != P2B_SYM_EQUAL;
    p2b_insist(c, is_then ? condition : p2b_sym_not(condition),
               "at these sizes, a result of an If would have another rank");
    return taken(c, is_then);
}

static p2b_value *choose(p2b_call *c)
{
    p2b_value *condition = truth(c, p2b_in(c, 0));
    p2b_sizes elements = p2b_elements(c, condition);
    p2b_sym *known = elements.at ? elements.at[0] : NULL;
    if (known && p2b_is_static(known))
        return taken(c, known->number.integer);
    p2b_graph *then = branch(c, "then_branch"), *otherwise = branch(c, "else_branch");
    p2b_require(c, then->outputs.count == otherwise->outputs.count, "its branches have different numbers of results");
    p2b_value *types = p2b_list(c->ctx, NULL, then->outputs.count);
    for (size_t i = 0; i < types->count; i++)
        if (!(types->items[i] = common_type(c, then->outputs.at[i], otherwise->outputs.at[i])))
            return usual_branch(c, known);
    return ATEN_AS(c, types, cond, known ? P2B_VALUE(c, known) : condition, then, otherwise);
}

/* What a loop carries starts with the number of rounds so far, and whether it goes on. */
enum {
    ROUND,
    GOES_ON,
    COUNTERS
};

static p2b_values types_like(p2b_call *c, p2b_values models)
{
    p2b_value *types = p2b_type_of(c->ctx, p2b_list(c->ctx, models.at, models.count));
    return (p2b_values){types->items, types->count};
}

static p2b_graph *loop_condition(p2b_call *c, p2b_values types, p2b_value *most_rounds)
{
    p2b_graph *outer = c->builder->graph, *graph = p2b_open_body(c);
    graph->inputs = types_like(c, types);
    p2b_value *goes_on = graph->inputs.at[GOES_ON];
    goes_on = most_rounds ? ATEN(c, logical_and, goes_on, ATEN(c, lt, graph->inputs.at[ROUND], most_rounds)) : goes_on;
    close_with_copies(c, outer, (p2b_values){&goes_on, 1});
    return graph;
}

static p2b_graph *loop_body(p2b_call *c, p2b_values types)
{
    p2b_graph *outer = c->builder->graph, *graph = p2b_open_body(c);
    graph->inputs = types_like(c, types);
    p2b_values results = p2b_translate_body(c, p2b_body(c, "body"), graph->inputs), next = {0};
    p2b_require(c, results.count + 1 >= types.count, "its body has too few results");
    if (results.count + 1 > types.count)
        p2b_refuse(c, "results that gather each round's value are not supported");
    P2B_PUSH(c->ctx, next, ATEN(c, add, graph->inputs.at[ROUND], 1));
    P2B_EACH (p2b_value *, result, results)
        P2B_PUSH(c->ctx, next, result_index ? result : truth(c, result));
    close_with_copies(c, outer, next);
    return graph;
}

/* Makes each size that a round changes unknown, and tells if there was a new one. */
static bool loosen(p2b_call *c, p2b_values types, p2b_values initial, p2b_values next)
{
    bool has_changed = false;
    P2B_EACH (p2b_value *, type, types) {
        const p2b_value *common = common_type(c, type, next.at[type_index]);
        if (!common)
            p2b_refuse(c, "the rank of a value changes from round to round");
        p2b_sizes sizes = p2b_sizes_part(c->ctx, type->sizes, 0, p2b_rank(type));
        for (int axis = 0; axis < sizes.count; axis++)
            if (sizes.at[axis] == initial.at[type_index]->sizes.at[axis] && sizes.at[axis] != common->sizes.at[axis]) {
                sizes.at[axis] = common->sizes.at[axis];
                has_changed = true;
            }
        type->sizes = sizes;
    }
    return has_changed;
}

/* The same types, with new symbols for their loose sizes, since each graph has its own. */
static p2b_values renewed(p2b_call *c, p2b_values types, p2b_values initial)
{
    p2b_values copies = {0};
    P2B_EACH (p2b_value *, type, types)
        P2B_PUSH(c->ctx, copies, common_type(c, type, initial.at[type_index]));
    return copies;
}

static p2b_value *loop(p2b_call *c)
{
    p2b_value *most_rounds = p2b_maybe_in(c, 0), *condition = p2b_maybe_in(c, 1);
    p2b_values initial = {0};
    P2B_PUSH(c->ctx, initial, p2b_cast(c, P2B_VALUE(c, 0), P2B_INT64));
    P2B_PUSH(c->ctx, initial, condition ? p2b_as_number(c, truth(c, condition)) : P2B_VALUE(c, 1));
    initial.at[GOES_ON] = p2b_cast(c, initial.at[GOES_ON], P2B_BOOL);
    for (size_t i = COUNTERS; p2b_any_in(c, i); i++) {
        if (p2b_any_in(c, i)->kind != P2B_TENSOR)
            p2b_refuse(c, "a sequence passes through it");
        P2B_PUSH(c->ctx, initial, p2b_copy(c, p2b_in(c, i)));
    }
    p2b_values types = types_like(c, initial);
    p2b_graph *body = loop_body(c, types);
    while (loosen(c, types, initial, body->outputs))
        body = loop_body(c, types = renewed(c, types, initial));
    most_rounds = most_rounds ? p2b_as_number(c, p2b_reshaped(c, most_rounds, p2b_sizes_new(c->ctx, 0))) : NULL;
    p2b_graph *test = loop_condition(c, renewed(c, types, initial), most_rounds);
    types = renewed(c, types, initial);
    p2b_value *results = ATEN_AS(c, p2b_list(c->ctx, types.at, types.count), while_loop, test, body,
                                 p2b_list(c->ctx, initial.at, initial.count));
    return p2b_list(c->ctx, results->items + COUNTERS, results->count - COUNTERS);
}

const p2b_import_rule p2b_control_imports[] = {{"If", choose}, {"Loop", loop}, {0}};
