/* The operators of both dialects, from ops/aten/ and ops/onnx/operators.def. */
#ifndef P2B_OP_H
#define P2B_OP_H

#include "bridge/ir/graph.h"

typedef enum {
    P2B_NO_OP,
#define ATEN_OP(name, ...) ATEN_##name,
#include "bridge/ops/aten/operators.def"
#undef ATEN_OP
#define ONNX_OP(name, ...) ONNX_##name,
#include "bridge/ops/onnx/operators.def"
#undef ONNX_OP
    P2B_OP_COUNT
} p2b_op_id;

/* The dtype in which an operator's Tensor arguments meet. */
typedef enum {
    P2B_UNPROMOTED,
    P2B_COMMON,
    P2B_TO_REAL,   /* the common one, or float32 if that is no real type */
    P2B_COMPARING, /* the common one; the result is bool */
    P2B_LOGICAL,   /* bool */
} p2b_promotion;

/* When a result shares memory with the operator's first tensor. */
typedef enum {
    P2B_VIEW_NEVER,
    P2B_VIEW_ALWAYS,
    P2B_VIEW_RESHAPING,    /* always, with the same elements in the same order */
    P2B_VIEW_IF_IT_FITS,   /* as RESHAPING, if the strides allow */
    P2B_VIEW_IF_UNCHANGED, /* if the type and the memory format stay, and no copy was asked for */
    P2B_VIEW_IF_IDLE,      /* dropout that drops nothing */
    P2B_VIEW_MAYBE,        /* if it is the only tensor, by rules that we do not follow */
} p2b_view_kind;

typedef struct p2b_call p2b_call;
typedef struct p2b_folding p2b_folding;

typedef struct p2b_op {
    p2b_op_id id;
    const char *name;

    /* ATen */
    const char *schema; /* PyTorch's, without results and the arguments that only place a tensor in memory */
    const char *also;   /* other overloads and names with the same meaning, and no other arguments */
    p2b_promotion promotion;
    p2b_view_kind view;
    p2b_value *(*infer)(p2b_call *call); /* the result's type; an operator that rules emit needs it */
    p2b_op_id twin;                      /* the ONNX operator that is exactly this one */
    int axes;                            /* the N in a name such as avg_poolNd */
    bool is_autocast;                    /* autocast may run it in lower precision, and then casts all its operands */

    /* ONNX */
    const char *inputs, *outputs;
    p2b_tensor *(*fold)(const p2b_folding *folding);
    double (*real)(double);
    bool is_random;
    int64_t opset; /* of a node that was read, whose operator is in no table: the version of its domain */
} p2b_op;

extern const p2b_op p2b_ops[P2B_OP_COUNT];

typedef struct {
    const char *name;
    bool is_tensor; /* or a list of them */
    bool is_list;
    p2b_value *fallback; /* the default */
    bool has_default;
    const char *type; /* where it starts in the schema */
} p2b_parameter;

typedef P2B_VECTOR(p2b_parameter) p2b_schema;

const p2b_schema *p2b_schema_of(p2b_context *ctx, const p2b_op *op);
/* The parameter's position, or -1. */
int p2b_find_parameter(const p2b_schema *schema, const char *name);

typedef struct {
    const p2b_op *op; /* NULL for an unknown name */
    bool is_in_place, is_copy;
} p2b_op_form;

/* Looks up a name such as "aten.add_.Tensor" or "higher_order.cond". */
p2b_op_form p2b_find_op(p2b_context *ctx, const char *name);

/* Whether a name in ops/aten/ starts with a namespace, as those outside ATen do. */
bool p2b_has_namespace(p2b_context *ctx, const char *name);

/* The letter for input or output `index` in one of ops/onnx/operators.def's signatures, or 0 past its end. */
char p2b_signature_letter(const char *signature, size_t index);
/* An ONNX node's inputs are its first arguments. */
size_t p2b_input_count(const p2b_node *node);
/* NULL if the ONNX node has none of that name. */
p2b_value *p2b_attribute(const p2b_node *node, const char *name);

#endif
