/* Kernels that fail on an empty tensor, leave their result unset, or end the process. */
#include "exporters/builder/extents.h"
#include "exporters/targets/onnxruntime/workarounds.h"

static bool may_be_zero(p2b_sym *size)
{
    return size->min <= 0;
}

/* Spells out how `x` broadcasts to the batch of `other`: along every axis, or only along those that may be empty. */
static p2b_value *spread(p2b_call *c, p2b_value *x, const p2b_value *other, bool is_everywhere)
{
    p2b_sizes sizes = x->sizes;
    bool grows = false;
    while (sizes.count < p2b_rank(other))
        sizes = p2b_sizes_insert(c->ctx, sizes, 0, p2b_int(c->ctx, 1));
    for (int back = 3; back <= p2b_rank(other); back++) {
        p2b_sym *size = p2b_size(c, other, -back);
        if (p2b_is(sizes.at[sizes.count - back], 1) && !p2b_is(size, 1) && (is_everywhere || may_be_zero(size))) {
            sizes = p2b_sizes_with(c->ctx, sizes, sizes.count - back, size);
            grows = true;
        }
    }
    return grows ? ATEN(c, expand, x, sizes) : x;
}

/* Whether the result can have elements though the inner axis is empty. */
static bool may_sum_nothing(p2b_call *c, p2b_sym *inner)
{
    P2B_EACH (p2b_sym *, size, c->node->result->sizes)
        if (p2b_is(p2b_sym_at_most(size, inner), true))
            return false;
    return may_be_zero(inner);
}

p2b_value *p2b_multiply_empty_batches(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0], *y = c->node->arguments[1];
    p2b_sym *inner = p2b_size(c, x, -1);
    if (p2b_rank(y) <= 2 || p2b_exporter_of(c)->target->stands_apart)
        return NULL;
    c->node->arguments[0] =
        spread(c, x, y, p2b_rank(x) >= p2b_rank(y) && (may_be_zero(inner) || may_be_zero(p2b_size(c, y, -1))));
    c->node->arguments[1] = spread(c, y, x, false);
    return may_sum_nothing(c, inner) ? ONNX(c, Where, p2b_sym_less(p2b_int(c->ctx, 0), inner), p2b_own_results(c), 0)
                                     : NULL;
}

/* It is asked for nothing then. A range is no help, since its check may run later. */
p2b_value *p2b_rank_no_rows(p2b_call *c)
{
    p2b_value *keys = c->node->arguments[0], *k = c->node->arguments[1];
    int axis = (int)p2b_integer_attribute(c->node, "axis", 0);
    p2b_sym *rows = p2b_reduced_count(c, keys, p2b_axis_range(0, axis)),
            *count = p2b_size(c, c->node->result->items[0], axis);
    if ((rows->min > 0 && (p2b_is_static(rows) || p2b_trusts_inputs(c))) || p2b_exporter_of(c)->target->stands_apart)
        return NULL;
    p2b_note_source(c, count, k, -1);
    c->node->arguments[1] = ONNX(c, Mul, k, ONNX(c, Min, rows, 1));
    p2b_value *both = p2b_own_results(c), *results = p2b_list(c->ctx, NULL, both->count);
    P2B_EACH (p2b_value *, result, p2b_items(&both)) {
        result->sizes =
            p2b_sizes_with(c->ctx, keys->sizes, axis, p2b_sym_mul(count, p2b_sym_min(rows, p2b_int(c->ctx, 1))));
        results->items[result_index] = ATEN(c, view, result, p2b_sizes_with(c->ctx, keys->sizes, axis, count));
    }
    return results;
}

/* The input of a later layer has passed the first one. */
static bool follows_layer(const p2b_value *x, const p2b_node *node)
{
    while (x->producer && x->producer->origin == node->origin &&
           p2b_has_word("Reshape Squeeze Transpose", x->producer->op->name))
        x = x->producer->arguments[0];
    return x->producer && x->producer->origin == node->origin && x->producer->op == node->op;
}

p2b_value *p2b_recur_over_nothing(p2b_call *c)
{
    enum {
        FIRST_STATE = 5
    };
    p2b_node *node = c->node;
    p2b_value *x = node->arguments[0];
    p2b_sym *batch = p2b_size(c, x, 1);
    if (p2b_exporter_of(c)->target->stands_apart)
        p2b_demand_extent(c, p2b_size(c, x, 0), p2b_int(c->ctx, 1), "the sequence is not empty");
    if (follows_layer(x, node) || p2b_exporter_of(c)->target->stands_apart)
        return NULL;
    /* Reshape cannot infer a size beside an empty one, and fails. That costs far less than a check. */
    bool is_guarded = may_be_zero(batch) && node->op->id != ONNX_RNN;
    if (p2b_is_optimizing(c) && may_be_zero(p2b_size(c, x, 0)) && !p2b_may_select_nothing(x, 1)) {
        node->arguments[0] =
            p2b_shaped(ONNX(c, Reshape, x, is_guarded ? LIST(c, 0, 0, -1) : LIST(c, 0, -1, 0)), x->sizes);
        return NULL;
    }
    x = p2b_after_check(c, x, p2b_demand_extent(c, p2b_size(c, x, 0), p2b_int(c->ctx, 1), "the sequence is not empty"));
    if (!p2b_may_select_nothing(x, 1)) {
        node->arguments[0] = is_guarded ? p2b_shaped(ONNX(c, Reshape, x, LIST(c, -1, 0, 0)), x->sizes) : x;
        return NULL;
    }
    node->arguments[0] = p2b_never_empty(c, x, 1);
    for (size_t i = FIRST_STATE; i < p2b_input_count(node); i++)
        node->arguments[i] = p2b_never_empty(c, node->arguments[i], 1);
    p2b_value *made = p2b_own_results(c), *results = p2b_list(c->ctx, NULL, made->count);
    P2B_EACH (p2b_value *, result, p2b_items(&made)) {
        int axis = p2b_rank(result) - 2;
        result->sizes = p2b_sizes_with(c->ctx, result->sizes, axis, p2b_size(c, node->arguments[0], 1));
        results->items[result_index] = p2b_cut_back(c, result, axis, batch);
    }
    return results;
}

/* An empty selection becomes an empty batch. */
p2b_value *p2b_normalize_nothing(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0];
    p2b_sym *one = p2b_int(c->ctx, 1), *length = p2b_reduced_count(c, x, p2b_axis_range(2, p2b_rank(x)));
    if (!p2b_may_select_nothing(x, 1)) {
        for (size_t i = 0; i < (length->kind == P2B_SYM_PRODUCT ? length->count : 1); i++) /* as other layers demand */
            p2b_demand_extent(c, length->kind == P2B_SYM_PRODUCT ? length->operands[i] : length, one,
                              "the axis is not empty");
        return NULL;
    }
    p2b_sym *batch = p2b_sym_mul(x->sizes.at[0], p2b_sym_min(length, one));
    c->node->arguments[0] = ATEN(c, view, x, LIST(c, batch, x->sizes.at[1], p2b_sym_max(length, one)));
    p2b_value *y = p2b_own_results(c);
    y->sizes = c->node->arguments[0]->sizes;
    return ATEN(c, view, y, x->sizes);
}
