/* A tensor is a base, or a view of another. A write goes back along the views into a new version of the base, and a
 * view that is older than its base is made anew when it is read. */
#include "bridge/passes/passes.h"

#include "bridge/base/limits.h"
#include "bridge/base/text.h"
#include "bridge/passes/views.h"

typedef struct alias {
    struct alias *base, *parent;
    p2b_node *view; /* whose result `index` this is */
    size_t index;
    p2b_value *first, *current;
    size_t version; /* how many writes to the base `current` has seen */
    int depth;
    bool is_frozen; /* a subgraph's operand */
} alias;

typedef struct {
    p2b_context *ctx;
    p2b_map *aliases;
    p2b_map *blob_users; /* the one weight value in each blob, or the map itself if there are several */
    p2b_builder builder;
    p2b_node *node;
} pass;

static void functionalize_graph(pass outer, p2b_graph *graph);

static alias *alias_of(const pass *p, p2b_value *tensor)
{
    alias *found = p2b_map_get_for(p->aliases, tensor);
    if (!found) {
        found = P2B_NEW(p->ctx, alias, 1);
        *found = (alias){found, .first = tensor, .current = tensor};
        p2b_map_put_for(p->aliases, tensor, found);
    }
    return found;
}

/* Making a view anew costs time for each view before it, and for each of its sibling pieces. */
static void check_view_limits(const pass *p, const alias *a)
{
    if (a->depth > P2B_MAX_VIEW_CHAIN)
        p2b_fail(p->ctx, P2B_INVALID, "a written tensor has a chain of views past the limit of %d", P2B_MAX_VIEW_CHAIN);
    if (a->view->op->id != ATEN_unbind && p2b_items(&a->view->result).count > P2B_MAX_WRITTEN_PIECES)
        p2b_fail(p->ctx, P2B_INVALID, "a written tensor is split past the limit of %d pieces", P2B_MAX_WRITTEN_PIECES);
}

static p2b_value *current(pass *p, alias *a)
{
    if (a->version == a->base->version)
        return a->current;
    p2b_call c = {p->ctx, &p->builder, a->view};
    check_view_limits(p, a);
    a->current = p2b_replay_view(&c, a->index, current(p, a->parent));
    a->version = a->base->version;
    p2b_place(p->ctx, a->current);
    return a->current;
}

/* An argument, with each tensor as it is after the writes so far. */
static p2b_value *updated(pass *p, p2b_value *value)
{
    if (p2b_is_kind(value, P2B_LIST))
        for (size_t i = 0; i < value->count; i++)
            value->items[i] = updated(p, value->items[i]);
    alias *a = p2b_is_kind(value, P2B_TENSOR) ? p2b_map_get_for(p->aliases, value) : NULL;
    return a ? current(p, a) : value;
}

static void check_writable(const p2b_call *c, const pass *p, const alias *a)
{
    p2b_require(c, a->base->first->kind == P2B_TENSOR, "only a tensor can be written to");
    const p2b_tensor *weight = a->base->first->tensor;
    if (a->base->is_frozen)
        p2b_refuse(c, "it writes to an operand of a branch or a loop");
    if (weight && weight->count && p2b_map_get_for(p->blob_users, weight->blob) == p->blob_users)
        p2b_refuse(c, "it writes to a weight that shares its storage with another");
}

static void write(pass *p, alias *a, p2b_value *update)
{
    check_writable(&(p2b_call){p->ctx, &p->builder, p->node}, p, a);
    for (; a->parent; a = a->parent) {
        check_view_limits(p, a);
        update =
            p2b_write_through_view(&(p2b_call){p->ctx, &p->builder, a->view}, a->index, current(p, a->parent), update);
        p2b_place(p->ctx, update);
    }
    a->current = update;
    a->version++;
}

/* Updates the node's arguments and appends it. Results that are views get their aliases; tells if there were any. */
static bool add_node(pass *p, p2b_node *node)
{
    p2b_call c = {p->ctx, &p->builder, node};
    bool has_views = false;
    P2B_EACH (p2b_value *, result, p2b_items(&node->result)) {
        p2b_value **source = p2b_is_kind(result, P2B_TENSOR) ? p2b_viewed_argument(&c, result_index) : NULL;
        alias *parent = source ? alias_of(p, *source) : NULL;
        if (parent)
            *alias_of(p, result) = (alias){parent->base,          parent,           node, result_index, result, result,
                                           parent->base->version, parent->depth + 1};
        has_views |= parent != NULL;
    }
    for (size_t i = 0; i < node->argument_count; i++)
        node->arguments[i] = updated(p, node->arguments[i]);
    node->is_placed = true;
    P2B_PUSH(p->ctx, p->builder.graph->nodes, node);
    return has_views;
}

/* as_strided addresses the storage, not its argument. This makes that argument the base's elements in memory order. */
static void address_base(pass *p, p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    p2b_require(c, x->kind == P2B_TENSOR, "the first argument must be a tensor");
    p2b_value *base = alias_of(p, x)->base->first;
    p2b_sym *zero = p2b_int(c->ctx, 0), *given = p2b_optional_size(c, "storage_offset");
    p2b_sym *offset = p2b_sym_sub(given       ? given
                                  : x->layout ? x->layout->offset
                                              : zero,
                                  base->layout ? base->layout->offset : zero);
    if (offset->max < 0)
        p2b_refuse(c, "it reads storage before the start of its tensor");
    p2b_value *ordered = ATEN(c, permute, base, p2b_memory_order(c, base));
    add_node(p, ordered->producer);
    p2b_value *flat = p2b_flatten(c, ordered);
    add_node(p, flat->producer);
    c->node->arguments[0] = flat;
    c->node->arguments[p2b_find_parameter(p2b_schema_of(c->ctx, c->node->op), "storage_offset")] =
        p2b_scalar(c->ctx, offset);
}

static const char *const STATISTICS[] = {"running_mean", "running_var"};

/* In training, batch norm updates its running statistics, though its schema may not say so. */
static void add_training_batch_norm(pass *p, p2b_call *c)
{
    enum {
        FIRST_STATISTIC = 3
    };
    p2b_node *node =
        p2b_node_new(c->ctx, &p2b_ops[ATEN__native_batch_norm_legit_functional], c->node->graph, c->node->origin);
    p2b_value *results = p2b_list(c->ctx, NULL, FIRST_STATISTIC + P2B_COUNT(STATISTICS));
    p2b_values own = p2b_items(&c->node->result);
    for (size_t i = 0; i < node->argument_count; i++) {
        const char *name = p2b_schema_of(c->ctx, node->op)->at[i].name;
        node->arguments[i] = p2b_same_text(name, "training") ? P2B_VALUE(c, (bool)true) : p2b_any(c, name);
    }
    for (size_t i = 0; i < results->count; i++)
        results->items[i] = i >= FIRST_STATISTIC ? p2b_type_of(c->ctx, p2b_arg(c, STATISTICS[i - FIRST_STATISTIC]))
                            : i < own.count      ? own.at[i]
                                                 : NULL;
    p2b_set_result(node, results);
    add_node(p, node);
    for (size_t i = 0; i < P2B_COUNT(STATISTICS); i++)
        write(p, alias_of(p, p2b_arg(c, STATISTICS[i])), results->items[FIRST_STATISTIC + i]);
    p2b_value *workspace = own.count > FIRST_STATISTIC ? own.at[FIRST_STATISTIC] : NULL; /* only cuDNN fills it */
    if (p2b_is_kind(workspace, P2B_TENSOR)) {
        p2b_node *zeros = ATEN(c, zeros, workspace->sizes, workspace->dtype)->producer;
        p2b_set_result(zeros, workspace);
        add_node(p, zeros);
    }
}

/* Instance norm moves its running statistics towards the batch's average. The node itself then needs none. */
static void update_instance_statistics(pass *p, p2b_call *c)
{
    p2b_value *x = updated(p, p2b_self(c));
    p2b_require(c, p2b_rank(x) > 2, "the input has the wrong rank");
    x = ATEN(c, flatten, p2b_is_half(x->dtype) ? p2b_cast(c, x, P2B_FLOAT) : x, 2);
    p2b_value *mean = ATEN(c, mean, x, 2, true), *squares = ATEN(c, pow, ATEN(c, sub, x, mean), 2);
    p2b_value *latest[] = {mean, ATEN(c, div, ATEN(c, sum, squares, 2, true), p2b_sym_plus(x->sizes.at[2], -1))};
    for (size_t i = 0; i < P2B_COUNT(STATISTICS); i++) {
        p2b_value *old = p2b_arg(c, STATISTICS[i]),
                  *average = p2b_cast(c, ATEN(c, mean, latest[i], LIST(c, 0, 2)), old->dtype);
        p2b_value *moved = ATEN(c, lerp, updated(p, old), average, p2b_arg(c, "momentum"));
        p2b_place(p->ctx, moved);
        write(p, alias_of(p, old), moved);
        c->node->arguments[p2b_find_parameter(p2b_schema_of(c->ctx, c->node->op), STATISTICS[i])] = NULL;
    }
}

static bool trains_batch_norm(p2b_call *c)
{
    p2b_op_id op = c->node->op->id;
    return op == ATEN__batch_norm_with_update || ((op == ATEN_batch_norm || op == ATEN_native_batch_norm) &&
                                                  p2b_flag(c, "training") && p2b_optional(c, "running_mean"));
}

static void finish_write(pass *p, p2b_call *c, p2b_value *target)
{
    p2b_value *result = c->node->result;
    p2b_require(c, target->kind == P2B_TENSOR && p2b_is_kind(result, P2B_TENSOR), "only a tensor can be written to");
    alias *a = alias_of(p, target);
    if (a->parent && p2b_rank(result) != p2b_rank(target))
        p2b_refuse(c, "it resizes a view");
    c->node->keeps_dtype = true;
    write(p, a, result);
    p2b_map_put_for(p->aliases, result, a);
    /* The base changed only through this view, so the view is still current, unless its elements overlap. */
    if (a->view && (a->view->op->id == ATEN_slice || a->view->op->id == ATEN_select) && !a->parent->parent) {
        a->current = result;
        a->version = a->base->version;
    }
}

static void functionalize_node(void *data)
{
    pass *p = data;
    p2b_node *node = p->node;
    p2b_call c = {p->ctx, &p->builder, node};
    p2b_value *target = p2b_resolve(node->written);
    node->written = NULL;
    for (size_t i = 0; i < node->argument_count; i++)
        if (p2b_graph_argument(node, i))
            functionalize_graph(*p, p2b_graph_argument(node, i));
    if (node->op->id == ATEN_as_strided)
        address_base(p, &c);
    if (node->op->id == ATEN_instance_norm && p2b_flag(&c, "use_input_stats") && p2b_optional(&c, "running_mean"))
        update_instance_statistics(p, &c);
    if (trains_batch_norm(&c))
        add_training_batch_norm(p, &c);
    else if (!add_node(p, node) && target)
        finish_write(p, &c, target);
}

typedef struct {
    pass *p;
    p2b_value **output;
} output_task;

static void update_output(void *data)
{
    output_task *task = data;
    *task->output = updated(task->p, *task->output);
}

static void rewrite_nodes(pass *p, p2b_graph *graph)
{
    p2b_graph old = *graph;
    graph->nodes = (p2b_graph){0}.nodes;
    p->builder.graph = graph;
    P2B_EACH (p2b_node *, node, old.nodes) {
        p->node = node;
        p2b_attempt(p->ctx, node, functionalize_node, p);
    }
    P2B_EACH (p2b_value *, output, graph->outputs)
        if (output && output->producer)
            p2b_attempt(p->ctx, output->producer, update_output, &(output_task){p, &graph->outputs.at[output_index]});
        else
            graph->outputs.at[output_index] = updated(p, output);
}

static void functionalize_graph(pass outer, p2b_graph *graph)
{
    P2B_EACH (p2b_value *, input, graph->inputs)
        if (p2b_is_kind(input, P2B_TENSOR))
            alias_of(&outer, input)->is_frozen = true;
    rewrite_nodes(&outer, graph);
}

static void add_mutation(const pass *p, p2b_module *module, p2b_value *tensor, p2b_mutation mutation)
{
    const alias *a = p2b_is_kind(tensor, P2B_TENSOR) ? p2b_map_get_for(p->aliases, tensor) : NULL;
    if (a && a->version) {
        P2B_PUSH(p->ctx, module->mutations, mutation);
        P2B_PUSH(p->ctx, module->graph->outputs, a->current);
    }
}

void p2b_functionalize(p2b_module *module)
{
    pass p = {module->ctx, p2b_map_new(module->ctx), p2b_map_new(module->ctx)};
    P2B_EACH (p2b_weight *, weight, module->weights) {
        const p2b_zip_entry *blob = weight->value->tensor->blob;
        if (!weight->tied_to)
            p2b_map_put_for(p.blob_users, blob,
                            p2b_map_get_for(p.blob_users, blob) ? (void *)p.blob_users : weight->value);
    }
    rewrite_nodes(&p, module->graph);
    P2B_EACH (p2b_weight *, weight, module->weights)
        if (!weight->tied_to)
            add_mutation(&p, module, weight->value, (p2b_mutation){weight});
    P2B_EACH (p2b_value *, input, module->graph->inputs)
        add_mutation(&p, module, input, (p2b_mutation){NULL, input_index});
    p2b_update_ranges(module); /* a rewritten node loses arguments and results */
}
