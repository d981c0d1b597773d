/* Some exporters make a flag a scalar on one path, and a vector of one element on another. It is held at the higher
 * rank, and called vague. It may go wherever its rank does not matter. */
#include "importers/driver/translation.h"

static bool is_vague(const p2b_call *c, const p2b_value *x)
{
    return x && p2b_map_get_for(p2b_translation_of(c)->vague_ranks, x);
}

void p2b_mark_vague(const p2b_call *c, const p2b_value *x)
{
    p2b_map_put_for(p2b_translation_of(c)->vague_ranks, x, x);
}

bool p2b_share_vaguely(const p2b_call *c, const p2b_value *a, const p2b_value *b)
{
    return a->kind == P2B_TENSOR && b->kind == P2B_TENSOR && p2b_is_single(c, a) && p2b_is_single(c, b) &&
           (p2b_rank(a) != p2b_rank(b) || is_vague(c, a) || is_vague(c, b));
}

void p2b_require_sure_rank(const p2b_call *c, const p2b_value *x, const char *name)
{
    if (is_vague(c, x))
        p2b_fail(c->ctx, P2B_UNSUPPORTED, "the rank of the output `%s` depends on data", name);
}

bool p2b_passes_vague_rank(const p2b_call *c)
{
    int ranks[2] = {-1, -1}; /* the highest among the sure operands, and among the vague ones */
    for (size_t i = 0; i < c->node->argument_count; i++) {
        const p2b_value *x = p2b_given_input(c, i);
        if (p2b_is_kind(x, P2B_TENSOR) && p2b_rank(x) > ranks[is_vague(c, x)])
            ranks[is_vague(c, x)] = p2b_rank(x);
    }
    if (ranks[1] < 0 || p2b_is_op(c, "If Loop") || p2b_is_plain_reshape(c))
        return false;
    if (!p2b_is_element_wise(c))
        p2b_refuse(c, "the rank of its input depends on data");
    return ranks[1] > ranks[0];
}
