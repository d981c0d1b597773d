/* A whole model: its graph, its weights, and how it is called. */
#ifndef P2B_MODULE_H
#define P2B_MODULE_H

#include "bridge/base/text.h"
#include "bridge/ir/graph.h"

typedef enum {
    P2B_PARAMETER,
    P2B_BUFFER,
    P2B_NON_PERSISTENT_BUFFER, /* this and the next are outside the state dict */
    P2B_TENSOR_CONSTANT,
} p2b_weight_kind;

/* How a weight's codes stand for a matrix, which has a row for each result of a product or entry of a table. */
typedef struct {
    int bits;
    int64_t block; /* 0 for a whole row */
    bool is_transposed;
    const char *scales, *zeros; /* keys. The second may be NULL */
    int64_t sizes[2];
    bool is_view; /* of the first source, in row-major order, with these: */
    int64_t offset, strides[2];
} p2b_encoding;

typedef struct p2b_weight {
    const char *key;
    p2b_weight_kind kind;
    bool requires_grad;
    p2b_value *value;
    const struct p2b_weight *tied_to; /* the first weight with the same value, if that is another */
    int64_t position; /* among the archive's graph inputs, from 1; 0 if it has none. It orders `named_parameters()` */
    p2b_dtype true_dtype;         /* ONNX: set if `value` has its p2b_held_dtype */
    const p2b_tensor *storage;    /* as saved: the vector that `value` is a view of, by its layout */
    p2b_strings sources;          /* ONNX: the keys that it was derived from. Its own starts with the first */
    const p2b_encoding *encoding; /* ONNX: if it holds the codes of a quantised weight */
} p2b_weight;

/* A weight or an input that a call changes. Its new value is an output after the user's outputs. */
typedef struct {
    const p2b_weight *weight;
    size_t input; /* an index among the graph's inputs, if `weight` is NULL */
} p2b_mutation;

/* The range of a symbol or an expression, as PyTorch recorded it. */
typedef struct {
    p2b_sym *size;
    int64_t min, max;
    bool has_implied_max; /* it only restates an operand's size, as nonzero's does, and changes with that */
} p2b_range;

/* PyTorch records this lower bound for an input's size by default, and checks none that is not above it. */
enum {
    P2B_UNENFORCED_LOWER_BOUND = 2
};

/* ONNX: a tensor of one element that was a Python number in the program, such as the result of item(). */
typedef struct {
    p2b_value *tensor;
    p2b_sym *number;
} p2b_boxed_number;

typedef struct {
    const char *key, *value;
} p2b_property;

typedef struct {
    p2b_context *ctx;
    /* Its inputs are the user's, flattened. One that was fixed at export is a static scalar, a text or None. */
    p2b_graph *graph;
    P2B_VECTOR(p2b_weight *) weights; /* the state dict in its order, then the others */
    P2B_VECTOR(p2b_mutation) mutations;
    P2B_VECTOR(p2b_range) ranges;
    P2B_VECTOR(p2b_sym *) checks; /* what the program asserts of its sizes */
    p2b_strings input_names;      /* of each input, fixed ones too */
    p2b_strings guards;           /* further conditions on the inputs, as PyTorch words them */
    bool has_inherited_guards; /* they are an earlier archive's, and import has made assertions of those that apply */
    /* PyTorch's descriptions of the nested arguments and results. The first two may be NULL. */
    const char *input_tree, *output_tree;
    p2b_strings argument_names;
    p2b_strings output_keys; /* none, or for each returned output its key in a dict or a named tuple, or NULL */

    /* The names in the ONNX model that it was imported from, or that it is exported to. The maps may be NULL. */
    p2b_map *onnx_keys, *onnx_inputs; /* by a weight's key and an input's name, where they differ */
    p2b_strings output_names;
    p2b_map *size_names;                   /* by expression */
    P2B_VECTOR(p2b_property *) properties; /* ONNX's metadata_props, but for ours */
    p2b_map *properties_by_key;

    /* ONNX */
    int opset;            /* to export to; 0 while it is left open */
    p2b_dtype precision;  /* that --precision chose, if any */
    bool hides_sizes;     /* the file states none of inner values, and no dynamic ones of outputs */
    const char *metadata; /* ours, as it was read */
    P2B_VECTOR(p2b_boxed_number) numbers;
    p2b_values arguments, results; /* the program's own inputs and outputs, which tell tensors from numbers */

    /* As saved, a module holds all that its file does, and is not for passes. Nothing is folded, bound or refused: an
     * operator is only a domain and a name, an argument that has a name is a keyword, and results are a list. */
    bool is_as_saved;
    const char *dialect; /* set if it is such an archive */
    p2b_values files;    /* the archive's extra ones, as keywords */
} p2b_module;

/* Replaces one with the same key. */
void p2b_set_property(p2b_module *module, const char *key, const char *value);
/* Of the main graph. A name that it lacks is P2B_USAGE. */
p2b_values p2b_values_named(const p2b_module *module, p2b_strings names);

static inline bool p2b_is_state(const p2b_weight *weight)
{
    return weight->kind == P2B_PARAMETER || weight->kind == P2B_BUFFER;
}

/* No expression is complex, so such a Python number is a constant of rank 0. No other one is complex and in memory. */
static inline bool p2b_is_complex_number(const p2b_value *value)
{
    return value->kind == P2B_TENSOR && value->dtype == P2B_COMPLEX128 && !value->sizes.count && value->tensor &&
           value->tensor->elements;
}

/* Whether a caller passes this input at run time. */
static inline bool p2b_is_fed(const p2b_value *input)
{
    return p2b_is_kind(input, P2B_TENSOR) || (p2b_is_kind(input, P2B_SCALAR) && !p2b_is_static(input->scalar));
}

#endif
