/* The IR as text, and back. docs/text.md describes the form. */
#ifndef P2B_TEXT_TEXT_H
#define P2B_TEXT_TEXT_H

#include <stdio.h>

#include "bridge/ir/module.h"
#include "bridge/options.h"

/* Takes a module as saved or at any stage of a conversion, and leaves it as it is. Without `has_tensors`, large ones
 * show as <Tensor>. */
void p2b_print_module(const p2b_module *module, FILE *stream, bool has_tensors);

/* In the form that passes take. A <Tensor> without values gets random ones. */
p2b_module *p2b_parse_module(p2b_context *ctx, const char *path);
/* In the form that the writer of its format takes. The text may be one of TorchScript's. */
p2b_module *p2b_parse_model(p2b_context *ctx, const char *path, const p2b_options *options, bool *is_onnx);

#endif
