/* A recurrent layer as a loop over its equations, for the settings that PyTorch's own layers lack. */
#include <strings.h>

#include "importers/rules/onnx/loops.h"
#include "importers/rules/onnx/recurrent.h"
#include "importers/rules/quantized/quantization.h"

typedef struct {
    const char *name;
    p2b_op_id op;       /* the operator itself, or one that its formula has */
    int parameters;     /* none, alpha, or alpha and beta */
    double alpha, beta; /* NaN if there is no default */
} activation;

static const activation ACTIVATIONS[] = {
    {"Sigmoid", ATEN_sigmoid},
    {"Tanh", ATEN_tanh},
    {"Relu", ATEN_relu},
    {"Softplus", ATEN_softplus},
    {"Softsign", ATEN_div},
    {"LeakyRelu", ATEN_leaky_relu, 1, 0.01F},
    {"ThresholdedRelu", ATEN_threshold, 1, 1},
    {"Elu", ATEN_elu, 1, 1},
    {"HardSigmoid", ATEN_hardsigmoid, 2, 0.2F, 0.5},
    {"Affine", ATEN_add, 2, NAN, NAN},
    {"ScaledTanh", ATEN_mul, 2, NAN, NAN},
};

static p2b_value *activate(p2b_call *c, activation f, p2b_value *x)
{
    switch (f.op) {
    case ATEN_div:
        return ATEN(c, div, x, ATEN(c, add, ATEN(c, abs, x), 1));
    case ATEN_threshold:
        return DELEGATE(c, f.name, "", x, KEY(c, alpha, f.alpha));
    case ATEN_hardsigmoid:
        return ATEN(c, clamp, ATEN(c, add, ATEN(c, mul, x, f.alpha), f.beta), 0, 1);
    case ATEN_add:
        return ATEN(c, add, ATEN(c, mul, x, f.alpha), f.beta);
    case ATEN_mul:
        return ATEN(c, mul, ATEN(c, tanh, ATEN(c, mul, x, f.beta)), f.alpha);
    default:
        return f.parameters ? p2b_build(c, f.op, P2B_VALUES(c, x, f.alpha)) : p2b_build(c, f.op, &x, 1);
    }
}

static activation find_activation(p2b_call *c, const p2b_value *name)
{
    p2b_require(c, name->kind == P2B_TEXT, "its activations must be strings");
    for (size_t i = 0; i < P2B_COUNT(ACTIVATIONS); i++)
        if (!strcasecmp(name->text, ACTIVATIONS[i].name))
            return ACTIVATIONS[i];
    p2b_refuse(c, "its activation `%s` is not supported", name->text);
}

/* Only the activations that have a parameter take one from its list. */
static void read_activations(p2b_call *c, const p2b_recurrence *layer, activation all[2][3])
{
    p2b_value *listed = p2b_any_attribute(c, "activations");
    p2b_values names = p2b_items(&listed);
    p2b_sizes alphas = p2b_numbers(c, "activation_alpha"), betas = p2b_numbers(c, "activation_beta");
    int each = layer->gates > 1 ? layer->gates - 1 : 1, alpha = 0, beta = 0;
    p2b_require(c, !names.count || names.count >= (size_t)each * (size_t)layer->directions,
                "it has too few activations");
    for (int i = 0; i < each * layer->directions; i++) {
        activation f = names.count ? find_activation(c, names.at[i]) : ACTIVATIONS[each == 1 || i % each];
        f.alpha = f.parameters > 0 && alpha < alphas.count ? alphas.at[alpha++]->number.real : f.alpha;
        f.beta = f.parameters > 1 && beta < betas.count ? betas.at[beta++]->number.real : f.beta;
        p2b_require(c, !isnan(f.alpha) && !isnan(f.beta), "an activation lacks its alpha or its beta");
        all[i / each][i % each] = f;
    }
}

/* One direction. */
typedef struct {
    int gates;
    p2b_sym *size;
    const activation *functions;
    p2b_value *weight, *bias, *peepholes; /* the last two may be NULL */
    p2b_scaling scaling;                  /* of a quantised weight */
} cell;

static p2b_value *product(p2b_call *c, p2b_value *x, p2b_value *weight, p2b_scaling scaling, p2b_value *bias)
{
    if (!scaling.scale)
        return p2b_linear(c, x, weight, bias);
    p2b_scaling found;
    p2b_value *codes = p2b_quantize_dynamically(c, x, &found),
              *y = p2b_scaled_product(c, codes, found, weight, scaling);
    return bias ? ATEN(c, add, y, bias) : y;
}

/* The part of `x` for `count` gates from `first` on. */
static p2b_value *part(p2b_call *c, const cell *s, p2b_value *x, int axis, int first, int count)
{
    return x ? ATEN(c, slice, x, axis, p2b_sym_times(s->size, first), p2b_sym_times(s->size, first + count)) : NULL;
}

static p2b_value *gate(p2b_call *c, activation f, p2b_value *x)
{
    double limit = p2b_float_or(c, "clip", INFINITY);
    return activate(c, f, isinf(limit) ? x : ATEN(c, clamp, x, -limit, limit));
}

static p2b_value *gru_step(p2b_call *c, const cell *s, p2b_value *x, p2b_value *hidden)
{
    p2b_value *sums = p2b_linear(c, hidden, part(c, s, s->weight, 0, 0, 2), part(c, s, s->bias, 0, 0, 2));
    p2b_value *gates = gate(c, s->functions[0], ATEN(c, add, part(c, s, x, 1, 0, 2), sums));
    p2b_value *update = part(c, s, gates, 1, 0, 1), *reset = part(c, s, gates, 1, 1, 1);
    p2b_value *weight = part(c, s, s->weight, 0, 2, 1), *bias = part(c, s, s->bias, 0, 2, 1);
    p2b_value *recalled = p2b_int_or(c, "linear_before_reset", 0)
                              ? ATEN(c, mul, reset, p2b_linear(c, hidden, weight, bias))
                              : p2b_linear(c, ATEN(c, mul, reset, hidden), weight, bias);
    p2b_value *proposed = gate(c, s->functions[1], ATEN(c, add, part(c, s, x, 1, 2, 1), recalled));
    return ATEN(c, add, ATEN(c, mul, ATEN(c, sub, 1, update), proposed), ATEN(c, mul, update, hidden));
}

static p2b_value *peeping_gate(p2b_call *c, const cell *s, p2b_value *sums, int index, p2b_value *memory)
{
    p2b_value *x = part(c, s, sums, 1, index, 1);
    return gate(c, s->functions[0],
                s->peepholes ? ATEN(c, add, x, ATEN(c, mul, memory, part(c, s, s->peepholes, 0, index, 1))) : x);
}

static p2b_value *lstm_step(p2b_call *c, const cell *s, p2b_value *sums, p2b_value *memory)
{
    p2b_value *input = peeping_gate(c, s, sums, 0, memory);
    p2b_value *forget = p2b_int_or(c, "input_forget", 0) ? ATEN(c, sub, 1, input) : peeping_gate(c, s, sums, 2, memory);
    p2b_value *proposed = gate(c, s->functions[1], part(c, s, sums, 1, 3, 1));
    memory = ATEN(c, add, ATEN(c, mul, forget, memory), ATEN(c, mul, input, proposed));
    return LIST(c, ATEN(c, mul, peeping_gate(c, s, sums, 1, memory), activate(c, s->functions[2], memory)), memory);
}

/* The slices are the input's share of the gates, and perhaps whether each sequence has this step. */
static p2b_round step(p2b_call *c, const void *data, p2b_round given)
{
    const cell *s = data;
    p2b_value *x = given.slices.at[0], *hidden = given.carried.at[0];
    p2b_value *is_live = given.slices.count > 1 ? given.slices.at[1] : NULL;
    p2b_value *sums = ATEN(c, add, x, product(c, hidden, s->weight, s->scaling, s->bias));
    p2b_value *states = s->gates == 4   ? lstm_step(c, s, sums, given.carried.at[1])
                        : s->gates == 3 ? gru_step(c, s, x, hidden)
                                        : gate(c, s->functions[0], sums);
    p2b_round next = {0};
    P2B_EACH (p2b_value *, state, p2b_items(&states))
        P2B_PUSH(c->ctx, next.carried, is_live ? ATEN(c, where, is_live, state, given.carried.at[state_index]) : state);
    P2B_PUSH(c->ctx, next.slices, is_live ? ATEN(c, where, is_live, next.carried.at[0], 0) : next.carried.at[0]);
    return next;
}

static p2b_value *row(p2b_call *c, size_t index, int direction)
{
    return p2b_maybe_in(c, index) ? ATEN(c, select, p2b_in(c, index), 0, direction) : NULL;
}

static p2b_scaling scaling_at(p2b_call *c, const p2b_recurrence *layer, size_t index, int direction)
{
    if (!layer->is_quantized)
        return (p2b_scaling){0};
    p2b_mark_statistic(c, p2b_in(c, index));
    return (p2b_scaling){row(c, index, direction), row(c, index + 1, direction)};
}

/* The last states, then every step's hidden one. */
static p2b_values run_direction(p2b_call *c, const p2b_recurrence *layer, int direction, const activation *functions)
{
    cell s = {layer->gates,
              layer->states[0]->sizes.at[2],
              functions,
              row(c, 2, direction),
              .peepholes = layer->gates == 4 ? row(c, 7, direction) : NULL,
              scaling_at(c, layer, 10, direction)};
    s.bias = part(c, &s, row(c, 3, direction), 0, s.gates, s.gates);
    p2b_loop loop = {step, &s, .count = layer->x->sizes.at[0], .is_cheap = true};
    bool is_reversed = direction || layer->is_reversed;
    P2B_PUSH(c->ctx, loop.scanned,
             product(c, layer->x, row(c, 1, direction), scaling_at(c, layer, 8, direction),
                     part(c, &s, row(c, 3, direction), 0, 0, s.gates)));
    if (layer->lengths)
        P2B_PUSH(c->ctx, loop.scanned, ATEN(c, lt, p2b_along(c, p2b_iota(c, loop.count), 0, 3), layer->lengths));
    for (size_t i = 0; is_reversed && i < loop.scanned.count; i++)
        loop.scanned.at[i] = ATEN(c, flip, loop.scanned.at[i], LIST(c, 0));
    for (int i = 0; i < 2 && layer->states[i]; i++)
        P2B_PUSH(c->ctx, loop.initial, ATEN(c, select, layer->states[i], 0, direction));
    p2b_values results = p2b_values_join(c, p2b_repeat(c, &loop), (p2b_values){0});
    p2b_value **steps = &results.at[loop.initial.count];
    *steps = is_reversed ? ATEN(c, flip, *steps, LIST(c, 0)) : *steps;
    for (size_t i = 0; layer->lengths && i < loop.initial.count; i++) /* as ONNX Runtime has it for an empty sequence */
        results.at[i] = ATEN(c, where, ATEN(c, gt, layer->lengths, 0), results.at[i], 0);
    return results;
}

p2b_value *p2b_recur_by_steps(p2b_call *c, const p2b_recurrence *layer)
{
    activation functions[2][3];
    read_activations(c, layer, functions);
    p2b_values forward = run_direction(c, layer, 0, functions[0]);
    p2b_values backward = layer->directions > 1 ? run_direction(c, layer, 1, functions[1]) : (p2b_values){0};
    p2b_value *results = p2b_list(c->ctx, NULL, forward.count);
    P2B_EACH (p2b_value *, result, forward)
        results->items[(result_index + 1) % forward.count] =
            p2b_stack(c, backward.count ? LIST(c, result, backward.at[result_index]) : LIST(c, result),
                      result_index + 1 == forward.count);
    return results;
}
