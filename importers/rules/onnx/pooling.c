#include "importers/rules/onnx/window.h"

typedef struct {
    p2b_window window;
    p2b_sizes sizes;
    bool rounds_up;
    p2b_sizes overhang; /* how far the last window reaches past the input: more or less than the padding there */
    p2b_sizes kept;     /* of the result, which may be fewer than `sizes` */
    bool may_be_short;
} pooling;

/* ONNX Runtime rounds the number of steps toward zero, so an input that is a little shorter than the window gives one
 * cell, and published models rely on that. Rounding up does the same, and any cell too many is then cut off. */
static void allow_short_input(p2b_call *c, pooling *p, const p2b_value *x)
{
    const p2b_window *w = &p->window;
    p->kept = p2b_sizes_part(c->ctx, x->sizes, 0, p2b_rank(x));
    for (int i = 0; i < w->count && !p->rounds_up && !p2b_after(w->padding_mode, "SAME") && !p2b_is_our_export(c);
         i++) {
        p2b_sym *size = x->sizes.at[i + 2], *stride = w->strides.at[i];
        p2b_sym *slack = p2b_sym_sub(p2b_sym_add(w->before.at[i], w->after.at[i]), w->reach.at[i]);
        bool may_be_short = stride->min > 1 && slack->min < -1 && size->min < -slack->min;
        slack = p2b_sym_add(size, slack);
        p->kept.at[i + 2] =
            p2b_sym_plus(p2b_sym_floordiv(may_be_short ? p2b_sym_max(slack, p2b_int(c->ctx, 0)) : slack, stride), 1);
        p->may_be_short |= may_be_short;
        p2b_guide_examples(c, p2b_sym_at_most(p2b_int(c->ctx, 0), slack));
    }
    p->rounds_up |= p->may_be_short;
}

static p2b_value *kept_cells(p2b_call *c, const pooling *p, p2b_value *y)
{
    for (int axis = 2; p->may_be_short && axis < p2b_rank(y); axis++)
        if (y->sizes.at[axis] != p->kept.at[axis])
            y = p2b_with_sizes(c, ATEN(c, slice, y, axis, 0, p->kept.at[axis]),
                               p2b_sizes_with(c->ctx, y->sizes, axis, p->kept.at[axis]));
    return y;
}

static pooling read_pooling(p2b_call *c, const p2b_value *x)
{
    pooling p = {p2b_read_window(c, p2b_rank(x) - 2, (p2b_sizes){0}), .rounds_up = p2b_int_or(c, "ceil_mode", 0)};
    const p2b_window *w = &p.window;
    p.rounds_up &= !p2b_after(w->padding_mode, "SAME");
    allow_short_input(c, &p, x);
    p.sizes = p2b_slide(c, &p.window, x, p.rounds_up);
    p.overhang = p2b_sizes_new(c->ctx, w->count);
    for (int i = 0; i < w->count; i++) {
        p2b_sym *covered =
            p2b_sym_add(p2b_sym_mul(p2b_sym_plus(p.sizes.at[i + 2], -1), w->strides.at[i]), w->reach.at[i]);
        p.overhang.at[i] =
            p.rounds_up ? p2b_sym_sub(covered, p2b_sym_add(x->sizes.at[i + 2], w->before.at[i])) : w->after.at[i];
    }
    return p;
}

/* PyTorch pads both sides alike, and by at most half the kernel. */
static bool suits_pytorch(const p2b_window *w)
{
    bool suits = p2b_is_even(w);
    for (int i = 0; suits && i < w->count; i++)
        suits = 2 * w->before.at[i]->min <= w->kernel.at[i]->min;
    return suits;
}

/* From a position in a plane of `padded` sizes to one in the whole input. */
static p2b_value *global_positions(p2b_call *c, p2b_value *found, const p2b_value *x, p2b_sizes padded,
                                   p2b_sizes before)
{
    p2b_context *ctx = c->ctx;
    int rank = p2b_rank(x);
    bool is_column_major = p2b_int_or(c, "storage_order", 0);
    p2b_sym *plane = p2b_sizes_product(ctx, p2b_sizes_part(ctx, x->sizes, 2, rank));
    p2b_sizes leading = p2b_sizes_part(ctx, x->sizes, 0, 2);
    p2b_value *planes = ATEN(c, reshape, p2b_iota(c, p2b_sizes_product(ctx, leading)),
                             p2b_sizes_join(ctx, leading, p2b_repeated(c, rank - 2, 1)));
    p2b_value *total = ATEN(c, mul, planes, plane);
    if (!is_column_major && p2b_sizes_equal(padded, x->sizes))
        return ATEN(c, add, total, found);
    for (int axis = rank - 1; axis >= 2; axis--) {
        p2b_value *along = ATEN(c, sub, ATEN(c, remainder, found, padded.at[axis]), before.at[axis - 2]);
        p2b_sizes faster =
            is_column_major ? p2b_sizes_part(ctx, x->sizes, 2, axis) : p2b_sizes_part(ctx, x->sizes, axis + 1, rank);
        total = ATEN(c, add, total, ATEN(c, mul, along, p2b_sizes_product(ctx, faster)));
        found = ATEN(c, div_rounded, found, padded.at[axis], "floor");
    }
    return total;
}

static p2b_value *max_pool(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0), *padded = p2b_is_real(x->dtype) ? x : p2b_cast(c, x, P2B_FLOAT);
    pooling p = read_pooling(c, x);
    const p2b_window *w = &p.window;
    bool is_direct = suits_pytorch(w);
    p2b_sizes zeros = p2b_repeated(c, w->count, 0);
    p2b_skip(c, "storage_order");
    padded = is_direct ? padded : p2b_pad_spatially(c, padded, w->before, p.overhang, P2B_VALUE(c, -INFINITY));
    p2b_value *y =
        p2b_build(c, (p2b_op_id)((p2b_wants(c, 1) ? ATEN_max_pool1d_with_indices : ATEN_max_pool1d) + w->count - 1),
                  P2B_VALUES(c, padded, w->kernel, w->strides, is_direct ? w->before : zeros, w->dilations,
                             is_direct && p.rounds_up));
    if (!p2b_wants(c, 1))
        return p2b_cast(c, kept_cells(c, &p, p2b_with_sizes(c, y, p.sizes)), x->dtype);
    y = p2b_with_type(c, y, LIST(c, p2b_typed(c->ctx, padded->dtype, p.sizes), p2b_typed(c->ctx, P2B_INT64, p.sizes)));
    return LIST(c, p2b_cast(c, kept_cells(c, &p, y->items[0]), x->dtype),
                global_positions(c, kept_cells(c, &p, y->items[1]), x, padded->sizes, is_direct ? zeros : w->before));
}

/* The sum over each window, for any padding and dilation. `before` and `after` are the zeros to add. */
static p2b_value *window_sums(p2b_call *c, p2b_value *x, const pooling *p, p2b_sizes before, p2b_sizes after)
{
    p2b_context *ctx = c->ctx;
    p2b_window w = p->window;
    p2b_sizes spatial = p2b_sizes_part(ctx, p->sizes, 2, p->sizes.count), leading = p2b_sizes_part(ctx, x->sizes, 0, 2);
    p2b_sizes planes = {(p2b_sym *[]){p2b_sizes_product(ctx, leading), p2b_int(ctx, 1)}, 2};
    p2b_value *ones = ATEN(c, ones, p2b_sizes_join(ctx, p2b_repeated(c, 2, 1), w.kernel), x->dtype);
    w.before = before;
    w.after = after;
    x = p2b_reshaped(c, x, p2b_sizes_join(ctx, planes, p2b_sizes_part(ctx, x->sizes, 2, p2b_rank(x))));
    return p2b_reshaped(c, p2b_convolve(c, x, ones, NULL, &w, 1, p2b_sizes_join(ctx, planes, spatial)),
                        p2b_sizes_join(ctx, leading, spatial));
}

static p2b_value *average_pool(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    pooling p = read_pooling(c, x);
    const p2b_window *w = &p.window;
    bool counts_padding = p2b_int_or(c, "count_include_pad", 0),
         is_direct = suits_pytorch(w) && p2b_sizes_equal(w->reach, w->kernel);
    for (int i = 0; w->count == 3 && i < w->count; i++) { /* there, PyTorch wants the input as large as the kernel */
        p2b_sym *is_short = p2b_sym_less(x->sizes.at[i + 2], w->kernel.at[i]);
        bool may_be_short =
            p2b_is(w->before.at[i], 0) && !p.rounds_up ? p2b_is(is_short, true) : !p2b_is(is_short, false);
        is_direct &= !may_be_short && !p2b_is_half(x->dtype);
    }
    p2b_sym *whole = p2b_sizes_product(c->ctx, w->kernel);
    bool divides_by_whole = p.may_be_short && counts_padding;
    if (is_direct && !(divides_by_whole && w->count == 1)) {
        p2b_value *y = w->count == 1
                           ? ATEN(c, avg_pool1d, x, w->kernel, w->strides, w->before, p.rounds_up, counts_padding)
                           : p2b_build(c, (p2b_op_id)(ATEN_avg_pool1d + w->count - 1),
                                       P2B_VALUES(c, x, w->kernel, w->strides, w->before, p.rounds_up, counts_padding,
                                                  divides_by_whole ? P2B_VALUE(c, whole) : NULL));
        return kept_cells(c, &p, p2b_with_sizes(c, y, p.sizes));
    }
    p2b_sizes counted = p2b_sizes_join(c->ctx, p2b_repeated(c, 2, 1), p2b_sizes_part(c->ctx, x->sizes, 2, p2b_rank(x)));
    p2b_sizes before = counts_padding ? p2b_repeated(c, w->count, 0) : w->before,
              after = p2b_sizes_part(c->ctx, p.overhang, 0, w->count);
    for (int i = 0; counts_padding && i < w->count; i++) {
        counted.at[i + 2] = p2b_sym_add(counted.at[i + 2], p2b_sym_add(w->before.at[i], w->after.at[i]));
        after.at[i] = p2b_sym_sub(after.at[i], w->after.at[i]);
    }
    p2b_value *sums = window_sums(c, p2b_widened(c, x), &p, w->before, p.overhang);
    p2b_value *counts =
        divides_by_whole ? P2B_VALUE(c, whole) : window_sums(c, ATEN(c, ones, counted, sums->dtype), &p, before, after);
    return p2b_cast(c, kept_cells(c, &p, ATEN(c, div, sums, counts)), x->dtype);
}

static p2b_value *lp_pool(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    pooling p = read_pooling(c, x);
    double order = p2b_float_or(c, "p", 2);
    p2b_value *sums = window_sums(c, ATEN(c, pow, ATEN(c, abs, x), order), &p, p.window.before, p.overhang);
    return ATEN(c, pow, kept_cells(c, &p, sums), 1 / order);
}

static p2b_value *global_pool(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    p2b_require(c, p2b_rank(x) > 2, "its input needs a batch, channels and a spatial axis");
    p2b_sizes axes = p2b_axis_list(c->ctx, p2b_axis_range(2, p2b_rank(x)));
    return p2b_twin(c) ? p2b_build(c, p2b_twin(c), P2B_VALUES(c, x, axes, true))
                       : ATEN(c, linalg_vector_norm, x, p2b_float_or(c, "p", 2), axes, true);
}

const p2b_import_rule p2b_pooling_imports[] = {
    {"AveragePool", average_pool, .limits = P2B_WINDOW_LIMITS},
    {"GlobalAveragePool", global_pool, ATEN_mean},
    {"GlobalLpPool", global_pool},
    {"GlobalMaxPool", global_pool, ATEN_amax},
    {"LpPool", lp_pool, .limits = P2B_WINDOW_LIMITS},
    {"MaxPool", max_pool, .limits = P2B_WINDOW_LIMITS},
    {0},
};
