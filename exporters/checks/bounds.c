/* Expressions are simplified by their symbols' bounds, so a run has to check those. A condition on a bound would be
 * simplified away too, and is therefore put on a stand-in that has the same value and no bounds. */
#include <string.h>

#include "bridge/base/report.h"
#include "bridge/formats/pt2/guards.h"
#include "bridge/ir/sym_text.h"
#include "exporters/checks/checks.h"

static p2b_sym *stand_in(const p2b_call *c, p2b_sym *size)
{
    p2b_sym *unbounded = p2b_unbounded(c, size);
    p2b_map *words = p2b_exporter_of(c)->size_words;
    p2b_map_put_for(words, unbounded, p2b_sym_print_briefly(size, words));
    return unbounded;
}

static void check_range(const p2b_call *c, p2b_sym *symbol, bool is_size)
{
    const p2b_range *recorded = p2b_map_get_for(p2b_exporter_of(c)->ranges, symbol);
    if (!recorded || symbol->dtype != P2B_INT64)
        return;
    p2b_sym *number = stand_in(c, symbol);
    if (symbol->min > (is_size ? 0 : INT64_MIN))
        p2b_demand_sizes(c, p2b_sym_at_most(p2b_int(c->ctx, symbol->min), number), NULL);
    /* PyTorch's bound on any size is one below the largest integer. */
    if (symbol->max < INT64_MAX - is_size && !recorded->has_implied_max)
        p2b_demand_sizes(c, p2b_sym_at_most(number, p2b_int(c->ctx, symbol->max)), NULL);
}

void p2b_check_found(const p2b_call *c, p2b_value *result, int axis, p2b_sym *recorded, bool was_known)
{
    if (!was_known) {
        p2b_map_put_for(p2b_exporter_of(c)->size_words, recorded,
                        axis < 0 ? c->node->origin->node_name
                                 : p2b_format(c->ctx, "%s.size(%d)", c->node->origin->node_name, axis));
        if (recorded->name)
            check_range(c, recorded, axis >= 0);
        return;
    }
    if (axis >= 0
            ? !p2b_is_from_data(c, result->sizes.at[axis])
            : result->kind != P2B_TENSOR || p2b_is_folded(result) || (recorded->dtype == P2B_DOUBLE && recorded->name))
        return;
    p2b_sym *found =
        axis >= 0 ? result->sizes.at[axis] : p2b_fresh_symbol(c->ctx, recorded->dtype, INT64_MIN, INT64_MAX);
    if (axis < 0)
        p2b_note_source(c, found, result, -1);
    p2b_demand_sizes(c, p2b_sym_equal(found, recorded),
                     p2b_format(c->ctx, axis < 0 ? "%s == %s" : "the size of %s == %s", c->node->origin->node_name,
                                p2b_sym_print_briefly(recorded, p2b_exporter_of(c)->size_words)));
}

typedef struct {
    const p2b_call *c;
    p2b_map *stand_ins; /* by each symbol that an input has told so far */
} inputs_seen;

/* Returns how many symbols of `size` are new. */
static int check_new_symbols(const inputs_seen *seen, p2b_sym *size, bool is_axis)
{
    int count = 0;
    for (size_t i = 0; i < size->count; i++)
        count += check_new_symbols(seen, size->operands[i], false);
    if (!size->name || p2b_map_get_for(seen->stand_ins, size))
        return count;
    p2b_map_put_for(seen->stand_ins, size, stand_in(seen->c, size));
    check_range(seen->c, size, is_axis);
    return 1;
}

/* An axis of -1 stands for an input that is a number. */
static void check_size(const inputs_seen *seen, p2b_sym *size, p2b_value *input, int axis, const char *word)
{
    const p2b_call *c = seen->c;
    p2b_map *words = p2b_exporter_of(c)->size_words;
    int64_t scale = 0, shift;
    if (size->name && !p2b_map_get_for(words, size))
        p2b_map_put_for(words, size, word);
    bool defines_symbol = check_new_symbols(seen, size, axis >= 0) && p2b_sym_linear(size, &scale, &shift);
    if (size->dtype != P2B_INT64 || (defines_symbol && scale == 1))
        return;
    p2b_sym *actual = p2b_fresh_symbol(c->ctx, P2B_INT64, INT64_MIN, INT64_MAX);
    p2b_note_source(c, actual, input, axis);
    p2b_map_put_for(words, actual, word);
    p2b_demand_sizes(c, p2b_sym_equal(actual, p2b_sym_substitute(size, seen->stand_ins)), NULL);
}

static void check_axes(const inputs_seen *seen, const p2b_module *module, bool are_derived)
{
    P2B_EACH (p2b_value *, input, module->graph->inputs)
        for (int axis = 0; p2b_is_kind(input, P2B_TENSOR) && axis < p2b_rank(input); axis++) {
            p2b_sym *size = input->sizes.at[axis];
            if (!p2b_is_static(size) && are_derived == (size->count > 0))
                check_size(seen, size, p2b_resolve(input), axis,
                           p2b_format(module->ctx, "%s.size(%d)", module->input_names.at[input_index], axis));
        }
}

typedef struct {
    const p2b_call *c;
    const char *expression;
    const p2b_map *as_traced;
} guarding;

static void demand_guard(void *data)
{
    const guarding *guard = data;
    p2b_sym *condition = p2b_sym_parse(guard->c->ctx, guard->expression);
    if (!p2b_is(p2b_sym_substitute(condition, guard->as_traced), true))
        p2b_demand_sizes(guard->c, condition, NULL);
}

/* Stand-ins of at least 2. A guard that holds for them only restates what tracing assumed, and batch 1 must run. */
static p2b_map *sizes_as_traced(const p2b_call *c, const p2b_module *module)
{
    p2b_map *stand_ins = p2b_map_new(c->ctx);
    for (size_t i = 0; i < module->ranges.count; i++) {
        const p2b_range *range = &module->ranges.at[i];
        if (range->size->name && range->size->dtype == P2B_INT64 && range->min == 2 && range->size->max >= 2)
            p2b_map_put_for(stand_ins, range->size, p2b_fresh_symbol(c->ctx, P2B_INT64, 2, range->size->max));
    }
    return stand_ins;
}

/* An ONNX input has no strides, and the rules do not depend on those. */
static bool is_about_memory(const char *guard)
{
    return strstr(guard, ".stride()") || strstr(guard, ".storage_offset()") || strstr(guard, "._base.");
}

static void check_guards(const p2b_call *c, const p2b_module *module)
{
    p2b_map *named = p2b_map_new(c->ctx);
    P2B_EACH (const char *, name, module->input_names)
        p2b_map_put(named, name, (void *)&module->graph->inputs.at[name_index]);
    p2b_guarded_inputs inputs =
        p2b_inputs_for_guards(c->ctx, module->graph->inputs, named, module->input_tree, module->argument_names);
    const p2b_map *as_traced = sizes_as_traced(c, module);
    P2B_EACH (const char *, text, module->guards) {
        guarding guard = {c, p2b_guard_as_expression(c->ctx, text, &inputs), as_traced};
        if (guard.expression ? !p2b_succeeds(c->ctx, demand_guard, &guard) : !is_about_memory(text))
            p2b_note_refusal(
                c->ctx, "a guard",
                p2b_format(c->ctx, "`%.200s` cannot be checked; --assume-valid-inputs leaves it out", text),
                "on the inputs");
    }
}

/* In the order in which lowering takes the symbols from the inputs. */
void p2b_check_inputs(const p2b_call *c, const p2b_module *module)
{
    inputs_seen seen = {c, p2b_map_new(c->ctx)};
    if (p2b_trusts_inputs(c))
        return;
    check_axes(&seen, module, false);
    P2B_EACH (p2b_value *, input, module->graph->inputs)
        if (p2b_is_fed(input) && input->kind == P2B_SCALAR)
            check_size(&seen, input->scalar, c->builder->graph->inputs.at[input_index], -1,
                       module->input_names.at[input_index]);
    check_axes(&seen, module, true);
    if (module->guards.count && !module->has_inherited_guards)
        check_guards(c, module);
}
