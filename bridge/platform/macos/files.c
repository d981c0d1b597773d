#include <fcntl.h>
#include <strings.h>
#include <sys/acl.h>
#include <unistd.h>

#include "bridge/platform/posix/posix.h"

const char p2b_descriptor_folder[] = "/dev/fd";

bool p2b_same_name(const char *name, const char *other)
{
    return strcasecmp(name, other) == 0;
}

bool p2b_claim_space(int descriptor, int64_t size)
{
    fstore_t claim = {.fst_flags = F_ALLOCATEALL, .fst_posmode = F_PEOFPOSMODE, .fst_length = size};
    return fcntl(descriptor, F_PREALLOCATE, &claim) == 0 || errno != ENOSPC;
}

/* Here fsync leaves the bytes in the drive's cache, but it is all that some file systems have. */
bool p2b_sync_file(int descriptor)
{
    return fcntl(descriptor, F_FULLFSYNC) == 0 || fsync(descriptor) == 0 || errno == EINVAL || errno == ENOTSUP;
}

/* An empty list takes the place of the one that the folder gave to the new file. */
bool p2b_copy_access_list(int descriptor, const char *pattern)
{
    acl_t list = acl_get_file(pattern, ACL_TYPE_EXTENDED);
    if (!list && (errno == ENOENT || errno == ENOTSUP))
        list = acl_init(0);
    if (!list)
        return false;
    bool is_copied = acl_set_fd_np(descriptor, list, ACL_TYPE_EXTENDED) == 0 || errno == ENOTSUP;
    acl_free(list);
    return is_copied;
}

ssize_t p2b_write_unsignalled(int descriptor, const void *bytes, size_t size)
{
    int earlier = fcntl(descriptor, F_GETNOSIGPIPE);
    fcntl(descriptor, F_SETNOSIGPIPE, 1);
    ssize_t put = write(descriptor, bytes, size);
    int cause = errno;
    fcntl(descriptor, F_SETNOSIGPIPE, earlier > 0);
    errno = cause;
    return put;
}
