/* A singular vector or an eigenvector is right with either sign, and PyTorch's are whatever LAPACK's iteration leaves.
 * So they may only be exported if the signs cancel, as they do in U S V' and in every function of a matrix. */
#include <string.h>

#include "bridge/base/report.h"
#include "exporters/prepare/prepare.h"

enum {
    LONGEST_SELECTION = 1024
};

/* The slices of a value along one axis each have the sign of a vector. */
typedef struct {
    const p2b_origin *source;
    int axis;              /* counted from the end, so it is negative. 0 if all have the sign of one */
    const char *selection; /* which vectors, in which order */
    p2b_sym *determined;   /* how many are, if the others only complete a basis */
} signs;

typedef struct {
    p2b_call *c;
    p2b_exporter *exporter;
    p2b_map *by_value;
    signs result; /* without a source if they have cancelled */
    bool is_followed;
} trace;

static const signs *signs_of(const trace *t, const p2b_value *x)
{
    return x ? p2b_map_get_for(t->by_value, x) : NULL;
}

static void give_signs(const trace *t, const p2b_value *x, signs own)
{
    if (p2b_is_kind(x, P2B_TENSOR) && own.source)
        p2b_map_put_for(t->by_value, x, p2b_duplicate(t->c->ctx, &own, 1, sizeof own));
}

static int from_end(trace *t, const char *name, int rank)
{
    return p2b_arg_axis(t->c, name, rank) - rank;
}

static bool cancel(trace *t, const signs *a, const signs *b)
{
    t->result.source = NULL;
    return a->source == b->source && p2b_same_text(a->selection, b->selection);
}

static const char *with_step(const trace *t, const char *selection)
{
    p2b_buffer text = {0};
    p2b_append(t->c->ctx, &text, "%s %s", selection, t->c->node->op->name);
    for (size_t i = 2; i < t->c->node->argument_count; i++) {
        const p2b_value *number = t->c->node->arguments[i];
        p2b_append(t->c->ctx, &text, " %p", p2b_is_kind(number, P2B_SCALAR) ? (const void *)number->scalar : number);
    }
    return text.at;
}

static bool follow_part(trace *t, int rank)
{
    p2b_call *c = t->c;
    signs *own = &t->result;
    int axis = from_end(t, "dim", rank);
    bool selects = c->node->op->id == ATEN_select;
    if (axis != own->axis) {
        own->axis += selects && axis > own->axis && own->axis;
        return true;
    }
    if (own->determined) {
        p2b_sym *end = selects ? p2b_sym_plus(p2b_arg_size(c, "index"), 1) : p2b_optional_size(c, "end");
        p2b_sym *first = p2b_optional_size(c, "start index");
        if ((first && first->min < 0) || !end || end->min < 1 || !p2b_is(p2b_sym_at_most(end, own->determined), true))
            return false;
    }
    *own = (signs){own->source, selects ? 0 : axis, with_step(t, own->selection)};
    return true;
}

static bool follow_swap(trace *t, int first, int second)
{
    int *axis = &t->result.axis;
    *axis = *axis == first ? second : *axis == second ? first : *axis;
    return true;
}

static bool is_diagonal(const p2b_value *x)
{
    const p2b_node *node = x->producer;
    return node && p2b_has_word("diag diag_embed", node->op->name) && node->arguments[0] &&
           p2b_rank(x) > p2b_rank(node->arguments[0]) && p2b_is_number(node->arguments[1], 0) &&
           (node->op->id == ATEN_diag ||
            (p2b_is_number(node->arguments[2], -2) && p2b_is_number(node->arguments[3], -1)));
}

static bool follow_product(trace *t, const p2b_value *left, const p2b_value *right)
{
    const signs *a = signs_of(t, left), *b = signs_of(t, right);
    const p2b_value *other = a ? right : left;
    bool left_sums = a && a->axis == -1, right_sums = b && b->axis == (p2b_rank(right) > 1 ? -2 : -1);
    if (a && b)
        return ((left_sums && right_sums) || (!a->axis && !b->axis)) && cancel(t, a, b);
    t->result.axis += p2b_rank(other) == 1 && t->result.axis < -1;
    return (!left_sums && !right_sums && (p2b_rank(other) > 1 || t->result.axis >= -1)) || is_diagonal(other);
}

static bool follow_axes(trace *t, int rank)
{
    p2b_call *c = t->c;
    signs *own = &t->result;
    p2b_axes axes = p2b_arg_axes(c, "dim dims", rank);
    bool takes_signs = own->axis && p2b_has_axis(axes, own->axis + rank);
    if (c->node->op->id == ATEN_flip) {
        own->selection = takes_signs ? with_step(t, own->selection) : own->selection;
        return true;
    }
    for (int axis = own->axis + rank + 1; !p2b_flag(c, "keepdim") && axis < rank; axis++)
        own->axis += p2b_has_axis(axes, axis);
    return !takes_signs;
}

static bool follow(trace *t)
{
    const p2b_node *node = t->c->node;
    const char *name = node->op->name;
    const p2b_value *x = node->arguments[0], *y = node->argument_count > 1 ? node->arguments[1] : NULL;
    const signs *a = signs_of(t, x), *b = signs_of(t, y);
    if (!x || (!a && !b) || strlen((a ? a : b)->selection) > LONGEST_SELECTION)
        return false;
    t->result = a ? *a : *b;
    if (a && !b && p2b_has_word("slice select", name))
        return follow_part(t, p2b_rank(x));
    if (a && p2b_has_word("to _to_copy clone alias contiguous neg _assert_tensor_metadata", name))
        return !node->result || p2b_is_real(node->result->dtype);
    if (p2b_rank(x) >= 2 &&
        (p2b_has_word("mT mH adjoint", name) || (p2b_has_word("t numpy_T", name) && p2b_rank(x) == 2)))
        return follow_swap(t, -1, -2);
    if (node->op->id == ATEN_transpose)
        return follow_swap(t, from_end(t, "dim0", p2b_rank(x)), from_end(t, "dim1", p2b_rank(x)));
    if (a && node->op->id == ATEN_permute) {
        P2B_EACH (p2b_sym *, from, p2b_arg_sizes(t->c, "dims"))
            if (p2b_axis(t->c, from->number.integer, p2b_rank(x)) - p2b_rank(x) == a->axis)
                t->result.axis = (int)from_index - p2b_rank(x);
        return true;
    }
    if ((a && a->determined) || (b && b->determined))
        return false;
    if (p2b_has_word("matmul mm mv dot", name))
        return y && follow_product(t, x, y);
    if (p2b_has_word("mul div", name))
        return !a || !b || (a->axis == b->axis && cancel(t, a, b));
    if (a && node->op->id == ATEN_unsqueeze) {
        t->result.axis -= a->axis && from_end(t, "dim", p2b_rank(x) + 1) >= a->axis;
        return true;
    }
    if (a && !b &&
        (p2b_has_word("abs square linalg_vector_norm", name) || (node->op->id == ATEN_pow && p2b_is_number(y, 2))))
        return cancel(t, a, a);
    return a && p2b_has_word("sum mean flip", name) && follow_axes(t, p2b_rank(x));
}

static void try_to_follow(void *data)
{
    trace *t = data;
    t->is_followed = follow(t);
}

static void start(const trace *t, p2b_node *node)
{
    p2b_values results = p2b_items(&node->result);
    if (results.count == 2)
        give_signs(t, results.at[1], (signs){node->origin, -1, ""});
    if (results.count != 3 || !p2b_is_kind(results.at[1], P2B_TENSOR) || !p2b_rank(results.at[1]))
        return;
    p2b_sym *count = p2b_size(t->c, results.at[1], -1);
    for (size_t i = 0; i < 3; i += 2) {
        int axis = i && node->op->id != ATEN_svd ? -2 : -1;
        if (p2b_is_kind(results.at[i], P2B_TENSOR) && p2b_rank(results.at[i]) >= 2)
            give_signs(t, results.at[i],
                       (signs){node->origin, axis, "", p2b_size(t->c, results.at[i], axis) == count ? NULL : count});
    }
}

static void keep_signs(void *data, p2b_value *value)
{
    const trace *t = data;
    if (signs_of(t, p2b_current(value)))
        p2b_map_put_for(t->exporter->signed_vectors, signs_of(t, p2b_current(value))->source, value);
}

static void trace_in(trace *t, const p2b_graph *graph)
{
    P2B_EACH (p2b_node *, node, graph->nodes) {
        p2b_resolve_arguments(node);
        t->c->node = node;
        t->is_followed = false;
        if (node->argument_count &&
            (signs_of(t, node->arguments[0]) || (node->argument_count > 1 && signs_of(t, node->arguments[1]))))
            p2b_note_if_refused(t->c->ctx, node, try_to_follow, t);
        if (t->is_followed)
            give_signs(t, node->result, t->result);
        if (p2b_has_word("linalg_svd _linalg_svd svd linalg_eigh _linalg_eigh", node->op->name))
            start(t, node);
        bool is_followed = t->is_followed;
        for (size_t i = 0; !is_followed && i < node->argument_count; i++) {
            p2b_visit(node->arguments[i], keep_signs, t);
            if (p2b_graph_argument(node, i))
                trace_in(t, p2b_graph_argument(node, i));
        }
    }
    P2B_EACH (p2b_value *, output, graph->outputs)
        p2b_visit(output, keep_signs, t);
}

void p2b_trace_vector_signs(p2b_exporter *exporter)
{
    p2b_context *ctx = exporter->module->ctx;
    exporter->signed_vectors = p2b_map_new(ctx);
    trace_in(&(trace){&(p2b_call){ctx}, exporter, p2b_map_new(ctx)}, exporter->module->graph);
}
