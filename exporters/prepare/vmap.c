/* The nodes of a vmap are recorded for one row. Most work on the whole batch as they are; any other runs in a loop. */
#include "bridge/base/report.h"
#include "bridge/ops/promote.h"
#include "exporters/prepare/prepare.h"

typedef struct {
    p2b_call *c;
    p2b_graph *graph;
    p2b_sym *size;
    p2b_map *batched; /* values whose first axis is the batch */
} batch;

static bool is_batched(const batch *b, const p2b_value *x)
{
    return x && p2b_map_get_for(b->batched, x);
}

static p2b_value *append(const batch *b, p2b_node *node)
{
    node->is_placed = true;
    P2B_PUSH(b->c->ctx, b->graph->nodes, node);
    return node->result;
}

static p2b_value *row_type(const batch *b, const p2b_value *x)
{
    return p2b_typed(b->c->ctx, x->dtype, p2b_sizes_part(b->c->ctx, x->sizes, is_batched(b, x), p2b_rank(x)));
}

static void add_batch_axis(const batch *b, p2b_value *result)
{
    P2B_EACH (p2b_value *, x, p2b_items(&result)) {
        if (!p2b_is_kind(x, P2B_TENSOR) || p2b_rank(x) >= P2B_MAX_RANK)
            p2b_refuse(b->c, "within vmap, it must give tensors of fewer than %d axes", P2B_MAX_RANK);
        x->sizes = p2b_sizes_insert(b->c->ctx, x->sizes, 0, b->size);
        x->layout = NULL;
        p2b_map_put_for(b->batched, x, x);
    }
}

/* So that it broadcasts with rows of `rank` axes. */
static p2b_value *aligned(const batch *b, p2b_value *x, int rank, p2b_dtype dtype)
{
    p2b_call *c = b->c;
    if (!is_batched(b, x))
        return x;
    if (dtype && dtype != x->dtype)
        x = append(b, ATEN_NODE(c, p2b_typed(c->ctx, dtype, x->sizes), _to_copy, x, dtype));
    while (p2b_rank(x) <= rank)
        x = append(b,
                   ATEN_NODE(c, p2b_typed(c->ctx, x->dtype, p2b_sizes_insert(c->ctx, x->sizes, 1, p2b_int(c->ctx, 1))),
                             unsqueeze, x, 1));
    return x;
}

/* A row without axes counts for less in promotion than the batch of them would. */
static bool broadcast(const batch *b, p2b_node *node)
{
    if (node->op->infer != p2b_infer_broadcast)
        return false;
    p2b_node rows = *node;
    p2b_call probe = {b->c->ctx, b->c->builder, &rows};
    rows.arguments = p2b_list(probe.ctx, node->arguments, node->argument_count)->items;
    for (size_t i = 0; i < node->argument_count; i++)
        rows.arguments[i] = is_batched(b, rows.arguments[i]) ? row_type(b, rows.arguments[i]) : rows.arguments[i];
    p2b_dtype dtype = node->op->promotion ? p2b_operand_dtype(&probe, node->op->promotion) : P2B_NO_DTYPE;
    for (size_t i = 0; i < node->argument_count; i++)
        node->arguments[i] =
            aligned(b, node->arguments[i], p2b_rank(node->result), p2b_is_promoted(&probe, i) ? dtype : P2B_NO_DTYPE);
    return true;
}

static bool index_by_rows(const batch *b, p2b_node *node)
{
    if (node->op->id != ATEN_index || !node->arguments[0] || is_batched(b, node->arguments[0]))
        return false;
    p2b_values indices = p2b_values_join(b->c, p2b_items(&node->arguments[1]), (p2b_values){0});
    int rank = p2b_rank(node->result) - (p2b_rank(node->arguments[0]) - (int)indices.count);
    P2B_EACH (p2b_value *, index, indices)
        if (!p2b_is_kind(index, P2B_TENSOR) || (index->dtype != P2B_INT64 && index->dtype != P2B_INT32))
            return false;
    P2B_EACH (p2b_value *, index, indices)
        indices.at[index_index] = aligned(b, index, rank, P2B_NO_DTYPE);
    node->arguments[1] = p2b_list(b->c->ctx, indices.at, indices.count);
    return true;
}

static bool batches_only_first(const batch *b, const p2b_node *node)
{
    for (size_t i = 1; i < node->argument_count; i++)
        P2B_EACH (p2b_value *, item, p2b_items(&node->arguments[i]))
            if (is_batched(b, item))
                return false;
    return is_batched(b, node->arguments[0]);
}

/* Counted from the end, an axis is the same in a row and in the batch. */
static bool count_axes_from_end(const batch *b, p2b_node *node)
{
    p2b_call *c = b->c;
    if (!batches_only_first(b, node))
        return false;
    if (p2b_has_word("_to_copy to clone alias contiguous linear layer_norm rms_norm", node->op->name))
        return true;
    int rank = p2b_rank(node->arguments[0]) - 1 + (node->op->id == ATEN_unsqueeze);
    if (p2b_has_word("view reshape expand", node->op->name) && node->result->dtype == node->arguments[0]->dtype) {
        node->arguments[0] =
            aligned(b, node->arguments[0], node->op->id == ATEN_expand ? p2b_rank(node->result) : 0, P2B_NO_DTYPE);
        node->arguments[1] = P2B_VALUE(c, p2b_sizes_insert(c->ctx, node->result->sizes, 0, b->size));
        return true;
    }
    if (rank && p2b_has_word("movedim transpose", node->op->name)) {
        for (size_t i = 1; i <= 2; i++)
            P2B_EACH (p2b_value *, axis, p2b_items(&node->arguments[i])) {
                p2b_require(c, p2b_is_kind(axis, P2B_SCALAR), "an axis must be a number");
                p2b_items(&node->arguments[i]).at[axis_index] =
                    P2B_VALUE(c, p2b_axis(c, p2b_static(c, axis->scalar, "an axis"), rank) - rank);
            }
        return true;
    }
    if (!rank || !p2b_has_word("softmax log_softmax sum mean amax amin cumsum select slice unsqueeze", node->op->name))
        return false;
    p2b_value **axes = &node->arguments[p2b_find_parameter(p2b_schema_of(c->ctx, node->op), "dim")];
    p2b_sizes listed = p2b_axis_list(c->ctx, p2b_arg_axes(c, "dim", rank));
    P2B_EACH (p2b_sym *, axis, listed)
        listed.at[axis_index] = p2b_sym_plus(axis, -rank);
    *axes = p2b_is_kind(*axes, P2B_SCALAR) ? P2B_VALUE(c, listed.at[0]) : P2B_VALUE(c, listed);
    return true;
}

typedef struct {
    p2b_values outer, inner;
} operands;

static p2b_value *passed_in(const batch *b, p2b_value *argument, operands *fixed_and_batched)
{
    if (p2b_is_kind(argument, P2B_LIST)) {
        p2b_value *list = p2b_list(b->c->ctx, argument->items, argument->count);
        for (size_t i = 0; i < list->count; i++)
            list->items[i] = passed_in(b, list->items[i], fixed_and_batched);
        return list;
    }
    if (!p2b_is_kind(argument, P2B_TENSOR))
        return argument;
    operands *kind = &fixed_and_batched[is_batched(b, argument)];
    P2B_PUSH(b->c->ctx, kind->outer, argument);
    P2B_PUSH(b->c->ctx, kind->inner, row_type(b, argument));
    return kind->inner.at[kind->inner.count - 1];
}

static p2b_node *in_loop(const batch *b, p2b_node *node)
{
    p2b_call *c = b->c;
    operands kinds[2] = {0};
    p2b_graph *body = P2B_NEW(c->ctx, p2b_graph, 1);
    p2b_values results = p2b_values_join(c, p2b_items(&node->result), (p2b_values){0});
    if (!results.count)
        p2b_refuse(c, "within vmap, it must give tensors");
    for (size_t i = 0; i < node->argument_count; i++)
        node->arguments[i] = passed_in(b, node->arguments[i], kinds);
    p2b_set_result(node, p2b_type_of(c->ctx, node->result));
    node->graph = body;
    body->inputs = p2b_values_join(c, kinds[1].inner, kinds[0].inner);
    body->outputs = p2b_values_join(c, p2b_items(&node->result), (p2b_values){0});
    P2B_PUSH(c->ctx, body->nodes, node);
    return ATEN_NODE(c, p2b_list(c->ctx, results.at, results.count), map, body,
                     p2b_list(c->ctx, kinds[1].outer.at, kinds[1].outer.count),
                     p2b_list(c->ctx, kinds[0].outer.at, kinds[0].outer.count));
}

static void leave_batch(const batch *b, const p2b_node *node)
{
    p2b_call *c = b->c;
    p2b_value *x = p2b_self(c);
    p2b_sizes sizes = p2b_sizes_insert(c->ctx, x->sizes, 0, b->size);
    x = is_batched(b, x) ? x : append(b, ATEN_NODE(c, p2b_typed(c->ctx, x->dtype, sizes), expand, x, sizes));
    append(b, ATEN_NODE(c, node->result, movedim, x, LIST(c, 0), LIST(c, p2b_arg_int(c, "out_dim"))));
}

static void note_batched(void *found, p2b_value *value)
{
    const batch **b = found;
    *b = *b && is_batched(*b, value) ? NULL : *b;
}

static void expand_node(void *data)
{
    const batch *b = data, *unless_batched = b;
    p2b_call *c = b->c;
    p2b_node *node = c->node;
    p2b_resolve_arguments(node);
    for (size_t i = 0; i < node->argument_count; i++)
        p2b_visit(node->arguments[i], note_batched, (void *)&unless_batched);
    if (node->op->id == ATEN_leave_batch) {
        leave_batch(b, node);
    } else if (node->op->id == ATEN_enter_batch) {
        add_batch_axis(
            b, append(b, ATEN_NODE(c, node->result, movedim, p2b_self(c), LIST(c, p2b_arg_int(c, "dim")), LIST(c, 0))));
    } else if (unless_batched) {
        append(b, node);
    } else if (node->op->id != ATEN__assert_tensor_metadata) {
        bool stays = p2b_is_kind(node->result, P2B_TENSOR) &&
                     (broadcast(b, node) || index_by_rows(b, node) || count_axes_from_end(b, node));
        add_batch_axis(b, append(b, stays ? node : in_loop(b, node)));
    }
}

static void read_opening(void *data)
{
    batch *b = data;
    b->size = p2b_arg_size(b->c, "size");
    if (!p2b_same_text(p2b_arg_text(b->c, "randomness", "error"), "error"))
        p2b_refuse(b->c, "its rows may draw random numbers");
}

/* The graph's nodes from `opening` on are those of a vmap that holds no other. */
static void expand_region(p2b_context *ctx, p2b_graph *graph, size_t opening)
{
    p2b_builder builder = {graph};
    size_t count = graph->nodes.count - opening;
    p2b_node **nodes = p2b_duplicate(ctx, (void *)(graph->nodes.at + opening), count, sizeof(p2b_node *));
    batch b = {&(p2b_call){ctx, &builder, nodes[0]}, graph, p2b_int(ctx, 1), p2b_map_new(ctx)};
    graph->nodes.count = opening;
    p2b_note_if_refused(ctx, nodes[0], read_opening, &b);
    for (size_t i = 1; i < count; i++) {
        b.c->node = nodes[i];
        p2b_note_if_refused(ctx, nodes[i], expand_node, &b);
    }
}

static void expand_in(p2b_context *ctx, p2b_graph *graph)
{
    p2b_graph old = *graph;
    size_t openings[P2B_MAX_RANK], depth = 0;
    graph->nodes.at = NULL;
    graph->nodes.count = graph->nodes.capacity = 0;
    P2B_EACH (p2b_node *, node, old.nodes) {
        for (size_t i = 0; i < node->argument_count; i++)
            if (p2b_graph_argument(node, i))
                expand_in(ctx, p2b_graph_argument(node, i));
        if (node->op->id == ATEN_open_vmap && depth == P2B_COUNT(openings))
            p2b_fail(ctx, P2B_INVALID, "vmap is nested past the limit of %d levels", P2B_MAX_RANK);
        if (node->op->id == ATEN_open_vmap)
            openings[depth++] = graph->nodes.count;
        if (node->op->id == ATEN_close_vmap && depth)
            expand_region(ctx, graph, openings[--depth]);
        else if (node->op->id != ATEN_prepare_vmap)
            P2B_PUSH(ctx, graph->nodes, node);
    }
}

void p2b_expand_vmaps(p2b_module *module)
{
    expand_in(module->ctx, module->graph);
}
