/* Which nodes are the call of one of PyTorch's layers. */
#ifndef P2B_PYTHON_LAYER_KINDS_H
#define P2B_PYTHON_LAYER_KINDS_H

#include "bridge/formats/python/writer.h"

/* A tensor of a layer. */
typedef struct {
    const char *name;
    p2b_rearranged stored;
    bool is_buffer;
} p2b_slot;

typedef struct {
    const char *kind, *settings; /* the class within torch.nn, and its arguments. NULL if the node is no layer */
    P2B_VECTOR(p2b_slot) slots;
    p2b_value *input;
    P2B_VECTOR(p2b_node *) nodes; /* that the call replaces. It stands where the last does */
    bool counts_batches, is_recurrent;
} p2b_candidate;

/* For the addition of a bias, the product with it. */
p2b_candidate p2b_layer_of(const p2b_python *py, p2b_node *node);
/* Whether it can be the next level of the recurrent layer. If so, it is added. */
bool p2b_add_level(const p2b_python *py, p2b_candidate *layer, p2b_node *node);

#endif
