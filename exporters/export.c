/* The steps from an archive to an ONNX model. */
#include "exporters/export.h"

#include "bridge/base/report.h"
#include "bridge/formats/onnx_write.h"
#include "bridge/formats/pt2_read.h"
#include "bridge/passes/passes.h"
#include "exporters/lowering.h"
#include "exporters/opsets/opsets.h"

void p2b_export_archive(const p2b_conversion *conversion)
{
    p2b_context *ctx = conversion->ctx;
    const p2b_options *options = conversion->options;
    const p2b_file *archive = p2b_file_open(ctx, conversion->source);
    p2b_module *module = p2b_read_pt2(ctx, archive);
    module->opset = options->opset;
    p2b_inline_wrappers(module);
    p2b_functionalize(module);
    p2b_lower(module, options->fold_limit);
    p2b_fail_if_refused(ctx);
    p2b_clean(module);
    p2b_fill_runtime_gaps(module);
    p2b_fail_if_refused(ctx);
    p2b_fit_opset(module);
    p2b_fail_if_refused(ctx);
    p2b_clean(module);
    p2b_name_values(module, options);
    p2b_name_sizes(module, options);
    p2b_check(module);
    if (conversion->target)
        p2b_write_onnx(module, archive, conversion->target, options->weights);
}
