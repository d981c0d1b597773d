/* tract 0.23. Each row was found by running it; see tests/optimize/test_targets.py. */
#include "exporters/targets/remedies.h"

enum {
    LSTM_INPUTS = 7,
    MOST_LOOKS = 32
};

/* Unlike Cast, this gives numbers. */
static p2b_value *cast_like(const p2b_call *c, p2b_value *x)
{
    return p2b_shaped(ONNX(c, CastLike, x, 0), x->sizes);
}

static bool may_hold_sizes(const p2b_value *x, int *looks)
{
    const p2b_node *node = x ? x->producer : NULL;
    if (!node || x->dtype != P2B_INT64 || node->op->id == ONNX_CastLike || node->op->id == ONNX_Abs)
        return false;
    bool may = node->op->id == ONNX_Shape || ++*looks > MOST_LOOKS;
    for (size_t i = 0;
         !may && i < (p2b_has_word("Expand Gather Reshape Slice", node->op->name) ? 1 : p2b_input_count(node)); i++)
        may = may_hold_sizes(p2b_current(node->arguments[i]), looks);
    return may;
}

static p2b_value *as_numbers(const p2b_call *c, p2b_value *x)
{
    return may_hold_sizes(x, &(int){0}) ? cast_like(c, x) : x;
}

static p2b_value *cast_to_numbers(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0];
    if (c->node->result->dtype == P2B_INT64)
        return cast_like(c, x);
    c->node->arguments[0] = as_numbers(c, x);
    return NULL;
}

static p2b_value *compute_on_numbers(p2b_call *c)
{
    p2b_op_id op = c->node->op->id;
    bool makes_size = (op == ONNX_Mul && p2b_is_single(c, c->node->result)) ||
                      (op == ONNX_Div && p2b_is_folded(c->node->arguments[1]));
    for (size_t i = 0; !makes_size && i < (op == ONNX_CumSum ? 1 : p2b_input_count(c->node)); i++)
        c->node->arguments[i] = as_numbers(c, c->node->arguments[i]);
    return NULL;
}

static void return_numbers(p2b_call *c, p2b_graph *graph)
{
    P2B_EACH (p2b_value *, output, graph->outputs)
        if (p2b_is_kind(output, P2B_TENSOR))
            p2b_place(c->ctx, graph->outputs.at[output_index] = as_numbers(c, output));
}

static p2b_value *spread_dividend(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0], *y = c->node->arguments[1];
    if (p2b_is_single(c, c->node->result) && !p2b_is_real(x->dtype)) {
        p2b_value *rest = ONNX(c, Sub, x, ONNX(c, Mul, ONNX(c, Div, x, y), y));
        return p2b_integer_attribute(c->node, "fmod", 0)
                   ? rest
                   : ONNX(c, Where, ONNX(c, Less, ONNX(c, Mul, rest, y), 0), ONNX(c, Add, rest, y), rest);
    }
    c->node->arguments[0] = ATEN(c, expand, x, c->node->result->sizes);
    return NULL;
}

static p2b_value *square_with_signs(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0];
    return x == c->node->arguments[1] && !p2b_is_real(x->dtype) ? ONNX(c, Neg, ONNX(c, Mul, ONNX(c, Neg, x), x)) : NULL;
}

static p2b_value *multiply_by_zeros(p2b_call *c)
{
    const p2b_value *y = c->node->result;
    for (size_t i = 0; i < 2 && !p2b_sizes_static(y->sizes, NULL); i++) {
        p2b_value *factor = c->node->arguments[i], *x = c->node->arguments[!i];
        if (p2b_is_filled_with(p2b_operand_of(factor, ONNX_Cast, 0) ? factor->producer->arguments[0] : factor, 0))
            return p2b_is_real(y->dtype) ? ATEN(c, expand, ONNX(c, Sub, x, x), y->sizes)
                                         : ATEN(c, zeros, y->sizes, y->dtype);
    }
    return NULL;
}

static p2b_value *spread_factors(p2b_call *c)
{
    p2b_value **x = c->node->arguments;
    p2b_sizes sizes = c->node->result->sizes;
    if (p2b_sizes_static(sizes, NULL) || p2b_sizes_equal(x[0]->sizes, sizes) || p2b_sizes_equal(x[1]->sizes, sizes) ||
        !p2b_are_computable(c, sizes))
        return NULL;
    x[0] = ATEN(c, expand, x[0], sizes);
    x[1] = ATEN(c, expand, x[1], sizes);
    return NULL;
}

static p2b_value *split_by_slicing(p2b_call *c)
{
    p2b_value *pieces = p2b_type_of(c->ctx, c->node->result);
    p2b_sym *start = p2b_int(c->ctx, 0);
    int axis = (int)p2b_integer_attribute(c->node, "axis", 0);
    if (p2b_is_folded(c->node->arguments[1]))
        return NULL;
    P2B_EACH (p2b_value *, piece, p2b_items(&pieces)) {
        p2b_sym *end = p2b_sym_add(start, piece->sizes.at[axis]);
        pieces->items[piece_index] = ATEN(c, slice, c->node->arguments[0], axis, start, end);
        start = end;
    }
    return pieces;
}

static p2b_value *refuse_dynamic_channels(p2b_call *c)
{
    if (!p2b_is_static(c->node->arguments[0]->sizes.at[1]))
        p2b_refuse(c, "tract pools only a fixed number of channels");
    return NULL;
}

static p2b_value *compare_doubles(p2b_call *c)
{
    return c->node->arguments[0]->dtype == P2B_DOUBLE ? p2b_compare_with_itself(c) : NULL;
}

static p2b_value *pad_before_cutting(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0];
    int rank = p2b_rank(x);
    if (!p2b_is_folded(c->node->arguments[1]))
        p2b_refuse(c, "tract pads only by fixed amounts");
    const int64_t *amounts = c->node->arguments[1]->tensor->elements;
    p2b_sizes added = p2b_sizes_of(c->ctx, 2 * rank, amounts);
    for (int i = 0; i < added.count; i++) {
        x = amounts[i] >= 0 ? x
            : i < rank      ? ATEN(c, slice, x, i, -amounts[i])
                            : ATEN(c, slice, x, i - rank, 0, amounts[i]);
        added.at[i] = p2b_sym_max(added.at[i], p2b_int(c->ctx, 0));
    }
    c->node->arguments[0] = x;
    c->node->arguments[1] = p2b_size_tensor(c, added);
    return NULL;
}

static p2b_value *spell_batch_norm(p2b_call *c)
{
    p2b_value *x[5] = {c->node->arguments[0]};
    bool are_stored = true;
    for (size_t i = 1; i < P2B_COUNT(x); i++) {
        are_stored &= c->node->arguments[i]->tensor != NULL;
        x[i] = p2b_along(c, c->node->arguments[i], 1, p2b_rank(x[0]));
    }
    p2b_value *scale = ATEN(c, div, x[1], ATEN(c, sqrt, ATEN(c, add, x[4], p2b_attribute(c->node, "epsilon"))));
    return are_stored ? NULL : ATEN(c, add, ATEN(c, mul, ATEN(c, sub, x[0], x[3]), scale), x[2]);
}

static p2b_value *one_direction(p2b_call *c, int direction)
{
    p2b_value *inputs[LSTM_INPUTS], *results = p2b_type_of(c->ctx, c->node->result);
    for (size_t i = 0; i < LSTM_INPUTS; i++) {
        p2b_value *x = p2b_input(c->node, i);
        inputs[i] = !x ? NULL : i ? ATEN(c, narrow, x, 0, direction, 1) : direction ? ATEN(c, flip, x, 0) : x;
        inputs[i] = x && i && p2b_is_filled_with(x, 0) ? ATEN(c, zeros_like, inputs[i]) : inputs[i];
    }
    P2B_EACH (p2b_value *, result, p2b_items(&results))
        result->sizes = p2b_sizes_with(c->ctx, result->sizes, !result_index, p2b_int(c->ctx, 1));
    p2b_values all =
        p2b_values_join(c, (p2b_values){inputs, LSTM_INPUTS},
                        (p2b_values){P2B_VALUES(c, KEY(c, hidden_size, p2b_attribute(c->node, "hidden_size")))});
    p2b_emit(c, ONNX_LSTM, all.at, all.count, results);
    return LIST(c, direction ? ATEN(c, flip, results->items[0], 0) : results->items[0], results->items[1],
                results->items[2]);
}

static p2b_value *part_directions(p2b_call *c)
{
    if (p2b_is(c->node->arguments[1]->sizes.at[0], 1))
        return NULL;
    p2b_value *forward = one_direction(c, 0), *backward = one_direction(c, 1);
    P2B_EACH (p2b_value *, result, p2b_items(&forward))
        forward->items[result_index] = ATEN(c, cat, LIST(c, result, backward->items[result_index]), !result_index);
    return forward;
}

static p2b_value *check_by_elements(p2b_call *c)
{
    return p2b_is_check(c->node) ? ONNX(c, GatherElements, c->node->arguments[0], c->node->arguments[1]) : NULL;
}

static const p2b_rewrite REWRITES[] = {
    /* It exchanges the operands if the first is the smaller, and ends the process on a size. */
    {spread_dividend, {ONNX_Mod}},
    /* It squares only reals. */
    {square_with_signs, {ONNX_Mul}},
    /* It takes only fixed lengths. */
    {split_by_slicing, {ONNX_Split}},
    {refuse_dynamic_channels, {ONNX_AveragePool, ONNX_MaxPool}},
    /* Its IsNaN lacks float64. */
    {compare_doubles, {ONNX_IsNaN}},
    /* It ends the process on a negative amount. */
    {pad_before_cutting, {ONNX_Pad}},
    /* It takes only constant statistics. */
    {spell_batch_norm, {ONNX_BatchNormalization}},
    /* It runs an LSTM in both directions only on a batch of one. */
    {part_directions, {ONNX_LSTM}},
    {0},
};

static const p2b_rewrite LAST_REWRITES[] = {
    /* It holds what comes from Shape or is cast to int64 as sizes. It has few kernels for those, returns none, and
     * takes two for unequal if it cannot prove otherwise. */
    {cast_to_numbers, {ONNX_Cast}},
    {compute_on_numbers, {ONNX_ArgMax, ONNX_ArgMin, ONNX_CumSum, ONNX_TopK}},
    {compute_on_numbers, {ONNX_Abs, ONNX_Div, ONNX_Equal, ONNX_Mod}},
    {compute_on_numbers, {ONNX_BitwiseAnd, ONNX_BitwiseNot, ONNX_BitwiseOr, ONNX_BitwiseXor}},
    {compute_on_numbers, {ONNX_Mul}},
    /* It drops a factor that it finds to be all 0 or all 1, and with it the dynamic sizes that only that one has. */
    {multiply_by_zeros, {ONNX_Mul, ONNX_And}},
    {spread_factors, {ONNX_Mul}},
    /* An index outside a Gather ends the process. */
    {check_by_elements, {ONNX_Gather}},
    {0},
};

static const p2b_gap GAPS[] = {
    {"MatMul", P2B_ON_INT64}, {"GRU Gemm RNN", P2B_ON_HALF}, {"Pad", P2B_ON_BOOL}, {"Round", P2B_ON_DOUBLE}, {0},
};

/* Its GridSample is wrong at the borders, its If mixes up what the branches read, its RNN has only tanh, and it rejects
 * a file whose sizes it would have worded otherwise. */
const p2b_target p2b_tract = {
    "tract",
    "bfloat16 blocks gathered-codes empty NaN implicit-states inner-sizes Resize:antialias Resize:dynamic RNN:Relu "
    "Slice:step GridSample If Loop "
    "RandomNormalLike RandomUniformLike",
    GAPS,
    REWRITES,
    LAST_REWRITES,
    return_numbers,
    .stands_apart = true,
};
