// NOLINTBEGIN(*-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-inconsistent-*): the linker sets the names
#include "tests/unit/linux/faults.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bridge/base/context.h"

enum {
    MOST_TURNS = 1 << 18,
    LONGEST_WRITE = 200000
};

#define CALLER __builtin_return_address(0)
#define EARLY __attribute__((no_sanitize("address", "undefined"))) /* runs before the sanitizers are ready */
#ifdef __SANITIZE_ADDRESS__
#define UNDERLYING(name) __interceptor_##name
#else
#define UNDERLYING(name) __libc_##name
#endif

bool lacks_unnamed_files;
static fault_kind planned;
static _Thread_local bool is_planner; /* on a new thread only the sanitizer allocates */
static long due_turn;
static atomic_long turns;
static const void *places[MOST_TURNS];

void plan_fault(fault_kind kind, long turn)
{
    turns = 0;
    due_turn = turn;
    is_planner = true;
    planned = kind;
}

long end_faults(void)
{
    planned = NO_FAULT;
    return turns;
}

const void *place_of_turn(long turn)
{
    return places[turn % MOST_TURNS];
}

EARLY bool is_due(fault_kind kind, const void *place)
{
    if (kind != planned || (kind == ALLOCATION && !is_planner))
        return false;
    long turn = turns++;
    if (due_turn < 0)
        places[turn % MOST_TURNS] = place;
    if (turn == due_turn)
        errno = kind == ALLOCATION ? ENOMEM : ENOSPC;
    return turn == due_turn;
}

#define REPLACE(name, parameters, ...)                                            \
    void *UNDERLYING(name) parameters;                                            \
    EARLY void *name parameters                                                   \
    {                                                                             \
        return is_due(ALLOCATION, CALLER) ? NULL : UNDERLYING(name)(__VA_ARGS__); \
    }

REPLACE(malloc, (size_t size), size)
REPLACE(calloc, (size_t count, size_t size), count, size)
REPLACE(realloc, (void *memory, size_t size), memory, size)

/* json-c before 0.17 crashes if it cannot copy a key. */
EARLY char *strdup(const char *text)
{
    char *copy = UNDERLYING(malloc)(strlen(text) + 1);
    return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

/* libzip 1.7 loses a layer's state if it cannot allocate the layer. Only the full run gets there. */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return getenv("PT2BRIDGE_FULL") ? "leak:libzip.so" : "";
}

#define WRAPPER(type, name, parameters)                      \
    type __real_##name parameters, __wrap_##name parameters; \
    type __wrap_##name parameters

/* The arena seldom needs a new block, but it may at any of these calls. */
#define WRAP_ARENA(name, parameters, ...)               \
    void *__real_##name parameters;                     \
    void *__wrap_##name parameters;                     \
    void *__wrap_##name parameters                      \
    {                                                   \
        if (is_due(ALLOCATION, CALLER))                 \
            p2b_fail(ctx, P2B_SYSTEM, "out of memory"); \
        return __real_##name(ctx, __VA_ARGS__);         \
    }

WRAP_ARENA(p2b_allocate, (p2b_context * ctx, size_t count, size_t size), count, size)
WRAP_ARENA(p2b_duplicate, (p2b_context * ctx, const void *items, size_t count, size_t size), items, count, size)
WRAP_ARENA(p2b_reserve, (p2b_context * ctx, void *items, size_t needed, size_t *capacity, size_t size), items, needed,
           capacity, size)

WRAPPER(void, p2b_on_close, (p2b_context * ctx, void (*release)(void *), void *resource))
{
    if (is_due(ALLOCATION, CALLER))
        p2b_fail(ctx, P2B_SYSTEM, "out of memory");
    __real_p2b_on_close(ctx, release, resource);
}

#define WRAP_CALL(type, name, parameters, ...)                                \
    WRAPPER(type, name, parameters)                                           \
    {                                                                         \
        return is_due(SYSTEM_CALL, CALLER) ? -1 : __real_##name(__VA_ARGS__); \
    }
#define IN_PART(size) ((size) < LONGEST_WRITE ? (size) : LONGEST_WRITE)

WRAP_CALL(ssize_t, write, (int file, const void *bytes, size_t size), file, bytes, IN_PART(size))
WRAP_CALL(ssize_t, pwrite64, (int file, const void *bytes, size_t size, off_t at), file, bytes, IN_PART(size), at)
WRAP_CALL(ssize_t, pread64, (int file, void *bytes, size_t size, off_t at), file, bytes, size, at)
WRAP_CALL(int, fallocate64, (int file, int mode, off_t at, off_t size), file, mode, at, size)
WRAP_CALL(int, mkostemp64, (char *pattern, int flags), pattern, flags)
WRAP_CALL(int, rename, (const char *from, const char *to), from, to)
WRAP_CALL(int, linkat, (int here, const char *from, int there, const char *to, int flags), here, from, there, to, flags)

WRAPPER(int, open64, (const char *path, int flags, mode_t mode))
{
    if (lacks_unnamed_files && (flags & O_TMPFILE) == O_TMPFILE) {
        errno = EOPNOTSUPP;
        return -1;
    }
    return is_due(SYSTEM_CALL, CALLER) ? -1 : __real_open64(path, flags, mode);
}

/* Thousands of runs replace a file, and none needs the disk. */
WRAPPER(int, fsync, (int file __attribute__((unused))))
{
    return is_due(SYSTEM_CALL, CALLER) ? -1 : 0;
}

/* Linux gives up the descriptor even then. */
WRAPPER(int, close, (int file))
{
    int result = __real_close(file);
    return is_due(SYSTEM_CALL, CALLER) ? -1 : result;
}

WRAPPER(int, pthread_create, (pthread_t * thread, const pthread_attr_t *traits, void *(*body)(void *), void *data))
{
    if (is_due(SYSTEM_CALL, CALLER))
        return EAGAIN;
    return __real_pthread_create(thread, traits, body, data);
}
// NOLINTEND(*-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-inconsistent-*)
