#include "bridge/base/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bridge/base/progress.h"
#include "bridge/base/text.h"

enum {
    MOST_LINKS = 40, /* as in Linux */
    PIECE_SIZE = 64 * 1024,
    SLICE_MILLISECONDS = 100
};

/* Such a link's text is no path to rely on: the file may have no name, or be open for appending. */
static bool names_descriptor(p2b_context *ctx, const char *path)
{
    return p2b_same_file(p2b_folder_of(ctx, path), "/proc/self/fd");
}

static const char *follow_links(p2b_context *ctx, const char *path)
{
    char text[PATH_MAX];
    for (int i = 0; i < MOST_LINKS && !names_descriptor(ctx, path); i++) {
        ssize_t length = readlink(path, text, sizeof text);
        if (length <= 0)
            break;
        int folder_length = *text == '/' ? 0 : (int)(p2b_name_of(path) - path);
        path = p2b_format(ctx, "%.*s%.*s", folder_length, path, (int)length, text);
    }
    return path;
}

p2b_destination p2b_destination_of(p2b_context *ctx, const char *path)
{
    struct stat facts = {0};
    bool exists = stat(path, &facts) == 0;
    if (!exists && errno != ENOENT) /* also a loop of links, or a link that the system forbids us to follow */
        p2b_fail_errno(ctx, "write", path);
    const char *target = follow_links(ctx, path);
    bool is_stream = S_ISFIFO(facts.st_mode) || S_ISCHR(facts.st_mode) || names_descriptor(ctx, target);
    if (exists && !is_stream && !S_ISREG(facts.st_mode))
        p2b_fail(ctx, P2B_SYSTEM, "cannot write %s: it is %s", path,
                 S_ISDIR(facts.st_mode) ? "a folder" : "not a regular file");
    return (p2b_destination){target, exists, is_stream};
}

static bool is_pipe(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISFIFO(facts.st_mode);
}

p2b_file *p2b_open_stream(p2b_context *ctx, const char *path)
{
    p2b_file *stream = p2b_file_new(ctx, path);
    const char *target = follow_links(ctx, path);
    bool is_open = names_descriptor(ctx, target) && access(target, F_OK) == 0, may_wait = is_pipe(path);
    for (;; poll(NULL, 0, SLICE_MILLISECONDS)) {
        p2b_poll(ctx);
        stream->descriptor = is_open ? fcntl((int)strtol(p2b_name_of(target), NULL, 10), F_DUPFD_CLOEXEC, 0)
                                     : open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
        if (stream->descriptor >= 0)
            return stream;
        if (errno != ENXIO || !may_wait)
            p2b_fail_errno(ctx, "write", path);
    }
}

/* SIGPIPE would end the caller's process, so it is held back and then taken. */
static ssize_t write_without_signal(int descriptor, const void *bytes, size_t size)
{
    sigset_t broken_pipe, earlier;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &earlier);
    ssize_t put = write(descriptor, bytes, size);
    int cause = errno;
    if (put < (ssize_t)size)
        sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &earlier, NULL);
    errno = cause;
    return put;
}

static void send_piece(p2b_context *ctx, const p2b_file *stream, const char *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        p2b_poll(ctx);
        if (poll(&(struct pollfd){stream->descriptor, POLLOUT}, 1, SLICE_MILLISECONDS) <= 0)
            continue;
        ssize_t put = write_without_signal(stream->descriptor, bytes + done, size - done);
        if (put < 0 && errno != EINTR && errno != EAGAIN)
            p2b_fail_errno(ctx, "write", stream->path);
        done += put > 0 ? (size_t)put : 0;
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
