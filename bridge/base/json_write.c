#include "bridge/base/json_write.h"

#include <json-c/json_object.h>
#include <math.h>
#include <string.h>

const char *p2b_json_quote(p2b_context *ctx, const char *text)
{
    enum {
        LONGEST_ESCAPE = 6
    };
    if (!text)
        return "null";
    /* Allocated first: nothing may fail while json-c's object is alive. */
    char *quoted = P2B_NEW(ctx, char, LONGEST_ESCAPE *strlen(text) + sizeof "\"\"");
    json_object *string = json_object_new_string(text);
    const char *made = string ? json_object_to_json_string_ext(string, JSON_C_TO_STRING_NOSLASHESCAPE) : NULL;
    if (made)
        memcpy(quoted, made, strlen(made) + 1);
    json_object_put(string);
    if (!*quoted)
        p2b_fail(ctx, P2B_SYSTEM, "out of memory");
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
