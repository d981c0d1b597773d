#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "bridge/platform/posix/posix.h"

int p2b_open_to_read(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

int p2b_create(const char *path, bool is_private)
{
    return open(path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, P2B_MODE(is_private));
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
    return P2B_UNINTERRUPTED(pread(descriptor, bytes, size, offset));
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

void p2b_sync_folder(const char *path)
{
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return;
    (void)p2b_sync_file(folder);
    close(folder);
}

bool p2b_close(int descriptor)
{
    return close(descriptor) == 0;
}
