/* Chooses the values to store: the last ones that follow from weights alone, unless that would bloat the file. */
#include "bridge/passes/passes.h"
#include "exporters/weights/derivations.h"
#include "exporters/weights/weights.h"

/* Of a weight's bytes, what may be stored on its account. A tied embedding and its transposed head would take 2. */
static const double MOST_COPIES = 1.5;

typedef struct {
    const p2b_call *c;
    p2b_map *accounts; /* by weight */
    p2b_map *needed;
    bool is_final; /* the accounts are complete */
} choosing;

static double *copies_of(const choosing *p, const p2b_weight *weight)
{
    void **slot = p2b_map_slot(p->accounts, (const void *)&weight, sizeof(p2b_weight *));
    return *slot = *slot ? *slot : P2B_NEW(p->c->ctx, double, 1);
}

static void charge(const choosing *p, const p2b_derivation *derivation)
{
    const p2b_weight *main = p2b_main_source(derivation, false);
    if (p->is_final || !main || main->value->tensor->count == 1)
        return;
    *copies_of(p, main) += fmin(1, (double)derivation->tensor->count / (double)main->value->tensor->count);
}

/* Bytes that are widened or repeated stay as they are. */
static bool may_store(const choosing *p, const p2b_value *x)
{
    const p2b_derivation *derivation = p2b_derivation_of(p->c, x);
    if (!derivation)
        return false;
    int64_t room = p2b_exporter_of(p->c)->options->fold_limit;
    P2B_EACH (p2b_weight *, source, derivation->sources)
        room += p2b_tensor_bytes(source->value->tensor);
    const p2b_weight *main = p2b_main_source(derivation, false);
    return p2b_tensor_bytes(derivation->tensor) <= room && !(p->is_final && main && *copies_of(p, main) > MOST_COPIES);
}

static void need(void *data, p2b_value *x)
{
    const choosing *p = data;
    if (x->kind != P2B_TENSOR || p2b_map_get_for(p->needed, x))
        return;
    p2b_map_put_for(p->needed, x, x);
    if (x->tensor && p2b_derivation_of(p->c, x))
        charge(p, p2b_derivation_of(p->c, x));
}

static bool is_replaced(const choosing *p, p2b_node *node)
{
    bool all = true;
    P2B_EACH (p2b_value *, result, p2b_items(&node->result))
        all &= p2b_map_get_for(p->needed, result) ? may_store(p, result) : p2b_derivation_of(p->c, result) != NULL;
    return all;
}

static void choose(choosing *p, const p2b_graph *graph)
{
    P2B_EACH (p2b_value *, output, graph->outputs)
        p2b_visit(output, need, p);
    for (size_t position = graph->nodes.count; position--;) {
        p2b_node *node = graph->nodes.at[position];
        bool goes = is_replaced(p, node);
        for (size_t i = 0; !goes && i < node->argument_count; i++)
            if (p2b_graph_argument(node, i))
                choose(p, p2b_graph_argument(node, i));
            else
                p2b_visit(node->arguments[i], need, p);
        P2B_EACH (p2b_value *, result, p2b_items(&node->result))
            if (goes && p2b_map_get_for(p->needed, result))
                charge(p, p2b_derivation_of(p->c, result));
    }
}

/* In the graph's order, so that no question has to look far back. */
static void find_derivation(void *call, p2b_value *x)
{
    p2b_derivation_of(call, x);
}

/* A check that has a derivation has passed. */
static p2b_value *store_results(p2b_call *c)
{
    const choosing *p = p2b_state_of(c);
    if (!is_replaced(p, c->node))
        return NULL;
    c->node->must_stay = false;
    P2B_EACH (p2b_value *, result, p2b_items(&c->node->result)) {
        p2b_value *stored = p2b_map_get_for(p->needed, result) ? p2b_stored(c, result) : result;
        result->replacement = stored == result ? NULL : stored;
    }
    return NULL;
}

void p2b_derive_weights(p2b_exporter *exporter)
{
    static const p2b_rewrite REWRITES[] = {{store_results}, {0}};
    p2b_module *module = exporter->module;
    p2b_call c = {module->ctx, &exporter->builder, &(p2b_node){.origin = &P2B_BOUNDARY}};
    choosing p = {&c, p2b_map_new(c.ctx), p2b_map_new(c.ctx)};
    p2b_visit_graph(module->graph, find_derivation, find_derivation, &c);
    choose(&p, module->graph);
    p = (choosing){&c, p.accounts, p2b_map_new(c.ctx), true};
    choose(&p, module->graph);
    p2b_rewrite_model(exporter, (p2b_pass){REWRITES, &p});
    p2b_drop_unused_nodes(module);
}
