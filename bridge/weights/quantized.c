#include "bridge/weights/quantized.h"

#include <string.h>

enum {
    LANES = 8, /* the kernels take blocks of a multiple of this */
};

/* The measures of one row. A pitch is how many numbers it has in the file. */
typedef struct {
    p2b_coding coding;
    int64_t length, blocks, padded, code_pitch, zero_pitch;
} row_plan;

static int64_t rounded_up(int64_t count, int64_t unit)
{
    return (count + unit - 1) / unit * unit;
}

static row_plan plan_of(const p2b_quantized *q)
{
    int64_t length = q->matrix->sizes[1], block = q->how.block ? q->how.block : rounded_up(length, LANES);
    int64_t padded = rounded_up(length, block), blocks = padded / block;
    bool is_whole = q->how.layout == P2B_IN_BLOCKS;
    return (row_plan){{block, q->how.bits, q->how.has_zeros, is_whole && q->how.bits == 4 && !q->how.has_zeros},
                      length,
                      blocks,
                      padded,
                      is_whole ? padded : length,
                      is_whole ? rounded_up(blocks, 2) : blocks};
}

/* Some rows on their way. Each array has a spare row, for what a row's padding writes past its pitch. */
typedef struct {
    p2b_reader *reader;
    const p2b_quantized *q;
    p2b_tile_sink sink;
    row_plan plan;
    int64_t first, rows;
    float *reals, *scales;
    uint16_t *halves;
    uint8_t *codes, *zeros;
} tile;

static int64_t room_per_row(row_plan plan)
{
    int64_t per_number = sizeof(float) + sizeof(uint8_t);
    return plan.padded * per_number + rounded_up(plan.blocks, 2) * (per_number + (int64_t)sizeof(uint16_t));
}

/* The codes are chosen for the scale as it is stored. */
static void encode_row(const tile *t, int64_t row, p2b_loss *loss)
{
    const p2b_kernels *kernels = t->reader->kernels;
    const row_plan *plan = &t->plan;
    float *x = t->reals + row * plan->length, *scales = t->scales + row * plan->blocks;
    uint16_t *halves = t->halves + row * plan->blocks;
    uint8_t *zeros = t->zeros + row * plan->zero_pitch;
    if (plan->padded > plan->length) {
        x = memcpy(t->reals + t->rows * plan->length, x, (size_t)plan->length * sizeof *x);
        memset(x + plan->length, 0, (size_t)(plan->padded - plan->length) * sizeof *x);
    }
    zeros[plan->zero_pitch - 1] = 0;
    bool is_half = t->q->how.scale_dtype == P2B_HALF;
    if (!kernels->fit(x, plan->blocks, plan->coding, scales, zeros) ||
        (is_half && !kernels->to_half(halves, scales, plan->blocks)))
        p2b_fail(t->reader->ctx, P2B_UNSUPPORTED,
                 "%s has NaN, infinity or too large a number to quantize; --keep-float can leave it as it is",
                 p2b_owner_of(t->q->matrix));
    if (is_half)
        kernels->from_half(scales, halves, plan->blocks);
    kernels->encode(x, plan->blocks, plan->coding, scales, zeros, t->codes + row * plan->code_pitch, loss);
}

/* `numbers` has `pitch` of them for each row, of `bits` each, and those of 4 bits in a byte each. */
static void put_part(const tile *t, const p2b_tensor *part, void *numbers, int64_t pitch, int bits, uint8_t flipped)
{
    const p2b_kernels *kernels = t->reader->kernels;
    int64_t count = t->rows * pitch, bytes = (count * bits + 7) / 8, all_rows = t->q->matrix->sizes[0];
    bool is_transposed = t->q->how.layout == P2B_BY_COLUMNS;
    uint8_t *out = is_transposed ? (void *)t->reals : numbers;
    if (is_transposed)
        kernels->transpose((char *)out, t->rows, numbers, pitch, t->rows, pitch, (bits + 7) / 8);
    if (bits == 4) {
        out[count] = 0;
        kernels->pack(out, out, bytes);
    }
    for (int64_t i = 0; flipped && i < bytes; i += (int64_t)sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, out + i, sizeof word);
        word ^= flipped * (UINT64_MAX / UINT8_MAX);
        memcpy(out + i, &word, sizeof word);
    }
    if (!is_transposed || t->rows == all_rows)
        t->sink.put(t->sink.receiver, part, t->first * pitch * bits / 8, out, (size_t)bytes);
    else
        for (int64_t column = 0; column < pitch; column++)
            t->sink.put(t->sink.receiver, part, (column * all_rows + t->first) * bits / 8,
                        out + column * (bytes / pitch), (size_t)(bytes / pitch));
}

static p2b_loss make_tile(p2b_reader *reader, const p2b_tiling *tiling, int64_t first, int64_t rows, void *room,
                          p2b_tile_sink sink)
{
    const p2b_quantized *q = (const p2b_quantized *)tiling;
    tile t = {reader, q, sink, plan_of(q), first, rows, room};
    int64_t held = rows + 1, blocks = held * rounded_up(t.plan.blocks, 2);
    t.scales = t.reals + held * t.plan.padded;
    t.halves = (void *)(t.scales + blocks);
    t.zeros = (void *)(t.halves + blocks);
    t.codes = t.zeros + blocks;
    p2b_loss loss = {0};
    p2b_read_block(reader, q->matrix, first * t.plan.length, rows * t.plan.length, t.reals);
    for (int64_t row = 0; row < rows; row++)
        encode_row(&t, row, &loss);
    bool is_signed = !q->how.has_zeros && q->how.layout != P2B_IN_BLOCKS, is_half = q->how.scale_dtype == P2B_HALF;
    put_part(&t, q->codes, t.codes, t.plan.code_pitch, q->how.bits, !is_signed ? 0 : q->how.bits == 4 ? 0x88 : 0x80);
    put_part(&t, q->scales, is_half ? (void *)t.halves : t.scales, t.plan.blocks, is_half ? 16 : 32, 0);
    if (q->zeros)
        put_part(&t, q->zeros, t.zeros, t.plan.zero_pitch, q->how.bits, 0);
    return loss;
}

static p2b_tensor *new_part(p2b_context *ctx, p2b_quantized *q, p2b_dtype dtype, int64_t pitch)
{
    int64_t rows = q->matrix->sizes[0], sizes[] = {rows, pitch}, transposed[] = {pitch, rows};
    p2b_tensor part = {dtype, 2,
                       p2b_duplicate(ctx, q->how.layout == P2B_BY_COLUMNS ? transposed : sizes, 2, sizeof *sizes),
                       rows * pitch, .kind = P2B_DERIVED};
    part.recipe = (p2b_recipe){p2b_compute_from_tiles, NULL, &q->matrix, 1, .cost = 1, .tiling = &q->tiling};
    return p2b_duplicate(ctx, &part, 1, sizeof part);
}

static p2b_tensor *new_integer_part(p2b_context *ctx, p2b_quantized *q, int64_t pitch)
{
    if (q->how.layout == P2B_IN_BLOCKS)
        return new_part(ctx, q, P2B_UINT8, pitch * q->how.bits / 8);
    p2b_tensor *part = new_part(ctx, q, q->how.has_zeros || q->how.bits == 4 ? P2B_UINT8 : P2B_INT8, pitch);
    if (q->how.bits == 4) {
        p2b_packing packing = {4, !q->how.has_zeros, part->rank, part->sizes};
        part->packing = p2b_duplicate(ctx, &packing, 1, sizeof packing);
        part->count = (part->count + 1) / 2;
        part->rank = 1;
        part->sizes = &part->count;
    }
    return part;
}

p2b_quantized *p2b_quantize(p2b_context *ctx, const p2b_tensor *matrix, p2b_quantization how)
{
    p2b_quantized *q = p2b_duplicate(ctx, &(p2b_quantized){.how = how, .matrix = matrix}, 1, sizeof *q);
    row_plan plan = plan_of(q);
    q->tiling = (p2b_tiling){make_tile, matrix->sizes[0], room_per_row(plan),
                             how.layout == P2B_BY_COLUMNS || p2b_is_scattered(matrix)};
    q->codes = new_integer_part(ctx, q, plan.code_pitch);
    q->scales = new_part(ctx, q, how.scale_dtype, plan.blocks);
    q->zeros = how.has_zeros ? new_integer_part(ctx, q, plan.zero_pitch) : NULL;
    return q;
}
