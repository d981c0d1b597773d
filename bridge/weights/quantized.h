/* A matrix of reals as codes, scales and zero points, which one pass over it makes. */
#ifndef P2B_WEIGHTS_QUANTIZED_H
#define P2B_WEIGHTS_QUANTIZED_H

#include "bridge/weights/read.h"

enum {
    P2B_LONGEST_QUANTIZED_ROW = 1 << 18
};

typedef enum {
    P2B_BY_ROWS,    /* as DequantizeLinear takes them. Codes without zero points are signed */
    P2B_BY_COLUMNS, /* the same, transposed. With 4 bits, the number of rows must be even */
    P2B_IN_BLOCKS,  /* as MatMulNBits takes them: unsigned, in bytes, and each row in whole blocks and bytes */
} p2b_code_layout;

typedef struct {
    int bits;
    int64_t block; /* how many elements of a row share a scale: a multiple of 8, or 0 for all */
    bool has_zeros;
    p2b_code_layout layout;
    p2b_dtype scale_dtype; /* float32 or float16 */
} p2b_quantization;

typedef struct {
    p2b_tiling tiling;
    p2b_quantization how;
    const p2b_tensor *matrix;
    p2b_tensor *codes, *scales, *zeros; /* the last may be NULL. They may be given other sizes of the same count */
} p2b_quantized;

/* `matrix` is float32, and not empty. Reading the parts is refused if it has NaN or infinity. */
p2b_quantized *p2b_quantize(p2b_context *ctx, const p2b_tensor *matrix, p2b_quantization how);

#endif
