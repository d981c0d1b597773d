/* The operators of both dialects, from the tables in aten/ and onnx/. */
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

/* What an ONNX operator takes, from the opset `since` until its next version. */
typedef struct {
    int since;
    /* A letter is one tensor: T has the operator's main dtype, I is int64, B is bool, F is float32, A has the dtype in
     * the attribute `to`, and X is anything. A small one may be left out. A star repeats the letter before it. */
    const char *inputs, *outputs;
    const char *attributes; /* between spaces: `name`, `name=default`, or `name!` for one that is required */
    uint32_t dtypes;        /* a bit for each that some input or output may have */
    bool has_kernel;        /* in ONNX Runtime's CPU provider */
} p2b_onnx_schema;

/* There is one of these for each domain and name, so two nodes have the same operator if the pointers are equal. */
typedef struct p2b_op {
    p2b_op_id id;     /* P2B_NO_OP outside the tables */
    const char *name; /* ATen: the row's. ONNX: after its domain and a dot, unless that is the standard one */

    /* ATen */
    const char *overloads; /* those with this meaning, between spaces. The others' arguments are among the first's */
    p2b_promotion promotion;
    p2b_view_kind view;
    p2b_value *(*infer)(p2b_call *call); /* the result's type; an operator that rules emit needs it */
    p2b_op_id twin;                      /* the ONNX operator that is exactly this one */
    int axes;                            /* the N in a name such as avg_poolNd */
    bool is_autocast;                    /* autocast may run it in lower precision, and then casts all its operands */

    /* ONNX */
    const char *domain, *type;       /* as a file has them. The standard domain is "" */
    const p2b_onnx_schema *versions; /* oldest first, and then one of zeros. NULL outside the table */
} p2b_op;

extern const p2b_op p2b_ops[P2B_OP_COUNT];

static inline bool p2b_is_aten(const p2b_op *op)
{
    return op->overloads;
}

typedef struct {
    const p2b_op *op; /* NULL for an unknown name */
    bool is_in_place, is_copy;
} p2b_op_form;

/* Looks up a name such as "aten.add_.Tensor" or "higher_order.cond". */
p2b_op_form p2b_find_op(p2b_context *ctx, const char *name);
/* Whether the name of an overload starts with a namespace, as those outside ATen do. */
bool p2b_has_namespace(p2b_context *ctx, const char *name);
const char *p2b_first_overload(p2b_context *ctx, const p2b_op *op);

#define P2B_MICROSOFT_DOMAIN "com.microsoft"

/* Any ONNX operator, or one of an archive as saved. `overload` is that of a local function, or "". */
const p2b_op *p2b_onnx_op(p2b_context *ctx, const char *domain, const char *type, const char *overload);
/* An ONNX node's inputs are its first arguments. */
size_t p2b_input_count(const p2b_node *node);
/* NULL for an input that is left out, and for an attribute that the node does not have. */
p2b_value *p2b_input(const p2b_node *node, size_t index);
p2b_value *p2b_attribute(const p2b_node *node, const char *name);
int64_t p2b_integer_attribute(const p2b_node *node, const char *name, int64_t fallback);
/* NULL removes it. The node's old list of arguments is left as it was. */
void p2b_set_attribute(p2b_context *ctx, p2b_node *node, const char *name, p2b_value *value);

#endif
