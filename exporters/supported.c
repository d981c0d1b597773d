/* What export takes, from the tables. */
#include <string.h>

#include "exporters/export.h"
#include "exporters/lower/lower.h"

/* Overloads share a line. */
static void add_names(p2b_context *ctx, p2b_supports *rows, p2b_map *listed, const p2b_op *op, const char *limits)
{
    P2B_EACH (const char *, name, p2b_split(ctx, op->overloads, ' ')) {
        bool is_aten = !p2b_has_namespace(ctx, name);
        const char *shown = is_aten ? p2b_format(ctx, "aten.%.*s", (int)strcspn(name, "."), name) : name;
        const size_t *earlier = p2b_map_get(listed, shown);
        if (earlier && !rows->at[*earlier].limits)
            rows->at[*earlier].limits = limits;
        if (earlier)
            continue;
        p2b_map_put(listed, shown, p2b_duplicate(ctx, &rows->count, 1, sizeof rows->count));
        P2B_PUSH(ctx, *rows, ((p2b_support){shown, limits}));
    }
}

p2b_supports p2b_exported_operators(p2b_context *ctx)
{
    p2b_supports rows = {0};
    p2b_map *listed = p2b_map_new(ctx);
    for (size_t i = 0; p2b_rule_families[i]; i++)
        for (const p2b_rule *rule = p2b_rule_families[i]; rule->op; rule++)
            add_names(ctx, &rows, listed, &p2b_ops[rule->op], rule->limits);
    for (const p2b_op *op = p2b_ops + 1; p2b_is_aten(op); op++)
        if (op->twin || op->id == ATEN_autocast || op->id == ATEN_set_grad_enabled)
            add_names(ctx, &rows, listed, op, NULL);
    return rows;
}
