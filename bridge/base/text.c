#include "bridge/base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append_formatted(p2b_context *ctx, p2b_buffer *buffer, const char *format, va_list arguments)
{
    char start[4096]; /* most texts fit, and are formatted only once */
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(start, sizeof start, format, again);
    va_end(again);
    if (length < 0)
        p2b_fail(ctx, P2B_INVALID, "a name is too long");
    buffer->at = p2b_reserve(ctx, buffer->at, buffer->count + (size_t)length + 1, &buffer->capacity, 1);
    if ((size_t)length < sizeof start)
        memcpy(buffer->at + buffer->count, start, (size_t)length + 1);
    else
        (void)vsnprintf(buffer->at + buffer->count, (size_t)length + 1, format, arguments);
    buffer->count += (size_t)length;
}

char *p2b_format(p2b_context *ctx, const char *format, ...)
{
    p2b_buffer buffer = {0};
    va_list arguments;
    va_start(arguments, format);
    append_formatted(ctx, &buffer, format, arguments);
    va_end(arguments);
    return buffer.at;
}

void p2b_append(p2b_context *ctx, p2b_buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append_formatted(ctx, buffer, format, arguments);
    va_end(arguments);
}

const char *p2b_shortened(p2b_context *ctx, const char *text, size_t most)
{
    if (strnlen(text, most + 1) <= most)
        return text;
    while (most && (text[most] & 0xc0) == 0x80)
        most--;
    return p2b_format(ctx, "%.*s...", (int)most, text);
}

void p2b_append_bytes(p2b_context *ctx, p2b_buffer *buffer, const void *bytes, size_t size)
{
    buffer->at = p2b_reserve(ctx, buffer->at, buffer->count + size + 1, &buffer->capacity, 1);
    if (size)
        memcpy(buffer->at + buffer->count, bytes, size);
    buffer->count += size;
    buffer->at[buffer->count] = '\0';
}

char *p2b_substring(p2b_context *ctx, const char *start, size_t length)
{
    return memcpy(P2B_NEW(ctx, char, length + 1), start, length);
}

p2b_strings p2b_split(p2b_context *ctx, const char *text, char separator)
{
    p2b_strings parts = {0};
    for (const char *end = text; *end; text = end + 1) {
        end = text + strcspn(text, (char[]){separator, 0});
        P2B_PUSH(ctx, parts, p2b_substring(ctx, text, (size_t)(end - text)));
    }
    return parts;
}

bool p2b_same_text(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

const char *p2b_after(const char *text, const char *prefix)
{
    while (*prefix && *prefix == *text) /* most differ at once, which a call would not repay */
        prefix++, text++;
    return *prefix ? NULL : text;
}

bool p2b_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && p2b_same_text(text + length - tail, suffix);
}

bool p2b_holds(const char *start, const char *end, const char *part)
{
    for (size_t length = strlen(part); (size_t)(end - start) >= length; start++)
        if (*start == *part && memcmp(start, part, length) == 0)
            return true;
    return false;
}

char *p2b_lower_case(p2b_context *ctx, const char *text)
{
    char *lower = p2b_substring(ctx, text, strlen(text));
    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return lower;
}

bool p2b_has_word(const char *words, const char *word)
{
    for (const char *at = words, *end; *word && (at = strchr(at, *word)); at++)
        if ((at == words || at[-1] == ' ') && (end = p2b_after(at, word)) && (*end == ' ' || !*end))
            return true;
    return false;
}

const char *p2b_write_digits(p2b_context *ctx, double value, int digits)
{
    char text[32];
    (void)snprintf(text, sizeof text, "%.*g", digits, value);
    return p2b_format(ctx, "%s%s", text, strpbrk(text, ".en") ? "" : ".0");
}

const char *p2b_write_real(p2b_context *ctx, double value)
{
    return p2b_write_digits(ctx, value, 17);
}
