/* Writes JSON as text, since a json-c tree would take 23 times as much. */
#ifndef P2B_CONTAINERS_JSON_WRITE_H
#define P2B_CONTAINERS_JSON_WRITE_H

#include <stdio.h>

#include "bridge/base/text.h"
#include "bridge/containers/zip.h"

/* Any number of items or members, which may leave brackets open for later ones. Zero is empty. */
typedef struct {
    p2b_strings parts; /* these never change, so a document that takes in this one only points to them */
    p2b_buffer tail;
    bool needs_comma;
} p2b_json;

/* A pattern is JSON without commas, with bare keys and 'strings', as in "{name:%s sizes:[%d %d] kind:'buffer'}".
 *   %s            a string, or null. Before a colon it is a key
 *   %d %zu %lld   an integer; also %llu
 *   %lli          a bound, which is null at the ends of int64
 *   %i            true or false
 *   %f            a real. As PyTorch writes it, one that is not finite is a string
 *   %p            what another p2b_json holds now
 *   %.*s          text that was read as JSON */
void p2b_json_add(p2b_context *ctx, p2b_json *json, const char *pattern, ...);
p2b_json *p2b_json_new(p2b_context *ctx, const char *pattern, ...);
/* The arguments' types are checked as printf's are. A format attribute would also forbid a string that is NULL. */
#define p2b_json_add(ctx, json, ...) ((void)sizeof(printf(__VA_ARGS__)), p2b_json_add(ctx, json, __VA_ARGS__))
#define p2b_json_new(ctx, ...) ((void)sizeof(printf(__VA_ARGS__)), p2b_json_new(ctx, __VA_ARGS__))

p2b_json *p2b_json_strings(p2b_context *ctx, p2b_strings texts);
p2b_json *p2b_json_integers(p2b_context *ctx, const int64_t *numbers, int count);
/* For one that is taken in many times: none of it will be copied. */
const p2b_json *p2b_json_share(p2b_context *ctx, p2b_json *json);
/* Keeps its room. */
void p2b_json_clear(p2b_json *json);

p2b_buffer p2b_json_joined(p2b_context *ctx, const p2b_json *json);
/* The same with a line end. */
p2b_buffer p2b_json_line(p2b_context *ctx, const p2b_json *json);
/* The size and the producer of a zip entry, which is never joined. */
int64_t p2b_json_size(const p2b_json *json);
void p2b_produce_json(void *unused, const void *json, p2b_sink sink);

#endif
