#include "exporters/precision/needs.h"

#include <float.h>

#include "exporters/weights/derivations.h"

#define LAYERS                                                                                                \
    "com.microsoft.GroupQueryAttention Attention BatchNormalization Conv ConvTranspose Einsum GRU Gemm LSTM " \
    "LayerNormalization MatMul RMSNormalization "                                                             \
    "RNN RotaryEmbedding"
#define MOVING                                                                                                    \
    "Compress Concat DepthToSpace Expand Flatten Gather GatherElements GatherND Identity Pad Reshape Shape Size " \
    "Slice "                                                                                                      \
    "SpaceToDepth Split Squeeze Tile Transpose Trilu Unsqueeze"
#define FOLLOWING                                                                                                     \
    "Abs Add ArgMax ArgMin AveragePool Ceil Clip Div Elu Equal Erf Floor Gelu GlobalAveragePool GlobalMaxPool "       \
    "Greater "                                                                                                        \
    "GreaterOrEqual HardSigmoid HardSwish IsInf IsNaN LeakyRelu Less LessOrEqual Max MaxPool Min Mish Mul Neg PRelu " \
    "ReduceMax ReduceMin Relu Resize Round ScatterElements ScatterND Selu Sigmoid Sign Softplus Sqrt Sub Sum Tanh "   \
    "TopK Where"
#define BOUNDED                                                                                                        \
    "Atan Cos Erf HardSigmoid InstanceNormalization LayerNormalization Log RMSNormalization Sigmoid Sign Sin Softmax " \
    "Tanh"
#define GROWING "CumProd CumSum Exp Pow Reciprocal ReduceL1 ReduceL2 ReduceProd ReduceSum ReduceSumSquare"

static const double LARGEST_SMALL = 256; /* every half float counts up to here */
static const double LEAST_NORMAL_HALF = 0x1p-14;
static const double HIGHEST_MASK = -1e9;   /* as models spell "nothing" */
static const double LEAST_SENTINEL = 1e30; /* of either sign: float32's extremes, or a fraction of them */

static bool is_among(const char *operators, const p2b_node *node)
{
    return (node->op->id || *node->op->domain) && p2b_has_word(operators, node->op->name);
}

static bool is_square(const p2b_node *node)
{
    return node->op->id == ONNX_Mul && node->arguments[0] == node->arguments[1];
}

p2b_operator_role p2b_role_of(const p2b_node *node)
{
    bool gives_statistics = node->op->id == ONNX_LayerNormalization && node->result->kind == P2B_LIST;
    bool accumulates = p2b_attribute(node, "reduction");
    return is_square(node) || gives_statistics || accumulates ? P2B_WIDE_OPERATOR
           : is_among(MOVING, node)                           ? P2B_MOVING_OPERATOR
           : is_among(FOLLOWING, node)                        ? P2B_FOLLOWING_OPERATOR
           : is_among(LAYERS, node)                           ? P2B_LAYER_OPERATOR
                                                              : P2B_WIDE_OPERATOR;
}

p2b_need p2b_need_after(const p2b_node *node, int operands)
{
    bool meets_ordinary = p2b_has_need(operands, P2B_ORDINARY), is_layer = is_among(LAYERS, node);
    double divisor;
    if (is_among(BOUNDED, node) || (node->op->id == ONNX_Attention && !p2b_has_need(operands, P2B_HUGE)))
        return P2B_ORDINARY;
    if (p2b_has_need(operands, P2B_HUGE) ||
        (node->op->id == ONNX_Div && p2b_only_element(node->arguments[1], &divisor) && divisor != 0 &&
         fabs(divisor) < LEAST_NORMAL_HALF))
        return P2B_HUGE;
    if (p2b_has_need(operands, P2B_MASK) && node->op->id != ONNX_Exp)
        return P2B_MASK;
    if (is_among(GROWING, node) || is_square(node))
        return P2B_STATISTIC;
    if (p2b_has_need(operands, P2B_STATISTIC) && !is_layer && !(meets_ordinary && is_among("Mul Div", node)))
        return P2B_STATISTIC;
    return meets_ordinary || is_layer ? P2B_ORDINARY : P2B_POSITION;
}

typedef struct {
    p2b_dtype narrow;
    double largest;
    bool has_mask, has_huge;
} extremes;

static bool note_extremes(void *data, const void *elements, int64_t count)
{
    extremes *found = data;
    for (const float *x = elements; count--; x++) {
        if (!isfinite(*x))
            continue;
        found->largest = fmax(found->largest, fabsf(*x));
        if (fabsf(*x) > p2b_dtypes[found->narrow].largest)
            *(*x <= HIGHEST_MASK || *x >= LEAST_SENTINEL ? &found->has_mask : &found->has_huge) = true;
    }
    return true;
}

p2b_need p2b_need_of_stored(const p2b_call *c, const p2b_tensor *tensor, p2b_dtype narrow, bool is_state)
{
    extremes found = {narrow};
    if (!p2b_scan(c, tensor, 1, note_extremes, &found) || found.has_huge)
        return P2B_HUGE;
    if (found.has_mask)
        return P2B_MASK;
    if (is_state)
        return P2B_ORDINARY;
    if (found.largest > 0 && found.largest < (narrow == P2B_HALF ? LEAST_NORMAL_HALF : FLT_MIN))
        return P2B_STATISTIC; /* an epsilon */
    return found.largest > LARGEST_SMALL ? P2B_LARGE_CONSTANT : P2B_SMALL_CONSTANT;
}

/* Positions times frequencies are often spelled as a product of a column and a row. */
static bool passes_angles_back(const p2b_node *node)
{
    const p2b_value *left = node->op->id == ONNX_MatMul ? node->arguments[0] : NULL;
    return left ? p2b_is(left->sizes.at[p2b_rank(left) - 1], 1) : !is_among(LAYERS, node);
}

void p2b_find_angles(const p2b_graph *graph, p2b_map *angles)
{
    for (size_t position = graph->nodes.count; position--;) {
        p2b_node *node = graph->nodes.at[position];
        bool reads_angles = is_among("Cos Sin Tan", node);
        P2B_EACH (p2b_value *, result, p2b_items(&node->result))
            reads_angles |= p2b_map_get_for(angles, result) && passes_angles_back(node);
        if (reads_angles)
            p2b_map_put_for(angles, node, node);
        for (size_t i = 0; i < node->argument_count; i++)
            if (p2b_graph_argument(node, i))
                p2b_find_angles(p2b_graph_argument(node, i), angles);
            else if (reads_angles && p2b_is_kind(node->arguments[i], P2B_TENSOR) &&
                     p2b_is_real(node->arguments[i]->dtype))
                p2b_map_put_for(angles, p2b_current(node->arguments[i]), node);
    }
}
