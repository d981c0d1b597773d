/* Checks of the inputs' sizes are tied to the smallest input, so that they run first. The others are tied to the
 * smallest output. Nothing comes between the nodes that a runtime would fuse. */
#include <float.h>

#include "exporters/checks/checks.h"

typedef struct {
    p2b_map *read;       /* values whose elements a node or an output needs */
    p2b_map *from_sizes; /* values that follow from the inputs' sizes and constants alone */
    p2b_values early;    /* the checks among those */
    p2b_value *input, *tied_input;
} tying;

static void note_reads(p2b_map *read, const p2b_graph *graph)
{
    P2B_EACH (p2b_value *, output, graph->outputs)
        p2b_map_put_for(read, output, output);
    P2B_EACH (p2b_node *, node, graph->nodes)
        for (size_t i = 0; node->op->id != ONNX_Shape && i < node->argument_count; i++)
            if (p2b_graph_argument(node, i))
                note_reads(read, p2b_graph_argument(node, i));
            else
                p2b_map_put_for(read, node->arguments[i], node);
}

static bool follows_from_sizes(const tying *p, const p2b_node *node)
{
    for (size_t i = 0; i < node->argument_count; i++) {
        const p2b_value *x = node->arguments[i];
        bool is_input_shape = node->op->id == ONNX_Shape && p2b_is_kind(x, P2B_TENSOR) && !x->producer;
        if (p2b_graph_argument(node, i) ||
            (p2b_is_kind(x, P2B_TENSOR) && !is_input_shape && !p2b_is_folded(x) && !p2b_map_get_for(p->from_sizes, x)))
            return false;
    }
    return true;
}

static p2b_value **smallest(const tying *p, p2b_values values)
{
    p2b_value **found = NULL;
    double least = INFINITY;
    P2B_EACH (p2b_value *, x, values) {
        if (!p2b_is_kind(x, P2B_TENSOR) || !p2b_map_get_for(p->read, x))
            continue;
        bool is_guess;
        double elements = !x->sizes.at           ? INFINITY
                          : x->dtype == P2B_BOOL ? FLT_MAX
                                                 : 1; /* a loop's condition should stay plain */
        for (int axis = 0; x->sizes.at && axis < p2b_rank(x); axis++)
            elements *= p2b_example(x->sizes.at[axis], &is_guess);
        if (!found || elements < least) {
            found = &values.at[x_index];
            least = elements;
        }
    }
    return found;
}

static bool needs_reader(const tying *p, const p2b_node *node)
{
    return node->must_stay && node->demand && !p2b_map_get_for(p->read, node->result);
}

/* Each check takes its 1 from the one before, so only the last needs a reader. */
static p2b_value *tie_all(const p2b_call *c, p2b_value *x, p2b_values checks)
{
    const tying *p = p2b_state_of(c);
    P2B_EACH (p2b_value *, check, checks) {
        check->producer->arguments[0] = check_index ? checks.at[check_index - 1] : check->producer->arguments[0];
        p2b_map_put_for(p->read, check, check);
    }
    x = p2b_after_check(&(p2b_call){c->ctx, c->builder, checks.at[0]->producer}, x, checks.at[checks.count - 1]);
    p2b_map_put_for(p->read, x, x);
    p2b_place(c->ctx, x);
    return x;
}

/* That moves the checks and what they are made of to the front. */
static void tie_to_input(p2b_call *c, p2b_graph *graph)
{
    tying *p = p2b_state_of(c);
    (void)graph;
    if (!c->node->op && p->early.count)
        p->tied_input = tie_all(c, p->input, p->early);
}

static void reroute(const tying *p, p2b_values values)
{
    P2B_EACH (p2b_value *, value, values)
        values.at[value_index] = p->tied_input && value == p->input ? p->tied_input : value;
}

static p2b_value *read_tied_input(p2b_call *c)
{
    if (c->node->op->id != ONNX_Shape)
        reroute(p2b_state_of(c), (p2b_values){c->node->arguments, c->node->argument_count});
    return NULL;
}

static void tie_to_output(p2b_call *c, p2b_graph *graph)
{
    const tying *p = p2b_state_of(c);
    p2b_values late = {0};
    reroute(p, graph->outputs);
    P2B_EACH (p2b_node *, node, graph->nodes)
        if (needs_reader(p, node))
            P2B_PUSH(c->ctx, late, node->result);
    p2b_value **output = smallest(p, graph->outputs);
    if (output && late.count)
        *output = tie_all(c, *output, late);
}

void p2b_tie_checks(p2b_exporter *exporter)
{
    static const p2b_rewrite REWRITES[] = {{read_tied_input}, {0}};
    const p2b_graph *graph = exporter->module->graph;
    p2b_context *scratch = p2b_context_within(exporter->module->ctx);
    tying p = {p2b_map_new(scratch), p2b_map_new(scratch)};
    note_reads(p.read, graph);
    p2b_value **input = smallest(&p, graph->inputs);
    p.input = input ? *input : NULL;
    P2B_EACH (p2b_node *, node, graph->nodes)
        if (input && follows_from_sizes(&p, node)) {
            p2b_map_put_for(p.from_sizes, node->result, node);
            if (needs_reader(&p, node))
                P2B_PUSH(scratch, p.early, node->result);
        }
    p2b_rewrite_model(exporter, (p2b_pass){p.early.count ? REWRITES : NULL, &p, tie_to_input, tie_to_output});
    p2b_context_close(scratch);
}
