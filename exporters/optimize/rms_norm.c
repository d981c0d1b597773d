/* RMS norms. Where the opset lacks the operator, the pass `compose` spells it as runtimes know it. */
#include "bridge/ops/onnx_infer.h"
#include "exporters/optimize/rewrites.h"

/* Goes back through roots, reciprocals and powers, and returns the exponent that they add up to. */
static double strip_powers(p2b_value **y)
{
    double exponent = 1, number;
    for (int step = 0; step < 3; step++) {
        const p2b_node *node = (*y)->producer;
        bool is_inverse = p2b_maker(*y, ONNX_Div) && p2b_is_number(node->arguments[0], 1);
        if (is_inverse || p2b_maker(*y, ONNX_Reciprocal))
            exponent = -exponent;
        else if (p2b_maker(*y, ONNX_Sqrt))
            exponent /= 2;
        else if (p2b_maker(*y, ONNX_Pow) && p2b_only_element(node->arguments[1], &number) &&
                 (fabs(number) == 0.5 || number == -1))
            exponent *= number;
        else
            break;
        *y = node->arguments[is_inverse];
    }
    return exponent;
}

static p2b_value *squared(const p2b_value *square)
{
    p2b_value *x = p2b_operand_of(square, ONNX_Mul, 0);
    if (x)
        return x == square->producer->arguments[1] ? x : NULL;
    return p2b_is_number(p2b_operand_of(square, ONNX_Pow, 1), 2) ? square->producer->arguments[0] : NULL;
}

/* The operand of an Add or a Mul beside one number, or of a Div above one. */
static p2b_value *beside_number(const p2b_value *y, p2b_op_id op, double *number)
{
    const p2b_node *node = p2b_maker(y, op);
    for (size_t i = op == ONNX_Div; node && i < 2; i++)
        if (p2b_only_element(node->arguments[i], number))
            return node->arguments[!i];
    return NULL;
}

/* What `mean` is the mean square of, over its axes from `*first` on. */
static p2b_value *averaged(p2b_call *c, const p2b_value *mean, int *first)
{
    double factor = 1, divisor = 1;
    const p2b_value *sum = beside_number(mean, ONNX_Mul, &factor);
    sum = sum ? sum : beside_number(mean, ONNX_Div, &divisor);
    const p2b_node *reduction = sum ? p2b_maker(sum, ONNX_ReduceSum) : p2b_maker(mean, ONNX_ReduceMean);
    p2b_value *x =
        reduction && p2b_integer_attribute(reduction, "keepdims", 1) ? squared(reduction->arguments[0]) : NULL;
    if (!x || !p2b_rank(x))
        return NULL;
    p2b_axes axes = p2b_listed_axes(reduction, 1, p2b_rank(x));
    p2b_sym *count = p2b_reduced_count(c, x, axes);
    *first = __builtin_ctzll(axes);
    bool is_mean = !sum || fabs(count->number.real * factor / divisor - 1) < 1e-6;
    return axes == p2b_axis_range(*first, p2b_rank(x)) && p2b_is_static(count) && is_mean ? x : NULL;
}

/* That is a layer norm, which runtimes find whole. */
static bool is_centred(const p2b_value *x)
{
    return p2b_maker(p2b_operand_of(x, ONNX_Sub, 1), ONNX_ReduceMean);
}

static p2b_value *norm_in(p2b_call *c, p2b_value *dividend, p2b_value *scale, double wanted_exponent)
{
    double epsilon;
    int first;
    if (strip_powers(&scale) != wanted_exponent)
        return NULL;
    const p2b_value *mean = beside_number(scale, ONNX_Add, &epsilon);
    p2b_value *x = mean ? averaged(c, mean, &first) : NULL, *gain = NULL;
    for (size_t i = 0; x && dividend != x && p2b_maker(dividend, ONNX_Mul) && i < 2; i++)
        gain = dividend->producer->arguments[i] == x ? dividend->producer->arguments[!i] : gain;
    if (!x || (dividend != x && !gain) || x->dtype != P2B_FLOAT || p2b_is_empty(c, x) || is_centred(x) ||
        p2b_rank(scale) != p2b_rank(x))
        return NULL;
    p2b_value *ones = ATEN(c, ones, p2b_sizes_part(c->ctx, x->sizes, first, p2b_rank(x)), x->dtype);
    p2b_value *y = p2b_shaped(
        ONNX(c, RMSNormalization, x, ones, KEY(c, axis, first - p2b_rank(x)), KEY(c, epsilon, epsilon)), x->sizes);
    return gain ? ONNX(c, Mul, y, gain) : y;
}

p2b_value *p2b_fuse_rms_norm(p2b_call *c)
{
    p2b_value *a = c->node->arguments[0], *b = c->node->arguments[1];
    if (!p2b_has_operator(c, ONNX_RMSNormalization) && !p2b_is_optimizing(c))
        return NULL;
    if (c->node->op->id == ONNX_Div)
        return norm_in(c, a, b, 0.5);
    p2b_value *y = norm_in(c, a, b, -0.5);
    return y ? y : norm_in(c, b, a, -0.5);
}

/* The operator rounds a half float before the gain too, as language models do. */
p2b_value *p2b_absorb_gain(p2b_call *c)
{
    for (size_t i = 0; i < 2; i++) {
        p2b_value *y = c->node->arguments[i], *gain = c->node->arguments[!i];
        bool is_narrowed =
            p2b_is_half(y->dtype) && p2b_sole_maker(c, y, ONNX_Cast) && p2b_has_operator(c, ONNX_RMSNormalization);
        const p2b_node *norm = p2b_sole_maker(c, is_narrowed ? y->producer->arguments[0] : y, ONNX_RMSNormalization);
        p2b_value *x = !norm         ? NULL
                       : is_narrowed ? p2b_operand_of(norm->arguments[0], ONNX_Cast, 0)
                                     : norm->arguments[0];
        if (x && x->dtype == y->dtype && p2b_is_filled_with(norm->arguments[1], 1) &&
            p2b_sizes_equal(gain->sizes, norm->arguments[1]->sizes))
            return ONNX(c, RMSNormalization, x, gain, KEY(c, axis, p2b_attribute(norm, "axis")),
                        KEY(c, epsilon, p2b_attribute(norm, "epsilon")));
    }
    return NULL;
}
