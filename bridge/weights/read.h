/* Reads any run of a tensor's elements, in row-major order. Recipes read their operands with this. */
#ifndef P2B_WEIGHTS_READ_H
#define P2B_WEIGHTS_READ_H

#include "bridge/containers/crc.h"
#include "bridge/ir/tensor.h"
#include "bridge/kernels/kernels.h"

/* Element `i, j` is number `offset + i * strides[0] + j * strides[1]` of `storage`. A stride may be 0 or negative. */
typedef struct {
    const p2b_tensor *storage;
    const int64_t *strides;
    int64_t offset;
} p2b_view;

/* Each thread has its own. */
struct p2b_reader {
    p2b_context *ctx;
    const p2b_kernels *kernels;
    char *room; /* a stack */
    size_t used;
    bool sums_crcs; /* of the blobs that it reads, which then need no check beforehand */
    p2b_crc_run crc;
};

typedef struct {
    void (*put)(void *receiver, const p2b_tensor *part, int64_t offset, const void *bytes, size_t size);
    void *receiver;
} p2b_tile_sink;

/* Tensors that are made together, in tiles of some rows each. Any thread may make any tile. */
typedef struct p2b_tiling {
    p2b_loss (*make)(p2b_reader *reader, const struct p2b_tiling *tiling, int64_t first, int64_t rows, void *room,
                     p2b_tile_sink sink);
    int64_t rows, row_bytes; /* the room that each takes. A tile gets that of one more */
    bool is_scattered;
    p2b_loss loss; /* of all, once they have been written */
} p2b_tiling;

p2b_reader *p2b_reader_new(p2b_context *ctx);

/* For a tensor that has none of its own, and is not empty. */
p2b_tiling *p2b_tiling_of(p2b_context *ctx, const p2b_tensor *tensor, int64_t least_room);
/* How many rows the tile from `first` on has, in about so much room: an even number, unless it is the last. */
int64_t p2b_tile_rows(const p2b_tiling *tiling, int64_t first, int64_t room_bytes);
/* The recipe of a tiling's part. It makes all tiles for each run, so fill.h does without it. */
int64_t p2b_compute_from_tiles(p2b_reader *reader, const p2b_tensor *part, int64_t first, int64_t count, void *block);
/* How messages name the largest weight that the tensor is made of. */
const char *p2b_owner_of(const p2b_tensor *tensor);
void p2b_visit_blobs(const p2b_tensor *tensor, void (*visit)(p2b_zip_entry *blob, const char *owner));
/* Finds the blobs that the tensor is made of, and checks their CRCs. This must come before it is read. */
void p2b_open_elements(const p2b_tensor *tensor);
void p2b_read_block(p2b_reader *reader, const p2b_tensor *tensor, int64_t first, int64_t count, void *block);
/* The same for a view that has the type of `tensor`. */
void p2b_read_view(p2b_reader *reader, const p2b_tensor *tensor, p2b_view view, int64_t first, int64_t count,
                   void *block);
/* Whether its elements lie in another order than they are read in, so that only long runs are cheap. */
bool p2b_is_scattered(const p2b_tensor *tensor);
bool p2b_scatters(int rank, const int64_t *sizes, const int64_t *strides);

/* Room that starts at a cache line, which a transposition repays. */
void *p2b_whole_lines(p2b_context *ctx, size_t size);
/* Room for `*count` items, which is lowered to what can be spared. It lasts until the recipe returns. */
void *p2b_borrow(p2b_reader *reader, int64_t *count, size_t size);

#endif
