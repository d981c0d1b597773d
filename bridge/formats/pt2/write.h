/* Writes an ATen module as an archive that PyTorch 2.9 and later load. It holds no pickle. */
#ifndef P2B_PT2_WRITE_H
#define P2B_PT2_WRITE_H

#include "bridge/ir/module.h"

/* The paths and contents of what every archive has. */
extern const char *const P2B_FIXED_ENTRIES[5][2];
/* The producer of a zip entry that holds a tensor. */
void p2b_produce_tensor(void *streamer, const void *tensor, p2b_sink sink);
/* A member of a table of weights. `type` is the record of a tensor's type. */
const char *p2b_weight_record(p2b_context *ctx, const char *key, const char *blob, bool is_parameter, const char *type);
/* In these two, `kind` is "parameter", "buffer", "tensor_constant" or "user_input", and `name` is the graph's. */
const char *p2b_weight_spec(p2b_context *ctx, const char *kind, const char *name, const char *key, bool is_state);
const char *p2b_mutation_spec(p2b_context *ctx, const char *kind, const char *name, const char *key);
/* How the program is called. `names` is the JSON of the arguments' names. */
const char *p2b_call_record(p2b_context *ctx, const char *input_tree, const char *output_tree, const char *names);

/* Every stored tensor must be a weight, and keys, names and trees must be legal: see identifiers.h. */
void p2b_write_pt2(const p2b_module *module, const char *path);

#endif
