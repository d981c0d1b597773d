#include "bridge/containers/json_write.h"

#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "bridge/base/unicode.h"

enum {
    LONGEST_TAIL = 1024, /* and so the most that is copied of a document for each level around it */
    REPLACEMENT_CHARACTER = 0xfffd
};

/* Most pieces are a few bytes, so a call for each would be most of the cost. */
static inline void put(p2b_context *ctx, p2b_json *json, const char *text, size_t length)
{
    p2b_buffer *tail = &json->tail;
    if (tail->count + length >= tail->capacity)
        tail->at = p2b_reserve(ctx, tail->at, tail->count + length + 1, &tail->capacity, 1);
    if (length)
        memcpy(tail->at + tail->count, text, length);
    tail->count += length;
}

/* json-c's writer would pass on C1 controls and bytes that are not UTF-8. */
static void put_string(p2b_context *ctx, p2b_json *json, const char *text)
{
    static const char SPECIAL[] = "\"\\\b\f\n\r\t", LETTERS[] = "\"\\bfnrt";
    if (!text) {
        put(ctx, json, "null", strlen("null"));
        return;
    }
    put(ctx, json, "\"", 1);
    for (const char *start = text; *text; start = text) {
        while (*text >= ' ' && *text <= '~' && *text != '"' && *text != '\\')
            text++;
        if (text > start) {
            put(ctx, json, start, (size_t)(text - start));
            continue;
        }
        int32_t code = p2b_next_character(&text);
        const char *special = strchr(SPECIAL, *start);
        if (special)
            put(ctx, json, (char[]){'\\', LETTERS[special - SPECIAL]}, 2);
        else if (p2b_is_printable(code))
            put(ctx, json, start, (size_t)(text - start));
        else
            p2b_append(ctx, &json->tail, "\\u%04x", (uint16_t)(code < 0 ? REPLACEMENT_CHARACTER : code));
    }
    put(ctx, json, "\"", 1);
}

static void start_item(p2b_context *ctx, p2b_json *json)
{
    if (json->needs_comma)
        put(ctx, json, ",", 1);
    json->needs_comma = true;
}

static void put_document(p2b_context *ctx, p2b_json *json, const p2b_json *inner)
{
    if (inner->parts.count || inner->tail.count)
        start_item(ctx, json);
    if (inner->parts.count)
        p2b_json_share(ctx, json);
    for (size_t i = 0; i < inner->parts.count; i++)
        P2B_PUSH(ctx, json->parts, inner->parts.at[i]);
    put(ctx, json, inner->tail.at, inner->tail.count);
}

static const char *real_text(p2b_context *ctx, double real)
{
    return isfinite(real) ? p2b_write_real(ctx, real)
           : isnan(real)  ? "\"NaN\""
           : real > 0     ? "\"Infinity\""
                          : "\"-Infinity\"";
}

/* `kind` follows the percent sign. */
static void put_integer(p2b_context *ctx, p2b_json *json, const char *kind, va_list *arguments)
{
    long long number = *kind == 'd'   ? va_arg(*arguments, int)
                       : *kind == 'z' ? (long long)va_arg(*arguments, size_t)
                                      : va_arg(*arguments, long long);
    bool is_unbounded = p2b_after(kind, "lli") && (number == INT64_MIN || number == INT64_MAX);
    p2b_append(ctx, &json->tail, is_unbounded ? "null" : p2b_after(kind, "llu") ? "%llu" : "%lld", number);
}

static void put_argument(p2b_context *ctx, p2b_json *json, const char *kind, va_list *arguments)
{
    start_item(ctx, json);
    if (*kind == 's') {
        put_string(ctx, json, va_arg(*arguments, const char *));
    } else if (*kind == '.') {
        size_t length = (size_t)va_arg(*arguments, int);
        const char *text = va_arg(*arguments, const char *);
        put(ctx, json, text, length ? strnlen(text, length) : 0);
    } else if (*kind == 'i') {
        p2b_append(ctx, &json->tail, va_arg(*arguments, int) ? "true" : "false");
    } else if (*kind == 'f') {
        p2b_append(ctx, &json->tail, "%s", real_text(ctx, va_arg(*arguments, double)));
    } else {
        put_integer(ctx, json, kind, arguments);
    }
}

static void add(p2b_context *ctx, p2b_json *json, const char *pattern, va_list *arguments)
{
    static const bool ENDS_WORD[UCHAR_MAX + 1] = {
        [0] = true, [' '] = true, [':'] = true, ['['] = true, [']'] = true, ['{'] = true, ['}'] = true};
    for (const char *at = pattern, *end; *at; at = end + (*end == ' ')) {
        for (end = at; !ENDS_WORD[(unsigned char)*end];)
            end++;
        if (end == at) {
            if (*at == '[' || *at == '{')
                start_item(ctx, json);
            json->needs_comma = *at == ']' || *at == '}';
            put(ctx, json, end++, 1);
        } else if (*at == '%' && at[1] == 'p') {
            put_document(ctx, json, va_arg(*arguments, const p2b_json *));
        } else if (*at == '%') {
            put_argument(ctx, json, at + 1, arguments);
        } else {
            size_t marks = *at == '\'', quotes = marks || *end == ':';
            start_item(ctx, json);
            put(ctx, json, "\"", quotes);
            put(ctx, json, at + marks, (size_t)(end - at) - 2 * marks);
            put(ctx, json, "\"", quotes);
        }
    }
    if (json->tail.count > LONGEST_TAIL)
        p2b_json_share(ctx, json);
}

void(p2b_json_add)(p2b_context *ctx, p2b_json *json, const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    add(ctx, json, pattern, &arguments);
    va_end(arguments);
}

p2b_json *(p2b_json_new)(p2b_context *ctx, const char *pattern, ...)
{
    p2b_json *json = P2B_NEW(ctx, p2b_json, 1);
    va_list arguments;
    va_start(arguments, pattern);
    add(ctx, json, pattern, &arguments);
    va_end(arguments);
    return json;
}

p2b_json *p2b_json_strings(p2b_context *ctx, p2b_strings texts)
{
    p2b_json *list = p2b_json_new(ctx, "[");
    for (size_t i = 0; i < texts.count; i++)
        p2b_json_add(ctx, list, "%s", texts.at[i]);
    p2b_json_add(ctx, list, "]");
    return list;
}

p2b_json *p2b_json_integers(p2b_context *ctx, const int64_t *numbers, int count)
{
    p2b_json *list = p2b_json_new(ctx, "[");
    for (int i = 0; i < count; i++)
        p2b_json_add(ctx, list, "%lld", (long long)numbers[i]);
    p2b_json_add(ctx, list, "]");
    return list;
}

const p2b_json *p2b_json_share(p2b_context *ctx, p2b_json *json)
{
    if (json->tail.count)
        P2B_PUSH(ctx, json->parts, p2b_substring(ctx, json->tail.at, json->tail.count));
    json->tail.count = 0;
    return json;
}

void p2b_json_clear(p2b_json *json)
{
    json->parts.count = json->tail.count = 0;
    json->needs_comma = false;
}

int64_t p2b_json_size(const p2b_json *json)
{
    size_t size = json->tail.count;
    for (size_t i = 0; i < json->parts.count; i++)
        size += strlen(json->parts.at[i]);
    return (int64_t)size;
}

void p2b_produce_json(void *unused, const void *json, p2b_sink sink)
{
    const p2b_json *whole = json;
    (void)unused;
    for (size_t i = 0; i < whole->parts.count; i++)
        sink.take(sink.receiver, whole->parts.at[i], strlen(whole->parts.at[i]));
    if (whole->tail.count)
        sink.take(sink.receiver, whole->tail.at, whole->tail.count);
}

p2b_buffer p2b_json_joined(p2b_context *ctx, const p2b_json *json)
{
    size_t room = (size_t)p2b_json_size(json) + sizeof "\n";
    p2b_buffer text = {P2B_NEW(ctx, char, room), 0, room};
    for (size_t i = 0; i < json->parts.count; i++)
        p2b_append_bytes(ctx, &text, json->parts.at[i], strlen(json->parts.at[i]));
    p2b_append_bytes(ctx, &text, json->tail.at, json->tail.count);
    return text;
}

p2b_buffer p2b_json_line(p2b_context *ctx, const p2b_json *json)
{
    p2b_buffer text = p2b_json_joined(ctx, json);
    p2b_append(ctx, &text, "\n");
    return text;
}
