/* What a conversion has to tell its user besides one failure: refused operators, and warnings. */
#ifndef P2B_REPORT_H
#define P2B_REPORT_H

#include "bridge/base/text.h"

/* Notes a refusal and goes on, so that all can be listed at once. `reason` may be NULL. */
void p2b_note_refusal(p2b_context *ctx, const char *operator_name, const char *reason, const char *place);
/* Fails with P2B_UNSUPPORTED if any was noted. */
void p2b_fail_if_refused(p2b_context *ctx);

void p2b_warn(p2b_context *ctx, const char *warning);
/* A line to stand under the failure that follows. */
void p2b_add_detail(p2b_context *ctx, const char *detail);

/* The failure with its refusals or, after a success, the warnings. Safe to show on a terminal. */
const char *p2b_report(p2b_context *ctx, p2b_status status);

/* Makes the line printable, and appends it with a line end. */
void p2b_add_line(p2b_context *ctx, p2b_buffer *text, char *line);
char *p2b_describe_refusal(p2b_context *ctx, const p2b_refusal *refusal);

#endif
