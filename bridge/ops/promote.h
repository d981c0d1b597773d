/* PyTorch's rules for operands of different dtypes. */
#ifndef P2B_PROMOTE_H
#define P2B_PROMOTE_H

#include "bridge/ops/call.h"

/* Whether argument `index` takes part in the operator's promotion. */
bool p2b_is_promoted(const p2b_call *c, size_t index);
/* The dtype in which the operands meet under `promotion`. */
p2b_dtype p2b_operand_dtype(const p2b_call *c, p2b_promotion promotion);

#endif
