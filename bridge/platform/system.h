/* Memory, threads, child processes, the clock and the environment. Failures are as in files.h. */
#ifndef P2B_PLATFORM_SYSTEM_H
#define P2B_PLATFORM_SYSTEM_H

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* system.c */

/* From a fixed moment. */
double p2b_seconds(void);
bool p2b_random_token(uint64_t *token);
/* The text may lie in `room`. */
const char *p2b_error_text(int error, char *room, size_t size);
/* NULL if it is unset or empty, or the process has more rights than its user. */
const char *p2b_variable(const char *name);
/* As a shell matches a name, but `*` also matches dots and slashes. */
bool p2b_matches_glob(const char *pattern, const char *text);
/* All as NAME=VALUE, and then NULL. May be NULL itself. */
char **p2b_environment(void);

void p2b_prefer_huge_pages(void *memory, size_t size);
/* For reading. */
const char *p2b_map_pages(int descriptor, size_t size);
void p2b_unmap_pages(const char *pages, size_t size);
/* Takes mapped pages out of memory, until they are read again. */
void p2b_release_pages(const char *pages, size_t size);

/* threads.c */

typedef pthread_t p2b_thread;
typedef sem_t p2b_semaphore;

/* Those that this process may run on. */
int p2b_core_count(void);
bool p2b_start_thread(p2b_thread *thread, void *(*body)(void *), void *data);
void p2b_join_thread(p2b_thread thread);
void p2b_semaphore_open(p2b_semaphore *semaphore, unsigned count);
void p2b_semaphore_give(p2b_semaphore *semaphore);
void p2b_semaphore_take(p2b_semaphore *semaphore);

/* processes.c */

/* Two descriptors, each of which receives what the other sends. Sending on the first never waits. */
bool p2b_open_channel(int ends[2]);
/* Starts `words[0]` from the PATH, with `channel` as its standard input and output, and `log` for its errors. Both
 * lists end in NULL. Closes `channel`, and returns the process. */
intptr_t p2b_start_process(const char **words, const char **variables, int channel, int log);
/* How it ended, such as "signal 11 (Segmentation fault)" or "exit status 1". False while it runs. */
bool p2b_describe_ending(intptr_t process, char *text, size_t size, bool *has_crashed);
/* With whatever it has started. Returns when it is gone. */
void p2b_end_process(intptr_t process);

#endif
