#include "bridge/passes/passes.h"

#include "bridge/base/report.h"

bool p2b_note_if_refused(p2b_context *ctx, const p2b_node *node, void (*body)(void *), void *data)
{
    p2b_status status = p2b_guard(ctx, body, data);
    if (status == P2B_OK)
        return true;
    const char *place = p2b_describe_origin(ctx, node->origin);
    if (status != P2B_UNSUPPORTED)
        p2b_fail(ctx, status, "%s (%s %s)", ctx->message, node->origin->operator_name, place);
    p2b_note_refusal(ctx, node->origin->operator_name, ctx->message, place);
    return false;
}
