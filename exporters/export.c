/* The steps from an archive to an ONNX model. */
#include "exporters/export.h"

#include "bridge/base/report.h"
#include "bridge/formats/onnx/defined_operators.h"
#include "bridge/formats/onnx/write.h"
#include "bridge/formats/pt2/read.h"
#include "bridge/passes/passes.h"
#include "bridge/text/text.h"
#include "exporters/checks/checks.h"
#include "exporters/lower/lower.h"
#include "exporters/names/names.h"
#include "exporters/opsets/opsets.h"
#include "exporters/optimize/optimize.h"
#include "exporters/precision/precision.h"
#include "exporters/prepare/prepare.h"
#include "exporters/quantize/quantize.h"
#include "exporters/targets/onnxruntime/onnxruntime.h"
#include "exporters/targets/targets.h"
#include "exporters/weights/weights.h"

/* The reader gives no reason for an operator that it does not know. */
static void point_to_rules(p2b_exporter *exporter)
{
    P2B_EACH (p2b_refusal *, refusal, exporter->module->ctx->refusals)
        if (!refusal->reason && !p2b_after(refusal->operator_name, "higher_order."))
            refusal->reason = exporter->options->rules ? "no function in the --rules file has this name"
                                                       : "unknown; --rules FILE can define it";
}

static void clean(p2b_exporter *exporter)
{
    p2b_merge_equal_nodes(exporter->module);
    p2b_drop_unused_nodes(exporter->module);
    exporter->builder.has_changed = false;
}

static void clean_if_changed(p2b_exporter *exporter)
{
    if (exporter->builder.has_changed)
        clean(exporter);
}

static void give_names(p2b_exporter *exporter)
{
    exporter->module->hides_sizes = p2b_has_word(exporter->target->lacks, "inner-sizes");
    p2b_name_values(exporter);
    p2b_name_sizes(exporter->module, exporter->options);
}

static bool keeps_state(const p2b_options *options)
{
    return !p2b_optimizes(options);
}

static bool has_precision(const p2b_options *options)
{
    return options->precision;
}

static bool quantizes(const p2b_options *options)
{
    return options->quantize;
}

/* Each has one of the two functions. */
static const struct {
    const char *name;
    void (*on_module)(p2b_module *module);
    void (*with_builder)(p2b_exporter *exporter);
    bool ends_if_refused;                        /* until then, refusals are collected */
    bool (*applies)(const p2b_options *options); /* NULL if it always does */
} PASSES[] = {
    {"read", NULL, point_to_rules},
    {"inline", p2b_inline_wrappers},
    {"functionalize", p2b_functionalize},
    {"vmap", p2b_expand_vmaps},
    {"sparse", p2b_unpack_sparse_matrices},
    {"packed-sequences", p2b_free_packed_rows},
    {"e8m0", p2b_hold_e8m0_as_bits},
    {"widen", NULL, p2b_widen_program, true, has_precision},
    {"vector-signs", NULL, p2b_trace_vector_signs},
    {"lower", NULL, p2b_lower, true},
    {"simplify", NULL, p2b_simplify},
    {"fuse", NULL, p2b_fuse},
    {"optimize", NULL, p2b_optimize, .applies = p2b_optimizes},
    {"kernel-faults", NULL, p2b_avoid_kernel_faults},
    {"target", NULL, p2b_rewrite_for_target},
    {"clean", NULL, clean},
    {"derive", NULL, p2b_derive_weights, .applies = p2b_optimizes},
    {"sensitive-values", NULL, p2b_protect_sensitive_values},
    {"narrow", NULL, p2b_narrow_model, .applies = has_precision},
    {"quantize", NULL, p2b_quantize_weights, .applies = quantizes},
    {"equality-checks", NULL, p2b_reduce_equality_checks},
    {"tie-checks", NULL, p2b_tie_checks},
    {"unused-weights", NULL, p2b_read_unused_weights, .applies = keeps_state},
    {"compose", NULL, p2b_compose_for_opset},
    {"missing-kernels", NULL, p2b_fill_runtime_gaps},
    {"target-again", NULL, p2b_finish_for_target, true},
    {"opset", NULL, p2b_fit_opset, true},
    {"clean-again", NULL, clean_if_changed},
    {"hazards", NULL, p2b_avoid_optimizer_hazards},
    {"drop-weights", NULL, p2b_drop_unused_weights, .applies = p2b_optimizes},
    {"names", NULL, give_names},
};

static size_t position_of(p2b_context *ctx, const char *pass)
{
    p2b_buffer known = {0};
    for (size_t i = 0; i < P2B_COUNT(PASSES); i++) {
        if (p2b_same_text(pass, PASSES[i].name))
            return i;
        p2b_append(ctx, &known, "%s%s", i ? ", " : "", PASSES[i].name);
    }
    p2b_fail(ctx, P2B_USAGE, "there is no pass `%s`; the passes are %s", pass, known.at);
}

const p2b_exporter *p2b_run_export_passes(p2b_module *module, const p2b_options *options, const char *first,
                                          const char *last)
{
    p2b_exporter *exporter = p2b_exporter_new(module, options, p2b_target_for(module->ctx, options));
    p2b_find_kept_weights(exporter);
    for (size_t i = position_of(module->ctx, first), end = position_of(module->ctx, last); i <= end; i++) {
        bool applies = !PASSES[i].applies || PASSES[i].applies(options);
        if (applies && PASSES[i].on_module)
            PASSES[i].on_module(module);
        else if (applies)
            PASSES[i].with_builder(exporter);
        if (PASSES[i].with_builder != give_names) /* which keeps only the sizes that the file states */
            p2b_check_after(module, PASSES[i].name);
        if (PASSES[i].ends_if_refused || i == end)
            p2b_fail_if_refused(module->ctx);
    }
    return exporter;
}

static void require_fit_flags(p2b_context *ctx, const p2b_options *options)
{
    const char *problem = options->keeps_io_types && !options->precision ? "--keep-io-types needs --precision"
                          : options->is_symmetric && !options->quantize  ? "--symmetric needs --quantize"
                          : options->block_size && !options->quantize    ? "--block-size needs --quantize"
                          : p2b_has_state(options) && options->weights == P2B_WEIGHTS_ARCHIVE
                              ? "--state takes the weights from a checkpoint, so they cannot stay in the archive"
                              : NULL;
    if (problem)
        p2b_fail(ctx, P2B_USAGE, "%s", problem);
}

void p2b_export_archive(const p2b_conversion *conversion)
{
    p2b_context *ctx = conversion->ctx;
    const p2b_options *options = conversion->options;
    require_fit_flags(ctx, options);
    const p2b_file *archive = p2b_file_open(ctx, conversion->source);
    if (options->rules)
        p2b_read_defined_ops(ctx, options->rules, conversion->target);
    p2b_module *module = p2b_read_with_state(p2b_archive_open(ctx, archive), options);
    module->opset = options->opset;
    const p2b_exporter *exporter =
        p2b_run_export_passes(module, options, "read", conversion->stream ? options->dump_after : "names");
    p2b_check(module);
    if (conversion->stream)
        p2b_print_module(module, conversion->stream, false);
    else if (conversion->target)
        p2b_write_onnx(module, archive, conversion->target, options);
    if (options->quantize && conversion->target)
        p2b_report_quantization(exporter, &conversion->outcome->text);
}
