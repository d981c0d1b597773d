/* Operators that replace elements. */
#include "importers/driver/rule.h"

#define REDUCTIONS "none add mul max min"

static p2b_value *scatter_along(p2b_call *c, p2b_value *x, int axis, p2b_value *indices, p2b_value *updates)
{
    const char *reduction = p2b_choice(c, "reduction", REDUCTIONS);
    if (p2b_same_text(reduction, "none"))
        return p2b_spelled(ATEN(c, scatter, x, axis, indices, updates), "scatter.src");
    if (p2b_same_text(reduction, "add"))
        return ATEN(c, scatter_add, x, axis, indices, updates);
    return ATEN(c, scatter_reduce, x, axis, indices, updates,
                p2b_same_text(reduction, "mul") ? "prod" : p2b_format(c->ctx, "a%s", reduction));
}

static p2b_value *scatter_elements(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    int axis = p2b_axis_or(c, "axis", 0, p2b_rank(x));
    return scatter_along(c, x, axis, p2b_wrapped(c, p2b_in(c, 1), p2b_size(c, x, axis)), p2b_in(c, 2));
}

static p2b_value *scatter_nd(p2b_call *c)
{
    p2b_context *ctx = c->ctx;
    p2b_value *x = p2b_in(c, 0), *updates = p2b_in(c, 2), *subscripts = p2b_subscripts(c, x, p2b_in(c, 1), 0);
    const char *reduction = p2b_choice(c, "reduction", REDUCTIONS);
    if (p2b_has_word("none add", reduction))
        return ATEN(c, index_put, x, subscripts, updates, p2b_same_text(reduction, "add"));
    /* The other reductions work along one axis, so the indexed axes become one. */
    int depth = (int)subscripts->count;
    p2b_value *rows = p2b_wrapped(c, subscripts->items[0], x->sizes.at[0]);
    for (int axis = 1; axis < depth; axis++)
        rows = ATEN(c, add, ATEN(c, mul, rows, x->sizes.at[axis]),
                    p2b_wrapped(c, subscripts->items[axis], x->sizes.at[axis]));
    p2b_sym *width = p2b_sizes_product(ctx, p2b_sizes_part(ctx, x->sizes, depth, p2b_rank(x))),
            *count = p2b_sizes_product(ctx, rows->sizes);
    p2b_value *table =
        ATEN(c, reshape, x, LIST(c, p2b_sizes_product(ctx, p2b_sizes_part(ctx, x->sizes, 0, depth)), width));
    rows = ATEN(c, expand, ATEN(c, reshape, rows, LIST(c, count, 1)), LIST(c, count, width));
    return ATEN(c, reshape, scatter_along(c, table, 0, rows, ATEN(c, reshape, updates, rows->sizes)), x->sizes);
}

static p2b_value *tensor_scatter(p2b_call *c)
{
    p2b_value *cache = p2b_in(c, 0), *update = p2b_in(c, 1), *starts = p2b_maybe_in(c, 2);
    int rank = p2b_rank(cache), axis = p2b_axis_or(c, "axis", -2, rank);
    p2b_value *positions = p2b_along(c, p2b_iota(c, p2b_size(c, update, axis)), axis, rank);
    positions = starts ? ATEN(c, add, positions, p2b_along(c, starts, 0, rank)) : positions;
    if (p2b_same_text(p2b_choice(c, "mode", "linear circular"), "circular"))
        positions = ATEN(c, remainder, positions, p2b_size(c, cache, axis));
    return scatter_along(c, cache, axis, ATEN(c, expand, positions, update->sizes), update);
}

const p2b_import_rule p2b_scatter_imports[] = {
    {"Scatter", scatter_elements},
    {"ScatterElements", scatter_elements, .limits = "no reduction `mean`"},
    {"ScatterND", scatter_nd, .limits = "no reduction `mean`"},
    {"TensorScatter", tensor_scatter},
    {0},
};
