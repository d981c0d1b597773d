/* What the exported program demanded of its sizes, beyond the ranges of its inputs, becomes assertions again. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "bridge/formats/onnx_read.h"
#include "bridge/ir/sym_text.h"
#include "importers/translation.h"

#define BROKEN_CONDITION "the sizes do not meet a condition that the program was exported with"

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
        p2b_insist(c, condition, BROKEN_CONDITION);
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
static void restore_equality(const p2b_call *c, p2b_value *x, p2b_sym *number, const char *text)
{
    p2b_translation *t = p2b_translation_of(c);
    p2b_sym *other = p2b_noted_expression(t, text);
    if (other && other->dtype == P2B_INT64 && is_defined(t, other))
        insist_if_possible(c, p2b_sym_equal(number ? number : p2b_read_elements(c, x).at[0], other));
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
            restore_equality(c, x, number, symbol);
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

/* Reads a path such as L['pair'][0].mask, and gives the name that PyTorch makes of it: pair_0_mask. */
static const char *read_path(p2b_context *ctx, const char **at)
{
    p2b_buffer name = {0};
    for (++*at; **at == '[' || (**at == '.' && !p2b_after(*at, ".size()"));) {
        const char *opener = p2b_after(*at, "['") ? "['" : **at == '[' ? "[" : ".", *start = *at + strlen(opener);
        const char *end = start + strcspn(start, opener[1] ? "'" : *opener == '[' ? "]" : ".[ (),");
        p2b_append(ctx, &name, "%s", name.at ? "_" : "");
        for (const char *letter = start; letter < end; letter++)
            if ((*letter & 0xc0) != 0x80)
                p2b_append(ctx, &name, "%c", *letter > 0 && isalnum(*letter) ? tolower(*letter) : '_');
        *at = end + (p2b_after(end, "']") ? 2 : *end == ']');
    }
    return name.at;
}

static p2b_sym *read_guarded_size(const p2b_translation *t, const char **at)
{
    p2b_value **input = p2b_map_get(t->named_inputs, read_path(t->ctx, at));
    const char *digits = p2b_after(*at, ".size()[");
    char *end;
    if (!input || !digits)
        return input && (*input)->kind == P2B_SCALAR ? (*input)->scalar : NULL;
    long axis = strtol(digits, &end, 10);
    *at = end + (*end == ']');
    return axis >= 0 && axis < p2b_rank(*input) ? (*input)->sizes.at[axis] : NULL;
}

/* PyTorch words a guard as Python, as in L['x'].size()[0] % 2 == 0. NULL if it is about anything but sizes. */
static const char *guard_as_expression(const p2b_translation *t, const char *guard)
{
    p2b_buffer text = {0};
    for (const char *path; (path = strstr(guard, "L['"));) {
        p2b_append_bytes(t->ctx, &text, guard, (size_t)(path - guard));
        guard = path;
        p2b_sym *size = read_guarded_size(t, &guard);
        if (!size || text.count > P2B_MAX_EXPRESSION_TERMS)
            return NULL;
        p2b_append(t->ctx, &text, "(%s)", p2b_sym_print(size, NULL));
    }
    p2b_append(t->ctx, &text, "%s", guard);
    return text.at;
}

static void restore_check(p2b_translation *t, const char *text)
{
    p2b_sym *check = p2b_noted_expression(t, text);
    if (check && check->dtype == P2B_BOOL && is_defined(t, check))
        insist_if_possible(&t->boundary, check);
}

void p2b_restore_checks(p2b_translation *t)
{
    P2B_EACH (const char *, check, t->notes->checks)
        restore_check(t, check);
    P2B_EACH (const char *, guard, t->notes->guards)
        restore_check(t, guard_as_expression(t, guard));
}
