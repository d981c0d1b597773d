/* Writes an ATen module as an archive that PyTorch 2.9 and later load. It holds no pickle. */
#ifndef P2B_PT2_WRITE_H
#define P2B_PT2_WRITE_H

#include "bridge/ir/module.h"

/* Every stored tensor must be a weight, and keys, names and trees must be legal: see pt2_names.h. */
void p2b_write_pt2(const p2b_module *module, const char *path);

#endif
