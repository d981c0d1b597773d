/* Attention that a model spells out, or gives more heads than it needs. */
#include "exporters/rules/nn/attention.h"
#include "exporters/optimize/rewrites.h"

/* Goes back through products with a number and quotients, which `*scale` gathers. */
static p2b_value *unscaled(p2b_call *c, p2b_value *x, double *scale)
{
    p2b_number number;
    for (int step = 0; step < 2; step++) {
        const p2b_node *product = p2b_sole_maker(c, x, ONNX_Mul),
                       *node = product ? product : p2b_sole_maker(c, x, ONNX_Div);
        size_t side = product && p2b_known_number(node->arguments[0], &number) ? 0 : 1;
        if (!node || !p2b_known_number(node->arguments[side], &number))
            break;
        *scale *= product ? number.real : 1 / number.real;
        x = node->arguments[!side];
    }
    return x;
}

static p2b_value *attention_of(p2b_call *c, p2b_value *scores, p2b_value *mask)
{
    p2b_attention a = {.value = c->node->arguments[1], .mask = mask};
    double scale = 1;
    const p2b_node *product = p2b_sole_maker(c, unscaled(c, scores, &scale), ONNX_MatMul);
    if (!product || p2b_rank(product->arguments[1]) < 2 ||
        !p2b_sizes_equal(scores->sizes, c->node->arguments[0]->sizes))
        return NULL;
    a.query = unscaled(c, product->arguments[0], &scale);
    p2b_value *keys = unscaled(c, product->arguments[1], &scale), *before = p2b_operand_of(keys, ONNX_Transpose, 0);
    p2b_sizes order = p2b_all_axes(c, p2b_rank(keys));
    for (int axis = 0, last = order.count - 1; axis <= last; axis++) {
        int swapped = axis < last - 1 ? axis : 2 * last - 1 - axis;
        order.at[axis] = p2b_int(c->ctx, before ? p2b_source_axis(keys->producer, swapped) : swapped);
    }
    a.key = ATEN(c, permute, before ? before : keys, order);
    a.scale = P2B_VALUE(c, scale);
    return p2b_suits_attention(c, &a, false) ? p2b_emit_attention(c, &a) : NULL;
}

p2b_value *p2b_fuse_attention(p2b_call *c)
{
    const p2b_node *softmax = p2b_sole_maker(c, c->node->arguments[0], ONNX_Softmax);
    /* Only where the user chose the opset: ONNX Runtime's quantize_dynamic takes the operator for com.microsoft's. */
    bool is_wanted = p2b_exporter_of(c)->options->opset && p2b_has_operator(c, ONNX_Attention);
    if (!softmax || !is_wanted || p2b_axis_of(c, softmax) != p2b_rank(softmax->result) - 1)
        return NULL;
    p2b_value *scores = softmax->arguments[0], *y = NULL;
    const p2b_node *sum = p2b_sole_maker(c, scores, ONNX_Add), *choice = p2b_sole_maker(c, scores, ONNX_Where);
    for (size_t i = 0; sum && !y && i < 2; i++)
        y = attention_of(c, sum->arguments[i], sum->arguments[!i]);
    /* To choose -inf is to add it, except where a score is NaN. */
    for (size_t i = 1; choice && p2b_trusts_inputs(c) && !y && i < 3; i++)
        if (p2b_is_number(choice->arguments[i], -INFINITY)) {
            p2b_value *zero = p2b_cast(c, P2B_VALUE(c, 0), scores->dtype), *low = choice->arguments[i];
            y = attention_of(c, choice->arguments[3 - i],
                             ATEN(c, where, choice->arguments[0], i == 1 ? low : zero, i == 1 ? zero : low));
        }
    return y ? y : attention_of(c, scores, NULL);
}

/* `x` with each entry along `axis` once, if it has each several times in a row. Otherwise NULL. */
static p2b_value *unrepeated(p2b_call *c, p2b_value *x, int axis, int steps)
{
    const p2b_node *transpose = p2b_maker(x, ONNX_Transpose), *cast = p2b_maker(x, ONNX_Cast);
    if (transpose || cast) {
        p2b_value *inner =
            steps ? unrepeated(c, x->producer->arguments[0], cast ? axis : p2b_source_axis(transpose, axis), steps - 1)
                  : NULL;
        return !inner ? NULL
               : cast ? p2b_cast(c, inner, x->dtype)
                      : ATEN(c, permute, inner, p2b_attribute(transpose, "perm"));
    }
    const p2b_value *wide = p2b_maker(x, ONNX_Reshape) ? x->producer->arguments[0] : x;
    p2b_value *narrow = p2b_operand_of(wide, ONNX_Expand, 0);
    int added = p2b_rank(wide) - p2b_rank(x);
    if (!narrow || added < 0 || added > 1 ||
        !p2b_sizes_equal(narrow->sizes, p2b_sizes_with(c->ctx, wide->sizes, axis + added, p2b_int(c->ctx, 1))))
        return NULL;
    p2b_sizes sizes = added ? p2b_sizes_remove(c->ctx, narrow->sizes, axis + 1) : narrow->sizes;
    bool merges_only_heads = p2b_sizes_equal(p2b_sizes_with(c->ctx, sizes, axis, x->sizes.at[axis]), x->sizes);
    return merges_only_heads && p2b_is_static(sizes.at[axis]) ? ATEN(c, view, narrow, sizes) : NULL;
}

p2b_value *p2b_group_heads(p2b_call *c)
{
    p2b_value *key = unrepeated(c, c->node->arguments[1], 1, 2), *value = unrepeated(c, c->node->arguments[2], 1, 2);
    if (key && value && key->sizes.at[1] == value->sizes.at[1]) {
        c->node->arguments[1] = key;
        c->node->arguments[2] = value;
    }
    return NULL;
}
