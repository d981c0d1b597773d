#include "exporters/builder/loop.h"

enum {
    COUNTERS = 2 /* the round and the condition, which come before the state */
};

p2b_loop p2b_begin_loop(const p2b_call *c, p2b_value *rounds, p2b_values initial)
{
    p2b_context *ctx = c->ctx;
    p2b_loop loop = {p2b_typed(ctx, P2B_INT64, p2b_sizes_new(ctx, 0)), p2b_typed(ctx, P2B_BOOL, p2b_sizes_new(ctx, 0)),
                     .rounds = rounds, .initial = initial, .outer = c->builder->graph};
    loop.body = p2b_open_graph(c);
    P2B_PUSH(ctx, loop.body->inputs, loop.round);
    P2B_PUSH(ctx, loop.body->inputs, loop.goes_on);
    P2B_EACH (p2b_value *, tensor, initial)
        P2B_PUSH(ctx, loop.body->inputs, p2b_type_of(ctx, tensor));
    loop.state = loop.body->inputs.at + COUNTERS;
    return loop;
}

p2b_value *p2b_end_loop(const p2b_call *c, const p2b_loop *loop, p2b_values outputs, p2b_value *results)
{
    p2b_close_graph(c, loop->outer, p2b_values_join(c, (p2b_values){P2B_VALUES(c, loop->goes_on)}, outputs));
    p2b_values arguments = p2b_values_join(c, (p2b_values){P2B_VALUES(c, loop->rounds, (bool)true)}, loop->initial);
    P2B_PUSH(c->ctx, arguments, KEY(c, body, loop->body));
    return p2b_emit(c, ONNX_Loop, arguments.at, arguments.count, results);
}

p2b_loop p2b_open_loop(const p2b_call *c, p2b_value *rounds, p2b_value *initial)
{
    return p2b_begin_loop(c, p2b_cast(c, rounds, P2B_INT64), (p2b_values){initial->items, initial->count});
}

p2b_value **p2b_close_loop(const p2b_call *c, const p2b_loop *loop, p2b_value *next, p2b_value *is_unfinished)
{
    p2b_loop ending = *loop;
    p2b_value *results = p2b_list(c->ctx, NULL, next->count);
    if (is_unfinished)
        ending.goes_on = ATEN(c, any, is_unfinished);
    for (size_t i = 0; i < next->count; i++) {
        p2b_value *old = loop->state[i];
        p2b_require(c, next->items[i]->dtype == old->dtype && p2b_rank(next->items[i]) == p2b_rank(old),
                    "the operands do not fit each other");
        results->items[i] = p2b_type_of(c->ctx, old);
    }
    p2b_end_loop(c, &ending, p2b_items(&next), results);
    return p2b_duplicate(c->ctx, results->items, results->count, sizeof(p2b_value *));
}

p2b_value *p2b_most_rounds(const p2b_call *c, p2b_value *counts, double most)
{
    p2b_value *usable = ATEN(c, where, ATEN(c, gt, counts, 0), ATEN(c, minimum, counts, most), 0);
    return p2b_cast(c, ATEN(c, amax, ATEN(c, constant_pad_nd, p2b_flatten(c, usable), LIST(c, 0, 1))), P2B_INT64);
}
