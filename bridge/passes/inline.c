#include "bridge/passes/passes.h"

#include "bridge/ops/build.h"

typedef struct {
    p2b_context *ctx;
    bool has_met_wrapper;
    const char *casting_device; /* whose autocast was turned on last, and is still on */
} pass;

typedef struct {
    pass *p;
    p2b_call call;
    bool is_autocast;
} inlining;

static void move_nodes(pass *p, const p2b_graph *from, p2b_graph *to, bool is_autocast);

static void inline_graph(pass *p, p2b_graph *graph, bool is_autocast)
{
    p2b_graph old = *graph;
    graph->nodes = (p2b_graph){0}.nodes;
    move_nodes(p, &old, graph, is_autocast);
    for (size_t i = 0; i < graph->outputs.count; i++)
        graph->outputs.at[i] = p2b_resolve(graph->outputs.at[i]);
}

/* Tensors are replaced. A scalar needs nothing, since its expression is the same inside and outside. */
static void forward(const p2b_call *c, p2b_values from, p2b_values to)
{
    p2b_require(c, from.count == to.count, "the wrapper does not match its body");
    for (size_t i = 0; i < from.count; i++)
        if (p2b_is_kind(from.at[i], P2B_TENSOR)) {
            p2b_require(c, p2b_is_kind(to.at[i], P2B_TENSOR), "the wrapper does not match its body");
            from.at[i]->replacement = p2b_resolve(to.at[i]);
        }
}

static void inline_wrapper(inlining *task)
{
    p2b_call *c = &task->call;
    p2b_graph *body = p2b_arg_graph(c, "body");
    p2b_value *operands = p2b_any(c, "operands");
    forward(c, body->inputs, p2b_items(&operands));
    /* Autocast for one device leaves another's as it was, so a disabled region cannot end an outer one. The recorded
     * dtypes tell what really happened. */
    const char *device = p2b_arg_text(c, "device", NULL), *outer = task->p->casting_device;
    if (device)
        task->p->casting_device = p2b_flag(c, "enabled")                  ? device
                                  : outer && p2b_same_text(device, outer) ? NULL
                                                                          : outer;
    move_nodes(task->p, body, c->builder->graph, task->is_autocast || c->node->op->id == ATEN_autocast);
    task->p->casting_device = outer;
    if (c->node->result)
        forward(c, p2b_items(&c->node->result), body->outputs);
}

static p2b_value *autocast(const p2b_call *c, p2b_value *argument, p2b_dtype dtype)
{
    if (p2b_is_kind(argument, P2B_LIST)) {
        p2b_value *list = p2b_list(c->ctx, argument->items, argument->count);
        for (size_t i = 0; i < list->count; i++)
            list->items[i] = autocast(c, list->items[i], dtype);
        return list;
    }
    bool is_eligible =
        p2b_is_kind(argument, P2B_TENSOR) && (p2b_is_half(argument->dtype) || argument->dtype == P2B_FLOAT);
    return is_eligible ? p2b_cast(c, argument, dtype) : argument;
}

static bool has_operand_of(const p2b_node *node, p2b_dtype dtype)
{
    for (size_t i = 0; i < node->argument_count; i++)
        P2B_EACH (p2b_value *, item, p2b_items(&node->arguments[i]))
            if (p2b_is_kind(item, P2B_TENSOR) && item->dtype == dtype)
                return true;
    return false;
}

/* Autocast leaves no nodes. It ran products in half precision and delicate operators in float32, by lists that differ
 * between devices and versions. So the result's recorded dtype tells what the operands became, if anything. */
static p2b_dtype autocast_dtype(p2b_call *c)
{
    const p2b_op *op = c->node->op;
    p2b_values results = p2b_items(&c->node->result);
    bool is_view = op->view && !op->is_autocast && op->id != ATEN_view_as_complex;
    if (is_view || c->node->written || p2b_any(c, "dtype") || p2b_any(c, "out_dtype") ||
        p2b_has_parameter(c, "true_graph body") || !results.count || !p2b_is_kind(results.at[0], P2B_TENSOR))
        return P2B_NO_DTYPE;
    p2b_dtype dtype = p2b_part_dtype(results.at[0]->dtype);
    if (dtype == P2B_FLOAT || p2b_after(op->overloads, "linalg_matrix_rank"))
        return P2B_FLOAT;
    /* An operator that is made of products has a half result without having such an operand. */
    bool is_lowered = op->is_autocast || (op->id != P2B_NO_OP && !has_operand_of(c->node, dtype));
    return p2b_is_half(dtype) && is_lowered ? dtype : P2B_NO_DTYPE;
}

static void add_autocasts(p2b_call *c)
{
    p2b_dtype dtype = autocast_dtype(c);
    for (size_t i = 0; dtype && i < c->node->argument_count; i++) {
        c->node->arguments[i] = autocast(c, c->node->arguments[i], dtype);
        p2b_place(c->ctx, c->node->arguments[i]);
    }
}

static void move_node(void *data)
{
    inlining *task = data;
    p2b_call *c = &task->call;
    p2b_node *node = c->node;
    p2b_resolve_arguments(node);
    if (node->op->id == ATEN_set_grad_enabled || node->op->id == ATEN_autocast) {
        task->p->has_met_wrapper = true;
        inline_wrapper(task);
        return;
    }
    for (size_t i = 0; i < node->argument_count; i++)
        if (p2b_graph_argument(node, i))
            inline_graph(task->p, p2b_graph_argument(node, i), task->is_autocast);
    if (task->is_autocast)
        add_autocasts(c);
    node->graph = c->builder->graph;
    P2B_PUSH(c->ctx, node->graph->nodes, node);
    if (task->p->casting_device && p2b_after(node->op->overloads, "linalg_pinv") && p2b_result(c)->dtype == P2B_FLOAT)
        p2b_refuse(c, "under autocast it gives half floats, but the archive records float32; turn autocast off for it");
}

static void move_nodes(pass *p, const p2b_graph *from, p2b_graph *to, bool is_autocast)
{
    p2b_builder builder = {to};
    P2B_EACH (p2b_node *, node, from->nodes)
        p2b_note_if_refused(p->ctx, node, move_node, &(inlining){p, {p->ctx, &builder, node}, is_autocast});
}

void p2b_inline_wrappers(p2b_module *module)
{
    pass p = {module->ctx};
    inline_graph(&p, module->graph, false);
    if (p.has_met_wrapper) /* it may record sizes that its body does not have */
        p2b_update_ranges(module);
}
