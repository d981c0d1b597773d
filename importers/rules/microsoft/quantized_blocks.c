/* Weights that are quantised in blocks and packed into bytes. They stay so in the state, and each run unpacks them. */
#include "importers/rules/quantized/quantization.h"

static int bit_count(p2b_call *c)
{
    int64_t bits = p2b_int_or(c, "bits", 4);
    if (bits != 2 && bits != 4 && bits != 8)
        p2b_refuse(c, "it is only supported with 2, 4 or 8 bits");
    return (int)bits;
}

static int64_t positive(p2b_call *c, const char *name, int64_t fallback)
{
    int64_t number = p2b_int_or(c, name, fallback);
    p2b_require(c, number > 0 && number <= INT32_MAX, p2b_format(c->ctx, "%s must be from 1 to 2^31", name));
    return number;
}

static p2b_value *middle_of(const p2b_call *c, int bits)
{
    return p2b_cast(c, P2B_VALUE(c, 1 << (bits - 1)), P2B_FLOAT);
}

/* Each as (row, block). Zero points are packed like the weights, unless they are real. */
static p2b_scaling block_scaling(p2b_call *c, int64_t rows, int64_t blocks)
{
    p2b_value *zero = p2b_mark_statistic(c, p2b_maybe_in(c, 3)), *scale = p2b_mark_statistic(c, p2b_in(c, 2));
    if (zero && !p2b_is_real(zero->dtype))
        zero = p2b_unpacked(c, ATEN(c, reshape, zero, LIST(c, rows, -1)), bit_count(c), p2b_int(c->ctx, blocks));
    p2b_sizes sizes = p2b_sizes_of(c->ctx, 2, (int64_t[]){rows, blocks});
    return (p2b_scaling){p2b_cast(c, p2b_reshaped(c, scale, sizes), P2B_FLOAT),
                         zero ? p2b_reshaped(c, zero, sizes) : middle_of(c, bit_count(c))};
}

static p2b_value *matmul(p2b_call *c)
{
    int64_t rows = positive(c, "N", 0), depth = positive(c, "K", 0), block = positive(c, "block_size", 0);
    p2b_skip(c, "accuracy_level"); /* the least that a kernel may offer */
    p2b_value *x = p2b_in(c, 0), *bias = p2b_maybe_in(c, 5), *blocks = p2b_maybe_in(c, 4);
    p2b_value *stored =
        p2b_unpacked(c, ATEN(c, reshape, p2b_in(c, 1), LIST(c, rows, -1)), bit_count(c), p2b_int(c->ctx, depth));
    p2b_scaling s = block_scaling(c, rows, (depth + block - 1) / block);
    if (blocks) { /* each column names its block */
        blocks = ATEN(c, slice, blocks, 0, 0, depth);
        s.scale = ATEN(c, index_select, s.scale, 1, blocks);
        s.zero = p2b_rank(s.zero) ? ATEN(c, index_select, s.zero, 1, blocks) : s.zero;
    } else {
        s = p2b_spread(c, s, stored, 1, block);
    }
    p2b_require(c, p2b_is_real(x->dtype) && p2b_rank(x) && (!bias || bias->dtype == x->dtype),
                "its input and its bias must have axes, and one real dtype");
    p2b_add_assertion(c, p2b_sym_equal(p2b_size(c, x, -1), p2b_int(c->ctx, depth)), "K is not the input's last size");
    return p2b_linear(c, x, p2b_cast(c, p2b_dequantized(c, stored, s), x->dtype), bias);
}

static p2b_value *picked(p2b_call *c, p2b_value *x, int axis)
{
    return x ? DELEGATE(c, "Gather", "", x, p2b_in(c, 1), KEY(c, axis, axis)) : NULL;
}

/* Where it can, this picks first, so that the rest of the table is never scaled. */
static p2b_value *gather(p2b_call *c)
{
    p2b_value *stored = p2b_in(c, 0);
    int rank = p2b_rank(stored), bits = bit_count(c);
    int axis = p2b_axis_or(c, "gather_axis", 0, rank), blocked = p2b_axis_or(c, "quantize_axis", 1, rank);
    p2b_scaling s = {p2b_mark_statistic(c, p2b_in(c, 2)), p2b_mark_statistic(c, p2b_maybe_in(c, 3))};
    bool is_in_bytes = !p2b_input_packing(c, 0), picks_first = axis != blocked;
    p2b_require(c, rank && p2b_rank(s.scale) == rank && (!s.zero || p2b_rank(s.zero) == rank),
                "its data, scales and zero points must have one rank");
    p2b_require(c, !is_in_bytes || blocked == rank - 1, "blocks of bytes must lie along the last axis");
    if (picks_first) {
        stored = picked(c, stored, axis);
        s.scale = picked(c, s.scale, axis);
        s.zero = picked(c, s.zero, axis);
        blocked += blocked > axis ? p2b_rank(stored) - rank : 0;
    }
    if (is_in_bytes) {
        stored = p2b_unpacked(c, stored, bits, p2b_sym_times(p2b_size(c, stored, -1), 8 / bits));
        s.zero = s.zero ? p2b_unpacked(c, s.zero, bits, p2b_size(c, s.scale, -1)) : middle_of(c, bits);
    }
    s.scale = p2b_cast(c, s.scale, P2B_FLOAT);
    p2b_value *y = p2b_dequantized(c, stored, p2b_spread(c, s, stored, blocked, positive(c, "block_size", 128)));
    return p2b_cast(c, picks_first ? y : picked(c, y, axis), p2b_in(c, 2)->dtype);
}

const p2b_import_rule p2b_quantized_blocks_imports[] = {
    {"com.microsoft.GatherBlockQuantized", gather, .limits = "2, 4 or 8 bits"},
    {"com.microsoft.MatMulNBits", matmul, .limits = "2, 4 or 8 bits"},
    {0},
};
