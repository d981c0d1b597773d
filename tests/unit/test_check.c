#include "bridge/ops/op.h"
#include "bridge/passes/passes.h"
#include "tests/unit/support.h"

static p2b_value *vector(p2b_sym *size)
{
    return p2b_typed(ctx, P2B_FLOAT, (p2b_sizes){p2b_duplicate(ctx, &size, 1, sizeof(p2b_sym *)), 1});
}

static p2b_value *append(p2b_graph *graph, p2b_value *operand, p2b_sym *size)
{
    static const p2b_origin ORIGIN = {"NonZero", "found"};
    p2b_node node = {&p2b_ops[ONNX_NonZero], p2b_list(ctx, &operand, 1)->items, 1, .origin = &ORIGIN, .graph = graph};
    P2B_PUSH(ctx, graph->nodes, p2b_duplicate(ctx, &node, 1, sizeof node));
    p2b_set_result(graph->nodes.at[graph->nodes.count - 1], vector(size));
    return graph->nodes.at[graph->nodes.count - 1]->result;
}

/* An input of 2*s0 elements, and an output of u0. */
static p2b_module *sound_module(void)
{
    p2b_module *module = p2b_duplicate(ctx, &(p2b_module){ctx, P2B_NEW(ctx, p2b_graph, 1)}, 1, sizeof *module);
    p2b_sym *given = p2b_symbol(ctx, "s0", P2B_INT64, 1, 9), *found = p2b_symbol(ctx, "u0", P2B_INT64, 3, 18);
    P2B_PUSH(ctx, module->graph->inputs, vector(p2b_sym_times(given, 2)));
    P2B_PUSH(ctx, module->graph->outputs, append(module->graph, module->graph->inputs.at[0], found));
    P2B_PUSH(ctx, module->ranges, ((p2b_range){given, 2, 9}));
    P2B_PUSH(ctx, module->ranges, ((p2b_range){p2b_sym_times(given, 2), 4, 18}));
    P2B_PUSH(ctx, module->ranges, ((p2b_range){found, 3, 18}));
    p2b_check(module);
    return module;
}

TEST(a_new_symbol_needs_a_range)
{
    p2b_module *module = sound_module();
    append(module->graph, module->graph->inputs.at[0], p2b_sym_plus(p2b_symbol(ctx, "u1", P2B_INT64, 0, 5), 1));
    assert_fails(P2B_INVALID, "the range of u1 is missing", p2b_check(module));
    p2b_update_ranges(module);
    p2b_check(module);
    assert_int_equal(module->ranges.at[3].max, 5);
}

TEST(a_symbol_in_a_subgraph_needs_one_too)
{
    p2b_module *module = sound_module();
    p2b_graph *body = P2B_NEW(ctx, p2b_graph, 1);
    append(body, module->graph->inputs.at[0], p2b_symbol(ctx, "u1", P2B_INT64, 0, 5));
    module->graph->nodes.at[0]->arguments[0] = p2b_subgraph(ctx, body);
    assert_fails(P2B_INVALID, "the range of u1 is missing", p2b_check(module));
}

TEST(a_range_goes_with_its_symbol)
{
    p2b_module *module = sound_module();
    module->graph->nodes.count = module->graph->outputs.count = 0;
    assert_fails(P2B_INVALID, "the range of u0 is stale: no value", p2b_check(module));
    p2b_update_ranges(module);
    p2b_check(module);
    assert_int_equal(module->ranges.count, 2);
}

TEST(cleaning_drops_the_range_of_an_unused_result)
{
    p2b_module *module = sound_module();
    module->graph->outputs.at[0] = module->graph->inputs.at[0];
    p2b_drop_unused_nodes(module);
    p2b_check(module);
    assert_int_equal(module->ranges.count, 2);
}

TEST(a_range_agrees_with_the_bounds_that_passes_use)
{
    p2b_module *module = sound_module();
    module->ranges.at[0].max = 8;
    assert_fails(P2B_INVALID, "the range of s0 is stale: the symbol has other bounds", p2b_check(module));
    module = sound_module();
    module->ranges.at[2].min = 4;
    assert_fails(P2B_INVALID, "the range of u0 is stale", p2b_check(module));
    module = sound_module();
    module->ranges.at[1] = module->ranges.at[0];
    assert_fails(P2B_INVALID, "recorded twice", p2b_check(module));
}

TEST(values_are_defined_once_and_before_their_uses)
{
    p2b_module *module = sound_module();
    module->graph->nodes.at[0]->arguments[0] = module->graph->outputs.at[0];
    assert_fails(P2B_INVALID, "`found` is used where it is not defined", p2b_check(module));
    module = sound_module();
    P2B_PUSH(ctx, module->graph->nodes, module->graph->nodes.at[0]);
    assert_fails(P2B_INVALID, "`found` is defined twice", p2b_check(module));
}

TEST(a_sanitizer_build_checks_between_passes)
{
    p2b_module *module = sound_module();
    module->ranges.count--;
#ifdef __SANITIZE_ADDRESS__
    assert_fails(P2B_INVALID, "broken after lower: the range of u0 is missing", p2b_check_after(module, "lower"));
#endif
}

RUN_TESTS(CASE(a_new_symbol_needs_a_range), CASE(a_symbol_in_a_subgraph_needs_one_too),
          CASE(a_range_goes_with_its_symbol), CASE(cleaning_drops_the_range_of_an_unused_result),
          CASE(a_range_agrees_with_the_bounds_that_passes_use), CASE(values_are_defined_once_and_before_their_uses),
          CASE(a_sanitizer_build_checks_between_passes))
