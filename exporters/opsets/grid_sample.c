/* GridSample as a weighted sum of gathered pixels. Opsets before 16 lack it, and ONNX Runtime has no float64 kernel. */
#include "exporters/opsets/opsets.h"

enum {
    MOST_TAPS = 4
};

static const double CUBIC_SLOPE = -0.75;

/* The pixels along one axis that each point draws on. */
typedef struct {
    int count;
    p2b_value *positions[MOST_TAPS], *weights[MOST_TAPS];
    p2b_value *is_inside[MOST_TAPS]; /* NULL unless the padding is zeros */
} taps;

static p2b_value *reflected(const p2b_call *c, p2b_value *position, p2b_sym *size, bool aligns_corners)
{
    p2b_sym *span = aligns_corners ? p2b_sym_max(p2b_sym_plus(size, -1), p2b_int(c->ctx, 1)) : size;
    double edge = aligns_corners ? 0 : -0.5;
    p2b_value *phase = ATEN(c, fmod, ATEN(c, abs, ATEN(c, sub, position, edge)), p2b_sym_times(span, 2));
    return ATEN(c, add, ATEN(c, minimum, phase, ATEN(c, sub, p2b_sym_times(span, 2), phase)), edge);
}

static p2b_value *padded(const p2b_call *c, p2b_value *position, p2b_sym *size)
{
    if (p2b_says(c, "padding_mode", "reflection"))
        position = reflected(c, position, size, p2b_integer_attribute(c->node, "align_corners", 0));
    return ATEN(c, clamp, position, 0, p2b_sym_plus(size, -1));
}

static taps taps_along(const p2b_call *c, p2b_value *coordinate, p2b_sym *size)
{
    bool is_cubic = p2b_says(c, "mode", "bicubic"), is_nearest = p2b_says(c, "mode", "nearest");
    bool pads_zeros = !p2b_attribute(c->node, "padding_mode") || p2b_says(c, "padding_mode", "zeros");
    bool aligns_corners = p2b_integer_attribute(c->node, "align_corners", 0);
    p2b_value *position = ATEN(c, mul, ATEN(c, add, coordinate, 1),
                               p2b_sym_divide(p2b_sym_plus(size, -aligns_corners), p2b_int(c->ctx, 2)));
    position = aligns_corners ? position : ATEN(c, sub, position, 0.5);
    /* The cubic mode pads each tap, and the others the point. */
    position = is_cubic || pads_zeros ? position : padded(c, position, size);
    p2b_value *base = is_nearest ? ONNX(c, Round, position) : ATEN(c, floor, position);
    taps t = {is_nearest ? 1 : is_cubic ? 4 : 2};
    for (int i = 0; i < t.count; i++) {
        p2b_value *tap = ATEN(c, add, base, i - is_cubic), *distance = ATEN(c, abs, ATEN(c, sub, position, tap));
        p2b_value *inside = padded(c, tap, size);
        t.weights[i] = is_nearest ? P2B_VALUE(c, 1)
                       : is_cubic ? p2b_cubic_weight(c, distance, CUBIC_SLOPE, i == 0 || i == 3)
                                  : ATEN(c, sub, 1, distance);
        t.is_inside[i] = pads_zeros ? ATEN(c, eq, inside, tap) : NULL;
        t.positions[i] = p2b_cast(c, ATEN(c, where, ATEN(c, isnan, inside), 0, inside), P2B_INT64);
    }
    return t;
}

p2b_value *p2b_sample_grid(p2b_call *c)
{
    const p2b_node *node = c->node;
    p2b_value *x = node->arguments[0], *grid = node->arguments[1], *sum = NULL;
    if (p2b_rank(x) != 4 || p2b_rank(grid) != 4)
        return NULL;
    p2b_dtype dtype = p2b_is_half(x->dtype) ? P2B_FLOAT : x->dtype;
    p2b_sym *batch = x->sizes.at[0], *channels = x->sizes.at[1], *height = x->sizes.at[2], *width = x->sizes.at[3];
    p2b_sym *count = p2b_sym_mul(grid->sizes.at[1], grid->sizes.at[2]);
    p2b_value *pixels = ATEN(c, view, p2b_cast(c, x, dtype), LIST(c, batch, channels, p2b_sym_mul(height, width)));
    p2b_value *points = ATEN(c, view, p2b_cast(c, grid, dtype), LIST(c, batch, 1, count, 2));
    taps columns = taps_along(c, ATEN(c, select, points, -1, 0), width);
    taps rows = taps_along(c, ATEN(c, select, points, -1, 1), height);
    for (int i = 0; i < rows.count; i++)
        for (int j = 0; j < columns.count; j++) {
            p2b_value *index = ATEN(c, add, ATEN(c, mul, rows.positions[i], width), columns.positions[j]);
            p2b_value *term = ATEN(c, gather, pixels, 2, ATEN(c, expand, index, LIST(c, batch, channels, count)));
            if (rows.is_inside[i])
                term = ATEN(c, where, ATEN(c, logical_and, rows.is_inside[i], columns.is_inside[j]), term, 0);
            term = rows.count > 1 ? ATEN(c, mul, term, ATEN(c, mul, rows.weights[i], columns.weights[j])) : term;
            sum = sum ? ATEN(c, add, sum, term) : term;
        }
    return p2b_cast(c, ATEN(c, view, sum, LIST(c, batch, channels, grid->sizes.at[1], grid->sizes.at[2])), x->dtype);
}
