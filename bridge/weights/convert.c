/* A conversion lies beneath any view, so that it reads in the file's order, and views of it stay one view. */
#include "bridge/weights/convert.h"

#include <math.h>
#include <string.h>

#include "bridge/base/limits.h"

enum {
    RUN = 1 << 15 /* elements that stay in a core's cache between the steps */
};

static bool to_floats(const p2b_kernels *kernels, float *to, p2b_dtype dtype, const void *from, int64_t count)
{
    bool fits = true;
    for (int64_t i = 0; dtype == P2B_DOUBLE && i < count; i++) {
        double x = ((const double *)from)[i];
        p2b_store(P2B_FLOAT, to, i, p2b_real_number(x));
        fits &= isfinite(to[i]) || !isfinite(x);
    }
    if (p2b_is_half(dtype))
        (dtype == P2B_HALF ? kernels->from_half : kernels->from_bfloat16)(to, from, count);
    return fits;
}

static bool from_floats(const p2b_kernels *kernels, p2b_dtype dtype, void *to, const float *from, int64_t count)
{
    for (int64_t i = 0; dtype == P2B_DOUBLE && i < count; i++)
        ((double *)to)[i] = from[i];
    return !p2b_is_half(dtype) || (dtype == P2B_HALF ? kernels->to_half : kernels->to_bfloat16)(to, from, count);
}

static int64_t compute_conversion(p2b_reader *reader, const p2b_tensor *derived, int64_t first, int64_t count,
                                  void *block)
{
    const p2b_tensor *x = derived->recipe.operands[0];
    count = derived->recipe.is_scattered ? count : p2b_least(count, RUN);
    void *given = p2b_borrow(reader, &count, p2b_dtypes[x->dtype].size);
    float *floats = x->dtype == P2B_FLOAT         ? given
                    : derived->dtype == P2B_FLOAT ? block
                                                  : p2b_borrow(reader, &count, sizeof *floats);
    p2b_read_block(reader, x, first, count, given);
    if (!to_floats(reader->kernels, floats, x->dtype, given, count) ||
        !from_floats(reader->kernels, derived->dtype, block, floats, count))
        p2b_fail(reader->ctx, P2B_UNSUPPORTED,
                 "%s has a number beyond the range of %s; with --precision, --keep-float can leave it as it is",
                 p2b_owner_of(x), p2b_dtypes[derived->dtype].name);
    return count;
}

static const p2b_tensor *source_of(const p2b_tensor *x)
{
    return x->kind == P2B_DERIVED && x->recipe.compute == compute_conversion ? x->recipe.operands[0] : x;
}

const p2b_tensor *p2b_converted(p2b_context *ctx, const p2b_tensor *x, p2b_dtype dtype)
{
    if (!x || x->dtype == dtype)
        return x;
    if (!x->count)
        return p2b_tensor_new(ctx, dtype, x->rank, x->sizes);
    p2b_view view = p2b_view_of(ctx, x);
    const p2b_tensor *source = source_of(view.storage);
    view.storage = source->dtype == dtype ? source
                                          : p2b_derived(ctx, dtype, source->rank, source->sizes,
                                                        (p2b_recipe){compute_conversion, NULL, &source, 1, .cost = 1});
    return p2b_viewed(ctx, view, x->rank, x->sizes);
}

bool p2b_lies_within(p2b_context *ctx, const p2b_tensor *x, const p2b_tensor *whole, int64_t *offset, int64_t *strides)
{
    p2b_view part = p2b_view_of(ctx, x), all = p2b_view_of(ctx, whole);
    const p2b_tensor *own = source_of(part.storage), *other = source_of(all.storage);
    bool is_plain = p2b_is_row_major(whole->rank, whole->sizes, all.strides);
    for (int axis = 0; axis < x->rank; axis++)
        is_plain &= part.strides[axis] > 0 || x->sizes[axis] == 1;
    *offset = part.offset - all.offset;
    memcpy(strides, part.strides, (size_t)x->rank * sizeof *strides);
    return is_plain && (own == other || (p2b_blob_of(own) && p2b_blob_of(own) == p2b_blob_of(other)));
}
