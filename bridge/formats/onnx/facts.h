/* What an ONNX model says beside its operators. As saved, each fact is a node, with a keyword for each field that is
 * set. So it keeps its place in a graph or a function, and the text form needs to know none of them. */
#ifndef P2B_ONNX_FACTS_H
#define P2B_ONNX_FACTS_H

#include <onnx.pb-c.h>

#include "bridge/ops/op.h"

typedef enum {
    P2B_MODEL_FACT,
    P2B_OPSET_FACT,
    P2B_METADATA_FACT,
    P2B_GRAPH_FACT,
    P2B_NOTE_FACT,        /* about the operator before it */
    P2B_INITIALIZER_FACT, /* its result is also its keyword `value` */
    P2B_FUNCTION_FACT,    /* its input is the body */
    P2B_DEFAULTS_FACT,    /* of the function's attributes, which are its keywords */
    P2B_FACT_COUNT
} p2b_fact_id;

typedef struct {
    p2b_op op;
    const char *places; /* where it may stand: in the `model`, a `subgraph` or a `function` */
    const char *keywords;
    const ProtobufCMessageDescriptor *message;
    const char *fields; /* of the message, if they are not called as the keywords */
} p2b_fact;

extern const p2b_fact p2b_facts[P2B_FACT_COUNT];

/* P2B_FACT_COUNT for an operator. */
static inline p2b_fact_id p2b_fact_of(const p2b_op *op)
{
    return op->type && !op->domain ? (p2b_fact_id)((const p2b_fact *)op - p2b_facts) : P2B_FACT_COUNT;
}

/* The field that the fact's keyword number `index` stands for. */
const ProtobufCFieldDescriptor *p2b_fact_field(p2b_context *ctx, const p2b_fact *fact, size_t index);
/* Adds a node with `arguments`, and then those from `message`, which may be NULL. */
p2b_node *p2b_add_fact(p2b_context *ctx, p2b_graph *graph, p2b_fact_id id, p2b_values arguments, const void *message);
void p2b_add_initializer(p2b_context *ctx, p2b_graph *graph, p2b_value *value);
/* Sets the fields of `message`, or of a new one if that is NULL, and returns it. */
void *p2b_write_fact(p2b_context *ctx, const p2b_node *node, void *message);

/* With its defaults, in the arena. */
void *p2b_new_message(p2b_context *ctx, const ProtobufCMessageDescriptor *descriptor);

#endif
