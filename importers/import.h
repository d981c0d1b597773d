#ifndef P2B_IMPORT_H
#define P2B_IMPORT_H

#include "bridge/ir/module.h"
#include "bridge/job.h"

/* Returns the program that it wrote. */
const p2b_module *p2b_import_model(const p2b_conversion *conversion);

p2b_supports p2b_imported_operators(p2b_context *ctx);

#endif
