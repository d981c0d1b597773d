#include "bridge/weights/compare.h"

#include <string.h>

#include "bridge/base/progress.h"

enum {
    BUFFER_BYTES = 256 << 10
};

struct p2b_comparer {
    p2b_context *ctx;
    p2b_streamer *streamer;
    char *buffer;
    p2b_file *scratch;
};

typedef struct {
    p2b_comparer *comparer;
    p2b_file *file;
    int64_t start, done, row_bytes, *found;
    size_t count, most;
} byte_check;

p2b_comparer *p2b_comparer_new(p2b_context *ctx)
{
    p2b_comparer comparer = {ctx, p2b_streamer_new(ctx), P2B_NEW(ctx, char, BUFFER_BYTES)};
    return p2b_duplicate(ctx, &comparer, 1, sizeof comparer);
}

static void append_to_file(void *receiver, const void *bytes, size_t size)
{
    byte_check *check = receiver;
    p2b_file_append(check->comparer->ctx, check->file, bytes, size);
}

static void check_bytes(void *receiver, const void *bytes, size_t size)
{
    byte_check *check = receiver;
    char *theirs = check->comparer->buffer;
    for (size_t at = 0, length; check->count < check->most && at < size; at += length) {
        const char *ours = (const char *)bytes + at;
        length = size - at < BUFFER_BYTES ? size - at : BUFFER_BYTES;
        p2b_file_read(check->comparer->ctx, check->file, check->start + check->done, theirs, length);
        for (size_t i = memcmp(ours, theirs, length) ? 0 : length; i < length && check->count < check->most; i++) {
            int64_t row = (check->done + (int64_t)i) / check->row_bytes;
            if (ours[i] != theirs[i] && (!check->count || check->found[check->count - 1] != row))
                check->found[check->count++] = row;
        }
        check->done += (int64_t)length;
    }
    p2b_advance(check->comparer->ctx, (int64_t)size);
}

/* `b` is read where it lies if it can be, and otherwise from a copy. */
size_t p2b_find_differences(p2b_comparer *comparer, const p2b_tensor *a, const p2b_tensor *b, int64_t length,
                            int64_t *found, size_t most)
{
    int64_t width = (int64_t)p2b_dtypes[a->dtype].size;
    byte_check check = {comparer, .row_bytes = length * width, .most = most};
    check.found = found;
    if (!a->count)
        return 0;
    if (b->kind == P2B_IN_BLOB && p2b_is_row_major(b->rank, b->sizes, b->strides)) {
        p2b_zip_locate(b->blob, b->owner);
        p2b_zip_check(b->blob, b->owner);
        check.file = (p2b_file *)b->blob->file;
        check.start = b->blob->offset + b->offset * width;
    } else if (b->kind == P2B_IN_FILE) {
        check.file = b->file;
        check.start = b->start;
    } else {
        check.file = comparer->scratch = comparer->scratch ? comparer->scratch : p2b_file_scratch(comparer->ctx);
        check.start = check.file->size;
        p2b_tensor_stream(comparer->streamer, b, (p2b_sink){append_to_file, &check});
    }
    p2b_file_wake(comparer->ctx, check.file);
    p2b_tensor_stream(comparer->streamer, a, (p2b_sink){check_bytes, &check});
    p2b_file_rest(check.file);
    return check.count;
}
