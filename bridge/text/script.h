/* Private to the script files, which turn a graph as TorchScript prints it into an archive. */
#ifndef P2B_SCRIPT_H
#define P2B_SCRIPT_H

#include "bridge/ops/call.h"
#include "bridge/text/builder.h"

/* Its values are the IR's. A tuple or a dict is a list of that name, and a dict has each key before its value. A
 * failure is placed at the statement that is being read. */
typedef struct {
    p2b_context *ctx;
    const p2b_text_scope *scope;
    p2b_map *values, *taken; /* by name in the text, a list of its one value; and the keys of constants */
    p2b_map *numbers;        /* a traced graph computes sizes in tensors: by such a value, the number in it */
    p2b_map *bases;          /* by view, the tensor that it leads back to */
    p2b_map *unclear;        /* the bases of what may be a view or a copy, which a dump has no strides to tell */
    const p2b_statement *statement;
} p2b_script;

/* A new tensor of that type. */
p2b_value *p2b_script_define(const p2b_script *s, const char *name, const p2b_value *type);
/* NULL unless the type has a dtype and fixed sizes. */
p2b_value *p2b_script_declared(const p2b_script *s, const p2b_term *type);
/* Whether it is a list or a tuple. */
bool p2b_is_sequence(const p2b_value *value);
/* Several results are one list. */
p2b_value *p2b_script_call(const p2b_script *s, p2b_values arguments);
/* TorchScript prints most tensors without their types, which an archive needs. This is the type of the call's result,
 * or a list of types, or NULL if it is not known. */
p2b_value *p2b_script_result(p2b_call *c);

#endif
