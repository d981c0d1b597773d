/* The window functions of signal processing. */
#include "exporters/rules/special/series.h"

/* Where each element lies in its window, from 0 to 1. */
static p2b_value *window_phases(p2b_call *c)
{
    p2b_sym *length = p2b_arg_size(c, "window_length");
    p2b_sym *period = p2b_real_or(c, "periodic", true) != 0 ? length : p2b_sym_plus(length, -1);
    return ATEN(c, div, p2b_cast(c, p2b_iota(c, length), p2b_widest_real(c)), p2b_sym_max(period, p2b_int(c->ctx, 1)));
}

static p2b_value *finish_window(p2b_call *c, p2b_value *window)
{
    p2b_sym *is_single = p2b_sym_equal(p2b_arg_size(c, "window_length"), p2b_int(c->ctx, 1));
    return p2b_cast(c, ATEN(c, where, is_single, 1, window), p2b_wanted_dtype(c));
}

static p2b_value *harmonic(p2b_call *c, int number)
{
    return p2b_cosine(c, ATEN(c, mul, window_phases(c), 2 * M_PI * number));
}

static p2b_value *cosine_window(p2b_call *c)
{
    bool is_hann = c->node->op->id == ATEN_hann_window;
    return finish_window(c, ATEN(c, sub, p2b_real_or(c, "alpha", is_hann ? 0.5 : 0.54), harmonic(c, 1),
                                 p2b_real_or(c, "beta", is_hann ? 0.5 : 0.46)));
}

static p2b_value *blackman_window(p2b_call *c)
{
    return finish_window(c, ATEN(c, add, ATEN(c, sub, 0.42, harmonic(c, 1), 0.5), harmonic(c, 2), 0.08));
}

static p2b_value *bartlett_window(p2b_call *c)
{
    return finish_window(c, ATEN(c, sub, 1, ATEN(c, abs, ATEN(c, sub, 1, window_phases(c), 2))));
}

static p2b_value *kaiser_window(p2b_call *c)
{
    p2b_value *beta = p2b_cast(c, P2B_VALUE(c, p2b_real_or(c, "beta", 12)), P2B_DOUBLE);
    p2b_value *height = ATEN(c, sqrt, ATEN(c, sub, 1, ATEN(c, square, ATEN(c, sub, 1, window_phases(c), 2))));
    return finish_window(c, ATEN(c, div, ATEN(c, i0, ATEN(c, mul, height, beta)), ATEN(c, i0, beta)));
}

const p2b_rule p2b_window_function_rules[] = {
    {ATEN_hann_window, cosine_window},       {ATEN_hamming_window, cosine_window},
    {ATEN_blackman_window, blackman_window}, {ATEN_bartlett_window, bartlett_window},
    {ATEN_kaiser_window, kaiser_window},     {0},
};
