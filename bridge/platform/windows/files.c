#include <fcntl.h>
#include <io.h>

#include "bridge/platform/windows/win32.h"

enum {
    LONGEST_TRANSFER = 16 << 20 /* a network drive rejects long ones */
};

HANDLE p2b_open_handle(const char *path, DWORD access, DWORD creation, DWORD flags, SECURITY_ATTRIBUTES *security)
{
    p2b_wide_path wide;
    if (!p2b_widen_path(path, wide))
        return INVALID_HANDLE_VALUE;
    HANDLE file = CreateFileW(wide, access, P2B_EVERY_SHARE, security, creation, flags, NULL);
    if (file == INVALID_HANDLE_VALUE)
        p2b_note_error();
    return file;
}

int p2b_descriptor_for(HANDLE handle)
{
    if (handle == INVALID_HANDLE_VALUE)
        return -1;
    int descriptor = _open_osfhandle((intptr_t)handle, _O_NOINHERIT);
    if (descriptor < 0)
        CloseHandle(handle);
    return descriptor;
}

HANDLE p2b_handle_of(int descriptor)
{
    return (HANDLE)_get_osfhandle(descriptor); // NOLINT(performance-no-int-to-ptr): that is how it comes
}

/* The flag opens a folder too, so that the caller can tell what it is. */
int p2b_open_to_read(const char *path)
{
    return p2b_descriptor_for(p2b_open_handle(path, GENERIC_READ, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL));
}

static int create(const char *path, bool is_private, DWORD flags)
{
    SECURITY_ATTRIBUTES security = {sizeof security};
    if (is_private && !p2b_private_security(&security))
        return -1;
    HANDLE file = p2b_open_handle(path, GENERIC_READ | GENERIC_WRITE, CREATE_NEW, flags, &security);
    LocalFree(security.lpSecurityDescriptor);
    return p2b_descriptor_for(file);
}

int p2b_create(const char *path, bool is_private)
{
    return create(path, is_private, FILE_ATTRIBUTE_NORMAL);
}

int p2b_create_scratch(char *pattern)
{
    return p2b_fill_pattern(pattern) ? create(pattern, true, FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE) : -1;
}

FILE *p2b_stream_on(int descriptor)
{
    return _fdopen(descriptor, "wb");
}

static OVERLAPPED place_at(int64_t offset)
{
    return (OVERLAPPED){.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
}

static DWORD one_transfer(size_t size)
{
    return size < LONGEST_TRANSFER ? (DWORD)size : LONGEST_TRANSFER;
}

int64_t p2b_read_at(int descriptor, int64_t offset, void *bytes, size_t size)
{
    OVERLAPPED place = place_at(offset);
    DWORD got = 0;
    bool is_read = ReadFile(p2b_handle_of(descriptor), bytes, one_transfer(size), &got, &place) ||
                   GetLastError() == ERROR_HANDLE_EOF || p2b_note_error();
    return is_read ? (int64_t)got : -1;
}

bool p2b_write_at(int descriptor, int64_t offset, const void *bytes, size_t size)
{
    DWORD put;
    for (size_t done = 0; done < size; done += put) {
        OVERLAPPED place = place_at(offset + (int64_t)done);
        if (!WriteFile(p2b_handle_of(descriptor), (const char *)bytes + done, one_transfer(size - done), &put, &place))
            return p2b_note_error();
    }
    return true;
}

bool p2b_claim_space(int descriptor, int64_t size)
{
    FILE_ALLOCATION_INFO claim = {{.QuadPart = size}};
    return SetFileInformationByHandle(p2b_handle_of(descriptor), FileAllocationInfo, &claim, sizeof claim) ||
           p2b_note_error() || errno != ENOSPC;
}

/* This takes the right to write, and the descriptor may be for reading. */
bool p2b_sync_file(int descriptor)
{
    HANDLE file = ReOpenFile(p2b_handle_of(descriptor), GENERIC_WRITE, P2B_EVERY_SHARE, 0);
    if (file == INVALID_HANDLE_VALUE)
        return FlushFileBuffers(p2b_handle_of(descriptor)) || p2b_note_error();
    bool is_synced = FlushFileBuffers(file) || GetLastError() == ERROR_INVALID_FUNCTION || p2b_note_error();
    CloseHandle(file);
    return is_synced;
}

/* p2b_rename has waited for the disk. */
void p2b_sync_folder(const char *path __attribute__((unused)))
{
}

bool p2b_close(int descriptor)
{
    return _close(descriptor) == 0;
}
