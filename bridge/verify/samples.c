/* Seeded inputs that mean something to the model. */
#include <math.h>

#include "bridge/base/limits.h"
#include "bridge/base/random.h"
#include "bridge/verify/verification.h"

enum {
    PLAIN_INTEGERS = 10
};

static int64_t below(uint64_t *state, int64_t count)
{
    return (int64_t)(p2b_random_bits(state) % (uint64_t)count);
}

static void fill_reals(p2b_tensor *x, uint64_t *state, bool is_positive)
{
    bool is_complex = p2b_dtypes[x->dtype].category == P2B_COMPLEX;
    p2b_dtype dtype = p2b_part_dtype(x->dtype);
    for (int64_t i = 0; i < x->count * (1 + is_complex); i++) {
        double size = p2b_random_uniform(state), angle = 2 * M_PI * p2b_random_uniform(state);
        if (dtype == P2B_FLOAT8_E8M0FNU)
            ((uint8_t *)x->elements)[i] = (uint8_t)(P2B_E8M0_BIAS - 2 + below(state, 4));
        else if (p2b_is_float8(dtype)) /* bits that are near 1 in each such format */
            ((uint8_t *)x->elements)[i] =
                (uint8_t)(0x30 + below(state, 0x18) + (is_positive ? 0 : 0x80 * below(state, 2)));
        else
            p2b_store(dtype, x->elements, i,
                      p2b_real_number(is_positive ? 0.05 + 0.9 * size : sqrt(-2 * log(size)) * cos(angle)));
    }
}

/* Each row starts with a 1, as a padded sequence does: runtimes may differ on attending to nothing. */
static void fill_mask(p2b_tensor *x, uint64_t *state, size_t round)
{
    int64_t row = x->rank ? x->sizes[x->rank - 1] : 1;
    for (int64_t i = 0; i < x->count; i++) {
        bool is_set = row == 1 && x->count > 1 ? i % 2 == 0
                      : x->count == 1          ? round % 2 == 0 || x->rank > 1
                                               : i % row == 0 || (i < x->count - 1 && below(state, 4) > 0);
        p2b_store(x->dtype, x->elements, i, p2b_integer_number(is_set));
    }
}

/* With both ends of the range, where a wrong table or an offset shows. */
static void fill_integers(p2b_tensor *x, uint64_t *state, int64_t low, int64_t high)
{
    high = high < p2b_highest_integer(x->dtype) ? high : p2b_highest_integer(x->dtype);
    for (int64_t i = 0; i < x->count; i++)
        p2b_store(x->dtype, x->elements, i, p2b_integer_number(low + below(state, high - low + 1)));
    if (x->count < 2)
        return;
    int64_t first = below(state, x->count);
    p2b_store(x->dtype, x->elements, first, p2b_integer_number(low));
    p2b_store(x->dtype, x->elements, (first + 1 + below(state, x->count - 1)) % x->count, p2b_integer_number(high));
}

/* As near to the plain integers as the bounds allow. */
static void fill_within_bounds(p2b_tensor *x, uint64_t *state, const p2b_sym *number)
{
    int64_t most = number->max < p2b_highest_integer(x->dtype) ? number->max : p2b_highest_integer(x->dtype);
    int64_t least = number->min > 0 ? number->min : 0, low = least < most ? least : most;
    fill_integers(x, state, low, most - low < PLAIN_INTEGERS ? most : low + PLAIN_INTEGERS - 1);
}

static int64_t current_value(p2b_sym *size)
{
    double value = p2b_example(size, &(bool){false});
    return value >= 0 && value < 0x1p48 ? (int64_t)value : 0;
}

static void fill(const p2b_verification *v, size_t index, p2b_tensor *x, uint64_t *state, int caution, bool is_positive)
{
    const p2b_input_use *use = &v->uses[index];
    const p2b_value *value = v->a->inputs.at[index]->value;
    p2b_sym *table = use->rows[0] ? use->rows[0] : use->rows[1];
    int64_t rows = table ? current_value(table) : 0;
    if (value->kind == P2B_SCALAR && value->dtype == P2B_INT64)
        p2b_store(x->dtype, x->elements, 0, p2b_integer_number(current_value(value->scalar)));
    else if (rows > 0 && x->dtype != P2B_BOOL)
        fill_integers(x, state, 0, caution == 2 ? rows > 1 : (rows - 1) >> caution);
    else if (use->number && !caution && p2b_dtypes[x->dtype].category == P2B_INTEGER)
        fill_within_bounds(x, state, use->number);
    else if (use->is_mask && p2b_has_elements(x->dtype))
        fill_mask(x, state, v->runs.count);
    else if (p2b_dtypes[x->dtype].category >= P2B_REAL)
        fill_reals(x, state, is_positive);
    else if (caution)
        fill_integers(x, state, caution == 1, caution == 1 ? 3 : 1);
    else /* bytes are most often pixels */
        fill_integers(x, state, x->dtype == P2B_INT8 ? INT8_MIN : 0,
                      p2b_dtypes[x->dtype].size == 1 ? UINT8_MAX : PLAIN_INTEGERS - 1);
}

p2b_tensors p2b_make_inputs(const p2b_verification *v, int caution, bool is_positive)
{
    p2b_tensors inputs = {0};
    uint64_t state = (uint64_t)v->options->seed;
    state = p2b_random_bits(&state) ^ v->runs.count << 32;
    P2B_EACH (p2b_port *, input, v->a->inputs) {
        int64_t sizes[P2B_MAX_RANK];
        for (int axis = 0; axis < input->sizes.count; axis++)
            sizes[axis] = current_value(input->sizes.at[axis]);
        if (p2b_count_elements(v->ctx, input->dtype, input->sizes.count, sizes) >
            P2B_MAX_ARRAY_BYTES / (int64_t)p2b_dtypes[input->dtype].size)
            p2b_fail(v->ctx, P2B_INVALID, "the input `%s` would be past the limit of %lld bytes", input->name,
                     (long long)P2B_MAX_ARRAY_BYTES);
        p2b_tensor *x = p2b_tensor_new(v->ctx, input->dtype, input->sizes.count, sizes);
        fill(v, input_index, x, &state, caution, is_positive);
        P2B_PUSH(v->ctx, inputs, x);
    }
    return inputs;
}
