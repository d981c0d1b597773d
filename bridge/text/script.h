/* Private to the script files, which turn a graph as TorchScript prints it into an archive. */
#ifndef P2B_SCRIPT_H
#define P2B_SCRIPT_H

#include "bridge/ops/call.h"
#include "bridge/text/builder.h"

typedef struct p2b_script_value p2b_script_value;
typedef P2B_VECTOR(p2b_script_value *) p2b_script_values;

struct p2b_script_value {
    p2b_value *value;         /* a tuple or a dict is a list */
    p2b_script_value *number; /* a traced graph computes sizes in tensors, and this is the number in one */
    p2b_script_values items;
    const char *container; /* Python's name for the type that holds the items */
    p2b_strings keys;
    bool *has_unclear_alias; /* shared with its views. The dump has no strides to tell a view from a copy */
};

typedef struct {
    p2b_context *ctx;
    p2b_source *source;
    const p2b_text_scope *scope;
    p2b_map *values, *taken; /* by name in the text, and the keys of constants */
    bool trusts_types;
    const p2b_statement *statement; /* that is being read */
} p2b_script;

_Noreturn void p2b_script_fail(const p2b_script *s, p2b_status status, const char *problem);
p2b_script_value *p2b_script_value_of(const p2b_script *s, p2b_value *value);
p2b_script_value *p2b_script_list(p2b_script *s, p2b_script_values items, const char *container);
/* A new value of that type. */
p2b_script_value *p2b_script_define(const p2b_script *s, const char *name, const p2b_value *type);
/* NULL unless the type has a dtype and fixed sizes. */
p2b_value *p2b_script_declared(const p2b_script *s, const p2b_term *type);
/* Several results are one list. */
p2b_script_value *p2b_script_call(p2b_script *s, p2b_script_values arguments);
/* TorchScript prints most tensors without their types, which an archive needs. This is the type of the call's result,
 * or a list of types, or NULL if it is not known. */
p2b_value *p2b_script_result(p2b_call *c);

#endif
