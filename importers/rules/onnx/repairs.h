/* Nodes that export adds for ONNX Runtime's sake. PyTorch's layers need none, and a second export would add them again.
 */
#ifndef P2B_ONNX_REPAIRS_H
#define P2B_ONNX_REPAIRS_H

#include "importers/driver/rule.h"

/* Whether this Add or Mul, whose inputs were read, only gives a MaxPool its NaN and -inf back. */
bool p2b_repairs_max_pool(const p2b_call *c);
/* What `x` was before its mean over the axes from `first` on was taken from it. Otherwise `x`. */
p2b_value *p2b_uncentred(const p2b_call *c, p2b_value *x, int first);

#endif
