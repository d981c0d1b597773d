/* Derives tolerances from the model itself: from how far each element moves when inputs and weights are shaken by about
 * as much as a runtime rounds. That runs only where the usual tolerances are missed. A is shaken, or B if A is a
 * recording. */
#include <float.h>
#include <math.h>

#include "bridge/base/random.h"
#include "bridge/verify/verification.h"

enum {
    SHAKINGS = 4,        /* how much further B may be than a probe moves A */
    MOST_WIDENING = 100, /* beyond which an element is at a step, and was not compared */
    LOSSY_PROBES = 2,
    FIRST_PROBES = 4, /* two directions, each both ways */
    MOST_PROBES = 12,
    FEWEST_JUMPS = 2,
};

static const double JUMPING_SHARE = 0.02;
/* Among very many elements, a few have errors that no probe shows, such as those of an FFT under a logarithm. */
static const double OUTLYING_SHARE = 2e-4, OUTLYING_EXCESS = 8;

static bool is_threshold(const p2b_input_use *use, const p2b_tensor *input, double value)
{
    for (size_t i = 0; i < use->thresholds.count; i++)
        if (p2b_convert(input->dtype, p2b_real_number(use->thresholds.at[i])).real == value)
            return true;
    return false;
}

/* Whole numbers may be ids or padding. They stay, and so does a value that both models compare exactly. */
static const p2b_tensor *shaken(p2b_context *ctx, const p2b_input_use *use, const p2b_tensor *input, double grain,
                                uint64_t *state)
{
    p2b_dtype dtype = p2b_part_dtype(input->dtype);
    if (!p2b_is_real(dtype) || !p2b_has_elements(dtype))
        return input;
    p2b_tensor *result = p2b_tensor_new(ctx, input->dtype, input->rank, input->sizes);
    for (int64_t i = 0; i < input->count * (dtype == input->dtype ? 1 : 2); i++) {
        double value = p2b_real_at(input, i), noise = 4 * p2b_random_uniform(state) - 2;
        bool stays = value == floor(value) || is_threshold(use, input, value);
        p2b_store(dtype, result->elements, i, p2b_real_number(stays ? value : value * (1 + grain * noise)));
    }
    return result;
}

static double grain_of(const p2b_verification *v, const p2b_run *run, size_t probe)
{
    double epsilon = DBL_EPSILON * 0x1p10;
    for (size_t i = 0; i < run->inputs.count + run->expected.count; i++) {
        const p2b_tensor *x = i < run->inputs.count ? run->inputs.at[i] : run->expected.at[i - run->inputs.count];
        p2b_dtype dtype = p2b_part_dtype(x->dtype);
        epsilon = fmax(epsilon, p2b_is_half(dtype)    ? p2b_dtypes[dtype].epsilon / 2
                                : dtype == P2B_DOUBLE ? 0
                                                      : 4 * FLT_EPSILON);
    }
    return v->grain > 0 ? v->grain : ldexp(probe % 2 ? -epsilon : epsilon, probe >= MOST_PROBES - FIRST_PROBES);
}

static p2b_tensors run_probe(p2b_verification *v, const p2b_run *run, size_t probe)
{
    p2b_tensors inputs = {0};
    size_t seed = v->grain > 0 ? probe : probe / 2;
    uint64_t state = seed << 32;
    double grain = grain_of(v, run, probe);
    P2B_EACH (const p2b_tensor *, input, run->inputs)
        P2B_PUSH(v->ctx, inputs, shaken(v->ctx, &v->uses[input_index], input, grain, &state));
    if (v->reference)
        return p2b_ask_shaken(v->reference, inputs, grain, seed).outputs;
    return p2b_outputs_as_in_a(v, run, p2b_ask_shaken(v->candidate, p2b_inputs_for_b(v, inputs), grain, seed).outputs);
}

/* One output of a probe, which runs when it is first needed. NULL if it fails. */
static const p2b_tensor *probed(p2b_verification *v, p2b_run *run, size_t probe, size_t output)
{
    if (probe == run->probes.count)
        P2B_PUSH(v->ctx, run->probes, run_probe(v, run, probe));
    return run->probes.at[probe].count == run->expected.count ? run->probes.at[probe].at[output] : NULL;
}

static const p2b_tensor *unshaken(const p2b_verification *v, const p2b_run *run, size_t output)
{
    return (v->reference ? run->expected : run->actual).at[output];
}

bool p2b_rounding_changes_shape(p2b_verification *v, p2b_run *run, size_t output)
{
    const p2b_tensor *expected = run->expected.at[output], *actual = run->actual.at[output];
    for (size_t probe = 0; expected->dtype == actual->dtype && expected->rank == actual->rank && probe < FIRST_PROBES;
         probe++) {
        const p2b_tensor *moved = probed(v, run, probe, output);
        if (moved && !p2b_same_sizes(moved, unshaken(v, run, output)))
            return true;
    }
    return false;
}

/* Raises each element's allowance to what its movement calls for. */
static void widen(const p2b_tensor *still, const p2b_tensor *moved, double *allowances)
{
    bool is_real = p2b_dtypes[still->dtype].category >= P2B_REAL;
    for (int64_t i = 0; moved && p2b_same_sizes(still, moved) && i < p2b_part_count(still); i++) {
        double before = p2b_real_at(still, i), after = p2b_real_at(moved, i), movement = fabs(after - before);
        if (before != after && !(isnan(before) && isnan(after)))
            allowances[i] = fmax(allowances[i], is_real && isfinite(movement) ? SHAKINGS * movement : INFINITY);
    }
}

/* Whether so much of A moves so far that B's error says nothing. */
static bool is_chaotic(const p2b_tensor *expected, const double *allowances, p2b_tolerance widest, p2b_closeness found)
{
    double moving = 0, largest = 0, count = (double)p2b_part_count(expected);
    for (int64_t i = 0; i < p2b_part_count(expected); i++) {
        moving += allowances[i] > widest.absolute + widest.relative * fabs(p2b_real_at(expected, i));
        largest = fmax(largest, allowances[i]);
    }
    return moving > fmax(JUMPING_SHARE * count, FEWEST_JUMPS) && moving >= SHAKINGS * (double)found.wrong &&
           found.largest_error <= largest;
}

static p2b_closeness measure_by_probes(p2b_verification *v, p2b_run *run, size_t output, p2b_tolerance usual,
                                       double *allowances)
{
    const p2b_tensor *expected = run->expected.at[output], *actual = run->actual.at[output];
    const char *name = v->a->outputs.at[output]->name;
    p2b_tolerance own = {usual.relative, usual.absolute, allowances};
    p2b_closeness first = p2b_measure(expected, actual, own), found = first;
    int64_t count = p2b_part_count(expected);
    for (size_t probe = 0; found.wrong && probe < MOST_PROBES; probe++) {
        if (probe == FIRST_PROBES && found.wrong > FEWEST_JUMPS && 2 * found.wrong > first.wrong)
            break; /* more of them would not help */
        widen(unshaken(v, run, output), probed(v, run, probe, output), allowances);
        found = p2b_measure(expected, actual, own);
    }
    p2b_tolerance widest = {MOST_WIDENING * fmin(usual.relative, 1e-3), MOST_WIDENING * usual.absolute};
    int64_t jumps = first.wrong ? p2b_measure(expected, actual, widest).wrong : 0;
    if (found.excess <= OUTLYING_EXCESS && (double)found.wrong <= OUTLYING_SHARE * (double)count)
        found.wrong = 0;
    if (found.wrong && !is_chaotic(expected, allowances, widest, found))
        return found;
    found.is_unstable =
        found.wrong || jumps == count || (double)jumps > fmax(JUMPING_SHARE * (double)count, FEWEST_JUMPS);
    found.is_unstable &= first.wrong > 0;
    found.wrong = 0;
    if (jumps && !found.is_unstable)
        P2B_NOTE(v, "at %s, %lld of %lld elements of the output `%s` are at a step or a tie, where rounding decides",
                 run->title, (long long)jumps, (long long)count, name);
    else if (!found.is_unstable && first.wrong && p2b_measure(expected, actual, usual).wrong)
        v->facts[output].excused_error = fmax(v->facts[output].excused_error, found.largest_error);
    return found;
}

/* Without a mask's extremes. */
static double root_mean_square(const p2b_tensor *x, double bound)
{
    double sum = 0, count = 0;
    for (int64_t i = 0; i < x->count; i++)
        if (fabs(p2b_real_at(x, i)) < bound) {
            sum += p2b_real_at(x, i) * p2b_real_at(x, i);
            count++;
        }
    return count > 0 ? sqrt(sum / count) : 0;
}

/* Where A cannot be shaken, each weight is taken to add its own error. A few elements of A may move very far, so half
 * of B's must also be as close as half of A's stay. */
static p2b_tolerance lossy_tolerance(p2b_verification *v, p2b_run *run, size_t output)
{
    const p2b_tensor *expected = run->expected.at[output], *actual = run->actual.at[output];
    double relative = fmin(SHAKINGS * v->grain, 0.5), layers = v->reference ? 1 : (double)v->b->state.count + 1;
    double bound = p2b_dtypes[v->b->precision ? v->b->precision : P2B_FLOAT].largest / 4;
    p2b_tolerance allowed = {relative,
                             fmax(relative * sqrt(layers) * root_mean_square(expected, bound), v->facts[output].floor)},
                  usual = allowed;
    if (!v->reference || p2b_is_close(expected, actual, allowed))
        return allowed;
    for (size_t probe = 0; probe < (expected->count > 64 ? LOSSY_PROBES : 2 * FIRST_PROBES); probe++) {
        const p2b_tensor *moved = probed(v, run, probe, output);
        if (!moved || !p2b_same_sizes(moved, expected))
            continue;
        for (int64_t i = 0; i < expected->count; i++)
            if (fabs(p2b_real_at(expected, i)) < bound && fabs(p2b_real_at(moved, i)) < bound)
                allowed.absolute =
                    fmax(allowed.absolute, SHAKINGS * fabs(p2b_real_at(moved, i) - p2b_real_at(expected, i)));
        usual.absolute = fmax(usual.absolute, SHAKINGS * p2b_median_distance(expected, moved));
    }
    return p2b_measure(expected, actual, usual).wrong > expected->count / 2 ? usual : allowed;
}

p2b_closeness p2b_measure_by_sensitivity(p2b_verification *v, p2b_run *run, size_t output)
{
    const p2b_tensor *expected = run->expected.at[output], *actual = run->actual.at[output];
    p2b_tolerance usual = p2b_resolve_tolerance(expected, P2B_DEFAULT_TOLERANCE);
    double least =
        p2b_part_dtype(expected->dtype) == P2B_FLOAT ? fmax(v->facts[output].floor, FLT_MIN / FLT_EPSILON) : 0;
    usual.absolute = fmax(usual.absolute, least);
    p2b_closeness found = p2b_measure(expected, actual, usual);
    if (v->grain > 0 && p2b_is_real(expected->dtype))
        return found.wrong ? p2b_measure(expected, actual, lossy_tolerance(v, run, output)) : found;
    if (!found.wrong && found.largest_error <= least)
        return found;
    p2b_context *scratch = p2b_context_within(v->ctx);
    double *allowances = p2b_allowances_by_part(scratch, expected, usual, least);
    found = measure_by_probes(v, run, output, usual, allowances);
    found.tolerance = (p2b_tolerance){usual.relative, found.wrong ? allowances[found.worst] : usual.absolute};
    p2b_context_close(scratch);
    return found;
}
