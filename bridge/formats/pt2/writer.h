/* Private to the archive writer: the state that its files share. */
#ifndef P2B_PT2_WRITER_H
#define P2B_PT2_WRITER_H

#include "bridge/containers/json_write.h"
#include "bridge/containers/rope.h"
#include "bridge/ir/module.h"

typedef struct {
    p2b_context *ctx;
    const p2b_module *module;
    p2b_map *names;        /* all that are taken, in any graph */
    p2b_map *symbol_names; /* by symbol: `sN` or `uN` */
    p2b_map *ranges;       /* by expression: what the module records */
    p2b_map *records;      /* by expression or tensor type: its JSON */
    p2b_map *asserted;     /* the symbols whose ranges a node checks */
    P2B_VECTOR(p2b_sym *) symbols;
    uint32_t dtypes;  /* a bit for each that a tensor has */
    p2b_buffer draft; /* of a tensor's record; a new buffer for each would leave its outgrown copies behind */
} p2b_pt2_writer;

/* One graph while it is written. A subgraph sees nothing of the graph around it. */
typedef struct {
    p2b_pt2_writer *writer;
    p2b_map *names;   /* by tensor, or by expression that a node has computed */
    p2b_map *sources; /* by expression: where a run finds it */
    p2b_rope inputs, nodes, tensors, integers, truths, reals;
} p2b_pt2_graph;

/* What a program has beside its graph. The ropes are the items of those lists. */
typedef struct {
    const char *facts; /* further members of the whole */
    const char *call;
    p2b_rope ranges, input_specs, output_specs, outputs;
} p2b_program_parts;

/* write_types.c: recorded types */

const char *p2b_tensor_record(p2b_pt2_writer *w, const p2b_value *tensor, bool requires_grad);
/* The layout's device is its JSON. */
const char *p2b_record_with_layout(p2b_pt2_writer *w, const p2b_value *tensor, p2b_layout layout, bool requires_grad);
const char *p2b_number_record(p2b_pt2_writer *w, p2b_sym *number);
/* `names` is as for p2b_sym_print. */
void p2b_add_range_record(p2b_rope *ranges, p2b_range range, const p2b_map *names);
/* The members of `range_constraints`, for the symbols that the records so far have used. */
p2b_rope p2b_range_records(p2b_pt2_writer *w);
p2b_range p2b_range_of(const p2b_pt2_writer *w, p2b_sym *size);

/* write_numbers.c: the nodes that compute expressions */

/* "int", "float" or "bool", as the variants of an argument spell it. */
const char *p2b_number_kind(p2b_dtype dtype);
const char *p2b_number_literal(p2b_sym *number);
/* Arguments that name a value of the graph. */
const char *p2b_tensor_reference(p2b_context *ctx, const char *name);
const char *p2b_number_reference(p2b_context *ctx, p2b_dtype dtype, const char *name);
/* An argument that holds the number. Writes the nodes that compute it first, if any are missing. */
const char *p2b_number_argument(p2b_pt2_graph *g, p2b_sym *number);
/* The same for a condition that a node asserts. */
const char *p2b_asserted_argument(p2b_pt2_graph *g, p2b_sym *condition);
/* The same inside a list of symbolic numbers. */
const char *p2b_number_item(p2b_pt2_graph *g, p2b_sym *number);
/* Records a value that a node or an input gives, and returns it as an argument. */
const char *p2b_define_value(p2b_pt2_graph *g, p2b_value *value, const char *name, bool requires_grad);
/* Asserts the ranges of the data-dependent sizes that `value` is the first to have. */
void p2b_assert_new_sizes(p2b_pt2_graph *g, p2b_value *value);
/* A call checks an input's size only if that has one symbol, so this asserts those such as s0 + s1. */
void p2b_assert_composite_sizes(p2b_pt2_graph *g, const p2b_value *input, const char *name);
bool p2b_can_compute(const p2b_pt2_graph *g, p2b_sym *number);

/* write_graph.c */

p2b_pt2_graph *p2b_pt2_graph_new(p2b_pt2_writer *w);
/* `inputs` and `outputs` are the items of those lists. */
void p2b_write_node(p2b_pt2_graph *g, const char *target, p2b_rope inputs, const char *outputs);
void p2b_add_named_input(p2b_pt2_graph *g, p2b_rope *inputs, const char *name, const char *argument);
const char *p2b_fresh_value_name(p2b_pt2_writer *w, const char *base);
const char *p2b_plain_argument(p2b_pt2_graph *g, p2b_value *value);
void p2b_write_nodes(p2b_pt2_graph *g, const p2b_graph *graph);
void p2b_finish_graph(p2b_pt2_graph *g, p2b_rope *text, p2b_rope outputs, bool returns_bare_value);
p2b_rope p2b_finish_program(p2b_pt2_graph *g, p2b_program_parts parts);

#endif
