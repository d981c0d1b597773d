/* The steps from an archive to an ONNX model. */
#include "exporters/export.h"

#include "bridge/base/report.h"
#include "bridge/formats/onnx/defined_operators.h"
#include "bridge/formats/onnx/write.h"
#include "bridge/formats/pt2/read.h"
#include "bridge/passes/passes.h"
#include "exporters/checks/checks.h"
#include "exporters/names/names.h"
#include "exporters/opsets/opsets.h"
#include "exporters/targets/onnxruntime/onnxruntime.h"

/* The reader gives no reason for an operator that it does not know. */
static void point_to_rules(p2b_context *ctx, const char *rules)
{
    P2B_EACH (p2b_refusal *, refusal, ctx->refusals)
        if (!refusal->reason && !p2b_after(refusal->operator_name, "higher_order."))
            refusal->reason =
                rules ? "no function in the --rules file has this name" : "unknown; --rules FILE can define it";
}

void p2b_export_archive(const p2b_conversion *conversion)
{
    p2b_context *ctx = conversion->ctx;
    const p2b_options *options = conversion->options;
    const p2b_file *archive = p2b_file_open(ctx, conversion->source);
    if (options->rules)
        p2b_read_defined_ops(ctx, options->rules, conversion->target);
    p2b_module *module = p2b_read_pt2(ctx, archive);
    p2b_check_after(module, "reading");
    point_to_rules(ctx, options->rules);
    module->opset = options->opset;
    p2b_inline_wrappers(module);
    p2b_check_after(module, "inline");
    p2b_functionalize(module);
    p2b_check_after(module, "functionalize");
    p2b_hold_e8m0_as_bits(module);
    p2b_lower(module, options);
    p2b_check_after(module, "lower");
    p2b_fail_if_refused(ctx);
    p2b_clean(module);
    p2b_check_after(module, "clean");
    p2b_protect_sensitive_values(module);
    p2b_check_after(module, "sensitive_values");
    p2b_reduce_equality_checks(module);
    p2b_tie_checks(module);
    p2b_read_unused_weights(module);
    p2b_check_after(module, "tie_checks");
    p2b_fill_runtime_gaps(module);
    p2b_check_after(module, "runtime_gaps");
    p2b_fail_if_refused(ctx);
    p2b_fit_opset(module);
    p2b_check_after(module, "opset");
    p2b_fail_if_refused(ctx);
    p2b_clean(module);
    p2b_check_after(module, "clean");
    p2b_avoid_optimizer_hazards(module);
    p2b_check_after(module, "hazards");
    p2b_name_values(module, options);
    p2b_name_sizes(module, options);
    p2b_check(module);
    if (conversion->target)
        p2b_write_onnx(module, archive, conversion->target, options->weights);
}
