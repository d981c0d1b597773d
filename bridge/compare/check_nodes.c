#include "bridge/compare/check_nodes.h"

#include <string.h>

#include "bridge/formats/onnx_metadata.h"
#include "bridge/ops/op.h"

static p2b_value *operand(const p2b_node *node, const char *op, size_t index)
{
    bool has_it = node && p2b_same_text(node->op->name, op) && index < node->argument_count;
    return has_it && p2b_is_kind(node->arguments[index], P2B_TENSOR) ? node->arguments[index] : NULL;
}

static const p2b_node *maker(const p2b_value *value)
{
    return value ? value->producer : NULL;
}

static bool is_check(const p2b_node *node)
{
    return operand(node, "Gather", 1) && strstr(node->origin->node_name, P2B_CHECK_MARK);
}

/* A check gives 1. Several are multiplied, and then cast to the dtype of what they guard. */
static bool is_factor(const p2b_value *value)
{
    const p2b_node *node = maker(operand(maker(value), "Cast", 0) ? operand(maker(value), "Cast", 0) : value);
    const p2b_node *earlier = maker(operand(node, "Mul", 0));
    return is_check(node) || (is_check(maker(operand(node, "Mul", 1))) &&
                              (is_check(earlier) || is_check(maker(operand(earlier, "Mul", 1)))));
}

/* A product with the factor, or a Reshape to it or to a shape times it. */
static p2b_value *tied_by(const p2b_node *node)
{
    const p2b_value *shape = operand(node, "Reshape", 1);
    if (is_factor(shape) || is_factor(operand(maker(shape), "Mul", 1)))
        return operand(node, "Reshape", 0);
    return is_factor(operand(node, "Mul", 1)) ? operand(node, "Mul", 0) : NULL;
}

p2b_value *p2b_passed_on_by(const p2b_node *node)
{
    bool restores_scalar = operand(node, "Squeeze", 0) && !operand(node, "Squeeze", 1);
    return tied_by(restores_scalar ? maker(node->arguments[0]) : node);
}

/* ONNX Runtime quotes the node's name, and then speaks of an index that is out of bounds. */
const char *p2b_explain_error(p2b_context *ctx, const char *error)
{
    const char *mark = strstr(error, P2B_CHECK_MARK), *end = mark ? strstr(mark, "' Status Message") : NULL;
    const char *demand = end ? p2b_after(mark, P2B_CHECK_MARK) : NULL;
    return demand ? p2b_format(ctx, "the check `%.*s` fails", (int)(end - demand), demand) : error;
}
