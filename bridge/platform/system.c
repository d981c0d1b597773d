#include "bridge/platform/system.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

enum {
    HUGE_PAGE = 2 << 20
};

double p2b_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

bool p2b_random_token(uint64_t *token)
{
    return getrandom(token, sizeof *token, 0) >= 0;
}

const char *p2b_error_text(int error, char *room, size_t size)
{
    return strerror_r(error, room, size);
}

const char *p2b_variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

bool p2b_matches_glob(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, 0) == 0;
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

const char *p2b_map_pages(int descriptor, size_t size)
{
    const char *pages = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void p2b_unmap_pages(const char *pages, size_t size)
{
    munmap((void *)pages, size);
}

void p2b_release_pages(const char *pages, size_t size)
{
    madvise((void *)pages, size, MADV_DONTNEED);
}
