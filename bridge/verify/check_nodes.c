#include "bridge/verify/check_nodes.h"

#include <string.h>

#include "bridge/formats/onnx/metadata_write.h"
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

static const p2b_value *before(const p2b_value *value, const char *op)
{
    return operand(maker(value), op, 0) ? operand(maker(value), op, 0) : value;
}

/* A check gives 1, which then gets the rank and the dtype of what it guards. */
static bool is_factor(const p2b_value *value)
{
    return is_check(maker(before(before(value, "Cast"), "Squeeze")));
}

p2b_value *p2b_passed_on_by(const p2b_node *node)
{
    const char *op = operand(node, "And", 1) ? "And" : "Mul";
    return is_factor(operand(node, op, 1)) ? operand(node, op, 0) : NULL;
}

/* ONNX Runtime quotes the node's name, and then speaks of an index that is out of bounds. */
const char *p2b_explain_error(p2b_context *ctx, const char *error)
{
    const char *mark = strstr(error, P2B_CHECK_MARK), *end = mark ? strstr(mark, "' Status Message") : NULL;
    const char *demand = end ? p2b_after(mark, P2B_CHECK_MARK) : NULL;
    return demand ? p2b_format(ctx, "the check `%.*s` fails", (int)(end - demand), demand) : error;
}
