/* Operators that find equal elements and count them. */
#include "importers/driver/rule.h"

/* The sorted slices along `axis`, which of them each slice of `x` is, and how often each occurs. */
static p2b_value *sorted_unique(p2b_call *c, p2b_value *x, int axis)
{
    p2b_context *ctx = c->ctx;
    p2b_sym *total = x->sizes.at[axis], *count = p2b_unknown_size(c, total->max);
    p2b_value *types =
        LIST(c, p2b_typed(ctx, x->dtype, p2b_sizes_with(ctx, x->sizes, axis, count)),
             p2b_typed(ctx, P2B_INT64, (p2b_sizes){&total, 1}), p2b_typed(ctx, P2B_INT64, (p2b_sizes){&count, 1}));
    if (p2b_rank(x) == 1)
        return p2b_spelled(ATEN_AS(c, types, unique, x, NULL, true, true, true), "_unique2");
    return ATEN_AS(c, types, unique, x, axis, true, true, true);
}

static p2b_value *unique(p2b_call *c)
{
    p2b_value *x = p2b_any_attribute(c, "axis") ? p2b_in(c, 0) : ATEN(c, flatten, p2b_in(c, 0));
    p2b_require(c, p2b_rank(x), "its input must have an axis");
    int axis = p2b_axis_or(c, "axis", 0, p2b_rank(x));
    p2b_value **found = sorted_unique(c, x, axis)->items, *inverse = found[1], *counts = found[2];
    p2b_value *firsts = ATEN(c, scatter_reduce, counts, 0, inverse, p2b_iota(c, x->sizes.at[axis]), "amin", false);
    if (p2b_int_or(c, "sorted", 1))
        return LIST(c, found[0], firsts, inverse, counts);
    p2b_value *order = ATEN(c, argsort, firsts, true);
    return LIST(c, ATEN(c, index_select, found[0], axis, order), ATEN(c, index_select, firsts, 0, order),
                ATEN(c, index_select, ATEN(c, argsort, order, true), 0, inverse),
                ATEN(c, index_select, counts, 0, order));
}

static p2b_value *vector_of(p2b_call *c, p2b_dtype dtype, p2b_sym **numbers, int64_t count)
{
    return p2b_tensor_of(c, dtype, p2b_repeated(c, 1, count), (p2b_sizes){numbers, (int)count});
}

/* How often each row of `grams` occurs in each row of `x`, with its items `distance` apart. */
static p2b_value *occurrences(p2b_call *c, p2b_value *x, p2b_value *grams, int64_t distance)
{
    p2b_sym *length = grams->sizes.at[1], *reach = p2b_sym_times(p2b_sym_plus(length, -1), distance);
    p2b_value *starts = p2b_iota(c, p2b_sym_max(p2b_sym_sub(x->sizes.at[1], reach), p2b_int(c->ctx, 0)));
    p2b_value *positions = ATEN(c, add, p2b_along(c, starts, 0, 3), ATEN(c, mul, p2b_iota(c, length), distance));
    p2b_value *windows =
        ATEN(c, unflatten, ATEN(c, index_select, x, 1, ATEN(c, flatten, positions)), 1, positions->sizes);
    return ATEN(c, sum, ATEN(c, amin, ATEN(c, eq, windows, grams), LIST(c, 3)), LIST(c, 1));
}

/* A column for each n-gram of the pool. */
static p2b_value *gram_counts(p2b_call *c, p2b_value *x)
{
    p2b_sizes pool = p2b_setting(c, SIZE_MAX, "pool_int64s"), starts = p2b_setting(c, SIZE_MAX, "ngram_counts");
    int64_t shortest = p2b_needed_int(c, "min_gram_length"), longest = p2b_needed_int(c, "max_gram_length");
    int64_t skips = p2b_needed_int(c, "max_skip_count");
    p2b_require(c, starts.count && skips >= 0 && skips < P2B_MAX_UNROLLING / starts.count,
                "ngram_counts is empty, or max_skip_count is negative or past the limit");
    p2b_value *columns = p2b_list(c->ctx, NULL, (size_t)starts.count);
    for (int length = 1; length <= starts.count; length++) {
        int64_t start = starts.at[length - 1]->min, end = length < starts.count ? starts.at[length]->min : pool.count;
        p2b_require(c, pool.at && start >= 0 && start <= end && end <= pool.count && (end - start) % length == 0,
                    "ngram_counts does not fit pool_int64s");
        int64_t count = (end - start) / length;
        p2b_value *grams =
            ATEN(c, reshape, vector_of(c, P2B_INT64, pool.at + start, end - start), LIST(c, count, length));
        p2b_value *total = ATEN(c, zeros, LIST(c, x->sizes.at[0], count), P2B_INT64);
        for (int64_t skip = 0; length >= shortest && length <= longest && skip <= (length > 1 ? skips : 0); skip++)
            total = ATEN(c, add, total, occurrences(c, x, grams, skip + 1));
        columns->items[length - 1] = total;
    }
    return ATEN(c, cat, columns, 1);
}

static p2b_value *term_frequencies(p2b_call *c)
{
    p2b_value *x = p2b_cast(c, p2b_in(c, 0), P2B_INT64);
    p2b_require(c, p2b_rank(x) == 1 || p2b_rank(x) == 2, "its input must be a vector or a matrix");
    p2b_value *counts = p2b_cast(c, gram_counts(c, p2b_rank(x) == 1 ? ATEN(c, unsqueeze, x, 0) : x), P2B_FLOAT);
    p2b_sizes places = p2b_setting(c, SIZE_MAX, "ngram_indexes"), weights = p2b_numbers(c, "weights");
    p2b_sym *width = p2b_int(c->ctx, 0);
    for (int i = 0; i < places.count; i++)
        width = p2b_sym_max(width, p2b_sym_plus(places.at[i], 1));
    p2b_require(c, p2b_is(counts->sizes.at[1], places.count), "ngram_indexes does not fit the pool");
    p2b_value *y = ATEN(c, index_add, ATEN(c, zeros, LIST(c, counts->sizes.at[0], width), P2B_FLOAT), 1,
                        vector_of(c, P2B_INT64, places.at, places.count), counts);
    const char *mode = p2b_choice(c, "mode", "TF IDF TFIDF");
    y = p2b_same_text(mode, "IDF") ? ATEN(c, clamp_max, y, 1) : y;
    if (weights.count && !p2b_same_text(mode, "TF")) /* by column, as runtimes have it */
        y = ATEN(c, mul, y, ATEN(c, slice, vector_of(c, P2B_FLOAT, weights.at, weights.count), 0, 0, width));
    return p2b_rank(x) == 1 ? ATEN(c, select, y, 0, 0) : y;
}

const p2b_import_rule p2b_counting_imports[] = {
    {"TfIdfVectorizer", term_frequencies, .limits = "strings"},
    {"Unique", unique},
    {0},
};
