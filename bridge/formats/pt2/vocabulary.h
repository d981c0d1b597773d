/* The words that an archive may hold. PyTorch evaluates some of them as Python, so no others may reach one. */
#ifndef P2B_PT2_VOCABULARY_H
#define P2B_PT2_VOCABULARY_H

#include "bridge/ir/module.h"

#define P2B_ORIGINALS_ENTRY "extra/pt2bridge.json"
#define P2B_ORIGINALS_KEY "pt2bridge"

/* Whether each symbol has a name of PyTorch's, such as s0, u3 or zuf1. The writer gives a fresh one such a name. */
bool p2b_has_plain_symbols(p2b_sym *sym, bool may_be_fresh);
/* Gives a symbol such as s0 its bounds, and does nothing to other text. Bounds simplify expressions, so a module that
 * is as saved knows only that an input's size is at least 1. */
void p2b_declare_symbol(const p2b_module *module, const char *name, p2b_range range);

/* "int", "float" or "bool", as Python spells it. */
const char *p2b_number_kind(p2b_dtype dtype);
/* Such as `_operator.add`: a target that is no operator under `torch.ops`. */
bool p2b_is_python_function(const char *name);

/* The word for a number of `as_scalar_type`, `as_layout` or `as_memory_format`, or NULL. */
const char *p2b_enum_word(p2b_context *ctx, const char *variant, int64_t number);
/* The way back, which returns the variant or NULL. */
const char *p2b_enum_variant(p2b_context *ctx, const char *word, int *number);

#endif
