/* Passes over a module's graphs. None adds, drops or renames a weight. */
#ifndef P2B_PASSES_H
#define P2B_PASSES_H

#include "bridge/ir/module.h"

/* ATen: replaces the no-grad and autocast wrappers by their bodies, with the casts that autocast made. */
void p2b_inline_wrappers(p2b_module *module);

/* ATen: removes all writes. Each weight or input that was written to becomes a mutation, with an output. */
void p2b_functionalize(p2b_module *module);

/* ONNX: merges equal nodes and equal unnamed constants. Random nodes stay apart. The next must follow. */
void p2b_merge_equal_nodes(p2b_module *module);
/* ONNX: drops the nodes that no output or check needs, and the ranges that no value has. */
void p2b_drop_unused_nodes(p2b_module *module);

/* For a pass that adds or removes symbols: drops the ranges of those that are gone, and records those of new ones. */
void p2b_update_ranges(p2b_module *module);
/* ATen: sets `has_implied_max`. */
void p2b_find_implied_bounds(p2b_module *module);

/* Fails with P2B_INVALID unless each value is defined once, before its uses and within their scope, and the ranges are
 * neither missing nor stale. */
void p2b_check(const p2b_module *module);
void p2b_check_ranges(const p2b_module *module);
/* The same between passes, where each ONNX value that was made here must also have its dtype and sizes. It does nothing
 * once something is refused, or outside the builds that tests use. */
void p2b_check_after(const p2b_module *module, const char *pass);

#endif
