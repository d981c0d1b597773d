/* Size expressions for a program that is not written from the IR. */
#ifndef P2B_PT2_EXPRESSIONS_H
#define P2B_PT2_EXPRESSIONS_H

#include "bridge/formats/pt2/writer.h"

/* A writer that serves only p2b_number_record and p2b_record_with_layout. */
p2b_pt2_writer *p2b_expression_writer(p2b_context *ctx);
/* Whether each symbol has a name of PyTorch's, such as s0, u3 or zuf1. Only those may reach an archive. */
bool p2b_has_plain_symbols(p2b_sym *sym);
/* Notes that a symbol such as s0, which is the size of an input, is at least 1. Does nothing to other text. */
void p2b_declare_plain_symbol(p2b_context *ctx, const char *name);

#endif
