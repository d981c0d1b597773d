/* The typed builder: ATEN(c, add, x, 1) makes a node, with defaults filled in and the result's type inferred. */
#ifndef P2B_BUILD_H
#define P2B_BUILD_H

#include "bridge/ops/call.h"

typedef struct p2b_pass p2b_pass;

/* Where new nodes go. They start unplaced: see p2b_place. */
struct p2b_builder {
    p2b_graph *graph;
    /* Takes each new node, and returns its result. Export lowers it at once; without this, it stays an ATen node. */
    p2b_value *(*lower)(p2b_call *call);
    /* The size that two different ones broadcast to. Without this, dynamic ones are taken to be equal, as in PyTorch.
     */
    p2b_sym *(*broadcast)(const p2b_call *call, p2b_sym *first, p2b_sym *second);
    const p2b_pass *pass;                                                            /* that is running, if any is */
    void (*enter)(const p2b_call *c, p2b_graph *graph), (*leave)(const p2b_call *c); /* for each graph of a pass */
    P2B_VECTOR(p2b_node *) waiting; /* a stack of the nodes that passes have taken out of their graphs */
    bool has_changed;               /* a rewrite has made or replaced a node */
};

/* Arguments are values, numbers, expressions, p2b_sizes, strings or NULL, by position or as KEY(c, name, value). */
#define ATEN(c, op, ...) p2b_build(c, ATEN_##op, P2B_VALUES(c, __VA_ARGS__))
#define KEY(c, name, value) p2b_keyword((c)->ctx, #name, P2B_VALUE(c, value))
#define LIST(c, ...) p2b_list((c)->ctx, P2B_VALUES(c, __VA_ARGS__))

p2b_value *p2b_build(const p2b_call *c, p2b_op_id op, p2b_value *const *arguments, size_t count);
/* As ATEN(), but nothing is inferred or lowered: the node gets `result`, which may be NULL. */
#define ATEN_NODE(c, result, op, ...) p2b_bare_node(c, result, ATEN_##op, P2B_VALUES(c, __VA_ARGS__))
p2b_node *p2b_bare_node(const p2b_call *c, p2b_value *result, p2b_op_id op, p2b_value *const *arguments, size_t count);
/* An unplaced node whose arguments are the schema's defaults. */
p2b_node *p2b_node_new(p2b_context *ctx, const p2b_op *op, p2b_graph *graph, const p2b_origin *origin);

/* `x` itself if it has that dtype already. A scalar becomes a tensor, and None stays None. */
p2b_value *p2b_cast(const p2b_call *c, p2b_value *x, p2b_dtype dtype);
p2b_value *p2b_swap_axes(const p2b_call *c, p2b_value *x, int first, int second);
p2b_value *p2b_move_axis(const p2b_call *c, p2b_value *x, int from, int to);
/* The order in which permute undoes `order`. */
p2b_sizes p2b_inverse_order(const p2b_call *c, p2b_sizes order);
/* Views the vector `x` so that it lies along `axis` of a tensor of rank `rank`. */
p2b_value *p2b_along(const p2b_call *c, p2b_value *x, int axis, int rank);
/* 0 to `count` - 1, in int64. */
p2b_value *p2b_iota(const p2b_call *c, p2b_sym *count);
p2b_value *p2b_flatten(const p2b_call *c, p2b_value *x);

/* The rest is the macros' machinery. */

p2b_value *p2b_value_of_value(p2b_context *ctx, p2b_value *value);
p2b_value *p2b_value_of_integer(p2b_context *ctx, int64_t value);
p2b_value *p2b_value_of_real(p2b_context *ctx, double value);
p2b_value *p2b_value_of_truth(p2b_context *ctx, bool value);

/* clang-format off */
#define P2B_VALUE(c, x) _Generic((x), \
    p2b_value *: p2b_value_of_value, void *: p2b_value_of_value, p2b_sym *: p2b_scalar, p2b_sizes: p2b_size_list, \
    char *: p2b_text, const char *: p2b_text, p2b_graph *: p2b_subgraph, bool: p2b_value_of_truth, \
    double: p2b_value_of_real, float: p2b_value_of_real, int: p2b_value_of_integer, unsigned: p2b_value_of_integer, \
    int64_t: p2b_value_of_integer)((c)->ctx, x)
#define P2B_VALUES_1(c, x) P2B_VALUE(c, x)
#define P2B_VALUES_2(c, x, ...) P2B_VALUE(c, x), P2B_VALUES_1(c, __VA_ARGS__)
#define P2B_VALUES_3(c, x, ...) P2B_VALUE(c, x), P2B_VALUES_2(c, __VA_ARGS__)
#define P2B_VALUES_4(c, x, ...) P2B_VALUE(c, x), P2B_VALUES_3(c, __VA_ARGS__)
#define P2B_VALUES_5(c, x, ...) P2B_VALUE(c, x), P2B_VALUES_4(c, __VA_ARGS__)
#define P2B_VALUES_6(c, x, ...) P2B_VALUE(c, x), P2B_VALUES_5(c, __VA_ARGS__)
#define P2B_VALUES_7(c, x, ...) P2B_VALUE(c, x), P2B_VALUES_6(c, __VA_ARGS__)
#define P2B_VALUES_8(c, x, ...) P2B_VALUE(c, x), P2B_VALUES_7(c, __VA_ARGS__)
#define P2B_VALUES_9(c, x, ...) P2B_VALUE(c, x), P2B_VALUES_8(c, __VA_ARGS__)
#define P2B_VALUES_10(c, x, ...) P2B_VALUE(c, x), P2B_VALUES_9(c, __VA_ARGS__)
#define P2B_VALUES_11(c, x, ...) P2B_VALUE(c, x), P2B_VALUES_10(c, __VA_ARGS__)
#define P2B_TWELFTH(_1, _2, _3, _4, _5, _6, _7, _8, _9, _10, _11, n, ...) n
#define P2B_COUNTED(c, n, ...) (p2b_value *[]){P2B_VALUES_##n(c, __VA_ARGS__)}, n
#define P2B_EXPANDED(c, n, ...) P2B_COUNTED(c, n, __VA_ARGS__)
/* An array of values and its length. */
#define P2B_VALUES(c, ...) P2B_EXPANDED(c, P2B_TWELFTH(__VA_ARGS__, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0), __VA_ARGS__)
/* clang-format on */

#endif
