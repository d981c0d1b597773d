#include "exporters/builder/late_nodes.h"

#include "bridge/ops/build.h"

p2b_node *p2b_node_beside(p2b_context *ctx, const p2b_node *beside, p2b_op_id op, p2b_values arguments,
                          p2b_value *result)
{
    p2b_node *node = P2B_NEW(ctx, p2b_node, 1);
    *node = (p2b_node){&p2b_ops[op], p2b_duplicate(ctx, arguments.at, arguments.count, sizeof(p2b_value *)),
                       arguments.count, .origin = beside->origin, .graph = beside->graph};
    p2b_set_result(node, result);
    return node;
}

p2b_node *p2b_cast_beside(p2b_context *ctx, const p2b_node *beside, p2b_value *x, p2b_value *result)
{
    p2b_value *arguments[] = {x, p2b_keyword(ctx, "to", p2b_value_of_integer(ctx, result->dtype)),
                              p2b_keyword(ctx, "saturate", p2b_value_of_integer(ctx, 0))};
    size_t count = p2b_float8_overflows(result->dtype) ? 3 : 2;
    return p2b_node_beside(ctx, beside, ONNX_Cast, (p2b_values){arguments, count}, result);
}

/* A product, since tract loads no Reshape or Expand with such a shape. */
p2b_value *p2b_tied(p2b_context *ctx, const p2b_node *beside, p2b_value *x, p2b_value *check)
{
    if (!x->sizes.count)
        check = p2b_node_beside(ctx, beside, ONNX_Squeeze, (p2b_values){&check, 1},
                                p2b_typed(ctx, check->dtype, p2b_sizes_new(ctx, 0)))
                    ->result;
    if (x->dtype != check->dtype)
        check = p2b_cast_beside(ctx, beside, check, p2b_typed(ctx, x->dtype, check->sizes))->result;
    return p2b_node_beside(ctx, beside, x->dtype == P2B_BOOL ? ONNX_And : ONNX_Mul,
                           (p2b_values){(p2b_value *[]){x, check}, 2}, p2b_type_of(ctx, x))
        ->result;
}
