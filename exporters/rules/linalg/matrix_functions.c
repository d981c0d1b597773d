/* Products of vectors and matrices beyond matmul, and functions of matrices. */
#include <float.h>

#include "exporters/rules/linalg/matrix.h"

static p2b_value *inner(p2b_call *c)
{
    p2b_value *a = p2b_self(c), *b = p2b_arg(c, "other");
    if (!p2b_rank(a) || !p2b_rank(b))
        return ATEN(c, mul, a, b);
    p2b_sym *count = p2b_reduced_count(c, b, p2b_axis_range(0, p2b_rank(b) - 1));
    return ATEN(c, view, ATEN(c, linear, a, ATEN(c, view, b, LIST(c, count, p2b_size(c, b, -1)))),
                p2b_result(c)->sizes);
}

static p2b_value *vector_dot(p2b_call *c)
{
    p2b_value *products = ATEN(c, mul, ATEN(c, conj, p2b_self(c)), p2b_arg(c, "y other"));
    return ATEN(c, sum, products, p2b_any(c, "dim"), false, products->dtype);
}

/* Without an axis, the old form takes the first one of size 3. */
static p2b_value *cross(p2b_call *c)
{
    p2b_value *a = p2b_self(c), *b = p2b_arg(c, "other");
    int axis = p2b_any(c, "dim") ? p2b_arg_axis(c, "dim", p2b_rank(a)) : 0;
    while (!p2b_any(c, "dim") && p2b_static(c, p2b_size(c, a, axis), "without `dim`, the axis") != 3)
        axis++;
    p2b_value *turned =
        ATEN(c, sub, ATEN(c, mul, a, ATEN(c, roll, b, -1, axis)), ATEN(c, mul, ATEN(c, roll, a, -1, axis), b));
    return ATEN(c, roll, turned, -1, axis);
}

/* The axes of the two factors alternate, and each pair is merged. */
static p2b_value *kronecker(p2b_call *c)
{
    p2b_value *factors[] = {p2b_self(c), p2b_arg(c, "other")};
    p2b_sizes sizes = p2b_result(c)->sizes;
    for (int i = 0; i < 2; i++) {
        p2b_sizes spread = p2b_sizes_new(c->ctx, 2 * sizes.count);
        for (int axis = 0; axis < spread.count; axis++) {
            int own = axis / 2 - sizes.count + p2b_rank(factors[i]);
            spread.at[axis] = axis % 2 == i && own >= 0 ? factors[i]->sizes.at[own] : p2b_int(c->ctx, 1);
        }
        factors[i] = ATEN(c, view, factors[i], spread);
    }
    return ATEN(c, view, ATEN(c, mul, factors[0], factors[1]), sizes);
}

static p2b_value *trace(p2b_call *c)
{
    return ATEN(c, sum, ATEN(c, diagonal, p2b_self(c)));
}

static p2b_value *chain(p2b_call *c)
{
    p2b_value *product = NULL;
    P2B_EACH (p2b_value *, factor, p2b_arg_list(c, "tensors matrices"))
        product = product ? ATEN(c, matmul, product, factor) : factor;
    return product;
}

static p2b_value *matrix_power(p2b_call *c)
{
    p2b_value *a = p2b_self(c), *power = NULL;
    int64_t exponent = p2b_arg_int(c, "n");
    a = exponent < 0 ? ATEN(c, linalg_inv, a, KEY(c, check_errors, true)) : a;
    for (; exponent; exponent /= 2, a = ATEN(c, matmul, a, a))
        if (exponent % 2)
            power = power ? ATEN(c, matmul, power, a) : a;
    return power ? power : p2b_identity_like(c, a);
}

/* Taylor's series, for the matrix halved until it is small. Squaring undoes each halving. */
static p2b_value *matrix_exponential(p2b_call *c)
{
    enum {
        TERMS = 14
    };
    p2b_dtype dtype = p2b_self(c)->dtype;
    if (p2b_is_half(dtype))
        p2b_refuse(c, "PyTorch's own result is meaningless for half floats");
    if (p2b_is_empty(c, p2b_self(c)))
        return p2b_self(c);
    p2b_value *a = p2b_cast(c, p2b_self(c), P2B_DOUBLE);
    p2b_value *identity = p2b_identity_like(c, a), *y = identity;
    p2b_value *size = ATEN(c, linalg_vector_norm, a, 2, LIST(c, -2, -1), true);
    p2b_value *halvings = ATEN(c, maximum, ATEN(c, add, ATEN(c, ceil, ATEN(c, log2, size)), 1), 0);
    a = ATEN(c, div, a, ATEN(c, exp2, halvings));
    for (int term = TERMS; term > 0; term--)
        y = ATEN(c, add, identity, ATEN(c, matmul, a, y), 1.0 / term);
    p2b_loop loop = p2b_open_loop(c, p2b_most_rounds(c, halvings, DBL_MAX_EXP), LIST(c, y));
    y = ATEN(c, where, ATEN(c, lt, loop.round, halvings), ATEN(c, matmul, loop.state[0], loop.state[0]), loop.state[0]);
    return p2b_cast(c, p2b_close_loop(c, &loop, LIST(c, y), NULL)[0], dtype);
}

const p2b_rule p2b_matrix_function_rules[] = {
    {ATEN_inner, inner},
    {ATEN_vdot, vector_dot, P2B_WIDENED},
    {ATEN_linalg_vecdot, vector_dot, P2B_WIDENED},
    {ATEN_cross, cross, P2B_WIDENED},
    {ATEN_linalg_cross, cross, P2B_WIDENED},
    {ATEN_kron, kronecker},
    {ATEN_trace, trace},
    {ATEN_linalg_multi_dot, chain},
    {ATEN_chain_matmul, chain},
    {ATEN_linalg_matrix_power, matrix_power},
    {ATEN_linalg_matrix_exp, matrix_exponential, .limits = "half floats"},
    {0},
};
