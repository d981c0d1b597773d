/* Private to the writer of Python: the state that its files share. */
#ifndef P2B_PYTHON_WRITER_H
#define P2B_PYTHON_WRITER_H

#include "bridge/ir/module.h"
#include "bridge/ops/op.h"

/* A submodule or a tensor in the tree of attributes. */
typedef struct p2b_part {
    const char *name, *key;
    struct p2b_part *parent;
    P2B_VECTOR(struct p2b_part *) children;
    p2b_map *by_name;
    const char *constructor; /* of a layer */
    const p2b_tensor *tensor;
    const p2b_value *value; /* the weight that the tensor is, if any */
    p2b_weight_kind kind;
    bool requires_grad;
    const struct p2b_part *tied_to;
    const char *access; /* such as self.layers[0] */
} p2b_part;

/* The call of a layer, which a node stands for. */
typedef struct {
    p2b_part *part;
    size_t depth; /* of a recurrent one */
} p2b_layer;

/* From the loosest binding to the tightest. */
typedef enum {
    PY_CHOICE,
    PY_OR,
    PY_AND,
    PY_NOT,
    PY_COMPARISON,
    PY_BIT_OR,
    PY_BIT_XOR,
    PY_BIT_AND,
    PY_SUM,
    PY_PRODUCT,
    PY_SIGN,
    PY_POWER,
    PY_ATOM,
} p2b_precedence;

typedef struct {
    const char *text;
    p2b_precedence precedence;
} p2b_code;

/* The statements of one graph. */
typedef struct p2b_block {
    const p2b_graph *graph;
    int depth;
    bool is_closed;
} p2b_block;

/* One attempt at `forward`. Only the whole of it tells which sizes it reads, so the first ones are rehearsals. */
typedef struct {
    p2b_buffer text;
    p2b_block *block;
    p2b_map *taken, *free_names, *bindings, *size_sources;
    p2b_values reads; /* the variables in the statement being written */
    p2b_map *needed;  /* by tensor, which of its sizes are read; and by number, whether it is */
    p2b_map *read_in; /* by value: the graph that reads it */
    bool uses_device, uses_math, uses_functional;
} p2b_draft;

typedef struct {
    p2b_context *ctx;
    p2b_module *module;
    bool keeps_keys;
    p2b_part *root;
    P2B_VECTOR(p2b_part *) tensors;
    p2b_map *parts;  /* by weight's value: the first that holds it */
    p2b_map *layers; /* by node */
    p2b_draft *draft, *rehearsal;
} p2b_python;

/* tidy.c */
void p2b_skip_idle_steps(const p2b_python *py);
/* Of the nodes that no statement needs. Tells if there were any. */
bool p2b_drop_idle_nodes(const p2b_python *py);
bool p2b_only_reshapes(const p2b_node *node);

/* rearranged.c */
typedef struct {
    const p2b_tensor *tensor; /* NULL unless it only rearranges weights */
    p2b_values sources;
    p2b_value *weight; /* if it is one as it stands */
} p2b_rearranged;

p2b_rearranged p2b_rearranged_weights(p2b_context *ctx, p2b_value *x, bool transposes);

/* layers.c */
void p2b_find_layers(p2b_python *py);

/* parts.c */
p2b_part *p2b_new_root(p2b_context *ctx);
p2b_part *p2b_child(const p2b_part *parent, const char *name);
p2b_part *p2b_add_child(const p2b_python *py, p2b_part *parent, const char *name);
/* A new part whose key is like `key`. */
p2b_part *p2b_add_part(const p2b_python *py, const char *key);
void p2b_hold_tensor(p2b_python *py, p2b_part *part, const p2b_tensor *tensor, const p2b_weight *like);
void p2b_hold_weight(p2b_python *py, const p2b_weight *weight);
const char *p2b_access(p2b_context *ctx, p2b_part *part);
/* Whether the source has its elements, so that the file need not. */
bool p2b_is_spelled_out(const p2b_part *part);
/* The classes of the submodules, and the statements of Model.__init__. */
void p2b_write_classes(const p2b_python *py, p2b_buffer *text, p2b_buffer *statements);

/* literals.c */
const char *p2b_python_string(p2b_context *ctx, const char *text);
/* With `is_single`, a real has only the digits that tell a float32 from the next. */
p2b_code p2b_python_number(const p2b_python *py, p2b_dtype dtype, p2b_number number, bool is_single);
const char *p2b_python_sizes(p2b_context *ctx, int rank, const int64_t *sizes);
const char *p2b_python_name(p2b_context *ctx, const char *name);
const char *p2b_within(p2b_context *ctx, p2b_code code, p2b_precedence least);
const char *p2b_comma_list(p2b_context *ctx, p2b_strings items);
const char *p2b_tuple(p2b_context *ctx, p2b_strings items);

/* sizes.c */
p2b_code p2b_size_code(const p2b_python *py, p2b_sym *number);
/* Notes which sizes the tensor is the first to have. Tells if one of them will be read. */
bool p2b_note_python_sizes(const p2b_python *py, const p2b_value *tensor);
void p2b_read_python_sizes(const p2b_python *py, const p2b_value *tensor, const char *variable);
void p2b_name_number(const p2b_python *py, p2b_sym *number, const char *variable);

/* variables.c */
p2b_draft *p2b_draft_new(p2b_context *ctx);
void p2b_statement(const p2b_python *py, const char *text);
const char *p2b_new_variable(const p2b_python *py, const char *base);
/* Each use of a value must ask exactly once. */
p2b_code p2b_value_code(const p2b_python *py, p2b_value *value);
/* Frees the variables that the statement has read for the last time. Gives the name of the first, or NULL. */
const char *p2b_finish_reads(const p2b_python *py);
void p2b_bind_variable(const p2b_python *py, p2b_value *value, const char *name, bool is_reusable);
/* The tensor becomes a variable, or a part of the expression that reads it. */
void p2b_define_tensor(const p2b_python *py, p2b_value *tensor, p2b_code code, const char *base);
bool p2b_is_wanted(const p2b_python *py, const p2b_value *value);

/* calls.c */
p2b_code p2b_call_code(const p2b_python *py, const p2b_node *node);

/* statements.c: from its `def` on. */
const char *p2b_write_forward(p2b_python *py);

#endif
