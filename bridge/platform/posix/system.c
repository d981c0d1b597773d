#include <fnmatch.h>
#include <locale.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "bridge/platform/posix/posix.h"

double p2b_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

const char *p2b_variable(const char *name, char room[P2B_LONGEST_PATH] __attribute__((unused)))
{
    const char *value = p2b_has_borrowed_rights() ? NULL : getenv(name);
    return value && *value ? value : NULL;
}

bool p2b_matches_glob(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, 0) == 0;
}

bool p2b_enter_plain_locale(p2b_locale *earlier)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    earlier->own = plain ? uselocale(plain) : NULL;
    return plain;
}

void p2b_leave_plain_locale(p2b_locale earlier)
{
    if (earlier.own)
        freelocale(uselocale(earlier.own));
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
