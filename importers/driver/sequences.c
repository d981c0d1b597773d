/* An edit makes a new sequence, and the old one may still be read. So the items are in a tree, which the two share but
 * for a few paths from its root. */
#include "bridge/base/random.h"
#include "importers/driver/piles.h"
#include "importers/driver/translation.h"

typedef struct tree {
    const struct tree *before, *after;
    p2b_value *item;
    size_t count;
} tree;

typedef struct {
    p2b_value value;
    const tree *root;
    p2b_pile pile; /* in place of a tree */
} rooted_value;

static size_t count_of(const tree *root)
{
    return root ? root->count : 0;
}

static const tree *new_tree(p2b_context *ctx, const tree *before, p2b_value *item, const tree *after)
{
    return p2b_duplicate(ctx, &(tree){before, after, item, count_of(before) + 1 + count_of(after)}, 1, sizeof(tree));
}

/* Each item is as likely as any other to become the root, which keeps a tree shallow. No result shows the choice. */
static const tree *joined(p2b_context *ctx, const tree *first, const tree *second)
{
    if (!first || !second)
        return first ? first : second;
    if (p2b_random_bits(&(uint64_t){(uintptr_t)first + 3 * (uintptr_t)second}) % (first->count + second->count) <
        first->count)
        return new_tree(ctx, first->before, first->item, joined(ctx, first->after, second));
    return new_tree(ctx, joined(ctx, first, second->before), second->item, second->after);
}

static const tree *part_of(p2b_context *ctx, const tree *root, size_t start, size_t end)
{
    if (start == end || end - start == root->count)
        return start == end ? NULL : root;
    size_t own = count_of(root->before);
    if (end <= own)
        return part_of(ctx, root->before, start, end);
    if (start > own)
        return part_of(ctx, root->after, start - own - 1, end - own - 1);
    return new_tree(ctx, part_of(ctx, root->before, start, own), root->item,
                    part_of(ctx, root->after, 0, end - own - 1));
}

static const tree *root_of(const p2b_value *sequence)
{
    return ((const rooted_value *)sequence)->root;
}

static p2b_value *as_value(p2b_context *ctx, const tree *root)
{
    return p2b_duplicate(ctx, &(rooted_value){{P2B_LIST}, root}, 1, sizeof(rooted_value));
}

p2b_value *p2b_sequence_of(const p2b_call *c, p2b_values items)
{
    const tree *root = NULL;
    P2B_EACH (p2b_value *, item, items)
        root = joined(c->ctx, root, new_tree(c->ctx, NULL, item, NULL));
    return as_value(c->ctx, root);
}

const p2b_pile *p2b_pile_of(const p2b_value *sequence)
{
    const p2b_pile *pile = &((const rooted_value *)sequence)->pile;
    return pile->elements ? pile : NULL;
}

p2b_value *p2b_sequence_from(const p2b_call *c, p2b_pile pile)
{
    return p2b_duplicate(c->ctx, &(rooted_value){{P2B_LIST}, NULL, pile}, 1, sizeof(rooted_value));
}

size_t p2b_sequence_length(const p2b_value *sequence)
{
    return count_of(root_of(sequence));
}

p2b_value *p2b_sequence_item(const p2b_value *sequence, size_t position)
{
    const tree *root = root_of(sequence);
    for (size_t own; position != (own = count_of(root->before));) {
        root = position < own ? root->before : root->after;
        position -= position < own ? 0 : own + 1;
    }
    return root->item;
}

p2b_values p2b_sequence_items(const p2b_call *c, const p2b_value *sequence)
{
    p2b_values items = {0};
    if ((p2b_translation_of(c)->listed_items += p2b_sequence_length(sequence)) > P2B_MAX_LISTED_ITEMS)
        p2b_fail(c->ctx, P2B_INVALID, "the sequences that are read whole are past the limit of %d tensors",
                 P2B_MAX_LISTED_ITEMS);
    while (items.count < p2b_sequence_length(sequence))
        P2B_PUSH(c->ctx, items, p2b_sequence_item(sequence, items.count));
    return items;
}

p2b_value *p2b_edited_sequence(const p2b_call *c, const p2b_value *sequence, size_t position, p2b_value *item)
{
    p2b_context *ctx = c->ctx;
    const tree *root = root_of(sequence), *front = part_of(ctx, root, 0, position);
    front = item ? joined(ctx, front, new_tree(ctx, NULL, item, NULL)) : front;
    p2b_value *edited = as_value(ctx, joined(ctx, front, part_of(ctx, root, position + !item, count_of(root))));
    edited->dtype = item ? item->dtype : p2b_sequence_item(sequence, position)->dtype; /* for when it is empty */
    return edited;
}
