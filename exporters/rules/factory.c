#include "exporters/builder/rule.h"

/* The result's type says all that `self`, `size` and `dtype` do, and ONNX has no strides. */
static p2b_value *filled_with(p2b_call *c, p2b_value *fill)
{
    p2b_ignore(c, "self size dtype stride physical_layout");
    return ATEN(c, expand, p2b_cast(c, fill, p2b_result(c)->dtype), p2b_result(c)->sizes);
}

static p2b_value *full(p2b_call *c)
{
    p2b_value *fill = p2b_arg(c, "fill_value value");
    return filled_with(c, fill->kind == P2B_TENSOR ? ATEN(c, view, fill, p2b_sizes_new(c->ctx, 0)) : fill);
}

/* Also for `empty`, which may hold anything. */
static p2b_value *zeros(p2b_call *c)
{
    return filled_with(c, P2B_VALUE(c, 0));
}

static p2b_value *ones(p2b_call *c)
{
    return filled_with(c, P2B_VALUE(c, 1));
}

static p2b_value *scalar_tensor(p2b_call *c)
{
    p2b_require(c, p2b_self(c)->kind == P2B_SCALAR, "the first argument must be a number");
    return p2b_number_tensor(c, p2b_self(c)->scalar, p2b_wanted_dtype(c));
}

/* ONNX's Range adds up its steps, which drifts for reals. For integers, PyTorch truncates the start and the step. */
static p2b_value *arange(p2b_call *c)
{
    p2b_value *start = p2b_optional(c, "start"), *step = p2b_arg(c, "step");
    p2b_dtype dtype = p2b_wanted_dtype(c);
    p2b_sizes sizes = p2b_result(c)->sizes;
    p2b_ignore(c, "end");
    bool is_real = p2b_is_real(dtype) && (step->dtype == P2B_DOUBLE || (start && start->dtype == P2B_DOUBLE));
    p2b_value *x =
        p2b_cast(c, p2b_shaped(ONNX(c, Range, 0, sizes.at[0], 1), sizes), is_real ? p2b_widest_real(c) : P2B_INT64);
    x = ATEN(c, mul, x, p2b_cast(c, step, x->dtype));
    return p2b_cast(c, !start || p2b_is_number(start, 0) ? x : ATEN(c, add, x, p2b_cast(c, start, x->dtype)), dtype);
}

static p2b_value *positions(p2b_call *c)
{
    p2b_ignore(c, "like dim");
    return p2b_iota(c, p2b_result(c)->sizes.at[0]);
}

/* Each half counts from its own end, as in PyTorch, so both ends are exact. */
static p2b_value *evenly_spaced(p2b_call *c, p2b_dtype of_ends, p2b_dtype dtype)
{
    p2b_sym *count = p2b_arg_size(c, "steps"), *one = p2b_int(c->ctx, 1), *last = p2b_sym_plus(count, -1);
    p2b_value *start = p2b_cast(c, p2b_cast(c, p2b_arg(c, "start"), of_ends), dtype);
    p2b_value *end = p2b_cast(c, p2b_cast(c, p2b_arg(c, "end"), of_ends), dtype), *index = p2b_iota(c, count);
    p2b_value *step = ATEN(c, div, ATEN(c, sub, end, start), p2b_sym_max(last, one));
    p2b_value *is_early = ATEN(c, lt, index, p2b_sym_max(p2b_sym_over(count, 2), one));
    p2b_value *distance = p2b_cast(c, ATEN(c, where, is_early, index, ATEN(c, sub, index, last)), p2b_widest_real(c));
    p2b_value *from = p2b_cast(c, ATEN(c, where, is_early, start, end), distance->dtype);
    return ATEN(c, add, from, ATEN(c, mul, distance, step)); /* rounded once, like PyTorch's fused multiply-add */
}

static p2b_value *linspace(p2b_call *c)
{
    p2b_dtype dtype = p2b_wanted_dtype(c);
    return p2b_cast(c, evenly_spaced(c, dtype, dtype == P2B_FLOAT || p2b_is_half(dtype) ? P2B_FLOAT : P2B_DOUBLE),
                    dtype);
}

static p2b_value *logspace(p2b_call *c)
{
    p2b_dtype dtype = p2b_wanted_dtype(c);
    return p2b_cast(c, ATEN(c, pow, p2b_arg(c, "base"), evenly_spaced(c, dtype, P2B_DOUBLE)), dtype);
}

/* Compares the column of each element with its row plus `offset`. */
static p2b_value *compare_with_diagonal(p2b_call *c, p2b_op_id comparison, p2b_sym *rows, p2b_sym *columns,
                                        p2b_sym *offset)
{
    p2b_value *row = ATEN(c, unsqueeze, ATEN(c, arange, offset, p2b_sym_add(offset, rows)), 1);
    return p2b_build(c, comparison, P2B_VALUES(c, p2b_iota(c, columns), row));
}

static p2b_value *eye(p2b_call *c)
{
    p2b_sym *rows = p2b_arg_size(c, "n"), *columns = p2b_optional_size(c, "m");
    return p2b_cast(c, compare_with_diagonal(c, ATEN_eq, rows, columns ? columns : rows, p2b_int(c->ctx, 0)),
                    p2b_wanted_dtype(c));
}

static p2b_value *triangle(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    if (p2b_prefers_native(c, ONNX_Trilu, x))
        return ONNX(c, Trilu, x, p2b_arg_size(c, "diagonal"), KEY(c, upper, c->node->op->id != ATEN_tril));
    p2b_value *is_kept = compare_with_diagonal(c, c->node->op->id == ATEN_tril ? ATEN_le : ATEN_ge, p2b_size(c, x, -2),
                                               p2b_size(c, x, -1), p2b_arg_size(c, "diagonal"));
    return x->dtype == P2B_BOOL ? ATEN(c, logical_and, is_kept, x) : ATEN(c, where, is_kept, x, 0);
}

/* With `wrap`, the diagonal of a tall matrix starts again after each square and one more row. */
static p2b_value *fill_diagonal(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *first = p2b_along(c, p2b_iota(c, p2b_size(c, x, 0)), 0, p2b_rank(x)), *mask = NULL;
    p2b_require(c, p2b_rank(x) >= 2, "a diagonal needs two axes");
    first = p2b_flag(c, "wrap") ? ATEN(c, remainder, first, p2b_sym_plus(x->sizes.at[1], 1)) : first;
    for (int axis = 1; axis < p2b_rank(x); axis++) {
        p2b_value *agrees = ATEN(c, eq, first, p2b_along(c, p2b_iota(c, x->sizes.at[axis]), axis, p2b_rank(x)));
        mask = mask ? ATEN(c, logical_and, mask, agrees) : agrees;
    }
    return ATEN(c, masked_fill, x, mask, p2b_arg(c, "fill_value"));
}

static p2b_value *one_hot(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    p2b_sym *classes = p2b_arg_size(c, "num_classes");
    if (p2b_is(classes, -1))
        classes = p2b_size_from(c, ATEN(c, add, ATEN(c, amax, x), 1));
    return p2b_cast(c, ATEN(c, eq, ATEN(c, unsqueeze, x, -1), p2b_iota(c, classes)), P2B_INT64);
}

const p2b_rule p2b_factory_rules[] = {
    {ATEN_full, full},
    {ATEN_new_full, full},
    {ATEN_full_like, full},
    {ATEN_fill, full},
    {ATEN_zeros, zeros},
    {ATEN_new_zeros, zeros},
    {ATEN_zeros_like, zeros},
    {ATEN_zero, zeros},
    {ATEN_empty_strided, zeros},
    {ATEN_empty_permuted, zeros},
    {ATEN_ones, ones},
    {ATEN_new_ones, ones},
    {ATEN_ones_like, ones},
    {ATEN_scalar_tensor, scalar_tensor},
    {ATEN_arange, arange},
    {ATEN__dim_arange, positions},
    {ATEN_linspace, linspace},
    {ATEN_logspace, logspace},
    {ATEN_eye, eye},
    {ATEN_tril, triangle},
    {ATEN_triu, triangle},
    {ATEN_fill_diagonal, fill_diagonal},
    {ATEN_one_hot, one_hot},
    {ATEN_new_empty_strided, zeros},
    {0},
};
