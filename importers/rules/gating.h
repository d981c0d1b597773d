#ifndef P2B_GATING_H
#define P2B_GATING_H

#include "importers/rule.h"

/* The activation that `a * b` spells, or NULL. */
p2b_value *p2b_gated(p2b_call *c, p2b_value *a, p2b_value *b);

#endif
