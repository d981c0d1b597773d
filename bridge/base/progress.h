/* Tells the caller's function how far the work is. Whatever reaches that function may fail: it can cancel the call. */
#ifndef P2B_PROGRESS_H
#define P2B_PROGRESS_H

#include "bridge/base/context.h"

/* Adds to the bytes that the current step has to do. The step ends when they are done. */
void p2b_expect_bytes(p2b_context *ctx, int64_t bytes);
/* Cheap enough for each small piece. Only the thread that made the call may use these. */
void p2b_advance(p2b_context *ctx, int64_t bytes);
/* For long work that moves no expected bytes. */
void p2b_poll(p2b_context *ctx);

#endif
