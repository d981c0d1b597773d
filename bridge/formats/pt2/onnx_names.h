/* The ONNX names of an imported model, kept in the archive so that export can restore them. PyTorch reads the entry
 * as plain text. docs/metadata.md has the format. */
#ifndef P2B_PT2_ONNX_NAMES_H
#define P2B_PT2_ONNX_NAMES_H

#include "bridge/containers/json_write.h"
#include "bridge/formats/pt2/archive.h"
#include "bridge/ir/module.h"

#define P2B_ORIGINALS_ENTRY "extra/pt2bridge.json"

const p2b_json *p2b_write_originals(const p2b_module *module);
/* Does nothing if the archive has no such entry. */
void p2b_read_originals(p2b_module *module, const p2b_archive *archive);

#endif
