/* torchvision's operators for object detection. */
#include "exporters/builder/rule.h"

/* torchvision compares an overlap in float32 with a threshold in float64. Rounding that down gives the same answers. */
static double overlap_threshold(p2b_call *c)
{
    double threshold = p2b_arg_real(c, "iou_threshold");
    if (!(threshold >= 0))
        p2b_refuse(c, "its threshold is negative");
    float rounded = (float)fmin(threshold, 1);
    return rounded > threshold ? nextafterf(rounded, 0) : rounded;
}

static p2b_value *suppress_overlaps(p2b_call *c)
{
    p2b_value *boxes = p2b_self(c), *scores = p2b_arg(c, "scores");
    if (boxes->dtype == P2B_DOUBLE || scores->dtype == P2B_DOUBLE)
        p2b_refuse(c, "ONNX suppresses boxes only in float32");
    p2b_require(c, p2b_rank(boxes) == 2 && p2b_rank(scores) == 1, "the boxes must be a matrix, with a score each");
    /* ONNX would turn a box with swapped corners around. In torchvision it overlaps nothing, like an empty one. */
    p2b_value *starts = ATEN(c, slice, boxes, 1, 0, 2);
    boxes = ATEN(c, cat, LIST(c, starts, ATEN(c, maximum, ATEN(c, slice, boxes, 1, 2), starts)), 1);
    scores = ATEN(c, where, ATEN(c, isnan, scores), INFINITY, scores);
    p2b_value *kept = ONNX(c, NonMaxSuppression, ATEN(c, unsqueeze, p2b_cast(c, boxes, P2B_FLOAT), 0),
                           ATEN(c, view, p2b_cast(c, scores, P2B_FLOAT), LIST(c, 1, 1, p2b_size(c, scores, 0))),
                           LIST(c, p2b_size(c, scores, 0)), LIST(c, overlap_threshold(c)));
    return ONNX(c, Gather, kept, P2B_VALUE(c, 2), KEY(c, axis, 1)); /* after the batch and the class */
}

static p2b_value *align_regions(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *regions = p2b_arg(c, "rois");
    int64_t samples = p2b_arg_int(c, "sampling_ratio");
    /* The attribute for the scale would round it to float32. */
    p2b_value *boxes = ATEN(c, mul, ATEN(c, slice, regions, 1, 1), p2b_arg(c, "spatial_scale"));
    return ONNX(c, RoiAlign, x, boxes, p2b_cast(c, ATEN(c, select, regions, 1, 0), P2B_INT64),
                KEY(c, coordinate_transformation_mode, p2b_flag(c, "aligned") ? "half_pixel" : "output_half_pixel"),
                KEY(c, output_height, p2b_arg_int(c, "pooled_height")),
                KEY(c, output_width, p2b_arg_int(c, "pooled_width")),
                KEY(c, sampling_ratio, samples > 0 ? samples : 0));
}

/* Where each tap of the kernel samples along the height (0) or the width (1), from -1 to 1 as grid_sampler has it.
 * `offsets` has the axes: images and their groups, the kernel's two, the pair, and the output's two. */
static p2b_value *sampled_positions(p2b_call *c, p2b_value *offsets, int axis)
{
    enum {
        RANK = 5
    };
    p2b_value *taps =
        ATEN(c, mul, p2b_iota(c, p2b_size(c, offsets, 1 + axis)), p2b_arg_size(c, axis ? "dilation_w" : "dilation_h"));
    p2b_value *starts =
        ATEN(c, mul, p2b_iota(c, p2b_size(c, offsets, 4 + axis)), p2b_arg_size(c, axis ? "stride_w" : "stride_h"));
    starts = ATEN(c, sub, starts, p2b_arg_size(c, axis ? "pad_w" : "pad_h"));
    p2b_value *regular = ATEN(c, add, p2b_along(c, taps, 1 + axis, RANK), p2b_along(c, starts, 3 + axis, RANK));
    p2b_value *centres = ATEN(c, add, ATEN(c, add, ATEN(c, select, offsets, 3, axis), regular), 0.5);
    return ATEN(c, sub, ATEN(c, div, ATEN(c, mul, centres, 2), p2b_size(c, p2b_self(c), 2 + axis)), 1);
}

/* Samples the input for each tap, and then mixes the samples as channels. */
static p2b_value *deformable_convolution(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *weight = p2b_arg(c, "weight"), *offsets = p2b_arg(c, "offset");
    p2b_sym *groups = p2b_arg_size(c, "offset_groups"), *images = p2b_sym_mul(p2b_size(c, x, 0), groups);
    p2b_sym *taps = p2b_sym_mul(p2b_size(c, weight, 2), p2b_size(c, weight, 3)), *channels = p2b_size(c, x, 1);
    p2b_sym *height = p2b_size(c, offsets, 2), *width = p2b_size(c, offsets, 3), *area = p2b_sym_mul(height, width);
    offsets = ATEN(c, view, offsets, LIST(c, images, p2b_size(c, weight, 2), p2b_size(c, weight, 3), 2, height, width));
    p2b_value *grid = ATEN(c, stack, LIST(c, sampled_positions(c, offsets, 1), sampled_positions(c, offsets, 0)), -1);
    p2b_value *grouped =
        ATEN(c, view, x, LIST(c, images, p2b_sym_floordiv(channels, groups), p2b_size(c, x, 2), p2b_size(c, x, 3)));
    p2b_value *samples =
        ATEN(c, grid_sampler, grouped, ATEN(c, view, grid, LIST(c, images, taps, area, 2)), 0, 0, false);
    samples = p2b_shaped(samples, p2b_sizes_with(c->ctx, p2b_sizes_with(c->ctx, grouped->sizes, 2, taps), 3, area));
    p2b_value *mask = p2b_arg(c, "mask");
    if (p2b_flag(c, "use_mask"))
        samples = ATEN(c, mul, samples, ATEN(c, view, mask, LIST(c, images, 1, taps, area)));
    samples = ATEN(c, view, samples, LIST(c, p2b_size(c, x, 0), p2b_sym_mul(channels, taps), height, width));
    weight = ATEN(c, view, weight, LIST(c, p2b_size(c, weight, 0), -1, 1, 1));
    return ATEN(c, convolution, samples, weight, p2b_arg(c, "bias"), 1, 0, 1, false, 0, p2b_arg_size(c, "groups"));
}

const p2b_rule p2b_detection_rules[] = {
    {ATEN_nms, suppress_overlaps, .limits = "float64, negative thresholds"},
    {ATEN_roi_align, align_regions, P2B_WIDENED},
    {ATEN_deform_conv2d, deformable_convolution, P2B_WIDENED},
    {0},
};
