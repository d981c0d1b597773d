/* Matrix products. */
#include <string.h>

#include "importers/driver/rule.h"

static void require_factors(p2b_call *c, const p2b_value *a, const p2b_value *b)
{
    p2b_require(c, a->dtype == b->dtype && p2b_rank(a) && p2b_rank(b), "the factors must have axes, and one dtype");
    p2b_sym *fits = p2b_sym_equal(p2b_size(c, a, -1), p2b_size(c, b, p2b_rank(b) > 1 ? -2 : 0));
    p2b_require(c, !p2b_is(fits, false), "the factors' inner sizes differ");
    p2b_guide_examples(c, fits);
}

/* The matrix that `x` is the transpose of, if a node made it so. */
static p2b_value *untransposed(const p2b_value *x)
{
    const p2b_value *order = p2b_operand_of(x, ATEN_permute, 1);
    return order && p2b_rank(x) == 2 && p2b_is(order->items[0]->scalar, 1) ? x->producer->arguments[0] : NULL;
}

static p2b_value *matmul(p2b_call *c)
{
    p2b_value *a = p2b_in(c, 0), *b = p2b_in(c, 1);
    require_factors(c, a, b);
    return untransposed(b) ? p2b_linear(c, a, untransposed(b), NULL) : ATEN(c, matmul, a, b);
}

static p2b_value *gemm(p2b_call *c)
{
    p2b_value *a = p2b_in(c, 0), *b = p2b_in(c, 1), *addend = p2b_maybe_in(c, 2);
    double alpha = p2b_float_or(c, "alpha", 1), beta = p2b_float_or(c, "beta", 1);
    p2b_skip(c, "broadcast");
    int rank = p2b_rank(a);
    p2b_require(c, (rank == 2 || p2b_opset(c) >= 29) && p2b_rank(b) == 2, "the factors must be matrices");
    a = p2b_int_or(c, "transA", 0) && rank > 1 ? p2b_swap_axes(c, a, rank - 2, rank - 1) : a;
    b = p2b_int_or(c, "transB", 0) ? p2b_swap_axes(c, b, 0, 1) : b;
    require_factors(c, a, b);
    bool is_bias = !addend || (beta == 1 && p2b_rank(addend) == 1 && addend->sizes.at[0] == b->sizes.at[1]);
    if (alpha == 1 && is_bias && untransposed(b))
        return p2b_linear(c, a, untransposed(b), addend);
    p2b_value *product = ATEN(c, matmul, a, b);
    if (addend && rank == 2 && p2b_is_real(a->dtype))
        return p2b_with_type(c, ATEN(c, addmm, addend, a, b, beta, alpha), product);
    if (alpha != 1) /* which may be what brings a half float's product into range */
        product = ATEN(c, mul, ATEN(c, matmul, p2b_widened(c, a), p2b_widened(c, b)), alpha);
    if (addend && beta != 0)
        product = ATEN(c, add, product, beta == 1 ? addend : ATEN(c, mul, addend, beta));
    return p2b_cast(c, product, a->dtype);
}

/* The sizes that an equation's letters and its ellipsis stand for. */
typedef struct {
    p2b_sizes letters[128], rest;
    int uses[128];
} subscripts;

static void bind_term(p2b_call *c, subscripts *known, const char *term, p2b_sizes sizes)
{
    const char *dots = strstr(term, "...");
    int spare = sizes.count - (int)strlen(term) + (dots ? 3 : 0), axis = 0;
    p2b_require(c, dots ? spare >= 0 : !spare, "a term of its equation does not fit its input");
    for (const char *at = term; *at; at += at == dots ? 3 : 1) {
        p2b_require(c, at == dots || *at != '.', "its equation has a stray dot");
        p2b_sizes *bound = at == dots ? &known->rest : &known->letters[(int)*at];
        p2b_sizes own = p2b_sizes_part(c->ctx, sizes, axis, axis + (at == dots ? spare : 1));
        *bound = p2b_broadcast(c, own, *bound);
        known->uses[(int)*at]++;
        axis += own.count;
    }
}

static p2b_value *einsum(p2b_call *c)
{
    p2b_context *ctx = c->ctx;
    p2b_values inputs = p2b_inputs_from(c, 0);
    p2b_buffer equation = {0}, implied = {0};
    subscripts *known = P2B_NEW(ctx, subscripts, 1);
    for (const char *at = p2b_text_or(c, "equation", NULL); *at; at++) {
        p2b_require(c, ((*at | ' ') >= 'a' && (*at | ' ') <= 'z') || strchr(" ,.->", *at),
                    "its equation has a stray character");
        p2b_append_bytes(ctx, &equation, at, *at != ' ');
    }
    p2b_require(c, equation.count, "its equation is empty");
    const char *arrow = strstr(equation.at, "->");
    p2b_strings terms = p2b_split(
        ctx, p2b_format(ctx, "%.*s,", (int)(arrow ? (size_t)(arrow - equation.at) : equation.count), equation.at), ',');
    p2b_require(c, terms.count - 1 == inputs.count, "its equation needs a term for each input");
    P2B_EACH (p2b_value *, input, inputs)
        bind_term(c, known, terms.at[input_index], input->sizes);
    p2b_append(ctx, &implied, "...");
    for (int letter = 'A'; letter <= 'z'; letter++)
        p2b_append_bytes(ctx, &implied, &(char){(char)letter}, known->uses[letter] == 1);
    p2b_sizes sizes = p2b_sizes_new(ctx, 0);
    for (const char *at = arrow ? arrow + 2 : implied.at; *at; at += p2b_after(at, "...") ? 3 : 1) {
        p2b_require(c, p2b_after(at, "...") || known->letters[(int)*at].at,
                    "its result has a letter that no input has");
        sizes = p2b_sizes_join(ctx, sizes, *at == '.' ? known->rest : known->letters[(int)*at]);
    }
    p2b_dtype dtype = p2b_in(c, 0)->dtype;
    for (size_t i = 0; !p2b_is_real(dtype) && i < inputs.count; i++) /* PyTorch would widen some sums and not others */
        inputs.at[i] = p2b_cast(c, inputs.at[i], P2B_INT64);
    p2b_value *y = ATEN(c, einsum, equation.at, p2b_list(ctx, inputs.at, inputs.count));
    return p2b_cast(c, p2b_with_type(c, y, p2b_typed(ctx, inputs.at[0]->dtype, sizes)), dtype);
}

static p2b_value *determinant(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    p2b_require(c, p2b_rank(x) >= 2, "its input must be matrices");
    p2b_value *y = ATEN(c, linalg_det, p2b_widened(c, x));
    return p2b_cast(c, p2b_with_sizes(c, y, p2b_sizes_part(c->ctx, x->sizes, 0, p2b_rank(x) - 2)), x->dtype);
}

const p2b_import_rule p2b_product_imports[] = {
    {"Det", determinant}, {"Einsum", einsum}, {"Gemm", gemm}, {"MatMul", matmul}, {0},
};
