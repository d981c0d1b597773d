/* The operators that read a quantised matrix: the standard DequantizeLinear, or ONNX Runtime's own. */
#include "exporters/quantize/quantize.h"
#include "exporters/targets/remedies.h"

enum {
    USUAL_BLOCK = 32,
    LARGEST_BYTE_BLOCK = 128,
    INTEGER_ARITHMETIC = 4, /* MatMulNBits' accuracy_level at which it rounds activations to int8, by block */
    HALF_SCALES_OPSET = 19,
    BLOCKS_OPSET = 21,
};

/* MatMulNBits has no scale for a whole row. Blocks cost a few hundredths of the size, and are more exact. */
static int64_t block_for_bytes(int64_t length)
{
    int64_t block = LARGEST_BYTE_BLOCK;
    while (block > USUAL_BLOCK && length % block)
        block /= 2;
    return block;
}

p2b_quantization p2b_choose_quantization(const p2b_call *c, const p2b_matrix *matrix, int64_t rows, int64_t length)
{
    const p2b_options *options = p2b_exporter_of(c)->options;
    bool is_own = options->target == P2B_ONNXRUNTIME;
    p2b_quantization how = {options->quantize == P2B_TO_INT4 ? 4 : 8, options->block_size};
    if (!how.block)
        how.block = how.bits == 4 ? USUAL_BLOCK : is_own ? block_for_bytes(length) : 0;
    /* ONNX Runtime 1.26 gathers the wrong zero points if a row has an odd number of them. */
    bool has_odd_blocks = is_own && matrix->is_table && (length + how.block - 1) / how.block % 2;
    how.has_zeros = how.bits == 4 && !options->is_symmetric && !has_odd_blocks && !p2b_target_lacks(c, "zero-points");
    /* Runtimes fuse a product with a matrix that needs no Transpose. */
    how.layout = is_own                                            ? P2B_IN_BLOCKS
                 : matrix->is_table || (how.bits == 4 && rows % 2) ? P2B_BY_ROWS
                                                                   : P2B_BY_COLUMNS;
    how.scale_dtype = matrix->dtype == P2B_HALF ? P2B_HALF : P2B_FLOAT;
    return how;
}

static void resize(const p2b_call *c, p2b_tensor *part, int rank, const int64_t *sizes)
{
    part->rank = rank;
    part->sizes = p2b_duplicate(c->ctx, sizes, (size_t)rank, sizeof *sizes);
}

static int64_t bytes_per_block(const p2b_quantized *q)
{
    return q->how.block * q->how.bits / 8;
}

void p2b_shape_parts(const p2b_call *c, const p2b_matrix *matrix)
{
    const p2b_quantized *q = matrix->quantized;
    if (!q->how.block)
        resize(c, q->scales, 1, &q->scales->count);
    if (q->how.layout == P2B_IN_BLOCKS && !matrix->is_table)
        resize(c, q->codes, 3, (int64_t[]){q->scales->sizes[0], q->scales->sizes[1], bytes_per_block(q)});
}

static p2b_value *dequantized(const p2b_call *c, const p2b_matrix *matrix, p2b_value *codes, p2b_value *scales)
{
    p2b_quantization how = matrix->quantized->how;
    int axis = (how.layout == P2B_BY_COLUMNS) == !how.block;
    p2b_value *y =
        p2b_emit_as_given(c, &p2b_ops[ONNX_DequantizeLinear], p2b_typed(c->ctx, how.scale_dtype, codes->sizes),
                          P2B_VALUES(c, codes, scales, matrix->zeros, KEY(c, axis, axis),
                                     KEY(c, block_size, how.block ? P2B_VALUE(c, how.block) : NULL)));
    y->producer->opset = how.block ? BLOCKS_OPSET : how.scale_dtype == P2B_HALF ? HALF_SCALES_OPSET : 0;
    return y;
}

static p2b_sizes with_last(const p2b_call *c, p2b_sizes sizes, int64_t size)
{
    return p2b_sizes_with(c->ctx, sizes, sizes.count - 1, p2b_int(c->ctx, size));
}

p2b_value *p2b_quantized_product(p2b_call *c, const p2b_matrix *matrix, p2b_value *x)
{
    const p2b_quantized *q = matrix->quantized;
    int64_t rows = q->matrix->sizes[0];
    p2b_value *y = p2b_typed(c->ctx, q->how.scale_dtype, with_last(c, x->sizes, rows));
    x = p2b_plain_cast(c, x, y->dtype);
    if (q->how.layout == P2B_BY_COLUMNS)
        return p2b_emit(c, ONNX_MatMul, P2B_VALUES(c, x, dequantized(c, matrix, matrix->codes, matrix->scales)), y);
    if (q->how.layout == P2B_BY_ROWS) { /* ONNX Runtime would move a Transpose into the codes, and lose their sign */
        x = p2b_rank(x) > 1 ? ATEN(c, flatten, x, 0, -2) : ATEN(c, unsqueeze, x, 0);
        p2b_value *flat = ONNX(c, Gemm, x, dequantized(c, matrix, matrix->codes, matrix->scales), KEY(c, transB, 1));
        return ATEN(c, view, p2b_shaped(flat, with_last(c, x->sizes, rows)), y->sizes);
    }
    /* With float16, the integer arithmetic of ONNX Runtime 1.26 gives NaN or noise in some models, such as ALBERT. */
    p2b_value *codes = ATEN(c, view, matrix->codes, LIST(c, rows, q->scales->sizes[1], bytes_per_block(q)));
    return p2b_emit_microsoft(c, "MatMulNBits", y,
                              P2B_VALUES(c, x, codes, matrix->scales, matrix->zeros, KEY(c, K, q->matrix->sizes[1]),
                                         KEY(c, N, rows), KEY(c, bits, q->how.bits), KEY(c, block_size, q->how.block),
                                         KEY(c, accuracy_level, y->dtype == P2B_FLOAT ? INTEGER_ARITHMETIC : 0)));
}

/* Later versions give zeros for an index that is out of range. */
static p2b_value *gathered_in_blocks(p2b_call *c, const p2b_matrix *matrix)
{
    const p2b_quantized *q = matrix->quantized;
    p2b_value *check = p2b_index_check(c), *index = p2b_after_check(c, c->node->arguments[1], check);
    p2b_sizes padded = with_last(c, c->node->result->sizes, q->scales->sizes[1] * q->how.block);
    p2b_value *rows = p2b_emit_microsoft(c, "GatherBlockQuantized", p2b_typed(c->ctx, q->how.scale_dtype, padded),
                                         P2B_VALUES(c, matrix->codes, index, matrix->scales, matrix->zeros,
                                                    KEY(c, bits, q->how.bits), KEY(c, block_size, q->how.block)));
    return ATEN(c, slice, rows, -1, 0, q->matrix->sizes[1]);
}

/* Gather takes no integers of 4 bits, so such a table is dequantised whole. */
p2b_value *p2b_quantized_rows(p2b_call *c, const p2b_matrix *matrix)
{
    p2b_quantization how = matrix->quantized->how;
    p2b_value *index = c->node->arguments[1];
    if (how.layout == P2B_IN_BLOCKS)
        return gathered_in_blocks(c, matrix);
    if (how.bits == 4 || p2b_target_lacks(c, "gathered-codes"))
        return p2b_take_along(c, dequantized(c, matrix, matrix->codes, matrix->scales), 0, index);
    index = p2b_flatten(c, index);
    p2b_value *rows =
        dequantized(c, matrix, p2b_take_along(c, matrix->codes, 0, index), p2b_take_along(c, matrix->scales, 0, index));
    return ATEN(c, view, rows, c->node->result->sizes);
}
