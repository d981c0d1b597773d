#include "exporters/targets/targets.h"

#include "bridge/passes/passes.h"
#include "exporters/targets/onnxruntime/onnxruntime.h"

const p2b_target *p2b_target_for(p2b_context *ctx, const p2b_options *options)
{
    static const p2b_target ANY = {"ONNX Runtime", ""};
    static const p2b_target *const TARGETS[] = {
        [P2B_ANY_RUNTIME] = &ANY,       [P2B_ONNXRUNTIME] = &p2b_onnxruntime, [P2B_OPENVINO] = &p2b_openvino,
        [P2B_OPENCV] = &p2b_opencv, [P2B_TRACT] = &p2b_tract,             [P2B_TENSORRT] = &p2b_tensorrt,
    };
    p2b_target *target = p2b_duplicate(ctx, TARGETS[options->target], 1, sizeof *target);
    if (target->newest_opset && options->opset > target->newest_opset)
        p2b_fail(ctx, P2B_UNSUPPORTED, "--opset %d: %s takes opsets up to %d", options->opset, target->name,
                 target->newest_opset);
    target->formulas = p2b_onnxruntime_formulas;
    target->has_kernel = p2b_can_run;
    return target;
}

static void rewrite(p2b_exporter *exporter, const p2b_rewrite *rewrites)
{
    if (!rewrites)
        return;
    p2b_rewrite_model(exporter, (p2b_pass){rewrites, .revisits = true, .counts_uses = true});
    p2b_merge_equal_nodes(exporter->module);
    p2b_drop_unused_nodes(exporter->module);
}

void p2b_rewrite_for_target(p2b_exporter *exporter)
{
    p2b_rewrite_model(exporter, (p2b_pass){p2b_portable_forms});
    rewrite(exporter, exporter->target->rewrites);
}

void p2b_finish_for_target(p2b_exporter *exporter)
{
    rewrite(exporter, exporter->target->last_rewrites);
}
