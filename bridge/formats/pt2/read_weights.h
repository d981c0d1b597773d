#ifndef P2B_PT2_READ_WEIGHTS_H
#define P2B_PT2_READ_WEIGHTS_H

#include "bridge/formats/pt2/archive.h"
#include "bridge/formats/pt2/read_types.h"
#include "bridge/ir/module.h"

/* Fills the module's weights from the archive's two tables, without reading a blob. All outside the state dict are
 * tensor constants until the signature says otherwise. Returns the weights by key. */
p2b_map *p2b_read_weights(p2b_module *module, const p2b_archive *archive, p2b_type_reader *types);

#endif
