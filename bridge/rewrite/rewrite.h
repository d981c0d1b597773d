/* The one walk by which passes change a graph. It visits each node once, after the nodes of its subgraphs. */
#ifndef P2B_REWRITE_H
#define P2B_REWRITE_H

#include "bridge/ops/build.h"

/* A row of a table that ends in an empty one. */
typedef struct {
    /* Returns what stands for the results of the call's node, or NULL if the node stays, perhaps with other arguments.
     * New nodes get the node's origin, and a new result gets the old one's name and sizes. */
    p2b_value *(*apply)(p2b_call *c);
    p2b_op_id ops[4]; /* of the nodes that it looks at. None means all */
} p2b_rewrite;

struct p2b_pass {
    const p2b_rewrite *rewrites;
    void *state;
    /* Before and after the nodes of each graph. The call's node owns the graph, and has no operator for the main one.
     */
    void (*enter)(p2b_call *c, p2b_graph *graph), (*leave)(p2b_call *c, p2b_graph *graph);
    /* New nodes are rewritten too, but never by a function that they stem from. So the walk ends, in linear time. */
    bool revisits;
    bool stops_at_refusal; /* otherwise each is noted, and its node stays */
    size_t scoped_size;    /* of the state, if each graph is to start from a copy of that of the graph around it */
    bool counts_uses;      /* which takes two more walks */
};

/* The origin of what belongs to the main graph as a whole. */
extern const p2b_origin P2B_BOUNDARY;

void p2b_run_pass(p2b_context *ctx, p2b_builder *builder, p2b_graph *graph, p2b_pass pass);
/* The first replacement that the table has for the call's node, or NULL. It is for a node that is in no graph. */
p2b_value *p2b_apply_rewrites(p2b_call *c, const p2b_rewrite *rewrites);

static inline void *p2b_state_of(const p2b_call *c)
{
    return c->builder->pass->state;
}

bool p2b_has_subgraph(const p2b_node *node);
/* By arguments and outputs, in a pass that counts them. A node that the pass has left unread still counts. */
int p2b_uses(const p2b_call *c, const p2b_value *value);
/* Gives the call's node new results, so that its replacement can be made from them. */
p2b_value *p2b_own_results(const p2b_call *c);
/* Moves the nodes of `body` to where new nodes go, and returns its outputs as a list. */
p2b_value *p2b_splice(const p2b_call *c, const p2b_graph *body);

/* Runs `body` for a node. A refusal in it is noted, and gives false; another failure gets the node's name. */
bool p2b_note_if_refused(p2b_context *ctx, const p2b_node *node, void (*body)(void *), void *data);

#endif
