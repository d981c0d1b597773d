/* Recurrent layers. PyTorch wants the gates in another order, which nodes see to, so the weights stay as they are. */
#include <strings.h>

#include "importers/rule.h"

static int gate_count(const p2b_call *c)
{
    return p2b_is_op(c, "LSTM") ? 4 : p2b_is_op(c, "GRU") ? 3 : 1;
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
                     in_pytorch_order(
                         c, ATEN(c, select, ATEN(c, reshape, biases, LIST(c, 2 * directions, -1)), 0, 2 * i + half)));
    }
    return p2b_list(c->ctx, all.at, all.count);
}

/* The operator whose fixed activations are the node's. */
static p2b_op_id fused_operator(p2b_call *c)
{
    p2b_value *listed = p2b_any_attribute(c, "activations");
    p2b_values names = p2b_items(&listed);
    const char *usual[] = {gate_count(c) > 1 ? "Sigmoid" : "Tanh", "Tanh", "Tanh"};
    if (gate_count(c) == 1 && names.count && names.at[0]->kind == P2B_TEXT && !strcasecmp(names.at[0]->text, "Relu"))
        usual[0] = "Relu";
    P2B_EACH (p2b_value *, name, names)
        if (name->kind != P2B_TEXT ||
            strcasecmp(name->text, usual[name_index % (size_t)(gate_count(c) > 1 ? gate_count(c) - 1 : 1)]) != 0)
            p2b_refuse(c, "only its usual activations are supported");
    if (p2b_is_op(c, "GRU") && !p2b_int_or(c, "linear_before_reset", 0))
        p2b_refuse(c, "it is only supported with linear_before_reset");
    if (p2b_int_or(c, "input_forget", 0))
        p2b_refuse(c, "input_forget is not supported");
    return p2b_twin(c) ? p2b_twin(c) : *usual[0] == 'R' ? ATEN_rnn_relu : ATEN_rnn_tanh;
}

static p2b_value *layer(p2b_call *c)
{
    p2b_context *ctx = c->ctx;
    const char *direction = p2b_choice(c, "direction", "forward reverse bidirectional");
    int directions = *direction == 'b' ? 2 : 1, time = p2b_int_or(c, "layout", 0) != 0;
    p2b_require(c, p2b_rank(p2b_in(c, 0)) == 3 && p2b_rank(p2b_in(c, 2)) == 3,
                "its input and its weights must have 3 axes");
    p2b_value *x = p2b_swap_axes(c, p2b_in(c, 0), 0, time), *states[2];
    p2b_sizes state = {(p2b_sym *[]){p2b_int(ctx, directions), x->sizes.at[1], p2b_size(c, p2b_in(c, 2), 2)}, 3};
    p2b_skip(c, "hidden_size output_sequence");
    bool has_memory = p2b_is_op(c, "LSTM");
    for (size_t i = 0; i <= has_memory; i++)
        states[i] =
            p2b_maybe_in(c, 5 + i) ? p2b_swap_axes(c, p2b_in(c, 5 + i), 0, time) : ATEN(c, zeros, state, x->dtype);
    x = *direction == 'r' ? ATEN(c, flip, x, LIST(c, 0)) : x;
    p2b_value *all =
        p2b_build(c, fused_operator(c),
                  P2B_VALUES(c, x, has_memory ? p2b_list(ctx, states, 2) : states[0], parameters(c, directions),
                             p2b_maybe_in(c, 3) != NULL, 1, 0.0, false, directions == 2, false));
    p2b_value *last = p2b_typed(ctx, x->dtype, state),
              *steps =
                  p2b_typed(ctx, x->dtype, p2b_sizes_with(ctx, x->sizes, 2, p2b_sym_times(state.at[2], directions)));
    all = p2b_with_type(c, all, has_memory ? LIST(c, steps, last, last) : LIST(c, steps, last));
    p2b_value *y = ATEN(c, unflatten, *direction == 'r' ? ATEN(c, flip, all->items[0], LIST(c, 0)) : all->items[0], 2,
                        LIST(c, directions, state.at[2]));
    return LIST(c, p2b_swap_axes(c, y, 1, time ? 0 : 2), p2b_swap_axes(c, all->items[1], 0, time),
                has_memory ? p2b_swap_axes(c, all->items[2], 0, time) : NULL);
}

const p2b_import_rule p2b_recurrent_imports[] = {
    {"GRU", layer, ATEN_gru}, {"LSTM", layer, ATEN_lstm}, {"RNN", layer}, {0}};
