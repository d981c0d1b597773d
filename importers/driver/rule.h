/* What a rule for an ONNX operator works with. It builds ATen nodes with ATEN(); only those that an output needs reach
 * the archive. Afterwards the driver refuses the node if an input or an attribute was not read. */
#ifndef P2B_DRIVER_RULE_H
#define P2B_DRIVER_RULE_H

#include <math.h>

#include "bridge/base/limits.h"
#include "bridge/base/text.h"
#include "bridge/ops/infer.h"
#include "bridge/ops/queries.h"

typedef struct {
    const char *name; /* after its domain and a dot, unless that is the standard one */
    /* Several results are one list. Without a function, the operator is its twin applied to its inputs. */
    p2b_value *(*translate)(p2b_call *c);
    p2b_op_id twin;     /* for a function that serves several operators */
    const char *limits; /* what it refuses, for `pt2bridge ops` */
} p2b_import_rule;

/* One table for each file in rules/, ending in an empty row. */
#define P2B_IMPORT_FAMILY(name) extern const p2b_import_rule p2b_##name##_imports[];
#include "importers/driver/families.def"
#undef P2B_IMPORT_FAMILY
extern const p2b_import_rule *const p2b_import_families[]; /* all of them, and then NULL */

/* arguments.c: the node. Whatever is of the wrong kind is P2B_INVALID. */

bool p2b_is_op(const p2b_call *c, const char *names);
p2b_op_id p2b_twin(const p2b_call *c);
int64_t p2b_opset(const p2b_call *c);
/* Whether the model has our metadata, and so does what a PyTorch program does. */
bool p2b_is_our_export(const p2b_call *c);
bool p2b_wants(const p2b_call *c, size_t output);
size_t p2b_output_count(const p2b_call *c);

/* A tensor. */
p2b_value *p2b_in(p2b_call *c, size_t index);
p2b_value *p2b_maybe_in(p2b_call *c, size_t index);
/* A tensor, a sequence or NULL. */
p2b_value *p2b_any_in(p2b_call *c, size_t index);
/* The tensors from input `first` on. */
p2b_values p2b_inputs_from(p2b_call *c, size_t first);

/* NULL if it is absent. */
p2b_value *p2b_any_attribute(p2b_call *c, const char *name);
/* Marks these attributes as read: they cannot change the result. */
void p2b_skip(p2b_call *c, const char *names);
int64_t p2b_int_or(p2b_call *c, const char *name, int64_t fallback);
int64_t p2b_needed_int(p2b_call *c, const char *name);
double p2b_float_or(p2b_call *c, const char *name, double fallback);
/* One of the words in `choices`, of which the first is the default. Any other is refused. */
const char *p2b_choice(p2b_call *c, const char *name, const char *choices);
const char *p2b_text_or(p2b_call *c, const char *name, const char *fallback);
p2b_dtype p2b_dtype_or(p2b_call *c, const char *name, p2b_dtype fallback);
int p2b_axis_or(p2b_call *c, const char *name, int64_t fallback, int rank);
p2b_graph *p2b_body(p2b_call *c, const char *name);
/* A list of numbers. `at` is NULL if it is absent, here and in the next. */
p2b_sizes p2b_numbers(p2b_call *c, const char *name);
/* Integers from an input or, as in older opsets, from the attribute `name`, which may be NULL. What is only known at
 * run time becomes a data-dependent size. */
p2b_sizes p2b_setting(p2b_call *c, size_t index, const char *name);
/* A setting of one integer, or `fallback` if it is absent. */
p2b_sym *p2b_single_setting(p2b_call *c, size_t index, const char *name, p2b_sym *fallback);
/* The set of the listed axes, which must be known now and differ. */
p2b_axes p2b_axes_of(const p2b_call *c, p2b_sizes listed, int rank);

/* elements.c: small tensors carry their elements as expressions, so that arithmetic on shapes stays symbolic. */

/* In row-major order. `at` is NULL if none is known, and an item is NULL if that one is not. */
p2b_sizes p2b_elements(const p2b_call *c, p2b_value *x);
/* One element, also if it is known only where no integer wraps around, which a run then checks. Otherwise NULL. */
p2b_sym *p2b_checked_element(const p2b_call *c, p2b_value *x, int64_t position);
/* The only element of `x`, if it is known and static. */
p2b_sym *p2b_static_element(const p2b_call *c, p2b_value *x);
/* A number in place of a tensor of one known element, so that it is a setting and not state. Otherwise `x`. */
p2b_value *p2b_as_number(const p2b_call *c, p2b_value *x);
/* The integer elements of `x`, read at run time where they are not known. */
p2b_sizes p2b_read_elements(const p2b_call *c, p2b_value *x);
/* A tensor with these elements. */
p2b_value *p2b_tensor_of(const p2b_call *c, p2b_dtype dtype, p2b_sizes sizes, p2b_sizes elements);

/* builder.c */

/* An operator whose row has no inference gets the type of its first argument. These correct that. */
p2b_value *p2b_with_type(const p2b_call *c, p2b_value *result, p2b_value *type);
p2b_value *p2b_with_sizes(const p2b_call *c, p2b_value *result, p2b_sizes sizes);
/* Writes the node under another name of its row, such as "conv2d". */
p2b_value *p2b_spelled(p2b_value *result, const char *overload);
/* As ATEN(), with the arguments by position, and no inference. */
#define ATEN_AS(c, type, op, ...) p2b_build_as(c, type, ATEN_##op, P2B_VALUES(c, __VA_ARGS__))
p2b_value *p2b_build_as(const p2b_call *c, p2b_value *type, p2b_op_id op, p2b_value *const *arguments, size_t count);
/* An initializer that training must not change. Returns `x`, which may be NULL. */
p2b_value *p2b_mark_statistic(const p2b_call *c, p2b_value *x);

/* compositions.c */

/* `x` itself if it has these sizes already. */
p2b_value *p2b_reshaped(const p2b_call *c, p2b_value *x, p2b_sizes sizes);
p2b_value *p2b_expanded(const p2b_call *c, p2b_value *x, p2b_sizes sizes);
/* For a tensor of one element. */
p2b_value *p2b_without_axes(const p2b_call *c, p2b_value *x);
/* `weight` is a matrix, and `bias` may be NULL. */
p2b_value *p2b_linear(const p2b_call *c, p2b_value *x, p2b_value *weight, p2b_value *bias);
/* Negative indices count from the end of an axis of `size`. The result is int64. */
p2b_value *p2b_wrapped(const p2b_call *c, p2b_value *indices, p2b_sym *size);
/* A setting that is a shape. */
p2b_sizes p2b_size_setting(p2b_call *c, size_t index);
/* The elements of `x`, which a run checks not to be negative. */
p2b_sizes p2b_read_sizes(const p2b_call *c, p2b_value *x);
/* The sizes of `x`, as a tensor. */
p2b_value *p2b_shape_of(const p2b_call *c, const p2b_value *x);
/* The sum, in a time that does not grow with the square of their number. */
p2b_sym *p2b_total_size(const p2b_call *c, p2b_sizes sizes);
/* The items of a list, along a new axis. */
p2b_value *p2b_stack(const p2b_call *c, p2b_value *list, int axis);
/* Always a new node. */
p2b_value *p2b_copy(const p2b_call *c, p2b_value *x);
/* With zeros; a negative amount cuts. */
p2b_value *p2b_padded(const p2b_call *c, p2b_value *x, int axis, p2b_sym *before, p2b_sym *after);
/* A list of the parts. */
p2b_value *p2b_split_into(const p2b_call *c, p2b_value *x, int axis, p2b_sizes lengths);
/* For `index`: a tensor for each of the `shared` leading axes, and one for each column of `indices`. */
p2b_value *p2b_subscripts(const p2b_call *c, const p2b_value *x, p2b_value *indices, int shared);

/* sequences.c. A sequence is of the kind P2B_LIST, but only these functions reach its items. None changes it. */

p2b_value *p2b_sequence_of(const p2b_call *c, p2b_values items);
size_t p2b_sequence_length(const p2b_value *sequence);
p2b_value *p2b_sequence_item(const p2b_value *sequence, size_t position);
p2b_values p2b_sequence_items(const p2b_call *c, const p2b_value *sequence);
/* With `item` before `position` or, if `item` is NULL, without what is at `position`. */
p2b_value *p2b_edited_sequence(const p2b_call *c, const p2b_value *sequence, size_t position, p2b_value *item);

/* translate.c: borrowing a rule. */

/* Applies the rule of a standard operator, as of opset 23, and returns its first result. The operands are its inputs,
 * then any attributes as KEY(), where NULL stands for an absent one. `shared` names this node's attributes that it
 * gets. */
#define DELEGATE(c, name, shared, ...) p2b_delegate(c, name, shared, P2B_VALUES(c, __VA_ARGS__))
p2b_value *p2b_delegate(p2b_call *c, const char *name, const char *shared, p2b_value *const *operands, size_t count);

/* runtime_axes.c: axes that only a run tells. */

/* Input `index` as a vector of axes counted from the front, or NULL if it is absent or known now. */
p2b_value *p2b_late_axes(p2b_call *c, size_t index, int rank);
/* A number for each axis: from `values` for the listed ones, and `fallback` for the others. */
p2b_sizes p2b_for_each_axis(const p2b_call *c, p2b_value *axes, p2b_value *values, int rank, int64_t fallback);
/* For each axis, whether it is listed. */
p2b_value *p2b_axis_mask(const p2b_call *c, p2b_value *axes, int rank);
/* The sizes of `x` without the listed axes. */
p2b_sizes p2b_sizes_without(const p2b_call *c, const p2b_value *x, p2b_value *axes);
/* The elements before the one listed axis, along it and after it, among the first `rank` axes of `x`. */
p2b_sizes p2b_sizes_around(const p2b_call *c, const p2b_value *x, p2b_value *axis, int rank);

/* squeezed_axes.c */

/* `x`, but without each of these axes where its size is 1. */
p2b_value *p2b_loosened(const p2b_call *c, p2b_value *x, p2b_axes axes);

/* vague_ranks.c */

/* Whether both have one element, and a run may tell at which rank. */
bool p2b_share_vaguely(const p2b_call *c, const p2b_value *a, const p2b_value *b);
void p2b_mark_vague(const p2b_call *c, const p2b_value *x);

/* freed.c: sizes that the model fixes, and --shape frees. */

/* `size` if it is such a size, and was `fixed`. Otherwise `fixed`. */
p2b_sym *p2b_following(const p2b_call *c, p2b_sym *fixed, p2b_sym *size);
/* The shape that a Reshape of `x` to `target` stands for. */
p2b_sizes p2b_freed_target(const p2b_call *c, const p2b_value *x, p2b_sizes target);

/* widening.c: for most operators, uint16, uint32 and uint64 inputs reach the rule as int64. */

/* Whether the first input was a uint64, so that a negative element stands for a large one. */
bool p2b_was_uint64(const p2b_call *c);
p2b_value *p2b_unsigned_quotient(const p2b_call *c, p2b_value *a, p2b_value *b);
p2b_value *p2b_unsigned_right_shift(const p2b_call *c, p2b_value *x, p2b_value *bits);

/* packed_values.c: integers of less than a byte. */

/* The first `count` numbers of `bits` bits in the last axis of `bytes`, lowest bits first, in uint8. */
p2b_value *p2b_unpacked(const p2b_call *c, p2b_value *bytes, int bits, p2b_sym *count);
/* NULL unless ONNX has this value in less than a byte for each element. Here it is int8 or uint8. */
const p2b_packing *p2b_input_packing(const p2b_call *c, size_t index);
const p2b_packing *p2b_output_packing(const p2b_call *c);

/* assumptions.c */

/* A size that only a run tells. It must first appear as a whole size of a result. */
p2b_sym *p2b_unknown_size(const p2b_call *c, int64_t max);
/* Whether it was known before the context had so many fresh symbols. */
bool p2b_is_older(p2b_sym *size, size_t symbols);
/* Makes a run fail with `message` unless the condition holds. */
void p2b_add_assertion(const p2b_call *c, p2b_sym *condition, const char *message);
/* The simpler form that `sym` has if no input is empty. What relies on that must insist on it. */
p2b_sym *p2b_if_filled(const p2b_call *c, p2b_sym *sym);
/* Notes what sensible input sizes satisfy. It only guides the choice of the example sizes. */
void p2b_guide_examples(const p2b_call *c, p2b_sym *condition);
/* A run that gets this far has a size of at least `least`. */
void p2b_note_least(const p2b_call *c, p2b_sym *size, int64_t least);

/* translate.c: control flow. */

/* From now on, nodes go into a new graph, which may read outer values. */
p2b_graph *p2b_open_body(const p2b_call *c);
/* Runs `translate`, for nodes that a run may never reach. Returns why they would fail there, or NULL. */
const char *p2b_failure_of(const p2b_call *c, void (*translate)(void *), void *data);
/* For an If whose branches differ in rank: `is_then`, unless an earlier attempt has failed with that. */
bool p2b_guess_branch(const p2b_call *c, bool is_then);
/* Translates an ONNX subgraph into the open graph, and returns its outputs. */
p2b_values p2b_translate_body(const p2b_call *c, const p2b_graph *body, p2b_values operands);

#endif
