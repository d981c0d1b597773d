#include "bridge/base/map.h"

#include <string.h>

enum {
    FIRST_CAPACITY = 8
};

typedef struct {
    void *value;
    size_t size;
    char key[];
} entry;

/* With the hash at hand, a miss and a move read no entry, which in a large map is seldom in the cache. */
typedef struct {
    uint64_t hash;
    entry *held;
} cell;

struct p2b_map {
    p2b_context *ctx;
    cell *cells;
    size_t count, capacity;
};

static uint64_t mix(uint64_t state, uint64_t word)
{
    __extension__ unsigned __int128 product = (unsigned __int128)(state ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t p2b_hash(uint64_t seed, const void *bytes, size_t size)
{
    const char *at = bytes;
    uint64_t state = mix(seed + 1, size << 32), word;
    for (; size >= sizeof word; size -= sizeof word, at += sizeof word) {
        memcpy(&word, at, sizeof word);
        state = mix(state, word);
    }
    for (word = 0; size--;)
        word = word << 8 | (unsigned char)at[size];
    return mix(state, word);
}

p2b_map *p2b_map_new(p2b_context *ctx)
{
    p2b_map *map = P2B_NEW(ctx, p2b_map, 1);
    *map = (p2b_map){ctx, P2B_NEW(ctx, cell, FIRST_CAPACITY), 0, FIRST_CAPACITY};
    return map;
}

/* The cell that holds the key, or the empty one that would. A NULL key is in none. */
static cell *find(const p2b_map *map, uint64_t hash, const void *key, size_t size)
{
    for (uint64_t position = hash;; position++) {
        cell *at = &map->cells[position & (map->capacity - 1)];
        if (!at->held || (key && at->hash == hash && at->held->size == size && !memcmp(at->held->key, key, size)))
            return at;
    }
}

static void grow(p2b_map *map)
{
    p2b_map old = *map;
    map->cells = P2B_NEW(map->ctx, cell, 2 * old.capacity);
    map->capacity *= 2;
    for (size_t i = 0; i < old.capacity; i++)
        if (old.cells[i].held)
            *find(map, old.cells[i].hash, NULL, 0) = old.cells[i];
}

void *p2b_map_find(const p2b_map *map, const void *key, size_t size)
{
    entry *found = find(map, p2b_hash(map->ctx->hash_seed, key, size), key, size)->held;
    return found ? found->value : NULL;
}

void **p2b_map_slot(p2b_map *map, const void *key, size_t size)
{
    uint64_t hash = p2b_hash(map->ctx->hash_seed, key, size);
    if (4 * map->count >= 3 * map->capacity)
        grow(map);
    cell *place = find(map, hash, key, size);
    if (!place->held) {
        entry *added = p2b_allocate(map->ctx, 1, sizeof *added + size);
        added->size = size;
        memcpy(added->key, key, size);
        *place = (cell){hash, added};
        map->count++;
    }
    return &place->held->value;
}

void *p2b_map_get(const p2b_map *map, const char *name)
{
    return p2b_map_find(map, name, strlen(name));
}

void p2b_map_put(p2b_map *map, const char *name, const void *value)
{
    *p2b_map_slot(map, name, strlen(name)) = (void *)value;
}

void *p2b_map_get_for(const p2b_map *map, const void *object)
{
    return p2b_map_find(map, &object, sizeof object);
}

void p2b_map_put_for(p2b_map *map, const void *object, const void *value)
{
    *p2b_map_slot(map, &object, sizeof object) = (void *)value;
}
