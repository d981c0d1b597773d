#include "bridge/containers/rope.h"

#include <string.h>

enum {
    BATCH_SIZE = 16 << 10
};

struct p2b_strand {
    struct p2b_strand *next;
    const char *parts[]; /* up to a NULL */
};

void p2b_rope_add(p2b_context *ctx, p2b_rope *rope, const char *const *parts, size_t count)
{
    struct p2b_strand *strand = p2b_allocate(ctx, 1, sizeof *strand + (count + 1) * sizeof *parts);
    p2b_rope added = {strand, strand, 0};
    for (size_t i = 0; i < count; i++) {
        strand->parts[i] = parts[i];
        added.size += (int64_t)strlen(parts[i]);
    }
    p2b_rope_splice(rope, added);
}

void p2b_rope_splice(p2b_rope *rope, p2b_rope tail)
{
    if (!tail.first)
        return;
    *(rope->first ? &rope->last->next : &rope->first) = tail.first;
    rope->last = tail.last;
    rope->size += tail.size;
}

void p2b_rope_splice_items(p2b_context *ctx, p2b_rope *list, p2b_rope tail)
{
    if (list->first && tail.first)
        P2B_ROPE_ADD(ctx, list, ",");
    p2b_rope_splice(list, tail);
}

void p2b_produce_rope(void *ctx, const void *rope, p2b_sink sink)
{
    char *batch = P2B_NEW(ctx, char, BATCH_SIZE);
    size_t filled = 0;
    for (const struct p2b_strand *strand = ((const p2b_rope *)rope)->first; strand; strand = strand->next)
        for (const char *const *part = strand->parts; *part; part++) {
            size_t size = strlen(*part);
            if (filled + size > BATCH_SIZE) {
                sink.take(sink.receiver, batch, filled);
                filled = 0;
            }
            if (size > BATCH_SIZE) {
                sink.take(sink.receiver, *part, size);
            } else {
                memcpy(batch + filled, *part, size);
                filled += size;
            }
        }
    sink.take(sink.receiver, batch, filled);
}
