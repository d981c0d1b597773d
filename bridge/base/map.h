/* A hash map from bytes to pointers, in the arena. It cannot be iterated, so hashing never reaches the output. */
#ifndef P2B_MAP_H
#define P2B_MAP_H

#include "bridge/base/context.h"

typedef struct p2b_map p2b_map;

p2b_map *p2b_map_new(p2b_context *ctx);

/* NULL for an absent key. */
void *p2b_map_find(const p2b_map *map, const void *key, size_t size);
/* Where the key's value is kept; NULL is there at first. The key is copied. The slot never moves. */
void **p2b_map_slot(p2b_map *map, const void *key, size_t size);

void *p2b_map_get(const p2b_map *map, const char *name);
void p2b_map_put(p2b_map *map, const char *name, const void *value);
void p2b_map_put_words(p2b_map *map, const char *words, const void *value); /* under each of them */

/* Keyed by an object's identity. */
void *p2b_map_get_for(const p2b_map *map, const void *object);
void p2b_map_put_for(p2b_map *map, const void *object, const void *value);

uint64_t p2b_hash(uint64_t seed, const void *bytes, size_t size);

#endif
