#include "bridge/ops/infer.h"

#include "bridge/ops/build.h"
#include "bridge/ops/promote.h"

static p2b_value *like_self(p2b_call *c, p2b_sizes sizes)
{
    for (int i = 0; i < sizes.count; i++)
        p2b_require(c, sizes.at[i]->max >= 0, "a size is negative");
    return p2b_typed(c->ctx, p2b_self(c)->dtype, sizes);
}

p2b_value *p2b_infer_same(p2b_call *c)
{
    return p2b_type_of(c->ctx, p2b_self(c));
}

p2b_value *p2b_infer_recast(p2b_call *c)
{
    return p2b_typed(c->ctx, p2b_arg_dtype(c, p2b_self(c)->dtype), p2b_self(c)->sizes);
}

p2b_sizes p2b_broadcast(const p2b_call *c, p2b_sizes a, p2b_sizes b)
{
    if (a.count < b.count)
        return p2b_broadcast(c, b, a);
    for (int i = 0, axis = a.count - b.count; i < b.count; i++, axis++) {
        p2b_sym *first = a.at[axis], *second = b.at[i];
        if (first == second || p2b_is(second, 1))
            continue;
        p2b_require(c, p2b_is(first, 1) || !p2b_is_static(first) || !p2b_is_static(second), "sizes do not broadcast");
        if (!p2b_is(first, 1) && c->builder && c->builder->broadcast)
            a = p2b_sizes_with(c->ctx, a, axis, c->builder->broadcast(c, first, second));
        else if (p2b_is(first, 1) || second->weight < first->weight)
            a = p2b_sizes_with(c->ctx, a, axis, second);
    }
    return a;
}

p2b_value *p2b_infer_broadcast(p2b_call *c)
{
    p2b_promotion promotion = c->node->op->promotion;
    p2b_sizes sizes = p2b_self(c)->sizes;
    for (size_t i = 1; i < c->node->argument_count; i++)
        if (p2b_is_kind(c->node->arguments[i], P2B_TENSOR))
            sizes = p2b_broadcast(c, sizes, c->node->arguments[i]->sizes);
    return p2b_typed(c->ctx, promotion == P2B_COMPARING ? P2B_BOOL : p2b_operand_dtype(c, promotion), sizes);
}

p2b_value *p2b_infer_filled(p2b_call *c)
{
    p2b_value *model = p2b_optional(c, "self"), *fill = p2b_optional(c, "fill_value");
    p2b_dtype dtype = model ? model->dtype : fill && fill->dtype != P2B_DOUBLE ? fill->dtype : P2B_FLOAT;
    p2b_sizes sizes = model && !p2b_has_parameter(c, "size") ? model->sizes : p2b_arg_sizes(c, "size");
    return p2b_typed(c->ctx, p2b_arg_dtype(c, dtype), p2b_sizes_part(c->ctx, sizes, 0, sizes.count));
}

static p2b_sym *number_argument(p2b_call *c, const char *name)
{
    p2b_value *value = p2b_optional(c, name);
    p2b_require(c, !value || value->kind == P2B_SCALAR, "a bound must be a number");
    return value ? value->scalar : p2b_int(c->ctx, 0);
}

p2b_value *p2b_infer_arange(p2b_call *c)
{
    p2b_sym *start = number_argument(c, "start"), *end = number_argument(c, "end"), *step = number_argument(c, "step");
    bool is_real = start->dtype == P2B_DOUBLE || end->dtype == P2B_DOUBLE || step->dtype == P2B_DOUBLE;
    p2b_dtype dtype = p2b_arg_dtype(c, is_real ? P2B_FLOAT : P2B_INT64);
    if (is_real && dtype == P2B_INT64) {
        start = p2b_sym_to_int(P2B_SYM_TRUNC, start);
        end = p2b_sym_to_int(P2B_SYM_TRUNC, end);
        step = p2b_sym_to_int(P2B_SYM_TRUNC, step);
        is_real = false;
    }
    p2b_require(c, !p2b_is(step, 0), "the step is zero");
    p2b_sym *span = p2b_sym_sub(end, start);
    p2b_sym *count = is_real ? p2b_sym_to_int(P2B_SYM_CEIL, p2b_is(step, 1) ? span : p2b_sym_divide(span, step))
                             : p2b_sym_ceildiv(span, step);
    p2b_require(c, count->max >= 0, "the step leads away from the end");
    return p2b_typed(c->ctx, dtype, p2b_sizes_insert(c->ctx, (p2b_sizes){0}, 0, count));
}

/* Replaces a -1 in `sizes` by what is left of the elements in `whole`. */
static p2b_sizes complete(p2b_call *c, p2b_sizes sizes, p2b_sizes whole)
{
    p2b_sizes left = p2b_sizes_part(c->ctx, whole, 0, whole.count);
    p2b_sym *one = p2b_int(c->ctx, 1), *others = one;
    int open = -1;
    for (int i = 0; i < sizes.count; i++) {
        int same = 0;
        while (same < left.count && (left.at[same] != sizes.at[i] || p2b_is(sizes.at[i], 0)))
            same++;
        if (open < 0 && p2b_is(sizes.at[i], -1))
            open = i;
        else if (same < left.count) /* cancelled before multiplying, which would hide the common factor */
            left.at[same] = one;
        else
            others = p2b_sym_mul(others, sizes.at[i]);
    }
    p2b_sym *rest = p2b_sizes_product(c->ctx, left);
    if (open >= 0)
        return p2b_sizes_with(c->ctx, sizes, open, p2b_sym_floordiv(rest, others));
    p2b_require(c, !p2b_is_static(rest) || !p2b_is_static(others) || rest == others, "the sizes hold other elements");
    return p2b_sizes_part(c->ctx, sizes, 0, sizes.count);
}

static p2b_sizes target_sizes(p2b_call *c)
{
    return p2b_has_parameter(c, "other") ? p2b_arg(c, "other")->sizes : p2b_arg_sizes(c, "size shape");
}

p2b_value *p2b_infer_positions(p2b_call *c)
{
    p2b_value *like = p2b_arg(c, "like");
    int axis = p2b_arg_axis(c, "dim", p2b_rank(like));
    p2b_require(c, p2b_rank(like) > 0, "the tensor has no axis");
    return p2b_typed(c->ctx, P2B_INT64, p2b_sizes_part(c->ctx, like->sizes, axis, axis + 1));
}

p2b_value *p2b_infer_view(p2b_call *c)
{
    return like_self(c, complete(c, target_sizes(c), p2b_self(c)->sizes));
}

p2b_value *p2b_infer_flatten(p2b_call *c)
{
    int rank = p2b_rank(p2b_self(c));
    bool is_partial = rank && p2b_has_parameter(c, "start_dim");
    int start = is_partial ? p2b_arg_axis(c, "start_dim", rank) : 0;
    int end = is_partial ? p2b_arg_axis(c, "end_dim", rank) + 1 : rank;
    p2b_sym *merged = p2b_sizes_product(c->ctx, p2b_sizes_part(c->ctx, p2b_self(c)->sizes, start, end));
    return like_self(c, p2b_sizes_splice(c->ctx, p2b_self(c)->sizes, start, end - start, (p2b_sizes){&merged, 1}));
}

p2b_value *p2b_infer_unflatten(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    int axis = p2b_arg_axis(c, "dim", p2b_rank(x));
    p2b_sizes split = p2b_sizes_part(c->ctx, x->sizes, axis, axis + 1);
    return like_self(c, p2b_sizes_splice(c->ctx, x->sizes, axis, 1, complete(c, p2b_arg_sizes(c, "sizes"), split)));
}

p2b_value *p2b_infer_squeeze(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    p2b_axes axes = p2b_any(c, "dim") && !p2b_arg_sizes(c, "dim").count ? 0 : p2b_arg_axes(c, "dim", p2b_rank(x));
    for (int axis = 0; axis < p2b_rank(x); axis++)
        if (!p2b_is(x->sizes.at[axis], 1))
            axes &= ~p2b_axis_range(axis, axis + 1);
    return like_self(c, p2b_reduced_sizes(c, x->sizes, axes, false));
}

p2b_value *p2b_infer_unsqueeze(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    return like_self(c,
                     p2b_sizes_insert(c->ctx, x->sizes, p2b_arg_axis(c, "dim", p2b_rank(x) + 1), p2b_int(c->ctx, 1)));
}

p2b_value *p2b_infer_expand(p2b_call *c)
{
    p2b_sizes sizes = target_sizes(c), own = p2b_self(c)->sizes;
    p2b_require(c, sizes.count >= own.count, "expanding cannot remove an axis");
    sizes = p2b_sizes_part(c->ctx, sizes, 0, sizes.count);
    for (int i = 0, axis = sizes.count - own.count; i < own.count; i++, axis++)
        if (p2b_is(sizes.at[axis], -1))
            sizes.at[axis] = own.at[i];
    p2b_broadcast(c, sizes, own);
    return like_self(c, sizes);
}

p2b_value *p2b_infer_permute(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    p2b_sizes inverse = p2b_inverse_order(c, p2b_arg_sizes(c, "dims")), sizes = p2b_sizes_new(c->ctx, inverse.count);
    p2b_require(c, inverse.count == p2b_rank(x), "the order must name each axis");
    for (int axis = 0; axis < inverse.count; axis++)
        sizes.at[inverse.at[axis]->number.integer] = x->sizes.at[axis];
    return like_self(c, sizes);
}

p2b_sym *p2b_from_front(p2b_sym *index, p2b_sym *size)
{
    if (index->min >= 0)
        return index;
    return p2b_sym_where(p2b_sym_less(index, p2b_int(index->ctx, 0)), p2b_sym_add(index, size), index);
}

static p2b_sym *within(p2b_sym *index, p2b_sym *least, p2b_sym *size)
{
    if (index->min > INT64_MAX / 2 || index->max < INT64_MIN / 2)
        return index->min > 0 ? size : least;
    return p2b_sym_min(p2b_sym_max(p2b_from_front(index, size), least), size);
}

p2b_slice p2b_slice_of(p2b_call *c, const p2b_value *x)
{
    p2b_require(c, p2b_rank(x) > 0, "a tensor of rank 0 cannot be sliced");
    p2b_sym *start = p2b_optional_size(c, "start"), *end = p2b_optional_size(c, "end"), *zero = p2b_int(c->ctx, 0);
    p2b_slice slice = {p2b_arg_axis(c, "dim", p2b_rank(x)), .step = p2b_arg_size(c, "step")};
    p2b_sym *size = x->sizes.at[slice.axis];
    p2b_require(c, slice.step->max > 0, "the step must be positive");
    slice.start = start && !p2b_is(start, 0) ? within(start, zero, size) : zero;
    slice.end = end ? within(end, slice.start, size) : size;
    slice.length = p2b_sym_sub(slice.end, slice.start);
    slice.length = slice.step->min > INT64_MAX / 2 ? p2b_sym_min(slice.length, p2b_int(c->ctx, 1))
                                                   : p2b_sym_ceildiv(slice.length, slice.step);
    return slice;
}

p2b_value *p2b_infer_slice(p2b_call *c)
{
    p2b_slice slice = p2b_slice_of(c, p2b_self(c));
    return like_self(c, p2b_sizes_with(c->ctx, p2b_self(c)->sizes, slice.axis, slice.length));
}

p2b_value *p2b_infer_select(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    return like_self(c, p2b_sizes_remove(c->ctx, x->sizes, p2b_arg_axis(c, "dim", p2b_rank(x))));
}

p2b_value *p2b_infer_cat(p2b_call *c)
{
    p2b_values parts = p2b_arg_list(c, "tensors");
    p2b_sizes sizes = parts.at[0]->sizes;
    /* PyTorch skips an empty vector, whatever rank the others have. */
    P2B_EACH (p2b_value *, part, parts)
        sizes = p2b_rank(part) > sizes.count ? part->sizes : sizes;
    int axis = sizes.count == 1 ? 0 : p2b_arg_axis(c, "dim", sizes.count);
    p2b_sym *total = p2b_int(c->ctx, 0);
    P2B_EACH (p2b_value *, part, parts) {
        p2b_require(c, p2b_rank(part) == sizes.count || p2b_is(p2b_size(c, part, 0), 0), "the ranks differ");
        total = p2b_rank(part) == sizes.count ? p2b_sym_add(total, p2b_size(c, part, axis)) : total;
    }
    return p2b_typed(c->ctx, p2b_operand_dtype(c, P2B_COMMON), p2b_sizes_with(c->ctx, sizes, axis, total));
}

p2b_value *p2b_infer_pad(p2b_call *c)
{
    p2b_sizes pads = p2b_arg_sizes(c, "pad padding"), sizes = p2b_self(c)->sizes;
    p2b_require(c, pads.count % 2 == 0 && pads.count / 2 <= sizes.count, "the padding must be a pair for each axis");
    for (int i = 0, axis = sizes.count - 1; i < pads.count; i += 2, axis--)
        sizes =
            p2b_sizes_with(c->ctx, sizes, axis, p2b_sym_add(sizes.at[axis], p2b_sym_add(pads.at[i], pads.at[i + 1])));
    return like_self(c, sizes);
}

p2b_value *p2b_infer_index_select(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    int axis = p2b_arg_axis(c, "dim", p2b_rank(x));
    p2b_sym *count = p2b_sizes_product(c->ctx, p2b_arg(c, "index")->sizes);
    return like_self(c, p2b_rank(x) ? p2b_sizes_with(c->ctx, x->sizes, axis, count) : x->sizes);
}

p2b_value *p2b_infer_gather(p2b_call *c)
{
    return like_self(c, p2b_arg(c, "index")->sizes);
}

p2b_value *p2b_infer_nonzero(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    p2b_sizes sizes = p2b_sizes_new(c->ctx, 2);
    sizes.at[0] = p2b_fresh_symbol(c->ctx, P2B_INT64, 0, p2b_sizes_product(c->ctx, x->sizes)->max);
    sizes.at[1] = p2b_int(c->ctx, p2b_rank(x));
    return p2b_typed(c->ctx, P2B_INT64, sizes);
}

p2b_sizes p2b_reduced_sizes(const p2b_call *c, p2b_sizes sizes, p2b_axes axes, bool keeps_axes)
{
    p2b_sizes reduced = {p2b_sizes_new(c->ctx, sizes.count).at, 0};
    for (int axis = 0; axis < sizes.count; axis++)
        if (keeps_axes || !p2b_has_axis(axes, axis))
            reduced.at[reduced.count++] = p2b_has_axis(axes, axis) ? p2b_int(c->ctx, 1) : sizes.at[axis];
    return reduced;
}

p2b_value *p2b_infer_reduced(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    return like_self(c, p2b_reduced_sizes(c, x->sizes, p2b_arg_axes(c, "dim", p2b_rank(x)), p2b_flag(c, "keepdim")));
}

static p2b_dtype accumulated_dtype(p2b_call *c)
{
    return p2b_arg_dtype(c, p2b_is_real(p2b_self(c)->dtype) ? p2b_self(c)->dtype : P2B_INT64);
}

p2b_value *p2b_infer_total(p2b_call *c)
{
    return p2b_typed(c->ctx, accumulated_dtype(c), p2b_infer_reduced(c)->sizes);
}

p2b_value *p2b_infer_position(p2b_call *c)
{
    return p2b_typed(c->ctx, P2B_INT64, p2b_infer_reduced(c)->sizes);
}

p2b_value *p2b_infer_scan(p2b_call *c)
{
    return p2b_typed(c->ctx, accumulated_dtype(c), p2b_self(c)->sizes);
}

p2b_value *p2b_infer_topk(p2b_call *c)
{
    p2b_sizes sizes = p2b_self(c)->sizes;
    if (sizes.count)
        sizes = p2b_sizes_with(c->ctx, sizes, p2b_arg_axis(c, "dim", sizes.count), p2b_arg_size(c, "k"));
    return LIST(c, like_self(c, sizes), p2b_typed(c->ctx, P2B_INT64, sizes));
}

p2b_value *p2b_infer_matmul(p2b_call *c)
{
    p2b_context *ctx = c->ctx;
    p2b_sizes a = p2b_self(c)->sizes, b = p2b_arg(c, "other mat2 vec tensor")->sizes;
    p2b_require(c, a.count && b.count, "a factor has no axes");
    if (b.count == 1)
        return like_self(c, p2b_sizes_remove(ctx, a, a.count - 1));
    if (a.count == 1)
        return like_self(c, p2b_sizes_remove(ctx, b, b.count - 2));
    p2b_sizes batch = p2b_broadcast(c, p2b_sizes_part(ctx, a, 0, a.count - 2), p2b_sizes_part(ctx, b, 0, b.count - 2));
    return like_self(c,
                     p2b_sizes_join(ctx, batch, (p2b_sizes){(p2b_sym *[]){a.at[a.count - 2], b.at[b.count - 1]}, 2}));
}

p2b_value *p2b_infer_convolution(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *weight = p2b_arg(c, "weight");
    int count = p2b_rank(weight) - 2;
    p2b_require(c, count > 0 && p2b_rank(x) == p2b_rank(weight), "the input and the weight must have one rank");
    p2b_sizes stride = p2b_arg_window(c, "stride", count, 1), padding = p2b_arg_window(c, "padding", count, 0);
    p2b_sizes dilation = p2b_arg_window(c, "dilation", count, 1);
    bool is_transposed = p2b_flag(c, "transposed");
    p2b_sizes extra = is_transposed ? p2b_arg_window(c, "output_padding", count, 0) : padding;
    p2b_sym *channels =
        is_transposed ? p2b_sym_mul(weight->sizes.at[1], p2b_arg_size(c, "groups")) : weight->sizes.at[0];
    p2b_sizes sizes = p2b_sizes_with(c->ctx, x->sizes, 1, channels);
    for (int i = 0; i < count; i++) {
        p2b_sym *reach = p2b_sym_mul(p2b_sym_plus(weight->sizes.at[i + 2], -1), dilation.at[i]);
        p2b_sym *loss = p2b_sym_sub(reach, p2b_sym_times(padding.at[i], 2)), *last = p2b_sym_plus(sizes.at[i + 2], -1);
        last = is_transposed ? p2b_sym_add(p2b_sym_mul(last, stride.at[i]), p2b_sym_add(loss, extra.at[i]))
                             : p2b_sym_floordiv(p2b_sym_sub(last, loss), stride.at[i]);
        sizes.at[i + 2] = p2b_sym_plus(last, 1);
    }
    return like_self(c, sizes);
}
