/* Windows takes text as UTF-16. */
#include <string.h>
#include <wchar.h>

#include "bridge/platform/windows/win32.h"

bool p2b_widen(const char *text, wchar_t *wide, int room)
{
    return MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, wide, room) || p2b_note_error();
}

bool p2b_narrow(const wchar_t *wide, char *text, int room)
{
    return WideCharToMultiByte(CP_UTF8, WC_ERR_INVALID_CHARS, wide, -1, text, room, NULL, NULL) || p2b_note_error();
}

bool p2b_widen_path(const char *path, p2b_wide_path wide)
{
    static const wchar_t LOCAL[] = L"\\\\?\\", REMOTE[] = L"\\\\?\\UNC";
    p2b_wide_path full;
    if (!p2b_widen(path, wide, P2B_LONGEST_PATH))
        return false;
    DWORD room = P2B_LONGEST_PATH - ARRAYSIZE(REMOTE), length = GetFullPathNameW(wide, room, full, NULL);
    if (length >= room)
        SetLastError(ERROR_INSUFFICIENT_BUFFER);
    if (!length || length >= room)
        return p2b_note_error();
    bool has_server = wcsncmp(full, L"\\\\", 2) == 0;
    bool has_prefix = has_server && (full[2] == '?' || full[2] == '.') && full[3] == '\\';
    wcscpy_s(wide, P2B_LONGEST_PATH, has_prefix ? L"" : has_server ? REMOTE : LOCAL);
    wcscat_s(wide, P2B_LONGEST_PATH, has_server && !has_prefix ? full + 1 : full);
    return true;
}

bool p2b_fill_pattern(char *pattern)
{
    static const char LETTERS[] = "0123456789abcdefghijklmnopqrstuvwxyz";
    uint64_t token;
    if (!p2b_random_token(&token))
        return false;
    for (char *at = strchr(pattern, 0) - strlen("XXXXXX"); *at; at++, token /= sizeof LETTERS - 1)
        *at = LETTERS[token % (sizeof LETTERS - 1)];
    return true;
}
