/* These draw from PyTorch's distributions, though not its sequence of numbers. */
#include "exporters/rule.h"

static p2b_value *draw(p2b_call *c, p2b_op_id op, p2b_sizes sizes, p2b_dtype dtype)
{
    p2b_value *model = ATEN(c, zeros, sizes, P2B_FLOAT);
    return p2b_shaped(
        p2b_emit(c, op, P2B_VALUES(c, model, KEY(c, dtype, dtype == P2B_DOUBLE ? dtype : P2B_FLOAT)), NULL), sizes);
}

static p2b_value *draw_like_result(p2b_call *c, p2b_op_id op, p2b_dtype dtype)
{
    p2b_ignore(c, "self size dtype");
    return draw(c, op, p2b_result(c)->sizes, dtype);
}

static p2b_value *uniform(p2b_call *c)
{
    p2b_dtype dtype = p2b_result(c)->dtype;
    double low = p2b_real_or(c, "from", 0), high = p2b_real_or(c, "to", 1);
    p2b_value *x = draw_like_result(c, ONNX_RandomUniformLike, dtype);
    if (x->dtype != dtype) /* rounding to fewer digits must not reach 1 */
        x = ATEN(c, minimum, x, 1 - p2b_dtypes[dtype].epsilon / 2);
    x = ATEN(c, mul, x, high - low);
    return p2b_cast(c, low == 0 ? x : ATEN(c, add, x, low), dtype);
}

static p2b_value *normal(p2b_call *c)
{
    p2b_dtype dtype = p2b_result(c)->dtype;
    double mean = p2b_real_or(c, "mean", 0);
    p2b_value *x = ATEN(c, mul, draw_like_result(c, ONNX_RandomNormalLike, dtype), p2b_real_or(c, "std", 1));
    return p2b_cast(c, mean == 0 ? x : ATEN(c, add, x, mean), dtype);
}

static p2b_value *integers(p2b_call *c)
{
    p2b_sym *low = p2b_any(c, "low") ? p2b_arg_size(c, "low") : p2b_int(c->ctx, 0);
    p2b_value *x = ATEN(c, mul, draw_like_result(c, ONNX_RandomUniformLike, P2B_DOUBLE),
                        p2b_sym_sub(p2b_arg_size(c, "high"), low));
    return p2b_cast(c, ATEN(c, add, p2b_cast(c, x, P2B_INT64), low), p2b_result(c)->dtype);
}

static p2b_value *coin_flips(p2b_call *c, p2b_sizes sizes, p2b_value *chance)
{
    return ATEN(c, lt, draw(c, ONNX_RandomUniformLike, sizes, P2B_FLOAT), chance);
}

static p2b_value *bernoulli(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *chance = p2b_optional(c, "p");
    if (!chance && p2b_has_parameter(c, "p")) /* the default of bernoulli_ */
        chance = P2B_VALUE(c, 0.5);
    return p2b_cast(c, coin_flips(c, x->sizes, chance ? chance : x), x->dtype);
}

static p2b_value *dropout(p2b_call *c)
{
    p2b_op_id op = c->node->op->id;
    p2b_value *x = p2b_self(c);
    double share = p2b_arg_real(c, "p");
    if (p2b_real_or(c, "train", true) == 0 || share == 0)
        return op == ATEN_native_dropout ? LIST(c, x, ATEN(c, ones_like, x, P2B_BOOL)) : x;
    if (op == ATEN_alpha_dropout)
        p2b_refuse(c, "alpha dropout is not supported in training: call eval() before exporting");
    p2b_sizes sizes = x->sizes;
    if (op == ATEN_feature_dropout)
        sizes = p2b_reduced_sizes(c, sizes, p2b_axis_range(2, sizes.count), true);
    p2b_value *is_kept = coin_flips(c, sizes, P2B_VALUE(c, 1 - share));
    p2b_value *y = ATEN(c, mul, ATEN(c, mul, x, is_kept), share == 1 ? 0 : 1 / (1 - share));
    return op == ATEN_native_dropout ? LIST(c, y, is_kept) : y;
}

const p2b_rule p2b_random_rules[] = {
    {ATEN_rand, uniform},
    {ATEN_rand_like, uniform},
    {ATEN_uniform, uniform},
    {ATEN_randn, normal},
    {ATEN_randn_like, normal},
    {ATEN_normal_functional, normal},
    {ATEN_randint, integers},
    {ATEN_randint_like, integers},
    {ATEN_bernoulli, bernoulli},
    {ATEN_bernoulli_p, bernoulli},
    {ATEN_dropout, dropout},
    {ATEN_native_dropout, dropout},
    {ATEN_feature_dropout, dropout},
    {ATEN_alpha_dropout, dropout},
    {0},
};
