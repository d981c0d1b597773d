#include <crt_externs.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bridge/platform/posix/posix.h"

bool p2b_random_token(uint64_t *token)
{
    arc4random_buf(token, sizeof *token);
    return true;
}

const char *p2b_error_text(int error, char *room, size_t size)
{
    (void)strerror_r(error, room, size);
    return room;
}

bool p2b_has_borrowed_rights(void)
{
    return issetugid();
}

char **p2b_environment(void)
{
    return *_NSGetEnviron();
}

void p2b_prefer_huge_pages(void *memory __attribute__((unused)), size_t size __attribute__((unused)))
{
}

int p2b_core_count(void)
{
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    return cores > 0 ? (int)cores : 1;
}

bool p2b_open_channel(int ends[2])
{
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return false;
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    return true;
}
