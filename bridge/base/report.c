#include "bridge/base/report.h"

#include "bridge/base/map.h"
#include "bridge/base/text.h"
#include "bridge/base/unicode.h"

void p2b_note_refusal(p2b_context *ctx, const char *operator_name, const char *reason, const char *place)
{
    if (!ctx->refusals_by_cause)
        ctx->refusals_by_cause = p2b_map_new(ctx);
    const char *cause = p2b_format(ctx, "%s %s", operator_name, reason ? reason : "");
    p2b_refusal *refusal = p2b_map_get(ctx->refusals_by_cause, cause);
    if (!refusal) {
        refusal = P2B_NEW(ctx, p2b_refusal, 1);
        *refusal = (p2b_refusal){operator_name, reason ? p2b_format(ctx, "%s", reason) : NULL, place, 0};
        p2b_map_put(ctx->refusals_by_cause, cause, refusal);
        P2B_PUSH(ctx, ctx->refusals, refusal);
    }
    refusal->uses++;
}

void p2b_fail_if_refused(p2b_context *ctx)
{
    if (ctx->refusals.count)
        p2b_fail(ctx, P2B_UNSUPPORTED, "the model uses unsupported operators:");
}

void p2b_warn(p2b_context *ctx, const char *warning)
{
    P2B_PUSH(ctx, ctx->warnings, warning);
}

void p2b_add_detail(p2b_context *ctx, const char *detail)
{
    p2b_context *whole = p2b_outermost(ctx);
    P2B_PUSH(whole, whole->details, p2b_format(whole, "  %s", detail));
}

void p2b_add_line(p2b_context *ctx, p2b_buffer *text, char *line)
{
    p2b_make_printable(line);
    p2b_append(ctx, text, "%s\n", line);
}

char *p2b_describe_refusal(p2b_context *ctx, const p2b_refusal *refusal)
{
    return p2b_format(ctx, "  %s (%zu %s) %s%s%s", refusal->operator_name, refusal->uses,
                      refusal->uses == 1 ? "use" : "uses", refusal->place, refusal->reason ? ": " : "",
                      refusal->reason ? refusal->reason : "");
}

const char *p2b_report(p2b_context *ctx, p2b_status status)
{
    p2b_buffer report = {0};
    if (status != P2B_OK)
        p2b_add_line(ctx, &report, ctx->message);
    for (size_t i = 0; status != P2B_OK && ctx->excerpt[0] && i < P2B_COUNT(ctx->excerpt); i++)
        p2b_add_line(ctx, &report, p2b_format(ctx, "%s", ctx->excerpt[i]));
    for (size_t i = 0; status == P2B_INVALID && i < ctx->details.count; i++)
        p2b_add_line(ctx, &report, p2b_format(ctx, "%s", ctx->details.at[i]));
    for (size_t i = 0; status == P2B_UNSUPPORTED && i < ctx->refusals.count; i++)
        p2b_add_line(ctx, &report, p2b_describe_refusal(ctx, ctx->refusals.at[i]));
    for (size_t i = 0; status == P2B_OK && i < ctx->warnings.count; i++)
        p2b_add_line(ctx, &report, p2b_format(ctx, "warning: %s", ctx->warnings.at[i]));
    return report.count ? p2b_substring(ctx, report.at, report.count - 1) : "";
}
