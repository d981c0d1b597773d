/* The memory and the failures of one conversion.
 * Everything is allocated from the context's arena and freed with it, so a failure can jump out of any code. */
#ifndef P2B_CONTEXT_H
#define P2B_CONTEXT_H

#include <setjmp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "bridge/pt2bridge.h"

#define P2B_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define P2B_COUNT(array) (sizeof(array) / sizeof((array)[0]))

static inline int64_t p2b_least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* A growable array in the arena. Zero is empty. */
#define P2B_VECTOR(type)        \
    struct {                    \
        type *at;               \
        size_t count, capacity; \
    }
#define P2B_PUSH(ctx, vector, item)                                                                            \
    ((vector).at = p2b_reserve(ctx, (vector).at, (vector).count + 1, &(vector).capacity, sizeof *(vector).at), \
     (vector).at[(vector).count] = (item), (void)(vector).count++)
#define P2B_NEW(ctx, type, count) ((type *)p2b_allocate(ctx, count, sizeof(type)))

/* All uses of one operator that were refused for one reason. */
typedef struct {
    const char *operator_name, *reason, *place;
    size_t uses;
} p2b_refusal;

typedef struct {
    p2b_progress_function *function;
    void *data;
    int64_t done, total;
} p2b_progress;

typedef struct p2b_context {
    struct p2b_block *blocks;
    char *spare;
    size_t spare_size, size;
    struct p2b_cleanup *cleanups;
    uint64_t hash_seed;
    void *outgrown_cells[64]; /* what maps have left for others to use: a list for each power of two */

    jmp_buf *guard;
    struct p2b_context *outer; /* takes a failure that no guard here catches */
    p2b_status status;
    char message[1024];
    const char *excerpt[2]; /* the line of a text that the message is about, and a caret under it */
    P2B_VECTOR(p2b_refusal *) refusals;
    struct p2b_map *refusals_by_cause, *refused_origins;
    P2B_VECTOR(const char *) warnings, details;

    /* These are about the whole call, so only the outermost context has them. */
    p2b_progress progress;
    P2B_VECTOR(const char *) input_paths;
    double input_bytes;

    /* Tables that later layers fill on first use. They live here because the library has no global state. */
    struct p2b_map *expressions, *operators, *overloads, *other_operators, *defined_operators, *json_ends;
    void **schemas;
    size_t fresh_symbols, ranged_symbols, polynomial_steps;
    int sweeps;
    struct json_tokener *tokener;
    size_t tokener_room; /* the bytes that its buffer is known to hold */
    struct json_object *json_tree;
} p2b_context;

void p2b_context_open(p2b_context *ctx);
/* One with symbols and refusals of its own, which closes when `outer` releases its resources. */
p2b_context *p2b_context_within(p2b_context *outer);
p2b_context *p2b_outermost(p2b_context *ctx);
/* Runs the clean-ups, latest first, and frees the arena. */
void p2b_context_close(p2b_context *ctx);

/* Zeroed memory. */
void *p2b_allocate(p2b_context *ctx, size_t count, size_t size) __attribute__((returns_nonnull));
void *p2b_duplicate(p2b_context *ctx, const void *items, size_t count, size_t size) __attribute__((returns_nonnull));
/* Returns `items`, or a copy with room for `needed` of them. */
void *p2b_reserve(p2b_context *ctx, void *items, size_t needed, size_t *capacity, size_t size)
    __attribute__((returns_nonnull));
/* Register before acquiring the resource: registering can fail. */
void p2b_on_close(p2b_context *ctx, void (*release)(void *), void *resource);
/* Releases files and library handles now, and keeps the memory. */
void p2b_release_resources(p2b_context *ctx);

/* Runs `body`, and returns the status of a p2b_fail inside it. The message stays in the context. */
p2b_status p2b_guard(p2b_context *ctx, void (*body)(void *), void *data);
/* For a `body` that may well fail. Only P2B_SYSTEM, which says nothing about the input, is passed on. */
bool p2b_succeeds(p2b_context *ctx, void (*body)(void *), void *data);
/* The arguments may include ctx->message, to add to a failure that a guard caught. */
_Noreturn void p2b_fail(p2b_context *ctx, p2b_status status, const char *format, ...) P2B_PRINTF(3);
/* In place of assert, which would end the caller's process. */
#define P2B_ENSURE(ctx, condition) \
    ((condition) ? (void)0 : p2b_fail(ctx, P2B_SYSTEM, "internal error in %s: %s", __func__, #condition))

#endif
