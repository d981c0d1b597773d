/* The passes that change weights, which only --optimize and the flags that imply it allow. */
#ifndef P2B_EXPORTERS_WEIGHTS_H
#define P2B_EXPORTERS_WEIGHTS_H

#include "exporters/builder/exporter.h"

/* Replaces the nodes that compute on weights alone by derived weights. */
void p2b_derive_weights(p2b_exporter *exporter);
/* `x` as a derived weight, if it can be one. Otherwise `x`. */
p2b_value *p2b_stored(const p2b_call *c, p2b_value *x);
/* Adds a weight, under its first source's key with `suffix`. */
p2b_weight *p2b_add_derived_weight(p2b_exporter *exporter, p2b_weight weight, const char *suffix);
/* Drops the weights that nothing reads or updates, and puts each derived one where its source was. */
void p2b_drop_unused_weights(p2b_exporter *exporter);

/* kept.c */
void p2b_find_kept_weights(p2b_exporter *exporter);
/* Whether --keep-float names it, a key that is tied to it, or one that it is derived from. */
bool p2b_is_kept_float(const p2b_exporter *exporter, const p2b_weight *weight);

#endif
