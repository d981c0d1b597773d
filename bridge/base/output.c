#include "bridge/base/output.h"

#include <errno.h>

#include "bridge/base/async_writer.h"
#include "bridge/base/destination.h"
#include "bridge/base/progress.h"
#include "bridge/platform/system.h"

struct p2b_output {
    p2b_context *ctx;
    const char *path, *target, *folder; /* as the user gave it, with links followed, and the folder of that */
    const char *model;                  /* of which this file holds a part, or NULL */
    p2b_file *draft;
    p2b_file *stream;    /* takes the draft's bytes at the commit. NULL if the draft is renamed */
    const char *staging; /* the draft's name just before the commit */
    const char *aside;   /* where the older file waits until the whole commit has worked */
    bool replaces, is_staged, has_aside;
    p2b_async_writer *writer; /* NULL for an adopted file */
};

static const char *spare_name(p2b_context *ctx, const char *beside)
{
    uint64_t token;
    if (!p2b_random_token(&token))
        p2b_fail_errno(ctx, "write", beside);
    return p2b_beside(ctx, beside, p2b_format(ctx, ".pt2bridge-%016llx", (unsigned long long)token));
}

static void discard(void *resource)
{
    p2b_output *output = resource;
    if (output->is_staged)
        p2b_remove_file(output->staging);
}

/* The file whose readers may read this one, so that a private model stays private. NULL if the umask decides. */
static const char *access_pattern(const p2b_output *output)
{
    return output->model && p2b_exists(output->model) ? output->model : output->replaces ? output->target : NULL;
}

/* A file without a name leaves nothing behind even if the process is killed. Only Linux has them, off the network. */
static void open_draft(p2b_output *output)
{
    p2b_file *file = output->draft = p2b_file_new(output->ctx, output->path);
    const char *pattern = access_pattern(output);
    output->staging = spare_name(output->ctx, output->target);
    file->descriptor = p2b_create_unnamed(output->folder, pattern != NULL);
    if (file->descriptor < 0) {
        file->descriptor = p2b_create(output->staging, pattern != NULL);
        output->is_staged = file->descriptor >= 0;
    }
    if (file->descriptor < 0)
        p2b_fail_errno(output->ctx, "write", output->path);
    if (pattern)
        p2b_copy_access(file->descriptor, pattern, output->target);
}

static p2b_output *new_output(p2b_context *ctx, const char *path, const char *model, bool is_text)
{
    p2b_destination place = p2b_destination_of(ctx, path);
    const p2b_context *whole = p2b_outermost(ctx);
    for (size_t i = 0; place.exists && i < whole->input_paths.count; i++)
        if (p2b_same_file(path, whole->input_paths.at[i]))
            p2b_fail(ctx, P2B_USAGE, "the output %s would replace the input %s", path, whole->input_paths.at[i]);

    p2b_output *output = P2B_NEW(ctx, p2b_output, 1);
    *output = (p2b_output){ctx, path, place.target, p2b_folder_of(ctx, place.target), model};
    output->stream = place.is_stream ? p2b_open_stream(ctx, path) : NULL;
    output->replaces = place.exists && !place.is_stream;
    if (output->stream && !is_text && p2b_is_terminal(output->stream->descriptor))
        p2b_fail(ctx, P2B_USAGE, "%s is a terminal, and the output is binary: redirect it, or name a file", path);
    output->aside = spare_name(ctx, output->target);
    p2b_on_close(ctx, discard, output);
    return output;
}

/* A stream gets nothing before the whole has been written: damage may yet be found, and zip headers are patched. */
static p2b_output *start_writing(p2b_output *output, int64_t size)
{
    if (output->stream)
        output->draft = p2b_file_scratch(output->ctx);
    else
        open_draft(output);
    output->writer = p2b_async_writer_new(output->ctx, output->draft);
    /* Writing into claimed space is faster, and a full disk shows at once. */
    if (size && !p2b_claim_space(output->draft->descriptor, size))
        p2b_fail_errno(output->ctx, "write", output->draft->path);
    p2b_expect_bytes(output->ctx, size);
    return output;
}

p2b_output *p2b_output_create(p2b_context *ctx, const char *path, int64_t size)
{
    return p2b_output_create_part(ctx, path, size, NULL);
}

p2b_output *p2b_output_create_part(p2b_context *ctx, const char *path, int64_t size, const char *model)
{
    return start_writing(new_output(ctx, path, model, false), size);
}

p2b_output *p2b_output_of_text(p2b_context *ctx, const char *path, p2b_buffer text)
{
    p2b_output *output = start_writing(new_output(ctx, path, NULL, true), (int64_t)text.count);
    p2b_output_write(output, text.at, text.count);
    return output;
}

p2b_output *p2b_output_adopt(p2b_context *ctx, const char *path, const char *draft, const char *model)
{
    p2b_output *output = new_output(ctx, path, model, false);
    output->draft = p2b_file_new(ctx, draft);
    p2b_file_wake(ctx, output->draft);
    output->staging = draft;
    output->is_staged = true;
    return output;
}

p2b_output *p2b_output_copy(p2b_context *ctx, const char *path, const p2b_output *adopted)
{
    const p2b_file *draft = adopted->draft;
    p2b_output *output = p2b_output_create_part(ctx, path, draft->size, adopted->model);
    while (p2b_output_size(output) < draft->size) {
        size_t size = (size_t)(draft->size - p2b_output_size(output));
        void *room = p2b_output_room(output, &size);
        p2b_file_read(ctx, draft, p2b_output_size(output), room, size);
        p2b_output_write(output, room, size);
    }
    return output;
}

void p2b_output_write(p2b_output *output, const void *bytes, size_t size)
{
    p2b_async_writer_append(output->writer, bytes, size);
    p2b_advance(output->ctx, (int64_t)size);
}

void *p2b_output_room(p2b_output *output, size_t *size)
{
    return p2b_async_writer_room(output->writer, size);
}

int64_t p2b_output_size(const p2b_output *output)
{
    return p2b_async_writer_size(output->writer);
}

void p2b_output_patch(p2b_output *output, int64_t offset, const void *bytes, size_t size)
{
    p2b_async_writer_patch(output->writer, offset, bytes, size);
}

void p2b_output_pad(p2b_output *output, int64_t offset)
{
    static const char ZEROS[512];
    for (int64_t left; (left = offset - p2b_output_size(output)) > 0;)
        p2b_output_write(output, ZEROS, (size_t)p2b_least(left, sizeof ZEROS));
}

void p2b_output_skip(p2b_output *output, int64_t size)
{
    p2b_async_writer_skip(output->writer, size);
}

void p2b_output_flush(p2b_output *output)
{
    p2b_async_writer_finish(output->writer);
}

void p2b_output_fill(p2b_context *own, const p2b_output *output, int64_t offset, const void *bytes, size_t size)
{
    /* A longer write gets huge pages, which cost far more to clear on a virtual machine. */
    const int64_t most = 256 << 10;
    for (int64_t done = 0, piece; done < (int64_t)size; done += piece) {
        piece = p2b_least(most - (offset + done) % most, (int64_t)size - done);
        if (!p2b_write_at(output->draft->descriptor, offset + done, (const char *)bytes + done, (size_t)piece))
            p2b_fail_errno(own, "write", output->draft->path);
    }
}

static void stage(p2b_output *output, bool is_durable)
{
    p2b_file *file = output->draft;
    if (output->writer) {
        p2b_async_writer_finish(output->writer);
        file->size = p2b_output_size(output);
    }
    if (output->stream)
        return;
    if (!output->writer && access_pattern(output))
        p2b_copy_access(file->descriptor, access_pattern(output), output->target);
    else if (!output->writer)
        p2b_give_usual_access(file->descriptor, output->aside);
    if (is_durable && !p2b_sync_file(file->descriptor))
        p2b_fail_errno(output->ctx, "write", output->path);
    if (!output->is_staged && !p2b_give_name(file->descriptor, output->staging))
        p2b_fail_errno(output->ctx, "write", output->path);
    output->is_staged = true;
    bool is_closed = p2b_close(file->descriptor);
    file->descriptor = -1;
    if (!is_closed)
        p2b_fail_errno(output->ctx, "write", output->path);
}

static void require_other_targets(const p2b_output *a, const p2b_output *b)
{
    if (p2b_same_name(p2b_name_of(a->target), p2b_name_of(b->target)) && p2b_same_file(a->folder, b->folder) &&
        !p2b_same_file(a->path, P2B_NULL_DEVICE))
        p2b_fail(a->ctx, P2B_USAGE, "the outputs %s and %s are one file", a->path, b->path);
}

/* Several renames cannot be one step, so each but the last keeps the older file aside. */
static bool publish(p2b_output *output, bool is_last)
{
    output->has_aside = !is_last && p2b_rename(output->target, output->aside);
    if (!is_last && !output->has_aside && errno != ENOENT)
        return false;
    output->is_staged = !p2b_rename(output->staging, output->target);
    return !output->is_staged;
}

static _Noreturn void take_back(p2b_output *const *files, size_t count)
{
    int cause = errno;
    for (size_t i = 0; i < count; i++)
        if (files[i]->has_aside)
            p2b_rename(files[i]->aside, files[i]->target);
        else if (!files[i]->is_staged)
            p2b_remove_file(files[i]->target);
    errno = cause;
    p2b_fail_errno(files[0]->ctx, "write", files[0]->path);
}

static void publish_all(p2b_output *const *files, size_t count, bool is_durable)
{
    for (size_t i = count; i--;)
        if (!publish(files[i], i == 0))
            take_back(files + i, count - i);
    for (size_t i = 0; i < count; i++)
        if (files[i]->has_aside)
            p2b_remove_file(files[i]->aside);
    /* It is too late to fail, and no need: without this, a crash leaves the older file or the new one, each whole. */
    for (size_t i = 0; is_durable && i < count; i++)
        p2b_sync_folder(files[i]->folder);
}

void p2b_output_commit(p2b_output *const *outputs, size_t count)
{
    p2b_context *ctx = outputs[0]->ctx;
    P2B_VECTOR(p2b_output *) all = {0}, files = {0};
    bool is_durable = false; /* a crash can take nothing from the user unless an older file goes */
    for (size_t i = 0; i < count; i++)
        if (outputs[i])
            P2B_PUSH(ctx, all, outputs[i]);
    for (size_t i = 0; i < all.count; i++) {
        for (size_t j = 0; j < i; j++)
            require_other_targets(all.at[j], all.at[i]);
        if (!all.at[i]->stream)
            P2B_PUSH(ctx, files, all.at[i]);
        is_durable |= all.at[i]->replaces;
    }
    for (size_t i = 0; i < all.count; i++)
        stage(all.at[i], is_durable);
    p2b_poll(ctx);
    for (size_t i = 0; i < all.count; i++)
        if (all.at[i]->stream)
            p2b_send_to_stream(ctx, all.at[i]->stream, all.at[i]->draft);
    publish_all(files.at, files.count, is_durable);
}
