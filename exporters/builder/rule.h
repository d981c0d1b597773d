/* What a rule for an ATen operator works with.
 * Before a rule runs, the driver casts the operands as the row in ops/aten/ says. Afterwards it refuses the node if an
 * argument was not read, and checks the result against the recorded type. */
#ifndef P2B_BUILDER_RULE_H
#define P2B_BUILDER_RULE_H

#include <math.h>

#include "bridge/base/limits.h"
#include "bridge/base/text.h"
#include "bridge/ops/infer.h"
#include "bridge/ops/queries.h"
#include "bridge/rewrite/rewrite.h"

typedef enum {
    P2B_AS_GIVEN,
    P2B_WIDENED,      /* half floats are computed in float32 and rounded once, as PyTorch's kernel does */
    P2B_IN_DOUBLE,    /* all reals are computed in float64, for a formula that loses digits on its way */
    P2B_ALSO_COMPLEX, /* as given, and the rule takes complex tensors too: see complex.h */
} p2b_precision;

typedef struct {
    p2b_op_id op;
    p2b_value *(*lower)(p2b_call *c); /* several results are one list */
    p2b_precision precision;
    const char *limits; /* what it refuses, for `pt2bridge ops` */
} p2b_rule;

/* One table for each file in rules/, ending in an empty row. */
#define P2B_EXPORT_FAMILY(name) extern const p2b_rule p2b_##name##_rules[];
#include "exporters/builder/families.def"
#undef P2B_EXPORT_FAMILY

/* Emits an ONNX node, or the constant that it folds to. Attributes are KEY(c, name, value), and None leaves one out.
 * Numbers and lists of sizes become tensors of the dtype that ops/onnx/operators.def asks for. Only an element-wise
 * result has sizes: give others theirs with p2b_shaped before they reach ATEN(). */
#define ONNX(c, op, ...) p2b_emit(c, ONNX_##op, P2B_VALUES(c, __VA_ARGS__), NULL)

/* `results`, unless it is NULL, is the new result with its type, or a list of several. */
p2b_value *p2b_emit(const p2b_call *c, p2b_op_id op, p2b_value *const *arguments, size_t count, p2b_value *results);
/* As ATEN(), for an operator whose result only a record tells. */
#define ATEN_TYPED(c, type, op, ...) \
    (c)->builder->lower(&(p2b_call){(c)->ctx, (c)->builder, ATEN_NODE(c, type, op, __VA_ARGS__)})
/* As p2b_emit, but the inputs are tensors already, and nothing is folded; and that for an operator of ONNX Runtime's.
 */
p2b_value *p2b_emit_as_given(const p2b_call *c, const p2b_op *op, p2b_value *results, p2b_value *const *arguments,
                             size_t count);
p2b_value *p2b_emit_microsoft(const p2b_call *c, const char *type, p2b_value *results, p2b_value *const *arguments,
                              size_t count);
p2b_value *p2b_shaped(p2b_value *value, p2b_sizes sizes);
/* A constant of rank 0 or 1 from static expressions. */
p2b_value *p2b_literal(const p2b_call *c, p2b_dtype dtype, int rank, p2b_sizes numbers);

/* Rules write opset 18, and exporters/opsets/ rewrites that. These are for a rule that has two ways to choose from. */
int p2b_target_opset(const p2b_call *c);
bool p2b_has_operator(const p2b_call *c, p2b_op_id op);
/* Whether this is among the `lacks` of the --target. */
bool p2b_target_lacks(const p2b_call *c, const char *feature);
/* Whether the runtime can run `op` on that dtype, if need be in a wider one. */
bool p2b_has_kernel(const p2b_call *c, p2b_op_id op, p2b_dtype dtype);
/* Whether to give `x` to `op` whole: the opset has it, and `x` is float32, not empty, and no constant to fold. */
bool p2b_prefers_native(const p2b_call *c, p2b_op_id op, const p2b_value *x);

/* Tensors that compute expressions at run time: an int64 vector, and one number of rank 0. */
p2b_value *p2b_size_tensor(const p2b_call *c, p2b_sizes sizes);
p2b_value *p2b_number_tensor(const p2b_call *c, p2b_sym *number, p2b_dtype dtype);
/* A new size, whose value is the only element of an int64 tensor. */
p2b_sym *p2b_size_from(const p2b_call *c, p2b_value *tensor);

/* Whether `x` is a constant whose elements are at hand, so that nodes on it may fold. A weight never is. */
bool p2b_is_folded(const p2b_value *x);
/* Whether `x` is a static scalar or a folded constant of rank 0, and then which. */
bool p2b_known_number(const p2b_value *x, p2b_number *number);
bool p2b_is_number(const p2b_value *x, double value);
/* Whether `x` has one element that is at hand, at any rank, and then which. A weight's is not. */
bool p2b_only_element(const p2b_value *x, double *element);
/* Whether all elements of `x` are known to be `value`, as those of a factory's result are. */
bool p2b_is_filled_with(const p2b_value *x, double value);

/* Whether --optimize or a flag that implies it is given. */
bool p2b_is_optimizing(const p2b_call *c);
/* Whether it is, and the file may go on to ONNX Runtime's converters. */
bool p2b_suits_runtime_tools(const p2b_call *c);

/* Whether --assume-valid-inputs promises inputs that PyTorch accepts, with no NaN. The demands then do nothing. */
bool p2b_trusts_inputs(const p2b_call *c);
/* These make a run fail unless every element of `holds` is true, the condition holds, or the size is not 0. `what` says
 * what is demanded, as in "the divisor is not 0"; a condition may speak for itself, with NULL. They return the check,
 * or NULL if none is needed. */
p2b_value *p2b_demand(const p2b_call *c, p2b_value *holds, const char *what);
p2b_value *p2b_demand_none(const p2b_call *c, p2b_value *fails, const char *what); /* the same for false ones */
p2b_value *p2b_demand_sizes(const p2b_call *c, p2b_sym *condition, const char *what);
p2b_value *p2b_assume_filled(const p2b_call *c, p2b_sym *size);
/* A check may run late. This gives `x` only once it has passed, for a kernel that would kill the process. */
p2b_value *p2b_after_check(const p2b_call *c, p2b_value *x, p2b_value *check);
/* Whether a size may be negative when a node runs. The check of a number read from data may come later. */
bool p2b_may_be_negative(const p2b_call *c, p2b_sym *size);

/* Stands for the node's result `index`, which cannot be computed. The node is refused only if something reads it. */
p2b_value *p2b_refused_if_read(const p2b_call *c, size_t index, const char *reason);

/* A Cast and nothing else, whatever the dtypes are. */
p2b_value *p2b_plain_cast(const p2b_call *c, p2b_value *x, p2b_dtype dtype);
/* `x` rounded to `dtype`, and in float32 if that is a half float. ONNX Runtime computes a chain of those in float32
 * without rounding between the steps, so a rule asks for the roundings that decide something. */
p2b_value *p2b_rounded_as(const p2b_call *c, p2b_value *x, p2b_dtype dtype);

/* A copy of `x`, across which no runtime's pattern reaches. */
p2b_value *p2b_copied(const p2b_call *c, p2b_value *x);
/* float64, unless the target lacks it. For steps that are only more exact there. */
p2b_dtype p2b_widest_real(const p2b_call *c);

/* One of the Reduce operators. Without axes, `x` itself. */
p2b_value *p2b_reduce(const p2b_call *c, p2b_op_id op, p2b_value *x, p2b_axes axes, bool keeps_axes);
/* `x` with `axis` replaced by the axes of `positions`, which pick along it. */
p2b_value *p2b_take_along(const p2b_call *c, p2b_value *x, int axis, p2b_value *positions);
/* The weight of a tap of Keys' cubic filter at `distance`, which lies between 0 and 1, or with `is_far`, between 1 and
 * 2. `slope` is the filter's at 1. */
p2b_value *p2b_cubic_weight(const p2b_call *c, p2b_value *distance, double slope, bool is_far);
/* `self` in the result's dtype, which covers the argument `dtype`. */
p2b_value *p2b_self_as_result(p2b_call *c);
/* The argument `dtype`, or else the result's. */
p2b_dtype p2b_wanted_dtype(p2b_call *c);

/* Call this before spelling out `steps` steps. */
void p2b_limit_unrolling(const p2b_call *c, int64_t steps);

/* For control flow: between these, nodes go into a new graph, which may read the outer values. */
p2b_graph *p2b_open_graph(const p2b_call *c);
void p2b_close_graph(const p2b_call *c, p2b_graph *outer, p2b_values outputs);
bool p2b_is_in_subgraph(const p2b_call *c);
/* Lowers an ATen subgraph into the open graph, and returns its outputs as tensors. */
p2b_values p2b_lower_body(const p2b_call *c, p2b_graph *body, p2b_values operands);

#endif
