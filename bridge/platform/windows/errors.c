#include <string.h>

#include "bridge/platform/windows/win32.h"

enum {
    OF_WINDOWS = 1 << 16 /* errno holds this plus the code of an error that has no twin in C */
};

/* Those that callers tell apart, or that read better in C's words. */
static const struct {
    DWORD code;
    int twin;
} TWINS[] = {
    {ERROR_FILE_NOT_FOUND, ENOENT},
    {ERROR_PATH_NOT_FOUND, ENOENT},
    {ERROR_DISK_FULL, ENOSPC},
    {ERROR_HANDLE_DISK_FULL, ENOSPC},
    {ERROR_PIPE_BUSY, ENXIO},
    {ERROR_BROKEN_PIPE, EPIPE},
    {ERROR_NO_DATA, EPIPE},
    {ERROR_INSUFFICIENT_BUFFER, ENAMETOOLONG},
    {ERROR_NOT_ENOUGH_MEMORY, ENOMEM},
};

bool p2b_note_error(void)
{
    DWORD code = GetLastError();
    errno = OF_WINDOWS + (int)(code % OF_WINDOWS);
    for (size_t i = 0; i < ARRAYSIZE(TWINS); i++)
        if (TWINS[i].code == code)
            errno = TWINS[i].twin;
    return false;
}

const char *p2b_error_text(int error, char *room, size_t size)
{
    wchar_t text[256];
    if (error < OF_WINDOWS)
        return strerror_s(room, size, error) == 0 ? room : "unknown error";
    DWORD code = (DWORD)(error - OF_WINDOWS);
    DWORD length = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, NULL, code, 0, text,
                                  ARRAYSIZE(text), NULL);
    while (length && wcschr(L".\r\n ", text[length - 1]))
        text[--length] = 0;
    if (!length || !p2b_narrow(text, room, (int)size))
        (void)snprintf(room, size, "error %lu of Windows", code);
    return room;
}
