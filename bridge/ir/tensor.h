/* Tensors whose elements are known, wherever those are. bridge/weights/ reads them. */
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

typedef enum {
    P2B_IN_MEMORY,
    P2B_IN_BLOB, /* a strided view of an archive's entry */
    P2B_IN_FILE, /* in row-major order */
    P2B_DERIVED,
} p2b_tensor_kind;

typedef struct p2b_tensor p2b_tensor;

typedef struct p2b_reader p2b_reader;

/* How a derived tensor is computed while it is written. */
typedef struct {
    /* Fills `block` with elements from number `first` on, and returns how many: from 1 to `count`. */
    int64_t (*compute)(p2b_reader *reader, const p2b_tensor *derived, int64_t first, int64_t count, void *block);
    const void *settings;
    const p2b_tensor *const *operands;
    size_t operand_count;
    int depth, cost; /* in levels of recipes, and in steps for each element */
    bool is_scattered;
    struct p2b_tiling *tiling; /* if other tensors are made in the same pass */
} p2b_recipe;

struct p2b_tensor {
    p2b_dtype dtype;
    int rank;
    const int64_t *sizes;
    int64_t count;
    void *elements; /* in row-major order; NULL unless it is in memory */
    p2b_tensor_kind kind;
    union {
        struct {
            p2b_zip_entry *blob;
            const int64_t *strides; /* these two count elements */
            int64_t offset;
        };
        struct {
            p2b_file *file;
            int64_t start;        /* in bytes */
            p2b_zip_entry *entry; /* if this is how a reader sees one */
        };
        p2b_recipe recipe;
    };
    const char *owner; /* how messages name it */
    const p2b_packing *packing;
};

/* NULL unless it is in one. */
static inline p2b_zip_entry *p2b_blob_of(const p2b_tensor *tensor)
{
    return tensor->kind == P2B_IN_BLOB ? tensor->blob : NULL;
}

/* Whether it was a meta or fake tensor when its archive was saved. */
static inline bool p2b_lacks_data(const p2b_tensor *tensor)
{
    return tensor->count && p2b_blob_of(tensor) && !tensor->blob->size;
}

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

#endif
