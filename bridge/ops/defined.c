#include "bridge/ops/defined.h"

#include <string.h>

p2b_op_form p2b_find_defined_op(p2b_context *ctx, const char *name)
{
    const char *overload = strrchr(name, '.');
    if (!ctx->defined_operators || !overload || p2b_after(name, "higher_order."))
        return p2b_find_op(ctx, name);
    const char *base = p2b_substring(ctx, name, (size_t)(overload - name));
    bool is_in_place = p2b_after(base, "aten.") &&
                       (p2b_ends_with(base, "__") ? p2b_after(base, "aten.__i") != NULL : p2b_ends_with(base, "_"));
    const char *pure = is_in_place ? p2b_substring(ctx, base, strlen(base) - 1) : base;
    const char *candidates[] = {name, base, p2b_format(ctx, "%s%s", pure, overload), pure};
    for (size_t i = 0; i < P2B_COUNT(candidates); i++) {
        const p2b_defined_op *found = p2b_map_get(ctx->defined_operators, candidates[i]);
        if (found)
            return (p2b_op_form){&found->op, is_in_place};
    }
    return p2b_find_op(ctx, name);
}

void p2b_bind_as_given(p2b_context *ctx, p2b_node *node, p2b_strings names, p2b_values values)
{
    node->arguments[P2B_DEFINED_SELF] = values.count && p2b_is_kind(values.at[0], P2B_TENSOR) ? values.at[0] : NULL;
    node->arguments[P2B_DEFINED_VALUES] = p2b_list(ctx, values.at, values.count);
    node->arguments[P2B_DEFINED_NAMES] = p2b_text_list(ctx, names.at, names.count);
}

/* An archive does not show that a custom operator writes to `x`. Its function does, by a further output `new_x`. */
p2b_values p2b_add_changed_results(p2b_context *ctx, const p2b_node *node, p2b_values results)
{
    p2b_strings outputs = ((const p2b_defined_op *)node->op)->outputs;
    p2b_values values = p2b_items(&node->arguments[P2B_DEFINED_VALUES]), changed = {0};
    results.count = results.count == 1 && !results.at[0] ? 0 : results.count;
    p2b_map *by_name = results.count < outputs.count ? p2b_map_new(ctx) : NULL;
    for (size_t i = 0; by_name && i < values.count; i++)
        p2b_map_put(by_name, p2b_format(ctx, "new_%s", node->arguments[P2B_DEFINED_NAMES]->items[i]->text),
                    values.at[i]);
    for (size_t i = results.count; i < outputs.count; i++) {
        p2b_value *argument = p2b_map_get(by_name, outputs.at[i]);
        if (!p2b_is_kind(argument, P2B_TENSOR))
            break;
        P2B_PUSH(ctx, changed, argument);
        P2B_PUSH(ctx, results, p2b_typed(ctx, argument->dtype, argument->sizes));
    }
    node->arguments[P2B_DEFINED_CHANGED] = p2b_list(ctx, changed.at, changed.count);
    return results;
}
