#include "exporters/targets/onnxruntime/survey.h"

#include <math.h>

#include "bridge/ops/fold.h"
#include "bridge/ops/onnx_schema.h"
#include "exporters/builder/rule.h"

p2b_traits *p2b_traits_of(const p2b_survey *s, const p2b_value *x)
{
    p2b_traits *traits = p2b_map_get_for(s->traits, x);
    if (!traits) {
        traits = P2B_NEW(s->ctx, p2b_traits, 1);
        traits->is_constant = p2b_is_kind(x, P2B_TENSOR) && x->tensor;
        p2b_map_put_for(s->traits, x, traits);
    }
    return traits;
}

const p2b_node *p2b_made_by(const p2b_survey *s, const p2b_value *x, p2b_trail trail, p2b_op_id op)
{
    const p2b_node *maker = x ? p2b_traits_of(s, x)->makers[trail] : NULL;
    return maker && maker->op->id == op ? maker : NULL;
}

const p2b_node *p2b_input_maker(const p2b_call *c, size_t index, p2b_trail trail, p2b_op_id op)
{
    return p2b_made_by(p2b_state_of(c), p2b_input(c->node, index), trail, op);
}

bool p2b_is_one_constant(const p2b_survey *s, const p2b_value *x)
{
    for (int axis = 0; axis < x->sizes.count; axis++)
        if (!p2b_is(x->sizes.at[axis], 1))
            return false;
    return x->sizes.at && p2b_traits_of(s, x)->is_constant;
}

int p2b_constant_side(const p2b_survey *s, const p2b_node *node)
{
    p2b_op_id op = node->op->id;
    for (int side = 0; side < 2 && (op == ONNX_Add || op == ONNX_Sub || op == ONNX_Mul || op == ONNX_Div); side++) {
        const p2b_value *own = node->arguments[side], *other = node->arguments[!side];
        if (p2b_is_one_constant(s, own) && (!p2b_traits_of(s, other)->is_constant || (own->tensor && !other->tensor)))
            return side;
    }
    return -1;
}

bool p2b_scales_delicately(const p2b_survey *s, const p2b_node *node)
{
    const double extreme = 0x1p32; /* such a factor is there to keep the sums within range */
    int side = p2b_constant_side(s, node);
    double factor;
    if (side < 0 || !(node->op->id == ONNX_Mul || (node->op->id == ONNX_Div && side == 1)))
        return false;
    return node->result->dtype == P2B_DOUBLE ||
           (p2b_only_element(node->arguments[side], &factor) && (fabs(factor) > extreme || fabs(factor) < 1 / extreme));
}

static bool only_moves(p2b_op_id op)
{
    return op == ONNX_Reshape || op == ONNX_Squeeze || op == ONNX_Unsqueeze || op == ONNX_Transpose ||
           op == ONNX_Slice || op == ONNX_MaxPool || op == ONNX_Identity;
}

/* The input in which the trail goes on, or NULL if it ends at this node. */
static const p2b_value *next_on_trail(const p2b_survey *s, const p2b_node *node, p2b_trail trail)
{
    p2b_op_id op = node->op->id;
    if (trail == P2B_PAST_ELEMENTWISE) {
        for (size_t i = 0; p2b_is_elementwise(node->op) && i < p2b_input_count(node); i++)
            if (p2b_made_by(s, node->arguments[i], trail, ONNX_Transpose))
                return node->arguments[i];
        return NULL;
    }
    if (trail == P2B_UP_TO_RESHAPE)
        return op == ONNX_Reshape ? NULL : next_on_trail(s, node, P2B_PAST_REMOVABLE);
    if (trail == P2B_PAST_REMOVABLE && (op == ONNX_Cast || op == ONNX_Expand))
        return node->arguments[0];
    if (trail == P2B_PAST_REMOVABLE && p2b_constant_side(s, node) >= 0)
        return node->arguments[!p2b_constant_side(s, node)];
    return trail != P2B_PAST_NOTHING && only_moves(op) ? node->arguments[0] : NULL;
}

static void note_quantized_factors(const p2b_survey *s, const p2b_node *node)
{
    if (node->op->id != ONNX_MatMul && node->op->id != ONNX_Gemm && node->op->id != ONNX_Conv)
        return;
    const p2b_node *right = p2b_made_by(s, node->arguments[1], P2B_PAST_REMOVABLE, ONNX_DequantizeLinear);
    if (right && p2b_made_by(s, node->arguments[0], P2B_PAST_REMOVABLE, ONNX_DequantizeLinear))
        p2b_traits_of(s, right->result)->is_quantized_right = true;
}

static void survey_node(const p2b_survey *s, p2b_node *node)
{
    p2b_op_id op = node->op->id;
    p2b_traits found = {.is_constant = !p2b_is_random(node->op) && op != ONNX_DequantizeLinear};
    for (size_t i = 0; i < p2b_input_count(node); i++)
        if (node->arguments[i]) {
            p2b_traits *input = p2b_traits_of(s, node->arguments[i]);
            input->is_divisor |= op == ONNX_Reciprocal || (op == ONNX_Div && i == 1);
            found.is_constant &= input->is_constant && op != ONNX_If && op != ONNX_Loop;
        }
    for (p2b_trail trail = 0; trail < P2B_TRAIL_COUNT; trail++) {
        const p2b_value *next = next_on_trail(s, node, trail);
        found.makers[trail] = next ? p2b_traits_of(s, next)->makers[trail] : node;
        if (next && trail == P2B_PAST_REMOVABLE)
            found.is_scaled = p2b_traits_of(s, next)->is_scaled || p2b_scales_delicately(s, node);
    }
    P2B_EACH (p2b_value *, result, p2b_items(&node->result))
        *p2b_traits_of(s, result) = found;
    note_quantized_factors(s, node);
}

static void survey_nodes(const p2b_survey *s, const p2b_graph *graph)
{
    P2B_EACH (p2b_node *, node, graph->nodes) {
        for (size_t i = 0; i < node->argument_count; i++)
            if (p2b_graph_argument(node, i))
                survey_nodes(s, p2b_graph_argument(node, i));
        survey_node(s, node);
    }
    P2B_EACH (p2b_value *, output, graph->outputs)
        if (output)
            p2b_traits_of(s, output)->is_output = true;
}

p2b_survey p2b_survey_graph(p2b_context *ctx, const p2b_graph *graph)
{
    p2b_survey s = {ctx, p2b_map_new(ctx)};
    survey_nodes(&s, graph);
    return s;
}
