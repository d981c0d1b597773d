/* Applies the rules. */
#ifndef P2B_LOWER_LOWER_H
#define P2B_LOWER_LOWER_H

#include "exporters/builder/exporter.h"

extern const p2b_rule *const p2b_rule_families[]; /* and then NULL */

p2b_exporter *p2b_exporter_new(p2b_module *module, const p2b_options *options, const p2b_target *target);
/* Replaces the module's graph, which has no writes or wrappers, by an ONNX one. Refusals are noted, not raised. */
void p2b_lower(p2b_exporter *exporter);
/* Applies the rule for the call's node: see rule.h for what happens around it. */
p2b_value *p2b_apply_rule(p2b_call *c);

#endif
