/* Seeded inputs that mean something to the model. */
#include <math.h>

#include "bridge/base/limits.h"
#include "bridge/base/random.h"
#include "bridge/verify/verification.h"

enum {
    PLAIN_INTEGERS = 10,
    WIDE_INTEGERS = 1000,
    ROW_STEP = 1000003, /* a prime, so that the steps reach every row of a table */
};

static int64_t below(uint64_t *state, int64_t count)
{
    return (int64_t)(p2b_random_bits(state) % (uint64_t)count);
}

static void fill_reals(p2b_tensor *x, uint64_t *state, p2b_style style)
{
    double scale = (style.scale > 0 ? style.scale : 1) * (style.sign ? style.sign : 1);
    bool is_complex = p2b_dtypes[x->dtype].category == P2B_COMPLEX;
    p2b_dtype dtype = p2b_part_dtype(x->dtype);
    for (int64_t i = 0; i < x->count * (1 + is_complex); i++) {
        double size = p2b_random_uniform(state), angle = 2 * M_PI * p2b_random_uniform(state);
        if (dtype == P2B_FLOAT8_E8M0FNU)
            ((uint8_t *)x->elements)[i] = (uint8_t)(P2B_E8M0_BIAS - 2 + below(state, 4));
        else if (p2b_is_float8(dtype)) /* bits that are near 1 in each such format */
            ((uint8_t *)x->elements)[i] =
                (uint8_t)(0x30 + below(state, 0x18) + (style.sign ? 0 : 0x80 * below(state, 2)));
        else
            p2b_store(dtype, x->elements, i,
                      p2b_real_number(scale * (style.sign ? 0.05 + 0.9 * size : sqrt(-2 * log(size)) * cos(angle))));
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

/* Where a wrong table or an offset shows. */
static void add_ends(p2b_tensor *x, uint64_t *state, int64_t low, int64_t high)
{
    if (x->count < 2)
        return;
    int64_t first = below(state, x->count);
    p2b_store(x->dtype, x->elements, first, p2b_integer_number(low));
    p2b_store(x->dtype, x->elements, (first + 1 + below(state, x->count - 1)) % x->count, p2b_integer_number(high));
}

static int64_t highest(const p2b_tensor *x, int64_t high)
{
    return p2b_is_real(x->dtype) ? high : p2b_least(high, p2b_highest_integer(x->dtype));
}

static void fill_integers(p2b_tensor *x, uint64_t *state, int64_t low, int64_t high)
{
    high = highest(x, high);
    for (int64_t i = 0; i < x->count; i++)
        p2b_store(x->dtype, x->elements, i, p2b_integer_number(low + below(state, high - low + 1)));
    add_ends(x, state, low, high);
}

/* The runs walk through the table together, in a shuffled order. */
static void fill_ids(p2b_tensor *x, uint64_t *state, p2b_input_use *use, int64_t low, int64_t high)
{
    uint64_t rows = (uint64_t)(high - low + 1);
    for (int64_t i = 0; i < x->count; i++) {
        int64_t other = below(state, i + 1), id = low + (int64_t)((uint64_t)use->ids_drawn++ * ROW_STEP % rows);
        p2b_store(x->dtype, x->elements, i, p2b_load(x->dtype, x->elements, other));
        p2b_store(x->dtype, x->elements, other, p2b_integer_number(id));
    }
    add_ends(x, state, low, high);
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

/* The last dynamic size behind a batch, in the first input that has one. */
static int64_t sequence_length(const p2b_verification *v)
{
    P2B_EACH (p2b_port *, input, v->a->inputs)
        for (int axis = input->sizes.count - 1; axis > 0; axis--)
            if (!p2b_is_static(input->sizes.at[axis]))
                return current_value(input->sizes.at[axis]);
    return 0;
}

/* The first row is whole, and the others get shorter, down to half. */
static void fill_lengths(p2b_tensor *x, int64_t length)
{
    for (int64_t i = 0; i < x->count; i++)
        p2b_store(x->dtype, x->elements, i, p2b_integer_number(length - length / 2 / x->count * i));
}

typedef struct {
    int64_t low, high;
} id_range;

/* Empty for an input that indexes no table. */
static id_range ids_of(const p2b_input_use *use, const p2b_tensor *x)
{
    p2b_table table = use->tables[!use->tables[0].rows];
    if (!table.rows || x->dtype == P2B_BOOL || !p2b_has_elements(x->dtype))
        return (id_range){0, -1};
    return (id_range){table.shift < 0 ? -table.shift : 0, highest(x, current_value(table.rows) - 1 - table.shift)};
}

static void fill(const p2b_verification *v, size_t index, p2b_tensor *x, uint64_t *state, p2b_style style)
{
    p2b_input_use *use = &v->uses[index];
    const p2b_value *value = v->a->inputs.at[index]->value;
    id_range ids = ids_of(use, x);
    int caution = style.caution;
    if (value->kind == P2B_SCALAR && value->dtype == P2B_INT64)
        p2b_store(x->dtype, x->elements, 0, p2b_integer_number(current_value(value->scalar)));
    else if (ids.low <= ids.high)
        fill_ids(x, state, use, ids.low,
                 caution == 2 ? p2b_least(ids.low + 1, ids.high) : ids.low + ((ids.high - ids.low) >> caution));
    else if (use->is_length && !caution && sequence_length(v))
        fill_lengths(x, sequence_length(v));
    else if (use->is_selector && !use->is_mask && !caution && x->count == 1 &&
             p2b_dtypes[x->dtype].category == P2B_INTEGER)
        p2b_store(x->dtype, x->elements, 0, p2b_real_number(use->thresholds.at[0]));
    else if (use->number && !caution && p2b_dtypes[x->dtype].category == P2B_INTEGER)
        fill_within_bounds(x, state, use->number);
    else if (use->is_mask && p2b_has_elements(x->dtype))
        fill_mask(x, state, v->runs.count);
    else if (p2b_dtypes[x->dtype].category >= P2B_REAL)
        fill_reals(x, state, style);
    else if (caution)
        fill_integers(x, state, caution == 1, caution == 1 ? 3 : 1);
    else /* bytes are most often pixels */
        fill_integers(x, state, x->dtype == P2B_INT8 ? INT8_MIN : 0,
                      p2b_dtypes[x->dtype].size == 1           ? UINT8_MAX
                      : style.has_wide_integers && x->rank > 1 ? WIDE_INTEGERS - 1
                                                               : PLAIN_INTEGERS - 1);
}

/* Leaves the element as it is if the number would be no id. */
static void put_beside(p2b_tensor *x, int64_t position, uint64_t *state, id_range ids, double threshold, int side)
{
    bool is_whole = ids.low <= ids.high || !p2b_is_real(x->dtype);
    double step = is_whole ? 1 : (fabs(threshold) + 1) * (0.05 + 0.9 * p2b_random_uniform(state));
    double number = (is_whole ? round(threshold) : threshold) + side * step;
    if (ids.low > ids.high || (number >= (double)ids.low && number <= (double)ids.high))
        p2b_store(x->dtype, x->elements, position, p2b_real_number(number));
}

/* Every other element is at a threshold, or to one side of it. The first ones are the odd ids. */
static void mark(const p2b_input_use *use, p2b_tensor *x, uint64_t *state)
{
    id_range ids = ids_of(use, x);
    size_t count = use->is_selector ? 0 : use->thresholds.count;
    for (int64_t i = 1, turn = 0; count && i < x->count; i += 2, turn++)
        put_beside(x, i, state, ids, use->thresholds.at[(size_t)turn % count],
                   (int[]){0, 1, -1}[(size_t)turn / count % 3]);
    for (int64_t i = 0; i < (int64_t)use->odd_ids.count && i < x->count; i++)
        put_beside(x, i, state, ids, use->odd_ids.at[i], 0);
}

p2b_tensors p2b_make_inputs(const p2b_verification *v, p2b_style style)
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
        const p2b_input_use *use = &v->uses[input_index];
        fill(v, input_index, x, &state, style);
        if (style.has_thresholds && !use->is_mask && input->value->kind == P2B_TENSOR && p2b_has_elements(x->dtype))
            mark(use, x, &state);
        for (int64_t i = 0; style.steered == use && p2b_has_elements(x->dtype) && i < x->count; i++)
            put_beside(x, i, &state, ids_of(use, x), style.threshold, style.side);
        P2B_PUSH(v->ctx, inputs, x);
    }
    return inputs;
}
