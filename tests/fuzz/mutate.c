#include "tests/fuzz/mutate.h"

#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other, size_t other_size,
                                 uint8_t *out, size_t capacity, unsigned seed);

size_t pick(mutation *m, size_t count)
{
    m->random = m->random * 6364136223846793005U + 1442695040888963407U;
    return count ? (m->random >> 33) % count : 0;
}

int64_t pick_integer(mutation *m)
{
    static const int powers[] = {4, 6, 8, 12, 16, 20, 24, 28, 31, 32, 40, 48, 62, 62, 63, 63, 63};
    if (pick(m, 5) < 3)
        return pick(m, 2) ? (int64_t)pick(m, 3) - 1 : (int64_t)pick(m, 16) - 5;
    uint64_t near_power = (UINT64_C(1) << powers[pick(m, P2B_COUNT(powers))]) + pick(m, 3) - 1;
    return (int64_t)(pick(m, 4) ? near_power : -near_power);
}

bool replace(mutation *m, slice part, slice replacement)
{
    if (m->size - part.size + replacement.size > m->capacity)
        return false;
    char *start = m->at + (part.at - m->at), *copy = malloc(replacement.size + 1); /* it may lie in the input too */
    memcpy(copy, replacement.at, replacement.size);
    memmove(start + replacement.size, start + part.size, (size_t)(m->at + m->size - start) - part.size);
    memcpy(start, copy, replacement.size);
    m->size += replacement.size - part.size;
    free(copy);
    return true;
}

static size_t change(uint8_t *data, size_t size, size_t capacity, slice donor, unsigned seed)
{
    if (size < 2 || donor.size < 2)
        return LLVMFuzzerMutate(data, size, capacity);
    mutation m = {(char *)data + 1, size - 1, capacity - 1, {donor.at + 1, donor.size - 1}, seed};
    if (pick(&m, 16) == 0)
        data[0] = (uint8_t)pick(&m, 256);
    return pick(&m, 16) && mutate(&m) ? m.size + 1 : LLVMFuzzerMutate(data, m.size + 1, capacity);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    return change(data, size, capacity, (slice){(const char *)data, size}, seed);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other, size_t other_size,
                                 uint8_t *out, size_t capacity, unsigned seed)
{
    size = size < capacity ? size : capacity;
    memcpy(out, data, size);
    return change(out, size, capacity, (slice){(const char *)other, other_size}, seed);
}
