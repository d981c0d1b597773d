/* Which ONNX values follow from weights and constants alone, and the recipes that compute them. */
#ifndef P2B_WEIGHTS_DERIVATIONS_H
#define P2B_WEIGHTS_DERIVATIONS_H

#include "bridge/weights/derived.h"
#include "exporters/builder/exporter.h"

typedef struct {
    const p2b_tensor *tensor;
    P2B_VECTOR(p2b_weight *) sources;
} p2b_derivation;

/* NULL if `x` depends on an input or on a buffer that the program changes, or has no recipe. */
const p2b_derivation *p2b_derivation_of(const p2b_call *c, const p2b_value *x);
/* For a weight that has joined the module. */
void p2b_note_derived(const p2b_call *c, const p2b_value *x, const p2b_derivation *derivation);
/* The largest, and of those the first. With `needs_state`, among the state dict's only. NULL if there is none. */
p2b_weight *p2b_main_source(const p2b_derivation *derivation, bool needs_state);

/* Gives `take` the elements, in multiples of `unit`, until it returns false. False also past the limit of reading
 * ahead. */
bool p2b_scan(const p2b_call *c, const p2b_tensor *tensor, int64_t unit,
              bool (*take)(void *data, const void *elements, int64_t count), void *data);
/* Whether `holds` is true of each row of `length` elements, within that limit. */
bool p2b_holds_for_rows(const p2b_call *c, const p2b_tensor *tensor, int64_t length,
                        bool (*holds)(p2b_dtype dtype, const char *row, int64_t length));
/* A copy in memory, or NULL past the same limit. Each element takes `terms` times the recipe's cost. */
const p2b_tensor *p2b_evaluated(const p2b_call *c, const p2b_tensor *tensor, int64_t terms);

/* recipes.c: result `index` of the node, from the tensors of its inputs. NULL if there is no recipe. */
const p2b_tensor *p2b_recipe_for(const p2b_call *c, const p2b_node *node, const p2b_tensor *const *inputs,
                                 size_t index);

/* arithmetic.c */
const p2b_tensor *p2b_derive_elementwise(p2b_context *ctx, const p2b_node *node, p2b_dtype dtype,
                                         const p2b_tensor *const *inputs, size_t count);
/* One of the Reduce operators, without the reduced axes. */
const p2b_tensor *p2b_derive_reduction(const p2b_call *c, p2b_op_id op, const p2b_tensor *x, p2b_axes axes);

#endif
