/* For the systems that cannot give a name to a file that has none: all but Linux. */
#include <errno.h>

#include "bridge/platform/files.h"

#ifndef __linux__

int p2b_create_unnamed(const char *folder __attribute__((unused)), bool is_private __attribute__((unused)))
{
    errno = ENOTSUP;
    return -1;
}

bool p2b_give_name(int descriptor __attribute__((unused)), const char *path __attribute__((unused)))
{
    errno = ENOTSUP;
    return false;
}

#endif
