#include <string.h>
#include <wchar.h>

#include "bridge/platform/windows/win32.h"

enum {
    RENAMING_TRIES = 10
};

/* For asking about it, which needs no right to read it. */
static HANDLE look_at(const char *path)
{
    return p2b_open_handle(path, 0, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
}

static p2b_file_facts facts_of(HANDLE file)
{
    BY_HANDLE_FILE_INFORMATION facts;
    DWORD kind = GetFileType(file);
    if (kind == FILE_TYPE_CHAR || kind == FILE_TYPE_PIPE)
        return (p2b_file_facts){kind == FILE_TYPE_PIPE ? P2B_PIPE : P2B_CHARACTER_DEVICE};
    if (!GetFileInformationByHandle(file, &facts)) {
        p2b_note_error();
        return (p2b_file_facts){P2B_NO_FILE};
    }
    return (p2b_file_facts){facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? P2B_FOLDER : P2B_REGULAR_FILE,
                            (int64_t)facts.nFileSizeHigh << 32 | facts.nFileSizeLow, facts.nNumberOfLinks};
}

p2b_file_facts p2b_descriptor_facts(int descriptor)
{
    return facts_of(p2b_handle_of(descriptor));
}

/* A device or a pipe is known by its path, since its other end would take a look for a connection. */
static p2b_file_type device_type(const char *path, p2b_wide_path wide)
{
    if (!p2b_widen_path(path, wide) || wcsncmp(wide, L"\\\\.\\", 4) != 0)
        return P2B_NO_FILE;
    if (_wcsnicmp(wide + 4, L"pipe\\", 5) == 0)
        return P2B_PIPE;
    return wcschr(wide + 4, '\\') ? P2B_NO_FILE : P2B_CHARACTER_DEVICE;
}

p2b_file_facts p2b_path_facts(const char *path)
{
    p2b_wide_path wide;
    if (p2b_descriptor_named(path) >= 0)
        return p2b_descriptor_facts(p2b_descriptor_named(path));
    p2b_file_facts facts = {device_type(path, wide)};
    HANDLE file = facts.type == P2B_NO_FILE ? look_at(path) : INVALID_HANDLE_VALUE;
    if (file == INVALID_HANDLE_VALUE)
        return facts;
    facts = facts_of(file);
    CloseHandle(file);
    return facts;
}

bool p2b_exists(const char *path)
{
    return p2b_path_facts(path).type != P2B_NO_FILE;
}

static bool identify(const char *path, BY_HANDLE_FILE_INFORMATION *facts)
{
    if (p2b_descriptor_named(path) >= 0)
        return GetFileInformationByHandle(p2b_handle_of(p2b_descriptor_named(path)), facts);
    HANDLE file = look_at(path);
    if (file == INVALID_HANDLE_VALUE)
        return false;
    bool is_known = GetFileInformationByHandle(file, facts);
    CloseHandle(file);
    return is_known;
}

bool p2b_same_file(const char *path, const char *other)
{
    p2b_wide_path first, second;
    bool is_device = device_type(path, first) != P2B_NO_FILE,
         is_other_device = device_type(other, second) != P2B_NO_FILE;
    if (is_device || is_other_device)
        return is_device && is_other_device && _wcsicmp(first, second) == 0;
    BY_HANDLE_FILE_INFORMATION a, b;
    if (!identify(path, &a) || !identify(other, &b))
        return false;
    if (!a.nFileIndexHigh && !a.nFileIndexLow) /* some network drives number no files */
        return _wcsicmp(first, second) == 0;
    return a.dwVolumeSerialNumber == b.dwVolumeSerialNumber && a.nFileIndexHigh == b.nFileIndexHigh &&
           a.nFileIndexLow == b.nFileIndexLow;
}

/* From \\?\C:\folder or \\?\UNC\server\share to C:/folder or //server/share. */
bool p2b_absolute_path(const char *path, char absolute[P2B_LONGEST_PATH])
{
    p2b_wide_path final;
    HANDLE file = look_at(path);
    if (file == INVALID_HANDLE_VALUE)
        return false;
    DWORD length = GetFinalPathNameByHandleW(file, final, P2B_LONGEST_PATH, VOLUME_NAME_DOS);
    bool is_known = (length && length < P2B_LONGEST_PATH) || p2b_note_error();
    CloseHandle(file);
    if (!is_known)
        return false;
    wchar_t *start = final + wcslen(L"\\\\?\\");
    if (wcsncmp(start, L"UNC\\", 4) == 0)
        *(start += 2) = '\\';
    for (wchar_t *at = start; (at = wcschr(at, '\\'));)
        *at = '/';
    return p2b_narrow(start, absolute, P2B_LONGEST_PATH);
}

/* Other reparse points, such as a file that a cloud drive keeps, are files like any other. */
bool p2b_read_link(const char *path, char text[P2B_LONGEST_PATH], int *kept)
{
    p2b_wide_path wide;
    FILE_ATTRIBUTE_TAG_INFO tag;
    if (device_type(path, wide) != P2B_NO_FILE)
        return false;
    HANDLE file = p2b_open_handle(path, 0, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT, NULL);
    if (file == INVALID_HANDLE_VALUE)
        return false;
    bool is_link = GetFileInformationByHandleEx(file, FileAttributeTagInfo, &tag, sizeof tag) &&
                   tag.FileAttributes & FILE_ATTRIBUTE_REPARSE_POINT && tag.ReparseTag == IO_REPARSE_TAG_SYMLINK;
    CloseHandle(file);
    *kept = 0;
    return is_link && p2b_absolute_path(path, text);
}

/* Moving onto an open file fails as if a right were lacking. */
static bool is_in_use(const wchar_t *path)
{
    HANDLE file = CreateFileW(path, DELETE, 0, NULL, OPEN_EXISTING, 0, NULL);
    if (file == INVALID_HANDLE_VALUE)
        return GetLastError() == ERROR_SHARING_VIOLATION;
    CloseHandle(file);
    return false;
}

/* A virus scanner or an indexer may hold a new file for a moment. */
bool p2b_rename(const char *from, const char *to)
{
    p2b_wide_path old_path, new_path;
    if (!p2b_widen_path(from, old_path) || !p2b_widen_path(to, new_path))
        return false;
    for (int tries = 1; !MoveFileExW(old_path, new_path, MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH); tries++) {
        DWORD cause = GetLastError();
        bool may_pass = cause == ERROR_ACCESS_DENIED || cause == ERROR_SHARING_VIOLATION;
        if (!may_pass || tries == RENAMING_TRIES) {
            SetLastError(may_pass && is_in_use(new_path) ? ERROR_SHARING_VIOLATION : cause);
            return p2b_note_error();
        }
        p2b_pause();
    }
    return true;
}

bool p2b_remove_file(const char *path)
{
    p2b_wide_path wide;
    return p2b_widen_path(path, wide) && (DeleteFileW(wide) || p2b_note_error());
}

const char *p2b_system_temporary_folder(char room[P2B_LONGEST_PATH])
{
    p2b_wide_path folder;
    if (p2b_variable("TMPDIR", room))
        return room;
    DWORD length = GetTempPathW(P2B_LONGEST_PATH, folder);
    if (!length || length >= P2B_LONGEST_PATH)
        return ".";
    folder[length - 1] = 0; /* a backslash */
    return p2b_narrow(folder, room, P2B_LONGEST_PATH) ? room : ".";
}

bool p2b_make_folder(p2b_own_folder *folder, char *pattern)
{
    p2b_wide_path wide;
    SECURITY_ATTRIBUTES security;
    if (!p2b_fill_pattern(pattern) || !p2b_widen_path(pattern, wide) || !p2b_private_security(&security))
        return false;
    folder->path = CreateDirectoryW(wide, &security) || p2b_note_error() ? pattern : NULL;
    LocalFree(security.lpSecurityDescriptor);
    return folder->path;
}

void p2b_remove_folder(void *resource)
{
    const p2b_own_folder *folder = resource;
    p2b_wide_path wide;
    wchar_t inner[P2B_LONGEST_PATH + MAX_PATH + 1];
    WIN32_FIND_DATAW entry;
    if (!folder->path || !p2b_widen_path(folder->path, wide))
        return;
    (void)swprintf(inner, ARRAYSIZE(inner), L"%ls\\*", wide);
    HANDLE listing = FindFirstFileW(inner, &entry);
    if (listing != INVALID_HANDLE_VALUE) {
        do {
            (void)swprintf(inner, ARRAYSIZE(inner), L"%ls\\%ls", wide, entry.cFileName);
            DeleteFileW(inner);
        } while (FindNextFileW(listing, &entry));
        FindClose(listing);
    }
    RemoveDirectoryW(wide);
}
