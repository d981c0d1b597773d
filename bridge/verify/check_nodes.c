/* The nodes by which export makes a run fail. They are no part of what the model computes. */
#include <string.h>

#include "bridge/formats/onnx/metadata_write.h"
#include "bridge/verify/verification.h"

static p2b_value *operand(const p2b_node *node, p2b_op_id op, size_t index)
{
    return node && node->op->id == op ? p2b_input(node, index) : NULL;
}

/* `node`, or if that is an `op`, the one that made its operand. */
static const p2b_node *looking_through(const p2b_node *node, p2b_op_id op)
{
    return operand(node, op, 0) ? operand(node, op, 0)->producer : node;
}

/* A check gives 1, which then gets the rank and the dtype of what it guards. */
static bool is_factor(const p2b_value *value)
{
    const p2b_node *check = value ? looking_through(looking_through(value->producer, ONNX_Cast), ONNX_Squeeze) : NULL;
    return operand(check, ONNX_Gather, 1) && strstr(check->origin->node_name, P2B_CHECK_MARK);
}

p2b_value *p2b_passed_on_by(const p2b_node *node)
{
    p2b_op_id op = node->op->id == ONNX_And ? ONNX_And : ONNX_Mul;
    return is_factor(operand(node, op, 1)) ? operand(node, op, 0) : NULL;
}

/* ONNX Runtime quotes the node's name, and then speaks of an index that is out of bounds. */
const char *p2b_explain_error(p2b_context *ctx, const char *error)
{
    const char *mark = strstr(error, P2B_CHECK_MARK), *end = mark ? strstr(mark, "' Status Message") : NULL;
    const char *demand = end ? p2b_after(mark, P2B_CHECK_MARK) : NULL;
    return demand ? p2b_format(ctx, "the check `%.*s` fails", (int)(end - demand), demand) : error;
}
