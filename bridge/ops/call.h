/* Reading an ATen node's arguments by name. Each read is noted, so a driver can refuse a node whose rule forgot one.
 * An argument of the wrong kind is P2B_INVALID; a symbolic one where a static one is needed is P2B_UNSUPPORTED. */
#ifndef P2B_CALL_H
#define P2B_CALL_H

#include "bridge/ops/aten_schema.h"

typedef struct p2b_builder p2b_builder;

struct p2b_call {
    p2b_context *ctx;
    p2b_builder *builder;
    p2b_node *node;
    uint32_t read;
};

/* A set of axes, a bit for each. */
typedef uint64_t p2b_axes;

_Noreturn void p2b_refuse(const p2b_call *c, const char *reason, ...) P2B_PRINTF(2);
/* Fails with P2B_INVALID unless what PyTorch itself demands holds. */
static inline void p2b_require(const p2b_call *c, bool holds, const char *demand)
{
    if (!holds)
        p2b_fail(c->ctx, P2B_INVALID, "%s", demand);
}

/* `names` is one name, or several between spaces for operators that share a rule: the one that this operator has. */

bool p2b_has_parameter(const p2b_call *c, const char *names);
/* Of any kind. NULL for None, and for an operator that has no such parameter. */
p2b_value *p2b_any(p2b_call *c, const char *names);
/* A tensor or a scalar. */
p2b_value *p2b_optional(p2b_call *c, const char *names);
p2b_value *p2b_arg(p2b_call *c, const char *names);
/* The first argument, whatever it is called. */
p2b_value *p2b_self(p2b_call *c);
/* At least one tensor or scalar. */
p2b_values p2b_arg_list(p2b_call *c, const char *names);
p2b_graph *p2b_arg_graph(p2b_call *c, const char *names);
/* Marks all of these as read: they cannot change the result. */
void p2b_ignore(p2b_call *c, const char *names);

/* These give `fallback`, false or NULL for None. */
bool p2b_flag(p2b_call *c, const char *names);
const char *p2b_arg_text(p2b_call *c, const char *names, const char *fallback);
p2b_dtype p2b_arg_dtype(p2b_call *c, p2b_dtype fallback);
double p2b_real_or(p2b_call *c, const char *names, double fallback);
p2b_sym *p2b_optional_size(p2b_call *c, const char *names);

double p2b_arg_real(p2b_call *c, const char *names);
int64_t p2b_arg_int(p2b_call *c, const char *names);
p2b_sym *p2b_arg_size(p2b_call *c, const char *names);
/* A list of integers; None is empty. */
p2b_sizes p2b_arg_sizes(p2b_call *c, const char *names);
/* `count` static integers, of at least `least`. A single one stands for all. */
p2b_sizes p2b_arg_window(p2b_call *c, const char *names, int count, int64_t least);
int p2b_arg_axis(p2b_call *c, const char *names, int rank);
/* The listed axes. No axes, or None, mean all of them. */
p2b_axes p2b_arg_axes(p2b_call *c, const char *names, int rank);

/* The number behind a static expression. `what` names it in the refusal. */
int64_t p2b_static(const p2b_call *c, p2b_sym *sym, const char *what);
/* Counts from the front. As in PyTorch, a tensor of rank 0 has the axis 0. */
int p2b_axis(const p2b_call *c, int64_t axis, int rank);
p2b_sym *p2b_size(const p2b_call *c, const p2b_value *x, int axis);
/* The result's type, as recorded or inferred; the first one's, if there are several. */
p2b_value *p2b_result(const p2b_call *c);

static inline int p2b_rank(const p2b_value *x)
{
    return x->sizes.count;
}

static inline bool p2b_has_axis(p2b_axes axes, int axis)
{
    return axes >> axis & 1;
}

/* The axes from `start` up to `end`. */
p2b_axes p2b_axis_range(int start, int end);
p2b_sizes p2b_axis_list(p2b_context *ctx, p2b_axes axes);

/* The name of an argument that differs from its default and has not been read, or NULL. */
const char *p2b_unread_argument(const p2b_call *c);

#endif
