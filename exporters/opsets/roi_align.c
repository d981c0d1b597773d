/* RoiAlign as a mean of gathered pixels. Opsets before 16 do not shift boxes by half a pixel, and ONNX Runtime has no
 * kernel from 22 on. */
#include "exporters/opsets/opsets.h"

/* The two pixels around each sample along one axis. All have the axes: box, bin, sample. */
typedef struct {
    p2b_value *positions[2], *weights[2], *counts;
} neighbours;

/* Boxes differ in how many samples a bin has, so all get the largest number, and the spare ones do not count. */
static p2b_sym *most_samples(const p2b_call *c, p2b_value *samples)
{
    p2b_value *all = ATEN(c, cat, LIST(c, p2b_flatten(c, samples), ATEN(c, ones, LIST(c, 1), samples->dtype)));
    return p2b_size_from(c, p2b_cast(c, ATEN(c, amax, all), P2B_INT64));
}

/* `axis` is 0 for the width and 1 for the height, as in a box. */
static neighbours neighbours_along(const p2b_call *c, int axis)
{
    p2b_value *boxes = ATEN(c, unsqueeze, ATEN(c, unsqueeze, c->node->arguments[1], 1), 1);
    p2b_sym *size = p2b_size(c, c->node->arguments[0], -1 - axis), *last = p2b_sym_plus(size, -1);
    int64_t bins = p2b_integer_attribute(c->node, axis ? "output_height" : "output_width", 1);
    int64_t given = p2b_integer_attribute(c->node, "sampling_ratio", 0);
    bool is_shifted = !p2b_says(c, "coordinate_transformation_mode", "output_half_pixel");
    boxes = is_shifted ? ATEN(c, sub, boxes, 0.5) : boxes;
    p2b_value *start = ATEN(c, select, boxes, -1, axis),
              *length = ATEN(c, sub, ATEN(c, select, boxes, -1, axis + 2), start);
    p2b_value *step = ATEN(c, div, is_shifted ? length : ATEN(c, maximum, length, 1), bins);
    p2b_value *samples = given ? p2b_cast(c, P2B_VALUE(c, given), boxes->dtype) : ATEN(c, ceil, step);
    p2b_value *sample =
        p2b_cast(c, p2b_iota(c, given ? p2b_int(c->ctx, given) : most_samples(c, samples)), boxes->dtype);
    p2b_value *bin = ATEN(c, unsqueeze, p2b_cast(c, p2b_iota(c, p2b_int(c->ctx, bins)), boxes->dtype), 1);
    p2b_value *divisor = ATEN(c, maximum, samples, 1);
    p2b_value *position = ATEN(c, add, ATEN(c, add, start, ATEN(c, mul, bin, step)),
                               ATEN(c, div, ATEN(c, mul, ATEN(c, add, sample, 0.5), step), divisor));
    p2b_value *is_inside = ATEN(c, logical_and, ATEN(c, ge, position, -1), ATEN(c, le, position, size));
    position = ATEN(c, clamp, ATEN(c, where, is_inside, position, 0), 0, last);
    p2b_value *below = p2b_cast(c, position, P2B_INT64), *fraction = ATEN(c, sub, position, below);
    return (neighbours){{below, ATEN(c, minimum, ATEN(c, add, below, 1), last)},
                        {ATEN(c, div, ATEN(c, sub, 1, fraction), divisor), ATEN(c, div, fraction, divisor)},
                        ATEN(c, logical_and, is_inside, ATEN(c, lt, sample, samples))};
}

/* Gives the axes: box, row and its sample, column and its sample. */
static p2b_value *crossed(const p2b_call *c, p2b_op_id op, p2b_value *of_rows, p2b_value *of_columns)
{
    return p2b_build(c, op,
                     P2B_VALUES(c, ATEN(c, unsqueeze, ATEN(c, unsqueeze, of_rows, -1), -1),
                                ATEN(c, unsqueeze, ATEN(c, unsqueeze, of_columns, 1), 1)));
}

p2b_value *p2b_align_regions(p2b_call *c)
{
    const p2b_node *node = c->node;
    int opset = p2b_target_opset(c);
    bool can_say = opset >= 16 || p2b_says(c, "coordinate_transformation_mode", "output_half_pixel");
    if ((can_say && p2b_onnx_schema_at(node->op, opset)->has_kernel) || p2b_attribute(node, "mode") ||
        p2b_attribute(node, "spatial_scale"))
        return NULL;
    p2b_value *x = node->arguments[0], *sum = NULL;
    p2b_sym *height = p2b_size(c, x, 2), *width = p2b_size(c, x, 3);
    p2b_sym *count = p2b_sym_mul(p2b_size(c, x, 0), p2b_sym_mul(height, width));
    p2b_value *pixels = ATEN(c, view, p2b_move_axis(c, x, 1, -1), LIST(c, count, p2b_size(c, x, 1)));
    p2b_value *first_rows = p2b_along(c, ATEN(c, mul, node->arguments[2], height), 0, 3);
    neighbours columns = neighbours_along(c, 0), rows = neighbours_along(c, 1);
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++) {
            p2b_value *starts = ATEN(c, mul, ATEN(c, add, first_rows, rows.positions[i]), width);
            p2b_value *taken = p2b_take_along(c, pixels, 0, crossed(c, ATEN_add, starts, columns.positions[j]));
            p2b_value *weights = crossed(c, ATEN_mul, rows.weights[i], columns.weights[j]);
            p2b_value *term = ATEN(c, mul, taken, ATEN(c, unsqueeze, weights, -1));
            sum = sum ? ATEN(c, add, sum, term) : term;
        }
    sum = ATEN(c, where, ATEN(c, unsqueeze, crossed(c, ATEN_logical_and, rows.counts, columns.counts), -1), sum, 0);
    return p2b_move_axis(c, ATEN(c, sum, sum, LIST(c, 2, 4)), -1, 1);
}
