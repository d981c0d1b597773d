#include "exporters/rules/shape/subscript.h"

/* Adds an index for each axis that the item covers, and returns their number. Masks become positions. */
static int add_item(p2b_call *c, p2b_values *indices, p2b_value *item)
{
    p2b_require(c, item->dtype && !p2b_is_real(item->dtype), "an index must hold integers or bools");
    if (item->dtype != P2B_BOOL && item->dtype != P2B_UINT8) {
        P2B_PUSH(c->ctx, *indices, p2b_cast(c, item, P2B_INT64));
        return 1;
    }
    if (!p2b_rank(item))
        p2b_refuse(c, "a mask of rank 0 is not supported");
    p2b_value *positions = ATEN(c, nonzero, item);
    for (int axis = 0; axis < p2b_rank(item); axis++)
        P2B_PUSH(c->ctx, *indices, ATEN(c, select, positions, 1, axis));
    return p2b_rank(item);
}

/* Of the axes from `first` on, as one. The first index may stay negative: the position then counts from the end too. */
static p2b_value *merged_positions(p2b_call *c, p2b_values indices, const p2b_value *x, int first)
{
    p2b_value *positions = indices.at[0];
    for (size_t i = 1; i < indices.count; i++) {
        p2b_sym *size = p2b_size(c, x, first + (int)i);
        /* This wraps a negative index, and fails on one that would reach into the next row. */
        p2b_value *index = p2b_take_along(c, p2b_iota(c, size), 0, indices.at[i]);
        positions = ATEN(c, add, ATEN(c, mul, positions, size), index);
    }
    return positions;
}

p2b_subscript p2b_read_subscript(p2b_call *c, p2b_value *x)
{
    p2b_value *items = p2b_any(c, "indices");
    p2b_values indices = {0};
    p2b_axes indexed = 0;
    int axis = 0;
    P2B_EACH (p2b_value *, item, p2b_items(&items)) {
        int count = item ? add_item(c, &indices, item) : 1;
        p2b_require(c, axis + count <= p2b_rank(x), "there are more indices than axes");
        indexed |= item ? p2b_axis_range(axis, axis + count) : 0;
        axis += count;
    }
    p2b_require(c, indexed, "there is no index");

    /* Indexed axes that are not neighbours go to the front, as in NumPy. */
    int first = __builtin_ctzll(indexed), count = (int)indices.count;
    p2b_axes all = p2b_axis_range(0, p2b_rank(x));
    bool are_neighbours = indexed == p2b_axis_range(first, first + count);
    first = are_neighbours ? first : 0;
    p2b_sizes order =
        are_neighbours ? p2b_axis_list(c->ctx, all)
                       : p2b_sizes_join(c->ctx, p2b_axis_list(c->ctx, indexed), p2b_axis_list(c->ctx, all & ~indexed));
    p2b_value *ordered = ATEN(c, permute, x, order), *merged = ATEN(c, flatten, ordered, first, first + count - 1);
    return (p2b_subscript){order, first, ordered, merged, indices, merged_positions(c, indices, ordered, first)};
}
