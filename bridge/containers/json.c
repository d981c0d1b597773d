#include "bridge/containers/json.h"

#include <errno.h>
#include <json-c/json_object_iterator.h>
#include <json-c/json_tokener.h>
#include <json-c/json_util.h>
#include <limits.h>
#include <math.h>
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/map.h"
#include "bridge/base/text.h"

enum {
    LONG_CONTAINER = 1024
};

size_t p2b_span_size(p2b_span span)
{
    return span.start ? (size_t)(span.end - span.start) : 0;
}

p2b_span p2b_span_of(const char *text)
{
    return (p2b_span){text, strchr(text, 0)};
}

bool p2b_span_is_bare(p2b_span span, const char *word)
{
    return p2b_span_size(span) && *span.start == *word && p2b_span_size(span) == strlen(word) &&
           memcmp(span.start, word, strlen(word)) == 0;
}

static _Noreturn void fail_near(p2b_context *ctx, const char *problem, p2b_span near)
{
    int shown = p2b_span_size(near) < 40 ? (int)p2b_span_size(near) : 40;
    p2b_fail(ctx, P2B_INVALID, "bad JSON: %s near `%.*s`", problem, shown, shown ? near.start : "");
}

static bool is_space(char character)
{
    return character == ' ' || character == '\n' || character == '\r' || character == '\t';
}

/* The next character that is not a space, or 0 at the end. */
static char peek(p2b_span *rest)
{
    while (rest->start < rest->end && is_space(*rest->start))
        rest->start++;
    return (char)(rest->start < rest->end ? *rest->start : 0);
}

static void expect(p2b_context *ctx, p2b_span *rest, char wanted)
{
    if (peek(rest) != wanted)
        fail_near(ctx, p2b_format(ctx, "expected `%c`", wanted), *rest);
    rest->start++;
}

static const char *past_string(p2b_context *ctx, p2b_span rest)
{
    for (const char *at = rest.start + 1; (at = memchr(at, '"', (size_t)(rest.end - at))); at++) {
        const char *escapes = at;
        while (escapes[-1] == '\\')
            escapes--;
        if ((at - escapes) % 2 == 0)
            return at + 1;
    }
    fail_near(ctx, "an unfinished string", rest);
}

/* Each level of a reader steps over the levels below it again, so the ends of long containers are kept. */
static const char *past_container(p2b_context *ctx, p2b_span rest)
{
    static const bool IS_STRUCTURE[UCHAR_MAX + 1] = {
        ['"'] = true, ['{'] = true, ['}'] = true, ['['] = true, [']'] = true};
    const char *known = ctx->json_ends ? p2b_map_get_for(ctx->json_ends, rest.start) : NULL;
    if (known && known <= rest.end)
        return known;
    const char *starts[P2B_MAX_JSON_DEPTH];
    int depth = 0;
    for (const char *at = rest.start; at < rest.end; at++) {
        if (!IS_STRUCTURE[(unsigned char)*at])
            continue;
        if (*at == '"') {
            at = past_string(ctx, (p2b_span){at, rest.end}) - 1;
        } else if (*at == '{' || *at == '[') {
            if (depth == P2B_MAX_JSON_DEPTH)
                p2b_fail(ctx, P2B_INVALID, "JSON is nested past the limit of %d levels", P2B_MAX_JSON_DEPTH);
            starts[depth++] = at;
        } else if (depth) {
            if (at - starts[--depth] >= LONG_CONTAINER) {
                ctx->json_ends = ctx->json_ends ? ctx->json_ends : p2b_map_new(ctx);
                p2b_map_put_for(ctx->json_ends, starts[depth], at + 1);
            }
            if (!depth)
                return at + 1;
        }
    }
    fail_near(ctx, "the text ends inside the value", rest);
}

void p2b_forget_spans(p2b_context *ctx)
{
    ctx->json_ends = NULL;
}

static p2b_span take_value(p2b_context *ctx, p2b_span *rest)
{
    char first = peek(rest);
    p2b_span value = {rest->start, rest->start};
    if (first == '"')
        value.end = past_string(ctx, *rest);
    else if (first == '{' || first == '[')
        value.end = past_container(ctx, *rest);
    else
        while (value.end < rest->end && !is_space(*value.end) && !strchr(",]}", *value.end))
            value.end++;
    if (value.end == value.start)
        fail_near(ctx, "expected a value", *rest);
    rest->start = value.end;
    return value;
}

static p2b_json_cursor enter(p2b_context *ctx, p2b_span span, char opener, char closer)
{
    if (!span.start || p2b_span_is_bare(span, "null"))
        return (p2b_json_cursor){.ctx = ctx};
    expect(ctx, &span, opener);
    return (p2b_json_cursor){.ctx = ctx, .rest = span, .closer = closer};
}

p2b_json_cursor p2b_json_elements(p2b_context *ctx, p2b_span array)
{
    return enter(ctx, array, '[', ']');
}

p2b_json_cursor p2b_json_members(p2b_context *ctx, p2b_span object)
{
    return enter(ctx, object, '{', '}');
}

bool p2b_json_next(p2b_json_cursor *cursor)
{
    if (!cursor->closer || peek(&cursor->rest) == cursor->closer)
        return false;
    if (cursor->value.start)
        expect(cursor->ctx, &cursor->rest, ',');
    if (cursor->closer == '}') {
        cursor->key = take_value(cursor->ctx, &cursor->rest);
        expect(cursor->ctx, &cursor->rest, ':');
    }
    cursor->value = take_value(cursor->ctx, &cursor->rest);
    return true;
}

bool p2b_span_is(p2b_span span, const char *word)
{
    size_t size = p2b_span_size(span), same = 0;
    while (same + 2 < size && word[same] && word[same] == span.start[same + 1]) /* most differ at once */
        same++;
    return same + 2 == size && !word[same] && *span.start == '"';
}

void p2b_json_fields(p2b_context *ctx, p2b_span object, const p2b_json_field *fields)
{
    for (const p2b_json_field *field = fields; field->key; field++)
        *field->value = (p2b_span){0};
    for (p2b_json_cursor member = p2b_json_members(ctx, object); p2b_json_next(&member);)
        for (const p2b_json_field *field = fields; field->key; field++)
            if (p2b_span_is(member.key, field->key))
                *field->value = member.value;
    for (const p2b_json_field *field = fields; field->key; field++)
        if (!field->value->start && !field->is_optional)
            fail_near(ctx, p2b_format(ctx, "\"%s\" is missing", field->key), object);
}

p2b_span p2b_json_member(p2b_context *ctx, p2b_span object, const char *key)
{
    p2b_span value = {0};
    P2B_JSON_FIELDS(ctx, object, {key, &value, true});
    return p2b_span_is_bare(value, "null") ? (p2b_span){0} : value;
}

p2b_span p2b_json_element(p2b_context *ctx, p2b_span array, int64_t index)
{
    for (p2b_json_cursor item = p2b_json_elements(ctx, array); p2b_json_next(&item);)
        if (index-- == 0)
            return item.value;
    return (p2b_span){0};
}

static void release_json(void *resource)
{
    p2b_context *ctx = resource;
    json_object_put(ctx->json_tree);
    if (ctx->tokener)
        json_tokener_free(ctx->tokener);
    ctx->json_tree = NULL;
    ctx->tokener = NULL;
    ctx->tokener_room = 0;
}

static json_tokener *tokener_of(p2b_context *ctx)
{
    if (!ctx->tokener) {
        p2b_on_close(ctx, release_json, ctx);
        ctx->tokener = json_tokener_new_ex(P2B_MAX_JSON_DEPTH);
        if (!ctx->tokener)
            p2b_fail(ctx, P2B_SYSTEM, "out of memory");
    }
    return ctx->tokener;
}

/* Before 0.17, json-c drops a part of a string if it cannot grow its buffer, and a number after that clears errno.
 * The buffer never shrinks, so it is grown beforehand, by an unfinished string that is longer than the record. */
static void make_room(p2b_context *ctx, json_tokener *tokener, size_t size)
{
    if (size < ctx->tokener_room)
        return;
    char spaces[1024];
    memset(spaces, ' ', sizeof spaces);
    json_tokener_reset(tokener);
    json_tokener_parse_ex(tokener, "\"", 1);
    for (ctx->tokener_room = 0; ctx->tokener_room <= 2 * size; ctx->tokener_room += sizeof spaces) {
        errno = 0;
        json_tokener_parse_ex(tokener, spaces, sizeof spaces);
        if (errno == ENOMEM)
            p2b_fail(ctx, P2B_SYSTEM, "out of memory");
    }
}

static _Noreturn void fail_integer(p2b_context *ctx)
{
    p2b_fail(ctx, P2B_INVALID, "an integer is past the limit of 2^63 - 1");
}

/* When strict, json-c 0.18 takes a byte beyond ASCII for a control character. So it gets runs of those on their own. */
static json_object *feed(json_tokener *tokener, p2b_span *rest)
{
    json_object *tree;
    do {
        const char *end = rest->start;
        bool is_ascii = end == rest->end || *end >= 0;
        while (end < rest->end && (*end >= 0) == is_ascii)
            end++;
        json_tokener_set_flags(tokener, JSON_TOKENER_VALIDATE_UTF8 | (is_ascii ? JSON_TOKENER_STRICT : 0));
        tree = json_tokener_parse_ex(tokener, rest->start, (int)(end - rest->start));
        rest->start = end;
    } while (rest->start < rest->end && json_tokener_get_error(tokener) == json_tokener_continue);
    return tree;
}

json_object *p2b_json_parse(p2b_context *ctx, p2b_span record)
{
    if (p2b_span_size(record) > P2B_MAX_JSON_RECORD_BYTES)
        p2b_fail(ctx, P2B_INVALID, "a JSON record is past the limit of %d bytes", P2B_MAX_JSON_RECORD_BYTES);
    json_tokener *tokener = tokener_of(ctx);
    make_room(ctx, tokener, p2b_span_size(record));
    json_tokener_reset(tokener);
    errno = 0;
    p2b_span rest = record;
    json_object *tree = feed(tokener, &rest);
    if (json_tokener_get_error(tokener) == json_tokener_continue) /* a bare number or word could go on */
        tree = json_tokener_parse_ex(tokener, "", 1);
    bool lacks_memory = errno == ENOMEM; /* json-c has no error code for it before 0.17 */
    bool overflows = errno == ERANGE && json_tokener_get_error(tokener) == json_tokener_error_parse_number;
    json_object_put(ctx->json_tree);
    ctx->json_tree = tree;
    if (lacks_memory)
        p2b_fail(ctx, P2B_SYSTEM, "out of memory");
    if (overflows) /* an older json-c clamps it instead */
        fail_integer(ctx);
    if (json_tokener_get_error(tokener) != json_tokener_success)
        fail_near(ctx, json_tokener_error_desc(json_tokener_get_error(tokener)), record);
    if (rest.start < rest.end)
        fail_near(ctx, "unexpected character", record);
    return tree;
}

/* Whether the string is its own decoding. */
static bool is_plain(p2b_span string)
{
    if (p2b_span_size(string) < 2 || *string.start != '"' || string.end[-1] != '"')
        return false;
    for (const char *at = string.start + 1; at < string.end - 1; at++)
        if (*at < ' ' || *at > '~' || *at == '\\' || *at == '"')
            return false;
    return true;
}

const char *p2b_span_text(p2b_context *ctx, p2b_span string)
{
    if (is_plain(string)) /* json-c switches the locale for each parse, which costs more than a name does */
        return p2b_substring(ctx, string.start + 1, p2b_span_size(string) - 2);
    return p2b_json_text(ctx, p2b_json_parse(ctx, string));
}

p2b_strings p2b_span_texts(p2b_context *ctx, p2b_span list)
{
    p2b_strings strings = {0};
    for (p2b_json_cursor item = p2b_json_elements(ctx, list); p2b_json_next(&item);)
        P2B_PUSH(ctx, strings, p2b_span_text(ctx, item.value));
    return strings;
}

p2b_map *p2b_span_pairs(p2b_context *ctx, p2b_span object)
{
    p2b_map *pairs = p2b_map_new(ctx);
    for (p2b_json_cursor pair = p2b_json_members(ctx, object); p2b_json_next(&pair);)
        p2b_map_put(pairs, p2b_span_text(ctx, pair.key), p2b_span_text(ctx, pair.value));
    return pairs;
}

static json_object *typed(p2b_context *ctx, json_object *value, json_type type)
{
    if (!json_object_is_type(value, type))
        p2b_fail(ctx, P2B_INVALID, "bad JSON: expected %s, found `%.40s`", json_type_to_name(type),
                 json_object_to_json_string(value));
    return value;
}

json_object *p2b_json_optional(json_object *object, const char *key)
{
    return json_object_object_get(object, key);
}

json_object *p2b_json_get(p2b_context *ctx, json_object *object, const char *key)
{
    json_object *value = p2b_json_optional(typed(ctx, object, json_type_object), key);
    if (!value)
        p2b_fail(ctx, P2B_INVALID, "bad JSON: \"%s\" is missing from `%.40s`", key, json_object_to_json_string(object));
    return value;
}

json_object *p2b_json_variant(p2b_context *ctx, json_object *object, const char **key)
{
    if (json_object_object_length(typed(ctx, object, json_type_object)) != 1)
        p2b_fail(ctx, P2B_INVALID, "bad JSON: expected one key in `%.40s`", json_object_to_json_string(object));
    struct json_object_iterator member = json_object_iter_begin(object);
    *key = json_object_iter_peek_name(&member);
    return json_object_iter_peek_value(&member);
}

size_t p2b_json_length(p2b_context *ctx, json_object *array)
{
    return json_object_array_length(typed(ctx, array, json_type_array));
}

int64_t p2b_json_integer(p2b_context *ctx, json_object *value)
{
    if (json_object_get_uint64(typed(ctx, value, json_type_int)) > INT64_MAX)
        fail_integer(ctx);
    return json_object_get_int64(value);
}

double p2b_json_real(p2b_context *ctx, json_object *value)
{
    const char *word = json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";
    if (p2b_same_text(word, "Infinity") || p2b_same_text(word, "-Infinity"))
        return *word == '-' ? -INFINITY : INFINITY;
    if (p2b_same_text(word, "NaN"))
        return NAN;
    return json_object_get_double(json_object_is_type(value, json_type_int) ? value
                                                                            : typed(ctx, value, json_type_double));
}

bool p2b_json_truth(p2b_context *ctx, json_object *value)
{
    return json_object_get_boolean(typed(ctx, value, json_type_boolean));
}

const char *p2b_json_text(p2b_context *ctx, json_object *value)
{
    const char *text = json_object_get_string(typed(ctx, value, json_type_string));
    size_t length = (size_t)json_object_get_string_len(value);
    if (strlen(text) != length)
        p2b_fail(ctx, P2B_INVALID, "the name `%.40s` holds a zero byte", text);
    return p2b_substring(ctx, text, length);
}

const char *p2b_json_text_at(p2b_context *ctx, json_object *object, const char *key)
{
    return p2b_json_text(ctx, p2b_json_get(ctx, object, key));
}
