/* These draw from PyTorch's distributions, though not its sequence of numbers. */
#include "exporters/builder/rule.h"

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
    p2b_value *mean = p2b_optional(c, "mean"), *deviation = p2b_optional(c, "std");
    p2b_value *x = draw_like_result(c, ONNX_RandomNormalLike, dtype);
    if (deviation)
        p2b_demand(c, ATEN(c, ge, deviation, 0), "the standard deviation is not negative");
    x = deviation ? ATEN(c, mul, x, deviation) : x;
    x = !mean || p2b_is_number(mean, 0) ? x : ATEN(c, add, x, mean);
    return p2b_cast(c, c->node->op->id == ATEN_log_normal ? ATEN(c, exp, x) : x, dtype);
}

static p2b_value *waiting_times(p2b_call *c, p2b_sizes sizes)
{
    return ATEN(c, neg, ATEN(c, log1p, ATEN(c, neg, draw(c, ONNX_RandomUniformLike, sizes, P2B_DOUBLE))));
}

static p2b_value *exponential(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    return p2b_cast(c, ATEN(c, div, waiting_times(c, x->sizes), p2b_arg(c, "lambd")), x->dtype);
}

static p2b_value *geometric(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *failures = ATEN(c, div, waiting_times(c, x->sizes), -log1p(-p2b_arg_real(c, "p")));
    return p2b_cast(c, ATEN(c, add, ATEN(c, floor, failures), 1), x->dtype);
}

static p2b_value *cauchy(p2b_call *c)
{
    p2b_value *angles = ATEN(c, mul, ATEN(c, sub, draw_like_result(c, ONNX_RandomUniformLike, P2B_FLOAT), 0.5), M_PI);
    return p2b_cast(c, ATEN(c, add, p2b_arg(c, "median"), ATEN(c, tan, angles), p2b_arg(c, "sigma")),
                    p2b_result(c)->dtype);
}

static p2b_value *permutation(p2b_call *c)
{
    p2b_ignore(c, "n");
    return p2b_cast(c, ATEN(c, argsort, draw_like_result(c, ONNX_RandomUniformLike, P2B_DOUBLE), true),
                    p2b_result(c)->dtype);
}

/* The classes race, each with a waiting time at the rate of its weight. */
static p2b_value *multinomial(p2b_call *c)
{
    p2b_value *rates = p2b_self(c);
    p2b_sym *count = p2b_arg_size(c, "num_samples");
    p2b_value *is_valid = ATEN(c, all, ATEN(c, logical_and, ATEN(c, ge, rates, 0), ATEN(c, lt, rates, INFINITY)), -1);
    p2b_demand(c, ATEN(c, logical_and, is_valid, ATEN(c, any, rates, -1)),
               "the weights of multinomial are finite, not negative, and not all 0");
    if (!p2b_flag(c, "replacement"))
        return ATEN(c, topk, ATEN(c, div, rates, waiting_times(c, rates->sizes)), count)->items[1];
    p2b_value *times =
        waiting_times(c, p2b_sizes_insert(c->ctx, rates->sizes, p2b_axis(c, -1, p2b_rank(rates)), count));
    return ATEN(c, argmax, ATEN(c, div, ATEN(c, unsqueeze, rates, -2), times), -1);
}

static p2b_value *random_leaky_relu(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    double low = p2b_arg_real(c, "lower"), high = p2b_arg_real(c, "upper");
    if (!p2b_flag(c, "training"))
        return ATEN(c, leaky_relu, x, (low + high) / 2);
    return ATEN(c, where, ATEN(c, le, x, 0), ATEN(c, mul, x, ATEN(c, uniform, x, low, high)), x);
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
    chance = chance ? chance : x;
    p2b_demand(c, ATEN(c, logical_and, ATEN(c, ge, chance, 0), ATEN(c, le, chance, 1)),
               "the chances of bernoulli are between 0 and 1");
    return p2b_cast(c, coin_flips(c, x->sizes, chance), x->dtype);
}

/* Alpha dropout gives a dropped element SELU's lowest value, and then restores the mean and the variance. */
static p2b_value *saturate_dropped(p2b_call *c, p2b_value *x, p2b_value *is_kept, double share)
{
    const double lowest = -1.7580993408473766;
    p2b_value *centred = ATEN(c, sub, ATEN(c, where, is_kept, x, lowest), lowest * share);
    return ATEN(c, div, centred, sqrt((lowest * lowest * share + 1) * (1 - share)));
}

static p2b_value *dropout(p2b_call *c)
{
    p2b_op_id op = c->node->op->id;
    p2b_value *x = p2b_self(c);
    double share = p2b_arg_real(c, "p");
    if (p2b_real_or(c, "train", true) == 0 || share == 0)
        return op == ATEN_native_dropout ? LIST(c, x, ATEN(c, ones_like, x, P2B_BOOL)) : x;
    p2b_sizes sizes = x->sizes;
    if (op == ATEN_feature_dropout || op == ATEN_feature_alpha_dropout)
        sizes = p2b_reduced_sizes(c, sizes, p2b_axis_range(2, sizes.count), true);
    p2b_value *is_kept = coin_flips(c, sizes, P2B_VALUE(c, 1 - share));
    if (share < 1 && (op == ATEN_alpha_dropout || op == ATEN_feature_alpha_dropout))
        return saturate_dropped(c, x, is_kept, share);
    p2b_value *y = ATEN(c, mul, ATEN(c, mul, x, is_kept), share == 1 ? 0 : 1 / (1 - share));
    return op == ATEN_native_dropout ? LIST(c, y, is_kept) : y;
}

static p2b_value *dropout_gradient(p2b_call *c)
{
    return ATEN(c, mul, ATEN(c, mul, p2b_self(c), p2b_arg(c, "mask")), p2b_arg(c, "scale"));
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
    {ATEN_feature_alpha_dropout, dropout},
    {ATEN_normal, normal},
    {ATEN_normal_of_size, normal},
    {ATEN_log_normal, normal},
    {ATEN_exponential, exponential},
    {ATEN_geometric, geometric},
    {ATEN_cauchy, cauchy},
    {ATEN_randperm, permutation},
    {ATEN_multinomial, multinomial},
    {ATEN_rrelu, random_leaky_relu},
    {ATEN_native_dropout_backward, dropout_gradient, P2B_WIDENED},
    {0},
};
