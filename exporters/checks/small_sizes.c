/* Tracing takes every dynamic size to be at least 2, so what it recorded or proved may be untrue at 1 and 0: x[:2] is
 * recorded with two rows. Lowering keeps the true size where the two can differ. */
#include "exporters/builder/complex.h"
#include "exporters/builder/extents.h"
#include "exporters/checks/checks.h"

enum {
    MOST_TRIED_SYMBOLS = 8
};

typedef P2B_VECTOR(p2b_sym *) symbol_list;

static bool has_symbol(p2b_sym *size, const p2b_map *among)
{
    for (size_t i = 0; i < size->count; i++)
        if (has_symbol(size->operands[i], among))
            return true;
    return size->name && (among ? p2b_map_get_for(among, size) != NULL : size->role == P2B_FRESH);
}

/* False if there are too many. */
static bool find_small_symbols(p2b_sym *sym, symbol_list *found)
{
    size_t known = 0;
    while (known < found->count && found->at[known] != sym)
        known++;
    if (sym->name && (sym->role == P2B_INPUT_SIZE || sym->is_widened) && sym->min <= 1 && known == found->count) {
        if (known == MOST_TRIED_SYMBOLS)
            return false;
        found->at[found->count++] = sym;
    }
    for (size_t i = 0; i < sym->count; i++)
        if (!find_small_symbols(sym->operands[i], found))
            return false;
    return true;
}

/* Tries 0 and 1 for each symbol alone and for all at once. The others are as in the example. */
static bool fails_at_a_small_size(p2b_sym *condition)
{
    p2b_sym *symbols[MOST_TRIED_SYMBOLS];
    symbol_list small = {symbols};
    if (!find_small_symbols(condition, &small))
        return true;
    for (int size = 0; small.count && size <= 1; size++)
        for (size_t i = 0; i <= small.count; i++)
            if (p2b_example_with(condition, symbols + i % small.count, i < small.count ? 1 : small.count, size) == 0)
                return true;
    return false;
}

static bool may_fail(const p2b_call *c, p2b_sym *condition)
{
    const p2b_exporter *exporter = p2b_exporter_of(c);
    if (p2b_is_static(condition))
        return p2b_is(condition, false);
    void **known = p2b_map_slot(exporter->verdicts, (const void *)&condition, sizeof(p2b_sym *));
    if (!*known)
        *known = (void *)p2b_bool(c->ctx, has_symbol(condition, exporter->loose_sizes) ||
                                              (!has_symbol(condition, NULL) && fails_at_a_small_size(condition)));
    return p2b_is(*known, true);
}

bool p2b_may_differ(const p2b_call *c, p2b_sym *size, p2b_sym *recorded)
{
    return size != recorded && may_fail(c, p2b_sym_equal(size, recorded));
}

void p2b_recheck(const p2b_call *c, p2b_sym *condition, const char *what)
{
    if (may_fail(c, condition))
        p2b_demand_sizes(c, condition, what);
}

bool p2b_may_be_negative(const p2b_call *c, p2b_sym *size)
{
    return !p2b_trusts_inputs(c) &&
           (p2b_depends_on_data(size) || may_fail(c, p2b_sym_at_most(p2b_int(c->ctx, 0), size)));
}

bool p2b_is_from_data(const p2b_call *c, p2b_sym *size)
{
    return has_symbol(size, NULL) && !has_symbol(size, p2b_exporter_of(c)->loose_sizes);
}

p2b_sizes p2b_true_sizes(const p2b_call *c, p2b_sizes ours, p2b_sizes recorded)
{
    for (int axis = 0; axis < recorded.count; axis++)
        if (p2b_may_differ(c, ours.at[axis], recorded.at[axis]))
            recorded = p2b_sizes_with(c->ctx, recorded, axis, ours.at[axis]);
    return recorded;
}

static p2b_axes untrue_axes(const p2b_call *c, p2b_value *recorded)
{
    const p2b_value *x = p2b_resolve(recorded);
    p2b_axes axes = 0;
    for (int axis = 0; recorded->kind == P2B_TENSOR && axis < p2b_rank(recorded) && axis < p2b_rank(x); axis++)
        if (p2b_may_differ(c, x->sizes.at[axis], recorded->sizes.at[axis]))
            axes |= p2b_axis_range(axis, axis + 1);
    return axes;
}

p2b_value *p2b_as_recorded(const p2b_call *c, p2b_value *recorded)
{
    p2b_axes axes = untrue_axes(c, recorded);
    p2b_value *x = p2b_resolve(recorded);
    if (!axes)
        return x;
    for (int axis = 0; axis < p2b_rank(x); axis++)
        if (p2b_has_axis(axes, axis))
            p2b_demand_sizes(c, p2b_sym_equal(x->sizes.at[axis], recorded->sizes.at[axis]),
                             p2b_format(c->ctx, "axis %d of %s is as long as tracing assumed", axis,
                                        recorded->name ? recorded->name : "a tensor"));
    p2b_value *same = ONNX(c, Identity, p2b_as_pairs(c, x));
    return p2b_is_complex(x) ? p2b_from_pairs(c, p2b_shaped(same, p2b_pair_sizes(c, recorded)))
                             : p2b_shaped(same, recorded->sizes);
}

typedef struct {
    const p2b_call *c;
    p2b_value *first;
    bool is_untrue, has_untrue_one;
} survey;

static void survey_operand(void *data, p2b_value *recorded)
{
    survey *s = data;
    p2b_axes axes = untrue_axes(s->c, recorded);
    s->first = s->first || recorded->kind != P2B_TENSOR ? s->first : recorded;
    s->is_untrue |= axes != 0;
    for (int axis = 0; axis < p2b_rank(recorded); axis++)
        s->has_untrue_one |= p2b_has_axis(axes, axis) && p2b_is(recorded->sizes.at[axis], 1);
}

void p2b_loosen_axis(const p2b_call *c, p2b_value *type, int axis)
{
    p2b_sym *loose = p2b_fresh_symbol(c->ctx, P2B_INT64, 0, INT64_MAX);
    p2b_map_put_for(p2b_exporter_of(c)->loose_sizes, loose, loose);
    type->sizes = p2b_sizes_with(c->ctx, type->sizes, axis, loose);
}

/* Without inference, only a run tells the sizes of a result, except those that the first operand passes on. */
static void loosen(const p2b_call *c, p2b_value *result, p2b_value *first)
{
    p2b_axes untrue = untrue_axes(c, first);
    for (int axis = 0; p2b_is_kind(result, P2B_TENSOR) && axis < p2b_rank(result); axis++) {
        p2b_sym *size = result->sizes.at[axis];
        bool is_passed_on =
            p2b_rank(first) == p2b_rank(result) && first->sizes.at[axis] == size && !p2b_has_axis(untrue, axis);
        if (!is_passed_on && !p2b_is(size, 1) && p2b_is_computable(c, size))
            p2b_loosen_axis(c, result, axis);
    }
}

static p2b_sym *broadcast_exactly(const p2b_call *c, p2b_sym *first, p2b_sym *second)
{
    if (!p2b_may_differ(c, first, second))
        return second->weight < first->weight ? second : first;
    if (first->min > 1 || second->min > 1)
        return first->min > 1 ? first : second;
    return p2b_sym_where(p2b_sym_equal(first, p2b_int(c->ctx, 1)), second, first);
}

/* A rule takes a size to be stretched only if that is 1 whatever the inputs are. These stretch nothing. */
static bool takes_untrue_one(const p2b_node *node)
{
    size_t tensors = 0;
    for (size_t i = 0; i < node->argument_count; i++)
        tensors += p2b_is_kind(node->arguments[i], P2B_TENSOR);
    return (tensors == 1 && !p2b_has_word("expand squeeze", node->op->name)) ||
           p2b_has_word("cat copy fill linear layer_norm reshape_as scatter select_scatter slice_scatter",
                        node->op->name);
}

/* With `are_as_recorded`, a run fails unless they are. */
static p2b_value *lowered_operands(const p2b_call *c, p2b_value *argument, bool are_as_recorded)
{
    if (p2b_is_kind(argument, P2B_LIST) || p2b_is_kind(argument, P2B_KEYWORD)) {
        p2b_value *copy = p2b_duplicate(c->ctx, argument, 1, sizeof *argument);
        copy->items = P2B_NEW(c->ctx, p2b_value *, argument->count);
        for (size_t i = 0; i < argument->count; i++)
            copy->items[i] = lowered_operands(c, argument->items[i], are_as_recorded);
        return copy;
    }
    return are_as_recorded && p2b_is_kind(argument, P2B_TENSOR) ? p2b_as_recorded(c, argument) : p2b_resolve(argument);
}

typedef struct {
    const p2b_call *c;
    p2b_value *first_if_untrue, *result;
} attempt;

/* The rule works on a copy, so the program's own nodes stay as they were recorded. That of cond takes any sizes. */
static void apply_to_copy(void *data)
{
    attempt *a = data;
    p2b_context *ctx = a->c->ctx;
    p2b_call c = {ctx, a->c->builder, p2b_duplicate(ctx, a->c->node, 1, sizeof(p2b_node))};
    p2b_node *node = c.node;
    node->arguments = p2b_duplicate(ctx, node->arguments, node->argument_count, sizeof(p2b_value *));
    for (size_t i = 0; i < node->argument_count; i++)
        node->arguments[i] = lowered_operands(&c, node->arguments[i], !a->first_if_untrue && node->op->id != ATEN_cond);
    if (p2b_is_kind(node->result, P2B_LIST))
        node->result = p2b_list(ctx, node->result->items, node->result->count);
    P2B_EACH (p2b_value *, type, p2b_items(&node->result)) {
        type = p2b_items(&node->result).at[type_index] = type ? p2b_duplicate(ctx, type, 1, sizeof *type) : NULL;
        if (a->first_if_untrue && (!node->op->infer || p2b_has_complex(&c)))
            loosen(&c, type, a->first_if_untrue);
    }
    p2b_check_operands(&c, a->c->node);
    a->result = c.builder->lower(&c);
}

p2b_value *p2b_apply_at_true_sizes(const p2b_call *c)
{
    p2b_exporter *exporter = p2b_exporter_of(c), before = *exporter;
    survey operands = {c};
    for (size_t i = 0; i < c->node->argument_count; i++)
        p2b_visit(c->node->arguments[i], survey_operand, &operands);
    attempt exact = {c, operands.first}, plain = {c};
    if (operands.is_untrue && !p2b_has_subgraph(c->node) && (!operands.has_untrue_one || takes_untrue_one(c->node))) {
        exporter->builder.broadcast = broadcast_exactly;
        bool has_succeeded = p2b_succeeds(c->ctx, apply_to_copy, &exact);
        exporter->builder = before.builder;
        exporter->scope = before.scope;
        exporter->rule_depth = before.rule_depth;
        if (has_succeeded)
            return exact.result;
    }
    apply_to_copy(&plain);
    return plain.result;
}
