#include "bridge/weights/stream.h"

#include <string.h>

#include "bridge/base/output.h"
#include "bridge/weights/read.h"

enum {
    READ_BYTES = 256 << 10,
    CHUNK_BYTES = 8 << 20, /* each chunk of a transposed weight takes one read per column, so it is large */
};

struct p2b_streamer {
    p2b_context *ctx;
    char *chunk;
    p2b_reader *reader;
};

p2b_streamer *p2b_streamer_new(p2b_context *ctx)
{
    p2b_streamer *streamer = P2B_NEW(ctx, p2b_streamer, 1);
    *streamer = (p2b_streamer){ctx};
    return streamer;
}

static char *chunk_of(p2b_streamer *s)
{
    return s->chunk = s->chunk ? s->chunk : p2b_whole_lines(s->ctx, CHUNK_BYTES);
}

static void stream_range(p2b_streamer *s, const p2b_file *file, int64_t start, int64_t bytes, p2b_sink sink)
{
    for (size_t done = 0, size; done < (size_t)bytes; done += size) {
        size = (size_t)bytes - done < READ_BYTES ? (size_t)bytes - done : READ_BYTES;
        void *place = sink.output ? p2b_output_room(sink.output, &size) : chunk_of(s);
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

static void stream_chunks(p2b_streamer *s, const p2b_tensor *tensor, p2b_sink sink)
{
    int64_t width = (int64_t)p2b_dtypes[tensor->dtype].size;
    int64_t most = (p2b_is_scattered(tensor) ? CHUNK_BYTES : READ_BYTES) / width;
    s->reader = s->reader ? s->reader : p2b_reader_new(s->ctx);
    p2b_open_elements(tensor);
    for (int64_t done = 0, count; done < tensor->count; done += count) {
        count = p2b_least(most, tensor->count - done);
        p2b_read_block(s->reader, tensor, done, count, chunk_of(s));
        sink.take(sink.receiver, s->chunk, (size_t)(count * width));
    }
}

bool p2b_is_plain_copy(const p2b_tensor *tensor)
{
    return tensor->kind == P2B_IN_BLOB ? p2b_tensor_bytes(tensor) == tensor->blob->size &&
                                             p2b_is_row_major(tensor->rank, tensor->sizes, tensor->strides)
                                       : tensor->kind != P2B_DERIVED;
}

void p2b_tensor_stream(p2b_streamer *streamer, const p2b_tensor *tensor, p2b_sink sink)
{
    if (!tensor->count)
        return;
    if (tensor->kind == P2B_IN_MEMORY) {
        sink.take(sink.receiver, tensor->elements, (size_t)p2b_tensor_bytes(tensor));
    } else if (tensor->kind == P2B_IN_FILE) {
        p2b_file_wake(streamer->ctx, tensor->file);
        stream_range(streamer, tensor->file, tensor->start, p2b_tensor_bytes(tensor), sink);
        p2b_file_rest(tensor->file);
    } else if (p2b_is_plain_copy(tensor)) {
        p2b_zip_stream(tensor->blob, tensor->owner, sink);
    } else {
        stream_chunks(streamer, tensor, sink);
    }
}

static void collect(void *receiver, const void *bytes, size_t size)
{
    char **end = receiver;
    memcpy(*end, bytes, size);
    *end += size;
}

const void *p2b_tensor_gather(p2b_context *ctx, p2b_streamer *streamer, const p2b_tensor *tensor)
{
    if (tensor->kind == P2B_IN_MEMORY)
        return tensor->elements;
    char *elements = p2b_allocate(ctx, (size_t)p2b_tensor_bytes(tensor), 1);
    p2b_tensor_stream(streamer, tensor, (p2b_sink){collect, &(char *){elements}});
    return elements;
}
