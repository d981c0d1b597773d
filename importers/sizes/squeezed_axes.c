/* Squeeze without axes drops a dynamic size where that is 1, so only a run tells the rank of its result. An archive
 * records one rank for each tensor, so such axes stay, and are called loose. They pass through operators that treat
 * them as a batch, and an output drops them. Before any other use, a run checks that none of them is 1. */
#include "importers/driver/translation.h"

static const char ELEMENT_WISE[] =
    "Abs Acos Acosh Add And Asin Asinh Atan Atanh Cast Ceil Celu Clip Cos Cosh Div Elu Equal Erf Exp Floor Gelu "
    "Greater "
    "GreaterOrEqual HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Less LessOrEqual Log Max Mean Min Mish Mod "
    "Mul "
    "Neg Not Or Pow Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Sum Swish Tan "
    "Tanh ThresholdedRelu Where Xor";

bool p2b_is_element_wise(const p2b_call *c)
{
    return p2b_is_op(c, ELEMENT_WISE) && p2b_opset(c) >= 7;
}

static p2b_axes loose_axes(const p2b_call *c, const p2b_value *x)
{
    const p2b_axes *axes = x ? p2b_map_get_for(p2b_translation_of(c)->loose_axes, x) : NULL;
    return axes ? *axes : 0;
}

p2b_value *p2b_loosened(const p2b_call *c, p2b_value *x, p2b_axes axes)
{
    if (!axes || loose_axes(c, x) == axes)
        return x;
    x = ATEN_AS(c, x, alias, x); /* others may use `x` as it is */
    p2b_map_put_for(p2b_translation_of(c)->loose_axes, x, p2b_duplicate(c->ctx, &axes, 1, sizeof axes));
    return x;
}

void p2b_assert_rank(const p2b_call *c, const p2b_value *x)
{
    p2b_sizes axes = p2b_axis_list(c->ctx, loose_axes(c, x));
    for (int i = 0; i < axes.count; i++)
        p2b_add_assertion(c, p2b_sym_not(p2b_sym_equal(x->sizes.at[axes.at[i]->min], p2b_int(c->ctx, 1))),
                          "a size of 1 would give Squeeze another rank");
}

p2b_value *p2b_without_loose_axes(const p2b_call *c, p2b_value *x)
{
    return loose_axes(c, x) ? ATEN_AS(c, x, squeeze, x, p2b_axis_list(c->ctx, loose_axes(c, x))) : x;
}

static bool is_along_last_axis(const p2b_call *c)
{
    const p2b_value *axis = p2b_attribute(c->node, "axis");
    return axis ? axis->kind == P2B_SCALAR && p2b_is(axis->scalar, -1) : p2b_opset(c) >= 13;
}

/* How many of the last axes of `x` the node works on. Those before them are a batch. */
static int used_axes(const p2b_call *c, const p2b_value *x)
{
    const p2b_value *second = p2b_given_input(c, 1);
    if (p2b_is_op(c, "Softmax LogSoftmax") && is_along_last_axis(c))
        return 1;
    if (p2b_is_op(c, "MatMul") && p2b_is_kind(second, P2B_TENSOR) && p2b_rank(second) <= 2 && !loose_axes(c, second))
        return 1;
    if (!p2b_is_element_wise(c))
        return p2b_rank(x);
    int count = 0;
    for (size_t i = 0; i < c->node->argument_count; i++) {
        const p2b_value *other = p2b_given_input(c, i);
        if (!loose_axes(c, other))
            count = other && p2b_rank(other) > count ? p2b_rank(other) : count;
        else if (loose_axes(c, other) != loose_axes(c, x) || !p2b_sizes_equal(other->sizes, x->sizes))
            return p2b_rank(x);
    }
    return count;
}

/* Only a 0 in the target looks at the input's axes. */
bool p2b_is_plain_reshape(const p2b_call *c)
{
    p2b_value *target = p2b_is_op(c, "Reshape") ? p2b_given_input(c, 1) : NULL;
    p2b_sizes sizes = p2b_is_kind(target, P2B_TENSOR) ? p2b_elements(c, target) : (p2b_sizes){0};
    for (int i = 0; i < sizes.count; i++)
        if (!sizes.at[i] || !p2b_is(p2b_if_filled(c, p2b_sym_equal(sizes.at[i], p2b_int(c->ctx, 0))), false))
            return false;
    return sizes.at;
}

p2b_axes p2b_pass_loose_axes(const p2b_call *c)
{
    const p2b_value *x = NULL;
    for (size_t i = 0; !x && i < c->node->argument_count; i++)
        x = loose_axes(c, p2b_given_input(c, i)) ? p2b_given_input(c, i) : NULL;
    if (!x || p2b_is_plain_reshape(c))
        return 0;
    int batch = p2b_rank(x) - used_axes(c, x);
    if (batch > 0 && !(loose_axes(c, x) & ~p2b_axis_range(0, batch)))
        return loose_axes(c, x);
    for (size_t i = 0; i < c->node->argument_count; i++)
        p2b_assert_rank(c, p2b_given_input(c, i));
    return 0;
}
