/* Rotary embeddings. Features are paired as the two halves of the last axis, or as neighbours: these are the two lanes.
 * However it is written, the lanes of the result must come to x0 cos - x1 sin and x1 cos + x0 sin. */
#include <string.h>

#include "bridge/ops/fold.h"
#include "exporters/optimize/rewrites.h"
#include "exporters/weights/derivations.h"

enum {
    WHOLE = 2, /* in place of a lane, for a value of half the width */
    DEEPEST = 12,
};

typedef struct {
    p2b_call *c;
    bool is_interleaved;
    int64_t pairs;
} pairing;

typedef struct {
    p2b_value *of;
    int lane;
} part;

typedef struct {
    part factors[2];
    bool is_negative;
} product;

static bool has_width(const p2b_value *x, int64_t width)
{
    return p2b_rank(x) && p2b_is(x->sizes.at[p2b_rank(x) - 1], (double)width);
}

/* Whether `wide` is `x` with its last axis as two, of which the one at `*lanes` tells the lane. */
static bool is_unflattened(const pairing *p, const p2b_value *wide, const p2b_value *x, int *lanes)
{
    int last = p2b_rank(x) - 1;
    *lanes = last + p->is_interleaved;
    return has_width(x, 2 * p->pairs) && p2b_rank(wide) == last + 2 && p2b_is(wide->sizes.at[*lanes], 2) &&
           p2b_sizes_equal(p2b_sizes_part(p->c->ctx, wide->sizes, 0, last),
                           p2b_sizes_part(p->c->ctx, x->sizes, 0, last));
}

/* What was put into the lane of `x`, if `x` was joined from two. */
static p2b_value *joined_into(const pairing *p, const p2b_value *x, int lane)
{
    const p2b_value *wide = p2b_operand_of(x, ONNX_Reshape, 0);
    const p2b_node *join = p2b_maker(wide ? wide : x, ONNX_Concat);
    int axis = p2b_rank(x) - 1;
    if (!join || p2b_input_count(join) != 2 || (wide ? !is_unflattened(p, wide, x, &axis) : p->is_interleaved) ||
        p2b_axis_of(p->c, join) != axis)
        return NULL;
    p2b_value *half = wide ? p2b_operand_of(join->arguments[lane], ONNX_Unsqueeze, 0) : join->arguments[lane];
    return half && p2b_rank(half) == p2b_rank(x) && has_width(half, p->pairs) ? half : NULL;
}

/* The lane that `half` was cut from, or else `half` itself. */
static part cut_from(const pairing *p, p2b_value *half)
{
    p2b_value *x = half->producer ? p2b_input(half->producer, 0) : NULL, *flat = p2b_operand_of(x, ONNX_Reshape, 0);
    p2b_stretch stretch = p2b_stretch_of(p->c, half);
    int last = p2b_rank(half) - 1, lanes;
    p2b_number lane;
    if (!x || !has_width(half, p->pairs))
        return (part){half, WHOLE};
    if (stretch.step == 1 + p->is_interleaved && stretch.axis == last && has_width(x, 2 * p->pairs) &&
        (!stretch.start || stretch.start == (p->is_interleaved ? 1 : p->pairs)))
        return (part){x, stretch.start != 0};
    if (p2b_maker(half, ONNX_Split) && !p->is_interleaved && has_width(x, 2 * p->pairs) &&
        half->producer->result->count == 2)
        return (part){x, half->producer->result->items[1] == half};
    if (p2b_maker(half, ONNX_Gather) && flat && is_unflattened(p, x, flat, &lanes) &&
        p2b_axis_of(p->c, half->producer) == lanes && p2b_known_number(half->producer->arguments[1], &lane) &&
        lane.integer >= -2 && lane.integer < 2)
        return (part){flat, lane.integer % 2 != 0};
    return (part){half, WHOLE};
}

/* Goes back through negations, and into what a lane was joined from. */
static part simplest(const pairing *p, part x, bool *is_negative)
{
    for (int step = 0; step < 3; step++) {
        p2b_value *inner = x.lane == WHOLE ? NULL : joined_into(p, x.of, x.lane);
        *is_negative ^= !inner && p2b_maker(x.of, ONNX_Neg);
        x = inner ? (part){inner, WHOLE} : p2b_maker(x.of, ONNX_Neg) ? (part){x.of->producer->arguments[0], x.lane} : x;
    }
    return x;
}

static bool read_lane(const pairing *p, int lane, product terms[2])
{
    bool is_negative = false;
    part sum = simplest(p, (part){p->c->node->result, lane}, &is_negative);
    if (!p2b_maker(sum.of, ONNX_Add) && !p2b_maker(sum.of, ONNX_Sub))
        return false;
    for (int i = 0; i < 2; i++) {
        terms[i].is_negative = is_negative ^ (i && p2b_maker(sum.of, ONNX_Sub));
        part term = simplest(p, (part){sum.of->producer->arguments[i], sum.lane}, &terms[i].is_negative);
        for (int j = 0; j < 2; j++) {
            p2b_value *factor = p2b_operand_of(term.of, ONNX_Mul, (size_t)j);
            if (!factor || !has_width(factor, term.lane == WHOLE ? p->pairs : 2 * p->pairs))
                return false;
            part found = simplest(p, (part){factor, term.lane}, &terms[i].is_negative);
            terms[i].factors[j] = found.lane == WHOLE ? cut_from(p, found.of) : found;
        }
    }
    return true;
}

static bool has_equal_halves(p2b_dtype dtype, const char *row, int64_t length)
{
    size_t bytes = (size_t)length / 2 * p2b_dtypes[dtype].size;
    return !memcmp(row, row + bytes, bytes);
}

static bool keeps_last_axis(const pairing *p, const p2b_value *x)
{
    const p2b_node *node = x->producer;
    if (!node->op->id || !node->argument_count || !has_width(node->arguments[0], 2 * p->pairs))
        return false;
    int last = p2b_rank(node->arguments[0]) - 1;
    if (node->op->id == ONNX_Slice)
        return !p2b_input(node, 4);
    if (node->op->id == ONNX_Gather)
        return p2b_axis_of(p->c, node) != last;
    if (node->op->id == ONNX_Transpose)
        return p2b_source_axis(node, last) == last;
    return p2b_has_word("Expand Reshape Squeeze Unsqueeze", node->op->name);
}

static bool lanes_agree(const pairing *p, const p2b_value *x, int depth);

static bool are_shown_to_agree(const pairing *p, const p2b_value *x, int depth)
{
    const p2b_value *wide = p2b_operand_of(x, ONNX_Reshape, 0), *narrow = p2b_operand_of(wide, ONNX_Expand, 0);
    int lanes;
    if (joined_into(p, x, 0))
        return joined_into(p, x, 0) == joined_into(p, x, 1);
    if (narrow && is_unflattened(p, wide, x, &lanes) && p2b_rank(narrow) == p2b_rank(wide))
        return p2b_is(narrow->sizes.at[lanes], 1);
    if (x->producer && p2b_is_elementwise(x->producer->op)) {
        bool all = true;
        for (size_t i = 0; all && i < p2b_input_count(x->producer); i++)
            all = lanes_agree(p, x->producer->arguments[i], depth + 1);
        return all;
    }
    if (x->producer && !x->tensor)
        return keeps_last_axis(p, x) && lanes_agree(p, x->producer->arguments[0], depth + 1);
    /* A table. Unless the weights may change, users may replace the state. */
    const p2b_derivation *table = p2b_derivation_of(p->c, x);
    return table && (p2b_is_optimizing(p->c) || !p2b_main_source(table, true)) &&
           p2b_holds_for_rows(p->c, table->tensor, p->is_interleaved ? 2 : 2 * p->pairs, has_equal_halves);
}

static bool lanes_agree(const pairing *p, const p2b_value *x, int depth)
{
    if (!x || !p2b_rank(x) || has_width(x, 1))
        return true;
    void **verdict =
        p2b_map_slot(p2b_state_of(p->c), (intptr_t[]){(intptr_t)x, p->is_interleaved}, 2 * sizeof(intptr_t));
    if (!*verdict)
        *verdict = (void *)p2b_bool(p->c->ctx,
                                    depth < DEEPEST && has_width(x, 2 * p->pairs) && are_shown_to_agree(p, x, depth));
    return p2b_is(*verdict, true);
}

static bool are_equal(const pairing *p, part a, part b)
{
    return a.of == b.of && (a.lane == b.lane || (a.lane != WHOLE && b.lane != WHOLE && lanes_agree(p, a.of, 0)));
}

/* The term that has this lane of `x`, with that as its first factor. Its value is NULL if there is none. */
static product term_with(const product terms[2], const p2b_value *x, int lane)
{
    for (int i = 0; i < 4; i++) {
        const product *term = &terms[i / 2];
        if (term->factors[i % 2].of == x && term->factors[i % 2].lane == lane)
            return (product){{term->factors[i % 2], term->factors[1 - i % 2]}, term->is_negative};
    }
    return (product){0};
}

/* With batch, head, position and feature, of which the middle two may have changed places. */
static p2b_value *with_four_axes(p2b_call *c, p2b_value *x, int rank)
{
    while (p2b_rank(x) < rank)
        x = ATEN(c, unsqueeze, x, 0);
    while (p2b_rank(x) < 4)
        x = ATEN(c, unsqueeze, x, 1 - (p2b_rank(x) < 3));
    return x;
}

static p2b_value *factor_of(const pairing *p, product term)
{
    p2b_call *c = p->c;
    p2b_value *x = term.factors[1].of;
    int64_t start = term.factors[1].lane * (p->is_interleaved ? 1 : p->pairs), step = 1 + p->is_interleaved;
    x = term.factors[1].lane == WHOLE ? x : ATEN(c, slice, x, -1, start, start + step * p->pairs, step);
    return with_four_axes(c, term.is_negative ? ATEN(c, neg, x) : x, p2b_rank(c->node->result));
}

static p2b_value *emit_rotation(const pairing *p, p2b_value *x, p2b_value *cos, p2b_value *sin)
{
    p2b_call *c = p->c;
    p2b_value *heads = with_four_axes(c, x, p2b_rank(x)), *angles[] = {cos, sin};
    int shared = p2b_is(cos->sizes.at[1], 1) && p2b_is(sin->sizes.at[1], 1) ? 1 : 2;
    p2b_sym *batch = heads->sizes.at[0], *length = heads->sizes.at[3 - shared], *count = heads->sizes.at[shared];
    if (!p2b_is(cos->sizes.at[shared], 1) || !p2b_is(sin->sizes.at[shared], 1) || !p2b_is_static(count))
        return NULL;
    for (size_t i = 0; i < P2B_COUNT(angles); i++)
        angles[i] = ATEN(c, expand, ATEN(c, squeeze, angles[i], shared), LIST(c, batch, length, p->pairs));
    heads = shared == 1 ? heads : ATEN(c, flatten, heads, 2);
    p2b_value *y = ONNX(c, RotaryEmbedding, heads, angles[0], angles[1],
                        KEY(c, interleaved, p->is_interleaved ? P2B_VALUE(c, 1) : NULL),
                        KEY(c, num_heads, shared == 1 ? NULL : P2B_VALUE(c, count)));
    return ATEN(c, view, p2b_shaped(y, heads->sizes), x->sizes);
}

/* GroupQueryAttention takes the heads merged, as the product before the rotation gave them. */
p2b_value *p2b_rotate_merged_heads(p2b_call *c)
{
    const p2b_node *turn = p2b_sole_maker(c, c->node->arguments[0], ONNX_RotaryEmbedding);
    if (!turn || p2b_rank(turn->result) != 4 || p2b_source_axis(c->node, 0) != 0 || p2b_source_axis(c->node, 1) != 2 ||
        p2b_source_axis(c->node, 2) != 1 || !p2b_maker(turn->arguments[0], ONNX_Transpose))
        return NULL;
    p2b_value *x = ATEN(c, flatten, p2b_swap_axes(c, turn->arguments[0], 1, 2), 2);
    p2b_value *y = ONNX(c, RotaryEmbedding, x, turn->arguments[1], turn->arguments[2],
                        KEY(c, interleaved, p2b_attribute(turn, "interleaved")),
                        KEY(c, rotary_embedding_dim, p2b_attribute(turn, "rotary_embedding_dim")),
                        KEY(c, num_heads, turn->result->sizes.at[1]));
    return ATEN(c, view, p2b_shaped(y, x->sizes), c->node->result->sizes);
}

static p2b_value *rotation(const pairing *p)
{
    product first[2], second[2];
    if (!read_lane(p, 0, first) || !read_lane(p, 1, second))
        return NULL;
    for (int i = 0; i < 2; i++) {
        p2b_value *x = first[0].factors[i].of;
        product cos = term_with(first, x, 0), minus_sin = term_with(first, x, 1);
        product cos_again = term_with(second, x, 1), sin = term_with(second, x, 0);
        bool is_rotated = cos.factors[0].of && minus_sin.factors[0].of && cos_again.factors[0].of &&
                          sin.factors[0].of && cos.factors[1].of != x && sin.factors[1].of != x &&
                          p2b_sizes_equal(x->sizes, p->c->node->result->sizes);
        if (is_rotated && cos.is_negative == cos_again.is_negative && sin.is_negative != minus_sin.is_negative &&
            are_equal(p, cos.factors[1], cos_again.factors[1]) && are_equal(p, sin.factors[1], minus_sin.factors[1]))
            return emit_rotation(p, x, factor_of(p, cos), factor_of(p, sin));
    }
    return NULL;
}

p2b_value *p2b_fuse_rotation(p2b_call *c)
{
    const p2b_value *y = c->node->result;
    p2b_sym *width = p2b_size(c, y, -1);
    if (!p2b_has_operator(c, ONNX_RotaryEmbedding) || (y->dtype != P2B_FLOAT && !p2b_is_half(y->dtype)) ||
        p2b_rank(y) < 2 || p2b_rank(y) > 4 || !p2b_is_static(width) || width->min % 2 || p2b_is_empty(c, y))
        return NULL;
    p2b_value *rotated = rotation(&(pairing){c, false, width->min / 2});
    return rotated ? rotated : rotation(&(pairing){c, true, width->min / 2});
}

p2b_value *p2b_absorb_unrotated(p2b_call *c)
{
    const p2b_node *turn = p2b_sole_maker(c, c->node->arguments[0], ONNX_RotaryEmbedding);
    if (!turn || p2b_input_count(c->node) != 2 || p2b_rank(turn->result) != 4 ||
        p2b_attribute(turn, "rotary_embedding_dim"))
        return NULL;
    p2b_value *front = turn->arguments[0], *back = c->node->arguments[1], *x = p2b_operand_of(front, ONNX_Slice, 0);
    p2b_stretch first = p2b_stretch_of(c, front), second = p2b_stretch_of(c, back);
    if (first.step != 1 || second.step != 1 || first.axis != 3 || second.axis != 3 ||
        back->producer->arguments[0] != x || first.start || !has_width(front, second.start) ||
        p2b_axis_of(c, c->node) != 3 || !p2b_sizes_equal(x->sizes, c->node->result->sizes))
        return NULL;
    return ONNX(c, RotaryEmbedding, x, turn->arguments[1], turn->arguments[2],
                KEY(c, interleaved, p2b_attribute(turn, "interleaved")), KEY(c, rotary_embedding_dim, second.start));
}
