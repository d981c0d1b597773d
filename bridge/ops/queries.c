#include "bridge/ops/queries.h"

#include "bridge/ops/infer.h"

p2b_value *p2b_operand_of(const p2b_value *x, p2b_op_id op, size_t index)
{
    return x && x->producer && x->producer->op->id == op ? x->producer->arguments[index] : NULL;
}

bool p2b_is_single(const p2b_call *c, const p2b_value *x)
{
    return p2b_is(p2b_sizes_product(c->ctx, x->sizes), 1);
}

bool p2b_is_empty(const p2b_call *c, const p2b_value *x)
{
    return p2b_is(p2b_sizes_product(c->ctx, x->sizes), 0);
}

p2b_sym *p2b_reduced_count(const p2b_call *c, const p2b_value *x, p2b_axes axes)
{
    return p2b_sizes_product(c->ctx, p2b_reduced_sizes(c, x->sizes, ~axes, false));
}

p2b_sizes p2b_repeated(const p2b_call *c, int count, int64_t number)
{
    p2b_sizes sizes = p2b_sizes_new(c->ctx, count);
    for (int i = 0; i < count; i++)
        sizes.at[i] = p2b_int(c->ctx, number);
    return sizes;
}

p2b_values p2b_values_join(const p2b_call *c, p2b_values first, p2b_values second)
{
    p2b_values all = {0};
    for (size_t i = 0; i < first.count + second.count; i++)
        P2B_PUSH(c->ctx, all, i < first.count ? first.at[i] : second.at[i - first.count]);
    return all;
}

p2b_value *p2b_widened(const p2b_call *c, p2b_value *x)
{
    return x && p2b_is_half(x->dtype) ? p2b_cast(c, x, P2B_FLOAT) : x;
}

p2b_sizes p2b_all_axes(const p2b_call *c, int rank)
{
    return p2b_axis_list(c->ctx, p2b_axis_range(0, rank));
}

p2b_sizes p2b_piece_lengths(const p2b_call *c, p2b_sym *size, p2b_sym *each, size_t count)
{
    p2b_sizes lengths = {P2B_NEW(c->ctx, p2b_sym *, count), (int)count};
    for (int i = 0; i < lengths.count; i++)
        lengths.at[i] = i < lengths.count - 1 ? each : p2b_sym_sub(size, p2b_sym_times(each, i));
    return lengths;
}
