#include "bridge/base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bridge/base/progress.h"
#include "bridge/base/text.h"

void p2b_fail_errno(p2b_context *ctx, const char *verb, const char *path)
{
    char reason[128];
    p2b_fail(ctx, P2B_SYSTEM, "cannot %s %s: %s", verb, path, strerror_r(errno, reason, sizeof reason));
}

static void close_file(void *resource)
{
    p2b_file *file = resource;
    if (file->descriptor >= 0)
        close(file->descriptor);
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
    struct stat facts;
    if (file->descriptor >= 0)
        return;
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* opening a pipe would wait for a writer */
    if (file->descriptor < 0 || fstat(file->descriptor, &facts) != 0)
        p2b_fail_errno(ctx, "read", path);
    if (!S_ISREG(facts.st_mode))
        p2b_fail(ctx, P2B_SYSTEM, "cannot read %s: it is %s", path,
                 S_ISDIR(facts.st_mode) ? "a folder" : "not a regular file");
    file->size = facts.st_size;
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

static char *temporary_pattern(p2b_context *ctx, const char *place)
{
    const char *folder = place ? place : secure_getenv("TMPDIR");
    return p2b_format(ctx, "%s/.pt2bridge-XXXXXX", folder && *folder ? folder : P_tmpdir);
}

typedef struct {
    const char *path;
    DIR *listing; /* open from the start, so that cleaning up needs no memory */
} own_folder;

static void remove_folder(void *resource)
{
    const own_folder *own = resource;
    if (own->listing) {
        rewinddir(own->listing);
        for (const struct dirent *entry; (entry = readdir(own->listing));)
            unlinkat(dirfd(own->listing), entry->d_name, 0);
        closedir(own->listing);
    }
    if (own->path)
        rmdir(own->path);
}

const char *p2b_temporary_folder(p2b_context *ctx, const char *place)
{
    char *pattern = temporary_pattern(ctx, place);
    const char *parent = p2b_folder_of(ctx, pattern);
    own_folder *own = P2B_NEW(ctx, own_folder, 1);
    p2b_on_close(ctx, remove_folder, own);
    own->path = mkdtemp(pattern);
    own->listing = own->path ? opendir(own->path) : NULL;
    if (!own->listing)
        p2b_fail_errno(ctx, "write in", parent);
    return own->path;
}

p2b_file *p2b_file_scratch(p2b_context *ctx)
{
    char *path = temporary_pattern(ctx, NULL);
    p2b_file *file = p2b_file_new(ctx, path);
    file->descriptor = mkostemp(path, O_CLOEXEC);
    if (file->descriptor < 0)
        p2b_fail_errno(ctx, "create", path);
    unlink(path);
    return file;
}

void p2b_file_read(p2b_context *ctx, const p2b_file *file, int64_t offset, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(file->descriptor, (char *)bytes + done, size - done, offset + (int64_t)done);
        if (got == 0)
            p2b_fail(ctx, P2B_INVALID, "%s is cut short", file->path);
        if (got < 0 && errno != EINTR)
            p2b_fail_errno(ctx, "read", file->path);
        done += got > 0 ? (size_t)got : 0;
    }
}

void p2b_file_append(p2b_context *ctx, p2b_file *file, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = write(file->descriptor, (const char *)bytes + done, size - done);
        if (put < 0 && errno != EINTR)
            p2b_fail_errno(ctx, "write", file->path);
        done += put > 0 ? (size_t)put : 0;
    }
    file->size += (int64_t)size;
    p2b_poll(ctx);
}

bool p2b_same_file(const char *path, const char *other)
{
    struct stat a, b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

const char *p2b_resolve_path(p2b_context *ctx, const char *path)
{
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? p2b_format(ctx, "%s", resolved) : path;
}

const char *p2b_name_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *p2b_folder_of(p2b_context *ctx, const char *path)
{
    size_t length = (size_t)(p2b_name_of(path) - path);
    return length ? p2b_substring(ctx, path, length) : ".";
}
