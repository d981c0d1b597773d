/* A long text that is written out without ever being joined. It points to its parts, which must not change. */
#ifndef P2B_CONTAINERS_ROPE_H
#define P2B_CONTAINERS_ROPE_H

#include "bridge/containers/zip.h"

/* Zero is empty. */
typedef struct {
    struct p2b_strand *first, *last;
    int64_t size;
} p2b_rope;

#define P2B_PARTS(...) (const char *[]){__VA_ARGS__}, P2B_COUNT(((const char *[]){__VA_ARGS__}))
#define P2B_ROPE_ADD(ctx, rope, ...) p2b_rope_add(ctx, rope, P2B_PARTS(__VA_ARGS__))
/* The same, after a comma unless the list is empty. */
#define P2B_ROPE_ITEM(ctx, list, ...) P2B_ROPE_ADD(ctx, list, (list)->first ? "," : "", __VA_ARGS__)
void p2b_rope_add(p2b_context *ctx, p2b_rope *rope, const char *const *parts, size_t count);
/* Uses up `tail`. */
void p2b_rope_splice(p2b_rope *rope, p2b_rope tail);
/* The same for two lists, with a comma between them if both have items. */
void p2b_rope_splice_items(p2b_context *ctx, p2b_rope *list, p2b_rope tail);
/* The producer of a zip entry that holds a rope. */
void p2b_produce_rope(void *ctx, const void *rope, p2b_sink sink);

#endif
