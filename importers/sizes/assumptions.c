/* What is known, checked and expected of sizes. They are exact for all inputs, empty ones too. */
#include <stdlib.h>

#include "importers/driver/translation.h"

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

/* Fresh symbols are numbered as they are made. */
bool p2b_is_older(p2b_sym *size, size_t symbols)
{
    for (size_t i = 0; i < size->count; i++)
        if (!p2b_is_older(size->operands[i], symbols))
            return false;
    return size->role != P2B_FRESH || strtoull(size->name + 1, NULL, 10) < symbols;
}

void p2b_guide_examples(const p2b_call *c, p2b_sym *condition)
{
    p2b_translation *t = p2b_translation_of(c);
    if (t->combined && condition->kind == P2B_SYM_EQUAL)
        p2b_note_combined(t, condition);
    if (p2b_is_static(condition) || t->expectations.count == MOST_EXPECTATIONS ||
        p2b_map_get_for(t->expected, condition))
        return;
    p2b_map_put_for(t->expected, condition, condition);
    P2B_PUSH(c->ctx, t->expectations, condition);
}

void p2b_add_assertion(const p2b_call *c, p2b_sym *condition, const char *message)
{
    p2b_require(c, !p2b_is(condition, false), message);
    if (p2b_is_static(condition) || *p2b_graph_slot(c, condition, 0))
        return;
    p2b_require_still_free(c, condition, message);
    p2b_node *check = ATEN_NODE(c, NULL, _assert_scalar, condition, message);
    p2b_place_node(c->ctx, check);
    *p2b_graph_slot(c, condition, 0) = check;
    p2b_guide_examples(c, condition);
}

void p2b_note_least(const p2b_call *c, p2b_sym *size, int64_t least)
{
    p2b_guide_examples(c, p2b_sym_at_most(p2b_int(c->ctx, least), size));
    /* A branch or a loop's body may never run. A recorded range stays as it is. */
    if (c->builder->graph == p2b_translation_of(c)->module->graph)
        p2b_sym_note_least(size, least);
}

/* Gives each input size in `sym` that may be 0 a shadow that may not. */
static void make_shadows(p2b_translation *t, p2b_sym *sym)
{
    if (sym->role == P2B_INPUT_SIZE && sym->min == 0 && sym->max > 1 && !p2b_map_get_for(t->shadows, sym)) {
        p2b_sym *shadow = p2b_fresh_symbol(t->ctx, P2B_INT64, 1, sym->max);
        p2b_map_put_for(t->shadows, sym, shadow);
        p2b_map_put_for(t->unshadowed, shadow, sym);
    }
    for (size_t i = 0; i < sym->count; i++)
        make_shadows(t, sym->operands[i]);
}

p2b_sym *p2b_if_filled(const p2b_call *c, p2b_sym *sym)
{
    p2b_translation *t = p2b_translation_of(c);
    make_shadows(t, sym);
    return p2b_sym_substitute(p2b_sym_substitute(sym, t->shadows), t->unshadowed);
}

/* The greatest and the least of the sizes that were broadcast to give a size. */
typedef struct {
    p2b_sym *greatest, *least;
} extremes;

static extremes extremes_of(const p2b_translation *t, p2b_sym *size)
{
    const extremes *known = p2b_map_get_for(t->broadcasts, size);
    return known ? *known : (extremes){size, size};
}

static bool is_from_data(p2b_sym *size)
{
    for (size_t i = 0; i < size->count; i++)
        if (is_from_data(size->operands[i]))
            return true;
    return size->name && size->role != P2B_INPUT_SIZE;
}

/* Either may be 1, so the result is the larger one, unless the other is 0. Keeping the extremes means that the
 * expression does not grow when the same sizes meet again. */
p2b_sym *p2b_broadcast_exactly(const p2b_call *c, p2b_sym *first, p2b_sym *second)
{
    p2b_translation *t = p2b_translation_of(c);
    p2b_sym *one = p2b_int(c->ctx, 1);
    p2b_guide_examples(c, p2b_sym_equal(first, second));
    if (first->min > 1 || second->min > 1)
        return first->min > 1 && (second->min <= 1 || first->weight <= second->weight) ? first : second;
    if (t->combined) /* a trial only asks which sizes meet, and would lose track of an involved one */
        return first;
    extremes a = extremes_of(t, first), b = extremes_of(t, second);
    extremes both = {p2b_sym_max(a.greatest, b.greatest), p2b_sym_min(a.least, b.least)};
    if (both.greatest == a.greatest && both.least == a.least)
        return first;
    if (both.greatest == b.greatest && both.least == b.least)
        return second;
    if (both.least->min > 0)
        return both.greatest;
    /* The product has three choices, which builder.c would trade for a new symbol. PyTorch cannot trace that again. */
    p2b_sym *size = is_from_data(both.greatest) ? p2b_sym_where(p2b_sym_equal(first, one), second, first)
                                                : p2b_sym_mul(both.greatest, p2b_sym_min(both.least, one));
    if (size->kind == P2B_SYM_WHERE || (size->kind == P2B_SYM_PRODUCT && size != both.greatest))
        p2b_map_put_for(t->broadcasts, size, p2b_duplicate(c->ctx, &both, 1, sizeof both));
    return size;
}
