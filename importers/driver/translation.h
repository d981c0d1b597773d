/* The state of turning one ONNX module into ATen. Rules need only rule.h. */
#ifndef P2B_DRIVER_TRANSLATION_H
#define P2B_DRIVER_TRANSLATION_H

#include "bridge/formats/onnx/metadata_read.h"
#include "bridge/options.h"
#include "importers/driver/rule.h"

typedef struct {
    p2b_builder builder;
    p2b_context *ctx;
    const p2b_options *options;
    const p2b_module *source;
    const p2b_notes *notes;
    p2b_module *module;
    p2b_call boundary; /* for the nodes that belong to inputs and outputs */

    p2b_map *rules;
    p2b_map *translated;        /* by ONNX value */
    size_t steps, listed_items; /* nodes that were translated, and items of sequences that were read whole */

    p2b_map *elements, *loose_axes, *vague_ranks; /* by ATen value */
    p2b_map *opaque;                              /* state by our own metadata, whose values nothing may depend on */
    p2b_map *settings, *statistics;
    p2b_map *packings; /* by ONNX value */
    bool is_spelling_out;
    p2b_sym *proviso; /* of the element that is being computed */

    p2b_map *noted_weights, *named_inputs; /* by their names in the metadata; an input is its place in the graph */
    size_t symbol_count;
    p2b_map *fixed_symbols, *noted_ranges; /* by symbol */
    p2b_map *defined, *in_graph;           /* symbols; and by a graph and an expression or a value, what it has */
    p2b_map *shadows, *unshadowed, *broadcasts;
    P2B_VECTOR(p2b_sym *) input_symbols, expectations;
    p2b_map *expected;
    size_t check_count;      /* how many of export's checks have become assertions */
    p2b_map *passed_checks;  /* by ATen value: see check_nodes.c */
    p2b_map *labels;         /* by a size that an input declares: its name in the model */
    p2b_map *combined;       /* by symbol. NULL unless this is a trial: see shared_names.c */
    p2b_map *freed, *merged; /* by symbol its old value, and by size its factors: see freed.c */
    bool has_freed, has_freed_batch;
    const p2b_map *other_branches;    /* by name: the Ifs whose usual branch has led to a failure */
    const char *last_guess, *suspect; /* names of such nodes: the latest, and the one before the first failure */
} p2b_translation;

/* A rule's call, with what it has read. */
typedef struct {
    p2b_call call;
    const p2b_import_rule *rule;
    bool *is_read;
} p2b_reading;

static inline p2b_translation *p2b_translation_of(const p2b_call *c)
{
    return (p2b_translation *)c->builder;
}

/* The steps of import.c, in order. */
void p2b_cut_model(p2b_module *source, p2b_strings names);
bool p2b_inputs_share_names(const p2b_translation *t);
/* `trial` is NULL if there was none, or it failed. */
void p2b_separate_namesakes(p2b_translation *t, const p2b_translation *trial);
void p2b_prepare_weights(p2b_translation *t);
void p2b_prepare_quantized(p2b_translation *t);
void p2b_declare_symbols(p2b_translation *t);
void p2b_translate_inputs(p2b_translation *t);
/* Refusals are noted, not raised. */
void p2b_translate_nodes(p2b_translation *t);
void p2b_restore_checks(p2b_translation *t);
void p2b_choose_weights(p2b_translation *t);
void p2b_translate_outputs(p2b_translation *t);
void p2b_require_freed_outputs(const p2b_translation *t);
void p2b_choose_trees(p2b_translation *t);
void p2b_choose_examples(p2b_translation *t);

/* The result of a node that is part of one of our run-time checks. NULL for any other. */
p2b_value *p2b_translate_check(p2b_call *c);

/* An input as it was translated, or NULL. It does not count as read. */
p2b_value *p2b_given_input(const p2b_call *c, size_t index);
/* What a rule gets for an input, and what becomes of its result: see widening.c. */
p2b_value *p2b_wide_input(const p2b_call *c, p2b_value *x);
p2b_value *p2b_narrow_result(const p2b_call *c, p2b_value *result);

/* See squeezed_axes.c. The first returns those that the node's result inherits, and checks any others of its inputs. */
p2b_axes p2b_pass_loose_axes(const p2b_call *c);
void p2b_assert_rank(const p2b_call *c, const p2b_value *x);
p2b_value *p2b_without_loose_axes(const p2b_call *c, p2b_value *x);
bool p2b_is_element_wise(const p2b_call *c);
/* Whether the node is a Reshape that does not look at its input's axes. */
bool p2b_is_plain_reshape(const p2b_call *c);

/* See vague_ranks.c. Whether the node's result is vague; it is refused if it would tell the ranks apart. */
bool p2b_passes_vague_rank(const p2b_call *c);
void p2b_require_sure_rank(const p2b_call *c, const p2b_value *x, const char *name);

/* See freed.c. Refuses a condition that only the old value meets. */
void p2b_require_still_free(const p2b_call *c, p2b_sym *condition, const char *message);

/* The builder's hooks. */
p2b_value *p2b_build_aten(p2b_call *c);
p2b_sym *p2b_broadcast_exactly(const p2b_call *c, p2b_sym *first, p2b_sym *second);

/* Gives a new node's result its elements where they follow, and returns what stands for it. */
p2b_value *p2b_evaluate(p2b_call *c);
/* One element of the result of a node whose operands' elements are known in part. NULL if it does not follow.
 * It is right where `*proviso` holds, which says that no integer wraps around. */
p2b_sym *p2b_compute_element(p2b_call *c, const int64_t *index, int64_t position, p2b_sym **proviso);
/* An element of `x`, or NULL. It adds to `*proviso`. */
p2b_sym *p2b_unwrapped_element(const p2b_call *c, p2b_value *x, int64_t position, p2b_sym **proviso);
/* Reads the only element of `x` at run time, as `symbol`. */
void p2b_read_number(const p2b_call *c, p2b_value *x, p2b_sym *symbol);
/* Where something is kept that is only valid in the open graph. What the main graph has counts too. */
void **p2b_graph_slot(const p2b_call *c, const void *object, int64_t detail);

void p2b_note_combined(const p2b_translation *t, p2b_sym *equation);
/* The size that an input declares, after --dim. */
p2b_sym *p2b_input_size(p2b_translation *t, p2b_sym *declared);
void p2b_note_input_symbols(p2b_translation *t, p2b_sym *size);
void p2b_require_dims_used(const p2b_translation *t);
/* The part of `range` that `size` can reach, as a range of that. It may be empty. */
p2b_range p2b_range_within(p2b_range range, p2b_sym *size);
/* An expression from the metadata. NULL unless it is one on integer symbols that have ranges there. */
p2b_sym *p2b_noted_expression(const p2b_translation *t, const char *text);
/* Ties the data-dependent sizes of a result to their symbols in the metadata, and returns what stands for it. */
p2b_value *p2b_restore_symbols(const p2b_call *c, const p2b_value *declared, p2b_value *result);
/* Whether the notes list exactly these ONNX values, in this order. */
bool p2b_ports_match(const p2b_translation *t, p2b_port_notes ports, p2b_values values);
/* The metadata's ports if they are the graph's. Otherwise one for each value, with what is noted of it. */
p2b_port_notes p2b_ports_for(const p2b_translation *t, p2b_port_notes noted, p2b_values values);
p2b_value *p2b_fixed_value(const p2b_translation *t, const p2b_port_note *port);
/* A view of `x`, which has the p2b_true_type of `held`, with the type of `held`. */
p2b_value *p2b_as_held(const p2b_translation *t, p2b_value *x, p2b_value *held);

#endif
