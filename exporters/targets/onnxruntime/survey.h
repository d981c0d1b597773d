/* What ONNX Runtime's optimiser will see of each value, found in one walk so that no hazard has to search. */
#ifndef P2B_ONNXRUNTIME_SURVEY_H
#define P2B_ONNXRUNTIME_SURVEY_H

#include "bridge/ops/op.h"

/* Kinds of node to look through, when asking which node makes a value. */
typedef enum {
    P2B_PAST_NOTHING,
    P2B_PAST_MOVES,       /* those that pick or move elements, across which the optimiser carries a quantization */
    P2B_PAST_REMOVABLE,   /* those too, and casts and arithmetic with one constant number: all that it may drop */
    P2B_UP_TO_RESHAPE,    /* the same, but for Reshape */
    P2B_PAST_ELEMENTWISE, /* those through which it pushes a Transpose */
    P2B_TRAIL_COUNT
} p2b_trail;

typedef struct {
    const p2b_node *makers[P2B_TRAIL_COUNT];
    bool is_output, is_divisor;
    bool is_constant;        /* it does not depend on an input, so the optimiser computes it ahead */
    bool is_scaled;          /* on its P2B_PAST_REMOVABLE trail, by a factor that a product's `alpha` would spoil */
    bool is_quantized_right; /* a DequantizeLinear makes it, as the right factor to another's left one */
} p2b_traits;

typedef struct {
    p2b_context *ctx;
    p2b_map *traits;
} p2b_survey;

/* It lives in `ctx`. */
p2b_survey p2b_survey_graph(p2b_context *ctx, const p2b_graph *graph);

/* Nothing is known of a value that was made after the survey. */
p2b_traits *p2b_traits_of(const p2b_survey *s, const p2b_value *x);
/* The node that makes `x`, if its operator is `op`. Otherwise NULL, as for an `x` of NULL. */
const p2b_node *p2b_made_by(const p2b_survey *s, const p2b_value *x, p2b_trail trail, p2b_op_id op);
/* The same for an input of the call's node, in the pass whose state is the survey. */
const p2b_node *p2b_input_maker(const p2b_call *c, size_t index, p2b_trail trail, p2b_op_id op);
bool p2b_is_one_constant(const p2b_survey *s, const p2b_value *x);
/* Which input of an Add, Sub, Mul or Div is one constant number while the other is not constant, or -1. The optimiser
 * looks once before it has computed any constants, so a stored number also counts beside a computed one. */
int p2b_constant_side(const p2b_survey *s, const p2b_node *node);
/* Whether the node multiplies or divides by a factor that a product's `alpha` would spoil. */
bool p2b_scales_delicately(const p2b_survey *s, const p2b_node *node);

#endif
