/* The sizes of the inputs and their ranges: from --dim, from our metadata, or new. */
#include <string.h>

#include "bridge/formats/pt2/identifiers.h"
#include "bridge/ir/sym_text.h"
#include "importers/driver/translation.h"

enum {
    MOST_DIGITS = 6 /* PyTorch's loader counts up to the number of a symbol */
};

static bool is_symbol_name(const char *text)
{
    size_t digits = *text && strchr("su", *text) ? strspn(text + 1, "0123456789") : 0;
    return digits && digits <= MOST_DIGITS && !text[1 + digits];
}

/* The last --dim for `name`, which counts as used from then on. */
static const p2b_dim_range *find_flag(const p2b_translation *t, const char *name, const p2b_map *meanings)
{
    const p2b_dim_range *found = NULL;
    for (size_t i = 0; i < t->options->dims.count; i++) {
        const p2b_dim_range *flag = &t->options->dims.at[i];
        const char *meaning = meanings ? p2b_map_get(meanings, flag->name) : flag->name;
        if (meaning && p2b_same_text(meaning, name)) {
            found = flag;
            p2b_map_put_for(t->defined, flag, flag);
        }
    }
    return found;
}

static p2b_sym *declare(p2b_translation *t, const char *name, p2b_range range, const p2b_dim_range *flag)
{
    int64_t least = range.min;
    /* PyTorch records a lower bound of 2 by default, and lets less pass. */
    if (*name == 's' && least <= P2B_UNENFORCED_LOWER_BOUND)
        least = least < 1 ? 0 : 1;
    if (flag && (flag->max < least || flag->min > range.max))
        p2b_fail(t->ctx, P2B_USAGE, "--dim %s: the model only takes sizes from %lld to %lld", flag->name,
                 (long long)range.min, (long long)range.max);
    if (flag) {
        range.min = flag->min > range.min ? flag->min : range.min;
        range.max = flag->max < range.max ? flag->max : range.max;
        range.min = range.min > range.max ? range.max : range.min;
        least = range.min > P2B_UNENFORCED_LOWER_BOUND ? range.min : least;
    }
    range.size = p2b_symbol(t->ctx, name, P2B_INT64, least, range.max);
    p2b_map_put_for(t->noted_ranges, range.size, p2b_duplicate(t->ctx, &range, 1, sizeof range));
    if (flag && flag->min == flag->max) {
        p2b_map_put_for(t->fixed_symbols, range.size, p2b_int(t->ctx, flag->min));
        return p2b_int(t->ctx, flag->min);
    }
    return range.size;
}

static bool is_trusted(const p2b_translation *t, p2b_sym *sym)
{
    for (size_t i = 0; i < sym->count; i++)
        if (!is_trusted(t, sym->operands[i]))
            return false;
    return sym->dtype != P2B_DOUBLE && (!sym->name || p2b_map_get_for(t->noted_ranges, sym));
}

typedef struct {
    const p2b_translation *t;
    const char *text;
    p2b_sym *sym;
} parsing;

static void parse(void *data)
{
    parsing *p = data;
    p2b_sym *sym = p2b_sym_parse(p->t->ctx, p->text);
    if (p2b_is_static(sym) || is_trusted(p->t, sym))
        p->sym = p2b_sym_substitute(sym, p->t->fixed_symbols);
}

p2b_sym *p2b_noted_expression(const p2b_translation *t, const char *text)
{
    parsing p = {t, text};
    if (text)
        p2b_succeeds(t->ctx, parse, &p);
    return p.sym;
}

p2b_range p2b_range_within(p2b_range range, p2b_sym *size)
{
    return (p2b_range){size, range.min > size->min ? range.min : size->min,
                       range.max < size->max ? range.max : size->max};
}

void p2b_declare_symbols(p2b_translation *t)
{
    P2B_EACH (p2b_range_note *, note, t->notes->ranges) {
        if (!is_symbol_name(note->size) || p2b_has_symbol(t->ctx, note->size))
            continue;
        bool is_input = *note->size == 's';
        if (is_input && note->max < 0)
            continue;
        p2b_sym *symbol = declare(t, note->size, (p2b_range){NULL, note->min, note->max},
                                  is_input ? find_flag(t, note->size, t->notes->sizes) : NULL);
        if (is_input && note->example >= symbol->min && note->example <= symbol->max && note->example > 1)
            p2b_note_example(symbol, note->example);
    }
    P2B_EACH (p2b_range_note *, note, t->notes->ranges) {
        int64_t scale, shift;
        p2b_sym *size = p2b_noted_expression(t, note->size);
        if (!size || !size->count || !p2b_sym_linear(size, &scale, &shift))
            continue;
        /* Its bounds follow from its symbol's, which --dim may have narrowed. */
        p2b_range range = p2b_range_within((p2b_range){size, note->min, note->max}, size);
        if (range.min <= range.max)
            p2b_map_put_for(t->noted_ranges, size, p2b_duplicate(t->ctx, &range, 1, sizeof range));
    }
}

static p2b_sym *new_input_symbol(p2b_translation *t, const char *label)
{
    const char *name;
    /* Parsing the metadata may have made symbols with other ranges. A name that the model gives to a size is not free
     * either, since export calls a symbol by its own name if it had none. */
    do
        name = p2b_format(t->ctx, "s%zu", t->symbol_count++);
    while (p2b_has_symbol(t->ctx, name) || p2b_has_symbol(t->ctx, p2b_format(t->ctx, P2B_DIM_PREFIX "%s", name)));
    return declare(t, name, (p2b_range){NULL, 0, INT64_MAX}, label ? find_flag(t, label, NULL) : NULL);
}

/* The module gets a range when a value gets the size, so stale metadata leaves none behind. */
void p2b_note_input_symbols(p2b_translation *t, p2b_sym *size)
{
    const p2b_range *range = p2b_map_get_for(t->noted_ranges, size);
    if (range && !p2b_map_get_for(t->defined, size)) {
        p2b_map_put_for(t->defined, size, size);
        P2B_PUSH(t->ctx, t->module->ranges, *range);
        if (size->name)
            P2B_PUSH(t->ctx, t->input_symbols, size);
    }
    for (size_t i = 0; i < size->count; i++)
        p2b_note_input_symbols(t, size->operands[i]);
}

/* A size such as s0 + s1 tells neither symbol, so both must be known from an earlier input. */
static bool suits_input(const p2b_translation *t, p2b_sym *size, bool is_whole)
{
    int64_t scale, shift;
    p2b_sym *symbol = is_whole ? p2b_sym_linear(size, &scale, &shift) : NULL;
    if (symbol || size->name)
        return *(symbol ? symbol : size)->name == 's' && (symbol || p2b_map_get_for(t->defined, size));
    for (size_t i = 0; i < size->count; i++)
        if (!suits_input(t, size->operands[i], false))
            return false;
    return !is_whole || (size->dtype == P2B_INT64 && size->max >= 0);
}

p2b_sym *p2b_input_size(p2b_translation *t, p2b_sym *declared)
{
    p2b_sym *size = p2b_is_static(declared) ? declared : p2b_map_get_for(t->translated, declared);
    if (size)
        return size;
    const char *label = p2b_after(declared->name, P2B_DIM_PREFIX);
    label = label ? label : p2b_map_get_for(t->labels, declared);
    size = label ? p2b_noted_expression(t, p2b_map_get(t->notes->sizes, label)) : NULL;
    size = size && suits_input(t, size, true) ? size : new_input_symbol(t, label);
    if (label && size->name) {
        p2b_require_utf8(t->ctx, label);
        p2b_map_put_for(t->module->size_names, size, label);
    }
    p2b_map_put_for(t->translated, declared, size);
    p2b_note_input_symbols(t, size);
    return size;
}

void p2b_require_dims_used(const p2b_translation *t)
{
    for (size_t i = 0; i < t->options->dims.count; i++) {
        if (p2b_map_get_for(t->defined, &t->options->dims.at[i]))
            continue;
        p2b_buffer known = {0};
        P2B_EACH (p2b_sym *, symbol, t->input_symbols)
            if (p2b_map_get_for(t->module->size_names, symbol))
                p2b_append(t->ctx, &known, "%s`%s`", known.count ? ", " : "; it has ",
                           (const char *)p2b_map_get_for(t->module->size_names, symbol));
        p2b_fail(t->ctx, P2B_USAGE, "--dim %s: no input of the model has a free size of that name%s",
                 t->options->dims.at[i].name, known.count ? known.at : "");
    }
}
