#include "bridge/base/map.h"

#include <string.h>

typedef struct entry {
    struct entry *next;
    uint64_t hash;
    void *value;
    size_t size;
    char key[];
} entry;

struct p2b_map {
    p2b_context *ctx;
    entry **buckets;
    size_t count, bucket_count;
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
    *map = (p2b_map){.ctx = ctx, .buckets = P2B_NEW(ctx, entry *, 16), .bucket_count = 16};
    return map;
}

static entry *find(const p2b_map *map, uint64_t hash, const void *key, size_t size)
{
    entry *found = map->buckets[hash & (map->bucket_count - 1)];
    while (found && (found->hash != hash || found->size != size || memcmp(found->key, key, size) != 0))
        found = found->next;
    return found;
}

static void insert(p2b_map *map, entry *added)
{
    entry **bucket = &map->buckets[added->hash & (map->bucket_count - 1)];
    added->next = *bucket;
    *bucket = added;
}

static void grow(p2b_map *map)
{
    p2b_map old = *map;
    map->buckets = P2B_NEW(map->ctx, entry *, 4 * old.bucket_count);
    map->bucket_count *= 4;
    for (size_t i = 0; i < old.bucket_count; i++)
        for (entry *moved = old.buckets[i], *next; moved; moved = next) {
            next = moved->next;
            insert(map, moved);
        }
}

void *p2b_map_find(const p2b_map *map, const void *key, size_t size)
{
    entry *found = find(map, p2b_hash(map->ctx->hash_seed, key, size), key, size);
    return found ? found->value : NULL;
}

void **p2b_map_slot(p2b_map *map, const void *key, size_t size)
{
    uint64_t hash = p2b_hash(map->ctx->hash_seed, key, size);
    entry *found = find(map, hash, key, size);
    if (!found) {
        if (++map->count > map->bucket_count)
            grow(map);
        found = p2b_allocate(map->ctx, 1, sizeof *found + size);
        found->hash = hash;
        found->size = size;
        memcpy(found->key, key, size);
        insert(map, found);
    }
    return &found->value;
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
