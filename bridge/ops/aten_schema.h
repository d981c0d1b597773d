/* The parameters of ATen operators, from aten/schemas.def. */
#ifndef P2B_OPS_ATEN_SCHEMA_H
#define P2B_OPS_ATEN_SCHEMA_H

#include "bridge/ops/op.h"

/* ONNX has no devices or strides, so these never change a result. */
#define P2B_PLACEMENT_ARGUMENTS "device layout memory_format pin_memory non_blocking"

typedef struct {
    const char *name, *type; /* such as `int[]?` */
    bool is_tensor;          /* or a list of them */
    bool is_list, has_default;
    p2b_value *fallback; /* the default */
} p2b_parameter;

typedef struct {
    const char *overload; /* "" for the default one */
    p2b_parameter *at;
    size_t count, capacity;
} p2b_schema;

/* The parameters of a node: those of the operator's first overload, without the ones that place a tensor in memory. */
const p2b_schema *p2b_schema_of(p2b_context *ctx, const p2b_op *op);
/* The whole schema of an overload of `name`, such as "add_", in PyTorch's order. NULL just past the last. */
const p2b_schema *p2b_overload_at(p2b_context *ctx, const char *name, size_t index);
/* NULL if it is unknown. */
const p2b_schema *p2b_overload_named(p2b_context *ctx, const char *name, const char *overload);
/* Whether a call need not give the argument: it is the default, or None for a parameter that only another overload has.
 */
bool p2b_goes_unsaid(const p2b_parameter *parameter, const p2b_value *value);
/* The parameter's position, or -1. */
int p2b_find_parameter(const p2b_schema *schema, const char *name);

#endif
