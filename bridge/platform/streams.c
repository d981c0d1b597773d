#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "bridge/platform/files.h"

enum {
    SLICE_MILLISECONDS = 100
};

int p2b_open_to_send(const char *path)
{
    return open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
}

int p2b_copy_descriptor(int descriptor)
{
    return fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
}

bool p2b_is_terminal(int descriptor)
{
    return isatty(descriptor);
}

void p2b_pause(void)
{
    poll(NULL, 0, SLICE_MILLISECONDS);
}

bool p2b_wait_for(int descriptor, bool to_send)
{
    return poll(&(struct pollfd){descriptor, to_send ? POLLOUT : POLLIN}, 1, SLICE_MILLISECONDS) > 0;
}

/* SIGPIPE would end the caller's process, so it is held back and then taken. */
int64_t p2b_send(int descriptor, const void *bytes, size_t size)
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
    return put < 0 && (cause == EINTR || cause == EAGAIN) ? 0 : put;
}

bool p2b_receive_byte(int descriptor, char *byte)
{
    return TEMP_FAILURE_RETRY(read(descriptor, byte, 1)) == 1;
}
