/* Which sizes to try: first any that A takes, then others near those, the smallest, and the largest that are
 * affordable. */
#include <math.h>
#include <stdlib.h>

#include "bridge/verify/planner.h"

enum {
    OTHER_SIZES = 2,
    MOST_TRIED_ALONE = 8,
    MOST_GUESSED_ELEMENTS = 1 << 22,
    MOST_FAILURES = 12, /* in the search for one large size */
    LARGEST_FIRST_BATCH = 4,
    LARGE_BATCH = 17,
    LARGE_LENGTH = 320,
    SAMPLES_OF_SOUND = 16000,
    SHORT_SOUND = 200, /* about one frame */
    LONGEST = 4100,    /* attention costs its square */
};

/* What one run may cost, where that is more than the first one's. The last is weights times positions. */
static const double MOST_INPUTS = 0x1p20, MOST_OUTPUTS = 0x1p26, MOST_RECORDED = 0x1p21, MOST_INNER = 0x1p26,
                    MOST_WORK = 1.5e11;

typedef P2B_VECTOR(int64_t) lengths;

/* With `only_last`, a size in the middle of an input counts as a batch, as it is in a recurrent state. */
static bool try_guess(p2b_planner *p, const int64_t numbers[3], bool only_last)
{
    for (size_t i = 0; i < p->count; i++) {
        p2b_free_size *size = &p->sizes[i];
        bool is_batch = size->is_leading || (only_last && !size->is_last);
        p2b_set_size(size, is_batch ? numbers[0] : numbers[1] + numbers[2] * (int64_t)i);
    }
    return p2b_input_elements(p) <= MOST_GUESSED_ELEMENTS && p2b_try_run(p);
}

/* An example may be a guess of import's: a batch that is large for nothing, or too little sound to fill some frames. */
static bool try_examples(p2b_planner *p, bool corrects)
{
    for (size_t i = 0; i < p->count; i++) {
        p2b_free_size *size = &p->sizes[i];
        int64_t example = size->example ? size->example : size->is_leading ? 2 : 5 + 2 * (int64_t)i;
        if (corrects && size->is_leading && example > LARGEST_FIRST_BATCH)
            example = 2;
        p2b_set_size(size,
                     corrects && size->is_sound && example < SAMPLES_OF_SOUND / 4 ? SAMPLES_OF_SOUND / 4 : example);
    }
    return p2b_try_run(p);
}

bool p2b_try_examples(p2b_planner *p)
{
    return try_examples(p, true) || try_examples(p, false);
}

/* Sizes that differ, then equal ones, then those that images and sound need. */
bool p2b_find_sizes(p2b_planner *p)
{
    static const int64_t GUESSES[][3] = {{3, 5, 2},  {4, 4},   {2, 8},   {2, 32},  {2, 48},  {2, 64},
                                         {1, 64},    {2, 80},  {2, 128}, {2, 224}, {1, 224}, {1, 256},
                                         {1, 320},   {1, 384}, {1, 512}, {1, 576}, {1, 640}, {1, 1024},
                                         {1, 16000}, {3, 3},   {2, 2},   {1, 1}};
    for (size_t guess = 0; guess < P2B_COUNT(GUESSES); guess++)
        if (try_guess(p, GUESSES[guess], false) || try_guess(p, GUESSES[guess], true))
            return true;
    return false;
}

static double largest_inner_value(const p2b_graph *graph)
{
    double largest = 0;
    P2B_EACH (p2b_node *, node, graph->nodes)
        P2B_EACH (p2b_value *, result, p2b_items(&node->result)) {
            double count = 1;
            bool is_guess = false;
            for (int axis = 0; p2b_is_kind(result, P2B_TENSOR) && axis < result->sizes.count; axis++)
                count *= p2b_example(result->sizes.at[axis], &is_guess);
            largest = is_guess ? largest : fmax(largest, count);
        }
    return largest;
}

static bool is_affordable(const p2b_planner *p)
{
    const p2b_verification *v = p->v;
    double inputs = p2b_input_elements(p), growth = inputs / fmax(p->base_inputs, 1), weights = 0, batch = 1,
           positions = 1;
    P2B_EACH (p2b_entry *, entry, v->a->state)
        weights += (double)entry->tensor->count;
    for (size_t i = 0; i < p->count; i++)
        *(p->sizes[i].is_leading ? &batch : &positions) =
            fmax(p->sizes[i].is_leading ? batch : positions, (double)p->sizes[i].value);
    return growth <= 2 || (inputs <= MOST_INPUTS && weights * batch * positions <= MOST_WORK &&
                           growth * p->base_outputs <= (v->options->record ? MOST_RECORDED : MOST_OUTPUTS) &&
                           (!v->a->archive || largest_inner_value(v->a->module->graph) <= MOST_INNER));
}

/* Sizes without a name may have to be equal, and nothing says so. */
static bool are_alike(const p2b_free_size *a, const p2b_free_size *b)
{
    return a->base == b->base;
}

/* Each gives base * [0] / [1] + [2] + [3] * the size's position. */
static const int64_t STEPS[][4] = {{1, 1, 1, 1}, {2, 1, 0, 0}, {1, 1, -1, 0}, {1, 1, 1, 0},
                                   {1, 2, 0, 0}, {1, 1, 8, 0}, {1, 1, 32, 0}};

/* Moves `only`, perhaps with its like, or else all sizes. Steps that differ between sizes come first. */
static bool try_step(p2b_planner *p, size_t step, const p2b_free_size *only, bool with_its_like)
{
    const int64_t *how = STEPS[step];
    for (size_t i = 0; i < p->count; i++) {
        p2b_free_size *size = &p->sizes[i];
        bool moves = !only || only == size || (with_its_like && are_alike(only, size));
        bool stays_small = !only && size->is_leading && (how[2] > 1 || how[0] > 1) && p->base_inputs > MOST_INPUTS / 16;
        int64_t moved = size->base * how[0] / how[1] + how[2] + how[3] * (int64_t)i;
        p2b_set_size(size, moves && !stays_small ? moved : size->base);
    }
    return is_affordable(p) && p2b_try_run(p);
}

static void try_neighbours(p2b_planner *p)
{
    for (size_t step = 0, found = 0; step < P2B_COUNT(STEPS) && found < OTHER_SIZES; step++)
        found += try_step(p, step, NULL, false);
    for (size_t i = 0; i < p->count && i < MOST_TRIED_ALONE; i++)
        for (size_t step = 0; step < 2 * P2B_COUNT(STEPS) && !p->sizes[i].has_varied; step++)
            try_step(p, step / 2, &p->sizes[i], step % 2);
}

/* With `only`, the others stay, or if `is_thrifty`, a batch among them is at its smallest. */
static void move_size(p2b_planner *p, const p2b_free_size *only, bool with_its_like, int64_t value, bool is_thrifty)
{
    for (size_t i = 0; i < p->count; i++) {
        p2b_free_size *size = &p->sizes[i];
        bool moves = !only || only == size || (with_its_like && are_alike(only, size));
        p2b_set_size(size, moves ? value : is_thrifty && size->is_leading ? 1 : size->base);
    }
}

static bool try_size(p2b_planner *p, const p2b_free_size *only, bool with_its_like, int64_t value)
{
    move_size(p, only, with_its_like, value, false);
    return p2b_try_run(p);
}

static void try_smallest(p2b_planner *p)
{
    for (size_t i = 0; i < p->count && i < MOST_TRIED_ALONE; i++)
        if (p->sizes[i].is_sound && !try_size(p, &p->sizes[i], false, SHORT_SOUND))
            try_size(p, &p->sizes[i], false, (int64_t)4 * SHORT_SOUND);
    if (!try_size(p, NULL, false, 1))
        for (size_t i = 0; i < p->count && i < MOST_TRIED_ALONE; i++)
            if (!try_size(p, &p->sizes[i], false, 1))
                try_size(p, &p->sizes[i], true, 1);
}

static int descending(const void *a, const void *b)
{
    return (*(const int64_t *)a < *(const int64_t *)b) - (*(const int64_t *)a > *(const int64_t *)b);
}

static bool has_read_to_the_end(const p2b_planner *p)
{
    for (size_t i = 0; i < p->count; i++)
        for (size_t j = 0; j < p->v->clues.table_lengths.count; j++)
            if (llabs(p->v->clues.table_lengths.at[j] - 1 - p->sizes[i].largest) <= 1)
                return true;
    return false;
}

/* The end of its range, the ends of tables, of which some models skip two rows, and some round numbers. */
static lengths large_values(const p2b_planner *p, const p2b_free_size *size)
{
    p2b_context *ctx = p->v->ctx;
    lengths values = {0};
    if (size->max <= LONGEST || size->is_max_given)
        P2B_PUSH(ctx, values, size->max);
    bool may_be_position = !size->is_leading || !has_read_to_the_end(p);
    for (size_t i = 0; may_be_position && i < p->v->clues.table_lengths.count; i++)
        for (int64_t length = p->v->clues.table_lengths.at[i], spare = 0; length <= LONGEST && spare <= 2; spare++)
            P2B_PUSH(ctx, values, length - spare);
    for (int64_t value = size->is_leading ? LARGE_BATCH : LARGE_LENGTH; value > 4; value /= 2)
        P2B_PUSH(ctx, values, value);
    if (size->is_sound)
        P2B_PUSH(ctx, values, SAMPLES_OF_SOUND);
    if (!size->is_leading && size->base < INT64_MAX / 4)
        P2B_PUSH(ctx, values, 4 * size->base);
    if (values.count)
        qsort(values.at, values.count, sizeof *values.at, descending);
    return values;
}

/* Sets `*is_too_costly` if no form of it was tried. */
static bool try_large(p2b_planner *p, const p2b_free_size *size, int64_t value, bool *is_too_costly)
{
    *is_too_costly = true;
    for (int form = 0; form < 4; form++) {
        move_size(p, size, form & 1, value, form < 2);
        if (!is_affordable(p) && !(size->is_max_given && value == size->max))
            continue;
        *is_too_costly = false;
        if (p2b_try_run(p))
            return true;
    }
    return false;
}

static void try_largest(p2b_planner *p, const p2b_free_size *size)
{
    lengths values = large_values(p, size);
    for (size_t i = 0, failures = 0; i < values.count && failures < MOST_FAILURES && values.at[i] > size->largest;
         i++) {
        bool is_too_costly = false;
        if (values.at[i] <= size->max && !try_large(p, size, values.at[i], &is_too_costly))
            failures += !is_too_costly;
    }
}

static void note_untried(p2b_planner *p, const p2b_free_size *size)
{
    p2b_verification *v = p->v;
    const char *label = p2b_size_label(v->a, size->symbol);
    if (!size->has_varied && size->min < size->max)
        P2B_NOTE(v, "A ran at no other %s than %lld, so a frozen size there would go unseen", label,
                 (long long)size->base);
    else if (size->largest < size->max && size->max < INT32_MAX)
        P2B_NOTE(v, "%s may be up to %lld, but no run had more than %lld; --dim can ask for it", label,
                 (long long)size->max, (long long)size->largest);
}

void p2b_vary_sizes(p2b_planner *p)
{
    try_neighbours(p);
    try_smallest(p);
    for (int is_leading = 0; is_leading < 2; is_leading++)
        for (size_t i = 0; i < p->count && i < MOST_TRIED_ALONE; i++)
            if (p->sizes[i].is_leading == is_leading)
                try_largest(p, &p->sizes[i]);
    for (size_t i = 0; i < p->count; i++)
        note_untried(p, &p->sizes[i]);
    p2b_reset_sizes(p);
}
