/* Arithmetic on complex tensors, as formulas in their parts. */
#include "bridge/ops/promote.h"
#include "exporters/builder/complex.h"

#define RE(x) p2b_real_part(c, x)
#define IM(x) p2b_imaginary_part(c, x)

/* An operand at the precision in which all of them meet. A real one stays real. */
static p2b_value *operand(p2b_call *c, const char *names)
{
    p2b_node parts = *c->node;
    parts.arguments = p2b_duplicate(c->ctx, parts.arguments, parts.argument_count, sizeof(p2b_value *));
    for (size_t i = 0; i < parts.argument_count; i++)
        parts.arguments[i] = RE(parts.arguments[i]);
    return p2b_cast_parts(c, p2b_arg(c, names),
                          p2b_operand_dtype(&(p2b_call){c->ctx, c->builder, &parts}, P2B_TO_REAL));
}

static p2b_value *add_or_subtract(p2b_call *c)
{
    bool is_reversed = c->node->op->id == ATEN_rsub;
    p2b_op_id op = c->node->op->id == ATEN_add ? ATEN_add : ATEN_sub;
    p2b_value *x = operand(c, is_reversed ? "other" : "self"), *y = operand(c, is_reversed ? "self" : "other");
    y = p2b_is_number(p2b_arg(c, "alpha"), 1) ? y : ATEN(c, mul, y, p2b_arg(c, "alpha"));
    return p2b_from_parts(c, p2b_build(c, op, P2B_VALUES(c, RE(x), RE(y))),
                          p2b_is_complex(y) ? p2b_build(c, op, P2B_VALUES(c, IM(x), IM(y))) : IM(x));
}

/* The node's own operator on two real factors, with `bias` for its argument of that name. */
static p2b_value *real_product(p2b_call *c, p2b_value *x, p2b_value *y, p2b_value *bias)
{
    p2b_value **arguments = p2b_duplicate(c->ctx, c->node->arguments, c->node->argument_count, sizeof(p2b_value *));
    arguments[0] = x;
    arguments[1] = y;
    if (p2b_has_parameter(c, "bias"))
        arguments[2] = bias;
    c->read = UINT32_MAX;
    return p2b_build(c, c->node->op->id, arguments, c->node->argument_count);
}

/* For any operator that is linear in each of its first two arguments. */
static p2b_value *product(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *y = p2b_arg(c, "other mat2 vec tensor weight"), *bias = p2b_optional(c, "bias");
    p2b_value *real = real_product(c, RE(x), RE(y), RE(bias)), *imaginary_bias = bias ? IM(bias) : NULL;
    if (!p2b_is_complex(y))
        return p2b_from_parts(c, real, real_product(c, IM(x), y, imaginary_bias));
    p2b_value *imaginary = real_product(c, RE(x), IM(y), imaginary_bias);
    if (!p2b_is_complex(x))
        return p2b_from_parts(c, real, imaginary);
    return p2b_from_parts(c, ATEN(c, sub, real, real_product(c, IM(x), IM(y), NULL)),
                          ATEN(c, add, imaginary, real_product(c, IM(x), RE(y), NULL)));
}

/* Smith's method: the divisor is scaled by its larger part, so that no square overflows. */
static p2b_value *divide(p2b_call *c)
{
    p2b_value *x = operand(c, "self"), *y = operand(c, "other");
    if (p2b_is_complex(y)) {
        p2b_value *is_flat = ATEN(c, ge, ATEN(c, abs, RE(y)), ATEN(c, abs, IM(y)));
        p2b_value *larger = ATEN(c, where, is_flat, RE(y), IM(y)), *smaller = ATEN(c, where, is_flat, IM(y), RE(y));
        p2b_value *ratio = ATEN(c, where, ATEN(c, eq, smaller, 0), 0, ATEN(c, div, smaller, larger));
        x = ATEN(c, mul, x,
                 p2b_from_parts(c, ATEN(c, where, is_flat, 1, ratio), ATEN(c, neg, ATEN(c, where, is_flat, ratio, 1))));
        y = ATEN(c, add, larger, ATEN(c, mul, smaller, ratio));
    }
    return p2b_from_parts(c, ATEN(c, div, RE(x), y), ATEN(c, div, IM(x), y));
}

static p2b_value *reciprocal(p2b_call *c)
{
    return ATEN(c, div, 1, p2b_self(c));
}

static p2b_value *magnitude(p2b_call *c)
{
    return ATEN(c, hypot, RE(p2b_self(c)), IM(p2b_self(c)));
}

static p2b_value *direction(p2b_call *c)
{
    p2b_value *length = magnitude(c);
    return ATEN(c, div, p2b_self(c), ATEN(c, where, ATEN(c, eq, length, 0), 1, length));
}

static p2b_value *exponential(p2b_call *c)
{
    return ATEN(c, polar, ATEN(c, exp, RE(p2b_self(c))), IM(p2b_self(c)));
}

static p2b_value *logarithm(p2b_call *c)
{
    p2b_op_id op = c->node->op->id;
    p2b_value *angle = ATEN(c, angle, operand(c, "self"));
    return p2b_from_parts(c, p2b_build(c, op, P2B_VALUES(c, magnitude(c))),
                          op == ATEN_log ? angle : ATEN(c, div, angle, op == ATEN_log2 ? M_LN2 : M_LN10));
}

/* The larger part comes from a sum that cannot cancel, and the other from their product. */
static p2b_value *square_root(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *is_left = ATEN(c, lt, RE(x), 0);
    p2b_value *larger = ATEN(c, sqrt, ATEN(c, mul, ATEN(c, add, magnitude(c), ATEN(c, abs, RE(x))), 0.5));
    p2b_value *smaller =
        ATEN(c, div, ATEN(c, abs, IM(x)), ATEN(c, where, ATEN(c, eq, larger, 0), 1, ATEN(c, mul, larger, 2)));
    return p2b_from_parts(c, ATEN(c, where, is_left, smaller, larger),
                          ATEN(c, copysign, ATEN(c, where, is_left, larger, smaller), IM(x)));
}

static p2b_value *power(p2b_call *c)
{
    p2b_value *x = operand(c, "self"), *y = operand(c, "exponent"), *given = p2b_arg(c, "exponent");
    if (p2b_is_number(given, 0))
        return ATEN(c, ones_like, x);
    for (int exponent = 1; exponent <= 3; exponent++)
        if (p2b_is_number(given, exponent))
            return exponent == 1 ? x : ATEN(c, mul, x, ATEN(c, pow, x, exponent - 1));
    x = p2b_from_parts(c, RE(x), IM(x)); /* a negative base has a complex logarithm */
    p2b_value *vanishes = ATEN(c, logical_and, ATEN(c, eq, x, 0), ATEN(c, gt, RE(y), 0));
    return ATEN(c, where, vanishes, 0, ATEN(c, exp, ATEN(c, mul, y, ATEN(c, log, x))));
}

static p2b_value *hyperbolic(p2b_call *c)
{
    p2b_value *x = RE(p2b_self(c)), *y = IM(p2b_self(c)), *odd = ATEN(c, sinh, x), *even = ATEN(c, cosh, x);
    bool is_sine = c->node->op->id == ATEN_sinh;
    return p2b_from_parts(c, ATEN(c, mul, is_sine ? odd : even, ATEN(c, cos, y)),
                          ATEN(c, mul, is_sine ? even : odd, ATEN(c, sin, y)));
}

/* The addition formula, whose terms stay finite where sinh and cosh do not. */
static p2b_value *hyperbolic_tangent(p2b_call *c)
{
    p2b_value *x = ATEN(c, tanh, RE(p2b_self(c))), *y = ATEN(c, tan, IM(p2b_self(c)));
    return ATEN(c, div, p2b_from_parts(c, x, y), p2b_from_parts(c, ATEN(c, ones_like, x), ATEN(c, mul, x, y)));
}

/* Each is its hyperbolic namesake, a quarter turn away. */
static p2b_value *circular(p2b_call *c)
{
    p2b_value *turned = p2b_from_parts(c, ATEN(c, neg, IM(p2b_self(c))), RE(p2b_self(c)));
    if (c->node->op->id == ATEN_cos)
        return ATEN(c, cosh, turned);
    p2b_value *y = c->node->op->id == ATEN_sin ? ATEN(c, sinh, turned) : ATEN(c, tanh, turned);
    return p2b_from_parts(c, IM(y), ATEN(c, neg, RE(y)));
}

static p2b_value *sigmoid(p2b_call *c)
{
    return ATEN(c, reciprocal, ATEN(c, add, ATEN(c, exp, ATEN(c, neg, p2b_self(c))), 1));
}

static p2b_value *equal(p2b_call *c)
{
    p2b_value *x = operand(c, "self"), *y = operand(c, "other");
    return ATEN(c, logical_and, ATEN(c, eq, RE(x), RE(y)), ATEN(c, eq, IM(x), IM(y)));
}

static p2b_value *logical(p2b_call *c)
{
    p2b_value *truths[] = {p2b_cast(c, p2b_self(c), P2B_BOOL), p2b_cast(c, p2b_optional(c, "other"), P2B_BOOL)};
    return p2b_build(c, c->node->op->id, truths, c->node->argument_count);
}

static p2b_value *classify(p2b_call *c)
{
    p2b_op_id op = c->node->op->id;
    p2b_value *real = p2b_build(c, op, P2B_VALUES(c, RE(p2b_self(c))));
    p2b_value *imaginary = p2b_build(c, op, P2B_VALUES(c, IM(p2b_self(c))));
    return op == ATEN_isfinite ? ATEN(c, logical_and, real, imaginary) : ATEN(c, logical_or, real, imaginary);
}

/* The node's own operator, with the real `x` for its first argument. */
static p2b_value *of_real(p2b_call *c, p2b_value *x)
{
    p2b_call call = p2b_call_on_parts(c, false);
    call.node->arguments[0] = x;
    c->read = UINT32_MAX;
    return c->builder->lower(&call);
}

static p2b_value *of_magnitudes(p2b_call *c)
{
    return of_real(c, magnitude(c));
}

static p2b_value *of_truths(p2b_call *c)
{
    return of_real(c, p2b_cast(c, p2b_self(c), P2B_BOOL));
}

static p2b_value *vector_or_matrix_norm(p2b_call *c)
{
    int axes = p2b_any(c, "dim") ? p2b_arg_sizes(c, "dim").count : p2b_rank(p2b_self(c));
    if (axes > 1 && fabs(p2b_real_or(c, "ord", 0)) == 2)
        p2b_refuse(c, "it needs the singular values of a complex matrix");
    return of_magnitudes(c);
}

static p2b_value *spread(p2b_call *c)
{
    p2b_value *real = of_real(c, RE(p2b_self(c))), *imaginary = of_real(c, IM(p2b_self(c)));
    return p2b_after(c->node->op->name, "std") ? ATEN(c, hypot, real, imaginary) : ATEN(c, add, real, imaginary);
}

const p2b_rule p2b_complex_arithmetic_rules[] = {
    {ATEN_add, add_or_subtract},
    {ATEN_sub, add_or_subtract},
    {ATEN_rsub, add_or_subtract},
    {ATEN_mul, product},
    {ATEN_matmul, product},
    {ATEN_mm, product},
    {ATEN_mv, product},
    {ATEN_dot, product},
    {ATEN_convolution, product},
    {ATEN_div, divide},
    {ATEN_reciprocal, reciprocal},
    {ATEN_abs, magnitude},
    {ATEN_sign, direction},
    {ATEN_exp, exponential},
    {ATEN_log, logarithm},
    {ATEN_log2, logarithm},
    {ATEN_log10, logarithm},
    {ATEN_sqrt, square_root},
    {ATEN_pow, power},
    {ATEN_sinh, hyperbolic},
    {ATEN_cosh, hyperbolic},
    {ATEN_tanh, hyperbolic_tangent},
    {ATEN_sin, circular},
    {ATEN_cos, circular},
    {ATEN_tan, circular},
    {ATEN_sigmoid, sigmoid},
    {ATEN_eq, equal},
    {ATEN_logical_and, logical},
    {ATEN_logical_or, logical},
    {ATEN_logical_xor, logical},
    {ATEN_logical_not, logical},
    {ATEN_isnan, classify},
    {ATEN_isinf, classify},
    {ATEN_isfinite, classify},
    {ATEN_linalg_vector_norm, of_magnitudes},
    {ATEN_norm, of_magnitudes},
    {ATEN_linalg_norm, vector_or_matrix_norm, .limits = "spectral norms"},
    {ATEN_any, of_truths},
    {ATEN_all, of_truths},
    {ATEN_count_nonzero, of_truths},
    {ATEN_nonzero, of_truths},
    {ATEN_var, spread},
    {ATEN_var_dim, spread},
    {ATEN_std, spread},
    {ATEN_std_dim, spread},
    /* Their rules are formulas in the operators above. */
    {ATEN_ne},
    {ATEN_square},
    {ATEN_rsqrt},
    {ATEN_addcmul},
    {ATEN_addcdiv},
    {ATEN_outer},
    {ATEN_inner},
    {ATEN_vdot},
    {ATEN_linalg_vecdot},
    {ATEN_kron},
    {ATEN_linear},
    {ATEN_addmm},
    {ATEN_baddbmm},
    {ATEN_addmv},
    {ATEN_einsum},
    {ATEN_tensordot},
    {ATEN_conv1d},
    {ATEN_conv_padded},
    {ATEN_conv_transpose1d},
    {0},
};
