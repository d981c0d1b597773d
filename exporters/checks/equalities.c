/* Checks of equal sizes: drops those that the cleaned graph makes needless, and merges those of neighbouring axes. */
#include <string.h>

#include "bridge/passes/passes.h"
#include "exporters/checks/checks.h"

enum {
    FEWEST_ALIKE = 8
};

/* A size as a key: the tensor and the axis that a run reads it from. */
typedef struct {
    intptr_t tensor, axis;
} place;

static void note_equal(p2b_map *enforced, const p2b_value *a, int first, const p2b_value *b, int second)
{
    place pairs[][2] = {{{(intptr_t)a, first}, {(intptr_t)b, second}}, {{(intptr_t)b, second}, {(intptr_t)a, first}}};
    for (size_t i = 0; i < P2B_COUNT(pairs); i++)
        *p2b_map_slot(enforced, pairs[i], sizeof pairs[i]) = enforced;
}

/* A runtime rejects a product whose inner sizes differ, and a concatenation whose other sizes do. */
static void note_enforced(p2b_map *enforced, const p2b_node *node)
{
    p2b_value *const *x = node->arguments;
    if (!p2b_has_word("MatMul Gemm Concat", node->op->name) || !x[0]->sizes.count)
        return;
    int rank = p2b_rank(x[0]);
    if (node->op->id == ONNX_MatMul && x[1]->sizes.count)
        note_equal(enforced, x[0], rank - 1, x[1], p2b_rank(x[1]) > 1 ? p2b_rank(x[1]) - 2 : 0);
    if (node->op->id == ONNX_Gemm)
        note_equal(enforced, x[0], !p2b_integer_attribute(node, "transA", 0), x[1],
                   (int)p2b_integer_attribute(node, "transB", 0));
    for (size_t i = 1; node->op->id == ONNX_Concat && i < p2b_input_count(node); i++)
        for (int axis = 0; !x[i]->producer && axis < rank; axis++)
            if (axis != (p2b_integer_attribute(node, "axis", 0) + rank) % rank)
                note_equal(enforced, x[0], axis, x[i], axis);
}

static place place_of(const p2b_value *size)
{
    const p2b_value *x = p2b_operand_of(size, ONNX_Shape, 0);
    return (place){(intptr_t)x, x ? p2b_integer_attribute(size->producer, "start", -1) : -1};
}

/* The Equal of integers that a check demands, or NULL. */
static const p2b_node *equality_of(const p2b_node *check)
{
    if (!check->must_stay || !check->demand)
        return NULL;
    const p2b_value *holds = p2b_operand_of(p2b_operand_of(check->arguments[1], ONNX_Cast, 0), ONNX_Not, 0);
    const p2b_value *first = p2b_operand_of(holds, ONNX_Equal, 0);
    return first && !p2b_is_real(first->dtype) ? holds->producer : NULL;
}

static bool is_needless(const p2b_map *enforced, const p2b_node *equality)
{
    place pair[] = {place_of(equality->arguments[0]), place_of(equality->arguments[1])};
    return equality->arguments[0] == equality->arguments[1] || p2b_map_find(enforced, pair, sizeof pair);
}

static bool compares_later_axes(const p2b_node *equality, const p2b_node *first, int64_t distance)
{
    for (size_t side = 0; side < 2; side++) {
        place start = place_of(first->arguments[side]), own = place_of(equality->arguments[side]);
        if (start.axis < 0 || own.tensor != start.tensor || own.axis != start.axis + distance)
            return false;
    }
    return true;
}

/* The checks of neighbouring axes so far. The last stands for all. */
typedef struct {
    p2b_node *last;
    const p2b_node *first_equality;
    int64_t axes;
    bool has_merged;
} neighbours;

static p2b_value *compared_shape(const p2b_call *c, const neighbours *run, size_t side)
{
    const p2b_value *size = run->first_equality->arguments[side];
    int64_t start = place_of(size).axis;
    return ONNX(c, Shape, size->producer->arguments[0], KEY(c, start, start), KEY(c, end, start + run->axes));
}

/* The distance between the two shapes is the index. That takes half the nodes, which a small model feels. */
static p2b_value *absorb_neighbour(p2b_call *c)
{
    neighbours *run = p2b_state_of(c);
    p2b_node *check = c->node, *last = run->last;
    const p2b_node *equality = equality_of(check);
    if (!check->must_stay)
        return NULL;
    run->last = equality ? check : NULL;
    if (!equality || !last || last->graph != check->graph ||
        !compares_later_axes(equality, run->first_equality, run->axes++)) {
        run->first_equality = equality;
        run->axes = 1;
        return NULL;
    }
    if (!p2b_same_text(last->demand, check->demand))
        check->demand = p2b_format(c->ctx, "%s and %s", last->demand, check->demand);
    check->arguments[1] = ONNX(c, ReduceL1, ONNX(c, Sub, compared_shape(c, run, 0), compared_shape(c, run, 1)));
    last->must_stay = false;
    run->has_merged = true;
    return NULL;
}

static bool release_needless(p2b_context *scratch, p2b_graph *graph)
{
    p2b_map *enforced = p2b_map_new(scratch);
    bool has_any = false;
    P2B_EACH (p2b_node *, node, graph->nodes)
        note_enforced(enforced, node);
    P2B_EACH (p2b_node *, node, graph->nodes) {
        for (size_t i = 0; i < node->argument_count; i++)
            if (p2b_graph_argument(node, i))
                has_any |= release_needless(scratch, p2b_graph_argument(node, i));
        if (equality_of(node) && is_needless(enforced, equality_of(node))) {
            node->must_stay = false;
            has_any = true;
        }
    }
    return has_any;
}

/* Inputs that have one shape, such as a cache's, by that shape and by each of them. */
static p2b_map *group_inputs(p2b_context *ctx, const p2b_graph *graph)
{
    p2b_map *groups = p2b_map_new(ctx);
    P2B_EACH (p2b_value *, input, graph->inputs)
        if (p2b_is_kind(input, P2B_TENSOR) && p2b_rank(input)) {
            void **group = p2b_map_slot(groups, input->sizes.at, (size_t)p2b_rank(input) * sizeof(p2b_sym *));
            p2b_values *members = *group = *group ? *group : P2B_NEW(ctx, p2b_values, 1);
            P2B_PUSH(ctx, *members, input);
            p2b_map_put_for(groups, input, members);
        }
    return groups;
}

/* GroupQueryAttention rejects cached values that have another shape than their keys. */
static p2b_map *keys_by_values(p2b_context *ctx, const p2b_graph *graph)
{
    p2b_map *keys = p2b_map_new(ctx);
    P2B_EACH (p2b_node *, node, graph->nodes)
        if (p2b_same_text(node->op->name, P2B_MICROSOFT_DOMAIN ".GroupQueryAttention") && p2b_input(node, 4))
            p2b_map_put_for(keys, node->arguments[4], node->arguments[3]);
    return keys;
}

static void demand_one_shape(p2b_call *c, p2b_values inputs, const p2b_map *keys)
{
    p2b_values shapes = {0};
    int64_t rank = p2b_rank(inputs.at[0]);
    P2B_EACH (p2b_value *, input, inputs)
        if (!input_index || p2b_map_get_for(keys, input) != inputs.at[input_index - 1])
            P2B_PUSH(c->ctx, shapes, p2b_shaped(ONNX(c, Shape, input), p2b_sizes_of(c->ctx, 1, &rank)));
    p2b_value *table = ATEN(c, view, ATEN(c, cat, p2b_list(c->ctx, shapes.at, shapes.count)), LIST(c, -1, rank));
    p2b_demand(c, ATEN(c, eq, table, shapes.at[0]),
               p2b_format(c->ctx, "the %zu inputs that are like %s have one shape", inputs.count, inputs.at[0]->name));
}

/* One check of whole shapes takes a node for each input, and not five for each dynamic axis. */
static void compare_whole_shapes(p2b_call *c, p2b_graph *graph)
{
    if (graph != p2b_exporter_of(c)->module->graph)
        return;
    p2b_map *groups = group_inputs(c->ctx, graph), *seen = p2b_map_new(c->ctx), *keys = keys_by_values(c->ctx, graph);
    P2B_EACH (p2b_node *, node, graph->nodes) {
        const p2b_node *equality = equality_of(node);
        place pair[2] = {0};
        p2b_values *group = NULL;
        for (size_t side = 0; equality && side < 2; side++) {
            p2b_values *own = p2b_map_get_for(groups, p2b_operand_of(equality->arguments[side], ONNX_Shape, 0));
            pair[side] = place_of(equality->arguments[side]);
            group = own && own->count >= FEWEST_ALIKE ? own : group;
            pair[side].tensor = own && own == group ? (intptr_t)group : pair[side].tensor;
        }
        if (!group || pair[0].axis < 0 || pair[1].axis < 0)
            continue;
        void **earlier = p2b_map_slot(seen, pair, sizeof pair);
        node->must_stay = !*earlier && memcmp(pair, pair + 1, sizeof *pair) != 0;
        *earlier = node;
        if (!node->must_stay)
            p2b_map_put_for(seen, group, group);
    }
    P2B_EACH (p2b_value *, input, graph->inputs) {
        const p2b_values *group = p2b_map_get_for(groups, input);
        if (group && group->at[0] == input && p2b_map_get_for(seen, group))
            demand_one_shape(c, *group, keys);
    }
}

void p2b_reduce_equality_checks(p2b_exporter *exporter)
{
    static const p2b_rewrite REWRITES[] = {{absorb_neighbour, {ONNX_Gather}}, {0}};
    p2b_context *scratch = p2b_context_within(exporter->module->ctx);
    bool has_released = release_needless(scratch, exporter->module->graph);
    neighbours run = {0};
    p2b_context_close(scratch);
    bool has_many = exporter->module->graph->inputs.count >= FEWEST_ALIKE;
    if (has_many)
        p2b_rewrite_model(exporter, (p2b_pass){.leave = compare_whole_shapes});
    p2b_rewrite_model(exporter, (p2b_pass){REWRITES, &run});
    if (has_released || run.has_merged || has_many)
        p2b_drop_unused_nodes(exporter->module);
}
