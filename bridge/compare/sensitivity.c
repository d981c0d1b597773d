/* Some models magnify rounding, as Whisper's encoder does on silence. No runtime can then agree to the usual digits. */
#include <math.h>

#include "bridge/base/random.h"
#include "bridge/compare/verification.h"

enum {
    ROUNDINGS = 16,     /* a runtime rounds differently at every node, not only at the inputs */
    MOST_WIDENING = 100 /* so that a jump in A, as at a threshold, excuses little */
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

double p2b_rounding_allowance(p2b_verification *v, p2b_run *run, size_t output, p2b_tolerance usual)
{
    const p2b_tensor *expected = run->expected.at[output];
    if (!v->reference || expected->dtype != P2B_FLOAT)
        return 0;
    if (!run->nudged.count) {
        p2b_tensors inputs = {0};
        uint64_t state = 0;
        P2B_EACH (const p2b_tensor *, input, run->inputs)
            P2B_PUSH(v->ctx, inputs, input->dtype == P2B_FLOAT ? nudged(v->ctx, input, &state) : input);
        run->nudged = p2b_ask(v->reference, inputs, (p2b_strings){0}).outputs;
    }
    if (run->nudged.count != run->expected.count || !p2b_same_sizes(expected, run->nudged.at[output]))
        return 0;
    double allowance = 0;
    for (int64_t i = 0; i < expected->count; i++) {
        double value = p2b_real_at(expected, i), movement = fabs(p2b_real_at(run->nudged.at[output], i) - value);
        allowance = fmax(allowance, ROUNDINGS * movement - usual.relative * fabs(value));
    }
    return fmin(allowance, MOST_WIDENING * usual.absolute);
}

void p2b_note_instability(p2b_verification *v, const p2b_run *run, size_t output, p2b_tolerance allowed)
{
    if (run->nudged.count != run->expected.count || run->expected.at[output]->dtype != P2B_FLOAT)
        return;
    p2b_closeness drift = p2b_measure(run->expected.at[output], run->nudged.at[output], allowed);
    if (drift.has_same_type && drift.wrong && run->results[output].largest_error <= ROUNDINGS * drift.largest_error)
        P2B_NOTE(v,
                 "at %s, the last bit of the inputs moves the output `%s` of A itself by %.3g, so it needs a larger "
                 "--atol than that",
                 run->title, v->a->outputs.at[output]->name, drift.largest_error);
}
