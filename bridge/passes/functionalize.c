/* Turns each write into a new value. aliases.c follows what that changes. */
#include "bridge/passes/passes.h"

#include "bridge/base/text.h"
#include "bridge/passes/aliases.h"
#include "bridge/passes/layouts.h"

typedef struct {
    p2b_context *ctx;
    p2b_aliases *aliases;
    p2b_builder builder;
    p2b_node *node;
} pass;

static void functionalize_graph(pass p, p2b_graph *graph, bool is_subgraph);

/* Updates the node's arguments and appends it. Tells whether a result may be a view. */
static bool add_node(pass *p, p2b_node *node)
{
    p2b_call c = {p->ctx, &p->builder, node};
    bool has_views = p2b_note_results(p->aliases, &c);
    for (size_t i = 0; i < node->argument_count; i++)
        node->arguments[i] = p2b_read_now(p->aliases, &c, node->arguments[i]);
    node->is_placed = true;
    P2B_PUSH(p->ctx, p->builder.graph->nodes, node);
    return has_views;
}

/* as_strided addresses the storage, not its argument. This makes that argument the base's elements in memory order. */
static void address_base(pass *p, p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    p2b_require(c, x->kind == P2B_TENSOR, "the first argument must be a tensor");
    p2b_sym *zero = p2b_int(c->ctx, 0), *given = p2b_optional_size(c, "storage_offset");
    p2b_value *base = p2b_storage_of(p->aliases, c, x, given);
    p2b_sym *offset = p2b_sym_sub(given       ? given
                                  : x->layout ? x->layout->offset
                                              : zero,
                                  base->layout ? base->layout->offset : zero);
    if (offset->max < 0)
        p2b_refuse(c, "it reads storage before the start of its tensor");
    p2b_value *ordered = ATEN(c, permute, base, p2b_memory_order(c, base));
    add_node(p, ordered->producer);
    p2b_value *flat = ATEN(c, ravel, ordered);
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
        p2b_write_to(p->aliases, c, p2b_arg(c, STATISTICS[i]), results->items[FIRST_STATISTIC + i]);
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
    p2b_value *x = p2b_read_now(p->aliases, c, p2b_self(c));
    p2b_require(c, p2b_rank(x) > 2, "the input has the wrong rank");
    x = ATEN(c, flatten, p2b_is_half(x->dtype) ? p2b_cast(c, x, P2B_FLOAT) : x, 2);
    p2b_value *mean = ATEN(c, mean, x, 2, true), *squares = ATEN(c, pow, ATEN(c, sub, x, mean), 2);
    p2b_value *latest[] = {mean, ATEN(c, div, ATEN(c, sum, squares, 2, true), p2b_sym_plus(x->sizes.at[2], -1))};
    for (size_t i = 0; i < P2B_COUNT(STATISTICS); i++) {
        p2b_value *old = p2b_arg(c, STATISTICS[i]),
                  *average = p2b_cast(c, ATEN(c, mean, latest[i], LIST(c, 0, 2)), old->dtype);
        p2b_value *moved = ATEN(c, lerp, p2b_read_now(p->aliases, c, old), average, p2b_arg(c, "momentum"));
        p2b_write_to(p->aliases, c, old, moved);
        c->node->arguments[p2b_find_parameter(p2b_schema_of(c->ctx, c->node->op), STATISTICS[i])] = NULL;
    }
}

/* What the kernel reads of memory that it also writes depends on its order, which a function of --rules cannot say. */
static void check_apart(const pass *p, p2b_call *c, p2b_value *target)
{
    p2b_value *values = p2b_any(c, "values");
    int sharing = 0;
    P2B_EACH (p2b_value *, argument, p2b_items(&values))
        P2B_EACH (p2b_value *, item, p2b_items(&argument))
            sharing += p2b_is_kind(item, P2B_TENSOR) && p2b_have_one_base(p->aliases, item, target);
    if (sharing > 1)
        p2b_refuse(c, "it writes to an argument that may share memory with another");
}

/* An operator of --rules gives the new values of its changed arguments as its last results. */
static void add_changing_node(pass *p, p2b_call *c, p2b_value *changed)
{
    p2b_value *targets = p2b_list(c->ctx, changed->items, changed->count);
    p2b_values results = p2b_items(&c->node->result);
    add_node(p, c->node);
    for (size_t i = 0; i < targets->count; i++)
        p2b_write_to(p->aliases, c, targets->items[i], results.at[results.count - targets->count + i]);
}

static bool trains_batch_norm(p2b_call *c)
{
    p2b_op_id op = c->node->op->id;
    return op == ATEN__batch_norm_with_update || ((op == ATEN_batch_norm || op == ATEN_native_batch_norm) &&
                                                  p2b_flag(c, "training") && p2b_optional(c, "running_mean"));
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
            functionalize_graph(*p, p2b_graph_argument(node, i), true);
    if (node->op->id == ATEN_as_strided)
        address_base(p, &c);
    if (node->op->id == ATEN_instance_norm && p2b_flag(&c, "use_input_stats") && p2b_optional(&c, "running_mean"))
        update_instance_statistics(p, &c);
    p2b_value *changed = p2b_any(&c, "changed");
    P2B_EACH (p2b_value *, tensor, p2b_items(&changed))
        check_apart(p, &c, tensor);
    if (p2b_items(&changed).count) {
        add_changing_node(p, &c, changed);
    } else if (trains_batch_norm(&c)) {
        add_training_batch_norm(p, &c);
    } else if (!add_node(p, node) && target) {
        node->keeps_dtype = true;
        p2b_write_to(p->aliases, &c, target, node->result);
    }
}

typedef struct {
    pass *p;
    p2b_node *reader;
    p2b_value **output;
} output_task;

static void read_output(void *data)
{
    output_task *task = data;
    *task->output =
        p2b_read_now(task->p->aliases, &(p2b_call){task->p->ctx, &task->p->builder, task->reader}, *task->output);
}

static void update_output(pass *p, p2b_value **output)
{
    static const p2b_origin BOUNDARY = {"output", "output"};
    p2b_node boundary = {.origin = &BOUNDARY},
             *reader = *output && (*output)->producer ? (*output)->producer : &boundary;
    p2b_note_if_refused(p->ctx, reader, read_output, &(output_task){p, reader, output});
}

static void functionalize_graph(pass p, p2b_graph *graph, bool is_subgraph)
{
    p2b_graph old = *graph;
    graph->nodes = (p2b_graph){0}.nodes;
    p.builder.graph = graph;
    p2b_note_inputs(p.aliases, graph, is_subgraph);
    P2B_EACH (p2b_node *, node, old.nodes) {
        p.node = node;
        p2b_note_if_refused(p.ctx, node, functionalize_node, &p);
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        update_output(&p, &graph->outputs.at[i]);
}

static void add_mutation(pass *p, p2b_module *module, p2b_value *tensor, p2b_mutation mutation)
{
    if (!p2b_is_mutated(p->aliases, tensor))
        return;
    update_output(p, &tensor);
    P2B_PUSH(p->ctx, module->mutations, mutation);
    P2B_PUSH(p->ctx, module->graph->outputs, tensor);
}

/* A decomposed program gives the source of a final copy_ as the new value, before it is cast and broadcast. */
static void copy_recorded_updates(p2b_module *module)
{
    static const p2b_origin ORIGIN = {"aten.copy_.default", "update"};
    p2b_graph *graph = module->graph;
    for (size_t i = 0; i < module->mutations.count; i++) {
        p2b_mutation mutation = module->mutations.at[i];
        p2b_value *target = mutation.weight ? mutation.weight->value : graph->inputs.at[mutation.input];
        p2b_value **update = &graph->outputs.at[graph->outputs.count - module->mutations.count + i];
        if (!p2b_is_kind(target, P2B_TENSOR) ||
            (target->dtype == (*update)->dtype && p2b_sizes_equal(target->sizes, (*update)->sizes)))
            continue;
        p2b_node *copy = p2b_node_new(module->ctx, &p2b_ops[ATEN_copy], graph, &ORIGIN);
        copy->arguments[0] = target;
        copy->arguments[1] = *update;
        p2b_set_result(copy, *update = p2b_typed(module->ctx, target->dtype, target->sizes));
        P2B_PUSH(module->ctx, graph->nodes, copy);
    }
}

void p2b_functionalize(p2b_module *module)
{
    pass p = {module->ctx, p2b_aliases_new(module), {module->graph}};
    copy_recorded_updates(module);
    functionalize_graph(p, module->graph, false);
    P2B_EACH (p2b_weight *, weight, module->weights)
        if (!weight->tied_to)
            add_mutation(&p, module, weight->value, (p2b_mutation){weight});
    P2B_EACH (p2b_value *, input, module->graph->inputs)
        add_mutation(&p, module, input, (p2b_mutation){NULL, input_index});
    p2b_update_ranges(module); /* a rewritten node loses arguments and results */
}
