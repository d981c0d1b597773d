/* A set of names that hands out unused ones. */
#ifndef P2B_NAMES_H
#define P2B_NAMES_H

#include "bridge/base/map.h"

/* Takes `name` if it is free. */
bool p2b_claim_name(p2b_context *ctx, p2b_map *names, const char *name);
/* Takes `base`, or else the first free one of base_1, base_2 and so on. */
const char *p2b_unique_name(p2b_context *ctx, p2b_map *names, const char *base);

#endif
