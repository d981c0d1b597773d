#include "bridge/base/progress.h"

enum {
    BYTES_BETWEEN_REPORTS = 1 << 20
};

void p2b_expect_bytes(p2b_context *ctx, int64_t bytes)
{
    p2b_progress *progress = &p2b_outermost(ctx)->progress;
    if (__builtin_add_overflow(progress->total, bytes, &progress->total))
        progress->total = INT64_MAX;
}

void p2b_advance(p2b_context *ctx, int64_t bytes)
{
    p2b_progress *progress = &p2b_outermost(ctx)->progress;
    int64_t before = progress->done;
    if (!progress->total)
        return;
    progress->done += bytes < progress->total - before ? bytes : progress->total - before;
    if (progress->done == progress->total || progress->done / BYTES_BETWEEN_REPORTS != before / BYTES_BETWEEN_REPORTS)
        p2b_poll(ctx);
    if (progress->done == progress->total)
        progress->done = progress->total = 0;
}

void p2b_poll(p2b_context *ctx)
{
    const p2b_progress *progress = &p2b_outermost(ctx)->progress;
    if (progress->function && progress->function(progress->data, progress->done, progress->total))
        p2b_fail(ctx, P2B_SYSTEM, "cancelled");
}
