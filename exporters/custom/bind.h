/* Lowers the operators that --rules defines. */
#ifndef P2B_CUSTOM_BIND_H
#define P2B_CUSTOM_BIND_H

#include "exporters/builder/rule.h"

/* For every node whose operator is a p2b_defined_op. */
extern const p2b_rule p2b_user_rule;

/* Moves the nodes of a function's expanded body into the open graph, checked against their schemas. */
void p2b_inline_body(const p2b_call *c, p2b_graph *body);

#endif
