/* Some models magnify rounding, as Whisper's encoder does on silence. No runtime can then agree to the usual digits. */
#include <math.h>

#include "bridge/base/random.h"
#include "bridge/verify/verification.h"

enum {
    ROUNDINGS = 16,      /* a runtime rounds differently at every node, not only at the inputs */
    MOST_WIDENING = 100, /* so that a jump in A, as at a threshold, excuses little */
    SHAKINGS = 4,        /* how much further B may be than the noise of its grain moves A */
    LOSSY_PROBES = 2,
    MOST_PROBES = 8 /* a few sensitive values make most of a movement, and one probe may miss them by chance */
};

/* Each element becomes one of its two neighbours. Zeros, which often stand for padding, stay. */
static p2b_tensor *nudged(p2b_context *ctx, const p2b_tensor *input, uint64_t *state)
{
    p2b_tensor *result = p2b_tensor_new(ctx, P2B_FLOAT, input->rank, input->sizes);
    for (int64_t i = 0; i < input->count; i++) {
        float value = (float)p2b_real_at(input, i), towards = p2b_random_bits(state) & 1 ? INFINITY : -INFINITY;
        ((float *)result->elements)[i] = isnormal(value) ? nextafterf(value, towards) : value;
    }
    return result;
}

/* A's outputs for inputs that differ in their last bit, in another way for each probe. None if no input has one. */
static p2b_tensors run_probe(p2b_verification *v, const p2b_run *run, size_t probe)
{
    if (v->grain > 0)
        return p2b_ask_shaken(v->reference, run->inputs, v->grain, probe).outputs;
    p2b_tensors inputs = {0};
    uint64_t state = probe << 32;
    bool has_reals = false;
    P2B_EACH (const p2b_tensor *, input, run->inputs) {
        has_reals |= input->dtype == P2B_FLOAT;
        P2B_PUSH(v->ctx, inputs, input->dtype == P2B_FLOAT ? nudged(v->ctx, input, &state) : input);
    }
    return has_reals ? p2b_ask(v->reference, inputs, (p2b_strings){0}).outputs : (p2b_tensors){0};
}

/* One output of a probe, which runs when it is first needed. NULL if none can be compared. */
static const p2b_tensor *probed(p2b_verification *v, p2b_run *run, size_t probe, size_t output)
{
    if (probe == run->probes.count)
        P2B_PUSH(v->ctx, run->probes, run_probe(v, run, probe));
    p2b_tensors outputs = run->probes.at[probe];
    bool is_alike =
        outputs.count == run->expected.count && p2b_same_sizes(run->expected.at[output], outputs.at[output]);
    return is_alike ? outputs.at[output] : NULL;
}

static bool can_probe(const p2b_verification *v, const p2b_run *run, size_t output)
{
    return v->reference && run->expected.at[output]->dtype == P2B_FLOAT;
}

double p2b_rounding_allowance(p2b_verification *v, p2b_run *run, size_t output, p2b_tolerance usual)
{
    const p2b_tensor *expected = run->expected.at[output];
    p2b_tolerance allowed = {usual.relative, 0};
    for (size_t probe = 0; probe < MOST_PROBES && can_probe(v, run, output); probe++) {
        const p2b_tensor *moved = probed(v, run, probe, output);
        for (int64_t i = 0; moved && i < expected->count; i++) {
            double value = p2b_real_at(expected, i), movement = fabs(p2b_real_at(moved, i) - value);
            allowed.absolute = fmax(allowed.absolute, ROUNDINGS * movement - usual.relative * fabs(value));
        }
        allowed.absolute = fmin(allowed.absolute, MOST_WIDENING * usual.absolute);
        if (p2b_is_close(expected, run->actual.at[output], allowed))
            break;
    }
    return allowed.absolute;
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
p2b_tolerance p2b_lossy_tolerance(p2b_verification *v, p2b_run *run, size_t output)
{
    const p2b_tensor *expected = run->expected.at[output], *actual = run->actual.at[output];
    bool can_shake = v->reference && v->a->archive;
    double relative = fmin(SHAKINGS * v->grain, 0.5), layers = can_shake ? 1 : (double)v->b->state.count + 1;
    double bound = p2b_dtypes[v->b->precision ? v->b->precision : P2B_FLOAT].largest / 4;
    p2b_tolerance allowed = {relative, relative * sqrt(layers) * root_mean_square(expected, bound)}, usual = allowed;
    if (!can_shake || p2b_is_close(expected, actual, allowed))
        return allowed;
    for (size_t probe = 0; probe < LOSSY_PROBES; probe++) {
        const p2b_tensor *moved = probed(v, run, probe, output);
        for (int64_t i = 0; moved && i < expected->count; i++)
            if (fabs(p2b_real_at(expected, i)) < bound && fabs(p2b_real_at(moved, i)) < bound)
                allowed.absolute =
                    fmax(allowed.absolute, SHAKINGS * fabs(p2b_real_at(moved, i) - p2b_real_at(expected, i)));
        usual.absolute = moved ? fmax(usual.absolute, SHAKINGS * p2b_median_distance(expected, moved)) : usual.absolute;
    }
    return p2b_measure(expected, actual, usual).wrong > expected->count / 2 ? usual : allowed;
}

void p2b_note_instability(p2b_verification *v, p2b_run *run, size_t output, p2b_tolerance allowed)
{
    double largest = 0;
    for (size_t probe = 0; probe < run->probes.count && can_probe(v, run, output); probe++) {
        const p2b_tensor *moved = probed(v, run, probe, output);
        p2b_closeness drift = moved ? p2b_measure(run->expected.at[output], moved, allowed) : (p2b_closeness){0};
        largest = drift.wrong ? fmax(largest, drift.largest_error) : largest;
    }
    if (largest > 0 && run->results[output].largest_error <= ROUNDINGS * largest)
        P2B_NOTE(v,
                 "at %s, the last bit of the inputs moves the output `%s` of A itself by %.3g, so it needs a larger "
                 "--atol than that",
                 run->title, v->a->outputs.at[output]->name, largest);
}
