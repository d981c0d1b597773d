/* Formulas that ONNX Runtime would take for a norm or a GELU. The real ones are left for it to fuse. */
#include <math.h>

#include "exporters/targets/onnxruntime/survey.h"
#include "exporters/targets/onnxruntime/workarounds.h"

static const p2b_node *directly(const p2b_call *c, const p2b_value *x, p2b_op_id op)
{
    return p2b_made_by(p2b_state_of(c), x, P2B_PAST_NOTHING, op);
}

static const p2b_node *loosely(const p2b_call *c, const p2b_value *x, p2b_op_id op)
{
    return p2b_made_by(p2b_state_of(c), x, P2B_PAST_REMOVABLE, op);
}

static bool is_mean_of_power(const p2b_call *c, const p2b_value *x)
{
    const p2b_node *mean = loosely(c, x, ONNX_ReduceMean);
    return mean && loosely(c, mean->arguments[0], ONNX_Pow);
}

static bool resembles_deviation(const p2b_call *c, const p2b_value *x)
{
    const p2b_node *root = loosely(c, x, ONNX_Sqrt), *sum = root ? loosely(c, root->arguments[0], ONNX_Add) : NULL;
    if (sum)
        return is_mean_of_power(c, sum->arguments[0]) || is_mean_of_power(c, sum->arguments[1]);
    return root && is_mean_of_power(c, root->arguments[0]);
}

/* The value whose mean `x` is, if that keeps all axes. */
static const p2b_value *averaged(const p2b_call *c, const p2b_value *x)
{
    const p2b_node *mean = directly(c, x, ONNX_ReduceMean);
    return mean && p2b_integer_attribute(mean, "keepdims", 1) ? mean->arguments[0] : NULL;
}

/* Whether `deviation` is sqrt(mean(x ** 2) + epsilon), with a constant epsilon of float32 on the right. */
static bool is_deviation_of(const p2b_call *c, const p2b_value *deviation, const p2b_value *x)
{
    const p2b_node *root = directly(c, deviation, ONNX_Sqrt);
    const p2b_node *sum = root ? directly(c, root->arguments[0], ONNX_Add) : NULL;
    const p2b_node *power = sum ? directly(c, averaged(c, sum->arguments[0]), ONNX_Pow) : NULL;
    double exponent;
    if (!power || power->arguments[0] != x || !p2b_only_element(power->arguments[1], &exponent) || exponent != 2)
        return false;
    const p2b_value *epsilon = sum->arguments[1];
    return epsilon->tensor && epsilon->tensor->count == 1 && epsilon->dtype == P2B_FLOAT &&
           p2b_rank(epsilon) <= p2b_rank(x) && p2b_rank(power->arguments[1]) <= p2b_rank(x);
}

static bool resembles_centred(const p2b_call *c, const p2b_value *x)
{
    const p2b_node *difference = loosely(c, x, ONNX_Sub);
    return difference && (loosely(c, difference->arguments[0], ONNX_ReduceMean) ||
                          loosely(c, difference->arguments[1], ONNX_ReduceMean));
}

/* A fused layer norm swallows the casts around it, and then has no kernel. It also loses digits to a large mean. */
static bool is_centred(const p2b_call *c, const p2b_value *x)
{
    const p2b_node *difference = directly(c, x, ONNX_Sub);
    return difference && averaged(c, difference->arguments[1]) == difference->arguments[0] &&
           !directly(c, difference->arguments[0], ONNX_Cast) && p2b_has_small_mean(difference->arguments[0]);
}

static bool is_norm(const p2b_call *c, const p2b_value *normalized, const p2b_value *gain)
{
    const p2b_node *cast = directly(c, normalized, ONNX_Cast);
    const p2b_node *quotient = directly(c, cast ? cast->arguments[0] : normalized, ONNX_Div);
    const p2b_value *x = quotient ? quotient->arguments[0] : NULL;
    return x && p2b_rank(x) > 1 && p2b_rank(gain) == 1 && gain->sizes.at[0] == x->sizes.at[p2b_rank(x) - 1] &&
           is_deviation_of(c, quotient->arguments[1], x) && (!resembles_centred(c, x) || (!cast && is_centred(c, x)));
}

/* The optimiser takes an operand of rank 1 for the gain, and fuses nothing without one. */
p2b_value *p2b_shield_false_norm(p2b_call *c)
{
    for (size_t i = 0; i < 2; i++) {
        const p2b_value *normalized = p2b_input(c->node, i), *gain = p2b_input(c->node, !i);
        const p2b_node *quotient = loosely(c, normalized, ONNX_Div);
        if (quotient && (!gain->sizes.at || p2b_rank(gain) == 1 || p2b_rank(normalized) <= 1) &&
            (resembles_deviation(c, quotient->arguments[0]) || resembles_deviation(c, quotient->arguments[1])) &&
            !is_norm(c, normalized, gain))
            p2b_shield(c, i);
    }
    return NULL;
}

/* Whether `x` is made from the square root of 2 / pi in another way than by multiplying. */
static bool misuses_gelu_constant(const p2b_value *x)
{
    const double tolerance = 1e-3;
    double number;
    for (size_t i = 0; x->producer && x->producer->op->id != ONNX_Mul && i < p2b_input_count(x->producer); i++)
        if (x->producer->arguments[i] && p2b_only_element(x->producer->arguments[i], &number) &&
            fabs(number - sqrt(2 / M_PI)) < tolerance)
            return true;
    return false;
}

p2b_value *p2b_shield_false_gelu(p2b_call *c)
{
    for (size_t i = 0; i < 2; i++) {
        const p2b_value *half = p2b_input(c->node, !i);
        const p2b_node *step = loosely(c, p2b_input(c->node, i), ONNX_Tanh);
        const p2b_node *inner = step ? directly(c, step->arguments[0], ONNX_Mul) : NULL;
        if (inner && directly(c, half, ONNX_Mul) &&
            (p2b_uses(c, half) > 1 || misuses_gelu_constant(inner->arguments[0]) ||
             misuses_gelu_constant(inner->arguments[1])))
            p2b_shield(c, i);
    }
    return NULL;
}
