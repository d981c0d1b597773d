#include "bridge/ir/tensor.h"

#include <string.h>

#include "bridge/base/limits.h"

int64_t p2b_count_elements(p2b_context *ctx, p2b_dtype dtype, int rank, const int64_t *sizes)
{
    int64_t count = 1, bytes = (int64_t)p2b_dtypes[dtype].size;
    for (int axis = 0; axis < rank; axis++) {
        if (sizes[axis] < 0)
            p2b_fail(ctx, P2B_INVALID, "a tensor has a negative size");
        if (sizes[axis] && (__builtin_mul_overflow(bytes, sizes[axis], &bytes) || bytes > P2B_MAX_TENSOR_BYTES))
            p2b_fail(ctx, P2B_INVALID, "a tensor is past the limit of %lld bytes", (long long)P2B_MAX_TENSOR_BYTES);
        count *= sizes[axis];
    }
    return count;
}

p2b_tensor *p2b_tensor_new(p2b_context *ctx, p2b_dtype dtype, int rank, const int64_t *sizes)
{
    p2b_tensor *tensor = P2B_NEW(ctx, p2b_tensor, 1);
    *tensor = (p2b_tensor){dtype, rank, p2b_duplicate(ctx, sizes, (size_t)rank, sizeof *sizes),
                           p2b_count_elements(ctx, dtype, rank, sizes)};
    tensor->elements = p2b_allocate(ctx, (size_t)tensor->count, p2b_dtypes[dtype].size);
    return tensor;
}

int64_t p2b_tensor_bytes(const p2b_tensor *tensor)
{
    return tensor->count * (int64_t)p2b_dtypes[tensor->dtype].size;
}

int64_t p2b_view_span(int rank, const int64_t *sizes, const int64_t *strides)
{
    int64_t span = 1, reach;
    for (int axis = 0; axis < rank; axis++)
        if (!sizes[axis])
            return 0;
    for (int axis = 0; axis < rank; axis++)
        if (__builtin_mul_overflow(sizes[axis] - 1, strides[axis], &reach) ||
            __builtin_add_overflow(span, reach, &span))
            return INT64_MAX;
    return span;
}

void p2b_row_major_strides(int rank, const int64_t *sizes, int64_t *strides)
{
    for (int axis = rank - 1; axis >= 0; axis--)
        strides[axis] = axis == rank - 1 ? 1 : strides[axis + 1] * sizes[axis + 1];
}

bool p2b_is_row_major(int rank, const int64_t *sizes, const int64_t *strides)
{
    int64_t dense[P2B_MAX_RANK];
    p2b_row_major_strides(rank, sizes, dense);
    for (int axis = 0; axis < rank; axis++)
        if (sizes[axis] != 1 && strides[axis] != dense[axis])
            return false;
    return true;
}

/* Inlined for each width, so that an element is one load and one store. */
static inline void copy_row(char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t count,
                            int64_t width)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_stride * width, from + i * from_stride * width, (size_t)width);
}

void p2b_copy_strided(char *to, const int64_t *to_strides, const char *from, const int64_t *from_strides, int rank,
                      const int64_t *sizes, size_t width)
{
    int64_t step = (int64_t)width;
    if (rank == 0)
        memcpy(to, from, width);
    else if (rank == 2 && from_strides[0] == 1 && to_strides[0] == 1)
        for (int64_t i = 0; i < sizes[1]; i++)
            memcpy(to + i * to_strides[1] * step, from + i * from_strides[1] * step, (size_t)sizes[0] * width);
    else if (rank > 1)
        for (int64_t i = 0; i < *sizes; i++)
            p2b_copy_strided(to + i * *to_strides * step, to_strides + 1, from + i * *from_strides * step,
                             from_strides + 1, rank - 1, sizes + 1, width);
    else if (*to_strides == 1 && *from_strides == 1)
        memcpy(to, from, (size_t)*sizes * width);
    else if (width == 4)
        copy_row(to, *to_strides, from, *from_strides, *sizes, 4);
    else if (width == 2)
        copy_row(to, *to_strides, from, *from_strides, *sizes, 2);
    else
        copy_row(to, *to_strides, from, *from_strides, *sizes, step);
}
