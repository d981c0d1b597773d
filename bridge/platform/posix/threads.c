#include <errno.h>

#include "bridge/platform/system.h"

/* On macOS the usual stack is half a MiB. */
bool p2b_start_thread(p2b_thread *thread, void *(*body)(void *), void *data)
{
    pthread_attr_t traits;
    pthread_attr_init(&traits);
    pthread_attr_setstacksize(&traits, P2B_STACK_BYTES);
    int error = pthread_create(thread, &traits, body, data);
    pthread_attr_destroy(&traits);
    return (errno = error) == 0;
}

void p2b_join_thread(p2b_thread thread)
{
    pthread_join(thread, NULL);
}

void p2b_semaphore_open(p2b_semaphore *semaphore, unsigned count)
{
    *semaphore = (p2b_semaphore){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, count};
}

void p2b_semaphore_give(p2b_semaphore *semaphore)
{
    pthread_mutex_lock(&semaphore->lock);
    semaphore->count++;
    pthread_mutex_unlock(&semaphore->lock);
    pthread_cond_signal(&semaphore->signal);
}

void p2b_semaphore_take(p2b_semaphore *semaphore)
{
    pthread_mutex_lock(&semaphore->lock);
    while (!semaphore->count)
        pthread_cond_wait(&semaphore->signal, &semaphore->lock);
    semaphore->count--;
    pthread_mutex_unlock(&semaphore->lock);
}
