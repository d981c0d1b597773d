/* Reading elements by index or by mask. */
#include <limits.h>

#include "exporters/rules/shape/subscript.h"

static p2b_value *index_select(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *index = p2b_flatten(c, p2b_arg(c, "index"));
    int axis = p2b_arg_axis(c, "dim", p2b_rank(x));
    return p2b_rank(x) ? p2b_take_along(c, x, axis, index) : x;
}

static p2b_value *embedding(p2b_call *c)
{
    p2b_ignore(c, "padding_idx scale_grad_by_freq sparse"); /* they shape only the gradient */
    return p2b_take_along(c, p2b_self(c), 0, p2b_arg(c, "indices"));
}

static p2b_value *gather(p2b_call *c)
{
    p2b_value *x = ATEN(c, atleast_1d, p2b_self(c)), *index = p2b_arg(c, "index");
    p2b_value *positions = p2b_cast(c, ATEN(c, atleast_1d, index), P2B_INT64),
              *axis = KEY(c, axis, p2b_arg_axis(c, "dim", p2b_rank(x)));
    p2b_ignore(c, "sparse_grad");
    if (p2b_is_empty(c, index))
        return ATEN(c, zeros, index->sizes, x->dtype);
    p2b_require(c, p2b_rank(positions) == p2b_rank(x), "the index must have the rank of the input");
    return ATEN(c, view, p2b_shaped(ONNX(c, GatherElements, x, positions, axis), positions->sizes), index->sizes);
}

static p2b_value *take(p2b_call *c)
{
    return p2b_take_along(c, p2b_flatten(c, p2b_self(c)), 0, p2b_arg(c, "index"));
}

static p2b_value *take_along_dim(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *index = p2b_arg(c, "indices");
    if (!p2b_any(c, "dim") || !p2b_rank(x))
        return ATEN(c, take, x, p2b_any(c, "dim") ? index : p2b_flatten(c, index));
    int axis = p2b_arg_axis(c, "dim", p2b_rank(x));
    p2b_sizes sizes = p2b_broadcast(c, p2b_sizes_with(c->ctx, x->sizes, axis, p2b_int(c->ctx, 1)), index->sizes);
    return ATEN(c, gather, ATEN(c, expand, x, p2b_sizes_with(c->ctx, sizes, axis, x->sizes.at[axis])), axis,
                ATEN(c, expand, index, sizes));
}

/* Whether each index varies along one axis at most, and a later one than those before it, as rows and columns do. */
static bool form_grid(p2b_values indices)
{
    int latest = INT_MAX; /* counted from the last axis */
    P2B_EACH (p2b_value *, index, indices) {
        int varying = 0;
        for (int axis = 0; axis < p2b_rank(index); axis++) {
            if (p2b_is(index->sizes.at[axis], 1))
                continue;
            if (varying++ || p2b_rank(index) - axis >= latest)
                return false;
            latest = p2b_rank(index) - axis;
        }
    }
    return indices.count > 1;
}

static p2b_value *subscripted(p2b_call *c)
{
    p2b_subscript s = p2b_read_subscript(c, p2b_self(c));
    p2b_value *x = s.ordered;
    if (!form_grid(s.indices))
        return p2b_take_along(c, s.merged, s.first, s.positions);
    P2B_EACH (p2b_value *, index, s.indices)
        x = p2b_take_along(c, x, s.first + (int)index_index, p2b_flatten(c, index));
    return ATEN(c, view, x, p2b_sizes_splice(c->ctx, x->sizes, s.first, (int)s.indices.count, s.positions->sizes));
}

static p2b_value *masked_select(p2b_call *c)
{
    p2b_value *both = ATEN(c, broadcast_tensors, LIST(c, p2b_self(c), p2b_arg(c, "mask")));
    return ATEN(c, index, p2b_flatten(c, both->items[0]), LIST(c, p2b_flatten(c, both->items[1])));
}

static p2b_value *nonzero(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *found = ONNX(c, NonZero, p2b_cast(c, ATEN(c, atleast_1d, x), P2B_BOOL));
    p2b_value *rows = ONNX(c, Transpose, found, KEY(c, perm, LIST(c, 1, 0)));
    return p2b_rank(x) ? rows : ONNX(c, Slice, rows, LIST(c, 0), LIST(c, 0), LIST(c, 1));
}

static p2b_value *nonzero_by_axis(p2b_call *c)
{
    p2b_value *x = ATEN(c, atleast_1d, p2b_self(c)), *positions = ATEN(c, nonzero, x);
    p2b_value *results = p2b_list(c->ctx, NULL, (size_t)p2b_rank(x));
    for (int axis = 0; axis < p2b_rank(x); axis++)
        results->items[axis] = ATEN(c, select, positions, 1, axis);
    return results;
}

/* Marks where each run ends; the number of marks so far is the index. */
static p2b_value *repeated_indices(p2b_call *c)
{
    p2b_value *counts = p2b_self(c), *ends = ATEN(c, cumsum, counts, 0);
    p2b_sym *total = p2b_optional_size(c, "output_size");
    total = total ? total : p2b_size_from(c, ATEN(c, sum, counts));
    p2b_value *marks =
        ATEN(c, scatter_add, ATEN(c, zeros, p2b_sym_plus(total, 1), P2B_INT64), 0, ends, ATEN(c, ones_like, ends));
    return p2b_cast(c, ATEN(c, slice, ATEN(c, cumsum, marks, 0), 0, 0, total), counts->dtype);
}

static p2b_value *repeat_interleave(p2b_call *c)
{
    p2b_value *x = p2b_any(c, "dim") ? ATEN(c, atleast_1d, p2b_self(c)) : p2b_flatten(c, p2b_self(c)),
              *counts = p2b_arg(c, "repeats");
    int axis = p2b_any(c, "dim") ? p2b_arg_axis(c, "dim", p2b_rank(x)) : 0;
    p2b_value *total = p2b_any(c, "output_size");
    if (counts->kind == P2B_TENSOR)
        return ATEN(c, index_select, x, axis,
                    ATEN(c, repeat_indices, ATEN(c, expand, counts, x->sizes.at[axis]), total));
    p2b_sizes wide = p2b_sizes_insert(c->ctx, x->sizes, axis + 1, p2b_arg_size(c, "repeats"));
    return ATEN(c, flatten, ATEN(c, expand, ATEN(c, unsqueeze, x, axis + 1), wide), axis, axis + 1);
}

/* Where the mask is not set, the indices may lie outside, so they are clamped. */
static p2b_value *clamped_indices(p2b_call *c)
{
    p2b_value *given = p2b_any(c, "indices");
    p2b_values items = p2b_items(&given);
    p2b_value *clamped = p2b_list(c->ctx, NULL, items.count);
    P2B_EACH (p2b_value *, index, items) {
        p2b_sym *size = p2b_size(c, p2b_self(c), (int)index_index);
        clamped->items[index_index] =
            index ? ATEN(c, clamp, index, p2b_sym_times(size, -1), p2b_sym_plus(size, -1)) : NULL;
    }
    return clamped;
}

static p2b_value *read_where_masked(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *indices = clamped_indices(c), *fill = p2b_cast(c, p2b_arg(c, "fill"), x->dtype);
    p2b_value *taken = p2b_is_empty(c, x) ? ATEN(c, expand, fill, p2b_result(c)->sizes) : ATEN(c, index, x, indices);
    return ATEN(c, where, p2b_arg(c, "mask"), taken, fill);
}

static p2b_value *add_where_masked(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *indices = clamped_indices(c);
    p2b_value *values = ATEN(c, masked_fill, p2b_arg(c, "values"), ATEN(c, logical_not, p2b_arg(c, "mask")), 0);
    return p2b_is_empty(c, x) ? x : ATEN(c, index_put, x, indices, values, true);
}

const p2b_rule p2b_indexing_rules[] = {
    {ATEN_index_select, index_select},
    {ATEN_embedding, embedding},
    {ATEN_gather, gather},
    {ATEN_take, take},
    {ATEN_take_along_dim, take_along_dim},
    {ATEN_index, subscripted},
    {ATEN_masked_select, masked_select},
    {ATEN_nonzero, nonzero},
    {ATEN_nonzero_numpy, nonzero_by_axis},
    {ATEN_where_true, nonzero_by_axis},
    {ATEN_repeat_indices, repeated_indices},
    {ATEN_repeat_interleave, repeat_interleave},
    {ATEN__unsafe_masked_index, read_where_masked},
    {ATEN__unsafe_masked_index_put_accumulate, add_where_masked},
    {0},
};
