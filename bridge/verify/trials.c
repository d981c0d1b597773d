/* Chooses the sizes to try. Only a run tells which the reference takes, so one that it rejects is passed over. */
#include "bridge/base/limits.h"
#include "bridge/verify/verification.h"

enum {
    OTHER_SIZES = 2,
    FEWEST_RUNS = 3,
    MOST_TRIED_ALONE = 8,
    CAUTIONS = 3,
    MOST_GUESSED_ELEMENTS = 1 << 24,
};

typedef struct {
    p2b_sym *symbol, *theirs; /* what B has where A first has the symbol as a whole size */
    int64_t min, max, example, base, value;
    bool has_varied, is_leading;
} free_size;

typedef struct {
    p2b_verification *v;
    free_size *sizes;
    size_t count;
    p2b_map *tried;
    int caution;
    bool is_positive;
    const char *first_error;
} planner;

const char *p2b_add_run(p2b_verification *v, const char *title, p2b_tensors inputs)
{
    p2b_answer answer = p2b_ask(v->reference, inputs, (p2b_strings){0});
    if (answer.error)
        return p2b_explain_error(v->ctx, answer.error);
    if (answer.outputs.count != v->a->outputs.count)
        p2b_fail(v->ctx, P2B_SYSTEM, "the runner gave %zu outputs for %s, which has %zu", answer.outputs.count,
                 v->a->path, v->a->outputs.count);
    P2B_PUSH(v->ctx, v->runs, p2b_duplicate(v->ctx, &(p2b_run){title, inputs, answer.outputs}, 1, sizeof(p2b_run)));
    return NULL;
}

static void find_counterparts(const planner *p)
{
    const p2b_verification *v = p->v;
    p2b_map *by_symbol = p2b_map_new(v->ctx);
    P2B_EACH (p2b_sym *, symbol, v->a->symbols)
        p2b_map_put_for(by_symbol, symbol, &p->sizes[symbol_index]);
    P2B_EACH (p2b_port *, input, v->a->inputs)
        for (int axis = 0; axis < input->sizes.count; axis++) {
            free_size *size = p2b_map_get_for(by_symbol, input->sizes.at[axis]);
            if (!size)
                continue;
            p2b_sizes theirs =
                v->b && v->input_partners ? v->b->inputs.at[v->input_partners[input_index]]->sizes : (p2b_sizes){0};
            size->theirs = !size->theirs && theirs.count == input->sizes.count ? theirs.at[axis] : size->theirs;
            size->is_leading |= axis == 0 && input->sizes.count > 1;
        }
}

/* A flag may use the name that either model has for a size. */
static void apply_flags(const p2b_verification *v, free_size *size, bool *is_used)
{
    p2b_sym *theirs = size->theirs;
    for (size_t i = 0; i < v->options->dims.count; i++) {
        p2b_dim_range flag = v->options->dims.at[i];
        if (!p2b_same_text(flag.name, p2b_size_label(v->a, size->symbol)) &&
            !p2b_same_text(flag.name, size->symbol->name) &&
            !(theirs && theirs->name && p2b_same_text(flag.name, p2b_size_label(v->b, theirs))))
            continue;
        is_used[i] = true;
        if (flag.min > size->max || (flag.max < size->min && size->min > 1))
            p2b_fail(v->ctx, P2B_USAGE, "--dim %s: %s takes %s", flag.name, v->a->path,
                     p2b_describe_range(v->ctx, p2b_recorded_range(v->a, size->symbol)));
        size->max = flag.max < size->max ? flag.max : size->max;
        size->min = flag.min > size->min || !flag.max ? flag.min : size->min;
    }
}

static void find_free_sizes(planner *p)
{
    p2b_verification *v = p->v;
    bool *is_used = P2B_NEW(v->ctx, bool, v->options->dims.count);
    p2b_buffer known = {0};
    p->sizes = P2B_NEW(v->ctx, free_size, p->count = v->a->symbols.count);
    find_counterparts(p);
    P2B_EACH (p2b_sym *, symbol, v->a->symbols) {
        p2b_range range = p2b_recorded_range(v->a, symbol);
        free_size *size = &p->sizes[symbol_index];
        p2b_sym *theirs = size->theirs;
        size->symbol = symbol;
        size->min = range.min > P2B_UNENFORCED_LOWER_BOUND ? range.min : 1;
        size->max = range.max;
        size->example = symbol->has_example                                        ? symbol->number.integer
                        : theirs && (p2b_is_static(theirs) || theirs->has_example) ? theirs->number.integer
                                                                                   : 0;
        apply_flags(v, size, is_used);
        p2b_append(v->ctx, &known, "%s`%s`", known.count ? ", " : "; it has ", p2b_size_label(v->a, symbol));
    }
    for (size_t i = 0; i < v->options->dims.count; i++)
        if (!is_used[i])
            p2b_fail(v->ctx, P2B_USAGE, "--dim %s: %s has no dynamic size of that name%s", v->options->dims.at[i].name,
                     v->a->path, known.count ? known.at : "");
}

static void set_value(free_size *size, int64_t value)
{
    size->value = value < size->min ? size->min : value > size->max ? size->max : value;
    p2b_set_example(size->symbol, size->value);
}

static const char *describe_sizes(const planner *p)
{
    p2b_buffer text = {0};
    for (size_t i = 0; i < p->count; i++)
        p2b_append(p->v->ctx, &text, "%s%s=%lld", i ? ", " : "", p2b_size_label(p->v->a, p->sizes[i].symbol),
                   (long long)p->sizes[i].value);
    return text.count ? text.at : "fixed sizes";
}

static double element_count(const planner *p)
{
    double total = 0;
    P2B_EACH (p2b_port *, input, p->v->a->inputs) {
        double count = 1;
        for (int axis = 0; axis < input->sizes.count; axis++)
            count *= p2b_example(input->sizes.at[axis], &(bool){false});
        total += count;
    }
    return total;
}

static bool run_here(planner *p)
{
    const char *error = p2b_add_run(p->v, describe_sizes(p), p2b_make_inputs(p->v, p->caution, p->is_positive));
    if (error) {
        p->first_error = p->first_error ? p->first_error : p2b_format(p->v->ctx, "at %s: %s", describe_sizes(p), error);
        return false;
    }
    for (size_t i = 0; i < p->count; i++)
        p->sizes[i].has_varied |= p->sizes[i].base && p->sizes[i].value != p->sizes[i].base;
    return true;
}

/* False also if these sizes have been tried. */
static bool try_here(planner *p)
{
    const char *key = p2b_format(p->v->ctx, "%d %d %s", p->caution, p->is_positive, describe_sizes(p));
    if (p2b_map_get(p->tried, key))
        return false;
    p2b_map_put(p->tried, key, key);
    return run_here(p);
}

/* The examples come first. Without them: sizes that differ, then equal ones, then those that images and sound need. */
static bool find_base(planner *p)
{
    static const int64_t GUESSES[][3] = {{0},         {3, 5, 2},     {4, 4, 0},   {2, 8, 0},   {2, 32, 0},
                                         {2, 64, 0},  {1, 64, 0},    {2, 224, 0}, {1, 224, 0}, {1, 256, 0},
                                         {1, 512, 0}, {1, 16000, 0}, {3, 3, 0},   {2, 2, 0},   {1, 1, 0}};
    for (size_t guess = 0; guess < P2B_COUNT(GUESSES); guess++) {
        const int64_t *numbers = GUESSES[guess ? guess : 1];
        for (size_t i = 0; i < p->count; i++) {
            free_size *size = &p->sizes[i];
            set_value(size, !guess && size->example ? size->example
                            : size->is_leading      ? numbers[0]
                                                    : numbers[1] + numbers[2] * (int64_t)i);
        }
        if ((!guess || element_count(p) <= MOST_GUESSED_ELEMENTS) && try_here(p))
            return true;
    }
    return false;
}

/* A model may assert things of its inputs' values, most often that they are small or positive. */
static bool find_base_and_values(planner *p)
{
    bool has_integers = false, has_reals = false;
    P2B_EACH (p2b_port *, input, p->v->a->inputs) {
        has_integers |= p2b_dtypes[input->dtype].category == P2B_INTEGER;
        has_reals |= p2b_is_real(input->dtype);
    }
    for (int round = 0; round <= has_reals; round++)
        for (p->is_positive = round, p->caution = 0; p->caution < (has_integers ? CAUTIONS : 1); p->caution++)
            if (find_base(p))
                return true;
    return false;
}

/* Each gives base * [0] / [1] + [2] + [3] * the size's position. */
static const int64_t STEPS[][4] = {{1, 1, 1, 1}, {2, 1, 0, 0}, {1, 1, -1, 0}, {1, 1, 1, 0},
                                   {1, 2, 0, 0}, {1, 1, 8, 0}, {1, 1, 32, 0}};

/* Moves each size but those that `only` leaves out. Steps that differ between sizes come first. */
static bool try_step(planner *p, size_t step, size_t only)
{
    const int64_t *how = STEPS[step];
    for (size_t i = 0; i < p->count; i++) {
        free_size *size = &p->sizes[i];
        int64_t moved = size->base * how[0] / how[1] + how[2] + how[3] * (int64_t)i;
        set_value(size, only == SIZE_MAX || only == i ? moved : size->base);
    }
    return try_here(p);
}

static void vary_sizes(planner *p)
{
    for (size_t step = 0, found = 0; step < P2B_COUNT(STEPS) && found < OTHER_SIZES; step++)
        found += try_step(p, step, SIZE_MAX);
    for (size_t i = 0; i < p->count; i++) {
        free_size *size = &p->sizes[i];
        for (size_t step = 0; i < MOST_TRIED_ALONE && step < P2B_COUNT(STEPS) && !size->has_varied; step++)
            try_step(p, step, i);
    }
}

static bool try_ones(planner *p, size_t only)
{
    for (size_t i = 0; i < p->count; i++)
        set_value(&p->sizes[i], (only == SIZE_MAX || only == i) && p->sizes[i].min <= 1 ? 1 : p->sizes[i].base);
    return try_here(p);
}

static bool has_gaps(const p2b_verification *v)
{
    P2B_EACH (p2b_run *, run, v->runs)
        P2B_EACH (const p2b_tensor *, output, run->expected)
            if (p2b_count_not_finite(output))
                return true;
    return false;
}

static void require_shapes(const p2b_verification *v)
{
    P2B_EACH (p2b_port *, input, v->a->inputs)
        if (!input->sizes.at)
            p2b_fail(v->ctx, P2B_USAGE, "the input `%s` of %s has no shape: give --shape or --inputs", input->name,
                     v->a->path);
}

void p2b_run_on_generated_inputs(p2b_verification *v)
{
    planner p = {v, .tried = p2b_map_new(v->ctx)};
    require_shapes(v);
    find_free_sizes(&p);
    p2b_find_input_uses(v);
    if (!find_base_and_values(&p))
        p2b_fail(v->ctx, P2B_SYSTEM, "%s runs on none of the generated inputs; give --inputs or --dim. It failed %s",
                 v->a->path, p.first_error);
    if (p.is_positive)
        P2B_NOTE(v, "A ran on no standard normal inputs, so its real ones were all between 0 and 1");
    for (size_t i = 0; i < p.count; i++)
        p.sizes[i].base = p.sizes[i].value;
    vary_sizes(&p);
    if (!try_ones(&p, SIZE_MAX))
        for (size_t i = 0; i < p.count && i < MOST_TRIED_ALONE; i++)
            try_ones(&p, i);
    for (size_t i = 0; i < p.count; i++) {
        set_value(&p.sizes[i], p.sizes[i].base);
        if (!p.sizes[i].has_varied && p.sizes[i].min < p.sizes[i].max)
            P2B_NOTE(v, "A ran at no other %s than %lld, so a frozen size there would go unseen",
                     p2b_size_label(v->a, p.sizes[i].symbol), (long long)p.sizes[i].base);
    }
    for (size_t attempt = v->runs.count; v->a->inputs.count && attempt < FEWEST_RUNS; attempt++)
        run_here(&p);
    /* A NaN hides whatever else is wrong there, and most come from negative inputs. */
    if (p.is_positive || !has_gaps(v))
        return;
    p.is_positive = true;
    run_here(&p);
}
