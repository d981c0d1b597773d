/* Recurrent layers. PyTorch wants the gates in another order, which nodes see to, so the weights stay as they are. */
#include <strings.h>

#include "importers/rules/onnx/recurrent.h"

#define QUANTIZED_LSTM "com.microsoft.DynamicQuantizeLSTM"

static int gate_count(const p2b_call *c)
{
    return p2b_is_op(c, "LSTM " QUANTIZED_LSTM) ? 4 : p2b_is_op(c, "GRU") ? 3 : 1;
}

/* iofg becomes ifgo, and zrn becomes rzn. */
static p2b_value *in_pytorch_order(p2b_call *c, p2b_value *weight)
{
    static const int LSTM[] = {0, 2, 3, 1}, GRU[] = {1, 0, 2};
    int count = gate_count(c);
    p2b_sym *size = p2b_sym_over(p2b_size(c, weight, 0), count);
    p2b_value *gates = p2b_list(c->ctx, NULL, (size_t)count);
    for (int i = 0; count > 1 && i < count; i++) {
        p2b_sym *start = p2b_sym_times(size, (count == 4 ? LSTM : GRU)[i]);
        gates->items[i] = ATEN(c, slice, weight, 0, start, p2b_sym_add(start, size));
    }
    return count > 1 ? ATEN(c, cat, gates) : weight;
}

static p2b_value *parameters(p2b_call *c, int directions)
{
    p2b_values all = {0};
    p2b_value *biases = p2b_maybe_in(c, 3);
    for (int i = 0; i < directions; i++) {
        P2B_PUSH(c->ctx, all, in_pytorch_order(c, ATEN(c, select, p2b_in(c, 1), 0, i)));
        P2B_PUSH(c->ctx, all, in_pytorch_order(c, ATEN(c, select, p2b_in(c, 2), 0, i)));
        for (int half = 0; biases && half < 2; half++)
            P2B_PUSH(c->ctx, all,
                     in_pytorch_order(c, ATEN(c, select, ATEN(c, reshape, biases, LIST(c, (int64_t)2 * directions, -1)),
                                              0, 2 * i + half)));
    }
    return p2b_list(c->ctx, all.at, all.count);
}

/* PyTorch's layer that is the same, if there is one. */
static p2b_op_id fused_operator(p2b_call *c, const p2b_recurrence *layer)
{
    p2b_value *listed = p2b_any_attribute(c, "activations");
    p2b_values names = p2b_items(&listed);
    const char *usual[] = {layer->gates > 1 ? "Sigmoid" : "Tanh", "Tanh", "Tanh"};
    if (layer->gates == 1 && names.count && names.at[0]->kind == P2B_TEXT && !strcasecmp(names.at[0]->text, "Relu"))
        usual[0] = "Relu";
    bool is_usual = !layer->lengths && !layer->is_quantized && !p2b_any_attribute(c, "clip") &&
                    (layer->gates != 3 || p2b_int_or(c, "linear_before_reset", 0)) &&
                    (layer->gates != 4 || (!p2b_int_or(c, "input_forget", 0) && !p2b_maybe_in(c, 7)));
    P2B_EACH (p2b_value *, name, names)
        is_usual &= name->kind == P2B_TEXT &&
                    !strcasecmp(name->text, usual[name_index % (size_t)(layer->gates > 1 ? layer->gates - 1 : 1)]);
    return !is_usual ? P2B_NO_OP : p2b_twin(c) ? p2b_twin(c) : *usual[0] == 'R' ? ATEN_rnn_relu : ATEN_rnn_tanh;
}

static p2b_value *recur_fused(p2b_call *c, const p2b_recurrence *layer, p2b_op_id op)
{
    p2b_value *x = layer->is_reversed ? ATEN(c, flip, layer->x, LIST(c, 0)) : layer->x, *last = layer->states[0];
    p2b_sym *size = last->sizes.at[2];
    p2b_value *steps =
        p2b_typed(c->ctx, x->dtype, p2b_sizes_with(c->ctx, x->sizes, 2, p2b_sym_times(size, layer->directions)));
    p2b_skip(c, "activation_alpha activation_beta"); /* these activations take none */
    p2b_value *all = p2b_build_as(c, layer->states[1] ? LIST(c, steps, last, last) : LIST(c, steps, last), op,
                                  P2B_VALUES(c, x, layer->states[1] ? p2b_list(c->ctx, layer->states, 2) : last,
                                             parameters(c, layer->directions), p2b_maybe_in(c, 3) != NULL, 1, 0.0,
                                             false, layer->directions == 2, false));
    all = p2b_list(c->ctx, all->items, all->count);
    steps = layer->is_reversed ? ATEN(c, flip, all->items[0], LIST(c, 0)) : all->items[0];
    all->items[0] = p2b_swap_axes(c, ATEN(c, unflatten, steps, 2, LIST(c, layer->directions, size)), 1, 2);
    return all;
}

/* Exporters fill a tensor with the number of steps, to say that no sequence is shorter. */
static bool is_filled_with(p2b_call *c, p2b_value *x, p2b_sym *number)
{
    while (!p2b_elements(c, x).at && x->producer && p2b_has_word("expand repeat _to_copy", x->producer->op->name))
        x = x->producer->arguments[0];
    p2b_sizes elements = p2b_elements(c, x);
    bool is_filled = elements.at;
    for (int i = 0; is_filled && i < elements.count; i++)
        is_filled = p2b_checked_element(c, x, i) == number;
    return is_filled;
}

/* A fixed one serves each row of a batch that --shape has freed. */
static p2b_value *initial_state(p2b_call *c, p2b_value *x, p2b_sizes state)
{
    bool is_shared =
        p2b_rank(x) == 3 && p2b_is(x->sizes.at[1], 1) && p2b_following(c, x->sizes.at[1], state.at[1]) == state.at[1];
    return is_shared ? p2b_expanded(c, x, state) : p2b_reshaped(c, x, state);
}

static p2b_value *recurrent_layer(p2b_call *c)
{
    const char *direction = p2b_choice(c, "direction", "forward reverse bidirectional");
    int time = p2b_int_or(c, "layout", 0) != 0;
    p2b_require(c, p2b_rank(p2b_in(c, 0)) == 3 && p2b_rank(p2b_in(c, 1)) == 3 && p2b_rank(p2b_in(c, 2)) == 3,
                "its input and its weights must have 3 axes");
    p2b_value *x = p2b_swap_axes(c, p2b_in(c, 0), 0, time), *lengths = p2b_maybe_in(c, 4);
    p2b_recurrence layer = {gate_count(c), *direction == 'b' ? 2 : 1, *direction == 'r', x,
                            .is_quantized = p2b_is_op(c, QUANTIZED_LSTM)};
    p2b_sizes state = {(p2b_sym *[]){p2b_int(c->ctx, layer.directions), x->sizes.at[1],
                                     p2b_size(c, p2b_in(c, 2), 2 - layer.is_quantized)},
                       3};
    p2b_skip(c, "hidden_size output_sequence");
    for (size_t i = 0; i <= (layer.gates == 4); i++)
        layer.states[i] = p2b_maybe_in(c, 5 + i) ? initial_state(c, p2b_swap_axes(c, p2b_in(c, 5 + i), 0, time), state)
                                                 : ATEN(c, zeros, state, x->dtype);
    if (lengths && !is_filled_with(c, lengths, x->sizes.at[0]))
        layer.lengths = ATEN(c, reshape, lengths, LIST(c, state.at[1], 1));
    p2b_op_id fused = fused_operator(c, &layer);
    p2b_value *all = fused ? recur_fused(c, &layer, fused) : p2b_recur_by_steps(c, &layer);
    for (size_t i = 0; time && i < all->count; i++)
        all->items[i] = p2b_move_axis(c, all->items[i], -2, 0);
    return all;
}

const p2b_import_rule p2b_recurrent_imports[] = {
    {"GRU", recurrent_layer, ATEN_gru},
    {"LSTM", recurrent_layer, ATEN_lstm},
    {"RNN", recurrent_layer},
    {QUANTIZED_LSTM, recurrent_layer},
    {0},
};
