#include "bridge/base/destination.h"

#include <errno.h>

#include "bridge/base/progress.h"
#include "bridge/base/text.h"

enum {
    MOST_LINKS = 40, /* as in Linux */
    PIECE_SIZE = 64 * 1024
};

/* A descriptor's link is no path to rely on: the file may have no name, or be open for appending. */
static const char *follow_links(p2b_context *ctx, const char *path)
{
    char text[P2B_LONGEST_PATH];
    for (int i = 0, kept; i < MOST_LINKS && p2b_descriptor_named(path) < 0 && p2b_read_link(path, text, &kept); i++)
        path = p2b_format(ctx, "%.*s%s", kept, path, text);
    return path;
}

p2b_destination p2b_destination_of(p2b_context *ctx, const char *path)
{
    p2b_file_type type = p2b_path_facts(path).type;
    bool exists = type != P2B_NO_FILE;
    if (!exists && errno != ENOENT) /* also a loop of links, or a link that the system forbids us to follow */
        p2b_fail_errno(ctx, "write", path);
    const char *target = follow_links(ctx, path);
    bool is_stream = type == P2B_PIPE || type == P2B_CHARACTER_DEVICE || p2b_descriptor_named(target) >= 0;
    if (exists && !is_stream && type != P2B_REGULAR_FILE)
        p2b_fail(ctx, P2B_SYSTEM, "cannot write %s: it is %s", path,
                 type == P2B_FOLDER ? "a folder" : "not a regular file");
    return (p2b_destination){target, exists, is_stream};
}

p2b_file *p2b_open_stream(p2b_context *ctx, const char *path)
{
    p2b_file *stream = p2b_file_new(ctx, path);
    int named = p2b_descriptor_named(follow_links(ctx, path));
    bool may_wait = p2b_path_facts(path).type == P2B_PIPE;
    for (;; p2b_pause()) {
        p2b_poll(ctx);
        stream->descriptor = named >= 0 ? p2b_copy_descriptor(named) : p2b_open_to_send(path);
        if (stream->descriptor >= 0)
            return stream;
        if (errno != ENXIO || !may_wait)
            p2b_fail_errno(ctx, "write", path);
    }
}

static void send_piece(p2b_context *ctx, const p2b_file *stream, const char *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        p2b_poll(ctx);
        int64_t put =
            p2b_wait_for(stream->descriptor, true) ? p2b_send(stream->descriptor, bytes + done, size - done) : 0;
        if (put < 0)
            p2b_fail_errno(ctx, "write", stream->path);
        done += (size_t)put;
    }
}

void p2b_send_to_stream(p2b_context *ctx, const p2b_file *stream, const p2b_file *draft)
{
    char *piece = P2B_NEW(ctx, char, PIECE_SIZE);
    for (int64_t done = 0; done < draft->size; done += PIECE_SIZE) {
        size_t length = draft->size - done < PIECE_SIZE ? (size_t)(draft->size - done) : PIECE_SIZE;
        p2b_file_read(ctx, draft, done, piece, length);
        send_piece(ctx, stream, piece, length);
    }
}
