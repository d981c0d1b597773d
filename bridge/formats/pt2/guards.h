/* An archive's guards: conditions on the inputs, worded as Python, as in L['x'].size()[0] % 2 == 0. */
#ifndef P2B_PT2_GUARDS_H
#define P2B_PT2_GUARDS_H

#include "bridge/base/text.h"
#include "bridge/ir/graph.h"

typedef struct {
    p2b_values inputs;
    const p2b_map *named; /* by an input's name, its place in `inputs` */
    const struct p2b_nesting *arguments;
} p2b_guarded_inputs;

/* `tree` and `argument_names` tell how the inputs are nested. The tree may be NULL. */
p2b_guarded_inputs p2b_inputs_for_guards(p2b_context *ctx, p2b_values inputs, const p2b_map *named, const char *tree,
                                         p2b_strings argument_names);
/* The guard as the text of a size expression. NULL if it is about anything but the inputs' sizes and numbers. */
const char *p2b_guard_as_expression(p2b_context *ctx, const char *guard, const p2b_guarded_inputs *all);

#endif
