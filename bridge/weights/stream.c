#include "bridge/weights/stream.h"

#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/output.h"

enum {
    READ_BYTES = 256 << 10,
    CHUNK_BYTES = 8 << 20, /* each chunk of a transposed weight takes one read per column, so it is large */
    CHEAP_READ_BYTES = 8 << 10,
    MOST_WASTE = 4,
    BLOCK_ELEMENTS = 1024, /* of a derived tensor */
    WIDEST_ELEMENT = 16,
};

struct p2b_streamer {
    p2b_context *ctx;
    char *read, *chunk;
    const p2b_tensor *tensor;
    int64_t chunk_strides[P2B_MAX_RANK], box[P2B_MAX_RANK];
};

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

/* Gathers the operand's bytes, which come in pieces of any length, into whole blocks. */
typedef struct {
    const p2b_tensor *tensor;
    p2b_sink sink;
    int64_t done;
    size_t held;
    uint64_t source[(size_t)BLOCK_ELEMENTS * WIDEST_ELEMENT / sizeof(uint64_t)];
} derivation;

static int64_t next_count(const derivation *d)
{
    return d->tensor->count - d->done < BLOCK_ELEMENTS ? d->tensor->count - d->done : BLOCK_ELEMENTS;
}

static void derive_block(derivation *d)
{
    uint64_t block[P2B_COUNT(d->source)];
    int64_t count = next_count(d);
    d->tensor->recipe.compute(d->tensor, d->done, count, d->source, block);
    d->sink.take(d->sink.receiver, block, (size_t)count * p2b_dtypes[d->tensor->dtype].size);
    d->done += count;
    d->held = 0;
}

static void take_operand(void *data, const void *bytes, size_t size)
{
    derivation *d = data;
    for (size_t taken = 0, part; taken < size; taken += part) {
        size_t missing = (size_t)next_count(d) * p2b_dtypes[d->tensor->recipe.operand->dtype].size - d->held;
        part = size - taken < missing ? size - taken : missing;
        memcpy((char *)d->source + d->held, (const char *)bytes + taken, part);
        d->held += part;
        if (part == missing)
            derive_block(d);
    }
}

static void stream_derived(p2b_streamer *streamer, const p2b_tensor *tensor, p2b_sink sink)
{
    derivation d = {tensor, sink};
    if (tensor->recipe.operand)
        p2b_tensor_stream(streamer, tensor->recipe.operand, (p2b_sink){take_operand, &d});
    while (d.done < tensor->count)
        derive_block(&d);
}

void p2b_tensor_stream(p2b_streamer *streamer, const p2b_tensor *tensor, p2b_sink sink)
{
    if (!tensor->count)
        return;
    if (tensor->kind == P2B_DERIVED) {
        stream_derived(streamer, tensor, sink);
        return;
    }
    if (tensor->kind == P2B_IN_MEMORY) {
        sink.take(sink.receiver, tensor->elements, (size_t)p2b_tensor_bytes(tensor));
        return;
    }
    if (tensor->kind == P2B_IN_FILE) {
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
