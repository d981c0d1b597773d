/* Reads any run of a tensor's elements, in row-major order. Recipes read their operands with this. */
#ifndef P2B_WEIGHTS_READ_H
#define P2B_WEIGHTS_READ_H

#include "bridge/ir/tensor.h"

/* Element `i, j` is number `offset + i * strides[0] + j * strides[1]` of `storage`. A stride may be 0 or negative. */
typedef struct {
    const p2b_tensor *storage;
    const int64_t *strides;
    int64_t offset;
} p2b_view;

p2b_reader *p2b_reader_new(p2b_context *ctx);

/* Finds the blobs that the tensor is made of, and checks their CRCs. This must come before it is read. */
void p2b_open_elements(const p2b_tensor *tensor);
void p2b_read_block(p2b_reader *reader, const p2b_tensor *tensor, int64_t first, int64_t count, void *block);
/* The same for a view that has the type of `tensor`. */
void p2b_read_view(p2b_reader *reader, const p2b_tensor *tensor, p2b_view view, int64_t first, int64_t count,
                   void *block);
/* Whether its elements lie in another order than they are read in, so that only long runs are cheap. */
bool p2b_is_scattered(const p2b_tensor *tensor);
bool p2b_scatters(int rank, const int64_t *sizes, const int64_t *strides);

/* Room for `*count` items, which is lowered to what can be spared. It lasts until the recipe returns. */
void *p2b_borrow(p2b_reader *reader, int64_t *count, size_t size);

#endif
