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
    {p2b_fuse_rotation, {ONNX_Add, ONNX_Sub, ONNX_Concat, ONNX_Reshape}},
    {p2b_absorb_unrotated, {ONNX_Concat}},
    /* A rotation between two Transposes. */
    {p2b_rotate_merged_heads, {ONNX_Transpose}},
    /* softmax(q k + mask) v, and then keys and values that were repeated for each query head. */
    {p2b_fuse_attention, {ONNX_MatMul}},
    {p2b_group_heads, {ONNX_Attention}},
    {0},
};

typedef struct {
    int opset;
    bool is_needed, is_runnable;
} fitting;

static void try_opset(void *data, p2b_value *result)
{
    fitting *f = data;
    const p2b_op *op = result->producer ? result->producer->op : NULL;
    const p2b_onnx_schema *schema = op ? p2b_onnx_schema_at(op, f->opset) : NULL;
    f->is_needed |= schema && op->versions->since == f->opset;
    f->is_runnable &= !op || *op->domain || (op->id && schema && schema->has_kernel);
}

static fitting fit_of(const p2b_module *module, int opset)
{
    fitting f = {opset, false, true};
    p2b_visit_graph(module->graph, try_opset, try_opset, &f);
    return f;
}

void p2b_fuse(p2b_exporter *exporter)
{
    p2b_module *module = exporter->module;
    int tried = module->opset ? 0 : exporter->target->fusing_opset;
    if (!p2b_optimizes(exporter->options) && !p2b_onnx_schema_at(&p2b_ops[ONNX_Gelu], module->opset))
        return;
    p2b_merge_equal_nodes(module);
    p2b_drop_unused_nodes(module);
    module->opset = tried && fit_of(module, tried).is_runnable ? tried : module->opset;
    p2b_rewrite_model(exporter, (p2b_pass){FUSIONS, p2b_map_new(module->ctx), .revisits = true, .counts_uses = true});
    module->opset = tried && module->opset && !fit_of(module, tried).is_needed ? 0 : module->opset;
    p2b_simplify(exporter);
}
