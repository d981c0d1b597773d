/* The steps from an ONNX model to an archive. */
#include "importers/import.h"

#include "bridge/base/report.h"
#include "bridge/base/unicode.h"
#include "bridge/formats/onnx/read.h"
#include "bridge/formats/pt2/write.h"
#include "bridge/formats/python/write.h"
#include "bridge/passes/passes.h"
#include "importers/driver/translation.h"

enum {
    MOST_REGUESSES = 8
};

static p2b_translation *start_translation(p2b_module *source, const p2b_options *options)
{
    if (options->cut_outputs.count)
        p2b_cut_model(source, options->cut_outputs);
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
        &t->rules,      &t->translated,    &t->elements,       &t->opaque,           &t->settings,
        &t->statistics, &t->fixed_symbols, &t->noted_ranges,   &t->defined,          &t->in_graph,
        &t->shadows,    &t->unshadowed,    &t->noted_weights,  &t->named_inputs,     &t->broadcasts,
        &t->loose_axes, &t->labels,        &t->expected,       &t->passed_checks,    &t->vague_ranks,
        &t->freed,      &t->merged,        &module->onnx_keys, &module->onnx_inputs, &module->size_names};
    for (size_t i = 0; i < P2B_COUNT(maps); i++)
        *maps[i] = p2b_map_new(ctx);
    module->guards = t->notes->guards;
    P2B_EACH (p2b_property *, property, source->properties)
        if (p2b_is_utf8(property->key) && p2b_is_utf8(property->value))
            p2b_set_property(module, property->key, property->value);
        else
            p2b_warn(ctx, p2b_format(ctx, "the property `%s` is left out, since it is not UTF-8", property->key));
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
    const p2b_map *other_branches;
    p2b_translation *translation;
} trial;

static void run_trial(void *data)
{
    trial *run = data;
    p2b_translation *t = run->translation =
        start_translation(p2b_read_onnx(run->ctx, run->file, run->conversion->target, false), run->conversion->options);
    t->combined = p2b_map_new(run->ctx);
    t->other_branches = run->other_branches;
    p2b_separate_namesakes(t, NULL);
    translate_inputs_and_nodes(t);
}

/* Symbols belong to a context, so the trial has its own, and reads the graph again. */
static void settle_namesakes(p2b_translation *t, const p2b_conversion *conversion, p2b_file *file)
{
    trial run = {conversion, p2b_context_within(t->ctx), file, t->other_branches};
    bool has_run = p2b_inputs_share_names(t) && p2b_succeeds(run.ctx, run_trial, &run);
    p2b_separate_namesakes(t, has_run ? run.translation : NULL);
    p2b_context_close(run.ctx);
}

static bool has_branches(const p2b_graph *graph)
{
    P2B_EACH (p2b_node *, node, graph->nodes)
        for (size_t i = 0; i < node->argument_count; i++)
            if (node->op->id == ONNX_If || (p2b_graph_argument(node, i) && has_branches(p2b_graph_argument(node, i))))
                return true;
    return false;
}

/* Where an If chooses a rank, one branch is guessed. If what follows cannot run with that, it is the other. */
static void settle_branches(p2b_translation *t, const p2b_conversion *conversion, p2b_file *file)
{
    p2b_map *others = p2b_map_new(t->ctx);
    for (int attempt = 0; attempt <= MOST_REGUESSES; attempt++) {
        trial run = {conversion, p2b_context_within(t->ctx), file, others};
        bool has_run = p2b_succeeds(run.ctx, run_trial, &run);
        const p2b_translation *tried = run.translation;
        const char *suspect = !tried ? NULL : tried->suspect || has_run ? tried->suspect : tried->last_guess;
        if (suspect)
            p2b_map_put(others, suspect, others);
        p2b_context_close(run.ctx);
        if (!suspect) {
            t->other_branches = has_run ? others : NULL;
            return;
        }
    }
}

const p2b_module *p2b_import_model(const p2b_conversion *conversion)
{
    p2b_context *ctx = conversion->ctx;
    p2b_file *file = p2b_file_open(ctx, conversion->source);
    bool is_source = p2b_is_source_path(conversion->target);
    p2b_translation *t =
        start_translation(p2b_read_onnx(ctx, file, conversion->target, is_source), conversion->options);
    p2b_check_after(t->source, "reading");
    if (!t->notes->are_present && has_branches(t->source->graph))
        settle_branches(t, conversion, file);
    if (!t->notes->are_present) /* export names sizes alike only if they are equal */
        settle_namesakes(t, conversion, file);
    translate_inputs_and_nodes(t);
    p2b_restore_checks(t);
    p2b_translate_outputs(t);
    p2b_require_freed_outputs(t);
    p2b_choose_trees(t);
    p2b_check_after(t->module, "the outputs");
    p2b_choose_weights(t);
    p2b_choose_examples(t);
    p2b_check(t->module);
    if (is_source)
        p2b_write_python(t->module, conversion->target, t->notes->are_present, conversion->options->threads);
    else if (conversion->target)
        p2b_write_pt2(t->module, conversion->target);
    return t->module;
}

p2b_supports p2b_imported_operators(p2b_context *ctx)
{
    p2b_supports rows = {0};
    P2B_PUSH(ctx, rows, ((p2b_support){"Constant", "strings"})); /* the reader takes it */
    for (size_t i = 0; p2b_import_families[i]; i++)
        for (const p2b_import_rule *rule = p2b_import_families[i]; rule->name; rule++)
            P2B_PUSH(ctx, rows, ((p2b_support){rule->name, rule->limits}));
    return rows;
}
