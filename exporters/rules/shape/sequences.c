/* Sequences of different lengths, padded to the longest or packed without padding. */
#include "exporters/builder/exporter.h"

static p2b_value *pad_sequence(p2b_call *c)
{
    p2b_values given = p2b_arg_list(c, "sequences"), padded = {0};
    bool pads_end = p2b_same_text(p2b_arg_text(c, "padding_side", "right"), "right");
    p2b_sym *longest = p2b_int(c->ctx, 0);
    P2B_EACH (p2b_value *, x, given)
        longest = p2b_sym_max(longest, p2b_size(c, x, 0));
    P2B_EACH (p2b_value *, x, given) {
        p2b_sizes pairs = p2b_repeated(c, 2 * p2b_rank(x), 0);
        pairs.at[pairs.count - 2 + pads_end] = p2b_sym_sub(longest, x->sizes.at[0]);
        p2b_value *y = ATEN(c, constant_pad_nd, p2b_cast(c, x, given.at[0]->dtype), pairs, p2b_arg(c, "padding_value"));
        P2B_PUSH(c->ctx, padded, p2b_shaped(y, p2b_sizes_with(c->ctx, x->sizes, 0, longest)));
    }
    return ATEN(c, stack, p2b_list(c->ctx, padded.at, padded.count), (int)!p2b_flag(c, "batch_first"));
}

static p2b_value *pack(p2b_call *c)
{
    p2b_value *x = p2b_swap_axes(c, p2b_self(c), 0, p2b_flag(c, "batch_first")), *lengths = p2b_arg(c, "lengths");
    p2b_require(c, p2b_rank(x) >= 2 && p2b_rank(lengths) == 1,
                "it takes a batch of sequences, and a vector of lengths");
    p2b_value *longest = ATEN(c, full, LIST(c, 1), x->sizes.at[0], P2B_INT64),
              *one = ATEN(c, ones, LIST(c, 1), P2B_INT64);
    p2b_demand(c, ATEN(c, ge, ATEN(c, cat, LIST(c, longest, lengths)), ATEN(c, cat, LIST(c, lengths, one))),
               "the lengths fall, are positive, and fit the input");
    p2b_value *is_within = ATEN(c, lt, p2b_along(c, p2b_iota(c, x->sizes.at[0]), 0, 2), lengths);
    p2b_value *counts = ATEN(c, sum, is_within, 1);
    return LIST(c, ONNX(c, Compress, ATEN(c, flatten, x, 0, 1), p2b_flatten(c, is_within), KEY(c, axis, 0)),
                ONNX(c, Compress, counts, ATEN(c, gt, counts, 0), KEY(c, axis, 0)));
}

const p2b_rule p2b_sequence_rules[] = {
    {ATEN_pad_sequence, pad_sequence},
    {ATEN__pack_padded_sequence, pack, .limits = "readers of the rows that do not treat each alike"},
    {0},
};
