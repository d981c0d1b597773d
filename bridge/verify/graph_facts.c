/* What the graphs tell of the sizes and scales that are worth trying, and of their outputs. */
#include <math.h>
#include <string.h>

#include "bridge/verify/verification.h"

#define CLAMPING "Clip Min Max clamp clamp_min clamp_max hardtanh minimum maximum"
#define READING_ROWS "Gather Slice embedding slice narrow index index_select"
#define READING_SIZES "Shape Size zeros_like ones_like full_like new_zeros new_ones new_full"
#define PASSING_ON                                                                                                 \
    "Add Sub Mul Max Min Clip Relu TopK ReduceMax ReduceMean MaxPool AveragePool GlobalAveragePool Resize If add " \
    "sub rsub mul maximum minimum clamp relu topk amax mean max_dim"

enum {
    SHORTEST_TABLE = 16,
    MOST_TABLE_LENGTHS = 64,
};

static const double LARGEST_CLAMP = 1e6; /* a larger one only keeps a number finite */

/* Runtimes approximate these to an absolute error, so their tails have no correct digit. */
static const struct {
    const char *operators;
    double error;
} APPROXIMATIONS[] = {
    {"Sigmoid sigmoid HardSigmoid hardsigmoid Tanh tanh Erf erf Softplus softplus log_sigmoid Elu elu LSTM GRU lstm "
     "gru",
     4e-7},
    {"Gelu gelu silu Mish mish HardSwish hardswish", 4e-6},
};

static void note_length(p2b_verification *v, int64_t length)
{
    for (size_t i = 0; i < v->clues.table_lengths.count; i++)
        if (v->clues.table_lengths.at[i] == length)
            return;
    if (length >= SHORTEST_TABLE && v->clues.table_lengths.count < MOST_TABLE_LENGTHS)
        P2B_PUSH(v->ctx, v->clues.table_lengths, length);
}

static bool is_indexed_by_an_input(const p2b_verification *v, const p2b_tensor *table)
{
    for (size_t i = 0; i < v->a->inputs.count; i++)
        if (v->uses[i].tables[0].weight == table || v->uses[i].tables[1].weight == table)
            return true;
    return false;
}

static void search(p2b_verification *v, const p2b_model *model, const p2b_graph *graph)
{
    P2B_EACH (p2b_node *, node, graph->nodes) {
        const p2b_value *first = node->argument_count ? node->arguments[0] : NULL;
        const p2b_tensor *table = p2b_is_kind(first, P2B_TENSOR) ? first->tensor : NULL;
        if (table && p2b_has_word(READING_ROWS, node->op->name) && !is_indexed_by_an_input(v, table))
            for (int axis = 0; axis < table->rank; axis++)
                note_length(v, table->sizes[axis]);
        v->clues.cuts_frames |= p2b_has_word("STFT DFT stft Conv conv1d", node->op->name);
        v->clues.has_branches |= p2b_has_word("If cond", node->op->name);
        for (size_t i = 0; i < node->argument_count; i++) {
            p2b_reals bounds = p2b_has_word(CLAMPING, node->op->name) ? p2b_constant_numbers(model, node->arguments[i])
                                                                      : (p2b_reals){0};
            if (bounds.count == 1 && fabs(bounds.at[0]) <= LARGEST_CLAMP)
                v->clues.widest_clamp = fmax(v->clues.widest_clamp, fabs(bounds.at[0]));
            v->clues.has_tiny_clamp |= bounds.count == 1 && bounds.at[0] > 0 && bounds.at[0] < 1 / LARGEST_CLAMP;
            if (p2b_graph_argument(node, i))
                search(v, model, p2b_graph_argument(node, i));
        }
    }
}

void p2b_find_clues(p2b_verification *v)
{
    search(v, v->a, v->a->module->graph);
    if (v->b)
        search(v, v->b, v->b->module->graph);
}

typedef struct {
    const p2b_model *model;
    p2b_map *facts; /* by each value that the values of an input reach */
    p2b_output_facts found;
} flow;

static void take_in(void *data, p2b_value *value)
{
    flow *f = data;
    const p2b_output_facts *known = p2b_map_get_for(f->facts, value);
    bool is_from_data = value->kind == P2B_SCALAR && !p2b_is_static(value->scalar);
    f->found.is_constant &= !known && !is_from_data;
    f->found.floor = fmax(f->found.floor, known ? known->floor : 0);
}

/* A constant factor scales the error too. */
static double floor_of(const flow *f, const p2b_node *node)
{
    for (size_t i = 0; i < P2B_COUNT(APPROXIMATIONS); i++)
        if (p2b_has_word(APPROXIMATIONS[i].operators, node->op->name))
            return APPROXIMATIONS[i].error;
    double factor = p2b_moves_elements(node) || p2b_has_word(PASSING_ON, node->op->name);
    for (size_t i = 0; f->found.floor > 0 && p2b_has_word("Mul mul", node->op->name) && i < node->argument_count; i++) {
        p2b_reals numbers = p2b_constant_numbers(f->model, node->arguments[i]);
        for (size_t j = 0; j < numbers.count; j++)
            factor = fmin(factor, fabs(numbers.at[j]));
    }
    return f->found.floor * factor;
}

static void trace(flow *f, const p2b_graph *graph)
{
    P2B_EACH (p2b_value *, input, graph->inputs)
        p2b_map_put_for(f->facts, input, P2B_NEW(f->model->ctx, p2b_output_facts, 1));
    P2B_EACH (p2b_node *, node, graph->nodes) {
        for (size_t i = 0; i < node->argument_count; i++)
            if (p2b_graph_argument(node, i))
                trace(f, p2b_graph_argument(node, i));
        f->found = (p2b_output_facts){.is_constant = true};
        for (size_t i = 0; i < node->argument_count && !p2b_has_word(READING_SIZES, node->op->name); i++) {
            const p2b_graph *body = p2b_graph_argument(node, i);
            p2b_visit(body ? p2b_list(f->model->ctx, body->outputs.at, body->outputs.count) : node->arguments[i],
                      take_in, f);
        }
        f->found.floor = floor_of(f, node);
        P2B_EACH (p2b_value *, result, p2b_items(&node->result))
            if (result && !f->found.is_constant)
                p2b_map_put_for(f->facts, result, p2b_duplicate(f->model->ctx, &f->found, 1, sizeof f->found));
    }
}

/* A's graph tells whether an output is constant, unless A is a recording. */
static void read_outputs(p2b_verification *v, const p2b_model *model)
{
    flow f = {model, p2b_map_new(v->ctx)};
    trace(&f, model->module->graph);
    for (size_t i = 0; i < v->a->outputs.count; i++) {
        f.found = (p2b_output_facts){v->facts[i].floor, .is_constant = true};
        take_in(&f, (p2b_value *)model->outputs.at[model == v->a ? i : v->output_partners[i]]->value);
        v->facts[i] = f.found;
    }
}

void p2b_find_output_facts(p2b_verification *v)
{
    v->facts = P2B_NEW(v->ctx, p2b_output_facts, v->a->outputs.count);
    if (v->output_partners)
        read_outputs(v, v->b);
    if (v->a->module)
        read_outputs(v, v->a);
}
