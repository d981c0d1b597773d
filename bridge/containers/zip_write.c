/* libzip lays out the headers and the directory. It would pass the data through 8 KiB at a time and use a slow CRC, so
 * each entry's bytes go straight to the output, and libzip is handed as many blanks, which are dropped again. It leaves
 * them alone because the entry claims to be compressed until its data has passed. */
#include "bridge/containers/zip_write.h"

#include <isa-l/crc.h>
#include <string.h>
#include <time.h>
#include <zip.h>

enum {
    ALIGNMENT = 64,
    PADDING_FIELD = 0x4246, /* PyTorch's */
    LOCAL_HEADER = 30,
    FIELD_HEADER = 4,
    ZIP64_FIELD = 20
};

typedef struct {
    p2b_context *ctx;
    p2b_output *output;
    zip_t *archive;
    zip_error_t error;
    time_t time;
    int64_t position, blanks;
    const void *bytes; /* that libzip is writing */
    size_t size;
    bool has_failed;
} writer;

typedef struct {
    writer *w;
    const p2b_new_entry *entry;
    int64_t produced, handed;
    uint32_t crc;
    bool has_passed;
} source;

/* A failure must not jump out of libzip. */
static zip_int64_t guarded(writer *w, void (*body)(void *), void *data, zip_int64_t success)
{
    w->has_failed = w->has_failed || p2b_guard(w->ctx, body, data) != P2B_OK;
    if (w->has_failed)
        zip_error_set(&w->error, ZIP_ER_WRITE, 0);
    return w->has_failed ? -1 : success;
}

static void take_data(void *receiver, const void *bytes, size_t size)
{
    source *s = receiver;
    s->crc = crc32_gzip_refl(s->crc, bytes, size);
    s->produced += (int64_t)size;
    p2b_output_write(s->w->output, bytes, size);
}

static void write_data(void *data)
{
    source *s = data;
    if (s->entry->size && s->entry->produce)
        s->entry->produce(s->entry->producer, s->entry->subject, (p2b_sink){take_data, s, s->w->output});
    else if (s->entry->size)
        take_data(s, s->entry->subject, (size_t)s->entry->size);
    if (s->produced != s->entry->size)
        p2b_fail(s->w->ctx, P2B_SYSTEM, "%s changed its size while it was written", s->entry->name);
    s->w->blanks = s->produced;
    s->has_passed = true;
}

static zip_int64_t serve_entry(void *state, void *data, zip_uint64_t size, zip_source_cmd_t command)
{
    source *s = state;
    zip_stat_t *facts = data;
    int64_t left = s->entry->size - s->handed;
    switch (command) {
    case ZIP_SOURCE_OPEN:
        return guarded(s->w, write_data, s, 0);
    case ZIP_SOURCE_READ:
        left = left < (int64_t)size ? left : (int64_t)size;
        s->handed += left;
        return left;
    case ZIP_SOURCE_STAT:
        facts->size = facts->comp_size = (zip_uint64_t)s->entry->size;
        facts->comp_method = s->has_passed ? ZIP_CM_STORE : ZIP_CM_DEFLATE;
        facts->crc = s->crc;
        facts->mtime = s->w->time;
        facts->valid |= ZIP_STAT_SIZE | ZIP_STAT_COMP_SIZE | ZIP_STAT_COMP_METHOD | ZIP_STAT_CRC | ZIP_STAT_MTIME;
        return sizeof *facts;
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&s->w->error, data, size);
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_READABLE;
    default:
        return 0;
    }
}

static void write_own_bytes(void *data)
{
    writer *w = data;
    int64_t size = (int64_t)w->size, end = p2b_output_size(w->output);
    if (w->blanks >= size)
        w->blanks -= size;
    else if (!w->blanks && w->position == end)
        p2b_output_write(w->output, w->bytes, w->size);
    else if (!w->blanks && w->position + size <= end)
        p2b_output_patch(w->output, w->position, w->bytes, w->size);
    else
        p2b_fail(w->ctx, P2B_SYSTEM, "libzip %s does not write as expected", zip_libzip_version());
    w->position += size;
}

static zip_int64_t serve_archive(void *state, void *data, zip_uint64_t size, zip_source_cmd_t command)
{
    writer *w = state;
    switch (command) {
    case ZIP_SOURCE_WRITE:
        w->bytes = data;
        w->size = size;
        return guarded(w, write_own_bytes, w, (zip_int64_t)size);
    case ZIP_SOURCE_SEEK_WRITE:
        w->position = zip_source_seek_compute_offset((zip_uint64_t)w->position,
                                                     (zip_uint64_t)p2b_output_size(w->output), data, size, &w->error);
        return w->position < 0 ? -1 : 0;
    case ZIP_SOURCE_TELL_WRITE:
        return w->position;
    case ZIP_SOURCE_STAT:
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&w->error, data, size);
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
    default:
        return 0;
    }
}

static void discard(void *resource)
{
    writer *w = resource;
    if (w->archive)
        zip_discard(w->archive);
    zip_error_fini(&w->error);
}

static _Noreturn void fail_zip(writer *w, const char *path)
{
    if (w->has_failed)
        p2b_fail(w->ctx, w->ctx->status, "%s", w->ctx->message);
    p2b_fail(w->ctx, P2B_SYSTEM, "cannot write %s: %s", path,
             zip_error_strerror(w->archive ? zip_get_error(w->archive) : &w->error));
}

/* Moves `*end` past the entry. */
static bool add_entry(writer *w, const p2b_new_entry *entry, int64_t *end)
{
    static const zip_uint8_t ZEROS[ALIGNMENT];
    int64_t start = *end + LOCAL_HEADER + (int64_t)strlen(entry->name) + FIELD_HEADER +
                    (entry->size >= UINT32_MAX ? ZIP64_FIELD : 0);
    int64_t padding = (ALIGNMENT - start % ALIGNMENT) % ALIGNMENT;
    *end = start + padding + entry->size;
    source *state = p2b_duplicate(w->ctx, &(source){w, entry}, 1, sizeof *state);
    zip_source_t *data = zip_source_function(w->archive, serve_entry, state);
    zip_int64_t index = data ? zip_file_add(w->archive, entry->name, data, 0) : -1;
    if (index < 0)
        zip_source_free(data);
    return index >= 0 && zip_file_extra_field_set(w->archive, (zip_uint64_t)index, PADDING_FIELD, ZIP_EXTRA_FIELD_NEW,
                                                  ZEROS, (zip_uint16_t)padding, ZIP_FL_LOCAL) == 0;
}

p2b_output *p2b_zip_draft(p2b_context *ctx, const char *path, const p2b_new_entry *entries, size_t count)
{
    writer *w = p2b_duplicate(ctx, &(writer){ctx}, 1, sizeof *w);
    /* A zip file holds local time, so this gives the same bytes in every time zone. */
    w->time = mktime(&(struct tm){.tm_year = 80, .tm_mday = 2, .tm_hour = 12, .tm_isdst = -1});
    zip_error_init(&w->error);
    p2b_on_close(ctx, discard, w);
    zip_source_t *target = zip_source_function_create(serve_archive, w, &w->error);
    w->archive = target ? zip_open_from_source(target, ZIP_CREATE | ZIP_TRUNCATE, &w->error) : NULL;
    if (!w->archive) {
        zip_source_free(target);
        fail_zip(w, path);
    }
    int64_t end = 0;
    for (size_t i = 0; i < count; i++)
        if (!add_entry(w, &entries[i], &end))
            fail_zip(w, path);
    w->output = p2b_output_create(ctx, path, end);
    if (zip_close(w->archive) != 0)
        fail_zip(w, path);
    w->archive = NULL;
    return w->output;
}
