/* Compares the bytes of two tensors of one type, in constant memory. */
#ifndef P2B_WEIGHTS_COMPARE_H
#define P2B_WEIGHTS_COMPARE_H

#include "bridge/weights/stream.h"

typedef struct p2b_comparer p2b_comparer;

p2b_comparer *p2b_comparer_new(p2b_context *ctx);
/* Gives `found` the first rows of `length` elements that differ, and returns how many: `most` at most. */
size_t p2b_find_differences(p2b_comparer *comparer, const p2b_tensor *a, const p2b_tensor *b, int64_t length,
                            int64_t *found, size_t most);

#endif
