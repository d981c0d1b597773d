/* Patterns that ONNX Runtime's optimiser rewrites wrongly. A remedy changes no number, and is one that import drops or
 * that no longer matches, so round trips do not pile them up. */
#include <math.h>

#include "exporters/targets/onnxruntime/survey.h"
#include "exporters/targets/onnxruntime/workarounds.h"

void p2b_shield(const p2b_call *c, size_t index)
{
    p2b_value *x = c->node->arguments[index];
    if (!p2b_is_folded(x))
        c->node->arguments[index] = p2b_copied(c, x);
}

/* The optimiser also leaves a Pad alone that names its axes, which costs no copy. */
static p2b_value *keep_padding_apart(p2b_call *c)
{
    const p2b_node *found = p2b_input_maker(c, 0, P2B_PAST_REMOVABLE, ONNX_Pad);
    if (!found || found->argument_count != 3 || p2b_input_count(found) != 3)
        return NULL;
    p2b_node *pad = found->result->producer;
    int rank = p2b_rank(pad->arguments[0]);
    if (p2b_target_opset(c) < P2B_DEFAULT_OPSET || !rank) {
        p2b_shield(c, 0);
        return NULL;
    }
    p2b_value *arguments[] = {pad->arguments[0], pad->arguments[1], pad->arguments[2],
                              p2b_literal(c, P2B_INT64, 1, p2b_all_axes(c, rank))};
    pad->argument_count = P2B_COUNT(arguments);
    pad->arguments = p2b_duplicate(c->ctx, arguments, pad->argument_count, sizeof(p2b_value *));
    return NULL;
}

static p2b_value *shield_moved_product(p2b_call *c)
{
    const p2b_node *product = p2b_input_maker(c, 0, P2B_PAST_REMOVABLE, ONNX_MatMul);
    if (product && product->result != p2b_input(c->node, 0) && p2b_rank(product->arguments[0]) <= 2)
        p2b_shield(c, 0);
    return NULL;
}

static p2b_value *shield_scaled_factors(p2b_call *c)
{
    for (size_t i = 0; i < 2; i++)
        if (p2b_traits_of(p2b_state_of(c), p2b_input(c->node, i))->is_scaled)
            p2b_shield(c, i);
    return NULL;
}

static p2b_value *shield_scaled_product(p2b_call *c)
{
    size_t scaled = !p2b_constant_side(p2b_state_of(c), c->node);
    if (p2b_scales_delicately(p2b_state_of(c), c->node) && p2b_input_maker(c, scaled, P2B_PAST_REMOVABLE, ONNX_MatMul))
        p2b_shield(c, scaled);
    return NULL;
}

static p2b_value *shield_returned_transpose(p2b_call *c)
{
    for (size_t i = 0; i < 2; i++) {
        const p2b_node *transpose = p2b_input_maker(c, i, P2B_PAST_ELEMENTWISE, ONNX_Transpose);
        if (transpose && p2b_rank(transpose->result) <= 2 &&
            p2b_traits_of(p2b_state_of(c), transpose->result)->is_output)
            p2b_shield(c, i);
    }
    return NULL;
}

/* Whether the batch axes of the result are those of the input from `first` on, in their order. */
static bool takes_batch_from(const p2b_node *transpose, size_t first)
{
    const p2b_value *order = p2b_attribute(transpose, "perm");
    for (size_t axis = 0; order && axis + 2 < order->count; axis++)
        if (!p2b_is(order->items[axis]->scalar, (double)(first + axis)))
            return false;
    return order && order->count > 2;
}

/* A Reshape that keeps every size costs no copy. A range is no help here, since its check may run later. */
static p2b_value *separate_transposed_batch(p2b_call *c)
{
    for (size_t i = 0; i < 2; i++) {
        p2b_value *x = p2b_input(c->node, i);
        const p2b_node *transpose = p2b_input_maker(c, i, P2B_PAST_ELEMENTWISE, ONNX_Transpose);
        if (transpose && p2b_rank(x) && !p2b_sizes_static(x->sizes, NULL) &&
            (takes_batch_from(transpose, 1) ||
             (takes_batch_from(transpose, 0) && p2b_rank(p2b_input(c->node, 1)) == 2)))
            c->node->arguments[i] = ONNX(c, Reshape, x, p2b_repeated(c, p2b_rank(x), 0));
    }
    return NULL;
}

static p2b_value *shield_quotient_of_one(p2b_call *c)
{
    for (size_t i = 0; i < 2; i++) {
        const p2b_node *quotient = p2b_input_maker(c, i, P2B_PAST_NOTHING, ONNX_Div);
        double dividend;
        if (quotient && p2b_is_one_constant(p2b_state_of(c), quotient->arguments[0]) &&
            (!p2b_only_element(quotient->arguments[0], &dividend) || dividend == 1))
            p2b_shield(c, i);
    }
    return NULL;
}

static bool only_seems_idle(const p2b_call *c, const p2b_value *constant)
{
    double idle = c->node->op->id == ONNX_Mul || c->node->op->id == ONNX_Div, number;
    if (!p2b_only_element(constant, &number))
        return constant->dtype == P2B_DOUBLE;
    if (number == 0 && c->node->op->id == ONNX_Add)
        return p2b_is_real(constant->dtype) && p2b_traits_of(p2b_state_of(c), c->node->result)->is_divisor;
    return number != idle && p2b_convert(P2B_FLOAT, p2b_real(c->ctx, number)->number).real == idle;
}

/* The optimiser keeps a node whose constant adds an axis. */
static p2b_value *keep_by_new_axis(p2b_call *c, size_t side)
{
    p2b_value *constant = c->node->arguments[side], *x = c->node->arguments[!side];
    if (!x->sizes.at || p2b_rank(constant) > p2b_rank(x))
        return NULL;
    c->node->arguments[side] = ONNX(c, Unsqueeze, constant, p2b_all_axes(c, p2b_rank(x) + 1 - p2b_rank(constant)));
    p2b_value *result = p2b_own_results(c);
    result->sizes = p2b_sizes_insert(c->ctx, result->sizes, 0, p2b_int(c->ctx, 1));
    return ONNX(c, Squeeze, result, LIST(c, 0));
}

static bool is_empty_constant(const p2b_call *c, size_t side)
{
    const p2b_value *x = p2b_input(c->node, side);
    return x->sizes.at && p2b_traits_of(p2b_state_of(c), x)->is_constant && p2b_is_empty(c, x);
}

static p2b_value *keep_slight_change(p2b_call *c)
{
    int side = p2b_constant_side(p2b_state_of(c), c->node);
    if (is_empty_constant(c, 0) != is_empty_constant(c, 1))
        return keep_by_new_axis(c, is_empty_constant(c, 1));
    return side >= 0 && only_seems_idle(c, c->node->arguments[side]) ? keep_by_new_axis(c, (size_t)side) : NULL;
}

static bool suits_fused_activation(const p2b_value *x)
{
    return x->sizes.at && (x->dtype == P2B_FLOAT || x->dtype == P2B_HALF);
}

static p2b_value *shield_number_made_vector(p2b_call *c)
{
    int side = p2b_constant_side(p2b_state_of(c), c->node);
    if (side >= 0 && p2b_rank(p2b_input(c->node, (size_t)side)) == 1 && !p2b_rank(p2b_input(c->node, !side)) &&
        suits_fused_activation(p2b_input(c->node, !side)))
        p2b_shield(c, !side);
    return NULL;
}

static p2b_value *sum_bias_of_unknown_length(p2b_call *c)
{
    for (size_t i = 0; i < 2; i++) {
        const p2b_value *bias = p2b_input(c->node, i);
        if (suits_fused_activation(bias) && p2b_rank(bias) == 1 && !p2b_is_static(bias->sizes.at[0]) &&
            p2b_rank(p2b_input(c->node, !i)))
            c->node->op = &p2b_ops[ONNX_Sum];
    }
    return NULL;
}

static p2b_value *shield_counted_indices(p2b_call *c)
{
    const p2b_value *x = p2b_input(c->node, 0), *indices = p2b_input(c->node, 1);
    const p2b_node *range = p2b_input_maker(c, 1, P2B_PAST_REMOVABLE, ONNX_Range);
    int64_t along = p2b_integer_attribute(c->node, "axis", 0);
    if (!range || p2b_rank(indices) != 1)
        return NULL;
    if (along < 0 || along >= p2b_rank(x) || !p2b_is(p2b_sym_at_most(indices->sizes.at[0], x->sizes.at[along]), true))
        p2b_shield(c, 1);
    return NULL;
}

static p2b_value *separate_reshapes(p2b_call *c)
{
    p2b_sizes sizes = c->node->result->sizes;
    if (!sizes.at || !p2b_sizes_static(sizes, NULL))
        return NULL;
    for (size_t i = 0; i < p2b_input_count(c->node); i++) {
        const p2b_node *earlier = p2b_input_maker(c, i, P2B_UP_TO_RESHAPE, ONNX_Reshape);
        if (!earlier || p2b_integer_attribute(earlier, "allowzero", 0) ||
            p2b_traits_of(p2b_state_of(c), earlier->result)->is_constant)
            continue;
        if (i || !p2b_traits_of(p2b_state_of(c), earlier->arguments[1])->is_constant ||
            p2b_is(p2b_sizes_product(c->ctx, sizes), 0))
            p2b_shield(c, i);
    }
    return NULL;
}

/* The optimiser never computes a DequantizeLinear ahead. */
static p2b_value *hide_fixed_condition(p2b_call *c)
{
    p2b_value *x = p2b_input(c->node, 0);
    if (!p2b_traits_of(p2b_state_of(c), x)->is_constant || p2b_target_lacks(c, "uint8"))
        return NULL;
    c->node->arguments[0] = p2b_plain_cast(c, ONNX(c, DequantizeLinear, p2b_plain_cast(c, x, P2B_UINT8), 1), P2B_BOOL);
    return NULL;
}

/* No norm is fused then, in any dtype. */
static p2b_value *square_by_integer(p2b_call *c)
{
    const p2b_node *power = p2b_input_maker(c, 0, P2B_PAST_NOTHING, ONNX_Pow);
    if (power && p2b_suits_runtime_tools(c) && p2b_is_number(power->arguments[1], 2))
        power->arguments[1] = p2b_cast(c, P2B_VALUE(c, 2), P2B_INT64);
    return NULL;
}

/* A row names the operators at which its pattern can end. Each reason is what ONNX Runtime 1.26 does otherwise. */
static const p2b_rewrite HAZARDS[] = {
    /* It merges a Pad of zeros into the pool, though MaxPool does not pad with zeros, and no pool takes padding as
     * large as its kernel. */
    {keep_padding_apart, {ONNX_MaxPool, ONNX_AveragePool}},
    /* It folds the norm into the columns of a product, wherever reshaping and transposing have put those. */
    {shield_moved_product, {ONNX_BatchNormalization}},
    /* It moves a scale from before or after the product into an `alpha` of float32, which it applies last. */
    {shield_scaled_factors, {ONNX_MatMul}},
    {shield_scaled_product, {ONNX_Mul, ONNX_Div}},
    /* It merges a Transpose into a Gemm and deletes it, though the graph returns it. */
    {shield_returned_transpose, {ONNX_Gemm, ONNX_MatMul}},
    /* It merges a Transpose of batches into a kernel that, on an empty tensor, fails, leaves its result unset, or kills
     * the process. */
    {separate_transposed_batch, {ONNX_MatMul}},
    /* It takes (1 / x) * y for y / x, also for integers, and where the 1 adds axes. */
    {shield_quotient_of_one, {ONNX_Mul}},
    /* It fuses whatever has the operators of a layer norm or an RMS norm, and checks few of their operands. */
    {p2b_shield_false_norm, {ONNX_Mul}},
    /* Once the model is converted to float16, it does not load: the fusion of an RMS norm meets its own casts. */
    {square_by_integer, {ONNX_ReduceMean}},
    /* It deletes the x / 2 of a tanh GELU that other nodes read, and takes any operator for one of its products. */
    {p2b_shield_false_gelu, {ONNX_Mul}},
    /* Its fused activations lose the axis that a constant of one element gives to a number. */
    {shield_number_made_vector, {ONNX_Add, ONNX_Mul, ONNX_Div}},
    /* It drops arithmetic with a constant that is empty, or 0 or 1 in float32, and forgets that adding 0 turns -0 into
       0. */
    {keep_slight_change, {ONNX_Add, ONNX_Sub, ONNX_Mul, ONNX_Div}},
    /* It merges the Add into a GELU that divides by the bias's length, so an empty one kills the process. */
    {sum_bias_of_unknown_length, {ONNX_Add}},
    /* It turns a Gather of a Range into a Slice, which stops at the end where the Gather fails. */
    {shield_counted_indices, {ONNX_Gather}},
    /* It merges a Reshape with the next such node whose result has a fixed shape. The model then does not load if the
     * first one computes its target or makes the second one's, and a size of 0 is taken for "as before". */
    {separate_reshapes, {ONNX_Reshape, ONNX_Squeeze, ONNX_Unsqueeze}},
    /* It replaces an If whose condition is fixed by the branch, and frees what it had computed ahead in there. */
    {hide_fixed_condition, {ONNX_If}},
    /* On x86 without VNNI, its product of unsigned and signed bytes saturates in 16 bits. */
    {p2b_unsign_right_factor, {ONNX_DequantizeLinear}},
    /* If one factor is quantized, it quantizes the other too. */
    {p2b_shield_half_quantized, {ONNX_MatMul, ONNX_Gemm, ONNX_Conv, ONNX_ConvTranspose}},
    /* It replaces two quantizations in a row by one, with a step of its own choice. */
    {p2b_shield_requantization, {ONNX_QuantizeLinear}},
    /* It interpolates the bytes themselves, and truncates. */
    {p2b_shield_interpolation, {ONNX_Resize}},
    {0},
};

void p2b_avoid_optimizer_hazards(p2b_exporter *exporter)
{
    if (exporter->target->stands_apart)
        return;
    p2b_context *scratch = p2b_context_within(exporter->module->ctx);
    p2b_survey survey = p2b_survey_graph(scratch, exporter->module->graph);
    p2b_rewrite_model(exporter, (p2b_pass){HAZARDS, &survey, .counts_uses = true});
    p2b_context_close(scratch);
}
