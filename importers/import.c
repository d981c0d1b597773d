/* The steps from an ONNX model to an archive. */
#include "importers/import.h"

#include "bridge/base/report.h"
#include "bridge/formats/onnx/read.h"
#include "bridge/formats/pt2/write.h"
#include "bridge/passes/passes.h"
#include "importers/driver/translation.h"

static p2b_translation *start_translation(const p2b_module *source, const p2b_options *options)
{
    static const p2b_origin BOUNDARY = {"input or output", "input or output"};
    p2b_context *ctx = source->ctx;
    p2b_translation *t = P2B_NEW(ctx, p2b_translation, 1);
    p2b_module *module = P2B_NEW(ctx, p2b_module, 1);
    *module = (p2b_module){ctx, P2B_NEW(ctx, p2b_graph, 1)};
    *t = (p2b_translation){
        {module->graph, p2b_build_aten, p2b_broadcast_exactly},
        ctx,
        options,
        source,
        p2b_read_notes(ctx, source->metadata),
        module,
        {ctx, &t->builder, p2b_duplicate(ctx, &(p2b_node){.origin = &BOUNDARY}, 1, sizeof(p2b_node))}};
    p2b_map **maps[] = {
        &t->rules,         &t->translated,     &t->elements,         &t->opaque,         &t->settings, &t->statistics,
        &t->fixed_symbols, &t->noted_ranges,   &t->defined,          &t->in_graph,       &t->shadows,  &t->unshadowed,
        &t->noted_weights, &t->named_inputs,   &t->broadcasts,       &t->loose_axes,     &t->labels,   &t->expected,
        &t->passed_checks, &module->onnx_keys, &module->onnx_inputs, &module->size_names};
    for (size_t i = 0; i < P2B_COUNT(maps); i++)
        *maps[i] = p2b_map_new(ctx);
    module->guards = t->notes->guards;
    return t;
}

static void translate_inputs_and_nodes(p2b_translation *t)
{
    p2b_prepare_weights(t);
    p2b_prepare_quantized(t);
    p2b_declare_symbols(t);
    p2b_translate_inputs(t);
    p2b_check_after(t->module, "the inputs");
    p2b_translate_nodes(t);
    p2b_check_after(t->module, "the nodes");
    p2b_fail_if_refused(t->ctx);
}

typedef struct {
    const p2b_conversion *conversion;
    p2b_context *ctx;
    p2b_file *file;
    p2b_translation *translation;
} trial;

static void run_trial(void *data)
{
    trial *run = data;
    p2b_translation *t = run->translation =
        start_translation(p2b_read_onnx(run->ctx, run->file, run->conversion->target), run->conversion->options);
    t->combined = p2b_map_new(run->ctx);
    p2b_separate_namesakes(t, NULL);
    translate_inputs_and_nodes(t);
}

/* Symbols belong to a context, so the trial has its own, and reads the graph again. */
static void settle_namesakes(p2b_translation *t, const p2b_conversion *conversion, p2b_file *file)
{
    trial run = {conversion, p2b_context_within(t->ctx), file};
    bool has_run = p2b_inputs_share_names(t) && p2b_succeeds(run.ctx, run_trial, &run);
    p2b_separate_namesakes(t, has_run ? run.translation : NULL);
    p2b_context_close(run.ctx);
}

const p2b_module *p2b_import_model(const p2b_conversion *conversion)
{
    p2b_context *ctx = conversion->ctx;
    p2b_file *file = p2b_file_open(ctx, conversion->source);
    p2b_translation *t = start_translation(p2b_read_onnx(ctx, file, conversion->target), conversion->options);
    p2b_check_after(t->source, "reading");
    if (!t->notes->are_present) /* export names sizes alike only if they are equal */
        settle_namesakes(t, conversion, file);
    translate_inputs_and_nodes(t);
    p2b_restore_checks(t);
    p2b_translate_outputs(t);
    p2b_choose_trees(t);
    p2b_check_after(t->module, "the outputs");
    p2b_choose_weights(t);
    p2b_choose_examples(t);
    p2b_check(t->module);
    if (conversion->target)
        p2b_write_pt2(t->module, conversion->target);
    return t->module;
}

p2b_supports p2b_imported_operators(p2b_context *ctx)
{
    p2b_supports rows = {0};
    P2B_PUSH(ctx, rows, ((p2b_support){"Constant", "no strings or sparse tensors"})); /* the reader takes it */
    for (size_t i = 0; p2b_import_families[i]; i++)
        for (const p2b_import_rule *rule = p2b_import_families[i]; rule->name; rule++)
            P2B_PUSH(ctx, rows, ((p2b_support){rule->name, rule->limits}));
    return rows;
}
