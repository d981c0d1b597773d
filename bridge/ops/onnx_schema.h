/* What each standard ONNX operator takes at each opset. */
#ifndef P2B_OPS_ONNX_SCHEMA_H
#define P2B_OPS_ONNX_SCHEMA_H

#include "bridge/base/limits.h"
#include "bridge/ops/op.h"

/* Holds from the opset `since` until the operator's next row. */
typedef struct {
    const char *name;
    int since;
    /* Letters as in ops/onnx/operators.def, but X is anything, and a small letter is an input that may be left out. */
    const char *inputs, *outputs;
    const char *attributes; /* between spaces: `name`, `name=default`, or `name!` for one that is required */
    uint32_t dtypes;        /* a bit for each that some input or output may have */
    bool has_kernel;        /* in ONNX Runtime's CPU provider */
} p2b_onnx_schema;

/* NULL if the opset has no such operator. */
const p2b_onnx_schema *p2b_onnx_schema_at(const char *name, int opset);

/* Whether the operator takes this dtype at the opset. True if the opset lacks it, which is another's to report. */
bool p2b_opset_allows(int opset, const p2b_op *op, p2b_dtype dtype);

/* Why the node is no valid use of `schema`, as words that follow its name; NULL if it is. */
const char *p2b_schema_violation(p2b_context *ctx, const p2b_onnx_schema *schema, const p2b_node *node);

/* Whether `attribute`, a keyword, says what leaving it out would. */
bool p2b_is_default_attribute(p2b_context *ctx, const p2b_onnx_schema *schema, const p2b_value *attribute);
bool p2b_takes_attribute(const p2b_onnx_schema *schema, const char *name);

/* The dtype of result `index`, if the inputs and the attributes tell it. */
p2b_dtype p2b_result_dtype(const p2b_onnx_schema *schema, const p2b_node *node, size_t index);

#endif
