/* PyTorch's descriptions of nested arguments and results. Its loader imports modules that they name and pastes keywords
 * into code, so one from a file is only used if it is plain data. */
#ifndef P2B_PT2_PYTREE_H
#define P2B_PT2_PYTREE_H

#include "bridge/base/text.h"

typedef struct {
    size_t leaves, positional;
    p2b_strings keywords;
} p2b_tree;

/* False if `text` is NULL or no plain tree. */
bool p2b_read_tree(p2b_context *ctx, const char *text, bool is_input, p2b_tree *tree);
const char *p2b_flat_input_tree(p2b_context *ctx, size_t count);
const char *p2b_flat_output_tree(p2b_context *ctx, size_t count);
/* Whether two read the same but for spaces. */
bool p2b_same_tree(const char *a, const char *b);

#endif
