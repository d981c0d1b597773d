#include "bridge/containers/json_write.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "bridge/base/unicode.h"

/* json-c's writer would pass on C1 controls and bytes that are not UTF-8. */
const char *p2b_json_quote(p2b_context *ctx, const char *text)
{
    enum {
        LONGEST_ESCAPE = 6,
        REPLACEMENT = 0xfffd
    };
    static const char SPECIAL[] = "\"\\\b\f\n\r\t", LETTERS[] = "\"\\bfnrt";
    if (!text)
        return "null";
    size_t room = sizeof "\"\"";
    for (const char *at = text; *at; at++)
        room += *at < ' ' || *at > '~' ? LONGEST_ESCAPE : 1 + (*at == '"' || *at == '\\');
    char *quoted = P2B_NEW(ctx, char, room), *end = quoted;
    *end++ = '"';
    for (const char *start = text; *text; start = text) {
        int32_t code = p2b_next_character(&text);
        const char *special = strchr(SPECIAL, *start);
        if (special)
            end = mempcpy(end, (char[]){'\\', LETTERS[special - SPECIAL]}, 2);
        else if (p2b_is_printable(code))
            end = mempcpy(end, start, (size_t)(text - start));
        else
            end += snprintf(end, LONGEST_ESCAPE + 1, "\\u%04x", (uint16_t)(code < 0 ? REPLACEMENT : code));
    }
    *end = '"';
    return quoted;
}

void p2b_json_separate(p2b_context *ctx, p2b_buffer *buffer)
{
    if (buffer->count && !strchr("[{", buffer->at[buffer->count - 1]))
        p2b_append_bytes(ctx, buffer, ",", 1);
}

const char *p2b_json_texts(p2b_context *ctx, p2b_strings texts)
{
    p2b_buffer list = {0};
    p2b_append(ctx, &list, "[");
    for (size_t i = 0; i < texts.count; i++)
        P2B_JSON_ITEM(ctx, &list, "%s", p2b_json_quote(ctx, texts.at[i]));
    p2b_append(ctx, &list, "]");
    return list.at;
}

const char *p2b_json_boolean(bool truth)
{
    return truth ? "true" : "false";
}

const char *p2b_json_number(p2b_context *ctx, double number)
{
    if (isfinite(number))
        return p2b_write_real(ctx, number);
    return isnan(number) ? "\"NaN\"" : number > 0 ? "\"Infinity\"" : "\"-Infinity\"";
}

const char *p2b_json_bound(p2b_context *ctx, int64_t bound)
{
    return bound == INT64_MIN || bound == INT64_MAX ? "null" : p2b_format(ctx, "%lld", (long long)bound);
}
