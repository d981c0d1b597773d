/* PyTorch pastes keys and input names into Python code, so only names that are known to be harmless get there. */
#ifndef P2B_PT2_NAMES_H
#define P2B_PT2_NAMES_H

#include "bridge/base/map.h"
#include "bridge/base/text.h"

/* Whether it can name an input or an argument. */
bool p2b_is_identifier(const char *name);
/* `name` if it is one, and otherwise one like it. */
const char *p2b_identifier_like(p2b_context *ctx, const char *name);

/* Replaces the keys that PyTorch cannot take, alone or beside the others, by unique ones. The rest stay. */
void p2b_legalize_keys(p2b_context *ctx, p2b_strings keys);

/* Fails with P2B_INVALID on a name that is not UTF-8. */
void p2b_require_utf8(p2b_context *ctx, const char *name);

#endif
