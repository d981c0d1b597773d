/* Private to script.c and script_calls.c, which turn a graph as TorchScript prints it into one of our own texts. */
#ifndef P2B_SCRIPT_H
#define P2B_SCRIPT_H

#include "bridge/text/forms.h"
#include "bridge/text/overloads.h"

typedef struct p2b_script_value p2b_script_value;
typedef P2B_VECTOR(p2b_script_value *) p2b_script_values;

struct p2b_script_value {
    p2b_term *term;           /* how a node of ours refers to it; NULL for a tuple or a dict */
    p2b_value *value;         /* its type, or its value if it is no tensor */
    p2b_script_value *number; /* a traced graph computes sizes in tensors, and this is the number in one */
    p2b_script_values items;
    const char *container; /* Python's name for the type that holds the items */
    p2b_strings keys;
    bool *has_unclear_alias; /* shared with its views. The dump has no strides to tell a view from a copy */
};

typedef struct {
    p2b_context *ctx;
    p2b_source *source;
    p2b_text_block *graph;
    p2b_map *values, *taken;
    bool trusts_types;
    const p2b_statement *statement; /* that is being read */
} p2b_script;

_Noreturn void p2b_script_fail(const p2b_script *s, p2b_status status, const char *problem);
p2b_script_value *p2b_script_number(p2b_script *s, p2b_sym *number);
p2b_script_value *p2b_script_list(p2b_script *s, p2b_script_values items, const char *container);
/* A new name of that type, whose definition is added to `definitions`. */
p2b_script_value *p2b_script_define(p2b_script *s, const char *name, p2b_value *type, p2b_terms *definitions);
/* NULL unless the type has a dtype and fixed sizes. */
p2b_value *p2b_script_declared(const p2b_script *s, const p2b_term *type);
/* Several results are one list. */
p2b_script_value *p2b_script_call(p2b_script *s, p2b_script_values arguments);

#endif
