/* Tensors with known elements: a strided view of an archive's blob, a range of a file, or a few bytes in the arena. */
#ifndef P2B_TENSOR_H
#define P2B_TENSOR_H

#include "bridge/containers/zip.h"
#include "bridge/ir/dtype.h"

/* Integers of 2 or 4 bits, which no archive holds. Their tensor is the vector of bytes that ONNX packs them into. */
typedef struct {
    int bits;
    bool is_signed;
    int rank;
    const int64_t *sizes;
} p2b_packing;

typedef struct {
    p2b_dtype dtype;
    int rank;
    const int64_t *sizes;
    int64_t count;
    void *elements; /* in row-major order; NULL if they are in the blob */
    p2b_zip_entry *blob;
    const int64_t *strides; /* these two count elements */
    int64_t offset;
    const char *owner; /* how messages name it */
    p2b_file *file;    /* without elements or a blob, they lie here in row-major order, from byte `start` on */
    int64_t start;
    const p2b_packing *packing;
} p2b_tensor;

/* The product of the sizes. Fails on a negative one, and past P2B_MAX_TENSOR_BYTES. */
int64_t p2b_count_elements(p2b_context *ctx, p2b_dtype dtype, int rank, const int64_t *sizes);
/* Zeros in the arena. */
p2b_tensor *p2b_tensor_new(p2b_context *ctx, p2b_dtype dtype, int rank, const int64_t *sizes);
int64_t p2b_tensor_bytes(const p2b_tensor *tensor);
/* How many elements lie from the view's first to its last. INT64_MAX if that overflows. */
int64_t p2b_view_span(int rank, const int64_t *sizes, const int64_t *strides);
bool p2b_is_row_major(int rank, const int64_t *sizes, const int64_t *strides);
void p2b_row_major_strides(int rank, const int64_t *sizes, int64_t *strides);

/* Copies a block of `sizes` elements, each `width` bytes wide. Strides count elements, and may be negative. */
void p2b_copy_strided(char *to, const int64_t *to_strides, const char *from, const int64_t *from_strides, int rank,
                      const int64_t *sizes, size_t width);

/* The fixed buffers that weights pass through. */
typedef struct p2b_streamer p2b_streamer;

p2b_streamer *p2b_streamer_new(p2b_context *ctx);
/* Gives the elements in row-major order, and checks the CRC of the whole blob. */
void p2b_tensor_stream(p2b_streamer *streamer, const p2b_tensor *tensor, p2b_sink sink);

/* For a small tensor that is no view of a blob: its elements, in the arena. */
const void *p2b_tensor_load(p2b_context *ctx, const p2b_tensor *tensor);

#endif
