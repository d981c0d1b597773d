#include "bridge/base/file.h"

#include <errno.h>
#include <string.h>

#include "bridge/base/progress.h"
#include "bridge/base/text.h"
#include "bridge/platform/system.h"

void p2b_fail_errno(p2b_context *ctx, const char *verb, const char *path)
{
    char reason[128];
    p2b_fail(ctx, P2B_SYSTEM, "cannot %s %s: %s", verb, path, p2b_error_text(errno, reason, sizeof reason));
}

static void close_file(void *resource)
{
    p2b_file *file = resource;
    if (file->stream)
        (void)fclose(file->stream);
    else if (file->descriptor >= 0)
        p2b_close(file->descriptor);
}

p2b_file *p2b_file_new(p2b_context *ctx, const char *path)
{
    p2b_file *file = P2B_NEW(ctx, p2b_file, 1);
    *file = (p2b_file){.path = path, .descriptor = -1};
    p2b_on_close(ctx, close_file, file);
    return file;
}

void p2b_file_wake(p2b_context *ctx, p2b_file *file)
{
    const char *path = file->path;
    if (file->descriptor >= 0 || file->lent)
        return;
    file->descriptor = p2b_open_to_read(path);
    p2b_file_facts facts =
        file->descriptor < 0 ? (p2b_file_facts){P2B_NO_FILE} : p2b_descriptor_facts(file->descriptor);
    if (facts.type == P2B_NO_FILE)
        p2b_fail_errno(ctx, "read", path);
    if (facts.type != P2B_REGULAR_FILE)
        p2b_fail(ctx, P2B_SYSTEM, "cannot read %s: it is %s", path,
                 facts.type == P2B_FOLDER ? "a folder" : "not a regular file");
    file->size = facts.size;
}

void p2b_file_rest(p2b_file *file)
{
    if (!file->may_rest)
        return;
    close_file(file);
    file->descriptor = -1;
}

p2b_file *p2b_file_open(p2b_context *ctx, const char *path)
{
    p2b_file *file = p2b_file_new(ctx, path);
    p2b_context *whole = p2b_outermost(ctx);
    p2b_file_wake(ctx, file);
    P2B_PUSH(whole, whole->input_paths, p2b_format(whole, "%s", path)); /* `ctx` may close sooner */
    whole->input_bytes += (double)file->size;
    return file;
}

static char *temporary_pattern(p2b_context *ctx, const char *beside)
{
    static const char NAME[] = ".pt2bridge-XXXXXX";
    char room[P2B_LONGEST_PATH];
    return beside ? p2b_beside(ctx, beside, NAME) : p2b_format(ctx, "%s/%s", p2b_system_temporary_folder(room), NAME);
}

const char *p2b_temporary_folder(p2b_context *ctx, const char *beside)
{
    char *pattern = temporary_pattern(ctx, beside);
    const char *parent = p2b_folder_of(ctx, pattern);
    p2b_own_folder *own = P2B_NEW(ctx, p2b_own_folder, 1);
    p2b_on_close(ctx, p2b_remove_folder, own);
    if (!p2b_make_folder(own, pattern))
        p2b_fail_errno(ctx, "write in", parent);
    return own->path;
}

p2b_file *p2b_file_scratch(p2b_context *ctx)
{
    char *path = temporary_pattern(ctx, NULL);
    p2b_file *file = p2b_file_new(ctx, path);
    file->descriptor = p2b_create_scratch(path);
    if (file->descriptor < 0)
        p2b_fail_errno(ctx, "create", path);
    return file;
}

typedef struct {
    const char *pages;
    size_t size;
} mapping;

static void unmap(void *resource)
{
    const mapping *map = resource;
    if (map->pages)
        p2b_unmap_pages(map->pages, map->size);
}

const char *p2b_file_map(p2b_context *ctx, const p2b_file *file)
{
    mapping *map = p2b_duplicate(ctx, &(mapping){NULL, (size_t)file->size}, 1, sizeof *map);
    p2b_on_close(ctx, unmap, map);
    if (!(map->pages = p2b_map_pages(file->descriptor, map->size)))
        p2b_fail_errno(ctx, "read", file->path);
    return map->pages;
}

void p2b_file_read(p2b_context *ctx, const p2b_file *file, int64_t offset, void *bytes, size_t size)
{
    if (file->lent)
        memcpy(bytes, file->lent + offset, size);
    for (size_t done = 0; !file->lent && done < size;) {
        int64_t got = p2b_read_at(file->descriptor, offset + (int64_t)done, (char *)bytes + done, size - done);
        if (got == 0)
            p2b_fail(ctx, P2B_INVALID, "%s is cut short", file->path);
        if (got < 0)
            p2b_fail_errno(ctx, "read", file->path);
        done += (size_t)got;
    }
}

void p2b_file_append(p2b_context *ctx, p2b_file *file, const void *bytes, size_t size)
{
    if (!p2b_write_at(file->descriptor, file->size, bytes, size))
        p2b_fail_errno(ctx, "write", file->path);
    file->size += (int64_t)size;
    p2b_poll(ctx);
}

const char *p2b_resolve_path(p2b_context *ctx, const char *path)
{
    char resolved[P2B_LONGEST_PATH];
    return p2b_absolute_path(path, resolved) ? p2b_format(ctx, "%s", resolved) : path;
}

const char *p2b_folder_of(p2b_context *ctx, const char *path)
{
    size_t length = (size_t)(p2b_name_of(path) - path);
    return length ? p2b_substring(ctx, path, length) : ".";
}

char *p2b_beside(p2b_context *ctx, const char *path, const char *name)
{
    return p2b_format(ctx, "%.*s%s", (int)(p2b_name_of(path) - path), path, name);
}
