/* Fused and quantised operators contain standard ones, whose rules they borrow through a made-up node. */
#include "importers/driver/translation.h"

enum {
    DELEGATED_OPSET = 23
};

static p2b_values arguments_for(p2b_call *c, const char *shared, p2b_value *const *operands, size_t count)
{
    p2b_values arguments = {0};
    for (size_t i = 0; i < count; i++) {
        p2b_value *argument = operands[i];
        if (p2b_is_kind(argument, P2B_TENSOR)) {
            argument = p2b_type_of(c->ctx, argument);
            p2b_map_put_for(p2b_translation_of(c)->translated, argument, operands[i]);
        }
        if (!p2b_is_kind(argument, P2B_KEYWORD) || argument->items[0])
            P2B_PUSH(c->ctx, arguments, argument);
    }
    for (size_t i = p2b_input_count(c->node); i < c->node->argument_count; i++)
        if (p2b_has_word(shared, c->node->arguments[i]->name))
            P2B_PUSH(c->ctx, arguments, c->node->arguments[i]);
    p2b_skip(c, shared);
    return arguments;
}

p2b_value *p2b_delegate(p2b_call *c, const char *name, const char *shared, p2b_value *const *operands, size_t count)
{
    p2b_context *ctx = c->ctx;
    p2b_values arguments = arguments_for(c, shared, operands, count);
    p2b_node node = {p2b_onnx_op(ctx, "", name, ""),
                     arguments.at,
                     arguments.count,
                     LIST(c, p2b_typed(ctx, P2B_NO_DTYPE, (p2b_sizes){0})),
                     c->node->origin,
                     c->node->graph,
                     .opset = DELEGATED_OPSET};
    p2b_reading reading = {{ctx, c->builder, &node},
                           p2b_map_get_for(p2b_translation_of(c)->rules, node.op),
                           P2B_NEW(ctx, bool, arguments.count)};
    p2b_value *result = p2b_run_rule(&reading);
    return p2b_items(&result).at[0];
}
