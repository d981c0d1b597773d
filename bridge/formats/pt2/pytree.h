/* PyTorch's descriptions of nested arguments and results. Its loader imports modules that they name and pastes keywords
 * into code, so one from a file is only used if it is plain data. */
#ifndef P2B_PT2_PYTREE_H
#define P2B_PT2_PYTREE_H

#include "bridge/containers/json_write.h"

typedef struct {
    size_t leaves, positional;
    p2b_strings keywords;
} p2b_tree;

/* False if `text` is NULL or no plain tree. */
bool p2b_read_tree(p2b_context *ctx, const char *text, bool is_input, p2b_tree *tree);

/* A container has children, by step: 'key for a string or a field, and the digits of an integer. */
typedef struct p2b_nesting {
    struct p2b_map *children;
    size_t input;
} p2b_nesting;

/* The arguments, by their names. NULL unless `text` is a plain input tree with so many leaves. */
const p2b_nesting *p2b_read_nesting(p2b_context *ctx, const char *text, p2b_strings names, size_t leaves);

/* `container` is "tuple", "list" or "dict", or NULL for a leaf. Only a dict has keys. */
void p2b_put_tree(p2b_context *ctx, p2b_json *json, const char *container, p2b_strings keys, const p2b_json *children);
const char *p2b_tree_text(p2b_context *ctx, const p2b_json *root);
/* The tree of a call without keywords. It uses up `positional`, the tree of the arguments. */
const char *p2b_input_tree(p2b_context *ctx, p2b_json *positional);
const char *p2b_flat_input_tree(p2b_context *ctx, size_t count);
/* Of a call with only these keywords. */
const char *p2b_keyword_tree(p2b_context *ctx, p2b_strings names);
const char *p2b_flat_output_tree(p2b_context *ctx, size_t count);
/* Whether two read the same but for spaces. */
bool p2b_same_tree(const char *a, const char *b);

#endif
