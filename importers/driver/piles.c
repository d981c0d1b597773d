/* A sequence whose length only a run tells is two tensors: the elements of all its items in one pile, and a row of
 * sizes for each item, padded with ones. What all items are known to share is kept beside them. */
#include "importers/driver/piles.h"

enum {
    WIDTH = 8 /* the greatest rank of an item */
};

static p2b_value *sizes_row(const p2b_call *c, p2b_sizes sizes)
{
    if (sizes.count > WIDTH)
        p2b_refuse(c, "a sequence whose length depends on data has tensors of over %d axes", WIDTH);
    p2b_sizes padded = p2b_sizes_join(c->ctx, sizes, p2b_repeated(c, WIDTH - sizes.count, 1));
    return ATEN(c, unsqueeze, p2b_tensor_of(c, P2B_INT64, p2b_repeated(c, 1, WIDTH), padded), 0);
}

p2b_value *p2b_common_item(const p2b_call *c, p2b_value *a, p2b_value *b, size_t outer_symbols)
{
    if (!a && !b)
        return NULL;
    const p2b_value *first = a ? a : b, *second = b ? b : a;
    if (first->dtype != second->dtype || p2b_rank(first) != p2b_rank(second))
        p2b_refuse(c, "a sequence whose length depends on data has tensors of different ranks or dtypes");
    p2b_sizes sizes = p2b_sizes_new(c->ctx, p2b_rank(first));
    for (int axis = 0; axis < sizes.count; axis++) {
        p2b_sym *size = first->sizes.at[axis];
        sizes.at[axis] = size && size == second->sizes.at[axis] && p2b_is_older(size, outer_symbols) ? size : NULL;
    }
    return a && p2b_sizes_equal(a->sizes, sizes) ? a : p2b_typed(c->ctx, first->dtype, sizes);
}

p2b_pile p2b_piled(const p2b_call *c, const p2b_value *sequence)
{
    if (p2b_pile_of(sequence))
        return *p2b_pile_of(sequence);
    p2b_values items = p2b_sequence_items(c, sequence), elements = {0}, rows = {0};
    p2b_pile pile = {0};
    if (!items.count)
        return (p2b_pile){ATEN(c, zeros, LIST(c, 0), sequence->dtype ? sequence->dtype : P2B_FLOAT),
                          ATEN(c, zeros, LIST(c, 0, (int)WIDTH), P2B_INT64)};
    P2B_EACH (p2b_value *, item, items) {
        pile.item = p2b_common_item(c, pile.item, item, SIZE_MAX);
        P2B_PUSH(c->ctx, elements, p2b_flatten(c, item));
        P2B_PUSH(c->ctx, rows, sizes_row(c, item->sizes));
    }
    pile.elements = items.count == 1 ? elements.at[0] : ATEN(c, cat, p2b_list(c->ctx, elements.at, elements.count));
    pile.sizes = items.count == 1 ? rows.at[0] : ATEN(c, cat, p2b_list(c->ctx, rows.at, rows.count));
    return pile;
}

p2b_pile p2b_pile_of_rows(const p2b_call *c, p2b_value *rows)
{
    p2b_sizes item = p2b_sizes_remove(c->ctx, rows->sizes, 0);
    return (p2b_pile){p2b_flatten(c, rows), ATEN(c, expand, sizes_row(c, item), LIST(c, rows->sizes.at[0], (int)WIDTH)),
                      p2b_typed(c->ctx, rows->dtype, item)};
}

/* A run fails unless it lies from 0 to `last`. */
static p2b_sym *placed(const p2b_call *c, p2b_pile pile, p2b_sym *position, p2b_sym *last)
{
    p2b_sym *zero = p2b_int(c->ctx, 0);
    position = p2b_sym_where(p2b_sym_less(position, zero), p2b_sym_add(position, pile.sizes->sizes.at[0]), position);
    p2b_add_assertion(c, p2b_sym_and(p2b_sym_at_most(zero, position), p2b_sym_at_most(position, last)),
                      "the position is outside the sequence");
    return position;
}

static p2b_value *part(const p2b_call *c, p2b_value *x, p2b_sym *start, p2b_sym *length)
{
    return ATEN(c, index_select, x, 0, ATEN(c, add, p2b_iota(c, length), start));
}

static p2b_sym *start_of(const p2b_call *c, p2b_pile pile, p2b_sym *position)
{
    p2b_value *is_earlier = ATEN(c, lt, p2b_iota(c, pile.sizes->sizes.at[0]), position);
    return p2b_read_sizes(c, ATEN(c, sum, ATEN(c, mul, ATEN(c, prod, pile.sizes, 1), is_earlier))).at[0];
}

static p2b_sizes item_sizes(const p2b_call *c, p2b_pile pile, p2b_sym *position)
{
    p2b_require(c, pile.item, "the sequence is empty");
    p2b_sizes sizes = p2b_sizes_part(c->ctx, pile.item->sizes, 0, p2b_rank(pile.item));
    for (int axis = 0; axis < sizes.count; axis++)
        if (!sizes.at[axis])
            sizes.at[axis] =
                p2b_read_sizes(c, ATEN(c, select, part(c, pile.sizes, position, p2b_int(c->ctx, 1)), 1, axis)).at[0];
    return sizes;
}

p2b_value *p2b_pile_item(const p2b_call *c, p2b_pile pile, p2b_sym *position)
{
    position = placed(c, pile, position, p2b_sym_plus(pile.sizes->sizes.at[0], -1));
    p2b_sizes sizes = item_sizes(c, pile, position);
    p2b_sym *count = p2b_sizes_product(c->ctx, sizes);
    p2b_sym *start =
        p2b_sizes_equal(sizes, pile.item->sizes) ? p2b_sym_mul(position, count) : start_of(c, pile, position);
    return ATEN(c, reshape, part(c, pile.elements, start, count), sizes);
}

/* With `added` in place of `removed` rows from `start` on. */
static p2b_value *spliced(const p2b_call *c, p2b_value *x, p2b_sym *start, p2b_sym *removed, p2b_value *added)
{
    p2b_sym *size = x->sizes.at[0], *end = p2b_sym_add(start, removed);
    p2b_values parts = {0};
    P2B_PUSH(c->ctx, parts, start == size ? x : part(c, x, p2b_int(c->ctx, 0), start));
    if (added)
        P2B_PUSH(c->ctx, parts, added);
    if (end != size)
        P2B_PUSH(
            c->ctx, parts,
            part(c, x, end, p2b_read_sizes(c, p2b_cast(c, P2B_VALUE(c, p2b_sym_sub(size, end)), P2B_INT64)).at[0]));
    return ATEN(c, cat, p2b_list(c->ctx, parts.at, parts.count));
}

p2b_pile p2b_edited_pile(const p2b_call *c, p2b_pile pile, p2b_sym *position, p2b_value *item)
{
    p2b_sym *count = pile.sizes->sizes.at[0], *last = p2b_sym_plus(count, -!item), *zero = p2b_int(c->ctx, 0);
    position = item && !position ? count : placed(c, pile, position ? position : last, last);
    p2b_sym *start = position == count ? pile.elements->sizes.at[0] : start_of(c, pile, position);
    p2b_sym *removed = item ? zero : p2b_sizes_product(c->ctx, item_sizes(c, pile, position));
    p2b_require(c, !item || item->dtype == pile.elements->dtype, "the tensor has another dtype than the sequence");
    return (p2b_pile){spliced(c, pile.elements, start, removed, item ? p2b_flatten(c, item) : NULL),
                      spliced(c, pile.sizes, position, p2b_int(c->ctx, !item), item ? sizes_row(c, item->sizes) : NULL),
                      p2b_common_item(c, pile.item, item, SIZE_MAX)};
}

/* Items that differ along `axis`, behind `outer` leading elements: finds each slice of the result in the pile. */
static p2b_value *interleaved(const p2b_call *c, p2b_pile pile, int axis, p2b_sizes sizes)
{
    p2b_sym *outer = p2b_sizes_product(c->ctx, p2b_sizes_part(c->ctx, sizes, 0, axis));
    p2b_sym *inner = p2b_sizes_product(c->ctx, p2b_sizes_part(c->ctx, sizes, axis + 1, sizes.count));
    p2b_value *lengths = ATEN(c, select, pile.sizes, 1, axis), *ends = ATEN(c, cumsum, lengths, 0);
    p2b_sym *total = sizes.at[axis] = p2b_read_sizes(c, ATEN(c, sum, lengths)).at[0];
    if (p2b_is(outer, 1))
        return ATEN(c, reshape, pile.elements, sizes);
    p2b_value *steps = p2b_iota(c, total),
              *owner = ATEN(c, sum, ATEN(c, ge, ATEN(c, unsqueeze, steps, 1), ends), LIST(c, 1));
    p2b_value *length = ATEN(c, index_select, lengths, 0, owner),
              *start = ATEN(c, sub, ATEN(c, index_select, ends, 0, owner), length);
    p2b_value *first = ATEN(c, add, ATEN(c, mul, start, p2b_sym_plus(outer, -1)), steps);
    p2b_value *rows = ATEN(c, add, first, ATEN(c, mul, ATEN(c, unsqueeze, p2b_iota(c, outer), 1), length));
    p2b_value *slices = ATEN(c, reshape, pile.elements, LIST(c, p2b_sym_mul(outer, total), inner));
    return ATEN(c, reshape, ATEN(c, index_select, slices, 0, p2b_flatten(c, rows)), sizes);
}

p2b_value *p2b_joined_pile(const p2b_call *c, p2b_pile pile, int64_t given_axis, bool adds_axis)
{
    p2b_sym *count = pile.sizes->sizes.at[0];
    p2b_add_assertion(c, p2b_sym_less(p2b_int(c->ctx, 0), count), "the sequence is empty");
    p2b_sizes sizes = item_sizes(c, pile, p2b_int(c->ctx, 0));
    int axis = p2b_axis(c, given_axis, sizes.count + adds_axis);
    p2b_require(c, sizes.count || adds_axis, "its tensors need an axis");
    for (int other = 0; other < sizes.count; other++)
        if (!pile.item->sizes.at[other] && (adds_axis || other != axis)) {
            p2b_value *is_odd = ATEN(c, ne, ATEN(c, select, pile.sizes, 1, other), sizes.at[other]);
            p2b_add_assertion(c, p2b_sym_equal(p2b_read_elements(c, ATEN(c, sum, is_odd)).at[0], p2b_int(c->ctx, 0)),
                              "its tensors differ in shape");
        }
    if (!adds_axis && !pile.item->sizes.at[axis])
        return interleaved(c, pile, axis, sizes);
    p2b_value *stack =
        p2b_move_axis(c, ATEN(c, reshape, pile.elements, p2b_sizes_insert(c->ctx, sizes, 0, count)), 0, axis);
    return adds_axis ? stack : ATEN(c, flatten, stack, axis, axis + 1);
}

p2b_values p2b_without_sequences(const p2b_call *c, p2b_values values, p2b_value **items, size_t outer_symbols)
{
    p2b_values tensors = {0};
    P2B_EACH (p2b_value *, value, values) {
        p2b_pile pile = value->kind == P2B_LIST ? p2b_piled(c, value) : (p2b_pile){value};
        P2B_PUSH(c->ctx, tensors, pile.elements);
        if (pile.sizes)
            P2B_PUSH(c->ctx, tensors, pile.sizes);
        items[value_index] = p2b_common_item(c, items[value_index], pile.item, outer_symbols);
    }
    return tensors;
}

p2b_values p2b_with_sequences(const p2b_call *c, p2b_values tensors, p2b_values like, p2b_value *const *items)
{
    p2b_values values = {0};
    size_t next = 0;
    P2B_EACH (p2b_value *, value, like) {
        bool is_sequence = value->kind == P2B_LIST;
        P2B_PUSH(c->ctx, values,
                 is_sequence
                     ? p2b_sequence_from(c, (p2b_pile){tensors.at[next], tensors.at[next + 1], items[value_index]})
                     : tensors.at[next]);
        next += 1 + is_sequence;
    }
    while (next < tensors.count)
        P2B_PUSH(c->ctx, values, tensors.at[next++]);
    return values;
}
