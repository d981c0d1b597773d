/* The tensors that a text writes out, gives as bytes, or leaves to --random-tensors. */
#include <math.h>

#include "bridge/base/limits.h"
#include "bridge/base/random.h"
#include "bridge/text/syntax.h"

typedef struct {
    uint64_t state;
    double reach; /* of a matrix; otherwise 0 */
} drawing;

/* A matrix keeps the variance of what it multiplies. A vector may be a variance or a scale, so it is positive. */
static double random_element(p2b_dtype dtype, uint64_t *state, double reach)
{
    double uniform = p2b_random_uniform(state);
    if (p2b_dtypes[dtype].category < P2B_REAL)
        return uniform < 0.5; /* fits any table as an index */
    return reach > 0 ? (2 * uniform - 1) * reach : (1 + uniform) / 2;
}

static int64_t draw_block(p2b_reader *reader, const p2b_tensor *tensor, int64_t first, int64_t count, void *block)
{
    const drawing *d = tensor->recipe.settings;
    p2b_dtype dtype = p2b_part_dtype(tensor->dtype);
    int64_t parts = dtype == tensor->dtype ? 1 : 2;
    uint64_t state = p2b_random_skip(d->state, (uint64_t)(first * parts));
    (void)reader;
    for (int64_t i = 0; i < count * parts; i++)
        if (p2b_is_float8(dtype)) /* bits that are small and positive in each such format */
            ((uint8_t *)block)[i] = (uint8_t)(0x10 + p2b_random_bits(&state) % 0x10);
        else
            p2b_store(dtype, block, i, p2b_real_number(random_element(dtype, &state, d->reach)));
    return count;
}

static void draw(p2b_source *source, p2b_tensor *tensor, p2b_sizes sizes)
{
    double fan_in = 1;
    int long_axes = 0;
    for (int axis = 0; axis < sizes.count; axis++) {
        long_axes += sizes.at[axis]->min > 1;
        fan_in *= axis ? (double)sizes.at[axis]->min : 1;
    }
    bool is_matrix = long_axes > 1 || (sizes.count == 2 && fan_in > 1);
    drawing d = {p2b_random_bits(&(uint64_t){(uint64_t)source->options->seed}) ^ source->tensors_drawn++ << 40,
                 is_matrix ? sqrt(3 / fan_in) : 0};
    tensor->kind = P2B_DERIVED;
    tensor->recipe = (p2b_recipe){draw_block, p2b_duplicate(source->ctx, &d, 1, sizeof d)};
}

p2b_tensor *p2b_literal_tensor(p2b_source *source, const p2b_term *literal, p2b_dtype dtype, p2b_sizes sizes,
                               int64_t count)
{
    p2b_context *ctx = source->ctx;
    p2b_tensor *tensor = p2b_duplicate(ctx, &(p2b_tensor){dtype, 1, p2b_duplicate(ctx, &count, 1, sizeof count), count},
                                       1, sizeof *tensor);
    int64_t bytes = p2b_count_elements(ctx, dtype, 1, &count) * (int64_t)p2b_dtypes[dtype].size;
    if (!literal->has_values && !source->options->draws_random)
        P2B_FAIL_AT(source, literal->at, P2B_INVALID,
                    "this tensor has no values: print it with --tensors, or give --random-tensors");
    if (!literal->has_values && (source->bytes_drawn += bytes) > P2B_MAX_RANDOM_BYTES)
        P2B_FAIL_AT(source, literal->at, P2B_INVALID, "the random tensors are past the limit of %lld bytes",
                    (long long)P2B_MAX_RANDOM_BYTES);
    int64_t given = literal->tensor ? literal->tensor->count : (int64_t)literal->items.count,
            needed = literal->tensor ? bytes : count;
    if (literal->has_values && given != needed)
        P2B_FAIL_AT(source, literal->at, P2B_INVALID, "this tensor has %lld %s, but its type needs %lld",
                    (long long)given, literal->tensor ? "bytes" : "numbers", (long long)needed);
    if (literal->items.count && !p2b_has_elements(dtype))
        P2B_FAIL_AT(source, literal->at, P2B_UNSUPPORTED, "a tensor of %s must be given as bytes",
                    p2b_dtypes[dtype].name);
    if (!literal->has_values) {
        draw(source, tensor, sizes);
    } else if (literal->tensor) {
        tensor->kind = P2B_IN_FILE;
        tensor->file = literal->tensor->file;
        tensor->start = literal->tensor->start;
    } else {
        tensor->elements = p2b_allocate(ctx, (size_t)bytes, 1);
    }
    P2B_EACH (p2b_term *, number, literal->items) {
        p2b_store(dtype, tensor->elements, (int64_t)number_index, number->number->number);
        if (!p2b_is_real(dtype) &&
            p2b_load(dtype, tensor->elements, (int64_t)number_index).real != number->number->number.real)
            P2B_FAIL_AT(source, number->at, P2B_INVALID, "this number does not fit %s", p2b_dtypes[dtype].name);
    }
    return tensor;
}
