#include "bridge/rewrite/rewrite.h"

#include "bridge/base/report.h"
#include "bridge/ops/onnx_infer.h"

enum {
    AHEAD = 16
};

const p2b_origin P2B_BOUNDARY = {"output", "output"};

/* The functions that a node stems from, latest first. */
typedef struct ancestry {
    const p2b_rewrite *maker;
    const struct ancestry *earlier;
} ancestry;

typedef struct {
    p2b_context *ctx;
    p2b_builder *builder;
    p2b_values reads; /* a stack of the arguments that nodes had before their rewrites */
} walk;

typedef struct {
    walk *w;
    p2b_call call;
    const ancestry *makers;
    const p2b_rewrite *row;
    p2b_value *replacement;
} visit;

static void rewrite_graph(walk *w, p2b_node *owner, p2b_graph *graph, const ancestry *makers);
static void put_back(walk *w, size_t start, const ancestry *makers);

static bool looks_at(const p2b_rewrite *row, p2b_op_id op, const ancestry *makers)
{
    bool matches = !row->ops[0];
    for (size_t i = 0; !matches && i < P2B_COUNT(row->ops) && row->ops[i]; i++)
        matches = row->ops[i] == op;
    for (; matches && makers; makers = makers->earlier)
        matches = makers->maker->apply != row->apply;
    return matches;
}

static const p2b_rewrite *next_row(const p2b_rewrite *row, const p2b_node *node, const ancestry *makers)
{
    while (row && row->apply && !looks_at(row, node->op->id, makers))
        row++;
    return row && row->apply ? row : NULL;
}

p2b_value *p2b_apply_rewrites(p2b_call *c, const p2b_rewrite *rewrites)
{
    p2b_value *replacement = NULL;
    for (const p2b_rewrite *row = rewrites; !replacement && (row = next_row(row, c->node, NULL)); row++)
        replacement = row->apply(c);
    return replacement;
}

bool p2b_has_subgraph(const p2b_node *node)
{
    for (size_t i = 0; i < node->argument_count; i++)
        if (p2b_graph_argument(node, i))
            return true;
    return false;
}

static void apply_rows(void *data)
{
    visit *v = data;
    p2b_node *node = v->call.node;
    for (size_t i = 0; i < node->argument_count; i++)
        if (p2b_graph_argument(node, i))
            rewrite_graph(v->w, node, p2b_graph_argument(node, i), v->makers);
    while (v->row && !(v->replacement = v->row->apply(&v->call)))
        v->row = next_row(v->row + 1, node, v->makers);
}

/* A new node takes the old value as its own result, so that all that is known of the value stays true. */
static void replace(p2b_value *old, p2b_value *value)
{
    p2b_node *maker = value->producer;
    if (maker && !maker->is_placed && !value->replacement) {
        P2B_EACH (p2b_value *, result, p2b_items(&maker->result))
            if (result == value)
                p2b_items(&maker->result).at[result_index] = old;
        old->producer = maker;
        value->replacement = old;
        return;
    }
    old->replacement = value = p2b_resolve(value);
    value->uses += old->uses;
    if (!value->name && old->name && value->producer && value->producer->graph == old->producer->graph) {
        value->name = old->name;
        value->sizes = old->sizes;
    }
}

static void replace_results(p2b_context *ctx, p2b_values olds, p2b_value *replacement)
{
    p2b_values values = p2b_items(&replacement);
    for (size_t i = 0; i < olds.count && i < values.count; i++)
        if (p2b_is_kind(olds.at[i], P2B_TENSOR) && olds.at[i] != values.at[i])
            replace(olds.at[i], values.at[i]);
    p2b_place(ctx, p2b_resolve(replacement));
}

static void finish_new_nodes(walk *w, size_t first)
{
    const p2b_graph *graph = w->builder->graph;
    for (size_t i = first; i < graph->nodes.count; i++) {
        p2b_resolve_arguments(graph->nodes.at[i]);
        p2b_infer_onnx_sizes(w->ctx, graph->nodes.at[i]);
    }
}

/* Takes the nodes from `first` on out of the graph, and returns where they wait. */
static size_t take_out(walk *w, size_t first)
{
    p2b_graph *graph = w->builder->graph;
    size_t start = w->builder->waiting.count;
    for (size_t i = first; i < graph->nodes.count; i++) {
        graph->nodes.at[i]->is_placed = false;
        P2B_PUSH(w->ctx, w->builder->waiting, graph->nodes.at[i]);
    }
    graph->nodes.count = first;
    return start;
}

static void rewrite_node(walk *w, p2b_node *node, const ancestry *makers)
{
    const p2b_pass *pass = w->builder->pass;
    p2b_graph *graph = w->builder->graph;
    p2b_resolve_arguments(node);
    p2b_infer_onnx_sizes(w->ctx, node);
    visit v = {w, {w->ctx, w->builder, node}, makers, next_row(pass->rewrites, node, makers)};
    if (!v.row && !p2b_has_subgraph(node)) {
        P2B_PUSH(w->ctx, graph->nodes, node);
        node->is_placed = true;
        return;
    }
    size_t first_new = graph->nodes.count, first_read = w->reads.count;
    p2b_value *results = node->result;
    for (size_t i = 0; pass->counts_uses && i < node->argument_count; i++)
        P2B_PUSH(w->ctx, w->reads, node->arguments[i]);
    if (pass->stops_at_refusal)
        apply_rows(&v);
    else
        p2b_note_if_refused(w->ctx, node, apply_rows, &v);
    w->builder->graph = graph; /* a refusal may have left a subgraph open */
    w->builder->pass = pass;
    if (v.replacement)
        replace_results(w->ctx, p2b_items(&results), v.replacement);
    else
        p2b_place_node(w->ctx, node);
    w->builder->has_changed |= v.replacement || graph->nodes.count > first_new + 1;
    if (w->reads.count > first_read)
        p2b_count_reads((p2b_values){w->reads.at + first_read, w->reads.count - first_read}, -1);
    w->reads.count = first_read;
    if (pass->revisits && v.replacement)
        put_back(w, take_out(w, first_new), &(ancestry){v.row, makers});
    else
        finish_new_nodes(w, first_new);
}

/* A large graph is not in the cache, and a pass does little at most nodes. Each step needs the one before. */
static void prefetch(p2b_node *const *next)
{
    __builtin_prefetch(next[AHEAD]);
    __builtin_prefetch(next[AHEAD / 2]->arguments);
    __builtin_prefetch(next[AHEAD / 2]->result);
    for (size_t i = 0; i < next[AHEAD / 4]->argument_count; i++)
        __builtin_prefetch(next[AHEAD / 4]->arguments[i]);
}

/* A node is back already if a new one needed it. */
static void put_back(walk *w, size_t start, const ancestry *makers)
{
    for (size_t i = start; i < w->builder->waiting.count; i++) {
        p2b_node *node = w->builder->waiting.at[i];
        if (i + AHEAD < w->builder->waiting.count)
            prefetch(&w->builder->waiting.at[i]);
        if (node->is_placed)
            p2b_count_reads((p2b_values){node->arguments, node->argument_count}, -1);
        else
            rewrite_node(w, node, makers);
    }
    w->builder->waiting.count = start;
}

static void rewrite_graph(walk *w, p2b_node *owner, p2b_graph *graph, const ancestry *makers)
{
    p2b_builder *builder = w->builder;
    p2b_graph *outer = builder->graph;
    const p2b_pass *outer_pass = builder->pass;
    p2b_pass pass = *outer_pass;
    p2b_call c = {w->ctx, builder, owner};
    if (pass.scoped_size)
        pass.state = p2b_duplicate(w->ctx, pass.state, 1, pass.scoped_size);
    builder->pass = &pass;
    builder->graph = graph;
    size_t start = take_out(w, 0);
    if (builder->enter)
        builder->enter(&c, graph);
    if (pass.enter)
        pass.enter(&c, graph);
    finish_new_nodes(w, 0);
    put_back(w, start, makers);
    P2B_EACH (p2b_value *, output, graph->outputs)
        graph->outputs.at[output_index] = p2b_resolve(output);
    size_t first_new = graph->nodes.count;
    if (pass.leave)
        pass.leave(&c, graph);
    finish_new_nodes(w, first_new);
    if (builder->leave)
        builder->leave(&c);
    builder->graph = outer;
    builder->pass = outer_pass;
}

void p2b_run_pass(p2b_context *ctx, p2b_builder *builder, p2b_graph *graph, p2b_pass pass)
{
    const p2b_pass *outer = builder->pass;
    if (pass.counts_uses)
        p2b_count_uses(graph);
    builder->pass = &pass;
    rewrite_graph(&(walk){ctx, builder}, &(p2b_node){.origin = &P2B_BOUNDARY}, graph, NULL);
    builder->pass = outer;
}

int p2b_uses(const p2b_call *c, const p2b_value *value)
{
    P2B_ENSURE(c->ctx, c->builder->pass->counts_uses);
    return value->uses;
}

p2b_value *p2b_own_results(const p2b_call *c)
{
    p2b_set_result(c->node, p2b_type_of(c->ctx, c->node->result));
    return c->node->result;
}

p2b_value *p2b_splice(const p2b_call *c, const p2b_graph *body)
{
    P2B_EACH (p2b_node *, node, body->nodes) {
        node->graph = c->builder->graph;
        P2B_PUSH(c->ctx, node->graph->nodes, node);
    }
    return p2b_list(c->ctx, body->outputs.at, body->outputs.count);
}

bool p2b_note_if_refused(p2b_context *ctx, const p2b_node *node, void (*body)(void *), void *data)
{
    p2b_status status = p2b_guard(ctx, body, data);
    if (status == P2B_OK)
        return true;
    const char *place = p2b_describe_origin(ctx, node->origin);
    if (status != P2B_UNSUPPORTED)
        p2b_fail(ctx, status, "%s (%s %s)", ctx->message, node->origin->operator_name, place);
    /* An operator of the program counts once, however many nodes it has become. */
    ctx->refused_origins = ctx->refused_origins ? ctx->refused_origins : p2b_map_new(ctx);
    if (!p2b_map_get_for(ctx->refused_origins, node->origin))
        p2b_note_refusal(ctx, node->origin->operator_name, ctx->message, place);
    p2b_map_put_for(ctx->refused_origins, node->origin, node);
    return false;
}
