#include <sched.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bridge/platform/posix/posix.h"

enum {
    HUGE_PAGE = 2 << 20
};

/* The wheels' glibc has no function for it. */
bool p2b_random_token(uint64_t *token)
{
    return syscall(SYS_getrandom, token, sizeof *token, 0) >= 0;
}

const char *p2b_error_text(int error, char *room, size_t size)
{
    return strerror_r(error, room, size);
}

bool p2b_has_borrowed_rights(void)
{
    return getauxval(AT_SECURE);
}

char **p2b_environment(void)
{
    return environ;
}

void p2b_prefer_huge_pages(void *memory, size_t size)
{
    size_t skipped = -(uintptr_t)memory % HUGE_PAGE;
    if (size >= skipped + HUGE_PAGE)
        (void)madvise((char *)memory + skipped, (size - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

int p2b_core_count(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

bool p2b_open_channel(int ends[2])
{
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
}
