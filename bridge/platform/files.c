#include "bridge/platform/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

int p2b_open_to_read(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static int create(const char *path, int flags, bool is_private)
{
    return open(path, flags | O_WRONLY | O_CLOEXEC, is_private ? S_IRUSR | S_IWUSR : DEFFILEMODE);
}

int p2b_create(const char *path, bool is_private)
{
    return create(path, O_CREAT | O_EXCL, is_private);
}

int p2b_create_unnamed(const char *folder, bool is_private)
{
    return access("/proc/self/fd", X_OK) == 0 ? create(folder, O_TMPFILE, is_private) : -1;
}

bool p2b_give_name(int descriptor, const char *path)
{
    char link[32];
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return linkat(AT_FDCWD, link, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

int p2b_create_scratch(char *pattern)
{
    int descriptor = mkostemp(pattern, O_CLOEXEC);
    if (descriptor >= 0)
        unlink(pattern);
    return descriptor;
}

FILE *p2b_stream_on(int descriptor)
{
    return fdopen(descriptor, "w");
}

int64_t p2b_read_at(int descriptor, int64_t offset, void *bytes, size_t size)
{
    return TEMP_FAILURE_RETRY(pread(descriptor, bytes, size, offset));
}

bool p2b_write_at(int descriptor, int64_t offset, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = pwrite(descriptor, (const char *)bytes + done, size - done, offset + (int64_t)done);
        if (put < 0 && errno != EINTR)
            return false;
        done += put > 0 ? (size_t)put : 0;
    }
    return true;
}

bool p2b_claim_space(int descriptor, int64_t size)
{
    return fallocate(descriptor, FALLOC_FL_KEEP_SIZE, 0, size) == 0 || errno != ENOSPC;
}

bool p2b_sync_file(int descriptor)
{
    return fsync(descriptor) == 0 || errno == EINVAL;
}

void p2b_sync_folder(const char *path)
{
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return;
    (void)fsync(folder);
    close(folder);
}

bool p2b_close(int descriptor)
{
    return close(descriptor) == 0;
}
