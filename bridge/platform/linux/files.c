#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "bridge/platform/posix/posix.h"

#define ACCESS_LIST "system.posix_acl_access"

enum {
    LONGEST_LIST = 4096
};

const char p2b_descriptor_folder[] = "/proc/self/fd";

bool p2b_same_name(const char *name, const char *other)
{
    return strcmp(name, other) == 0;
}

int p2b_create_unnamed(const char *folder, bool is_private)
{
    if (access(p2b_descriptor_folder, X_OK) != 0)
        return -1;
    return open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, P2B_MODE(is_private));
}

bool p2b_give_name(int descriptor, const char *path)
{
    char link[32];
    (void)snprintf(link, sizeof link, "%s/%d", p2b_descriptor_folder, descriptor);
    return linkat(AT_FDCWD, link, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

bool p2b_claim_space(int descriptor, int64_t size)
{
    return fallocate(descriptor, FALLOC_FL_KEEP_SIZE, 0, size) == 0 || errno != ENOSPC;
}

bool p2b_sync_file(int descriptor)
{
    return fsync(descriptor) == 0 || errno == EINVAL;
}

/* Without a list to copy, the one that the folder gave to the new file must go. */
bool p2b_copy_access_list(int descriptor, const char *pattern)
{
    char list[LONGEST_LIST];
    ssize_t size = getxattr(pattern, ACCESS_LIST, list, sizeof list);
    if (size >= 0)
        return fsetxattr(descriptor, ACCESS_LIST, list, (size_t)size, 0) == 0;
    if (errno != ENODATA && errno != ENOTSUP)
        return false;
    return fremovexattr(descriptor, ACCESS_LIST) == 0 || errno == ENODATA || errno == ENOTSUP;
}

/* The signal is held back, and then taken. */
ssize_t p2b_write_unsignalled(int descriptor, const void *bytes, size_t size)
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
