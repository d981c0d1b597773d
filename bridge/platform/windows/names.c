/* What the text of a path means. */
#include <ctype.h>
#include <string.h>

#include "bridge/platform/windows/win32.h"

#define SEPARATORS "/\\"

const char *p2b_name_of(const char *path)
{
    const char *name = isalpha((unsigned char)*path) && path[1] == ':' ? path + 2 : path;
    for (const char *separator; (separator = strpbrk(name, SEPARATORS));)
        name = separator + 1;
    return name;
}

bool p2b_same_name(const char *name, const char *other)
{
    p2b_wide_path a, b;
    return p2b_widen(name, a, P2B_LONGEST_PATH) && p2b_widen(other, b, P2B_LONGEST_PATH) &&
           CompareStringOrdinal(a, -1, b, -1, TRUE) == CSTR_EQUAL;
}

/* In any folder, and whatever spaces or suffix follow. */
static bool is_device(const char *name)
{
    static const char *const DEVICES[] = {"CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"};
    size_t length = strcspn(name, "." SEPARATORS);
    while (length && name[length - 1] == ' ')
        length--;
    for (size_t i = 0; i < ARRAYSIZE(DEVICES); i++)
        if (length == strlen(DEVICES[i]) && _strnicmp(name, DEVICES[i], length) == 0)
            return true;
    bool is_port = _strnicmp(name, "COM", 3) == 0 || _strnicmp(name, "LPT", 3) == 0;
    bool has_superscript = length == 5 && name[3] == '\xc2' && strchr("\xb9\xb2\xb3", name[4]);
    return is_port && (has_superscript || (length == 4 && isdigit((unsigned char)name[3])));
}

/* Windows drops the dots and spaces that a name ends in, so `.. ` may lead up too. */
static bool leads_up(const char *name)
{
    size_t length = strcspn(name, SEPARATORS);
    return length > 1 && strspn(name, ". ") == length;
}

/* A colon names a drive, or a hidden stream of a file. */
bool p2b_stays_below(const char *path)
{
    if (strspn(path, SEPARATORS) || strchr(path, ':'))
        return false;
    for (const char *name = path; *name; name += strspn(name, SEPARATORS)) {
        if (is_device(name) || leads_up(name))
            return false;
        name += strcspn(name, SEPARATORS);
    }
    return true;
}

int p2b_descriptor_named(const char *path)
{
    return strcmp(path, "/dev/stdout") == 0 ? 1 : strcmp(path, "/dev/stderr") == 0 ? 2 : -1;
}
