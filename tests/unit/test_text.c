#include "bridge/formats/pt2/read.h"
#include "bridge/ops/build.h"
#include "bridge/passes/passes.h"
#include "bridge/text/text.h"
#include "tests/unit/support.h"

#define HEADER "# pt2bridge text 1\n"

static const char *printed(const p2b_module *module)
{
    FILE *stream = fopen("printed.ir", "wb");
    p2b_print_module(module, stream, true);
    assert_int_equal(fclose(stream), 0);
    return read_file("printed.ir").at;
}

/* With symbols of its own. */
static p2b_module *parsed(const char *text)
{
    const char *path = p2b_format(ctx, "given-%zu.ir", count_files()); /* earlier ones are still open */
    write_file(path, text);
    return p2b_parse_module(p2b_context_within(ctx), path);
}

static p2b_module *assert_prints_as(const p2b_module *module, const char *text)
{
    assert_string_equal(printed(module), text);
    p2b_module *again = parsed(text);
    p2b_check(again);
    assert_string_equal(printed(again), text);
    return again;
}

TEST(an_archive_comes_back_as_the_reader_leaves_it)
{
    p2b_module *module = p2b_read_archive(p2b_archive_open(ctx, p2b_file_open(ctx, SAMPLE_ARCHIVE)));
    const p2b_module *again = assert_prints_as(module, printed(module));
    assert_int_equal(again->weights.count, module->weights.count);
    assert_int_equal(again->graph->nodes.count, module->graph->nodes.count);
    P2B_EACH (p2b_node *, node, module->graph->nodes)
        assert_ptr_equal(again->graph->nodes.at[node_index]->op, node->op);
}

TEST(aten_nodes_are_bound_to_their_schemas)
{
    static const char TEXT[] = HEADER "graph(%x : Float(s0, 2),\n"
                                      "      %mode : str(\"a\")):\n"
                                      "  = prim::Range[size=\"s0\", min=3, max=8, example=4]()\n"
                                      "  = prim::Range[size=\"?7\", min=1, max=5]()\n"
                                      "  %b : Float(2) = prim::Buffer[key=\"b\", value={1.0, 2.0}]()\n"
                                      "  %b_1 : Float(2) = prim::Buffer[key=\"tied\", shares=%b]()\n"
                                      "  %v : Float(2*s0) = aten::view(%x, [int(2*s0)]), scope: a.b\n"
                                      "  %w : Float(s0, 2) = aten::add_(%x, %b, 2)\n"
                                      "  %d : Double(s0, 2) = aten::_to_copy(%w, float64), keeps_dtype\n"
                                      "  [%p : Float(s0), %q : Float(s0, offset=s0)] = aten::chunk(%v, 2)\n"
                                      "  %n : Long(?7, 1) = aten::nonzero(%p)\n"
                                      "  %c : Float(2) = higher_order::cond(bool(4<s0), block0, block1, [])\n"
                                      "    block0():\n"
                                      "      %e : Float(2) = aten::mul(%b, {3.0} : Float())\n"
                                      "      -> (%e)\n"
                                      "    block1():\n"
                                      "      -> (%b)\n"
                                      "  = prim::Update(%b, %c)\n"
                                      "  return (%d, %n, int(s0))\n";
    const p2b_module *module = assert_prints_as(parsed(TEXT), TEXT);
    p2b_node **nodes = module->graph->nodes.at;
    assert_int_equal(nodes[1]->op->id, ATEN_add);
    assert_ptr_equal(nodes[1]->written, module->graph->inputs.at[0]);
    assert_true(p2b_is(nodes[1]->arguments[2]->scalar, 2));
    assert_true(p2b_is(nodes[2]->arguments[1]->scalar, P2B_DOUBLE));
    assert_ptr_equal(module->weights.at[1]->tied_to, module->weights.at[0]);
    assert_int_equal(nodes[4]->result->sizes.at[0]->max, 5);
    assert_string_equal(p2b_fresh_symbol(module->ctx, P2B_INT64, 0, 9)->name, "?8");
}

static p2b_value *add_node(p2b_graph *graph, p2b_op_id op, const char *name, p2b_value *const *arguments, size_t count)
{
    p2b_node *node = P2B_NEW(ctx, p2b_node, 1);
    *node = (p2b_node){&p2b_ops[op], p2b_list(ctx, arguments, count)->items, count, .graph = graph};
    p2b_set_result(node, p2b_typed(ctx, P2B_FLOAT, (p2b_sizes){0}));
    node->result->name = name;
    P2B_PUSH(ctx, graph->nodes, node);
    return node->result;
}

TEST(onnx_values_get_distinct_names_and_stay_as_they_are)
{
    const p2b_call *c = &(p2b_call){ctx};
    p2b_module module = {ctx, P2B_NEW(ctx, p2b_graph, 1)};
    p2b_value *x = p2b_typed(ctx, P2B_FLOAT, p2b_sizes_of(ctx, 1, &(int64_t){2}));
    p2b_value *stale = p2b_type_of(ctx, x), *zero = p2b_constant(ctx, p2b_tensor_new(ctx, P2B_FLOAT, 0, &(int64_t){0}));
    x->name = "x";
    stale->replacement = add_node(module.graph, ONNX_Elu, "x", P2B_VALUES(c, x, KEY(c, alpha, 0.1)));
    p2b_value *y = add_node(module.graph, ONNX_Clip, NULL, P2B_VALUES(c, stale, NULL, zero));
    y->producer->demand = "x > 0";
    y->producer->must_stay = true;
    P2B_PUSH(ctx, module.graph->inputs, x);
    P2B_PUSH(ctx, module.graph->outputs, y);
    const p2b_module *again = assert_prints_as(
        &module, HEADER "graph(%x : Float(2)):\n"
                        "  %x_1 : Float = onnx::Elu[alpha=0.1](%x)\n"
                        "  %0 : Float = onnx::Clip(%x_1, None, {0.0} : Float()), demand: \"x > 0\", must_stay\n"
                        "  return (%0)\n");
    assert_ptr_equal(y->producer->arguments[0], stale);
    assert_null(y->name);
    const p2b_node *clip = again->graph->nodes.at[1];
    assert_int_equal(clip->op->id, ONNX_Clip);
    assert_ptr_equal(clip->result, again->graph->outputs.at[0]);
    assert_non_null(clip->arguments[2]->tensor->elements);
    assert_int_equal(again->opset, 0);
}

TEST(initializers_become_weights_and_constant_nodes_values)
{
    const p2b_module *module = parsed(HEADER "graph(%x : Float(n)):\n"
                                             "  = prim::Opset[version=20]()\n"
                                             "  %w : Float(1) = prim::Initializer[value={2}]()\n"
                                             "  %c : Float(1) = onnx::Constant[value=<Tensor 0000803f>]()\n"
                                             "  %y : Float(n) = onnx::Sum(%x, %w, %c)\n"
                                             "  return (%y)\n");
    assert_non_null(module->graph->nodes.at[0]->arguments[2]->tensor->elements);
    assert_prints_as(module, HEADER "graph(%x : Float(n)):\n"
                                    "  = prim::Opset[version=20]()\n"
                                    "  %w : Float(1) = prim::Parameter[key=\"w\", value={2.0}]()\n"
                                    "  %c : Float(1) = prim::Constant[value={1.0}]()\n"
                                    "  %y : Float(n) = onnx::Sum(%x, %w, %c)\n"
                                    "  return (%y)\n");
}

RUN_TESTS(CASE(an_archive_comes_back_as_the_reader_leaves_it), CASE(aten_nodes_are_bound_to_their_schemas),
          CASE(onnx_values_get_distinct_names_and_stay_as_they_are),
          CASE(initializers_become_weights_and_constant_nodes_values))
