/* ONNX Runtime computes nothing with complex dtypes. So a complex value is no ONNX value: it only stands for real ones,
 * either its two parts or one tensor with a trailing axis for them, which is how weights, inputs and outputs hold it.
 */
#ifndef P2B_BUILDER_COMPLEX_H
#define P2B_BUILDER_COMPLEX_H

#include "bridge/ir/module.h"
#include "exporters/builder/rule.h"

/* Rules for nodes with complex tensors, in place of the usual ones. A row without a function keeps the usual rule.
 * The driver neither infers nor casts for such a node. */
extern const p2b_rule p2b_complex_layout_rules[], p2b_complex_arithmetic_rules[];

static inline bool p2b_is_complex(const p2b_value *x)
{
    return x && p2b_dtypes[x->dtype].category == P2B_COMPLEX;
}

/* Whether an operand, the result or the `dtype` argument is complex. */
bool p2b_has_complex(const p2b_call *c);

/* These take real tensors and numbers too. */
p2b_value *p2b_real_part(const p2b_call *c, p2b_value *x);
p2b_value *p2b_imaginary_part(const p2b_call *c, p2b_value *x);
/* `x` as ONNX can hold it: any other value than a complex one stays. */
p2b_value *p2b_as_pairs(const p2b_call *c, p2b_value *x);
/* Casts each part, so that what is real stays real. */
p2b_value *p2b_cast_parts(const p2b_call *c, p2b_value *x, p2b_dtype part_dtype);

/* The parts broadcast, and the first gives the dtype. */
p2b_value *p2b_from_parts(const p2b_call *c, p2b_value *real, p2b_value *imaginary);
p2b_value *p2b_from_pairs(const p2b_call *c, p2b_value *pairs);
/* The sizes of p2b_as_pairs(x). */
p2b_sizes p2b_pair_sizes(const p2b_call *c, const p2b_value *x);

/* A call like `c` on one part of each operand, which gives that part of the result if the operator is linear. */
p2b_call p2b_call_on_parts(const p2b_call *c, bool is_imaginary);

/* Gives each complex weight its bytes as pairs, since ONNX Runtime lets no node read a complex initializer. */
void p2b_pair_weights(const p2b_call *c, p2b_module *module);

#endif
