/* One SSA structure for both ATen and ONNX graphs. */
#ifndef P2B_GRAPH_H
#define P2B_GRAPH_H

#include "bridge/ir/sym.h"
#include "bridge/ir/tensor.h"

typedef struct p2b_value p2b_value;
typedef struct p2b_node p2b_node;
typedef struct p2b_graph p2b_graph;
typedef P2B_VECTOR(p2b_value *) p2b_values;
typedef void p2b_visitor(void *data, p2b_value *leaf);

/* `at` is NULL for an ONNX value that is in no graph yet, or whose file or function does not declare its sizes. */
typedef struct {
    p2b_sym **at;
    int count;
} p2b_sizes;

/* Where a tensor lay in its storage when the program was traced. It tells which operators made views. */
typedef struct {
    p2b_sizes strides;
    p2b_sym *offset;
    const char *device; /* such as cpu or cuda:0 */
    /* In place of those, for an ONNX type as saved: what is around the tensor, as in "Sequence.Optional.", and ONNX's
     * name for an element that has no dtype here, or NULL. */
    const char *containers, *element;
} p2b_layout;

typedef enum {
    P2B_TENSOR,
    P2B_SCALAR, /* a Python number, static or symbolic; it has a dtype and no sizes, like a tensor of rank 0 */
    P2B_LIST,
    P2B_TEXT,
    P2B_GRAPH,
    P2B_KEYWORD, /* a named argument: `name` and one item */
    P2B_WORD,    /* what only a file as saved has, such as strided or device("cpu"): `name`, and perhaps items */
} p2b_value_kind;

/* Any argument or result. Python's None is NULL. */
struct p2b_value {
    p2b_value_kind kind;
    p2b_dtype dtype;
    p2b_sizes sizes;
    const char *name;
    union {
        struct {
            const p2b_layout *layout;
            const p2b_tensor *tensor; /* of a weight or a constant */
        };
        struct {
            p2b_value **items;
            size_t count;
        };
        p2b_sym *scalar;
        struct {
            const char *text;
            size_t length; /* set only as saved, where a text may hold zero bytes */
        };
        p2b_graph *graph;
    };
    p2b_node *producer;
    int uses;               /* see p2b_count_uses and p2b_uses */
    int needed_in;          /* the latest sweep for dead code that reached it */
    p2b_value *replacement; /* set by a pass; p2b_resolve follows it */
};

/* The numbers are the archive's. */
typedef enum {
    P2B_NO_FORMAT,
    P2B_CONTIGUOUS_FORMAT,
    P2B_CHANNELS_LAST,
    P2B_CHANNELS_LAST_3D,
    P2B_PRESERVE_FORMAT,
} p2b_memory_format;

/* Where a node comes from, for messages. The last two may be NULL. */
typedef struct {
    const char *operator_name, *node_name, *module_path, *source_line;
} p2b_origin;

struct p2b_node {
    const struct p2b_op *op;
    p2b_value **arguments; /* ATen: in schema order. ONNX: the inputs, then a keyword for each attribute */
    size_t argument_count;
    p2b_value *result; /* several results are one list */
    const p2b_origin *origin;
    p2b_graph *graph;
    p2b_value *written;   /* ATen: the tensor that takes the result, in place or through `out=` */
    const char *overload; /* ATen: the name to write, if it is another of the row's than the first */
    bool keeps_dtype;     /* ATen: the result is cast to its recorded dtype, as such a write does */
    bool is_copy;         /* ATen: a view operator's `_copy` form */
    bool is_from_file;    /* ONNX: so nothing of it is checked or inferred yet */
    int64_t opset;        /* ONNX: the version of its domain there, which may be any number */
    const char *demand;   /* ONNX: what the node fails without, for its name */
    bool must_stay;       /* ONNX: even if nothing reads its result */
    bool is_placed;
    unsigned char memory_format; /* ATen: the p2b_memory_format that it asks for, which decides whether `to` copies */
};

/* A subgraph is an argument of a node, and may read outer values. */
struct p2b_graph {
    p2b_values inputs, outputs;
    P2B_VECTOR(p2b_node *) nodes;
    bool returns_bare_value; /* as saved: its one output is in no tuple */
};

/* Walks a vector: P2B_EACH (p2b_node *, node, graph->nodes) ... `break` is not for use in it. */
#define P2B_EACH(type, item, vector)                                                     \
    for (size_t item##_index = 0; item##_index < (size_t)(vector).count; item##_index++) \
        for (type item = (vector).at[item##_index], **item##_once = (void *)&item; item##_once; item##_once = NULL)

p2b_sizes p2b_sizes_new(p2b_context *ctx, int count);
p2b_sizes p2b_sizes_of(p2b_context *ctx, int count, const int64_t *numbers);
/* These return new lists. */
p2b_sizes p2b_sizes_part(p2b_context *ctx, p2b_sizes sizes, int start, int end);
p2b_sizes p2b_sizes_join(p2b_context *ctx, p2b_sizes first, p2b_sizes second);
p2b_sizes p2b_sizes_with(p2b_context *ctx, p2b_sizes sizes, int axis, p2b_sym *size);
p2b_sizes p2b_sizes_insert(p2b_context *ctx, p2b_sizes sizes, int axis, p2b_sym *size);
p2b_sizes p2b_sizes_remove(p2b_context *ctx, p2b_sizes sizes, int axis);
/* With `added` in place of the `removed` sizes from `axis` on. */
p2b_sizes p2b_sizes_splice(p2b_context *ctx, p2b_sizes sizes, int axis, int removed, p2b_sizes added);
p2b_sym *p2b_sizes_product(p2b_context *ctx, p2b_sizes sizes);
/* The strides of a contiguous tensor. */
p2b_sizes p2b_dense_strides(p2b_context *ctx, p2b_sizes sizes);
bool p2b_sizes_equal(p2b_sizes a, p2b_sizes b);
/* Whether all are static; if so and `numbers` is given, it gets them. */
bool p2b_sizes_static(p2b_sizes sizes, int64_t *numbers);

p2b_value *p2b_typed(p2b_context *ctx, p2b_dtype dtype, p2b_sizes sizes);
p2b_value *p2b_constant(p2b_context *ctx, const p2b_tensor *tensor);
p2b_value *p2b_scalar(p2b_context *ctx, p2b_sym *scalar);
p2b_value *p2b_text(p2b_context *ctx, const char *text);
/* `items` is copied. If it is NULL, the list holds `count` Nones. */
p2b_value *p2b_list(p2b_context *ctx, p2b_value *const *items, size_t count);
p2b_value *p2b_size_list(p2b_context *ctx, p2b_sizes sizes);
p2b_value *p2b_subgraph(p2b_context *ctx, p2b_graph *graph);
p2b_value *p2b_keyword(p2b_context *ctx, const char *name, p2b_value *value);
/* Without parentheses if `items` is NULL. */
p2b_value *p2b_word(p2b_context *ctx, const char *name, p2b_value *const *items, size_t count);
p2b_value *p2b_bytes(p2b_context *ctx, const char *bytes, size_t length);
p2b_value *p2b_text_list(p2b_context *ctx, const char *const *texts, size_t count);
p2b_value *p2b_complex_number(p2b_context *ctx, double real, double imaginary);
/* The type of a tensor, or of a list of them, without its name or producer. */
p2b_value *p2b_type_of(p2b_context *ctx, const p2b_value *value);

/* All take NULL. */
static inline bool p2b_is_kind(const p2b_value *value, p2b_value_kind kind)
{
    return value && value->kind == kind;
}
/* The items of a list, no items for None, and otherwise `*value` alone. */
p2b_values p2b_items(p2b_value **value);
/* The value that stands for this one now. A list or keyword is updated in place. */
p2b_value *p2b_resolve(p2b_value *value);
/* The same without a change to anything, so the items of a list may still have replacements. */
static inline const p2b_value *p2b_current(const p2b_value *value)
{
    while (value && value->replacement)
        value = value->replacement;
    return value;
}

void p2b_set_result(p2b_node *node, p2b_value *result);
void p2b_resolve_arguments(p2b_node *node);
/* Appends the unplaced nodes that `value` needs to their graphs, each after its arguments. C leaves the order of
 * nested calls open, so placing nodes as they are made would give other bytes from another compiler. */
void p2b_place(p2b_context *ctx, p2b_value *value);
void p2b_place_node(p2b_context *ctx, p2b_node *last);
/* Sets the `uses` of all values in the graph and its subgraphs; and adds `change` to those of some. */
void p2b_count_uses(const p2b_graph *graph);
void p2b_count_reads(p2b_values values, int change);
/* Calls `visit` on each tensor or scalar in `value`, looking into lists and keywords. */
void p2b_visit(p2b_value *value, p2b_visitor *visit, void *data);
/* The same, in order, on all that a graph and its subgraphs define and read. `defined` may be NULL. */
void p2b_visit_graph(const p2b_graph *graph, p2b_visitor *defined, p2b_visitor *read, void *data);
/* The graph of argument `index`, or NULL. */
p2b_graph *p2b_graph_argument(const p2b_node *node, size_t index);

/* "in module encoder.0, at model.py:12" */
const char *p2b_describe_origin(p2b_context *ctx, const p2b_origin *origin);

#endif
