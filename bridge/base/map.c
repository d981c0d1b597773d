#include "bridge/base/map.h"

#include <string.h>

#define SCATTER UINT64_C(0x9e3779b97f4a7c15)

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
    uint64_t hash; /* 0 in an empty cell */
    void *held;
} cell;

typedef struct {
    cell *cells;
    size_t count, capacity;
} table;

struct p2b_map {
    p2b_context *ctx;
    table by_bytes;    /* holds entries */
    table by_identity; /* holds the values themselves, since no two addresses have the same hash */
};

static uint64_t mix(uint64_t state, uint64_t word)
{
    __extension__ unsigned __int128 product = (unsigned __int128)(state ^ word) * SCATTER;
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

static uint64_t hash_of_bytes(const p2b_map *map, const void *key, size_t size)
{
    return p2b_hash(map->ctx->hash_seed, key, size) | UINT64_C(1) << 63;
}

/* Each step can be undone. */
static uint64_t hash_of_identity(const void *object)
{
    uint64_t hash = ((uint64_t)(uintptr_t)object + 1) * SCATTER;
    return hash ^ hash >> 32;
}

p2b_map *p2b_map_new(p2b_context *ctx)
{
    return p2b_duplicate(ctx, &(p2b_map){ctx}, 1, sizeof(p2b_map));
}

static bool has_key(const entry *held, const void *key, size_t size)
{
    return held->size == size && !memcmp(held->key, key, size);
}

/* The cell that holds the key, or the empty one that would. Without a key, the hash decides. */
static cell *find(const table *in, uint64_t hash, const void *key, size_t size)
{
    for (uint64_t position = hash;; position++) {
        cell *at = &in->cells[position & (in->capacity - 1)];
        if (!at->hash || (at->hash == hash && (!key || has_key(at->held, key, size))))
            return at;
    }
}

static cell *empty_cells(p2b_context *ctx, size_t capacity)
{
    void **list = &ctx->outgrown_cells[__builtin_ctzll(capacity)];
    cell *cells = *list;
    if (!cells)
        return P2B_NEW(ctx, cell, capacity);
    *list = cells->held;
    return memset(cells, 0, capacity * sizeof *cells);
}

static void leave_cells(p2b_context *ctx, table outgrown)
{
    void **list = &ctx->outgrown_cells[__builtin_ctzll(outgrown.capacity)];
    outgrown.cells->held = *list;
    *list = outgrown.cells;
}

static void grow(p2b_context *ctx, table *full)
{
    size_t capacity = full->capacity ? 2 * full->capacity : FIRST_CAPACITY;
    table larger = {empty_cells(ctx, capacity), full->count, capacity};
    for (size_t i = 0; i < full->capacity; i++) {
        uint64_t position = full->cells[i].hash;
        if (!position)
            continue;
        while (larger.cells[position & (capacity - 1)].hash)
            position++;
        larger.cells[position & (capacity - 1)] = full->cells[i];
    }
    if (full->capacity)
        leave_cells(ctx, *full);
    *full = larger;
}

static cell *find_room(p2b_context *ctx, table *in, uint64_t hash, const void *key, size_t size)
{
    if (4 * in->count >= 3 * in->capacity)
        grow(ctx, in);
    return find(in, hash, key, size);
}

static void fill(table *in, cell *place, cell content)
{
    in->count += !place->hash;
    *place = content;
}

void *p2b_map_find(const p2b_map *map, const void *key, size_t size)
{
    const table *in = &map->by_bytes;
    const entry *found = in->count ? find(in, hash_of_bytes(map, key, size), key, size)->held : NULL;
    return found ? found->value : NULL;
}

void **p2b_map_slot(p2b_map *map, const void *key, size_t size)
{
    uint64_t hash = hash_of_bytes(map, key, size);
    cell *place = find_room(map->ctx, &map->by_bytes, hash, key, size);
    entry *held = place->held;
    if (!held) {
        held = p2b_allocate(map->ctx, 1, sizeof *held + size);
        held->size = size;
        memcpy(held->key, key, size);
        fill(&map->by_bytes, place, (cell){hash, held});
    }
    return &held->value;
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
    return map->by_identity.count ? find(&map->by_identity, hash_of_identity(object), NULL, 0)->held : NULL;
}

void p2b_map_put_for(p2b_map *map, const void *object, const void *value)
{
    uint64_t hash = hash_of_identity(object);
    fill(&map->by_identity, find_room(map->ctx, &map->by_identity, hash, NULL, 0), (cell){hash, (void *)value});
}
