#include "bridge/ir/tensor.h"

#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/output.h"

enum {
    READ_BYTES = 256 << 10,
    CHUNK_BYTES = 8 << 20, /* each chunk of a transposed weight takes one read per column, so it is large */
    CHEAP_READ_BYTES = 8 << 10,
    MOST_WASTE = 4,
};

struct p2b_streamer {
    p2b_context *ctx;
    char *read, *chunk;
    const p2b_tensor *tensor;
    int64_t chunk_strides[P2B_MAX_RANK], box[P2B_MAX_RANK];
};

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

p2b_streamer *p2b_streamer_new(p2b_context *ctx)
{
    p2b_streamer *streamer = P2B_NEW(ctx, p2b_streamer, 1);
    *streamer = (p2b_streamer){ctx, P2B_NEW(ctx, char, READ_BYTES), P2B_NEW(ctx, char, CHUNK_BYTES)};
    return streamer;
}

/* Fills the chunk with the box that starts at element `first`, halving it until one read covers it well. */
static void gather_box(p2b_streamer *s, int64_t first, char *to)
{
    const p2b_tensor *tensor = s->tensor;
    int64_t width = (int64_t)p2b_dtypes[tensor->dtype].size, wanted = width;
    int64_t span = p2b_view_span(tensor->rank, s->box, tensor->strides) * width;
    int widest = -1;
    for (int axis = 0; axis < tensor->rank; axis++) {
        wanted *= s->box[axis];
        if (s->box[axis] > 1 && (widest < 0 || tensor->strides[axis] > tensor->strides[widest]))
            widest = axis;
    }
    if (widest < 0 || (span <= READ_BYTES && span <= CHEAP_READ_BYTES + MOST_WASTE * wanted)) {
        p2b_file_read(s->ctx, tensor->blob->file, tensor->blob->offset + first * width, s->read, (size_t)span);
        p2b_copy_strided(to, s->chunk_strides, s->read, tensor->strides, tensor->rank, s->box, (size_t)width);
        return;
    }
    int64_t whole = s->box[widest], half = whole / 2;
    s->box[widest] = half;
    gather_box(s, first, to);
    s->box[widest] = whole - half;
    gather_box(s, first + half * tensor->strides[widest], to + half * s->chunk_strides[widest] * width);
    s->box[widest] = whole;
}

/* Streams the part whose indices before `axis` are fixed, in chunks of as many rows as fit. */
static void stream_rows(p2b_streamer *s, int axis, int64_t first, p2b_sink sink)
{
    const p2b_tensor *tensor = s->tensor;
    int64_t size = tensor->sizes[axis], row_bytes = s->chunk_strides[axis] * (int64_t)p2b_dtypes[tensor->dtype].size;
    int64_t rows = row_bytes > CHUNK_BYTES ? 1 : CHUNK_BYTES / row_bytes;
    for (int64_t row = 0; row < size; row += rows) {
        s->box[axis] = size - row < rows ? size - row : rows;
        if (row_bytes > CHUNK_BYTES) {
            stream_rows(s, axis + 1, first + row * tensor->strides[axis], sink);
        } else {
            gather_box(s, first + row * tensor->strides[axis], s->chunk);
            sink.take(sink.receiver, s->chunk, (size_t)(s->box[axis] * row_bytes));
        }
    }
}

static void stream_range(p2b_streamer *s, const p2b_file *file, int64_t start, int64_t bytes, p2b_sink sink)
{
    for (size_t done = 0, size; done < (size_t)bytes; done += size) {
        size = (size_t)bytes - done < READ_BYTES ? (size_t)bytes - done : READ_BYTES;
        void *place = sink.output ? p2b_output_room(sink.output, &size) : s->read;
        p2b_file_read(s->ctx, file, start + (int64_t)done, place, size);
        sink.take(sink.receiver, place, size);
    }
}

const void *p2b_tensor_load(p2b_context *ctx, const p2b_tensor *tensor)
{
    if (tensor->elements)
        return tensor->elements;
    void *elements = p2b_allocate(ctx, (size_t)p2b_tensor_bytes(tensor), 1);
    if (!tensor->count)
        return elements;
    p2b_file_wake(ctx, tensor->file);
    p2b_file_read(ctx, tensor->file, tensor->start, elements, (size_t)p2b_tensor_bytes(tensor));
    p2b_file_rest(tensor->file);
    return elements;
}

void p2b_tensor_stream(p2b_streamer *streamer, const p2b_tensor *tensor, p2b_sink sink)
{
    if (!tensor->count)
        return;
    if (tensor->elements) {
        sink.take(sink.receiver, tensor->elements, (size_t)p2b_tensor_bytes(tensor));
        return;
    }
    if (tensor->file) {
        p2b_file_wake(streamer->ctx, tensor->file);
        stream_range(streamer, tensor->file, tensor->start, p2b_tensor_bytes(tensor), sink);
        p2b_file_rest(tensor->file);
        return;
    }
    bool is_row_major = p2b_is_row_major(tensor->rank, tensor->sizes, tensor->strides);
    if (is_row_major && p2b_tensor_bytes(tensor) == tensor->blob->size) {
        p2b_zip_stream(tensor->blob, tensor->owner, sink);
        return;
    }
    p2b_zip_locate(tensor->blob, tensor->owner);
    p2b_zip_check(tensor->blob, tensor->owner);
    if (is_row_major) {
        int64_t start = tensor->blob->offset + tensor->offset * (int64_t)p2b_dtypes[tensor->dtype].size;
        stream_range(streamer, tensor->blob->file, start, p2b_tensor_bytes(tensor), sink);
        return;
    }
    streamer->tensor = tensor;
    memcpy(streamer->box, tensor->sizes, (size_t)tensor->rank * sizeof *tensor->sizes);
    p2b_row_major_strides(tensor->rank, tensor->sizes, streamer->chunk_strides);
    stream_rows(streamer, 0, tensor->offset, sink);
}
