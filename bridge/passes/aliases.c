/* A tensor is a base, or a view of another. A write goes back along the views into a new version of the base, and a
 * view that is older than its base is made anew when it is read. The nodes for both are placed only once they are read.
 * A result that is a view at some sizes and a copy at others counts as a view, and each step across it is a choice. */
#include "bridge/passes/aliases.h"

#include "bridge/base/limits.h"
#include "bridge/passes/layouts.h"
#include "bridge/passes/views.h"

enum {
    MOST_DOUBTS = 32
};

/* The expressions are conditions on sizes. */
typedef struct alias {
    struct alias *base, *parent;
    p2b_node *view; /* whose result `index` this is */
    size_t index;
    p2b_value *first, *current;
    size_t version; /* how many writes to the base `current` has seen */
    int depth;
    p2b_sym *shares;    /* it is a view of its parent, and no copy */
    p2b_sym *is_unsure; /* `shares` may be wrong */
    p2b_sym *is_moved;  /* its strides are not the recorded ones */
    p2b_sym *is_short;  /* an axis may be 1 though it is recorded as longer; NULL if never */
    p2b_sym *is_wrong;  /* `current` may be, since a write came across an unsure view */
    bool may_overlap;   /* it, or a view before it, can show one element twice */
    bool is_frozen;     /* a subgraph's operand */
    bool is_mutated;
} alias;

struct p2b_aliases {
    p2b_context *ctx;
    p2b_map *by_tensor;
    p2b_map *blob_users; /* the one weight value in each blob, or the map itself if there are several */
    p2b_map *symbols;    /* of the inputs: a size stands for itself, and a mere stride for its example */
    p2b_sym *never;
};

p2b_aliases *p2b_aliases_new(const p2b_module *module)
{
    p2b_context *ctx = module->ctx;
    p2b_aliases all = {ctx, p2b_map_new(ctx), p2b_map_new(ctx), p2b_map_new(ctx), p2b_bool(ctx, false)};
    P2B_EACH (p2b_weight *, weight, module->weights) {
        const p2b_zip_entry *blob = p2b_blob_of(weight->value->tensor);
        if (blob && !weight->tied_to)
            p2b_map_put_for(all.blob_users, blob,
                            p2b_map_get_for(all.blob_users, blob) ? (void *)all.blob_users : weight->value);
    }
    return p2b_duplicate(ctx, &all, 1, sizeof all);
}

static alias *alias_of(const p2b_aliases *all, p2b_value *tensor)
{
    alias *found = p2b_map_get_for(all->by_tensor, tensor);
    if (!found) {
        found = P2B_NEW(all->ctx, alias, 1);
        *found = (alias){found, .first = tensor, .current = tensor, .is_moved = all->never, .is_wrong = all->never};
        p2b_map_put_for(all->by_tensor, tensor, found);
    }
    return found;
}

static void note_symbols(p2b_aliases *all, p2b_sym *sym, bool is_stride)
{
    bool is_guess;
    if (sym->name && !p2b_map_get_for(all->symbols, sym))
        p2b_map_put_for(all->symbols, sym,
                        is_stride ? p2b_int(all->ctx, p2b_real_number(p2b_example(sym, &is_guess)).integer) : sym);
    for (size_t i = 0; i < sym->count; i++)
        note_symbols(all, sym->operands[i], is_stride);
}

void p2b_note_inputs(p2b_aliases *all, const p2b_graph *graph, bool are_operands)
{
    P2B_EACH (p2b_value *, input, graph->inputs) {
        if (p2b_is_kind(input, P2B_SCALAR))
            note_symbols(all, input->scalar, false);
        for (int axis = 0; p2b_is_kind(input, P2B_TENSOR) && axis < p2b_rank(input); axis++)
            note_symbols(all, input->sizes.at[axis], false);
    }
    P2B_EACH (p2b_value *, input, graph->inputs) {
        if (!p2b_is_kind(input, P2B_TENSOR))
            continue;
        alias_of(all, input)->is_frozen = are_operands;
        for (int axis = 0; input->layout && axis < p2b_rank(input); axis++)
            note_symbols(all, input->layout->strides.at[axis], true);
    }
}

static bool has_alternative(p2b_sym *any, p2b_sym *one)
{
    return any == one || (any->kind == P2B_SYM_OR &&
                          (has_alternative(any->operands[0], one) || has_alternative(any->operands[1], one)));
}

/* The same few doubts meet again in every layer of a model. Where too many differ, nothing is sure. */
static p2b_sym *either(p2b_sym *a, p2b_sym *b)
{
    if (p2b_is_static(a) || p2b_is_static(b))
        return p2b_sym_or(a, b);
    if (has_alternative(a, b))
        return a;
    if (b->kind == P2B_SYM_OR)
        return either(either(a, b->operands[0]), b->operands[1]);
    bool is_large = a->depth > MOST_DOUBTS || a->weight + b->weight > P2B_MAX_EXPRESSION_TERMS / 4;
    return is_large ? p2b_bool(a->ctx, true) : p2b_sym_or(a, b);
}

/* Refuses the node if the example inputs break the condition, and otherwise fails the runs that do. */
static void demand(const p2b_aliases *all, const p2b_call *c, p2b_sym *condition, const char *otherwise)
{
    condition = p2b_sym_substitute(condition, all->symbols);
    if (!p2b_holds_for_example(condition))
        p2b_refuse(c, "%s", otherwise);
    if (!p2b_is_static(condition))
        p2b_place_node(
            c->ctx, ATEN_NODE(c, NULL, _assert_scalar, condition, p2b_format(c->ctx, "at these sizes, %s", otherwise)));
}

/* Element-wise operators and copies lay out their result like their operands. */
static void inherit_order(p2b_aliases *all, const p2b_call *c, p2b_value *result)
{
    for (size_t i = 0; p2b_keeps_order(c->node->op) && i < c->node->argument_count; i++) {
        const alias *operand = c->node->arguments[i] ? p2b_map_get_for(all->by_tensor, c->node->arguments[i]) : NULL;
        if (operand && operand->is_moved != all->never)
            alias_of(all, result)->is_moved = either(alias_of(all, result)->is_moved, operand->is_moved);
    }
}

static p2b_sym *is_short(const p2b_aliases *all, const p2b_value *x)
{
    const alias *a = p2b_is_kind(x, P2B_TENSOR) ? p2b_map_get_for(all->by_tensor, x) : NULL;
    return a && a->is_short ? a->is_short : all->never;
}

/* Tracing records x[:2] with two rows, and so all that is made of it. */
static p2b_sym *results_are_short(const p2b_aliases *all, p2b_call *c)
{
    p2b_sym *found = all->never;
    for (size_t i = 0; i < c->node->argument_count; i++)
        P2B_EACH (p2b_value *, operand, p2b_items(&c->node->arguments[i]))
            found = either(found, is_short(all, operand));
    if (c->node->op->id != ATEN_slice || !p2b_is_kind(c->node->result, P2B_TENSOR))
        return found;
    p2b_value *x = p2b_self(c);
    int axis = p2b_arg_axis(c, "dim", p2b_rank(x));
    p2b_sym *recorded = p2b_size(c, c->node->result, axis);
    if (!p2b_is_static(recorded) || recorded->min < 2)
        return found;
    return either(found, p2b_sym_equal(p2b_size(c, x, axis), p2b_int(c->ctx, 1)));
}

static bool note_view(p2b_aliases *all, p2b_call *c, size_t index, p2b_value *result)
{
    p2b_sharing found = p2b_find_sharing(c, index);
    if (!found.source)
        return false;
    alias *parent = alias_of(all, found.source), *a = alias_of(all, result);
    p2b_sym *is_unsure = either(found.reads_strides ? parent->is_moved : all->never, found.is_unsure);
    /* An axis of size 1 never stands in the way of a view. */
    if (found.reads_strides && is_short(all, found.source) != all->never)
        is_unsure = either(is_unsure, p2b_sym_and(is_short(all, found.source), p2b_sym_not(found.shares)));
    if (found.shares == all->never && is_unsure == all->never)
        return false;
    bool ends_row_major = c->node->op->id == ATEN_contiguous || c->node->op->id == ATEN_ravel;
    *a = (alias){parent->base, parent, c->node, index, result, result, parent->base->version, parent->depth + 1};
    a->shares = p2b_sym_substitute(found.shares, all->symbols);
    a->is_unsure = is_unsure;
    a->is_moved = ends_row_major ? all->never : either(parent->is_moved, found.is_moved);
    a->is_wrong = all->never;
    a->may_overlap = parent->may_overlap || p2b_may_overlap(c->node->op);
    return true;
}

bool p2b_note_results(p2b_aliases *all, p2b_call *c)
{
    bool has_views = false;
    p2b_sym *are_short = results_are_short(all, c);
    P2B_EACH (p2b_value *, result, p2b_items(&c->node->result)) {
        if (p2b_is_kind(result, P2B_TENSOR) && note_view(all, c, result_index, result))
            has_views = true;
        else if (p2b_is_kind(result, P2B_TENSOR))
            inherit_order(all, c, result);
        if (p2b_is_kind(result, P2B_TENSOR) && are_short != all->never)
            alias_of(all, result)->is_short = are_short;
    }
    return has_views;
}

static void limit_chain(const p2b_call *c, int steps)
{
    if (steps > P2B_MAX_VIEW_CHAIN)
        p2b_fail(c->ctx, P2B_INVALID, "a written tensor has a chain of views past the limit of %d", P2B_MAX_VIEW_CHAIN);
}

/* Making a view anew costs time for each view before it, and for each of its sibling pieces. */
static p2b_call call_of_view(const p2b_call *c, const alias *a)
{
    limit_chain(c, a->depth);
    if (a->view->op->id != ATEN_unbind && p2b_items(&a->view->result).count > P2B_MAX_WRITTEN_PIECES)
        p2b_fail(c->ctx, P2B_INVALID, "a written tensor is split past the limit of %d pieces", P2B_MAX_WRITTEN_PIECES);
    return (p2b_call){c->ctx, c->builder, a->view};
}

static p2b_value *if_shared(const p2b_call *c, const alias *a, p2b_value *shared, p2b_value *apart)
{
    if (p2b_is_static(a->shares))
        return p2b_is(a->shares, true) ? shared : apart;
    return ATEN(c, where, p2b_cast(c, P2B_VALUE(c, a->shares), P2B_BOOL), shared, apart);
}

static p2b_value *current(const p2b_call *c, alias *a)
{
    if (a->version == a->base->version)
        return a->current;
    p2b_call view = call_of_view(c, a);
    a->current = if_shared(&view, a, p2b_replay_view(&view, a->index, current(c, a->parent)), a->current);
    a->is_wrong = either(a->is_wrong, either(a->parent->is_wrong, a->is_unsure));
    a->version = a->base->version;
    return a->current;
}

p2b_value *p2b_read_now(p2b_aliases *all, const p2b_call *c, p2b_value *value)
{
    if (p2b_is_kind(value, P2B_LIST))
        for (size_t i = 0; i < value->count; i++)
            value->items[i] = p2b_read_now(all, c, value->items[i]);
    alias *a = p2b_is_kind(value, P2B_TENSOR) ? p2b_map_get_for(all->by_tensor, value) : NULL;
    if (!a || !a->base->version)
        return value;
    p2b_place(c->ctx, current(c, a));
    demand(all, c, p2b_sym_not(a->is_wrong), "it is unclear whether a written tensor shares memory with this one");
    a->is_wrong = all->never;
    return a->current;
}

static const char *why_unwritable(const p2b_aliases *all, const p2b_call *c, const alias *base)
{
    const p2b_tensor *weight = base->first->tensor;
    if (base->is_frozen)
        return "it writes to an operand of a branch or a loop";
    if (weight && weight->count && p2b_map_get_for(all->blob_users, p2b_blob_of(weight)) == all->blob_users)
        return "it writes to a weight that shares its storage with another";
    if (base->first->layout && !p2b_holds_for_example(p2b_has_distinct_elements(c, base->first)))
        return "it writes to a tensor whose elements share memory";
    return NULL;
}

/* A model has the same outputs at all sizes, so an input that is written at only some gets its output at all. A weight
 * does not, since its caller would have to feed that back. */
static void check_base(const p2b_aliases *all, const p2b_call *c, alias *base, p2b_sym *is_reached)
{
    const char *obstacle = why_unwritable(all, c, base);
    if (!obstacle && !p2b_holds_for_example(is_reached) && !base->is_mutated && base->first->tensor)
        obstacle = "it writes to a view of a weight, where the traced program had a copy";
    if (obstacle)
        demand(all, c, p2b_sym_not(is_reached), obstacle);
    else
        base->is_mutated |= !p2b_is(is_reached, false);
}

/* Where elements share memory, what a write leaves depends on the kernel's order, unless it is one number for all. */
static void check_overlap(const p2b_aliases *all, const p2b_call *c, p2b_sym *is_reached, const p2b_value *x)
{
    if (c->node->op->id != ATEN_fill && c->node->op->id != ATEN_zero)
        demand(all, c, p2b_sym_or(p2b_sym_not(is_reached), p2b_has_distinct_elements(c, x)),
               "it writes to a tensor whose elements share memory");
}

/* The part of `whole`, which has the sizes of `top`, that its view `a` shows. */
static p2b_value *part_of(const p2b_call *c, const alias *a, const alias *top, p2b_value *whole)
{
    if (a == top)
        return whole;
    p2b_call view = call_of_view(c, a);
    if (p2b_reinterprets(a->view->op))
        p2b_refuse(c, "it writes through a view that overlaps and one that changes the dtype or the sign");
    return p2b_replay_view(&view, a->index, part_of(c, a->parent, top, whole));
}

/* An overlapping view still has the old value where it shows a written element a second time. So only the elements of
 * `written` go back into its parent. */
static p2b_value *write_into_parent(const p2b_call *c, const alias *a, const alias *written, p2b_value *update)
{
    p2b_call view = call_of_view(c, a);
    p2b_value *old = current(c, a->parent);
    if (!p2b_may_overlap(a->view->op))
        return if_shared(&view, a, p2b_write_through_view(&view, a->index, old, update), old);
    return p2b_put_at(&view, old, part_of(c, written, a->parent, p2b_positions_in(&view, old)),
                      part_of(c, written, a, update));
}

void p2b_write_to(p2b_aliases *all, const p2b_call *c, p2b_value *target, p2b_value *update)
{
    p2b_require(c, target->kind == P2B_TENSOR && p2b_is_kind(update, P2B_TENSOR), "only a tensor can be written to");
    alias *written = alias_of(all, target), *a = written;
    if (a->parent && p2b_rank(update) != p2b_rank(target))
        p2b_refuse(c, "it resizes a view");
    p2b_map_put_for(all->by_tensor, update, written);
    p2b_sym *is_reached = p2b_bool(c->ctx, true), *is_unsure = all->never;
    if (a->may_overlap)
        check_overlap(all, c, is_reached, target);
    for (int replayed = 0; a->parent; a = a->parent) {
        limit_chain(c, replayed += p2b_may_overlap(a->view->op) ? written->depth - a->depth : 0);
        p2b_value *for_parent = write_into_parent(c, a, written, update);
        is_reached = p2b_sym_and(is_reached, a->shares);
        if (a->may_overlap && !p2b_holds_for_example(a->shares))
            check_overlap(all, c, is_reached, a->parent->first);
        is_unsure = either(is_unsure, a->is_unsure);
        a->parent->is_wrong = either(a->parent->is_wrong, is_unsure);
        a->current = update;
        if (a == written || !a->may_overlap)
            a->version = a->base->version + 1;
        update = for_parent;
    }
    check_base(all, c, a, is_reached);
    a->current = update;
    a->version++;
}

bool p2b_have_one_base(const p2b_aliases *all, p2b_value *a, p2b_value *b)
{
    return alias_of(all, a)->base == alias_of(all, b)->base;
}

bool p2b_is_mutated(const p2b_aliases *all, const p2b_value *tensor)
{
    const alias *a = p2b_is_kind(tensor, P2B_TENSOR) ? p2b_map_get_for(all->by_tensor, tensor) : NULL;
    return a && a->is_mutated;
}

p2b_value *p2b_storage_of(p2b_aliases *all, const p2b_call *c, p2b_value *x, bool needs_offset)
{
    const alias *a = alias_of(all, x);
    p2b_sym *differs = a->is_moved;
    for (; a->parent && p2b_holds_for_example(a->shares); a = a->parent)
        limit_chain(c, a->depth);
    const p2b_layout *source = a->parent ? a->parent->first->layout : NULL;
    if (source && needs_offset)
        differs = either(differs, p2b_sym_and(a->shares, p2b_sym_less(p2b_int(c->ctx, 0), source->offset)));
    demand(all, c, p2b_sym_not(either(differs, a->is_moved)), "it reads memory that is laid out otherwise than traced");
    return a->first;
}
