/* Sizes that --shape has freed. The model still has their old values in its settings, as in a Reshape to [1, 512].
 */
#include "importers/driver/translation.h"

static bool is_freed(const p2b_translation *t, p2b_sym *size)
{
    for (size_t i = 0; i < size->count; i++)
        if (is_freed(t, size->operands[i]))
            return true;
    return p2b_map_get_for(t->freed, size);
}

/* -1 if only a run could have told. */
static int64_t old_value(const p2b_translation *t, p2b_sym *size)
{
    size = p2b_sym_substitute(size, t->freed);
    return p2b_is_static(size) ? size->min : -1;
}

p2b_sym *p2b_following(const p2b_call *c, p2b_sym *fixed, p2b_sym *size)
{
    const p2b_translation *t = p2b_translation_of(c);
    return t->has_freed && p2b_is_static(fixed) && is_freed(t, size) && old_value(t, size) == fixed->min ? size : fixed;
}

void p2b_require_still_free(const p2b_call *c, p2b_sym *condition, const char *message)
{
    const p2b_translation *t = p2b_translation_of(c);
    int64_t scale, shift;
    if (!t->has_freed || condition->kind != P2B_SYM_EQUAL || condition->operands[0]->dtype != P2B_INT64)
        return;
    p2b_sym *symbol = p2b_sym_linear(p2b_sym_sub(condition->operands[0], condition->operands[1]), &scale, &shift);
    if (symbol && is_freed(t, symbol))
        p2b_refuse(c, "it fixes a size that --shape has freed: %s", message);
}

typedef P2B_VECTOR(p2b_sym *) factors;

/* The sizes in row-major order, where one that an earlier Reshape merged stands as its parts. */
static factors factors_of(const p2b_call *c, p2b_sizes sizes)
{
    const p2b_translation *t = p2b_translation_of(c);
    factors all = {0};
    P2B_EACH (p2b_sym *, size, sizes) {
        const factors *parts = p2b_map_get_for(t->merged, size);
        if (parts && !parts->count)
            p2b_refuse(c, "a size that --shape has freed was merged in two ways");
        for (size_t i = 0; i < (parts ? parts->count : 1); i++)
            P2B_PUSH(c->ctx, all, parts ? parts->at[i] : size);
    }
    return all;
}

static p2b_sym *merge(const p2b_call *c, factors parts)
{
    const p2b_translation *t = p2b_translation_of(c);
    p2b_sym *whole = p2b_sizes_product(c->ctx, (p2b_sizes){parts.at, (int)parts.count});
    if (!is_freed(t, whole) || parts.count < 2)
        return whole;
    factors *known = p2b_map_get_for(t->merged, whole);
    if (!known)
        p2b_map_put_for(t->merged, whole, p2b_duplicate(c->ctx, &parts, 1, sizeof parts));
    else if (known->count && is_freed(t, known->at[0]) != is_freed(t, parts.at[0]))
        known->count = 0;
    return whole;
}

/* How many of the factors from `next` on were 1. */
static size_t run_of_ones(const p2b_translation *t, factors all, size_t next)
{
    size_t count = 0;
    while (next + count < all.count && old_value(t, all.at[next + count]) == 1)
        count++;
    return count;
}

/* Takes the factors that made up `wanted`. A fixed one may be split, and its rest stays in `all`. */
static factors take(const p2b_call *c, factors all, size_t *next, int64_t wanted)
{
    const p2b_translation *t = p2b_translation_of(c);
    factors parts = {0};
    while (wanted > 1 && *next < all.count) {
        p2b_sym *factor = all.at[*next];
        int64_t old = old_value(t, factor), common = old;
        for (int64_t rest = wanted; rest && common > 0;) {
            int64_t remainder = common % rest;
            common = rest;
            rest = remainder;
        }
        if (old <= 0 || (common != old && (is_freed(t, factor) || common == 1)))
            p2b_refuse(c, "its fixed shape splits a size that --shape has freed");
        all.at[*next] = p2b_int(c->ctx, old / common);
        *next += common == old;
        wanted /= common;
        if (old > 1 || is_freed(t, factor))
            P2B_PUSH(c->ctx, parts, common == old ? factor : p2b_int(c->ctx, common));
    }
    return parts;
}

/* False unless the old sizes are all known. */
static bool resolve_old_target(const p2b_call *c, const p2b_value *x, p2b_sizes target, int64_t *old)
{
    const p2b_translation *t = p2b_translation_of(c);
    int64_t rest = old_value(t, p2b_sizes_product(c->ctx, x->sizes));
    for (int axis = 0; axis < target.count && rest > 0; axis++) {
        old[axis] = p2b_is(target.at[axis], -1) ? 0 : old_value(t, target.at[axis]);
        rest = old[axis] > 0 && rest % old[axis] == 0 ? rest / old[axis] : p2b_is(target.at[axis], -1) ? rest : -1;
    }
    for (int axis = 0; axis < target.count && rest > 0; axis++)
        old[axis] = old[axis] ? old[axis] : rest;
    return rest > 0;
}

/* A freed size of 1 goes to an axis of 1 in its place. Without one it joins the next axis, unless that is the last. */
p2b_sizes p2b_freed_target(const p2b_call *c, const p2b_value *x, p2b_sizes target)
{
    const p2b_translation *t = p2b_translation_of(c);
    int64_t old[P2B_MAX_RANK];
    bool is_computed = false;
    P2B_EACH (p2b_sym *, size, target)
        is_computed |= t->has_freed && is_freed(t, size);
    if (!t->has_freed || is_computed || target.count > P2B_MAX_RANK ||
        !is_freed(t, p2b_sizes_product(c->ctx, x->sizes)) || !resolve_old_target(c, x, target, old))
        return target;
    factors all = factors_of(c, x->sizes);
    p2b_sizes sizes = p2b_sizes_new(c->ctx, target.count);
    size_t next = 0;
    for (int axis = 0; axis < target.count; axis++) {
        factors parts = take(c, all, &next, old[axis]);
        size_t ones = run_of_ones(t, all, next), later_ones = 0;
        while (axis + 1 + (int)later_ones < target.count && old[axis + 1 + (int)later_ones] == 1)
            later_ones++;
        bool ends_here = !later_ones && (old[axis] == 1 || axis + 2 >= target.count);
        for (size_t count = ends_here ? ones : old[axis] == 1 && ones; count; count--, next++)
            if (is_freed(t, all.at[next]))
                P2B_PUSH(c->ctx, parts, all.at[next]);
        sizes.at[axis] = merge(c, parts);
    }
    if (next < all.count)
        p2b_refuse(c, "its fixed shape has no place for a size that --shape has freed");
    return sizes;
}

void p2b_require_freed_outputs(const p2b_translation *t)
{
    bool is_followed = !t->has_freed;
    P2B_EACH (p2b_value *, output, t->module->graph->outputs)
        for (int axis = 0; output && axis < p2b_rank(output); axis++)
            is_followed |= !p2b_is_static(output->sizes.at[axis]);
    if (!is_followed && t->has_freed_batch)
        p2b_fail(t->ctx, P2B_UNSUPPORTED,
                 "--shape frees the first axis, but no output follows it: the model picks or merges its rows");
}
