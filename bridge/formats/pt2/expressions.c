#include "bridge/formats/pt2/expressions.h"

#include <string.h>

p2b_pt2_writer *p2b_expression_writer(p2b_context *ctx)
{
    p2b_pt2_writer writer = {.ctx = ctx,
                             .names = p2b_map_new(ctx),
                             .symbol_names = p2b_map_new(ctx),
                             .ranges = p2b_map_new(ctx),
                             .records = p2b_map_new(ctx)};
    return p2b_duplicate(ctx, &writer, 1, sizeof writer);
}

bool p2b_has_plain_symbols(p2b_sym *sym)
{
    for (size_t i = 0; i < sym->count; i++)
        if (!p2b_has_plain_symbols(sym->operands[i]))
            return false;
    if (!sym->name)
        return true;
    size_t letters = strcspn(sym->name, "0123456789"), digits = strspn(sym->name + letters, "0123456789");
    return digits && !sym->name[letters + digits] &&
           p2b_has_word("s u zf zuf", p2b_substring(sym->ctx, sym->name, letters));
}

void p2b_declare_plain_symbol(p2b_context *ctx, const char *name)
{
    if (*name == 's' && name[1] && !name[1 + strspn(name + 1, "0123456789")])
        p2b_symbol(ctx, name, P2B_INT64, 1, INT64_MAX);
}
