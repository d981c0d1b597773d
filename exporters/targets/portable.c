/* Forms that every file gets, since they cost ONNX Runtime nothing. Import drops each, or export finds it done. */
#include "exporters/targets/targets.h"

static p2b_value *hide_range(p2b_call *c)
{
    bool is_counting = p2b_is_number(c->node->arguments[0], 0) && p2b_is_number(c->node->arguments[2], 1);
    return is_counting ? ONNX(c, Abs, p2b_own_results(c)) : NULL;
}

static p2b_value *count_by_choosing(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0], *truth = p2b_operand_of(x, ONNX_Cast, 0);
    truth = truth && truth->dtype == P2B_INT32 ? p2b_operand_of(truth, ONNX_Cast, 0) : truth;
    if (x->dtype == P2B_INT64 && truth && truth->dtype == P2B_BOOL)
        c->node->arguments[0] = ATEN(c, where, truth, 1, 0);
    return NULL;
}

static p2b_value *reshape_before_norm(p2b_call *c)
{
    p2b_value *x = c->node->arguments[0];
    if (p2b_rank(x) == 3 && p2b_operand_of(x, ONNX_Conv, 0))
        c->node->arguments[0] = p2b_shaped(ONNX(c, Reshape, x, p2b_repeated(c, 3, 0)), x->sizes);
    return NULL;
}

static p2b_value *resize_by_scales(p2b_call *c)
{
    p2b_node *node = c->node;
    p2b_sizes from = node->arguments[0]->sizes, to = node->result->sizes, scales = p2b_sizes_new(c->ctx, from.count);
    p2b_require(c, to.count == from.count, "its result has another rank than its input");
    for (int axis = 0; axis < from.count; axis++) {
        double scale = from.at[axis] == to.at[axis] ? 1 : NAN;
        if (isnan(scale) && p2b_is_static(from.at[axis]) && p2b_is_static(to.at[axis]))
            scale = to.at[axis]->number.real / from.at[axis]->number.real;
        if (!p2b_input(node, 3) || scale != (float)scale)
            return NULL;
        scales.at[axis] = p2b_real(c->ctx, scale);
    }
    p2b_values settings = {node->arguments + 4, node->argument_count - 4};
    p2b_values all = p2b_values_join(c, (p2b_values){P2B_VALUES(c, node->arguments[0], NULL, scales)}, settings);
    return p2b_emit(c, ONNX_Resize, all.at, all.count, NULL);
}

static p2b_value *drop_idle_settings(p2b_call *c)
{
    static const char *const NAMES[] = {"pads", "dilations", "strides"};
    for (size_t i = 0; i < P2B_COUNT(NAMES); i++) {
        p2b_value *list = p2b_attribute(c->node, NAMES[i]);
        bool is_idle = true;
        P2B_EACH (p2b_value *, number, p2b_items(&list))
            is_idle &= p2b_is(number->scalar, i > 0);
        if (is_idle && p2b_rank(c->node->result) > 4)
            p2b_set_attribute(c->ctx, c->node, NAMES[i], NULL);
    }
    return NULL;
}

/* The reasons are of OpenCV 5.1 and tract 0.23. */
const p2b_rewrite p2b_portable_forms[] = {
    /* tract reasons about the elements of a Range, and then gives a mask that is made of it the wrong shape. */
    {hide_range, {ONNX_Range}},
    /* It takes what is cast to int64 for a size, and cannot sum those. */
    {count_by_choosing, {ONNX_CumSum}},
    /* It cannot resize to sizes of which one is dynamic. Only exact scales say the same. */
    {resize_by_scales, {ONNX_Resize}},
    /* OpenCV leaves the result of a 1-D Conv in a layout that its norm rejects. */
    {reshape_before_norm, {ONNX_InstanceNormalization}},
    /* It computes a 3-D Conv of one point wrongly if the defaults are spelled out. */
    {drop_idle_settings, {ONNX_Conv}},
    {0},
};
