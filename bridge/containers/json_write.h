/* Writing large JSON documents as text, since a json-c tree would take 23 times as much. */
#ifndef P2B_CONTAINERS_JSON_WRITE_H
#define P2B_CONTAINERS_JSON_WRITE_H

#include "bridge/base/text.h"

/* A JSON string with its quotes, or null. */
const char *p2b_json_quote(p2b_context *ctx, const char *text);
/* Appends a comma, unless an array or an object has just been opened, and then the text. */
#define P2B_JSON_ITEM(ctx, buffer, ...) (p2b_json_separate(ctx, buffer), p2b_append(ctx, buffer, __VA_ARGS__))
void p2b_json_separate(p2b_context *ctx, p2b_buffer *buffer);
const char *p2b_json_texts(p2b_context *ctx, p2b_strings texts);
const char *p2b_json_boolean(bool truth);
/* As PyTorch writes it: what is not finite is a string. */
const char *p2b_json_number(p2b_context *ctx, double number);
/* The ends of int64 stand for no bound, which is null. */
const char *p2b_json_bound(p2b_context *ctx, int64_t bound);

#endif
