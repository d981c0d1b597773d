/* A module records a range for each named size that its values have, and for no other. */
#include "bridge/ir/sym_text.h"
#include "bridge/passes/passes.h"

typedef struct {
    p2b_context *ctx;
    p2b_map *has;
    P2B_VECTOR(p2b_sym *) symbols; /* those that need a range, in order of appearance */
} census;

static void count_size(census *found, p2b_sym *size)
{
    if (!size || p2b_is_static(size) || p2b_map_get_for(found->has, size))
        return;
    p2b_map_put_for(found->has, size, size);
    if (p2b_needs_range(size))
        P2B_PUSH(found->ctx, found->symbols, size);
    for (size_t i = 0; i < size->count; i++)
        count_size(found, size->operands[i]);
}

static void count_value(void *found, p2b_value *value)
{
    value = p2b_resolve(value);
    if (value->kind == P2B_SCALAR)
        count_size(found, value->scalar);
    for (int axis = 0; value->sizes.at && axis < value->sizes.count; axis++)
        count_size(found, value->sizes.at[axis]);
}

static bool has_all(const census *found, const p2b_module *module)
{
    bool all = found->symbols.count == module->ctx->ranged_symbols;
    for (size_t i = 0; all && i < module->ranges.count; i++)
        all = p2b_map_get_for(found->has, module->ranges.at[i].size);
    return all;
}

/* The caller closes its context. Most often the inputs have all sizes, and no node need be looked at. */
static census take_census(const p2b_module *module)
{
    p2b_context *scratch = p2b_context_within(module->ctx);
    census found = {scratch, p2b_map_new(scratch)};
    p2b_visit_graph(&(p2b_graph){module->graph->inputs}, count_value, count_value, &found);
    if (has_all(&found, module))
        return found;
    p2b_visit_graph(module->graph, count_value, count_value, &found);
    P2B_EACH (p2b_value *, result, module->results)
        p2b_visit(result, count_value, &found);
    for (size_t i = 0; i < module->numbers.count; i++)
        count_size(&found, module->numbers.at[i].number);
    return found;
}

void p2b_update_ranges(p2b_module *module)
{
    census found = take_census(module);
    size_t kept = 0;
    for (size_t i = 0; i < module->ranges.count; i++) {
        p2b_range range = module->ranges.at[i];
        range.min = range.size->is_widened ? 0 : range.min;
        if (p2b_map_get_for(found.has, range.size))
            module->ranges.at[kept++] = range;
        p2b_map_put_for(found.has, range.size, NULL);
    }
    module->ranges.count = kept;
    P2B_EACH (p2b_sym *, symbol, found.symbols)
        if (p2b_map_get_for(found.has, symbol))
            P2B_PUSH(module->ctx, module->ranges, ((p2b_range){symbol, symbol->min, symbol->max}));
    p2b_context_close(found.ctx);
}

/* Passes decide comparisons by the symbol's own bounds. They may learn a higher lower one, and nothing else. */
static bool agrees_with_symbol(p2b_range range)
{
    p2b_sym *symbol = range.size;
    bool is_unenforced = symbol->role == P2B_INPUT_SIZE && range.min <= P2B_UNENFORCED_LOWER_BOUND;
    return symbol->max == range.max && (symbol->min >= range.min || is_unenforced);
}

void p2b_check_ranges(const p2b_module *module)
{
    p2b_context *ctx = module->ctx;
    census found = take_census(module);
    p2b_map *recorded = p2b_map_new(found.ctx);
    for (size_t i = 0; i < module->ranges.count; i++) {
        p2b_range range = module->ranges.at[i];
        const char *problem = p2b_map_get_for(recorded, range.size)     ? "is recorded twice"
                              : !p2b_map_get_for(found.has, range.size) ? "is stale: no value has that size"
                              : range.min > range.max                   ? "is empty"
                              : p2b_needs_range(range.size) && !agrees_with_symbol(range)
                                  ? "is stale: the symbol has other bounds"
                                  : NULL;
        if (problem)
            p2b_fail(ctx, P2B_INVALID, "the range of %s %s", p2b_sym_print(range.size, NULL), problem);
        p2b_map_put_for(recorded, range.size, range.size);
    }
    P2B_EACH (p2b_sym *, symbol, found.symbols)
        if (!p2b_map_get_for(recorded, symbol))
            p2b_fail(ctx, P2B_INVALID, "the range of %s is missing", symbol->name);
    p2b_context_close(found.ctx);
}

static void compare_with_operand(void *data, p2b_value *operand)
{
    p2b_range *range = data;
    double elements = 1;
    for (int axis = 0; axis < operand->sizes.count; axis++) {
        range->has_implied_max |= operand->sizes.at[axis]->max == range->max;
        elements *= (double)operand->sizes.at[axis]->max;
    }
    range->has_implied_max |= operand->kind == P2B_TENSOR && elements == (double)range->max;
}

void p2b_find_implied_bounds(p2b_module *module)
{
    p2b_map *unseen = p2b_map_new(module->ctx);
    for (size_t i = 0; i < module->ranges.count; i++) {
        p2b_range *range = &module->ranges.at[i];
        if (range->size->role == P2B_DATA_SIZE && range->max != INT64_MAX)
            p2b_map_put_for(unseen, range->size, range);
    }
    P2B_EACH (p2b_node *, node, module->graph->nodes)
        P2B_EACH (p2b_value *, result, p2b_items(&node->result)) {
            if (p2b_is_kind(result, P2B_SCALAR))
                p2b_map_put_for(unseen, result->scalar, NULL);
            for (int axis = 0; result && axis < result->sizes.count; axis++) {
                p2b_range *range = p2b_map_get_for(unseen, result->sizes.at[axis]);
                for (size_t i = 0; range && i < node->argument_count; i++)
                    p2b_visit(node->arguments[i], compare_with_operand, range);
                if (range)
                    p2b_map_put_for(unseen, range->size, NULL);
            }
        }
}
