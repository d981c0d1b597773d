/* Patterns that ONNX Runtime's optimiser rewrites wrongly. hazards.c lists them, each with its reason. A remedy changes
 * no number, and is one that import drops or that no longer matches, so round trips do not pile them up. */
#ifndef P2B_ONNXRUNTIME_HAZARDS_H
#define P2B_ONNXRUNTIME_HAZARDS_H

#include "bridge/ops/build.h"
#include "exporters/targets/onnxruntime/survey.h"

/* The node at which a pattern ends. */
typedef struct {
    p2b_context *ctx;
    const p2b_survey *survey;
    int opset;
    p2b_graph *graph; /* holds the nodes before it */
    p2b_node *node;
    p2b_node *follower; /* goes after it */
} p2b_site;

/* Adds a node before the site's, and returns its result. */
#define P2B_INSERT(at, op, dtype, sizes, ...) \
    p2b_insert_node(at, ONNX_##op, p2b_typed((at)->ctx, dtype, sizes), (p2b_values){P2B_VALUES(at, __VA_ARGS__)})
p2b_value *p2b_insert_node(p2b_site *at, p2b_op_id op, p2b_value *result, p2b_values arguments);
/* A constant of rank 0 or 1 whose elements are all `element`. */
p2b_value *p2b_filled(const p2b_site *at, p2b_dtype dtype, int rank, int64_t count, int64_t element);
/* Gives the node a copy of its input `index`. No pattern reaches across that. */
void p2b_shield(p2b_site *at, size_t index);

static inline p2b_value *p2b_site_input(const p2b_site *at, size_t index)
{
    return at->node->arguments[index];
}

/* false_fusions.c */
void p2b_shield_false_norm(p2b_site *at);
void p2b_shield_false_gelu(p2b_site *at);

/* quantized.c */
void p2b_unsign_right_factor(p2b_site *at);
void p2b_shield_half_quantized(p2b_site *at);
void p2b_shield_requantization(p2b_site *at);
void p2b_shield_interpolation(p2b_site *at);

#endif
