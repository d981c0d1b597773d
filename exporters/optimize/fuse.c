/* Fusion looks at lowered nodes, where ATen's many spellings of a view, a cast or a power have become one. */
#include "bridge/ops/onnx_schema.h"
#include "bridge/passes/passes.h"
#include "exporters/optimize/rewrites.h"

static const p2b_rewrite FUSIONS[] = {
    /* Any arrangement of x / 2 * (1 + erf(x / sqrt(2))), or of its approximation. */
    {p2b_fuse_gelu, {ONNX_Mul, ONNX_Div, ONNX_Add}},
    /* x over the root of its mean square plus epsilon, and then the gain that multiplies it. */
    {p2b_fuse_rms_norm, {ONNX_Mul, ONNX_Div}},
    {p2b_absorb_gain, {ONNX_Mul}},
    /* Pairs of features that turn by an angle each, and then the features that are joined on as they were. */
    {p2b_fuse_rotation, {ONNX_Add, ONNX_Concat, ONNX_Reshape}},
    {p2b_absorb_unrotated, {ONNX_Concat}},
    /* softmax(q k + mask) v, and then keys and values that were repeated for each query head. */
    {p2b_fuse_attention, {ONNX_MatMul}},
    {p2b_group_heads, {ONNX_Attention}},
    {0},
};

void p2b_fuse(p2b_exporter *exporter)
{
    p2b_module *module = exporter->module;
    if (!p2b_optimizes(exporter->options) && !p2b_onnx_schema_at(&p2b_ops[ONNX_Gelu], module->opset))
        return;
    p2b_merge_equal_nodes(module);
    p2b_drop_unused_nodes(module);
    p2b_rewrite_model(exporter, (p2b_pass){FUSIONS, p2b_map_new(module->ctx), .revisits = true, .counts_uses = true});
    p2b_simplify(exporter);
}
