/* A .safetensors file, or the index of several. Only their headers are read. */
#ifndef P2B_SAFETENSORS_CHECKPOINT_H
#define P2B_SAFETENSORS_CHECKPOINT_H

#include "bridge/ir/module.h"

typedef struct {
    const char *path;
    p2b_strings keys;
    p2b_map *tensors; /* by key. One whose dtype we lack has P2B_NO_DTYPE */
    p2b_map *aliases; /* for a key that safetensors' save_model dropped, the one that it was tied to */
} p2b_checkpoint;

const p2b_checkpoint *p2b_open_checkpoint(p2b_context *ctx, const char *path);

/* state.c: gives an archive's weights the checkpoint's values, as load_state_dict does. */
void p2b_take_state(p2b_module *module, const p2b_checkpoint *checkpoint);

#endif
