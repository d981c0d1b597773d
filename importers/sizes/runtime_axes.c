/* Axes that only a run tells. The rank is still known, so they become a setting for every axis. */
#include "importers/driver/rule.h"

p2b_value *p2b_late_axes(p2b_call *c, size_t index, int rank)
{
    p2b_value *axes = p2b_maybe_in(c, index);
    if (!axes)
        return NULL;
    p2b_sizes known = p2b_elements(c, axes);
    bool is_known = known.at;
    for (int i = 0; is_known && i < known.count; i++)
        is_known = known.at[i] && p2b_is_static(known.at[i]);
    int64_t count = p2b_static(c, p2b_sizes_product(c->ctx, axes->sizes), "the number of its axes");
    p2b_require(c, is_known || count <= rank, "it lists more axes than there are");
    return is_known || !count ? NULL
                              : p2b_wrapped(c, p2b_reshaped(c, axes, p2b_repeated(c, 1, count)), p2b_int(c->ctx, rank));
}

p2b_sizes p2b_for_each_axis(const p2b_call *c, p2b_value *axes, p2b_value *values, int rank, int64_t fallback)
{
    p2b_require(c, p2b_rank(values) == 1, "it needs a list of numbers, one for each of its axes");
    p2b_value *all = ATEN(c, full, LIST(c, rank), fallback, P2B_INT64);
    return p2b_read_elements(c, ATEN(c, index_copy, all, 0, axes, p2b_cast(c, values, P2B_INT64)));
}

p2b_value *p2b_axis_mask(const p2b_call *c, p2b_value *axes, int rank)
{
    return ATEN(c, index_copy, ATEN(c, zeros, LIST(c, rank), P2B_BOOL), 0, axes, ATEN(c, ones_like, axes, P2B_BOOL));
}

p2b_sizes p2b_sizes_without(const p2b_call *c, const p2b_value *x, p2b_value *axes)
{
    p2b_value *is_listed = p2b_cast(c, p2b_axis_mask(c, axes, p2b_rank(x)), P2B_INT64);
    p2b_value *kept = ATEN(c, slice, ATEN(c, argsort, is_listed, true), 0, 0, p2b_rank(x) - axes->sizes.at[0]->min);
    return p2b_read_sizes(c, ATEN(c, index_select, p2b_shape_of(c, x), 0, kept));
}

p2b_sizes p2b_sizes_around(const p2b_call *c, const p2b_value *x, p2b_value *axis, int rank)
{
    static const p2b_op_id SIDES[] = {ATEN_lt, ATEN_eq, ATEN_gt};
    p2b_require(c, p2b_is(axis->sizes.at[0], 1), "it takes one axis");
    p2b_value *shape = ATEN(c, slice, p2b_shape_of(c, x), 0, 0, rank), *all = p2b_iota(c, p2b_int(c->ctx, rank));
    p2b_sizes sizes = p2b_sizes_new(c->ctx, (int)P2B_COUNT(SIDES));
    for (size_t i = 0; i < P2B_COUNT(SIDES); i++) {
        p2b_value *factors = ATEN(c, where, p2b_build(c, SIDES[i], P2B_VALUES(c, all, axis)), shape, 1);
        sizes.at[i] = p2b_read_sizes(c, ATEN(c, prod, factors, 0)).at[0];
    }
    return sizes;
}
