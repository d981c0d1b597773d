/* The state of turning one ATen module into ONNX. Rules need only rule.h. */
#ifndef P2B_BUILDER_EXPORTER_H
#define P2B_BUILDER_EXPORTER_H

#include "bridge/ir/module.h"
#include "bridge/options.h"
#include "bridge/weights/stream.h"
#include "exporters/builder/rule.h"
#include "exporters/builder/target.h"

/* What is known inside one ONNX graph. */
typedef struct p2b_scope {
    struct p2b_scope *outer;
    p2b_map *sources;       /* by expression: where a run finds it */
    p2b_map *tensors;       /* by list of expressions: the vector that holds them */
    p2b_map *checks;        /* by the condition on sizes under which they fail */
    const p2b_graph *graph; /* in a pass: its values become sources when one is missing */
    size_t noted;           /* how many have: first the inputs, as one, and then each node */
} p2b_scope;

typedef struct {
    p2b_builder builder;
    p2b_module *module;
    const p2b_options *options;
    const p2b_rule *rules[P2B_OP_COUNT], *complex_rules[P2B_OP_COUNT];
    const p2b_target *target;
    p2b_scope *scope, *idle_scope; /* the latter is closed and still empty, as most are in a pass */
    p2b_map *constants, *complex_contents;
    /* A node whose results are within the limit may fold through larger steps, such as doubles before a cast. */
    int64_t working_limit;
    p2b_values oversized;
    bool is_noting;
    p2b_map *signed_vectors; /* by origin: decompositions whose vectors keep their signs */
    int rule_depth;          /* how many rules are waiting for another, since the latest node of the program */

    /* For checks/ */
    p2b_map *ranges, *size_words; /* by symbol: its recorded range, and what a check calls it */
    p2b_map *loose_sizes;         /* symbols that stand in for recorded sizes that may be untrue */
    p2b_map *verdicts;            /* by condition, whether it may fail; by value, a bound that signs.c has proved */
    p2b_map *squeezed_axes;       /* by recorded value */
    bool has_squeezed_axes;
    bool distrusts_state;     /* the verdicts say that state has no bound */
    p2b_streamer *streamer;   /* made when a constant is first read */
    const char *index_demand; /* for the names of the nodes that read the current node's index */

    struct p2b_derivations *derivations; /* for weights/, made when it is first asked */
    p2b_map *keys;                       /* all that the archive had, and those of derived weights */
    p2b_map *kept_keys;                  /* by --keep-float */
    struct p2b_widening *widening;       /* for precision/ */
    struct p2b_matrices *matrices;       /* for quantize/ */
} p2b_exporter;

static inline p2b_exporter *p2b_exporter_of(const p2b_call *c)
{
    return (p2b_exporter *)c->builder;
}

static inline p2b_streamer *p2b_streamer_of(const p2b_call *c)
{
    p2b_exporter *exporter = p2b_exporter_of(c);
    return exporter->streamer = exporter->streamer ? exporter->streamer : p2b_streamer_new(c->ctx);
}

/* Runs a pass over the ONNX graph, whose rewrites build as rules do. */
void p2b_rewrite_model(p2b_exporter *exporter, p2b_pass pass);
void p2b_open_scope(const p2b_call *c, p2b_graph *graph);
void p2b_close_scope(const p2b_call *c);

/* Notes that a run can read `size` from an axis of `tensor`, or with an axis of -1, from its only element. */
void p2b_note_source(const p2b_call *c, p2b_sym *size, p2b_value *tensor, int axis);
void p2b_note_sizes_of(const p2b_call *c, p2b_values values, bool are_derived);
/* The same for a rule's result, whose own size may tell it sooner. */
void p2b_note_result_size(const p2b_call *c, p2b_sym *size, p2b_value *result, int axis);
/* Whether a run can compute `size` from what has been noted. */
bool p2b_is_computable(const p2b_call *c, p2b_sym *size);
bool p2b_are_computable(const p2b_call *c, p2b_sizes sizes);
/* A new symbol with the value of `size`, and without its bounds. */
p2b_sym *p2b_unbounded(const p2b_call *c, p2b_sym *size);

#endif
