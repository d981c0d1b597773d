/* An archive has an example for each input size, on which PyTorch decides its guards when it traces the program again.
 * A model from elsewhere has none, so this tries a few, and takes those that meet the most of what the rules expect. */
#include "importers/driver/translation.h"

/* Sizes of one name get one example, since some operator may want them equal. */
static void set_examples(const p2b_translation *t, const bool *is_free, int64_t first, int64_t step)
{
    p2b_map *by_name = p2b_map_new(t->ctx);
    P2B_EACH (p2b_sym *, symbol, t->input_symbols) {
        const char *name = p2b_map_get_for(t->module->size_names, symbol);
        p2b_sym *namesake = name ? p2b_map_get(by_name, name) : NULL;
        int64_t example = namesake ? namesake->number.integer : first + step * (int64_t)symbol_index;
        if (name)
            p2b_map_put(by_name, name, symbol);
        if (is_free[symbol_index])
            p2b_set_example(symbol, example < symbol->min   ? symbol->min
                                    : example > symbol->max ? symbol->max
                                                            : example);
    }
}

static size_t count_met(const p2b_translation *t)
{
    size_t met = 0;
    P2B_EACH (p2b_sym *, condition, t->expectations)
        met += p2b_example(condition, &(bool){false}) != 0;
    return met;
}

/* No candidate meets an equation such as total = past + new, so a size that stands alone takes the other side's value.
 */
static void meet_equations(const p2b_translation *t, const bool *is_free)
{
    enum {
        MOST_TRIES = 64
    };
    p2b_map *adjustable = p2b_map_new(t->ctx);
    size_t most = count_met(t), tries = 0;
    P2B_EACH (p2b_sym *, symbol, t->input_symbols)
        if (is_free[symbol_index])
            p2b_map_put_for(adjustable, symbol, symbol);
    P2B_EACH (p2b_sym *, condition, t->expectations)
        for (int side = 0; condition->kind == P2B_SYM_EQUAL && side < 2 && tries < MOST_TRIES; side++) {
            p2b_sym *symbol = condition->operands[side];
            bool is_guess = false;
            double wanted = p2b_example(condition->operands[1 - side], &is_guess);
            int64_t example = symbol->number.integer;
            bool is_possible =
                wanted > 1 && wanted <= INT32_MAX && wanted >= (double)symbol->min && wanted <= (double)symbol->max;
            if (!p2b_map_get_for(adjustable, symbol) || is_guess || !is_possible || wanted == (double)example)
                continue;
            tries++;
            p2b_set_example(symbol, (int64_t)wanted);
            size_t met = count_met(t);
            if (met <= most)
                p2b_set_example(symbol, example);
            most = met > most ? met : most;
        }
}

/* How far the sizes in the main graph are below zero, in all. */
static double shortfall(const p2b_translation *t)
{
    double total = 0;
    P2B_EACH (p2b_node *, node, t->module->graph->nodes)
        P2B_EACH (p2b_value *, result, p2b_items(&node->result))
            for (int axis = 0; axis < p2b_rank(result); axis++) {
                bool is_guess = false;
                double size = p2b_example(result->sizes.at[axis], &is_guess);
                total -= size < 0 && !is_guess ? size : 0;
            }
    return total;
}

/* PyTorch does not load an archive in which a size such as s0 - 2 * s1 is negative for the examples. */
static void avoid_negative_sizes(const p2b_translation *t, const bool *is_free)
{
    enum {
        MOST_TRIES = 64,
        GROWTH = 4
    };
    double least = t->input_symbols.count ? shortfall(t) : 0;
    for (size_t try = 0; try < MOST_TRIES && least > 0; try++) {
        size_t index = try % t->input_symbols.count;
        p2b_sym *symbol = t->input_symbols.at[index];
        int64_t example = symbol->number.integer;
        if (!is_free[index] || symbol->number.real * GROWTH > fmin(INT32_MAX, (double)symbol->max))
            continue;
        p2b_set_example(symbol, example * GROWTH);
        double now = shortfall(t);
        if (now >= least)
            p2b_set_example(symbol, example);
        least = fmin(least, now);
    }
}

void p2b_choose_examples(p2b_translation *t)
{
    /* Sizes that differ come first, since PyTorch may take equal examples for equal sizes. */
    static const int64_t CANDIDATES[][2] = {{8, 8},     {8, 0},   {32, 32}, {32, 0},  {64, 64}, {64, 0},
                                            {128, 64},  {224, 0}, {256, 0}, {384, 0}, {512, 0}, {1024, 0},
                                            {16000, 0}, {4, 0},   {3, 0},   {2, 0}};
    bool *is_free = P2B_NEW(t->ctx, bool, t->input_symbols.count);
    size_t best = 0, most = 0;
    P2B_EACH (p2b_sym *, symbol, t->input_symbols)
        is_free[symbol_index] = !symbol->has_example;
    for (size_t i = 0; i < P2B_COUNT(CANDIDATES) && most < t->expectations.count; i++) {
        set_examples(t, is_free, CANDIDATES[i][0], CANDIDATES[i][1]);
        size_t met = count_met(t);
        best = met > most ? i : best;
        most = met > most ? met : most;
    }
    set_examples(t, is_free, CANDIDATES[best][0], CANDIDATES[best][1]);
    meet_equations(t, is_free);
    avoid_negative_sizes(t, is_free);
}
