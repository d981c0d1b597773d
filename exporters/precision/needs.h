/* What a value's numbers need, and how operators pass that on. */
#ifndef P2B_PRECISION_NEEDS_H
#define P2B_PRECISION_NEEDS_H

#include "exporters/builder/exporter.h"

/* A node has the last of its operands' needs, unless its operator changes that. */
typedef enum {
    P2B_SMALL_CONSTANT, /* it takes the dtype of what it meets */
    P2B_LARGE_CONSTANT, /* so does this, but among constants it may be a position */
    P2B_ORDINARY,       /* it may be narrowed */
    P2B_POSITION,       /* float32's digits, until it meets an ordinary value */
    P2B_STATISTIC,      /* float32's range, until it scales an ordinary value or enters a layer */
    P2B_MASK,           /* the same, but where it must be narrowed, it is cut to the range */
    P2B_HUGE,           /* float32's range, until an operator bounds it */
} p2b_need;

typedef enum {
    P2B_WIDE_OPERATOR, /* always computes in float32 */
    P2B_MOVING_OPERATOR,
    P2B_FOLLOWING_OPERATOR, /* narrow if its operands may be */
    P2B_LAYER_OPERATOR,     /* narrows its operands */
} p2b_operator_role;

p2b_operator_role p2b_role_of(const p2b_node *node);
/* Of a node that computes in float32. `operands` has a bit for each need among them. */
p2b_need p2b_need_after(const p2b_node *node, int operands);
/* Reads the tensor. State is never a constant, and is rounded even if all of it is tiny. */
p2b_need p2b_need_of_stored(const p2b_call *c, const p2b_tensor *tensor, p2b_dtype narrow, bool is_state);
/* Adds the values that sines and cosines are computed from, as far back as the layers that make them. */
void p2b_find_angles(const p2b_graph *graph, p2b_map *angles);

static inline bool p2b_has_need(int needs, p2b_need need)
{
    return needs >> need & 1;
}

#endif
