/* Seeded random numbers that are the same on every machine: SplitMix64. */
#ifndef P2B_RANDOM_H
#define P2B_RANDOM_H

#include <stdint.h>

/* The state after so many draws. */
static inline uint64_t p2b_random_skip(uint64_t state, uint64_t draws)
{
    return state + draws * 0x9e3779b97f4a7c15U;
}

static inline uint64_t p2b_random_bits(uint64_t *state)
{
    uint64_t bits = *state = p2b_random_skip(*state, 1);
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

/* Above 0 and below 1. */
static inline double p2b_random_uniform(uint64_t *state)
{
    return ((double)(p2b_random_bits(state) >> 12) + 0.5) * 0x1p-52;
}

#endif
