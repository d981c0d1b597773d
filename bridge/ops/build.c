#include "bridge/ops/build.h"

p2b_value *p2b_value_of_value(p2b_context *ctx, p2b_value *value)
{
    (void)ctx;
    return value;
}

p2b_value *p2b_value_of_integer(p2b_context *ctx, int64_t value)
{
    return p2b_scalar(ctx, p2b_int(ctx, value));
}

p2b_value *p2b_value_of_real(p2b_context *ctx, double value)
{
    return p2b_scalar(ctx, p2b_real(ctx, value));
}

p2b_value *p2b_value_of_truth(p2b_context *ctx, bool value)
{
    return p2b_scalar(ctx, p2b_bool(ctx, value));
}

p2b_node *p2b_node_new(p2b_context *ctx, const p2b_op *op, p2b_graph *graph, const p2b_origin *origin)
{
    const p2b_schema *schema = p2b_schema_of(ctx, op);
    p2b_node *node = P2B_NEW(ctx, p2b_node, 1);
    *node = (p2b_node){op, P2B_NEW(ctx, p2b_value *, schema->count), schema->count, .origin = origin, .graph = graph};
    for (size_t i = 0; i < schema->count; i++)
        node->arguments[i] = schema->at[i].fallback;
    return node;
}

p2b_node *p2b_bare_node(const p2b_call *c, p2b_value *result, p2b_op_id op, p2b_value *const *arguments, size_t count)
{
    p2b_node *node = p2b_node_new(c->ctx, &p2b_ops[op], c->builder->graph, c->node->origin);
    for (size_t i = 0; i < count; i++) {
        bool is_named = p2b_is_kind(arguments[i], P2B_KEYWORD);
        int index = is_named ? p2b_find_parameter(p2b_schema_of(c->ctx, node->op), arguments[i]->name) : (int)i;
        P2B_ENSURE(c->ctx, index >= 0 && (size_t)index < node->argument_count);
        node->arguments[index] = is_named ? arguments[i]->items[0] : arguments[i];
    }
    p2b_set_result(node, result);
    return node;
}

p2b_value *p2b_build(const p2b_call *c, p2b_op_id op, p2b_value *const *arguments, size_t count)
{
    p2b_node *node = p2b_bare_node(c, NULL, op, arguments, count);
    p2b_call call = {c->ctx, c->builder, node};
    if (c->builder->lower)
        return c->builder->lower(&call);
    P2B_ENSURE(c->ctx, node->op->infer);
    p2b_set_result(node, node->op->infer(&call));
    return node->result;
}

p2b_value *p2b_cast(const p2b_call *c, p2b_value *x, p2b_dtype dtype)
{
    if (p2b_is_kind(x, P2B_SCALAR))
        return ATEN(c, scalar_tensor, x, dtype);
    return !x || x->dtype == dtype ? x : ATEN(c, _to_copy, x, dtype);
}

p2b_value *p2b_swap_axes(const p2b_call *c, p2b_value *x, int first, int second)
{
    p2b_sizes order = p2b_axis_list(c->ctx, p2b_axis_range(0, p2b_rank(x)));
    first = p2b_axis(c, first, p2b_rank(x));
    second = p2b_axis(c, second, p2b_rank(x));
    if (first == second)
        return x;
    order.at[first] = p2b_int(c->ctx, second);
    order.at[second] = p2b_int(c->ctx, first);
    return ATEN(c, permute, x, order);
}

p2b_value *p2b_move_axis(const p2b_call *c, p2b_value *x, int from, int to)
{
    from = p2b_axis(c, from, p2b_rank(x));
    to = p2b_axis(c, to, p2b_rank(x));
    if (from == to)
        return x;
    p2b_sizes others = p2b_axis_list(c->ctx, p2b_axis_range(0, p2b_rank(x)) & ~p2b_axis_range(from, from + 1));
    return ATEN(c, permute, x, p2b_sizes_insert(c->ctx, others, to, p2b_int(c->ctx, from)));
}

p2b_sizes p2b_inverse_order(const p2b_call *c, p2b_sizes order)
{
    p2b_sizes inverse = p2b_sizes_new(c->ctx, order.count);
    for (int i = 0; i < order.count; i++) {
        int axis = p2b_axis(c, p2b_static(c, order.at[i], "an axis"), order.count);
        p2b_require(c, !inverse.at[axis], "an axis is listed twice");
        inverse.at[axis] = p2b_int(c->ctx, i);
    }
    return inverse;
}

p2b_value *p2b_along(const p2b_call *c, p2b_value *x, int axis, int rank)
{
    p2b_sizes sizes = p2b_sizes_new(c->ctx, rank - axis);
    for (int i = 0; i < sizes.count; i++)
        sizes.at[i] = i ? p2b_int(c->ctx, 1) : p2b_sizes_product(c->ctx, x->sizes);
    return ATEN(c, view, x, sizes);
}

p2b_value *p2b_iota(const p2b_call *c, p2b_sym *count)
{
    return ATEN(c, arange, 0, count);
}

p2b_value *p2b_flatten(const p2b_call *c, p2b_value *x)
{
    return ATEN(c, view, x, p2b_sizes_product(c->ctx, x->sizes));
}
