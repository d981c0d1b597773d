#include <unistd.h>

#include "bridge/platform/posix/posix.h"

void p2b_copy_access(int descriptor, const char *pattern, const char *older)
{
    struct stat facts;
    mode_t allowed = stat(older, &facts) == 0 ? facts.st_mode : ACCESSPERMS;
    if (stat(pattern, &facts) != 0)
        return;
    mode_t mode = facts.st_mode & allowed & ACCESSPERMS;
    /* The group's permissions would apply to other people, so those get no more than everyone has. */
    if (fchown(descriptor, (uid_t)-1, facts.st_gid) != 0 || !p2b_copy_access_list(descriptor, pattern))
        mode &= ~(mode_t)S_IRWXG | (mode & S_IRWXO) << 3;
    (void)fchmod(descriptor, mode);
    (void)!fchown(descriptor, facts.st_uid, (gid_t)-1); /* only the superuser may */
}

/* A folder's permissions do not pass to its files. */
void p2b_give_usual_access(int descriptor __attribute__((unused)), const char *unused_path __attribute__((unused)))
{
}
