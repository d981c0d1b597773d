/* The loops that weights pass through. Every set gives the same bytes as the scalar one, which is the reference. */
#ifndef P2B_KERNELS_H
#define P2B_KERNELS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    P2B_CACHE_LINE = 64
};

/* How blocks of reals become codes. A real is `(code - zero) * scale`, with a scale and a zero for each block. */
typedef struct {
    int64_t length; /* of a block: a multiple of 8 */
    int bits;       /* 4 or 8 */
    bool has_zeros; /* otherwise each is the middle code */
    bool may_flip;  /* without zeros: a scale may be negative, so that the spare code serves the larger side */
} p2b_coding;

/* Sums of squares. */
typedef struct {
    double error, signal;
} p2b_loss;

typedef struct {
    const char *name;
    /* To the nearest, and to even on a tie. False if a finite number became infinite. */
    bool (*to_half)(uint16_t *to, const float *from, int64_t count);
    bool (*to_bfloat16)(uint16_t *to, const float *from, int64_t count);
    void (*from_half)(float *to, const uint16_t *from, int64_t count);
    void (*from_bfloat16)(float *to, const uint16_t *from, int64_t count);
    /* `from` has `rows` of `columns` elements, of 1, 2 or 4 bytes. A pitch counts elements from one row to the next. */
    void (*transpose)(char *to, int64_t to_pitch, const char *from, int64_t from_pitch, int64_t rows, int64_t columns,
                      int64_t width);
    /* Chooses each block's scale and zero. False if a number or a block's range is not finite. */
    bool (*fit)(const float *x, int64_t blocks, p2b_coding coding, float *scales, uint8_t *zeros);
    /* Adds to `loss`. */
    void (*encode)(const float *x, int64_t blocks, p2b_coding coding, const float *scales, const uint8_t *zeros,
                   uint8_t *codes, p2b_loss *loss);
    /* Two codes of 4 bits into each of `count` bytes, the first in the low half. `to` may be `codes`. */
    void (*pack)(uint8_t *to, const uint8_t *codes, int64_t count);
} p2b_kernels;

extern const p2b_kernels p2b_scalar_kernels;
/* The fastest set that this processor runs. */
const p2b_kernels *p2b_fastest_kernels(void);

#endif
