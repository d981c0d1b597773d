/* Sizes are exact for all inputs, empty ones too, which would make x[:1] have min(1, n) rows for ever after. Where an
 * expression is simpler if no input is empty, the simpler one is used, and the program checks that it may be. */
#include "importers/translation.h"

enum {
    MOST_EXPECTATIONS = 4096
};

void **p2b_graph_slot(const p2b_call *c, const void *object, int64_t detail)
{
    p2b_translation *t = p2b_translation_of(c);
    int64_t in_main[] = {(intptr_t)t->module->graph, (intptr_t)object, detail};
    int64_t in_open[] = {(intptr_t)t->builder.graph, (intptr_t)object, detail};
    return p2b_map_slot(t->in_graph, p2b_map_find(t->in_graph, in_main, sizeof in_main) ? in_main : in_open,
                        sizeof in_open);
}

p2b_sym *p2b_unknown_size(const p2b_call *c, int64_t max)
{
    return max ? p2b_fresh_symbol(c->ctx, P2B_INT64, 0, max) : p2b_int(c->ctx, 0);
}

void p2b_expect(const p2b_call *c, p2b_sym *condition)
{
    p2b_translation *t = p2b_translation_of(c);
    if (p2b_is_static(condition) || t->expectations.count == MOST_EXPECTATIONS ||
        p2b_map_get_for(t->expected, condition))
        return;
    p2b_map_put_for(t->expected, condition, condition);
    P2B_PUSH(c->ctx, t->expectations, condition);
}

void p2b_insist(const p2b_call *c, p2b_sym *condition, const char *message)
{
    p2b_require(c, !p2b_is(condition, false), message);
    if (p2b_is_static(condition) || *p2b_graph_slot(c, condition, 0))
        return;
    p2b_node *check = p2b_node_new(c->ctx, &p2b_ops[ATEN__assert_scalar], c->builder->graph, c->node->origin);
    check->arguments[0] = p2b_scalar(c->ctx, condition);
    check->arguments[1] = p2b_text(c->ctx, message);
    check->is_placed = true;
    P2B_PUSH(c->ctx, check->graph->nodes, check);
    *p2b_graph_slot(c, condition, 0) = check;
    p2b_expect(c, condition);
}

void p2b_note_least(const p2b_call *c, p2b_sym *size, int64_t least)
{
    p2b_expect(c, p2b_sym_at_most(p2b_int(c->ctx, least), size));
    /* A branch or a loop's body may never run. A recorded range stays as it is. */
    if (c->builder->graph == p2b_translation_of(c)->module->graph)
        p2b_sym_note_least(size, least);
}

/* Gives each input size in `sym` that may be 0 a shadow that may not. Sets `*only` to it, or to `sym` if there are
 * more. */
static void make_shadows(p2b_translation *t, p2b_sym *sym, p2b_sym *whole, p2b_sym **only)
{
    if (sym->name && *sym->name == 's' && sym->min == 0 && sym->max > 1) {
        *only = !*only || *only == sym ? sym : whole;
        if (!p2b_map_get_for(t->shadows, sym)) {
            p2b_sym *shadow = p2b_fresh_symbol(t->ctx, P2B_INT64, 1, sym->max);
            p2b_map_put_for(t->shadows, sym, shadow);
            p2b_map_put_for(t->unshadowed, shadow, sym);
        }
    }
    for (size_t i = 0; i < sym->count; i++)
        make_shadows(t, sym->operands[i], whole, only);
}

static p2b_sym *if_none_is_empty(const p2b_call *c, p2b_sym *sym, p2b_sym **only)
{
    p2b_translation *t = p2b_translation_of(c);
    make_shadows(t, sym, sym, only);
    return *only ? p2b_sym_substitute(p2b_sym_substitute(sym, t->shadows), t->unshadowed) : sym;
}

static void rely_on(const p2b_call *c, p2b_sym *condition, p2b_sym *only)
{
    static const char MESSAGE[] = "this program does not take an input with a size of 0 here";
    p2b_insist(c, only->name ? p2b_sym_at_most(p2b_int(c->ctx, 1), only) : condition, MESSAGE);
    if (only->name)
        p2b_note_least(c, only, 1);
}

bool p2b_assume(const p2b_call *c, p2b_sym *condition)
{
    p2b_sym *only = NULL;
    if (!p2b_is(if_none_is_empty(c, condition, &only), true))
        return false;
    if (only)
        rely_on(c, condition, only);
    return true;
}

static int count_choices(p2b_sym *sym)
{
    int count = sym->kind == P2B_SYM_MIN || sym->kind == P2B_SYM_MAX || sym->kind == P2B_SYM_WHERE;
    for (size_t i = 0; i < sym->count; i++)
        count += count_choices(sym->operands[i]);
    return count;
}

p2b_sym *p2b_tidy(const p2b_call *c, p2b_sym *size)
{
    p2b_translation *t = p2b_translation_of(c);
    if (!size->count || p2b_map_get_for(t->tidied, size))
        return size;
    p2b_sym *only = NULL, *simpler = count_choices(size) ? if_none_is_empty(c, size, &only) : size;
    if (count_choices(simpler) >= count_choices(size)) {
        p2b_map_put_for(t->tidied, size, size);
        return size;
    }
    rely_on(c, p2b_sym_equal(size, simpler), only);
    return simpler;
}

/* Either may be 1, so the result is the larger one, unless the other is 0. */
p2b_sym *p2b_broadcast_exactly(const p2b_call *c, p2b_sym *first, p2b_sym *second)
{
    p2b_sym *one = p2b_int(c->ctx, 1);
    p2b_expect(c, p2b_sym_equal(first, second));
    if (first->min > 1 || second->min > 1)
        return first->min > 1 && (second->min <= 1 || first->weight <= second->weight) ? first : second;
    p2b_sym *larger = p2b_sym_max(first, second);
    if (first->min > 0 && second->min > 0)
        return larger;
    if (p2b_assume(c, p2b_sym_less(p2b_int(c->ctx, 0), p2b_sym_min(first, second))))
        return larger;
    return p2b_sym_where(p2b_sym_equal(first, one), second, first);
}
