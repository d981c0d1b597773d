/* Passes over a module's graphs. None adds, drops or renames a weight. */
#ifndef P2B_PASSES_H
#define P2B_PASSES_H

#include "bridge/ir/module.h"

/* ATen: replaces the no-grad and autocast wrappers by their bodies, with the casts that autocast made. */
void p2b_inline_wrappers(p2b_module *module);

/* ATen: removes all writes. Each weight or input that was written to becomes a mutation, with an output. */
void p2b_functionalize(p2b_module *module);

/* ONNX: merges equal nodes and equal unnamed constants, and drops nodes that no output or check needs. Random ones stay
 * apart.
 */
void p2b_clean(p2b_module *module);

/* For a pass that adds or removes symbols: drops the ranges of those that are gone, and records those of new ones. */
void p2b_update_ranges(p2b_module *module);
/* ATen: sets `has_implied_max`. */
void p2b_find_implied_bounds(p2b_module *module);

/* Fails with P2B_INVALID unless each value is defined once, before its uses and within their scope, and the ranges are
 * neither missing nor stale. */
void p2b_check(const p2b_module *module);
void p2b_check_ranges(const p2b_module *module);
/* The same between passes, in the builds that tests use. It does nothing in others, or once something is refused. */
void p2b_check_after(const p2b_module *module, const char *pass);

/* Runs `body` for an ATen node. A refusal in it is noted, and gives false; another failure gets the node's name. */
bool p2b_note_if_refused(p2b_context *ctx, const p2b_node *node, void (*body)(void *), void *data);

#endif
