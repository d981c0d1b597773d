/* Writes an ATen module as an archive that PyTorch 2.9 and later load. It holds no pickle. */
#ifndef P2B_PT2_WRITE_H
#define P2B_PT2_WRITE_H

#include "bridge/ir/module.h"

/* The paths and contents of what every archive has. */
extern const char *const P2B_FIXED_ENTRIES[5][2];
/* The producer of a zip entry that holds a tensor. */
void p2b_produce_tensor(void *streamer, const void *tensor, p2b_sink sink);

/* Every stored tensor must be a weight, and keys, names and trees must be legal: see pt2_names.h. */
void p2b_write_pt2(const p2b_module *module, const char *path);

#endif
