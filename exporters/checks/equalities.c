/* Checks of equal sizes: drops those that the cleaned graph makes needless, and merges those of neighbouring axes. */
#include "bridge/ops/fold.h"
#include "bridge/passes/passes.h"
#include "exporters/builder/late_nodes.h"
#include "exporters/checks/checks.h"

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

static p2b_value *append(p2b_context *ctx, const p2b_node *check, p2b_op_id op, int64_t length, p2b_values arguments)
{
    p2b_sizes sizes = p2b_sizes_insert(ctx, p2b_sizes_new(ctx, 0), 0, p2b_int(ctx, length));
    p2b_node *node = p2b_node_beside(ctx, check, op, arguments, p2b_typed(ctx, P2B_INT64, sizes));
    P2B_PUSH(ctx, check->graph->nodes, node);
    return node->result;
}

/* The distance between the two shapes is the index. That takes half the nodes, which a small model feels. */
static void compare_shapes(p2b_context *ctx, p2b_node *check, int64_t axes)
{
    p2b_value *shapes[2];
    for (size_t side = 0; side < 2; side++) {
        const p2b_value *size = equality_of(check)->arguments[side];
        p2b_value *arguments[] = {size->producer->arguments[0],
                                  p2b_keyword(ctx, "start", p2b_value_of_integer(ctx, place_of(size).axis)),
                                  p2b_keyword(ctx, "end", p2b_value_of_integer(ctx, place_of(size).axis + axes))};
        shapes[side] = append(ctx, check, ONNX_Shape, axes, (p2b_values){arguments, P2B_COUNT(arguments)});
    }
    p2b_value *difference = append(ctx, check, ONNX_Sub, axes, (p2b_values){shapes, 2});
    check->arguments[1] = append(ctx, check, ONNX_ReduceL1, 1, (p2b_values){&difference, 1});
}

/* Lets the check at `position` stand for those that follow it on the next axes, and returns how many axes it covers. */
static int64_t absorb_neighbours(p2b_context *ctx, const p2b_graph *graph, size_t position)
{
    p2b_node *check = graph->nodes.at[position];
    int64_t axes = 1;
    while (++position < graph->nodes.count) {
        p2b_node *next = graph->nodes.at[position];
        if (!next->must_stay)
            continue;
        if (!equality_of(next) || !compares_later_axes(equality_of(next), equality_of(check), axes))
            break;
        if (!p2b_same_text(check->demand, next->demand))
            check->demand = p2b_format(ctx, "%s and %s", check->demand, next->demand);
        next->must_stay = false;
        axes++;
    }
    return axes;
}

static bool merge_neighbours(p2b_context *ctx, p2b_graph *graph)
{
    p2b_graph older = *graph;
    *graph = (p2b_graph){older.inputs, older.outputs};
    P2B_EACH (p2b_node *, node, older.nodes) {
        int64_t axes = equality_of(node) ? absorb_neighbours(ctx, &older, node_index) : 1;
        if (axes > 1)
            compare_shapes(ctx, node, axes);
        P2B_PUSH(ctx, graph->nodes, node);
    }
    return graph->nodes.count > older.nodes.count;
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

void p2b_reduce_equality_checks(p2b_module *module)
{
    p2b_context *scratch = p2b_context_within(module->ctx);
    bool has_any = release_needless(scratch, module->graph);
    p2b_context_close(scratch);
    if (merge_neighbours(module->ctx, module->graph) || has_any)
        p2b_clean(module);
}
