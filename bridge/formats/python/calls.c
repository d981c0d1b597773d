/* An ATen node as a Python expression. Any operator can be called through torch.ops; the tables have the usual
 * spellings, which mean the same. */
#include <string.h>

#include "bridge/formats/python/writer.h"
#include "bridge/ops/aten_schema.h"

/* These take ATen's arguments, by ATen's names. */
static const char METHODS[] =
    "abs acos acosh amax amin argmax argmin argsort asin asinh atan atanh ceil clamp clamp_max clamp_min clone "
    "contiguous cos cosh cumprod cumsum erf exp flatten flip floor gather index_add index_copy index_select isinf "
    "isnan "
    "isneginf isposinf log log10 log_softmax logsumexp masked_fill mean narrow nonzero prod reciprocal round rsqrt "
    "scatter scatter_add scatter_reduce sigmoid sign sin sinh softmax sort split_with_sizes sqrt squeeze sum tan tanh "
    "transpose tril triu trunc unflatten unsqueeze";
static const char TORCH[] =
    "add addmm arange batch_norm cat constant_pad_nd copysign einsum embedding fmod full gru inverse logical_and "
    "logical_not logical_or logical_xor lstm maximum minimum ones ones_like rand randn rnn_relu rnn_tanh scalar_tensor "
    "stack sub view_as_complex view_as_real zeros zeros_like";
static const char FUNCTIONAL[] =
    "avg_pool1d avg_pool2d avg_pool3d celu conv1d conv_transpose1d gelu group_norm hardsigmoid hardswish layer_norm "
    "leaky_relu linear max_pool1d max_pool2d max_pool3d mish pad pixel_shuffle prelu relu rms_norm "
    "scaled_dot_product_attention silu softplus";

/* With two operands of which the first is a tensor, and nothing else. */
static const struct {
    p2b_op_id op;
    p2b_code sign;
    bool needs_truths;
} INFIX[] = {
    {ATEN_add, {"+", PY_SUM}},
    {ATEN_sub, {"-", PY_SUM}},
    {ATEN_mul, {"*", PY_PRODUCT}},
    {ATEN_div, {"/", PY_PRODUCT}},
    {ATEN_matmul, {"@", PY_PRODUCT}},
    {ATEN_remainder, {"%", PY_PRODUCT}},
    {ATEN_floor_divide, {"//", PY_PRODUCT}},
    {ATEN_pow, {"**", PY_POWER}},
    {ATEN_eq, {"==", PY_COMPARISON}},
    {ATEN_ne, {"!=", PY_COMPARISON}},
    {ATEN_lt, {"<", PY_COMPARISON}},
    {ATEN_le, {"<=", PY_COMPARISON}},
    {ATEN_gt, {">", PY_COMPARISON}},
    {ATEN_ge, {">=", PY_COMPARISON}},
    {ATEN_bitwise_and, {"&", PY_BIT_AND}},
    {ATEN_bitwise_or, {"|", PY_BIT_OR}},
    {ATEN_bitwise_xor, {"^", PY_BIT_XOR}},
    {ATEN_logical_and, {"&", PY_BIT_AND}, true},
    {ATEN_logical_or, {"|", PY_BIT_OR}, true},
    {ATEN_logical_xor, {"^", PY_BIT_XOR}, true},
};

static const p2b_parameter *parameter_of(const p2b_python *py, const p2b_node *node, size_t index)
{
    return &p2b_schema_of(py->ctx, node->op)->at[index];
}

static bool is_said(const p2b_python *py, const p2b_node *node, size_t index)
{
    return !p2b_goes_unsaid(parameter_of(py, node, index), node->arguments[index]);
}

/* PyTorch rounds such a number to float32, unless the tensors are float64. */
static bool is_rounded(const p2b_node *node, const p2b_parameter *parameter)
{
    for (size_t i = 0; i < node->argument_count; i++)
        if (p2b_is_kind(node->arguments[i], P2B_TENSOR) && p2b_part_dtype(node->arguments[i]->dtype) == P2B_DOUBLE)
            return false;
    return p2b_is_kind(node->result, P2B_TENSOR) && node->result->dtype == P2B_FLOAT &&
           (node->op->promotion || p2b_has_word("eps fill_value s value", parameter->name));
}

static p2b_code typed_code(const p2b_python *py, const p2b_node *node, const p2b_parameter *parameter, p2b_value *value)
{
    if (!p2b_is_kind(value, P2B_SCALAR))
        return p2b_value_code(py, value);
    p2b_sym *number = p2b_after(parameter->type, "bool")    ? p2b_sym_not(p2b_sym_not(value->scalar))
                      : p2b_after(parameter->type, "float") ? p2b_sym_to_real(value->scalar)
                                                            : value->scalar;
    if (p2b_after(parameter->type, "ScalarType"))
        return (p2b_code){p2b_format(py->ctx, "torch.%s", p2b_dtypes[number->number.integer].name), PY_ATOM};
    if (!p2b_is_static(number))
        return p2b_size_code(py, number);
    bool is_integer = number->dtype == P2B_BOOL && p2b_after(parameter->type, "int");
    return p2b_python_number(py, is_integer ? P2B_INT64 : number->dtype, number->number, is_rounded(node, parameter));
}

static p2b_strings items_of(const p2b_python *py, const p2b_node *node, size_t index)
{
    p2b_strings items = {0};
    P2B_EACH (p2b_value *, item, p2b_items(&node->arguments[index]))
        P2B_PUSH(py->ctx, items, typed_code(py, node, parameter_of(py, node, index), item).text);
    return items;
}

static p2b_code argument(const p2b_python *py, const p2b_node *node, size_t index)
{
    const p2b_parameter *parameter = parameter_of(py, node, index);
    if (!parameter->is_list || !node->arguments[index])
        return typed_code(py, node, parameter, node->arguments[index]);
    return (p2b_code){p2b_format(py->ctx, "[%s]", p2b_comma_list(py->ctx, items_of(py, node, index))), PY_ATOM};
}

static const char *receiver(const p2b_python *py, const p2b_node *node)
{
    return p2b_within(py->ctx, argument(py, node, 0), PY_ATOM);
}

/* Which parameters are keywords only is not on record, so all but the operands are written as keywords. */
static const char *arguments_from(const p2b_python *py, const p2b_node *node, size_t first)
{
    p2b_strings items = {0};
    bool has_keywords = false, is_factory = true;
    for (size_t i = 0; i < node->argument_count; i++) {
        const p2b_parameter *parameter = parameter_of(py, node, i);
        bool is_operand =
            !i || parameter->is_tensor || (p2b_same_text(parameter->type, "Scalar") && !parameter->has_default);
        is_factory &= !parameter->is_tensor;
        has_keywords |= !is_operand || !is_said(py, node, i);
        if (i >= first && is_said(py, node, i))
            P2B_PUSH(py->ctx, items,
                     p2b_format(py->ctx, "%s%s%s", has_keywords ? parameter->name : "", has_keywords ? "=" : "",
                                argument(py, node, i).text));
    }
    if (is_factory)
        P2B_PUSH(py->ctx, items, "device=device");
    py->draft->uses_device |= is_factory;
    return p2b_comma_list(py->ctx, items);
}

static const char *subscript(const p2b_python *py, const p2b_node *node, const char *x, const char *index)
{
    int rank = node->arguments[0]->sizes.count, axis = (int)node->arguments[1]->scalar->number.integer;
    p2b_buffer text = {0};
    axis += axis < 0 ? rank : 0;
    bool is_last = axis > 1 && axis == rank - 1;
    p2b_append(py->ctx, &text, "%s[%s", x, is_last ? "..., " : "");
    for (int i = 0; !is_last && i < axis; i++)
        p2b_append(py->ctx, &text, ":, ");
    p2b_append(py->ctx, &text, "%s]", index);
    return text.at;
}

static const char *bound_of(const p2b_python *py, const p2b_node *node, size_t index, double usual)
{
    const p2b_value *value = node->arguments[index];
    return !value || p2b_is(value->scalar, usual) ? "" : p2b_within(py->ctx, argument(py, node, index), PY_SUM);
}

static const char *sliced(const p2b_python *py, const p2b_node *node)
{
    const char *x = receiver(py, node), *start = bound_of(py, node, 2, 0),
               *end = bound_of(py, node, 3, (double)INT64_MAX);
    const char *step = bound_of(py, node, 4, 1);
    return subscript(py, node, x, p2b_format(py->ctx, "%s:%s%s%s", start, end, *step ? ":" : "", step));
}

static const char *selected(const p2b_python *py, const p2b_node *node)
{
    const char *x = receiver(py, node);
    return subscript(py, node, x, argument(py, node, 2).text);
}

static const char *indexed(const p2b_python *py, const p2b_node *node)
{
    const char *x = receiver(py, node);
    p2b_strings indices = items_of(py, node, 1);
    P2B_EACH (const char *, index, indices)
        indices.at[index_index] = p2b_same_text(index, "None") ? ":" : index;
    return p2b_format(py->ctx, "%s[%s]", x, p2b_comma_list(py->ctx, indices));
}

/* The source makes no tensor contiguous for a view's sake. */
static const char *with_sizes(const p2b_python *py, const p2b_node *node)
{
    const char *x = receiver(py, node), *sizes = p2b_comma_list(py->ctx, items_of(py, node, 1));
    return p2b_format(py->ctx, "%s.%s(%s)", x, node->op->id == ATEN_view ? "reshape" : node->op->name,
                      *sizes ? sizes : "()");
}

static const char *cast(const p2b_python *py, const p2b_node *node)
{
    return p2b_format(py->ctx, "%s.to(torch.%s)", receiver(py, node), p2b_dtypes[node->result->dtype].name);
}

static const char *chosen(const p2b_python *py, const p2b_node *node)
{
    p2b_strings operands = {0};
    for (size_t i = 0; i < node->argument_count; i++)
        P2B_PUSH(py->ctx, operands, argument(py, node, i).text);
    return p2b_format(py->ctx, "torch.where(%s)", p2b_comma_list(py->ctx, operands));
}

static const char *resized(const p2b_python *py, const p2b_node *node)
{
    static const char *const LINEAR[] = {"linear", "bilinear", "trilinear"};
    bool is_nearest = node->op->id == ATEN_upsample_nearest;
    const char *x = argument(py, node, 0).text,
               *size = argument(py, node, node->arguments[1] ? 1 : 3 - is_nearest).text;
    py->draft->uses_functional = true;
    return p2b_format(py->ctx, "F.interpolate(%s, %s=%s, mode=\"%s\"%s)", x,
                      node->arguments[1] ? "size" : "scale_factor", size,
                      is_nearest                            ? "nearest"
                      : node->op->id == ATEN_upsample_cubic ? "bicubic"
                                                            : LINEAR[node->result->sizes.count - 3],
                      !is_nearest && node->arguments[2]->scalar->number.integer ? ", align_corners=True" : "");
}

static const char *(*const SPECIAL[P2B_OP_COUNT])(const p2b_python *, const p2b_node *) = {
    [ATEN_slice] = sliced,           [ATEN_select] = selected,          [ATEN_index] = indexed,
    [ATEN_reshape] = with_sizes,     [ATEN_view] = with_sizes,          [ATEN_permute] = with_sizes,
    [ATEN_expand] = with_sizes,      [ATEN_repeat] = with_sizes,        [ATEN__to_copy] = cast,
    [ATEN_where] = chosen,           [ATEN_upsample_nearest] = resized, [ATEN_upsample_linear] = resized,
    [ATEN_upsample_cubic] = resized,
};

static bool has_plain_operands(const p2b_python *py, const p2b_node *node, bool needs_truths)
{
    const p2b_value *left = node->arguments[0], *right = node->arguments[1];
    return left->kind == P2B_TENSOR && (right->kind == P2B_TENSOR || right->dtype != P2B_BOOL) &&
           (node->argument_count == 2 || !is_said(py, node, 2)) &&
           (!needs_truths || (left->dtype == P2B_BOOL && right->dtype == P2B_BOOL));
}

static p2b_code with_operator(const p2b_python *py, const p2b_node *node)
{
    p2b_context *ctx = py->ctx;
    bool inverts =
        node->op->id == ATEN_bitwise_not || (node->op->id == ATEN_logical_not && node->arguments[0]->dtype == P2B_BOOL);
    if (inverts || node->op->id == ATEN_neg)
        return (p2b_code){p2b_format(ctx, "%c%s", inverts ? '~' : '-', receiver(py, node)), PY_SIGN};
    for (size_t i = 0; i < P2B_COUNT(INFIX); i++) {
        p2b_precedence own = INFIX[i].sign.precedence;
        if (INFIX[i].op != node->op->id || !has_plain_operands(py, node, INFIX[i].needs_truths))
            continue;
        const char *left = p2b_within(ctx, argument(py, node, 0), own + (own == PY_POWER || own == PY_COMPARISON));
        const char *right = p2b_within(ctx, argument(py, node, 1), own + 1);
        return (p2b_code){p2b_format(ctx, "%s %s %s", left, INFIX[i].sign.text, right), own};
    }
    return (p2b_code){0};
}

p2b_code p2b_call_code(const p2b_python *py, const p2b_node *node)
{
    p2b_context *ctx = py->ctx;
    const char *overload = node->overload ? node->overload : p2b_first_overload(ctx, node->op);
    const char *name = p2b_substring(ctx, overload, strcspn(overload, "."));
    p2b_code code = with_operator(py, node);
    if (code.text)
        return code;
    if (SPECIAL[node->op->id] && !p2b_same_text(overload, "view.dtype"))
        return (p2b_code){SPECIAL[node->op->id](py, node), PY_ATOM};
    if (p2b_has_word(METHODS, node->op->name) && p2b_is_kind(node->arguments[0], P2B_TENSOR)) {
        const char *x = receiver(py, node);
        return (p2b_code){p2b_format(ctx, "%s.%s(%s)", x, name, arguments_from(py, node, 1)), PY_ATOM};
    }
    bool is_functional = p2b_has_word(FUNCTIONAL, node->op->name);
    py->draft->uses_functional |= is_functional;
    const char *function = is_functional                         ? p2b_format(ctx, "F.%s", name)
                           : p2b_has_word(TORCH, node->op->name) ? p2b_format(ctx, "torch.%s", name)
                                                                 : p2b_format(ctx, "torch.ops.aten.%s", overload);
    return (p2b_code){p2b_format(ctx, "%s(%s)", function, arguments_from(py, node, 0)), PY_ATOM};
}
