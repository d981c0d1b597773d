/* Memory, threads, child processes, the clock and the environment. Failures are as in files.h. */
#ifndef P2B_PLATFORM_SYSTEM_H
#define P2B_PLATFORM_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#ifndef _WIN32
#include <pthread.h>
#endif

#include "bridge/platform/files.h"

/* From a fixed moment. */
double p2b_seconds(void);
bool p2b_random_token(uint64_t *token);
/* The text may lie in `room`. */
const char *p2b_error_text(int error, char *room, size_t size);
/* NULL if it is unset or empty, or the process has more rights than its user. The text may lie in `room`. */
const char *p2b_variable(const char *name, char room[P2B_LONGEST_PATH]);
/* As a shell matches a name, but `*` also matches dots and slashes. */
bool p2b_matches_glob(const char *pattern, const char *text);

typedef struct {
    void *own; /* NULL unless the thread has left its own locale */
    int mode;
} p2b_locale;

/* Between the two, this thread has the "C" locale. Leave it even after a failure. */
bool p2b_enter_plain_locale(p2b_locale *earlier);
void p2b_leave_plain_locale(p2b_locale earlier);

void p2b_prefer_huge_pages(void *memory, size_t size);
/* For reading. */
const char *p2b_map_pages(int descriptor, size_t size);
void p2b_unmap_pages(const char *pages, size_t size);
/* Takes mapped pages out of memory, until they are read again. */
void p2b_release_pages(const char *pages, size_t size);

/* Threads. */

enum {
    P2B_STACK_BYTES = 8 << 20
};

#ifdef _WIN32
typedef struct {
    void *handle, *(*body)(void *), *data;
} p2b_thread;

typedef struct {
    void *lock, *signal;
    unsigned count;
} p2b_semaphore;
#else
typedef pthread_t p2b_thread;

typedef struct { /* macOS has no sem_init */
    pthread_mutex_t lock;
    pthread_cond_t signal;
    unsigned count;
} p2b_semaphore;
#endif

/* Those that this process may run on. */
int p2b_core_count(void);
/* `thread` must stay where it is. */
bool p2b_start_thread(p2b_thread *thread, void *(*body)(void *), void *data);
void p2b_join_thread(p2b_thread thread);
void p2b_semaphore_open(p2b_semaphore *semaphore, unsigned count);
void p2b_semaphore_give(p2b_semaphore *semaphore);
void p2b_semaphore_take(p2b_semaphore *semaphore);

/* Child processes. */

#ifdef _WIN32
#define P2B_USUAL_PYTHON "python"
#else
#define P2B_USUAL_PYTHON "python3"
#endif

enum {
    P2B_LONGEST_ARGUMENT = 28000 /* Windows takes 32767 characters in all, with quotes */
};

typedef struct {
    const char *const *words;     /* end in NULL. The first is a program from the PATH... */
    bool is_typed;                /* ...or a whole command as the user typed it, which gets the others as arguments */
    const char *const *variables; /* NAME=VALUE, in the place of those of this process, and then NULL */
    int log;                      /* takes its errors */
} p2b_launch;

typedef struct {
    int input, output; /* its standard ones. Sending never waits */
#ifdef _WIN32
    void *handle, *job;
#else
    int id;
#endif
} p2b_process;

bool p2b_start_process(p2b_process *process, const p2b_launch *launch);
/* How it ended, such as "signal 11 (Segmentation fault)" or "exit status 1". False while it runs. */
bool p2b_describe_ending(const p2b_process *process, char *text, size_t size, bool *has_crashed);
/* With whatever it has started. Returns when it is gone, at once if it was already. */
void p2b_end_process(p2b_process *process);

#endif
