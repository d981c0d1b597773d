#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "bridge/platform/posix/posix.h"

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

int64_t p2b_send(int descriptor, const void *bytes, size_t size)
{
    ssize_t put = p2b_write_unsignalled(descriptor, bytes, size);
    return put < 0 && (errno == EINTR || errno == EAGAIN) ? 0 : put;
}

bool p2b_receive_byte(int descriptor, char *byte)
{
    return P2B_UNINTERRUPTED(read(descriptor, byte, 1)) == 1;
}
