/* Finds the matrices, and puts their quantised parts in their place. */
#include "exporters/quantize/quantize.h"

#include "bridge/base/report.h"
#include "bridge/passes/passes.h"
#include "bridge/weights/convert.h"
#include "exporters/weights/derivations.h"
#include "exporters/weights/weights.h"

enum {
    MOST_STEPS_BACK = 3,
    FEWEST_ENTRIES = 5, /* a smaller table, as of token types, would add one error to every token and save nothing */
};

typedef struct {
    p2b_map *weights, *keys; /* by value, and by key */
    p2b_map *matrices[2];    /* by value, for each orientation */
} quantizing;

/* The matrix that the call's node multiplies by or picks from, if it is state that no call changes. */
static p2b_matrix *matrix_of(const p2b_call *c)
{
    const quantizing *q = p2b_state_of(c);
    const p2b_node *node = c->node;
    bool is_table = node->op->id == ONNX_Gather;
    const p2b_value *x = p2b_current(node->arguments[!is_table]);
    bool is_transposed = !is_table && !p2b_integer_attribute(node, "transB", 0);
    p2b_dtype dtype = x->dtype;
    if (p2b_rank(x) != 2 || !p2b_is_real(dtype) || dtype == P2B_DOUBLE || p2b_is_empty(c, node->result) ||
        (is_table && (p2b_integer_attribute(node, "axis", 0) || x->sizes.at[0]->min < FEWEST_ENTRIES)))
        return NULL;
    for (int step = 0;
         step < MOST_STEPS_BACK && (p2b_operand_of(x, ONNX_Transpose, 0) || p2b_operand_of(x, ONNX_Cast, 0)); step++) {
        is_transposed ^= x->producer->op->id == ONNX_Transpose;
        x = p2b_current(x->producer->arguments[0]);
    }
    const p2b_weight *weight = p2b_map_get_for(q->weights, x);
    if (!weight || !p2b_derivation_of(c, x) || !(x->dtype == P2B_FLOAT || p2b_is_half(x->dtype)))
        return NULL;
    p2b_matrix *matrix = p2b_map_get_for(q->matrices[is_transposed], x);
    if (!matrix) {
        matrix = p2b_duplicate(c->ctx, &(p2b_matrix){weight, is_transposed, .dtype = dtype}, 1, sizeof *matrix);
        p2b_map_put_for(q->matrices[is_transposed], x, matrix);
        P2B_PUSH(c->ctx, p2b_exporter_of(c)->matrices->all, matrix);
    }
    matrix->is_table |= is_table;
    matrix->dtype = matrix->dtype == dtype ? dtype : P2B_FLOAT;
    return matrix;
}

static p2b_value *find_matrix(p2b_call *c)
{
    matrix_of(c);
    return NULL;
}

static p2b_weight *add_part(const p2b_call *c, const p2b_weight *whole, const p2b_tensor *part, const char *suffix)
{
    p2b_weight weight = {NULL, P2B_BUFFER, false, p2b_constant(c->ctx, part), .sources = whole->sources};
    if (!weight.sources.count)
        P2B_PUSH(c->ctx, weight.sources, whole->key);
    if (part->packing)
        weight.value->sizes = p2b_sizes_of(c->ctx, part->packing->rank, part->packing->sizes);
    return p2b_add_derived_weight(p2b_exporter_of(c), weight, suffix);
}

static void add_parts(const p2b_call *c, p2b_matrix *matrix)
{
    const quantizing *state = p2b_state_of(c);
    const p2b_quantized *q = matrix->quantized;
    p2b_weight *codes = add_part(c, matrix->weight, q->codes, "quantized");
    const p2b_weight *scales = add_part(c, matrix->weight, q->scales, "scale");
    const p2b_weight *zeros = q->zeros ? add_part(c, matrix->weight, q->zeros, "zero_point") : NULL;
    const p2b_weight *source = p2b_map_get(state->keys, codes->sources.at[0]);
    p2b_encoding encoding = {q->how.bits,
                             q->how.block,
                             q->how.layout == P2B_BY_COLUMNS,
                             scales->key,
                             zeros ? zeros->key : NULL,
                             {q->matrix->sizes[0], q->matrix->sizes[1]}};
    encoding.is_view = p2b_lies_within(c->ctx, q->matrix, source->value->tensor, &encoding.offset, encoding.strides);
    codes->encoding = p2b_duplicate(c->ctx, &encoding, 1, sizeof encoding);
    matrix->codes = codes->value;
    matrix->scales = scales->value;
    matrix->zeros = zeros ? zeros->value : NULL;
}

static void quantize_matrix(const p2b_call *c, p2b_matrix *matrix)
{
    const p2b_tensor *stored = matrix->weight->value->tensor, *reals = p2b_converted(c->ctx, stored, P2B_FLOAT);
    reals = matrix->is_transposed ? p2b_permuted(c->ctx, reals, (int64_t[]){1, 0}) : reals;
    if (!reals || reals->sizes[1] > P2B_LONGEST_QUANTIZED_ROW || p2b_is_kept_float(p2b_exporter_of(c), matrix->weight))
        return;
    p2b_quantization how = p2b_choose_quantization(c, matrix, reals->sizes[0], reals->sizes[1]);
    if (how.block && p2b_target_lacks(c, "blocks"))
        p2b_fail(c->ctx, P2B_UNSUPPORTED, "%s has no quantisation by block, only --quantize int8 by channel",
                 p2b_exporter_of(c)->target->name);
    if (how.block && reals->sizes[1] % how.block && p2b_target_lacks(c, "partial-blocks"))
        return;
    p2b_quantized *q = p2b_quantize(c->ctx, reals, how);
    if (p2b_tensor_bytes(q->codes) + p2b_tensor_bytes(q->scales) >= p2b_tensor_bytes(stored))
        return;
    matrix->quantized = q;
    p2b_shape_parts(c, matrix);
    add_parts(c, matrix);
}

static void quantize_all(p2b_call *c, p2b_graph *graph)
{
    const p2b_exporter *exporter = p2b_exporter_of(c);
    for (size_t i = 0; graph == exporter->module->graph && i < exporter->matrices->all.count; i++)
        quantize_matrix(c, exporter->matrices->all.at[i]);
}

static p2b_value *times(p2b_call *c, p2b_value *x, const char *factor)
{
    return p2b_attribute(c->node, factor) ? ATEN(c, mul, x, p2b_attribute(c->node, factor)) : x;
}

static p2b_value *read_quantized(p2b_call *c)
{
    const p2b_matrix *matrix = matrix_of(c);
    p2b_value *x = c->node->arguments[0], *bias = p2b_input(c->node, 2);
    p2b_dtype dtype = c->node->result->dtype;
    if (!matrix || !matrix->quantized)
        return NULL;
    if (c->node->op->id == ONNX_Gather)
        return p2b_plain_cast(c, p2b_quantized_rows(c, matrix), dtype);
    x = p2b_integer_attribute(c->node, "transA", 0) ? ATEN(c, t, x) : x;
    p2b_value *y = times(c, p2b_plain_cast(c, p2b_quantized_product(c, matrix, x), dtype), "alpha");
    return bias ? ATEN(c, add, y, times(c, bias, "beta")) : y;
}

void p2b_quantize_weights(p2b_exporter *exporter)
{
    static const p2b_rewrite FINDING[] = {{find_matrix, {ONNX_MatMul, ONNX_Gemm, ONNX_Gather}}, {0}},
                             READING[] = {{read_quantized, {ONNX_MatMul, ONNX_Gemm, ONNX_Gather}}, {0}};
    p2b_module *module = exporter->module;
    p2b_context *ctx = module->ctx;
    quantizing q = {p2b_map_new(ctx), p2b_map_new(ctx), {p2b_map_new(ctx), p2b_map_new(ctx)}};
    P2B_EACH (p2b_weight *, weight, module->weights) {
        p2b_map_put(q.keys, weight->key, weight);
        if (p2b_is_state(weight) && !weight->tied_to && !weight->true_dtype)
            p2b_map_put_for(q.weights, weight->value, weight);
    }
    exporter->matrices = P2B_NEW(ctx, p2b_matrices, 1);
    size_t weight_count = module->weights.count;
    p2b_rewrite_model(exporter, (p2b_pass){FINDING, &q, .leave = quantize_all});
    p2b_rewrite_model(exporter, (p2b_pass){READING, &q});
    if (exporter->options->target == P2B_ONNXRUNTIME)
        p2b_save_nodes(exporter);
    p2b_merge_equal_nodes(module);
    p2b_drop_unused_nodes(module);
    if (module->weights.count == weight_count)
        p2b_warn(ctx, "--quantize has changed nothing: it takes the matrices of linear layers and embeddings");
}
