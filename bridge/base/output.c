#include "bridge/base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bridge/base/progress.h"
#include "bridge/base/spool.h"
#include "bridge/base/text.h"

struct p2b_output {
    p2b_context *ctx;
    p2b_file *file;
    const char *target;  /* the user's path, with links followed */
    const char *staging; /* the name just before the commit */
    const char *aside;   /* where the older file waits until the whole commit has worked */
    bool is_staged, has_aside;
    mode_t permissions; /* of the older file, so that a private model stays private; 0 without one */
    p2b_spool *spool;   /* NULL for an adopted file */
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

static p2b_output *new_output(p2b_context *ctx, const char *path)
{
    struct stat older;
    bool replaces = stat(path, &older) == 0;
    if (replaces && !S_ISREG(older.st_mode))
        p2b_fail(ctx, P2B_SYSTEM, "cannot write %s: it is %s", path,
                 S_ISDIR(older.st_mode) ? "a folder" : "not a regular file");
    const p2b_context *whole = p2b_outermost(ctx);
    for (size_t i = 0; replaces && i < whole->input_paths.count; i++)
        if (p2b_same_file(path, whole->input_paths.at[i]))
            p2b_fail(ctx, P2B_USAGE, "the output %s would replace the input %s", path, whole->input_paths.at[i]);

    p2b_output *output = P2B_NEW(ctx, p2b_output, 1);
    *output = (p2b_output){.ctx = ctx,
                           .file = p2b_file_new(ctx, path),
                           .target = p2b_resolve_path(ctx, path),
                           .permissions = replaces ? older.st_mode & 0777 : 0};
    output->aside = spare_name(ctx, output->target);
    p2b_on_close(ctx, discard, output);
    return output;
}

p2b_output *p2b_output_create(p2b_context *ctx, const char *path, int64_t size)
{
    p2b_output *output = new_output(ctx, path);
    output->staging = spare_name(ctx, output->target);
    output->spool = p2b_spool_new(ctx, output->file);
    open_draft(output);
    if (output->permissions)
        (void)fchmod(output->file->descriptor, output->permissions);
    /* Writing into claimed space is faster, and a full disk shows at once. Not every file system can claim. */
    if (size && fallocate(output->file->descriptor, FALLOC_FL_KEEP_SIZE, 0, size) != 0 && errno == ENOSPC)
        p2b_fail_errno(ctx, "write", path);
    p2b_expect_bytes(ctx, size);
    return output;
}

p2b_output *p2b_output_adopt(p2b_context *ctx, const char *path, const char *draft)
{
    p2b_output *output = new_output(ctx, path);
    output->staging = draft;
    output->is_staged = true;
    if (output->permissions)
        (void)chmod(draft, output->permissions);
    return output;
}

void p2b_output_write(p2b_output *output, const void *bytes, size_t size)
{
    p2b_spool_append(output->spool, bytes, size);
    p2b_advance(output->ctx, (int64_t)size);
}

void *p2b_output_room(p2b_output *output, size_t *size)
{
    return p2b_spool_room(output->spool, size);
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
    if (!output->spool)
        return;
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

static void require_other_targets(const p2b_output *a, const p2b_output *b)
{
    p2b_context *ctx = a->ctx;
    if (p2b_same_text(p2b_name_of(a->target), p2b_name_of(b->target)) &&
        p2b_same_file(p2b_folder_of(ctx, a->target), p2b_folder_of(ctx, b->target)))
        p2b_fail(ctx, P2B_USAGE, "the outputs %s and %s are one file", a->file->path, b->file->path);
}

/* Several renames cannot be one step, so each but the last keeps the older file aside. */
static bool publish(p2b_output *output, bool is_last)
{
    output->has_aside = !is_last && rename(output->target, output->aside) == 0;
    if (!is_last && !output->has_aside && errno != ENOENT)
        return false;
    output->is_staged = rename(output->staging, output->target) != 0;
    return !output->is_staged;
}

static _Noreturn void take_back(p2b_output *const *outputs, size_t count)
{
    int cause = errno;
    for (size_t i = 0; i < count; i++)
        if (outputs[i] && outputs[i]->has_aside)
            (void)rename(outputs[i]->aside, outputs[i]->target);
        else if (outputs[i] && !outputs[i]->is_staged)
            unlink(outputs[i]->target);
    errno = cause;
    p2b_fail_errno(outputs[0]->ctx, "write", outputs[0]->file->path);
}

void p2b_output_commit(p2b_output *const *outputs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; outputs[i] && j < i; j++)
            if (outputs[j])
                require_other_targets(outputs[j], outputs[i]);
    for (size_t i = 0; i < count; i++)
        if (outputs[i])
            stage(outputs[i]);
    p2b_poll(outputs[0]->ctx);
    for (size_t i = count; i--;)
        if (outputs[i] && !publish(outputs[i], i == 0))
            take_back(outputs + i, count - i);
    for (size_t i = 0; i < count; i++)
        if (outputs[i] && outputs[i]->has_aside)
            unlink(outputs[i]->aside);
}
