/* Vectors of the compiler's, on which the usual operators work lane by lane. They may lie at any address. */
#ifndef P2B_KERNELS_LANES_H
#define P2B_KERNELS_LANES_H

#include <stdbool.h>
#include <stdint.h>

enum {
    LANES = 8
};

typedef float floats __attribute__((vector_size(32), aligned(1), may_alias));
typedef int32_t integers __attribute__((vector_size(32), aligned(1), may_alias));
typedef uint32_t words __attribute__((vector_size(32), aligned(1), may_alias));
typedef uint16_t shorts __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint8_t bytes __attribute__((vector_size(16), aligned(1), may_alias));

#endif
