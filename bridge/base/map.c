#include "bridge/base/map.h"

#include <string.h>

#define SCATTER UINT64_C(0x9e3779b97f4a7c15)

enum {
    FIRST_CAPACITY = 4,
    REGION_BITS = 16,
    NO_DIGIT = 10,
};

/* Most names in a large graph end in a counter. Those that differ only in its last digit share a stem and an entry, so
 * the table is a tenth as large, and nine lookups in ten find it in the processor's cache. */
typedef struct {
    const char *bytes;
    size_t size;
    unsigned char digit;
} stem;

typedef struct {
    void *first_value;
    void **other_values; /* by their digits; NULL until there is one */
    size_t size;
    unsigned char first_digit;
    char bytes[];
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

/* A pass meets objects in about the order of their addresses. One table for all of them would miss the processor's
 * cache at each step in a large graph, so each region of memory has a small table of its own. */
struct p2b_map {
    p2b_context *ctx;
    table by_bytes; /* holds entries */
    table regions;  /* holds tables, which hold the values themselves: no two addresses have the same hash */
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

static stem stem_of(const char *key, size_t size)
{
    bool is_numbered = size && key[size - 1] >= '0' && key[size - 1] <= '9';
    return is_numbered ? (stem){key, size - 1, (unsigned char)(key[size - 1] - '0')} : (stem){key, size, NO_DIGIT};
}

static uint64_t hash_of_stem(const p2b_map *map, const stem *key)
{
    return p2b_hash(map->ctx->hash_seed, key->bytes, key->size) | UINT64_C(1) << 63;
}

/* Each step can be undone. */
static uint64_t hash_of_number(uint64_t number)
{
    uint64_t hash = (number + 1) * SCATTER;
    return hash ^ hash >> 32;
}

p2b_map *p2b_map_new(p2b_context *ctx)
{
    return p2b_duplicate(ctx, &(p2b_map){ctx}, 1, sizeof(p2b_map));
}

static bool has_key(const entry *held, const stem *key)
{
    return held->size == key->size && !memcmp(held->bytes, key->bytes, key->size);
}

/* The cell that holds the key, or the empty one that would. Without a key, the hash decides. */
static cell *find(const table *in, uint64_t hash, const stem *key)
{
    for (uint64_t position = hash;; position++) {
        cell *at = &in->cells[position & (in->capacity - 1)];
        if (!at->hash || (at->hash == hash && (!key || has_key(at->held, key))))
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

static cell *find_room(p2b_context *ctx, table *in, uint64_t hash, const stem *key)
{
    if (4 * in->count >= 3 * in->capacity)
        grow(ctx, in);
    return find(in, hash, key);
}

static void fill(table *in, cell *place, cell content)
{
    in->count += !place->hash;
    *place = content;
}

void *p2b_map_find(const p2b_map *map, const void *key, size_t size)
{
    const table *in = &map->by_bytes;
    stem wanted = stem_of(key, size);
    const entry *found = in->count ? find(in, hash_of_stem(map, &wanted), &wanted)->held : NULL;
    if (found && found->first_digit == wanted.digit)
        return found->first_value;
    return found && found->other_values ? found->other_values[wanted.digit] : NULL;
}

void **p2b_map_slot(p2b_map *map, const void *key, size_t size)
{
    stem wanted = stem_of(key, size);
    uint64_t hash = hash_of_stem(map, &wanted);
    cell *place = find_room(map->ctx, &map->by_bytes, hash, &wanted);
    entry *held = place->held;
    if (!held) {
        held = p2b_allocate(map->ctx, 1, offsetof(entry, bytes) + wanted.size);
        held->size = wanted.size;
        held->first_digit = wanted.digit;
        memcpy(held->bytes, key, wanted.size);
        fill(&map->by_bytes, place, (cell){hash, held});
    }
    if (held->first_digit == wanted.digit)
        return &held->first_value;
    if (!held->other_values)
        held->other_values = P2B_NEW(map->ctx, void *, NO_DIGIT + 1);
    return &held->other_values[wanted.digit];
}

void *p2b_map_get(const p2b_map *map, const char *name)
{
    return p2b_map_find(map, name, strlen(name));
}

void p2b_map_put(p2b_map *map, const char *name, const void *value)
{
    *p2b_map_slot(map, name, strlen(name)) = (void *)value;
}

void p2b_map_put_words(p2b_map *map, const char *words, const void *value)
{
    for (const char *at = words; *at; at += strcspn(at, " "), at += strspn(at, " "))
        *p2b_map_slot(map, at, strcspn(at, " ")) = (void *)value;
}

static void *held_for(const table *in, uint64_t number)
{
    return in && in->count ? find(in, hash_of_number(number), NULL)->held : NULL;
}

static void hold_for(p2b_context *ctx, table *in, uint64_t number, const void *value)
{
    uint64_t hash = hash_of_number(number);
    fill(in, find_room(ctx, in, hash, NULL), (cell){hash, (void *)value});
}

void *p2b_map_get_for(const p2b_map *map, const void *object)
{
    uintptr_t address = (uintptr_t)object;
    return held_for(held_for(&map->regions, address >> REGION_BITS), address);
}

void p2b_map_put_for(p2b_map *map, const void *object, const void *value)
{
    uintptr_t address = (uintptr_t)object;
    table *region = held_for(&map->regions, address >> REGION_BITS);
    if (!region)
        hold_for(map->ctx, &map->regions, address >> REGION_BITS, region = P2B_NEW(map->ctx, table, 1));
    hold_for(map->ctx, region, address, value);
}
