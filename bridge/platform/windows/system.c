#include "bridge/platform/windows/win32.h"

#include <bcrypt.h>
#include <fnmatch.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

double p2b_seconds(void)
{
    return 1e-3 * (double)GetTickCount64();
}

bool p2b_random_token(uint64_t *token)
{
    errno = EIO;
    return BCryptGenRandom(NULL, (UCHAR *)token, sizeof *token, BCRYPT_USE_SYSTEM_PREFERRED_RNG) >= 0;
}

const char *p2b_variable(const char *name, char room[P2B_LONGEST_PATH])
{
    p2b_wide_path wide_name, value;
    if (!p2b_widen(name, wide_name, P2B_LONGEST_PATH))
        return NULL;
    DWORD length = GetEnvironmentVariableW(wide_name, value, P2B_LONGEST_PATH);
    return length && length < P2B_LONGEST_PATH && p2b_narrow(value, room, P2B_LONGEST_PATH) ? room : NULL;
}

/* musl's, since Windows has none. */
bool p2b_matches_glob(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, 0) == 0;
}

bool p2b_enter_plain_locale(p2b_locale *earlier)
{
    if (!(earlier->own = _wcsdup(_wsetlocale(LC_ALL, NULL))))
        return false;
    earlier->mode = _configthreadlocale(_ENABLE_PER_THREAD_LOCALE);
    return _wsetlocale(LC_ALL, L"C");
}

void p2b_leave_plain_locale(p2b_locale earlier)
{
    if (!earlier.own)
        return;
    _wsetlocale(LC_ALL, earlier.own);
    _configthreadlocale(earlier.mode);
    free(earlier.own);
}

void p2b_prefer_huge_pages(void *memory __attribute__((unused)), size_t size __attribute__((unused)))
{
}

const char *p2b_map_pages(int descriptor, size_t size)
{
    HANDLE mapping = CreateFileMappingW(p2b_handle_of(descriptor), NULL, PAGE_READONLY, 0, 0, NULL);
    const char *pages = mapping ? MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, size) : NULL;
    if (!pages)
        p2b_note_error();
    if (mapping)
        CloseHandle(mapping);
    return pages;
}

void p2b_unmap_pages(const char *pages, size_t size __attribute__((unused)))
{
    UnmapViewOfFile(pages);
}

/* Unlocking pages that are not locked does that. */
void p2b_release_pages(const char *pages, size_t size)
{
    VirtualUnlock((void *)pages, size);
}
