/* PyTorch's whole schemas, which tell what arguments by position are called, and which overload they mean. */
#ifndef P2B_OVERLOADS_H
#define P2B_OVERLOADS_H

#include "bridge/text/syntax.h"

typedef struct {
    const char *overload; /* "" for the default one */
    p2b_strings types, names;
    P2B_VECTOR(bool) has_default;
} p2b_overload;

/* By ATen name without its namespace, such as "add". */
typedef struct p2b_overloads p2b_overloads;

p2b_overloads *p2b_overloads_new(p2b_context *ctx);
/* With `overload` NULL, the first that the arguments fit. NULL if there is none. */
const p2b_overload *p2b_find_overload(p2b_overloads *all, const char *name, const char *overload, p2b_terms arguments);
bool p2b_knows_operator(p2b_overloads *all, const char *name);

#endif
