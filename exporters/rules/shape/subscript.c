#include "exporters/rules/shape/subscript.h"

static void add_index(p2b_call *c, p2b_subscript *subscript, p2b_value *index)
{
    subscript->sizes = p2b_broadcast(c, index->sizes, subscript->sizes);
    P2B_PUSH(c->ctx, subscript->indices, p2b_cast(c, index, P2B_INT64));
}

/* Returns how many axes the item indexes. */
static int add_item(p2b_call *c, p2b_subscript *subscript, p2b_value *item)
{
    p2b_require(c, item->dtype && !p2b_is_real(item->dtype), "an index must hold integers or bools");
    if (item->dtype != P2B_BOOL && item->dtype != P2B_UINT8) {
        add_index(c, subscript, item);
        return 1;
    }
    if (!p2b_rank(item))
        p2b_refuse(c, "a mask of rank 0 is not supported");
    p2b_value *positions = ATEN(c, nonzero, item);
    for (int axis = 0; axis < p2b_rank(item); axis++)
        add_index(c, subscript, ATEN(c, select, positions, 1, axis));
    return p2b_rank(item);
}

p2b_subscript p2b_read_subscript(p2b_call *c, const p2b_value *x)
{
    p2b_value *items = p2b_any(c, "indices");
    p2b_subscript subscript = {0};
    p2b_axes indexed = 0;
    int axis = 0;
    P2B_EACH (p2b_value *, item, p2b_items(&items)) {
        int count = item ? add_item(c, &subscript, item) : 1;
        p2b_require(c, axis + count <= p2b_rank(x), "there are more indices than axes");
        indexed |= item ? p2b_axis_range(axis, axis + count) : 0;
        axis += count;
    }
    p2b_require(c, indexed, "there is no index");

    /* Indexed axes that are not neighbours go to the front, as in NumPy. */
    int first = __builtin_ctzll(indexed);
    p2b_axes all = p2b_axis_range(0, p2b_rank(x));
    bool are_neighbours = indexed == p2b_axis_range(first, first + (int)subscript.indices.count);
    subscript.first = are_neighbours ? first : 0;
    subscript.order =
        are_neighbours ? p2b_axis_list(c->ctx, all)
                       : p2b_sizes_join(c->ctx, p2b_axis_list(c->ctx, indexed), p2b_axis_list(c->ctx, all & ~indexed));
    return subscript;
}

p2b_value *p2b_merge_indexed_axes(p2b_call *c, const p2b_subscript *subscript, p2b_value *ordered)
{
    return ATEN(c, flatten, ordered, subscript->first, subscript->first + (int)subscript->indices.count - 1);
}

p2b_value *p2b_merged_positions(p2b_call *c, const p2b_subscript *subscript, const p2b_value *ordered)
{
    /* The first index may stay negative: the position then counts from the end too. */
    p2b_value *positions = subscript->indices.at[0];
    for (size_t i = 1; i < subscript->indices.count; i++) {
        p2b_value *index = subscript->indices.at[i];
        p2b_sym *size = p2b_size(c, ordered, subscript->first + (int)i);
        /* This wraps a negative index, and fails on one that would reach into the next row. */
        index = p2b_take_along(c, p2b_iota(c, size), 0, index);
        positions = ATEN(c, add, ATEN(c, mul, positions, size), index);
    }
    return positions;
}
