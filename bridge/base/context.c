#include "bridge/base/context.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size)
#define ASAN_UNPOISON_MEMORY_REGION(start, size)
#endif

#include "bridge/base/progress.h"
#include "bridge/platform/system.h"

enum {
    BLOCK_SIZE = 256 * 1024,
    LARGE_ARENA = 16 << 20, /* from here on, a new block is half of this */
    ALIGNMENT = 8,
#ifdef __SANITIZE_ADDRESS__
    RED_ZONE = 16, /* poisoned, so that ASan sees an overrun between two arena objects */
#else
    RED_ZONE = 0,
#endif
};

struct p2b_block {
    struct p2b_block *next;
    alignas(ALIGNMENT) char bytes[];
};

struct p2b_cleanup {
    struct p2b_cleanup *next;
    void (*release)(void *);
    void *resource;
};

void p2b_context_open(p2b_context *ctx)
{
    /* The address differs between runs, so a file cannot hold names that are known to collide. */
    *ctx = (p2b_context){.hash_seed = (uintptr_t)ctx};
}

void p2b_release_resources(p2b_context *ctx)
{
    for (; ctx->cleanups; ctx->cleanups = ctx->cleanups->next)
        ctx->cleanups->release(ctx->cleanups->resource);
}

void p2b_context_close(p2b_context *ctx)
{
    p2b_release_resources(ctx);
    while (ctx->blocks) {
        struct p2b_block *block = ctx->blocks;
        ctx->blocks = block->next;
        free(block);
    }
}

static void close_inner(void *inner)
{
    p2b_context_close(inner);
}

p2b_context *p2b_context_within(p2b_context *outer)
{
    p2b_context *inner = P2B_NEW(outer, p2b_context, 1);
    p2b_context_open(inner);
    inner->outer = outer;
    p2b_on_close(outer, close_inner, inner);
    return inner;
}

p2b_context *p2b_outermost(p2b_context *ctx)
{
    while (ctx->outer)
        ctx = ctx->outer;
    return ctx;
}

static char *new_block(p2b_context *ctx, size_t size)
{
    p2b_poll(ctx); /* all work on graphs allocates, and is ready for a failure here */
    struct p2b_block *block = calloc(1, sizeof *block + size);
    if (!block)
        p2b_fail(ctx, P2B_SYSTEM, "out of memory");
    block->next = ctx->blocks;
    ctx->blocks = block;
    ctx->size += size;
    /* Passes jump about in a large graph. On small pages, each node would cost more as the graph grows. */
    p2b_prefer_huge_pages(block, size);
    return block->bytes;
}

void *p2b_allocate(p2b_context *ctx, size_t count, size_t size)
{
    size_t wanted;
    if (__builtin_mul_overflow(count, size, &wanted) || wanted > SIZE_MAX / 2)
        p2b_fail(ctx, P2B_SYSTEM, "out of memory");
    if (wanted > BLOCK_SIZE / 8)
        return new_block(ctx, wanted);
    size_t taken = (wanted + RED_ZONE + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
    if (taken >= ctx->spare_size) {
        size_t block_size = ctx->size < LARGE_ARENA ? BLOCK_SIZE : LARGE_ARENA / 2;
        ctx->spare = new_block(ctx, block_size);
        ctx->spare_size = block_size;
        ASAN_POISON_MEMORY_REGION(ctx->spare, block_size);
    }
    char *memory = ctx->spare;
    ctx->spare += taken;
    ctx->spare_size -= taken;
    ASAN_UNPOISON_MEMORY_REGION(memory, wanted);
    return memory;
}

void *p2b_duplicate(p2b_context *ctx, const void *items, size_t count, size_t size)
{
    void *copy = p2b_allocate(ctx, count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

void *p2b_reserve(p2b_context *ctx, void *items, size_t needed, size_t *capacity, size_t size)
{
    if (items && needed <= *capacity)
        return items;
    size_t larger = needed > 2 * *capacity ? needed + 1 : 2 * *capacity;
    void *copy = p2b_allocate(ctx, larger, size);
    if (items)
        memcpy(copy, items, *capacity * size);
    *capacity = larger;
    return copy;
}

void p2b_on_close(p2b_context *ctx, void (*release)(void *), void *resource)
{
    struct p2b_cleanup *cleanup = P2B_NEW(ctx, struct p2b_cleanup, 1);
    *cleanup = (struct p2b_cleanup){ctx->cleanups, release, resource};
    ctx->cleanups = cleanup;
}

p2b_status p2b_guard(p2b_context *ctx, void (*body)(void *), void *data)
{
    jmp_buf here;
    jmp_buf *outer = ctx->guard;
    ctx->guard = &here;
    if (setjmp(here) == 0) {
        body(data);
        ctx->status = P2B_OK;
    }
    ctx->guard = outer;
    return ctx->status;
}

bool p2b_succeeds(p2b_context *ctx, void (*body)(void *), void *data)
{
    p2b_status status = p2b_guard(ctx, body, data);
    if (status == P2B_SYSTEM)
        p2b_fail(ctx, status, "%s", ctx->message);
    return status == P2B_OK;
}

void p2b_fail(p2b_context *ctx, p2b_status status, const char *format, ...)
{
    char message[sizeof ctx->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    while (!ctx->guard && ctx->outer)
        ctx = ctx->outer;
    memcpy(ctx->message, message, strlen(message) + 1);
    ctx->status = status;
    longjmp(*ctx->guard, 1);
}
