/* Finds the checks of equal sizes that the cleaned graph makes needless. */
#include "bridge/ops/fold.h"
#include "bridge/passes/passes.h"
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

static bool is_needless(const p2b_map *enforced, const p2b_node *check)
{
    const p2b_value *equality = p2b_operand_of(p2b_operand_of(check->arguments[1], ONNX_Cast, 0), ONNX_Not, 0);
    const p2b_value *a = p2b_operand_of(equality, ONNX_Equal, 0), *b = p2b_operand_of(equality, ONNX_Equal, 1);
    place pair[] = {place_of(a), place_of(b)};
    return a && !p2b_is_real(a->dtype) && (a == b || p2b_map_find(enforced, pair, sizeof pair));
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
        if (node->must_stay && node->demand && is_needless(enforced, node)) {
            node->must_stay = false;
            has_any = true;
        }
    }
    return has_any;
}

void p2b_drop_needless_checks(p2b_module *module)
{
    p2b_context *scratch = p2b_context_within(module->ctx);
    bool has_any = release_needless(scratch, module->graph);
    p2b_context_close(scratch);
    if (has_any)
        p2b_clean(module);
}
