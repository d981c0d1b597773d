/* Reading large JSON documents. A json-c tree takes 23 times its text, so the outer objects are only split into
 * spans here, and json-c parses one small record at a time. Whatever is missing or mistyped is P2B_INVALID. */
#ifndef P2B_CONTAINERS_JSON_H
#define P2B_CONTAINERS_JSON_H

#include <json-c/json_object.h>

#include "bridge/base/map.h"
#include "bridge/base/text.h"

/* The text of one value. `start` is NULL for an absent one. */
typedef struct {
    const char *start, *end;
} p2b_span;

/* A context remembers where long values end. Call this before a text that it has read is changed or freed. */
void p2b_forget_spans(p2b_context *ctx);

/* Steps through an array or an object. An absent or null one has no items. */
typedef struct {
    p2b_context *ctx;
    p2b_span rest, key, value;
    char closer;
} p2b_json_cursor;

p2b_json_cursor p2b_json_elements(p2b_context *ctx, p2b_span array);
p2b_json_cursor p2b_json_members(p2b_context *ctx, p2b_span object);
bool p2b_json_next(p2b_json_cursor *cursor);

typedef struct {
    const char *key;
    p2b_span *value;
    bool is_optional;
} p2b_json_field;

/* Finds several members in one pass: P2B_JSON_FIELDS(ctx, object, {"a", &a}, {"b", &b, true}). */
#define P2B_JSON_FIELDS(ctx, object, ...) p2b_json_fields(ctx, object, (const p2b_json_field[]){__VA_ARGS__, {0}})
void p2b_json_fields(p2b_context *ctx, p2b_span object, const p2b_json_field *fields);
/* These two are absent where there is no such item. A null member is absent too. */
p2b_span p2b_json_member(p2b_context *ctx, p2b_span object, const char *key);
p2b_span p2b_json_element(p2b_context *ctx, p2b_span array, int64_t index);

p2b_span p2b_span_of(const char *text);
/* Whether the span is `word` without quotes, such as null. */
bool p2b_span_is_bare(p2b_span span, const char *word);
size_t p2b_span_size(p2b_span span);
/* Whether the span is the JSON string `word`, which needs no escapes. */
bool p2b_span_is(p2b_span span, const char *word);
const char *p2b_span_text(p2b_context *ctx, p2b_span string);
p2b_strings p2b_span_texts(p2b_context *ctx, p2b_span list);
/* An object whose members are strings. */
p2b_map *p2b_span_pairs(p2b_context *ctx, p2b_span object);

/* The tree lasts until the next parse, which p2b_span_text may do too. */
json_object *p2b_json_parse(p2b_context *ctx, p2b_span record);

/* json-c's own getters convert silently; these do not. */
json_object *p2b_json_get(p2b_context *ctx, json_object *object, const char *key);
json_object *p2b_json_optional(json_object *object, const char *key);
/* The only member of a union, which is an object with one key. */
json_object *p2b_json_variant(p2b_context *ctx, json_object *object, const char **key);
size_t p2b_json_length(p2b_context *ctx, json_object *array);
int64_t p2b_json_integer(p2b_context *ctx, json_object *value);
/* Also reads "Infinity", "-Infinity" and "NaN". */
double p2b_json_real(p2b_context *ctx, json_object *value);
bool p2b_json_truth(p2b_context *ctx, json_object *value);
/* A copy in the arena. */
const char *p2b_json_text(p2b_context *ctx, json_object *value);
const char *p2b_json_text_at(p2b_context *ctx, json_object *object, const char *key);

#endif
