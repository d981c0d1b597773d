/* What the exported program demanded of its sizes, beyond the ranges of its inputs, becomes assertions again. */
#include "bridge/formats/pt2/guards.h"
#include "importers/driver/translation.h"

#define BROKEN_CONDITION \
    "Runtime assertion failed: the sizes do not meet a condition that the program was exported with"

/* The range of a symbol in the metadata that depends on data, unless something stands for it already. */
static const p2b_range *unclaimed_range(const p2b_translation *t, const char *text)
{
    bool is_data_symbol = text && *text == 'u' && p2b_has_symbol(t->ctx, text);
    p2b_sym *symbol = is_data_symbol ? p2b_symbol(t->ctx, text, P2B_INT64, 0, 0) : NULL;
    if (!symbol || p2b_map_get_for(t->defined, symbol) || p2b_map_get_for(t->fixed_symbols, symbol))
        return NULL;
    return p2b_map_get_for(t->noted_ranges, symbol);
}

/* What can never hold is stale. */
static void insist_if_possible(const p2b_call *c, p2b_sym *condition)
{
    if (!p2b_is_static(condition))
        p2b_add_assertion(c, condition, BROKEN_CONDITION);
}

static void insist_on_range(const p2b_call *c, p2b_sym *size, p2b_range range)
{
    if (range.min != INT64_MIN)
        insist_if_possible(c, p2b_sym_at_most(p2b_int(c->ctx, range.min), size));
    if (range.max != INT64_MAX)
        insist_if_possible(c, p2b_sym_at_most(size, p2b_int(c->ctx, range.max)));
}

/* From now on, `ours` stands for the symbol of the metadata. */
static void claim(const p2b_call *c, const p2b_range *noted, p2b_sym *ours)
{
    p2b_translation *t = p2b_translation_of(c);
    p2b_range range = p2b_range_within(*noted, ours);
    p2b_map_put_for(t->fixed_symbols, noted->size, ours);
    if (!ours->name || p2b_map_get_for(t->noted_ranges, ours) || range.min >= range.max) {
        insist_on_range(c, ours, *noted);
        return;
    }
    p2b_map_put_for(t->noted_ranges, ours, p2b_duplicate(c->ctx, &range, 1, sizeof range));
    P2B_PUSH(c->ctx, t->module->ranges, range);
}

static void restore_sizes(const p2b_call *c, const p2b_value *declared, const p2b_value *result)
{
    p2b_translation *t = p2b_translation_of(c);
    for (int axis = 0; declared->producer && p2b_rank(declared) == p2b_rank(result) && axis < p2b_rank(result);
         axis++) {
        const char *name = declared->sizes.at[axis]->name, *label = name ? p2b_after(name, P2B_DIM_PREFIX) : NULL;
        const p2b_range *noted = label ? unclaimed_range(t, p2b_map_get(t->notes->sizes, label)) : NULL;
        if (noted)
            claim(c, noted, result->sizes.at[axis]);
    }
}

static bool is_defined(const p2b_translation *t, p2b_sym *sym)
{
    for (size_t i = 0; i < sym->count; i++)
        if (!is_defined(t, sym->operands[i]))
            return false;
    return !sym->name || p2b_map_get_for(t->defined, sym);
}

/* After torch._check(n == size), PyTorch records the size in the place of n. */
static p2b_sym *restore_equality(const p2b_call *c, p2b_value *x, p2b_sym *number, const char *text)
{
    p2b_translation *t = p2b_translation_of(c);
    p2b_sym *other = p2b_noted_expression(t, text);
    if (!other || other->dtype != P2B_INT64 || !is_defined(t, other))
        return number;
    number = number ? number : p2b_read_elements(c, x).at[0];
    insist_if_possible(c, p2b_sym_equal(number, other));
    return number;
}

/* Returns the number that `x` was read as, or NULL. A subgraph may be translated twice, so it gets new symbols. */
static p2b_sym *restore_number(const p2b_call *c, p2b_value *x, p2b_strings symbols)
{
    p2b_translation *t = p2b_translation_of(c);
    bool is_main = t->builder.graph == t->module->graph;
    p2b_sym *number = NULL;
    P2B_EACH (const char *, symbol, symbols) {
        const p2b_range *noted = unclaimed_range(t, symbol);
        if (noted && number && is_main) {
            claim(c, noted, number);
        } else if (noted && number) {
            insist_on_range(c, number, *noted);
        } else if (noted) {
            number = is_main ? noted->size : p2b_fresh_symbol(c->ctx, P2B_INT64, noted->min, noted->max);
            p2b_read_number(c, x, number);
            if (is_main)
                P2B_PUSH(c->ctx, t->module->ranges, *noted);
        } else if (is_main) {
            number = restore_equality(c, x, number, symbol);
        }
    }
    return number;
}

p2b_value *p2b_restore_symbols(const p2b_call *c, const p2b_value *declared, p2b_value *result)
{
    p2b_translation *t = p2b_translation_of(c);
    if (!t->notes->are_present || result->kind != P2B_TENSOR)
        return result;
    if (t->builder.graph == t->module->graph)
        restore_sizes(c, declared, result);
    const p2b_strings *symbols = p2b_map_get(t->notes->numbers, declared->name);
    if (!symbols || p2b_dtypes[result->dtype].category != P2B_INTEGER || !p2b_is_single(c, result))
        return result;
    p2b_sym *number = restore_number(c, result, *symbols);
    return number ? p2b_tensor_of(c, result->dtype, result->sizes, (p2b_sizes){&number, 1}) : result;
}

static void restore_check(p2b_translation *t, const char *text, bool is_in_graph)
{
    p2b_sym *check = p2b_noted_expression(t, text);
    if (!check || check->dtype != P2B_BOOL || !is_defined(t, check))
        return;
    if (is_in_graph)
        p2b_guide_examples(&t->boundary, check);
    else
        insist_if_possible(&t->boundary, check);
}

void p2b_restore_checks(p2b_translation *t)
{
    P2B_EACH (const char *, check, t->notes->checks)
        restore_check(t, check, false);
    if (!t->notes->guards.count)
        return;
    bool is_as_noted = p2b_ports_match(t, t->notes->inputs, t->source->graph->inputs);
    p2b_guarded_inputs inputs =
        p2b_inputs_for_guards(t->ctx, t->module->graph->inputs, t->named_inputs,
                              is_as_noted ? t->notes->input_tree : NULL, t->notes->argument_names);
    /* A model that has any checks has those for its guards. */
    P2B_EACH (const char *, guard, t->notes->guards)
        restore_check(t, p2b_guard_as_expression(t->ctx, guard, &inputs), t->check_count > 0);
}
