/* Our metadata as it was read. Another tool may have edited the graph or this text since, so nothing here is checked
 * against the graph, and expressions are still text. */
#ifndef P2B_ONNX_METADATA_READ_H
#define P2B_ONNX_METADATA_READ_H

#include "bridge/ir/module.h"

/* How the graph holds a tensor whose dtype ONNX Runtime lacks. */
typedef enum {
    P2B_HELD_AS_IT_IS,
    P2B_HELD_AS_PAIRS, /* a complex one, with a last axis for the two parts */
    P2B_HELD_AS_BITS,  /* float8_e8m0fnu, in uint8 */
} p2b_holding;

/* The type that `held` stands for, with the same bytes if it is a weight. NULL if it is itself, or does not fit. */
p2b_value *p2b_true_type(p2b_context *ctx, const p2b_value *held, p2b_holding holding);

typedef struct {
    const char *key, *value;
    p2b_weight_kind kind;
    bool requires_grad;
    p2b_holding holding;
    int64_t position;
    p2b_strings sources;
    const p2b_encoding *encoding;
} p2b_weight_note;

/* An input or an output. With no `value` it is fixed: a number, a text, or else None. */
typedef struct {
    const char *name, *value, *number, *text, *updates_weight;
    int64_t updates_input; /* -1 if it updates none */
    p2b_holding holding;
} p2b_port_note;

typedef struct {
    const char *size;
    int64_t min, max, example; /* 0 for no example. An implied `max` is left out */
} p2b_range_note;

typedef P2B_VECTOR(p2b_port_note *) p2b_port_notes;

typedef struct {
    bool are_present;
    p2b_dtype precision;
    P2B_VECTOR(p2b_weight_note *) weights;
    p2b_port_notes inputs, outputs;
    P2B_VECTOR(p2b_range_note *) ranges;
    p2b_map *sizes;   /* an expression, by `dim_param` */
    p2b_map *numbers; /* p2b_strings with the expressions that were read from a tensor, by its name */
    p2b_strings checks, guards, argument_names;
    const char *input_tree, *output_tree;
} p2b_notes;

/* Empty ones if `metadata` is NULL. */
const p2b_notes *p2b_read_notes(p2b_context *ctx, const char *metadata);

#endif
