#include "bridge/passes/passes.h"

#include "bridge/ops/op.h"

typedef struct {
    p2b_context *ctx;
    p2b_map *visible;
    bool needs_types;
} checking;

static const char *name_of(const p2b_value *value)
{
    return value->name ? value->name : value->producer ? value->producer->origin->node_name : "a value";
}

static void define(void *data, p2b_value *value)
{
    checking *p = data;
    value = p2b_resolve(value);
    if (p2b_map_get_for(p->visible, value))
        p2b_fail(p->ctx, P2B_INVALID, "`%s` is defined twice", name_of(value));
    p2b_map_put_for(p->visible, value, value);
}

static void forget(void *data, p2b_value *value)
{
    p2b_map_put_for(((checking *)data)->visible, value, NULL);
}

static void use(void *data, p2b_value *value)
{
    checking *p = data;
    value = p2b_resolve(value);
    if (value->kind == P2B_TENSOR && !value->tensor && !p2b_map_get_for(p->visible, value))
        p2b_fail(p->ctx, P2B_INVALID, "`%s` is used where it is not defined", name_of(value));
}

static void require_type(void *data, p2b_value *value)
{
    if (!value->dtype || !value->sizes.at)
        p2b_fail(((checking *)data)->ctx, P2B_INVALID, "`%s` of %s lacks its dtype or its sizes", name_of(value),
                 value->producer->op->name);
}

static void check_graph(checking *p, const p2b_graph *graph)
{
    P2B_EACH (p2b_value *, input, graph->inputs)
        p2b_visit(input, define, p);
    P2B_EACH (p2b_node *, node, graph->nodes) {
        for (size_t i = 0; i < node->argument_count; i++) {
            p2b_visit(node->arguments[i], use, p);
            if (p2b_graph_argument(node, i))
                check_graph(p, p2b_graph_argument(node, i));
        }
        p2b_visit(node->result, define, p);
        if (p->needs_types && node->op->versions && !node->is_from_file)
            p2b_visit(node->result, require_type, p);
    }
    P2B_EACH (p2b_value *, output, graph->outputs)
        p2b_visit(output, use, p);
    P2B_EACH (p2b_value *, input, graph->inputs)
        p2b_visit(input, forget, p);
    P2B_EACH (p2b_node *, node, graph->nodes)
        p2b_visit(node->result, forget, p);
}

static void check(const p2b_module *module, bool needs_types)
{
    p2b_context *scratch = p2b_context_within(module->ctx);
    check_graph(&(checking){module->ctx, p2b_map_new(scratch), needs_types}, module->graph);
    p2b_context_close(scratch);
    p2b_check_ranges(module);
}

void p2b_check(const p2b_module *module)
{
    check(module, false);
}

static void check_with_types(void *module)
{
    check(module, true);
}

void p2b_check_after(const p2b_module *module, const char *pass)
{
    p2b_context *ctx = module->ctx;
    if (ctx->refusals.count || !P2B_CHECKS_PASSES)
        return;
    if (!p2b_succeeds(ctx, check_with_types, (void *)module))
        p2b_fail(ctx, ctx->status, "the IR is broken after %s: %s", pass, ctx->message);
}
