/* Writing elements by index, by mask or into a slice. All end as ScatterElements, which ONNX Runtime runs in order:
 * its ScatterND splits the work among threads, and loses updates where indices repeat. */
#include "bridge/passes/layouts.h"
#include "exporters/rules/shape/subscript.h"

/* `reduction` is ONNX's, or NULL to overwrite. `source` may be a number, or larger than `index`. */
static p2b_value *scatter_elements(p2b_call *c, p2b_value *x, int axis, p2b_value *index, p2b_value *source,
                                   const char *reduction)
{
    if (p2b_is_empty(c, index))
        return x;
    p2b_value *rows = ATEN(c, atleast_1d, x);
    index = p2b_cast(c, ATEN(c, atleast_1d, index), P2B_INT64);
    source =
        p2b_rank(source) ? p2b_cast(c, source, x->dtype) : ATEN(c, expand, p2b_cast(c, source, x->dtype), index->sizes);
    p2b_require(c, p2b_rank(index) == p2b_rank(rows) && p2b_rank(source) == p2b_rank(rows), "the ranks differ");
    for (int i = 0; i < p2b_rank(index); i++)
        source = ATEN(c, slice, source, i, 0, index->sizes.at[i]);
    p2b_value *y = ONNX(c, ScatterElements, rows, index, source, KEY(c, axis, axis),
                        KEY(c, reduction, reduction ? P2B_VALUE(c, reduction) : NULL));
    return ATEN(c, view, p2b_shaped(y, rows->sizes), x->sizes);
}

static const char *onnx_reduction(p2b_call *c, const char *name)
{
    static const char *const NAMES[][2] = {
        {"add sum mean", "add"}, {"multiply prod", "mul"}, {"amax", "max"}, {"amin", "min"}};
    for (size_t i = 0; name && i < P2B_COUNT(NAMES); i++)
        if (p2b_has_word(NAMES[i][0], name))
            return NAMES[i][1];
    p2b_require(c, !name, "the reduction is unknown");
    return NULL;
}

static p2b_value *scatter(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    const char *reduction =
        onnx_reduction(c, p2b_arg_text(c, "reduce", c->node->op->id == ATEN_scatter_add ? "add" : NULL));
    return scatter_elements(c, x, p2b_arg_axis(c, "dim", p2b_rank(x)), p2b_arg(c, "index"), p2b_arg(c, "src value"),
                            reduction);
}

static p2b_value *scatter_reduce(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *index = p2b_arg(c, "index"), *source = p2b_arg(c, "src");
    int axis = p2b_arg_axis(c, "dim", p2b_rank(x));
    const char *name = p2b_arg_text(c, "reduce", ""), *reduction = onnx_reduction(c, name);
    bool includes_self = p2b_flag(c, "include_self"), is_extreme = p2b_has_word("max min", reduction);
    /* For an extreme, any of a slot's own values is as good a start as a neutral one. */
    if (!includes_self)
        x = scatter_elements(c, x, axis, index, is_extreme ? source : P2B_VALUE(c, p2b_same_text(reduction, "mul")),
                             NULL);
    p2b_value *y = scatter_elements(c, x, axis, index, source, reduction);
    if (is_extreme && p2b_is_real(x->dtype))
        return ATEN(c, where, scatter_elements(c, ATEN(c, isnan, x), axis, index, ATEN(c, isnan, source), "add"), NAN,
                    y);
    if (!p2b_same_text(name, "mean"))
        return y;
    p2b_value *counts = scatter_elements(c, ATEN(c, full_like, x, includes_self), axis, index, P2B_VALUE(c, 1), "add");
    return ATEN(c, div_rounded, y, ATEN(c, maximum, counts, 1), p2b_is_real(x->dtype) ? NULL : P2B_VALUE(c, "floor"));
}

/* Writes whole slices: `source` broadcasts to `x` with one slice for each of the `positions`. */
static p2b_value *scatter_slices(p2b_call *c, p2b_value *x, int axis, p2b_value *positions, p2b_value *source,
                                 const char *reduction)
{
    p2b_value *rows = ATEN(c, atleast_1d, x);
    p2b_sizes sizes = p2b_sizes_with(c->ctx, rows->sizes, axis, p2b_sizes_product(c->ctx, positions->sizes));
    p2b_value *index = ATEN(c, expand, p2b_along(c, positions, axis, sizes.count), sizes);
    source = ATEN(c, expand, p2b_cast(c, source, x->dtype), sizes);
    return ATEN(c, view, scatter_elements(c, rows, axis, index, source, reduction), x->sizes);
}

static p2b_value *put_flat(p2b_call *c, p2b_value *x, p2b_value *positions, p2b_value *source, const char *reduction)
{
    return ATEN(c, view, scatter_slices(c, p2b_flatten(c, x), 0, positions, p2b_flatten(c, source), reduction),
                x->sizes);
}

static p2b_value *write_at_index(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *source = p2b_arg(c, "source value"), *factor = p2b_optional(c, "alpha");
    source = factor ? ATEN(c, mul, source, p2b_cast(c, factor, source->dtype)) : source;
    return scatter_slices(c, x, p2b_arg_axis(c, "dim", p2b_rank(x)), p2b_arg(c, "index"), source,
                          factor ? "add" : NULL);
}

/* x[..., mask] = number needs no positions. NULL for any other write. */
static p2b_value *put_by_mask(p2b_call *c, p2b_value *x, p2b_value *values)
{
    p2b_value *items = p2b_any(c, "indices");
    p2b_values all = p2b_items(&items);
    size_t axis = 0;
    while (axis < all.count && !all.at[axis])
        axis++;
    if (axis + 1 != all.count || all.at[axis]->dtype != P2B_BOOL || !p2b_is_single(c, values))
        return NULL;
    p2b_value *mask = all.at[axis], *number = ATEN(c, view, values, p2b_sizes_new(c->ctx, 0));
    while (p2b_rank(mask) < p2b_rank(x) - (int)axis)
        mask = ATEN(c, unsqueeze, mask, -1);
    return ATEN(c, where, mask, p2b_flag(c, "accumulate") ? ATEN(c, add, x, number) : number, x);
}

static p2b_value *index_put(p2b_call *c)
{
    p2b_context *ctx = c->ctx;
    p2b_value *x = p2b_self(c), *values = p2b_cast(c, p2b_arg(c, "values"), x->dtype),
              *masked = put_by_mask(c, x, values);
    if (masked)
        return masked;
    p2b_subscript subscript = p2b_read_subscript(c, x);
    p2b_value *merged = subscript.merged, *positions = subscript.positions;
    p2b_sizes before = p2b_sizes_part(ctx, merged->sizes, 0, subscript.first);
    p2b_sizes after = p2b_sizes_part(ctx, merged->sizes, subscript.first + 1, p2b_rank(merged));
    p2b_sizes selected = p2b_sizes_join(ctx, p2b_sizes_join(ctx, before, positions->sizes), after);
    p2b_sizes listed = p2b_sizes_with(ctx, merged->sizes, subscript.first, p2b_sizes_product(ctx, positions->sizes));
    values = ATEN(c, view, ATEN(c, copy, ATEN(c, zeros, selected, x->dtype), values), listed);
    merged = scatter_slices(c, merged, subscript.first, positions, values, p2b_flag(c, "accumulate") ? "add" : NULL);
    return ATEN(c, permute, ATEN(c, view, merged, subscript.ordered->sizes), p2b_inverse_order(c, subscript.order));
}

static p2b_value *masked_scatter(p2b_call *c)
{
    p2b_value *both = ATEN(c, broadcast_tensors, LIST(c, p2b_self(c), p2b_arg(c, "mask"))), *x = both->items[0],
              *mask = both->items[1];
    /* The count so far is 0 before the first hit, so the source gets an element in front. */
    p2b_value *source = ATEN(c, constant_pad_nd, p2b_flatten(c, p2b_arg(c, "source")), LIST(c, 1, 0));
    return ATEN(c, where, mask,
                ATEN(c, take, source, ATEN(c, view, ATEN(c, cumsum, p2b_flatten(c, mask), 0), x->sizes)), x);
}

static p2b_value *slice_scatter(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *source = p2b_cast(c, p2b_arg(c, "src"), x->dtype);
    p2b_slice part = p2b_slice_of(c, x);
    if (!p2b_is(part.step, 1))
        return scatter_slices(c, x, part.axis, ATEN(c, arange, part.start, part.end, part.step), source, NULL);
    p2b_value *before = ATEN(c, slice, x, part.axis, 0, part.start), *after = ATEN(c, slice, x, part.axis, part.end);
    return ATEN(c, cat, LIST(c, before, source, after), part.axis);
}

static p2b_value *select_scatter(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    int axis = p2b_arg_axis(c, "dim", p2b_rank(x));
    p2b_sym *index = p2b_from_front(p2b_arg_size(c, "index"), p2b_size(c, x, axis));
    return ATEN(c, slice_scatter, x, ATEN(c, unsqueeze, p2b_arg(c, "src"), axis), axis, index, p2b_sym_plus(index, 1));
}

static p2b_value *diagonal_scatter(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *all = ATEN(c, view, p2b_iota(c, p2b_sizes_product(c->ctx, x->sizes)), x->sizes);
    p2b_value *positions = ATEN(c, diagonal, all, p2b_any(c, "offset"), p2b_any(c, "dim1"), p2b_any(c, "dim2"));
    return put_flat(c, x, positions, p2b_arg(c, "src"), NULL);
}

static p2b_value *diag_embed(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    p2b_sym *offset = p2b_arg_size(c, "offset");
    p2b_sym *side = p2b_sym_add(p2b_size(c, x, -1), p2b_sym_max(offset, p2b_sym_times(offset, -1)));
    p2b_sizes sizes =
        p2b_sizes_insert(c->ctx, p2b_sizes_with(c->ctx, x->sizes, p2b_rank(x) - 1, side), p2b_rank(x), side);
    p2b_value *matrices = ATEN(c, diagonal_scatter, ATEN(c, zeros, sizes, x->dtype), x, offset, -2, -1);
    return ATEN(c, movedim, matrices, LIST(c, -2, -1), LIST(c, p2b_any(c, "dim1"), p2b_any(c, "dim2")));
}

static p2b_value *diag(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *offset = p2b_any(c, "diagonal");
    return p2b_rank(x) == 1 ? ATEN(c, diag_embed, x, offset) : ATEN(c, diagonal, x, offset);
}

static p2b_value *index_reduce(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *source = ATEN(c, atleast_1d, p2b_arg(c, "source"));
    int axis = p2b_arg_axis(c, "dim", p2b_rank(source));
    p2b_value *index = ATEN(c, expand, p2b_along(c, p2b_arg(c, "index"), axis, p2b_rank(source)), source->sizes);
    return ATEN(c, scatter_reduce, x, axis, index, source, p2b_any(c, "reduce"), p2b_any(c, "include_self"));
}

static p2b_value *put(p2b_call *c)
{
    return put_flat(c, p2b_self(c), p2b_arg(c, "index"), p2b_arg(c, "source"),
                    p2b_flag(c, "accumulate") ? "add" : NULL);
}

/* The result is a copy that lies in memory as the input did, so its layout tells what the strides address. */
static p2b_value *as_strided_scatter(p2b_call *c)
{
    p2b_value *result = p2b_result(c);
    p2b_sym *offset = p2b_optional_size(c, "storage_offset");
    p2b_require(c, result->kind == P2B_TENSOR, "the result must be a tensor");
    if (result->layout && !p2b_is(result->layout->offset, 0))
        p2b_refuse(c, "it writes to the storage of a tensor that is part of another");
    p2b_sizes order = p2b_memory_order(c, result);
    p2b_value *storage = ATEN(c, permute, p2b_self(c), order),
              *all = p2b_iota(c, p2b_sizes_product(c->ctx, result->sizes));
    p2b_value *positions =
        ATEN(c, as_strided, all, p2b_any(c, "size"), p2b_any(c, "stride"), offset ? offset : p2b_int(c->ctx, 0));
    return ATEN(c, permute, put_flat(c, storage, positions, p2b_arg(c, "src"), NULL), p2b_inverse_order(c, order));
}

const p2b_rule p2b_scatter_rules[] = {
    {ATEN_scatter, scatter},
    {ATEN_scatter_value, scatter},
    {ATEN_scatter_add, scatter},
    {ATEN_scatter_reduce, scatter_reduce, P2B_WIDENED},
    {ATEN_index_add, write_at_index},
    {ATEN_index_copy, write_at_index},
    {ATEN_index_fill, write_at_index},
    {ATEN_index_put, index_put},
    {ATEN_masked_scatter, masked_scatter},
    {ATEN_slice_scatter, slice_scatter},
    {ATEN_select_scatter, select_scatter},
    {ATEN_diagonal_scatter, diagonal_scatter},
    {ATEN_diag_embed, diag_embed},
    {ATEN_diag, diag},
    {ATEN_index_reduce, index_reduce},
    {ATEN_put, put},
    {ATEN_as_strided_scatter, as_strided_scatter, .limits = "a tensor that is part of another"},
    {0},
};
