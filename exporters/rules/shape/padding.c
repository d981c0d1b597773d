#include "exporters/builder/extents.h"

/* PyTorch lists a pair for each axis from the last one back; ONNX lists all starts, then all ends. */
static p2b_sizes starts_then_ends(p2b_call *c, p2b_sizes pairs, int rank)
{
    p2b_sizes pads = {P2B_NEW(c->ctx, p2b_sym *, 2 * (size_t)rank), 2 * rank};
    for (int i = 0; i < pads.count; i++) {
        int position = 2 * (rank - 1 - i % rank) + i / rank;
        pads.at[i] = position < pairs.count ? pairs.at[position] : p2b_int(c->ctx, 0);
    }
    return pads;
}

/* Where each element of a padded axis comes from. */
static p2b_value *source_positions(p2b_call *c, const char *mode, p2b_sym *size, p2b_sym *before, p2b_sym *after)
{
    p2b_sym *zero = p2b_int(c->ctx, 0), *last = p2b_sym_plus(size, -1);
    p2b_value *positions = ATEN(c, arange, p2b_sym_times(before, -1), p2b_sym_add(size, after));
    if (p2b_same_text(mode, "reflect"))
        return ATEN(c, sub, last, ATEN(c, abs, ATEN(c, sub, last, ATEN(c, abs, positions))));
    if (p2b_same_text(mode, "replicate"))
        return ATEN(c, clamp, positions, 0, last);
    /* Circular padding wraps around what is left after cutting. */
    p2b_sym *first = p2b_sym_max(p2b_sym_times(before, -1), zero),
            *left = p2b_sym_add(p2b_sym_sub(size, first), p2b_sym_min(after, zero));
    return ATEN(c, add, ATEN(c, remainder, ATEN(c, sub, positions, first), left), first);
}

/* What PyTorch asks of an axis. ONNX Runtime would mirror again, or cut down to nothing. */
static void demand_room(p2b_call *c, const char *mode, p2b_sym *size, p2b_sym *before, p2b_sym *after)
{
    p2b_sym *zero = p2b_int(c->ctx, 0), *widest = p2b_sym_max(before, after);
    if (p2b_same_text(mode, "constant")) {
        p2b_sym *cut = p2b_sym_add(p2b_sym_min(before, zero), p2b_sym_min(after, zero));
        if (!p2b_is(before, 0) && !p2b_is(after, 0)) /* otherwise too deep a cut gives Pad a negative size */
            p2b_demand_extent(c, size, p2b_sym_times(cut, -1), "the axis has what is cut");
        return;
    }
    bool wraps = p2b_same_text(mode, "circular");
    p2b_sym *least = wraps ? widest : p2b_same_text(mode, "reflect") ? p2b_sym_plus(widest, 1) : p2b_int(c->ctx, 1);
    p2b_demand_extent(c, size, least, "the axis has enough to pad with");
    p2b_demand_extent(c, p2b_sym_add(size, p2b_sym_add(before, after)), p2b_int(c->ctx, !wraps),
                      "the axis has what is cut");
}

static p2b_value *pad(p2b_call *c)
{
    p2b_op_id op = c->node->op->id;
    const char *implied = op == ATEN_reflection_pad1d    ? "reflect"
                          : op == ATEN_replication_pad1d ? "replicate"
                                                         : "constant";
    const char *mode = p2b_arg_text(c, "mode", implied);
    p2b_value *x = p2b_self(c), *fill = p2b_optional(c, "value");
    p2b_require(c, p2b_has_word("constant reflect replicate circular", mode), "the padding mode is unknown");
    p2b_sizes pairs = p2b_arg_sizes(c, "pad padding");
    bool is_idle = true, may_cut = false;
    for (int i = 0; i < pairs.count; i++) {
        is_idle &= p2b_is(pairs.at[i], 0);
        may_cut |= pairs.at[i]->min < 0;
    }
    p2b_require(c, pairs.count % 2 == 0 && pairs.count <= 2 * p2b_rank(x), "each padded axis needs two amounts");
    for (int i = 0; i < pairs.count; i += 2)
        demand_room(c, mode, p2b_size(c, x, -1 - i / 2), pairs.at[i], pairs.at[i + 1]);
    if (is_idle)
        return x;
    p2b_sizes pads = starts_then_ends(c, pairs, p2b_rank(x));
    if (p2b_same_text(mode, "constant"))
        return ONNX(c, Pad, x, pads, p2b_cast(c, fill ? fill : P2B_VALUE(c, 0), x->dtype));
    /* ONNX cuts first and mirrors the rest, where PyTorch mirrors the whole. Opset 18 does not wrap. */
    if (!may_cut && !p2b_same_text(mode, "circular"))
        return ONNX(c, Pad, x, pads, KEY(c, mode, p2b_same_text(mode, "reflect") ? mode : "edge"));
    for (int i = 0, axis = p2b_rank(x) - 1; i < pairs.count; i += 2, axis--)
        x = ATEN(c, index_select, x, axis, source_positions(c, mode, x->sizes.at[axis], pairs.at[i], pairs.at[i + 1]));
    return x;
}

const p2b_rule p2b_padding_rules[] = {
    {ATEN_constant_pad_nd, pad}, {ATEN_pad, pad}, {ATEN_reflection_pad1d, pad}, {ATEN_replication_pad1d, pad}, {0},
};
