/* What quantisation-aware training leaves. Bytes become the pairs of nodes that runtimes fuse with their layers. */
#include "bridge/weights/stream.h"
#include "exporters/builder/exporter.h"

/* With an `axis`, `scale` and `zero` are vectors along it. */
static p2b_value *rounded(p2b_call *c, p2b_value *scale, p2b_value *zero, p2b_value *axis)
{
    p2b_value *x = p2b_self(c);
    int64_t low = p2b_arg_int(c, "quant_min"), high = p2b_arg_int(c, "quant_max");
    p2b_dtype codes = low < 0 ? P2B_INT8 : P2B_UINT8;
    if (p2b_is_real(zero->dtype))
        p2b_refuse(c, "its zero points are reals");
    if (low < p2b_lowest_integer(codes) || high > p2b_highest_integer(codes))
        codes = P2B_INT64;
    p2b_value *stored = p2b_typed(c->ctx, codes, x->sizes), *y = p2b_typed(c->ctx, P2B_FLOAT, x->sizes);
    stored = axis ? ATEN_TYPED(c, stored, quantize_per_channel, x, scale, zero, axis, low, high, codes)
                  : ATEN_TYPED(c, stored, quantize_per_tensor, x, scale, zero, low, high, codes);
    y = axis ? ATEN_TYPED(c, y, dequantize_per_channel, stored, scale, zero, axis, low, high, codes)
             : ATEN_TYPED(c, y, dequantize_per_tensor, stored, scale, zero, low, high, codes);
    return p2b_cast(c, y, x->dtype);
}

static p2b_value *fake_quantize(p2b_call *c)
{
    p2b_value *zero = p2b_arg(c, "zero_point");
    if (p2b_has_parameter(c, "grad_factor")) /* it learns the zero point as a real */
        zero = p2b_cast(c, ATEN(c, clamp, ATEN(c, round, zero), p2b_arg(c, "quant_min"), p2b_arg(c, "quant_max")),
                        P2B_INT64);
    p2b_ignore(c, "grad_factor");
    return rounded(c, p2b_arg(c, "scale"), zero, p2b_any(c, "axis"));
}

/* A switch is a buffer. The graph is made for how it stands, and checks that it still does. */
static bool is_switched_on(p2b_call *c, const char *name)
{
    p2b_value *x = p2b_arg(c, name);
    if (x->kind != P2B_TENSOR || !x->tensor || x->tensor->count != 1 || !p2b_has_elements(x->dtype))
        p2b_refuse(c, "its switch `%s` is no buffer", name);
    bool is_on = p2b_load(x->dtype, p2b_tensor_gather(c->ctx, p2b_streamer_of(c), x->tensor), 0).integer;
    p2b_demand(c, is_on ? ATEN(c, ne, x, 0) : ATEN(c, eq, x, 0),
               "the switches of the observers are as they were at export");
    return is_on;
}

/* The kernel derives the scale and the zero point anew from the range that was observed. */
static p2b_value *observed(p2b_call *c)
{
    const double least_scale = 6.1e-5F, fallback_scale = 0.1;
    if (is_switched_on(c, "observer_on"))
        p2b_refuse(c, "its observer is still on; apply torch.ao.quantization.disable_observer before the export");
    p2b_ignore(c, "scale zero_point averaging_const ch_axis per_row_fake_quant symmetric_quant running_min running_max "
                  "quant_min quant_max");
    if (!is_switched_on(c, "fake_quant_on"))
        return p2b_self(c);
    double first = p2b_arg_real(c, "quant_min"), last = p2b_arg_real(c, "quant_max"), half = floor((last - first) / 2);
    p2b_value *low = ATEN(c, clamp_max, p2b_arg(c, "running_min"), 0),
              *high = ATEN(c, clamp_min, p2b_arg(c, "running_max"), 0);
    p2b_value *is_centred = NULL;
    if (p2b_flag(c, "symmetric_quant")) {
        is_centred = ATEN(c, logical_and, ATEN(c, lt, low, 0), ATEN(c, gt, high, 0));
        p2b_value *step = ATEN(c, maximum, ATEN(c, div, low, -half - 1), ATEN(c, div, high, half));
        low = ATEN(c, where, is_centred, ATEN(c, mul, step, -half - 1), low);
        high = ATEN(c, where, is_centred, ATEN(c, mul, step, half), high);
    }
    p2b_dtype wide = p2b_widest_real(c);
    p2b_value *range = ATEN(c, sub, p2b_cast(c, high, wide), p2b_cast(c, low, wide));
    p2b_value *scale = ATEN(c, where, ATEN(c, eq, range, 0), fallback_scale,
                            p2b_cast(c, ATEN(c, div, range, last - first), P2B_FLOAT));
    p2b_value *zero = ATEN(c, add, ATEN(c, div, ATEN(c, neg, p2b_cast(c, low, wide)), p2b_cast(c, scale, wide)), first);
    zero = is_centred ? ATEN(c, where, is_centred, (first + last) / 2, zero) : zero;
    return rounded(c, ATEN(c, clamp_min, scale, least_scale),
                   p2b_cast(c, ATEN(c, clamp, ATEN(c, round, zero), first, last), P2B_INT64),
                   p2b_flag(c, "per_row_fake_quant") ? p2b_arg(c, "ch_axis") : NULL);
}

const p2b_rule p2b_fake_quantization_rules[] = {
    {ATEN_fake_quantize_per_tensor, fake_quantize},
    {ATEN_fake_quantize_per_channel, fake_quantize, .limits = "zero points that are reals"},
    {ATEN_learnable_fake_quantize_per_tensor, fake_quantize},
    {ATEN_learnable_fake_quantize_per_channel, fake_quantize},
    {ATEN_observed_fake_quantize, observed, .limits = "an observer that is on"},
    {0},
};
