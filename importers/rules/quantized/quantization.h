/* What the rules for quantised operators share. Scales are applied in float32, in ONNX Runtime's order, since another
 * order would round some results the other way. */
#ifndef P2B_QUANTIZED_QUANTIZATION_H
#define P2B_QUANTIZED_QUANTIZATION_H

#include "importers/driver/rule.h"

/* A stored number q stands for (q - zero) * scale. Either may be NULL, and has no axes if it has one element. */
typedef struct {
    p2b_value *scale, *zero;
} p2b_scaling;

/* From these inputs, which become buffers. SIZE_MAX stands for no input. Only the zero point may be absent. */
p2b_scaling p2b_scaling_at(p2b_call *c, size_t scale, size_t zero);
/* The same, where each must be a single number. */
p2b_scaling p2b_whole_scaling_at(p2b_call *c, size_t scale, size_t zero);
/* Lays vectors along `axis` of `x` or, with a `block` size, repeats each element for its block of that axis. */
p2b_scaling p2b_spread(const p2b_call *c, p2b_scaling s, const p2b_value *x, int axis, int64_t block);

/* `x` less its zero point, in `dtype`. */
p2b_value *p2b_centered(const p2b_call *c, p2b_value *x, p2b_value *zero, p2b_dtype dtype);
/* In float32. */
p2b_value *p2b_dequantized(const p2b_call *c, p2b_value *x, p2b_scaling s);
/* Rounds `steps` to even, adds `zero`, and saturates to the integer type `dtype`. */
p2b_value *p2b_rounded_to(const p2b_call *c, p2b_value *steps, p2b_value *zero, p2b_dtype dtype);
/* `x` in uint8, with a scaling that fits its range and 0. */
p2b_value *p2b_quantize_dynamically(const p2b_call *c, p2b_value *x, p2b_scaling *found);
/* The product of two quantised matrices in float32. Scalings may go by the rows of `a` and the columns of `b`. */
p2b_value *p2b_scaled_product(p2b_call *c, p2b_value *a, p2b_scaling of_a, p2b_value *b, p2b_scaling of_b);
/* As the node's attribute `saturate` says. */
p2b_value *p2b_to_float8(p2b_call *c, p2b_value *x, p2b_dtype dtype);

#endif
