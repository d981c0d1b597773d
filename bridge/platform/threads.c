#include <errno.h>
#include <sched.h>
#include <unistd.h>

#include "bridge/platform/system.h"

int p2b_core_count(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

bool p2b_start_thread(p2b_thread *thread, void *(*body)(void *), void *data)
{
    return (errno = pthread_create(thread, NULL, body, data)) == 0;
}

void p2b_join_thread(p2b_thread thread)
{
    pthread_join(thread, NULL);
}

void p2b_semaphore_open(p2b_semaphore *semaphore, unsigned count)
{
    sem_init(semaphore, 0, count);
}

void p2b_semaphore_give(p2b_semaphore *semaphore)
{
    sem_post(semaphore);
}

void p2b_semaphore_take(p2b_semaphore *semaphore)
{
    (void)TEMP_FAILURE_RETRY(sem_wait(semaphore));
}
