/* A runtime, as what it lacks or gets wrong. */
#ifndef P2B_BUILDER_TARGET_H
#define P2B_BUILDER_TARGET_H

#include "bridge/rewrite/rewrite.h"

/* Sets of dtypes. */
enum {
    P2B_ON_BOOL = 1 << P2B_BOOL,
    P2B_ON_UINT8 = 1 << P2B_UINT8,
    P2B_ON_UINT16 = 1 << P2B_UINT16,
    P2B_ON_UINT32 = 1 << P2B_UINT32,
    P2B_ON_UINT64 = 1 << P2B_UINT64,
    P2B_ON_INT8 = 1 << P2B_INT8,
    P2B_ON_INT16 = 1 << P2B_INT16,
    P2B_ON_INT32 = 1 << P2B_INT32,
    P2B_ON_INT64 = 1 << P2B_INT64,
    P2B_ON_HALF = 1 << P2B_HALF,
    P2B_ON_BFLOAT16 = 1 << P2B_BFLOAT16,
    P2B_ON_FLOAT = 1 << P2B_FLOAT,
    P2B_ON_DOUBLE = 1 << P2B_DOUBLE,
    P2B_ON_NARROW = P2B_ON_UINT8 | P2B_ON_UINT16 | P2B_ON_INT8 | P2B_ON_INT16,
    P2B_ON_INTEGERS = P2B_ON_NARROW | P2B_ON_UINT32 | P2B_ON_UINT64 | P2B_ON_INT32 | P2B_ON_INT64,
    P2B_ON_REALS = P2B_ON_HALF | P2B_ON_BFLOAT16 | P2B_ON_FLOAT | P2B_ON_DOUBLE,
    P2B_ON_ALL = P2B_ON_BOOL | P2B_ON_INTEGERS | P2B_ON_REALS,
};

/* Dtypes for which operators have no kernel, or a wrong one. A table of these ends in an empty row. */
typedef struct {
    const char *operators; /* between spaces, or * for all that do not convert */
    int dtypes;
} p2b_gap;

typedef struct {
    const char *name;
    /* Words between spaces. An operator, or one of its uses such as `Resize:cubic`, is spelled out or refused.
     *   float64, uint8   a formula of ours does without, and what still needs float64 is refused
     *   empty            a tensor that never has elements is refused
     *   NaN              activations turn it into a number, so pools after them need not keep it
     *   implicit-states  a recurrent layer is given its initial states, though they are zeros
     *   bfloat16, blocks  a tensor of that dtype is refused, and so is quantising by block
     *   partial-blocks   a matrix that the block does not divide is not quantised
     *   gathered-codes   a quantised table is dequantised before rows are picked
     *   zero-points      quantised weights are symmetric
     *   inner-sizes      the file states no sizes but those of its inputs, and fixed ones of its outputs */
    const char *lacks;
    const p2b_gap *gaps;
    const p2b_rewrite *rewrites;                   /* before weights are derived */
    const p2b_rewrite *last_rewrites;              /* on all nodes that the file will have */
    void (*finish)(p2b_call *c, p2b_graph *graph); /* after those, for each graph */
    int newest_opset;                              /* 0 for any */
    int fusing_opset;  /* taken without --opset, if the model has a formula that it has an operator for */
    bool has_bfloat16; /* wherever it has float16 */
    bool stands_apart; /* it is no provider of ONNX Runtime, whose crashes and optimiser do not matter */

    /* The same for all, so targets/targets.c sets them. */
    const p2b_rewrite *formulas; /* for ATen nodes, in place of their rules */
    bool (*has_kernel)(const p2b_call *c, p2b_op_id op, p2b_dtype dtype);
} p2b_target;

#endif
