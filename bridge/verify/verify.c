/* Runs both models on the same inputs, and compares their outputs. */
#include "bridge/verify/verify.h"

#include <math.h>

#include "bridge/verify/verification.h"

enum {
    REPEATS_FOR_A_RECORDING = 4,
    REPEATS_BEFORE_BLAME = 8, /* a small random result can repeat by luck */
    REPEATS_FOR_A_SIZE = 32   /* and so can a random size, more often */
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

static bool names_output(const p2b_verification *v, const char *name, size_t output)
{
    const p2b_port *own = v->a->outputs.at[output];
    return p2b_same_text(name, own->name) || p2b_same_text(name, own->alias) ||
           (v->output_partners && p2b_same_text(name, v->b->outputs.at[v->output_partners[output]]->name));
}

/* A flag for one output counts for more than a flag for all. */
static p2b_tolerance tolerance_for(const p2b_verification *v, size_t output)
{
    p2b_tolerance tolerance = P2B_DEFAULT_TOLERANCE;
    for (int is_named = 0; is_named < 2; is_named++)
        for (size_t i = 0; i < v->options->tolerances.count; i++) {
            p2b_tolerance_flag flag = v->options->tolerances.at[i];
            if (is_named ? flag.output && names_output(v, flag.output, output) : !flag.output)
                *(flag.is_relative ? &tolerance.relative : &tolerance.absolute) = flag.value;
        }
    return tolerance;
}

static void require_known_outputs(const p2b_verification *v)
{
    for (size_t i = 0; i < v->options->tolerances.count; i++) {
        const char *name = v->options->tolerances.at[i].output;
        p2b_buffer known = {0};
        bool is_known = !name;
        P2B_EACH (p2b_port *, output, v->a->outputs) {
            is_known = is_known || names_output(v, name, output_index);
            p2b_append(v->ctx, &known, " `%s`", output->name);
        }
        if (!is_known)
            p2b_fail(v->ctx, P2B_USAGE, "a tolerance is for `%s`, but the outputs are%s", name,
                     known.count ? known.at : " none");
    }
}

static bool has_changed(const p2b_tensor *first, const p2b_tensor *again)
{
    return p2b_measure(first, again, P2B_DEFAULT_TOLERANCE).excess > 1;
}

static p2b_axes differing_axes(const p2b_tensor *a, const p2b_tensor *b)
{
    p2b_axes axes = 0;
    for (int axis = 0; axis < a->rank && axis < b->rank; axis++)
        axes |= a->sizes[axis] == b->sizes[axis] ? 0 : p2b_axis_range(axis, axis + 1);
    return axes;
}

/* An output is random if the reference itself gives another for the same inputs. */
static void find_random_outputs(p2b_verification *v, const p2b_run *run, int repeats)
{
    for (int i = 0; v->reference && i < repeats; i++) {
        p2b_answer again = p2b_ask(v->reference, run->inputs, (p2b_strings){0});
        for (size_t j = 0; again.outputs.count == run->expected.count && j < again.outputs.count; j++) {
            v->randomness[j].is_random |= has_changed(run->expected.at[j], again.outputs.at[j]);
            v->randomness[j].axes |= differing_axes(run->expected.at[j], again.outputs.at[j]);
        }
    }
}

/* Whether B's output has A's type, but for sizes that A itself does not repeat. */
static bool differs_only_in_random_sizes(p2b_verification *v, const p2b_run *run, size_t output)
{
    const p2b_tensor *expected = run->expected.at[output], *actual = run->actual.at[output];
    const p2b_randomness *found = &v->randomness[output];
    if (expected->dtype != actual->dtype || expected->rank != actual->rank)
        return false;
    p2b_axes axes = differing_axes(expected, actual);
    for (int i = 0; (axes & ~found->axes) && i < (found->is_random ? REPEATS_FOR_A_SIZE : REPEATS_BEFORE_BLAME); i++)
        find_random_outputs(v, run, 1);
    return !(axes & ~found->axes);
}

static bool is_random_in_b(const p2b_verification *v, const p2b_run *run, size_t output)
{
    for (int i = 0; i < 2 * REPEATS_BEFORE_BLAME; i++) {
        p2b_answer again = p2b_ask_b(v, run, (p2b_strings){0});
        if (again.outputs.count == run->actual.count &&
            has_changed(run->actual.at[output], again.outputs.at[v->output_partners[output]]))
            return true;
    }
    return false;
}

/* A tolerance that the user gave is never widened. */
static bool is_only_rounding(p2b_verification *v, p2b_run *run, size_t index)
{
    p2b_tolerance given = tolerance_for(v, index), usual = run->results[index].tolerance;
    if (given.absolute >= 0 || given.relative >= 0)
        return false;
    if (v->grain > 0 && p2b_is_real(run->expected.at[index]->dtype)) {
        run->results[index] =
            p2b_measure(run->expected.at[index], run->actual.at[index], p2b_lossy_tolerance(v, run, index));
        return !run->results[index].wrong;
    }
    given.absolute = p2b_rounding_allowance(v, run, index, usual);
    p2b_closeness found = p2b_measure(run->expected.at[index], run->actual.at[index], given);
    if (found.wrong) {
        p2b_note_instability(v, run, index, given);
        return false;
    }
    run->results[index] = found;
    P2B_NOTE(v, "at %s, the last bit of the inputs moves the output `%s` of A so far that its atol is %.3g, not %.3g",
             run->title, v->a->outputs.at[index]->name, given.absolute, usual.absolute);
    return true;
}

static const char *judge_output(p2b_verification *v, p2b_run *run, size_t index)
{
    p2b_context *ctx = v->ctx;
    const p2b_tensor *expected = run->expected.at[index], *actual = run->actual.at[index];
    const char *name = v->a->outputs.at[index]->name;
    p2b_closeness found = run->results[index] = p2b_measure(expected, actual, tolerance_for(v, index));
    bool differs = found.wrong || !found.has_same_type;
    if (!found.has_same_type && !differs_only_in_random_sizes(v, run, index))
        return p2b_format(ctx, "the output `%s` is %s in A, and %s in B", name, p2b_describe_tensor(ctx, expected),
                          p2b_describe_tensor(ctx, actual));
    if (differs && !v->randomness[index].is_random && !run->was_repeated) {
        find_random_outputs(v, run, REPEATS_BEFORE_BLAME);
        run->was_repeated = true;
    }
    if (differs && v->randomness[index].is_random)
        return run != v->runs.at[0] || is_random_in_b(v, run, index)
                   ? NULL
                   : p2b_format(ctx, "the output `%s` is random in A, but always the same in B", name);
    if (!differs || is_only_rounding(v, run, index))
        return NULL;
    found = run->results[index];
    return p2b_format(ctx, "the output `%s` differs in %lld of %lld elements (rtol %.3g, atol %.3g); the worst is %s",
                      name, (long long)found.wrong, (long long)expected->count, found.tolerance.relative,
                      found.tolerance.absolute, p2b_describe_element(ctx, expected, actual, found.worst));
}

/* Where --precision has cut a mask to the range of its dtype, B's extreme stands for anything beyond it. */
static const p2b_tensor *as_in_a(const p2b_verification *v, const p2b_tensor *actual, const p2b_tensor *expected)
{
    const p2b_tensor *converted = p2b_in_dtype(v, actual, expected->dtype);
    for (int64_t i = 0; converted != actual && actual->count == expected->count && i < actual->count; i++) {
        double own = p2b_real_at(actual, i), wanted = p2b_real_at(expected, i);
        if (fabs(own) == p2b_dtypes[actual->dtype].largest && wanted / own > 1)
            p2b_store(expected->dtype, converted->elements, i, p2b_real_number(wanted));
    }
    return converted;
}

static void judge_run(p2b_verification *v, p2b_run *run)
{
    p2b_answer answer = p2b_ask_b(v, run, (p2b_strings){0});
    if (answer.error) {
        run->problem = p2b_format(v->ctx, "A runs, but B does not: %.600s", p2b_explain_error(v->ctx, answer.error));
        return;
    }
    if (answer.outputs.count != run->expected.count)
        p2b_fail(v->ctx, P2B_SYSTEM, "the runner gave %zu outputs for %s, which has %zu", answer.outputs.count,
                 v->b->path, run->expected.count);
    run->results = P2B_NEW(v->ctx, p2b_closeness, run->expected.count);
    for (size_t i = 0; i < run->expected.count; i++)
        P2B_PUSH(v->ctx, run->actual, as_in_a(v, answer.outputs.at[v->output_partners[i]], run->expected.at[i]));
    for (size_t i = 0; i < run->expected.count; i++) {
        const char *problem = judge_output(v, run, i);
        /* A wrong dtype or shape comes before wrong values. */
        if (problem &&
            (!run->problem || (!run->results[i].has_same_type && run->results[v->failed_output].has_same_type))) {
            run->problem = problem;
            v->failed_output = i;
        }
    }
}

static void note_blind_spots(p2b_verification *v)
{
    P2B_EACH (p2b_port *, output, v->a->outputs) {
        bool has_number = false;
        P2B_EACH (p2b_run *, run, v->runs)
            has_number |= p2b_count_not_finite(run->expected.at[output_index]) < run->expected.at[output_index]->count;
        if (v->randomness[output_index].axes)
            P2B_NOTE(v,
                     "the output `%s` is random, and so is its shape: only its dtype and its other sizes were checked; "
                     "--inputs that turn the noise off would make a better check",
                     output->name);
        else if (v->randomness[output_index].is_random)
            P2B_NOTE(
                v,
                "the output `%s` is random, so its values could not be compared: only its dtype and shape were checked",
                output->name);
        else if (!has_number)
            P2B_NOTE(v, "the output `%s` of A had no finite element in any run; --inputs would make a better check",
                     output->name);
    }
}

static void require_fit_flags(const p2b_conversion *task, const p2b_model *a)
{
    const p2b_options *options = task->options;
    const char *written[] = {options->record, options->json_report, options->junit_report},
               *read[] = {task->source, task->target, options->inputs};
    if (!task->target && !options->record)
        p2b_fail(task->ctx, P2B_USAGE, "name the model to compare with, or give --record");
    if (a->format == P2B_RECORDING && (options->inputs || options->dims.count || options->record))
        p2b_fail(task->ctx, P2B_USAGE, "a recording has its own inputs, so --inputs, --dim and --record do not apply");
    if (p2b_has_state(options) && !a->archive)
        p2b_fail(task->ctx, P2B_USAGE, "--state gives A its weights, so A must be an archive");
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
    find_random_outputs(v, v->runs.at[0], v->options->record ? REPEATS_FOR_A_RECORDING : 1);
}

void p2b_verify_models(const p2b_conversion *task)
{
    p2b_context *ctx = task->ctx;
    const p2b_options *options = task->options;
    p2b_verification v = {ctx, options, p2b_open_model(ctx, task->source, options)};
    require_fit_flags(task, v.a);
    p2b_options for_b = *options;
    for_b.state = NULL;
    for_b.lent.count = for_b.state_keys.count = 0;
    v.b = task->target ? p2b_open_program(ctx, task->target, &for_b) : NULL;
    if (v.a->format == P2B_RECORDING)
        p2b_read_recording(&v);
    require_runnable(ctx, v.a);
    if (v.b) {
        require_runnable(ctx, v.b);
        pair_models(&v);
    }
    require_known_outputs(&v);
    require_shapes_used(&v);
    if (v.b && !v.problem) /* it loads while A runs */
        v.candidate = p2b_start_runner(ctx, v.b, options, false);
    if (v.a->format != P2B_RECORDING && (!v.problem || options->record))
        v.reference = p2b_start_runner(ctx, v.a, options, true);
    p2b_follow_changed_weights(&v);
    if (v.reference && (!v.problem || options->record))
        run_reference(&v);
    for (size_t i = 0; v.candidate && !v.problem && i < v.runs.count; i++) {
        judge_run(&v, v.runs.at[i]);
        v.problem = v.runs.at[i]->problem;
        v.failed_run = v.problem ? v.runs.at[i] : NULL;
    }
    if (v.failed_run)
        p2b_find_divergence(&v);
    if (v.runs.count)
        note_blind_spots(&v);
    task->outcome->differs = v.problem != NULL;
    p2b_report_verification(&v, &task->outcome->text);
}

p2b_status p2b_verify(p2b_job *job, const char *reference_path, const char *other_path)
{
    return p2b_job_run(job, p2b_verify_models, 1, reference_path, other_path);
}
