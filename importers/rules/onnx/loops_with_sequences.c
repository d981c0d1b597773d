/* A loop carries each sequence as a pile. What its items share is only known once a round has added some. */
#include "importers/driver/piles.h"
#include "importers/rules/onnx/loops.h"

typedef struct {
    const p2b_loop *loop;
    p2b_value **items;
    size_t outer_symbols;
} piling;

static p2b_round piled_step(p2b_call *c, const void *data, p2b_round given)
{
    const piling *p = data;
    p2b_values initial = p->loop->initial;
    p2b_value **before = p2b_duplicate(c->ctx, p->items, initial.count, sizeof(p2b_value *));
    given.carried = p2b_with_sequences(c, given.carried, initial, p->items);
    p2b_round next = p->loop->step(c, p->loop->data, given);
    P2B_EACH (p2b_value *, value, next.carried)
        p2b_require(c, value->kind == initial.at[value_index]->kind, "a result has different types in its rounds");
    next.carried = p2b_without_sequences(c, next.carried, p->items, p->outer_symbols);
    for (size_t i = 0; i < initial.count; i++)
        next.is_unsettled |= before[i] != p->items[i];
    return next;
}

p2b_values p2b_repeat_with_sequences(p2b_call *c, const p2b_loop *loop)
{
    piling p = {loop, P2B_NEW(c->ctx, p2b_value *, loop->initial.count), c->ctx->fresh_symbols};
    p2b_loop plain = *loop;
    P2B_EACH (p2b_value *, value, loop->initial)
        if (value->kind == P2B_TEXT)
            p2b_refuse(c, "an empty optional passes through it, so its rounds must be a fixed number");
    plain.step = piled_step;
    plain.data = &p;
    plain.initial = p2b_without_sequences(c, loop->initial, p.items, SIZE_MAX);
    return p2b_with_sequences(c, p2b_repeat(c, &plain), loop->initial, p.items);
}
