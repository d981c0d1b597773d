#include "exporters/late_nodes.h"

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
    size_t count = p2b_is_float8(result->dtype) ? 3 : 2; /* an infinity must come back as one */
    return p2b_node_beside(ctx, beside, ONNX_Cast, (p2b_values){arguments, count}, result);
}

static p2b_value *result_beside(p2b_context *ctx, const p2b_node *beside, p2b_op_id op, p2b_value *first,
                                p2b_value *second, p2b_value *result)
{
    return p2b_node_beside(ctx, beside, op, (p2b_values){(p2b_value *[]){first, second}, second ? 2 : 1}, result)
        ->result;
}

/* Every runtime takes a product. A Reshape is for the dtypes that may have no kernel for that. */
p2b_value *p2b_tied(p2b_context *ctx, const p2b_node *beside, p2b_value *x, p2b_value *check)
{
    bool is_scalar = x->sizes.at && !x->sizes.count;
    p2b_value *tied = p2b_typed(ctx, x->dtype, is_scalar ? check->sizes : x->sizes);
    bool multiplies = x->sizes.at && (x->dtype == P2B_FLOAT || x->dtype == P2B_INT32 || x->dtype == P2B_INT64);
    if (multiplies && x->dtype != check->dtype) {
        check = p2b_cast_beside(ctx, beside, check, p2b_typed(ctx, x->dtype, check->sizes))->result;
    } else if (!multiplies && !is_scalar) {
        p2b_value *shape = result_beside(ctx, beside, ONNX_Shape, x, NULL, p2b_typed(ctx, P2B_INT64, (p2b_sizes){0}));
        check = result_beside(ctx, beside, ONNX_Mul, shape, check, p2b_type_of(ctx, shape));
    }
    result_beside(ctx, beside, multiplies ? ONNX_Mul : ONNX_Reshape, x, check, tied);
    return is_scalar ? result_beside(ctx, beside, ONNX_Squeeze, tied, NULL, p2b_type_of(ctx, x)) : tied;
}
