/* Private to the files that make a module of a text's tree. PyTorch runs parts of an archive as Python, so every name
 * and expression is checked here, or made anew by the writer. */
#ifndef P2B_TEXT_BUILDER_H
#define P2B_TEXT_BUILDER_H

#include "bridge/text/overloads.h"
#include "bridge/text/syntax.h"
#include "bridge/text/text.h"

#define FAIL(s, term, ...) P2B_FAIL_AT((s)->source, (term)->at, P2B_INVALID, __VA_ARGS__)

/* One graph while it is built. */
typedef struct p2b_text_scope {
    p2b_context *ctx;
    p2b_source *source;
    p2b_module *module;
    bool is_onnx;
    p2b_map *places; /* by weight or range, where the text has it; by the result of an ONNX node as saved, its value */
    p2b_map *taken;  /* the names of inputs and files */
    const struct p2b_text_scope *outer;
    p2b_map *values;
    p2b_graph *graph;
    int depth;
} p2b_text_scope;

static inline bool p2b_is_saved_onnx(const p2b_text_scope *s)
{
    return s->is_onnx && s->module->is_as_saved;
}

/* build_values.c */
typedef p2b_value *p2b_term_reader(const p2b_text_scope *s, const p2b_term *term);
p2b_sym *p2b_expression_of(const p2b_text_scope *s, const p2b_term *term);
/* A new value. */
p2b_value *p2b_type_of_term(const p2b_text_scope *s, const p2b_term *type);
/* Of `%x : type`, None or, in an archive, a list of such. */
p2b_value *p2b_define(const p2b_text_scope *s, const p2b_term *definition);
p2b_term_reader p2b_value_of_term, p2b_attribute_of_term;
p2b_value *p2b_device_of(const p2b_text_scope *s, const p2b_term *name);
/* Gives `type` the literal's elements, and returns it. */
p2b_value *p2b_fill(const p2b_text_scope *s, p2b_value *type, const p2b_term *literal, bool is_weight);

/* build_nodes.c. `place` is as in facts.h. */
void p2b_build_node(const p2b_text_scope *s, const p2b_statement *statement, const char *place);
void p2b_build_outputs(const p2b_text_scope *s, const p2b_text_block *block);
void p2b_build_block(const p2b_text_scope *s, const p2b_text_block *block, const char *place);

/* build_module.c */
void p2b_add_input(const p2b_text_scope *s, p2b_value *input, const char *name);
p2b_weight *p2b_add_weight(const p2b_text_scope *s, p2b_weight weight, const char *at);

/* script.c: a graph as TorchScript prints it, as an archive. */
void p2b_build_script(const p2b_text_scope *scope, const p2b_text_block *graph);

#endif
