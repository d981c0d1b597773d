#include "bridge/containers/zip.h"

#include <errno.h>
#include <isa-l/crc.h>
#include <string.h>
#include <zip.h>

#include "bridge/base/limits.h"
#include "bridge/base/map.h"
#include "bridge/base/output.h"
#include "bridge/base/progress.h"
#include "bridge/containers/crc.h"

#ifndef ZIP_ER_TRUNCATED_ZIP /* libzip 1.7 does not tell the two apart */
#define ZIP_ER_TRUNCATED_ZIP ZIP_ER_NOZIP
#endif

enum {
    BUFFER_SIZE = 256 * 1024 /* stays in the processor's cache between the read, the CRC and the write */
};

struct p2b_zip {
    p2b_context *ctx;
    const p2b_file *file;
    p2b_zip *outermost; /* counts for all the zip files that lie within it */
    double unzipped_bytes;
    zip_t *archive;
    zip_file_t *reading;
    zip_error_t error;
    int read_error;
    int64_t start, size, position, latest_read;
    p2b_map *entries;
    p2b_file *inflated;
    unsigned char *buffer;
};

static zip_int64_t read_source(p2b_zip *zip, void *data, size_t size)
{
    size = (int64_t)size < zip->size - zip->position ? size : (size_t)(zip->size - zip->position);
    int64_t got = p2b_read_at(zip->file->descriptor, zip->start + zip->position, data, size);
    if (got < 0) {
        zip_error_set(&zip->error, ZIP_ER_READ, zip->read_error = errno);
        return -1;
    }
    zip->latest_read = zip->start + zip->position;
    zip->position += got;
    return got;
}

/* libzip has no call for an entry's offset, so it reads through this source, which sees where it looks. */
static zip_int64_t serve(void *state, void *data, zip_uint64_t size, zip_source_cmd_t command)
{
    p2b_zip *zip = state;
    zip_stat_t *facts = data;
    zip_int64_t position;
    switch (command) {
    case ZIP_SOURCE_READ:
        return read_source(zip, data, size);
    case ZIP_SOURCE_SEEK:
        position = zip_source_seek_compute_offset((zip_uint64_t)zip->position, (zip_uint64_t)zip->size, data, size,
                                                  &zip->error);
        zip->position = position < 0 ? zip->position : position;
        return position < 0 ? -1 : 0;
    case ZIP_SOURCE_TELL:
        return zip->position;
    case ZIP_SOURCE_STAT:
        facts->size = (zip_uint64_t)zip->size;
        facts->valid |= ZIP_STAT_SIZE;
        return sizeof *facts;
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&zip->error, data, size);
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    default:
        return 0;
    }
}

static void stop_reading(p2b_zip *zip)
{
    if (zip->reading)
        zip_fclose(zip->reading);
    zip->reading = NULL;
}

static void close_zip(void *resource)
{
    p2b_zip *zip = resource;
    stop_reading(zip);
    if (zip->archive)
        zip_discard(zip->archive);
    zip_error_fini(&zip->error);
}

/* libzip reports some failed reads and allocations as damage. Clear errno before the call that failed. */
static void rule_out_system(const p2b_zip *zip)
{
    errno = zip->read_error ? zip->read_error : errno;
    if (zip->read_error || errno == ENOMEM)
        p2b_fail_errno(zip->ctx, "read", zip->file->path);
}

static _Noreturn void fail_zip(p2b_zip *zip, zip_error_t *error, const char *part)
{
    rule_out_system(zip);
    if (zip_error_code_zip(error) == ZIP_ER_COMPNOTSUPP)
        p2b_fail(zip->ctx, P2B_INVALID, "%s is compressed by a method that libzip lacks: zip it again with Deflate",
                 zip->file->path);
    p2b_fail(zip->ctx, P2B_INVALID, "%s: %s is damaged or unreadable: %s", zip->file->path, part,
             zip_error_strerror(error));
}

p2b_zip *p2b_zip_open(p2b_context *ctx, const p2b_file *file)
{
    return p2b_zip_open_within(ctx, NULL, file, 0, file->size);
}

p2b_zip *p2b_zip_open_within(p2b_context *ctx, p2b_zip *outer, const p2b_file *file, int64_t start, int64_t size)
{
    p2b_zip *zip = P2B_NEW(ctx, p2b_zip, 1);
    *zip = (p2b_zip){.ctx = ctx, .file = file, .start = start, .size = size, .entries = p2b_map_new(ctx)};
    zip->outermost = outer ? outer->outermost : zip;
    zip->buffer = outer ? outer->buffer : P2B_NEW(ctx, unsigned char, BUFFER_SIZE);
    zip_error_init(&zip->error);
    p2b_on_close(ctx, close_zip, zip);
    errno = 0;
    zip_source_t *source = zip_source_function_create(serve, zip, &zip->error);
    /* No ZIP_CHECKCONS: with it, newer libzip versions reject what PyTorch writes. */
    zip->archive = source ? zip_open_from_source(source, ZIP_RDONLY, &zip->error) : NULL;
    if (zip->archive)
        return zip;
    zip_source_free(source);
    rule_out_system(zip);
    int cause = zip_error_code_zip(&zip->error);
    if (cause == ZIP_ER_NOZIP || cause == ZIP_ER_TRUNCATED_ZIP)
        return NULL;
    fail_zip(zip, &zip->error, "the zip directory");
}

size_t p2b_zip_count(const p2b_zip *zip)
{
    return (size_t)zip_get_num_entries(zip->archive, 0);
}

const char *p2b_zip_name(const p2b_zip *zip, size_t index)
{
    const char *name = zip_get_name(zip->archive, index, 0);
    return name ? name : "";
}

/* No entry is read past its stated size. */
static void count_unzipped(const p2b_zip *zip, const char *name, uint64_t size)
{
    p2b_zip *whole = zip->outermost;
    whole->unzipped_bytes += (double)size;
    if (whole->unzipped_bytes > (double)whole->size * P2B_MAX_ZIP_GROWTH + (double)P2B_ZIP_ALLOWANCE)
        p2b_fail(zip->ctx, P2B_INVALID,
                 "%s: with %s, its entries are past the limit of %d times its size plus %lld bytes; "
                 "if it is sound, zip it again without compression",
                 whole->file->path, name, P2B_MAX_ZIP_GROWTH, (long long)P2B_ZIP_ALLOWANCE);
}

p2b_zip_entry *p2b_zip_find(p2b_zip *zip, const char *name)
{
    p2b_zip_entry *entry = p2b_map_get(zip->entries, name);
    zip_stat_t facts;
    if (entry || zip_stat(zip->archive, name, 0, &facts) != 0)
        return entry;
    bool is_stored = facts.comp_method == ZIP_CM_STORE && facts.encryption_method == ZIP_EM_NONE;
    if (facts.size > INT64_MAX || facts.comp_size > (uint64_t)zip->size || (is_stored && facts.size != facts.comp_size))
        p2b_fail(zip->ctx, P2B_INVALID, "%s: the zip directory is damaged: %s has an impossible size", zip->file->path,
                 name);
    count_unzipped(zip, name, facts.size);
    entry = P2B_NEW(zip->ctx, p2b_zip_entry, 1);
    *entry = (p2b_zip_entry){.zip = zip,
                             .name = name,
                             .index = facts.index,
                             .size = (int64_t)facts.size,
                             .crc = facts.crc,
                             .is_stored = is_stored};
    p2b_map_put(zip->entries, name, entry);
    return entry;
}

static void start_reading(const p2b_zip_entry *entry, const char *owner)
{
    p2b_zip *zip = entry->zip;
    stop_reading(zip);
    errno = 0;
    zip->reading = zip_fopen_index(zip->archive, entry->index, 0);
    if (!zip->reading)
        fail_zip(zip, zip_get_error(zip->archive), owner);
}

static void read_through_libzip(p2b_zip *zip, const char *owner, size_t size)
{
    errno = 0;
    zip_int64_t got = zip_fread(zip->reading, zip->buffer, size);
    if (got < 0)
        fail_zip(zip, zip_file_get_error(zip->reading), owner);
    if ((size_t)got != size)
        p2b_fail(zip->ctx, P2B_INVALID, "%s: %s is cut short", zip->file->path, owner);
}

static void append_inflated(void *receiver, const void *bytes, size_t size)
{
    p2b_zip *zip = receiver;
    p2b_file_append(zip->ctx, zip->inflated, bytes, size);
}

void p2b_zip_locate(p2b_zip_entry *entry, const char *owner)
{
    p2b_zip *zip = entry->zip;
    if (entry->file || entry->size == 0)
        return;
    if (entry->is_stored) {
        start_reading(entry, owner);
        read_through_libzip(zip, owner, 1);
        entry->offset = zip->latest_read;
        entry->file = zip->file;
        return;
    }
    if (!zip->inflated)
        zip->inflated = p2b_file_scratch(zip->ctx);
    entry->offset = zip->inflated->size;
    p2b_zip_stream(entry, owner, (p2b_sink){append_inflated, zip});
    entry->file = zip->inflated;
}

void p2b_zip_stream(p2b_zip_entry *entry, const char *owner, p2b_sink sink)
{
    p2b_zip *zip = entry->zip;
    if (entry->text) {
        if (sink.take)
            sink.take(sink.receiver, entry->text, (size_t)entry->size);
        return;
    }
    if (entry->is_stored)
        p2b_zip_locate(entry, owner);
    else if (!entry->file)
        start_reading(entry, owner);

    uint32_t crc = 0;
    for (size_t done = 0, size; done < (size_t)entry->size; done += size) {
        size = (size_t)entry->size - done < BUFFER_SIZE ? (size_t)entry->size - done : BUFFER_SIZE;
        unsigned char *bytes = entry->file && sink.output ? p2b_output_room(sink.output, &size) : zip->buffer;
        if (entry->file)
            p2b_file_read(zip->ctx, entry->file, entry->offset + (int64_t)done, bytes, size);
        else
            read_through_libzip(zip, owner, size);
        crc = crc32_gzip_refl(crc, bytes, size);
        p2b_poll(zip->ctx);
        if (sink.take)
            sink.take(sink.receiver, bytes, size);
    }
    if (crc != entry->crc)
        p2b_fail(zip->ctx, P2B_INVALID, "%s: %s is damaged: its CRC does not match", zip->file->path, owner);
    entry->is_checked = true;
}

void p2b_zip_check(p2b_zip_entry *entry, const char *owner)
{
    entry->is_checked |= entry->bytes_of_pieces && p2b_pieces_match(entry);
    if (!entry->is_checked)
        p2b_zip_stream(entry, owner, (p2b_sink){0});
}

static void copy_and_advance(void *receiver, const void *bytes, size_t size)
{
    char **end = receiver;
    *end = (char *)memcpy(*end, bytes, size) + size;
}

const char *p2b_zip_load_into(p2b_context *scratch, p2b_zip_entry *entry, int64_t size_limit)
{
    p2b_zip *zip = entry->zip;
    if (entry->text)
        return entry->text;
    if (entry->size > size_limit)
        p2b_fail(zip->ctx, P2B_INVALID, "%s: %s has %lld bytes, past the limit of %lld", zip->file->path, entry->name,
                 (long long)entry->size, (long long)size_limit);
    char *text = P2B_NEW(scratch ? scratch : zip->ctx, char, (size_t)entry->size + 1), *end = text;
    p2b_zip_stream(entry, entry->name, (p2b_sink){copy_and_advance, &end});
    if (!scratch)
        entry->text = text;
    return text;
}

const char *p2b_zip_load(p2b_zip_entry *entry, int64_t size_limit)
{
    return p2b_zip_load_into(NULL, entry, size_limit);
}
