/* Writes an ATen module as an archive that PyTorch 2.9 and later load. It holds no pickle. */
#ifndef P2B_PT2_WRITE_H
#define P2B_PT2_WRITE_H

#include "bridge/containers/json_write.h"
#include "bridge/ir/module.h"

/* The paths and contents of what every archive has. */
extern const char *const P2B_FIXED_ENTRIES[5][2];
/* A member of a table of weights. `type` is the record of a tensor's type. */
void p2b_put_weight_record(p2b_context *ctx, p2b_json *table, const char *key, const char *blob, bool is_parameter,
                           const p2b_json *type);
/* In these two, `name` is the graph's. `weight` is NULL for the user's input `key`. */
void p2b_put_weight_spec(p2b_context *ctx, p2b_json *specs, const p2b_weight *weight, const char *name);
void p2b_put_mutation_spec(p2b_context *ctx, p2b_json *specs, const p2b_weight *weight, const char *key,
                           const char *name);

/* Every stored tensor must be a weight, and keys, names and trees must be legal: see identifiers.h. */
void p2b_write_pt2(const p2b_module *module, const char *path);

#endif
