/* Operators that move, pick or add up complex elements. They do the same to each part, by their rules for reals. */
#include "exporters/builder/complex.h"

/* One part of the result. The part's own call refuses the arguments that its rule does not read. */
static p2b_value *lower_part(p2b_call *c, bool is_imaginary)
{
    p2b_call call = p2b_call_on_parts(c, is_imaginary);
    c->read = UINT32_MAX;
    return c->builder->lower(&call);
}

/* P2B_NO_DTYPE if neither a record nor an argument tells it. */
static p2b_dtype result_dtype(p2b_call *c)
{
    return p2b_items(&c->node->result).count ? p2b_result(c)->dtype : p2b_arg_dtype(c, P2B_NO_DTYPE);
}

static bool has_complex_result(p2b_call *c)
{
    return !result_dtype(c) || p2b_dtypes[result_dtype(c)].category == P2B_COMPLEX;
}

/* A cast to a real dtype drops the imaginary part, but one to bool tests both. */
static p2b_value *each_part(p2b_call *c)
{
    p2b_value *real = lower_part(c, false);
    if (!has_complex_result(c))
        return result_dtype(c) == P2B_BOOL ? ATEN(c, logical_or, real, lower_part(c, true)) : real;
    p2b_value *imaginary = lower_part(c, true);
    if (real->kind != P2B_LIST)
        return p2b_from_parts(c, real, imaginary);
    p2b_value *results = p2b_list(c->ctx, NULL, real->count);
    for (size_t i = 0; i < results->count; i++)
        results->items[i] = p2b_from_parts(c, real->items[i], imaginary->items[i]);
    return results;
}

/* The results may be real and complex side by side. */
static p2b_value *each_tensor(p2b_call *c)
{
    p2b_values tensors = p2b_arg_list(c, "tensors");
    P2B_EACH (p2b_value *, x, tensors)
        if (!p2b_is_complex(x))
            p2b_refuse(c, "it mixes real and complex tensors");
    return each_part(c);
}

static p2b_value *real_valued(p2b_call *c)
{
    p2b_value *real = lower_part(c, false);
    return has_complex_result(c) ? p2b_from_parts(c, real, P2B_VALUE(c, 0)) : real;
}

/* The two parts share the variance. */
static p2b_value *standard_normal(p2b_call *c)
{
    return has_complex_result(c) ? ATEN(c, mul, each_part(c), M_SQRT1_2) : lower_part(c, false);
}

static p2b_value *scatter(p2b_call *c)
{
    if (!p2b_same_text(p2b_arg_text(c, "reduce", "add"), "add"))
        p2b_refuse(c, "it multiplies complex elements");
    return each_part(c);
}

/* Functionalization has made `self` the storage, whose elements may be of the other kind. */
static p2b_value *as_strided(p2b_call *c)
{
    if (p2b_is_complex(p2b_self(c)) != has_complex_result(c))
        p2b_refuse(c, "it reads one storage as both real and complex");
    return each_part(c);
}

const p2b_rule p2b_complex_layout_rules[] = {
    {ATEN_alias},
    {ATEN_clone},
    {ATEN_contiguous},
    {ATEN__assert_tensor_metadata},
    {ATEN__to_copy, each_part},
    {ATEN_to, each_part},
    {ATEN_to_other, each_part},
    {ATEN_type_as, each_part},
    {ATEN_copy, each_part},
    {ATEN_view, each_part},
    {ATEN_reshape, each_part},
    {ATEN_view_as, each_part},
    {ATEN_reshape_as, each_part},
    {ATEN_flatten, each_part},
    {ATEN_ravel, each_part},
    {ATEN_unflatten, each_part},
    {ATEN_squeeze, each_part},
    {ATEN_unsqueeze, each_part},
    {ATEN_atleast_1d, each_part},
    {ATEN_atleast_2d, each_part},
    {ATEN_atleast_3d, each_part},
    {ATEN_expand, each_part},
    {ATEN_expand_as, each_part},
    {ATEN_permute, each_part},
    {ATEN_transpose, each_part},
    {ATEN_swapaxes, each_part},
    {ATEN_swapdims, each_part},
    {ATEN_t, each_part},
    {ATEN_mT, each_part},
    {ATEN_movedim, each_part},
    {ATEN_repeat, each_part},
    {ATEN_tile, each_part},
    {ATEN_flip, each_part},
    {ATEN_fliplr, each_part},
    {ATEN_flipud, each_part},
    {ATEN_roll, each_part},
    {ATEN_rot90, each_part},
    {ATEN_pixel_shuffle, each_part},
    {ATEN_pixel_unshuffle, each_part},
    {ATEN_channel_shuffle, each_part},
    {ATEN_slice, each_part},
    {ATEN_select, each_part},
    {ATEN_narrow, each_part},
    {ATEN_split, each_part},
    {ATEN_split_with_sizes, each_part},
    {ATEN_chunk, each_part},
    {ATEN_tensor_split, each_part},
    {ATEN_tensor_split_at, each_part},
    {ATEN_unbind, each_part},
    {ATEN_unfold, each_part},
    {ATEN_unfold_backward, each_part},
    {ATEN_diagonal, each_part},
    {ATEN_cat, each_part},
    {ATEN_stack, each_part},
    {ATEN_hstack, each_part},
    {ATEN_vstack, each_part},
    {ATEN_dstack, each_part},
    {ATEN_slice_scatter, each_part},
    {ATEN_select_scatter, each_part},
    {ATEN_diagonal_scatter, each_part},
    {ATEN_diag_embed, each_part},
    {ATEN_diag, each_part},
    {ATEN_tril, each_part},
    {ATEN_triu, each_part},
    {ATEN_constant_pad_nd, each_part},
    {ATEN_pad, each_part},
    {ATEN_reflection_pad1d, each_part},
    {ATEN_replication_pad1d, each_part},
    {ATEN_index_select, each_part},
    {ATEN_gather, each_part},
    {ATEN_take, each_part},
    {ATEN_take_along_dim, each_part},
    {ATEN_index, each_part},
    {ATEN_masked_select, each_part},
    {ATEN_repeat_interleave, each_part},
    {ATEN_index_put, each_part},
    {ATEN_index_add, each_part},
    {ATEN_index_copy, each_part},
    {ATEN_index_fill, each_part},
    {ATEN_masked_scatter, each_part},
    {ATEN_masked_fill, each_part},
    {ATEN_where, each_part},
    {ATEN_scatter_add, each_part},
    {ATEN_fft_fftshift, each_part},
    {ATEN_fft_ifftshift, each_part},
    {ATEN_neg, each_part},
    {ATEN_sum, each_part},
    {ATEN_mean, each_part},
    {ATEN_cumsum, each_part},
    {ATEN_diff, each_part},
    {ATEN_nan_to_num, each_part},
    {ATEN_full, each_part},
    {ATEN_new_full, each_part},
    {ATEN_full_like, each_part},
    {ATEN_fill, each_part},
    {ATEN_scalar_tensor, each_part},
    {ATEN_zeros, each_part},
    {ATEN_new_zeros, each_part},
    {ATEN_zeros_like, each_part},
    {ATEN_zero, each_part},
    {ATEN_empty_strided, each_part},
    {ATEN_empty_permuted, each_part},
    {ATEN_rand, each_part},
    {ATEN_rand_like, each_part},
    {ATEN_new_empty_strided, each_part},
    {ATEN_copy_strided, each_part},
    {ATEN_linalg_diagonal, each_part},
    {ATEN_vsplit, each_part},
    {ATEN_vsplit_at, each_part},
    {ATEN_hsplit, each_part},
    {ATEN_hsplit_at, each_part},
    {ATEN_dsplit, each_part},
    {ATEN_dsplit_at, each_part},
    {ATEN_column_stack, each_part},
    {ATEN_block_diag, each_part},
    {ATEN_diagflat, each_part},
    {ATEN_im2col, each_part},
    {ATEN_put, each_part},
    {ATEN_trace, each_part},
    {ATEN_sum_to_size, each_part},
    {ATEN_broadcast_tensors, each_tensor, .limits = "real and complex tensors together"},
    {ATEN_meshgrid, each_tensor},
    {ATEN__dim_arange, real_valued},
    {ATEN_ones, real_valued},
    {ATEN_new_ones, real_valued},
    {ATEN_ones_like, real_valued},
    {ATEN_eye, real_valued},
    {ATEN_randn, standard_normal},
    {ATEN_randn_like, standard_normal},
    {ATEN_scatter, scatter, .limits = "multiplying"},
    {ATEN_scatter_value, scatter, .limits = "multiplying"},
    {ATEN_as_strided, as_strided, .limits = "one storage as both real and complex"},
    {ATEN_as_strided_scatter, as_strided, .limits = "one storage as both real and complex"},
    {0},
};
