/* Private to the archive writer: the state that its files share. */
#ifndef P2B_PT2_WRITER_H
#define P2B_PT2_WRITER_H

#include "bridge/containers/json_write.h"
#include "bridge/formats/pt2/vocabulary.h"

typedef struct {
    p2b_context *ctx;
    const p2b_module *module;
    p2b_map *names;        /* all that are taken, in any graph */
    p2b_map *symbol_names; /* by symbol: `sN` or `uN` */
    p2b_map *ranges;       /* by expression: what the module records */
    p2b_map *records;      /* by expression or tensor type: its JSON */
    p2b_map *asserted;     /* the symbols whose ranges a node checks */
    P2B_VECTOR(p2b_sym *) symbols;
    uint32_t dtypes; /* a bit for each that a tensor has */
    p2b_json draft;  /* of a tensor's record; a new one for each would leave its outgrown copies behind */
} p2b_pt2_writer;

/* One graph while it is written. A subgraph sees nothing of the graph around it. */
typedef struct p2b_pt2_graph {
    p2b_context *ctx;
    p2b_pt2_writer *writer;
    struct p2b_pt2_graph *inner; /* the latest subgraph */
    p2b_map *names;              /* by value, or by expression that a node has computed */
    p2b_map *sources;            /* by expression: where a run finds it */
    p2b_map *taken;              /* the writer's names, unless the module is as saved: then each graph keeps its own */
    p2b_json inputs, outputs, nodes, tensors, integers, truths, reals;
    p2b_json arguments, results; /* of the node being written, which the nodes that compute its numbers come before */
} p2b_pt2_graph;

/* write_types.c: recorded types */

p2b_pt2_writer *p2b_pt2_writer_new(const p2b_module *module);
const p2b_json *p2b_tensor_record(p2b_pt2_writer *w, const p2b_value *tensor, bool requires_grad);
const p2b_json *p2b_number_record(p2b_pt2_writer *w, p2b_sym *number);
void p2b_put_device(p2b_context *ctx, p2b_json *json, const char *device);
/* The members of `range_constraints`, for the symbols that the records so far have used. */
p2b_json p2b_range_records(p2b_pt2_writer *w);
p2b_range p2b_range_of(const p2b_pt2_writer *w, p2b_sym *size);

/* write_numbers.c: the nodes that compute expressions */

/* These two put an argument. */
void p2b_put_literal(p2b_json *json, p2b_sym *number);
void p2b_put_reference(p2b_context *ctx, p2b_json *json, const p2b_value *value, const char *name);
/* Writes the nodes that compute it first, if any are missing. */
const char *p2b_number_name(p2b_pt2_graph *g, p2b_sym *number);
/* An argument that holds a condition which a node asserts. */
const p2b_json *p2b_asserted_argument(p2b_pt2_graph *g, p2b_sym *condition);
/* Records a value that a node or an input gives, and puts it as an argument unless `json` is NULL. */
void p2b_define_value(p2b_pt2_graph *g, p2b_json *json, p2b_value *value, const char *name, bool requires_grad);
/* Asserts the ranges of the data-dependent sizes that `value` is the first to have. */
void p2b_assert_new_sizes(p2b_pt2_graph *g, p2b_value *value);
/* A call checks an input's size only if that has one symbol, so this asserts those such as s0 + s1. */
void p2b_assert_composite_sizes(p2b_pt2_graph *g, const p2b_value *input, const char *name);
bool p2b_can_compute(const p2b_pt2_graph *g, p2b_sym *number);

/* write_arguments.c. `type` is the parameter's, or NULL to go by the value. */
void p2b_put_argument(p2b_pt2_graph *g, p2b_json *json, const char *type, p2b_value *value);

/* onnx_names.c */
const p2b_json *p2b_write_originals(const p2b_module *module);

/* write_graph.c */

/* It takes over the buffers of `finished`, unless that is NULL. */
p2b_pt2_graph *p2b_pt2_graph_new(p2b_pt2_writer *w, p2b_pt2_graph *finished);
/* For a call that the module has no node for. `inputs` and `outputs` are the items of those lists. */
void p2b_write_call(p2b_pt2_graph *g, const char *target, const p2b_json *inputs, const p2b_json *outputs);
/* Always with a number, so that it is neither a keyword nor a built-in. */
const char *p2b_fresh_name(p2b_context *ctx, p2b_map *taken, const char *base);
/* Its own, made harmless, if the module is as saved. Otherwise a fresh one. */
const char *p2b_name_for(p2b_pt2_graph *g, const p2b_value *value, const char *base);
void p2b_write_nodes(p2b_pt2_graph *g, const p2b_graph *graph);
void p2b_finish_graph(p2b_pt2_graph *g, p2b_json *json, bool returns_bare_value);

#endif
