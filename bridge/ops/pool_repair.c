#include "bridge/ops/pool_repair.h"

#include "bridge/base/text.h"
#include "bridge/weights/stream.h"

enum {
    MOST_WEIGHTS = 1 << 16
};

/* An input of the node that made `x`, if its operator is `name`. */
static const p2b_value *input_of(const p2b_value *x, const char *name, size_t index)
{
    const p2b_node *node = p2b_is_kind(x, P2B_TENSOR) ? x->producer : NULL;
    bool matches = node && p2b_same_text(node->op->name, name) && index < node->argument_count;
    return matches && p2b_is_kind(node->arguments[index], P2B_TENSOR) ? node->arguments[index] : NULL;
}

static const p2b_value *before(const p2b_value *x, const char *name)
{
    return input_of(x, name, 0) ? input_of(x, name, 0) : x;
}

bool p2b_is_trace(p2b_context *ctx, const p2b_value *x)
{
    const p2b_value *weight = before(input_of(x, "Conv", 1), "Expand");
    const p2b_tensor *tensor = weight && !input_of(x, "Conv", 2) ? weight->tensor : NULL;
    if (!tensor || p2b_blob_of(tensor) || tensor->dtype != P2B_FLOAT || !tensor->count || tensor->count > MOST_WEIGHTS)
        return false;
    const void *elements = p2b_tensor_load(ctx, tensor);
    for (int64_t i = 0; i < tensor->count; i++)
        if (p2b_load(P2B_FLOAT, elements, i).real != P2B_TRACE_WEIGHT)
            return false;
    return true;
}

static bool has_setting(const p2b_node *node, const char *name, double number)
{
    const p2b_value *setting = p2b_attribute(node, name);
    return p2b_is_kind(setting, P2B_SCALAR) && p2b_is(setting->scalar, number);
}

bool p2b_is_pool_factor(const p2b_value *x)
{
    x = before(before(x, "Cast"), "Add");
    return input_of(x, "HardSigmoid", 0) && has_setting(x->producer, "alpha", P2B_PRESENCE_SLOPE) &&
           has_setting(x->producer, "beta", P2B_PRESENCE_OFFSET);
}
