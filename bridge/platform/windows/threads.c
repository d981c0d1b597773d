#include "bridge/platform/windows/win32.h"

_Static_assert(sizeof(SRWLOCK) == sizeof(void *) && sizeof(CONDITION_VARIABLE) == sizeof(void *),
               "a semaphore holds each as a pointer");

int p2b_core_count(void)
{
    DWORD_PTR own = 0, all;
    return GetProcessAffinityMask(GetCurrentProcess(), &own, &all) && own ? __builtin_popcountll(own) : 1;
}

static DWORD WINAPI run(void *data)
{
    const p2b_thread *thread = data;
    thread->body(thread->data);
    return 0;
}

bool p2b_start_thread(p2b_thread *thread, void *(*body)(void *), void *data)
{
    *thread = (p2b_thread){NULL, body, data};
    thread->handle = CreateThread(NULL, P2B_STACK_BYTES, run, thread, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return thread->handle || p2b_note_error();
}

void p2b_join_thread(p2b_thread thread)
{
    WaitForSingleObject(thread.handle, INFINITE);
    CloseHandle(thread.handle);
}

void p2b_semaphore_open(p2b_semaphore *semaphore, unsigned count)
{
    InitializeSRWLock((SRWLOCK *)&semaphore->lock);
    InitializeConditionVariable((CONDITION_VARIABLE *)&semaphore->signal);
    semaphore->count = count;
}

void p2b_semaphore_give(p2b_semaphore *semaphore)
{
    AcquireSRWLockExclusive((SRWLOCK *)&semaphore->lock);
    semaphore->count++;
    ReleaseSRWLockExclusive((SRWLOCK *)&semaphore->lock);
    WakeConditionVariable((CONDITION_VARIABLE *)&semaphore->signal);
}

void p2b_semaphore_take(p2b_semaphore *semaphore)
{
    AcquireSRWLockExclusive((SRWLOCK *)&semaphore->lock);
    while (!semaphore->count)
        SleepConditionVariableSRW((CONDITION_VARIABLE *)&semaphore->signal, (SRWLOCK *)&semaphore->lock, INFINITE, 0);
    semaphore->count--;
    ReleaseSRWLockExclusive((SRWLOCK *)&semaphore->lock);
}
