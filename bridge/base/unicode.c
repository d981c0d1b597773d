#include "bridge/base/unicode.h"

#include <string.h>

int32_t p2b_next_character(const char **text)
{
    static const int32_t LEAST[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char first = (unsigned char)*(*text)++;
    int more = first < 0x80 ? 0 : first < 0xc0 ? -1 : first < 0xe0 ? 1 : first < 0xf0 ? 2 : first < 0xf8 ? 3 : -1;
    int32_t code = more > 0 ? first & 0x3f >> more : first;
    for (int i = 0; i < more; i++) {
        if ((**text & 0xc0) != 0x80)
            return -1;
        code = code << 6 | (*(*text)++ & 0x3f);
    }
    return more < 0 || code < LEAST[more] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? -1 : code;
}

bool p2b_is_utf8(const char *text)
{
    while (*text)
        if (p2b_next_character(&text) < 0)
            return false;
    return true;
}

bool p2b_is_printable(int32_t code)
{
    static const int32_t UNFIT[][2] = {{-1, 0x1f}, {0x7f, 0x9f}, {0x2028, 0x202e}, {0x2066, 0x2069}, {0xfffe, 0xffff}};
    for (size_t i = 0; i < sizeof UNFIT / sizeof *UNFIT && code >= UNFIT[i][0]; i++)
        if (code <= UNFIT[i][1])
            return false;
    return true;
}

void p2b_make_printable(char *text)
{
    for (const char *end = text; *text; text += end - text)
        if (!p2b_is_printable(p2b_next_character(&end)))
            memset(text, '?', (size_t)(end - text));
}
