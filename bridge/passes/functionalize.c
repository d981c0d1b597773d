/* Turns each write into a new value. aliases.c follows what that changes. */
#include "bridge/passes/passes.h"

#include "bridge/base/text.h"
#include "bridge/passes/aliases.h"
#include "bridge/passes/layouts.h"
#include "bridge/rewrite/rewrite.h"

/* Updates the node's arguments and appends it. Tells whether a result may be a view. */
static bool add_node(const p2b_call *beside, p2b_node *node)
{
    p2b_call c = {beside->ctx, beside->builder, node};
    bool has_views = p2b_note_results(p2b_state_of(&c), &c);
    for (size_t i = 0; i < node->argument_count; i++)
        node->arguments[i] = p2b_read_now(p2b_state_of(&c), &c, node->arguments[i]);
    p2b_place_node(c.ctx, node);
    return has_views;
}

/* as_strided addresses the storage, not its argument. This makes that argument the base's elements in memory order. */
static p2b_value *address_base(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    p2b_require(c, x->kind == P2B_TENSOR, "the first argument must be a tensor");
    p2b_sym *zero = p2b_int(c->ctx, 0), *given = p2b_optional_size(c, "storage_offset");
    p2b_value *base = p2b_storage_of(p2b_state_of(c), c, x, given);
    p2b_sym *offset = p2b_sym_sub(given       ? given
                                  : x->layout ? x->layout->offset
                                              : zero,
                                  base->layout ? base->layout->offset : zero);
    if (offset->max < 0)
        p2b_refuse(c, "it reads storage before the start of its tensor");
    p2b_value *ordered = ATEN(c, permute, base, p2b_memory_order(c, base));
    add_node(c, ordered->producer);
    p2b_value *flat = ATEN(c, ravel, ordered);
    add_node(c, flat->producer);
    c->node->arguments[0] = flat;
    c->node->arguments[p2b_find_parameter(p2b_schema_of(c->ctx, c->node->op), "storage_offset")] =
        p2b_scalar(c->ctx, offset);
    return NULL;
}

static const char *const STATISTICS[] = {"running_mean", "running_var"};

/* In training, batch norm updates its running statistics, though its schema may not say so. */
static p2b_value *update_batch_statistics(p2b_call *c)
{
    enum {
        FIRST_STATISTIC = 3
    };
    if (c->node->op->id != ATEN__batch_norm_with_update &&
        !(p2b_flag(c, "training") && p2b_optional(c, "running_mean")))
        return NULL;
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
    add_node(c, node);
    for (size_t i = 0; i < P2B_COUNT(STATISTICS); i++)
        p2b_write_to(p2b_state_of(c), c, p2b_arg(c, STATISTICS[i]), results->items[FIRST_STATISTIC + i]);
    p2b_value *workspace = own.count > FIRST_STATISTIC ? own.at[FIRST_STATISTIC] : NULL; /* only cuDNN fills it */
    if (p2b_is_kind(workspace, P2B_TENSOR))
        add_node(c, ATEN_NODE(c, workspace, zeros, workspace->sizes, workspace->dtype));
    return p2b_list(c->ctx, NULL, 0); /* the new nodes have taken the results */
}

/* Instance norm moves its running statistics towards the batch's average. The node itself then needs none. */
static p2b_value *update_instance_statistics(p2b_call *c)
{
    if (!p2b_flag(c, "use_input_stats") || !p2b_optional(c, "running_mean"))
        return NULL;
    p2b_value *x = p2b_read_now(p2b_state_of(c), c, p2b_self(c));
    p2b_require(c, p2b_rank(x) > 2, "the input has the wrong rank");
    x = ATEN(c, flatten, p2b_is_half(x->dtype) ? p2b_cast(c, x, P2B_FLOAT) : x, 2);
    p2b_value *mean = ATEN(c, mean, x, 2, true), *squares = ATEN(c, pow, ATEN(c, sub, x, mean), 2);
    p2b_value *latest[] = {mean, ATEN(c, div, ATEN(c, sum, squares, 2, true), p2b_sym_plus(x->sizes.at[2], -1))};
    for (size_t i = 0; i < P2B_COUNT(STATISTICS); i++) {
        p2b_value *old = p2b_arg(c, STATISTICS[i]),
                  *average = p2b_cast(c, ATEN(c, mean, latest[i], LIST(c, 0, 2)), old->dtype);
        p2b_value *moved = ATEN(c, lerp, p2b_read_now(p2b_state_of(c), c, old), average, p2b_arg(c, "momentum"));
        p2b_write_to(p2b_state_of(c), c, old, moved);
        c->node->arguments[p2b_find_parameter(p2b_schema_of(c->ctx, c->node->op), STATISTICS[i])] = NULL;
    }
    return NULL;
}

/* What the kernel reads of memory that it also writes depends on its order, which a function of --rules cannot say. */
static void check_apart(p2b_call *c, p2b_value *target)
{
    p2b_value *values = p2b_any(c, "values");
    int sharing = 0;
    P2B_EACH (p2b_value *, argument, p2b_items(&values))
        P2B_EACH (p2b_value *, item, p2b_items(&argument))
            sharing += p2b_is_kind(item, P2B_TENSOR) && p2b_have_one_base(p2b_state_of(c), item, target);
    if (sharing > 1)
        p2b_refuse(c, "it writes to an argument that may share memory with another");
}

/* An operator of --rules gives the new values of its changed arguments as its last results. */
static void add_changing_node(p2b_call *c, p2b_value *changed)
{
    p2b_value *targets = p2b_list(c->ctx, changed->items, changed->count);
    p2b_values results = p2b_items(&c->node->result);
    P2B_EACH (p2b_value *, tensor, p2b_items(&targets))
        check_apart(c, tensor);
    add_node(c, c->node);
    for (size_t i = 0; i < targets->count; i++)
        p2b_write_to(p2b_state_of(c), c, targets->items[i], results.at[results.count - targets->count + i]);
}

static p2b_value *remove_writes(p2b_call *c)
{
    p2b_node *node = c->node;
    p2b_value *target = p2b_resolve(node->written), *changed = p2b_any(c, "changed");
    node->written = NULL;
    if (p2b_items(&changed).count) {
        add_changing_node(c, changed);
    } else if (!add_node(c, node) && target) {
        node->keeps_dtype = true;
        p2b_write_to(p2b_state_of(c), c, target, node->result);
    }
    return NULL;
}

static const p2b_rewrite REWRITES[] = {
    {address_base, {ATEN_as_strided}},
    {update_instance_statistics, {ATEN_instance_norm}},
    {update_batch_statistics, {ATEN_batch_norm, ATEN_native_batch_norm, ATEN__batch_norm_with_update}},
    {remove_writes},
    {0},
};

typedef struct {
    p2b_call reader;
    p2b_value **output;
} output_task;

static void read_output(void *data)
{
    output_task *task = data;
    *task->output = p2b_read_now(p2b_state_of(&task->reader), &task->reader, *task->output);
}

static void update_output(const p2b_call *c, p2b_value **output)
{
    p2b_node *reader = *output && (*output)->producer ? (*output)->producer : c->node;
    p2b_note_if_refused(c->ctx, reader, read_output, &(output_task){{c->ctx, c->builder, reader}, output});
}

static void note_inputs(p2b_call *c, p2b_graph *graph)
{
    p2b_note_inputs(p2b_state_of(c), graph, c->node->op);
}

static void update_outputs(p2b_call *c, p2b_graph *graph)
{
    for (size_t i = 0; i < graph->outputs.count; i++)
        update_output(c, &graph->outputs.at[i]);
}

static void add_mutation(const p2b_call *c, p2b_module *module, p2b_value *tensor, p2b_mutation mutation)
{
    if (!p2b_is_mutated(p2b_state_of(c), tensor))
        return;
    update_output(c, &tensor);
    P2B_PUSH(c->ctx, module->mutations, mutation);
    P2B_PUSH(c->ctx, module->graph->outputs, tensor);
}

/* A decomposed program gives the source of a final copy_ as the new value, before it is cast and broadcast. */
static void copy_recorded_updates(p2b_module *module)
{
    static const p2b_origin ORIGIN = {"aten.copy_.default", "update"};
    p2b_graph *graph = module->graph;
    p2b_call c = {module->ctx, &(p2b_builder){graph}, &(p2b_node){.origin = &ORIGIN}};
    for (size_t i = 0; i < module->mutations.count; i++) {
        p2b_mutation mutation = module->mutations.at[i];
        p2b_value *target = mutation.weight ? mutation.weight->value : graph->inputs.at[mutation.input];
        p2b_value **update = &graph->outputs.at[graph->outputs.count - module->mutations.count + i];
        if (!p2b_is_kind(target, P2B_TENSOR) ||
            (target->dtype == (*update)->dtype && p2b_sizes_equal(target->sizes, (*update)->sizes)))
            continue;
        p2b_node *copy = ATEN_NODE(&c, p2b_type_of(c.ctx, target), copy, target, *update);
        p2b_place_node(c.ctx, copy);
        *update = copy->result;
    }
}

void p2b_functionalize(p2b_module *module)
{
    p2b_pass pass = {REWRITES, p2b_aliases_new(module), note_inputs, update_outputs};
    p2b_call c = {module->ctx, &(p2b_builder){module->graph, .pass = &pass}, &(p2b_node){.origin = &P2B_BOUNDARY}};
    copy_recorded_updates(module);
    p2b_run_pass(c.ctx, c.builder, module->graph, pass);
    P2B_EACH (p2b_weight *, weight, module->weights)
        if (!weight->tied_to)
            add_mutation(&c, module, weight->value, (p2b_mutation){weight});
    P2B_EACH (p2b_value *, input, module->graph->inputs)
        add_mutation(&c, module, input, (p2b_mutation){NULL, input_index});
    p2b_update_ranges(module); /* a rewritten node loses arguments and results */
}
