/* Writes an ONNX module, with its weights streamed from the archive or left there. */
#ifndef P2B_ONNX_WRITE_H
#define P2B_ONNX_WRITE_H

#include "bridge/ir/module.h"
#include "bridge/options.h"

void p2b_write_onnx(const p2b_module *module, const p2b_file *archive, const char *path, const p2b_options *options);

#endif
