/* Which results share memory with an argument, and at which sizes. */
#include "bridge/base/text.h"
#include "bridge/passes/layouts.h"
#include "bridge/passes/views.h"

/* Where it decides otherwise than in the trace, the result is row-major in one case only. */
static void judge_reshape(const p2b_call *c, p2b_sharing *found, const p2b_value *result)
{
    p2b_sym *is_row_major = p2b_lies_row_major(c, found->source);
    found->reads_strides = true;
    if (c->node->op->id == ATEN_ravel || p2b_is(is_row_major, true)) {
        found->shares = is_row_major;
        return;
    }
    found->shares = p2b_can_view(c, found->source, result->sizes);
    p2b_sym *differs = p2b_holds_for_example(found->shares) ? p2b_sym_not(found->shares) : found->shares;
    p2b_sym *is_filled = p2b_sym_less(p2b_int(c->ctx, 0), p2b_sizes_product(c->ctx, result->sizes));
    found->is_moved = p2b_sym_and(p2b_sym_and(differs, p2b_sym_not(is_row_major)), is_filled);
}

/* to() copies unless PyTorch would suggest the format that is asked for. That looks at the strides of axes of size 1
 * too, which kernels choose freely when a tensor has both formats. */
static void judge_format(const p2b_call *c, p2b_sharing *found)
{
    const p2b_value *x = found->source;
    p2b_sym *looks_last = p2b_looks_channels_last(c, x), *one = p2b_int(c->ctx, 1);
    found->reads_strides = true;
    found->shares = c->node->memory_format == P2B_CONTIGUOUS_FORMAT ? p2b_sym_not(looks_last) : looks_last;
    if (p2b_rank(x) != 4 && p2b_rank(x) != 5)
        return;
    p2b_sym *extents[] = {x->sizes.at[1], p2b_sizes_product(c->ctx, p2b_sizes_part(c->ctx, x->sizes, 2, p2b_rank(x)))};
    for (size_t i = 0; i < P2B_COUNT(extents); i++)
        if (!p2b_is_static(extents[i]))
            found->is_unsure = p2b_sym_or(found->is_unsure, p2b_sym_equal(extents[i], one));
    p2b_sym *differs = p2b_holds_for_example(found->shares) ? p2b_sym_not(found->shares) : found->shares;
    found->is_moved = p2b_sym_or(differs, found->is_unsure);
}

static bool may_return_source(p2b_call *c, const p2b_value *source, const p2b_value *result)
{
    bool changes_device =
        source->layout && result->layout && !p2b_same_text(source->layout->device, result->layout->device);
    bool conjugates = c->node->op->id == ATEN_conj_physical && p2b_dtypes[source->dtype].category == P2B_COMPLEX;
    return source->dtype == result->dtype && p2b_rank(source) == p2b_rank(result) && !changes_device && !conjugates &&
           !p2b_flag(c, "copy");
}

static void judge_conversion(p2b_call *c, p2b_sharing *found, const p2b_value *result)
{
    if (!may_return_source(c, found->source, result)) {
        found->source = NULL;
    } else if (c->node->op->id == ATEN_contiguous) {
        found->reads_strides = true;
        found->shares = p2b_has_strides(c, found->source, p2b_strides_of(c, result));
    } else if (c->node->memory_format != P2B_NO_FORMAT && c->node->memory_format != P2B_PRESERVE_FORMAT) {
        judge_format(c, found);
    } else {
        P2B_EACH (p2b_sym *, size, result->sizes)
            if (c->node->op->id == ATEN_sum_to_size)
                found->shares = p2b_sym_and(found->shares, p2b_sym_equal(size, found->source->sizes.at[size_index]));
    }
}

p2b_sharing p2b_find_sharing(p2b_call *c, size_t index)
{
    p2b_view_kind kind = c->node->is_copy ? P2B_VIEW_NEVER : c->node->op->view;
    if (kind == P2B_VIEW_NEVER || (kind == P2B_VIEW_IF_IDLE && p2b_flag(c, "train") && p2b_arg_real(c, "p") != 0))
        return (p2b_sharing){0};
    bool is_unclear = kind == P2B_VIEW_MAYBE;
    p2b_values sources = p2b_items(&c->node->arguments[is_unclear]);
    size_t position = p2b_is_kind(c->node->arguments[0], P2B_LIST) ? index : 0;
    if (position >= sources.count || (is_unclear && sources.count > 1) ||
        !p2b_is_kind(sources.at[position], P2B_TENSOR))
        return (p2b_sharing){0};

    p2b_sym *never = p2b_bool(c->ctx, false);
    p2b_sharing found = {sources.at[position], p2b_bool(c->ctx, true), false, never, never};
    if (kind == P2B_VIEW_IF_IT_FITS)
        judge_reshape(c, &found, p2b_items(&c->node->result).at[index]);
    if (kind == P2B_VIEW_IF_UNCHANGED)
        judge_conversion(c, &found, p2b_items(&c->node->result).at[index]);
    return found;
}
