/* What each standard ONNX operator takes at each opset. */
#ifndef P2B_OPS_ONNX_SCHEMA_H
#define P2B_OPS_ONNX_SCHEMA_H

#include "bridge/base/limits.h"
#include "bridge/ops/op.h"

/* NULL if the opset has no such operator. */
const p2b_onnx_schema *p2b_onnx_schema_at(const p2b_op *op, int64_t opset);
/* The opset that a node is spelled for: its own, or else the first from 18 on that has its operator. */
int p2b_opset_of(const p2b_node *node);
const p2b_onnx_schema *p2b_signature_of(const p2b_node *node);
/* The capital letter for input or output `index`, or 0 past the end. */
char p2b_signature_letter(const char *signature, size_t index);
bool p2b_is_random(const p2b_op *op);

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
