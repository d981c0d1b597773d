/* Compares the outputs of one run. */
#include <math.h>

#include "bridge/verify/verification.h"

enum {
    REPEATS_BEFORE_BLAME = 8, /* a small random result can repeat by luck */
    REPEATS_FOR_A_SIZE = 32   /* and so can a random size, more often */
};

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

void p2b_require_known_outputs(const p2b_verification *v)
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
void p2b_find_random_outputs(p2b_verification *v, const p2b_run *run, int repeats)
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
        p2b_find_random_outputs(v, run, 1);
    return !(axes & ~found->axes);
}

p2b_tensors p2b_inputs_for_b(const p2b_verification *v, p2b_tensors inputs)
{
    p2b_tensors theirs = {P2B_NEW(v->ctx, const p2b_tensor *, inputs.count), inputs.count};
    for (size_t i = 0; i < inputs.count; i++)
        theirs.at[v->input_partners[i]] = p2b_in_dtype(v, inputs.at[i], v->b->inputs.at[v->input_partners[i]]->dtype);
    return theirs;
}

static p2b_answer ask_b(const p2b_verification *v, const p2b_run *run)
{
    return p2b_ask(v->candidate, p2b_inputs_for_b(v, run->inputs), (p2b_strings){0});
}

static bool is_random_in_b(const p2b_verification *v, const p2b_run *run, size_t output)
{
    for (int i = 0; i < 2 * REPEATS_BEFORE_BLAME; i++) {
        p2b_answer again = ask_b(v, run);
        if (again.outputs.count == run->actual.count &&
            has_changed(run->actual.at[output], again.outputs.at[v->output_partners[output]]))
            return true;
    }
    return false;
}

/* Notes what a match with this output of A would prove. */
static void note_evidence(p2b_verification *v, const p2b_tensor *expected, size_t index)
{
    p2b_output_facts *facts = &v->facts[index];
    for (int64_t i = 0; !facts->was_compared && i < p2b_part_count(expected); i++) {
        double size = fabs(p2b_real_at(expected, i));
        facts->was_compared = isfinite(size) && (size > facts->floor || facts->is_constant);
    }
}

/* A tolerance that the user gave is not derived from anything, but an absolute one is for inputs of the usual scale. */
static p2b_closeness measure(p2b_verification *v, p2b_run *run, size_t index)
{
    const p2b_tensor *expected = run->expected.at[index], *actual = run->actual.at[index];
    p2b_tolerance given = tolerance_for(v, index);
    given.absolute *= fmax(run->magnification, 1);
    bool is_plain = given.absolute >= 0 || given.relative >= 0 || v->randomness[index].is_random ||
                    expected->dtype != actual->dtype || !p2b_same_sizes(expected, actual);
    return is_plain ? p2b_measure(expected, actual, given) : p2b_measure_by_sensitivity(v, run, index);
}

static const char *judge_output(p2b_verification *v, p2b_run *run, size_t index)
{
    p2b_context *ctx = v->ctx;
    const p2b_tensor *expected = run->expected.at[index], *actual = run->actual.at[index];
    const char *name = v->a->outputs.at[index]->name;
    p2b_closeness found = run->results[index] = measure(v, run, index);
    bool differs = found.wrong || !found.has_same_type;
    if (!found.has_same_type && !differs_only_in_random_sizes(v, run, index) &&
        !(found.is_unstable = run->results[index].is_unstable = p2b_rounding_changes_shape(v, run, index)))
        return p2b_format(ctx, "the output `%s` is %s in A, and %s in B", name, p2b_describe_tensor(ctx, expected),
                          p2b_describe_tensor(ctx, actual));
    if ((differs || found.is_unstable) && !v->randomness[index].is_random && !run->was_repeated) {
        p2b_find_random_outputs(v, run, REPEATS_BEFORE_BLAME);
        run->was_repeated = true;
    }
    if ((differs || found.is_unstable) && v->randomness[index].is_random)
        return run != v->runs.at[0] || is_random_in_b(v, run, index)
                   ? NULL
                   : p2b_format(ctx, "the output `%s` is random in A, but always the same in B", name);
    if (found.is_unstable) {
        v->facts[index].was_unstable = true;
        P2B_NOTE(v, "at %s, the last bits of inputs and weights decide the output `%s`, so it was not compared",
                 run->title, name);
        return NULL;
    }
    note_evidence(v, expected, index);
    if (!differs)
        return NULL;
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

p2b_tensors p2b_outputs_as_in_a(const p2b_verification *v, const p2b_run *run, p2b_tensors outputs)
{
    p2b_tensors own = {0};
    for (size_t i = 0; outputs.count == run->expected.count && i < outputs.count; i++)
        P2B_PUSH(v->ctx, own, as_in_a(v, outputs.at[v->output_partners[i]], run->expected.at[i]));
    return own;
}

void p2b_judge_run(p2b_verification *v, p2b_run *run)
{
    if (!v->candidate) {
        P2B_EACH (const p2b_tensor *, output, run->expected)
            note_evidence(v, output, output_index);
        return;
    }
    p2b_answer answer = ask_b(v, run);
    if (answer.error) {
        run->problem = p2b_format(v->ctx, "A runs, but B does not: %.600s", p2b_explain_error(v->ctx, answer.error));
        return;
    }
    if (answer.outputs.count != run->expected.count)
        p2b_fail(v->ctx, P2B_SYSTEM, "the runner gave %zu outputs for %s, which has %zu", answer.outputs.count,
                 v->b->path, run->expected.count);
    run->results = P2B_NEW(v->ctx, p2b_closeness, run->expected.count);
    run->actual = p2b_outputs_as_in_a(v, run, answer.outputs);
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
