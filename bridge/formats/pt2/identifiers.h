/* PyTorch pastes keys and input names into Python code, so only names that are known to be harmless get there. */
#ifndef P2B_PT2_IDENTIFIERS_H
#define P2B_PT2_IDENTIFIERS_H

#include "bridge/base/map.h"
#include "bridge/base/text.h"

/* Whether it can name an input or an argument. */
bool p2b_is_identifier(const char *name);
/* `name` if it is one, and otherwise one like it. */
const char *p2b_identifier_like(p2b_context *ctx, const char *name);

/* With one `_` for each run of characters that are no ASCII letters or digits. */
const char *p2b_ascii_name(p2b_context *ctx, const char *name);
/* Replaces those of these distinct identifiers that PyTorch would confuse with an earlier one. */
void p2b_separate_inputs(p2b_context *ctx, p2b_strings names);

/* Replaces the keys that PyTorch cannot take, alone or beside the others, by unique ones. The rest stay. */
void p2b_legalize_keys(p2b_context *ctx, p2b_strings keys);

/* Whether it is still plain text when PyTorch puts it between single quotes, as it does with a fixed argument. */
bool p2b_is_quotable(const char *text);

/* Fails with P2B_INVALID on a name that is not UTF-8. */
void p2b_require_utf8(p2b_context *ctx, const char *name);

#endif
