/* Moves work into the layers that have weights. The nodes that this leaves on those become derived weights. */
#include "exporters/optimize/rewrites.h"
#include "exporters/weights/derivations.h"

enum {
    MOST_STEPS_BACK = 3,
    FIRST_STATE = 5,
};

/* y * scale + shift, by vectors of float32 or wider. Either may be NULL. */
typedef struct {
    p2b_value *scale, *shift;
} affine;

static bool is_finite_number(p2b_dtype dtype, const char *row, int64_t length)
{
    return isfinite(p2b_load(dtype, row, length - 1).real);
}

static bool is_finite(p2b_call *c, const p2b_value *x)
{
    const p2b_derivation *derivation = p2b_derivation_of(c, x);
    return derivation && p2b_holds_for_rows(c, derivation->tensor, 1, is_finite_number);
}

/* `x` as a vector, if it is known before a run and has a number for each entry of `y` along `axis`. */
static p2b_value *as_channels(p2b_call *c, p2b_value *x, const p2b_value *y, int axis)
{
    int own = axis - p2b_rank(y) + p2b_rank(x);
    bool fits = own >= 0 && p2b_rank(x) <= p2b_rank(y) && p2b_derivation_of(c, x) &&
                x->sizes.at[own] == y->sizes.at[axis] && p2b_sizes_product(c->ctx, x->sizes) == y->sizes.at[axis];
    return fits ? p2b_widened(c, p2b_flatten(c, x)) : NULL;
}

static p2b_value *applied(p2b_call *c, p2b_value *bias, affine by)
{
    bias = bias && by.scale ? ATEN(c, mul, bias, by.scale) : bias;
    return bias && by.shift ? ATEN(c, add, bias, by.shift) : bias ? bias : by.shift;
}

/* The layer's weight times a scale for each of its results. */
static p2b_value *scaled_weight(p2b_call *c, const p2b_node *layer, p2b_value *scale)
{
    p2b_value *weight = layer->arguments[1], *wide = p2b_widened(c, weight);
    if (layer->op->id == ONNX_ConvTranspose) {
        int64_t groups = p2b_integer_attribute(layer, "group", 1);
        wide = ATEN(c, view, wide, LIST(c, groups, p2b_sym_over(weight->sizes.at[0], groups), weight->sizes.at[1], -1));
        scale = ATEN(c, view, scale, LIST(c, groups, 1, weight->sizes.at[1], 1));
    } else if (layer->op->id == ONNX_Conv || p2b_integer_attribute(layer, "transB", 0)) {
        scale = p2b_along(c, scale, 0, p2b_rank(weight));
    }
    return p2b_cast(c, ATEN(c, view, ATEN(c, mul, wide, scale), weight->sizes), weight->dtype);
}

/* The same node on other inputs, which end with the last that is not NULL. */
static p2b_value *with_inputs(p2b_call *c, const p2b_node *node, p2b_values inputs)
{
    size_t count = p2b_input_count(node);
    p2b_values all = p2b_values_join(c, inputs, (p2b_values){node->arguments + count, node->argument_count - count});
    return p2b_emit(c, node->op->id, all.at, all.count, p2b_type_of(c->ctx, node->result));
}

static p2b_value *into_layer(p2b_call *c, const p2b_node *layer, int axis, affine by)
{
    const p2b_value *y = layer->result;
    bool is_product = layer->op->id == ONNX_MatMul;
    p2b_value *given = p2b_input(layer, 2);
    p2b_value *bias = !given ? NULL : layer->op->id == ONNX_Gemm ? as_channels(c, given, y, 1) : p2b_widened(c, given);
    if (axis != (is_product ? p2b_rank(y) - 1 : 1) || (given && !p2b_derivation_of(c, bias)) ||
        (is_product && (p2b_rank(layer->arguments[1]) != 2 || !by.scale)))
        return NULL;
    p2b_value *own = layer->arguments[1];
    if (by.scale && (!p2b_derivation_of(c, own) || p2b_uses(c, own) > 1)) /* which would take a second copy */
        return NULL;
    /* verify can follow a quantised matrix only while it is a view of its key. */
    if (by.scale && (is_product || layer->op->id == ONNX_Gemm) && p2b_exporter_of(c)->options->quantize)
        return NULL;
    p2b_value *weight = by.scale ? scaled_weight(c, layer, by.scale) : own;
    bias = p2b_cast(c, applied(c, bias, by), y->dtype);
    if ((bias && !is_finite(c, bias)) || (by.scale && !is_finite(c, y->dtype == P2B_HALF ? weight : by.scale))) {
        for (size_t i = 0; i < 2; i++) /* or the runtime would do it */
            c->node->arguments[i] =
                c->node->arguments[i] == y ? p2b_copied(c, c->node->arguments[i]) : c->node->arguments[i];
        return NULL;
    }
    own->uses--; /* the old layer is left unread */
    p2b_value *result =
        with_inputs(c, layer, (p2b_values){P2B_VALUES(c, layer->arguments[0], weight, is_product ? NULL : bias)});
    return is_product && bias ? ATEN(c, add, result, bias) : result;
}

/* `y`, with the layer that makes it changed to apply `by` along `axis`. NULL if there is no such layer. */
static p2b_value *absorbed(p2b_call *c, p2b_value *y, int axis, affine by, int steps)
{
    const p2b_node *node = y->producer;
    if (!node || !node->op->id || !steps || p2b_uses(c, y) > 1 || node->graph != c->node->graph)
        return NULL;
    if (p2b_has_word("Conv ConvTranspose Gemm MatMul", node->op->name))
        return into_layer(c, node, axis, by);
    if (node->op->id == ONNX_Transpose) {
        p2b_value *inner = absorbed(c, node->arguments[0], p2b_source_axis(node, axis), by, steps - 1);
        return inner ? ATEN(c, permute, inner, p2b_attribute(node, "perm")) : NULL;
    }
    for (size_t i = 0; node->op->id == ONNX_Add && i < 2; i++) {
        p2b_value *bias = as_channels(c, node->arguments[i], y, axis);
        if (bias && p2b_sizes_equal(node->arguments[!i]->sizes, y->sizes))
            return absorbed(c, node->arguments[!i], axis, (affine){by.scale, applied(c, bias, by)}, steps - 1);
    }
    return NULL;
}

p2b_value *p2b_absorb_batch_norm(p2b_call *c)
{
    p2b_value *x[5] = {c->node->arguments[0]};
    for (size_t i = 1; i < P2B_COUNT(x); i++)
        if (!p2b_derivation_of(c, x[i] = p2b_widened(c, c->node->arguments[i])))
            return NULL;
    p2b_value *scale = ATEN(c, div, x[1], ATEN(c, sqrt, ATEN(c, add, x[4], p2b_attribute(c->node, "epsilon"))));
    return absorbed(c, x[0], 1, (affine){scale, ATEN(c, sub, x[2], ATEN(c, mul, x[3], scale))}, MOST_STEPS_BACK);
}

/* One number for all channels is left alone: it may be there to round, or to keep sums within range. */
p2b_value *p2b_absorb_affine(p2b_call *c)
{
    p2b_op_id op = c->node->op->id;
    for (size_t side = op == ONNX_Sub || op == ONNX_Div; side < 2 && p2b_is_real(c->node->result->dtype); side++) {
        p2b_value *y = c->node->arguments[!side];
        for (int axis = 0; axis < p2b_rank(y) && !p2b_derivation_of(c, y); axis++) {
            p2b_value *by = y->sizes.at[axis]->min > 1 ? as_channels(c, c->node->arguments[side], y, axis) : NULL;
            by = !by ? NULL : op == ONNX_Sub ? ATEN(c, neg, by) : op == ONNX_Div ? ATEN(c, reciprocal, by) : by;
            if (by)
                return absorbed(c, y, axis, op == ONNX_Mul || op == ONNX_Div ? (affine){by} : (affine){NULL, by},
                                MOST_STEPS_BACK);
        }
    }
    return NULL;
}

p2b_value *p2b_absorb_padding(p2b_call *c)
{
    const p2b_node *pad = p2b_maker(c->node->arguments[0], ONNX_Pad);
    if (!pad || pad->argument_count != 3 || !p2b_is_number(p2b_input(pad, 2), 0) || !p2b_is_folded(pad->arguments[1]))
        return NULL;
    const int64_t *amounts = pad->arguments[1]->tensor->elements;
    int rank = p2b_rank(pad->result);
    const p2b_value *own = p2b_attribute(c->node, "pads");
    p2b_sizes pads = p2b_sizes_new(c->ctx, 2 * (rank - 2));
    for (int i = 0, taken = 0; i < 2 * rank; i++) {
        if (amounts[i] < 0 || (i % rank < 2 && amounts[i]) || p2b_is(pad->arguments[0]->sizes.at[i % rank], 0))
            return NULL;
        if (i % rank >= 2) {
            pads.at[taken] = p2b_sym_plus(own->items[taken]->scalar, amounts[i]);
            taken++;
        }
    }
    c->node->arguments[0] = pad->arguments[0];
    p2b_set_attribute(c->ctx, c->node, "pads", P2B_VALUE(c, pads));
    return NULL;
}

static p2b_sizes leading_sizes(p2b_call *c, const p2b_value *x)
{
    return p2b_sizes_part(c->ctx, x->sizes, 0, p2b_rank(x) - 1);
}

p2b_value *p2b_multiply_unflattened(p2b_call *c)
{
    p2b_value *rows = c->node->arguments[0], *y = c->node->result;
    const p2b_node *product = p2b_sole_maker(c, rows, p2b_maker(rows, ONNX_Gemm) ? ONNX_Gemm : ONNX_MatMul);
    p2b_value *flat = product ? product->arguments[0] : NULL, *x = p2b_operand_of(flat, ONNX_Reshape, 0);
    if (!x || p2b_rank(flat) != 2 || p2b_rank(product->arguments[1]) != 2 || p2b_rank(y) < 3 || p2b_is_empty(c, y) ||
        p2b_size(c, y, -1) != rows->sizes.at[1] || (p2b_input(product, 2) && p2b_rank(product->arguments[2]) > 1))
        return NULL;
    p2b_sizes sizes = p2b_sizes_insert(c->ctx, leading_sizes(c, y), p2b_rank(y) - 1, flat->sizes.at[1]);
    if (!p2b_are_computable(c, sizes))
        return NULL;
    p2b_value *weight = product->arguments[1];
    y = ATEN(c, matmul, ATEN(c, view, x, sizes),
             p2b_integer_attribute(product, "transB", 0) ? ATEN(c, t, weight) : weight);
    return p2b_input(product, 2) ? ATEN(c, add, y, product->arguments[2]) : y;
}

p2b_value *p2b_drop_zero_states(p2b_call *c)
{
    for (size_t i = FIRST_STATE; i < p2b_input_count(c->node); i++)
        if (p2b_target_lacks(c, "implicit-states") || !p2b_is_filled_with(c->node->arguments[i], 0))
            return NULL;
    return p2b_input_count(c->node) > FIRST_STATE
               ? with_inputs(c, c->node, (p2b_values){c->node->arguments, FIRST_STATE})
               : NULL;
}
