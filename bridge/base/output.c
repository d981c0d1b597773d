#include "bridge/base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bridge/base/spool.h"
#include "bridge/base/text.h"

struct p2b_output {
    p2b_context *ctx;
    p2b_file *file;
    const char *target;  /* the user's path, with links followed */
    const char *staging; /* the name just before the commit */
    bool is_staged;
    p2b_spool *spool;
};

static const char *spare_name(p2b_context *ctx, const char *beside)
{
    unsigned long long token;
    if (getrandom(&token, sizeof token, 0) < 0)
        p2b_fail_errno(ctx, "write", beside);
    return p2b_format(ctx, "%s/.pt2bridge-%016llx", p2b_folder_of(ctx, beside), token);
}

static void discard(void *resource)
{
    p2b_output *output = resource;
    if (output->is_staged)
        unlink(output->staging);
}

/* A file without a name leaves nothing behind even if the process is killed. Network file systems have none. */
static void open_draft(p2b_output *output)
{
    p2b_file *file = output->file;
    if (access("/proc/self/fd", X_OK) == 0)
        file->descriptor = open(p2b_folder_of(output->ctx, output->target), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (file->descriptor >= 0)
        return;
    file->descriptor = open(output->staging, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    if (file->descriptor < 0)
        p2b_fail_errno(output->ctx, "write", file->path);
    output->is_staged = true;
}

p2b_output *p2b_output_create(p2b_context *ctx, const char *path, int64_t size)
{
    struct stat older;
    bool replaces = stat(path, &older) == 0;
    if (replaces && !S_ISREG(older.st_mode))
        p2b_fail(ctx, P2B_SYSTEM, "cannot write %s: it is %s", path,
                 S_ISDIR(older.st_mode) ? "a folder" : "not a regular file");

    p2b_output *output = P2B_NEW(ctx, p2b_output, 1);
    *output = (p2b_output){.ctx = ctx, .file = p2b_file_new(ctx, path), .target = p2b_resolve_path(ctx, path)};
    output->staging = spare_name(ctx, output->target);
    output->spool = p2b_spool_new(ctx, output->file);
    p2b_on_close(ctx, discard, output);
    open_draft(output);
    if (replaces) /* a private model stays private */
        (void)fchmod(output->file->descriptor, older.st_mode & 0777);
    /* Writing into claimed space is faster, and a full disk shows at once. Not every file system can claim. */
    if (size && fallocate(output->file->descriptor, FALLOC_FL_KEEP_SIZE, 0, size) != 0 && errno == ENOSPC)
        p2b_fail_errno(ctx, "write", path);
    return output;
}

void p2b_output_write(p2b_output *output, const void *bytes, size_t size)
{
    p2b_spool_append(output->spool, bytes, size);
}

int64_t p2b_output_size(const p2b_output *output)
{
    return p2b_spool_size(output->spool);
}

void p2b_output_patch(p2b_output *output, int64_t offset, const void *bytes, size_t size)
{
    p2b_spool_patch(output->spool, offset, bytes, size);
}

void p2b_output_pad(p2b_output *output, int64_t offset)
{
    while (p2b_output_size(output) < offset)
        p2b_output_write(output, "", 1);
}

static void stage(p2b_output *output)
{
    p2b_file *file = output->file;
    p2b_spool_finish(output->spool);
    if (!output->is_staged) {
        const char *draft = p2b_format(output->ctx, "/proc/self/fd/%d", file->descriptor);
        if (linkat(AT_FDCWD, draft, AT_FDCWD, output->staging, AT_SYMLINK_FOLLOW) != 0)
            p2b_fail_errno(output->ctx, "write", file->path);
        output->is_staged = true;
    }
    int closed = close(file->descriptor); /* a network file system reports write errors here */
    file->descriptor = -1;
    if (closed != 0)
        p2b_fail_errno(output->ctx, "write", file->path);
}

static bool publish(p2b_output *output)
{
    output->is_staged = rename(output->staging, output->target) != 0;
    return !output->is_staged;
}

/* Two renames cannot be one step, so the older companion is kept aside until both have worked. */
static void publish_both(p2b_output *output, p2b_output *companion)
{
    p2b_context *ctx = output->ctx;
    const char *aside = spare_name(ctx, companion->target);
    bool had_older = rename(companion->target, aside) == 0;
    if (!had_older && errno != ENOENT)
        p2b_fail_errno(ctx, "write", companion->file->path);
    if (publish(companion) && publish(output)) {
        unlink(aside);
        return;
    }
    int cause = errno;
    (void)(had_older ? rename(aside, companion->target) : unlink(companion->target));
    errno = cause;
    p2b_fail_errno(ctx, "write", output->file->path);
}

void p2b_output_commit(p2b_output *output, p2b_output *companion)
{
    stage(output);
    if (companion) {
        stage(companion);
        publish_both(output, companion);
    } else if (!publish(output)) {
        p2b_fail_errno(output->ctx, "write", output->file->path);
    }
}
