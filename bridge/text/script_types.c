/* The types of results that TorchScript leaves out. */
#include "bridge/base/limits.h"
#include "bridge/base/text.h"
#include "bridge/ops/build.h"
#include "bridge/ops/infer.h"
#include "bridge/text/script.h"

static p2b_value *resized(p2b_call *c, p2b_sizes sizes)
{
    return p2b_typed(c->ctx, p2b_self(c)->dtype, sizes);
}

/* The input's sizes, with `last` in place of its last ones. */
static p2b_value *ending_in(p2b_call *c, p2b_sizes last)
{
    p2b_sizes sizes = p2b_self(c)->sizes;
    p2b_require(c, last.count <= sizes.count, "the input has too few axes");
    return resized(c, p2b_sizes_join(c->ctx, p2b_sizes_part(c->ctx, sizes, 0, sizes.count - last.count), last));
}

static p2b_value *linear(p2b_call *c)
{
    p2b_value *weight = p2b_arg(c, "weight");
    return ATEN(c, matmul, p2b_self(c), p2b_swap_axes(c, weight, 0, -1));
}

static p2b_value *product_and_sum(p2b_call *c)
{
    return ATEN(c, matmul, p2b_arg(c, "mat1 batch1"), p2b_arg(c, "mat2 batch2"));
}

static p2b_value *convolution(p2b_call *c)
{
    return ATEN(c, convolution, p2b_self(c), p2b_arg(c, "weight"), p2b_any(c, "bias"), p2b_any(c, "stride"),
                p2b_any(c, "padding"), p2b_any(c, "dilation"), (bool)false, LIST(c, 0), p2b_any(c, "groups"));
}

static p2b_value *pool(p2b_call *c)
{
    int axes = c->node->op->axes;
    p2b_sizes kernel = p2b_arg_window(c, "kernel_size", axes, 1), padding = p2b_arg_window(c, "padding", axes, 0),
              sizes = p2b_sizes_new(c->ctx, axes);
    p2b_sizes stride = p2b_arg_sizes(c, "stride").count ? p2b_arg_window(c, "stride", axes, 1) : kernel;
    for (int i = 0; i < axes; i++) {
        p2b_sym *size = p2b_sym_add(p2b_size(c, p2b_self(c), i - axes), padding.at[i]),
                *gaps = p2b_sym_plus(kernel.at[i], -1);
        gaps =
            p2b_has_parameter(c, "dilation") ? p2b_sym_mul(gaps, p2b_arg_window(c, "dilation", axes, 1).at[i]) : gaps;
        p2b_sym *room = p2b_sym_plus(p2b_sym_sub(p2b_sym_add(size, padding.at[i]), gaps), -1);
        /* Rounding up never adds a window that starts in the padding at the end. */
        sizes.at[i] = p2b_flag(c, "ceil_mode") ? p2b_sym_min(p2b_sym_plus(p2b_sym_ceildiv(room, stride.at[i]), 1),
                                                             p2b_sym_ceildiv(size, stride.at[i]))
                                               : p2b_sym_plus(p2b_sym_floordiv(room, stride.at[i]), 1);
    }
    return ending_in(c, sizes);
}

static p2b_value *of_output_size(p2b_call *c)
{
    p2b_value *factors = p2b_any(c, "scale_factors");
    p2b_values scales = p2b_items(&factors);
    p2b_sizes sizes = factors ? p2b_sizes_new(c->ctx, (int)scales.count) : p2b_arg_sizes(c, "output_size");
    P2B_EACH (p2b_value *, scale, scales)
        sizes.at[scale_index] =
            p2b_sym_to_int(P2B_SYM_TRUNC, p2b_sym_mul(p2b_size(c, p2b_self(c), 2 + (int)scale_index), scale->scalar));
    return ending_in(c, sizes);
}

static p2b_value *transpose(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    bool has_axes = p2b_has_parameter(c, "dim0");
    return p2b_swap_axes(c, x, has_axes ? p2b_arg_axis(c, "dim0", p2b_rank(x)) : 0,
                         has_axes ? p2b_arg_axis(c, "dim1", p2b_rank(x)) : -1);
}

static p2b_value *attention(p2b_call *c)
{
    p2b_value *value = p2b_arg(c, "value");
    return ending_in(c, p2b_sizes_part(c->ctx, value->sizes, p2b_rank(value) - 1, p2b_rank(value)));
}

static p2b_value *embedding(p2b_call *c)
{
    p2b_sizes indices = p2b_arg(c, "indices")->sizes;
    return resized(c, p2b_sizes_insert(c->ctx, indices, indices.count, p2b_size(c, p2b_self(c), 1)));
}

static p2b_value *stack(p2b_call *c)
{
    p2b_values parts = p2b_arg_list(c, "tensors");
    int axis = p2b_arg_axis(c, "dim", p2b_rank(parts.at[0]) + 1);
    p2b_dtype dtype = ATEN(c, cat, p2b_any(c, "tensors"))->dtype;
    return p2b_typed(c->ctx, dtype,
                     p2b_sizes_insert(c->ctx, parts.at[0]->sizes, axis, p2b_int(c->ctx, (int64_t)parts.count)));
}

static p2b_value *pieces(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *given = p2b_any(c, "split_size split_sizes");
    int axis = p2b_arg_axis(c, "dim", p2b_rank(x));
    p2b_values results = {0};
    if (p2b_is_kind(given, P2B_LIST)) {
        P2B_EACH (p2b_value *, size, p2b_items(&given))
            P2B_PUSH(c->ctx, results, resized(c, p2b_sizes_with(c->ctx, x->sizes, axis, size->scalar)));
        return p2b_list(c->ctx, results.at, results.count);
    }
    bool unbinds = !given && !p2b_has_parameter(c, "chunks");
    p2b_sym *whole = p2b_size(c, x, axis);
    int64_t left = p2b_static(c, whole, "the size of the axis"),
            step = unbinds ? 1
                           : p2b_static(c, given ? given->scalar : p2b_sym_ceildiv(whole, p2b_arg_size(c, "chunks")),
                                        "the size of a piece");
    p2b_require(c, step > 0, "the pieces are empty");
    if (left / step > P2B_MAX_UNROLLING)
        p2b_fail(c->ctx, P2B_INVALID, "it is past the limit of %d pieces", P2B_MAX_UNROLLING);
    for (; left > 0; left -= step)
        P2B_PUSH(c->ctx, results,
                 resized(c, unbinds
                                ? p2b_sizes_remove(c->ctx, x->sizes, axis)
                                : p2b_sizes_with(c->ctx, x->sizes, axis, p2b_int(c->ctx, left < step ? left : step))));
    return p2b_list(c->ctx, results.at, results.count);
}

static p2b_value *masked(p2b_call *c)
{
    return resized(c, p2b_broadcast(c, p2b_self(c)->sizes, p2b_arg(c, "mask")->sizes));
}

/* The operators that no rule emits, so that their rows do not tell their types. */
static const struct {
    const char *operators;
    p2b_inference *infer;
} TYPES[] = {
    {"dropout feature_dropout roll batch_norm instance_norm prelu", p2b_infer_same},
    {"linear", linear},
    {"addmm baddbmm", product_and_sum},
    {"conv1d", convolution},
    {"max_pool1d max_pool2d max_pool3d avg_pool1d avg_pool2d avg_pool3d", pool},
    {"adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d upsample_nearest upsample_linear upsample_cubic "
     "upsample_nearest2d upsample_bilinear2d upsample_bicubic2d",
     of_output_size},
    {"transpose t", transpose},
    {"scaled_dot_product_attention", attention},
    {"embedding", embedding},
    {"stack", stack},
    {"chunk unbind split split_with_sizes", pieces},
    {"masked_fill", masked},
};

p2b_value *p2b_script_result(p2b_call *c)
{
    const p2b_op *op = c->node->op;
    for (size_t i = 0; !op->infer && i < P2B_COUNT(TYPES); i++)
        if (p2b_has_word(TYPES[i].operators, op->name))
            return TYPES[i].infer(c);
    return op->infer ? op->infer(c) : NULL;
}
