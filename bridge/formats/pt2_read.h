#ifndef P2B_PT2_READ_H
#define P2B_PT2_READ_H

#include "bridge/ir/module.h"

/* Reads an archive of PyTorch 2.9 or later. Weights stay in `file`. Unknown operators are noted as refusals. */
p2b_module *p2b_read_pt2(p2b_context *ctx, const p2b_file *file);

#endif
