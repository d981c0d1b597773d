/* A sparse tensor becomes a dense one, in a scratch file. */
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/formats/onnx/reader.h"

enum {
    CHUNK = 4096, /* elements */
    WIDEST = 16,
};

static void read_part(p2b_context *ctx, const p2b_tensor *tensor, int64_t first, int64_t count, void *elements)
{
    int64_t width = (int64_t)p2b_dtypes[tensor->dtype].size;
    if (tensor->elements) {
        memcpy(elements, (const char *)tensor->elements + first * width, (size_t)(count * width));
        return;
    }
    p2b_file_wake(ctx, tensor->file);
    p2b_file_read(ctx, tensor->file, tensor->start + first * width, elements, (size_t)(count * width));
    p2b_file_rest(tensor->file);
}

typedef struct {
    p2b_context *ctx;
    p2b_tensor *dense;
    int64_t start; /* of the chunk, among the dense elements */
    char chunk[CHUNK * WIDEST];
} filling;

/* Writes the chunks that end before `position`. */
static void advance(filling *f, int64_t position)
{
    for (; f->start < f->dense->count && (position >= f->start + CHUNK || position == f->dense->count);
         f->start += CHUNK) {
        int64_t count = p2b_least(CHUNK, f->dense->count - f->start);
        p2b_file_append(f->ctx, f->dense->file, f->chunk, (size_t)count * p2b_dtypes[f->dense->dtype].size);
        memset(f->chunk, 0, sizeof f->chunk);
    }
}

/* An index is one position, or one for each axis. -1 if it is out of range. */
static int64_t position_of(const p2b_tensor *dense, const int64_t *index, int64_t length)
{
    int64_t position = 0;
    for (int64_t axis = 0; axis < length; axis++) {
        int64_t size = length == dense->rank ? dense->sizes[axis] : dense->count;
        if (index[axis] < 0 || index[axis] >= size)
            return -1;
        position = position * size + index[axis];
    }
    return position;
}

static void fill(p2b_context *ctx, p2b_tensor *dense, const p2b_tensor *values, const p2b_tensor *indices)
{
    int64_t length = indices->rank == 2 ? indices->sizes[1] : 1, last = -1, index[CHUNK];
    size_t width = p2b_dtypes[dense->dtype].size;
    char own[CHUNK / P2B_MAX_RANK * WIDEST];
    filling f = {ctx, dense};
    for (int64_t first = 0, count = 0; first < values->count; first += count) {
        count = p2b_least(CHUNK / P2B_MAX_RANK, values->count - first);
        read_part(ctx, values, first, count, own);
        read_part(ctx, indices, first * length, count * length, index);
        for (int64_t i = 0; i < count; i++) {
            int64_t position = position_of(dense, index + i * length, length);
            if (position <= last)
                p2b_fail(ctx, P2B_INVALID, "%s has an index that is out of range or out of order", dense->owner);
            advance(&f, last = position);
            memcpy(f.chunk + (size_t)(position - f.start) * width, own + (size_t)i * width, width);
        }
    }
    advance(&f, dense->count);
}

p2b_value *p2b_read_sparse(p2b_onnx_reader *r, const Onnx__SparseTensorProto *message, const char *name)
{
    p2b_context *ctx = r->ctx;
    if (!message->values || !message->indices || message->n_dims > P2B_MAX_RANK)
        p2b_fail(ctx, P2B_INVALID, "the sparse tensor `%s` lacks its values or indices", name);
    const p2b_tensor *values = p2b_read_onnx_tensor(&r->tensors, message->values, name)->tensor;
    const p2b_tensor *indices = p2b_read_onnx_tensor(&r->tensors, message->indices, name)->tensor;
    p2b_tensor dense = {values->dtype, (int)message->n_dims, message->dims, .kind = P2B_IN_FILE,
                        .owner = values->owner};
    dense.count = p2b_count_elements(ctx, dense.dtype, dense.rank, dense.sizes);
    if (values->packing || indices->dtype != P2B_INT64 || !indices->rank || indices->sizes[0] != values->count ||
        (indices->rank != 1 && (indices->rank != 2 || indices->sizes[1] != dense.rank)))
        p2b_fail(ctx, P2B_INVALID, "%s needs an int64 index for each value", dense.owner);
    r->dense_bytes += (double)p2b_tensor_bytes(&dense) - P2B_MAX_ZIP_GROWTH * (double)p2b_tensor_bytes(values);
    if (r->dense_bytes > (double)P2B_VIEW_ALLOWANCE)
        p2b_fail(ctx, P2B_INVALID,
                 "as dense ones, its sparse tensors are past the limit of %d times their values, plus 1 GiB",
                 P2B_MAX_ZIP_GROWTH);
    dense.file = r->dense = r->dense ? r->dense : p2b_file_scratch(ctx);
    dense.start = dense.file->size;
    fill(ctx, &dense, values, indices);
    p2b_value *value = p2b_constant(ctx, p2b_duplicate(ctx, &dense, 1, sizeof dense));
    value->name = name;
    return value;
}
