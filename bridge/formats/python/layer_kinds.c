#include "bridge/formats/python/layer_kinds.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "bridge/ops/aten_schema.h"

typedef struct {
    const p2b_python *py;
    p2b_context *ctx;
    p2b_node *node;
    p2b_candidate *layer;
    p2b_buffer settings;
    bool is_unfit;
} reading;

static p2b_value *given(const reading *r, const char *parameter)
{
    return r->node->arguments[p2b_find_parameter(p2b_schema_of(r->ctx, r->node->op), parameter)];
}

static p2b_number number_in(reading *r, const p2b_value *value)
{
    r->is_unfit |= !p2b_is_kind(value, P2B_SCALAR) || !p2b_is_static(value->scalar);
    return r->is_unfit ? (p2b_number){0} : value->scalar->number;
}

static long long integer(reading *r, const char *parameter)
{
    return number_in(r, given(r, parameter)).integer;
}

static long long size_of(reading *r, const p2b_value *x, int axis)
{
    r->is_unfit |= !x || axis >= x->sizes.count || !p2b_is_static(x->sizes.at[axis]);
    return r->is_unfit ? 1 : x->sizes.at[axis]->number.integer;
}

/* A `rank` of 0 stands for any. */
static void add_slot(reading *r, const char *name, p2b_value *value, int rank, bool transposes)
{
    r->is_unfit |=
        !p2b_is_kind(value, P2B_TENSOR) || (rank && value->sizes.count != rank) || !p2b_is_real(value->dtype);
    p2b_slot slot = {name, r->is_unfit ? (p2b_rearranged){0} : p2b_rearranged_weights(r->ctx, value, transposes),
                     p2b_after(name, "running_")};
    r->is_unfit |= !slot.stored.tensor;
    P2B_PUSH(r->ctx, r->layer->slots, slot);
}

static void add_bias(reading *r, p2b_value *bias, int rank, long long length)
{
    if (!bias) {
        p2b_append(r->ctx, &r->settings, ", bias=False");
        return;
    }
    add_slot(r, "bias", bias, rank, false);
    r->is_unfit |= size_of(r, bias, 0) != length;
}

/* One number if all are equal, and nothing if that is `usual`. */
static void add_sizes(reading *r, const char *keyword, p2b_value *list, int64_t usual)
{
    p2b_values items = p2b_items(&list);
    int64_t *numbers = P2B_NEW(r->ctx, int64_t, items.count);
    bool are_equal = true;
    P2B_EACH (p2b_value *, item, items)
        are_equal &= (numbers[item_index] = number_in(r, item).integer) == numbers[0];
    if (items.count && (!are_equal || numbers[0] != usual))
        p2b_append(r->ctx, &r->settings, are_equal ? ", %s=%s" : ", %s=(%s)", keyword,
                   p2b_python_sizes(r->ctx, are_equal ? 1 : (int)items.count, numbers));
}

/* ONNX holds one minus it, as a float32. */
static double shortest_momentum(p2b_context *ctx, double momentum)
{
    for (int digits = 1; digits < DBL_DIG; digits++) {
        double shorter = strtod(p2b_write_digits(ctx, momentum, digits), NULL);
        if ((float)(1 - shorter) == (float)(1 - momentum))
            return shorter;
    }
    return momentum;
}

static void add_real(reading *r, const char *parameter, double usual)
{
    p2b_number number = number_in(r, given(r, parameter));
    bool is_single = r->node->result->dtype != P2B_DOUBLE;
    if (p2b_same_text(parameter, "momentum"))
        number = p2b_real_number(shortest_momentum(r->ctx, number.real));
    if (is_single ? (float)number.real != (float)usual : number.real != usual)
        p2b_append(r->ctx, &r->settings, ", %s=%s", parameter,
                   p2b_python_number(r->py, P2B_DOUBLE, number, is_single).text);
}

static const char *convolution(reading *r)
{
    p2b_value *weight = given(r, "weight");
    bool is_transposed = r->node->op->id == ATEN_conv_transpose1d;
    long long groups = integer(r, "groups"), outer = size_of(r, weight, 0), inner = size_of(r, weight, 1) * groups;
    p2b_append(r->ctx, &r->settings, "%lld, %lld", is_transposed ? outer : inner, is_transposed ? inner : outer);
    add_sizes(r, "kernel_size", p2b_size_list(r->ctx, p2b_sizes_part(r->ctx, weight->sizes, 2, weight->sizes.count)),
              0);
    add_sizes(r, "stride", given(r, "stride"), 1);
    add_sizes(r, "padding", given(r, "padding"), 0);
    add_sizes(r, "output_padding", is_transposed ? given(r, "output_padding") : NULL, 0);
    add_sizes(r, "dilation", given(r, "dilation"), 1);
    add_sizes(r, "groups", given(r, "groups"), 1);
    add_slot(r, "weight", weight, 0, false);
    add_bias(r, given(r, "bias"), 1, is_transposed ? inner : outer);
    return p2b_format(r->ctx, "Conv%s%dd", is_transposed ? "Transpose" : "", weight->sizes.count - 2);
}

static const char *dense(reading *r, p2b_value *input, p2b_value *weight, bool transposes, p2b_value *bias)
{
    long long results = size_of(r, weight, transposes);
    r->layer->input = input;
    p2b_append(r->ctx, &r->settings, "%lld, %lld", size_of(r, weight, !transposes), results);
    add_slot(r, "weight", weight, 2, transposes);
    add_bias(r, bias, 1, results);
    return "Linear";
}

static const char *linear(reading *r)
{
    return dense(r, given(r, "input"), given(r, "weight"), false, given(r, "bias"));
}

static const char *product(reading *r)
{
    return dense(r, r->node->arguments[0], r->node->arguments[1], true, NULL);
}

static const char *product_with_bias(reading *r)
{
    r->is_unfit |= number_in(r, given(r, "alpha")).real != 1 || number_in(r, given(r, "beta")).real != 1;
    return dense(r, given(r, "mat1"), given(r, "mat2"), true, given(r, "self"));
}

/* The first operand of the node that gives `x`, if that is an `op` which only the layer reads. */
static p2b_value *step_before(const reading *r, const p2b_value *x, p2b_op_id op, int uses)
{
    bool is_step =
        x && x->producer && x->producer->op->id == op && x->uses == uses && x->producer->graph == r->node->graph;
    if (is_step && op == ATEN_mean) {
        p2b_values axes = p2b_items(&x->producer->arguments[1]);
        is_step = axes.count == 1 && p2b_is(x->producer->arguments[2]->scalar, true) &&
                  (p2b_is(axes.at[0]->scalar, -1) || p2b_is(axes.at[0]->scalar, x->sizes.count - 1));
    }
    if (is_step && (op == ATEN_add || op == ATEN_sub))
        is_step = p2b_is(x->producer->arguments[2]->scalar, 1);
    return is_step ? x->producer->arguments[0] : NULL;
}

static p2b_value *second_operand(const p2b_value *x)
{
    return x->producer->arguments[1];
}

/* Before opset 17, ONNX spells it out. The steps that are left without readers go later. */
static const char *spelled_layer_norm(reading *r, p2b_value *scaled, p2b_value *bias)
{
    p2b_value *normed = step_before(r, scaled, ATEN_mul, 1), *centred = step_before(r, normed, ATEN_div, 1);
    p2b_value *x = step_before(r, centred, ATEN_sub, 2);
    p2b_value *guarded = x ? step_before(r, second_operand(normed), ATEN_sqrt, 1) : NULL;
    p2b_value *squares = step_before(r, step_before(r, guarded, ATEN_add, 1), ATEN_mean, 1);
    if (!squares || step_before(r, squares, ATEN_pow, 1) != centred ||
        step_before(r, second_operand(centred), ATEN_mean, 1) != x || number_in(r, second_operand(squares)).real != 2 ||
        second_operand(scaled)->dtype != x->dtype)
        return NULL;
    long long width = size_of(r, x, x->sizes.count - 1);
    r->layer->input = x;
    r->is_unfit |= size_of(r, second_operand(scaled), 0) != width;
    p2b_append(
        r->ctx, &r->settings, "%lld, eps=%s", width,
        p2b_python_number(r->py, P2B_DOUBLE, number_in(r, second_operand(guarded)), x->dtype != P2B_DOUBLE).text);
    add_slot(r, "weight", second_operand(scaled), 1, false);
    add_bias(r, bias, 1, width);
    P2B_PUSH(r->ctx, r->layer->nodes, scaled->producer);
    return "LayerNorm";
}

static const char *added_bias(reading *r)
{
    for (size_t i = 0; i < 2; i++) {
        p2b_value *term = r->node->arguments[i], *bias = r->node->arguments[1 - i];
        p2b_node *inner = term->producer;
        if (!inner || inner->graph != r->node->graph || term->uses != 1 || bias->dtype != term->dtype ||
            number_in(r, given(r, "alpha")).real != 1)
            continue;
        if (inner->op->id == ATEN_mul)
            return spelled_layer_norm(r, term, bias);
        if (inner->op->id == ATEN_matmul || (inner->op->id == ATEN_linear && !inner->arguments[2])) {
            P2B_PUSH(r->ctx, r->layer->nodes, inner);
            return dense(r, inner->arguments[0], inner->arguments[1], inner->op->id == ATEN_matmul, bias);
        }
    }
    return NULL;
}

static const char *batch_norm(reading *r)
{
    int rank = r->node->result->sizes.count;
    r->is_unfit |= rank > 5 || integer(r, "training");
    p2b_append(r->ctx, &r->settings, "%lld", size_of(r, given(r, "weight"), 0));
    add_real(r, "eps", 1e-5);
    add_real(r, "momentum", 0.1);
    P2B_EACH (const char *, name, p2b_split(r->ctx, "weight bias running_mean running_var", ' '))
        add_slot(r, name, given(r, name), 1, false);
    r->layer->counts_batches = true;
    return p2b_format(r->ctx, "BatchNorm%dd", rank > 3 ? rank - 2 : 1);
}

static const char *norm_over_last_axes(reading *r)
{
    p2b_value *weight = given(r, "weight");
    bool centres = r->node->op->id == ATEN_layer_norm;
    add_slot(r, "weight", weight, 0, false);
    if (r->is_unfit)
        return NULL;
    const p2b_tensor *tensor = r->layer->slots.at[0].stored.tensor;
    p2b_append(r->ctx, &r->settings, tensor->rank > 1 ? "(%s)" : "%s",
               p2b_python_sizes(r->ctx, tensor->rank, tensor->sizes));
    add_real(r, "eps", centres ? 1e-5 : -1);
    if (centres)
        add_bias(r, given(r, "bias"), tensor->rank, size_of(r, weight, 0));
    return centres ? "LayerNorm" : "RMSNorm";
}

static const char *group_norm(reading *r)
{
    p2b_append(r->ctx, &r->settings, "%lld, %lld", integer(r, "num_groups"), size_of(r, given(r, "weight"), 0));
    add_real(r, "eps", 1e-5);
    add_slot(r, "weight", given(r, "weight"), 1, false);
    add_slot(r, "bias", given(r, "bias"), 1, false);
    return "GroupNorm";
}

static const char *embedding(reading *r)
{
    p2b_value *weight = given(r, "weight");
    r->layer->input = given(r, "indices");
    p2b_append(r->ctx, &r->settings, "%lld, %lld", size_of(r, weight, 0), size_of(r, weight, 1));
    add_slot(r, "weight", weight, 2, false);
    return "Embedding";
}

static const char *prelu(reading *r)
{
    p2b_append(r->ctx, &r->settings, "%lld", size_of(r, given(r, "weight"), 0));
    add_slot(r, "weight", given(r, "weight"), 1, false);
    return "PReLU";
}

/* As export spells it. */
static const char *spelled_prelu(reading *r)
{
    p2b_value **given = r->node->arguments, *x = given[1];
    if (step_before(r, given[0], ATEN_gt, 1) != x || step_before(r, given[2], ATEN_mul, 1) != x || x->sizes.count < 2)
        return NULL;
    p2b_value *slope = second_operand(given[2]);
    int channel_axis = slope->sizes.count - x->sizes.count + 1;
    if (slope->kind != P2B_TENSOR || channel_axis < 0 || channel_axis > 1 || slope->dtype != x->dtype)
        return NULL;
    long long channels = size_of(r, slope, channel_axis);
    while (slope->producer && p2b_only_reshapes(slope->producer))
        slope = slope->producer->arguments[0];
    r->is_unfit |= number_in(r, second_operand(given[0])).real != 0 || size_of(r, slope, 0) != channels ||
                   !p2b_sizes_equal(x->sizes, r->node->result->sizes);
    r->layer->input = x;
    p2b_append(r->ctx, &r->settings, "%lld", channels);
    add_slot(r, "weight", slope, 1, false);
    return "PReLU";
}

/* The settings leave out the width of the input, which the levels of one layer do not share. */
static const char *recurrence(reading *r, size_t level)
{
    static const char *const NAMES[] = {"weight_ih", "weight_hh", "bias_ih", "bias_hh"};
    p2b_value *weights = given(r, "params");
    size_t each = integer(r, "has_biases") ? 4 : 2;
    for (size_t i = 0; i < weights->count; i++) {
        add_slot(r, p2b_format(r->ctx, "%s_l%zu%s", NAMES[i % each], level, i < each ? "" : "_reverse"),
                 weights->items[i], 0, false);
        p2b_value *whole = r->layer->slots.at[i].stored.weight; /* which a plain call can take too */
        weights->items[i] = whole ? whole : weights->items[i];
    }
    p2b_append(r->ctx, &r->settings, "%lld%s%s%s", size_of(r, weights->items[1], 1),
               r->node->op->id == ATEN_rnn_relu ? ", nonlinearity=\"relu\"" : "", each == 4 ? "" : ", bias=False",
               weights->count > each ? ", bidirectional=True" : "");
    r->layer->is_recurrent = true;
    return r->node->op->id == ATEN_lstm ? "LSTM" : r->node->op->id == ATEN_gru ? "GRU" : "RNN";
}

static const char *first_level(reading *r)
{
    return recurrence(r, 0);
}

p2b_candidate p2b_layer_of(const p2b_python *py, p2b_node *node)
{
    static const char *(*const KINDS[P2B_OP_COUNT])(reading *) = {
        [ATEN_conv1d] = convolution,
        [ATEN_conv_transpose1d] = convolution,
        [ATEN_linear] = linear,
        [ATEN_matmul] = product,
        [ATEN_addmm] = product_with_bias,
        [ATEN_add] = added_bias,
        [ATEN_batch_norm] = batch_norm,
        [ATEN_layer_norm] = norm_over_last_axes,
        [ATEN_rms_norm] = norm_over_last_axes,
        [ATEN_group_norm] = group_norm,
        [ATEN_embedding] = embedding,
        [ATEN_prelu] = prelu,
        [ATEN_where] = spelled_prelu,
        [ATEN_lstm] = first_level,
        [ATEN_gru] = first_level,
        [ATEN_rnn_tanh] = first_level,
        [ATEN_rnn_relu] = first_level,
    };
    p2b_candidate layer = {.input = node->argument_count ? node->arguments[0] : NULL};
    reading r = {py, py->ctx, node, &layer};
    const char *kind = KINDS[node->op->id] ? KINDS[node->op->id](&r) : NULL;
    if (!kind || r.is_unfit)
        return (p2b_candidate){0};
    layer.kind = kind;
    layer.settings = r.settings.at;
    P2B_PUSH(py->ctx, layer.nodes, node);
    return layer;
}

bool p2b_add_level(const p2b_python *py, p2b_candidate *layer, p2b_node *node)
{
    p2b_candidate level = {0};
    reading r = {py, py->ctx, node, &level};
    recurrence(&r, layer->nodes.count);
    if (r.is_unfit || node->op != layer->nodes.at[0]->op || !p2b_same_text(r.settings.at, layer->settings))
        return false;
    for (size_t i = 0; i < level.slots.count; i++)
        P2B_PUSH(py->ctx, layer->slots, level.slots.at[i]);
    P2B_PUSH(py->ctx, layer->nodes, node);
    return true;
}
