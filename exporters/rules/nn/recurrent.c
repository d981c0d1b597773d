/* Recurrent layers. ONNX wants the gates in another order, which nodes see to, so the initializers stay as they are. */
#include "exporters/builder/extents.h"
#include "exporters/builder/loop.h"

typedef enum {
    LSTM,
    GRU,
    TANH,
    RELU
} cell_kind;

/* The weights of one layer in one direction. The last three may be None. */
typedef struct {
    p2b_value *input, *hidden, *input_bias, *hidden_bias, *projection;
} cell;

typedef struct {
    p2b_value *hidden, *memory; /* only an LSTM has the second */
} state;

static cell_kind kind_of(const p2b_call *c)
{
    const char *name = c->node->op->name;
    return p2b_after(name, "lstm") ? LSTM : p2b_after(name, "gru") ? GRU : p2b_after(name, "rnn_tanh") ? TANH : RELU;
}

static p2b_value *gate(p2b_call *c, p2b_value *all, int axis, int index)
{
    p2b_sym *size = p2b_sym_over(p2b_size(c, all, axis), kind_of(c) == LSTM ? 4 : 3);
    return ATEN(c, narrow, all, axis, p2b_sym_times(size, index), size);
}

static state step(p2b_call *c, const cell *weights, p2b_value *x, state old)
{
    p2b_value *fed = ATEN(c, linear, x, weights->input, weights->input_bias);
    p2b_value *recalled = ATEN(c, linear, old.hidden, weights->hidden, weights->hidden_bias),
              *sum = ATEN(c, add, fed, recalled);
    if (kind_of(c) == TANH || kind_of(c) == RELU)
        return (state){kind_of(c) == TANH ? ATEN(c, tanh, sum) : ATEN(c, relu, sum)};
    p2b_value *first = ATEN(c, sigmoid, gate(c, sum, -1, 0)), *second = ATEN(c, sigmoid, gate(c, sum, -1, 1));
    if (kind_of(c) == GRU) {
        p2b_value *candidate = ATEN(c, tanh, ATEN(c, addcmul, gate(c, fed, -1, 2), first, gate(c, recalled, -1, 2)));
        return (state){ATEN(c, addcmul, candidate, second, ATEN(c, sub, old.hidden, candidate))};
    }
    p2b_value *memory = ATEN(c, addcmul, ATEN(c, mul, second, old.memory), first, ATEN(c, tanh, gate(c, sum, -1, 2)));
    p2b_value *hidden = ATEN(c, mul, ATEN(c, sigmoid, gate(c, sum, -1, 3)), ATEN(c, tanh, memory));
    return (state){weights->projection ? ATEN(c, linear, hidden, weights->projection) : hidden, memory};
}

static state initial_state(p2b_call *c)
{
    if (kind_of(c) != LSTM)
        return (state){p2b_arg(c, "hx")};
    p2b_values both = p2b_arg_list(c, "hx");
    p2b_require(c, both.count == 2, "an LSTM needs two initial states");
    return (state){both.at[0], both.at[1]};
}

static p2b_value *single_step(p2b_call *c)
{
    cell weights = {p2b_arg(c, "w_ih"), p2b_arg(c, "w_hh"), p2b_optional(c, "b_ih"), p2b_optional(c, "b_hh")};
    state next = step(c, &weights, p2b_self(c), initial_state(c));
    return next.memory ? LIST(c, next.hidden, next.memory) : next.hidden;
}

/* ifgo becomes iofg, and rzn becomes zrn. */
static p2b_value *in_onnx_order(p2b_call *c, p2b_value *weight)
{
    if (kind_of(c) == LSTM)
        return ATEN(
            c, cat,
            LIST(c, gate(c, weight, 0, 0), gate(c, weight, 0, 3), gate(c, weight, 0, 1), gate(c, weight, 0, 2)));
    return kind_of(c) == GRU
               ? ATEN(c, cat, LIST(c, gate(c, weight, 0, 1), gate(c, weight, 0, 0), gate(c, weight, 0, 2)))
               : weight;
}

static p2b_value *emit_layer(p2b_call *c, const cell *cells, int directions, p2b_value *x, state *s)
{
    p2b_context *ctx = c->ctx;
    p2b_value *inputs[2], *hiddens[2], *biases[2] = {0}, *activations[2];
    for (int i = 0; i < directions; i++) {
        inputs[i] = in_onnx_order(c, cells[i].input);
        hiddens[i] = in_onnx_order(c, cells[i].hidden);
        activations[i] = p2b_text(ctx, kind_of(c) == RELU ? "Relu" : "Tanh");
        if (cells[i].input_bias)
            biases[i] =
                ATEN(c, cat, LIST(c, in_onnx_order(c, cells[i].input_bias), in_onnx_order(c, cells[i].hidden_bias)));
    }
    size_t count = (size_t)directions;
    p2b_value *steps = p2b_typed(ctx, x->dtype, p2b_sizes_insert(ctx, s->hidden->sizes, 0, p2b_size(c, x, 0)));
    state last = {p2b_type_of(ctx, s->hidden), p2b_type_of(ctx, s->memory)};
    p2b_emit(c,
             kind_of(c) == LSTM  ? ONNX_LSTM
             : kind_of(c) == GRU ? ONNX_GRU
                                 : ONNX_RNN,
             P2B_VALUES(c, x, ATEN(c, stack, p2b_list(ctx, inputs, count)),
                        ATEN(c, stack, p2b_list(ctx, hiddens, count)),
                        biases[0] ? ATEN(c, stack, p2b_list(ctx, biases, count)) : NULL, NULL, s->hidden, s->memory,
                        KEY(c, activations, kind_of(c) >= TANH ? p2b_list(ctx, activations, count) : NULL),
                        KEY(c, direction, directions == 2 ? "bidirectional" : "forward"),
                        KEY(c, hidden_size, p2b_size(c, s->hidden, 2)),
                        KEY(c, linear_before_reset, kind_of(c) == GRU ? P2B_VALUE(c, 1) : NULL)),
             last.memory ? LIST(c, steps, last.hidden, last.memory) : LIST(c, steps, last.hidden));
    *s = last;
    return ATEN(c, flatten, p2b_swap_axes(c, steps, 1, 2), 2);
}

/* These two run one cell over `x` from its first step to its last, and give all hidden states. */

static p2b_value *unrolled_steps(p2b_call *c, const cell *weights, p2b_value *x, state *s)
{
    int64_t length = p2b_size(c, x, 0)->min;
    p2b_limit_unrolling(c, length);
    p2b_value *steps = p2b_list(c->ctx, NULL, (size_t)length);
    for (int64_t time = 0; time < length; time++) {
        *s = step(c, weights, ATEN(c, select, x, 0, time), *s);
        steps->items[time] = s->hidden;
    }
    return ATEN(c, stack, steps);
}

static p2b_value *looped_steps(p2b_call *c, const cell *weights, p2b_value *x, state *s)
{
    p2b_value *initial = s->memory ? LIST(c, s->hidden, s->memory) : LIST(c, s->hidden);
    p2b_loop loop = p2b_open_loop(c, P2B_VALUE(c, p2b_size(c, x, 0)), initial);
    state next =
        step(c, weights, p2b_take_along(c, x, 0, loop.round), (state){loop.state[0], s->memory ? loop.state[1] : NULL});
    p2b_value *outputs = s->memory ? LIST(c, next.hidden, next.memory, next.hidden) : LIST(c, next.hidden, next.hidden);
    p2b_value *results = p2b_type_of(c->ctx, outputs), *steps = results->items[initial->count];
    steps->sizes = p2b_sizes_insert(c->ctx, steps->sizes, 0, p2b_size(c, x, 0));
    p2b_end_loop(c, &loop, p2b_items(&outputs), results);
    *s = (state){results->items[0], s->memory ? results->items[1] : NULL};
    return steps;
}

/* ONNX's LSTM has no projection, and a runtime may have no kernel for the dtype. */
static p2b_value *spell_layer(p2b_call *c, const cell *cells, int directions, p2b_value *x, state *s)
{
    p2b_context *ctx = c->ctx;
    p2b_sym *length = p2b_size(c, x, 0);
    bool unrolls = (cells->projection || p2b_target_lacks(c, "Loop")) && p2b_is_static(length) && length->min > 0;
    p2b_value *outputs[2], *hiddens[2], *memories[2];
    for (int i = 0; i < directions; i++) {
        state now = {ATEN(c, select, s->hidden, 0, i), s->memory ? ATEN(c, select, s->memory, 0, i) : NULL};
        p2b_value *steps = (unrolls ? unrolled_steps : looped_steps)(c, &cells[i], i ? ATEN(c, flip, x, 0) : x, &now);
        outputs[i] = i ? ATEN(c, flip, steps, 0) : steps;
        hiddens[i] = now.hidden;
        memories[i] = now.memory;
    }
    size_t count = (size_t)directions;
    *s = (state){ATEN(c, stack, p2b_list(ctx, hiddens, count)),
                 s->memory ? ATEN(c, stack, p2b_list(ctx, memories, count)) : NULL};
    return ATEN(c, cat, p2b_list(ctx, outputs, count), 2);
}

static cell *read_cells(p2b_call *c, int64_t count)
{
    p2b_values all = p2b_arg_list(c, "params");
    bool has_biases = p2b_flag(c, "has_biases");
    size_t plain = has_biases ? 4 : 2, each = count > 0 ? all.count / (size_t)count : 0;
    p2b_require(c, each * (size_t)count == all.count && (each == plain || (each == plain + 1 && kind_of(c) == LSTM)),
                "the number of weights does not fit the layers");
    cell *cells = P2B_NEW(c->ctx, cell, (size_t)count);
    for (size_t i = 0; i < (size_t)count; i++) {
        p2b_value **own = all.at + i * each;
        cells[i] = (cell){own[0], own[1], has_biases ? own[2] : NULL, has_biases ? own[3] : NULL,
                          each > plain ? own[plain] : NULL};
    }
    return cells;
}

static p2b_value *layers(p2b_call *c)
{
    int directions = p2b_flag(c, "bidirectional") ? 2 : 1, time_axis = p2b_flag(c, "batch_first");
    int64_t count = p2b_arg_int(c, "num_layers");
    p2b_limit_unrolling(c, count);
    const cell *cells = read_cells(c, count * directions);
    p2b_value *x = p2b_swap_axes(c, p2b_self(c), 0, time_axis);
    p2b_value *hiddens = p2b_list(c->ctx, NULL, (size_t)count), *memories = p2b_list(c->ctx, NULL, (size_t)count);
    state initial = initial_state(c);
    bool is_spelled = cells->projection || !p2b_has_kernel(c, ONNX_LSTM, x->dtype) ||
                      (kind_of(c) == RELU && p2b_target_lacks(c, "RNN:Relu"));
    if (is_spelled || !p2b_is_optimizing(c)) /* otherwise the target sees to it */
        p2b_demand_extent(c, p2b_size(c, x, 0), p2b_int(c->ctx, 1), "the sequence is not empty");
    p2b_ignore(c, "dropout train"); /* with one layer */
    for (int64_t layer = 0, first = 0; layer < count; layer++, first += directions) {
        state s = {ATEN(c, narrow, initial.hidden, 0, first, directions),
                   initial.memory ? ATEN(c, narrow, initial.memory, 0, first, directions) : NULL};
        x = layer ? ATEN(c, dropout, x, p2b_any(c, "dropout"), p2b_any(c, "train")) : x;
        x = (is_spelled ? spell_layer : emit_layer)(c, cells + first, directions, x, &s);
        hiddens->items[layer] = s.hidden;
        memories->items[layer] = s.memory;
    }
    x = p2b_swap_axes(c, x, 0, time_axis);
    return initial.memory ? LIST(c, x, ATEN(c, cat, hiddens), ATEN(c, cat, memories))
                          : LIST(c, x, ATEN(c, cat, hiddens));
}

const p2b_rule p2b_recurrent_rules[] = {
    {ATEN_lstm, layers},
    {ATEN_gru, layers},
    {ATEN_rnn_tanh, layers},
    {ATEN_rnn_relu, layers},
    {ATEN_lstm_cell, single_step, P2B_WIDENED},
    {ATEN_gru_cell, single_step, P2B_WIDENED},
    {ATEN_rnn_tanh_cell, single_step, P2B_WIDENED},
    {ATEN_rnn_relu_cell, single_step, P2B_WIDENED},
    {0},
};
