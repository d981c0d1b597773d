#include "bridge/base/async_writer.h"

#include <errno.h>
#include <string.h>

#include "bridge/platform/system.h"

enum {
    BUFFER_SIZE = 256 * 1024,
    LONGEST_WRITTEN_GAP = 16 * 1024,
    BUFFERS = 4 /* together they stay in a core's cache */
};

typedef struct {
    int64_t offset;
    char *bytes;
    size_t size;
} piece;

typedef struct {
    piece data;
    P2B_VECTOR(piece) patches; /* of earlier buffers */
    bool is_last;
    int error; /* the thread's first, up to this buffer */
} buffer;

struct p2b_async_writer {
    p2b_context *ctx;
    const p2b_file *file;
    buffer ring[BUFFERS], *current;
    p2b_semaphore filled, emptied;
    p2b_thread thread;
    bool has_thread, is_finished;
};

static int write_buffer(const p2b_async_writer *writer, const buffer *full)
{
    for (size_t i = 0; i <= full->patches.count; i++) {
        piece part = i ? full->patches.at[i - 1] : full->data;
        if (!p2b_write_at(writer->file->descriptor, part.offset, part.bytes, part.size))
            return errno;
    }
    return 0;
}

static void *empty_buffers(void *data)
{
    p2b_async_writer *writer = data;
    for (int i = 0, error = 0;; i = (i + 1) % BUFFERS) {
        p2b_semaphore_take(&writer->filled);
        writer->ring[i].error = error = error ? error : write_buffer(writer, &writer->ring[i]);
        if (writer->ring[i].is_last)
            return NULL;
        p2b_semaphore_give(&writer->emptied);
    }
}

static void stop_thread(void *resource)
{
    p2b_async_writer *writer = resource;
    if (!writer->has_thread)
        return;
    writer->current->is_last = true;
    p2b_semaphore_give(&writer->filled);
    p2b_join_thread(writer->thread);
    writer->has_thread = false;
}

static void check(const p2b_async_writer *writer, int error)
{
    errno = error;
    if (error)
        p2b_fail_errno(writer->ctx, "write", writer->file->path);
}

p2b_async_writer *p2b_async_writer_new(p2b_context *ctx, const p2b_file *file)
{
    p2b_async_writer *writer = P2B_NEW(ctx, p2b_async_writer, 1);
    *writer = (p2b_async_writer){ctx, file, .current = writer->ring};
    writer->current->data.bytes = P2B_NEW(ctx, char, BUFFER_SIZE);
    p2b_semaphore_open(&writer->filled, 0);
    p2b_semaphore_open(&writer->emptied, BUFFERS - 1);
    p2b_on_close(ctx, stop_thread, writer);
    return writer;
}

int64_t p2b_async_writer_size(const p2b_async_writer *writer)
{
    return writer->current->data.offset + (int64_t)writer->current->data.size;
}

static void hand_over(p2b_async_writer *writer)
{
    int64_t end = p2b_async_writer_size(writer);
    if (!writer->has_thread) {
        for (int i = 1; i < BUFFERS; i++)
            writer->ring[i].data.bytes = P2B_NEW(writer->ctx, char, BUFFER_SIZE);
        check(writer, p2b_start_thread(&writer->thread, empty_buffers, writer) ? 0 : errno);
        writer->has_thread = true;
    }
    p2b_semaphore_give(&writer->filled);
    p2b_semaphore_take(&writer->emptied);
    buffer *next = writer->current = &writer->ring[(writer->current - writer->ring + 1) % BUFFERS];
    next->data = (piece){end, next->data.bytes};
    next->patches.count = 0;
    check(writer, next->error);
}

void *p2b_async_writer_room(p2b_async_writer *writer, size_t *size)
{
    piece *open = &writer->current->data;
    *size = *size < BUFFER_SIZE - open->size ? *size : BUFFER_SIZE - open->size;
    return open->bytes + open->size;
}

void p2b_async_writer_append(p2b_async_writer *writer, const void *bytes, size_t size)
{
    for (size_t done = 0, taken; done < size; done += taken) {
        piece *open = &writer->current->data;
        taken = size - done < BUFFER_SIZE - open->size ? size - done : BUFFER_SIZE - open->size;
        if (bytes != open->bytes + open->size)
            memcpy(open->bytes + open->size, (const char *)bytes + done, taken);
        if ((open->size += taken) == BUFFER_SIZE)
            hand_over(writer);
    }
}

/* A short gap is cheaper to write twice than to end a buffer for. */
void p2b_async_writer_skip(p2b_async_writer *writer, int64_t size)
{
    piece *open = &writer->current->data;
    if (size < LONGEST_WRITTEN_GAP && size < (int64_t)(BUFFER_SIZE - open->size)) {
        memset(open->bytes + open->size, 0, (size_t)size);
        open->size += (size_t)size;
        return;
    }
    if (open->size)
        hand_over(writer);
    writer->current->data.offset += size;
}

void p2b_async_writer_patch(p2b_async_writer *writer, int64_t offset, const void *bytes, size_t size)
{
    buffer *open = writer->current;
    int64_t before = open->data.offset - offset;
    size_t gone = before <= 0 ? 0 : (size_t)before < size ? (size_t)before : size;
    if (gone)
        P2B_PUSH(writer->ctx, open->patches, ((piece){offset, p2b_duplicate(writer->ctx, bytes, gone, 1), gone}));
    if (gone < size)
        memcpy(open->data.bytes + ((int64_t)gone - before), (const char *)bytes + gone, size - gone);
}

void p2b_async_writer_finish(p2b_async_writer *writer)
{
    if (!writer->has_thread && !writer->is_finished)
        writer->current->error = write_buffer(writer, writer->current);
    writer->is_finished = true;
    stop_thread(writer);
    check(writer, writer->current->error);
}
