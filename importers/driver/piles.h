/* Sequences whose length only a run tells. */
#ifndef P2B_DRIVER_PILES_H
#define P2B_DRIVER_PILES_H

#include "importers/driver/rule.h"

typedef struct {
    p2b_value *elements, *sizes;
    p2b_value
        *item; /* the type of every item, with NULL for a size in which they may differ. NULL if it never had one */
} p2b_pile;

/* sequences.c */

/* NULL for a sequence whose items are known. */
const p2b_pile *p2b_pile_of(const p2b_value *sequence);
p2b_value *p2b_sequence_from(const p2b_call *c, p2b_pile pile);

/* piles.c */

/* Of any sequence. */
p2b_pile p2b_piled(const p2b_call *c, const p2b_value *sequence);
/* Its items lie along the first axis. */
p2b_pile p2b_pile_of_rows(const p2b_call *c, p2b_value *rows);
/* `a` itself if it fits `b` too. Either may be NULL. A size counts only if it is older than that many symbols. */
p2b_value *p2b_common_item(const p2b_call *c, p2b_value *a, p2b_value *b, size_t outer_symbols);
p2b_value *p2b_pile_item(const p2b_call *c, p2b_pile pile, p2b_sym *position);
/* As p2b_edited_sequence. Without a position, it edits the end. */
p2b_pile p2b_edited_pile(const p2b_call *c, p2b_pile pile, p2b_sym *position, p2b_value *item);
p2b_value *p2b_joined_pile(const p2b_call *c, p2b_pile pile, int64_t axis, bool adds_axis);

/* For a subgraph, which passes only tensors: makes two of each sequence, and fits its entry in `items` to it. */
p2b_values p2b_without_sequences(const p2b_call *c, p2b_values values, p2b_value **items, size_t outer_symbols);
/* The reverse, with sequences where `like` has them. Further tensors follow as they are. */
p2b_values p2b_with_sequences(const p2b_call *c, p2b_values tensors, p2b_values like, p2b_value *const *items);

#endif
