#include "bridge/text/scanner.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "bridge/formats/file_kinds.h"
#include "bridge/ir/sym_text.h"
#include "bridge/platform/system.h"

enum {
    DECODED_BYTES = 64 << 10,
    RELEASED_BYTES = 4 << 20
};

static bool starts_with(const p2b_source *source, const char *at, const char *prefix)
{
    /* Nearly every call fails at the first character, so measuring the prefix first would be most of its cost. */
    while (*prefix && at < source->end && *at == *prefix) {
        at++;
        prefix++;
    }
    return !*prefix;
}

void p2b_start_scanning(p2b_source *s)
{
    p2b_require_kind(s->ctx, s->file, P2B_TEXT_FILE);
    const char *text = p2b_file_map(s->ctx, s->file);
    s->end = text + s->file->size;
    if (starts_with(s, text, "\xff\xfe") || starts_with(s, text, "\xfe\xff"))
        p2b_fail(s->ctx, P2B_INVALID, "%s is in UTF-16: save it as UTF-8", s->file->path);
    s->at = s->start = text + (starts_with(s, text, "\xef\xbb\xbf") ? 3 : 0);
    p2b_scan_span(s, " \t\r\n", false);
    if ((s->has_header = starts_with(s, s->at, P2B_TEXT_HEADER))) {
        const char *at = s->at += strlen(P2B_TEXT_HEADER), *version = p2b_scan_word(s);
        if (!p2b_same_text(version, p2b_format(s->ctx, "%d", P2B_TEXT_VERSION)))
            P2B_FAIL_AT(s, at, P2B_UNSUPPORTED, "the text has version %s, and this pt2bridge knows only %d", version,
                        P2B_TEXT_VERSION);
    }
    s->at = s->start;
}

static void skip(p2b_source *s, const char *set, bool is_excluded)
{
    while (s->at < s->end && *s->at && !strchr(set, *s->at) == is_excluded)
        s->at++;
}

const char *p2b_scan_span(p2b_source *s, const char *set, bool is_excluded)
{
    const char *start = s->at;
    skip(s, set, is_excluded);
    return p2b_substring(s->ctx, start, (size_t)(s->at - start));
}

char p2b_peek(p2b_source *s)
{
    for (;;) {
        skip(s, " \t\r\n\f", false);
        if (starts_with(s, s->at, "\xc2\xa0")) /* a space that a web page made */
            s->at += 2;
        else if (starts_with(s, s->at, "#"))
            skip(s, "\r\n", true);
        else
            return (char)(s->at < s->end ? *s->at : 0);
    }
}

bool p2b_accept(p2b_source *s, const char *spelling)
{
    bool is_next = p2b_peek(s) && starts_with(s, s->at, spelling);
    s->at += is_next ? strlen(spelling) : 0;
    return is_next;
}

void p2b_fail_expecting(p2b_source *s, const char *what)
{
    p2b_peek(s);
    p2b_fail(s->ctx, P2B_INVALID, "expected %s%s", what, s->at == s->end ? ", but the text ends" : "");
}

void p2b_expect_text(p2b_source *s, const char *spelling)
{
    if (!p2b_accept(s, spelling))
        p2b_fail_expecting(s, p2b_format(s->ctx, "`%s`", spelling));
}

const char *p2b_scan_word(p2b_source *s)
{
    p2b_peek(s);
    return p2b_scan_span(s, P2B_WORD_CHARACTERS, false);
}

static int digit_at(const p2b_source *s, const char *at)
{
    int letter = at < s->end ? *at | ' ' : 0;
    return letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : letter && *at >= '0' && *at <= '9' ? *at - '0' : -1;
}

static char scan_escape(p2b_source *s)
{
    static const char LETTERS[] = "\\\"'nrt", MEANINGS[] = "\\\"'\n\r\t";
    const char *known = s->at < s->end && *s->at ? strchr(LETTERS, *s->at) : NULL;
    s->at++;
    if (known)
        return MEANINGS[known - LETTERS];
    if (digit_at(s, s->at) < 0 || digit_at(s, s->at + 1) < 0 || s->at[-1] != 'x')
        P2B_FAIL_AT(s, s->at - 2, P2B_INVALID, "this escape is unknown");
    s->at += 2;
    return (char)(16 * digit_at(s, s->at - 2) + digit_at(s, s->at - 1));
}

p2b_term *p2b_scan_string(p2b_source *s)
{
    p2b_buffer text = {0};
    p2b_expect_text(s, "\"");
    const char *start = s->at - 1;
    for (p2b_append_bytes(s->ctx, &text, "", 0);;) {
        if (s->at == s->end || *s->at == '\n' || *s->at == '\r')
            P2B_FAIL_AT(s, start, P2B_INVALID, "this string does not end on its line");
        char character = *s->at++;
        if (character == '"')
            return p2b_duplicate(s->ctx, &(p2b_term){P2B_TERM_STRING, text.at, text.count, .at = start}, 1,
                                 sizeof(p2b_term));
        p2b_append_bytes(s->ctx, &text, &(char){(char)(character == '\\' ? scan_escape(s) : character)}, 1);
    }
}

p2b_sym *p2b_scan_number(p2b_source *s)
{
    char first = p2b_peek(s), *end;
    const char *start = s->at, *text = first && strchr("+-.0123456789in", first)
                                           ? p2b_scan_span(s, P2B_WORD_CHARACTERS "+-", false)
                                           : "";
    p2b_sym *large = p2b_parse_large_integer(s->ctx, text);
    if (large)
        return large;
    errno = 0;
    int64_t integer = strtoll(text, &end, 10);
    if (*text && !*end && errno)
        P2B_FAIL_AT(s, start, P2B_INVALID, "this integer does not fit 64 bits");
    if (*text && !*end)
        return integer || *text != '-' ? p2b_int(s->ctx, integer) : p2b_real(s->ctx, -0.0);
    double real = strtod(text, &end);
    s->at = *text && !*end ? s->at : start;
    return *text && !*end ? p2b_real(s->ctx, real) : NULL;
}

const p2b_tensor *p2b_scan_bytes(p2b_source *s)
{
    p2b_file *file = s->scratch = s->scratch ? s->scratch : p2b_file_scratch(s->ctx);
    p2b_tensor bytes = {P2B_UINT8, .kind = P2B_IN_FILE, .file = file, .start = file->size};
    const char *mapping = s->end - s->file->size;
    uint8_t decoded[DECODED_BYTES];
    for (size_t count = sizeof decoded; count == sizeof decoded; bytes.count += (int64_t)count) {
        size_t before = (size_t)(s->at - mapping) / RELEASED_BYTES;
        for (count = 0; count < sizeof decoded && (digit_at(s, s->at) >= 0 || (p2b_peek(s) && digit_at(s, s->at) >= 0));
             s->at += 2) {
            if (digit_at(s, s->at + 1) < 0)
                p2b_fail(s->ctx, P2B_INVALID, "a byte needs two hexadecimal digits");
            decoded[count++] = (uint8_t)(16 * digit_at(s, s->at) + digit_at(s, s->at + 1));
        }
        p2b_file_append(s->ctx, file, decoded, count);
        if ((size_t)(s->at - mapping) / RELEASED_BYTES > before) /* weights do not stay in memory, even as text */
            p2b_release_pages(mapping + before * RELEASED_BYTES, RELEASED_BYTES);
    }
    return p2b_duplicate(s->ctx, &bytes, 1, sizeof bytes);
}
