/* TorchScript prints most tensors without their types, which an archive needs. */
#ifndef P2B_SCRIPT_TYPES_H
#define P2B_SCRIPT_TYPES_H

#include "bridge/ops/call.h"

/* The type of the call's result, or a list of types. NULL if it is not known. */
p2b_value *p2b_script_result(p2b_call *c);

#endif
