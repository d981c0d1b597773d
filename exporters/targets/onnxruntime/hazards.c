#include "exporters/targets/onnxruntime/hazards.h"

#include <math.h>

#include "bridge/ops/fold.h"
#include "bridge/ops/onnx_schema.h"
#include "exporters/builder/late_nodes.h"
#include "exporters/targets/onnxruntime/onnxruntime.h"

p2b_value *p2b_insert_node(p2b_site *at, p2b_op_id op, p2b_value *result, p2b_values arguments)
{
    P2B_PUSH(at->ctx, at->graph->nodes, p2b_node_beside(at->ctx, at->node, op, arguments, result));
    return result;
}

p2b_value *p2b_filled(const p2b_site *at, p2b_dtype dtype, int rank, int64_t count, int64_t element)
{
    p2b_tensor *tensor = p2b_tensor_new(at->ctx, dtype, rank, &count);
    for (int64_t i = 0; i < count; i++)
        p2b_store(dtype, tensor->elements, i, p2b_int(at->ctx, element)->number);
    return p2b_constant(at->ctx, tensor);
}

void p2b_shield(p2b_site *at, size_t index)
{
    p2b_value *x = p2b_site_input(at, index);
    at->node->arguments[index] = p2b_rank(x) ? P2B_INSERT(at, Concat, x->dtype, x->sizes, x, KEY(at, axis, 0))
                                             : P2B_INSERT(at, Max, x->dtype, x->sizes, x);
}

static const p2b_node *input_maker(const p2b_site *at, size_t index, p2b_trail trail, p2b_op_id op)
{
    return p2b_made_by(at->survey, p2b_site_input(at, index), trail, op);
}

static p2b_value *first_axes(const p2b_site *at, int64_t count)
{
    p2b_tensor *axes = p2b_tensor_new(at->ctx, P2B_INT64, 1, &count);
    for (int axis = 0; axis < count; axis++)
        p2b_store(P2B_INT64, axes->elements, axis, p2b_int(at->ctx, axis)->number);
    return p2b_constant(at->ctx, axes);
}

/* The optimiser also leaves a Pad alone that names its axes, which costs no copy. */
static void keep_padding_apart(p2b_site *at)
{
    const p2b_node *found = input_maker(at, 0, P2B_PAST_REMOVABLE, ONNX_Pad);
    if (!found || found->argument_count != 3 || p2b_input_count(found) != 3)
        return;
    p2b_node *pad = found->result->producer;
    int64_t rank = p2b_rank(pad->arguments[0]);
    if (at->opset < P2B_DEFAULT_OPSET || !rank) {
        p2b_shield(at, 0);
        return;
    }
    p2b_value *arguments[] = {pad->arguments[0], pad->arguments[1], pad->arguments[2], first_axes(at, rank)};
    pad->argument_count = P2B_COUNT(arguments);
    pad->arguments = p2b_duplicate(at->ctx, arguments, pad->argument_count, sizeof(p2b_value *));
}

static void shield_moved_product(p2b_site *at)
{
    const p2b_node *product = input_maker(at, 0, P2B_PAST_REMOVABLE, ONNX_MatMul);
    if (product && product->result != p2b_site_input(at, 0) && p2b_rank(product->arguments[0]) <= 2)
        p2b_shield(at, 0);
}

static void shield_scaled_factors(p2b_site *at)
{
    for (size_t i = 0; i < 2; i++)
        if (p2b_facts_of(at->survey, p2b_site_input(at, i))->is_scaled)
            p2b_shield(at, i);
}

static void shield_scaled_product(p2b_site *at)
{
    size_t scaled = !p2b_constant_side(at->survey, at->node);
    if (p2b_scales_delicately(at->survey, at->node) && input_maker(at, scaled, P2B_PAST_REMOVABLE, ONNX_MatMul))
        p2b_shield(at, scaled);
}

static void shield_returned_transpose(p2b_site *at)
{
    for (size_t i = 0; i < 2; i++) {
        const p2b_node *transpose = input_maker(at, i, P2B_PAST_ELEMENTWISE, ONNX_Transpose);
        if (transpose && p2b_rank(transpose->result) <= 2 && p2b_facts_of(at->survey, transpose->result)->is_output)
            p2b_shield(at, i);
    }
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
static void separate_transposed_batch(p2b_site *at)
{
    for (size_t i = 0; i < 2; i++) {
        p2b_value *x = p2b_site_input(at, i);
        const p2b_node *transpose = input_maker(at, i, P2B_PAST_ELEMENTWISE, ONNX_Transpose);
        if (transpose && p2b_rank(x) && !p2b_sizes_static(x->sizes, NULL) &&
            (takes_batch_from(transpose, 1) ||
             (takes_batch_from(transpose, 0) && p2b_rank(p2b_site_input(at, 1)) == 2)))
            at->node->arguments[i] =
                P2B_INSERT(at, Reshape, x->dtype, x->sizes, x, p2b_filled(at, P2B_INT64, 1, p2b_rank(x), 0));
    }
}

static void shield_quotient_of_one(p2b_site *at)
{
    for (size_t i = 0; i < 2; i++) {
        const p2b_node *quotient = input_maker(at, i, P2B_PAST_NOTHING, ONNX_Div);
        double dividend;
        if (quotient && p2b_is_one_constant(at->survey, quotient->arguments[0]) &&
            (!p2b_only_element(quotient->arguments[0], &dividend) || dividend == 1))
            p2b_shield(at, i);
    }
}

static bool only_seems_idle(const p2b_site *at, const p2b_value *constant)
{
    double idle = at->node->op->id == ONNX_Mul || at->node->op->id == ONNX_Div, number;
    if (!p2b_only_element(constant, &number))
        return constant->dtype == P2B_DOUBLE;
    if (number == 0 && at->node->op->id == ONNX_Add)
        return p2b_is_real(constant->dtype) && p2b_facts_of(at->survey, at->node->result)->is_divisor;
    return number != idle && p2b_convert(P2B_FLOAT, p2b_real(at->ctx, number)->number).real == idle;
}

/* The optimiser keeps a node whose constant adds an axis. */
static void keep_by_new_axis(p2b_site *at, size_t side)
{
    p2b_value *constant = p2b_site_input(at, side), *x = p2b_site_input(at, !side), *result = at->node->result;
    if (!x->sizes.at || p2b_rank(constant) > p2b_rank(x))
        return;
    int64_t count = p2b_rank(x) + 1 - p2b_rank(constant);
    at->node->arguments[side] = P2B_INSERT(at, Unsqueeze, x->dtype, (p2b_sizes){0}, constant, first_axes(at, count));
    p2b_sizes sizes =
        result->sizes.at ? p2b_sizes_insert(at->ctx, result->sizes, 0, p2b_int(at->ctx, 1)) : result->sizes;
    p2b_set_result(at->node, p2b_typed(at->ctx, x->dtype, sizes));
    p2b_values squeezed = {P2B_VALUES(at, at->node->result, first_axes(at, 1))};
    at->follower = p2b_node_beside(at->ctx, at->node, ONNX_Squeeze, squeezed, result);
}

static bool is_empty_constant(const p2b_site *at, size_t side)
{
    const p2b_value *x = p2b_site_input(at, side);
    return x->sizes.at && p2b_facts_of(at->survey, x)->is_constant && p2b_is(p2b_sizes_product(at->ctx, x->sizes), 0);
}

static void keep_slight_change(p2b_site *at)
{
    int side = p2b_constant_side(at->survey, at->node);
    if (is_empty_constant(at, 0) != is_empty_constant(at, 1))
        keep_by_new_axis(at, is_empty_constant(at, 1));
    else if (side >= 0 && only_seems_idle(at, p2b_site_input(at, (size_t)side)))
        keep_by_new_axis(at, (size_t)side);
}

static bool suits_fused_activation(const p2b_value *x)
{
    return x->sizes.at && (x->dtype == P2B_FLOAT || x->dtype == P2B_HALF);
}

static void shield_number_made_vector(p2b_site *at)
{
    int side = p2b_constant_side(at->survey, at->node);
    if (side >= 0 && p2b_rank(p2b_site_input(at, (size_t)side)) == 1 && !p2b_rank(p2b_site_input(at, !side)) &&
        suits_fused_activation(p2b_site_input(at, !side)))
        p2b_shield(at, !side);
}

static void sum_bias_of_unknown_length(p2b_site *at)
{
    for (size_t i = 0; i < 2; i++) {
        const p2b_value *bias = p2b_site_input(at, i);
        if (suits_fused_activation(bias) && p2b_rank(bias) == 1 && !p2b_is_static(bias->sizes.at[0]) &&
            p2b_rank(p2b_site_input(at, !i)))
            at->node->op = &p2b_ops[ONNX_Sum];
    }
}

static void shield_counted_indices(p2b_site *at)
{
    const p2b_value *x = p2b_site_input(at, 0), *indices = p2b_site_input(at, 1),
                    *axis = p2b_attribute(at->node, "axis");
    const p2b_node *range = input_maker(at, 1, P2B_PAST_REMOVABLE, ONNX_Range);
    int64_t along = axis ? axis->scalar->min : 0;
    if (!range || p2b_rank(indices) != 1)
        return;
    if (along < 0 || along >= p2b_rank(x) || !p2b_is(p2b_sym_at_most(indices->sizes.at[0], x->sizes.at[along]), true))
        p2b_shield(at, 1);
}

static void separate_reshapes(p2b_site *at)
{
    p2b_sizes sizes = at->node->result->sizes;
    if (!sizes.at || !p2b_sizes_static(sizes, NULL))
        return;
    for (size_t i = 0; i < p2b_input_count(at->node); i++) {
        const p2b_node *earlier = input_maker(at, i, P2B_UP_TO_RESHAPE, ONNX_Reshape);
        if (!earlier || p2b_integer_attribute(earlier, "allowzero", 0) ||
            p2b_facts_of(at->survey, earlier->result)->is_constant)
            continue;
        if (i || !p2b_facts_of(at->survey, earlier->arguments[1])->is_constant ||
            p2b_is(p2b_sizes_product(at->ctx, sizes), 0))
            p2b_shield(at, i);
    }
}

/* The optimiser never computes a DequantizeLinear ahead. */
static void hide_fixed_condition(p2b_site *at)
{
    p2b_value *x = p2b_site_input(at, 0);
    if (!p2b_facts_of(at->survey, x)->is_constant)
        return;
    x = P2B_INSERT(at, Cast, P2B_UINT8, x->sizes, x, KEY(at, to, P2B_UINT8));
    x = P2B_INSERT(at, DequantizeLinear, P2B_FLOAT, x->sizes, x, p2b_filled(at, P2B_FLOAT, 0, 1, 1));
    at->node->arguments[0] = P2B_INSERT(at, Cast, P2B_BOOL, x->sizes, x, KEY(at, to, P2B_BOOL));
}

typedef struct {
    p2b_op_id ends[4]; /* the operators at which the pattern can end */
    void (*remedy)(p2b_site *at);
} hazard;

/* Each reason is what ONNX Runtime 1.26 does otherwise. */
static const hazard HAZARDS[] = {
    /* It merges a Pad of zeros into the pool, though MaxPool does not pad with zeros, and no pool takes padding as
     * large as its kernel. */
    {{ONNX_MaxPool, ONNX_AveragePool}, keep_padding_apart},
    /* It folds the norm into the columns of a product, wherever reshaping and transposing have put those. */
    {{ONNX_BatchNormalization}, shield_moved_product},
    /* It moves a scale from before or after the product into an `alpha` of float32, which it applies last. */
    {{ONNX_MatMul}, shield_scaled_factors},
    {{ONNX_Mul, ONNX_Div}, shield_scaled_product},
    /* It merges a Transpose into a Gemm and deletes it, though the graph returns it. */
    {{ONNX_Gemm, ONNX_MatMul}, shield_returned_transpose},
    /* It merges a Transpose of batches into a kernel that, on an empty tensor, fails, leaves its result unset, or kills
     * the process. */
    {{ONNX_MatMul}, separate_transposed_batch},
    /* It takes (1 / x) * y for y / x, also for integers, and where the 1 adds axes. */
    {{ONNX_Mul}, shield_quotient_of_one},
    /* It fuses whatever has the operators of a layer norm or an RMS norm, and checks few of their operands. */
    {{ONNX_Mul}, p2b_shield_false_norm},
    /* It deletes the x / 2 of a tanh GELU that other nodes read, and takes any operator for one of its products. */
    {{ONNX_Mul}, p2b_shield_false_gelu},
    /* Its fused activations lose the axis that a constant of one element gives to a number. */
    {{ONNX_Add, ONNX_Mul, ONNX_Div}, shield_number_made_vector},
    /* It drops arithmetic with a constant that is empty, or 0 or 1 in float32, and forgets that adding 0 turns -0 into
       0. */
    {{ONNX_Add, ONNX_Sub, ONNX_Mul, ONNX_Div}, keep_slight_change},
    /* It merges the Add into a GELU that divides by the bias's length, so an empty one kills the process. */
    {{ONNX_Add}, sum_bias_of_unknown_length},
    /* It turns a Gather of a Range into a Slice, which stops at the end where the Gather fails. */
    {{ONNX_Gather}, shield_counted_indices},
    /* It merges a Reshape with the next such node whose result has a fixed shape. The model then does not load if the
     * first one computes its target or makes the second one's, and a size of 0 is taken for "as before". */
    {{ONNX_Reshape, ONNX_Squeeze, ONNX_Unsqueeze}, separate_reshapes},
    /* It replaces an If whose condition is fixed by the branch, and frees what it had computed ahead in there. */
    {{ONNX_If}, hide_fixed_condition},
    /* On x86 without VNNI, its product of unsigned and signed bytes saturates in 16 bits. */
    {{ONNX_DequantizeLinear}, p2b_unsign_right_factor},
    /* If one factor is quantized, it quantizes the other too. */
    {{ONNX_MatMul, ONNX_Gemm, ONNX_Conv, ONNX_ConvTranspose}, p2b_shield_half_quantized},
    /* It replaces two quantizations in a row by one, with a step of its own choice. */
    {{ONNX_QuantizeLinear}, p2b_shield_requantization},
    /* It interpolates the bytes themselves, and truncates. */
    {{ONNX_Resize}, p2b_shield_interpolation},
};

static void apply_remedies(p2b_site *at)
{
    p2b_op_id op = at->node->op->id;
    for (size_t row = 0; op && row < P2B_COUNT(HAZARDS); row++)
        for (size_t i = 0; i < P2B_COUNT(HAZARDS[row].ends); i++)
            if (HAZARDS[row].ends[i] == op)
                HAZARDS[row].remedy(at);
}

static void avoid_in_graph(const p2b_module *module, const p2b_survey *survey, p2b_graph *graph)
{
    p2b_graph older = *graph;
    *graph = (p2b_graph){older.inputs, older.outputs};
    P2B_EACH (p2b_node *, node, older.nodes) {
        for (size_t i = 0; i < node->argument_count; i++)
            if (p2b_graph_argument(node, i))
                avoid_in_graph(module, survey, p2b_graph_argument(node, i));
        p2b_site at = {module->ctx, survey, module->opset, graph, node};
        apply_remedies(&at);
        P2B_PUSH(module->ctx, graph->nodes, node);
        if (at.follower)
            P2B_PUSH(module->ctx, graph->nodes, at.follower);
    }
}

void p2b_avoid_optimizer_hazards(p2b_module *module)
{
    p2b_context *scratch = p2b_context_within(module->ctx);
    p2b_survey survey = p2b_survey_graph(scratch, module->graph);
    avoid_in_graph(module, &survey, module->graph);
    p2b_context_close(scratch);
}
