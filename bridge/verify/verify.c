/* Runs both models on the same inputs, and compares their outputs. */
#include "bridge/verify/verify.h"

#include "bridge/verify/verification.h"

enum {
    REPEATS_FOR_A_RECORDING = 4
};

static size_t *pair_ports(p2b_verification *v, const char *kind, p2b_ports a, p2b_ports b, bool may_use_names,
                          bool *is_by_name)
{
    size_t *partners = may_use_names ? p2b_pair_by_name(v->ctx, a, b) : NULL;
    *is_by_name = partners != NULL;
    if (a.count != b.count) {
        v->problem = v->problem
                         ? v->problem
                         : p2b_format(v->ctx, "the number of %s differs: %zu in A, %zu in B", kind, a.count, b.count);
        return NULL;
    }
    partners = partners ? partners : P2B_NEW(v->ctx, size_t, a.count);
    bool is_reordered = false;
    for (size_t i = 0; i < a.count; i++) {
        partners[i] = *is_by_name ? partners[i] : i;
        is_reordered |= partners[i] != i;
    }
    if (is_reordered)
        P2B_NOTE(v, "B has its %s in another order", kind);
    return partners;
}

static void pair_models(p2b_verification *v)
{
    const p2b_model *a = v->a, *b = v->b;
    v->input_partners = pair_ports(v, "inputs", a->inputs, b->inputs, true, &v->pairs_inputs_by_name);
    /* An archive's outputs are named after their operators, which says nothing of their meaning. */
    bool has_names = a->format != P2B_ARCHIVE || b->format != P2B_ARCHIVE;
    v->output_partners = pair_ports(v, "outputs", a->outputs, b->outputs, has_names, &v->pairs_outputs_by_name);
    for (size_t i = 0; !v->problem && i < a->inputs.count; i++) {
        const p2b_port *own = a->inputs.at[i], *other = b->inputs.at[v->input_partners[i]];
        bool is_held = b->format == P2B_ONNX && p2b_held_dtype(own->dtype) == other->dtype;
        if (own->dtype != other->dtype && !is_held && !p2b_may_differ_in_dtype(v, own->dtype, other->dtype))
            v->problem = p2b_format(v->ctx, "the input `%s` has the dtype %s in A, and %s in B", own->name,
                                    p2b_dtypes[own->dtype].name, p2b_dtypes[other->dtype].name);
    }
}

static void require_fit_flags(const p2b_conversion *task, const p2b_model *a)
{
    const p2b_options *options = task->options;
    const char *written[] = {options->record, options->json_report, options->junit_report, options->html_report,
                             options->saved_inputs},
               *read[] = {task->source, task->target, options->inputs};
    if (!task->target && !options->record)
        p2b_fail(task->ctx, P2B_USAGE, "name the model to compare with, or give --record");
    if (!task->target && (options->html_report || options->saved_inputs || options->runtime || options->runner))
        p2b_fail(task->ctx, P2B_USAGE, "--html, --save-inputs, --runtime and --runner need a model to compare with");
    if (a->format == P2B_RECORDING && (options->inputs || options->dims.count || options->record))
        p2b_fail(task->ctx, P2B_USAGE, "a recording has its own inputs, so --inputs, --dim and --record do not apply");
    if (p2b_has_state(options) && !a->archive)
        p2b_fail(task->ctx, P2B_USAGE, "--state gives A its weights, so A must be an archive");
    if (options->cut_outputs.count && a->format != P2B_ONNX)
        p2b_fail(task->ctx, P2B_USAGE, "--outputs cuts A, which must then be an ONNX model");
    if (options->inputs && options->dims.count)
        p2b_fail(task->ctx, P2B_USAGE, "--dim controls generated inputs, so it does not go with --inputs");
    for (size_t i = 0; i < P2B_COUNT(written); i++)
        for (size_t j = 0; written[i] && j < P2B_COUNT(read); j++)
            if (read[j] && p2b_same_file(written[i], read[j]))
                p2b_fail(task->ctx, P2B_USAGE, "writing %s would replace an input", written[i]);
}

static bool has_onnx_input(const p2b_model *model, const char *name)
{
    for (size_t i = 0; model && model->format == P2B_ONNX && i < model->inputs.count; i++)
        if (p2b_same_text(model->inputs.at[i]->name, name))
            return true;
    return false;
}

static void require_shapes_used(const p2b_verification *v)
{
    for (size_t i = 0; i < v->options->shapes.count; i++) {
        const char *name = v->options->shapes.at[i].input;
        if (!has_onnx_input(v->a, name) && !has_onnx_input(v->b, name))
            p2b_fail(v->ctx, P2B_USAGE, "--shape %s: no ONNX model here has such an input", name);
    }
}

static void require_fit_runtime(const p2b_verification *v)
{
    if (v->options->runtime && v->options->runner)
        p2b_fail(v->ctx, P2B_USAGE, "give either --runtime or --runner");
    if (v->options->runtime && v->b->format != P2B_ONNX)
        p2b_fail(v->ctx, P2B_USAGE, "--runtime runs B, which must then be an ONNX model");
}

static void require_runnable(p2b_context *ctx, const p2b_model *model)
{
    P2B_EACH (p2b_port *, input, model->inputs)
        if (!input->dtype)
            p2b_fail(ctx, P2B_UNSUPPORTED, "the input `%s` of %s is no tensor of numbers, so it cannot be fed",
                     input->name, model->path);
    if (!model->archive)
        return;
    /* PyTorch loads a damaged weight without a word. */
    P2B_EACH (p2b_weight *, weight, model->module->weights)
        if (weight->value->tensor && p2b_blob_of(weight->value->tensor))
            p2b_zip_check(weight->value->tensor->blob, weight->value->tensor->owner);
}

static void run_reference(p2b_verification *v)
{
    v->randomness = P2B_NEW(v->ctx, p2b_randomness, v->a->outputs.count);
    (v->options->inputs ? p2b_run_on_given_inputs : p2b_run_on_generated_inputs)(v);
    p2b_find_random_outputs(v, v->runs.at[0], v->options->record ? REPEATS_FOR_A_RECORDING : 1);
}

void p2b_verify_models(const p2b_conversion *task)
{
    p2b_context *ctx = task->ctx;
    const p2b_options *options = task->options;
    p2b_verification v = {ctx, options, p2b_open_model(ctx, task->source, options)};
    require_fit_flags(task, v.a);
    p2b_options for_b = *options;
    for_b.state = NULL;
    for_b.lent.count = for_b.state_keys.count = for_b.cut_outputs.count = 0;
    v.b = task->target ? p2b_open_program(ctx, task->target, &for_b) : NULL;
    if (v.a->format == P2B_RECORDING)
        p2b_read_recording(&v);
    require_runnable(ctx, v.a);
    if (v.b) {
        require_runnable(ctx, v.b);
        pair_models(&v);
    }
    p2b_require_known_outputs(&v);
    require_fit_runtime(&v);
    require_shapes_used(&v);
    if (v.b && !v.problem) /* it loads while A runs */
        v.candidate = p2b_start_runner(ctx, v.b, options, false);
    if (v.a->format != P2B_RECORDING && (!v.problem || options->record))
        v.reference = p2b_start_runner(ctx, v.a, options, true);
    p2b_follow_changed_weights(&v);
    p2b_find_input_uses(&v);
    p2b_find_output_facts(&v);
    if (v.reference && (!v.problem || options->record))
        run_reference(&v);
    for (size_t i = 0; !v.problem && i < v.runs.count; i++) {
        p2b_judge_run(&v, v.runs.at[i]);
        v.problem = v.runs.at[i]->problem;
        v.failed_run = v.problem ? v.runs.at[i] : NULL;
    }
    if (!v.problem)
        p2b_assess_coverage(&v);
    if (v.failed_run || (!v.problem && options->html_report))
        p2b_compare_layers(&v, v.failed_run ? v.failed_run : v.runs.at[0]);
    p2b_stop_runner(v.reference);
    p2b_stop_runner(v.candidate);
    task->outcome->differs = v.problem != NULL;
    p2b_report_verification(&v, &task->outcome->text);
}

p2b_status p2b_verify(p2b_job *job, const char *reference_path, const char *other_path)
{
    return p2b_job_run(job, p2b_verify_models, 1, reference_path, other_path);
}
