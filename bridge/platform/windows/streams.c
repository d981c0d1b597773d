#include "bridge/platform/windows/win32.h"

enum {
    SLICE_MILLISECONDS = 100,
    LONGEST_PIECE = 64 << 10 /* a pipe that never waits takes a piece whole or not at all */
};

/* A device's path can also name a whole disk. */
int p2b_open_to_send(const char *path)
{
    HANDLE stream = p2b_open_handle(path, GENERIC_WRITE, OPEN_EXISTING, 0, NULL);
    if (stream == INVALID_HANDLE_VALUE || GetFileType(stream) != FILE_TYPE_DISK)
        return p2b_descriptor_for(stream);
    CloseHandle(stream);
    errno = ENOTSUP;
    return -1;
}

int p2b_copy_descriptor(int descriptor)
{
    HANDLE own = GetCurrentProcess(), copy;
    if (DuplicateHandle(own, p2b_handle_of(descriptor), own, &copy, 0, FALSE, DUPLICATE_SAME_ACCESS) ||
        p2b_note_error())
        return p2b_descriptor_for(copy);
    return -1;
}

/* _isatty takes NUL for one. A console that is open only for writing does not tell its mode. */
bool p2b_is_terminal(int descriptor)
{
    DWORD unused;
    return GetConsoleMode(p2b_handle_of(descriptor), &unused) ||
           WriteConsoleW(p2b_handle_of(descriptor), L"", 0, &unused, NULL);
}

void p2b_pause(void)
{
    Sleep(SLICE_MILLISECONDS);
}

/* A pipe cannot be waited on, nor asked for its room. One that is broken is ready, so that its use fails. */
bool p2b_wait_for(int descriptor, bool to_send)
{
    DWORD waiting = 0;
    ULONGLONG end = GetTickCount64() + SLICE_MILLISECONDS;
    while (!to_send && PeekNamedPipe(p2b_handle_of(descriptor), NULL, 0, NULL, &waiting, NULL) && !waiting) {
        if (GetTickCount64() >= end)
            return false;
        Sleep(1);
    }
    return true;
}

int64_t p2b_send(int descriptor, const void *bytes, size_t size)
{
    DWORD put = 0, piece = size < LONGEST_PIECE ? (DWORD)size : LONGEST_PIECE;
    if (!WriteFile(p2b_handle_of(descriptor), bytes, piece, &put, NULL) && !p2b_note_error())
        return -1;
    if (!put)
        Sleep(1);
    return put;
}

bool p2b_receive_byte(int descriptor, char *byte)
{
    DWORD got = 0;
    return (ReadFile(p2b_handle_of(descriptor), byte, 1, &got, NULL) || p2b_note_error()) && got;
}
