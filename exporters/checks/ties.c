/* Checks of the inputs' sizes are tied to the smallest input, so that they run first. The others are tied to the
 * smallest output. Nothing comes between the nodes that a runtime would fuse. */
#include <float.h>

#include "exporters/builder/late_nodes.h"
#include "exporters/checks/checks.h"

typedef struct {
    p2b_context *ctx;
    p2b_graph *graph;
    p2b_map *read;       /* values whose elements a node or an output needs */
    p2b_map *from_sizes; /* values that follow from the inputs' sizes and constants alone */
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

/* Each check takes its 1 from the one before, so only the last needs a reader. */
static p2b_value *tie_all(const tying *p, p2b_value *x, p2b_values checks)
{
    p2b_node beside = {.origin = checks.at[0]->producer->origin, .graph = p->graph};
    for (size_t i = 1; i < checks.count; i++)
        checks.at[i]->producer->arguments[0] = checks.at[i - 1];
    x = p2b_tied(p->ctx, &beside, x, checks.at[checks.count - 1]);
    p2b_place(p->ctx, x);
    return x;
}

static void reroute(p2b_graph *graph, size_t first_node, const p2b_value *old, p2b_value *tied)
{
    for (size_t position = first_node; position < graph->nodes.count; position++) {
        p2b_node *node = graph->nodes.at[position];
        for (size_t i = 0; node->op->id != ONNX_Shape && i < node->argument_count; i++)
            if (p2b_graph_argument(node, i))
                reroute(p2b_graph_argument(node, i), 0, old, tied);
            else if (node->arguments[i] == old)
                node->arguments[i] = tied;
    }
    P2B_EACH (p2b_value *, output, graph->outputs)
        graph->outputs.at[output_index] = output == old ? tied : output;
}

/* The checks and what they are made of move to the front. */
static void tie_to_input(const tying *p, p2b_value *input, p2b_values checks)
{
    p2b_graph *graph = p->graph, older = *graph;
    *graph = (p2b_graph){older.inputs, older.outputs};
    P2B_EACH (p2b_node *, node, older.nodes)
        node->is_placed = false;
    p2b_value *tied = tie_all(p, input, checks);
    size_t front = graph->nodes.count;
    P2B_EACH (p2b_node *, node, older.nodes) {
        if (!node->is_placed)
            P2B_PUSH(p->ctx, graph->nodes, node);
        node->is_placed = true;
    }
    reroute(graph, front, input, tied);
}

static void tie_graph(tying p, bool is_main)
{
    p2b_value **input = is_main ? smallest(&p, p.graph->inputs) : NULL, **output = smallest(&p, p.graph->outputs);
    p2b_values early = {0}, late = {0};
    P2B_EACH (p2b_node *, node, p.graph->nodes) {
        node->is_placed = true;
        for (size_t i = 0; i < node->argument_count; i++)
            if (p2b_graph_argument(node, i))
                tie_graph((tying){p.ctx, p2b_graph_argument(node, i), p.read}, false);
        bool is_early = input && follows_from_sizes(&p, node);
        if (is_early)
            p2b_map_put_for(p.from_sizes, node->result, node);
        if (!node->must_stay || !node->demand || p2b_map_get_for(p.read, node->result))
            continue;
        if (is_early)
            P2B_PUSH(p.ctx, early, node->result);
        else
            P2B_PUSH(p.ctx, late, node->result);
    }
    if (input && early.count)
        tie_to_input(&p, *input, early);
    if (output && late.count)
        *output = tie_all(&p, *output, late);
}

void p2b_tie_checks(p2b_module *module)
{
    p2b_context *scratch = p2b_context_within(module->ctx);
    tying p = {module->ctx, module->graph, p2b_map_new(scratch), p2b_map_new(scratch)};
    note_reads(p.read, module->graph);
    tie_graph(p, true);
    p2b_context_close(scratch);
}
