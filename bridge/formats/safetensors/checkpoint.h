/* A .safetensors file, or the index of several. Only their headers are read. */
#ifndef P2B_SAFETENSORS_CHECKPOINT_H
#define P2B_SAFETENSORS_CHECKPOINT_H

#include "bridge/base/output.h"
#include "bridge/ir/module.h"
#include "bridge/options.h"

typedef struct {
    const char *path;
    p2b_strings keys;
    p2b_map *tensors; /* by key; tied keys may share one. One whose dtype we lack has P2B_NO_DTYPE */
    p2b_map *aliases; /* for a key that safetensors' save_model dropped, the one that it was tied to */
} p2b_checkpoint;

p2b_checkpoint *p2b_open_checkpoint(p2b_context *ctx, const char *path);

/* The format's name for it. Fails if it has none. */
const char *p2b_safetensors_dtype(p2b_context *ctx, p2b_dtype dtype);

/* write.c: a finished output at the checkpoint's path. */
p2b_output *p2b_write_checkpoint(p2b_context *ctx, const p2b_checkpoint *checkpoint, int threads);

/* sources.c: that of --state under the keys of --state-key, with the weights that the caller lends. */
const p2b_checkpoint *p2b_checkpoint_of(p2b_context *ctx, const p2b_options *options);

/* state.c: gives an archive's weights the checkpoint's values, as load_state_dict does. */
void p2b_take_state(p2b_module *module, const p2b_checkpoint *checkpoint);

#endif
