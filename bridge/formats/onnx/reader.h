/* Private to the ONNX reader: what read.c, read_graph.c and read_attribute.c share. */
#ifndef P2B_ONNX_READER_H
#define P2B_ONNX_READER_H

#include "bridge/formats/onnx/facts.h"
#include "bridge/formats/onnx/read_tensor.h"
#include "bridge/ir/module.h"

typedef struct {
    p2b_context *ctx;
    p2b_module *module;
    p2b_tensor_reader tensors;
    p2b_map *functions, *constants, *awaited;
    const Onnx__ModelProto *message;
    size_t called_nodes; /* by p2b_expand_defined_op */
    p2b_map *costs;      /* by attribute: how much each reference to it adds. NULL without functions */
    size_t expanded;     /* the bytes that calls have added to the model */
    p2b_file *dense;     /* the sparse tensors, with their zeros */
    double dense_bytes;  /* beyond what their values allow for */
    bool finds_modules;
} p2b_onnx_reader;

/* One graph, or one call of a function, while it is read. */
typedef struct p2b_onnx_scope {
    p2b_onnx_reader *reader;
    struct p2b_onnx_scope *outer;
    p2b_map *opsets; /* of the model or the function */
    p2b_map *given;  /* the function's attributes, by name */
    int graph_depth, call_depth;
    bool is_function; /* it sees no outer names */
    p2b_map *values;
    p2b_graph *graph;
    p2b_node *node; /* whose arguments are being read */
} p2b_onnx_scope;

typedef struct {
    const Onnx__FunctionProto *message;
    p2b_map *opsets;
    size_t bytes;
    size_t nodes; /* with its calls expanded; 0 until they are counted */
} p2b_onnx_function;

/* protobuf-c gives NULL for a string that is left out. */
static inline const char *p2b_or_empty(const char *text)
{
    return text ? text : "";
}

/* "" for the standard one. */
const char *p2b_onnx_domain(const char *domain);
const p2b_op *p2b_operator_of(p2b_context *ctx, const Onnx__NodeProto *node);
/* NULL if the node is no call of one of the model's functions. */
p2b_onnx_function *p2b_called_function(const p2b_onnx_reader *r, const Onnx__NodeProto *node);
/* Each call gets a body of its own, with the arguments and attributes filled in. */
void p2b_expand_call(p2b_onnx_scope *outer, p2b_node *node, const p2b_onnx_function *f);

/* Reads a model up to its graph, and returns the scope around that. */
p2b_onnx_scope *p2b_open_onnx(p2b_context *ctx, p2b_file *file, const char *output, bool has_notes);
p2b_graph *p2b_read_onnx_graph(p2b_onnx_scope *outer, const Onnx__GraphProto *message);
p2b_graph *p2b_read_saved_function(p2b_onnx_scope *model, const Onnx__FunctionProto *message);

/* Calls repeat a function's text and their own attributes, so a small model could describe a huge one. */
void p2b_note_expansion(p2b_onnx_reader *reader, size_t bytes);

/* NULL for one that refers to an attribute that the function was not given. `name` is for a tensor. */
p2b_value *p2b_read_onnx_attribute(p2b_onnx_scope *scope, const Onnx__AttributeProto *message, const char *name);
/* A weight or constant. If it is refused, a tensor with no dtype. */
p2b_value *p2b_read_onnx_weight(p2b_onnx_reader *reader, const Onnx__TensorProto *message, const char *name);
p2b_value *p2b_read_sparse(p2b_onnx_reader *reader, const Onnx__SparseTensorProto *message, const char *name);
/* The tensor that a Constant node makes of its attribute. */
p2b_value *p2b_onnx_constant(p2b_onnx_reader *reader, p2b_value *attribute, const char *name);
/* Gives `value` the type that `message` declares, as far as it is a tensor's unless the module is as saved. */
void p2b_read_onnx_type(const p2b_onnx_reader *reader, const Onnx__TypeProto *message, p2b_value *value);

/* read_modules.c: a path such as layer1.0.conv1, or NULL. */
const char *p2b_module_of_node(p2b_context *ctx, const Onnx__NodeProto *message);

#endif
