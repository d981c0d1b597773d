/* ONNX Runtime takes two shortcuts that are harmless until a later node magnifies them. Its Sigmoid and Tanh are off
 * by 1e-7, which is all there is of a small sigmoid or of 1 - tanh. And it does not round float16 between nodes.
 * This pass walks back from the nodes that magnify, and closes the shortcuts only for what reaches them: to round
 * every float16 value would slow the runtimes that do so anyway. */
#include <math.h>

#include "bridge/ops/fold.h"
#include "exporters/builder/late_nodes.h"
#include "exporters/builder/rule.h"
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

/* What append_rounding made `x` from, in an export that has been imported since. Otherwise NULL. */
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

/* Appends nodes to a graph, each reading the one before. */
typedef struct {
    p2b_context *ctx;
    p2b_graph *graph;
    p2b_node *beside;
    p2b_value *last;
} chain;

static void append(chain *h, p2b_node *node)
{
    P2B_PUSH(h->ctx, h->graph->nodes, node);
    h->last = node->result;
}

static void apply(chain *h, p2b_op_id op, p2b_value *other)
{
    p2b_values arguments = {(p2b_value *[]){h->last, other}, other ? 2 : 1};
    append(h, p2b_node_beside(h->ctx, h->beside, op, arguments, p2b_type_of(h->ctx, h->last)));
}

static void convert(chain *h, p2b_dtype dtype)
{
    if (h->last->dtype != dtype)
        append(h, p2b_cast_beside(h->ctx, h->beside, h->last, p2b_typed(h->ctx, dtype, h->last->sizes)));
}

/* As PyTorch computes it. */
static void append_sigmoid(chain *h)
{
    p2b_tensor *one = p2b_tensor_new(h->ctx, P2B_FLOAT, 0, (int64_t[]){0});
    p2b_store(P2B_FLOAT, one->elements, 0, p2b_real_number(1));
    convert(h, P2B_FLOAT);
    apply(h, ONNX_Neg, NULL);
    apply(h, ONNX_Exp, NULL);
    apply(h, ONNX_Add, p2b_constant(h->ctx, one));
    apply(h, ONNX_Reciprocal, NULL);
}

/* ONNX Runtime keeps only a cast to float16 and back that stands between two nodes of float32. */
static void append_rounding(chain *h)
{
    for (int i = 0; i < 2; i++) {
        convert(h, P2B_FLOAT);
        apply(h, ONNX_Neg, NULL);
        convert(h, P2B_HALF);
    }
}

static void append_node(const walk *w, p2b_graph *graph, p2b_node *node)
{
    p2b_value *result = node->result;
    int needs = needs_of(w, result);
    bool is_refined = needs & (DIGITS | PLAIN_DIGITS) && result->dtype != P2B_DOUBLE;
    chain h = {w->ctx, graph, node, node->arguments[0]};
    if (is_refined && node->op->id == ONNX_Sigmoid) {
        append_sigmoid(&h);
    } else if (is_refined && node->op->id == ONNX_Tanh) {
        convert(&h, P2B_DOUBLE);
        apply(&h, ONNX_Tanh, NULL);
    } else {
        append(&h, node);
    }
    convert(&h, result->dtype);
    if (result->dtype == P2B_HALF &&
        (needs & ROUNDING ? !only_picks(node) : needs & RANGE && readily_overflows(node))) {
        if (h.last == result)
            p2b_set_result(node, h.last = p2b_type_of(w->ctx, result));
        append_rounding(&h);
    }
    if (h.last != result)
        p2b_set_result(h.last->producer, result);
}

static void rewrite(const walk *w, p2b_graph *graph)
{
    p2b_graph older = *graph;
    *graph = (p2b_graph){older.inputs, older.outputs};
    P2B_EACH (p2b_node *, node, older.nodes) {
        for (size_t i = 0; i < node->argument_count; i++)
            if (p2b_graph_argument(node, i))
                rewrite(w, p2b_graph_argument(node, i));
        if (needs_of(w, node->result) && !p2b_map_get_for(w->roundings, node))
            append_node(w, graph, node);
        else
            P2B_PUSH(w->ctx, graph->nodes, node);
    }
}

void p2b_protect_sensitive_values(p2b_module *module)
{
    walk w = {module->ctx, p2b_map_new(module->ctx), p2b_map_new(module->ctx)};
    find_needs(&w, module->graph);
    rewrite(&w, module->graph);
}
