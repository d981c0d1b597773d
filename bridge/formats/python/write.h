/* An ATen module as the source of an nn.Module, with its weights beside it as safetensors. */
#ifndef P2B_PYTHON_WRITE_H
#define P2B_PYTHON_WRITE_H

#include "bridge/ir/module.h"

bool p2b_is_source_path(const char *path);
/* It uses the module up. With `keeps_keys` the state dict stays as it is. Otherwise layers name their weights. */
void p2b_write_python(p2b_module *module, const char *path, bool keeps_keys, int threads);

#endif
