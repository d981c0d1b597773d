/* Products by groups of rows, which mixtures of experts use. */
#include "exporters/builder/exporter.h"

/* `x` cut along `axis` at each of `ends`. One more piece has what follows the last. */
static p2b_values cut_at(p2b_call *c, p2b_value *x, int axis, p2b_value *ends)
{
    p2b_require(c, p2b_is_kind(ends, P2B_TENSOR) && p2b_rank(ends) == 1, "the offsets must be a vector");
    int64_t count = p2b_static(c, ends->sizes.at[0], "the number of groups");
    p2b_limit_unrolling(c, count);
    ends = p2b_cast(c, ends, P2B_INT64);
    p2b_value *all = p2b_size_tensor(c, p2b_sizes_part(c->ctx, x->sizes, axis, axis + 1));
    p2b_value *lengths = ATEN(c, sub, ATEN(c, cat, LIST(c, ends, all)), ATEN(c, constant_pad_nd, ends, LIST(c, 1, 0)));
    lengths = p2b_after_check(c, lengths,
                              p2b_demand(c, ATEN(c, ge, lengths, 0), "the offsets rise, and lie within the matrix"));
    p2b_value *pieces = p2b_list(c->ctx, NULL, (size_t)count + 1);
    for (size_t i = 0; i < pieces->count; i++)
        pieces->items[i] =
            p2b_typed(c->ctx, x->dtype,
                      p2b_sizes_with(c->ctx, x->sizes, axis, p2b_fresh_symbol(c->ctx, P2B_INT64, 0, INT64_MAX)));
    pieces = p2b_emit(c, ONNX_Split, P2B_VALUES(c, x, lengths, KEY(c, axis, axis)), pieces);
    P2B_EACH (p2b_value *, piece, p2b_items(&pieces))
        p2b_note_source(c, piece->sizes.at[axis], piece, axis);
    return p2b_items(&pieces);
}

/* A matrix is cut into the groups, and a batch has one matrix for each. What no group covers gives zeros. */
static p2b_value *grouped_product(p2b_call *c)
{
    p2b_value *a = p2b_self(c), *b = p2b_arg(c, "mat2 weight"), *ends = p2b_optional(c, "offs");
    bool cuts_a = p2b_rank(a) == 2, cuts_b = p2b_rank(b) == 2;
    p2b_dtype dtype = p2b_result(c)->dtype;
    p2b_ignore(c, "out_dtype");
    a = p2b_cast(c, a, dtype), b = p2b_cast(c, b, dtype);
    if (!cuts_a && !cuts_b)
        return ATEN(c, matmul, a, b);
    p2b_values lefts = cuts_a ? cut_at(c, a, cuts_b, ends) : (p2b_values){0}, parts = {0};
    p2b_values rights = cuts_b ? cut_at(c, b, !cuts_a, ends) : (p2b_values){0};
    int64_t count = (int64_t)(cuts_a ? lefts : rights).count - 1;
    for (int64_t i = 0; i < count; i++) {
        p2b_value *left = cuts_a ? lefts.at[i] : ATEN(c, select, a, 0, i),
                  *right = cuts_b ? rights.at[i] : ATEN(c, select, b, 0, i);
        P2B_PUSH(c->ctx, parts,
                 p2b_shaped(ONNX(c, MatMul, left, right), p2b_sizes_with(c->ctx, left->sizes, 1, right->sizes.at[1])));
    }
    if (cuts_a && cuts_b)
        return ATEN(c, stack, p2b_list(c->ctx, parts.at, parts.count));
    p2b_sym *rest = (cuts_a ? lefts : rights).at[count]->sizes.at[cuts_b];
    P2B_PUSH(c->ctx, parts, ATEN(c, zeros, p2b_sizes_with(c->ctx, p2b_result(c)->sizes, cuts_b, rest), dtype));
    P2B_PUSH(c->ctx, parts, KEY(c, axis, (int)cuts_b));
    return p2b_emit(c, ONNX_Concat, parts.at, parts.count, NULL);
}

const p2b_rule p2b_grouped_product_rules[] = {
    {ATEN__grouped_mm, grouped_product, .limits = "a bias; a dynamic number of groups"},
    {ATEN_grouped_mm_fallback, grouped_product},
    {0},
};
