/* einsum and tensordot, as matrix products. ONNX's Einsum lacks their broadcasting, and runtimes tune MatMul more. */
#include <ctype.h>
#include <string.h>

#include "exporters/builder/rule.h"

/* A label is a letter, or below 'A', an axis of the ellipsis counted from its end. Strings of labels name axes. */
enum {
    FIRST_LETTER = 'A',
    LABELS = 256
};

typedef struct {
    p2b_value *tensor;
    const char *labels;
} labelled;

typedef struct {
    p2b_call *c;
    p2b_sym *sizes[LABELS];
    int uses[LABELS]; /* in the output and the operands still to come */
} contraction;

static int axis_of(const char *labels, char label)
{
    const char *found = strchr(labels, label);
    return found ? (int)(found - labels) : -1;
}

static char *expand_ellipsis(p2b_call *c, const char *term, int hidden)
{
    p2b_buffer labels = {0};
    p2b_append(c->ctx, &labels, "%s", "");
    for (const char *at = term; *at && labels.count <= P2B_MAX_RANK; at++) {
        for (int i = hidden; p2b_after(at, "...") && i > 0; i--)
            p2b_append(c->ctx, &labels, "%c", i);
        if (p2b_after(at, "..."))
            at += 2;
        else if (*at >= FIRST_LETTER && *at <= 'z' && isalpha(*at))
            p2b_append(c->ctx, &labels, "%c", *at);
        else
            p2b_require(c, *at == ' ', "the equation is malformed");
    }
    return labels.at;
}

/* Keeps the labels whose presence in `other` and among those still needed is as asked. -1 means either. */
static char *choose(const contraction *e, const char *labels, const char *other, int is_shared, int is_needed)
{
    char *chosen = P2B_NEW(e->c->ctx, char, strlen(labels) + 1), *end = chosen;
    for (const char *at = labels; *at; at++)
        if (is_shared != (axis_of(other, *at) < 0) && is_needed != (e->uses[(unsigned char)*at] == 0))
            *end++ = *at;
    return chosen;
}

static p2b_sizes sizes_of(const contraction *e, const char *labels)
{
    p2b_sizes sizes = p2b_sizes_new(e->c->ctx, (int)strlen(labels));
    for (int i = 0; i < sizes.count; i++)
        sizes.at[i] = e->sizes[(unsigned char)labels[i]];
    return sizes;
}

static p2b_sizes axes_of(p2b_call *c, const char *labels, const char *wanted)
{
    p2b_sizes axes = p2b_sizes_new(c->ctx, (int)strlen(wanted));
    for (int i = 0; i < axes.count; i++)
        axes.at[i] = p2b_int(c->ctx, axis_of(labels, wanted[i]));
    return axes;
}

/* Takes the diagonal of a repeated label, and drops the axes of size 1, which broadcast. */
static labelled simplify(contraction *e, labelled x)
{
    p2b_call *c = e->c;
    const char *labels = x.labels;
    p2b_require(c, (int)strlen(labels) == p2b_rank(x.tensor), "the equation does not match the rank of an operand");
    for (int axis = 0; labels[axis]; axis++) {
        int first = axis_of(labels, labels[axis]);
        if (first < axis) {
            const char *rest = p2b_format(c->ctx, "%.*s%.*s%s%c", first, labels, axis - first - 1, labels + first + 1,
                                          labels + axis + 1, labels[axis]);
            return simplify(e, (labelled){ATEN(c, diagonal, x.tensor, 0, first, axis), rest});
        }
    }
    char *kept = P2B_NEW(c->ctx, char, strlen(labels) + 1), *end = kept;
    for (int axis = 0; labels[axis]; axis++) {
        p2b_sym **size = &e->sizes[(unsigned char)labels[axis]], *own = x.tensor->sizes.at[axis];
        *size = *size && p2b_is(own, 1) ? *size : own;
        if (!p2b_is(own, 1))
            *end++ = labels[axis];
    }
    return (labelled){ATEN(c, squeeze, x.tensor), kept};
}

/* Sums the axes that nothing else has. */
static labelled sum_lone_axes(const contraction *e, labelled x, const char *partner)
{
    const char *lone = choose(e, x.labels, partner, false, false);
    if (!*lone)
        return x;
    return (labelled){ATEN(e->c, sum, x.tensor, axes_of(e->c, x.labels, lone), false, x.tensor->dtype),
                      choose(e, x.labels, lone, false, -1)};
}

static p2b_value *as_matrices(const contraction *e, labelled x, const char *batch, const char *rows,
                              const char *columns)
{
    p2b_context *ctx = e->c->ctx;
    p2b_sym *matrix[] = {p2b_sizes_product(ctx, sizes_of(e, rows)), p2b_sizes_product(ctx, sizes_of(e, columns))};
    p2b_value *ordered =
        ATEN(e->c, permute, x.tensor, axes_of(e->c, x.labels, p2b_format(ctx, "%s%s%s", batch, rows, columns)));
    return ATEN(e->c, view, ordered, p2b_sizes_join(ctx, sizes_of(e, batch), (p2b_sizes){matrix, 2}));
}

static labelled multiply(const contraction *e, labelled x, labelled y)
{
    x = sum_lone_axes(e, x, y.labels);
    y = sum_lone_axes(e, y, x.labels);
    const char *batch = choose(e, x.labels, y.labels, true, true), *summed = choose(e, x.labels, y.labels, true, false);
    const char *rows = choose(e, x.labels, y.labels, false, -1), *columns = choose(e, y.labels, x.labels, false, -1);
    const char *labels = p2b_format(e->c->ctx, "%s%s%s", batch, rows, columns);
    p2b_value *left = as_matrices(e, x, batch, rows, summed), *right = as_matrices(e, y, batch, summed, columns);
    p2b_value *product = *summed ? ATEN(e->c, matmul, left, right) : ATEN(e->c, mul, left, right);
    return (labelled){ATEN(e->c, view, product, sizes_of(e, labels)), labels};
}

static void count_uses(contraction *e, const char *labels, int change)
{
    for (const char *at = labels; *at; at++)
        e->uses[(unsigned char)*at] += change;
}

static p2b_value *contract(p2b_call *c, labelled *operands, size_t count, const char *output)
{
    contraction e = {c};
    for (size_t i = 0; i < count; i++) {
        operands[i] = simplify(&e, operands[i]);
        count_uses(&e, operands[i].labels, i > 0);
    }
    for (const char *at = output; *at; at++)
        p2b_require(c, e.sizes[(unsigned char)*at] && strchr(output, *at) == at, "the equation's output is malformed");
    count_uses(&e, output, 1);
    labelled product = operands[0];
    for (size_t i = 1; i < count; i++) {
        count_uses(&e, operands[i].labels, -1);
        product = multiply(&e, product, operands[i]);
    }
    product = sum_lone_axes(&e, product, "");
    p2b_sizes order = axes_of(c, product.labels, choose(&e, output, product.labels, true, -1));
    return ATEN(c, view, ATEN(c, permute, product.tensor, order), sizes_of(&e, output));
}

/* PyTorch sums an axis that only one operand has as sum() does, which counts bools and widens integers. */
static p2b_value *in_result_dtype(const p2b_call *c, p2b_value *x)
{
    return c->node->result && !p2b_is_real(x->dtype) ? p2b_cast(c, x, p2b_result(c)->dtype) : x;
}

static p2b_value *einsum(p2b_call *c)
{
    const char *equation = p2b_arg_text(c, "equation", ""), *arrow = strstr(equation, "->");
    p2b_values tensors = p2b_arg_list(c, "tensors");
    p2b_strings terms =
        p2b_split(c->ctx, arrow ? p2b_substring(c->ctx, equation, (size_t)(arrow - equation)) : equation, ',');
    labelled *operands = P2B_NEW(c->ctx, labelled, tensors.count);
    contraction mentions = {c};
    int most_hidden = 0;
    p2b_ignore(c, "path"); /* it only orders the products */
    p2b_require(c, terms.count == tensors.count, "the equation does not match the number of operands");
    P2B_EACH (p2b_value *, x, tensors) {
        int hidden = p2b_rank(x) - (int)strlen(expand_ellipsis(c, terms.at[x_index], 0));
        operands[x_index] = (labelled){in_result_dtype(c, x), expand_ellipsis(c, terms.at[x_index], hidden)};
        count_uses(&mentions, operands[x_index].labels, 1);
        most_hidden = hidden > most_hidden ? hidden : most_hidden;
    }
    p2b_buffer implied = {0};
    p2b_append(c->ctx, &implied, "...");
    for (int letter = FIRST_LETTER; letter < LABELS; letter++)
        if (mentions.uses[letter] == 1)
            p2b_append(c->ctx, &implied, "%c", letter);
    return contract(c, operands, tensors.count,
                    expand_ellipsis(c, arrow ? arrow + strlen("->") : implied.at, most_hidden));
}

static p2b_value *tensordot(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *y = p2b_arg(c, "other");
    p2b_sizes own = p2b_arg_sizes(c, "dims_self"), other = p2b_arg_sizes(c, "dims_other");
    char left[P2B_MAX_RANK + 1] = {0}, right[P2B_MAX_RANK + 1] = {0};
    p2b_require(c, own.count == other.count, "the axes must come in pairs");
    for (int axis = 0; axis < P2B_MAX_RANK; axis++) {
        left[axis] = (char)(axis < p2b_rank(x) ? 1 + axis : 0);
        right[axis] = (char)(axis < p2b_rank(y) ? 1 + p2b_rank(x) + axis : 0);
    }
    for (int i = 0; i < own.count; i++)
        right[p2b_axis(c, p2b_static(c, other.at[i], "an axis"), p2b_rank(y))] =
            left[p2b_axis(c, p2b_static(c, own.at[i], "an axis"), p2b_rank(x))];
    contraction e = {c};
    const char *output =
        p2b_format(c->ctx, "%s%s", choose(&e, left, right, false, -1), choose(&e, right, left, false, -1));
    return contract(c, (labelled[]){{x, left}, {y, right}}, 2, output);
}

const p2b_rule p2b_einsum_rules[] = {
    {ATEN_einsum, einsum},
    {ATEN_tensordot, tensordot},
    {0},
};
