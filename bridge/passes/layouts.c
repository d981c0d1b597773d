#include "bridge/passes/layouts.h"

static double example(p2b_sym *sym)
{
    bool is_guess;
    return p2b_example(sym, &is_guess);
}

bool p2b_holds_for_example(p2b_sym *condition)
{
    return example(condition) != 0;
}

static p2b_sym *is_short(p2b_sym *size)
{
    return p2b_sym_less(size, p2b_int(size->ctx, 2));
}

p2b_sizes p2b_strides_of(const p2b_call *c, const p2b_value *x)
{
    return x->layout ? x->layout->strides : p2b_dense_strides(c->ctx, x->sizes);
}

p2b_sym *p2b_has_strides(const p2b_call *c, const p2b_value *x, p2b_sizes strides)
{
    p2b_sym *holds = p2b_bool(c->ctx, true);
    P2B_EACH (p2b_sym *, own, p2b_strides_of(c, x))
        if (own != strides.at[own_index])
            holds = p2b_sym_and(
                holds, p2b_sym_or(is_short(x->sizes.at[own_index]), p2b_sym_equal(own, strides.at[own_index])));
    return holds;
}

p2b_sym *p2b_lies_row_major(const p2b_call *c, const p2b_value *x)
{
    return p2b_has_strides(c, x, p2b_dense_strides(c->ctx, x->sizes));
}

/* Whether some trailing axes of `sizes` hold exactly `count` elements. */
static p2b_sym *has_boundary(p2b_sizes sizes, p2b_sym *count)
{
    p2b_sym *found = p2b_bool(count->ctx, false), *inner = p2b_int(count->ctx, 1);
    for (int axis = sizes.count - 1; axis > 0; axis--) {
        inner = p2b_sym_mul(inner, sizes.at[axis]);
        found = p2b_sym_or(found, p2b_sym_equal(inner, count));
    }
    return found;
}

/* Each axis either goes on where the next longer one ends, or the new sizes part the two as well. */
p2b_sym *p2b_can_view(const p2b_call *c, const p2b_value *x, p2b_sizes sizes)
{
    p2b_sizes strides = p2b_strides_of(c, x);
    p2b_sym *holds = p2b_bool(c->ctx, true), *count = p2b_int(c->ctx, 1);
    p2b_sym *reach = count, *is_innermost = holds;
    for (int axis = p2b_rank(x) - 1; axis >= 0; axis--) {
        p2b_sym *size = x->sizes.at[axis], *stride = strides.at[axis], *is_skipped = is_short(size);
        p2b_sym *fits = p2b_sym_or(p2b_sym_or(is_skipped, is_innermost), p2b_sym_equal(stride, reach));
        holds = p2b_is(fits, true) ? holds : p2b_sym_and(holds, p2b_sym_or(fits, has_boundary(sizes, count)));
        p2b_sym *own_reach = p2b_sym_mul(stride, size);
        reach = stride == reach || p2b_is(is_innermost, true) ? own_reach : p2b_sym_where(is_skipped, reach, own_reach);
        is_innermost = p2b_sym_and(is_innermost, is_skipped);
        count = p2b_sym_mul(count, size);
    }
    return holds;
}

p2b_sym *p2b_looks_channels_last(const p2b_call *c, const p2b_value *x)
{
    int rank = p2b_rank(x);
    if (rank != 4 && rank != 5)
        return p2b_bool(c->ctx, false);
    p2b_sizes strides = p2b_strides_of(c, x);
    p2b_sym *holds = p2b_sym_less(p2b_int(c->ctx, 0), strides.at[1]);
    p2b_sym *reach = p2b_sym_mul(strides.at[1], x->sizes.at[1]);
    for (int axis = rank - 1; axis > 1; axis--) {
        holds = p2b_sym_and(holds, p2b_sym_at_most(reach, strides.at[axis]));
        reach = p2b_sym_mul(strides.at[axis], x->sizes.at[axis]);
    }
    p2b_sym *is_ambiguous = p2b_sym_equal(reach, strides.at[1]);
    return p2b_sym_and(holds, p2b_sym_and(p2b_sym_at_most(reach, strides.at[0]), p2b_sym_not(is_ambiguous)));
}

/* The axis among `left` with the smallest stride for the example inputs. Of equal ones, it is the last. */
static int innermost(p2b_sizes strides, p2b_axes left)
{
    int found = __builtin_ctzll(left);
    for (int axis = found + 1; axis < strides.count; axis++)
        if (p2b_has_axis(left, axis) && example(strides.at[axis]) <= example(strides.at[found]))
            found = axis;
    return found;
}

p2b_sym *p2b_has_distinct_elements(const p2b_call *c, const p2b_value *x)
{
    p2b_sizes strides = p2b_strides_of(c, x);
    p2b_sym *zero = p2b_int(c->ctx, 0), *holds = p2b_bool(c->ctx, true), *farthest = zero;
    for (p2b_axes left = p2b_axis_range(0, p2b_rank(x)); left;) {
        int axis = innermost(strides, left);
        p2b_sym *size = x->sizes.at[axis], *stride = strides.at[axis];
        holds = p2b_sym_and(holds, p2b_sym_or(is_short(size), p2b_sym_less(farthest, stride)));
        farthest = p2b_sym_add(farthest, p2b_sym_mul(stride, p2b_sym_plus(size, -1)));
        left &= ~p2b_axis_range(axis, axis + 1);
    }
    return p2b_sym_or(holds, p2b_sym_equal(p2b_sizes_product(c->ctx, x->sizes), zero));
}

p2b_sizes p2b_memory_order(const p2b_call *c, const p2b_value *x)
{
    p2b_sizes order = p2b_axis_list(c->ctx, p2b_axis_range(0, p2b_rank(x)));
    double dense = 1;
    p2b_axes left = p2b_axis_range(0, p2b_rank(x));
    for (int place = p2b_rank(x) - 1; x->layout && place >= 0; place--) {
        int axis = p2b_rank(x) - 1;
        while (axis >= 0 && !(p2b_has_axis(left, axis) &&
                              (example(x->sizes.at[axis]) <= 1 || example(x->layout->strides.at[axis]) == dense)))
            axis--;
        if (axis < 0 && dense > 0)
            p2b_refuse(c, "it reads the storage of a tensor that has gaps or overlaps");
        axis = axis < 0 ? __builtin_ctzll(left) : axis;
        order.at[place] = p2b_int(c->ctx, axis);
        left &= ~p2b_axis_range(axis, axis + 1);
        dense *= example(x->sizes.at[axis]);
    }
    return order;
}
