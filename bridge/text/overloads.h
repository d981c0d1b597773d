/* Tells which of PyTorch's overloads a call means. */
#ifndef P2B_OVERLOADS_H
#define P2B_OVERLOADS_H

#include "bridge/ops/aten_schema.h"
#include "bridge/text/syntax.h"

/* With `overload` NULL, the first that the arguments fit. NULL if there is none. */
const p2b_schema *p2b_find_overload(p2b_context *ctx, const char *name, const char *overload, p2b_terms arguments);

#endif
