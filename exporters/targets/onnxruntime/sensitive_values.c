/* ONNX Runtime takes two shortcuts that are harmless until a later node magnifies them. Its Sigmoid and Tanh are off
 * by 1e-7, which is all there is of a small sigmoid or of 1 - tanh. And it does not round float16 between nodes.
 * This pass walks back from the nodes that magnify, and closes the shortcuts only for what reaches them: to round
 * every float16 value would slow the runtimes that do so anyway. */
#include <math.h>

#include "bridge/ops/fold.h"
#include "exporters/targets/onnxruntime/onnxruntime.h"

/* What its readers need of a value. */
enum {
    DIGITS = 1,       /* those of any sigmoid or tanh that goes into it */
    PLAIN_DIGITS = 2, /* the same, except of one that gates another tensor, as in SiLU before a norm */
    ROUNDING = 4,     /* to float16, wherever PyTorch has that dtype on the way */
    RANGE = 8,        /* that of float16, if it comes from a node that readily overflows */
};

static const double SMALL = 1e-3;

typedef struct {
    p2b_context *ctx;
    p2b_map *needs;     /* by value */
    p2b_map *roundings; /* the nodes of those that an earlier export wrote */
} walk;

static int needs_of(const walk *w, const p2b_value *x)
{
    const int *needs = x ? p2b_map_get_for(w->needs, x) : NULL;
    return needs ? *needs : 0;
}

static void add_needs(const walk *w, const p2b_value *x, int needs)
{
    if (!p2b_is_kind(x, P2B_TENSOR) || !p2b_is_real(x->dtype) || !(needs & ~needs_of(w, x)))
        return;
    needs |= needs_of(w, x);
    p2b_map_put_for(w->needs, x, p2b_duplicate(w->ctx, &needs, 1, sizeof needs));
}

static bool is_number_within(const p2b_value *x, double least, double most)
{
    p2b_number number;
    return p2b_known_number(x, &number) && fabs(number.real) >= least && fabs(number.real) <= most;
}

/* Whether a node turns a small error in its input `index` into a large one. */
static bool magnifies(const p2b_node *node, size_t index)
{
    if (node->op->id == ONNX_Pow)
        return index == 0 && !(p2b_is_number(node->arguments[1], 2) || p2b_is_number(node->arguments[1], 3));
    return node->op->id == ONNX_Div ? index == 1
                                    : p2b_has_word("Acos Acosh Asin Atanh Log Reciprocal Sqrt", node->op->name);
}

/* Whether a Mul or Div scales by a number that takes up much of float16's range. */
static bool scales_far(const p2b_node *node)
{
    for (size_t i = 0; i < 2; i++)
        if (is_number_within(node->arguments[i], 0, SMALL) || is_number_within(node->arguments[i], 1 / SMALL, INFINITY))
            return true;
    return false;
}

static bool readily_overflows(const p2b_node *node)
{
    if (node->op->id == ONNX_Cast && node->arguments[0]->producer) /* the end of a rule that works in float32 */
        node = node->arguments[0]->producer;
    if (node->op->id == ONNX_Mul || node->op->id == ONNX_Div)
        return node->arguments[0] == node->arguments[1] || scales_far(node);
    return p2b_has_word("Cosh CumSum Exp Pow Reciprocal ReduceProd ReduceSum Sinh", node->op->name);
}

/* Whether the program itself leaves float16 here. A residual stream does at every norm, and is spared. */
static bool leaves_half(const walk *w, const p2b_node *cast)
{
    const p2b_op *written = p2b_find_op(w->ctx, cast->origin->operator_name).op;
    return cast->arguments[0]->dtype == P2B_HALF && !p2b_operand_of(cast->arguments[0], ONNX_Add, 0) && written &&
           p2b_has_word("_to_copy to type_as", written->name);
}

/* Whether a node shows more than the last digit of a float16 input that was not rounded. */
static bool shows_rounding(const walk *w, const p2b_node *node, size_t index)
{
    bool is_half = node->arguments[index]->dtype == P2B_HALF;
    switch (node->op->id) {
    case ONNX_Add:
    case ONNX_Sub: /* as in (x + 1024) - 1024 */
        return is_half && is_number_within(node->arguments[1 - index], 1 / SMALL, INFINITY);
    case ONNX_Div:
        return is_half && (index == 1 || !p2b_is_folded(node->arguments[1]) || scales_far(node));
    case ONNX_Mul:
        return is_half && scales_far(node);
    case ONNX_Cast:
        return leaves_half(w, node);
    default:
        return is_half && (magnifies(node, index) || p2b_has_word("Cos IsNaN Sin Tan", node->op->name));
    }
}

/* What a node needs of its input `index`, whoever reads the result. */
static int own_needs(const p2b_node *node, size_t index)
{
    const p2b_value *other = p2b_input_count(node) == 2 ? node->arguments[1 - index] : NULL;
    if (magnifies(node, index))
        return DIGITS;
    if (node->op->id == ONNX_Div)
        return is_number_within(other, SMALL, INFINITY) ? 0 : PLAIN_DIGITS;
    if (node->op->id == ONNX_Mul)
        return is_number_within(other, 1 / SMALL, INFINITY) || p2b_operand_of(other, ONNX_Exp, 0) ? PLAIN_DIGITS : 0;
    if (p2b_has_word("Greater GreaterOrEqual Less LessOrEqual", node->op->name))
        return is_number_within(other, SMALL, 1 - SMALL) ? ROUNDING : PLAIN_DIGITS | ROUNDING;
    bool decides = node->op->id == ONNX_Cast
                       ? !p2b_is_real(node->result->dtype)
                       : p2b_has_word("ArgMax ArgMin Ceil Equal Floor Mod NonZero Round TopK", node->op->name);
    return decides ? PLAIN_DIGITS | ROUNDING : 0;
}

static bool only_picks(const p2b_node *node)
{
    return p2b_has_word("Abs Clip Concat Expand Gather GatherElements Identity Max MaxPool Min Neg Pad ReduceMax "
                        "ReduceMin Relu Reshape Slice Split Squeeze TopK Transpose Trilu Unsqueeze Where",
                        node->op->name);
}

/* What rounded made `x` from, in an export that has been imported since. Otherwise NULL. */
static const p2b_value *before_rounding(const p2b_value *x)
{
    for (int i = 0; i < 2 && x; i++)
        x = x->dtype == P2B_HALF
                ? p2b_operand_of(p2b_operand_of(p2b_operand_of(x, ONNX_Cast, 0), ONNX_Neg, 0), ONNX_Cast, 0)
                : NULL;
    return x && x->dtype == P2B_HALF ? x : NULL;
}

/* Those of the results' `needs` that the inputs share. Other layers end the walk. */
static int passed_needs(const p2b_node *node, int needs)
{
    needs &= only_picks(node) ? ~0 : ~RANGE;
    if (!needs)
        return 0;
    bool is_product = node->op->id == ONNX_Mul;
    if ((is_product && node->arguments[0] == node->arguments[1]) || (node->op->id == ONNX_Pow && !magnifies(node, 0)))
        return needs & DIGITS ? (needs & ROUNDING) | PLAIN_DIGITS : needs; /* squares are on their way to a norm */
    if (is_product && !node->arguments[0]->tensor && !node->arguments[1]->tensor)
        return needs & ~PLAIN_DIGITS;
    if (p2b_has_word("Conv ConvTranspose Gemm MatMul", node->op->name)) /* one layer back, as in a mixture of chances */
        return needs & DIGITS ? PLAIN_DIGITS : 0;
    if (only_picks(node) ||
        p2b_has_word("Add AveragePool Cast CumSum Div Elu GlobalAveragePool GridSample If LeakyRelu "
                     "Loop Mul ReduceMean ReduceProd ReduceSum Resize ScatterElements Sub Sum",
                     node->op->name))
        return needs;
    return p2b_is_elementwise(node->op) ? needs & ROUNDING : 0;
}

static void find_needs_of_input(const walk *w, const p2b_node *node, size_t index, int needs)
{
    const p2b_value *x = node->arguments[index];
    /* Between the steps of one operator, PyTorch has float32 too. */
    bool reads_result = x->dtype == P2B_HALF && x->producer && x->producer->origin != node->origin;
    add_needs(w, x,
              own_needs(node, index) | passed_needs(node, needs) | (shows_rounding(w, node, index) ? ROUNDING : 0) |
                  (reads_result && !only_picks(node) ? RANGE : 0));
}

static void find_needs(const walk *w, const p2b_graph *graph)
{
    for (size_t position = graph->nodes.count; position--;) {
        p2b_node *node = graph->nodes.at[position];
        int needs = 0;
        P2B_EACH (p2b_value *, result, p2b_items(&node->result))
            needs |= needs_of(w, result);
        const p2b_value *unrounded = before_rounding(node->result);
        for (const p2b_value *step = node->result; unrounded && step != unrounded; step = step->producer->arguments[0])
            p2b_map_put_for(w->roundings, step->producer, node);
        add_needs(w, unrounded, needs & (DIGITS | PLAIN_DIGITS));
        if (p2b_map_get_for(w->roundings, node))
            continue;
        for (size_t i = 0; i < node->argument_count; i++) {
            const p2b_graph *body = p2b_graph_argument(node, i);
            if (!body)
                continue;
            /* A loop's next round reads its outputs too, and is not yet walked. */
            P2B_EACH (p2b_value *, output, body->outputs)
                add_needs(w, output, node->op->id == ONNX_Loop ? needs | PLAIN_DIGITS | ROUNDING : needs);
            find_needs(w, body);
            P2B_EACH (p2b_value *, input, body->inputs)
                needs |= needs_of(w, input);
        }
        for (size_t i = 0; i < p2b_input_count(node); i++)
            if (node->arguments[i] && p2b_is_real(node->arguments[i]->dtype))
                find_needs_of_input(w, node, i, needs);
    }
}

/* As PyTorch computes it. */
static p2b_value *exact_sigmoid(const p2b_call *c, p2b_value *x)
{
    return ONNX(c, Reciprocal, ONNX(c, Add, ONNX(c, Exp, ONNX(c, Neg, p2b_plain_cast(c, x, P2B_FLOAT))), 1));
}

/* ONNX Runtime keeps only a cast to float16 and back that stands between two nodes of float32. */
static p2b_value *rounded(const p2b_call *c, p2b_value *x)
{
    for (int i = 0; i < 2; i++)
        x = p2b_plain_cast(c, ONNX(c, Neg, p2b_plain_cast(c, x, P2B_FLOAT)), P2B_HALF);
    return x;
}

static p2b_value *meet_needs(p2b_call *c)
{
    const walk *w = p2b_state_of(c);
    p2b_node *node = c->node;
    p2b_dtype dtype = node->result->dtype;
    int needs = needs_of(w, node->result);
    if (!needs || p2b_map_get_for(w->roundings, node))
        return NULL;
    p2b_value *y = NULL;
    bool is_refined = needs & (DIGITS | PLAIN_DIGITS) && dtype != P2B_DOUBLE;
    if (is_refined && node->op->id == ONNX_Sigmoid)
        y = p2b_plain_cast(c, exact_sigmoid(c, node->arguments[0]), dtype);
    if (is_refined && node->op->id == ONNX_Tanh)
        y = p2b_plain_cast(c, ONNX(c, Tanh, p2b_plain_cast(c, node->arguments[0], p2b_widest_real(c))), dtype);
    if (dtype == P2B_HALF && (needs & ROUNDING ? !only_picks(node) : needs & RANGE && readily_overflows(node)))
        y = rounded(c, y ? y : p2b_own_results(c));
    return y;
}

void p2b_protect_sensitive_values(p2b_exporter *exporter)
{
    static const p2b_rewrite REWRITES[] = {{meet_needs}, {0}};
    p2b_context *ctx = exporter->module->ctx;
    walk w = {ctx, p2b_map_new(ctx), p2b_map_new(ctx)};
    find_needs(&w, exporter->module->graph);
    p2b_rewrite_model(exporter, (p2b_pass){REWRITES, &w});
}
