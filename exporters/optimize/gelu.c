/* A GELU is known by multiplying its nodes out, so the order of the factors does not matter. */
#include "exporters/optimize/rewrites.h"

enum {
    DEGREES = 4,
    DEEPEST = 6,
    FARTHEST_STEP = 4,
};

/* People write the constants with six digits. */
static const double TOLERANCE = 1e-5;

/* By the powers of `x` and of the step, which is the Erf or the Tanh. */
typedef struct {
    double of[DEGREES][2];
} polynomial;

typedef struct {
    const p2b_value *x, *step;
    bool ignores_casts; /* between the widened steps of a half float */
} unknowns;

static bool multiply(polynomial *product, polynomial a, polynomial b)
{
    *product = (polynomial){0};
    for (int i = 0; i < 2 * DEGREES; i++)
        for (int j = 0; j < 2 * DEGREES; j++) {
            double term = a.of[i / 2][i % 2] * b.of[j / 2][j % 2];
            if (term != 0 && (i / 2 + j / 2 >= DEGREES || i % 2 + j % 2 > 1))
                return false;
            if (term != 0)
                product->of[i / 2 + j / 2][i % 2 + j % 2] += term;
        }
    return true;
}

static bool expand(const unknowns *u, const p2b_value *y, int depth, polynomial *p)
{
    const p2b_node *node = y->producer;
    polynomial a, b;
    double number;
    *p = (polynomial){.of[0][1] = y == u->step, .of[1][0] = y == u->x};
    if (y == u->x || y == u->step || p2b_only_element(y, &p->of[0][0]))
        return true;
    if (p2b_maker(y, ONNX_Cast))
        return u->ignores_casts && p2b_is_real(node->arguments[0]->dtype) && depth < 2 * DEEPEST &&
               expand(u, node->arguments[0], depth + 1, p);
    if (!node || depth >= DEEPEST * (1 + u->ignores_casts) || !node->op->id ||
        !p2b_has_word("Add Div Mul Pow", node->op->name) || !expand(u, node->arguments[0], depth + 1, &a))
        return false;
    if (node->op->id == ONNX_Div)
        return p2b_only_element(node->arguments[1], &number) && multiply(p, a, (polynomial){{{1 / number}}});
    if (node->op->id == ONNX_Pow)
        return p2b_only_element(node->arguments[1], &number) && (number == 2 || number == 3) && multiply(p, a, a) &&
               (number == 2 || multiply(p, *p, a));
    if (!expand(u, node->arguments[1], depth + 1, &b))
        return false;
    for (int i = 0; i < 2 * DEGREES; i++)
        p->of[i / 2][i % 2] = a.of[i / 2][i % 2] + b.of[i / 2][i % 2];
    return node->op->id == ONNX_Add || multiply(p, a, b);
}

static bool amounts_to(const unknowns *u, const p2b_value *y, polynomial expected)
{
    polynomial found;
    bool agrees = expand(u, y, 0, &found);
    for (int i = 0; agrees && i < 2 * DEGREES; i++)
        agrees = fabs(found.of[i / 2][i % 2] - expected.of[i / 2][i % 2]) <= TOLERANCE * expected.of[i / 2][i % 2];
    return agrees;
}

/* The node of the Erf or the Tanh, also where a Where keeps a NaN from it. */
static const p2b_node *step_of(const p2b_value *y)
{
    const p2b_value *tested = p2b_operand_of(p2b_operand_of(y, ONNX_Where, 0), ONNX_IsNaN, 0);
    if (tested && y->producer->arguments[1] == tested &&
        p2b_operand_of(y->producer->arguments[2], ONNX_Erf, 0) == tested)
        y = y->producer->arguments[2];
    return p2b_maker(y, ONNX_Erf) ? y->producer : p2b_maker(y, ONNX_Tanh);
}

static bool is_arithmetic(const p2b_value *y)
{
    return y->producer && y->producer->op->id && p2b_has_word("Add Cast Div Mul Pow", y->producer->op->name);
}

/* Tries `x` and what it is made of. */
static p2b_value *gelu_of(p2b_call *c, const p2b_value *step, p2b_value *x, int depth)
{
    const p2b_value *y = c->node->result;
    bool is_exact = step_of(step)->op->id == ONNX_Erf;
    double slope = is_exact ? M_SQRT1_2 : sqrt(2 / M_PI);
    unknowns u = {x, step, p2b_is_half(y->dtype)};
    if (x->dtype == y->dtype && p2b_sizes_equal(x->sizes, y->sizes) &&
        amounts_to(&u, step_of(step)->arguments[0],
                   (polynomial){.of[1][0] = slope, .of[3][0] = is_exact ? 0 : slope * 0.044715}) &&
        amounts_to(&u, y, (polynomial){.of[1] = {0.5, 0.5}}))
        return ATEN(c, gelu, x, is_exact ? "none" : "tanh");
    if (!is_arithmetic(x) || depth >= DEEPEST * (1 + u.ignores_casts))
        return NULL;
    /* Every operand but a number is made of the one that is sought. */
    p2b_value *first = x->producer->arguments[0], *next = p2b_is_folded(first) ? p2b_input(x->producer, 1) : first;
    return next ? gelu_of(c, step, next, depth + 1) : NULL;
}

static p2b_value *search(p2b_call *c, p2b_value *y, int depth)
{
    p2b_value *found = NULL;
    if (step_of(y))
        return gelu_of(c, y, step_of(y)->arguments[0], 0);
    for (size_t i = 0; !found && is_arithmetic(y) && depth < FARTHEST_STEP && i < p2b_input_count(y->producer); i++)
        found = search(c, y->producer->arguments[i], depth + 1);
    return found;
}

/* Without the operator, the rule gives the spelling that runtimes know. */
p2b_value *p2b_fuse_gelu(p2b_call *c)
{
    p2b_value *y = c->node->result;
    bool is_worthwhile = p2b_has_operator(c, ONNX_Gelu) || p2b_is_optimizing(c);
    return is_worthwhile && (y->dtype == P2B_FLOAT || p2b_is_half(y->dtype)) ? search(c, y, 0) : NULL;
}
