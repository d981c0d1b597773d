/* The runs of A on generated inputs: first at several sizes, and then with several kinds of values. */
#include <math.h>

#include "bridge/verify/planner.h"

enum {
    FEWEST_RUNS = 3,
    CAUTIONS = 3,
    MOST_STEERED_RUNS = 24,
    MOST_STYLED_ELEMENTS = 1 << 17, /* above which the batch is cut for the further kinds of values */
};

static const double TINY = 1e-5, SMALL = 1e-3, LARGE = 10, PIXELS = 255, MILD = 4;

const char *p2b_add_run(p2b_verification *v, const char *title, p2b_tensors inputs)
{
    p2b_answer answer = v->options->inputs ? p2b_ask(v->reference, inputs, (p2b_strings){0})
                                           : p2b_ask_at_a_venture(v->reference, inputs, (p2b_strings){0});
    if (answer.has_crashed && v->runs.count)
        P2B_NOTE(v, "%s, so they were passed over", answer.error);
    if (answer.error)
        return p2b_explain_error(v->ctx, answer.error);
    if (answer.outputs.count != v->a->outputs.count)
        p2b_fail(v->ctx, P2B_SYSTEM, "the runner gave %zu outputs for %s, which has %zu", answer.outputs.count,
                 v->a->path, v->a->outputs.count);
    P2B_PUSH(v->ctx, v->runs, p2b_duplicate(v->ctx, &(p2b_run){title, inputs, answer.outputs}, 1, sizeof(p2b_run)));
    return NULL;
}

static const char *describe_run(const p2b_planner *p)
{
    const p2b_verification *v = p->v;
    p2b_style style = p->style;
    p2b_buffer text = {0};
    p2b_append(v->ctx, &text, "%s", p2b_describe_sizes(p));
    if (style.sign)
        p2b_append(v->ctx, &text, ", with reals from 0 to %g", style.sign * (style.scale > 0 ? style.scale : 1));
    else if (style.scale > 0)
        p2b_append(v->ctx, &text, ", with reals of scale %g", style.scale);
    if (style.has_thresholds || style.has_wide_integers)
        p2b_append(v->ctx, &text, ", with %s",
                   style.has_thresholds ? "values at the graph's constants" : "large integers");
    if (style.steered)
        p2b_append(v->ctx, &text, ", with `%s` %s %g", v->a->inputs.at[style.steered - v->uses]->name,
                   (const char *[]){"below", "at", "above"}[style.side + 1], style.threshold);
    return text.at;
}

static bool run_here(p2b_planner *p)
{
    const char *title = describe_run(p), *error = p2b_add_run(p->v, title, p2b_make_inputs(p->v, p->style));
    if (error) {
        p->first_error = p->first_error ? p->first_error : p2b_format(p->v->ctx, "at %s: %s", title, error);
        return false;
    }
    p->v->runs.at[p->v->runs.count - 1]->magnification = p->style.scale;
    for (p2b_free_size *size = p->sizes; size < p->sizes + p->count; size++) {
        size->has_varied |= size->base && size->value != size->base;
        size->largest = size->value > size->largest ? size->value : size->largest;
    }
    return true;
}

bool p2b_try_run(p2b_planner *p)
{
    const char *key = p2b_format(p->v->ctx, "%d %s", p->style.caution, describe_run(p));
    if (p2b_map_get(p->tried, key))
        return false;
    p2b_map_put(p->tried, key, key);
    return run_here(p);
}

static bool has_input_of(const p2b_verification *v, p2b_category least, p2b_category most)
{
    P2B_EACH (p2b_port *, input, v->a->inputs) {
        const p2b_input_use *use = &v->uses[input_index];
        p2b_category category =
            use->tables[0].rows || use->tables[1].rows ? P2B_INTEGER : p2b_dtypes[input->dtype].category;
        if (category >= least && category <= most && !use->is_mask)
            return true;
    }
    return false;
}

/* A model may assert things of its inputs' values, most often that they are small or positive. */
static bool find_base(p2b_planner *p, bool (*search)(p2b_planner *))
{
    int cautions = has_input_of(p->v, P2B_INTEGER, P2B_INTEGER) ? CAUTIONS : 1;
    for (p->style.sign = 0; p->style.sign <= has_input_of(p->v, P2B_REAL, P2B_COMPLEX); p->style.sign++)
        for (p->style.caution = 0; p->style.caution < cautions; p->style.caution++)
            if (search(p))
                return true;
    return false;
}

static _Noreturn void fail_without_base(const p2b_planner *p)
{
    const p2b_verification *v = p->v;
    p2b_buffer flags = {0};
    for (size_t i = 0; i < p->count && i < 8; i++)
        if (p->sizes[i].min < p->sizes[i].max)
            p2b_append(v->ctx, &flags, "--dim %s=N ", p2b_size_label(v->a, p->sizes[i].symbol));
    p2b_fail(v->ctx, P2B_SYSTEM, "%s runs on none of the generated inputs; give %s%s--inputs. It failed %s", v->a->path,
             flags.count ? flags.at : "", flags.count ? "or " : "", p->first_error);
}

static bool has_gaps(const p2b_run *run)
{
    P2B_EACH (const p2b_tensor *, output, run->expected)
        if (p2b_count_not_finite(output))
            return true;
    return false;
}

static bool try_cheaply(p2b_planner *p)
{
    p2b_reset_sizes(p);
    for (size_t i = 0; p->base_inputs > MOST_STYLED_ELEMENTS && i < p->count; i++)
        p2b_set_size(&p->sizes[i], p->sizes[i].is_leading ? 1 : p->sizes[i].base);
    if (p2b_try_run(p))
        return true;
    p2b_reset_sizes(p);
    return p2b_try_run(p);
}

/* Where A overflows at such a scale, B may do so in another way. */
static void try_scale(p2b_planner *p, p2b_style plain, double scale, int sign)
{
    p2b_verification *v = p->v;
    p->style = plain;
    p->style.scale = scale == 1 ? 0 : scale;
    p->style.sign = sign ? sign : plain.sign;
    if (try_cheaply(p) && scale != 1 && has_gaps(v->runs.at[v->runs.count - 1]) && !has_gaps(v->runs.at[0]))
        v->runs.count--;
}

/* Positive inputs give fewer NaN, which hide whatever else is wrong. Small ones show an epsilon, and large ones a
 * clamp. */
static void vary_scales(p2b_planner *p, p2b_style plain)
{
    const p2b_verification *v = p->v;
    try_scale(p, plain, 1, 1);
    if (v->clues.has_branches)
        try_scale(p, plain, 1, -1);
    try_scale(p, plain, v->has_narrow_range ? MILD : LARGE, 0);
    if (v->has_narrow_range)
        return;
    try_scale(p, plain, SMALL, 0);
    if (v->clues.has_tiny_clamp)
        try_scale(p, plain, TINY, 0);
    try_scale(p, plain, PIXELS, 1);
    if (v->clues.widest_clamp > 0)
        try_scale(p, plain, LARGE * fmax(v->clues.widest_clamp, LARGE), 0);
}

/* Another branch may need other sizes. */
static void steer(p2b_planner *p, p2b_style plain)
{
    const p2b_verification *v = p->v;
    size_t tries = 0;
    for (int round = 0; round < 3; round++)
        for (const p2b_input_use *use = v->uses; use < v->uses + v->a->inputs.count; use++)
            for (size_t i = 0; use->steers && !use->is_mask && i < use->thresholds.count && tries < MOST_STEERED_RUNS;
                 i++) {
                p->style = plain;
                p->style.steered = use;
                p->style.threshold = use->thresholds.at[i];
                p->style.side = (int[]){0, -1, 1}[round];
                tries++;
                if (!try_cheaply(p) && v->clues.has_branches && !p2b_find_sizes(p) && !round)
                    P2B_NOTE(p->v, "A did not run with `%s` at %g", v->a->inputs.at[use - v->uses]->name,
                             p->style.threshold);
            }
}

static void vary_values(p2b_planner *p)
{
    const p2b_verification *v = p->v;
    p2b_style plain = p->style, marked = plain, wide = plain;
    P2B_EACH (p2b_port *, input, v->a->inputs) {
        const p2b_input_use *use = &v->uses[input_index];
        marked.has_thresholds |= !use->is_mask && (use->odd_ids.count || (use->thresholds.count && !use->is_selector));
        wide.has_wide_integers |= p2b_dtypes[input->dtype].category == P2B_INTEGER && input->sizes.count > 1 &&
                                  !use->is_mask && !use->tables[0].rows && !use->tables[1].rows && !plain.caution;
    }
    steer(p, plain);
    p->style = marked;
    if (marked.has_thresholds)
        try_cheaply(p);
    p->style = wide;
    if (wide.has_wide_integers)
        try_cheaply(p);
    if (has_input_of(v, P2B_REAL, P2B_COMPLEX))
        vary_scales(p, plain);
    p->style = plain;
    p2b_reset_sizes(p);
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
    p2b_planner p = {v, .tried = p2b_map_new(v->ctx)};
    require_shapes(v);
    p2b_find_clues(v);
    p2b_find_free_sizes(&p);
    if (!find_base(&p, p2b_try_examples) && !find_base(&p, p2b_find_sizes))
        fail_without_base(&p);
    if (p.style.sign)
        P2B_NOTE(v, "A ran on no standard normal inputs, so its real ones were all positive");
    for (size_t i = 0; i < p.count; i++)
        p.sizes[i].base = p.sizes[i].value;
    p.base_inputs = p2b_input_elements(&p);
    P2B_EACH (const p2b_tensor *, output, v->runs.at[0]->expected)
        p.base_outputs += (double)output->count;
    p2b_vary_sizes(&p);
    for (size_t attempt = v->runs.count; v->a->inputs.count && attempt < FEWEST_RUNS; attempt++)
        run_here(&p);
    vary_values(&p);
}
