/* Sequences of tensors. A rule that gives one returns it inside a list. */
#include "importers/driver/piles.h"

static p2b_value *sequence_in(p2b_call *c)
{
    p2b_value *sequence = p2b_any_in(c, 0);
    p2b_require(c, p2b_is_kind(sequence, P2B_LIST), "its first input must be a sequence");
    return sequence;
}

static int64_t length_in(p2b_call *c)
{
    return (int64_t)p2b_sequence_length(sequence_in(c));
}

static size_t position_in(p2b_call *c, size_t index, int64_t count, int64_t last)
{
    int64_t position =
        p2b_static(c, p2b_single_setting(c, index, NULL, p2b_int(c->ctx, last)), "a position in a sequence");
    p2b_require(c, position >= -count && position <= last, "the position is outside the sequence");
    return (size_t)(position < 0 ? position + count : position);
}

static p2b_value *construct(p2b_call *c)
{
    p2b_value *sequence = p2b_sequence_of(c, p2b_inputs_from(c, 0));
    sequence->dtype = p2b_dtype_or(c, "dtype", P2B_FLOAT);
    return LIST(c, sequence);
}

/* Whether only a run tells its length, or the position in input `index`. */
static bool is_late(p2b_call *c, size_t index)
{
    return p2b_pile_of(sequence_in(c)) || (p2b_maybe_in(c, index) && !p2b_static_element(c, p2b_in(c, index)));
}

static p2b_value *item_at(p2b_call *c)
{
    if (is_late(c, 1))
        return p2b_pile_item(c, p2b_piled(c, sequence_in(c)), p2b_single_setting(c, 1, NULL, NULL));
    int64_t count = length_in(c);
    p2b_require(c, count && p2b_in(c, 1), "the sequence is empty");
    return p2b_sequence_item(sequence_in(c), position_in(c, 1, count, count - 1));
}

static p2b_value *length(p2b_call *c)
{
    const p2b_pile *pile = p2b_pile_of(sequence_in(c));
    return p2b_tensor_of(c, P2B_INT64, p2b_sizes_new(c->ctx, 0),
                         pile ? (p2b_sizes){pile->sizes->sizes.at, 1} : p2b_repeated(c, 1, length_in(c)));
}

static p2b_value *edit(p2b_call *c)
{
    int64_t count = length_in(c);
    bool inserts = p2b_is_op(c, "SequenceInsert");
    if (is_late(c, 1 + inserts)) {
        p2b_sym *late = p2b_maybe_in(c, 1 + inserts) ? p2b_single_setting(c, 1 + inserts, NULL, NULL) : NULL;
        return LIST(c, p2b_sequence_from(
                           c, p2b_edited_pile(c, p2b_piled(c, sequence_in(c)), late, inserts ? p2b_in(c, 1) : NULL)));
    }
    p2b_require(c, inserts || count, "the sequence is empty");
    size_t position = position_in(c, 1 + inserts, count, count - !inserts);
    return LIST(c, p2b_edited_sequence(c, sequence_in(c), position, inserts ? p2b_in(c, 1) : NULL));
}

static p2b_value *concatenate(p2b_call *c)
{
    if (p2b_pile_of(sequence_in(c)))
        return p2b_joined_pile(c, *p2b_pile_of(sequence_in(c)), p2b_needed_int(c, "axis"),
                               p2b_int_or(c, "new_axis", 0));
    p2b_values items = p2b_sequence_items(c, sequence_in(c));
    p2b_require(c, items.count, "the sequence is empty");
    if (!p2b_int_or(c, "new_axis", 0))
        return p2b_delegate(c, "Concat", "axis", items.at, items.count);
    int axis = p2b_axis(c, p2b_needed_int(c, "axis"), p2b_rank(items.at[0]) + 1);
    return p2b_stack(c, p2b_list(c->ctx, items.at, items.count), axis);
}

/* The last piece may be short, so the pieces are padded, and that one is then put in its place. */
static p2b_value *split_late(p2b_call *c, p2b_value *x, int axis, p2b_sym *each, bool drops_axis)
{
    p2b_sym *size = x->sizes.at[axis], *count = p2b_sym_ceildiv(size, each), *zero = p2b_int(c->ctx, 0);
    if (drops_axis)
        return p2b_sequence_from(c, p2b_pile_of_rows(c, p2b_move_axis(c, x, axis, 0)));
    p2b_value *padded = p2b_padded(c, x, axis, zero, p2b_sym_sub(p2b_sym_mul(count, each), size));
    p2b_pile pile =
        p2b_pile_of_rows(c, p2b_move_axis(c, ATEN(c, unflatten, padded, axis, LIST(c, count, each)), axis, 0));
    if (padded != x) {
        p2b_value *last = ATEN(c, slice, x, axis, p2b_sym_mul(p2b_sym_plus(count, -1), each), size);
        pile = p2b_edited_pile(c, p2b_edited_pile(c, pile, NULL, NULL), NULL, last);
    }
    return p2b_sequence_from(c, pile);
}

static p2b_value *split(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0), *given = p2b_maybe_in(c, 1);
    int axis = p2b_axis_or(c, "axis", 0, p2b_rank(x));
    bool drops_axis = !p2b_int_or(c, "keepdims", 1) && !given;
    p2b_sizes lengths = given ? p2b_setting(c, 1, NULL) : p2b_repeated(c, 1, 1);
    if (!given || !p2b_rank(given)) {
        p2b_sym *size = p2b_size(c, x, axis), *each = lengths.at[0];
        p2b_require(c, each->max > 0, "a length must be positive");
        p2b_require(c, p2b_rank(x), "its input needs an axis");
        if (!p2b_is_static(p2b_sym_ceildiv(size, each)))
            return LIST(c, split_late(c, x, axis, each, drops_axis));
        int64_t count = p2b_sym_ceildiv(size, each)->min;
        if (count > P2B_MAX_UNROLLING)
            p2b_fail(c->ctx, P2B_INVALID, "the sequence is past the limit of %d tensors", P2B_MAX_UNROLLING);
        lengths = p2b_piece_lengths(c, size, each, (size_t)count);
    }
    p2b_value *parts = p2b_split_into(c, x, axis, lengths);
    parts = p2b_list(c->ctx, parts->items, parts->count);
    for (size_t i = 0; drops_axis && i < parts->count; i++)
        parts->items[i] = ATEN(c, select, x, axis, (int64_t)i);
    return LIST(c, p2b_sequence_of(c, p2b_items(&parts)));
}

static p2b_value *map(p2b_call *c)
{
    size_t count = (size_t)length_in(c);
    const p2b_graph *body = p2b_body(c, "body");
    p2b_value *results = p2b_list(c->ctx, NULL, body->outputs.count);
    p2b_values inputs = {0};
    for (p2b_value *input; (input = p2b_any_in(c, inputs.count));) {
        if (input->kind == P2B_LIST && p2b_pile_of(input))
            p2b_refuse(c, "only a run tells the length of its sequence");
        p2b_require(c, input->kind != P2B_LIST || p2b_sequence_length(input) == count,
                    "its sequences must have one length");
        P2B_PUSH(c->ctx, inputs, input);
    }
    for (size_t i = 0; i < results->count; i++)
        results->items[i] = p2b_sequence_of(c, (p2b_values){0});
    for (size_t i = 0; i < count; i++) {
        p2b_values operands = {0};
        P2B_EACH (p2b_value *, input, inputs)
            P2B_PUSH(c->ctx, operands, input->kind == P2B_LIST ? p2b_sequence_item(input, i) : input);
        p2b_values outputs = p2b_translate_body(c, body, operands);
        P2B_EACH (p2b_value *, output, outputs) {
            p2b_require(c, output->kind == P2B_TENSOR, "its body must give tensors");
            results->items[output_index] = p2b_edited_sequence(c, results->items[output_index], i, output);
        }
    }
    return results;
}

/* An optional is what it holds, or a text if it is empty. */
static p2b_value *wrap(p2b_call *c)
{
    p2b_skip(c, "type");
    return LIST(c, p2b_any_in(c, 0) ? p2b_any_in(c, 0) : P2B_VALUE(c, "empty"));
}

static bool is_present(p2b_call *c)
{
    return p2b_any_in(c, 0) && p2b_any_in(c, 0)->kind != P2B_TEXT;
}

static p2b_value *has_element(p2b_call *c)
{
    return p2b_cast(c, P2B_VALUE(c, (int64_t)is_present(c)), P2B_BOOL);
}

static p2b_value *unwrap(p2b_call *c)
{
    p2b_require(c, is_present(c), "the optional is empty");
    return LIST(c, p2b_any_in(c, 0));
}

const p2b_import_rule p2b_sequence_imports[] = {
    {"ConcatFromSequence", concatenate},
    {"Optional", wrap},
    {"OptionalGetElement", unwrap},
    {"OptionalHasElement", has_element},
    {"SequenceAt", item_at},
    {"SequenceConstruct", construct},
    {"SequenceEmpty", construct},
    {"SequenceErase", edit},
    {"SequenceInsert", edit},
    {"SequenceLength", length},
    {"SequenceMap", map, .limits = "a length that only a run tells"},
    {"SplitToSequence", split},
    {0},
};
