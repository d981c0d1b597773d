#include <errno.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "bridge/platform/files.h"

#define ACCESS_LIST "system.posix_acl_access"

enum {
    LONGEST_LIST = 4096
};

/* Without a list to copy, the one that the folder gave to the new file must go. */
static bool copy_list(int descriptor, const char *pattern)
{
    char list[LONGEST_LIST];
    ssize_t size = getxattr(pattern, ACCESS_LIST, list, sizeof list);
    if (size >= 0)
        return fsetxattr(descriptor, ACCESS_LIST, list, (size_t)size, 0) == 0;
    if (errno != ENODATA && errno != ENOTSUP)
        return false;
    return fremovexattr(descriptor, ACCESS_LIST) == 0 || errno == ENODATA || errno == ENOTSUP;
}

void p2b_copy_access(int descriptor, const char *pattern, const char *older)
{
    struct stat facts;
    mode_t allowed = stat(older, &facts) == 0 ? facts.st_mode : ACCESSPERMS;
    if (stat(pattern, &facts) != 0)
        return;
    mode_t mode = facts.st_mode & allowed & ACCESSPERMS;
    /* The group's permissions would apply to other people, so those get no more than everyone has. */
    if (fchown(descriptor, (uid_t)-1, facts.st_gid) != 0 || !copy_list(descriptor, pattern))
        mode &= ~(mode_t)S_IRWXG | (mode & S_IRWXO) << 3;
    (void)fchmod(descriptor, mode);
    (void)!fchown(descriptor, facts.st_uid, (gid_t)-1); /* only the superuser may */
}
