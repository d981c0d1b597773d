/* The graphs that new nodes go into. */
#include "exporters/builder/exporter.h"

void p2b_open_scope(const p2b_call *c, p2b_graph *graph)
{
    p2b_exporter *exporter = p2b_exporter_of(c);
    p2b_scope *scope = exporter->idle_scope;
    if (!scope)
        *(scope = P2B_NEW(c->ctx, p2b_scope, 1)) =
            (p2b_scope){NULL, p2b_map_new(c->ctx), p2b_map_new(c->ctx), p2b_map_new(c->ctx)};
    scope->outer = exporter->scope;
    scope->graph = graph;
    exporter->scope = scope;
    exporter->idle_scope = NULL;
}

void p2b_close_scope(const p2b_call *c)
{
    p2b_exporter *exporter = p2b_exporter_of(c);
    exporter->idle_scope = exporter->scope->graph && !exporter->scope->noted ? exporter->scope : NULL;
    exporter->scope = exporter->scope->outer;
}

p2b_graph *p2b_open_graph(const p2b_call *c)
{
    p2b_open_scope(c, NULL);
    return c->builder->graph = P2B_NEW(c->ctx, p2b_graph, 1);
}

void p2b_close_graph(const p2b_call *c, p2b_graph *outer, p2b_values outputs)
{
    /* Passes change this list in place, so it must be the graph's own. */
    c->builder->graph->outputs = p2b_values_join(c, outputs, (p2b_values){0});
    p2b_place(c->ctx, p2b_list(c->ctx, outputs.at, outputs.count));
    c->builder->graph = outer;
    p2b_close_scope(c);
}

bool p2b_is_in_subgraph(const p2b_call *c)
{
    return p2b_exporter_of(c)->scope->outer;
}

void p2b_rewrite_model(p2b_exporter *exporter, p2b_pass pass)
{
    p2b_run_pass(exporter->module->ctx, &exporter->builder, exporter->module->graph, pass);
}
