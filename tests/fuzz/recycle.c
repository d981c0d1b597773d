/* Under ASan, mapping the library's large buffers anew takes most of a run. So the arena's calloc and free come here,
 * where such blocks are kept, and poisoned while they are free. */
#include <sanitizer/asan_interface.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    PAGE = 4096,
    SMALLEST = 256 << 10,
    LARGEST_CLEARED = 1 << 20, /* larger ones are barely touched, so dropping their pages is faster */
    SLOTS = 24
};

static struct {
    char *bytes;
    size_t size;
    bool is_free;
} slots[SLOTS];

void *recycling_calloc(size_t count, size_t size);
void recycling_free(void *bytes);

static void *clear(char *bytes, size_t size)
{
    size_t head = -(uintptr_t)bytes % PAGE, dropped = size > LARGEST_CLEARED ? (size - head) / PAGE * PAGE : 0;
    __asan_unpoison_memory_region(bytes, size);
    madvise(bytes + head, dropped, MADV_DONTNEED);
    memset(bytes + head + dropped, 0, size - head - dropped);
    return memset(bytes, 0, head);
}

void *recycling_calloc(size_t count, size_t size)
{
    bool is_buffer = count == 1 && size >= SMALLEST && size <= 16 << 20 && size % SMALLEST <= 64;
    for (int i = 0; is_buffer && i < SLOTS; i++) {
        if (!slots[i].bytes) {
            slots[i].size = size;
            return slots[i].bytes = calloc(1, size);
        }
        if (slots[i].is_free && slots[i].size == size) {
            slots[i].is_free = false;
            return clear(slots[i].bytes, size);
        }
    }
    return calloc(count, size);
}

void recycling_free(void *bytes)
{
    for (int i = 0; bytes && i < SLOTS; i++)
        if (slots[i].bytes == bytes && !slots[i].is_free) {
            slots[i].is_free = true;
            __asan_poison_memory_region(bytes, slots[i].size);
            return;
        }
    free(bytes);
}
