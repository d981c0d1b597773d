/* The changes of an operator's spelling from one opset to the next. One that only adds an input, an attribute or a
 * dtype needs no row: the schemas tell. tests/export/test_opsets.py finds any other that is missing here. */
#include "exporters/opsets/opsets.h"

/* Returns why the node cannot be rewritten, or NULL. */
typedef const char *rewrite(const p2b_call *c);

/* Makes `last` input `index`, and drops those after it. */
static void end_inputs(const p2b_call *c, size_t index, p2b_value *last)
{
    p2b_node *node = c->node;
    p2b_values arguments = {0};
    for (size_t i = 0; i <= index; i++)
        P2B_PUSH(c->ctx, arguments, i < index ? p2b_input(c->node, i) : last);
    while (arguments.count && !arguments.at[arguments.count - 1])
        arguments.count--;
    for (size_t i = p2b_input_count(node); i < node->argument_count; i++)
        P2B_PUSH(c->ctx, arguments, node->arguments[i]);
    node->arguments = arguments.at;
    node->argument_count = arguments.count;
}

bool p2b_says(const p2b_call *c, const char *name, const char *words)
{
    const p2b_value *value = p2b_attribute(c->node, name);
    return p2b_is_kind(value, P2B_TEXT) && p2b_has_word(words, value->text);
}

static const char *attribute_to_input(const p2b_call *c, const char *name, size_t index, p2b_value *fallback)
{
    p2b_value *value = p2b_attribute(c->node, name);
    value = value ? value : fallback;
    p2b_values numbers = p2b_items(&value);
    p2b_tensor *tensor =
        p2b_tensor_new(c->ctx, P2B_INT64, p2b_is_kind(value, P2B_LIST), &(int64_t){(int64_t)numbers.count});
    P2B_EACH (p2b_value *, number, numbers) {
        if (number->kind != P2B_SCALAR)
            return p2b_format(c->ctx, "needs integers for `%s`", name);
        p2b_store(P2B_INT64, tensor->elements, (int64_t)number_index, number->scalar->number);
    }
    p2b_set_attribute(c->ctx, c->node, name, NULL);
    end_inputs(c, index, numbers.count ? p2b_constant(c->ctx, tensor) : NULL);
    return NULL;
}

static const char *input_to_attribute(const p2b_call *c, size_t index, const char *name, bool is_list)
{
    const p2b_value *input = p2b_input(c->node, index);
    const p2b_tensor *tensor = input ? input->tensor : NULL;
    if (input && !(tensor && tensor->elements && tensor->dtype == P2B_INT64 && tensor->count <= P2B_MAX_RANK))
        return p2b_format(c->ctx, "takes only constant `%s`", name);
    end_inputs(c, index, NULL);
    if (tensor && tensor->count) {
        p2b_value *list = P2B_VALUE(c, p2b_sizes_of(c->ctx, (int)tensor->count, tensor->elements));
        p2b_set_attribute(c->ctx, c->node, name, is_list ? list : list->items[0]);
    }
    return NULL;
}

static const char *axes_to_input(const p2b_call *c)
{
    return attribute_to_input(c, "axes", 1, NULL);
}

static const char *axes_to_attribute(const p2b_call *c)
{
    const char *obstacle = input_to_attribute(c, 1, "axes", true);
    if (p2b_attribute(c->node, "axes"))
        p2b_set_attribute(c->ctx, c->node, "noop_with_empty_axes", NULL);
    return obstacle;
}

static const char *count_pieces(const p2b_call *c)
{
    if (!p2b_input(c->node, 1))
        p2b_set_attribute(c->ctx, c->node, "num_outputs", P2B_VALUE(c, (int64_t)p2b_items(&c->node->result).count));
    return NULL;
}

static const char *transformed_axis_to_input(const p2b_call *c)
{
    return attribute_to_input(c, "axis", 2, P2B_VALUE(c, 1));
}

static const char *transformed_axis_to_attribute(const p2b_call *c)
{
    p2b_set_attribute(c->ctx, c->node, "axis", P2B_VALUE(c, -2));
    return input_to_attribute(c, 2, "axis", false);
}

static const char *name_modes_for_any_rank(const p2b_call *c)
{
    if (p2b_says(c, "mode", "bilinear bicubic"))
        p2b_set_attribute(c->ctx, c->node, "mode", P2B_VALUE(c, p2b_says(c, "mode", "bicubic") ? "cubic" : "linear"));
    return NULL;
}

static const char *name_modes_for_images(const p2b_call *c)
{
    if (p2b_says(c, "mode", "linear cubic"))
        p2b_set_attribute(c->ctx, c->node, "mode", P2B_VALUE(c, p2b_says(c, "mode", "cubic") ? "bicubic" : "bilinear"));
    return p2b_rank(p2b_input(c->node, 0)) == 4 || p2b_rank(p2b_input(c->node, 1)) == 4 ? NULL : "takes only images";
}

static const char *keep_boxes_unshifted(const p2b_call *c)
{
    p2b_set_attribute(c->ctx, c->node, "coordinate_transformation_mode", P2B_VALUE(c, "output_half_pixel"));
    return NULL;
}

static const char *expect_unshifted_boxes(const p2b_call *c)
{
    bool is_unshifted = p2b_says(c, "coordinate_transformation_mode", "output_half_pixel");
    p2b_set_attribute(c->ctx, c->node, "coordinate_transformation_mode", NULL);
    return is_unshifted ? NULL : "does not shift its boxes by half a pixel";
}

static const char *expect_inference(const p2b_call *c)
{
    return p2b_items(&c->node->result).count == 1 ? NULL : "gives other statistics in training";
}

static const char *expect_no_wrapping(const p2b_call *c)
{
    return p2b_says(c, "mode", "wrap") ? "does not wrap" : NULL;
}

static const char *expect_no_symmetry(const p2b_call *c)
{
    return p2b_says(c, "coordinate_transformation_mode", "half_pixel_symmetric") ? "has no symmetric mode" : NULL;
}

static const char *expect_no_extreme(const p2b_call *c)
{
    return p2b_says(c, "reduction", "max min") ? "does not reduce to an extreme" : NULL;
}

static const char *cast_to_known_dtype(const p2b_call *c)
{
    p2b_dtype dtype = p2b_input(c->node, 1)->dtype;
    if (dtype) {
        c->node->op = &p2b_ops[ONNX_Cast];
        end_inputs(c, 1, NULL);
        p2b_set_attribute(c->ctx, c->node, "to", P2B_VALUE(c, dtype));
    }
    return NULL;
}

static const struct {
    int opset; /* the first with the new spelling */
    const char *operators;
    rewrite *up, *down;
} CHANGES[] = {
    {14, "BatchNormalization", expect_inference, expect_inference},
    {15, "CastLike", NULL, cast_to_known_dtype},
    {16, "RoiAlign", keep_boxes_unshifted, expect_unshifted_boxes},
    {18, "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare", axes_to_input, axes_to_attribute},
    {18, "ReduceMax ReduceMean ReduceMin ReduceProd", axes_to_input, axes_to_attribute},
    {18, "ScatterElements ScatterND", NULL, expect_no_extreme},
    {18, "Split", count_pieces},
    {19, "Pad", NULL, expect_no_wrapping},
    {19, "Resize", NULL, expect_no_symmetry},
    {20, "DFT", transformed_axis_to_input, transformed_axis_to_attribute},
    {20, "GridSample", name_modes_for_any_rank, name_modes_for_images},
};

static void drop_newer_defaults(const p2b_call *c, const p2b_onnx_schema *newer, const p2b_onnx_schema *older)
{
    p2b_values arguments = {c->node->arguments, c->node->argument_count};
    P2B_EACH (p2b_value *, argument, arguments)
        if (p2b_is_kind(argument, P2B_KEYWORD) && !p2b_takes_attribute(older, argument->name) &&
            p2b_is_default_attribute(c->ctx, newer, argument))
            p2b_set_attribute(c->ctx, c->node, argument->name, NULL);
}

const char *p2b_convert_version(p2b_context *ctx, p2b_node *node, int from, int to)
{
    const p2b_call c = {ctx, NULL, node};
    const p2b_onnx_schema *source = p2b_onnx_schema_at(node->op, from);
    for (size_t i = 0; from != to && i < P2B_COUNT(CHANGES); i++) {
        size_t row = from < to ? i : P2B_COUNT(CHANGES) - 1 - i;
        rewrite *step = from < to ? CHANGES[row].up : CHANGES[row].down;
        bool is_crossed = (from < CHANGES[row].opset) != (to < CHANGES[row].opset);
        const char *obstacle =
            step && is_crossed && p2b_has_word(CHANGES[row].operators, node->op->name) ? step(&c) : NULL;
        if (obstacle)
            return obstacle;
    }
    const p2b_onnx_schema *target = p2b_onnx_schema_at(node->op, to);
    if (!target)
        return "does not exist";
    if (to < from)
        drop_newer_defaults(&c, source, target);
    return p2b_schema_violation(ctx, target, node);
}
